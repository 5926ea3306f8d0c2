"""Tracks in HDF5 files: btrack's own, and CellH5."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from motiwlib.errors import MotiwError, import_extra
from motiwlib.files import decoding
from motiwlib.spots.reading import Reading
from motiwlib.tables.sheets import size_limit
from motiwlib.tracks import Tracks

DUMMIES = "left out {} dummy point[s], which btrack predicted but did not see"


def is_hdf5(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x89HDF"


def is_btrack(path: Path) -> bool:
    with _opened(path) as file:
        return "tracks" in file and "objects" in file


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with decoding(path), import_extra("h5py", "formats").File(path, "r", locking=False) as file:
        yield file


def read_hdf5(path: Path) -> Tracks:
    """Each of btrack's object types is a movie, since its ids start again for each."""
    if not is_btrack(path):
        from motiwlib.io.movie_cellh5 import read_cellh5_tracks

        return read_cellh5_tracks(path)
    with _opened(path) as file:
        names = {kind: f"{path.stem}_{kind}" if len(file["tracks"]) > 1 else path.stem for kind in file["tracks"]}
        found = [_btrack(file, kind, name, size_limit(path.stat().st_size)) for kind, name in names.items()]
    return Tracks.concat([Tracks.from_reading(reading) for reading in found])


def _btrack(file: Any, kind: str, name: str, most_bytes: int) -> Reading:
    group = file["tracks"][kind]
    if "f_expr" in group.attrs:
        raise MotiwError("These tracks refer to a filtered list of objects. Export them from btrack as CSV.")
    stored = [file["objects"][kind]["coords"], group["tracks"], group["map"], group["LBEPR"]]
    if sum(array.nbytes for array in stored) > most_bytes:
        raise MotiwError("The file declares far more objects than it can hold. Export it again.")
    coordinates, objects, spans, lineage = (array[:] for array in stored)
    track = np.searchsorted(spans[:, 1], np.arange(len(objects)), "right")
    seen = objects >= 0
    values = [*coordinates[objects[seen], :4].T, lineage[track[seen], 0], lineage[track[seen], 3]]
    names = ("frame", "x", "y", "z", "track_id", "parent")
    reading = Reading({n: pd.Series(v, name=n) for n, v in zip(names, values, strict=True)}, name, first_frame=0)
    reading.report(int((~seen).sum()), DUMMIES)
    return reading
