import zipfile
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from motiwlib import MotiwError, Tracks, write_tracks
from motiwlib.io.acetree import read_acetree, write_acetree
from motiwlib.io.epic import read_epic
from motiwlib.simulate.lineages import lineage
from motiwlib.validation.lineage_scores import errors_by_stage

EPIC = """cell,time,z,x,y,size
EMS,2,11,100,200,80
EMS,3,11.5,100,200,80
MS,4,11,60,200,60
E,4,12,140,200,60
Ea,5,12,130,200,50
"""
NUCLEI = {
    1: "1, 0, -1, -1, -1, 5, 5, 1.0, 9, , 0,\n2, 1, -1, 2, 1, 100, 50, 11.0, 30, P2, 7, 0, 0,\n",
    2: "1, 1, 2, -1, -1, 90, 50, 10.0, 20, C, 7,\r\n2, 1, 2, -1, -1, 110, 50, 12.5, 20, P3, 7,\r\n\r\n",
}


def written(path, text):
    path.write_text(text)
    return path


def zipped(path, frames=NUCLEI):
    with zipfile.ZipFile(path, "w") as archive:
        for time, text in frames.items():
            archive.writestr(f"nuclei/t{time:03d}-nuclei", text)
    return path


def named_links(tracks):
    names = tracks.spots["name"].to_numpy()
    return sorted(zip(*(names[rows] for rows in tracks.link_rows()), strict=True))


@pytest.mark.parametrize("text", [EPIC, "My embryo\n\n" + EPIC.upper().replace(",", ";").replace(".", ",")])
def test_epic_links_follow_from_names(tmp_path, text):
    tracks = read_epic(written(tmp_path / "embryo.csv", text))
    assert named_links(tracks) == [("E", "Ea"), ("EMS", "E"), ("EMS", "EMS"), ("EMS", "MS")]
    second = tracks.spots[["frame", "x", "y", "z", "radius"]].iloc[1]
    assert second.tolist() == pytest.approx([2, 9, 18, 10.5, 3.6])


def test_epic_reports_a_name_that_it_cannot_link(tmp_path):
    assert "'Ea.'" in read_epic(written(tmp_path / "a.csv", EPIC.replace("Ea", "Ea."))).notes[0]


def test_epic_is_cut_at_its_peak(tmp_path):
    assert read_epic(written(tmp_path / "a.csv", EPIC), until_peak=True).spots["frame"].max() == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EPIC.replace("size", "width"), "no column 'size'"),
        (EPIC + "E,4,1,1,1,1\n", "'E' twice at time 4"),
        (EPIC.replace("140", ""), "row 4 has no usable 'x'"),
    ],
)
def test_bad_epic_tables_are_explained(tmp_path, text, message):
    with pytest.raises(MotiwError, match=message):
        read_epic(written(tmp_path / "a.csv", text))


def test_acetree_skips_dead_rows_and_keeps_row_numbers(tmp_path):
    tracks = read_acetree(zipped(tmp_path / "a.zip"))
    assert named_links(tracks) == [("P2", "C"), ("P2", "P3")]
    assert tracks.space_unit == "px"
    assert tracks.spots[["x", "z", "radius"]].iloc[0].tolist() == [100, 10, 15]


def test_acetree_takes_its_calibration_from_the_file_beside_it(tmp_path):
    path = zipped(tmp_path / "a-edit.zip")
    with pytest.raises(MotiwError, match="z step"):
        read_acetree(path, pixel_size=0.1)
    written(tmp_path / "a.xml", '<embryo><resolution xyRes=".1" zRes="0.5" planeEnd="30"/></embryo>')
    assert read_acetree(path).spots[["x", "z"]].iloc[0].tolist() == pytest.approx([10, 5])


@pytest.mark.parametrize(
    ("frames", "message"),
    [({}, "no nuclei"), ({**NUCLEI, 3: "1, 1, 1, -1"}, "t003-nuclei is cut short"), ({1: "a, b"}, "damaged")],
)
def test_bad_acetree_zips_are_explained(tmp_path, frames, message):
    with pytest.raises(MotiwError, match=message):
        read_acetree(zipped(tmp_path / "a.zip", frames))


def test_acetree_round_trip(tmp_path):
    truth = lineage(30, frame_interval=4)
    write_acetree(truth, tmp_path / "a.zip")
    again = read_acetree(tmp_path / "a.zip")
    assert named_links(again) == named_links(truth)
    assert errors_by_stage(again, truth)["link_errors_per_1000"].max() == 0
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        frames = [np.loadtxt(archive.open(name), int, usecols=range(5), delimiter=",") for name in archive.namelist()]
    for before, after in zip(frames, frames[1:], strict=False):
        assert all(row in before[predecessor - 1, 3:] for row, _, predecessor, _, _ in after)


def test_acetree_fills_gaps_and_keeps_commas_out_of_names(tmp_path):
    spots = pd.DataFrame({"track_id": 0, "frame": [1, 4], "x": [0, 30], "y": 0, "name": "a,b"})
    write_acetree(Tracks.from_ids(spots), tmp_path / "a.zip")
    again = read_acetree(tmp_path / "a.zip")
    assert again.spots[["frame", "x"]].to_numpy().tolist() == [[1, 0], [2, 10], [3, 20], [4, 30]]
    assert again.n_tracks == 1
    assert set(again.spots["name"]) == {"a b"}


def test_real_files(data):
    epic = read_epic(data / "embryos/lineages/CD011505_end1red_bright.csv.gz")
    assert (epic.degrees()[0] == 0).sum() == 4
    assert epic.counts()["divisions"] == 357 - 4
    acetree = read_acetree(data / "embryos/acetree/wormguides.zip")
    assert (len(acetree.spots), len(acetree.links)) == (106_275, 106_271)


def test_acetree_gets_forced_names_and_the_xml_that_it_opens(tmp_path):
    """The fields are those of AceTree's Nucleus.java, and the tags those of its XMLConfig.java."""
    truth = lineage(8, frame_interval=4)
    write_tracks(truth, tmp_path / "out/a & b.zip", image=tmp_path / "stacks/embryo_t1.tif")
    with zipfile.ZipFile(tmp_path / "out/a & b.zip") as archive:
        frames = [archive.read(name).decode().splitlines() for name in archive.namelist()]
    rows = [[field.strip() for field in line.split(",")] for lines in frames for line in lines]
    assert {row[14] for row in rows} == set(truth.spots["name"])
    assert all(row[14] == row[9] for row in rows)
    tags = {tag.tag: tag.attrib for tag in ElementTree.parse(tmp_path / "out/a & b.xml").getroot()}
    assert (tags["nuclei"]["file"], tags["image"]["file"]) == ("./a & b.zip", "./../stacks/embryo_t1.tif")
    assert (int(tags["end"]["index"]), tags["Split"]["SplitMode"], tags["Flip"]["FlipMode"]) == (len(frames), "0", "0")
    assert int(tags["resolution"]["planeEnd"]) >= max(float(row[7]) for row in rows)
