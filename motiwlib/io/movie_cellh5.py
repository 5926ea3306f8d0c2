"""The nuclei and links that CellCognition stores with a CellH5 movie."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from motiwlib.errors import MotiwError
from motiwlib.files import decoding
from motiwlib.imaging.filming import with_calibration
from motiwlib.io.movie.cellh5 import calibration, fields, open_file, position_of, primary_region, stored_table
from motiwlib.io.movie.stack import split_field
from motiwlib.storage import PathLike
from motiwlib.tracks import Tracks


def read_cellh5_tracks(path: PathLike) -> Tracks:
    """The nuclei and links that CellCognition stored, for one field or every field of a file.

    A file that was never tracked gives spots with no links. Units are µm and minutes where known.
    """
    source, field = split_field(Path(path))
    with decoding(source), open_file(source) as file:
        names = [field] if field else fields(source, file)
        parts = [_field_tracks(source, file, name) for name in names]
        known = [calibration(source, file, position_of(source, file, name)) for name in names]
    if not all(own.frame_interval for own in known):  # Fields share one unit of time.
        known = [replace(own, frame_interval=None, times=None) for own in known]
    return Tracks.concat([with_calibration(part, own) for part, own in zip(parts, known, strict=True)])


def _field_tracks(path: Path, file: Any, field: str) -> Tracks:
    position = position_of(path, file, field)
    nuclei = primary_region(position.get("object", ()))
    if f"feature/{nuclei}/center" not in position:
        raise MotiwError(f"{path / field} holds no nuclei with positions. Track its images or masks instead.")
    objects = stored_table(path, position, f"object/{nuclei}")
    centres = stored_table(path, position, f"feature/{nuclei}/center")
    spots = pd.DataFrame({"frame": objects["time_idx"], "label": objects["obj_label_id"], "movie_id": field})
    spots = spots.assign(x=centres["x"].astype(float), y=centres["y"].astype(float))
    edges = stored_table(path, position, "object/tracking")
    ends = {"source": "obj_idx1", "target": "obj_idx2"}
    links = pd.DataFrame({ours: edges[theirs] if len(edges) else [] for ours, theirs in ends.items()})
    movies = pd.DataFrame([[field, *field.split("/")]], columns=["movie_id", "plate", "well", "field"])
    return Tracks.from_links(spots, links.drop_duplicates(), movies)
