"""What a screen's data folder holds: track files, or movies with or without masks."""

import filecmp
import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from motiwlib.errors import MotiwError, counted, listing
from motiwlib.io.movie import find_movies
from motiwlib.io.sources import find_track_sources, headings, holds_tracks, is_track_folder
from motiwlib.notes import Doubt
from motiwlib.tables.companions import TABLE_SUFFIXES
from motiwlib.tables.headings import Columns, no_such_column, overrides_of, unmatched
from motiwlib.tracks import MAX_POINTS, Tracks

_MASK_MARK = re.compile(r"(?<![a-z])(cp_masks|masks?|labels?|seg|segmented|segmentation)(?![a-z])", re.IGNORECASE)
# Where the frames of a series of files are numbered.
_FRAME_MARK = re.compile(r"[a-z]*\*", re.IGNORECASE)
_IMAGE_MARK = re.compile(r"(?<![a-z])(images?|movies?|raw)(?![a-z])|\.ome|\.\w+$", re.IGNORECASE)
_START_BYTES = 2**14
# Exports of empty movies are all alike, and have no more lines than this.
_HEADER_LINES = 8

# For a layout that lists files: the row of each path, or -1.
LayoutRows = Callable[[Sequence[str]], np.ndarray] | None


@dataclass(frozen=True, slots=True)
class Source:
    """One task's input. `name` is its path within the data folder, and `images` goes with masks in `path`."""

    name: str
    path: str
    is_movie: bool
    images: str | None = None


def data_root(data: Path) -> Path:
    """The folder that sources are named from. A plate in one file or store keeps its own name."""
    return data if data.is_dir() and data.suffix.lower() != ".zarr" else data.parent


def find_sources(
    data: Path, columns: Columns, ignore: Iterable[Path], layout_rows: LayoutRows = None
) -> tuple[list[Source], list[str]]:
    """The sources, and notes on what was passed over. Tracks and movies are never mixed in one screen."""
    if not data.exists():
        raise MotiwError(f"{data} does not exist. Check the path.")
    if data.is_dir() and is_track_folder(data):
        return [Source(data.name, str(data), False)], []
    found_movies = find_movies(data)
    found_tracks = find_track_sources(data, columns) if data.is_dir() else [] if found_movies else [data]
    ignored = tuple(f"{path}{os.sep}" for path in ignore if not data.is_relative_to(path))
    tracks, movies = (
        [str(p) for p in found if not f"{p}{os.sep}".startswith(ignored)] for found in (found_tracks, found_movies)
    )
    if not tracks and not movies:
        raise MotiwError(f"{data} holds no movies, masks or track files. Check the path.")
    root = len(str(data_root(data)).rstrip(os.sep)) + 1

    def named(paths: list[str]) -> dict[str, str]:
        return {path[root:].replace(os.sep, "/"): path for path in paths}

    as_tracks = [Source(name, path, False) for name, path in named(tracks).items()]
    as_movies = _with_masks(named(movies))
    return _one_kind(as_tracks, as_movies, columns, layout_rows) if tracks and movies else (as_tracks or as_movies, [])


def check_columns(sources: Sequence[Source], columns: Columns, layout: pd.DataFrame | None) -> None:
    """Each column that the user names must be in the layout, or in some table of the data."""
    missing = overrides_of(columns) if layout is None else layout.attrs.get("unmatched", {})
    seen = [] if layout is None else list(layout.attrs.get("headings", []))
    files = [Path(source.path) for source in sources if not source.is_movie]
    # CellProfiler keeps its metadata in a table beside that of the objects.
    beside = [path for file in files[:1] for path in file.parent.glob("*Image.*") if path.suffix in TABLE_SUFFIXES]
    for file in (*beside, *files):
        if not any(missing.values()):
            return
        names = headings(file, columns)
        missing = unmatched(names, missing)
        seen += names if file in files[:1] else []
    for ours, theirs in unmatched([], missing).items():
        raise no_such_column(ours, theirs, list(dict.fromkeys(seen)))


def copied_files(sources: Sequence[Source]) -> list[str]:
    """A doubt if a track file is there twice, so that its cells would count twice."""
    by_size = defaultdict(list)
    for source in sources:
        if not source.is_movie and (path := Path(source.path)).is_file():
            by_size[path.stat().st_size].append(source)
    by_start = defaultdict(list)
    for size, alike in by_size.items():
        for source in alike if len(alike) > 1 else ():
            with suppress(OSError), Path(source.path).open("rb") as file:
                if (start := file.read(_START_BYTES)).count(b"\n") > _HEADER_LINES:
                    by_start[size, hash(start)].append(source)
    pairs = (pair for alike in by_start.values() for pair in pairwise(alike))
    copies = [f"{one.name} and {other.name}" for one, other in pairs if filecmp.cmp(one.path, other.path, False)]
    if not copies:
        return []
    return [Doubt(f"These files are identical, so their cells count twice: {listing(copies, 3)}. Remove one of each.")]


def without_overlong(tracks: Tracks) -> Tracks:
    """Leave out and name any track too long to describe, so that it does not stop the whole screen."""
    starts = tracks.track_starts()
    sizes = np.diff(starts)
    if not (overlong := sizes > MAX_POINTS).any():
        return tracks
    first = tracks.spots.iloc[starts[:-1][overlong]]
    names = first["movie_id"].astype("str") + ", track " + first.get("source_id", first["track_id"]).astype("str")
    note = Doubt(f"Left out {listing(names, 3)}: over the limit of {MAX_POINTS:,} points. Check the track id column.")
    kept = tracks.select(np.repeat(~overlong, sizes))
    spots = kept.spots.assign(movie_id=kept.spots["movie_id"].cat.set_categories(tracks.movies["movie_id"]))
    return replace(kept, movies=tracks.movies, spots=spots).noting(note)


def _one_kind(
    tracks: list[Source], movies: list[Source], columns: Columns, layout_rows: LayoutRows
) -> tuple[list[Source], list[str]]:
    """Tracks stand for the movies that they are named after. The layout's files settle any other mixture."""
    if not any(holds_tracks(Path(source.path), columns) for source in tracks):
        return movies, [f"These tables hold no tracks, and were passed over: {listing((s.name for s in tracks), 3)}."]
    untracked = _without_tracks(movies, tracks)
    if not untracked:
        return tracks, [f"Every movie has a track file, so {counted(len(movies), 'movie')} went unused."]
    if layout_rows is not None:
        for chosen, others in ((tracks, untracked), (movies, tracks)):
            listed, also = (layout_rows([s.images or s.path for s in kind]) >= 0 for kind in (chosen, others))
            if listed.all() and not also.any():
                names = listing((source.name for source in others), 3)
                return chosen, [Doubt(f"The layout does not list {names}, so they were passed over.")]
    raise MotiwError(
        f"The folder holds both track files ({listing((s.name for s in tracks), 2)}) and movies with no track file "
        f"of their name ({listing((s.name for s in untracked), 2)}). Tracks from different trackers cannot be "
        "compared. Give the folder or file of one kind, or move the other kind out."
    )


def _without_tracks(movies: list[Source], tracks: list[Source]) -> list[Source]:
    """The movies whose words, other than those for a kind of file, are in the path of no track file."""

    def words(source: Source) -> frozenset[str]:
        name = _IMAGE_MARK.sub("", _MASK_MARK.sub("", _FRAME_MARK.sub("", source.name)))
        return frozenset(re.findall(r"[^\W_]+", name.casefold()))

    having = defaultdict(set)
    for number, source in enumerate(tracks):
        for word in words(source):
            having[word].add(number)
    # A word that every movie's path has, such as their folder's name, tells none of them apart.
    common = frozenset.intersection(*map(words, movies)) if len(movies) > 1 else frozenset()
    candidates = ([having[word] for word in words(movie) - common] for movie in movies)
    return [movie for movie, sets in zip(movies, candidates, strict=True) if sets and not set.intersection(*sets)]


def _with_masks(paths: Mapping[str, str]) -> list[Source]:
    """`A01_masks.tif` or `masks/A01.tif` belongs to the movie `A01.tif`, and is not a second movie."""
    masks = [name for name in paths if _MASK_MARK.search(name)]
    if not masks:
        return [Source(name, path, True) for name, path in paths.items()]

    def words(name: str) -> str:
        return " ".join(re.findall(r"(?:[^\W_]|\*)+", _IMAGE_MARK.sub("", _MASK_MARK.sub("", name))))

    def core(name: str) -> tuple[str, ...]:
        return tuple(words(name).replace("*", " ").split())

    images = {core(name): name for name in paths.keys() - masks}
    pairs = {images[core(name)]: name for name in masks if core(name) in images}
    # A movie of several channels has a * where its masks name the one that they were made from.
    unpaired = {words(name): name for name in set(masks) - set(pairs.values())}
    for name in set(images.values()) - pairs.keys() if unpaired else ():
        if len(found := fnmatch.filter(unpaired, words(name))) == 1:
            pairs[name] = unpaired[found[0]]
    paired_masks = set(pairs.values())
    return [
        Source(name, paths[pairs[name]], True, path) if name in pairs else Source(name, path, True)
        for name, path in paths.items()
        if name not in paired_masks
    ]
