"""One source to stored tracks: the unit of work, of caching and of failure."""

import functools
import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

from motiwlib.errors import MotiwError
from motiwlib.io.movie import is_label_movie, movie_files, read_movie
from motiwlib.io.read import read_tracks
from motiwlib.screen.sources import Source
from motiwlib.tracks import Tracks

_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True, slots=True)
class Task:
    """`folder` is named after everything that the result depends on, so a stored result is never stale."""

    source: Source
    folder: str
    pixel_size: float | None
    frame_interval: float | None
    columns: dict[str, str] | None
    channel: str | None
    model: str | None


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:24]


@functools.cache
def method_version(*packages: str) -> str:
    """A fingerprint of the code and shipped models of these parts of the library."""
    parts = [file for name in packages for file in (_PACKAGE / name).rglob("*.*") if "__pycache__" not in file.parts]
    files = sorted([*_PACKAGE.glob("*.py"), *parts])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def file_stamp(path: str | Path) -> tuple[str, int, int, int]:
    """The change time shows even a replacement that keeps the size and the modification time."""
    try:
        status = os.stat(path)  # noqa: PTH116 (several times quicker than pathlib over a whole screen)
    except OSError:
        return "", 0, 0, 0
    return os.path.basename(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns  # noqa: PTH119


def source_stamp(source: Source) -> list[tuple[str, int, int, int]]:
    """Stamps of every file that holds the source."""
    files: list[str | Path] = []
    for path in filter(None, (source.path, source.images)):
        if os.path.isfile(path) and ".ome." not in path.lower():  # noqa: PTH113
            files.append(path)
        else:
            files += movie_files(path) if source.is_movie else sorted(Path(path).rglob("*")) or [path]
    return [file_stamp(file) for file in files]


def run_task(task: Task) -> str | None:
    """Store the source's tracks, or return why it has none. A failure to store is not its fault, and is raised."""
    try:
        tracks = _movie_tracks(task) if task.source.is_movie else _file_tracks(task)
    except MotiwError as error:
        return str(error)
    except Exception as error:
        return f"{task.source.path} could not be processed ({type(error).__name__}: {error})."
    tracks.save(task.folder, "parquet")
    return None


def _file_tracks(task: Task) -> Tracks:
    calibration = {"pixel_size": task.pixel_size, "frame_interval": task.frame_interval}
    return read_tracks(task.source.path, columns=task.columns, missing_ok=True, **calibration)


def _movie_tracks(task: Task) -> Tracks:
    from motiwlib.imaging.segmentation import segment
    from motiwlib.tracking.tracker import track

    read = functools.partial(read_movie, pixel_size=task.pixel_size, frame_interval=task.frame_interval)
    if task.source.images:
        return track(read(task.source.path), read(task.source.images, channel=task.channel), model=task.model)
    movie = read(task.source.path, channel=task.channel)
    return track(movie, model=task.model) if is_label_movie(movie) else track(segment(movie), movie, model=task.model)
