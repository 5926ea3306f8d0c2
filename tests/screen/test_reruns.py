"""What makes a screen track anew, and what does not."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import motiwlib as mw
from motiwlib.screen import folder as screen_folder
from motiwlib.screen.location import data_location, stored_location
from motiwlib.screen.version import code_version

SOURCES = {
    "__init__.py": "",
    "task.py": '"""A task."""\ndef run():\n    from toy.deep.model import weight\n    return weight + 1\n',
    "deep/__init__.py": "from . import helper\n",
    "deep/helper.py": "LIMIT = 1\n",
    "deep/model.py": "weight = 1\n",
    "deep/tables/weights.npz": "1",
    "plots/__init__.py": "colour = 1\n",
}


@pytest.mark.parametrize(
    ("file", "old", "new", "matters"),
    [
        ("task.py", "A task.", "Reworded.", False),
        ("task.py", "def run():\n", '\n\ndef run():  # Why.\n    """Newly documented."""\n', False),
        ("plots/__init__.py", "1", "2", False),
        ("task.py", "+ 1", "+ 2", True),
        ("deep/model.py", "1", "2", True),
        ("deep/helper.py", "1", "2", True),
        ("deep/tables/weights.npz", "1", "2", True),
    ],
)
def test_the_version_follows_the_code_and_models_within_reach(tmp_path, file, old, new, matters):
    for copy, sources in {"a": SOURCES, "b": SOURCES | {file: SOURCES[file].replace(old, new)}}.items():
        for name, text in sources.items():
            (tmp_path / copy / "toy" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / copy / "toy" / name).write_text(text)
    assert (code_version("toy.task", tmp_path / "a/toy") != code_version("toy.task", tmp_path / "b/toy")) == matters


def test_unchanged_code_is_parsed_once(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path)
    first = code_version.__wrapped__("motiwlib.wells")
    monkeypatch.delattr("motiwlib.screen.version._fingerprint")
    assert code_version.__wrapped__("motiwlib.wells") == first


@pytest.fixture
def run(tmp_path):
    """Screens four movies of masks, in which nine squares drift at their own speeds."""
    for number in range(4):
        masks = np.zeros((12, 120, 150), np.uint8)
        for frame, cell in np.ndindex(12, 9):
            y, x = 10 + 40 * (cell // 3), 5 + 45 * (cell % 3) + round(frame * (1 + number + cell) / 6)
            masks[frame, y : y + 9, x : x + 9] = cell + 1
        mw.write_movie(masks, tmp_path / f"data/A{number + 1}.tif")
    layout = pd.DataFrame({"well": ["A1", "A2", "A3", "A4"], "condition": list("aabb")})
    return lambda: mw.run_screen(tmp_path / "data", layout, control="a", out=tmp_path / "out", workers=1)


def test_chmod_retracks_nothing_and_a_swap_under_the_same_stamps_does(run, tmp_path):
    slow, fast = tmp_path / "data/A1.tif", tmp_path / "data/A4.tif"
    size = max(slow.stat().st_size, fast.stat().st_size)
    for file in (slow, fast):
        os.truncate(file, size)
    run()
    slow.chmod(0o600)
    assert run().about["reused"] == 4
    status = slow.stat()
    shutil.copyfile(fast, slow)
    os.utime(slow, ns=(status.st_atime_ns, status.st_mtime_ns))
    results = run()
    speeds = results.features.groupby("well")["mean_speed"].mean()
    assert (results.about["reused"], speeds["A01"]) == (3, speeds["A04"])


def test_a_result_that_shows_late_is_waited_for(run, tmp_path, monkeypatch):
    """As on NFS, a folder that was once not found stays so for the next few looks."""
    exists, misses = Path.exists, {}

    def remembering(path):
        if path.parent.parent != tmp_path / "out/tracks":
            return exists(path)
        misses[path] = misses.get(path, 0) + 1
        return misses[path] > 5 and exists(path)

    monkeypatch.setattr(Path, "exists", remembering)
    assert run().movies["kept"].tolist() == [9] * 4


def test_a_result_that_never_shows_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr(screen_folder, "ARRIVAL_SECONDS", 0.1)
    with pytest.raises(mw.MotiwError, match="share this file system"):
        screen_folder.wait_for(tmp_path / "tracks/00/absent")


def test_results_find_their_data_without_naming_its_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for data in (tmp_path / "near/movies", Path(tmp_path.anchor, "microscope/alice/movies")):
        stored = stored_location(tmp_path / "out", data)
        assert ("alice" in stored, tmp_path.name in stored, Path(stored).name) == (False, False, "movies")
        assert data_location(tmp_path / "out", stored) == data
