"""Movies stored as numbered files: one per frame, or one per frame, plane and channel."""

import glob
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from motiwlib.errors import MotiwError
from motiwlib.io.files import decoding
from motiwlib.io.movie.stack import Stack
from motiwlib.movie import Image

# A date or a time of day is one number, as in 2021y03m05d_12h30m, 02d12h30m or 2021-03-05_12-30-00.
_NUMBER = re.compile(
    r"((?:\d{4}y\d\dm)?\d\dd_?\d\dh\d\dm"
    r"|20\d\d-?[01]\d-?[0-3]\d[t_ -][0-2]\d(?:[-_.]?[0-5]\d){1,2}(?!\d)|\d+)",
    re.IGNORECASE,
)
# What a number counts, by the text before it. M tells one movie from another.
_MEANINGS = {
    "T": r"(t|tp|tm|sk|time|timepoint|frame|man_track|man_seg|^mask)[-_=]?",
    "Z": r"(z|plane|slice)[-_=]?",
    "C": r"(c|ch|channel)[-_=]?|w",
    "M": r"(pos|position|xy|fld|field|site|well|plate|scene|series)[-_= ]?",
}
# Instruments whose names those rules would get wrong. Numbers outside the groups tell movies apart.
_INSTRUMENTS = {
    "Harmony": r"r\d+c\d+f\d+p(?P<Z>\d+)-ch(?P<C>\d+)(sk|t)(?P<T>\d+).*",
    "MetaXpress": r"timepoint_(?P<T>\d+)/.*_[a-p]\d\d(_s\d+)?(_w(?P<C>\d))?\*?",
    "Incucyte": r"(.*_)?[a-p]\d+_\d+_(?P<T>(\d{4}y\d\dm)?\d\dd_?\d\dh\d\dm)",
    "EVOS": r".*_p(?P<T>\d+)_(z(?P<Z>\d+)_)?\d_[a-p]\d\df\d\dd(?P<C>\d)",
    "Micro-Manager 1": r"img_(?P<T>\d{9})_.*_(?P<Z>\d{3})",
    "StarryNite": r"(.*[^a-z])?t(?P<T>\d+)[-_]p(?P<Z>\d+)",
}
# MetaXpress keeps each time point in a folder, and may end each name with an id of its own.
TIME_FOLDER = re.compile(r"timepoint_\d+", re.IGNORECASE)
_UNIQUE_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$", re.IGNORECASE)


@dataclass(frozen=True)
class Series:
    """The files of one movie by their (time, channel, plane) numbers, and a pattern that matches them."""

    pattern: Path
    files: dict[tuple[int, ...], Path]
    named_time: bool

    def numbers(self, axis: int) -> list[int]:
        return sorted({key[axis] for key in self.files})


def group_files(files: Iterable[Path]) -> list[Series]:
    """Sort one folder's files into movies, by the numbers that differ between their names."""
    alike: dict[tuple[str, ...], dict[Path, list[str]]] = defaultdict(dict)
    for file in files:
        in_time_folder = TIME_FOLDER.fullmatch(file.parent.name)
        parts = _NUMBER.split(f"{file.parent.name}/{_UNIQUE_ID.sub('*', file.stem)}" if in_time_folder else file.stem)
        alike[(*(text.lower() for text in parts[::2]), file.suffix.lower())][file] = parts
    return [series for texts, names in alike.items() for series in _split(names, _in_row_c(texts, alike))]


def _in_row_c(texts: tuple[str, ...], others: Container[tuple[str, ...]]) -> set[int]:
    """The numbers that follow a C and are no channels, since other names have a plate's B or D there."""
    return {
        2 * at + 1
        for at, text in enumerate(texts)
        if text.endswith("c") and any((*texts[:at], text[:-1] + row, *texts[at + 1 :]) in others for row in "abde")
    }


def _split(names: dict[Path, list[str]], wells: set[int]) -> list[Series]:
    """Names that differ only in numbers. `parts` alternates text and numbers."""
    if len(names) == 1:
        return [Series(file, {(0, 0, 0): file}, False) for file in names]
    parts = next(iter(names.values()))
    varying = [i for i in range(1, len(parts), 2) if len({name[i] for name in names.values()}) > 1]
    meaning = {i: "M" if i in wells else _meaning(parts, i) for i in varying}
    named_time = "T" in meaning.values()

    def distinct(columns: Iterable[int]) -> int:
        chosen = list(columns)
        return len({tuple(name[i] for i in chosen) for name in names.values()})

    unknown = [i for i in varying if meaning[i] is None]
    if unknown and not named_time:
        time = next((i for i in unknown if distinct([i]) == len(names)), unknown[-1])
        meaning[time] = "T"
        unknown.remove(time)
    # Where two numbers claim one axis, as in t2_frame001, the last has it.
    place = {axis: i for i, axis in meaning.items() if axis in ("T", "C", "Z")}
    apart = [i for i in varying if i not in place.values() and i not in unknown]

    # A number that only follows the others, such as a running count, is ignored.
    for i in unknown:
        if distinct([*apart, *place.values()]) < len(names):
            apart.append(i)
    movies: dict[Path, dict[tuple[int, ...], Path]] = defaultdict(dict)
    for file, name in names.items():
        pattern = "".join("*" if i in varying and i not in apart else text for i, text in enumerate(name))
        key = tuple(int(re.sub(r"\D", "", name[place[axis]])) if axis in place else 0 for axis in "TCZ")
        if movies[file.parents[pattern.count("/")] / (pattern + file.suffix)].setdefault(key, file) != file:
            raise MotiwError(f"{file} has the same frame number as another file there. Remove one of them.")
    return [Series(pattern, found, named_time) for pattern, found in movies.items()]


def _meaning(parts: list[str], i: int) -> str | None:
    name, before = "".join(parts).lower(), parts[i - 1].lower()
    if match := next(filter(None, (re.fullmatch(pattern, name) for pattern in _INSTRUMENTS.values())), None):
        return next((axis for axis in match.groupdict() if match.start(axis) == len("".join(parts[:i]))), "M")
    if before.endswith("w") and len(parts[i]) > 1:
        return "M"  # W0002 is a well, and MetaMorph's w2 a wavelength.
    if re.search("[-_ ][A-P]$", "_" * (i == 1) + parts[i - 1]) and len(parts[i]) == 2:
        return "M"  # A well, such as C03.
    return next((axis for axis, text in _MEANINGS.items() if re.search(f"(?<![a-z])({text})$", before)), None)


def matching_files(pattern: Path) -> list[Path]:
    """Files whose names match, with * as the only wildcard. Path.glob is far slower in a large folder."""
    folder = pattern.parents[1] if "*" in pattern.parent.name and not pattern.parent.is_dir() else pattern.parent
    wanted = "*".join(map(glob.escape, str(pattern.relative_to(folder)).split("*")))
    return [folder / name for name in sorted(glob.glob(wanted, root_dir=folder))]  # noqa: PTH207


def open_series(series: Series, open_file: Callable[[Path], Stack]) -> Stack:
    """Join files along the axes that their names count. A file's own unnamed pages are planes."""
    numbers = [series.numbers(axis) for axis in range(3)]
    _check_complete(series, numbers)
    first_path = series.files[min(series.files)]
    first = open_file(first_path)
    counted = {axis: len(found) for axis, found in zip("TCZ", numbers, strict=True) if len(found) > 1}
    inner = first.axes.replace("Q", "Z") if "T" in counted and first.axes == "QYX" else first.axes
    _check_lengths(series, first_path, open_file)

    def read(index: Sequence[int | slice]) -> Image:
        chosen = dict(zip(counted, index, strict=False))
        t, c, z = (np.array(found)[chosen.get(axis, 0)] for axis, found in zip("TCZ", numbers, strict=True))
        planes = []
        for path in (series.files[int(t), int(c), plane] for plane in np.atleast_1d(z)):
            part = open_file(path)
            if part.shape != first.shape or not np.can_cast(part.dtype, first.dtype):
                raise MotiwError(
                    f"{path} holds {part.shape} {part.dtype}, but {first_path.name} holds {first.shape} "
                    f"{first.dtype}. Export the frames again, all alike."
                )
            with decoding(path):
                planes.append(part.read(index[len(counted) :]))
        return np.stack(planes) if "Z" in counted else planes[0]

    channels = tuple(f"c{number}" for number in numbers[1]) if "C" in counted else first.channels
    axes, shape = "".join(counted) + inner, (*counted.values(), *first.shape)
    return replace(first, read=read, axes=axes, shape=shape, channels=channels)


def _check_lengths(series: Series, first: Path, open_file: Callable[[Path], Stack]) -> None:
    """Open the shortest file now, so that one cut short is reported before any work is done."""
    shortest = min(series.files.values(), key=lambda file: file.stat().st_size)
    if shortest != first:
        open_file(shortest)


def _check_complete(series: Series, numbers: list[list[int]]) -> None:
    """Frames numbered in even steps have no gap, and each has every channel and plane."""
    for name, found in (("frame", numbers[0]), ("plane", numbers[2])):
        steps = Counter(b - a for a, b in itertools.pairwise(found))
        step = min(steps, default=1)
        stamps = found[0] > 10**7 or re.search(r"\dh\d\dm", next(iter(series.files.values())).name)
        if len(steps) > 1 and not stamps and (step == 1 or all(other % step == 0 for other in steps)):
            gap = next(a + step for a, b in itertools.pairwise(found) if b - a > step)
            raise MotiwError(
                f"{series.pattern} lacks {name} {gap} (the files run from {found[0]} to {found[-1]}). "
                "Restore it, or move the files on one side of the gap to another folder."
            )
    for key in itertools.product(*numbers):
        if key not in series.files:
            names = zip(("frame", "channel", "plane"), key, numbers, strict=True)
            which = ", ".join(f"{name} {number}" for name, number, found in names if len(found) > 1)
            raise MotiwError(f"{series.pattern} lacks the file of {which}. Restore it, or remove that frame.")
