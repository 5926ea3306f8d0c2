"""What a report holds when it is sent on, and after it is rendered again."""

import nbformat
import pandas as pd
import pytest

import motiwlib as mw
from motiwlib.display import without_folders

CELL = """
import warnings, pandas as pd, motiwlib as mw
page = mw.Page(out)
page.answer(f"Read {data}")
print(f"Opened {data}")
warnings.warn("few cells")
table = pd.DataFrame({"method": ["a"], "event": ["split"], "source": [data]})
page.save_table(table.set_index(["method", "event"]), name)
if name == "first":
    mw.simulate.screen(replicates=1, wells=10, tracks=5).save(page.out / "simulated")
"""


def test_a_report_keeps_its_warnings_and_keys_and_sheds_folders_and_old_files(tmp_path):
    private = tmp_path / "Alice's unpublished work"
    private.mkdir()
    parameters = nbformat.v4.new_code_cell('data = ""\nname = ""\nout = ""', metadata={"tags": ["parameters"]})
    nbformat.write(nbformat.v4.new_notebook(cells=[parameters, nbformat.v4.new_code_cell(CELL)]), private / "n.ipynb")
    (private / "p.yaml").write_text("notebook: n\n")
    for name in ("first", "second"):
        page = mw.render_report(private / "p.yaml", private / "out", data=private / "cells.csv", name=name)
    folder = private / "out/p"
    assert {file.name for file in folder.glob("[!.]*")} == {"p.ipynb", "second.csv", "second.xlsx"}
    assert pd.read_csv(folder / "second.csv").to_numpy().tolist() == [["a", "split", "cells.csv"]]
    for file in (page, folder / "p.ipynb"):
        text = file.read_text(encoding="utf-8")
        assert ("unpublished" in text, "UserWarning: few cells" in text, "Read cells.csv" in text) == (
            False,
            True,
            True,
        )


@pytest.mark.parametrize("text", ["+/-", "a / b", "µm/min", "Cre /+ and fl/fl", "https://doi.org/10.1/x", "</p>"])
def test_text_that_is_no_path_stays(text):
    assert without_folders(text) == text


def test_paths_are_cut_to_the_root_or_to_their_name(tmp_path):
    for folder in ("data/P 1", "else where"):
        (tmp_path / folder).mkdir(parents=True)
    text = f"['{tmp_path}/data/P 1/a.csv', '{tmp_path}/else where/b.csv'] in {tmp_path}/else where/"
    assert without_folders(text, tmp_path / "data") == "['P 1/a.csv', 'b.csv'] in else where/"


@pytest.mark.parametrize("folder", ["D:\\Alice B\\new\\", "\\\\lab\\share\\Alice\\", "/Users/alice/new/"])
def test_another_computers_folders_are_cut_without_a_look(folder, monkeypatch):
    looked_up = []
    monkeypatch.setattr("os.path.isdir", looked_up.append)
    assert without_folders(f"{folder}a.tif and {folder}b.tif: 2 µm/min") == "a.tif and b.tif: 2 µm/min"
    assert not any(path.startswith("\\") for path in looked_up)
