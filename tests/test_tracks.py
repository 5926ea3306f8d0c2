import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import motiwlib as mw

NAMES = ["<b>", "=1+1", "+FGF2", "NA", "1e3", "007", "SEPT2", 'a "b",\nc', ""]


def random_graph(seed):
    rng = np.random.default_rng(seed)
    frame = rng.integers(0, 8, 40)
    pairs = {(a, b) for a, b in rng.integers(0, 40, (90, 2)) if 0 < frame[b] - frame[a] <= 2}
    spots = pd.DataFrame({"spot_id": 1000 * np.arange(40), "frame": frame, "x": rng.random(40), "y": 0.0})
    return spots, 1000 * pd.DataFrame(sorted(pairs), columns=["source", "target"])


@given(st.integers(0, 10**6))
def test_a_track_continues_exactly_where_there_is_no_branch(seed):
    spots, links = random_graph(seed)
    tracks = mw.Tracks.from_links(spots, links)
    track = tracks.spots.set_index("spot_id")["track_id"]
    unbranched = ~links["source"].duplicated(keep=False) & ~links["target"].duplicated(keep=False)
    assert (track[links["source"]].to_numpy() == track[links["target"]].to_numpy()).tolist() == unbranched.tolist()
    assert tracks.n_tracks == len(spots) - unbranched.sum()


@pytest.mark.parametrize("table_format", ["csv", "parquet"])
def test_saving_keeps_every_value_and_text_stays_text(tmp_path, table_format):
    spots, links = random_graph(1)
    movies = pd.DataFrame({"movie_id": ["007"], "condition": ["NA"]})
    tracks = mw.Tracks.from_links(spots.assign(name=np.resize(NAMES, 40)), links, movies).calibrated(0.3, 5)
    tracks.noting("µ").save(tmp_path / "tracks", table_format)
    loaded = mw.Tracks.load(tmp_path / "tracks")
    for table in ("movies", "spots", "links"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(tracks, table), check_exact=True)
    assert (loaded.space_unit, loaded.time_unit, loaded.notes) == ("µm", "min", ("µ",))


def test_a_pixel_size_is_never_applied_twice():
    tracks = mw.Tracks.from_links(*random_graph(2)).calibrated(0.5)
    assert tracks.calibrated(0.5).spots["x"].tolist() == tracks.spots["x"].tolist()


def test_impossible_tracks_are_refused():
    spots, links = random_graph(3)
    with pytest.raises(mw.MotiwError, match="forward in time"):
        mw.Tracks.from_links(spots, links.rename(columns={"source": "target", "target": "source"}))
    with pytest.raises(mw.MotiwError, match="whole numbers"):
        mw.Tracks.from_links(spots.assign(frame=spots["frame"] * 1e9), links)
    with pytest.raises(mw.MotiwError, match="two spots in one frame"):
        mw.Tracks.from_ids(spots.assign(track_id=1))


def test_saving_leaves_another_tools_files_alone(tmp_path):
    (tmp_path / "spots.csv").write_text("mine")
    with pytest.raises(mw.MotiwError, match="would be overwritten"):
        mw.Tracks.from_links(*random_graph(4)).save(tmp_path)
    assert (tmp_path / "spots.csv").read_text() == "mine"
