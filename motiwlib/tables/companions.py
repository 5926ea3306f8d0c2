"""The files that lie beside a table of spots and may belong with it. Their readers check that they do.

Each of a screen's thousands of files asks about the same folder, so a folder is searched once.
"""

import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Set
from functools import cache, lru_cache
from pathlib import Path

from motiwlib.errors import MotiwError
from motiwlib.files import file_stem, is_hidden
from motiwlib.tables.headings import simplified
from motiwlib.tables.parse import header_names
from motiwlib.tables.sheets import Sheet, open_sheets

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".tab", ".xls", ".xlsx", ".xlsm", ".ods", ".parquet", ".gz", ".xz", ".bz2"}
# What tools add to a movie's name to say which of its exports a file is.
_EXPORT_WORDS = re.compile(
    r"spots?|edges?|links?|track(?:mate|ing|s)?|graph|statistics|export|table|results?|\b(?:all|in|from)\b|[\W_]"
)
# Up to so many files can each be tried, whatever their names.
_FEW = 5
# Some file systems keep times to two seconds, so a folder changed since may change again unnoticed.
_SETTLED_SECONDS = 2

HeaderTest = Callable[[Set[str]], bool]


def movie_name(file_name: str) -> str:
    """What is left of a name such as `A01_spots.csv` without its ending and the kind of export."""
    return _EXPORT_WORDS.sub("", file_stem(Path(file_name.casefold())))


class Exports:
    """File names by the movie that they name, and by their numbers."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = sorted(names)
        self._by_key = defaultdict(list)
        for name in self._names:
            for key in _keys(name):
                self._by_key[key].append(name)

    def of(self, name: str) -> list[str]:
        """The others that name the same movie, then those with the same numbers, and then all if they are few."""
        groups = [*(self._by_key.get(key, []) for key in _keys(name)), self._names]
        return [
            other
            for other in dict.fromkeys(n for group in groups if len(group) <= _FEW for n in group)
            if other != name
        ]


def _keys(name: str) -> tuple[object, object]:
    return movie_name(name), tuple(re.findall(r"\d+", file_stem(Path(name))))


def files_beside(path: Path, wanted: Callable[[Path], bool]) -> list[Path]:
    """The `wanted` files of the same folder that may be exports of the same movie."""
    folder = path.absolute().parent
    changed = folder.stat().st_mtime
    search = _search if abs(time.time() - changed) > _SETTLED_SECONDS else _search.__wrapped__
    return [path.with_name(name) for name in search(folder, changed, wanted).of(path.name)]


@lru_cache(maxsize=64)
def _search(folder: Path, changed: float, wanted: Callable[[Path], bool]) -> Exports:
    with os.scandir(folder) as entries:
        names = [entry.name for entry in entries if entry.is_file() and not is_hidden(entry.name)]
    return Exports(name for name in names if wanted(folder / name))


def sheets_beside(sheet: Sheet, workbook: list[Sheet], wanted: HeaderTest) -> list[Path | Sheet]:
    """The workbook's other sheets, then the folder's other files, whose simplified header is `wanted`."""
    own = [other for other in workbook if other is not sheet and wanted(simple_header(other))]
    return [*own, *files_beside(sheet.path, _with_header(wanted))]


def named_beside(sheet: Sheet, workbook: list[Sheet], prefix: str, table: str) -> Sheet | None:
    """For tools that name their tables: the sheet called `table`, or the file called `prefix` and then `table`."""
    for other in workbook:
        if other.name and simplified(other.name) == simplified(table):
            return other
    ending = sheet.path.name.removeprefix(file_stem(sheet.path))
    names = (prefix + spelling + ending for spelling in (table, table.replace("_", " "), table.lower()))
    path = next(filter(Path.is_file, map(sheet.path.with_name, names)), None)
    return None if path is None else opened(path)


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
