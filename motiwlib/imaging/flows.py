"""From the network's maps to labels: the pixels that flow to one place are one nucleus."""

import cv2
import numpy as np

from motiwlib.compute import kernel
from motiwlib.imaging.objects import measure_frame
from motiwlib.movie import Image

_STEPS = 4
_STEP_LENGTH = 1.5  # Pixels moved per unit of flow.
_LEAST_SEAM = -1.0  # Mean log odds of a seam along the border between two nuclei.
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


@kernel
def _borders(labels: Image, pixels: Image, maps: Image) -> tuple[Image, Image]:
    """For neighbouring pixels in different basins: the two basins, and the log odds of a seam."""
    height, width = labels.shape
    pairs, seam, count = np.empty((2, 2 * len(pixels)), np.int64), np.empty(2 * len(pixels)), 0
    for pixel in pixels:
        y, x = divmod(pixel, width)
        for v, u in ((min(y + 1, height - 1), x), (y, min(x + 1, width - 1))):
            if labels[v, u] and labels[v, u] != labels[y, x]:
                pairs[0, count], pairs[1, count] = labels[y, x], labels[v, u]
                seam[count] = (maps[v, u, 3] + maps[y, x, 3]) / 2
                count += 1
    return pairs[:, :count], seam[:count]


def _merge_basins(pairs: Image, seam: Image, area: Image) -> Image:
    """Each basin's nucleus. A long or lobed nucleus may have several, with no seam between them.

    In each round a basin joins only its likeliest larger neighbour, so a scrap cannot bridge two nuclei.
    """
    count = len(area)
    root = np.arange(count)
    for _ in range(4):
        size = np.bincount(root, area, count) + np.arange(count) / count
        a, b = root[pairs]
        key = np.where(size[a] < size[b], a * count + b, b * count + a)[a != b]
        keys, border, length = np.unique(key, return_inverse=True, return_counts=True)
        mean = np.bincount(border, seam[a != b]) / length
        small, large = np.divmod(keys, count)
        order = np.argsort(mean)
        order = order[((mean < _LEAST_SEAM) | (size[small] < _LEAST_AREA))[order]]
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


def enlarge_labels(labels: Image, maps: Image, shape: tuple[int, ...], dtype: np.dtype) -> Image:
    """Labels at the frame's own size. The outline is where the interpolated log odds cross 0."""
    grids = []
    for full, working in zip(shape, labels.shape, strict=True):
        place = np.clip((np.arange(full) + 0.5) * working / full - 0.5, 0, working - 1.001)
        grids += [np.searchsorted(place, np.arange(working)), place % 1]
    result = np.zeros(shape, dtype)
    _paint(result, labels, maps, *grids)
    return result


@kernel
def _paint(result: Image, labels: Image, maps: Image, rows: Image, down: Image, columns: Image, across: Image) -> None:
    """Fill the full-size pixels between each four working pixels. The label with most weight wins."""
    for y in range(len(rows) - 1):
        for x in range(len(columns) - 1):
            a, b, c, d = labels[y, x], labels[y, x + 1], labels[y + 1, x], labels[y + 1, x + 1]
            highest = max(a, b, c, d)
            if highest == 0:
                continue
            shared = (0 < a < highest) | (0 < b < highest) | (0 < c < highest) | (0 < d < highest)
            for row in range(rows[y], rows[y + 1]):
                v = down[row]
                left = (1 - v) * maps[y, x, 0] + v * maps[y + 1, x, 0]
                right = (1 - v) * maps[y, x + 1, 0] + v * maps[y + 1, x + 1, 0]
                for column in range(columns[x], columns[x + 1]):
                    u, best, most = across[column], highest, 0.0
                    if shared:
                        for label in (a, b, c, d):
                            upper = (a == label) * (1 - u) + (b == label) * u
                            weight = (1 - v) * upper + v * ((c == label) * (1 - u) + (d == label) * u)
                            if label > 0 and weight > most:
                                best, most = label, weight
                    result[row, column] = best * ((1 - u) * left + u * right > 0)
