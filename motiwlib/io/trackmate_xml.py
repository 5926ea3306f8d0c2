"""TrackMate's XML: the full model, and the simple list of tracks that Icy and the ISBI challenge also use."""

import re
from xml.parsers import expat

import numpy as np
import pandas as pd

from motiwlib.calibration import why_no_pixel_size
from motiwlib.errors import MotiwError
from motiwlib.io.imagej import doubt_default_clock
from motiwlib.spots.assemble import rows_of
from motiwlib.spots.reading import NoTracksError, Reading
from motiwlib.tables.numbers import numbers
from motiwlib.tables.sheets import Content
from motiwlib.tables.units import microns

_SPOT = {
    "id": "ID",
    "x": "POSITION_X",
    "y": "POSITION_Y",
    "z": "POSITION_Z",
    "time": "POSITION_T",
    "frame": "FRAME",
    "radius": "RADIUS",
    "visible": "VISIBILITY",
    "label": "MASK_LABEL",
    "quality": "QUALITY",
    "name": "name",
}
IMAGE_SHAPE = {"n_frames": "nframes", "depth": "nslices", "height": "height", "width": "width"}
_MAX_DEPTH = 100


def is_xml(data: Content) -> bool:
    return bool(re.match(rb"\s*<(\?xml|!DOCTYPE|!--|TrackMate|Tracks|root)", data))


class _Document:
    """The few attributes that matter, gathered as the file streams past."""

    def __init__(self, data: Content) -> None:
        self.spots: list[tuple[str | None, ...]] = []
        self.edges: list[tuple[str | None, ...]] = []
        self.detections: list[tuple[object, ...]] = []
        self.shown: list[str | None] = []
        self.first: dict[str, dict[str, str]] = {}
        self.track: str | None = None
        self.n_tracks = self.depth = 0
        parser = expat.ParserCreate("utf-8")
        parser.StartElementHandler, parser.EndElementHandler = self.start, self.end
        parser.StartDoctypeDeclHandler = self.refuse
        try:
            parser.Parse(data[:].lstrip(), True)
        except expat.ExpatError as error:
            raise MotiwError(f"The XML is cut short or damaged ({error}). Save it again from TrackMate.") from error

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        get = attributes.get
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            raise MotiwError("The XML is nested more deeply than any file of tracks. Check that it is the right file.")
        if tag == "Spot":
            self.spots.append(tuple(map(get, _SPOT.values())))
        elif tag == "Edge":
            self.edges.append((get("SPOT_SOURCE_ID"), get("SPOT_TARGET_ID"), self.track))
        elif tag == "detection":
            self.detections.append((self.n_tracks - 1, get("t"), get("x"), get("y"), get("z")))
        elif tag in ("Track", "particle", "track"):
            self.track, self.n_tracks = get("TRACK_ID", get("trackID", str(self.n_tracks))), self.n_tracks + 1
        elif tag == "TrackID":
            self.shown.append(get("TRACK_ID", get("trackID")))
        else:
            self.first.setdefault(tag, attributes)

    def end(self, tag: str) -> None:
        self.depth -= 1

    def refuse(self, *declaration: object) -> None:
        raise MotiwError("The XML declares a document type or entities, which TrackMate never does. Save it again.")


def read_trackmate_xml(data: Content, name: str, *, untracked: bool = False) -> Reading:
    """The spots of the tracks that pass the file's filters, or with `untracked` all its visible spots."""
    document = _Document(data)
    if document.detections:
        table = _numeric(document.detections, ["track_id", "frame", "x", "y", "z"])
        about = document.first.get("Tracks", {})
        reading = Reading(dict(table.items()), name, length_unit=about.get("spaceUnits"), first_frame=0)
        reading.time_unit, reading.interval = about.get("timeUnits"), _positive(about, "frameInterval")
    elif document.spots:
        reading = _full_model(document, name, untracked)
    elif "AllSpots" in document.first or "Tracks" in document.first:
        raise NoTracksError("The movie has no tracks: the XML holds no spots. Check the tracker's settings.")
    else:
        raise MotiwError("The XML holds no spots. In TrackMate, use Save, or the action 'Export tracks to XML file'.")
    doubt_default_clock(reading)
    return reading


def _full_model(document: _Document, name: str, untracked: bool) -> Reading:
    spots = _numeric(document.spots, list(_SPOT))
    edges = _numeric(document.edges, ["source", "target", "track"])
    model, image = document.first.get("Model", {}), document.first.get("ImageData", {})
    reading = Reading({}, name, length_unit=model.get("spatialunits"), time_unit=model.get("timeunits"), first_frame=0)
    keep = (spots["visible"] != 0).to_numpy()
    reading.report(int((~keep).sum()), "left out {} spot[s] that the file's filters hide")
    if not untracked:
        if "FilteredTracks" in document.first:
            shown = edges["track"].isin(_numeric([(track,) for track in document.shown], ["track"])["track"])
            reading.report(edges["track"][~shown].nunique(), "left out {} track[s] that the file's filters hide")
            in_hidden = spots["id"].isin(edges[~shown][["source", "target"]].to_numpy().ravel()).to_numpy()
            edges, keep = edges[shown], keep & ~in_hidden
        if edges.empty:
            raise NoTracksError(
                "No track passes the file's filters. Relax them, or link the spots with: motiw track --spots"
            )
        ends = rows_of([spots["id"]], [np.r_[edges["source"], edges["target"]]])
        spots["track_id"] = np.r_[edges["track"], edges["track"], -1][ends]
        reading.report(int((keep & (ends < 0)).sum()), "left out {} spot[s] in no track")
        keep = keep & (ends >= 0)
    spots = spots[keep].reset_index(drop=True)
    reading.table = spots[["quality"]].dropna(axis=1)
    reading.links = rows_of([edges["source"]], [spots["id"]]), rows_of([edges["target"]], [spots["id"]])
    if spots["name"].fillna("").str.fullmatch(r"(ID\d+)?").all():
        del spots["name"]
    reading.columns = {
        ours: column for ours, column in spots.items() if column.notna().any() or ours in ("x", "y", "time")
    }
    if "frame" in reading.columns and spots["time"].isna().all():
        del reading.columns["time"]
    _describe_image(reading, image)
    return reading


def _describe_image(reading: Reading, image: dict[str, str]) -> None:
    reading.interval = _positive(image, "timeinterval")
    solid = "z" in reading.columns and reading.columns["z"].nunique() > 1
    shape = {ours: _positive(image, theirs) for ours, theirs in IMAGE_SHAPE.items() if solid or ours != "depth"}
    reading.movie = {name: int(size) for name, size in shape.items() if size and size < 2**31}
    pixel = {"x": "pixelwidth", "y": "pixelheight", "z": "voxeldepth", "radius": "pixelwidth"}
    sizes = {axis: _positive(image, theirs) for axis, theirs in pixel.items()}
    unit = microns(reading.length_unit)
    is_inches = (reading.length_unit or "").startswith("inch")
    mistaken = why_no_pixel_size(sizes["x"] * unit) if unit and sizes["x"] else None
    if unit and not mistaken:
        known = {"pixel_size": sizes["x"], "z_step": sizes["z"] if solid else None}
        reading.movie |= {name: size * unit for name, size in known.items() if size}
    elif sizes["x"] and (is_inches or mistaken):
        # Inches are a TIFF's printing resolution, never a calibration.
        size = f"{sizes['x']:g} {reading.length_unit}"
        reading.notes.append(f"The pixel size of {size} is {mistaken or 'for printing'}, so positions are in pixels.")
        reading.columns |= {
            axis: reading.columns[axis] / (sizes[axis] or 1) for axis in pixel if axis in reading.columns
        }
        reading.length_unit = "pixel"


def _numeric(rows: list, names: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=names, dtype=object)
    for name in names:
        try:
            table[name] = table[name].astype("str" if name == "name" else np.float64)
        except ValueError:
            table[name] = numbers(table[name])
    return table


def _positive(attributes: dict[str, str], name: str) -> float | None:
    value = pd.to_numeric(attributes.get(name, "").replace(",", "."), errors="coerce")
    return float(value) if 0 < value < np.inf else None
