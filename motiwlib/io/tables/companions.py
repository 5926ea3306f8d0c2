"""The files that lie beside a table of spots and belong with it.

Each of a screen's thousands of files asks about the same folder, so a folder is searched once.
"""

import os
import time
from bisect import bisect
from collections.abc import Callable, Iterable, Set
from difflib import SequenceMatcher
from functools import cache, lru_cache
from os.path import commonprefix
from pathlib import Path

from motiwlib.errors import MotiwError
from motiwlib.io.files import is_hidden
from motiwlib.io.tables.columns import simplified
from motiwlib.io.tables.parse import header_names
from motiwlib.io.tables.sheets import Sheet, open_sheets

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".tab", ".xls", ".xlsx", ".xlsm", ".ods", ".parquet", ".gz", ".xz", ".bz2"}
_MOST_CANDIDATES = 5
# Some file systems keep times to two seconds, so a folder changed since may change again unnoticed.
_SETTLED_SECONDS = 2

HeaderTest = Callable[[Set[str]], bool]


class Lookalikes:
    """File names, sorted from the front and from the back to find those that start or end like another."""

    def __init__(self, names: Iterable[str]) -> None:
        self.forwards = sorted((_stem(name), name) for name in names)
        self.backwards = sorted((stem[::-1], name) for stem, name in self.forwards)

    def of(self, name: str) -> list[str]:
        """The few names that are most like this one, best first."""
        stem, near = _stem(name), set()
        for listed, key in ((self.forwards, stem), (self.backwards, stem[::-1])):
            at = bisect(listed, (key, ""))
            near |= {other for _, other in listed[max(at - _MOST_CANDIDATES, 0) : at + _MOST_CANDIDATES]}

        def likeness(other: str) -> tuple[int, float]:
            ends = len(commonprefix([stem, _stem(other)])) + len(commonprefix([stem[::-1], _stem(other)[::-1]]))
            return ends, SequenceMatcher(None, name, other).ratio()

        return sorted(sorted(near - {name}), key=likeness, reverse=True)[:_MOST_CANDIDATES]


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def files_beside(path: Path, wanted: Callable[[Path], bool]) -> list[Path]:
    """The `wanted` files of the same folder that are named most like this one."""
    folder = path.absolute().parent
    changed = folder.stat().st_mtime
    search = _search if abs(time.time() - changed) > _SETTLED_SECONDS else _search.__wrapped__
    return [path.with_name(name) for name in search(folder, changed, wanted).of(path.name)]


@lru_cache(maxsize=64)
def _search(folder: Path, changed: float, wanted: Callable[[Path], bool]) -> Lookalikes:
    with os.scandir(folder) as entries:
        names = [entry.name for entry in entries if entry.is_file() and not is_hidden(entry.name)]
    return Lookalikes(name for name in names if wanted(folder / name))


def sheets_beside(sheet: Sheet, workbook: list[Sheet], wanted: HeaderTest) -> list[Path | Sheet]:
    """The workbook's other sheets, then the folder's other files, whose simplified header is `wanted`."""
    own = [other for other in workbook if other is not sheet and wanted(simple_header(other))]
    return [*own, *files_beside(sheet.path, _with_header(wanted))]


@cache
def _with_header(wanted: HeaderTest) -> Callable[[Path], bool]:
    def test(path: Path) -> bool:
        try:
            return path.suffix.lower() in TABLE_SUFFIXES and wanted(simple_header(open_sheets(path, peek=True)[0]))
        except (MotiwError, OSError):
            return False

    return test


def opened(source: Path | Sheet) -> Sheet:
    return source if isinstance(source, Sheet) else open_sheets(source)[0]


def simple_header(sheet: Sheet, expect: Iterable[str] = ()) -> frozenset[str]:
    return frozenset(map(simplified, header_names(sheet, expect)))
