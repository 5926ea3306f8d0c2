"""Files as microscopes name and describe them. Each is written here, in the instrument's own layout."""

import json
from datetime import datetime, timedelta

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

import motiwlib as mw
from motiwlib.calibration import Calibration
from motiwlib.io.movie import find_movies, movie_files
from motiwlib.io.movie.file_names import group_files
from motiwlib.notes import doubts
from motiwlib.screen.sources import find_sources

PIXELS = np.random.default_rng(0).integers(1, 255, (2, 2, 5, 8, 8), np.uint8)  # movie, channel, t, y, x
FRAMES = PIXELS[0, 0]
MINUTES = (0, 10, 20, 45, 55)
START = datetime(2024, 2, 29, 23, 40)


def save(path, pixels=FRAMES[0], **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, pixels, **{"metadata": None, "photometric": "minisblack"} | options)
    return path


# The name of movie m, channel number c or word w, and time t.
CHANNELS_BY_WORD = {
    "Cytation": "C{m}_02_{c}_1_{w}_00{t}.tif",
    "Cytation, a read step per channel": "B{m}_0{c}_1_1_{w}_00{t}.tif",
    "ScanR": "B{m}--W0001{m}--P00001--Z00000--T0000{t}--{w}.tif",
    "IN Cell": "C - {m}(fld 1 wv {w} - {w}- time {t} - {t}00000 ms).tif",
    "IN Cell, no times": "C - {m}(fld 1 wv {w} - {w} time {t}).tif",
    "MetaMorph": "exp1_w{c}{w}_s{m}_t{t}.TIF",
    "MetaMorph, long names": "exp1_w{c}CSU 488_{w}_s{m}_t{t}.TIF",
    "Micro-Manager 1": "Pos{m}/img_00000000{t}_{w}_000.tif",
}
KNOWN_WORDS = {
    "Incucyte": "VID1_{w}_C{m}_1_00d0{t}h00m.tif",
    "Incucyte, a folder per channel": "{w}/VID1_C{m}_1_00d0{t}h00m.tif",
    "frames": "{w}_pos{m}_t{t}.tif",
}


@pytest.mark.parametrize("kind", CHANNELS_BY_WORD | KNOWN_WORDS)
def test_a_channel_named_by_a_word_is_no_movie_of_its_own(tmp_path, kind):
    name, words = (CHANNELS_BY_WORD | KNOWN_WORDS)[kind], ("Phase" if kind in KNOWN_WORDS else "Tubulin", "DAPI")
    for m, c, t in np.ndindex(PIXELS.shape[:3]):
        save(tmp_path / name.format(m=m + 2, c=c + 1, w=words[c], t=t + 1), PIXELS[m, c, t])
    for path, pixels in zip(find_movies(tmp_path), PIXELS, strict=True):
        np.testing.assert_array_equal(mw.read_movie(path), pixels[1])
        np.testing.assert_array_equal(mw.read_movie(path, channel=words[0].lower()), pixels[0])
        assert len(movie_files(path)) == 10


@pytest.mark.parametrize("name", [CHANNELS_BY_WORD[kind] for kind in ("Cytation", "ScanR", "MetaMorph")])
def test_masks_of_one_channel_belong_to_the_movie_of_all(tmp_path, name):
    for m, t in np.ndindex(2, 3):
        for c, word in enumerate(("Tubulin", "DAPI"), 1):
            image = save(tmp_path / name.format(m=m + 2, c=c, w=word, t=t + 1))
        save(image.with_stem(f"{image.stem}_cp_masks"))
    sources = find_sources(tmp_path, None, [])[0]
    assert [source.images for source in sources] == [str(m) for m in find_movies(tmp_path) if "masks" not in m.name]
    assert all(len(mw.read_movie(source.path)) == 3 and "masks" in source.path for source in sources)


def test_channels_need_not_share_their_frames(tmp_path):
    for t, frame in enumerate(FRAMES, 1):
        save(tmp_path / f"a_w1H2B_t{t}.tif", frame)
    for t in (1, 3, 5):
        save(tmp_path / f"a_w2Trans_t{t}.tif")
        save(tmp_path / f"a_w2Trans_thumb_t{t}.tif")
    assert find_movies(tmp_path) == [tmp_path]
    np.testing.assert_array_equal(mw.read_movie(tmp_path), FRAMES)
    assert len(mw.read_movie(tmp_path, channel="c2")) == 3


def test_metamorph_channels_may_be_named_by_their_laser(tmp_path):
    for c, t in np.ndindex(2, 5):
        save(tmp_path / f"a_w{c + 1}{(488, 561)[c]}_t{t + 1}.tif", PIXELS[0, c, t])
    np.testing.assert_array_equal(mw.read_movie(tmp_path, channel="561"), PIXELS[0, 1])


def test_folders_named_like_channels_keep_their_subfolders(tmp_path):
    movies = [save(tmp_path / name, FRAMES) for name in ("Blue/a.tif", "Blue/day2/a.tif", "Red/b.tif")]
    assert find_movies(tmp_path) == movies


def test_stacks_are_channels_unless_a_protein_leads_the_name(tmp_path):
    for name in ("A01_DAPI", "A01_GFP", "GFP_1", "mCherry_1"):
        save(tmp_path / f"{name}.tif", FRAMES)
    assert [path.name for path in find_movies(tmp_path)] == ["A01_*.tif", "GFP_1.tif", "mCherry_1.tif"]


def test_metaxpress_keeps_planes_in_folders(tmp_path):
    for m, z, t in np.ndindex(PIXELS.shape[:3]):
        save(tmp_path / f"TimePoint_{t + 1}/ZStep_{z + 1}/p_B0{m + 2}_s1_w1.TIF", PIXELS[m, z, t])
        save(tmp_path / f"TimePoint_{t + 1}/p_B0{m + 2}_s1_w1.TIF", PIXELS[m, :, t].max(axis=0))
    for path, pixels in zip(find_movies(tmp_path), PIXELS, strict=True):
        np.testing.assert_array_equal(mw.read_movie(path), pixels.swapaxes(0, 1))


@pytest.mark.parametrize(
    "name",
    [
        "VID1_B2_1_{clock:%Yy%mm%dd_%Hh%Mm}",
        "VID1_B2_1_00d00h{minutes:02d}m",
        "scan {clock:%Y-%m-%d_%H-%M-%S}",
        "dish_{clock:%Y%m%d%H%M}",
        "dish_{minutes}min",
        "a_stack{t:04d}_{ms:07d}msec",
        "B - 2(fld 1- time {t} - {ms} ms)",
    ],
)
def test_names_hold_the_times(tmp_path, name):
    for t, minutes in enumerate((0, 10, 20, 33, 43)):
        text = name.format(t=t, minutes=minutes, ms=60_000 * minutes, clock=START + timedelta(minutes=minutes))
        save(tmp_path / f"{text}.tif", FRAMES[t])
    movie = mw.read_movie(tmp_path)
    np.testing.assert_array_equal(movie, FRAMES)
    assert movie.calibration == Calibration(frame_interval=10, times=(0, 10, 20, 33, 43))


@pytest.mark.parametrize("name", ["VID1_B2_1_00d0{}h00m.tif", "r02c02f01p01-ch1sk{}fk1fl1.tiff"])
def test_missed_scans_are_blank_frames(tmp_path, name):
    for number, frame in zip((1, 2, 3, 6, 7), FRAMES, strict=True):
        save(tmp_path / name.format(number), frame)
    movie = mw.read_movie(tmp_path, frame_interval=60)
    np.testing.assert_array_equal(movie, np.insert(FRAMES, [3, 3], 0, axis=0))
    assert (movie.missing, movie[2:].missing, movie.calibration.times) == ((3, 4), (1, 2), None)
    assert "2 missed scans" in movie.notes[0] and not doubts(movie.notes)


def test_a_slower_schedule_is_no_gap(tmp_path):
    minutes = (0, 1, 2, 3, 4, 5, 20, 35, 50)
    for minute in minutes:
        save(tmp_path / f"B2_1_00d00h{minute:02d}m.tif")
    movie = mw.read_movie(tmp_path)
    assert (len(movie), movie.calibration.times) == (9, minutes)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.sampled_from([*CHANNELS_BY_WORD.values(), *KNOWN_WORDS.values()]).filter(lambda name: "Pos{m}/" not in name),
    st.sets(st.integers(1, 9), min_size=1),
    st.sets(st.integers(1, 9), min_size=2),
    st.randoms(),
)
def test_every_file_lands_in_one_place_of_its_own_movie(tmp_path_factory, name, movies, times, random):
    folder = tmp_path_factory.getbasetemp()
    places = [(m, c, w, t) for m in movies for c, w in ((1, "DAPI"), (2, "Cy5")) for t in times]
    files = {folder / name.format(m=m, c=c, w=w, t=t): m for m, c, w, t in random.sample(places, len(places))}
    found = group_files(folder, files)
    assert sorted(len({files[file] for file in series.files.values()}) for series in found) == [1] * len(movies)
    assert all((len(series.values("T")), len(series.values("C"))) == (len(times), 2) for series in found)


def micro_manager(folder, positions):
    """The first file describes every position. Each has ImageJ's text too, and pixels per cm beside unit=um."""
    names = [f"run_MMStack_Pos{p}.ome.tif" for p in range(positions)]
    images = "".join(
        '<Image><Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="8" SizeY="8" SizeC="1" SizeZ="1" SizeT="5" '
        'PhysicalSizeX="0.65" PhysicalSizeY="0.65" TimeIncrement="1000" TimeIncrementUnit="ms"><Channel Name="H2B"/>'
        + "".join(
            f'<TiffData FirstT="{t}" IFD="{t}"><UUID FileName="{name}">urn:{name}</UUID></TiffData>'
            f'<Plane TheT="{t}" TheZ="0" TheC="0" DeltaT="{60_000 * minutes + 250}" DeltaTUnit="ms"/>'
            for t, minutes in enumerate(MINUTES)
        )
        + "</Pixels></Image>"
        for name in names
    )
    for p, name in enumerate(names):
        body = f'<BinaryOnly MetadataFile="{names[0]}"/>' if p else images
        text = f'<OME xmlns="urn:ome" UUID="urn:{name}">{body}</OME>'
        per_cm = {"resolution": (1e4 / 0.65,) * 2, "resolutionunit": "centimeter"}
        path = save(folder / name, PIXELS[p, 0], description=text, ome=False, metadata={}, **per_cm)
        with tifffile.TiffFile(path, mode="r+b") as tiff:
            tiff.pages.first.tags.getall(270)[1].overwrite("ImageJ=1.53c\nframes=5\nhyperstack=true\nunit=um\n")


def test_micro_manager_stacks(tmp_path):
    micro_manager(tmp_path, 2)
    for path, pixels in zip(found := find_movies(tmp_path), PIXELS, strict=True):
        movie = mw.read_movie(path, channel="H2B")
        np.testing.assert_array_equal(movie, pixels[0])
        assert movie.calibration == Calibration(0.65, None, 10, times=MINUTES)
    found[0].unlink()  # A position that was copied on its own has only its tags.
    assert mw.read_movie(found[1]).pixel_size == pytest.approx(0.65)


def metaseries(clock, state="on"):
    values = {"state": state, "x": 0.65, "y": 0.65, "units": "um"}
    props = {f"spatial-calibration-{key}": value for key, value in values.items()}
    props["acquisition-time-local"] = f"{clock:%Y%m%d %H:%M:%S}.25"
    body = "".join(f'<prop id="{key}" type="string" value="{value}"/>' for key, value in props.items())
    return {"description": f"<MetaData><PlaneInfo>{body}</PlaneInfo></MetaData>"}


def cytation(clock):
    when = f"<Date>{clock:%m/%d/%y}</Date>\n<Time>{clock:%H:%M:%S}</Time>"
    return {"description": f"<BTIImageMetaData>{when}<ImageWidthMicrons>5.2</ImageWidthMicrons></BTIImageMetaData>"}


def micro_manager_page(clock):
    record = json.dumps({"ElapsedTime-ms": 1000 * (clock - START).total_seconds()})
    return {"extratags": [(51123, "s", 0, record, False)], "resolution": (1e4 / 0.65,) * 2}


@pytest.mark.parametrize("one_file", [False, True])
@pytest.mark.parametrize("header", [metaseries, cytation, micro_manager_page])
def test_the_instruments_record_beats_the_tag(tmp_path, header, one_file):
    camera = {"resolution": (1e4 / 6.5,) * 2, "resolutionunit": "centimeter"}
    for t, minutes in enumerate(MINUTES):
        options = camera | header(START + timedelta(minutes=minutes))
        path = save(tmp_path / f"a_t{0 if one_file else t}.tif", FRAMES[t], append="force", **options)
    calibration = mw.read_movie(path if one_file else tmp_path).calibration
    assert (calibration.pixel_size, *calibration.times) == pytest.approx((0.65, *MINUTES))


def test_metamorph_calibration_that_is_switched_off(tmp_path):
    assert mw.read_movie(save(tmp_path / "a.tif", **metaseries(START, "off"))).pixel_size is None


@pytest.mark.parametrize("version", [5, 6])
def test_harmonys_index_beats_the_camera_pixel(tmp_path, version):
    sizes = "".join(f'<ImageResolution{axis} Unit="m">6.5E-07</ImageResolution{axis}>' for axis in "XY")
    channels = [f"<ChannelName>{name}</ChannelName>{sizes}" for name in ("Alexa 488", "HOECHST 33342")]
    entries = [f'<Entry ChannelID="{c}">{text}</Entry>' for c, text in enumerate(channels, 1) if version == 6]
    for c, t in np.ndindex(2, 5):
        name = "r02c02/" * (version == 6) + f"r02c02f01p01-ch{c + 1}sk{t + 1}fk1fl1.tiff"
        save(tmp_path / name, PIXELS[0, c, t], resolution=(1e4 / 6.5,) * 2, resolutionunit="centimeter")
        when = f"<AbsTime>{START + timedelta(minutes=MINUTES[t]):%Y-%m-%dT%H:%M:%S}.1234567+01:00</AbsTime>"
        entries.append(f"<Image><URL>{name}</URL>{channels[c] * (version == 5)}{when}</Image>")
    alone = mw.read_movie(tmp_path, channel="c2")
    assert alone.pixel_size is None and "camera" in alone.notes[0]
    index = tmp_path / ("Index.xml" if version == 6 else "Index.idx.xml")
    index.write_text(f'<EvaluationInputData xmlns="urn:harmony">{"".join(entries)}</EvaluationInputData>')
    movie = mw.read_movie(tmp_path)
    np.testing.assert_array_equal(movie, PIXELS[0, 1])
    assert movie.calibration == Calibration(0.65, None, 10, times=MINUTES)
    assert index in movie_files(tmp_path)


@pytest.mark.parametrize(
    ("header", "resolution", "expected"),
    [
        ({"unit": "micron"}, (2, 2), Calibration(0.5, 1)),
        ({"unit": "um", "spacing": 3}, (2, 1), Calibration(0.5, 3, pixel_height=1)),
        ({"unit": "nm"}, (1 / 500, 1 / 500), Calibration(0.5)),
        ({"unit": "um", "spacing": 3}, (600 / 25400,) * 2, Calibration(None, 3)),
        ({"unit": "inch"}, (96, 96), Calibration()),
    ],
)
def test_imagej_voxels(tmp_path, header, resolution, expected):
    path = save(tmp_path / "a.tif", PIXELS[0], imagej=True, resolution=resolution, metadata={"axes": "TZYX", **header})
    assert mw.read_movie(path).calibration == expected


@pytest.mark.parametrize("known", [Calibration(0.5), Calibration(0.5, 2, 10, 1.5), Calibration().stamped(MINUTES)])
def test_a_written_movie_keeps_oblong_pixels_times_and_what_is_unknown(tmp_path, known):
    frames = PIXELS[0].swapaxes(0, 1)
    mw.write_movie(mw.Movie(frames.__getitem__, frames.shape, frames.dtype, calibration=known), tmp_path / "a.tif")
    assert mw.read_movie(tmp_path / "a.tif").calibration == known


@pytest.mark.parametrize(
    ("tokens", "minutes"),
    [
        (["0mins", "10mins", "25mins"], (0, 10, 25)),
        (["0hrs", "2hrs", "5hrs"], (0, 120, 300)),
        (["1hours", "3hours", "6hours"], (0, 120, 300)),
        (["0d20h", "0d22h", "1d01h"], (0, 120, 300)),
    ],
)
def test_times_in_names_however_the_unit_is_spelt(tmp_path, tokens, minutes):
    for token in tokens:
        save(tmp_path / f"A1_{token}.tif")
    movie = mw.read_movie(tmp_path)
    assert np.delete(movie.calibration.times, list(movie.missing)) == pytest.approx(minutes)


def test_frames_that_cannot_be_placed_in_time_are_a_doubt(tmp_path):
    for number in (0, 2, 5, 7):
        save(tmp_path / f"frames/t{number}.tif")
    assert "uneven steps" in doubts(mw.read_movie(tmp_path / "frames", frame_interval=10).notes)[0]
    joined = {"axes": "TYX", "TimeIncrement": 60, "Plane": {"DeltaT": [5, 65, 125, 5, 65]}}
    assert "backwards" in doubts(mw.read_movie(save(tmp_path / "a.ome.tif", FRAMES, metadata=joined)).notes)[0]


@pytest.mark.parametrize(("unit", "microns", "size"), [("cm", 1e4, None), ("micron", 1, 6.5)])
def test_a_camera_pixel_is_still_one_after_fiji_saved_it(tmp_path, unit, microns, size):
    options = {"imagej": True, "resolution": (microns / 6.5,) * 2, "metadata": {"axes": "TYX", "unit": unit}}
    assert mw.read_movie(save(tmp_path / "a.tif", FRAMES, **options)).pixel_size == size


@pytest.mark.parametrize("name", ["tracks", "a.csv", "a.xml", "a.geff"])
def test_exports_keep_uneven_times(tmp_path, name):
    if name.endswith("geff"):
        pytest.importorskip("geff")
    masks = np.zeros((5, 20, 40), np.uint8)
    for frame in range(5):
        masks[frame, 5:13, 5 + frame : 13 + frame] = 1
    movie = mw.Movie(masks.__getitem__, masks.shape, masks.dtype, calibration=Calibration(0.5).stamped(MINUTES))
    mw.write_tracks(mw.track(movie), tmp_path / name)
    assert mw.read_tracks(tmp_path / name).times() == pytest.approx(MINUTES)
