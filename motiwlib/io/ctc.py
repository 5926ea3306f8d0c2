"""The Cell Tracking Challenge layout: label images, and a line `label first last parent` per track."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from motiwlib.errors import MotiwError, listing
from motiwlib.files import in_file
from motiwlib.imaging.filming import as_filmed
from motiwlib.movie import Movie
from motiwlib.spots.plain import require_ids, table_reading
from motiwlib.spots.reading import Reading
from motiwlib.spots.timing import whole_frames
from motiwlib.storage import PathLike
from motiwlib.tables.numbers import numbers
from motiwlib.tables.parse import read_table
from motiwlib.tracks import Tracks

TRACK_FILES = ("man_track.txt", "res_track.txt")
MAX_FRAME_FILES = 100_000
_MASK = re.compile(r"(man_track|mask)(\d+)(\.tiff?)", re.IGNORECASE)


def is_ctc(path: PathLike) -> bool:
    return _track_file(Path(path)) is not None


def read_ctc(path: PathLike) -> Tracks:
    """Read a folder such as `01_RES`, `01_GT` or `01_GT/TRA`, or the truth beside the sequence `01`.

    A spot is the centre of a label, whose value it keeps as `label`. A folder with no images may give the
    positions in a `spots.csv` with the columns frame, x, y and track.
    """
    path = Path(path)
    with in_file(path):
        file = _required_track_file(path)
        label, first, last, parent = _lineage(file)
        folder = file.absolute().parent
        name = folder.parent.name if folder.name == "TRA" else folder.name
        masks = ctc_masks(path)
        reading = _from_table(folder, name) if masks is None else _from_masks(masks, name, _mask_files(folder)[0][0])
        seen = pd.unique(reading.columns["track_id"])
        if len(unlisted := np.setdiff1d(seen, label)):
            raise MotiwError(f"{file} lacks the tracks {listing(unlisted, 3)}, so it is cut short. Copy it again.")
        reading.report(len(np.setdiff1d(label, seen)), f"{{}} track[s] of {file.name} had no object")
        if last.max() > (final := reading.columns["frame"].max()):
            reading.notes.append(f"{name}: {file.name} runs to frame {last.max()}, but the objects end at {final}.")
        reading.families = label[parent > 0], parent[parent > 0]
        tracks = Tracks.from_reading(reading)
    return tracks if masks is None else as_filmed(tracks, masks)


def ctc_masks(path: PathLike) -> Movie | None:
    """The label images of a folder that `read_ctc` reads, if it has any."""
    folder = _required_track_file(Path(path)).parent
    files = _mask_files(folder)
    if not files:
        return None
    from motiwlib.io.movie import read_movie

    return read_movie(folder / _MASK.sub(r"\1*\3", files[0][1]))


def _track_file(path: Path) -> Path | None:
    if path.name in TRACK_FILES:
        return path
    folders = (path, path / "TRA", path.parent / f"{path.name}_GT" / "TRA")
    return next((folder / name for folder in folders for name in TRACK_FILES if (folder / name).is_file()), None)


def _required_track_file(path: Path) -> Path:
    if file := _track_file(path):
        return file
    raise MotiwError(f"{path} holds neither {' nor '.join(TRACK_FILES)}. Name a folder such as 01_GT or 01_RES.")


def _mask_files(folder: Path) -> list[tuple[int, str]]:
    return sorted((int(match[2]), file.name) for file in folder.iterdir() if (match := _MASK.fullmatch(file.name)))


def _lineage(file: Path) -> list[np.ndarray]:
    table = read_table(file)
    if table.shape[1] != 4 or table.empty or table.isna().any(axis=None):
        raise MotiwError(f"Each line of {file} must hold a label, two frames and a parent. Copy it again.")
    label, first, last, parent = (numbers(table[name]) for name in table)
    return [label.astype(np.int64), whole_frames(first), whole_frames(last), parent.astype(np.int64)]


def _from_masks(masks: Movie, name: str, first_frame: int) -> Reading:
    from motiwlib.imaging.objects import measure_objects

    objects = measure_objects(masks, features=["area"])
    objects = objects.assign(frame=objects["frame"] + first_frame, label=objects["label"].astype(np.int64))
    shape = ("n_frames", "depth", "height", "width") if masks.ndim == 4 else ("n_frames", "height", "width")
    columns = {**dict(objects.drop(columns="area").items()), "track_id": objects["label"]}
    return Reading(columns, name, first_frame=0, movie=dict(zip(shape, masks.shape, strict=True)), keep_z=True)


def _from_table(folder: Path, name: str) -> Reading:
    if not (folder / "spots.csv").is_file():
        raise MotiwError("There are no label images, such as man_track000.tif or mask000.tif. Copy them there.")
    reading = table_reading(read_table(folder / "spots.csv", expect=["frame", "x", "y"]), name)
    require_ids(reading)
    if "frame" not in reading.columns:
        reading.columns["frame"] = reading.columns.pop("time")
    reading.first_frame = 0
    return reading
