"""The CSV-Table export of ilastik's tracking workflows."""

from collections.abc import Set

import pandas as pd

from motiwlib.errors import MotiwError
from motiwlib.io.tables.columns import simplified

_CENTRES = ("centeroftheobject", "objectcenter", "regioncenter")
_NAMES = {
    "frame": ("frame", "timestep"),
    "track_id": ("trackid", "trackid1"),
    "label": ("labelimageid", "labelimageoid"),
}


def is_table(header: Set[str]) -> bool:
    return not header.isdisjoint(_NAMES["label"])


def column_names(table: pd.DataFrame) -> dict[str, str]:
    """Where ilastik differs from the usual names. Its axes 0, 1 and 2 are x, y and z."""
    named = {simplified(name): name for name in table}
    centre = next((name for name in _CENTRES if f"{name}0" in named), None)
    if centre is None and "x" not in named:
        raise MotiwError("There are no positions. In ilastik, export the CSV-Table with the object centres.")
    wanted = {**_NAMES, **{axis: (f"{centre}{index}",) for index, axis in enumerate("xyz")}}
    return {ours: named[name] for ours, names in wanted.items() for name in reversed(names) if name in named}
