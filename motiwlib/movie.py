"""A movie: one channel's frames, produced one at a time, with their calibration."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from motiwlib.calibration import Calibration
from motiwlib.compute import map_threads
from motiwlib.errors import MotiwError, counted

Image = NDArray[Any]


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Movie:
    """Frames of images or of masks. Make one with `read_movie`, or from an array with `Movie.of`.

    `movie[t]` reads or computes one frame, `movie[a:b:step]` is another lazy movie, and `np.asarray(movie)` loads it
    whole. Sizes and the interval are None where unknown.

    Parameters
    ----------
    read_frame : callable
        Gives a frame from its number. It may be called from several threads.
    shape : tuple of int
        (t, y, x) or (t, z, y, x).
    dtype : numpy dtype
    pixel_size, z_step : float, optional
        In µm.
    frame_interval : float, optional
        In minutes.
    name : str
    calibration : Calibration, optional
        Also holds time stamps and the height of oblong pixels.
    notes : tuple of str
        What was assumed or repaired on the way here.
    missing : tuple of int
        The frames that were never scanned, which are blank.

    Examples
    --------
    >>> import motiwlib as mw
    >>> import numpy as np
    >>> movie = mw.Movie.of(np.zeros((6, 32, 32))).calibrated(pixel_size=0.65, frame_interval=5)
    >>> movie[::2].shape, movie[::2].frame_interval
    ((3, 32, 32), 10)
    """

    read_frame: Callable[[int], Image]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    calibration: Calibration
    name: str
    notes: tuple[str, ...]
    missing: tuple[int, ...]

    def __init__(
        self,
        read_frame: Callable[[int], Image],
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        pixel_size: float | None = None,
        z_step: float | None = None,
        frame_interval: float | None = None,
        name: str = "movie",
        *,
        calibration: Calibration | None = None,
        notes: tuple[str, ...] = (),
        missing: tuple[int, ...] = (),
    ) -> None:
        """The sizes and the interval take the place of those in `calibration`, also in `dataclasses.replace`."""
        calibration, _ = (calibration or Calibration()).overridden(
            Calibration(pixel_size, z_step, frame_interval), name
        )
        vars(self).update(read_frame=read_frame, shape=shape, dtype=dtype, calibration=calibration)
        vars(self).update(name=name, notes=notes, missing=missing)

    @classmethod
    def of(cls, frames: "Movie | ArrayLike") -> "Movie":
        """Take a movie as it is, and wrap an array or a list of frames."""
        if isinstance(frames, Movie):
            return frames
        array = np.asarray(frames)
        if array.ndim not in (3, 4):
            raise MotiwError(
                f"A movie has the axes (t, y, x) or (t, z, y, x), but this has the shape {array.shape}. "
                "Use read_movie for a file."
            )
        return cls(array.__getitem__, array.shape, array.dtype)

    def calibrated(
        self, pixel_size: float | None = None, frame_interval: float | None = None, z_step: float | None = None
    ) -> "Movie":
        """With these sizes in µm and this interval in minutes. One that contradicts the movie's own is noted."""
        given = Calibration(pixel_size, z_step if self.ndim == 4 else None, frame_interval)
        calibration, notes = self.calibration.overridden(given, self.name)
        return replace(self, calibration=calibration, notes=(*self.notes, *notes))

    def with_gaps(self, missing: Sequence[int]) -> "Movie":
        """With a blank frame inserted to become each of `missing`, so that frame numbers go on counting time."""
        if not missing:
            return self
        count = len(self) + len(missing)
        present = np.delete(np.arange(count), missing)
        source = {int(frame): t for t, frame in enumerate(present)}

        def read_frame(t: int) -> Image:
            return self.read_frame(source[t]) if t in source else np.zeros(self.shape[1:], self.dtype)

        calibration = self.calibration
        if calibration.times:
            calibration = calibration.stamped(np.interp(np.arange(count), present, calibration.times))
        shape = (count, *self.shape[1:])
        return replace(self, read_frame=read_frame, shape=shape, calibration=calibration, missing=tuple(missing))

    @property
    def pixel_size(self) -> float | None:
        return self.calibration.pixel_size

    @property
    def z_step(self) -> float | None:
        return self.calibration.z_step

    @property
    def frame_interval(self) -> float | None:
        return self.calibration.frame_interval

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Image]:
        return map(self.read_frame, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            return self[index[0]][index[1:]] if np.isscalar(index[0]) else np.asarray(self)[index]
        chosen = range(len(self))[index]
        if isinstance(chosen, int):
            return self.read_frame(chosen)
        return replace(
            self,
            read_frame=lambda t: self.read_frame(chosen[t]),
            shape=(len(chosen), *self.shape[1:]),
            calibration=self.calibration.of_frames(chosen),
            missing=tuple(sorted(chosen.index(t) for t in self.missing if t in chosen)),
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Image:
        frames = np.empty(self.shape, dtype or self.dtype)

        def fill(t: int) -> None:
            frames[t] = self.read_frame(t)

        deque(map_threads(fill, range(len(self))), 0)
        return frames

    def __repr__(self) -> str:
        size = " x ".join(map(str, self.shape[1:]))
        return f"Movie {self.name}: {counted(len(self), 'frame')} of {size} {self.dtype}, {self.calibration}"
