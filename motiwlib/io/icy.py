"""Sheets with a block of rows for each track, under a title such as "track # 0", as Icy exports them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from motiwlib.tables.numbers import NUMBER
from motiwlib.tables.sheets import Sheet, as_csv

_TITLE = re.compile(r"(?:track|cell|particle|trajectory)(?: ?(?:#|no\.?|n°|id))?[ :_]*(\d+)", re.IGNORECASE)


def with_track_column(sheet: Sheet) -> Sheet:
    """The blocks as one table with a track id. Any other sheet is returned as it is."""
    if sheet.is_parquet or not any(_title(row) for row, n in zip(sheet.top, sheet.filled, strict=True) if 0 < n <= 2):
        return sheet
    rows = list(_rows(sheet))
    has_own_ids = rows and any(cell.lower().startswith("track") for cell in rows[0][1:])
    return replace(sheet, data=as_csv(rows)) if len(rows) > 1 and not has_own_ids else sheet


def _title(row: list[str]) -> str | None:
    match = _TITLE.fullmatch(" ".join(filter(None, row)))
    return match[1] if match else None


def _rows(sheet: Sheet) -> Iterator[list[str]]:
    track = header = None
    for row in filter(any, sheet.rows()):
        if (title := _title(row)) is not None:
            track = title
        elif header is None and not any(map(NUMBER.fullmatch, row)) and len(row) - row.count("") > 2:
            header = row
            yield ["track_id", *row]
        elif row != header and header is not None:
            yield [track or "", *row]
