"""What every movie format is opened as, before a channel is chosen: axes, units and limits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from motiwlib.calibration import Calibration, rounded
from motiwlib.errors import MotiwError
from motiwlib.movie import Image
from motiwlib.storage import PathLike
from motiwlib.tables.units import microns, minutes

MAX_PLANE_PIXELS = 16_384**2
MAX_FRAME_VOXELS = 2**30
MAX_PLANES = 10_000_000
COLOURS = ("red", "green", "blue")


@dataclass(frozen=True)
class Stack:
    """Pixels in any order of axes. `read` takes one index or whole slice per axis, as an array would.

    `axes` has a letter for each entry of `shape`: T, C, Z, Y, X, or Q where the file does not say.
    `calibration` is as the file declares it, and `bare_tag` says that a resolution tag is all it rests on.
    `stamps` looks up each frame's recorded time in minutes. `missing` are the frames that were never scanned.
    """

    read: Callable[[Sequence[int | slice]], Image]
    axes: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    channels: tuple[str, ...] = ()
    calibration: Calibration = field(default_factory=Calibration)
    stamps: Callable[[], Sequence[float]] = tuple
    bare_tag: bool = False
    missing: tuple[int, ...] = ()
    unevenly_numbered: bool = False

    def size(self, axis: str) -> int:
        return math.prod(n for letter, n in zip(self.axes, self.shape, strict=True) if letter == axis)

    def frame(self, t: int, channel: int) -> Image:
        """One time point of one channel, as (z, y, x)."""
        fixed = {"T": t, "C": channel}
        free = [a for a, n in zip(self.axes, self.shape, strict=True) if a in "YX" or (a == "Z" and n > 1)]
        index = [
            slice(None) if a in "YX" or (a == "Z" and n > 1) else fixed[a] if n > 1 else 0
            for a, n in zip(self.axes, self.shape, strict=True)
        ]
        pixels = np.asarray(self.read(index)).transpose([free.index(a) for a in "ZYX" if a in free])
        return np.ascontiguousarray(pixels, self.dtype.newbyteorder("=")).reshape(-1, *pixels.shape[-2:])


def check_size(path: PathLike, axes: str, shape: Sequence[int]) -> None:
    """Refuse a declared size that no microscope gives, before anything is allocated."""

    def size(letters: str) -> int:
        return math.prod(int(n) for axis, n in zip(axes, shape, strict=True) if axis in letters)

    plane = size("YX")
    if 0 in shape or "Y" not in axes or "X" not in axes:
        raise MotiwError(f"{path} holds no image. Export the movie again.")
    if plane > MAX_PLANE_PIXELS or size("ZYX") > MAX_FRAME_VOXELS or size(axes) // plane > MAX_PLANES:
        raise MotiwError(
            f"{path} declares a size of {' x '.join(f'{n:,}' for n in shape)}, past the limit of "
            f"{MAX_PLANE_PIXELS:,} pixels per plane, {MAX_FRAME_VOXELS:,} per frame and {MAX_PLANES:,} "
            "planes. If the file is not damaged, crop it."
        )


def split_field(path: Path) -> tuple[Path, str]:
    """`plate.nd2/3` is the file `plate.nd2` and its field `3`. Other paths have an empty field."""
    file = None if path.exists() else next((above for above in path.parents if above.is_file()), None)
    return (file, path.relative_to(file).as_posix()) if file else (path, "")


def _converted(value: Any, factor: float | None) -> float | None:
    amount = float(value) * factor if factor and value is not None else 0.0
    return rounded(amount) if 0 < amount < math.inf else None


def in_microns(value: Any, unit: Any = "um") -> float | None:
    """None if the unit is no length, or the value is missing or zero."""
    return _converted(value, 1e6 if unit == "m" else microns(str(unit)))


def in_minutes(value: Any, unit: Any = "s") -> float | None:
    return _converted(value, 1.0 if unit == "m" else minutes(str(unit)))


def clock_minutes(moment: datetime) -> float:
    """Minutes since 1970, whatever this computer's time zone."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 60
