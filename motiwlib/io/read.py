"""Read tracks or detections from any file or folder that MotIW knows."""

from pathlib import Path
from typing import Any

import pandas as pd

from motiwlib.errors import MotiwError
from motiwlib.io.ctc import TRACK_FILES, is_ctc, read_ctc
from motiwlib.io.files import file_stem, naming
from motiwlib.io.geff import is_geff, read_geff
from motiwlib.io.hdf5 import is_hdf5, read_hdf5
from motiwlib.io.plain import require_ids
from motiwlib.io.recognise import is_acetree, is_epic, readings
from motiwlib.io.sources import find_track_sources
from motiwlib.io.spots.assemble import assemble, calibrate, detections
from motiwlib.io.tables.columns import Columns
from motiwlib.io.tables.sheets import open_sheets
from motiwlib.storage import PathLike, stored_kind
from motiwlib.tracks import Tracks

__all__ = ["find_track_sources", "read_spots", "read_tracks"]


def read_tracks(
    path: PathLike,
    *,
    columns: Columns = None,
    pixel_size: float | None = None,
    frame_interval: float | None = None,
    missing_ok: bool = False,
) -> Tracks:
    """Read tracks, knowing the format by its content. `summary()` says what was read and what was repaired.

    `pixel_size` (µm) applies to positions that the file leaves in pixels, and `frame_interval` is in minutes.
    `columns` maps our names to a table's; with `missing_ok` it may name columns that only the layout has. A
    folder of track files is read as one object, with movies named by their paths.
    """
    path = _whole(Path(path))
    with naming(path):
        if (stored := _read_stored(path)) is not None:
            return calibrate(stored, pixel_size, frame_interval)
        if is_acetree(path):
            from motiwlib.io.acetree import read_acetree

            return read_acetree(path, pixel_size=pixel_size, frame_interval=frame_interval)
        if path.is_dir():
            options = {"pixel_size": pixel_size, "frame_interval": frame_interval, "missing_ok": missing_ok}
            return _read_folder(path, columns, options)
        sheets = open_sheets(path)
        if not columns and is_epic(sheets[0]):
            from motiwlib.io.epic import read_epic

            return read_epic(path, pixel_size=pixel_size, frame_interval=frame_interval)
        parts = {}
        for reading in readings(sheets, columns, missing_ok):
            require_ids(reading)
            parts[reading.name] = assemble(reading, pixel_size, frame_interval)
        return _joined(parts)


def read_spots(path: PathLike, *, columns: Columns = None) -> pd.DataFrame:
    """Read detections to be linked, ignoring any links or track ids they have.

    The columns are `movie_id`, `frame` (from 0), `x`, `y`, `z` if 3D, and the table's other numeric columns.
    `attrs` holds `space_unit` ("µm" or "px"), `frame_interval` (minutes or None) and `notes`.
    """
    path = _whole(Path(path))
    with naming(path):
        linked = not path.is_file() or path.name in TRACK_FILES or is_hdf5(path) or is_acetree(path)
        if not (linked or is_epic((sheets := open_sheets(path))[0])):
            first, *others = readings(sheets, columns, False, untracked=True)
            if others:
                raise MotiwError("Several sheets hold positions. Save each movie's as a file of its own.")
            return detections(first)
    tracks = read_tracks(path, columns=columns)
    spots = tracks.spots.drop(columns=["spot_id", "track_id", "source_id", "name"], errors="ignore")
    spots = spots.sort_values(["movie_id", "frame", "x"], ignore_index=True)
    interval = float(tracks.movies["frame_interval"].iloc[0]) if tracks.time_unit == "min" else None
    spots.attrs = {"space_unit": tracks.space_unit, "frame_interval": interval, "notes": list(tracks.notes)}
    return spots


def _whole(path: Path) -> Path:
    """The spots of a MotIW folder stand for the folder, which has their links and units."""
    return path.parent if path.stem == "spots" and stored_kind(path.parent) == "tracks" else path


def _read_stored(path: Path) -> Tracks | None:
    """The formats that have no columns to name; None for any other."""
    if path.is_file() and path.name not in TRACK_FILES:
        return read_hdf5(path) if is_hdf5(path) else None
    if stored_kind(path) == "tracks":
        return Tracks.load(path)
    if is_ctc(path):
        return read_ctc(path)
    return assemble(read_geff(path, file_stem(path))) if is_geff(path) else None


def _read_folder(path: Path, columns: Columns, options: dict[str, Any]) -> Tracks:
    sources = find_track_sources(path, columns)
    if not sources:
        raise MotiwError(f"{path} holds no tracks. For movies or masks, run: motiw track")
    names = [source.relative_to(path).with_name(file_stem(source)).as_posix() for source in sources]
    if len(set(names)) < len(names):
        names = [source.relative_to(path).as_posix() for source in sources]
    parts = (read_tracks(source, columns=columns, **options) for source in sources)
    return _joined(dict(zip(names, parts, strict=True)), rename=True)


def _joined(parts: dict[str, Tracks], *, rename: bool = False) -> Tracks:
    """One object. Movies take the name of their part when asked to, or when their own names clash."""
    if len(parts) == 1:
        return next(iter(parts.values()))
    ids = [movie for part in parts.values() for movie in part.movies["movie_id"]]
    if rename or len(set(ids)) < len(ids):
        ids = [
            name if len(part.movies) == 1 else f"{name}/{movie}"
            for name, part in parts.items()
            for movie in part.movies["movie_id"]
        ]
    return Tracks.concat(list(parts.values()), ids)
