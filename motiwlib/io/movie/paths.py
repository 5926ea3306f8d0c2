"""Which movies a path stands for, and which format opens each.

A movie's path is a file, a folder of frames, a pattern such as `A01_t*.tif`, an OME-Zarr image, or a file
followed by one of its fields, such as `plate.nd2/3`.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from motiwlib.errors import MotiwError, listing, suggestion
from motiwlib.files import decoding, is_hidden, natural
from motiwlib.io.movie.bioio import bioio_fields, open_bioio
from motiwlib.io.movie.cellh5 import cellh5_fields, open_cellh5
from motiwlib.io.movie.file_names import PLANE_FOLDER, TIME_FOLDER, Series, channel_folders, group_files, matching_files
from motiwlib.io.movie.harmony import find_index
from motiwlib.io.movie.pictures import open_picture, open_video
from motiwlib.io.movie.stack import Stack, split_field
from motiwlib.io.movie.tiff import open_tiff, tiff_fields, tiff_parts
from motiwlib.io.movie.zarr import is_zarr, open_zarr, zarr_images
from motiwlib.storage import PathLike


class _Format(NamedTuple):
    open: Callable[[Path, str], Stack]
    fields: Callable[[Path], list[str]] = lambda path: [""]


_TIFF, _PICTURE = _Format(open_tiff, tiff_fields), _Format(open_picture)
_FORMATS = {
    **dict.fromkeys([".tif", ".tiff", ".btf", ".stk", ".lsm"], _TIFF),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".bmp"], _PICTURE),
    **dict.fromkeys([".avi", ".mov", ".mp4", ".mkv"], _Format(open_video)),
    **dict.fromkeys([".ch5", ".h5", ".hdf5"], _Format(open_cellh5, cellh5_fields)),
    **dict.fromkeys([".nd2", ".czi", ".lif"], _Format(open_bioio, bioio_fields)),
}
_THUMBNAIL = re.compile(r"(_[A-P]\d\d(_s\d+)?|_w\d.*)_[Tt]humb")
_CHALLENGE_EXTRA = re.compile(r"_(GT|ST|RES|ERR_SEG)$")


def find_movies(folder: PathLike) -> list[Path]:
    """Every movie in a folder and below it, or in one file, as paths that `read_movie` accepts.

    A damaged file is listed, and reported when read. Lone pictures, hidden files, and the Challenge's truth
    and results beside their sequence are left out.
    """
    folder = Path(folder)
    if folder.is_file():
        return _fields(folder) if _is_movie_file(folder) else []
    if not folder.is_dir():
        raise MotiwError(f"{folder} does not exist. Check the path.")
    return sorted(_walk(folder, set()), key=natural)


def movie_files(path: PathLike) -> list[Path]:
    """The files that hold a movie's pixels, for telling whether it has changed."""
    path = split_field(Path(path))[0]
    if path.is_file():
        with suppress(MotiwError), decoding(path):
            if ".ome." in path.name.lower():
                return tiff_parts(path)
        return [path]
    if is_zarr(path):
        return sorted(file for file in path.rglob("*") if file.is_file())
    files = _frame_files(path)[1]
    if not files:  # A folder with no frames of its own stands for the one movie below it.
        return [file for movie in _below(path) for file in movie_files(movie)]
    return [*files, *filter(None, [find_index(files[0])])]


def locate(path: Path, solid: bool = False) -> Stack | Series:
    """Open the movie at a path, or list its numbered files. `solid` says that numbered stacks are 3D frames."""
    file, field = split_field(path)
    if file.is_file():
        return open_file(file, field)
    if is_zarr(path):
        return open_zarr(_only(path, zarr_images(path)))
    if not path.is_dir() and "*" not in str(path):
        raise MotiwError(f"{path} does not exist. Check the path.")
    folder, files = _frame_files(path)
    if not files:
        return locate(_only(path, _below(path)), solid)
    groups = group_files(folder, files)
    groups = [series for series in groups if series.pattern == path] or groups
    groups = [series for series in groups if len(series.files) > 1] or groups
    if len(groups) == 1 and _is_one_movie(groups[0], solid):
        return groups[0]
    return locate(_only(path, list(_movies(groups)) or files), solid)


def _below(path: Path) -> list[Path]:
    return find_movies(path) if path.is_dir() else []


def _only(path: Path, movies: list[Path]) -> Path:
    if not movies:
        raise MotiwError(f"{path} holds no movie. The formats are OME-Zarr and {', '.join(_FORMATS)}.")
    if len(movies) > 1:
        examples = listing(sorted(movies, key=natural), 3)
        raise MotiwError(f"{path} holds {len(movies):,} movies. Name one: {examples}.")
    return movies[0]


def _is_movie_file(path: Path) -> bool:
    return path.suffix.lower() in _FORMATS and not is_hidden(path.name) and not _THUMBNAIL.search(path.name)


def _frame_files(path: Path) -> tuple[Path, list[Path]]:
    """The movie files of a folder or pattern, and the folder where their names start."""
    folder, files = matching_files(path / "*" if path.is_dir() else path)
    while TIME_FOLDER.fullmatch(folder.name) or PLANE_FOLDER.fullmatch(folder.name):
        folder = folder.parent
    return folder, list(filter(_is_movie_file, files))


def open_file(path: Path, field: str = "") -> Stack:
    kind = _FORMATS.get(path.suffix.lower())
    if kind is None:
        raise MotiwError(f"{path} is not a movie. The formats are OME-Zarr and {', '.join(_FORMATS)}.")
    with decoding(path):
        if kind.open is open_cellh5 and field.count("/") >= 2:  # Spare listing a whole plate.
            return kind.open(path, field)
        fields = kind.fields(path)
        if field and field not in fields:
            raise MotiwError(f"{path} has no field {field!r}. {suggestion(field, fields)}")
        if not field and len(fields) > 1:
            _only(path, [path / name for name in fields])
        return kind.open(path, field or next(iter(fields), ""))


def _fields(file: Path) -> list[Path]:
    """A plain TIFF is not opened, so that listing a large screen is quick."""
    kind = _FORMATS[file.suffix.lower()]
    if kind is not _TIFF or ".ome." in file.name.lower():
        with suppress(MotiwError, OSError), decoding(file):
            fields = kind.fields(file)
            named = len(fields) != 1 or kind.open is open_cellh5
            return [file / field for field in fields] if named else [file]
    return [file]


def _is_one_movie(series: Series, solid: bool = False) -> bool:
    """Whether numbered files are parts of one movie, or each a movie. The first readable one tells."""
    files = [series.files[place] for place in sorted(series.files, key=lambda place: place[:3])]
    kind = _FORMATS[files[0].suffix.lower()]
    if len(files) == 1 or kind is not _TIFF:
        return len(files) > 1 and kind is _PICTURE
    for file in files[:3]:
        with suppress(MotiwError, OSError):
            stack = open_file(file)
            if len(series.values("T")) == 1:  # Channels or planes, perhaps of a whole movie each.
                return all(stack.size(axis) == 1 for axis in "CZ" if len(series.values(axis)) > 1)
            return stack.size("T") == 1 and (stack.size("Q") == 1 or series.named_time or solid)
    return series.named_time


def _movies(groups: Iterable[Series]) -> Iterator[Path]:
    for series in groups:
        if _is_one_movie(series):
            yield series.pattern
        elif _FORMATS[series.pattern.suffix.lower()] is not _PICTURE:
            yield from (movie for file in series.files.values() for movie in _fields(file))


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:  # A link back to a folder above.
        return
    seen.add(folder.resolve())
    if is_zarr(folder):
        try:
            yield from zarr_images(folder)
        except MotiwError:
            yield folder
        return
    with os.scandir(folder) as entries:
        is_folder = {entry.name: entry.is_dir() for entry in entries if not is_hidden(entry.name)}
    files = [folder / name for name in is_folder if not is_folder[name]]
    folders = [name for name in is_folder if is_folder[name]]
    channels = [name for name in channel_folders(folders) if not any(map(Path.is_dir, (folder / name).iterdir()))]
    for name in [*filter(TIME_FOLDER.fullmatch, folders), *channels]:
        if inside := _part_files(folder / name):
            files += inside
            del is_folder[name]
    movies = list(_movies(group_files(folder, filter(_is_movie_file, files))))
    yield from [folder] if len(movies) == 1 and "*" in movies[0].name and movies[0].parent == folder else movies
    for name in is_folder:
        sequence = _CHALLENGE_EXTRA.sub("", name)
        if is_folder[name] and (sequence == name or sequence not in is_folder):
            yield from _walk(folder / name, seen)


def _part_files(folder: Path) -> list[Path]:
    """The images of one time point or channel. MetaXpress keeps a projection beside the folders of its planes."""
    entries = list(folder.iterdir())
    planes = [entry for entry in entries if PLANE_FOLDER.fullmatch(entry.name)]
    return list(filter(_is_movie_file, [file for plane in planes for file in plane.iterdir()] or entries))
