"""Tables of measurements with one row per cell, from MotIW or from any other tool."""

import pandas as pd

from motiwlib.errors import MotiwError, listing
from motiwlib.io.files import naming
from motiwlib.io.tables.columns import KEYS, Columns, rename_columns, simplified, usual_names
from motiwlib.io.tables.keys import tidy_keys
from motiwlib.io.tables.numbers import NUMBER, numbers
from motiwlib.io.tables.parse import as_table, choose_sheet, parse_sheet, without_categories
from motiwlib.io.tables.sheets import open_sheets
from motiwlib.storage import PathLike

_WANTED = (*KEYS, "row", "column", "track_id")


def read_features(
    features: PathLike | pd.DataFrame, *, columns: Columns = None, missing_ok: bool = False
) -> pd.DataFrame:
    """A per-cell table, from a file or a DataFrame. Keys take MotIW's names and are text; measurements are numbers.

    `columns` maps our names to the table's; with `missing_ok` it may name columns that only the layout has.
    """
    if isinstance(features, pd.DataFrame):
        return _standardised(as_table(features), columns, missing_ok)
    with naming(features):
        names = usual_names(_WANTED, columns)
        table = parse_sheet(choose_sheet(open_sheets(features), names), text=usual_names(KEYS, columns), expect=names)
        return _standardised(table, columns, missing_ok)


def _standardised(table: pd.DataFrame, columns: Columns, missing_ok: bool) -> pd.DataFrame:
    attrs = {name: value for name, value in table.attrs.items() if name != "units"}
    table = without_categories(tidy_keys(rename_columns(table, _WANTED, columns, missing_ok=missing_ok)))
    table = table.drop(columns=["Unnamed: 0", *(["row", "column"] if "well" in table else [])], errors="ignore")
    labels = usual_names([*KEYS, "track_id", "parent", "name"])
    for name in [name for name in table if simplified(name) not in labels and table[name].dtype == "str"]:
        # One mistyped cell must not quietly turn a measurement into text.
        if table[name].dropna()[:1000].map(NUMBER.fullmatch).notna().mean() > 0.5:
            table[name] = numbers(table[name])
    if table.empty or table.select_dtypes("number").empty:
        raise MotiwError(
            f"There are no measurements among the columns {listing(table.columns, 12)}. Give a table "
            "with one row per cell and numeric columns."
        )
    table.attrs = attrs
    return table
