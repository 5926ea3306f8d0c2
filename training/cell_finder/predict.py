"""Find the cells in 2D frames of any kind, with no setting.

model = load_model()
zoom = find_zoom(model, a_few_frames)  # once for a movie, or for a whole screen
centres, confidence, mask = find_cells(model, frame, zoom)
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import special

from training.cell_finder.contrast import Image, network_input, resize
from training.cell_finder.decoding import Cells, decode
from training.cell_finder.maps import EXCESS_OCTAVES, STRIDE, Maps, Model, run_network

LEAST_CONFIDENCE = 0.42
_LEAST_GREY_LEVELS = 4.0  # In an empty 8-bit frame, rounding and JPEG leave blobs of up to this height.
_ZOOM_OCTAVES = np.arange(-5.5, 1.6, 0.125)  # Cells from about 5 to 900 pixels wide.
_FINEST_TRIAL = 1  # In octaves.
_LEAST_SIDE = 2 * STRIDE  # No trial shrinks a frame below this.
_WINDOWS = (256, 1024)  # In working pixels. The larger is tried only if the smaller shows nothing clearly.
_CLEAR, _FAINT = 0.45, 0.2  # Evidence, from 0 to 1, that ends the search, and below which there are no cells.


class _Trial(NamedTuple):
    excess: Image  # The share of the cells seen that is at each of EXCESS_OCTAVES.
    seen: float  # The area of sure cells in a frame, in squares of STRIDE working pixels.
    cover: float  # The same, as a share of the window.
    middles: list[Image]  # Where in each frame the cells are thickest.


def find_cells(model: Model, frame: Image, zoom: float, least_confidence: float = LEAST_CONFIDENCE) -> Cells:
    """Find the cells in one frame.

    Parameters
    ----------
    model
        From `load_model`.
    frame
        (y, x), of any number type, gain, offset or polarity.
    zoom
        From `find_zoom`.
    least_confidence
        Lower it to get doubtful cells too, for a tracker to accept or reject.

    Returns
    -------
    Cells
        Centres and a mask in the frame's own pixels, and how sure each cell is.
    """
    return decode(_maps(model, frame, zoom), frame.shape, least_confidence)


def find_zoom(model: Model, frames: Sequence[Image]) -> float | None:
    """Find the factor that brings the cells to the size that suits the network.

    Parameters
    ----------
    model
        From `load_model`.
    frames
        A few frames at one magnification. Their sizes may differ.

    Returns
    -------
    float or None
        None if no scale shows any cells.
    """
    for window in _WINDOWS:
        octave, evidence, middles = _search(model, frames, window)
        if evidence > _CLEAR:
            break
    if evidence < _FAINT:
        return None
    # The network judges small errors of scale better than large ones.
    trial = _try(model, frames, 2**octave, 3 * window // 2, middles)
    return 2 ** (octave - float(trial.excess @ EXCESS_OCTAVES))


def _maps(model: Model, frame: Image, zoom: float) -> Maps:
    pixels = np.ascontiguousarray(frame, np.float32)
    if frame.dtype.kind == "f" and not (known := np.isfinite(pixels)).all():
        pixels = np.where(known, pixels, np.median(pixels[known]) if known.any() else np.float32(0))
    height, width = (STRIDE * max(round(n * zoom / STRIDE), 1) for n in frame.shape)
    least_signal = _LEAST_GREY_LEVELS if frame.dtype == np.uint8 else 0
    return run_network(model, network_input(resize(pixels, (height, width)), least_signal))


def _search(model: Model, frames: Sequence[Image], window: int) -> tuple[float, float, list[Image]]:
    """Trials an octave apart each vote for a zoom. Gives the winner's octave, its evidence and where to look."""
    shortest = min(min(frame.shape) for frame in frames)
    coarsest = int(np.clip(math.ceil(math.log2(_LEAST_SIDE / shortest)), _ZOOM_OCTAVES[0], _FINEST_TRIAL))
    middles = [np.divide(frame.shape, 2) for frame in frames]
    evidence, score, looked_at = np.zeros_like(_ZOOM_OCTAVES), np.zeros_like(_ZOOM_OCTAVES), {}
    for octave in range(coarsest, _FINEST_TRIAL + 1):
        looked_at[octave] = middles
        excess, seen, cover, middles = _try(model, frames, 2.0**octave, window, middles)
        lenient = np.convolve(excess, [0.25, 0.5, 0.25], "same")
        votes = np.interp(octave - _ZOOM_OCTAVES, EXCESS_OCTAVES, lenient, 0, 0) * seen / (seen + 1)
        evidence += votes
        score += votes * cover**0.25  # Close up, debris and granules pass for cells, but they cover little.
    best = score.argmax()
    nearest = int(np.clip(round(_ZOOM_OCTAVES[best]), coarsest, _FINEST_TRIAL))
    return float(_ZOOM_OCTAVES[best]), float(evidence[best]), looked_at[nearest]


def _try(model: Model, frames: Sequence[Image], zoom: float, window: int, middles: list[Image]) -> _Trial:
    """Look at a window about the middle given for each frame."""
    votes, area, thickest = np.zeros(len(EXCESS_OCTAVES)), 0, []
    for frame, middle in zip(frames, middles, strict=True):
        size = np.minimum(round(window / zoom), frame.shape)
        top, left = np.clip(middle - size / 2, 0, frame.shape - size).astype(int)
        maps = _maps(model, frame[top : top + size[0], left : left + size[1]], zoom)
        cells, blocks = decode(maps, maps.inside.shape, 0.3), maps.excess.shape[1:]
        sure = resize(np.append(np.float32(0), cells.confidence**4)[cells.mask], blocks)
        votes += (special.softmax(maps.excess, axis=0) * sure).sum(axis=(1, 2))
        area += sure.size
        crowd = cv2.GaussianBlur(resize(special.expit(maps.inside), blocks), (0, 0), window / STRIDE / 8)
        thickest.append((top, left) + (np.add(np.unravel_index(crowd.argmax(), blocks), 0.5) * size / blocks))
    seen = float(votes.sum())
    return _Trial(votes / (seen + 1e-9), seen / len(frames), seen / area, thickest)
