"""What a TIFF says about how it was filmed. An instrument's own record beats ImageJ's, which beats the tags."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import tifffile

from motiwlib.calibration import Calibration, why_no_pixel_size
from motiwlib.io.movie.stack import Stack, clock_minutes, in_microns, in_minutes
from motiwlib.tables.units import minutes

# Dots per inch are a printer's setting.
_METRIC_UNITS = {3: "cm", 4: "mm", 5: "um"}
_MS_PER_MINUTE = 60_000
_MICRO_MANAGER_TAG = 51123
_MICRO_MANAGER_TIME = re.compile(r"ElapsedTime-ms[\"']: ?[\"']?([\d.]+)")
# How MetaMorph and MetaXpress, and Cytation, write the time of a page.
_CLOCKS = {
    r'"acquisition-time-local"[^>]*value="(\d{8} [\d:]{8})(\.\d+)?"': "%Y%m%d %H:%M:%S",
    r"(?s)<BTIImageMetaData.*?<Date>(\d\d/\d\d/\d\d</Date>\s*<Time>[\d:]{8})(\.\d+)?<": "%m/%d/%y</Date><Time>%H:%M:%S",
}


def with_metadata(stack: Stack, tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries, ome: Any) -> Stack:
    """Add the calibration, time stamps and channel names. `ome` is the image's `Pixels` element, if any."""
    stack = replace(stack, stamps=lambda: _page_times(tiff, series, stack))
    if ome is not None:
        return _with_ome(stack, ome)
    own = _instrument_calibration(tiff)
    if own is None:
        # ImageJ saves a tag that it found in a camera's file under the tag's own unit.
        bare_tag = (tiff.imagej_metadata or {}).get("unit", "cm") == "cm"
        return replace(stack, calibration=_imagej_calibration(tiff), bare_tag=bare_tag)
    channel = _property(tiff.pages.first.description, "_IllumSetting_")
    return replace(stack, calibration=own, channels=(channel,) if channel and not stack.channels else stack.channels)


def _with_ome(stack: Stack, pixels: Any) -> Stack:
    x, y, z = (in_microns(pixels.get(f"PhysicalSize{a}"), pixels.get(f"PhysicalSize{a}Unit", "um")) for a in "XYZ")
    interval = in_minutes(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
    starts = {
        int(plane.get("TheT", 0)): float(plane.get("DeltaT")) * (minutes(plane.get("DeltaTUnit", "s")) or np.nan)
        for plane in pixels.findall("{*}Plane[@DeltaT][@TheZ='0'][@TheC='0']")
    }
    if starts:
        stack = replace(stack, stamps=lambda: [starts.get(t, np.nan) for t in range(int(pixels.get("SizeT", 1)))])
    names = tuple(channel.get("Name") for channel in pixels.findall("{*}Channel"))
    if all(names) and len(names) == int(pixels.get("SizeC", 1)):
        stack = replace(stack, channels=names)
    return replace(stack, calibration=Calibration(x, z, interval, y))


def _instrument_calibration(tiff: tifffile.TiffFile) -> Calibration | None:
    """From MetaMorph's two formats, Zeiss's LSM or Cytation. None for other files."""
    page = tiff.pages.first
    if "spatial-calibration-state" in page.description:
        state, unit, *sizes = (
            _property(page.description, f"spatial-calibration-{key}") for key in ("state", "units", "x", "y")
        )
        x, y = (in_microns(size, unit) if state == "on" else None for size in sizes)
        return Calibration(x, pixel_height=y)
    if (stk := tiff.stk_metadata or {}).get("SpatialCalibration"):
        x, y = (in_microns(stk.get(f"{axis}Calibration"), stk.get("CalibrationUnits")) for axis in "XY")
        return Calibration(x, pixel_height=y)
    if lsm := tiff.lsm_metadata:
        x, y, z = (in_microns(lsm.get(f"VoxelSize{axis}"), "m") for axis in "XYZ")
        return Calibration(x, z, in_minutes(lsm.get("TimeIntervall")), y)
    if width := re.search(r"<ImageWidthMicrons>([\d.]+)<", page.description):
        return Calibration(in_microns(float(width[1]) / page.imagewidth))
    return None


def _property(description: str, name: str) -> str | None:
    match = re.search(f'prop id="{name}"[^>]*value="([^"]*)"', description)
    return match[1] if match else None


def _imagej_calibration(tiff: tifffile.TiffFile) -> Calibration:
    page, header = tiff.pages.first, tiff.imagej_metadata or {}
    unit, tag_unit = header.get("unit"), _METRIC_UNITS.get(page.resolutionunit)
    width, height = (1 / dots if dots and "XResolution" in page.tags else None for dots in page.resolution)
    x, y = in_microns(width, unit or tag_unit), in_microns(height, header.get("yunit", unit or tag_unit))
    if x and tag_unit and why_no_pixel_size(x):  # Micro-Manager writes pixels per cm beside unit=um.
        x, y = in_microns(width, tag_unit), in_microns(height, tag_unit)
    z_unit = header.get("zunit", unit)
    # ImageJ leaves out a spacing of 1.
    implied = 1 if x and header.get("slices", 1) > 1 and in_microns(1, z_unit) == 1 else None
    z = in_microns(header.get("spacing", implied), z_unit)
    return Calibration(x, z, in_minutes(header.get("finterval"), header.get("tunit", "s")), y)


def _page_times(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries, stack: Stack) -> list[float]:
    """The minutes at which each frame began, or each page if nothing says what pages are."""
    if tiff.is_lsm:
        return [seconds / 60 for seconds in (tiff.lsm_metadata or {}).get("TimeStamps", ())]
    if (created := (tiff.stk_metadata or {}).get("DatetimeCreated")) is not None:
        return ((created - np.datetime64(0, "s")) / np.timedelta64(1, "m")).tolist()
    if np.isnan(first := _page_time(tiff.pages.first)):
        # Micro-Manager's single images hold their record where ImageJ shows it.
        elapsed = _MICRO_MANAGER_TIME.search((tiff.imagej_metadata or {}).get("Info", ""))
        return [float(elapsed[1]) / _MS_PER_MINUTE] if elapsed else []
    count = stack.size("T") * stack.size("Q")
    if count == 1 or series.is_multifile or stack.axes[0] not in "TQ" or len(series) % count:
        return [first]
    return [_page_time(page.aspage()) for page in series[:: len(series) // count] if page is not None]


def _page_time(page: tifffile.TiffPage) -> float:
    if elapsed := _MICRO_MANAGER_TIME.search(str(page.tags.valueof(_MICRO_MANAGER_TAG))):
        return float(elapsed[1]) / _MS_PER_MINUTE
    for pattern, layout in _CLOCKS.items():
        if match := re.search(pattern, page.description):
            with suppress(ValueError):
                moment = datetime.strptime(re.sub(r">\s+", ">", match[1]), layout)
                return clock_minutes(moment) + float(match[2] or 0) / 60
    return np.nan
