"""Write tracks as a TrackMate model, to be viewed and corrected in Fiji."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

import numpy as np
import pandas as pd

from motiwlib.calibration import pixel_along, rounded
from motiwlib.files import decoding
from motiwlib.io.trackmate_xml import IMAGE_SHAPE
from motiwlib.notes import Doubt
from motiwlib.tables.units import microns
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
_TIFF_UNITS = {2: "inch", 3: "cm"}
_SCREEN_DPI = 72  # The one resolution that ImageJ ignores.


class _Scale(NamedTuple):
    """The size of a pixel along x, y and z."""

    sizes: tuple[float, ...] = (1.0, 1.0, 1.0)
    unit: str = "pixel"


def write_trackmate_xml(tracks: Tracks, path: Path, image: Path | None = None) -> list[str]:
    """Write one movie as a model that TrackMate opens for editing, over `image` if it is given. Returns notes.

    TrackMate divides positions by the pixel size of the image that it opens, so they are written in that one.
    """
    known = tracks.movies.iloc[0].dropna()
    notes: list[str] = []
    own = _Scale(tuple(pixel_along(axis, known) for axis in "xyz"), "micron") if tracks.space_unit == "µm" else _Scale()
    scale = _scale_in_fiji(image) if image and image.is_file() else own
    if tracks.space_unit == "µm" and "pixel_size" not in known:  # There is no way back to pixels.
        if scale.unit != "micron":
            notes.append(Doubt(f"{image} is not in µm. Set its pixel size in Fiji, or the spots will lie wrongly."))
        own = scale = scale if scale.unit == "micron" else own
    factors = dict(zip(("x", "y", "z", "radius"), np.divide(scale.sizes, own.sizes)[[0, 1, 2, 0]], strict=True))
    scaled = {
        name: (tracks.spots[name] * by).round(12) for name, by in factors.items() if name in tracks.spots and by != 1
    }
    if scale.unit != own.unit or not np.isclose(factors["x"], 1):
        notes.append(f"Positions are written in the unit that Fiji reads from {image}: {scale.unit}.")
    with path.open("w", encoding="utf-8", newline="\n") as file:
        lines = _lines(replace(tracks, spots=tracks.spots.assign(**scaled)), scale, image)
        file.writelines(f"{line}\n" for line in lines)
    return notes


def _scale_in_fiji(image: Path) -> _Scale:
    """ImageJ believes a TIFF's resolution tags, whatever they hold. Other formats open through Bio-Formats."""
    import tifffile

    from motiwlib.io.movie import find_movies
    from motiwlib.io.movie.paths import open_file
    from motiwlib.io.movie.stack import split_field

    with decoding(image):
        if image.suffix.lower() not in (".tif", ".tiff"):
            known = open_file(*split_field(next(iter(find_movies(image)), image))).calibration
            width, height, step = known.pixel_size, known.pixel_height, known.z_step
            return _Scale((width, height, step or 1.0), "micron") if width and height else _Scale()
        with tifffile.TiffFile(image) as tiff:
            page, header = tiff.pages.first, tiff.imagej_metadata or {}
            dots, tag_unit = page.resolution, _TIFF_UNITS.get(page.tags.valueof("ResolutionUnit"))
    if 0 in dots or (tag_unit == "inch" and dots[0] == _SCREEN_DPI):
        dots, tag_unit = (1, 1), None
    unit = header.get("unit", tag_unit) or "pixel"
    if tag_unit == "cm" and microns(unit) == 1:  # As Micro-Manager writes it.
        dots = (dots[0] / 1e4, dots[1] / 1e4)
    sizes = (rounded(1 / dots[0]), rounded(1 / dots[1]), float(header.get("spacing", 1)))
    return _Scale(sizes, "micron" if microns(unit) == 1 else unit)


def _tag(tag: str, end: str = "/", /, **attributes: object) -> str:
    # XML cannot hold control characters, even as references.
    values = {key: re.sub("[\0-\x08\x0b\x0c\x0e-\x1f]", " ", str(value)) for key, value in attributes.items()}
    return f"<{tag} {' '.join(f'{key}={quoteattr(value)}' for key, value in values.items())}{end}>"


def _lines(tracks: Tracks, scale: _Scale, image: Path | None) -> Iterator[str]:
    known = tracks.movies.iloc[0].dropna()
    interval = known["frame_interval"] if tracks.time_unit == "min" else 1.0
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<TrackMate version="7.11.1">\n<Log>Written by MotIW.</Log>'
    yield _tag("Model", "", spatialunits=scale.unit, timeunits=tracks.time_unit)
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
    yield from _spot_lines(tracks)
    yield from _track_lines(tracks)
    yield "</Model>"
    yield from _settings_lines(tracks, known, interval, scale, image)
    yield '<GUIState state="ConfigureViews"/>'
    yield '<DisplaySettings>{"name": "MotIW"}</DisplaySettings>\n</TrackMate>'


def _spot_lines(tracks: Tracks) -> Iterator[str]:
    spots = tracks.spots.reindex(columns=["frame", "x", "y", "z", "radius", "label", "name"])
    spots = spots.fillna({"z": 0.0, "radius": DEFAULT_RADIUS}).assign(time=tracks.times())
    yield f'<AllSpots nspots="{len(spots)}">'
    for frame, group in spots.groupby("frame"):
        yield f'<SpotsInFrame frame="{frame}">'
        for row, _, x, y, z, radius, label, name, time in group.itertuples():
            start = _tag("Spot", "", ID=row, name=name)[:-1] if pd.notna(name) else f'<Spot ID="{row}" name="ID{row}"'
            mask = f' MASK_LABEL="{label:.0f}"' if pd.notna(label) else ""
            yield (
                f'{start} QUALITY="1.0" POSITION_T="{time}" FRAME="{frame}" VISIBILITY="1" '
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


def _settings_lines(
    tracks: Tracks, known: pd.Series, interval: float, scale: _Scale, image: Path | None
) -> Iterator[str]:
    width, height, step = scale.sizes
    last = tracks.spots.reindex(columns=["frame", "z", "y", "x"]).max().fillna(0) / [1, step, height, width]
    shape = {
        theirs: int(known.get(ours, max(end, 0) + 1))
        for (ours, theirs), end in zip(IMAGE_SHAPE.items(), last, strict=True)
    }
    place = (
        {"filename": image.name, "folder": image.absolute().parent}
        if image
        else {"filename": f"{known['movie_id']}.tif", "folder": ""}
    )
    sizes = {"pixelwidth": width, "pixelheight": height, "voxeldepth": step, "timeinterval": interval}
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
