"""CellProfiler's object tables, as ExportToSpreadsheet writes them after TrackObjects."""

import re
from collections.abc import Set

import numpy as np
import pandas as pd

from motiwlib.errors import MotiwError
from motiwlib.io.spots.assemble import rows_of
from motiwlib.io.spots.reading import Reading
from motiwlib.io.tables.columns import KEYS, Columns, by_simple_name, find_columns, simplified, usual_names
from motiwlib.io.tables.companions import opened, sheets_beside
from motiwlib.io.tables.numbers import numbers
from motiwlib.io.tables.parse import parse_sheet
from motiwlib.io.tables.sheets import Sheet

HEADER = ("ImageNumber", "ObjectNumber")
_PARENT = re.compile(r"(.*)trackobjectsparentobjectnumber(\d*)")


def is_tracked_objects(header: Set[str]) -> bool:
    return any(map(_PARENT.fullmatch, header))


def is_other_table(header: Set[str]) -> bool:
    """The tables of images, of the experiment, of relationships and of objects that were not tracked."""
    return not is_tracked_objects(header) and (
        header == {"key", "value"} or not header.isdisjoint({"imagenumber", "firstimagenumber"})
    )


def _is_image_table(header: Set[str]) -> bool:
    return {"imagenumber", "groupnumber"} <= header and "objectnumber" not in header


def read_cellprofiler(
    table: pd.DataFrame, name: str, sheet: Sheet, workbook: list[Sheet], columns: Columns, missing_ok: bool
) -> Reading:
    """Chain objects by their parents' numbers. Labels are no guide, because daughters keep their mother's."""
    table = _with_image_metadata(table, sheet, workbook, columns)
    named = by_simple_name(table)
    objects, suffix = next(m.groups() for name in table if (m := _PARENT.fullmatch(simplified(name))))

    def find(*names: str) -> pd.Series | None:
        return next((table[named[key]] for name in names for key in (objects + name, name) if key in named), None)

    def tracked(measure: str) -> pd.Series | None:
        return find(f"trackobjects{measure}{suffix}")

    index = find("groupindex", "imagegroupindex", "groupind")
    image, number = find("imagenumber"), find("objectnumber", "numberobjectnumber")
    group = find("groupnumber", "imagegroupnumber")
    if number is None or (image is None and index is None):
        raise MotiwError("ImageNumber and ObjectNumber are needed to follow TrackObjects. Export them too.")
    groups = np.zeros(len(table)) if group is None else numbers(group)
    images, parents = numbers(index if image is None else image), numbers(tracked("parentobjectnumber"))
    before = tracked("parentimagenumber") if image is not None else None
    rows = rows_of(
        [groups, images - 1 if before is None else numbers(before), parents], [groups, images, numbers(number)]
    )
    has_parent = np.flatnonzero(parents > 0)

    found = find_columns(table.columns, [*KEYS, "row", "column", "x", "y", "z"], columns, missing_ok=missing_ok)
    # Metadata that CellProfiler could not extract is written as nan or None.
    found = {ours: theirs for ours, theirs in found.items() if not table[theirs].isin(["nan", "None"]).all()}
    reading = Reading({ours: table[theirs] for ours, theirs in found.items()}, name, table=table, first_frame=0)
    reading.links = rows[has_parent], has_parent
    for axis in {"x", "y", "z"} - (columns or {}).keys():
        reading.columns.pop(axis, None)
        if (position := find(f"locationcenter{axis}", f"areashapecenter{axis}")) is not None:
            reading.columns[axis] = position
    if not {"x", "y"} <= reading.columns.keys():
        _add_up_steps(reading, [tracked(f"trajectory{axis}") for axis in "xy"], np.where(parents > 0, rows, -1))
    if "file" not in (columns or {}):
        reading.columns.pop("file", None)
    movie = _movies(images, parents) if group is None else groups
    keys = [reading.columns[key] for key in KEYS if key in reading.columns]
    if pd.Series(movie).groupby(keys or np.zeros(len(movie)), dropna=False, observed=True).nunique().max() > 1:
        reading.columns["movie_id"] = name + "_" + pd.Series(movie).astype("Int64").astype("str")
    start = pd.Series(images).groupby(movie).transform("min")
    reading.columns["frame"] = images - start if index is None else pd.Series(numbers(index) - 1)
    reading.columns["label"] = number
    return reading


def _movies(images: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Image numbers run on from one movie to the next, which starts where no object has a parent."""
    continued = pd.Series(parents > 0).groupby(images).any()
    return np.maximum((~continued).cumsum(), 1).reindex(images).to_numpy()


def _add_up_steps(reading: Reading, steps: list[pd.Series | None], parent: np.ndarray) -> None:
    if steps[0] is None or steps[1] is None:
        raise MotiwError("There are no positions. In ExportToSpreadsheet, select Location_Center_X and _Y too.")
    total = np.where((parent >= 0)[:, None], np.column_stack([numbers(step) for step in steps]), 0)
    # Each round doubles the number of ancestors whose steps are included.
    for _ in range(len(parent).bit_length()):
        total = total + np.where((parent >= 0)[:, None], total[parent], 0)
        parent = np.where(parent >= 0, parent[parent], -1)
    reading.columns |= {"x": pd.Series(total[:, 0]), "y": pd.Series(total[:, 1])}
    reading.notes.append(
        "The table has steps but no positions, so every family starts at (0, 0). Motility is unaffected; for "
        "true positions, export Location_Center_X and _Y."
    )


def _with_image_metadata(table: pd.DataFrame, sheet: Sheet, workbook: list[Sheet], columns: Columns) -> pd.DataFrame:
    """Wells and groups are in the table of images, unless the user had them copied into that of objects."""
    image = by_simple_name(table).get("imagenumber")
    beside = sheets_beside(sheet, workbook, _is_image_table)
    # CellProfiler names the tables of one run PREFIX_Image and PREFIX_Objects.
    prefix = sheet.path.stem.rpartition("_")[0]
    ours = [opened(b) for b in beside if isinstance(b, Sheet) or b.stem.rpartition("_")[0] == prefix]
    if image is None or len(ours) != 1:
        return table
    images = parse_sheet(ours[0], text=usual_names(KEYS, columns), expect=HEADER)
    rows = rows_of([table[image]], [images[by_simple_name(images)["imagenumber"]]])
    added = [name for name in images if name.lower().startswith(("metadata_", "group_")) and name not in table]
    return table if (rows < 0).any() else table.join(images[added].take(rows).reset_index(drop=True))
