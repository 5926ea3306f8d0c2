"""Candidate nuclei with their odds, in 2D or 3D. Size, noise and axial blur are taken from each frame.

Blobs of every size are shown to a network, which moves each to the nearest nucleus and splits those that may
be two. Doubtful and overlapping candidates are kept, because the neighbouring frames decide better.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from scipy.special import expit

from motiwlib.arrays import Flags, Floats
from motiwlib.compute import fast_kernel, map_threads
from motiwlib.embryo.detect import predictions as net
from motiwlib.embryo.detect.pyramid import PATCH_STEP, Pyramid
from motiwlib.embryo.paper.stacks import Volume, weighted_median
from motiwlib.embryo.voxels import checked_stack, voxel_of
from motiwlib.movie import Image, Movie
from motiwlib.tracking.network import Network
from motiwlib.tracks import Rows

COLUMNS = ["z", "y", "x", "radius", "score", "brightness", "condensed"]
N_CONTEXT = 9
LEAST_SCORE = -3.5


class Typical(NamedTuple):
    """The usual nucleus of one frame."""

    radius: float
    stretch: float
    brightness: float


class Sightings(NamedTuple):
    """What the network said at some points. `unit` is the z, y, x size of each patch's unit, in µm."""

    centre: Floats
    unit: Floats
    answer: Volume
    brightness: Floats

    def moved(self, offset: slice) -> Floats:
        return self.centre + self.answer[:, offset] * self.unit

    @property
    def radius(self) -> Floats:
        return self.unit[:, 2] * np.exp(np.clip(self.answer[:, net.LOG_RADIUS], -1.5, 1))


class Detector:
    """Finds the candidates of one stack."""

    def __init__(self, stack: Image, voxel: Floats, network: Network | None = None) -> None:
        self.pyramid = Pyramid(stack, voxel)
        self.network = network or net.shipped_network(self.pyramid.is_flat)

    def describe(self, centre: Floats, radius: Floats, typical: Typical | None) -> tuple[Volume, Floats, Floats]:
        """The network's input at each point, the unit of its patch, and its brightness."""
        pyramid, voxel = self.pyramid, self.pyramid.levels[0].voxel
        scale = np.sqrt(radius * typical.radius) if typical else radius
        unit = scale[:, None] * np.array([typical.stretch if typical else 1.0, 1, 1])
        inputs, moments = pyramid.patches(centre, unit * PATCH_STEP, N_CONTEXT)
        mean, deviation = moments[:, 0] - pyramid.background, moments[:, 1]
        brightness = np.maximum(mean, 0) + deviation
        context = [
            np.log(deviation / pyramid.noise),
            np.log(deviation / brightness) + 1,
            np.log(brightness / max(pyramid.peak - pyramid.background, pyramid.noise)) + 1,
            np.log(scale / voxel[2]) - 1,
            np.log(unit[:, 0] / voxel[0]) * (not pyramid.is_flat),
        ]
        if typical:
            relative = [2 * np.log(scale / typical.radius), np.log(brightness / typical.brightness)]
            context += [*relative, np.full(len(scale), np.log(typical.stretch)), np.ones(len(scale))]
        inputs[:, -N_CONTEXT:] = 0
        inputs[:, -N_CONTEXT:][:, : len(context)] = np.clip(np.column_stack(context), -4, 4)
        return inputs, unit, brightness

    def look(self, centre: Floats, radius: Floats, typical: Typical | None) -> Sightings:
        inputs, unit, brightness = self.describe(centre, radius, typical)
        answer = self.network(inputs.T).T
        if self.pyramid.is_flat:
            answer[:, [net.LOG_STRETCH, net.OFFSET.start, net.FIRST_OF_TWO.start, net.SECOND_OF_TWO.start]] = 0
        return Sightings(centre, unit, answer, brightness)

    def candidates(self, apart: float = 0.5) -> Floats:
        """One row of `COLUMNS` per candidate, `apart` radii or more from the next. `score` is log odds."""
        seen = self.look(*self.pyramid.blobs(), None)
        score = seen.answer[:, net.NEAR]
        rows = distinct(seen.moved(net.OFFSET), seen.radius, score, 1.0, -2.5, 0.5)
        if len(rows) == 0:
            return np.empty((0, len(COLUMNS)))
        typical = _typical(seen, rows)
        rows = rows[(seen.radius[rows] < 2.5 * typical.radius) & (seen.radius[rows] > 0.15 * typical.radius)]
        centre, radius = seen.moved(net.OFFSET)[rows], seen.radius[rows]
        faint = self._between(centre[score[rows] > 0], typical)
        centre, radius = np.vstack([centre, faint]), np.append(radius, np.full(len(faint), typical.radius))
        for _ in range(2):
            centre, radius = _proposals(self.look(centre, radius, typical), typical)
        seen = self.look(centre, radius, typical)
        score = seen.answer[:, net.HERE]
        # A long last move would leave the point that was scored.
        shift = seen.answer[:, net.OFFSET]
        shift = shift / np.maximum(1, np.linalg.norm(shift, axis=1, keepdims=True) / 0.15)
        centre = np.clip(centre + shift * seen.unit, 0, self.pyramid.extent)
        table = [centre, seen.radius, score, seen.brightness, seen.answer[:, net.CONDENSED]]
        return np.column_stack(table)[distinct(centre, seen.unit[:, 2], score, typical.stretch, LEAST_SCORE, apart)]

    def _between(self, found: Floats, typical: Typical) -> Floats:
        """Peaks in the room between nuclei, where bright neighbours hide a dim one from the threshold."""
        peaks, squeeze = self.pyramid.every_peak(0.8 * typical.radius), np.array([typical.stretch, 1, 1])
        distance = cKDTree(found / squeeze).query(peaks / squeeze, 3, distance_upper_bound=3.2 * typical.radius)[0]
        return peaks[(distance[:, 0] > typical.radius) & np.isfinite(distance[:, 2])]


def _typical(seen: Sightings, rows: Rows) -> Typical:
    """`rows` come surest first."""
    # The chromosomes of a large nucleus in mitosis are blobs too, and must not outvote it.
    centre, surest = seen.moved(net.OFFSET)[rows], rows[:8]
    inside = cdist(centre[:8], centre) < 1.5 * seen.radius[surest, None]
    rows = rows[~np.triu(inside & (seen.radius[rows] < 0.5 * seen.radius[surest, None]), 1).any(axis=0)]
    radius, brightness = seen.radius[rows], seen.brightness[rows]
    stretch = np.exp(np.clip(seen.answer[rows, net.LOG_STRETCH], 0, 1))
    sureness = expit(seen.answer[rows, net.NEAR].astype(float)) ** 4
    # Weighting by light keeps polar bodies and specks from setting the scale of a few large nuclei.
    light = sureness * brightness * radius
    usual = weighted_median(radius, light)
    # A few bright mitoses must not make every other nucleus look too dim.
    grown = sureness * np.minimum(radius / usual, 1) ** 3
    return Typical(usual, weighted_median(stretch, light), weighted_median(brightness, grown))


def _proposals(seen: Sightings, typical: Typical) -> tuple[Floats, Floats]:
    """The nearest nucleus to each point, and both nuclei where there may be two."""
    near, here, two = seen.answer[:, net.NEAR], seen.answer[:, net.HERE], seen.answer[:, net.TWO]
    centre = np.vstack([seen.moved(offset) for offset in (net.OFFSET, net.FIRST_OF_TWO, net.SECOND_OF_TWO)])
    # Points that were already on a centre place it best, so they go first.
    score = np.concatenate([np.where(near > -3.5, 20 + here, -np.inf), two, two])
    rows = distinct(centre, np.tile(seen.unit[:, 2], 3), score, typical.stretch, -3.5, 0.4)
    return centre[rows], np.tile(seen.radius, 3)[rows]


def distinct(centre: Floats, radius: Floats, score: Floats, stretch: float, least: float, share: float) -> Rows:
    """The rows that score above `least` and are not within `share` of a radius of a better one."""
    rows = np.flatnonzero(score > least)
    rows = rows[np.argsort(-score[rows], kind="stable")]
    return rows[_unbeaten(np.ascontiguousarray((centre[rows] / [stretch, 1, 1]).T), share * radius[rows])]


@fast_kernel
def _unbeaten(axes: Floats, reach: Floats) -> Flags:
    z, y, x = axes[0], axes[1], axes[2]
    kept = np.ones(len(reach), np.bool_)
    for i in range(len(reach)):
        if kept[i]:
            for j in range(i + 1, len(reach)):
                kept[j] &= (z[i] - z[j]) ** 2 + (y[i] - y[j]) ** 2 + (x[i] - x[j]) ** 2 >= reach[i] * reach[j]
    return kept


def detect_candidates(movie: Movie) -> pd.DataFrame:
    """The candidates of every frame of a calibrated movie: `frame` and `COLUMNS`, without `z` in 2D."""
    # Without frames on either side to decide between overlapping candidates, the better one stays.
    apart = 0.5 if len(movie) > 2 else 1.3

    def detect(frame: int) -> Floats:
        if frame in movie.missing:
            return np.empty((0, len(COLUMNS)))
        return Detector(checked_stack(movie, frame), voxel_of(movie)).candidates(apart)

    # Once it has freed a block this large, glibc keeps its memory from frame to frame, which is faster.
    np.empty(30_000_000, np.uint8)
    found = list(map_threads(detect, range(len(movie))))
    table = pd.DataFrame(np.concatenate(found), columns=COLUMNS)
    table.insert(0, "frame", np.repeat(np.arange(len(found)), [len(rows) for rows in found]))
    return table if movie.ndim == 4 else table.drop(columns="z")
