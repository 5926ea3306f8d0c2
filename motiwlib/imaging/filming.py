"""How a movie was filmed, carried over to its masks and to the tracks that are found in it."""

from dataclasses import replace

import pandas as pd

from motiwlib.calibration import Calibration, agree
from motiwlib.movie import Movie
from motiwlib.notes import Doubt
from motiwlib.tracks import Tracks

# From a small bacterium to a large spread cell, in µm.
CELL_WIDTHS = (0.5, 100.0)


def projected(movie: Movie) -> Movie:
    """A 3D movie's brightest value along z."""
    note = Doubt(f"Cells were found in a projection of {movie.shape[1]} planes, so movement along z is not measured.")
    return replace(
        movie,
        read_frame=lambda t: movie[t].max(axis=0),
        shape=(len(movie), *movie.shape[2:]),
        calibration=replace(movie.calibration, z_step=None),
        notes=(*movie.notes, note),
    )


def paired(masks: Movie, images: Movie) -> tuple[Movie, Movie]:
    """Masks and their images on the same frames. The masks take the images' name, notes and calibration."""
    if (masks.ndim, images.ndim) == (3, 4):
        images = projected(images)
    if not masks.missing and len(masks) == len(images) - len(images.missing):
        masks = masks.with_gaps(images.missing)
    notes = [*images.notes, *masks.notes]
    if not agree(masks.pixel_size, images.pixel_size):
        sizes = f"{images.pixel_size:g} µm, and its masks {masks.pixel_size:g} µm"
        notes.append(Doubt(f"{images.name} records a pixel size of {sizes}. The first was used."))
    calibration = images.calibration.filled_from(masks.calibration)
    return replace(masks, calibration=calibration, name=images.name, notes=tuple(dict.fromkeys(notes))), images


def as_filmed(tracks: Tracks, movie: Movie) -> Tracks:
    """Tracks that were found in a movie, with its calibration and its notes."""
    return with_calibration(replace(tracks, notes=(*movie.notes, *tracks.notes)), movie.calibration)


def with_calibration(tracks: Tracks, calibration: Calibration) -> Tracks:
    """One movie's tracks in µm and minutes, where those are known. Positions in µm stay as they are."""
    if tracks.space_unit == "px" and calibration.pixel_size:
        square = replace(tracks, spots=tracks.spots.assign(y=tracks.spots["y"] * calibration.aspect))
        tracks = square.calibrated(calibration.pixel_size, z_step=calibration.z_step)
    if calibration.oblong:
        tracks = replace(tracks, movies=tracks.movies.assign(pixel_height=calibration.pixel_height))
    tracks = tracks.calibrated(frame_interval=calibration.frame_interval)
    if calibration.times:
        stamps = pd.Series(calibration.times).reindex(tracks.spots["frame"]).to_numpy()
        tracks = replace(tracks, spots=tracks.spots.assign(time=stamps))
    return tracks


def size_doubts(tracks: Tracks) -> list[str]:
    """Cells of an impossible size mean that the pixel size is wrong."""
    width = 2 * tracks.spots["radius"].median()
    if tracks.space_unit == "px" or tracks.spots.empty or CELL_WIDTHS[0] <= width <= CELL_WIDTHS[1]:
        return []
    name, size = tracks.movies[["movie_id", "pixel_size"]].iloc[0]
    return [Doubt(f"At {size:g} µm per pixel, the cells of {name} are {width:.3g} µm wide. Check the pixel size.")]
