"""What a screen's data folder holds: track files, or movies with or without masks."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from motiwlib.errors import MotiwError
from motiwlib.io.movie import find_movies
from motiwlib.io.sources import find_track_sources, is_track_folder

_MASK_MARK = re.compile(r"(?<![a-z])(cp_masks|masks?|labels?|seg|segmented|segmentation)(?![a-z])", re.IGNORECASE)
_IMAGE_MARK = re.compile(r"(?<![a-z])(images?|movies?|raw)(?![a-z])|\.ome|\.\w+$", re.IGNORECASE)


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
    data: Path, columns: Mapping[str, str] | None, ignore: Iterable[Path]
) -> tuple[list[Source], list[str]]:
    """The sources, and notes on what was passed over. A folder of both kinds is read as the commoner kind."""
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

    as_movies = _with_masks(named(movies))
    if len(tracks) >= len(as_movies):
        notes = [f"The folder has track files, so its {len(movies):,} movies were not tracked again."] if movies else []
        return [Source(name, path, False) for name, path in named(tracks).items()], notes
    return as_movies, [f"The folder was read as movies, so its {len(tracks):,} other tables were passed over."] * bool(
        tracks
    )


def _with_masks(paths: Mapping[str, str]) -> list[Source]:
    """`A01_masks.tif` or `masks/A01.tif` belongs to the movie `A01.tif`, and is not a second movie."""
    masks = [name for name in paths if _MASK_MARK.search(name)]
    if not masks:
        return [Source(name, path, True) for name, path in paths.items()]

    def core(name: str) -> tuple[str, ...]:
        return tuple(re.findall(r"[^\W_]+", _IMAGE_MARK.sub("", _MASK_MARK.sub("", name))))

    images = {core(name): name for name in paths.keys() - masks}
    pairs = {images[core(name)]: name for name in masks if core(name) in images}
    paired_masks = set(pairs.values())
    return [
        Source(name, paths[pairs[name]], True, path) if name in pairs else Source(name, path, True)
        for name, path in paths.items()
        if name not in paired_masks
    ]
