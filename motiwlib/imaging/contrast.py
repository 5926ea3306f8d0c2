"""Raw pixels to the network's input: one nuclear size, no background, and dim nuclei as clear as bright."""

from typing import NamedTuple

import cv2
import numpy as np

from motiwlib.imaging.network import STRIDE
from motiwlib.movie import Image

WORKING_DIAMETER = 11.0  # Frames are resized until a typical nucleus is this many pixels wide.
_BLOCK = 4  # The background and the local brightness are found on blocks of this many pixels.


class Signal(NamedTuple):
    """A resized frame less its background, and its noise."""

    pixels: Image
    noise: float

    @property
    def brightness(self) -> float:
        """The level of the brighter nuclei, however few they are."""
        blocks = _shrink(self.pixels, _BLOCK)
        clear = blocks[blocks > 3 * self.noise]
        return float(np.quantile(clear, 0.9)) if clear.size else 0.0


def _shrink(image: Image, factor: int) -> Image:
    return cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def _enlarge(blocks: Image, shape: tuple[int, ...]) -> Image:
    return cv2.resize(blocks, shape[::-1], interpolation=cv2.INTER_LINEAR)


def filmed_part(frame: Image) -> tuple[slice, slice]:
    """All but the margins of zero or NaN that correcting drift leaves. Their edge would look like nuclei."""
    corners = frame[[0, 0, -1, -1], [0, -1, 0, -1]]
    if not np.all(np.abs(corners) > 0):
        filmed = np.abs(frame) > 0
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(filmed).view(np.uint8))
        box = np.s_[y : y + height, x : x + width]
        if width and filmed[box].mean() > 0.98:  # Otherwise zero is the background.
            return box
    return np.s_[:, :]


def resize(frame: Image, diameter: float) -> Image:
    """As float32, with nuclei of `diameter` at about the working size, and sides in whole strides."""
    if frame.dtype.kind == "f" and not np.isfinite(frame).all():
        known = np.isfinite(frame)
        frame = np.where(known, frame, np.quantile(frame[known], 0.1) if known.any() else 0)
    pixels = np.ascontiguousarray(frame, np.float32)
    height, width = (STRIDE * max(round(n * WORKING_DIAMETER / diameter / STRIDE), 1) for n in frame.shape)
    method = cv2.INTER_AREA if diameter > WORKING_DIAMETER else cv2.INTER_CUBIC
    return cv2.resize(pixels, (width, height), interpolation=method)


def remove_background(resized: Image) -> Signal:
    """The background is what a window five nuclei wide can reach from below."""
    grain = _shrink(cv2.absdiff(resized, cv2.blur(resized, (5, 5))), 2 * _BLOCK)
    noise = 1.3 * float(np.quantile(grain, 0.2))
    blocks = cv2.blur(_shrink(resized, _BLOCK), (2, 2))
    background = cv2.blur(cv2.morphologyEx(blocks, cv2.MORPH_OPEN, np.ones((15, 15), np.uint8)), (5, 5))
    # The last term keeps rounding errors in a flat frame from counting as signal.
    return Signal(resized - _enlarge(background, resized.shape), noise + 1e-6 * abs(float(blocks[0, 0])))


def network_input(signal: Signal, brightness: float) -> Image:
    """(y, x, 2): the signal on a logarithmic scale, and as a share of the brightest thing nearby."""
    faint = max(4 * signal.noise, 0.02 * brightness, 1e-30)
    scaled = cv2.max(signal.pixels * np.float32(1 / faint), -0.75) + np.float32(1)
    nearby = cv2.blur(cv2.dilate(_shrink(scaled, _BLOCK), np.ones((3, 3), np.uint8)), (3, 3))
    share = (scaled - 1) / _enlarge(cv2.max(nearby, 1) + 1, scaled.shape)
    return cv2.merge([np.log(scaled) * np.float32(0.5), np.minimum(2 * share, 5)])
