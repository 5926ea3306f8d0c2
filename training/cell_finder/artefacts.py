"""All in a picture that is not a cell: dirt, the dish, the light, the camera and the file."""

import cv2
import numpy as np

from training.cell_finder.fields import Image, Rng, between, blur, field, grid, mottle, ramp, sometimes, specks


def dirt(rng: Rng, side: int, diameter: float) -> Image:
    """Debris, scratches and fibres, as a map of height about 1."""
    shape = (side, side)
    total = np.zeros(shape, np.float32)
    for _ in range(rng.integers(0, 3)):
        chance = np.exp(rng.uniform(0, 1.2) * field(rng, shape, diameter)) * between(rng, 0.03, 2) / diameter**2
        total += np.tanh(specks(rng, chance, diameter * between(rng, 0.015, 0.055))) * between(rng, 0.15, 1.5)
    if rng.random() < 0.4:
        crumbs = np.zeros(shape, np.uint8)
        for middle in rng.uniform(0, side, (rng.integers(1, 10), 2)):
            corners = middle + rng.normal(0, diameter * between(rng, 0.04, 0.14), (6, 2))
            cv2.fillPoly(crumbs, [corners.astype(np.int32)], int(rng.integers(30, 255)), cv2.LINE_AA)
        total += blur(crumbs.astype(np.float32) / 150, 0.7)
    if rng.random() < 0.12:
        lines, heading = np.zeros(shape, np.uint8), 7 * rng.random()
        for start in rng.uniform(0, side, (rng.integers(1, 7), 2)):
            angles = (
                heading + rng.normal(0, between(rng, 0.03, 2)) + rng.normal(0, between(rng, 0.003, 0.3), 24).cumsum()
            )
            path = np.stack([np.cos(angles), np.sin(angles)], 1).cumsum(0) * side * between(rng, 0.015, 0.08)
            width = max(round(diameter * between(rng, 0.02, 0.15)), 1)
            points = ((start + path - path[12]) * 8).astype(np.int32)
            cv2.polylines(lines, [points], False, int(rng.integers(40, 255)), width, cv2.LINE_AA, 3)
        rough = np.exp(rng.uniform(0, 0.6) * field(rng, shape, diameter / 4))
        total += blur(lines.astype(np.float32), 0.7) * rough * rng.normal(0, 1 / 250)
    return total


def backdrop(rng: Rng, side: int, diameter: float) -> Image:
    """Shading, stripes and the rings of dust far from focus, on the scale of the cells' own contrast."""
    shape = (side, side)
    y, x = grid(shape)
    total = field(rng, shape, side * between(rng, 0.4, 2)) * sometimes(rng, 0.6, 0.03, 1)
    if rng.random() < 0.35:
        total += mottle(rng, shape, diameter * between(rng, 0.05, 0.8)) * between(rng, 0.01, 0.09)
    if rng.random() < 0.12:
        angle = 7 * rng.random()
        along = x * float(np.cos(angle)) + y * float(np.sin(angle))
        total += np.sin(along * 6.3 / (diameter * between(rng, 0.15, 3))) * between(rng, 0.02, 0.25)
    if rng.random() < 0.1:
        total += rng.standard_normal((side, 1), np.float32) * between(rng, 0.02, 0.15)
    if rng.random() < 0.06:  # The seam between two tiles.
        total += (x > rng.uniform(0, side)) * np.float32(rng.normal(0, 0.4))
    for _ in range(rng.integers(1, 4) if rng.random() < 0.2 else 0):
        away = np.hypot(y - rng.uniform(0, side), x - rng.uniform(0, side)) / (diameter * between(rng, 0.3, 1.5))
        rings = np.cos(away**2 * between(rng, 2, 10) + 7 * rng.random()) * np.exp(-(away**2))
        total += rings * between(rng, 0.03, 0.2)
    return total


def well_edge(rng: Rng, side: int, diameter: float) -> tuple[Image, Image]:
    """How much of each pixel lies past the wall, and the wall's look on the scale of the cells' contrast."""
    y, x = grid((side, side))
    radius, angle = side * between(rng, 0.6, 8), 7 * rng.random()
    middle = side / 2 + (radius - side * rng.uniform(0, 0.45)) * np.array([np.sin(angle), np.cos(angle)])
    past = (np.hypot(y - float(middle[0]), x - float(middle[1])) - radius) / diameter
    bands = np.sin(past * between(rng, 2, 15) + 7 * rng.random()) * np.exp(-np.abs(past) * between(rng, 0.4, 3))
    look = (
        rng.normal(-1, 2) + bands * between(rng, 0.3, 3) + mottle(rng, y.shape, diameter / 8) * between(rng, 0.01, 0.2)
    )
    return ramp(past * between(rng, 2, 30)), look


def captions(rng: Rng, side: int, diameter: float) -> Image:
    """A time stamp and a scale bar, from 0 to 1."""
    ink = np.zeros((side, side), np.uint8)
    for _ in range(rng.integers(1, 3)):
        a, b = rng.integers(100, size=2)
        text = str(
            rng.choice([f"{a:02}:{b:02}:00", f"{a}0 um", f"t = {a}.{b} min", f"B{a:02} Pos{b}", f"0d {a}h {b}m"])
        )
        size = diameter * between(rng, 0.3, 1.6) / 22
        x, y = (int(n) for n in rng.uniform(0, side, 2) * [0.7, 1])
        weight = max(round(size * rng.uniform(1, 3.5)), 1)
        cv2.putText(ink, text, (x, y), int(rng.choice([0, 2, 3])), size, 255, weight, cv2.LINE_AA)
        if rng.random() < 0.6:
            corner = x + int(diameter * rng.uniform(2, 6)), y + 5 + int(diameter * between(rng, 0.05, 0.4))
            cv2.rectangle(ink, (x, y + 5), corner, 255, -1)
    return ink.astype(np.float32) / 255


def record(rng: Rng, pixels: Image, noise: Image | float) -> Image:
    """With the camera's noise, and perhaps saturated, cut to a few grey levels or saved as JPEG."""
    grain = rng.standard_normal(pixels.shape, np.float32)
    if rng.random() < 0.2:
        grain = blur(grain, rng.uniform(0.5, 1.1)) * 1.5
    if rng.random() < 0.15:  # Single photons, as a photomultiplier shows them.
        grain = (np.exp(0.7 * grain) - 1.28) * 0.9
    pixels = pixels + grain * noise
    low, dark, middle, bright, high = np.quantile(pixels[::2, ::2], [0, 0.002, 0.4, 0.97, 1]).astype(np.float32)
    if rng.random() < 0.08:
        pixels[tuple(rng.integers(len(pixels), size=(2, rng.integers(1, 20))))] += (high - low) * between(rng, 0.3, 3)
    if rng.random() < 0.15:
        high = bright + (high - bright) * rng.random()
        pixels = np.minimum(pixels, high)
    if rng.random() < 0.35:
        floor = middle if rng.random() < 0.3 and high - middle > 4 * (middle - dark) else low
        levels = between(rng, 60, 255)
        stored = np.clip((pixels - floor) * (levels / (high - floor + 1e-9)), 0, 255).round().astype(np.uint8)
        if rng.random() < 0.35:
            stored = jpeg(stored, int(rng.integers(55, 96)))
        return stored.astype(np.float32)
    return pixels


def jpeg(stored: Image, quality: int) -> Image:
    packed = cv2.imencode(".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE)
