"""PNG, JPEG and BMP frames, and video files. Their resolution and frame rate are not calibrations."""

import threading
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from motiwlib.files import damaged
from motiwlib.io.movie.stack import COLOURS, Stack, check_size
from motiwlib.movie import Image

# Threads ask for frames slightly out of order, and going back means decoding from the start.
_FRAMES_KEPT = 16


def open_picture(path: Path, field: str) -> Stack:
    with PIL.Image.open(path) as picture:
        check_size(path, "XY", picture.size)
        if picture.mode in ("RGB", "RGBA"):  # Pillow would cut 16-bit colour to 8 bits.
            flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
            picture.load()
            pixels = np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), flags))[..., ::-1]
        else:
            pixels = np.atleast_3d(np.array(picture.getchannel(0) if picture.mode == "LA" else picture))
    colours = COLOURS if pixels.shape[2] == 3 else ()
    return Stack(lambda index: pixels[tuple(index)], "YXC", pixels.shape, pixels.dtype, colours)


class _Video:
    """Decodes in order, because seeking in a compressed video may land on another frame."""

    def __init__(self, path: Path) -> None:
        self.path, self.lock = path, threading.Lock()
        self.recent: dict[int, Image] = {}
        self.rewind()

    def rewind(self) -> None:
        self.capture, self.position = cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG), 0

    def read(self, index: Sequence[int | slice]) -> Image:
        t = index[0]
        assert isinstance(t, int)
        with self.lock:
            if t < self.position and t not in self.recent:
                self.rewind()
            while t not in self.recent:
                if not self.capture.grab():
                    raise damaged(self.path, f"frame {self.position} cannot be decoded")
                if t - self.position < _FRAMES_KEPT:
                    self.recent[self.position] = self.capture.retrieve()[1][..., ::-1]
                if len(self.recent) > _FRAMES_KEPT:
                    del self.recent[next(iter(self.recent))]
                self.position += 1
            return self.recent[t][tuple(index[1:])].copy()


def open_video(path: Path, field: str) -> Stack:
    video = _Video(path)
    if not video.capture.isOpened():
        raise damaged(path, "OpenCV cannot decode it")
    sizes = (cv2.CAP_PROP_FRAME_COUNT, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH)
    declared, height, width = (int(video.capture.get(size)) for size in sizes)
    check_size(path, "YX", (height, width))
    count = sum(1 for _ in iter(video.capture.grab, False))
    if count < max(declared - 1, 1):  # Some containers' counts are estimates from the duration.
        raise damaged(path, f"{count:,} of its {declared:,} frames can be decoded")
    video.rewind()
    return Stack(video.read, "TYXC", (count, height, width, 3), np.dtype(np.uint8), COLOURS)
