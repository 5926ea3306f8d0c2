"""The five events between two frames, as the `linking` engine sees them.

A hypothesis is one possible move, split or merge. An object that is in none of those chosen disappears, or has
just appeared. Wherever hypotheses are listed, the moves come first, then the splits, then the merges.
"""

from collections.abc import Mapping

import numpy as np

from motiwlib.arrays import Float32, Floats
from motiwlib.tracks import Rows

EVENTS = ("move", "appear", "disappear", "split", "merge")
KINDS = ("move", "split", "merge")  # of hypothesis
MOST_MEMBERS = 3  # of a split or a merge, as in the paper


def slots_of(sources: Rows, targets: Rows, first: int = 0) -> Rows:
    """Each hypothesis's slots, in four columns padded with -1. Objects are counted from `first`.

    Object `i` has slot `2 i` as a source and `2 i + 1` as a target. `sources` and `targets` have a row of
    objects per hypothesis, and only one of them names more than one.
    """
    sources, targets = 2 * sources, 2 * targets + 1
    further = np.maximum(sources, targets)[:, 1:]
    return np.maximum(np.column_stack([sources[:, 0], targets[:, 0], further]) - 2 * first, -1)


def links_of(sources: Rows, targets: Rows) -> Rows:
    """The links of each hypothesis, as (source or target, hypothesis, member). Padding repeats its first link."""
    return np.array([np.where(side >= 0, side, side[:, :1]) for side in (sources, targets)])


def gains(scores: Mapping[str, Float32], slots: Rows) -> Floats:
    """Each hypothesis's score, less the scores of its sources disappearing and its targets appearing.

    `scores` has an entry for each event: a number per hypothesis of that kind, or per object.
    """
    left_over = np.append(np.column_stack([scores["disappear"], scores["appear"]]), 0)
    own = np.concatenate([scores[kind] for kind in KINDS if kind in scores])
    return own - sum(left_over[column] for column in slots.T)
