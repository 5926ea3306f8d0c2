"""From the network's maps to labels: the pixels that flow to one place are one nucleus."""

import cv2
import numpy as np

from motiwlib.compute import kernel
from motiwlib.imaging.objects import measure_frame
from motiwlib.movie import Image

_STEPS = 5
_STEP_LENGTH = 1.4  # Pixels moved per unit of flow.
_LEAST_PARTING = 0.0  # Between two nuclei, the flow parts by at least this much from one pixel to the next.
_LEAST_AREA = 9  # In working pixels: a tenth of a typical nucleus.
_LEAST_ODDS = 1.5  # Mean log odds of an object's pixels.


def group_pixels(maps: Image) -> Image:
    """Labels from 1, at the working size."""
    pixels, ends, reached = _follow(maps, _STEPS, _STEP_LENGTH)
    count, centres = cv2.connectedComponents(reached)
    labels = np.zeros(maps.shape[:2], np.int32)
    labels.reshape(-1)[pixels] = basin = centres.reshape(-1)[ends].astype(np.intp)
    owner = _merge_basins(*_borders(labels, pixels, maps), np.bincount(basin, minlength=count))[basin]
    area = np.bincount(owner, minlength=count)
    odds = np.bincount(owner, maps.reshape(-1, 4)[pixels, 0], count)
    kept = (area >= _LEAST_AREA) & (odds >= _LEAST_ODDS * area)
    labels.reshape(-1)[pixels] = (np.cumsum(kept) * kept)[owner]
    return labels


def _borders(labels: Image, pixels: Image, maps: Image) -> tuple[Image, Image]:
    """For neighbouring pixels in different basins: the two basins, and how far the flow parts."""
    flat, flow, width = labels.reshape(-1), maps.reshape(-1, 4), labels.shape[1]
    pairs, parting = [], []
    own = flat[pixels]
    for axis, step in ((1, width), (2, 1)):
        other = flat.take(pixels + step, mode="clip")
        here = pixels[(other != own) & (other > 0)]
        here = here[here + step < flat.size if axis == 1 else (here + 1) % width > 0]
        pairs.append(np.stack([flat[here], flat[here + step]]))
        parting.append(flow[here + step, axis] - flow[here, axis])
    return np.hstack(pairs), np.concatenate(parting)


def _merge_basins(pairs: Image, parting: Image, area: Image) -> Image:
    """Each basin's nucleus. A long or lobed nucleus may have several, between which the flow hardly parts.

    In each round a basin joins only its likeliest larger neighbour, so a scrap cannot bridge two nuclei.
    """
    count = len(area)
    root = np.arange(count)
    for _ in range(4):
        size = np.bincount(root, area, count) + np.arange(count) / count
        a, b = root[pairs]
        key = np.where(size[a] < size[b], a * count + b, b * count + a)[a != b]
        keys, border, length = np.unique(key, return_inverse=True, return_counts=True)
        mean = np.bincount(border, parting[a != b]) / length
        small, large = np.divmod(keys, count)
        order = np.argsort(mean)
        order = order[((mean < _LEAST_PARTING) | (size[small] < _LEAST_AREA))[order]]
        if not order.size:
            break
        best = order[np.unique(small[order], return_index=True)[1]]
        best = best[~np.isin(large[best], small[best])]
        joins = np.arange(count)
        joins[small[best]] = large[best]
        root = joins[root]
    return root


@kernel
def _follow(maps: Image, steps: int, step_length: float) -> tuple[Image, Image, Image]:
    """The nuclear pixels, where each ends (both as flat indices), and a map of those ends."""
    height, width, _ = maps.shape
    pixels, count = np.empty(height * width, np.int64), 0
    for y in range(height):
        for x in range(width):
            pixels[count] = y * width + x
            count += maps[y, x, 0] > 0
    ys, xs = np.empty(count), np.empty(count)
    for i in range(count):
        ys[i], xs[i] = divmod(pixels[i], width)
    for _ in range(steps):
        for i in range(count):
            y, x = int(ys[i] + 0.5), int(xs[i] + 0.5)
            ys[i] = min(max((y + ys[i]) / 2 + step_length * maps[y, x, 1], 0), height - 1)
            xs[i] = min(max((x + xs[i]) / 2 + step_length * maps[y, x, 2], 0), width - 1)
    ends, reached = np.empty(count, np.int64), np.zeros((height, width), np.uint8)
    for i in range(count):
        y, x = int(ys[i] + 0.5), int(xs[i] + 0.5)
        ends[i] = y * width + x
        reached[y, x] = 1
    return pixels[:count], ends, reached


def flow_agreement(labels: Image, maps: Image) -> Image:
    """For each label from 0, how nearly its flow is that of one whole nucleus of its shape: 1 at best."""
    y, x = np.nonzero(labels)
    owner = labels[y, x]
    miss = np.square(maps[y, x, 1:3] - ideal_flow(labels)).sum(axis=1)
    return np.exp(-np.bincount(owner, miss) / np.maximum(np.bincount(owner), 1) / 0.15)


def ideal_flow(labels: Image, blur: float = 0.3) -> Image:
    """The flow (y, x) that the network learns, at each labelled pixel in order.

    It points to the centre, and is scaled by the nucleus's own axes to a length of about 2 at the edge.
    """
    objects = measure_frame(labels)
    y, x = np.nonzero(labels)
    owner = np.searchsorted(objects["label"], labels[y, x])
    dy, dx = objects["y"][owner] - y, objects["x"][owner] - x
    sin, cos = np.sin(objects["orientation"])[owner], np.cos(objects["orientation"])[owner]
    along = (dx * cos + dy * sin) / (objects["major_axis"][owner] / 4 + blur)
    across = (dy * cos - dx * sin) / (objects["minor_axis"][owner] / 4 + blur)
    return np.column_stack([along * sin + across * cos, along * cos - across * sin])


def enlarge_labels(labels: Image, odds: Image, shape: tuple[int, ...], dtype: np.dtype) -> Image:
    """Labels at the frame's own size. The outline is where the interpolated log odds cross 0."""
    inside = cv2.resize(np.clip(odds, -4, 4), shape[::-1], interpolation=cv2.INTER_LINEAR) > 0
    pixels = np.flatnonzero(inside)
    result = np.zeros(shape, dtype)
    result.reshape(-1)[pixels] = _vote(labels, pixels, *shape)
    return result


@kernel
def _vote(labels: Image, pixels: Image, height: int, width: int) -> Image:
    """For each full-size pixel, the label with most weight among the four working pixels around it."""
    rows, columns = labels.shape
    result = np.empty(len(pixels), np.int32)
    row, top, bottom, down = -1, 0, 0, 0.0
    for i in range(len(pixels)):
        if pixels[i] >= (row + 1) * width:
            row = pixels[i] // width
            y = max((row + 0.5) * (rows / height) - 0.5, 0)
            top, bottom, down = int(y), min(int(y) + 1, rows - 1), y - int(y)
        x = max((pixels[i] - row * width + 0.5) * (columns / width) - 0.5, 0)
        left, right, across = int(x), min(int(x) + 1, columns - 1), x - int(x)
        a, b, c, d = labels[top, left], labels[top, right], labels[bottom, left], labels[bottom, right]
        result[i] = highest = max(a, b, c, d)
        if (0 < a < highest) | (0 < b < highest) | (0 < c < highest) | (0 < d < highest):
            most = 0.0
            for label in (a, b, c, d):
                upper = (a == label) * (1 - across) + (b == label) * across
                lower = (c == label) * (1 - across) + (d == label) * across
                weight = (1 - down) * upper + down * lower
                if label > 0 and weight > most:
                    most, result[i] = weight, label
    return result
