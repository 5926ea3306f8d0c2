import pandas as pd
import pytest

import motiwlib as mw
from motiwlib.io.layout_matching import rows_by_file
from motiwlib.io.path_keys import keys_by_convention, keys_by_folder, keys_by_pattern

LAYOUT = pd.DataFrame({"plate": ["P1", "P10", "LT0001_02"], "well": ["B03", "F01", "B03"]})


@pytest.mark.parametrize(
    ("path", "place"),
    [
        ("P1/B03.tif", ["P1", "B03"]),
        ("P10_B3_s2.tif", ["P10", "B03", "2"]),
        ("P1_F01.ome.tif", ["P1", "F01"]),
        ("P1/B03_F01.tif", ["P1", "B03", "01"]),
        ("P1/H2B_D2_WellB03_Seq0001.nd2", ["P1", "B03"]),
        ("P1/r02c03f04.tif", ["P1", "B03", "04"]),
        ("P1/B - 03(fld 2).tif", ["P1", "B03", "2"]),
        ("run_P1_B03f00d0.tif", ["P1", "B03", "00"]),
        ("P1/C2--W00026--P00001--Z00000--T*--H2B.tif", ["P1", "C02", "00001"]),
        ("P1.zarr/B/3/0", ["P1", "B03", "0"]),
        ("LT0001_02--ex2005/--W00027--P00001_t*.tif", ["LT0001_02", "B03", "00001"]),
        ("hdf5/00027_01.ch5/LT0001_02/00027/1", ["LT0001_02", "B03", "1"]),
    ],
)
def test_microscopes_conventions(path, place):
    assert keys_by_convention([path], LAYOUT).iloc[0].tolist() == place


def test_a_prefix_is_a_plate_only_if_wells_repeat():
    layout = LAYOUT[["well"]]
    assert "plate" not in keys_by_convention(["DMSO_B03.tif", "drug_F01.tif"], layout)
    assert keys_by_convention(["mon/B03.tif", "tue/B03.tif"], layout)["plate"].tolist() == ["mon", "tue"]


@pytest.mark.parametrize(
    ("path", "message"),
    [("P1/cells.tif", "no well"), ("P1/A01_D04.tif", "more than one"), ("P7/B03.tif", "none of the layout's plates")],
)
def test_an_unclear_path_is_an_error(path, message):
    with pytest.raises(mw.MotiwError, match=message):
        keys_by_convention([path], LAYOUT)


def test_own_patterns_and_folders():
    keys = keys_by_pattern(["x/007/drug_0.5_b3-a.ome.tif"], "{plate}/{condition}_{dose}_{well}-*")
    assert keys.iloc[0].tolist() == ["007", "drug", "0.5", "B03"]
    with pytest.raises(mw.MotiwError, match="Did you mean 'plate'"):
        keys_by_pattern(["a.tif"], "{plat}")
    assert keys_by_folder(["day1/DMSO/1.csv", "day1/drug/1.csv"], ["dmso"]).iloc[1].tolist() == ["drug", "day1"]


def test_a_layouts_files_match_with_more_or_fewer_folders():
    paths = ["/data/a/one.csv", "/data/b/one.csv", "/data/b/two_0.5.csv", "/data/b/three.csv"]
    layout = pd.DataFrame({"file": ["C:/me/b/one.csv", "./a/ONE.csv", "two_0.5", "c/three.csv"]})
    assert rows_by_file(paths, layout).tolist() == [1, 0, 2, -1]
    assert rows_by_file(["/d/Myc.csv", "/d/MYC.csv"], pd.DataFrame({"file": ["MYC", "Myc"]})).tolist() == [1, 0]
    with pytest.raises(mw.MotiwError, match="one file of its own"):
        rows_by_file(paths, pd.DataFrame({"file": ["one.csv"]}))
