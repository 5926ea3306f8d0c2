"""Tables as an Excel workbook in which text stays text."""

from collections.abc import Mapping

import pandas as pd
import xlsxwriter

from motiwlib.storage import PathLike, atomic_file

OPTIONS = {
    "strings_to_formulas": False,
    "strings_to_urls": False,
    "nan_inf_to_errors": True,
    "constant_memory": True,
}


def write_workbook(sheets: Mapping[str, pd.DataFrame], path: PathLike) -> None:
    with atomic_file(path) as partial, xlsxwriter.Workbook(partial, OPTIONS) as workbook:
        bold = workbook.add_format({"bold": True})
        for name, table in sheets.items():
            sheet = workbook.add_worksheet(name[:31])
            # Left to itself, xlsxwriter takes "{=...}" for an array formula whatever the options say.
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, len(table.columns), 16)
            sheet.write_row(0, 0, [str(column) for column in table.columns], bold)
            cells = table.astype(object).where(table.notna(), None)
            for row, values in enumerate(cells.itertuples(index=False, name=None), start=1):
                sheet.write_row(row, 0, values)
