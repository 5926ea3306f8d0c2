"""The tracer of Carranza et al. (2011): one particle filter per cell, and an h-dome search for lost ones."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from motiwlib.arrays import Flags, Floats
from motiwlib.compute import map_threads
from motiwlib.embryo.detect.filters import Volume, binned, difference_of_gaussians, weighted_median
from motiwlib.embryo.detect.peaks import clear_of_earlier
from motiwlib.embryo.paper.h_dome import dome_centres
from motiwlib.embryo.paper.particles import Observation, heaviest, penalty, spread, survivors, two_modes
from motiwlib.embryo.paper.stacks import Stacks
from motiwlib.errors import MotiwError
from motiwlib.movie import Movie
from motiwlib.tracks import Rows, Tracks

PARTICLES = 240
MAX_CELLS = 5_000
# Lengths are in nuclear radii.
LEAST_STEP = 0.25
WIDE_STEP = 0.9  # a third of the particles go this far, to reach a daughter
RADIUS_STEP = 0.1
BANDWIDTH = 0.7
DIVISION_DISTANCE = 1.3
LEAST_MODE = 0.1  # of a cloud's weight
SAME_NUCLEUS = 0.6  # of two nuclei's summed radii
MOST_SPREAD = 1.6
LEAST_PARTICLES = 2
DOME_HEIGHT = 0.06  # of the known cells' response
# Of the contrast that the other cells have at the same depth.
KEEP_CONTRAST = 0.22
NEW_CONTRAST = 0.28
LEAST_LIKELIHOOD = 30.0  # Eq. 7 is a squared t statistic
POLAR_RADIUS = 1.0  # µm
LOOK_BACK = 4  # frames
MATURE = 0.4  # a cell younger than this share of the recent cycles is an unlikely mother
SMALLEST, LARGEST = 0.65, 1.35  # of the typical radius


class Clouds(NamedTuple):
    """The filters of one frame, for display. States are z, y, x and radius in the downsampled stack."""

    frame: int
    before: Floats
    particles: Floats
    weights: Floats
    splits: Flags


def trace_with_particles(
    movie: Movie,
    *,
    seed: int = 0,
    downsample: int | None = None,
    particles: int = PARTICLES,
    watch: Callable[[Clouds], object] | None = None,
) -> Tracks:
    """Trace a movie with one particle filter per cell. The first frame's cells are found by the h-dome transform.

    Parameters
    ----------
    movie : Movie
        3D or 2D, with a voxel size.
    seed : int
        Of the particles' random walk.
    downsample : int, optional
        The side of the squares of pixels that are averaged. By default, to about 0.27 µm.
    particles : int
        Per cell and frame.
    watch : callable, optional
        Is shown every frame's `Clouds`.

    Returns
    -------
    Tracks
        In µm, without names.
    """
    if not 30 <= particles <= 10_000:
        raise MotiwError(f"{particles} particles per cell is too few or too many. Give 30 to 10,000.")
    stacks = Stacks.of(movie, downsample)
    tracer = _Tracer(stacks.voxel, particles, np.random.default_rng(seed), watch)

    def prepared(frame: int) -> tuple[Volume, Observation]:
        stack = stacks[frame]
        return stack, Observation.of(stack, stacks.voxel)

    for stack, observation in map_threads(prepared, range(len(stacks.movie))):
        tracer.advance(stack, observation)
        if not 0 < len(tracer.alive) <= MAX_CELLS:
            raise MotiwError(
                f"Frame {len(tracer.rows) - 1} of {stacks.movie.name} shows {len(tracer.alive):,} nuclei, "
                f"and the particle filter follows 1 to {MAX_CELLS:,}. Check the channel and the voxel size."
            )
    spots = tracer.spots
    mother = np.array([spot.mother for spot in spots])
    links = np.column_stack([mother, np.arange(len(spots))])[mother >= 0]
    tracks = stacks.tracks(np.array([spot.frame for spot in spots]), tracer.states(range(len(spots))), links)
    return tracks.select(~np.array([spot.polar for spot in spots])[tracks.spots["spot_id"]])


@dataclass
class _Spot:
    frame: int
    state: Floats
    mother: int = -1
    born: float = -np.inf  # the frame of the last division
    polar: bool = False
    spread: float = 0.0
    successors: tuple[int, ...] = ()


class _Tracer:
    def __init__(
        self, voxel: Floats, particles: int, rng: np.random.Generator, watch: Callable[[Clouds], object] | None
    ) -> None:
        self.voxel, self.particles, self.rng, self.watch = voxel, particles, rng, watch
        self.spots: list[_Spot] = []
        self.rows: list[list[int]] = []  # of `spots`, by frame
        self.observations: deque[Observation] = deque(maxlen=LOOK_BACK + 1)
        self.cycles: deque[float] = deque(maxlen=30)
        self.radius = self.step = 0.0  # both typical of the last frame, in µm
        self.usual_contrast: Callable[[Floats], Floats] = np.zeros_like

    @property
    def alive(self) -> list[int]:
        return self.rows[-1]

    def states(self, rows: Iterable[int]) -> Floats:
        return np.array([self.spots[row].state for row in rows]).reshape(-1, 4)

    def advance(self, stack: Volume, observation: Observation) -> None:
        self.observations.append(observation)
        self.rows.append([])
        if len(self.rows) == 1:
            self._start(stack)
        else:
            daughters, mothers = self._follow(self.rows[-2])
            domes = self._domes(stack, self.radius)
            self._adopt(np.vstack([daughters, domes]), np.append(mothers, np.full(len(domes), -1)))
        cells = self.states([row for row in self.alive if not self.spots[row].polar])
        if len(cells):
            self.radius = _typical(cells[:, 3], observation.measure(cells)[1])

    def _start(self, stack: Volume) -> None:
        """Find the first nuclei, then the polar bodies between them."""
        self.radius = self._best_radius(stack)
        if self.radius < 2 * POLAR_RADIUS:
            # Two very bright polar bodies can outweigh a few nuclei, but not once the brightest voxels are clipped.
            self.radius = self._best_radius(stack.clip(max=float(np.quantile(stack, 0.998))))
        self.step = LEAST_STEP * self.radius
        states, likelihood, contrast = self._settle(self._domes(stack, self.radius), -1, rounds=5)
        order = np.argsort(-likelihood, kind="stable")[: (likelihood > LEAST_LIKELIHOOD).sum()]
        if likelihood.max(initial=0) < 2 * LEAST_LIKELIHOOD:
            return
        strong = order[likelihood[order] > 0.2 * likelihood[order[0]]]
        usual = _typical(contrast[strong], contrast[strong])
        order = order[
            (contrast[order] > NEW_CONTRAST * usual) & (likelihood[order] > 0.05 * np.median(likelihood[strong]))
        ]
        for state in states[order[_distinct(states[order])]]:
            self._add(_Spot(0, state))
        nuclei = self.states(self.alive)
        if self.radius > 2 * POLAR_RADIUS:
            small = self._domes(stack, POLAR_RADIUS)[:30]
            small, likelihood, contrast = self._settle(small, -1, rounds=3)
            small = small[(likelihood > LEAST_LIKELIHOOD) & (contrast > 0.6 * usual) & _apart(small, nuclei, 1.0)]
            for state in small[_distinct(small)][:2]:
                self._add(_Spot(0, state, polar=True))

    def _best_radius(self, stack: Volume) -> float:
        """Blobs of the right size skew the response, which noise does not."""
        return max(np.geomspace(1.2, 4.2, 7), key=lambda radius: (self._response(stack, radius)[0] ** 3).mean())

    def _follow(self, rows: list[int]) -> tuple[Floats, Rows]:
        """Run every cell's filter. Returns where second clusters of particles lie, and whose they are."""
        before, own = self.states(rows), np.arange(len(rows))
        polar = np.array([self.spots[row].polar for row in rows])
        narrow = np.hypot(self.step, [self.spots[row].spread for row in rows])
        particles = self._walk(before, narrow, self.particles, wide=WIDE_STEP)
        # Polar bodies keep their size and hardly move, or their filters would seize the nuclei around them.
        particles[polar] = self._walk(before[polar], np.full(polar.sum(), 0.5 * POLAR_RADIUS), self.particles)
        particles[polar, :, 3] = POLAR_RADIUS
        likelihood = self.observations[-1].measure(particles)[0]
        moved = ((particles - before[:, None])[:, :, :3] ** 2).sum(axis=2) / narrow[:, None] ** 2
        # The estimate leans a little towards short steps, or a dim cell would jump to a bright neighbour.
        posterior = likelihood * (1 + moved / 4) ** -0.2
        # Each cell avoids the others' estimates. Half move at a time, so that two never swap back and forth.
        states = before.copy()
        for half in np.array_split(self.rng.permutation(own), 2) * 2:
            states[half] = heaviest(particles[half], posterior[half] * penalty(particles[half], states, half))
        weights = survivors(likelihood * penalty(particles, states, own))
        states, likelihood, contrast = self._settle(states, -1, states, own)
        states[polar, 3] = POLAR_RADIUS

        modes, masses = two_modes(particles, weights, BANDWIDTH * before[:, 3])
        apart = np.linalg.norm(modes[:, 0] - modes[:, 1], axis=1)
        splits = (masses[:, 1] > LEAST_MODE) & (apart > DIVISION_DISTANCE * before[:, 3])
        near = np.linalg.norm(particles[:, :, :3] - states[:, None, :3], axis=2) < states[:, 3:]
        spreads = spread(particles, survivors(weights * near))
        dead = ((weights > 0).sum(axis=1) < LEAST_PARTICLES) | (likelihood < LEAST_LIKELIHOOD * np.where(polar, 0.3, 1))
        dead |= (spread(particles, weights) > MOST_SPREAD * np.maximum(before[:, 3], narrow)) & ~splits
        self.usual_contrast = _by_depth(states[~dead, 0], contrast[~dead])
        dead |= contrast < KEEP_CONTRAST * self.usual_contrast(states[:, 0])
        steps = np.linalg.norm((states - before)[:, :3], axis=1)
        living = np.flatnonzero(~dead)[np.lexsort((steps[~dead], polar[~dead]))]
        for cell in living[_distinct(states[living])]:
            last = self.spots[rows[cell]]
            self._add(_Spot(last.frame + 1, states[cell], rows[cell], last.born, last.polar, spreads[cell]))
        self.step = max(LEAST_STEP * self.radius, float(np.median(steps)) / 1.5)
        if self.watch:
            self.watch(Clouds(len(self.rows) - 1, before, particles, weights, splits))
        farther = np.linalg.norm(modes - states[:, None, :3], axis=2).argmax(axis=1)
        return np.column_stack([modes[own, farther], 0.85 * before[:, 3]])[splits], np.array(rows)[splits]

    def _domes(self, stack: Volume, radius: float) -> Floats:
        """The h-domes that no known cell explains. The known cells set h."""
        known = self.states(self.alive)
        response, voxel, origin = self._response(stack, 0.9 * radius)
        at = np.clip(np.round((known[:, :3] - origin) / voxel).astype(int), 0, np.array(response.shape) - 1)
        heights = response[tuple(at.T)] if len(known) else 0.5 * response.max(keepdims=True).ravel()
        typical = max(_typical(heights, heights), 0.05 * response.max())
        h = DOME_HEIGHT * typical
        centres = dome_centres(response.clip(min=0.1 * typical), h, 0.75 * h)[:MAX_CELLS] * voxel + origin
        domes = np.column_stack([centres, np.full(len(centres), radius)])
        return domes[_apart(domes, known, 0.5)]

    def _response(self, stack: Volume, radius: float) -> tuple[Volume, Floats, Floats]:
        """The stack filtered for nuclei, at about three voxels a radius; then its voxel and origin."""
        factor = int(np.clip(round(radius / 3 / self.voxel[2]), 1, min(stack.shape[1:]) // 4))
        voxel = self.voxel * [1, factor, factor]
        return difference_of_gaussians(binned(stack, factor), voxel, radius), voxel, (voxel - self.voxel) / 2

    def _adopt(self, candidates: Floats, proposers: Rows) -> None:
        """Keep the candidates that are new nuclei, and track each back to its mother."""
        known = self.states(self.alive)
        states, likelihood, contrast = self._settle(candidates, -1, known, rounds=2)
        good = (likelihood > LEAST_LIKELIHOOD) & (contrast > NEW_CONTRAST * self.usual_contrast(states[:, 0]))
        chosen = np.flatnonzero(good & _apart(states, known, SAME_NUCLEUS))
        for index in chosen[_distinct(states[chosen])]:
            self._track_back(states[index], proposers[index])

    def _track_back(self, state: Floats, proposer: int) -> None:
        """Run a filter backwards from a new nucleus until it meets a known cell."""
        frame, path = len(self.rows) - 1, [state]
        mother = -1
        while len(path) < len(self.observations):
            known = self.rows[frame - len(path)]
            index = -1 - len(path)
            earlier, likelihood, contrast = self._settle(path[-1][None], index, rounds=2, step=1.3 * self.step)
            is_new = _apart(earlier, self.states(known), SAME_NUCLEUS)[0] and likelihood[0] > LEAST_LIKELIHOOD
            if not (is_new and contrast[0] > NEW_CONTRAST * self.usual_contrast(earlier[:, 0])[0]):
                mother = self._mother(path[-1], known, proposer)
                break
            path.append(earlier[0])
        first = frame - len(path) + 1
        # What has long been there unnoticed, and is small, is a polar body.
        born, polar = (-np.inf, mother < 0 and np.median(np.array(path)[:, 3]) < 0.7 * self.radius and len(path) > 2)
        if mother >= 0:
            last = self.spots[mother]
            born, polar = first if last.successors else last.born, last.polar
            if last.successors and np.isfinite(last.born):
                self.cycles.append(first - last.born)
            for row in last.successors:
                while self.spots[row].successors:
                    row = self.spots[row].successors[0]
                self.spots[row].born = first
        for at, place in enumerate(reversed(path), first):
            mother = self._add(_Spot(at, place, mother, born, bool(polar)))

    def _mother(self, state: Floats, known: list[int], proposer: int) -> int:
        """A cell that was lost nearby, or a grown one midway between this nucleus and her other daughter."""
        before = self.states(known)
        distances = np.linalg.norm(before[:, :3] - state[:3], axis=1)
        least, mother = 9.0, -1
        mature = MATURE * np.median(self.cycles) if len(self.cycles) > 3 else 3
        for index in np.argsort(distances)[:6]:
            spot, reach = self.spots[known[index]], max(before[index, 3], self.radius, 2 * self.step)
            cost = (distances[index] / reach) ** 2
            if len(spot.successors) > 1 or (spot.polar and (spot.successors or state[3] > 1.5 * spot.state[3])):
                continue
            if spot.successors:
                middle = (state + self.spots[spot.successors[0]].state)[:3] / 2
                cost = 0.3 * cost + ((middle - spot.state[:3]) ** 2).sum() / (0.5 * reach) ** 2 + 1
                cost += 4 * (spot.frame - spot.born < mature) - 3 * (known[index] == proposer)
            if cost < least:
                least, mother = cost, known[index]
        return mother

    def _add(self, spot: _Spot) -> int:
        row = len(self.spots)
        self.spots.append(spot)
        self.rows[spot.frame].append(row)
        if spot.mother >= 0:
            self.spots[spot.mother].successors += (row,)
        return row

    def _walk(self, states: Floats, step: Floats, count: int, wide: float = 0.0) -> Floats:
        """The random walk. A cloud's first particle stays, and no nucleus gets far from the typical size."""
        scale = np.empty((len(states), count, 4))
        scale[:, :, :3], scale[:, :, 3] = step[:, None, None], RADIUS_STEP * states[:, 3:]
        if wide:
            scale[:, ::3, :3] = np.maximum(1.5 * step, wide * states[:, 3])[:, None, None]
        scale[:, 0] = 0
        scale[:, :, 0] *= len(self.observations[-1].sums) > 1
        particles = states[:, None] + scale * self.rng.standard_normal(scale.shape)
        smallest = np.minimum(states[:, 3:], SMALLEST * self.radius)
        particles[:, :, 3] = particles[:, :, 3].clip(smallest, LARGEST * self.radius)
        return particles

    def _settle(
        self,
        states: Floats,
        index: int,
        others: Floats | None = None,
        own: Rows | None = None,
        *,
        rounds: int = 1,
        step: float = 0.0,
    ) -> tuple[Floats, Floats, Floats]:
        """Sharpen estimates with small clouds around them. Returns the states, likelihoods and contrasts."""
        for _ in range(rounds):
            particles = self._walk(states, np.maximum(step, 0.18 * states[:, 3]), self.particles // 5)
            likelihood, contrast = self.observations[index].measure(particles)
            weights = likelihood if others is None else likelihood * penalty(particles, others, own)
            states, step = heaviest(particles, weights), 0.0
        return states, heaviest(likelihood, weights), heaviest(contrast, weights)


def _typical(values: Floats, brightness: Floats) -> float:
    """A median in which bright objects count for more, so that a run of faint false ones cannot shift it."""
    return weighted_median(values, brightness.clip(min=1e-9) ** 1.5)


def _by_depth(depths: Floats, contrasts: Floats) -> Callable[[Floats], Floats]:
    """The usual contrast of a nucleus, which falls with depth."""
    if not len(depths):
        return np.zeros_like
    weights, logs = contrasts / contrasts.mean(), np.log(contrasts)
    centre = np.average(depths, weights=weights)
    slope = (weights * (depths - centre) * logs).sum() / ((weights * (depths - centre) ** 2).sum() + 200)
    level = contrasts * np.exp(-slope * (depths - centre))
    return lambda z: _typical(level, level) * np.exp(slope * (z - centre))


def _apart(states: Floats, others: Floats, share: float) -> Flags:
    """Whether each nucleus is further from its nearest other than this share of their summed radii."""
    if not len(others):
        return np.ones(len(states), bool)
    distance, nearest = KDTree(others[:, :3]).query(states[:, :3])
    return distance > share * (states[:, 3] + others[nearest, 3])


def _distinct(states: Floats) -> Flags:
    """Of estimates that lie on one nucleus, only the first is distinct."""
    return clear_of_earlier(states[:, :3], SAME_NUCLEUS * states[:, 3])
