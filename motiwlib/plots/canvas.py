"""Movie frames as 8-bit pictures to draw tracks on, which is far quicker than through figures."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from motiwlib.movie import Image

Canvas = NDArray[np.uint8]

WHITE = (255.0, 255.0, 255.0)


def flattened(frame: Image) -> Image:
    """A stack's maximum projection, or the plane itself."""
    return (frame if frame.ndim == 2 else frame.max(axis=0)).astype(np.float32)


def background(frame: Image, width: int, contrast_of: Image | None = None) -> Canvas:
    """The frame in RGB, kept dim so that tracks stand out. Frames with one `contrast_of` are scaled alike."""
    plane = flattened(frame)
    low, high = np.quantile((plane if contrast_of is None else contrast_of)[..., ::3, ::3], [0.02, 0.998])
    height = max(round(width * plane.shape[0] / plane.shape[1]), 1)
    plane = cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)
    grey = (170 * ((plane - low) / max(high - low, 1e-9)).clip(0, 1) ** 0.7).astype(np.uint8)
    return np.dstack([grey] * 3)


def write(canvas: Canvas, text: str, place: Sequence[int], ink: Sequence[float]) -> None:
    cv2.putText(canvas, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.4, ink, 1, cv2.LINE_AA)


def draw_scale_bar(canvas: Canvas, zoom: float, unit: str, ink: Sequence[float] = WHITE) -> None:
    """`zoom` is the canvas's pixels per `unit`."""
    height, width = canvas.shape[:2]
    bar = float(f"{width / 6 / zoom:.1g}")
    cv2.line(canvas, (10, height - 8), (10 + round(bar * zoom), height - 8), ink, 2)
    write(canvas, f"{bar:g} {unit.replace('µ', 'u')}", (10, height - 14), ink)  # OpenCV's fonts have no µ
