"""Replicates and further variables reach the tracks, from wherever the user wrote them."""

import numpy as np
import pandas as pd
import pytest

import motiwlib as mw
from motiwlib.io.tables.design import replicates_by_folder
from motiwlib.screen.batches import load_movies
from motiwlib.screen.matching import cells_with_layout, tracks_with_layout
from motiwlib.screen.naming import keys_by_pattern


def walks(seed=0, **columns):
    x, y = np.cumsum(np.random.default_rng(seed).normal(0, 3, (2, 5, 15)), axis=2).reshape(2, -1)
    track, frame = np.divmod(np.arange(75), 15)
    return pd.DataFrame({"track_id": track, "frame": frame, "x": x, "y": y, **columns})


def screened(folder, files, layout=None, **options):
    """The design of the tracks that a screen of these files measures."""
    for seed, (name, columns) in enumerate(files.items()):
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        walks(seed, **columns).to_csv(folder / "data" / name, index=False)
    results = mw.run_screen(folder / "data", layout, **{"control": "ctrl", "out": folder / "out", **options})
    return results.movies.set_index("movie_id")


@pytest.mark.parametrize("heading", ["Replicate", "Repeat", "experiment", "Donor ID", "day", "Bio. rep."])
def test_a_column_gives_the_replicate(heading):
    table = pd.concat(walks(n, well="A1", **{heading: n}) for n in (1, 2))
    assert mw.Tracks.from_table(table).design()["replicate"].tolist() == ["1", "2"]
    assert mw.read_features(table)["replicate"].unique().tolist() == ["1", "2"]


def test_days_that_count_through_a_movie_are_no_replicates():
    table = walks().assign(day=lambda table: table["frame"] // 5)
    assert mw.Tracks.from_table(table).n_tracks == 5


def test_variables_reach_the_design_and_settings_do_not():
    parts = [
        walks(n, well=f"A{n}", coat=coat, EGF=n, QUALITY=n, Unit="px", gain=3, area=np.arange(75))
        for n, coat in ((1, "FN"), (2, "none"))
    ]
    design = mw.Tracks.from_table(pd.concat(parts), pixel_size=2, frame_interval=5).design()
    assert design.drop(columns=["movie_id", "well"]).to_dict("list") == {"coat": ["FN", "none"], "EGF": ["1", "2"]}


def test_a_layouts_columns_reach_tracks_and_cells():
    tracks = mw.Tracks.from_table(pd.concat(walks(n, well="A1", replicate=f"R{n}") for n in (1, 2)))
    layout = mw.read_layout(pd.DataFrame({"rep": [2, 1], "well": "A1", "drug": ["a", "b"], "Substrate": ["FN", "LN"]}))
    expected = [["R1", "b", "LN"], ["R2", "a", "FN"]]
    for table in (tracks_with_layout(tracks, layout).design(), cells_with_layout(mw.track_features(tracks), layout)):
        assert table[["replicate", "condition", "Substrate"]].drop_duplicates().to_numpy().tolist() == expected


@pytest.mark.parametrize("path", ["{condition}/R{n}/a.csv", "R{n}/{condition}/a.csv"])
def test_folders_give_the_replicates(tmp_path, path):
    files = {path.format(condition=condition, n=n): {} for condition in ("ctrl", "KO") for n in (1, 2)}
    movies = screened(tmp_path, files)
    assert (
        movies["replicate"].tolist() == movies["plate"].tolist() == [name.strip("KOctrl/")[:2] for name in movies.index]
    )


def test_other_folders_are_no_replicates():
    assert replicates_by_folder(["ctrl/FOV1/a.csv", "ctrl/FOV2/a.csv"]).empty
    assert keys_by_pattern(["mon_ctrl.csv"], "{replicate}_{condition}")["replicate"][0] == "mon"


def test_a_screen_keeps_the_variables_of_the_layout_and_of_the_files(tmp_path):
    wells = {"well": ["A1", "A2", "A3", "A4"], "drug": ["ctrl", "ctrl", "x", "x"], "replicate": [1, 2, 1, 2]}
    layout = pd.DataFrame({**wells, "coat": "FN", "source": "ATCC"})
    movies = screened(tmp_path, {f"{well}.csv": {"cell line": "HeLa"} for well in wells["well"]}, layout)
    assert movies["plate"].nunique() == 1
    listed = movies.reset_index().loc[:, :"excluded"]
    design = load_movies(tmp_path / "out", listed).design()
    assert design.loc[1, ["replicate", "coat", "source (given)", "cell line"]].tolist() == ["2", "FN", "ATCC", "HeLa"]
    assert "source" not in design
