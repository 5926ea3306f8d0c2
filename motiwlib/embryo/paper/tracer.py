"""The tracer of Carranza et al. (2011): one particle filter per cell, and an h-dome search for lost ones."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from motiwlib.arrays import Flags, Floats
from motiwlib.compute import map_threads
from motiwlib.embryo.detect.filters import Volume, binned, difference_of_gaussians
from motiwlib.embryo.paper.estimates import (
    SAME_NUCLEUS,
    Estimates,
    bright_median,
    contrast_by_depth,
    distinct,
    lie_apart,
)
from motiwlib.embryo.paper.h_dome import dome_centres
from motiwlib.embryo.paper.particles import (
    POSITION,
    RADIUS,
    Observation,
    heaviest,
    penalty,
    spread,
    survivors,
    two_modes,
)
from motiwlib.embryo.paper.stacks import Stacks
from motiwlib.errors import MotiwError
from motiwlib.linking.graph import LineageGraph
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
DAUGHTER_RADIUS = 0.85  # of her mother's
SETTLING_STEP = 0.18
# The cost of a mother is her squared distance in radii, and more if she already has a successor.
DEAREST_MOTHER = 9.0
DIVISION_COST = 1
IMMATURE_COST = 4
PROPOSER_REWARD = 3  # for the cell whose particles found the nucleus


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
    links = LineageGraph.from_parents(np.array([spot.mother for spot in spots])).ends.T
    tracks = stacks.tracks(np.array([spot.frame for spot in spots]), tracer.states(range(len(spots))), links)
    return tracks.select(~np.array([spot.polar for spot in spots])[tracks.spots["spot_id"]])


@dataclass
class _Filter:
    """One cell's filter after one frame."""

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
        self.spots: list[_Filter] = []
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
            self.radius = bright_median(cells[:, RADIUS], observation.measure(cells).contrast)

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
        usual = bright_median(contrast[strong], contrast[strong])
        order = order[contrast[order] > NEW_CONTRAST * usual]
        order = order[likelihood[order] > 0.05 * np.median(likelihood[strong])]
        for state in states[order[distinct(states[order])]]:
            self._add(_Filter(0, state))
        nuclei = self.states(self.alive)
        if self.radius > 2 * POLAR_RADIUS:
            small = self._domes(stack, POLAR_RADIUS)[:30]
            small, likelihood, contrast = self._settle(small, -1, rounds=3)
            small = small[(likelihood > LEAST_LIKELIHOOD) & (contrast > 0.6 * usual) & lie_apart(small, nuclei, 1.0)]
            for state in small[distinct(small)][:2]:
                self._add(_Filter(0, state, polar=True))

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
        particles[polar, :, RADIUS] = POLAR_RADIUS
        likelihood = self.observations[-1].measure(particles).likelihood
        moved = ((particles - before[:, None])[:, :, POSITION] ** 2).sum(axis=2) / narrow[:, None] ** 2
        # The estimate leans a little towards short steps, or a dim cell would jump to a bright neighbour.
        posterior = likelihood * (1 + moved / 4) ** -0.2
        # Each cell avoids the others' estimates. Half move at a time, so that two never swap back and forth.
        states = before.copy()
        for half in np.array_split(self.rng.permutation(own), 2) * 2:
            states[half] = heaviest(particles[half], posterior[half] * penalty(particles[half], states, half))
        weights = survivors(likelihood * penalty(particles, states, own))
        states, likelihood, contrast = self._settle(states, -1, states, own)
        states[polar, RADIUS] = POLAR_RADIUS

        modes, masses = two_modes(particles, weights, BANDWIDTH * before[:, RADIUS])
        apart = np.linalg.norm(modes[:, 0] - modes[:, 1], axis=1)
        splits = (masses[:, 1] > LEAST_MODE) & (apart > DIVISION_DISTANCE * before[:, RADIUS])
        near = np.linalg.norm(particles[:, :, POSITION] - states[:, None, POSITION], axis=2) < states[:, RADIUS, None]
        spreads = spread(particles, survivors(weights * near))
        dead = ((weights > 0).sum(axis=1) < LEAST_PARTICLES) | (likelihood < LEAST_LIKELIHOOD * np.where(polar, 0.3, 1))
        dead |= (spread(particles, weights) > MOST_SPREAD * np.maximum(before[:, RADIUS], narrow)) & ~splits
        self.usual_contrast = contrast_by_depth(states[~dead, 0], contrast[~dead])
        dead |= contrast < KEEP_CONTRAST * self.usual_contrast(states[:, 0])
        steps = np.linalg.norm((states - before)[:, POSITION], axis=1)
        living = np.flatnonzero(~dead)[np.lexsort((steps[~dead], polar[~dead]))]
        for cell in living[distinct(states[living])]:
            last = self.spots[rows[cell]]
            self._add(_Filter(last.frame + 1, states[cell], rows[cell], last.born, last.polar, spreads[cell]))
        self.step = max(LEAST_STEP * self.radius, float(np.median(steps)) / 1.5)
        if self.watch:
            self.watch(Clouds(len(self.rows) - 1, before, particles, weights, splits))
        farther = np.linalg.norm(modes - states[:, None, POSITION], axis=2).argmax(axis=1)
        return np.column_stack([modes[own, farther], DAUGHTER_RADIUS * before[:, RADIUS]])[splits], np.array(rows)[
            splits
        ]

    def _domes(self, stack: Volume, radius: float) -> Floats:
        """The h-domes that no known cell explains. The known cells set h."""
        known = self.states(self.alive)
        response, voxel, origin = self._response(stack, 0.9 * radius)
        at = np.clip(np.round((known[:, POSITION] - origin) / voxel).astype(int), 0, np.array(response.shape) - 1)
        heights = response[tuple(at.T)] if len(known) else 0.5 * response.max(keepdims=True).ravel()
        typical = max(bright_median(heights, heights), 0.05 * response.max())
        h = DOME_HEIGHT * typical
        centres = dome_centres(response.clip(min=0.1 * typical), h, 0.75 * h)[:MAX_CELLS] * voxel + origin
        domes = np.column_stack([centres, np.full(len(centres), radius)])
        return domes[lie_apart(domes, known, 0.5)]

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
        chosen = np.flatnonzero(good & lie_apart(states, known, SAME_NUCLEUS))
        for index in chosen[distinct(states[chosen])]:
            self._track_back(states[index], proposers[index])

    def _track_back(self, state: Floats, proposer: int) -> None:
        """Run a filter backwards from a new nucleus until it meets a known cell."""
        frame, path = len(self.rows) - 1, [state]
        mother = -1
        while len(path) < len(self.observations):
            known = self.rows[frame - len(path)]
            index = -1 - len(path)
            earlier, likelihood, contrast = self._settle(path[-1][None], index, rounds=2, step=1.3 * self.step)
            is_new = lie_apart(earlier, self.states(known), SAME_NUCLEUS)[0] and likelihood[0] > LEAST_LIKELIHOOD
            if not (is_new and contrast[0] > NEW_CONTRAST * self.usual_contrast(earlier[:, 0])[0]):
                mother = self._mother(path[-1], known, proposer)
                break
            path.append(earlier[0])
        first = frame - len(path) + 1
        # What has long been there unnoticed, and is small, is a polar body.
        small = np.median(np.array(path)[:, RADIUS]) < 0.7 * self.radius
        polar = mother < 0 and small and len(path) > 2
        born = -np.inf
        if mother >= 0:
            last = self.spots[mother]
            born = first if last.successors else last.born
            polar = last.polar
            if last.successors and np.isfinite(last.born):
                self.cycles.append(first - last.born)
            for row in last.successors:
                while self.spots[row].successors:
                    row = self.spots[row].successors[0]
                self.spots[row].born = first
        for at, place in enumerate(reversed(path), first):
            mother = self._add(_Filter(at, place, mother, born, bool(polar)))

    def _mother(self, state: Floats, known: list[int], proposer: int) -> int:
        """A cell that was lost nearby, or a grown one midway between this nucleus and her other daughter."""
        before = self.states(known)
        distances = np.linalg.norm(before[:, POSITION] - state[POSITION], axis=1)
        least, mother = DEAREST_MOTHER, -1
        mature = MATURE * np.median(self.cycles) if len(self.cycles) > 3 else 3
        for index in np.argsort(distances)[:6]:
            spot = self.spots[known[index]]
            reach = max(before[index, RADIUS], self.radius, 2 * self.step)
            cost = (distances[index] / reach) ** 2
            if len(spot.successors) > 1 or (
                spot.polar and (spot.successors or state[RADIUS] > 1.5 * spot.state[RADIUS])
            ):
                continue
            if spot.successors:
                middle = (state + self.spots[spot.successors[0]].state)[POSITION] / 2
                cost = 0.3 * cost + ((middle - spot.state[POSITION]) ** 2).sum() / (0.5 * reach) ** 2 + DIVISION_COST
                cost += IMMATURE_COST * (spot.frame - spot.born < mature) - PROPOSER_REWARD * (known[index] == proposer)
            if cost < least:
                least, mother = cost, known[index]
        return mother

    def _add(self, spot: _Filter) -> int:
        row = len(self.spots)
        self.spots.append(spot)
        self.rows[spot.frame].append(row)
        if spot.mother >= 0:
            self.spots[spot.mother].successors += (row,)
        return row

    def _walk(self, states: Floats, step: Floats, count: int, wide: float = 0.0) -> Floats:
        """The random walk. A cloud's first particle stays, and no nucleus gets far from the typical size."""
        scale = np.empty((len(states), count, 4))
        scale[:, :, POSITION] = step[:, None, None]
        scale[:, :, RADIUS] = RADIUS_STEP * states[:, RADIUS, None]
        if wide:
            scale[:, ::3, POSITION] = np.maximum(1.5 * step, wide * states[:, RADIUS])[:, None, None]
        scale[:, 0] = 0
        scale[:, :, 0] *= len(self.observations[-1].sums) > 1
        particles = states[:, None] + scale * self.rng.standard_normal(scale.shape)
        smallest = np.minimum(states[:, RADIUS, None], SMALLEST * self.radius)
        particles[:, :, RADIUS] = particles[:, :, RADIUS].clip(smallest, LARGEST * self.radius)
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
    ) -> Estimates:
        """Sharpen estimates with small clouds around them, in the observation at `index`."""
        for _ in range(rounds):
            particles = self._walk(states, np.maximum(step, SETTLING_STEP * states[:, RADIUS]), self.particles // 5)
            likelihood, contrast = self.observations[index].measure(particles)
            weights = likelihood if others is None else likelihood * penalty(particles, others, own)
            states, step = heaviest(particles, weights), 0.0
        return Estimates(states, heaviest(likelihood, weights), heaviest(contrast, weights))
