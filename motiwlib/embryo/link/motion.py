"""Where each nucleus is expected next, and how far off that is, learnt from the movie's own links."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from motiwlib.arrays import Floats
from motiwlib.embryo.link.candidates import CandidateLineage, Candidates
from motiwlib.linking.flow import frame_medians, local_flow
from motiwlib.tracks import Rows

DEGREES_OF_FREEDOM = 5.0
PAIRING_ROUNDS = 3
# Lengths are in spacings, the usual distance between neighbouring nuclei.
LONGEST_FIRST_LINK = 2.0
LONGEST_STEP = 0.6  # a longer one is probably a wrong link, and is shortened to this for the fit
LEAST_SPREAD = 0.02
OWN_STEP = 0.2  # how far a cell usually moves by itself, against which a shift of the embryo must stand out
STILLNESS_WEIGHT = 0.5  # in the local flow, standing still counts as this many close neighbours
RIDGE = 0.2
SPREAD_PER_RESIDUAL = 1.1  # the scale of Student's t, over the mean absolute residual
NEWBORN_SPREAD = 1.25  # times as wide, for a cell's first two frames


def student_t_cost(squared: Floats, dimensions: int) -> Floats:
    """Minus the log density of a Student's t deviate of this squared length, less that of zero."""
    return (DEGREES_OF_FREEDOM + dimensions) / 2 * np.log(1 + squared / DEGREES_OF_FREEDOM, dtype=np.float32)


def first_guess(nuclei: Candidates) -> CandidateLineage:
    """Pair the likely nuclei of successive frames, the nearest first. A shift of the stage is harmless."""
    time = nuclei.time
    likely = nuclei.score > 0
    sums = np.array([np.bincount(time, along * likely) for along in nuclei.position])
    centres = sums / np.maximum(np.bincount(time, likely), 1)
    expected = nuclei.position + np.diff(centres, append=centres[:, -1:]).take(time, axis=1)
    parent = np.full(len(nuclei), -1)
    source = np.flatnonzero(likely)
    for _ in range(PAIRING_ROUNDS):
        free = likely & (parent < 0)
        target = nuclei.index.nearest(expected.take(source, axis=1), time[source] + 1, 1, among=free)[0]
        source, target = source[target >= 0], target[target >= 0]
        distance = np.linalg.norm(nuclei.at(target) - expected.take(source, axis=1), axis=0)
        least = np.full(len(nuclei), np.inf)
        np.minimum.at(least, target, distance)
        wins = (distance == least[target]) & (distance < LONGEST_FIRST_LINK * nuclei.spacing[time[source]])
        parent[target[wins]] = source[wins]
        source = source[~wins]
    return CandidateLineage.from_parents(parent, time=time, kept=likely)


@dataclass(frozen=True)
class Motion:
    """Each array has one row per axis."""

    drift: Floats  # by time: how far the whole embryo has moved
    steady: Floats  # each candidate's position, less the drift
    expected: Floats  # its steady position in the next frame
    spread: Floats  # the scale of the true position about the expected one

    @classmethod
    def fit(cls, nuclei: Candidates, lineage: CandidateLineage) -> Self:
        """A ridge regression for each axis, of the steps in `lineage` less the shift of the whole embryo.

        step ~ local flow + direction away from the sister + the last frame's step, flow and direction
        """
        position, time = nuclei.position, nuclei.time
        spacing = nuclei.spacing[time]
        # A mother steps to the midpoint of her daughters.
        one = lineage.children[0]
        other = np.where(lineage.divides, lineage.children[1], one)
        known = (one >= 0) & (time[one] == time + 1) & (time[other] == time + 1)
        rows = np.flatnonzero(known)
        steps = (nuclei.at(one) + nuclei.at(other)) / 2 - position
        shift = _shifts(nuclei, rows, steps.take(rows, axis=1))
        # From here on, lengths are in spacings.
        steps = (steps - shift.take(time, axis=1)) * (known / spacing)
        steps /= np.maximum(1, np.linalg.norm(steps, axis=0) / LONGEST_STEP)

        flow = local_flow(steps, nuclei.neighbours, nuclei.closeness * known[nuclei.neighbours], STILLNESS_WEIGHT)
        away = (position - nuclei.at(lineage.sister)) * lineage.newborn
        away /= np.linalg.norm(away, axis=0) + 1e-9 * spacing
        continues = lineage.before != np.arange(len(time))

        predicted, spread = np.empty((2, *position.shape))
        for axis in range(nuclei.ndim):
            earlier = [values[axis][lineage.before] * continues for values in (steps, flow, away)]
            features = np.array([flow[axis], away[axis], *earlier])
            x, y = features.take(rows, axis=1), steps[axis][rows]
            predicted[axis] = np.linalg.solve(x @ x.T + RIDGE * np.eye(len(x)), x @ y) @ features
            spread[axis] = _residual_by_time(nuclei, rows, np.abs(y - predicted[axis][rows]))[time]
        young = lineage.newborn | lineage.newborn[lineage.before]
        spread *= SPREAD_PER_RESIDUAL * spacing * np.where(young, NEWBORN_SPREAD, 1)
        drift = np.cumsum(shift, axis=1) - shift
        steady = position - drift.take(time, axis=1)
        return cls(drift, steady, steady + predicted * spacing, spread)

    def cost(self, source: Rows, place: Floats, variance: Floats | Rows) -> Floats:
        """For going on to the steady `place`, when a step varies `variance` times as much as usual."""
        offset = (place - self.expected.take(source, axis=1)) / self.spread.take(source, axis=1)
        squared = np.einsum("an,an->n", offset, offset) / variance
        return student_t_cost(squared, len(offset)) + len(offset) / 2 * np.log(variance, dtype=np.float32)


def _residual_by_time(nuclei: Candidates, rows: Rows, residual: Floats) -> Floats:
    """The mean `residual` of each frame, drawn towards that of the frames around it, and that towards the movie's."""
    overall = (residual.sum() + 0.5) / (len(residual) + 5)  # with five made-up residuals of 0.1
    usual = nuclei.trend(rows, residual, prior=overall, prior_weight=5)
    # A jolt widens the spread of its own frame.
    return np.maximum(nuclei.trend(rows, residual, prior=usual, prior_weight=15, width=0.4), LEAST_SPREAD)


def _shifts(nuclei: Candidates, rows: Rows, steps: Floats) -> Floats:
    """How far the whole embryo moves after each time: the median of the `steps` of `rows`."""
    time = nuclei.time[rows]
    median = frame_medians(steps, time, nuclei.n_times, fewest=3)
    # Among a few cells, a small median step is as likely their own doing.
    count = np.bincount(time, minlength=nuclei.n_times)
    squared = (median**2).sum(axis=0)
    return median * squared / (squared + (OWN_STEP * nuclei.spacing) ** 2 / np.maximum(count, 1))
