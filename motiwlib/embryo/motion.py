"""Where each nucleus is expected next, and how far off that is, learnt from the movie's own links."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from motiwlib.embryo.forest import Candidates, Floats, Forest

DEGREES_OF_FREEDOM = 5.0


def surprise(squared: Floats, dimensions: int) -> Floats:
    """Minus the log density of a Student's t deviate of this squared length, less that of zero."""
    return (DEGREES_OF_FREEDOM + dimensions) / 2 * np.log1p(squared / DEGREES_OF_FREEDOM)


def first_guess(nuclei: Candidates) -> Forest:
    """Match the likely nuclei of successive frames, each centred so that a shift of the stage is harmless."""
    parent, likely = np.full(len(nuclei), -1), nuclei.score > 0
    frames = [rows[likely[rows]] for rows in nuclei.frames]
    for earlier, later in zip(frames, frames[1:], strict=False):
        if len(earlier) and len(later):
            here, there = nuclei.position[earlier], nuclei.position[later]
            squared = cdist(here - here.mean(axis=0), there - there.mean(axis=0), "sqeuclidean")
            # Far pairs cost about the same, so that a newcomer does not push a whole chain of matches along.
            i, j = linear_sum_assignment(np.log1p(squared / (0.5 * nuclei.spacing[nuclei.time[later[0]]]) ** 2))
            parent[later[j]] = earlier[i]
    return Forest(nuclei.time, likely, parent)


@dataclass(frozen=True)
class Motion:
    step: Floats  # each candidate's expected step to the next frame
    drift: Floats  # by time: how far the whole embryo has moved
    spread: Floats  # by candidate and axis: the scale of the true step about the expected one

    @classmethod
    def fit(cls, nuclei: Candidates, forest: Forest) -> Self:
        """Regress steps on those of the neighbours, the cell's own last step and the way from its sister."""
        position, time, spacing = nuclei.position, nuclei.time, nuclei.spacing[nuclei.time][:, None]
        ends = np.where(forest.children >= 0, forest.children, forest.children[:, :1])
        known = (ends[:, 0] >= 0) & (time[ends] == time[:, None] + 1).all(axis=1)
        steps = np.where(known[:, None], position[ends].mean(axis=1) - position, 0)
        shift = np.zeros((nuclei.n_times, position.shape[1]))
        for t, rows in enumerate(nuclei.frames):
            if (count := known[rows].sum()) > 2:
                median = np.median(steps[rows[known[rows]]], axis=0)
                # Among a few cells, a small median step is as likely their own doing.
                shift[t] = median * (median @ median) / (median @ median + (0.2 * spacing[rows[0], 0]) ** 2 / count)
        steps = (steps - shift[time]) * known[:, None]
        steps /= np.maximum(1, np.linalg.norm(steps, axis=1, keepdims=True) / (0.6 * spacing))

        distance = np.linalg.norm(position[nuclei.neighbours] - position[:, None], axis=2) / spacing
        weights = np.exp(-0.5 * (distance / 1.3) ** 2) * (known[nuclei.neighbours] & (nuclei.neighbours >= 0))
        flow = np.einsum("nk,nka->na", weights, steps[nuclei.neighbours]) / (weights.sum(axis=1)[:, None] + 0.5)
        continues = (forest.before != np.arange(len(time)))[:, None]
        away = (position - position[forest.sister]) * forest.newborn[:, None]
        away *= spacing / (np.linalg.norm(away, axis=1, keepdims=True) + 1e-9 * spacing)
        earlier = [values[forest.before] * continues for values in (steps, flow, away)]
        clues = np.stack([flow, away, *earlier], axis=2) / spacing[..., None]

        expected, spread = np.empty((2, *position.shape))
        rows = np.flatnonzero(known)
        unsettled = forest.newborn | forest.newborn[forest.before]
        for axis in range(position.shape[1]):
            x, y = clues[rows, axis], steps[rows, axis] / spacing[rows, 0]
            slopes = np.linalg.solve(x.T @ x + 0.2 * np.eye(x.shape[1]), x.T @ y)
            expected[:, axis] = clues[:, axis] @ slopes
            miss = np.abs(y - expected[rows, axis])
            usual = nuclei.trend(rows, miss, (miss.sum() + 0.5) / (len(miss) + 5), 5)
            # A jolt widens the spread of its own frame.
            spread[:, axis] = np.maximum(nuclei.trend(rows, miss, usual, 15, width=0.4), 0.02)[time]
        spread *= 1.1 * spacing * np.where(unsettled, 1.25, 1)[:, None]
        return cls(expected * spacing + shift[time], np.cumsum(shift, axis=0) - shift, spread)
