"""Write tracks as a TrackMate model, to be viewed and corrected in Fiji."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np
import pandas as pd

from motiwlib.io.trackmate_xml import IMAGE_SHAPE
from motiwlib.tracks import Tracks

_FEATURES = {
    "Spot": "QUALITY:QUALITY POSITION_X:POSITION POSITION_Y:POSITION POSITION_Z:POSITION POSITION_T:TIME "
    "FRAME:int RADIUS:LENGTH VISIBILITY:int MASK_LABEL:int",
    "Edge": "SPOT_SOURCE_ID:int SPOT_TARGET_ID:int LINK_COST:COST",
    "Track": "TRACK_INDEX:int TRACK_ID:int NUMBER_SPOTS:int",
}
_ANALYZERS = {
    "Spot": [],
    "Edge": ["Edge target", "Edge speed", "Edge location"],
    "Track": ["Branching analyzer", "Track duration", "Track index", "Track location", "Track speed"],
}
DEFAULT_RADIUS = 5.0


def write_trackmate_xml(tracks: Tracks, path: Path, image: Path | None = None) -> None:
    """Write one movie as a model that TrackMate opens for editing, over `image` if it is given."""
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in _lines(tracks, image))


def _tag(tag: str, end: str = "/", /, **attributes: object) -> str:
    # XML cannot hold control characters, even as references.
    values = {key: re.sub("[\0-\x08\x0b\x0c\x0e-\x1f]", " ", str(value)) for key, value in attributes.items()}
    return f"<{tag} {' '.join(f'{key}={quoteattr(value)}' for key, value in values.items())}{end}>"


def _lines(tracks: Tracks, image: Path | None) -> Iterator[str]:
    known = tracks.movies.iloc[0].dropna()
    interval = known["frame_interval"] if tracks.time_unit == "min" else 1.0
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<TrackMate version="7.11.1">\n<Log>Written by MotIW.</Log>'
    space = "micron" if tracks.space_unit == "µm" else "pixel"
    yield _tag("Model", "", spatialunits=space, timeunits=tracks.time_unit)
    yield "<FeatureDeclarations>"
    for kind, features in _FEATURES.items():
        yield f"<{kind}Features>"
        for key, dimension in (feature.split(":") for feature in features.split()):
            title, whole = key.replace("_", " ").capitalize(), dimension == "int"
            dimension = "NONE" if whole else dimension
            yield _tag(
                "Feature", feature=key, name=title, shortname=title, dimension=dimension, isint=str(whole).lower()
            )
        yield f"</{kind}Features>"
    yield "</FeatureDeclarations>"
    yield from _spot_lines(tracks, interval)
    yield from _track_lines(tracks)
    yield "</Model>"
    yield from _settings_lines(tracks, known, interval, image)
    yield '<GUIState state="ConfigureViews"/>'
    yield '<DisplaySettings>{"name": "MotIW"}</DisplaySettings>\n</TrackMate>'


def _spot_lines(tracks: Tracks, interval: float) -> Iterator[str]:
    spots = tracks.spots.reindex(columns=["frame", "x", "y", "z", "radius", "label", "name"])
    spots = spots.fillna({"z": 0.0, "radius": DEFAULT_RADIUS})
    yield f'<AllSpots nspots="{len(spots)}">'
    for frame, group in spots.groupby("frame"):
        yield f'<SpotsInFrame frame="{frame}">'
        for row, _, x, y, z, radius, label, name in group.itertuples():
            start = _tag("Spot", "", ID=row, name=name)[:-1] if pd.notna(name) else f'<Spot ID="{row}" name="ID{row}"'
            mask = f' MASK_LABEL="{label:.0f}"' if pd.notna(label) else ""
            yield (
                f'{start} QUALITY="1.0" POSITION_T="{frame * interval}" FRAME="{frame}" VISIBILITY="1" '
                f'RADIUS="{radius}" POSITION_X="{x}" POSITION_Y="{y}" POSITION_Z="{z}"{mask}/>'
            )
        yield "</SpotsInFrame>"
    yield "</AllSpots>"


def _track_lines(tracks: Tracks) -> Iterator[str]:
    """What TrackMate calls a track is a whole family."""
    from scipy.sparse import coo_array, csgraph

    source, target = tracks.link_rows()
    graph = coo_array((np.ones(len(source), bool), (source, target)), shape=(len(tracks.spots),) * 2)
    family = csgraph.connected_components(graph, directed=False)[1]
    families = pd.DataFrame({"source": source, "target": target}).groupby(family[source])
    sizes = np.bincount(family)
    yield "<AllTracks>"
    for index, (number, links) in enumerate(families):
        yield _tag("Track", "", name=f"Track_{index}", TRACK_ID=index, TRACK_INDEX=index, NUMBER_SPOTS=sizes[number])
        for start, end in links.to_numpy().tolist():
            yield f'<Edge SPOT_SOURCE_ID="{start}" SPOT_TARGET_ID="{end}" LINK_COST="-1.0"/>'
        yield "</Track>"
    yield "</AllTracks>\n<FilteredTracks>"
    yield from (f'<TrackID TRACK_ID="{index}"/>' for index in range(families.ngroups))
    yield "</FilteredTracks>"


def _settings_lines(tracks: Tracks, known: pd.Series, interval: float, image: Path | None) -> Iterator[str]:
    in_microns = tracks.space_unit == "µm"
    pixel, step = (known.get(name, 1.0) if in_microns else 1.0 for name in ("pixel_size", "z_step"))
    last = tracks.spots.reindex(columns=["frame", "z", "y", "x"]).max().fillna(0) / [1, step, pixel, pixel]
    shape = {
        theirs: int(known.get(ours, max(end, 0) + 1))
        for (ours, theirs), end in zip(IMAGE_SHAPE.items(), last, strict=True)
    }
    place = (
        {"filename": image.name, "folder": image.absolute().parent}
        if image
        else {"filename": f"{known['movie_id']}.tif", "folder": ""}
    )
    sizes = {"pixelwidth": pixel, "pixelheight": pixel, "voxeldepth": step, "timeinterval": interval}
    yield "<Settings>"
    yield _tag("ImageData", **place, **shape, **sizes)
    ends = {f"{axis}end": size - 1 for axis, size in zip("tzyx", shape.values(), strict=True)}
    yield _tag("BasicSettings", **{f"{axis}start": 0 for axis in "xyzt"}, **ends)
    yield _tag("DetectorSettings", DETECTOR_NAME="MANUAL_DETECTOR", RADIUS=DEFAULT_RADIUS)
    yield _tag("InitialSpotFilter", feature="QUALITY", value=0.0, isabove="true")
    yield '<SpotFilterCollection/>\n<TrackerSettings TRACKER_NAME="MANUAL_TRACKER"/>'
    yield "<TrackFilterCollection/>\n<AnalyzerCollection>"
    for kind, keys in _ANALYZERS.items():
        yield f"<{kind}Analyzers>{''.join(_tag('Analyzer', key=key) for key in keys)}</{kind}Analyzers>"
    yield "</AnalyzerCollection>\n</Settings>"
