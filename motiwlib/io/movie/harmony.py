"""The index that Harmony (Operetta, Opera Phenix) writes with its images."""

import functools
import re
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from defusedxml import ElementTree

from motiwlib.calibration import Calibration
from motiwlib.files import decoding
from motiwlib.io.movie.stack import Stack, clock_minutes, in_microns, in_minutes

_IMAGE_NAME = re.compile(r"r\d+c\d+f\d+p\d+-ch(\d+)")
_INDEX_NAMES = ("Index.idx.xml", "Index.xml", "Index.ref.xml")


class _Index(NamedTuple):
    """Pixel sizes and names by channel number, and minutes by file name."""

    pixels: dict[str, Calibration]
    channels: dict[str, str]
    times: dict[str, float]


def find_index(image: Path) -> Path | None:
    """It lies beside the images, or above the folder of each well."""
    if not _IMAGE_NAME.match(image.name):
        return None
    places = (folder / name for folder in image.absolute().parents[:2] for name in _INDEX_NAMES)
    return next(filter(Path.is_file, places), None)


def with_index(stack: Stack, image: Path) -> Stack:
    """The index beats the image's resolution tag, which may hold the camera's pixel."""
    path = find_index(image)
    if path is None:
        return stack
    with decoding(path):
        index = _read_index(path, path.stat().st_mtime_ns)
    channel = _channel(image.name)
    if channel in index.pixels:
        stack = replace(stack, calibration=index.pixels[channel], bare_tag=False)
    if channel in index.channels:
        stack = replace(stack, channels=(index.channels[channel],))
    return replace(stack, stamps=lambda: [index.times[image.name]]) if image.name in index.times else stack


def _channel(name: str) -> str:
    match = _IMAGE_NAME.match(name)
    return str(int(match[1])) if match else ""


@functools.lru_cache(maxsize=2)
def _read_index(path: Path, modified: int) -> _Index:
    """Read as a stream and kept, since one index lists a whole plate. Version 6 describes channels in `Entry`."""
    index = _Index({}, {}, {})
    for _, element in ElementTree.iterparse(path):
        if element.tag.rpartition("}")[2] not in ("Image", "Entry"):
            continue
        fields = {child.tag.rpartition("}")[2]: child for child in element if child.text}
        name = fields["URL"].text.rpartition("/")[2] if "URL" in fields else ""
        channel = element.get("ChannelID") or _channel(name)
        sizes = [fields.get(f"ImageResolution{axis}") for axis in "XY"]
        x, y = (None if size is None else in_microns(size.text, size.get("Unit", "m")) for size in sizes)
        if x:
            index.pixels[channel] = Calibration(x, pixel_height=y)
        if "ChannelName" in fields:
            index.channels[channel] = fields["ChannelName"].text
        if "AbsTime" in fields:
            index.times[name] = clock_minutes(datetime.fromisoformat(fields["AbsTime"].text))
        elif (offset := fields.get("MeasurementTimeOffset")) is not None:
            index.times[name] = in_minutes(offset.text, offset.get("Unit", "s")) or 0.0
        element.clear()
    return index
