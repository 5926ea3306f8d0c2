"""TIFF stacks: plain, ImageJ, OME and MetaMorph."""

import json
import math
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from defusedxml import ElementTree

from motiwlib.io.files import damaged
from motiwlib.io.movie.stack import COLOURS, Stack, check_size, in_microns, in_minutes, square_pixel
from motiwlib.movie import Image


def tiff_fields(path: Path) -> list[str]:
    """The stage positions that start in this file, numbered from 0. One OME-TIFF may span several files."""
    with tifffile.TiffFile(path) as tiff:
        images = _ome_pixels(tiff)
        own = ElementTree.fromstring(tiff.ome_metadata).get("UUID") if images else None
    starts = [pixels.findtext("{*}TiffData/{*}UUID") for pixels in images] or [None]
    return [str(number) for number, start in enumerate(starts) if own is None or start in (None, "", own)]


def tiff_parts(path: Path) -> list[Path]:
    """The files that an OME-TIFF names as holding its planes, and the file itself."""
    with tifffile.TiffFile(path) as tiff:
        parts = [part for pixels in _ome_pixels(tiff) for part in pixels.findall("{*}TiffData/{*}UUID")]
    named = {path.parent / part.get("FileName", path.name) for part in parts}
    return sorted(filter(Path.is_file, named | {path}))


def open_tiff(path: Path, field: str) -> Stack:
    tiff = tifffile.TiffFile(path, is_mmstack=False)  # Micro-Manager's files are read as the OME-TIFF they are.
    try:
        stack = _describe(path, tiff, int(field or 0))
    except BaseException:
        tiff.close()
        raise
    weakref.finalize(stack.read, tiff.close)
    return stack


def _describe(path: Path, tiff: tifffile.TiffFile, field: int) -> Stack:
    if not tiff.pages:
        raise damaged(path, "it has no page")
    first = tiff.pages.first
    check_size(path, first.axes, first.shape)
    ome = _ome_pixels(tiff)
    declared = _declared_shape(tiff, ome[field] if ome else None)
    check_size(path, "Q" * len(declared) + "YX", (*declared, 1, 1))
    series = tiff.series[field]
    if not ome and len(tiff.series) > 1:
        series = _join_pages(path, tiff)
    axes, shape = _axes(tiff, series), series.shape
    check_size(path, axes, shape)
    planes = series.size // (first.imagelength * first.imagewidth)
    if planes < math.prod(declared):
        raise damaged(path, f"it should hold {math.prod(declared):,} planes")
    colours = COLOURS if "S" in series.axes and "C" in axes and first.photometric == 2 else ()
    known: dict[str, Any] = {"channels": colours}
    known |= _ome_calibration(ome[field]) if ome else _calibration(tiff)
    return Stack(_reader(path, tiff, series), axes, shape, series.dtype, **known)


def _ome_pixels(tiff: tifffile.TiffFile) -> list[Any]:
    """The description of each image. ImageJ keeps stale OME text when it saves a part of a movie."""
    if not tiff.pages or not tiff.is_ome or tiff.is_imagej:
        return []
    return ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image/{*}Pixels")


def _declared_shape(tiff: tifffile.TiffFile, ome: Any) -> list[int]:
    """The axes before y and x, by the header. tifffile falls back on the pages it finds if they are fewer."""
    if ome is not None:
        return [int(ome.get(f"Size{axis}", 1)) for axis in "TCZ"]
    if tiff.is_imagej:
        header = tiff.imagej_metadata or {}
        product = math.prod(header.get(axis, 1) for axis in ("frames", "slices", "channels"))
        return [max(product, header.get("images", 1))]
    first = tiff.pages.first
    if (first.shaped_description or "").startswith("{"):
        return [math.prod(json.loads(first.description)["shape"]) // (first.imagelength * first.imagewidth)]
    return []


def _join_pages(path: Path, tiff: tifffile.TiffFile) -> tifffile.TiffPageSeries:
    """Frames appended one by one are each a series of their own. Thumbnails are left out."""
    parts = [series for series in tiff.series if not series.keyframe.is_reduced]
    if len(parts) == 1:
        return parts[0]
    first = parts[0]
    if any((part.shape, part.dtype) != (first.shape, first.dtype) for part in parts):
        raise damaged(path, "its pages differ in size or type")
    pages = [page for part in parts for page in part]
    return tifffile.TiffPageSeries(pages, (len(parts), *first.shape), first.dtype, "Q" + first.axes)


def _axes(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> str:
    """Axis letters, with Q for those that a writer fills in by default."""
    axes = series.axes
    if series.kind == "shaped" and axes.endswith("SYX") and "axes" not in tiff.pages.first.description:
        axes = axes.replace("S", "Q")  # tifffile stores any three or four planes as colours.
    if series.kind in ("imagej", "stk") and "T" not in axes:
        axes = axes.replace("Z", "Q")
        if "C" in axes and series.shape[axes.index("C")] > 7:  # More than ImageJ can show: tifffile's default.
            axes = axes.replace("C", "Q")
    return "".join(axis if axis in "TCZYX" else "C" if axis == "S" else "Q" for axis in axes)


def _reader(
    path: Path, tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries
) -> Callable[[Sequence[int | slice]], Image]:
    """Check that every page is there, and return a function that reads only the pages it needs."""
    page_shape = series.keyframe.shape
    page_size = math.prod(page_shape)
    inner = next(n for n in range(2, series.ndim + 1) if math.prod(series.shape[-n:]) == page_size)
    numbers = np.arange(series.size // page_size).reshape(series.shape[:-inner])
    offset = None if series.is_multifile else series.dataoffset
    dtype = series.dtype.newbyteorder(tiff.byteorder)
    pages = [] if offset else _whole_pages(path, tiff, series, numbers.size)
    if offset and offset + series.nbytes > tiff.filehandle.size:
        raise damaged(path, "it ends before its last frame")
    if series.kind in ("generic", "uniform"):
        _check_last_page(path, tiff)
    tiff.filehandle.set_lock(True)
    other_files = threading.Lock()

    def read_page(number: int) -> Image:
        if offset:
            return np.fromfile(path, dtype, page_size, offset=offset + number * page_size * dtype.itemsize)
        if series.is_multifile:
            with other_files, tifffile.TiffFile(pages[number].parent.filehandle.path) as other:
                return other.pages[pages[number].index].asarray()
        return pages[number].asarray(maxworkers=1)

    def read(index: Sequence[int | slice]) -> Image:
        chosen = numbers[tuple(index[:-inner])]
        planes = [read_page(int(n)).reshape(series.shape[-inner:])[tuple(index[-inner:])] for n in chosen.flat]
        return np.reshape(planes if chosen.ndim else planes[0], chosen.shape + planes[0].shape)

    return read


def _whole_pages(path: Path, tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries, count: int) -> list[Any]:
    pages: list[Any] = list(series)
    for number in range(count):
        page = pages[number] if number < len(pages) else None
        if page is None:
            raise damaged(path, f"plane {number + 1:,} of {count:,} is missing")
        key, stored = page.keyframe, page.databytecounts
        if (
            len(stored) < math.prod(key.chunked)
            or page.dataoffsets[-1] + stored[-1] > page.parent.filehandle.size
            or (key.compression == 1 and sum(stored) * 8 < key.size * key.bitspersample)
        ):
            raise damaged(path, f"plane {number + 1:,} of {count:,} is incomplete")
    return pages


def _check_last_page(path: Path, tiff: tifffile.TiffFile) -> None:
    """A whole file's last page points to no further page."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise damaged(path, f"pages after page {len(tiff.pages):,} are missing")


def _ome_calibration(pixels: Any) -> dict[str, Any]:
    x, y, z = (in_microns(pixels.get(f"PhysicalSize{a}"), pixels.get(f"PhysicalSize{a}Unit", "um")) for a in "XYZ")
    interval = in_minutes(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
    starts = {
        int(plane.get("TheT")): in_minutes(plane.get("DeltaT"), plane.get("DeltaTUnit", "s")) or 0.0
        for plane in pixels.findall("{*}Plane[@DeltaT][@TheZ='0'][@TheC='0']")
    }
    if len(starts) > 1 and not interval:
        interval = in_minutes(np.median(np.diff([starts[t] for t in sorted(starts)])), "min")
    names = tuple(channel.get("Name") for channel in pixels.findall("{*}Channel"))
    named = {"channels": names} if all(names) and len(names) == int(pixels.get("SizeC", 1)) else {}
    return {"pixel_size": square_pixel(x, y), "z_step": z, "frame_interval": interval, **named}


def _calibration(tiff: tifffile.TiffFile) -> dict[str, Any]:
    """Resolution tags count only in a metric unit: dots per inch are a printer's setting."""
    first = tiff.pages.first
    if tiff.is_stk and (stk := tiff.stk_metadata or {}).get("SpatialCalibration"):
        x, y = (in_microns(stk.get(f"{axis}Calibration"), stk.get("CalibrationUnits")) for axis in "XY")
        return {"pixel_size": square_pixel(x, y)}
    header = tiff.imagej_metadata or {}
    unit = header.get("unit") or {3: "cm", 4: "mm", 5: "um"}.get(first.resolutionunit)
    x, y = (in_microns(1 / dots, unit) if dots else None for dots in first.resolution)
    return {
        "pixel_size": square_pixel(x, y) if "XResolution" in first.tags else None,
        "z_step": in_microns(header.get("spacing"), header.get("zunit", unit)),
        "frame_interval": in_minutes(header.get("finterval"), header.get("tunit", "s")),
    }
