"""Steps that no cell made: a jump of the stage, a lost position or a wrong link."""

from dataclasses import replace

import numpy as np
import pandas as pd

from motiwlib.arrays import Flags, Floats, Integers
from motiwlib.motility.stage import LEAST_CELLS, frame_numbers
from motiwlib.motility.steps import Steps

# A step is impossible beyond this many times the movie's upper quartile and the track's own median,
# unless a neighbouring step carries it on by this share of its length, as in a run.
IMPOSSIBLE = 4.0
CARRIED_ON = 0.25
SAMPLED_STEPS = 1000


def without_impossible_steps(steps: Steps) -> tuple[Steps, Flags]:
    """Undo jumps of the stage, and drop the other impossible steps. Also says which movies had a jump."""
    bounds = steps.starts[np.searchsorted(steps.movie, np.arange(len(steps.plate) + 1))]
    limit = np.repeat(_longest_possible(steps, bounds), np.diff(bounds))
    long, jumped = np.flatnonzero(steps.lengths > limit), np.zeros(len(steps.plate), bool)
    if len(long) == 0:
        return steps, jumped

    frame = frame_numbers(steps)
    cells = np.bincount(frame)
    is_jump = (2 * np.bincount(frame[long], minlength=len(cells)) > cells) & (cells >= LEAST_CELLS)
    if is_jump.any():
        rows, vectors = np.flatnonzero(is_jump[frame]), steps.vectors.copy()
        vectors[rows] -= pd.DataFrame(vectors[rows]).groupby(frame[rows]).transform("median").to_numpy()
        jumped[steps.movie[steps.track_of(rows)]] = True
        steps = replace(steps, vectors=vectors)
        long = np.flatnonzero(steps.lengths > limit)

    long = long[~_carried_on(steps, long)]
    return steps.without(long[steps.lengths[long] > IMPOSSIBLE * _own_median(steps, long)]), jumped


def _longest_possible(steps: Steps, bounds: Integers) -> Floats:
    """For each movie. None is stricter than most of its plate, so that noise does not decide what is kept."""
    quartile = np.full(len(steps.plate), np.nan)
    for movie, lengths in enumerate(np.split(steps.lengths, bounds[1:-1])):
        lengths = lengths[:: len(lengths) // SAMPLED_STEPS + 1]
        lengths = np.sort(lengths[lengths > 0])
        if len(lengths):
            quartile[movie] = lengths[3 * len(lengths) // 4]
    usual = pd.Series(quartile).groupby(steps.plate).quantile(0.75).to_numpy()[steps.plate]
    return IMPOSSIBLE * np.fmax(quartile, usual)


def _carried_on(steps: Steps, rows: Integers) -> Flags:
    carried, track = np.zeros(len(rows), bool), steps.track_of(rows)
    for side in (-1, 1):
        other = np.clip(rows + side, steps.starts[track], steps.starts[track + 1] - 1)
        along = np.sum(steps.vectors[other] * steps.vectors[rows], axis=1) / steps.lengths[rows] ** 2
        carried |= (steps.tick[other] == steps.tick[rows] + side) & (along > CARRIED_ON)
    return carried


def _own_median(steps: Steps, rows: Integers) -> Floats:
    """The median step of each row's track."""
    tracks, which = np.unique(steps.track_of(rows), return_inverse=True)
    is_suspect = np.isin(np.arange(len(steps.movie)), tracks)
    lengths = pd.Series(steps.lengths[np.repeat(is_suspect, steps.counts)])
    return lengths.groupby(np.repeat(tracks, steps.counts[tracks])).median().to_numpy()[which]
