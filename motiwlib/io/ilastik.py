"""The CSV-Table export of ilastik's tracking workflows."""

from collections.abc import Sequence, Set

import pandas as pd

from motiwlib.errors import MotiwError
from motiwlib.tables.headings import by_simple_name, first_present

_CENTRES = ("centeroftheobject", "objectcenter", "regioncenter")
_NAMES: dict[str, Sequence[str]] = {
    "frame": ("frame", "timestep"),
    "track_id": ("trackid", "trackid1"),
    "label": ("labelimageid", "labelimageoid"),
}


def is_table(header: Set[str]) -> bool:
    return not header.isdisjoint(_NAMES["label"])


def column_names(table: pd.DataFrame) -> dict[str, str]:
    """Where ilastik differs from the usual names. Its axes 0, 1 and 2 are x, y and z."""
    named = by_simple_name(table)
    centre = next((name for name in _CENTRES if f"{name}0" in named), None)
    if centre is None and "x" not in named:
        raise MotiwError("There are no positions. In ilastik, export the CSV-Table with the object centres.")
    return first_present(table, _NAMES | {axis: [f"{centre}{index}"] for index, axis in enumerate("xyz")})
