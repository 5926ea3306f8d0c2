"""Frame numbers from a column of frames or of times."""

import numpy as np
import pandas as pd

from motiwlib.arrays import Floats, Integers
from motiwlib.errors import MotiwError
from motiwlib.io.tables.numbers import numbers
from motiwlib.tracks import MAX_FRAME

# How far a time may lie from a whole number of intervals, and the share of steps that may lie further.
_JITTER, _STRAYS = 0.3, 0.1


def time_values(column: pd.Series) -> tuple[Floats | Integers, str | None]:
    """Times as numbers, and their unit where they are clock times or dates."""
    if column.dtype == np.int64:
        return column.to_numpy(), None
    first = column.dropna()[:1].astype(str).str.cat() if column.dtype.kind == "O" else ""
    try:
        if column.dtype.kind == "M" or (":" in first and ("-" in first[1:] or "/" in first)):
            dates = pd.to_datetime(column, utc=True, format=None if column.dtype.kind == "M" else "ISO8601")
            return (dates - dates.min()).dt.total_seconds().to_numpy(), "s"
        if column.dtype.kind == "m" or ":" in first:
            return pd.to_timedelta(column.astype(str)).dt.total_seconds().to_numpy(), "s"
    except ValueError as error:
        raise MotiwError(
            f"The times in {column.name!r}, such as {first!r}, are ambiguous. Write them as numbers, as "
            "hh:mm:ss or as 2024-01-31 12:00:00."
        ) from error
    return numbers(column), None


def whole_frames(values: Floats | Integers) -> Integers:
    """Frame numbers, checked before anything is sized by them."""
    low, high = values.min(), values.max()
    if not (low >= 0 and high <= MAX_FRAME and is_whole(values)):
        raise MotiwError(
            f"Frames must be whole numbers from 0 to {MAX_FRAME:,}, but these run from {low:g} to {high:g}. "
            "Correct them, or name a column of times with --column time=NAME."
        )
    return values.astype(np.int64, copy=False)


def is_whole(values: Floats | Integers) -> bool:
    return values.dtype.kind in "iu" or bool(((values == np.rint(values)) & (abs(values) < 2**53)).all())


def frames_from_times(times: Floats, track: Integers, movie: Integers) -> tuple[Integers, Floats]:
    """Each row's frame, and each movie's interval in the unit of `times` (NaN where no track shows it).

    Rows are sorted by movie, track and time. Steps are rounded one by one, so that the small delays of a real
    microscope never add up to a gap. A movie's earliest time is its frame 0.
    """
    frames, intervals = np.zeros(len(times)), np.full(movie[-1] + 1, np.nan)
    bounds = np.searchsorted(movie, np.arange(movie[-1] + 2))
    for index, (start, stop) in enumerate(zip(bounds[:-1], bounds[1:], strict=True)):
        if stop == start:
            continue
        time = times[start:stop] - times[start:stop].min()
        begins = np.diff(track[start:stop], prepend=-1) != 0
        steps = np.where(begins, 0, np.diff(time, prepend=0))
        shown = steps[steps > 0] if steps.any() else np.diff(np.unique(time))
        if (rounded := _rounded_times(time)) is not None:
            frames[start:stop], intervals[index] = rounded
        elif len(shown):
            intervals[index] = interval = _interval(shown)
            counted = np.cumsum(np.rint(steps / interval))
            shift = np.rint(time[begins] / interval) - counted[begins]
            frames[start:stop] = counted + shift[np.cumsum(begins) - 1]
    return whole_frames(frames), _agreed(intervals)


def interval_between(frames: Floats | Integers, times: Floats, movie: Integers, n_movies: int) -> Floats:
    """Each movie's time per frame, from rows that give both: the slope of one on the other."""
    known = np.isfinite(times)
    frames, times, movie = frames[known], times[known], movie[known]
    with np.errstate(invalid="ignore", divide="ignore"):
        count = np.bincount(movie, minlength=n_movies)
        frame, time = (v - (np.bincount(movie, v, n_movies) / count)[movie] for v in (frames, times))
        slopes = np.bincount(movie, frame * time, n_movies) / np.bincount(movie, frame * frame, n_movies)
    return _agreed(np.where(slopes > 0, slopes, np.nan))


def _rounded_times(time: Floats) -> tuple[Integers, float] | None:
    """Frames and interval where rounding makes even steps look uneven, as in 0, 0.2, 0.3, 0.5 h."""
    distinct = np.unique(time)
    steps = np.diff(distinct)
    if len(steps) < 8 or (steps > 1.2 * steps.min()).sum() < 4:
        return None
    interval, start = np.polyfit(np.arange(len(distinct)), distinct, 1)
    on_a_line = abs(distinct - start - interval * np.arange(len(distinct))).max() < 0.42 * interval
    return (np.searchsorted(distinct, time), interval) if on_a_line else None


def _interval(steps: Floats) -> float:
    usual = np.median(steps[steps < 1.5 * np.quantile(steps, _STRAYS, method="lower")])
    counts = np.rint(steps / usual)
    regular = (abs(steps / usual - counts) <= _JITTER) & (counts > 0)
    if regular.mean() < 1 - _STRAYS:
        raise MotiwError(
            f"The times are not evenly spaced: steps of {usual:g} and of {steps[~regular][0]:g} both occur. "
            "Add a column of frame numbers, or keep a stretch with one interval."
        )
    return float(steps[regular].sum() / counts[regular].sum())


def _agreed(intervals: Floats) -> Floats:
    """Intervals within 1% of the usual one differ by jitter alone, and unknown ones are taken to be usual."""
    if np.isnan(intervals).all():
        return intervals
    usual = np.nanquantile(intervals, 0.5, method="lower")
    return np.array([float(f"{value:.9g}") for value in np.where(abs(intervals / usual - 1) > 0.01, intervals, usual)])
