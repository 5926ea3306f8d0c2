"""Where each nucleus is expected next, and how far off that is, learnt from the movie's own links."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from motiwlib.arrays import Floats
from motiwlib.embryo.link.candidates import Candidates
from motiwlib.embryo.link.forest import Forest
from motiwlib.linking.flow import frame_medians, local_flow
from motiwlib.tracks import Rows

DEGREES_OF_FREEDOM = 5.0


def surprise(squared: Floats, dimensions: int) -> Floats:
    """Minus the log density of a Student's t deviate of this squared length, less that of zero."""
    return (DEGREES_OF_FREEDOM + dimensions) / 2 * np.log(1 + squared / DEGREES_OF_FREEDOM, dtype=np.float32)


def first_guess(nuclei: Candidates) -> Forest:
    """Pair the likely nuclei of successive frames, the nearest first. A shift of the stage is harmless."""
    time, likely = nuclei.time, nuclei.score > 0
    sums = np.array([np.bincount(time, along * likely) for along in nuclei.position])
    centres = sums / np.maximum(np.bincount(time, likely), 1)
    expected = nuclei.position + np.diff(centres, append=centres[:, -1:]).take(time, axis=1)
    parent, source = np.full(len(nuclei), -1), np.flatnonzero(likely)
    for _ in range(3):
        target = nuclei.index.nearest(expected.take(source, axis=1), time[source] + 1, 1, likely & (parent < 0))[0]
        source, target = source[target >= 0], target[target >= 0]
        distance = np.linalg.norm(nuclei.at(target) - expected.take(source, axis=1), axis=0)
        least = np.full(len(nuclei), np.inf)
        np.minimum.at(least, target, distance)
        wins = (distance == least[target]) & (distance < 2 * nuclei.spacing[time[source]])
        parent[target[wins]] = source[wins]
        source = source[~wins]
    return Forest.from_parents(parent, time=time, kept=likely)


@dataclass(frozen=True)
class Motion:
    """Each array has one row per axis."""

    drift: Floats  # by time: how far the whole embryo has moved
    steady: Floats  # each candidate's position, less the drift
    expected: Floats  # its steady position in the next frame
    spread: Floats  # the scale of the true position about the expected one

    @classmethod
    def fit(cls, nuclei: Candidates, forest: Forest) -> Self:
        """Regress steps on those of the neighbours, the cell's own last step and the way from its sister."""
        position, time, spacing = nuclei.position, nuclei.time, nuclei.spacing[nuclei.time]
        one, other = forest.children[0], np.where(forest.divides, forest.children[1], forest.children[0])
        known = (one >= 0) & (time[one] == time + 1) & (time[other] == time + 1)
        rows = np.flatnonzero(known)
        steps = (nuclei.at(one) + nuclei.at(other)) / 2 - position
        shift = _shifts(nuclei, rows, steps.take(rows, axis=1))
        # From here on, lengths are in spacings.
        steps = (steps - shift.take(time, axis=1)) * (known / spacing)
        steps /= np.maximum(1, np.linalg.norm(steps, axis=0) / 0.6)

        weights = nuclei.closeness * known[nuclei.neighbours]
        flow = local_flow(steps, nuclei.neighbours, weights, prior_weight=0.5)
        away = (position - nuclei.at(forest.sister)) * forest.newborn
        away /= np.linalg.norm(away, axis=0) + 1e-9 * spacing
        continues = forest.before != np.arange(len(time))

        predicted, spread = np.empty((2, *position.shape))
        for axis in range(nuclei.ndim):
            earlier = [values[axis][forest.before] * continues for values in (steps, flow, away)]
            clues = np.array([flow[axis], away[axis], *earlier])
            x, y = clues.take(rows, axis=1), steps[axis][rows]
            predicted[axis] = np.linalg.solve(x @ x.T + 0.2 * np.eye(len(x)), x @ y) @ clues
            miss = np.abs(y - predicted[axis][rows])
            usual = nuclei.trend(rows, miss, (miss.sum() + 0.5) / (len(miss) + 5), 5)
            # A jolt widens the spread of its own frame.
            spread[axis] = np.maximum(nuclei.trend(rows, miss, usual, 15, width=0.4), 0.02)[time]
        spread *= 1.1 * spacing * np.where(forest.newborn | forest.newborn[forest.before], 1.25, 1)
        drift = np.cumsum(shift, axis=1) - shift
        steady = position - drift.take(time, axis=1)
        return cls(drift, steady, steady + predicted * spacing, spread)

    def cost(self, source: Rows, place: Floats, variance: Floats | Rows) -> Floats:
        """For going on to the steady `place`, when a step varies `variance` times as much as usual."""
        offset = (place - self.expected.take(source, axis=1)) / self.spread.take(source, axis=1)
        squared = np.einsum("an,an->n", offset, offset) / variance
        return surprise(squared, len(offset)) + len(offset) / 2 * np.log(variance, dtype=np.float32)


def _shifts(nuclei: Candidates, rows: Rows, steps: Floats) -> Floats:
    """How far the whole embryo moves after each time: the median of the `steps` of `rows`."""
    time = nuclei.time[rows]
    count = np.bincount(time, minlength=nuclei.n_times)
    median = frame_medians(steps, time, nuclei.n_times, fewest=3)
    # Among a few cells, a small median step is as likely their own doing.
    squared = (median**2).sum(axis=0)
    return median * squared / (squared + (0.2 * nuclei.spacing) ** 2 / np.maximum(count, 1))
