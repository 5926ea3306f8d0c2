import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motiwlib import Tracks, read_tracks
from motiwlib.errors import MotiwError
from motiwlib.io.read import read_spots
from motiwlib.notes import doubts


def walk(times, track=1, y=0.0, time="frame", **keys):
    return pd.DataFrame({**keys, "track_id": track, time: times, "x": np.arange(len(times)) * 1.0, "y": y})


def from_parts(*parts, **options):
    return Tracks.from_table(pd.concat(parts), **options)


@given(st.sets(st.tuples(st.sampled_from("PQ"), st.integers(0, 3), st.integers(0, 5)), min_size=9), st.randoms())
def test_links_match_a_literal_version_in_any_row_order(rows, random):
    rows = sorted(rows | {("P", 0, 0)})
    expected = {(a, b) for a, b in zip(rows, rows[1:], strict=False) if a[:2] == b[:2]}
    random.shuffle(rows)
    table = pd.DataFrame(rows, columns=["plate", "particle", "frame"]).assign(x=range(len(rows)), y=0)
    tracks = Tracks.from_table(table)
    origin = [rows[int(x)] for x in tracks.spots["x"]]
    assert {(origin[a], origin[b]) for a, b in zip(*tracks.link_rows(), strict=True)} == expected
    assert [row[2] for row in origin] == tracks.spots["frame"].tolist()
    rebuilt = Tracks.from_links(tracks.spots, tracks.links, tracks.movies)
    assert rebuilt.counts() == tracks.counts()
    assert tracks.spots["track_id"].is_monotonic_increasing


def test_keys_define_movies_and_stay_text(file):
    text = "Plate,Well,Treatment,Track,Frame,X,Y\n" + "".join(
        f"007,{well},{drug},{track},{t},{t},1\n"
        for well, drug in (("a1", "NA"), ("B2", "1e3"))
        for track in ("07", "7")
        for t in (1, 2)
    )
    tracks = read_tracks(file(text))
    assert tracks.movies.to_numpy().tolist() == [["007_A01", "007", "A01", "NA"], ["007_B02", "007", "B02", "1e3"]]
    assert tracks.n_tracks == 4
    assert set(tracks.spots["source_id"]) == {"07", "7"}
    assert tracks.spots["frame"].tolist() == [0, 1] * 4
    tracks.spots.loc[0, "x"] = 5.0


def test_the_callers_table_is_neither_changed_nor_shared():
    table = walk([0, 1, 2])
    tracks = Tracks.from_table(table)
    table.loc[0, "x"] = 99.0
    tracks.spots.loc[1, "x"] = 77.0
    assert (tracks.spots["x"][0], table["x"][1]) == (0, 1)


@pytest.mark.parametrize(
    ("name", "times", "interval"),
    [
        ("t", [1, 2, 3, 5], None),
        ("time", [0, 10, 20, 40], None),
        ("timepoint", [48, 72, 96, 144], None),
        ("time", [0, 0.5, 1, 2], None),
        ("Time (s)", [0, 30, 60, 120], 0.5),
        ("time_min", [5, 6, 7, 9], 1),
        ("t [h]", [0, 0.25, 0.5, 1], 15),
        ("seconds", [0, 601, 1199, 2400], 10),
        ("time", ["0 min", "5 min", "10 min", "20 min"], 5),
        ("time", ["00:00:00", "00:02:00", "00:04:00", "00:08:00"], 2),
        ("timestamp", [f"2024-03-01 12:{minute}:00" for minute in (10, 20, 30, 50)], 10),
    ],
)
def test_times_become_frames_and_only_real_gaps_remain(file, name, times, interval):
    tracks = read_tracks(file(walk(times, time=name).to_csv(index=False)))
    assert tracks.spots["frame"].tolist() == [0, 1, 2, 4]
    assert tracks.time_unit == ("min" if interval else "frame")
    assert tracks.movies.iloc[0].get("frame_interval") == interval


def test_a_slow_clock_never_adds_up_to_a_gap():
    times = np.cumsum(np.r_[np.full(200, 60.0), np.full(200, 66.0)])
    assert from_parts(walk(times, time="t (s)")).counts()["gaps"] == 0


def test_each_movie_has_its_own_interval():
    parts = [walk([0, step, 2 * step], time="time (min)", well=well) for well, step in (("A1", 5), ("A2", 10))]
    assert from_parts(*parts).movies["frame_interval"].tolist() == [5, 10]
    with pytest.raises(MotiwError, match="no stated unit"):
        from_parts(*(part.rename(columns={"time (min)": "time"}) for part in parts))


def test_units_are_applied_once():
    table = walk([0, 1, 2]).rename(columns={"x": "x (nm)", "y": "y (µm)"}).assign(**{"y (µm)": 2.0})
    tracks = Tracks.from_table(table, pixel_size=0.5)
    np.testing.assert_allclose(tracks.positions(), [[0, 2], [0.001, 2], [0.002, 2]])
    assert "already in µm" in tracks.summary()
    assert from_parts(walk([0, 1, 2]), pixel_size=0.5).spots["x"].tolist() == [0, 0.5, 1]
    assert from_parts(walk([0, 1, 2], pixel_size=2.0)).spots["x"].tolist() == [0, 2, 4]


def test_rows_without_a_position_or_id_are_counted():
    table = walk(range(8)).astype(float)
    table.loc[1, "x"], table.loc[2, "y"], table.loc[3, "track_id"], table.loc[4, "frame"] = (np.nan, np.inf, -1, np.nan)
    tracks = Tracks.from_table(table)
    assert tracks.spots["frame"].tolist() == [0, 5, 6, 7]
    for note in ("2 rows with no position", "1 row with no track id", "1 row with no time"):
        assert note in tracks.summary()


def test_a_repeated_frame_keeps_the_row_on_the_path():
    tracks = from_parts(walk([2], y=50.0), walk(range(5)), walk([0]))
    assert tracks.positions().tolist() == [[x, 0] for x in range(5)]
    assert "1 duplicate row" in tracks.summary()
    assert "1 row that repeated" in tracks.summary()


@pytest.mark.parametrize("seed", range(5))
def test_sisters_that_share_an_id_never_zigzag(seed):
    rng = np.random.default_rng(seed)
    mother, upper, lower = walk(range(5)), walk(range(20), y=6.0)[5:], walk(range(20), y=-6.0)[5:]
    table = pd.concat([mother, upper.drop(index=[9, 14]), lower.drop(index=[10, 19])]).sample(frac=1, random_state=rng)
    with pytest.raises(MotiwError, match="sisters.*edges table"):
        Tracks.from_table(table)
    tracks = from_parts(table, walk(range(20), 2, 50.0))
    assert len(tracks.spots) == len(table) + 20
    assert tracks.spots.groupby("track_id")["y"].nunique().max() == 1
    assert len(tracks.links) == 4 + 19
    assert "sisters" in doubts(tracks.notes)[0]


def test_ids_that_start_again_down_the_file_are_separate_cells():
    tracks = from_parts(walk(range(6)), walk(range(6), 2, 9.0), walk(range(6), y=0.1))
    assert tracks.spots.groupby("track_id")["y"].agg(["first", "size"]).to_numpy().tolist() == [
        [0, 6],
        [0.1, 6],
        [9, 6],
    ]


def test_a_column_that_tells_movies_apart_is_found():
    parts = [walk(range(9), track, 5.0 * track + i, mouse=m) for i, m in enumerate("ab") for track in (1, 2)]
    tracks = Tracks.from_table(pd.concat(parts).assign(area=range(36)))
    assert (tracks.movies["movie_id"].tolist(), tracks.n_tracks) == (["a", "b"], 4)


def test_a_file_name_for_each_frame_is_no_key():
    assert from_parts(walk(range(3), file=["t0.tif", "t1.tif", "t2.tif"])).n_tracks == 1


@pytest.mark.parametrize(("first", "none"), [(1, 0), (0, -1), (0, np.nan), (1, 1)])
def test_parent_tracks_give_divisions(first, none):
    daughters = [walk([2, 3], first + n, 4.0 * n, parent=first) for n in (1, 2)]
    assert from_parts(walk([0, 1], first, parent=none), *daughters).counts()["divisions"] == 1


def test_parent_spots_give_divisions():
    table = pd.DataFrame(
        {"t": [0, 1, 2, 2], "y": [0, 0, 1, -1], "x": 0, "id": [5, 6, 7, 8], "parent_id": [-1, 5, 6, 6]}
    )
    counts = Tracks.from_table(table).counts()
    assert (counts["links"], counts["divisions"]) == (3, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("track,speed\n1,2\n2,3\n", "one row per cell and frame"),
        ("track,x,y\n1,2,3\n1,3,4\n", "no frame or time"),
        ("frame,x,y\n0,2,3\n1,3,4\n", "motiw track --spots"),
        ("id,frame,x,y\n1,0,2,3\n2,1,3,4\n", "detections, not tracks"),
        ("id,frame,x,y\n1,0,2,3\n1,1e15,3,4\n", "whole numbers from 0"),
        ("id,frame,x,y\n1,0,2,3\n1,0.5,3,4\n", "whole numbers from 0"),
        ("id,time,x,y\n1,0,2,3\n1,1,2,3\n1,2,2,3\n1,1e15,3,4\n", "whole numbers from 0"),
        ("id,time,x,y\n1,0,0,0\n1,10,0,0\n1,20,0,0\n1,35,0,0\n1,50,0,0\n", "not evenly spaced"),
        ("id,frame,x,y\n1,0,2,3\n1,1,far,4\n", "Row 2 of the column 'x' holds 'far'"),
        ("id,frame,x,y,x,y\n1,0,2,3,4,5\n1,1,3,4,5,6\n", "side by side"),
        ("id,frame,x (µm),y (px)\n1,0,2,3\n1,1,3,4\n", "different units"),
        ("id,frame,x,y\n", "no row"),
    ],
)
def test_tables_that_are_not_tracks_are_refused(file, text, message):
    with pytest.raises(MotiwError, match=f"table.csv.*{message}"):
        read_tracks(file(text))


def test_detections_keep_measurements_and_lose_track_ids(file):
    spots = read_spots(file("track;Time (s);X (um);Y (um);area;kind\n4;60;1,5;2;30;a\n4;0;1;2;31;b\n9;180;3;2;32;a\n"))
    assert spots.drop(columns="movie_id").to_dict("list") == {
        "frame": [0, 1, 3],
        "x": [1, 1.5, 3],
        "y": [2, 2, 2],
        "area": [31, 30, 32],
    }
    assert (spots.attrs["space_unit"], spots.attrs["frame_interval"]) == ("µm", 1)


@pytest.mark.parametrize(
    "header",
    [
        "track_id,frame,centroid-1,centroid-0",
        "Track No,Time Index,Nucleus Position X,Nucleus Position Y",
        "Cell,Slice,XM,YM",
        "TRAJECTORY,timestep,x_px,y_px",
    ],
)
def test_other_usual_names(file, header):
    tracks = read_tracks(file(f"{header},Min\n1,1,5,6,40\n1,2,7,8,90\n"))
    assert (tracks.positions().tolist(), tracks.time_unit) == ([[5, 6], [7, 8]], "frame")


def test_a_parent_that_names_no_spot_is_the_track():
    table = walk([0, 1, 2]).drop(columns="track_id").assign(ID=[0, 1, 2], Parent=10**9, Unit="nm")
    tracks = Tracks.from_table(table)
    assert (len(tracks.links), tracks.spots["x"].max()) == (2, 0.002)


def test_labels_given_afresh_in_each_frame_are_not_taken_for_tracks():
    rows = [(t, label, label, 0) for t, count in enumerate([5, 4, 6, 5, 7]) for label in range(1, count + 1)]
    table = pd.DataFrame(rows, columns=["frame", "label", "x", "y"])
    with pytest.raises(MotiwError, match="motiw track --spots"):
        Tracks.from_table(table)
    assert Tracks.from_table(table, columns={"track_id": "label"}).n_tracks == 7
    assert Tracks.from_table(table[table["label"] != 2]).n_tracks == 6


def test_keys_and_ids_written_once_above_their_rows(file):
    tracks = read_tracks(file("drug,cell,frame,x,y\na,1,0,1,1\n,,1,2,2\n,,2,3,3\nb,2,0,5,5\n,,1,6,6\n,,2,6,7\n"))
    assert (tracks.movies["condition"].tolist(), len(tracks.links)) == (["a", "b"], 4)


@pytest.mark.parametrize("minutes", [5, 8, 10, 15])
def test_hours_rounded_to_one_or_two_decimals_leave_no_gaps(minutes):
    hours = np.round(np.arange(40) * minutes / 60, 1 if minutes > 6 else 2)
    tracks = from_parts(walk(hours, time="time (h)"))
    assert tracks.spots["frame"].tolist() == list(range(40))
    assert tracks.movies["frame_interval"][0] == pytest.approx(minutes, rel=0.01)


def test_a_time_that_is_given_as_the_frame_is_still_a_time():
    tracks = from_parts(walk([0, 10, 20], time="Zeit"), columns={"frame": "Zeit"})
    assert tracks.spots["frame"].tolist() == [0, 1, 2]
    assert "read as gaps" in from_parts(walk(range(0, 300, 10))).summary()
    assert from_parts(walk(range(0, 300, 10)), columns={"time": "frame"}).counts()["gaps"] == 0


def test_a_table_as_numpy_saves_it(file):
    tracks = read_tracks(file("# id frame x (um) y (um)\n1.0e+00 0.0e+00 5.5e+00 1\n1.0e+00 1.0e+00 6.5e+00 1\n"))
    assert (tracks.spots["x"].tolist(), tracks.space_unit) == ([5.5, 6.5], "µm")
