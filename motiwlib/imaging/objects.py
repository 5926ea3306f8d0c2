"""Masks to a table of objects. Everything is in pixels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from motiwlib.compute import map_threads
from motiwlib.errors import MotiwError, suggestion
from motiwlib.imaging.regions import find_runs, number_objects, region_intensities, region_moments
from motiwlib.movie import Image, Movie

GEOMETRY = ("area", "major_axis", "minor_axis", "orientation", "eccentricity")
INTENSITY = ("mean_intensity", "max_intensity", "std_intensity")


def measure_frame(
    mask: Image, image: Image | None = None, features: Sequence[str] | None = None
) -> dict[str, Image]:
    """One frame's `label` (ascending), `x`, `y`, `z` if 3D, and features. See `measure_objects`."""
    mask = np.asarray(mask)
    if image is not None and np.shape(image) != mask.shape:
        raise MotiwError(
            f"The masks have frames of {mask.shape} and the images of {np.shape(image)}. "
            "Give the movie that the masks were made from."
        )
    names = features or (GEOMETRY if image is None else GEOMETRY + INTENSITY)
    labels, owner, start, length = find_runs(mask)
    size, centre, covariance = region_moments(owner, start, length, len(labels), *mask.shape[-2:])
    keys = {"label": labels, "x": centre[:, 2], "y": centre[:, 1]}
    if mask.ndim == 3:
        keys["z"] = centre[:, 0]
    found = {"area": size, **_ellipse(covariance, mask.ndim)}
    if image is not None:
        pixels = np.array(image, np.float32, order="C").reshape(-1)
        found.update(
            zip(INTENSITY, region_intensities(owner, start, length, len(labels), pixels), strict=True)
        )
    for name in names:
        if name not in found:
            raise MotiwError(f"{name!r} is not an object feature. {suggestion(name, found)}")
    return keys | {name: found[name] for name in names}


def _ellipse(covariance: Image, ndim: int) -> dict[str, Image]:
    """The solid ellipse or ellipsoid with the same second moments."""
    yy, xx, xy = covariance[:, 1, 1], covariance[:, 2, 2], covariance[:, 1, 2]
    if ndim == 2:
        spread = np.hypot((xx - yy) / 2, xy)
        least, most = (xx + yy) / 2 - spread, (xx + yy) / 2 + spread
    else:
        least, _, most = np.linalg.eigvalsh(covariance).T
    least = np.maximum(least, 0)
    return {
        "major_axis": 2 * np.sqrt((ndim + 2) * most),
        "minor_axis": 2 * np.sqrt((ndim + 2) * least),
        "orientation": np.arctan2(2 * xy, xx - yy) / 2,
        "eccentricity": np.sqrt(1 - np.divide(least, most, out=np.ones_like(most), where=most > 0)),
    }


def measure_objects(
    masks: Movie | ArrayLike, movie: Movie | ArrayLike | None = None, features: Sequence[str] | None = None
) -> pd.DataFrame:
    """One row per object and frame: `frame`, `label`, `x`, `y`, `z` if 3D, and features, all in pixels.

    `orientation` is the major axis's angle from x towards y, in radians from -pi/2 to pi/2.
    """
    labelled = number_objects(Movie.of(masks))
    images = None if movie is None else Movie.of(movie)
    frames = list(
        map_threads(
            lambda t: measure_frame(labelled[t], None if images is None else images[t], features),
            range(len(labelled)),
        )
    )
    frame = np.repeat(np.arange(len(frames)), [len(objects["label"]) for objects in frames])
    return pd.DataFrame({"frame": frame} | {c: np.concatenate([f[c] for f in frames]) for c in frames[0]})
