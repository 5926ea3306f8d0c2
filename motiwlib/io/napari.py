"""napari's Tracks layer: rows of (id, t, [z], y, x) and a graph from each track to its parents."""

import json
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from motiwlib.calibration import pixel_along
from motiwlib.errors import MotiwError, listing
from motiwlib.notes import Doubt
from motiwlib.spots.reading import DEFAULT_MOVIE, Reading
from motiwlib.tables.companions import files_beside
from motiwlib.tracks import Tracks

LayerData = tuple[np.ndarray, dict[str, Any], str]
Graph = Mapping[Any, int | list[int]]
_FEATURES = ("label", "radius", "name")
_MAX_GRAPH_BYTES = 200 * 2**20


def to_napari(tracks: Tracks) -> list[LayerData]:
    """One Tracks layer per movie, as `(data, options, "tracks")`: `viewer.add_tracks(data, **options)`.

    Positions are in pixels where the pixel size is known, with `scale` leading back to µm. Give the image the
    same `scale`.

    Parameters
    ----------
    tracks : Tracks

    Returns
    -------
    list of tuple

    Examples
    --------
    >>> import motiwlib as mw
    >>> data, options, kind = mw.to_napari(mw.simulate.movements(2))[0]
    >>> kind, data.shape[1]
    ('tracks', 4)
    """
    movie = tracks.spots["movie_id"]
    return [_layer(tracks.select(movie == name)) for name in movie.unique()]


def from_napari(layer: Any, graph: Graph | None = None) -> Tracks:
    """Take back a Tracks layer, a tuple from `to_napari`, or rows of (id, t, [z], y, x) and a graph.

    napari empties a layer's graph and features when its `data` is assigned. Those of `to_napari` are restored.

    Parameters
    ----------
    layer : napari layer, tuple or array
        Rows alone are in pixels and frames.
    graph : dict, optional
        Each track's parents, in place of the layer's own.

    Returns
    -------
    Tracks

    Examples
    --------
    >>> import motiwlib as mw
    >>> rows = [[1, 0, 5, 5], [1, 1, 5, 6], [2, 2, 4, 7], [3, 2, 6, 7]]
    >>> mw.from_napari(rows, graph={2: [1], 3: [1]}).counts()["divisions"]
    1
    """
    if isinstance(layer, tuple):
        data, options = layer[:2]
    elif hasattr(layer, "graph"):
        data, options = (layer.data, {name: getattr(layer, name) for name in ("graph", "metadata", "features", "name")})
    else:
        data, options = layer, {}
    data = np.asarray(data, float)
    if data.ndim != 2 or data.shape[1] not in (4, 5):
        raise MotiwError(f"A Tracks layer has the columns id, t, (z,) y and x, but this has the shape {data.shape}.")
    names = ["track_id", "frame", *"zyx"[5 - data.shape[1] :]]
    columns = {name: pd.Series(values, name=name) for name, values in zip(names, data.T, strict=True)}
    features = pd.DataFrame(options.get("features")).reset_index(drop=True)
    about = options.get("metadata", {}).get("motiw", {})
    reading = Reading(columns, options.get("name", DEFAULT_MOVIE), first_frame=0, movie=dict(about.get("movie", {})))
    parents = options.get("graph") or {} if graph is None else graph
    if "spots" in about and "spot_id" not in features:
        features = _restored_features(pd.DataFrame(columns), about["spots"])
        parents = parents if graph is not None else _restored_graph(parents, about["graph"], reading)
    columns |= {name: features[name] for name in _FEATURES if name in features and len(features) == len(data)}
    reading.families = _pairs(parents)
    if about.get("space_unit") == "µm":
        reading.length_unit = "µm"
        columns |= {axis: columns[axis] * size for axis, size in zip(names[2:], about["scale"], strict=True)}
    tracks = Tracks.from_reading(reading)
    if not about.get("times"):
        return tracks
    frames, times = zip(*sorted(about["times"].items()), strict=True)
    return replace(
        tracks, spots=tracks.spots.assign(time=np.interp(tracks.spots["frame"], frames, times, np.nan, np.nan))
    )


def _restored_features(rows: pd.DataFrame, before: pd.DataFrame) -> pd.DataFrame:
    """A point is known by its place if it changed its track, and by its track if it moved."""

    def matched(keys: list[str]) -> pd.DataFrame:
        return rows[keys].merge(before.drop_duplicates(keys), how="left").filter(_FEATURES)

    return matched(list(rows.columns.drop("track_id"))).combine_first(matched(["track_id", "frame"]))


def _restored_graph(graph: Graph, before: Graph, reading: Reading) -> Graph:
    """A graph that was set after the data stands. Otherwise the first one does."""
    if not graph:
        return before
    if lost := (before.keys() - graph.keys()) & set(reading.columns["track_id"].astype(int)):
        reading.notes.append(
            Doubt(f"The tracks {listing(sorted(lost))} lost their parents. Assigning layer.data empties layer.graph.")
        )
    return graph


def add_graph_beside(reading: Reading, path: Path) -> None:
    """Use a graph saved as JSON in the same folder, if its mothers end before their daughters begin."""
    for file in files_beside(path, _is_json):
        try:
            pairs = _pairs(json.loads(file.read_bytes())) if file.stat().st_size < _MAX_GRAPH_BYTES else None
        except (ValueError, TypeError, AttributeError, OSError, OverflowError, RecursionError):
            continue
        when = reading.columns.get("frame", reading.columns.get("time"))
        if pairs is None or when is None or when.dtype.kind not in "if":
            continue
        spans = when.groupby(reading.columns["track_id"].to_numpy()).agg(["min", "max"])
        wait = spans["min"].reindex(pairs[0]).to_numpy() - spans["max"].reindex(pairs[1]).to_numpy()
        if (wait >= 0).sum() > 0.9 * np.isfinite(wait).sum():
            reading.families = pairs
            reading.notes.append(f"{reading.name}: divisions come from {listing([file.name])}.")
            return


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _pairs(graph: Graph) -> tuple[np.ndarray, np.ndarray] | None:
    pairs = [(float(child), float(parent)) for child, parents in graph.items() for parent in np.atleast_1d(parents)]
    return (np.array(pairs)[:, 0], np.array(pairs)[:, 1]) if pairs else None


def _layer(tracks: Tracks) -> LayerData:
    known = tracks.movies.iloc[0].dropna().to_dict()
    axes = tracks.axes[::-1]
    in_microns = tracks.space_unit == "µm"
    scale = [pixel_along(axis, known) if in_microns else 1.0 for axis in axes]
    data = tracks.spots[["track_id", "frame", *axes]].to_numpy(float) / [1, 1, *scale]
    parent, child = (tracks.spots["track_id"].to_numpy()[rows] for rows in tracks.link_rows())
    graph: dict[int, list[int]] = {}
    for mother, daughter in zip(parent[parent != child].tolist(), child[parent != child].tolist(), strict=True):
        graph.setdefault(daughter, []).append(mother)
    features = tracks.spots.filter(["spot_id", *_FEATURES])
    spots = pd.DataFrame(data, columns=["track_id", "frame", *axes]).join(features)
    times = dict(zip(tracks.spots["frame"], tracks.times(), strict=True)) if "time" in tracks.spots else None
    about = {"space_unit": tracks.space_unit, "scale": scale, "movie": known, "times": times}
    options = {
        "name": known["movie_id"],
        "graph": graph,
        "scale": (1.0, *scale),
        "features": features,
        "metadata": {"motiw": {**about, "graph": deepcopy(graph), "spots": spots}},
    }
    return data, options, "tracks"
