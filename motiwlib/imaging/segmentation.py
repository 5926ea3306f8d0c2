"""Fluorescent nuclei to label images."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from motiwlib.movie import Image, Movie


def _segment_frame(image: Image) -> Image:
    smooth = cv2.GaussianBlur(image.astype(np.float32), (0, 0), 2)
    scaled = cv2.normalize(smooth, smooth, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)
    return cv2.connectedComponents(cv2.threshold(scaled, 0, 1, cv2.THRESH_OTSU)[1])[1].astype(np.uint16)


def segment(movie: Any) -> Any:
    """Label the nuclei of each frame."""
    if not isinstance(movie, Movie) and np.ndim(movie) == 2:
        return _segment_frame(np.asarray(movie))
    images = Movie.of(movie)
    return replace(images, read_frame=lambda t: _segment_frame(images[t]), dtype=np.dtype(np.uint16))
