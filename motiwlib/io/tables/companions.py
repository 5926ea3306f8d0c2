"""The files that lie beside a table of spots and belong with it."""

from collections.abc import Callable
from difflib import SequenceMatcher
from functools import lru_cache
from os.path import commonprefix
from pathlib import Path

from motiwlib.errors import MotiwError
from motiwlib.io.tables.columns import simplified
from motiwlib.io.tables.parse import header_names
from motiwlib.io.tables.sheets import Sheet, open_sheets

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".tab", ".xls", ".xlsx", ".xlsm", ".ods", ".parquet", ".gz", ".xz", ".bz2"}
_MOST_CANDIDATES = 5


def is_hidden(path: Path) -> bool:
    """Dot files, Office's lock files and the folders that archivers leave."""
    return path.name.startswith((".", "~$")) or path.name == "__MACOSX"


def by_likeness(path: Path, others: list[Path]) -> list[Path]:
    """The few of `others` whose names are most like that of `path`, best first."""

    def shared_ends(other: Path) -> int:
        names = [path.stem, other.stem]
        return len(commonprefix(names)) + len(commonprefix([name[::-1] for name in names]))

    near = sorted(sorted(others), key=shared_ends, reverse=True)[: 4 * _MOST_CANDIDATES]
    near.sort(
        key=lambda other: (shared_ends(other), SequenceMatcher(None, path.name, other.name).ratio()), reverse=True
    )
    return near[:_MOST_CANDIDATES]


def files_beside(path: Path, suffixes: set[str]) -> list[Path]:
    return [
        other
        for other in path.parent.iterdir()
        if other.suffix.lower() in suffixes and other.name != path.name and not is_hidden(other) and other.is_file()
    ]


def sheets_beside(sheet: Sheet, workbook: list[Sheet], wanted: Callable[[frozenset[str]], bool]) -> list[Path | Sheet]:
    """The workbook's other sheets, then the folder's other files, whose simplified header is `wanted`."""
    own = [other for other in workbook if other is not sheet and wanted(simple_header(other))]
    files = [
        other
        for other in files_beside(sheet.path, TABLE_SUFFIXES)
        if wanted(_header_of(other, other.stat().st_mtime_ns, other.stat().st_size))
    ]
    return [*own, *by_likeness(sheet.path, files)]


def opened(source: Path | Sheet) -> Sheet:
    return source if isinstance(source, Sheet) else open_sheets(source)[0]


def simple_header(sheet: Sheet, expect: tuple[str, ...] = ()) -> frozenset[str]:
    return frozenset(map(simplified, header_names(sheet, expect)))


@lru_cache(maxsize=8192)
def _header_of(path: Path, modified: int, size: int) -> frozenset[str]:
    """Remembered, because each of a folder's files looks at all the others."""
    try:
        return simple_header(open_sheets(path, peek=True)[0])
    except (MotiwError, OSError):
        return frozenset()
