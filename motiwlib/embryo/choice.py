"""The best set of events over a whole movie, and how sure each is.

Belief propagation settles nearly all of this integer program, and the exact solver gets the rest.
"""

import numpy as np
from scipy import sparse

from motiwlib.compute import kernel
from motiwlib.embryo.events import Events
from motiwlib.embryo.forest import Flags, Floats
from motiwlib.tracking.solver import solve
from motiwlib.tracks import Rows

# Sweeps over the open events, and the odds at which one is then accepted.
ROUNDS = ((30, 100.0), (80, 20.0), (100, 3.0), (100, 1.0), (100, 0.5), (100, 0.2))
FEW_EVENTS = 500


def choose(events: Events, end: Floats, start: Floats) -> tuple[Flags, Floats]:
    """Which events happen, and their log odds. Candidates are numbered in order of time.

    `end` and `start` are the costs of a track that ends or starts at each candidate.
    """
    gain = end[events.source] + (start[events.targets] * (events.targets >= 0)).sum(axis=1) - events.cost
    # Each candidate has one way in and one way out, and at most one event takes each.
    ways = np.maximum(np.column_stack([2 * events.source + 1, 2 * events.targets]), -1)
    chosen, odds, open_rows = np.zeros(len(gain), bool), np.zeros(len(gain)), np.arange(len(gain))
    for sweeps, least_odds in ROUNDS:
        odds[open_rows] = _odds(ways[open_rows], gain[open_rows], sweeps)
        sure = open_rows[odds[open_rows] > least_odds]
        sure = sure[_claims(ways[sure], 2 * len(end))[ways[sure]].max(axis=1) == 1]
        chosen[sure] = True
        open_rows = open_rows[~_claims(ways[sure], 2 * len(end))[ways[open_rows]].any(axis=1)]
        if len(open_rows) < FEW_EVENTS:
            break
    chosen[open_rows] = solve(*events.take(open_rows), end, start).chosen
    return chosen, np.log(odds + 1e-300)


def _claims(ways: Rows, count: int) -> Rows:
    """How many events take each way. The extra last entry is for the padding."""
    return np.bincount(ways[ways >= 0], minlength=count + 1)


def _odds(ways: Rows, gain: Floats, sweeps: int) -> Floats:
    event, column = np.nonzero(ways >= 0)
    by_way = sparse.csr_array((np.ones(len(event), bool), (ways[event, column], event)))
    return _propagate(np.exp(gain), by_way.indices.astype(np.int64), by_way.indptr.astype(np.int64), sweeps)


@kernel
def _propagate(odds: Floats, event: Rows, starts: Rows, sweeps: int) -> Floats:
    """Sum-product messages for "at most one" constraints, swept forwards and backwards through time."""
    rivalry = np.ones(len(event))  # what each constraint divides each of its events' odds by
    count = len(starts) - 1
    for sweep in range(sweeps):
        for step in range(count):
            way = count - 1 - step if sweep % 2 else step
            # The largest claim is kept apart: taking it back out of a sum would lose the others.
            largest, leader, rest = 0.0, -1, 1.0
            for n in range(starts[way], starts[way + 1]):
                claim = odds[event[n]] = odds[event[n]] * rivalry[n]
                rest += min(claim, largest)
                if claim > largest:
                    largest, leader = claim, n
            for n in range(starts[way], starts[way + 1]):
                others = rest if n == leader else rest + (largest - odds[event[n]])
                # Undamped, the messages swing back and forth for many sweeps.
                rivalry[n] = np.sqrt(others * rivalry[n])
                odds[event[n]] /= rivalry[n]
    return odds
