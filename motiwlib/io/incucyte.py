"""The plate map of an Incucyte: XML with the compounds, cell types and growth conditions of each well."""

import re
from xml.etree import ElementTree

import pandas as pd

from motiwlib.errors import MotiwError
from motiwlib.tables.sheets import Content
from motiwlib.wells import well_name

# For wells that hold cells and no compound.
NO_COMPOUND = "untreated"
_VARIABLES = {"Compound": "condition", "CellType": "cell type", "GrowthCondition": "growth condition"}


def read_plate_map(data: Content) -> pd.DataFrame:
    """One row for each well that holds anything. Without compounds, what differs between wells is the condition."""
    if re.search(rb"<!DOCTYPE", data):
        raise MotiwError("The XML declares a document type or entities, which a plate map never does. Save it again.")
    try:
        root = ElementTree.fromstring(data[:].lstrip(), ElementTree.XMLParser(encoding="utf-8"))
        table = pd.DataFrame([_contents(well) for well in root.iterfind(".//{*}well[{*}items]")], dtype="str")
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise MotiwError(f"The plate map is cut short or damaged ({error}). Save it again.") from error
    if len(table.columns) < 2:
        raise MotiwError("This XML is no Incucyte plate map with filled wells. Give a table of wells and conditions.")
    table = table.dropna(how="all", subset=table.columns[1:]).reset_index(drop=True)
    if "condition" in table:
        return table.fillna({"condition": NO_COMPOUND})
    varied = [name for name in table.columns[1:] if table[name].nunique(dropna=False) > 1] or table.columns[1:]
    return table.assign(condition=table[varied].fillna("").agg(" ".join, axis=1).str.strip())


def _contents(well: ElementTree.Element) -> dict[str, str]:
    row = {"well": well_name(int(well.attrib["row"]), int(well.attrib["col"]))}
    for kind, variable in _VARIABLES.items():
        items = sorted(map(_name_and_dose, well.iterfind(f".//{{*}}wellItem[@type='{kind}']")))
        if len(items) == 1 and items[0][1]:
            row[variable], row["dose"] = items[0]
        elif items:
            # A mixture has no one dose, so each of its doses is part of its name.
            row[variable] = " + ".join(" ".join(item).strip() for item in items)
    return row


def _name_and_dose(item: ElementTree.Element) -> tuple[str, str]:
    about = next(item.iterfind("{*}referenceItem"), item)
    dose = f"{item.get('concentration', '')} {item.get('concentrationUnits', '')}".strip()
    has_dose = item.get("type") == "Compound" and item.get("concentration")
    return about.get("displayName") or about.attrib["description"], dose if has_dose else ""
