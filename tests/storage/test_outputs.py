"""An output replaces or removes what it wrote, and nothing else."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import motiwlib as mw
from motiwlib.storage import Output, atomic_file

STORED = Path(__file__).parents[1] / "stored/1"


def write(folder, files, owner="test", **options):
    with Output(folder, owner, **options).replacing(files) as partial:
        for name, text in files.items():
            (partial / name).parent.mkdir(exist_ok=True)
            (partial / name).write_text(text)


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and ".motiw" not in file.parts)
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files}


STEPS = st.tuples(
    st.sampled_from(["user", "first", "second"]), st.sets(st.sampled_from(["a", "b", "in/c"]), min_size=1)
)


@given(st.lists(STEPS, max_size=8))
def test_any_history_ends_as_a_ledger_of_authors_says(steps):
    ledger = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, (author, names) in enumerate(steps):
            files = dict.fromkeys(names, f"{author} {number}")
            if author == "user":
                for file, text in files.items():
                    (folder / file).parent.mkdir(exist_ok=True)
                    (folder / file).write_text(text)
                ledger |= files
            elif all(ledger.get(file, author).startswith(author) for file in names):
                write(folder, files, author)
                ledger = {file: text for file, text in ledger.items() if not text.startswith(author)} | files
            else:
                with pytest.raises(mw.MotiwError, match="would be overwritten"):
                    write(folder, files, author)
            assert contents(folder) == ledger


def test_an_edit_shows_even_if_it_keeps_the_size_and_the_time(tmp_path):
    write(tmp_path, {"a": "ours"})
    status = (tmp_path / "a").stat()
    (tmp_path / "a").write_text("mine")
    os.utime(tmp_path / "a", ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(mw.MotiwError, match="has changed since"), Output(tmp_path, "test").replacing(["a"]):
        pytest.fail("The work began.")


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(mw.MotiwError, match="would be overwritten"), atomic_file(tmp_path / "a") as partial:
        partial.write_text("ours")
        (tmp_path / "a").write_text("mine")
    assert contents(tmp_path) == {"a": "mine"}


def test_a_failed_write_changes_nothing_and_leaves_nothing(tmp_path):
    write(tmp_path / "old", {"a": "old"})
    before = sorted(tmp_path.rglob("*"))
    for folder in ("old", "new/deeper"):
        with pytest.raises(OSError, match="full"), Output(tmp_path / folder, "test").replacing(["a"]) as partial:
            (partial / "a").write_text("new")
            raise OSError("disk full")
    assert (sorted(tmp_path.rglob("*")), contents(tmp_path)) == (before, {"old/a": "old"})


def test_an_input_is_not_removed_as_stale(tmp_path):
    write(tmp_path, {"a": "1", "b": "1"})
    write(tmp_path, {"b": "2"}, inputs=[tmp_path / "a"])
    assert contents(tmp_path) == {"a": "1", "b": "2"}


def test_a_copied_folder_can_be_written_to_again(tmp_path):
    write(tmp_path / "here", {"a": "1"})
    write(shutil.copytree(tmp_path / "here", tmp_path / "there", copy_function=shutil.copyfile), {"b": "2"})
    assert contents(tmp_path) == {"here/a": "1", "there/b": "2"}


def test_a_list_owns_nothing_outside_its_folder(tmp_path):
    write(tmp_path / "out", {"a": "same"})
    (tmp_path / "mine").write_text("same")
    listing = tmp_path / "out/.motiw/test.json"
    listing.write_text(json.dumps({"../mine": json.loads(listing.read_text())["a"]}))
    write(tmp_path / "out", {"b": "2"})
    assert (tmp_path / "mine").exists()


KILLED = """
import os, sys
from motiwlib.storage import Output
moves, replace = iter(range(int(sys.argv[2]))), os.replace
os.replace = lambda *paths: os._exit(9) if next(moves, None) is None else replace(*paths)
with Output(sys.argv[1], "test").replacing([]) as partial:
    for name in ("b", "c", "meta.json"):
        (partial / name).write_text("killed")
"""


@pytest.mark.parametrize("moves", [0, 2, 4])
def test_a_killed_write_never_looks_whole_and_can_be_repeated(tmp_path, moves):
    write(tmp_path, dict.fromkeys(["a", "b", "meta.json"], "old"))
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path, str(moves)]).returncode == 9
    left = contents(tmp_path)
    assert "meta.json" not in left or len(set(left.values())) == 1
    write(tmp_path, {"b": "new"})
    assert (contents(tmp_path), list(tmp_path.rglob(".partial*"))) == ({"b": "new"}, [])


def test_many_writers_share_a_folder_and_one_hidden_entry(tmp_path):
    def twice(name):
        for text in ("old", "new"):
            with atomic_file(tmp_path / name) as partial:
                partial.write_text(text)

    names = [f"{'long' * 50}{number}" for number in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(twice, names))
    assert contents(tmp_path) == dict.fromkeys(names, "new")
    assert {path.name for path in tmp_path.iterdir()} == {*names, ".motiw"}


def test_tracks_of_the_first_release_are_replaced_unless_resaved(tmp_path):
    tracks = mw.Tracks.load(STORED / "tracks")
    kept, resaved = (
        shutil.copytree(STORED / "tracks", tmp_path / name, copy_function=shutil.copyfile) for name in "ab"
    )
    tracks.save(kept, "parquet")
    assert {file.suffix for file in kept.glob("[!.]*")} == {".parquet", ".json"}
    tracks.spots.to_csv(resaved / "spots.csv", index=False)
    with pytest.raises(mw.MotiwError, match="spots.csv"):
        tracks.save(resaved)
