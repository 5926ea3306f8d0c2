"""Names of plate positions."""

import re
from functools import lru_cache

# A 1536-well plate has the rows A to AF and 48 columns.
MAX_ROWS, MAX_COLUMNS = 32, 48
_LETTERED = re.compile(r"(?:well[ _-]?)?(a[a-f]|[a-z])[ _:/-]{0,3}(\d{1,3})", re.IGNORECASE | re.ASCII)
_NUMBERED = re.compile(r"r(\d{1,2})[ _-]?c(\d{1,2})", re.IGNORECASE | re.ASCII)


def row_index(letters: str) -> int:
    """A is 0, Z is 25 and AA is 26."""
    return 26 * (len(letters) - 1) + ord(letters[-1].upper()) - ord("A")


def well_name(row: int, column: int) -> str:
    """The `A01` name of a row and column counted from 0."""
    return f"{'A' * (row // 26)}{chr(ord('A') + row % 26)}{column + 1:02d}"


@lru_cache(maxsize=8192)
def well_position(name: str) -> tuple[int, int] | None:
    """Row and column from 0 of a name such as `A1`, `a01`, `A - 1` or `r01c01`; None for any other name."""
    name = str(name).strip()
    if match := _LETTERED.fullmatch(name):
        row = row_index(match[1])
    elif match := _NUMBERED.fullmatch(name):
        row = int(match[1]) - 1
    else:
        return None
    column = int(match[2]) - 1
    return (row, column) if 0 <= row < MAX_ROWS and 0 <= column < MAX_COLUMNS else None


def normalize_well(name: str) -> str:
    """Write a plate position as `A01`. Any other name is left as it is."""
    position = well_position(name)
    return well_name(*position) if position else name
