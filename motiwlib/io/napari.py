"""napari's Tracks layer: rows of (id, t, [z], y, x) and a graph from each track to its parents."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from motiwlib.errors import MotiwError, listing
from motiwlib.io.spots.assemble import assemble
from motiwlib.io.spots.reading import Reading
from motiwlib.io.tables.companions import files_beside
from motiwlib.tracks import DEFAULT_MOVIE, Tracks

LayerData = tuple[np.ndarray, dict[str, Any], str]
Graph = Mapping[Any, int | list[int]]
_MAX_GRAPH_BYTES = 200 * 2**20


def to_napari(tracks: Tracks) -> list[LayerData]:
    """One Tracks layer per movie, as `(data, options, "tracks")`: `viewer.add_tracks(data, **options)`.

    Positions are in pixels where the pixel size is known, with `scale` leading back to µm. Give the image the
    same `scale`.
    """
    movie = tracks.spots["movie_id"]
    return [_layer(tracks.select(movie == name)) for name in movie.unique()]


def from_napari(layer: Any, graph: Graph | None = None) -> Tracks:
    """Take back a Tracks layer, a tuple from `to_napari`, or rows of (id, t, [z], y, x) and a graph."""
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
    columns |= {
        name: features[name] for name in ("label", "radius", "name") if name in features and len(features) == len(data)
    }
    about = options.get("metadata", {}).get("motiw", {})
    reading = Reading(columns, options.get("name", DEFAULT_MOVIE), first_frame=0, movie=dict(about.get("movie", {})))
    reading.families = _pairs(options.get("graph") or {} if graph is None else graph)
    if about.get("space_unit") == "µm":
        reading.length_unit = "µm"
        columns |= {axis: columns[axis] * size for axis, size in zip(names[2:], about["scale"], strict=True)}
    return assemble(reading)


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
    scale = [known.get("z_step" if axis == "z" else "pixel_size", 1.0) if in_microns else 1.0 for axis in axes]
    data = tracks.spots[["track_id", "frame", *axes]].to_numpy(float) / [1, 1, *scale]
    parent, child = (tracks.spots["track_id"].to_numpy()[rows] for rows in tracks.link_rows())
    graph: dict[int, list[int]] = {}
    for mother, daughter in zip(parent[parent != child].tolist(), child[parent != child].tolist(), strict=True):
        graph.setdefault(daughter, []).append(mother)
    options = {
        "name": known["movie_id"],
        "graph": graph,
        "scale": (1.0, *scale),
        "features": tracks.spots[[name for name in ("label", "radius", "name") if name in tracks.spots]],
        "metadata": {"motiw": {"space_unit": tracks.space_unit, "scale": scale, "movie": known}},
    }
    return data, options, "tracks"
