"""What a calibration holds, and whose word counts."""

from dataclasses import replace

import numpy as np
import pytest

from motiwlib.calibration import Calibration, why_no_pixel_size
from motiwlib.movie import Movie
from motiwlib.notes import doubts


def test_time_stamps_beat_a_nominal_interval() -> None:
    nominal = Calibration(frame_interval=1)
    assert nominal.stamped([7, 10, 13, 22]) == Calibration(frame_interval=3, times=(0, 3, 6, 15))
    assert nominal.stamped([7, 10, 13]) == Calibration(frame_interval=3)
    for no_record in ([0, 0, 0], [0, np.nan, np.nan], [3, 2, 4], [5]):
        assert nominal.stamped(no_record) == nominal


@pytest.mark.parametrize("stamps", [[0, 15, 30, 45, 0, 0], [0, 15, 15, 45, 60, 75], [0, 0, 30, 30, 60, 60]])
def test_a_few_filled_in_stamps_do_not_void_the_rest(stamps: list[float]) -> None:
    assert Calibration(frame_interval=10).stamped(stamps) == Calibration(frame_interval=15)


def test_a_movie_takes_plain_sizes() -> None:
    frames = np.zeros((6, 2, 2))
    movie = Movie(frames.__getitem__, frames.shape, frames.dtype, pixel_size=0.5, frame_interval=10)
    assert replace(movie, pixel_size=2).calibration == Calibration(2, None, 10)


def test_an_option_that_contradicts_the_file_is_a_doubt() -> None:
    stored = Calibration(0.5, 2, pixel_height=1).stamped([0, 3, 6, 15])
    assert stored.overridden(Calibration(0.5, 2, 3), "a.tif") == (stored, [])
    used, notes = stored.overridden(Calibration(1, frame_interval=5), "a.tif")
    assert used == Calibration(1, 2, 5, pixel_height=2)
    assert doubts(notes) == [
        "The pixel size given, 1 µm, was used, but a.tif records 0.5 µm.",
        "The frame interval given, 5 min, was used, but a.tif records 3 min.",
    ]


def test_a_slice_keeps_its_own_times() -> None:
    frames = np.zeros((6, 2, 2))
    movie = Movie(
        frames.__getitem__, frames.shape, frames.dtype, calibration=Calibration().stamped([0, 1, 2, 3, 10, 11])
    )
    assert movie[:4:2].calibration == Calibration(frame_interval=2)
    assert movie[2:].calibration.times == (0, 1, 8, 9)
    assert movie[:1:-1].calibration.times == (0, 1, 8, 9)


@pytest.mark.parametrize(
    ("size", "bare_tag", "reason"),
    [(25400 / 96, False, "96 dpi"), (25400 / 600, False, "600 dpi"), (6.5e-5, False, "small"), (13, True, "camera")],
)
def test_what_is_no_pixel_size(size: float, bare_tag: bool, reason: str) -> None:
    assert reason in (why_no_pixel_size(size, bare_tag=bare_tag) or "")
    assert why_no_pixel_size(0.65, bare_tag=bare_tag) is None
