"""Open a movie of any format: settle its axes and choose its channel."""

import logging
import math
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from motiwlib.calibration import Calibration
from motiwlib.errors import MotiwError, suggestion
from motiwlib.imaging.regions import sample_frames
from motiwlib.io.files import decoding
from motiwlib.io.movie.paths import open_stack
from motiwlib.io.movie.stack import COLOURS, Stack, check_size
from motiwlib.movie import Image, Movie
from motiwlib.storage import PathLike

log = logging.getLogger(__name__)

_NUCLEAR_STAIN = re.compile("^primary$|h2b|histone|dapi|hoechst|draq5|sir.?dna|nucle[iau]", re.IGNORECASE)


def read_movie(
    path: PathLike,
    *,
    channel: int | str | None = None,
    pixel_size: float | None = None,
    z_step: float | None = None,
    frame_interval: float | None = None,
) -> Movie:
    """Open one channel of a movie, without loading its frames.

    `path` is a file, a folder of frames, a pattern such as `A01_t*.tif`, or one of `find_movies`. `channel`
    is a name or a number from 0. `pixel_size` and `z_step` (µm) and `frame_interval` (minutes) override the
    file's own. Pages that a file does not name are frames, or one frame's planes if `z_step` is given.
    """
    path = Path(path)
    given = {"pixel size": pixel_size, "z step": z_step, "frame interval": frame_interval}
    for name, value in given.items():
        if value is not None and not 0 < value < math.inf:
            raise MotiwError(f"The {name} is {value}, but it must be a number above 0.")
    with decoding(path):
        stack = _name_axes(path, open_stack(path, z_step is not None), channel is not None, z_step is not None)
        check_size(path, stack.axes, stack.shape)
        chosen = _choose_channel(path, stack, channel)
    solid = stack.size("Z") > 1

    def read_frame(t: int) -> Image:
        with decoding(path):
            frame = stack.frame(int(t), chosen)
        return frame if solid else frame[0]

    return Movie(
        read_frame,
        tuple(stack.size(axis) for axis in ("TZYX" if solid else "TYX")),
        stack.dtype.newbyteorder("="),
        Calibration(stack.pixel_size, stack.z_step if solid else None, stack.frame_interval),
        _name(path),
    ).calibrated(pixel_size, frame_interval, z_step)


def _name(path: Path) -> str:
    """`A01` for `A01.ome.tif`, and `plate/B/3/0` for a field of `plate.zarr`."""
    parts = Path(os.path.normpath(path.absolute())).parts
    stores = [i for i, part in enumerate(parts) if re.search(r"\.(zarr|ch5|nd2|czi|lif|tiff?)$", part, re.I)]
    first, *field = parts[stores[-1] if stores else -1 :]
    stem = re.sub(r"(\.ome)?\.[a-z]\w{1,3}$|[-_]*[a-z]?\*", "", first, flags=re.I)
    return "/".join([stem or parts[-2], *field])


def _name_axes(path: Path, stack: Stack, has_channel: bool, has_z_step: bool) -> Stack:
    """Settle the axes that the file leaves unnamed, or say what would settle them."""
    unnamed = [i for i, axis in enumerate(stack.axes) if axis == "Q" and stack.shape[i] > 1]
    free = [axis for axis in "TZC" if stack.size(axis) == 1]
    if len(unnamed) < len(free) and not has_channel and "C" in free:
        free.remove("C")
    if len(unnamed) == 1 and has_z_step and free[:2] == ["T", "Z"] and not stack.frame_interval:
        log.info("%s: reading its %d pages as one 3D frame, as a z step is given.", path, stack.size("Q"))
        free.remove("T")
    axes = list(stack.axes)
    sizes = " x ".join(map(str, stack.shape))
    for i in unnamed:
        few = stack.shape[i] <= 4
        if not free:
            raise MotiwError(f"{path} has more axes ({sizes}) than a movie. Save each position on its own.")
        axes[i] = "C" if free[0] != "T" and few and "C" in free else free[0]
        if axes[i] == "Z" and few and not has_z_step and len(unnamed) == 2 and stack.size("C") == 1:
            raise MotiwError(
                f"{path} ({sizes}) does not say whether its {stack.shape[i]} images per frame are channels "
                "or planes. Give a channel (--channel 0) or a z step."
            )
        free.remove(axes[i])
    named = [axis for axis, n in zip(axes, stack.shape, strict=True) if n > 1]
    if len(set(named)) < len(named):
        raise MotiwError(f"{path} has an axis twice ({''.join(axes)}, {sizes}). Export it as an OME-TIFF.")
    return replace(stack, axes="".join(axes))


def _choose_channel(path: Path, stack: Stack, channel: int | str | None) -> int:
    """By name or by number from 0. With neither, only where the file leaves no doubt."""
    count = stack.size("C")
    names = [*stack.channels, *map(str, range(len(stack.channels), count))][:count]
    choices = ", ".join(name if name == str(i) else f"{i} ({name})" for i, name in enumerate(names[:12]))
    if channel is not None:
        wanted = str(channel).strip().casefold()
        if wanted.isdecimal() and int(wanted) < count:
            return int(wanted)
        matches = [i for i, name in enumerate(names) if wanted == name.casefold()]
        if not matches:
            hint = f"The choices are {choices}." if wanted.isdecimal() else suggestion(wanted, names)
            raise MotiwError(f"{path} has no channel {channel!r}. {hint}")
        return matches[0]
    if count == 1:
        return 0
    candidates = [i for i, name in enumerate(names) if _NUCLEAR_STAIN.search(name)]
    if stack.channels == COLOURS:  # Grey, or one stain shown in one colour.
        planes = [stack.frame(stack.size("T") // 2, c).astype(np.float32) for c in range(3)]
        spread = [float(plane.std()) for plane in planes]
        best = int(np.argmax(spread))
        shown = [c for c in range(3) if spread[c] > 0.05 * spread[best]]
        if all((planes[c] - planes[best]).std() <= 0.05 * spread[best] for c in shown):
            return best
    if len(candidates) != 1:
        raise MotiwError(f"{path} has {count} channels: {choices}. Choose the nuclear one with --channel.")
    log.info("%s: reading the channel %s.", path, names[candidates[0]])
    return candidates[0]


def is_label_movie(movie: Movie) -> bool:
    """Whether the frames are masks: a typical value fills patches, where in an image it is scattered."""
    for frame in sample_frames(Movie.of(movie), 5):
        plane = frame if frame.ndim == 2 else frame[np.count_nonzero(frame, axis=(1, 2)).argmax()]
        rows = plane[:: max(1, plane.size // 250_000)]
        filled = rows[:, :-1] != 0
        values, owner, counts = np.unique(rows[:, :-1][filled], return_inverse=True, return_counts=True)
        if len(values) == 0 or plane.min() == plane.max():
            continue
        if values.dtype != bool and (values[0] < 0 or (np.floor(values) != values).any()):
            return False
        repeats = np.bincount(owner, (rows[:, :-1] == rows[:, 1:])[filled])
        return bool(np.median(repeats / counts) > 0.45)
    return False
