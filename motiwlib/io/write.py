"""Write tracks for other tools."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from motiwlib.errors import MotiwError, suggestion
from motiwlib.io.ctc import MAX_FRAME_FILES
from motiwlib.io.tables.columns import KEYS
from motiwlib.movie import Movie
from motiwlib.storage import PathLike, atomic_file, atomic_folder, write_csv
from motiwlib.tracks import Tracks

FORMATS = ("motiw", "csv", "geff", "ctc", "trackmate", "acetree")
_SUFFIXES = {"geff": ".geff", "ctc": "_RES", "trackmate": ".xml", "acetree": ".zip"}
_BY_SUFFIX = {".csv": "csv"} | {suffix: to for to, suffix in _SUFFIXES.items()}
_OTHER_NAMES = {"challenge": "ctc", "trackmate-xml": "trackmate", "xml": "trackmate", "tracks": "motiw"}


def write_tracks(
    tracks: Tracks,
    path: PathLike,
    to: str | None = None,
    *,
    masks: Movie | ArrayLike | None = None,
    image: PathLike | None = None,
    inputs: Iterable[PathLike | None] = (),
) -> list[str]:
    """Write tracks in one of `FORMATS`, and return notes on whatever the format could not hold.

    Without `to`, the ending .csv, .geff, .xml or .zip decides, and any other path is a MotIW folder.
    GEFF, the Challenge layout, TrackMate and AceTree hold one movie, so several become a folder of them. For
    "ctc", `masks` are relabelled by track. For "trackmate", `image` is the movie file that Fiji should open.
    None of `inputs` is overwritten.
    """
    to = to or _BY_SUFFIX.get(Path(path).suffix.lower(), "motiw")
    path, to, inputs = Path(path), _OTHER_NAMES.get(to.lower(), to.lower()), [*inputs, image]
    if to not in FORMATS:
        raise MotiwError(f"{to!r} is not a format that MotIW writes. {suggestion(to, FORMATS)}")
    for name, value, needed in (("Masks", masks, "ctc"), ("Movie files", image, "trackmate")):
        if value is not None and (to != needed or len(tracks.movies) > 1):
            raise MotiwError(f"{name} are used only to write one movie as {needed}. Leave them out.")
    if to == "motiw":
        tracks.save(path, inputs=inputs)
        return []
    if tracks.spots.empty:
        raise MotiwError("There are no spots to write.")
    if to in ("ctc", "acetree") and tracks.spots["frame"].max() >= MAX_FRAME_FILES:
        raise MotiwError(
            f"This format has a file for each frame, and the limit is {MAX_FRAME_FILES:,}. Check the frames."
        )
    tracks, notes = _within_limits(tracks, to)
    if to == "csv":
        with atomic_file(path, inputs) as partial:
            write_csv(_flat_table(tracks), partial)
        return notes
    one = len(tracks.movies) == 1
    is_file = one and to in ("trackmate", "acetree")
    if not is_file and path.is_dir() and any(path.iterdir()):
        raise MotiwError(f"{path} is not empty, and old files would mix with the new. Choose a new folder.")
    with (atomic_file if is_file else atomic_folder)(path, inputs) as partial:
        for name, part in [("", tracks)] if one else _by_movie(tracks):
            notes += _write_movie(part, partial if one else partial / f"{name}{_SUFFIXES[to]}", to, masks, image)
    return list(dict.fromkeys(notes))


def _write_movie(
    tracks: Tracks, path: Path, to: str, masks: Movie | ArrayLike | None, image: PathLike | None
) -> list[str]:
    if to == "ctc":
        from motiwlib.imaging.regions import number_objects
        from motiwlib.io.ctc_export import write_ctc

        return write_ctc(tracks, path, None if masks is None else number_objects(Movie.of(masks)))
    if to == "geff":
        from motiwlib.io.geff import write_geff

        write_geff(tracks, path)
    elif to == "trackmate":
        from motiwlib.io.trackmate_export import write_trackmate_xml

        write_trackmate_xml(tracks, path, None if image is None else Path(image))
    else:
        from motiwlib.io.acetree import write_acetree

        write_acetree(tracks, path)
    return []


def _within_limits(tracks: Tracks, to: str) -> tuple[Tracks, list[str]]:
    """Cut the tracks at each event that the format cannot hold."""
    before, after = tracks.degrees()
    source, target = tracks.link_rows()
    merges = (before > 1) & (to in ("csv", "ctc", "acetree"))
    crowded = (after > 2) & (to == "acetree")
    counts = {
        "Cut {} merge[s], which this format cannot hold.": merges.sum(),
        "Cut {} division[s] into three or more, which this format cannot hold.": crowded.sum(),
        "Filled {} gap[s] along straight lines, because AceTree has none.": tracks.counts()["gaps"] * (to == "acetree"),
        "{} spot[s] with no link will belong to no track in TrackMate.": (before + after == 0).sum()
        * (to == "trackmate"),
    }
    notes = [text.format(f"{n:,}").replace("[s]", "s" if n > 1 else "") for text, n in counts.items() if n]
    if to == "acetree" and tracks.time_unit == "min":
        notes.append("AceTree does not store the frame interval.")
    if (cut := merges[target] | crowded[source]).any():
        units = {"space_unit": tracks.space_unit, "time_unit": tracks.time_unit}
        tracks = Tracks.from_links(tracks.spots, tracks.links[~cut], tracks.movies, **units)
    return tracks, notes


def _by_movie(tracks: Tracks) -> Iterable[tuple[str, Tracks]]:
    """Each movie with a file name that is safe and distinct on every system."""
    spots = tracks.spots.groupby("movie_id", observed=True)
    links = tracks.links.groupby(tracks.spots["movie_id"].array[tracks.link_rows()[0]], observed=True).indices
    units = {"space_unit": tracks.space_unit, "time_unit": tracks.time_unit}
    taken: set[str] = set()
    for movie, rows in spots:
        name = re.sub(r"[^\w+=. -]|^\.", "_", movie)[:120]
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        movies = tracks.movies[tracks.movies["movie_id"] == movie]
        yield name, Tracks.from_links(rows, tracks.links.iloc[links.get(movie, [])], movies, **units)


def _flat_table(tracks: Tracks) -> pd.DataFrame:
    """One row per spot, with the keys, the parent track and the units in the headings."""
    spots = tracks.spots
    movies = tracks.movies.take(spots["movie_id"].cat.codes).reset_index(drop=True)
    table = movies[[name for name in KEYS if name in movies]].assign(track_id=spots["track_id"])
    mother, daughter = (spots["track_id"].to_numpy()[rows] for rows in tracks.link_rows())
    parent = np.full(tracks.n_tracks, -1)
    parent[daughter[mother != daughter]] = mother[mother != daughter]
    table = table.assign(parent_track_id=parent[spots["track_id"]], frame=spots["frame"])
    if tracks.time_unit == "min":
        table["time (min)"] = spots["frame"] * movies["frame_interval"]
    unit = "um" if tracks.space_unit == "µm" else "px"
    lengths = {f"{name} ({unit})": spots[name] for name in (*tracks.axes, "radius") if name in spots}
    return table.assign(**lengths, **{name: spots[name] for name in ("label", "name") if name in spots})
