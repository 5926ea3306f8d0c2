import numpy as np
import pandas as pd
import pytest

from motiwlib import Tracks


@pytest.fixture
def file(tmp_path):
    """Write text or bytes to a file in a fresh folder."""

    def write(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture
def workbook(tmp_path):
    """Write sheets, given as lists of rows, with openpyxl."""
    import openpyxl

    def write(sheets, name="book.xlsx", merge=()):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
            for cells in merge:
                sheet.merge_cells(cells)
        book.save(tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture(params=[2, 3], ids=["2D", "3D"])
def family(request):
    """A division, a three-way division, a merge and a gap, in µm and minutes."""
    paths = {
        "<b>": ([0, 1, 2], 20, []),
        "007": ([3, 4, 5], 14, ["<b>"]),
        "=1+1": ([3, 5], 26, ["<b>"]),
        "NA": ([0, 1], 60, []),
        "1e3": ([2, 3], 52, ["NA"]),
        "SEPT2": ([2, 3], 60, ["NA"]),
        "+FGF2": ([2, 3, 4], 68, ["NA"]),
        "µ": ([4, 5], 56, ["1e3", "SEPT2"]),
    }
    rows = [(name, t, 10.0 + 4 * t, y, 2.0 * t) for name, (frames, y, _) in paths.items() for t in frames]
    spots = pd.DataFrame(rows, columns=["name", "frame", "x", "y", "z"]).assign(radius=2.0)
    where = spots.groupby("name").indices
    links = [pair for at in where.values() for pair in zip(at, at[1:], strict=False)]
    links += [(where[mother][-1], where[name][0]) for name, (*_, mothers) in paths.items() for mother in mothers]
    spots = spots if request.param == 3 else spots.drop(columns="z")
    return Tracks.from_links(spots, pd.DataFrame(links, columns=["source", "target"])).calibrated(0.5, 7.5, 2)


@pytest.fixture
def edges():
    """Each link as the frame and position of both its ends, which no renumbering changes."""

    def describe(tracks):
        points = np.column_stack([tracks.spots["frame"], tracks.positions()]).round(4)
        return sorted((*points[a], *points[b]) for a, b in zip(*tracks.link_rows(), strict=True))

    return describe
