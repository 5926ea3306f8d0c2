"""Numbers as spreadsheets and people write them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from motiwlib.arrays import Floats
from motiwlib.errors import MotiwError

MISSING = (
    *("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "-nan", "None", "none", "null", "NULL", "<NA>"),
    *("-", "--", "–", "—", "?", ".", "ND", "nd", "n.d.", "n.a.", "missing"),
    *("#N/A", "#NV", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?"),
)
NUMBER = re.compile(r"[-+−]?(?:\d[\d.,' \u00a0\u202f]*|[.,]\d+)(?:[eE][-+]?\d+)?")
# Such as 1,234 or 1.234, whose mark may be a decimal mark or may group thousands.
_EITHER = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"
_DECIMAL = {
    mark: re.compile(rf"(?!{_EITHER}$)[-+−]?[\d{other}' \u00a0\u202f]*[{mark}]\d+(?:[eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that most of these cells prove, if any does."""
    marked = [cell for cell in cells if not cell.isdecimal()]
    if "," not in "".join(marked):
        return "." if any(map(_DECIMAL["."].fullmatch, marked)) else None
    proofs = {mark: sum(map(bool, map(pattern.fullmatch, marked))) for mark, pattern in _DECIMAL.items()}
    return max(proofs, key=proofs.__getitem__) if any(proofs.values()) else None


def fits_decimal_comma(columns: Iterable[Sequence[str]]) -> bool:
    """Whether columns that prove no mark look continental: 1,234 anywhere, or 1.234 beside 987."""
    return any(
        re.fullmatch(_EITHER, cell) and ("," in cell or any(len(c) == 3 and c.isdecimal() for c in column))
        for column in columns
        for cell in column
    )


def parse_numbers(column: pd.Series, usual_mark: str | None = None) -> tuple[Floats, pd.Series]:
    """A column of text as numbers, and the distinct cells that are neither a number nor missing.

    The column's own cells settle its decimal mark where they can. Otherwise `usual_mark` does.
    """
    codes, distinct = pd.factorize(column)
    cells = pd.Series(distinct, dtype=object).astype(str).str.strip()
    mark = decimal_mark(cells[:2000]) or usual_mark
    clean = cells.str.replace("−", "-").str.replace("[' \u00a0\u202f](?=\\d{3})|^'", "", regex=True)
    clean = clean.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", regex=True)
    if mark is not None:
        other = "," if mark == "." else "."
        grouped = clean.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+(?:[{mark}]\d*)?")
        clean = clean.mask(grouped, clean.str.replace(other, ""))
    undecided = clean.str.fullmatch(_EITHER) & (mark is None) & clean.str.contains(",")
    clean = clean.mask(undecided).str.replace(",", ".")
    readable = pd.to_numeric(clean, errors="coerce").notna()
    values = np.append(clean.where(readable).astype(np.float64), np.nan)
    return values[codes], cells[~readable & ~cells.isin(MISSING)]


def numbers(column: pd.Series) -> Floats:
    """A column that must hold numbers. Missing values are NaN."""
    if pd.api.types.is_numeric_dtype(column.dtype):
        return column.to_numpy(np.float64)
    values, unread = parse_numbers(column)
    if len(unread):
        cell = unread.iloc[0]
        row = int(np.argmax(column.astype(str).str.strip() == cell)) + 1
        problem = (
            "where the comma may be a decimal mark or may group thousands. Save the table with decimal points"
            if re.fullmatch(_EITHER, cell)
            else "which is not a number. Correct it or empty the cell"
        )
        raise MotiwError(f"Row {row:,} of the column {column.name!r} holds {cell[:60]!r}, {problem}.")
    return values
