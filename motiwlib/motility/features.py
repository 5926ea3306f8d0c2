"""The feature table: one row per trajectory."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from motiwlib.errors import MotiwError
from motiwlib.motility.describe import describe
from motiwlib.motility.names import FEATURES, KEYS
from motiwlib.motility.quality import MIN_POINTS, Trajectories, quality_control, quality_in_words
from motiwlib.tracks import Tracks

BALL_RADII = {"µm": (2.5, 12.0), "px": (4.0, 18.0)}

log = logging.getLogger(__name__)


def track_features(
    tracks: Tracks | pd.DataFrame,
    *,
    min_points: int = MIN_POINTS,
    trim: int = 0,
    subtract_drift: bool = False,
    ball_radii: Sequence[float] | None = None,
) -> pd.DataFrame:
    """Describe each track that passes `quality_control` by speed, directionality, persistence and the 15.

    A table of positions is read by `Tracks.from_table`. Lengths and rates are in the units of `tracks`. Lags
    count frames, so gaps do not distort them, and a motionless track gets finite values. `ball_radii` are 2.5 and
    12 µm, or 4 and 18 px, unless given.
    """
    kept = quality_control(tracks, min_points=min_points, trim=trim, subtract_drift=subtract_drift)
    if log.isEnabledFor(logging.INFO):
        log.info(quality_in_words(kept.quality))
    return feature_table(kept, ball_radii)


def feature_table(kept: Trajectories, ball_radii: Sequence[float] | None = None) -> pd.DataFrame:
    tracks = kept.tracks
    radii = tuple(ball_radii or BALL_RADII[tracks.space_unit])
    if len(radii) != 2 or not 0 < radii[0] < radii[1]:
        raise MotiwError(f"The ball radii are {radii}. Give two numbers above zero, the smaller first.")
    values = describe(kept.positions, kept.frames, kept.starts, (radii[0], radii[1]), kept.intervals)
    columns = {key: tracks.movies[key].array.take(kept.movie) for key in KEYS if key in tracks.movies}
    columns["track_id"] = kept.track_ids
    if "source_id" in tracks.spots:
        columns["source_id"] = tracks.spots["source_id"].array.take(kept.first_row)
    columns["n_points"] = np.diff(kept.starts)
    columns.update(zip(FEATURES, values, strict=True))
    everywhere = np.zeros(len(kept.movie), np.intp)
    columns["space_unit"] = pd.array([tracks.space_unit], "str").take(everywhere)
    if tracks.time_unit == "min":
        columns["frame_interval"] = kept.intervals
    columns["ball_radii"] = pd.array([f"{radii[0]:g} and {radii[1]:g}"], "str").take(everywhere)
    return pd.DataFrame(columns, copy=False)
