"""Find the tracks under a folder."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from motiwlib.errors import MotiwError
from motiwlib.files import is_hidden, natural
from motiwlib.io import imagej, trackmate
from motiwlib.io.ctc import TRACK_FILES
from motiwlib.io.geff import is_geff
from motiwlib.io.hdf5 import is_btrack, is_hdf5
from motiwlib.io.icy import with_track_column
from motiwlib.io.plate_grid import has_grid
from motiwlib.io.recognise import better_export, expected_names, has_positions, header_of, is_acetree, is_table
from motiwlib.storage import PathLike, stored_kind
from motiwlib.tables.companions import TABLE_SUFFIXES, Exports
from motiwlib.tables.headings import Columns, find_columns, simplified
from motiwlib.tables.parse import column_names, header_names, header_row
from motiwlib.tables.sheets import Sheet, open_sheets, read_bytes

# Reading the start of each of a screen's images would cost more than the rest of the search.
_PICTURES = {".tif", ".tiff", ".png", ".jpg", ".jpeg", ".nd2", ".czi", ".lif", ".ims", ".avi", ".mov", ".mp4", ".svg"}
# TrackMate's exports of one movie, from the fullest down.
_MODEL, _SPOTS, _SIMPLE, _OTHER = range(4)


def find_track_sources(folder: PathLike, columns: Columns = None) -> list[Path]:
    """The track files and track folders under a folder, in natural order.

    Layouts, results, a tool's other tables and second exports of one movie are left out. A table that cannot
    be read stays in, so that its error is reported.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise MotiwError(f"{folder} is not a folder. Check the path.")
    return sorted(sorted(_walk(folder, columns, set())), key=natural)


def holds_tracks(path: Path, columns: Columns) -> bool:
    """Whether a source that was found has positions, and is not just a table of unknown purpose."""
    sheets = _first_rows(path)
    return not sheets or any(has_positions(sheet, columns) for sheet in sheets)


def headings(path: Path, columns: Columns) -> list[str]:
    """The column names of all of a file's tables; none if it is no table."""
    names = [name for sheet in _first_rows(path) for name in column_names(sheet, expected_names(columns))]
    return list(dict.fromkeys(names))


def _first_rows(path: Path) -> list[Sheet]:
    try:
        sheets = [] if path.is_dir() or is_hdf5(path) else open_sheets(path, peek=True)
        return [with_track_column(sheet) for sheet in sheets if is_table(sheet)]
    except MotiwError:
        return []


def is_track_folder(folder: Path) -> bool:
    challenge = any((place / name).is_file() for place in (folder, folder / "TRA") for name in TRACK_FILES)
    return challenge or stored_kind(folder) == "tracks" or is_geff(folder) or (folder / "nuclei/t001-nuclei").is_file()


def _walk(folder: Path, columns: Columns, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    if is_track_folder(folder):
        yield folder
    elif not (stored_kind(folder) or (folder / ".zarray").exists()):
        kinds: dict[int, dict[Path, bytes]] = defaultdict(dict)
        for path in sorted(folder.iterdir()):
            if path.suffix.lower() in _PICTURES or is_hidden(path.name):
                continue
            if path.is_dir():
                yield from _walk(path, columns, seen)
            elif path.is_file() and (kind := _kind(path, columns)):
                kinds[kind[0]][path] = kind[1]
        for rank, files in kinds.items():
            fuller = Exports(path.name for better in range(rank) for path in kinds.get(better, ()))
            for path, mark in files.items():
                twins = fuller.of(path.name) if mark else []
                if not any(read_bytes(folder / twin).find(mark, 0) >= 0 for twin in twins):
                    yield path


def _kind(path: Path, columns: Columns) -> tuple[int, bytes] | None:
    """A file's rank, and for TrackMate's lesser exports a position to know it by. None if not tracks."""
    looks_tabular = path.suffix.lower() in TABLE_SUFFIXES - {".txt"}
    try:
        if is_hdf5(path):
            return (_OTHER, b"") if is_btrack(path) else None
        sheets = open_sheets(path, peek=True)
        if not is_table(sheets[0]):
            if simple := re.search(rb'<detection [^>]*?\bx="([^"]*)"', sheets[0].data):
                return _SIMPLE, _distinctive(simple[1])
            if b"<TrackMate" in sheets[0].data[:4096]:
                return _MODEL, b""
            return (_OTHER, b"") if imagej.is_mtrackj(sheets[0].data) else None
        if trackmate.is_spots(header_of(sheets[0])) and not sheets[0].is_parquet:
            return _SPOTS, _distinctive(_last_x(sheets[0]))
        if any(has_positions(sheet, columns) for sheet in sheets):
            return _OTHER, b""
        return (_OTHER, b"") if looks_tabular and not any(_is_companion(s, columns) for s in sheets) else None
    except MotiwError:
        return (_OTHER, b"") if looks_tabular or is_acetree(path) else None


def _last_x(sheet: Sheet) -> bytes:
    names = [simplified(name) for name in header_names(sheet)]
    rows = [row for row in sheet.top[header_row(sheet) :] if len(row) == len(names)]
    return rows[-1][names.index("positionx")].encode() if "positionx" in names else b""


def _distinctive(number: bytes) -> bytes:
    """Only a position with many different digits is sure not to occur in another movie."""
    return number if len(set(number.partition(b".")[2])) > 5 and len(number) > 13 else b""


def _is_companion(sheet: Sheet, columns: Columns) -> bool:
    header = header_of(sheet, columns)
    found = find_columns(
        header, ["condition", "gene", "role", "well", "file", "frame", "time"], columns, missing_ok=True
    )
    describes_wells = bool(found) and found.keys().isdisjoint({"frame", "time"})
    return bool(better_export(header)) or describes_wells or "npoints" in header or has_grid(sheet)
