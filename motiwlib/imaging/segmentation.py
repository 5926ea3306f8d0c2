"""Fluorescent nuclei to label images, with no setting to tune."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple, overload

import cv2
import numpy as np

from motiwlib.compute import map_threads
from motiwlib.errors import MotiwError
from motiwlib.imaging import network
from motiwlib.imaging.contrast import WORKING_DIAMETER, filmed_part, network_input, remove_background, resize
from motiwlib.imaging.filming import projected
from motiwlib.imaging.flows import enlarge_labels, flow_agreement, group_pixels
from motiwlib.imaging.regions import as_movie, sample_frames
from motiwlib.movie import Image, Movie

LEAST_DIAMETER = 4.0
_TRIAL_DIAMETERS = (10.0, 20.0, 40.0, 80.0, 160.0)
_LEAST_FIT = 0.03
_TRIAL_SIDE = 192  # Size is estimated on windows of this many working pixels.
_STRIP = 1_000_000  # Working pixels given to the network at a time, which bounds its memory.
_REACH = 32  # How far the network sees.
MOST_PROJECTED_PLANES = 9


class Scale(NamedTuple):
    """Estimated once per movie: a typical nucleus's width in pixels, and the bright nuclei's level."""

    diameter: float
    brightness: float


@overload
def segment(movie: Movie, *, diameter: float | None = None) -> Movie: ...
@overload
def segment(movie: Image, *, diameter: float | None = None) -> Image: ...
def segment(movie: Movie | Image, *, diameter: float | None = None) -> Movie | Image:
    """Label the nuclei of each frame from 1, with 0 for background.

    Parameters
    ----------
    movie : Movie or array
        An array is (y, x) or (t, y, x). A stack of up to 9 planes is projected first.
    diameter : float, optional
        A typical nucleus's width in pixels. It is estimated unless given.

    Returns
    -------
    Movie or array
        Of the kind that was given. A `Movie` keeps its calibration, and segments a frame each time it is read.

    Examples
    --------
    >>> import motiwlib as mw
    >>> import numpy as np
    >>> y, x = np.mgrid[:96, :96]
    >>> image = 200.0 * (np.hypot(x - 30, y - 30) < 10) + 200.0 * (np.hypot(x - 66, y - 60) < 10)
    >>> int(mw.segment(image, diameter=20).max())
    2
    """
    if not isinstance(movie, Movie):
        masks = segment(as_movie(movie), diameter=diameter)
        labels = np.stack(list(map_threads(masks.read_frame, range(len(masks)))))
        return labels[0] if np.ndim(movie) == 2 else labels
    return segment_at(movie, estimate_scale(movie, diameter))


def segment_at(movie: Movie, scale: Scale) -> Movie:
    """`segment`, with the scale already known."""
    movie = _flat(movie)
    crowded = math.prod(movie.shape[1:]) / (scale.diameter / 3) ** 2 > 2**16
    dtype = np.dtype(np.int32 if crowded else np.uint16)

    def read(t: int) -> Image:
        frame = movie[t]
        box, mask = filmed_part(frame), np.zeros(frame.shape, dtype)
        maps = _maps(network_input(remove_background(resize(frame[box], scale.diameter)), scale.brightness))
        mask[box] = enlarge_labels(group_pixels(maps), maps, frame[box].shape, dtype)
        return mask

    return replace(movie, read_frame=read, dtype=dtype)


def _maps(inputs: Image) -> Image:
    """The network's maps for an input of any size."""
    height, width = inputs.shape[:2]
    padded = np.pad(inputs, [(0, 0), (0, network.SMALLEST), (0, 0)]) if width < network.SMALLEST else inputs
    rows = max(_STRIP // width // _REACH, 4) * _REACH
    strips = []
    for top in range(0, height, rows):
        above = min(top, _REACH)
        strip = np.ascontiguousarray(padded[top - above : top + rows + _REACH])
        maps = network.predict(strip, network.default_weights())
        strips.append(maps[above : above + min(rows, height - top), :width])
    return np.ascontiguousarray(strips[0]) if len(strips) == 1 else np.concatenate(strips)


def estimate_scale(movie: Movie, diameter: float | None = None) -> Scale:
    """From a few frames, so that every frame is treated alike."""
    movie = _flat(movie)
    _check(movie, diameter)
    # The middle of three frames is enough, unless it is empty.
    for count, side in ((3, 1536), (12, max(movie.shape[1:]))):
        middle = tuple(slice(max(n - side, 0) // 2, (n + side) // 2) for n in movie.shape[1:])
        frames = [frame[middle][filmed_part(frame[middle])] for frame in sample_frames(movie, count)]
        diameter = diameter or _estimate_diameter(frames)
        if diameter:
            break
    diameter = diameter or 2 * WORKING_DIAMETER  # No nucleus was seen.
    levels = [remove_background(resize(frame, diameter)).brightness for frame in frames]
    return Scale(diameter, float(np.median([level for level in levels if level] or [0])))


def _flat(movie: Movie) -> Movie:
    """A few planes through one layer of cells, as plate imagers take to stay in focus, are projected."""
    if movie.ndim == 3:
        return movie
    if movie.shape[1] > MOST_PROJECTED_PLANES:
        raise MotiwError(
            f"{movie.name} is 3D ({' x '.join(map(str, movie.shape))}), and segmentation works on 2D frames. "
            "For an embryo use `motiw lineage`; otherwise give 3D masks from another tool, or a projection."
        )
    return projected(movie)


def _check(movie: Movie, diameter: float | None) -> None:
    if movie.shape[-1] in (3, 4) and movie.shape[-2] > 4:
        raise MotiwError(f"The last axis of {movie.shape} looks like colours. Choose the nuclear channel.")
    if 0 in movie.shape or movie.dtype.kind not in "buif":
        raise MotiwError(f"{movie.name} holds no image to segment: it is {movie.shape} {movie.dtype}.")
    if diameter is not None and not LEAST_DIAMETER <= diameter < math.inf:
        raise MotiwError(f"The diameter is {diameter:g} pixels. Give {LEAST_DIAMETER:g} or more.")


def _estimate_diameter(frames: list[Image]) -> float | None:
    """Try sizes an octave apart, keep the one that fits best, and measure the nuclei found at it."""
    sizes = [size for size in _TRIAL_DIAMETERS if size <= max(min(frames[0].shape), _TRIAL_DIAMETERS[0])]
    for frame in sorted(frames, key=lambda frame: -remove_background(resize(frame, 24)).brightness):
        fit, diameter = max(map_threads(partial(_try_diameter, [frame]), sizes))
        if fit > _LEAST_FIT:
            break
    else:
        return None
    for _ in range(3):
        tried, diameter = diameter, _try_diameter(frames, diameter)[1]
        if abs(math.log(diameter / tried)) < 0.2:
            break
    return diameter


def _try_diameter(frames: list[Image], diameter: float) -> tuple[float, float]:
    """How well nuclei of about this width explain the frames, from 0 to 1, and the width of those found."""
    areas, agreements, explained, total = [], [], 0.0, 0.0
    for frame in frames:
        signal = remove_background(resize(frame, diameter))
        inputs = _fullest_window(network_input(signal, signal.brightness))
        maps = _maps(inputs)
        labels = group_pixels(maps)
        areas.append(np.bincount(labels.reshape(-1))[1:])
        agreements.append(flow_agreement(labels, maps)[1:])
        clear = np.maximum(inputs[..., 0] - 0.2, 0)
        explained, total = explained + clear[labels > 0].sum(), total + clear.sum()
    area, agreement = np.concatenate(areas), np.concatenate(agreements)
    if not (agreement.any() and total):
        return 0.0, diameter
    typical = np.quantile(area, 0.5, weights=area * agreement, method="inverted_cdf")
    width = 2 * math.sqrt(typical / math.pi) * diameter / WORKING_DIAMETER
    evidence = len(area) / (len(area) + 3)  # Seen from afar, a colony looks like one good nucleus.
    fit = evidence * np.average(agreement, weights=area) * math.sqrt(explained / total)
    return float(fit), max(width, LEAST_DIAMETER)


def _fullest_window(inputs: Image) -> Image:
    """The window that holds most signal, of those a quarter of a window apart."""
    height, width = (min(side, _TRIAL_SIDE) for side in inputs.shape[:2])
    sums = cv2.integral(np.maximum(inputs[..., 0] - 0.2, 0))
    ys = np.arange(0, len(sums) - height, _TRIAL_SIDE // 4)[:, None]
    xs = np.arange(0, sums.shape[1] - width, _TRIAL_SIDE // 4)
    held = sums[ys + height, xs + width] - sums[ys, xs + width] - sums[ys + height, xs] + sums[ys, xs]
    y, x = np.multiply(np.unravel_index(held.argmax(), held.shape), _TRIAL_SIDE // 4)
    return inputs[y : y + height, x : x + width]
