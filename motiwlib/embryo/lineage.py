"""An embryo's named lineage, from its movie or from a table of its nuclei."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from motiwlib.embryo.detection import detect_candidates
from motiwlib.embryo.linking import Lineage, link_candidates
from motiwlib.embryo.naming import name_cells
from motiwlib.embryo.stacks import Stacks
from motiwlib.errors import MotiwError, listing, suggestion
from motiwlib.movie import Movie
from motiwlib.tracks import Tracks

METHODS = ("default", "paper")
# A spot in a user's table is taken to be this sure, in log odds.
GIVEN_SCORE = 7.0
# Noise alone gives no candidate as sure as this.
CLEAR_SCORE = 2.0
NO_LINKS = pd.DataFrame({"source": [], "target": []})

log = logging.getLogger(__name__)


def trace_lineage(
    movie: Movie | ArrayLike | None = None,
    *,
    spots: pd.DataFrame | Tracks | None = None,
    voxel_size: Sequence[float] | float | None = None,
    frame_interval: float | None = None,
    method: Literal["default", "paper"] | str = "default",
    corrections: pd.DataFrame | None = None,
    seed: int = 0,
) -> Tracks:
    """Trace one embryo from a 2D or 3D `movie`, or link a table of `spots`, and name a worm's cells.

    `voxel_size` is z, y, x in µm, or the pixel size in 2D; it overrides the movie's own. `spots` need
    `frame`, `x`, `y` and, in 3D, `z`; a `radius` helps. With a voxel size they are taken to be in voxels,
    unless they are known to be in µm. `corrections` are rows of `doubtful_events` with an `action`. Only the
    paper's method uses the `seed`.

    Polar bodies are left out. A nucleus that was missed for a few frames gets interpolated spots, which are
    marked `filled`. Each link has a `confidence`.
    """
    if (movie is None) == (spots is None):
        raise MotiwError("Give either a movie or a table of spots.")
    if method not in METHODS:
        raise MotiwError(f"There is no method {method!r}. {suggestion(method, METHODS)}")
    if method == "paper" and (movie is None or corrections is not None):
        raise MotiwError("The paper's method needs a movie and takes no corrections. Use the default method.")
    if movie is None:
        tracks = _link_table(_unlinked(spots, voxel_size), corrections)
    elif method == "paper":
        from motiwlib.embryo.paper import trace_with_particles

        tracks = trace_with_particles(_calibrated(movie, voxel_size), seed=seed)
    else:
        tracks = _trace_movie(_calibrated(movie, voxel_size), corrections)
    return name_cells(tracks.calibrated(frame_interval=frame_interval))


def _sizes(voxel_size: Sequence[float] | float, ndim: int) -> tuple[float, float | None]:
    """The pixel size, and the z step in 3D."""
    sizes = np.atleast_1d(np.asarray(voxel_size, np.float64))
    if not (
        sizes.ndim == 1
        and len(sizes) in ((3,) if ndim == 3 else (1, 2, 3))
        and (np.isfinite(sizes) & (sizes > 0)).all()
    ):
        wanted = "three numbers: z, y and x" if ndim == 3 else "the pixel size"
        raise MotiwError(f"The voxel size is {voxel_size}. Give {wanted}, in µm and above zero.")
    if np.ptp(sizes[-2:]) > 0.01 * sizes[-1]:
        raise MotiwError(f"The voxel size {voxel_size} has pixels that are not square. Give it as z, y, x.")
    return float(sizes[-1]), float(sizes[0]) if ndim == 3 else None


def _calibrated(frames: Movie | ArrayLike, voxel_size: Sequence[float] | float | None) -> Movie:
    movie = Movie.of(frames)
    if voxel_size is not None:
        pixel_size, z_step = _sizes(voxel_size, movie.ndim - 1)
        movie = replace(movie, pixel_size=pixel_size, z_step=z_step)
    if not movie.pixel_size or (movie.ndim == 4 and not movie.z_step):
        option = "--voxel-size Z Y X" if movie.ndim == 4 else "--pixel-size"
        raise MotiwError(f"The voxel size of {movie.name} is unknown. Give it in µm, with {option} or voxel_size=.")
    if len(movie) == 0 or min(movie.shape[-2:]) * min(movie.pixel_size, 0.5) < 5:
        raise MotiwError(f"{movie!r} is too small to hold an embryo. Check its axes, and that the voxel size is in µm.")
    return movie


def _trace_movie(movie: Movie, corrections: pd.DataFrame | None) -> Tracks:
    candidates = detect_candidates(movie)
    shown = candidates.loc[candidates["score"] > CLEAR_SCORE, "frame"].unique()
    if len(shown) == 0:
        raise MotiwError(f"No nuclei were found in {movie!r}. Check the channel and the voxel size.")
    lineage = link_candidates(candidates[candidates["frame"].isin(shown)], corrections)
    # An empty lineage of this movie carries its calibration.
    blank = Stacks.of(movie, 1).tracks(np.empty(0, np.int64), np.empty((0, 4)), np.empty(0, np.int64))
    if len(empty := np.setdiff1d(range(len(movie)), shown)):
        blank = blank.noting(f"No nuclei show in frame {listing(empty)} (counted from 0): skipped as blank.")
        log.warning(blank.notes[-1])
    return _tracks(lineage, blank)


def _unlinked(spots: pd.DataFrame | Tracks, voxel_size: Sequence[float] | float | None) -> Tracks:
    """The spots, checked and calibrated."""
    if isinstance(spots, pd.DataFrame):
        if missing := [name for name in ("frame", "x", "y") if name not in spots]:
            raise MotiwError(
                f"The spots have no column {listing(missing)}, only {listing(spots.columns)}. Rename them."
            )
        known = spots.attrs
        details = {"space_unit": known.get("space_unit", "px"), "notes": tuple(known.get("notes", ()))}
        spots = Tracks.from_links(spots, NO_LINKS, **details).calibrated(frame_interval=known.get("frame_interval"))
    if spots.spots.empty:
        raise MotiwError("The table holds no spots. Check the file.")
    if len(spots.movies) > 1:
        raise MotiwError(f"The spots belong to the movies {listing(spots.movies['movie_id'])}. Trace one at a time.")
    if voxel_size is not None:
        pixel_size, z_step = _sizes(voxel_size, spots.ndim)
        return spots.calibrated(pixel_size, z_step=z_step)
    extent = spots.positions().std(axis=0)
    if spots.space_unit == "px" and spots.ndim == 3 and 0 < extent[2] < 0.2 * extent[:2].min():
        raise MotiwError(
            "The voxel size is unknown, and the spots' z looks like plane numbers. Give it in µm, with "
            "--voxel-size Z Y X or voxel_size=; for positions in µm it is 1 1 1."
        )
    return spots


def _link_table(given: Tracks, corrections: pd.DataFrame | None) -> Tracks:
    spots = given.spots.set_index("spot_id")
    used = [name for name in ("frame", *given.axes, "radius", "brightness") if name in spots]
    lineage = link_candidates(spots[used].assign(score=GIVEN_SCORE), corrections)
    others = spots.columns.difference([*lineage.spots.columns, "movie_id", "track_id", "name"], sort=False)
    tracks = _tracks(lineage._replace(spots=lineage.spots.join(spots[others])), given)
    if dropped := len(spots.index.difference(lineage.spots.index)):
        return tracks.noting(f"Left out {dropped:,} of the {len(spots):,} spots, which belong to no cell's track.")
    return tracks


def _tracks(lineage: Lineage, like: Tracks) -> Tracks:
    notes = [*like.notes]
    if lineage.n_polar_bodies:
        notes.append(f"Left out {lineage.n_polar_bodies} polar {'body' if lineage.n_polar_bodies == 1 else 'bodies'}.")
    if n_filled := lineage.spots["filled"].sum():
        notes.append(f"Spots filled in where a nucleus was missed: {n_filled:,}.")
    units = {"space_unit": like.space_unit, "time_unit": like.time_unit}
    return Tracks.from_links(
        lineage.spots.reset_index(names="spot_id"), lineage.links, like.movies, notes=tuple(notes), **units
    )
