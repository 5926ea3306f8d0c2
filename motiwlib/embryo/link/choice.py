"""The best set of events over a whole movie, and how sure each is.

Belief propagation settles nearly all of this integer program, and the exact solver gets the rest.
It is the plain kind, whose odds grow sure enough to choose by; those of `tracking.beliefs` stay cautious.
"""

import numpy as np

from motiwlib.arrays import Flags, Floats
from motiwlib.compute import kernel
from motiwlib.embryo.link.events import Events
from motiwlib.tracking.solver import solve
from motiwlib.tracks import Rows

# Sweeps over the open events, and the odds at which one is then accepted. Early odds are too sure.
ROUNDS = ((16, 1e6), (50, 1e3), (80, 20.0), (100, 3.0), (100, 1.0), (100, 0.5), (100, 0.2))
FEW_EVENTS = 500


def choose(events: Events, end: Floats, start: Floats) -> tuple[Flags, Floats]:
    """Which events happen, and their log odds. Candidates are numbered in order of time.

    `end` and `start` are the costs of a track that ends or starts at each candidate.
    """
    gain = end[events.source] + np.append(start, 0)[events.targets].sum(axis=0) - events.cost
    # Each candidate has one way in and one way out, and at most one event takes each.
    ways, n_ways = np.maximum([2 * events.source + 1, *(2 * events.targets)], -1), 2 * len(end)
    chosen, odds, open_rows = np.zeros(len(gain), bool), np.zeros(len(gain)), np.arange(len(gain))
    for sweeps, least_odds in ROUNDS:
        open_ways = ways.take(open_rows, axis=1)
        odds[open_rows] = _propagate(np.exp(gain[open_rows]), open_ways, n_ways, sweeps)
        sure = open_rows[odds[open_rows] > least_odds]
        sure = sure[_claims(ways.take(sure, axis=1), n_ways)[ways.take(sure, axis=1)].max(axis=0) == 1]
        chosen[sure] = True
        open_rows = open_rows[~_claims(ways.take(sure, axis=1), n_ways)[open_ways].any(axis=0)]
        if len(open_rows) < FEW_EVENTS:
            break
    rest = events.where(np.bincount(open_rows, minlength=len(gain)) > 0)
    chosen[open_rows] = solve(rest.source, rest.targets.T, rest.cost, end, start).chosen
    return chosen, np.log(odds + 1e-300)


def _claims(ways: Rows, count: int) -> Rows:
    """How many events take each way. The extra last entry is for the padding."""
    return np.bincount(ways[ways >= 0], minlength=count + 1)


@kernel
def _propagate(odds: Floats, ways: Rows, n_ways: int, sweeps: int) -> Floats:
    """Sum-product messages for "at most one" constraints, swept forwards and backwards through time."""
    # The events of each way, by a counting sort.
    starts, event = np.zeros(n_ways + 2, np.uint32), np.empty(ways.size, np.uint32)
    for taken in ways.flat:
        starts[taken + 2] += taken >= 0
    for way in range(n_ways + 1):
        starts[way + 1] += starts[way]
    for side in range(len(ways)):
        for row in range(len(odds)):
            way = ways[side, row]
            if way >= 0:
                event[starts[way + 1]] = row
                starts[way + 1] += 1
    rivalry = np.ones(starts[-1])  # what each constraint divides each of its events' odds by
    for sweep in range(sweeps):
        for step in range(n_ways):
            way = n_ways - 1 - step if sweep % 2 else step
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
