"""Layouts drawn as plates: one grid for each variable, stacked, side by side or on separate sheets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile, zip_longest

import pandas as pd

from motiwlib.errors import MotiwError, listing
from motiwlib.tables.headings import USUAL_NAMES, find_columns, simplified
from motiwlib.tables.sheets import Sheet
from motiwlib.wells import MAX_COLUMNS, MAX_ROWS, row_index, well_name

_MOST_ROWS = 100_000
_NUMBER = r"(\d{1,2}(?:[.,]\d+)?(?:e[-+]?\d\d?)?)"
_ROW = re.compile(rf"(?:row ?)?(?:(a[a-f]|[a-z])|{_NUMBER}):?", re.IGNORECASE | re.ASCII)
# R puts an X before a heading that is a number.
_COLUMN = re.compile(rf"(?:col(?:umn)?\.? ?|x)?{_NUMBER}", re.IGNORECASE | re.ASCII)
_PLATE = re.compile(r"plate(?![ _-]*(?:map|layout))[ _:#-]*(?:(?:id|name|barcode)\b[ :]*)?(\S+)", re.IGNORECASE)
_NO_NAME = re.compile(r"|rows?(col(umn)?s?)?|wells?|(plate)?(map|layout)?|(sheet|tabelle|feuil|hoja)\d*")
_NOTES = re.compile("note|comment|remark|legend|key|total|mean|average", re.IGNORECASE)
_VARIABLES = ("condition", "dose", "gene", "role", "replicate", "file", "field", "pixel_size", "frame_interval")


@dataclass
class _Grid:
    corner: str
    title: str
    sheet: str
    cells: dict[str, str]
    # What looks like part of the plate, but is in no numbered column or lettered row.
    stray: str | None


def read_grids(sheets: list[Sheet]) -> pd.DataFrame | None:
    """One row per well and one column per variable; None if there is no grid.

    A grid's corner, the line above it or its sheet names its variable or its plate. A grid that names no
    variable holds the condition.
    """
    grids = [grid for sheet in sheets if not sheet.is_parquet for grid in _grids(sheet)]
    if not grids:
        return None
    if stray := next((grid.stray for grid in grids if grid.stray), None):
        raise MotiwError(
            f"The plate grid has {stray}. Label its rows A, B... and its columns 1, 2..., and give each variable "
            "a grid of its own. Keep an empty column between a grid and any notes."
        )
    wells: dict[tuple[str, str], dict[str, str]] = {}
    seen, plate = set(), ""
    for grid, (variable, named_plate) in zip(grids, _meanings(grids), strict=True):
        plate = named_plate or plate
        if (plate, variable) in seen:
            raise MotiwError(
                f"Two grids both give the {variable}. In the top left corner of each, write its variable "
                "(condition, dose...) or its plate, as in 'plate P1'."
            )
        seen.add((plate, variable))
        for well, value in grid.cells.items():
            wells.setdefault((plate, well), {"plate": plate, "well": well})[variable] = value
    table = pd.DataFrame(list(wells.values()), dtype="str").replace("", None)
    return table.drop(columns="plate") if table["plate"].isna().all() else table


def has_grid(sheet: Sheet) -> bool:
    return not sheet.is_parquet and any(_grids(sheet))


def _meanings(grids: list[_Grid]) -> list[tuple[str, str]]:
    """The variable and the plate ("" if not named) of each grid."""
    known = {name for ours in _VARIABLES for name in USUAL_NAMES[ours]}
    several_sheets = len({grid.sheet for grid in grids}) > 1
    labels = [
        [text for text in (g.corner, g.title, g.sheet * several_sheets) if not _NO_NAME.fullmatch(simplified(text))]
        for g in grids
    ]
    any_known = any(simplified(text) in known for texts in labels for text in texts)
    meanings = []
    for grid, texts in zip(grids, labels, strict=True):
        variable = next((text for text in texts if simplified(text) in known), "")
        plates = [text for text in texts if _PLATE.fullmatch(text)]
        plate = _plate_name(plates[0]) if plates else ""
        others = [text for text in texts if text not in plates and text != variable]
        names_variable = others and (any_known or (others[0] == grid.corner and grid.corner.isalpha()))
        if not variable and names_variable and len(grids) > 1:
            variable = others.pop(0)
        if not plate and others and len(grids) > 1 and (others[-1] == grid.sheet or not any_known and not variable):
            plate = others[-1]
        meanings.append((variable or "condition", plate))
    return meanings


def _plate_name(text: str) -> str:
    """`Plate: P1` and `plate P1` name P1, while `Plate 1` and `plate_a` are names themselves."""
    match = _PLATE.fullmatch(text)
    return match[1] if match and (":" in text or (" " in text and not match[1].isdecimal())) else text


def _grids(sheet: Sheet) -> Iterator[_Grid]:
    turned = any([cell.upper() for cell in row[1:3]] == ["A", "B"] for row in sheet.top)
    if not turned and not any(_column_runs(["", *row]) for row in sheet.top):
        return
    rows = list(takewhile(lambda row: not _heads_long_table(row), filter(any, islice(sheet.rows(), _MOST_ROWS))))
    # R leaves out the corner cell.
    if len(rows) > 1 and rows[0][0] == "1" and rows[1][0] == "A" and len(rows[1]) == len(rows[0]) + 1:
        rows[0] = ["", *rows[0]]
    grids = list(_grids_in(rows, sheet.name or ""))
    if turned and not grids and len(rows) <= 2 * MAX_COLUMNS:
        grids = list(_grids_in([list(column) for column in zip_longest(*rows, fillvalue="")], sheet.name or ""))
    yield from grids


def _heads_long_table(row: list[str]) -> bool:
    """Below such a row, a dose and a replicate above a drug called A are no corner of a grid."""
    return len(found := find_columns(row, ["well", *_VARIABLES])) > 1 and "well" in found and not _column_runs(row)


def _grids_in(rows: list[list[str]], sheet: str) -> Iterator[_Grid]:
    taken: set[tuple[int, int]] = set()
    for index, row in enumerate(rows):
        for left, columns in _column_runs(row):
            body = [] if (index, left) in taken else _body(rows[index + 1 : index + 1 + MAX_ROWS], left)
            lettered = bool(body) and not body[0][1][0].isdecimal()
            # Numbers alone are weaker evidence than letters, since any table has rows of them.
            unbroken = columns[-1] - columns[0] + 1 == len(columns)
            numbered = len(body) > 1 and len(columns) > 2 and unbroken and not any(row[left + len(columns) :][:1])
            # Columns may be left out, but rising numbers are common too, so the first row must then be A or B.
            lettered = lettered and (unbroken or body[0][0] < 2)
            if not (lettered or numbered):
                continue
            above = rows[index - 1] if index and (index - 1, left) not in taken else []
            taken.update((index + 1 + line, left) for line in range(len(body)))
            cells = {
                well_name(number, column): line[place] if place < len(line) else ""
                for number, line in body
                for place, column in enumerate(columns, 1)
            }
            stray = _stray_column(row[left - 1 :], [line for _, line in body], len(columns))
            stray = stray or _stray_row(rows[index + 1 + len(body) :][: 2 * MAX_ROWS], left, len(columns))
            title = [cell for cell in above[left - 1 : left + len(columns)] if cell]
            title = [f"{title[0].rstrip(':')}: {title[1]}"] if len(title) == 2 else title
            yield _Grid(row[left - 1], title[0] if len(title) == 1 else "", sheet, cells, stray)


def _stray_column(header: list[str], body: list[list[str]], width: int) -> str | None:
    """Cells that go on past the last numbered column, other than the rows' labels written once more."""
    beyond = [line[width + 1] for line in body if any(line[width + 1 : width + 2]) and line[width + 1] != line[0]]
    heading = "".join(header[width + 1 : width + 2])
    if beyond and not _NOTES.search(heading):
        return (
            f"{beyond[0]!r} in a column headed {heading!r}" if heading else f"{beyond[0]!r} in a column with no number"
        )
    return None


def _stray_row(below: list[list[str]], left: int, width: int) -> str | None:
    """A row below the grid that would be part of it, but for a label that is missing or out of order."""
    lines = [row[left - 1 : left + width] for row in takewhile(lambda row: not _column_runs(row), below)]
    for label, *cells in filter(None, lines):
        filled = len(cells) - cells.count("")
        # A legend or a remark has fewer cells.
        if filled > 1 and (_row_number(label) is not None or (not label and 2 * filled > width)):
            return f"a row that is out of order or has no label ({listing(filter(None, [label, *cells]), 3)})"
    return None


def _column_runs(row: list[str]) -> list[tuple[int, list[int]]]:
    """Where this row counts upwards as a plate's columns do: the first place, and the columns from 0."""
    runs: list[tuple[int, list[int]]] = []
    for place, cell in enumerate(row[1:], 1):
        if (match := _COLUMN.fullmatch(cell)) and (column := _from_zero(match[1], MAX_COLUMNS)) is not None:
            if runs and runs[-1][0] + len(runs[-1][1]) == place and runs[-1][1][-1] < column:
                runs[-1][1].append(column)
            else:
                runs.append((place, [column]))
    return [(left, columns) for left, columns in runs if len(columns) > 1 and not _ROW.fullmatch(row[left - 1])]


def _body(rows: list[list[str]], left: int) -> list[tuple[int, list[str]]]:
    """The rows below a header for as long as their labels count upwards: each one's number, and its cells."""
    body: list[tuple[int, list[str]]] = []
    for row in rows:
        number = _row_number(row[left - 1]) if left <= len(row) else None
        if number is None or (body and number <= body[-1][0]):
            break
        body.append((number, row[left - 1 :]))
    return body


def _row_number(label: str) -> int | None:
    match = _ROW.fullmatch(label)
    return None if match is None else row_index(match[1]) if match[1] else _from_zero(match[2], MAX_ROWS)


def _from_zero(number: str, most: int) -> int | None:
    value = float(number.replace(",", "."))
    return int(value) - 1 if value.is_integer() and 1 <= value <= most else None
