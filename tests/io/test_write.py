"""What is written is read back by MotIW and, where it installs, by the other side's own library."""

import numpy as np
import pandas as pd
import pytest

from motiwlib import Tracks, read_tracks, write_tracks
from motiwlib.errors import MotiwError
from motiwlib.io.ctc import ctc_masks
from motiwlib.io.napari import from_napari, to_napari

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def out_degrees(graph):
    return sorted(degree for _, degree in graph.out_degree() if degree > 1)


@pytest.mark.parametrize("to", ["motiw", "geff", "trackmate"])
def test_nothing_is_lost(family, edges, tmp_path, to):
    assert write_tracks(family, tmp_path / "out", to) == []
    back = read_tracks(tmp_path / "out", pixel_size=9)
    assert edges(back) == edges(family)
    assert (back.space_unit, back.time_unit) == ("µm", "min")
    assert back.movies.loc[0, ["pixel_size", "frame_interval"]].tolist() == [0.5, 7.5]
    assert sorted(back.spots["name"]) == sorted(family.spots["name"])
    assert set(back.spots["radius"]) == {1}


@pytest.mark.parametrize("to", ["csv", "ctc"])
def test_merges_are_cut_and_counted(family, edges, tmp_path, to):
    assert "Cut 1 merge, which this format cannot hold." in write_tracks(family, tmp_path / "out", to)
    back = read_tracks(tmp_path / "out")
    assert set(edges(back)) < set(edges(family))
    assert back.counts() == family.counts() | {"links": len(family.links) - 2, "merges": 0}
    assert (back.space_unit, back.movies["frame_interval"][0]) == ("µm", 7.5)


def test_acetree_also_cuts_three_way_divisions(family, tmp_path):
    notes = " ".join(write_tracks(family, tmp_path / "out.zip", "acetree"))
    assert all(text in notes for text in ("Cut 1 merge", "Cut 1 division into three", "Filled 1 gap"))
    back = read_tracks(tmp_path / "out.zip")
    assert (back.counts()["divisions"], back.counts()["merges"], back.space_unit) == (1, 0, "µm")
    assert back.spots["x"].max() == family.spots["x"].max()


def test_geffs_library_reads_our_geff(family, tmp_path):
    write_tracks(family, tmp_path / "out.geff", "geff")
    from geff import read
    from geff.validate.data import ValidationConfig

    graph, meta = read(tmp_path / "out.geff", data_validation=ValidationConfig(graph=True, sphere=True))
    assert (len(graph), out_degrees(graph)) == (len(family.spots), [2, 3])
    assert [(axis.unit, axis.scale, axis.scaled_unit) for axis in meta.axes[:2]] == [
        ("frame", 7.5, "minute"),
        ("micrometer", None, None),
    ]


def test_geffs_converter_reads_our_trackmate_xml(family, edges, tmp_path):
    from geff.convert import from_trackmate_xml_to_geff

    write_tracks(family, tmp_path / "out.xml", "trackmate", image=tmp_path / "a & b.tif")
    from_trackmate_xml_to_geff(tmp_path / "out.xml", tmp_path / "theirs.geff", True, True)
    back = read_tracks(tmp_path / "theirs.geff")
    assert edges(back) == edges(family)
    assert (back.space_unit, back.movies["frame_interval"][0]) == ("µm", 7.5)


def test_traccuracy_reads_our_challenge_folder(family, tmp_path):
    loaders = pytest.importorskip("traccuracy.loaders")
    write_tracks(family, tmp_path / "01_RES", "ctc")
    graph = loaders.load_ctc_data(str(tmp_path / "01_RES")).graph
    assert (len(graph), len(graph.edges), out_degrees(graph)) == (len(family.spots), len(family.links) - 2, [2, 3])


def test_masks_are_relabelled_by_track(tmp_path):
    masks = np.zeros((2, 8, 12), np.int32)
    masks[0, :3, :3], masks[0, 5:, 5:], masks[1, :3, 1:4] = 70_000, 4, 4
    table = pd.DataFrame({"track_id": 0, "frame": [0, 1], "x": [1, 2], "y": 1, "label": [70_000, 4]})
    write_tracks(Tracks.from_table(table), tmp_path / "res", "ctc", masks=masks)
    np.testing.assert_array_equal(ctc_masks(tmp_path / "res"), (masks == [[[70_000]], [[4]]]))
    with pytest.raises(MotiwError, match="masks that were tracked"):
        write_tracks(Tracks.from_table(table.assign(label=9)), tmp_path / "other", "ctc", masks=masks)
    assert not (tmp_path / "other").exists()


def test_every_spot_gets_a_marker_however_crowded(tmp_path):
    table = pd.DataFrame({"track_id": [0, 1, 2] * 2, "frame": [0] * 3 + [1] * 3, "x": [-3, -3, -2] * 2, "y": 0})
    assert "shifted" in write_tracks(Tracks.from_table(table.assign(y=[0, 0, 0, 4, 4, 4])), tmp_path / "res", "ctc")[0]
    assert len(read_tracks(tmp_path / "res").links) == 3
    with pytest.raises(MotiwError, match="Check the positions"):
        write_tracks(Tracks.from_table(table.assign(x=9e8)), tmp_path / "huge", "ctc")


def test_a_geff_that_declares_an_absurd_size_is_refused(family, tmp_path):
    write_tracks(family, tmp_path / "out.geff", "geff")
    for file in (tmp_path / "out.geff/nodes").rglob(".zarray"):
        shape = pd.read_json(file, typ="series")
        shape["shape"] = [10**12]
        file.write_text(shape.to_json())
    with pytest.raises(MotiwError, match="declares"):
        read_tracks(tmp_path / "out.geff")


def test_napari_layers_come_back_with_corrections(family, edges):
    ((data, options, kind),) = to_napari(family)
    assert (kind, data.shape[1], options["scale"][-1]) == ("tracks", family.ndim + 2, 0.5)
    back = from_napari((data, options))
    assert edges(back) == edges(family)
    assert (back.space_unit, back.time_unit) == ("µm", "min")
    assert from_napari((data, options), graph={}).counts()["divisions"] == 0


def test_napari_itself_accepts_the_layers(family, edges):
    layers = pytest.importorskip("napari.layers")
    assert edges(from_napari(layers.Layer.create(*to_napari(family)[0]))) == edges(family)


def test_several_movies_become_a_folder(file, tmp_path):
    rows = "".join(f"{movie},1,{t},{t},0\n" for movie in ("../a", "B", "b") for t in (0, 1))
    write_tracks(read_tracks(file("movie,track,frame,x,y\n" + rows)), tmp_path / "out", "trackmate")
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == ["B.xml", "_._a.xml", "b_.xml"]
    assert read_tracks(tmp_path / "out").counts()["links"] == 3


def test_convert(motiw, file, tmp_path):
    path = file("cell,slice,u,v\n1,1,0,0\n1,2,2,2\n")
    named = ["--column", "x=u", "--column", "y=v"]
    code, printed = motiw("convert", path, "--out", tmp_path / "out", "--pixel-size", 0.5, *named)
    assert (code, printed.splitlines()[0]) == (
        0,
        "1 movie, 1 track, 2 spots, 1 link; 2D, positions in µm, time in frames.",
    )
    assert Tracks.load(tmp_path / "out").spots["x"].tolist() == [0, 1]
    assert motiw("convert", tmp_path / "out", "--out", tmp_path / "a.xml")[0] == 0
    assert "<TrackMate" in (tmp_path / "a.xml").read_text()
    before = path.read_bytes()
    for arguments, message in (
        ([path, "--out", path, *named], "is an input"),
        ([tmp_path / "out", "--out", tmp_path / "out"], "is an input"),
        ([path, "--out", tmp_path / "out", "--to", "ctc", *named], "not empty"),
        ([path, "--out", tmp_path / "b", "--to", "gef", *named], "Did you mean 'geff'"),
    ):
        code, printed = motiw("convert", *arguments)
        assert (code, message in printed) == (1, True)
    assert path.read_bytes() == before


def test_acetree_planes_are_not_scaled_by_the_pixel_size(data):
    with pytest.raises(MotiwError, match="counts z in planes"):
        read_tracks(data / "embryos/acetree/wormguides.zip", pixel_size=0.16)


def test_the_ending_chooses_the_format(family, tmp_path):
    write_tracks(family, tmp_path / "a.xml")
    assert "<TrackMate" in (tmp_path / "a.xml").read_text(encoding="utf-8")
