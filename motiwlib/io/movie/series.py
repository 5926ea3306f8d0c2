"""Join numbered files into one stack: a file per frame, or per frame and plane."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from motiwlib.errors import MotiwError
from motiwlib.files import decoding
from motiwlib.io.movie.file_names import Series
from motiwlib.io.movie.stack import Stack
from motiwlib.movie import Image

# This many long steps in a row are a slower schedule, not missed scans.
_SLOWER_RUN = 3
# A longer pause takes only this many frames. The time stamps keep its true length.
_LONGEST_GAP = 100
# Numbers past this are clock readings of some kind, and do not count frames.
_LARGEST_COUNT = 10**7
# The longest step over the shortest, among numbers that a clock may have given to evenly spaced frames.
_JITTER = 1.1


def open_series(series: Series, open_file: Callable[[Path], Stack]) -> Stack:
    """Join the files of one channel along the axes that their names count. A file's unnamed pages are planes."""
    times, planes = series.values("T"), series.values("Z")
    files = {(place.time, place.plane): file for place, file in series.files.items()}
    _check_complete(series, files)
    first_path = files[times[0], planes[0]]
    first = open_file(first_path)
    counted = {axis: len(found) for axis, found in (("T", times), ("Z", planes)) if len(found) > 1}
    inner = first.axes.replace("Q", "Z") if "T" in counted and first.axes == "QYX" else first.axes
    # Opened now, so that a file cut short is reported before any work is done.
    shortest = min(files.values(), key=lambda file: file.stat().st_size)
    if shortest != first_path:
        open_file(shortest)

    def read_file(path: Path, index: Sequence[int | slice]) -> Image:
        part = open_file(path)
        if part.shape != first.shape or not np.can_cast(part.dtype, first.dtype):
            raise MotiwError(
                f"{path} holds {part.shape} {part.dtype}, but {first_path.name} holds {first.shape} "
                f"{first.dtype}. Export the frames again, all alike."
            )
        with decoding(path):
            return part.read(index)

    def read(index: Sequence[int | slice]) -> Image:
        chosen = dict(zip(counted, index, strict=False))
        time = times[np.arange(len(times))[chosen.get("T", 0)]]
        images = [read_file(files[time, plane], index[len(counted) :]) for plane in planes]
        return np.stack(images)[chosen.get("Z", 0)]

    joined = replace(first, read=read, axes="".join(counted) + inner, shape=(*counted.values(), *first.shape))
    if first.size("C") == 1 and (name := " ".join([*series.values("C"), *first.channels]).strip()):
        joined = replace(joined, channels=(name,))
    if "T" not in counted:
        return joined
    named = [stamp for _, stamp in sorted({place.time: place.stamp for place in series.files}.items())]

    def stamps() -> list[float]:
        if None not in named and (np.diff(np.array(named)) > 0).all():
            return np.array(named).tolist()
        if not len(first.stamps()):
            return []
        parts = (open_file(files[time, planes[0]]) for time in times)
        return [next(iter(part.stamps()), np.nan) for part in parts]

    missing, steps = _missing_frames(series), np.diff(times)
    uneven = not missing and steps.max() > _JITTER * steps.min()
    return replace(joined, stamps=stamps, missing=missing, unevenly_numbered=bool(uneven))


def _missing_frames(series: Series) -> tuple[int, ...]:
    """The frames that an instrument did not scan. A hole in other numbered files is a file that was lost."""
    times = series.values("T")
    steps = np.diff(times)
    if all(place.time == place.stamp for place in series.files):
        counts = np.rint(steps / np.quantile(steps, 0.5, method="lower")).clip(1, _LONGEST_GAP).astype(int)
        for start in np.flatnonzero(np.convolve(counts > 1, np.ones(_SLOWER_RUN))[_SLOWER_RUN - 1 :] == _SLOWER_RUN):
            counts[start : start + _SLOWER_RUN] = 1
    elif (steps % steps.min()).any() or times[0] > _LARGEST_COUNT:
        return ()
    else:
        counts = (steps // steps.min()).astype(int)
        if not series.by_instrument or counts.max() > _LONGEST_GAP:
            _check_even(series, "frame", times)
    present = np.append(0, np.cumsum(counts))
    return tuple(np.setdiff1d(np.arange(present[-1]), present).tolist())


def _check_even(series: Series, name: str, found: list[int]) -> None:
    step = min(np.diff(found), default=1)
    for number, following in itertools.pairwise(found):
        if following - number > step and (following - number) % step == 0:
            raise MotiwError(
                f"{series.pattern} lacks {name} {number + step} (the files run from {found[0]} to {found[-1]}). "
                "Restore it, or move the files on one side of the gap to another folder."
            )


def _check_complete(series: Series, files: dict[tuple[float, int], Path]) -> None:
    _check_even(series, "plane", series.values("Z"))
    for time, plane in itertools.product(series.values("T"), series.values("Z")):
        if (time, plane) not in files:
            raise MotiwError(
                f"{series.pattern} lacks the file of frame {time:g}, plane {plane}. Restore it, or remove that frame."
            )
