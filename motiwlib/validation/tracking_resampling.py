"""The truth of a movie as if it had been filmed less often, or with some spots missed."""

import numpy as np
import pandas as pd

from motiwlib.arrays import Flags, follow_pointers
from motiwlib.tracks import Tracks


def without_spots(truth: Tracks, drop: Flags) -> Tracks:
    """Remove spots, and link the remaining ones across them. Merges among the removed are forgotten."""
    source, target = truth.link_rows()
    # Each removed spot points to its nearest remaining ancestor.
    ancestor = np.append(np.where(drop, -1, np.arange(len(drop))), -1)
    ancestor[target[drop[target]]] = source[drop[target]]
    ancestor = follow_pointers(ancestor)
    stays = ~drop[target] & (ancestor[source] >= 0)
    ids = truth.spots["spot_id"].to_numpy()
    links = pd.DataFrame({"source": ids[ancestor[source[stays]]], "target": ids[target[stays]]})
    units = {"space_unit": truth.space_unit, "time_unit": truth.time_unit}
    return Tracks.from_links(truth.spots[~drop], links.drop_duplicates(), truth.movies, **units)


def every(truth: Tracks, step: int, start: int = 0) -> Tracks:
    """Frames `start`, `start + step` and so on, numbered from 0."""
    frame = truth.spots["frame"].to_numpy() - start
    kept = without_spots(truth, (frame < 0) | (frame % step > 0))
    spots, movies = kept.spots.assign(frame=(kept.spots["frame"] - start) // step), kept.movies.copy()
    if "frame_interval" in movies:
        movies["frame_interval"] *= step
    if "n_frames" in movies:
        movies["n_frames"] = -((start - movies["n_frames"]) // step)
    return Tracks(movies, spots, kept.links, kept.space_unit, kept.time_unit)
