"""Formats that hold many fields. The files are written here, by each format's published layout."""

import re
import struct

import h5py
import numpy as np
import pytest
import zarr

import motiwlib as mw
from motiwlib.io.movie import find_movies, movie_files
from motiwlib.io.movie_cellh5 import read_cellh5_tracks

PIXELS = np.random.default_rng(0).integers(0, 255, (4, 2, 1, 12, 16), np.uint8)  # t, c, z, y, x


def zarr_group(path, version, **attributes):
    stored = {"ome": attributes} if version == 3 else attributes
    return zarr.create_group(path, zarr_format=version, attributes=stored)


def zarr_image(path, version, pixels, units=("second", None, "micrometer", "nanometer", "nanometer")):
    axes = [{"name": name} | ({"unit": unit} if unit else {}) for name, unit in zip("tczyx", units, strict=True)]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 1, 650, 650]}]}
    whole = [{"type": "scale", "scale": [1800, 1, 1, 1, 1]}]
    pyramid = {"axes": axes, "datasets": [level], "coordinateTransformations": whole}
    channels = {"channels": [{"label": "actin"}, {"label": "DAPI"}]}
    zarr_group(path, version, multiscales=[pyramid], omero=channels).create_array("0", data=pixels)


@pytest.mark.parametrize("version", [2, 3])
def test_an_ome_zarr_plate(tmp_path, version):
    plate = tmp_path / "p.zarr"
    zarr_group(plate, version, plate={"wells": [{"path": "B/10"}, {"path": "B/3"}, {"path": "C/1"}]})
    for n, well in enumerate(["B/3", "B/10"]):
        zarr_group(plate / well, version, well={"images": [{"path": "0"}]})
        zarr_image(plate / well / "0", version, PIXELS + n)
    found = find_movies(tmp_path)
    assert found == [plate / "B/3/0", plate / "B/10/0", plate / "C/1"]
    movie = mw.read_movie(found[1])
    np.testing.assert_array_equal(np.asarray(movie), PIXELS[:, 1, 0] + 1)
    assert (movie.name, movie.pixel_size, movie.frame_interval) == ("p/B/10/0", 0.65, 30)
    assert all(file.is_file() for file in movie_files(found[1]))
    for path, message in {plate: "holds 3 movies", found[2]: "does not exist"}.items():
        with pytest.raises(mw.MotiwError, match=message):
            mw.read_movie(path)


def test_a_zarr_scale_without_a_unit_is_no_calibration(tmp_path):
    zarr_image(tmp_path / "a.zarr", 3, PIXELS, units=[None] * 5)
    movie = mw.read_movie(tmp_path / "a.zarr", channel="actin")
    assert (movie.pixel_size, movie.frame_interval) == (None, None)


@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_ome_zarr_as_ngff_zarr_writes_it(tmp_path, version):
    ngff = pytest.importorskip("ngff_zarr", reason="needs ngff-zarr")
    units = {"t": "second", "y": "micrometer", "x": "micrometer"}
    image = ngff.to_ngff_image(PIXELS[:, 0, 0], list("tyx"), {"t": 300, "y": 0.65, "x": 0.65}, axes_units=units)
    ngff.to_ngff_zarr(str(tmp_path / "a.zarr"), ngff.to_multiscales(image, scale_factors=[]), version=version)
    movie = mw.read_movie(tmp_path / "a.zarr")
    np.testing.assert_array_equal(np.asarray(movie), PIXELS[:, 0, 0])
    assert (movie.pixel_size, movie.frame_interval) == (0.65, 5)


def test_bare_zarr_arrays(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=PIXELS[:, 0, 0])
    np.testing.assert_array_equal(np.asarray(mw.read_movie(tmp_path / "a.zarr")), PIXELS[:, 0, 0])
    zarr.create_array(tmp_path / "b.zarr", shape=(3, 10**6, 10**6), dtype="u2", zarr_format=2)
    with pytest.raises(mw.MotiwError, match="past the limit"):
        mw.read_movie(tmp_path / "b.zarr")


@pytest.fixture
def cellh5(tmp_path):
    def table(rows, **columns):
        return np.array(rows, list(columns.items()))

    with h5py.File(path := tmp_path / "screen.ch5", "w") as file:
        channels = [(name, (0, 0, 0)) for name in ("primary", "secondary")]
        file["definition/image/channel"] = table(channels, channel_name="S50", voxel_size="3f8")
        regions = [("region___secondary__expanded", 1), ("region___primary__primary", 0)]
        file["definition/image/region"] = table(regions, region_name="S50", channel_idx="i4")
        for well in ("00001", "00002"):
            position = file.create_group(f"sample/0/plate/LT01/experiment/{well}/position/1")
            position["image/channel"] = PIXELS.swapaxes(0, 1)
            position["image/region"] = PIXELS.swapaxes(0, 1).astype(np.uint16) // 64
            position["image/time_lapse"] = table([(t, 1800 * t) for t in range(4)], frame="i4", timestamp_rel="i4")
            objects = [(0, 1), (1, 4), (2, 1), (2, 2)]
            position["object/primary__primary"] = table(objects, time_idx="i4", obj_label_id="i4")
            position["feature/primary__primary/center"] = table([(5, 1), (6, 2), (3, 2), (9, 2)], x="i4", y="i4")
        position["object/tracking"] = table([(0, 1), (1, 2), (1, 3)], obj_idx1="u4", obj_idx2="u4")
    return path


def test_cellh5_images_and_masks(cellh5):
    found = find_movies(cellh5.parent)
    assert found == [cellh5 / "LT01/00001/1", cellh5 / "LT01/00002/1"]
    movie = mw.read_movie(found[1])
    np.testing.assert_array_equal(np.asarray(movie), PIXELS[:, 0, 0])
    assert (movie.name, movie.pixel_size, movie.frame_interval) == ("screen/LT01/00002/1", None, 30)
    np.testing.assert_array_equal(np.asarray(mw.read_movie(found[1] / "masks")), PIXELS[:, 1, 0] // 64)
    assert movie_files(found[1]) == [cellh5]
    with pytest.raises(mw.MotiwError, match="has no field"):
        mw.read_movie(cellh5 / "LT01/00003/1")


def test_cellh5_objects_and_tracks(cellh5):
    tracks = read_cellh5_tracks(cellh5 / "LT01/00002/1")
    assert tracks.spots[["frame", "label", "x", "y"]].to_numpy().tolist()[:2] == [[0, 1, 5, 1], [1, 4, 6, 2]]
    assert (tracks.n_tracks, tracks.counts()["divisions"]) == (3, 1)
    everything = read_cellh5_tracks(cellh5)
    assert (len(everything.spots), len(everything.links), everything.time_unit) == (8, 3, "min")
    assert everything.movies["well"].tolist() == ["00001", "00002"]


def test_cellh5_from_cellcognition_1_7_with_a_named_region(cellh5):
    with h5py.File(cellh5, "r+") as file:
        file.move("sample/0/plate/LT01/experiment/00002/position/1", position := "data/LT01/A02/1")
        del file["sample"]
        for group in ("object", "feature"):
            file.move(f"{position}/{group}/primary__primary", f"{position}/{group}/primary__nuclei")
    assert find_movies(cellh5) == [cellh5 / "LT01/A02/1"]
    assert (len(mw.read_tracks(cellh5).links), mw.read_movie(cellh5).frame_interval) == (3, 30)


def test_a_cut_cellh5_file_is_listed_and_then_refused(cellh5):
    cellh5.write_bytes(cellh5.read_bytes()[:5000])
    assert find_movies(cellh5.parent) == [cellh5]
    for read in (mw.read_movie, read_cellh5_tracks):
        with pytest.raises(mw.MotiwError, match="cut short"):
            read(cellh5)


def test_czi_through_bioio(tmp_path):
    pytest.importorskip("bioio_czi", reason="needs the bioio extra")
    from pylibCZIrw import czi

    with czi.create_czi(str(path := tmp_path / "a.czi")) as writer:
        for t, c in np.ndindex(4, 2):
            writer.write(PIXELS[t, c, 0], plane={"T": t, "C": c})
        writer.write_metadata(channel_names={0: "actin", 1: "DAPI"}, scale_x=0.65e-6, scale_y=0.65e-6)
    assert find_movies(tmp_path) == [path]
    movie = mw.read_movie(path)
    np.testing.assert_array_equal(np.asarray(movie), PIXELS[:, 1, 0])
    assert (movie.pixel_size, movie.frame_interval) == (0.65, None)
    # The writer gives planes an id where ZEN gives them a time, which fits in the same bytes.
    minutes = iter((0, 0, 2, 2, 4, 4, 15, 15))
    stamp = b"<AcquisitionTime>2024-01-01T00:%02d:00.00000Z</AcquisitionTime>"
    path.write_bytes(re.sub(rb"<RetilingId>.{36}</RetilingId>", lambda _: stamp % next(minutes), path.read_bytes()))
    assert mw.read_movie(path).calibration.times == (0, 2, 4, 15)


@pytest.mark.parametrize("minutes", [(), (0, 2, 4, 15)])
def test_lif_through_bioio(tmp_path, minutes):
    pytest.importorskip("bioio_lif", reason="needs the bioio extra")
    pixels = PIXELS[:, 0, 0]
    axes = "".join(
        f'<DimensionDescription DimID="{axis}" NumberOfElements="{n}" Origin="0" Length="{(n - 1) * step}" '
        f'Unit="{unit}" BitInc="0" BytesInc="{stride}"/>'
        for axis, n, step, unit, stride in [(1, 16, 0.65e-6, "m", 1), (2, 12, 0.65e-6, "m", 16), (4, 4, 300, "s", 192)]
    )
    stamps = " ".join(f"{133 * 10**15 + 6 * 10**8 * minute:x}" for minute in minutes)  # Windows' file times
    header = (
        '<LMSDataContainerHeader Version="2"><Element Name="a"><Children><Element Name="b"><Data><Image>'
        '<ImageDescription><Channels><ChannelDescription DataType="0" ChannelTag="0" Resolution="8" Min="0" '
        'Max="255" NameOfMeasuredQuantity="" Unit="" LUTName="Gray" IsLUTInverted="0" BytesInc="0" '
        'BitInc="0"/></Channels>'
        f"<Dimensions>{axes}</Dimensions></ImageDescription><TimeStampList>{stamps}</TimeStampList>"
        f'</Image></Data><Memory Size="{pixels.nbytes}" '
        'MemoryBlockID="m"/></Element></Children></Element></LMSDataContainerHeader>'
    )
    start = struct.pack("<IIBI", 0x70, 2 * len(header) + 5, 0x2A, len(header)) + header.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, pixels.nbytes, 0x2A, 1) + "m".encode("utf-16-le")
    (tmp_path / "a.lif").write_bytes(start + block + pixels.tobytes())
    movie = mw.read_movie(tmp_path / "a.lif")
    np.testing.assert_array_equal(np.asarray(movie), pixels)
    assert movie.pixel_size == 0.65
    assert (movie.frame_interval, movie.calibration.times) == ((2, minutes) if minutes else (5, None))
