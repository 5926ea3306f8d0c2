import struct
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import PIL.Image
import pytest
import tifffile

import motiwlib as mw
from motiwlib.io.movie import find_movies, is_label_movie, movie_files, write_movie

TZC = np.random.default_rng(0).integers(0, 60_000, (6, 5, 2, 20, 24), np.uint16)
SOLID, FLAT = TZC[:, :, 0], TZC[:, 0, 0]


def calibration(movie):
    return movie.pixel_size, movie.z_step, movie.frame_interval


def same(path, expected, **options):
    movie = mw.read_movie(path, **options)
    np.testing.assert_array_equal(np.asarray(movie), expected)
    assert (movie.shape, movie[0].dtype) == (expected.shape, expected.dtype)
    return movie


def save_frames(folder, name, frames, start=0):
    folder.mkdir(parents=True, exist_ok=True)
    for t, frame in enumerate(frames, start):
        tifffile.imwrite(folder / name.format(t), frame, photometric="minisblack", metadata=None)


WAYS = {
    "shaped": {},
    "plain": {"metadata": None},
    "plain compressed": {"metadata": None, "compression": "lzw"},
    "big-endian": {"byteorder": ">"},
    "tiled BigTIFF": {"bigtiff": True, "tile": (16, 16), "compression": "zlib"},
    "ImageJ frames": {"imagej": True, "metadata": {"axes": "TYX"}},
    "ImageJ slices": {"imagej": True, "metadata": {"axes": "ZYX"}},
    "ImageJ compressed": {"imagej": True, "metadata": {"axes": "TYX"}, "compression": "zlib"},
    "ImageJ with one page": {"imagej": True, "metadata": {"axes": "TYX"}, "truncate": True},
    "OME": {"ome": True, "metadata": {"axes": "TYX"}},
    "72 dpi": {"resolution": (72, 72), "resolutionunit": "inch"},
    "72 dpi in cm": {"resolution": (28.35, 28.35), "resolutionunit": "centimeter"},
}


@pytest.mark.parametrize("options", WAYS.values(), ids=WAYS)
def test_a_stack_reads_the_same_however_it_was_saved_and_never_short(tmp_path, options):
    path = tmp_path / "A01.tif"
    tifffile.imwrite(path, FLAT, **options)
    movie = same(path, FLAT)
    assert (movie.name, *calibration(movie)) == ("A01", None, None, None)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(movie.read_frame, [*range(6)] * 20)), [*FLAT] * 20)
    whole = path.read_bytes()
    for length in range(0, len(whole), 211):
        (cut := tmp_path / "cut.tif").write_bytes(whole[:length])
        try:
            short = mw.read_movie(cut)
        except mw.MotiwError as error:
            assert "cut.tif" in str(error)
        else:  # Only trailing tags were lost.
            np.testing.assert_array_equal(np.asarray(short), FLAT)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tifffiles_defaults_do_not_turn_frames_into_colours_or_channels(tmp_path):
    tifffile.imwrite(tmp_path / "three.tif", FLAT[:3])
    same(tmp_path / "three.tif", FLAT[:3])
    tifffile.imwrite(tmp_path / "twelve.tif", np.tile(FLAT, (2, 1, 1)), imagej=True)
    same(tmp_path / "twelve.tif", np.tile(FLAT, (2, 1, 1)))
    for frame in FLAT:
        tifffile.imwrite(tmp_path / "appended.tif", frame, append=True)
    same(tmp_path / "appended.tif", FLAT)


def test_unnamed_axes_are_settled_or_asked_about(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, SOLID)
    same(path, SOLID)
    tifffile.imwrite(path, FLAT)
    same(path, FLAT[None], z_step=2)
    tifffile.imwrite(path, TZC[:, 0])
    with pytest.raises(mw.MotiwError, match="channels or planes"):
        mw.read_movie(path)
    same(path, TZC[:, 0, 1], channel=1)
    same(path, TZC[:, 0], z_step=1)
    tifffile.imwrite(path, TZC)
    same(path, TZC[:, :, 1], channel=1)


def test_calibration_and_channels_come_from_the_file(tmp_path):
    header = {"axes": "TZCYX", "unit": "nm", "spacing": 2000, "finterval": 90}
    tifffile.imwrite(tmp_path / "j.tif", TZC, imagej=True, resolution=(1 / 650, 1 / 650), metadata=header)
    assert calibration(same(tmp_path / "j.tif", TZC[:, :, 1], channel="1")) == (0.65, 2, 1.5)
    assert calibration(mw.read_movie(tmp_path / "j.tif", channel=0, pixel_size=3, frame_interval=4)) == (3, 2, 4)
    with pytest.raises(mw.MotiwError, match=r"2 channels: 0, 1.*--channel"):
        mw.read_movie(tmp_path / "j.tif")
    header = {"axes": "CTZYX", "PhysicalSizeX": 0.3, "PhysicalSizeY": 0.3, "PhysicalSizeZ": 1.5}
    header |= {
        "Channel": {"Name": ["tubulin", "H2B-GFP"]},
        "Plane": {"DeltaT": [600.0 * (i // 5 % 6) for i in range(60)]},
    }
    tifffile.imwrite(tmp_path / "o.ome.tif", TZC.transpose(2, 0, 1, 3, 4), metadata=header)
    assert calibration(same(tmp_path / "o.ome.tif", TZC[:, :, 1])) == (0.3, 1.5, 10)
    same(tmp_path / "o.ome.tif", SOLID, channel="Tubulin")
    with pytest.raises(mw.MotiwError, match="Did you mean 'tubulin'"):
        mw.read_movie(tmp_path / "o.ome.tif", channel="tublin")
    with pytest.raises(mw.MotiwError, match="above zero"):
        mw.read_movie(tmp_path / "o.ome.tif", pixel_size=0)


def test_each_position_of_an_ome_tiff_is_a_movie(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for z in range(2):
            writer.write(SOLID[:, z], metadata={"axes": "TYX"})
    assert same(find_movies(tmp_path)[1], SOLID[:, 1]).name == "a/1"
    with pytest.raises(mw.MotiwError, match="holds 2 movies"):
        mw.read_movie(tmp_path / "a.ome.tif")


def test_one_ome_tiff_may_span_several_files(tmp_path):
    parts = "".join(
        f'<TiffData FirstT="{t}" PlaneCount="1"><UUID FileName="a_t{t}.ome.tif">urn:{t}</UUID></TiffData>'
        for t in range(6)
    )
    sizes = 'SizeX="24" SizeY="20" SizeT="6" SizeZ="1" SizeC="1" DimensionOrder="XYCZT" Type="uint16"'
    for t, frame in enumerate(FLAT):
        xml = f'<OME xmlns="urn:ome" UUID="urn:{t}"><Image><Pixels {sizes}>{parts}</Pixels></Image></OME>'
        tifffile.imwrite(tmp_path / f"a_t{t}.ome.tif", frame, description=xml, metadata=None, ome=False)
    same(tmp_path, FLAT)
    (found,) = find_movies(tmp_path)
    assert len(movie_files(found)) == 6
    (tmp_path / "a_t3.ome.tif").unlink()
    with pytest.raises(mw.MotiwError, match="plane 4 of 6 is missing"):
        mw.read_movie(found)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("side", [2_000_000_000, 16_000])
def test_absurd_sizes_are_refused_on_opening(tmp_path, side, compression):
    tifffile.imwrite(path := tmp_path / "a.tif", FLAT, metadata=None, compression=compression)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for page in tiff.pages:
            page.tags["ImageWidth"].overwrite(side)
            page.tags["ImageLength"].overwrite(side)
    with pytest.raises(mw.MotiwError, match=r"past the limit|cut short"):
        mw.read_movie(path)


@pytest.mark.parametrize(
    "description",
    [
        "ImageJ=1.53\nimages=2000000000\nframes=2000000000\n",
        '{"shape": [2000000000, 20, 24]}',
        '<OME xmlns="u"><Image><Pixels SizeT="2000000000" SizeC="1" SizeZ="1"/></Image></OME>',
        '<?xml version="1.0"?><!DOCTYPE a [<!ENTITY b "cc"><!ENTITY d "&b;&b;">]><OME>&d;</OME>',
    ],
)
def test_absurd_headers_are_refused_on_opening(tmp_path, description):
    tifffile.imwrite(tmp_path / "a.tif", FLAT, description=description, metadata=None)
    with pytest.raises(mw.MotiwError, match=r"past the limit|damaged"):
        mw.read_movie(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "name", ["t{:03d}.tif", "frame {}.TIF", "{}.tiff", "x--W0002--P001--T{:05d}--Z000--C.tif", "t2_Cy5_{}.tif"]
)
def test_numbered_frames_are_in_natural_order(tmp_path, name):
    save_frames(tmp_path, name, FLAT, start=7)
    for stray in ("notes.txt", "._" + name.format(7), "overview.png"):
        (tmp_path / stray).write_text("not a frame")
    same(tmp_path, FLAT)
    assert find_movies(tmp_path) == [tmp_path]
    (tmp_path / name.format(9)).write_bytes((tmp_path / name.format(9)).read_bytes()[:500])
    with pytest.raises(mw.MotiwError, match=r"9.* is cut short"):
        mw.read_movie(tmp_path)
    (tmp_path / name.format(9)).unlink()
    with pytest.raises(mw.MotiwError, match="lacks frame 9"):
        mw.read_movie(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        [f"B2_1_00d{n // 2:02d}h{n % 2 * 30:02d}m" for n in range(6)],
        [f"scan 2024-03-01_{n // 2:02d}-{n % 2 * 30:02d}-0{n}" for n in range(6)],
        [f"a_stack{n:04d}_{n * n * 997:07d}msec" for n in range(6)],
        [f"a_t{30 * n}_{n}" for n in range(6)],
    ],
)
def test_time_stamps_and_running_counts_in_names(tmp_path, names):
    for name, frame in zip(names, FLAT, strict=True):
        tifffile.imwrite(tmp_path / f"{name}.tif", frame)
    same(tmp_path, FLAT)


def test_one_file_per_plane_and_channel(tmp_path):
    for t, z, c in np.ndindex(TZC.shape[:3]):
        save_frames(tmp_path / "channels", f"e_z{z}_c{c + 1}_t{t}.tif", [TZC[t, z, c]])
        save_frames(tmp_path / "starry/tif", f"081505_L1-t{t + 1:03d}-p{z + 1:02d}.tif", [SOLID[t, z]])
    same(tmp_path / "channels", TZC[:, :, 1], channel="c2")
    same(tmp_path / "starry", SOLID)
    (tmp_path / "starry/tif/081505_L1-t004-p05.tif").unlink()
    with pytest.raises(mw.MotiwError, match="frame 4, plane 5"):
        mw.read_movie(tmp_path / "starry")


@pytest.mark.parametrize("frames", [FLAT, SOLID], ids=["2D", "3D"])
def test_the_challenge_layout(tmp_path, frames):
    save_frames(tmp_path / "01", "t{:03d}.tif", frames)
    save_frames(tmp_path / "01_GT/TRA", "man_track{:03d}.tif", frames)
    assert find_movies(tmp_path) == [tmp_path / "01"]
    same(tmp_path / "01", frames)
    same(tmp_path / "01_GT", frames)
    save_frames(tmp_path / "01", "t{:03d}.tif", [frames[0, ..., :9]], start=3)
    with pytest.raises(mw.MotiwError, match=r"t003\.tif holds"):
        np.asarray(mw.read_movie(tmp_path / "01"))


def test_a_screen_is_told_apart_into_its_movies(tmp_path):
    save_frames(tmp_path / "stacks", "movie{}.tif", [FLAT] * 3, start=9)
    (tmp_path / "stacks/movie8.tif").write_text("damaged")
    for z, well in enumerate(["C01_s1", "C01_s2", "C02_s1"]):
        save_frames(tmp_path / "flat", f"plate1_{well}_t{{}}.tif", SOLID[:, z])
    found = find_movies(tmp_path)
    assert [path.name for path in found[3:]] == [f"movie{n}.tif" for n in range(8, 12)]
    for z, path in enumerate(found[:3]):
        assert len(movie_files(path)) == len(same(path, SOLID[:, z]))
    assert mw.read_movie(found[1]).name == "plate1_C01_s2"
    for folder, count in (("flat", 3), ("stacks", 4), ("", 7)):
        with pytest.raises(mw.MotiwError, match=f"holds {count} movies"):
            mw.read_movie(tmp_path / folder)


def test_what_is_not_a_movie_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("x")
    for name, message in {"": "holds no movie", "a.csv": "not a movie", "b.tif": "does not exist"}.items():
        with pytest.raises(mw.MotiwError, match=message):
            mw.read_movie(tmp_path / name)


def test_png_frames_keep_their_values(tmp_path):
    small = (FLAT // 256).astype(np.uint8)
    for t in range(6):
        cv2.imwrite(str(tmp_path / f"deep{t}.png"), FLAT[t])
        cv2.imwrite(str(tmp_path / f"grey{t}.png"), np.dstack([FLAT[t]] * 3))
        cv2.imwrite(str(tmp_path / f"red{t}.png"), np.dstack([0 * small[t], 0 * small[t], small[t]]))
        (indexed := PIL.Image.fromarray(small[t])).putpalette([*range(256)][::-1] * 3)
        indexed.save(tmp_path / f"palette{t}.png")
    for name, expected in {"deep": FLAT, "grey": FLAT, "red": small, "palette": small}.items():
        same(tmp_path / f"{name}*.png", expected)
    cv2.imwrite(str(path := tmp_path / "huge.bmp"), small[0])
    path.write_bytes(path.read_bytes()[:18] + struct.pack("<ii", 10**6, 10**6) + path.read_bytes()[26:])
    with pytest.raises(mw.MotiwError, match=r"huge\.bmp"):
        mw.read_movie(path)


def test_video_frames_are_exact_in_any_order(tmp_path):
    writer = cv2.VideoWriter(str(path := tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 25, (32, 24))
    for t in range(40):
        writer.write(np.full((24, 32, 3), (0, 5 * t, 250 - 5 * t), np.uint8))
    writer.release()
    movie, order = mw.read_movie(path, channel="green"), np.random.default_rng(0).permutation(40)
    assert [movie[t].mean() for t in order] == pytest.approx(5 * order, abs=2.4)
    assert (movie.shape, movie.frame_interval) == ((40, 24, 32), None)
    path.write_bytes(path.read_bytes()[: -path.stat().st_size // 3])
    with pytest.raises(mw.MotiwError, match="of its 40 frames"):
        mw.read_movie(path, channel="green")


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
@pytest.mark.parametrize(
    "frames", [FLAT, FLAT[:1], FLAT[:3] // 50_000, SOLID, SOLID[:1], FLAT.astype(np.int32), FLAT / 2]
)
def test_a_written_movie_reads_back_with_its_calibration(tmp_path, name, frames):
    known = (0.645, 2.5 if frames.ndim == 4 else None, 30)
    write_movie(mw.Movie(frames.__getitem__, frames.shape, frames.dtype, *known), tmp_path / name)
    assert calibration(same(tmp_path / name, frames)) == known
    np.testing.assert_array_equal(tifffile.imread(tmp_path / name), frames.squeeze())


def test_a_failed_write_loses_nothing(tmp_path):
    write_movie(FLAT, path := tmp_path / "a.tif")
    with pytest.raises(mw.MotiwError, match="is an input"):
        write_movie(SOLID, path, inputs=[path])
    with pytest.raises(mw.MotiwError, match="cannot hold"):
        write_movie(FLAT.astype(np.int64) << 32, path)
    same(path, FLAT)
    assert list(tmp_path.glob("[!.]*")) == [path]


def test_masks_are_told_from_images():
    labels = np.kron(np.random.default_rng(0).integers(0, 50, (3, 6, 6)), np.ones((5, 5), int))
    blank_first = np.concatenate([0 * labels, labels])
    assert all(map(is_label_movie, [labels, labels > 25, labels.astype(float), blank_first, labels[None]]))
    dark = np.where(labels > 45, np.random.default_rng(0).poisson(40, labels.shape), 10)
    assert not any(map(is_label_movie, [FLAT, dark, labels / 7, 0 * labels]))


@pytest.mark.parametrize(
    ("path", "shape", "pixel_size", "masks"),
    [
        ("images/h2b-movie", (96, 190, 211), None, False),
        ("images/dense-nuclei", (10, 1080, 1080), 1.296, False),
        ("images/mitoses-crop/example_images.tif", (6, 200, 200), None, False),
        ("images/nuclei-3d/labels/Emb01_t001.tif", (1, 51, 124, 127), None, True),
        ("linking/epidermis", (15, 460, 460), None, True),
        ("linking/migration/TRA", (86, 1024, 1024), None, True),
    ],
)
def test_real_movies(data, path, shape, pixel_size, masks):
    movie = mw.read_movie(data / path)
    assert (movie.shape, movie.pixel_size, is_label_movie(movie)) == (shape, pixel_size, masks)


INSTRUMENTS = {
    "Harmony": "r02c0{well}f01p0{z}-ch1sk{t}fk1fl1.tiff",
    "MetaXpress": "TimePoint_{t}/plate_A02_s{well}_w1.TIF",
    "MetaXpress with ids": "TimePoint_{t}/plate_A0{well}_w1{t}{well}AB12CD-0000-1111-2222-0123456789A{t}.tif",
    "Incucyte": "VID1_C{well}_1_00d0{t}h00m.tif",
    "EVOS": "scan_Plate_R_p0{t}_0_A0{well}f00d0.TIF",
    "Micro-Manager 1": "Pos{well}/img_00000000{t}_GFP_00{z}.tif",
}


@pytest.mark.parametrize("name", INSTRUMENTS.values(), ids=INSTRUMENTS)
def test_instruments_own_names(tmp_path, name):
    pixels = np.random.default_rng(0).integers(0, 255, (2, 5, 2 if "{z}" in name else 1, 8, 8), np.uint8)
    for well, t, z in np.ndindex(pixels.shape[:3]):
        path = tmp_path / name.format(well=well + 2, t=t + 1, z=z + 1)
        path.parent.mkdir(exist_ok=True)
        tifffile.imwrite(path, pixels[well, t, z])
    for path, expected in zip(find_movies(tmp_path), pixels, strict=True):
        same(path, expected.squeeze())
        assert len(movie_files(path)) == expected.size / 64


def test_wells_of_row_c_are_not_channels(tmp_path):
    for well in ("B2", "C2", "C3"):
        for t in range(3):
            tifffile.imwrite(tmp_path / f"{well}_t{t}.tif", np.zeros((8, 8), np.uint8))
    assert [path.name for path in find_movies(tmp_path)] == ["B2_t*.tif", "C2_t*.tif", "C3_t*.tif"]
