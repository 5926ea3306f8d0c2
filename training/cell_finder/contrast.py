"""Raw pixels to the network's input, alike for any gain, offset or polarity."""

import cv2
import numpy as np

Image = np.ndarray
_BLOCK = 4  # Smooth maps are worked out on blocks of this many pixels.


def resize(pixels: Image, shape: tuple[int, int]) -> Image:
    shrinking = shape[0] < pixels.shape[0]
    return cv2.resize(pixels, shape[::-1], interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)


def _shrink(image: Image, factor: int) -> Image:
    return cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def network_input(pixels: Image, least_signal: float = 0) -> Image:
    """(2, y, x): the signal on a logarithmic scale, and its detail as a share of the contrast nearby.

    `pixels` is float32 at the working scale, with sides that are multiples of 16. Differences well below
    `least_signal` stay faint, even if the frame holds nothing stronger.
    """
    size = pixels.shape[::-1]
    coarse = cv2.medianBlur(_shrink(cv2.medianBlur(_shrink(pixels, _BLOCK), 5), 4), 5)
    signal = pixels - cv2.resize(cv2.blur(coarse, (3, 3)), size)
    blocks = _shrink(signal, _BLOCK)
    detail = signal - cv2.resize(cv2.GaussianBlur(blocks, (0, 0), 2), size)
    contrast = _shrink(np.abs(detail), _BLOCK)
    quiet, busy = np.quantile(contrast[::2, ::2], [0.1, 0.99]).tolist()
    # The last terms keep rounding errors in a flat frame from counting as signal.
    faint = max(2 * quiet, 0.05 * busy, least_signal, 1e-5 * abs(float(coarse[0, 0])), 1e-30)
    nearby = cv2.GaussianBlur(contrast, (0, 0), 2) + 0.25 * faint
    return np.stack([0.6 * np.arcsinh(signal * (1 / faint)), np.clip(detail * cv2.resize(0.8 / nearby, size), -6, 6)])
