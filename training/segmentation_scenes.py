"""Training scenes for the segmenter: real stills, changed at random, and drawn fields of nuclei.

The drawn fields supply what the stills lack: dim nuclei beside bright ones, mitoses, crowding and noise.
"""

import itertools
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from motiwlib import read_movie
from motiwlib.imaging.contrast import WORKING_DIAMETER, network_input, remove_background, resize
from motiwlib.imaging.flows import ideal_flow
from motiwlib.imaging.objects import measure_frame
from motiwlib.movie import Image

SIDE, TILE = 120, 64  # Of a scene and of a training example, in working pixels.
Still = tuple[Image, Image]  # An image and its labels.


def read_stills(folder: Path, held_out: bool) -> dict[str, Still]:
    """Every third still, in order of image size and nuclear width, is kept out of training and tuning."""
    index = pd.read_csv(folder / "index.csv", dtype={"name": str})
    names = index.sort_values(["height", "width", "median_diameter_px"])["name"]
    return {
        name: (read_movie(folder / f"images/{name}.png")[0], read_movie(folder / f"labels/{name}.tif")[0])
        for i, name in enumerate(names)
        if (i % 3 == 1) == held_out
    }


def typical_diameter(labels: Image) -> float:
    areas = np.sort(measure_frame(labels)["area"])
    return 2 * float(np.sqrt(areas[np.searchsorted(areas.cumsum(), areas.sum() / 2)] / np.pi))


def _between(rng: np.random.Generator, low: float, high: float) -> float:
    """Uniform on a logarithmic scale."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _blur(image: Image, sigma: float) -> Image:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _field(rng: np.random.Generator, shape: tuple[int, ...], grain: float) -> Image:
    """Smooth noise of about unit spread."""
    coarse = rng.standard_normal([int(n / grain) + 2 for n in shape], np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _drawn_nucleus(rng: np.random.Generator, radius: float, kind: str, angle: float, style: dict) -> Still:
    """A patch of brightness about 1, and its outline."""
    aspect = {"plate": rng.uniform(1.8, 3.8), "rosette": rng.uniform(1, 1.5)}.get(
        kind, 1 + abs(rng.normal(style["aspect"], 0.1 + style["aspect"] / 2))
    )
    half = int(radius * np.sqrt(aspect) * 1.4) + 2
    y, x = np.mgrid[-half : half + 1, -half : half + 1].astype(np.float32) / radius
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    across += rng.normal(0, 2 * style["lobes"] + 0.03) * (along**2 - 0.3) / np.sqrt(aspect)  # Kidney shapes.
    along, across = along / np.sqrt(aspect), across * np.sqrt(aspect)
    turn, lobes = np.arctan2(across, along), style["lobes"] if kind == "interphase" else 0.08
    outline = 1 + sum(rng.normal(0, lobes * 2.5 / k) * np.cos(k * turn + rng.uniform(0, 7)) for k in (3, 4, 6))
    depth = (np.hypot(along, across) / outline).astype(np.float32)
    inside = depth < 1
    texture = style["texture"] if kind == "interphase" else rng.uniform(0.1, 0.45)
    light = np.exp(texture * _field(rng, x.shape, radius * rng.uniform(0.15, 0.45)))
    light *= 1 - style["dome"] * np.minimum(depth, 1) ** 2.5 + rng.normal(0, 0.07) * along
    if kind == "interphase":
        for _ in range(rng.integers(0, 4)):  # Nucleoli, or bright foci.
            spot = (along - rng.normal(0, 0.33)) ** 2 + (across - rng.normal(0, 0.33)) ** 2
            light *= 1 + style["nucleoli"] * np.exp(-((spot / rng.uniform(0.15, 0.36) ** 2) ** 1.5))
    elif kind == "rosette":
        light *= 1 - rng.uniform(0, 0.8) * np.exp(-((depth / 0.4) ** 2))
    patch = (light * inside / light[inside].mean()).astype(np.float32)
    if rng.random() < (0.05 if kind == "interphase" else 0.3):  # Rounded cells rise out of focus.
        patch = _blur(patch, radius * rng.uniform(0.1, 0.3))
    return patch, inside


def cut_out_nuclei(stills: list[Still]) -> list[list[Still]]:
    """For each still, its whole nuclei less their background, where they are large enough to show texture."""
    groups = []
    for image, labels in stills:
        if typical_diameter(labels) < 17:
            continue
        signal = np.maximum(image - np.percentile(image[labels == 0], 30), 0).astype(np.float32)
        group = []
        for label in np.setdiff1d(labels, [0, *labels[[0, -1]].flat, *labels[:, [0, -1]].flat]):
            x, y, width, height = cv2.boundingRect((labels == label).view(np.uint8))
            box = np.s_[y : y + height, x : x + width]
            inside = labels[box] == label
            if inside.sum() > 150 and signal[box][inside].mean() > 0:
                group.append((signal[box] * inside / signal[box][inside].mean(), inside))
        groups += [group] if len(group) > 5 else []
    return groups


def _pasted_nucleus(rng: np.random.Generator, radius: float, group: list[Still]) -> Still:
    light, inside = group[rng.integers(len(group))]
    scale = radius / np.sqrt(inside.sum() / np.pi)
    side = 2 * int(0.6 * scale * max(light.shape)) + 3
    centre = (np.array(light.shape[::-1]) - 1) / 2
    move = cv2.getRotationMatrix2D(tuple(centre), rng.uniform(0, 360), scale)
    move[:, 2] += side // 2 - centre
    warped = cv2.warpAffine(np.dstack([light, inside]).astype(np.float32), move, (side, side))
    return warped[..., 0], warped[..., 1] > 0.5


def drawn_scene(rng: np.random.Generator, cutouts: list[list[Still]]) -> tuple[Image, Image, float]:
    """An image, its labels and the nuclear diameter to assume."""
    diameter = rng.choice([11.0, 16.5, 22.0], p=[0.15, 0.35, 0.5])
    side, margin = int(SIDE * diameter / WORKING_DIAMETER), int(5 * diameter)
    light = np.zeros((side + 2 * margin,) * 2, np.float32)
    labels, depth = np.zeros(light.shape, np.int32), np.zeros_like(light)
    radius = diameter / 2 * np.exp(np.clip(rng.normal(-0.02, 0.14), -0.45, 0.4))
    style = {
        "aspect": rng.uniform(0.1, 0.7),
        "lobes": _between(rng, 0.01, 0.08),
        "texture": _between(rng, 0.03, 0.25),
        "dome": rng.uniform(-0.4, 0.65),
        "nucleoli": rng.uniform(-0.8, 0) if rng.random() < 0.8 else rng.uniform(0, 1.2),
    }
    group = cutouts[rng.integers(len(cutouts))] if cutouts and rng.random() < 0.3 else None
    spread, size_spread, clumping = rng.uniform(0.1, 1.1), rng.uniform(0.08, 0.24), rng.uniform(0, 0.9)
    mitotic, overlap, adds = rng.uniform(0, 0.2), rng.uniform(0.01, 0.16), rng.uniform(0, 1)
    placed: list[tuple[Image, float, float]] = []

    def place(patch: Image, inside: Image, at: Image, gain: float, heading: Image) -> Image | None:
        """Slide the patch along `heading` until it overlaps little."""
        half, allowed = len(patch) // 2, rng.uniform(0, overlap) * inside.sum()
        for step in range(int(1.5 * radius)):
            y, x = (at + step * heading).astype(int)
            box = np.s_[y - half : y + half + 1, x - half : x + half + 1]
            if not (-radius < min(y, x) - margin and max(y, x) - margin < side + radius):
                return None
            if labels[box].shape == inside.shape and np.count_nonzero(labels[box][inside]) <= allowed:
                own = cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, 3)
                labels[box][own > depth[box]] = len(placed) + 1
                depth[box] = np.maximum(depth[box], own)
                light[box] = np.maximum(light[box], gain * patch) + adds * np.minimum(light[box], gain * patch)
                placed.append((np.array([y, x]), np.sqrt(inside.sum() / np.pi), gain))
                return placed[-1][0]
        return None

    cover = 0 if rng.random() < 0.03 else 0.85 * rng.uniform(0.1, 1) ** 1.5
    for _ in range(int(cover * side**2 / (np.pi * radius**2))):
        size = radius * np.exp(np.clip(rng.normal(0, size_spread), -0.55, 0.55))
        gain, angle = np.exp(np.clip(rng.normal(0, spread), -2.6, 2)), rng.uniform(0, 2 * np.pi)
        heading, at = (np.array([np.sin(angle), np.cos(angle)]), margin + rng.uniform(-radius, side + radius, 2))
        if placed and rng.random() < clumping:
            centre, reach, sister_gain = placed[rng.integers(len(placed))]
            at = centre + heading * (reach + size) * 0.7
            gain = sister_gain * np.exp(rng.normal(0, 0.12)) if rng.random() < 0.6 else gain
        if rng.random() >= mitotic:
            nucleus = (
                _pasted_nucleus(rng, size, group)
                if group
                else _drawn_nucleus(rng, size, "interphase", rng.uniform(0, 7), style)
            )
            place(*nucleus, at, gain, heading)
            continue
        gain *= rng.uniform(1.2, 3)
        if rng.random() < 0.6:
            kind = rng.choice(["plate", "rosette"])
            place(*_drawn_nucleus(rng, size * rng.uniform(0.65, 0.95), kind, angle, style), at, gain, heading)
            continue
        size, kind = size * rng.uniform(0.48, 0.7), "plate" if rng.random() < 0.7 else "interphase"
        for shift in (0, size * rng.uniform(1.6, 4.5)):  # Anaphase: two parallel plates.
            nucleus = _drawn_nucleus(rng, size, kind, angle + np.pi / 2 + rng.normal(0, 0.15), style)
            place(*nucleus, at + shift * heading, gain, heading)
    view = np.s_[margin:-margin, margin:-margin]
    image, labels = _photograph(rng, light, radius, view), labels[view]
    if rng.random() < 0.04:  # The black margin of a registered or stitched movie.
        edge = int(side * _between(rng, 0.01, 0.3))
        image[:edge], labels[:edge] = image.min() - rng.uniform(0, 2), 0
    return image, labels, diameter


def _photograph(rng: np.random.Generator, light: Image, radius: float, view: tuple[slice, slice]) -> Image:
    """Add cytoplasm, specks, blur, scattered light, an uneven background and a camera's noise."""
    for _ in range(rng.poisson(6) if rng.random() < 0.4 else 0):
        at = rng.integers(0, len(light), 2).tolist()
        cv2.circle(light, at, int(radius * rng.uniform(0, 0.2)), _between(rng, 0.1, 2), -1)
    near = light[view[0].start - 16 : view[0].stop + 16, view[1].start - 16 : view[1].stop + 16]
    sharp = _blur(near, radius * _between(rng, 0.04, 0.22))[16:-16, 16:-16]
    shape = sharp.shape
    small = cv2.resize(light, None, fx=1 / 3, fy=1 / 3, interpolation=cv2.INTER_AREA)
    glow = rng.uniform(0, 0.6) ** 2 * _blur(small, radius * rng.uniform(0.1, 0.25))
    haze = _between(rng, 0.02, 0.7) * _blur(small, radius * rng.uniform(0.3, 0.8))
    haze *= np.exp(rng.uniform(0, 0.3) * _field(rng, small.shape, radius * rng.uniform(0.3, 1)))
    image = sharp + cv2.resize(glow + haze, light.shape)[view]
    image += _between(rng, 0.005, 0.5) * np.exp(0.3 * _field(rng, shape, radius * rng.uniform(8, 30)))
    noise = _between(rng, 0.004, 0.25) * np.sqrt(radius / 10)
    grain = rng.standard_normal(shape, np.float32)
    if rng.random() < 0.25:
        grain = 1.7 * _blur(grain, rng.uniform(0.5, 0.9))
    image += grain * noise * np.sqrt(1 + rng.uniform(0, 3) * np.maximum(image, 0))
    if rng.random() < 0.15:  # Hot pixels.
        image.flat[rng.integers(0, image.size, 8)] += rng.uniform(0, 4, 8)
    if rng.random() < 0.15:  # Saturation.
        image = np.minimum(image, np.median(image) + rng.uniform(1, 3))
    if rng.random() < 0.15:  # A black level set too high.
        image = np.maximum(image, np.quantile(image, rng.uniform(0.05, 0.4)))
    if rng.random() < 0.2:  # Few grey levels.
        image = np.round(image * (levels := _between(rng, 15, 100))) / levels
    return image.astype(np.float32)


def real_scene(rng: np.random.Generator, still: Still, diameter: float) -> tuple[Image, Image, float]:
    """A piece of a still, stretched and lit anew, with its nuclei made unequal in brightness."""
    diameter *= np.exp(np.clip(rng.normal(-0.02, 0.15), -0.35, 0.35))
    stretch = np.exp(rng.normal(0, 0.08)) ** np.array([1, -1])
    window = np.minimum(still[0].shape, SIDE * diameter / WORKING_DIAMETER * stretch).astype(int)
    centre = rng.permutation(np.argwhere(still[1][::8, ::8]))[0] * 8 + rng.uniform(-0.5, 0.5, 2) * window
    y, x = np.clip(centre - window / 2, 0, still[0].shape - window).astype(int)
    image, labels = (part[y : y + window[0], x : x + window[1]] for part in still)
    size = (window / stretch).astype(int)[::-1]
    labels = cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
    image = cv2.resize(image.astype(np.float32), size)
    level = np.percentile(still[0][::4, ::4][still[1][::4, ::4] > 0], 50) - np.percentile(still[0][::4], 5)
    image = (image - np.percentile(image, 5)) / level
    if rng.random() < 0.4:
        image = np.sign(image) * np.abs(image) ** _between(rng, 0.8, 1.3)
    if rng.random() < 0.5:
        image *= np.exp(rng.uniform(0, 0.6) * _field(rng, image.shape, diameter * rng.uniform(2, 5)))
    if rng.random() < 0.25:
        image = _blur(image.astype(np.float32), diameter * rng.uniform(0.01, 0.07))
    if rng.random() < 0.3:
        image += rng.uniform(0, 0.15) * _field(rng, image.shape, diameter * rng.uniform(5, 12))
    if rng.random() < 0.4:
        image += _between(rng, 0.005, 0.12) * diameter / 20 * rng.standard_normal(image.shape, np.float32)
    return image.astype(np.float32), labels, diameter


def tiles(image: Image, labels: Image, diameter: float) -> list[Image]:
    """A scene's corners, each (y, x, 7): the network's two inputs, then its targets."""
    signal = remove_background(resize(image, diameter))
    inputs, (height, width) = network_input(signal, signal.brightness), signal.pixels.shape
    labels = cv2.resize(labels, (2 * width, 2 * height), interpolation=cv2.INTER_NEAREST_EXACT)
    contrast = cv2.resize(signal.pixels / max(signal.noise, 1e-9), labels.shape[::-1])
    found = []
    for y, x in itertools.product(*({0, max(n - TILE, 0)} for n in (height, width))):
        box = np.s_[2 * y : 2 * (y + TILE), 2 * x : 2 * (x + TILE)]
        tile = np.dstack([inputs[y : y + TILE, x : x + TILE], _targets(labels[box], contrast[box])])
        found.append(np.pad(tile.astype(np.float16), [(0, TILE - n) for n in tile.shape[:2]] + [(0, 0)]))
    return found


def _targets(labels: Image, contrast: Image) -> Image:
    """From twice the size: the share of nucleus, the flow along y and x, a weight, and the seams."""
    objects = measure_frame(labels, contrast)
    owner = np.searchsorted(objects["label"], labels[labels > 0])
    # Small nuclei count nearly as much as large ones, and pixels where nuclei meet count most.
    weight = np.clip(np.sqrt(3 * WORKING_DIAMETER**2 / objects["area"]), 0.7, 2)
    # A nucleus lost in the noise is neither asked for nor held against the network.
    weight[objects["mean_intensity"] < 1.5] = 0
    maps = np.zeros((*labels.shape, 5), np.float32)
    maps[..., 3] = 1
    maps[labels > 0, :4] = np.column_stack([np.ones(len(owner)), ideal_flow(labels, 0.6), weight[owner]])
    reach, numbers = np.ones((7, 7), np.uint8), labels.astype(np.float32)
    seam = cv2.dilate(numbers, reach) > cv2.erode(np.where(labels > 0, numbers, np.inf), reach)
    maps[seam, 3] *= 2
    maps[..., 4] = seam
    targets = (maps[::2, ::2] + maps[::2, 1::2] + maps[1::2, ::2] + maps[1::2, 1::2]) / 4
    targets[..., 1:3] /= np.maximum(targets[..., :1], 1e-3)
    return targets
