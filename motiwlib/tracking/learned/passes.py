"""The default model at work: passes that score hypotheses in ever better context, then the exact choice."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from motiwlib.arrays import Float32, Floats
from motiwlib.compute import map_threads
from motiwlib.linking.mlp import MLP
from motiwlib.linking.propagation import marginals
from motiwlib.linking.solver import Solution, solve
from motiwlib.tracking.detections import AHEAD, BEHIND, Detections
from motiwlib.tracking.learned.context import Context, context
from motiwlib.tracking.learned.hypotheses import Belief, Hypotheses, closeness, only_moves, propose, slots_of
from motiwlib.tracking.learned.network_inputs import end_features, group_features, move_features
from motiwlib.tracks import Rows

Networks = Mapping[str, MLP]

# The first pass has networks of its own, and knows only moves.
FIRST = ("first_move", "first_disappear", "first_appear")
LATER = ("move", "disappear", "appear", "split", "merge")
BLOCK = 2500  # objects scored at once
PASSES = 6
SETTLED = 0.004  # passes stop when fewer links than this change, per object
WORTHWHILE = 0.4  # the probability above which a link is better made than left out


class Problem(NamedTuple):
    """The hypotheses of a few frame pairs, ready to score. `slots` count from the block's first object."""

    hypotheses: Hypotheses
    slots: Rows
    features: dict[str, Float32]


def blocks(found: Detections, size: int = BLOCK) -> list[tuple[slice, slice]]:
    """Runs of whole frame pairs: their objects and their candidate links."""
    last = len(found.starts) - 2
    times = np.append(np.unique(found.starts[:last] // size, return_index=True)[1], last)
    links = np.searchsorted(found.ends[AHEAD], found.starts[times])
    return [
        (slice(found.starts[start], found.starts[stop + 1]), slice(*span))
        for (start, stop), span in zip(pairwise(times), pairwise(links), strict=True)
    ]


class Pass:
    """The pass that follows `belief`, or the first one."""

    def __init__(self, found: Detections, belief: Belief | None) -> None:
        self.found, self.belief, self.near = found, belief, closeness(found)
        self.context: Context = context(found, belief or Belief.naive(found), brief=belief is None)

    def problem(self, objects: slice, links: slice) -> Problem:
        found, known = self.found, self.context
        if self.belief is None:
            hypotheses = only_moves(np.arange(links.start, links.stop))
        else:
            hypotheses = propose(found, self.belief, self.near, links)
        features = [
            move_features(found, known, *found.ends[:, hypotheses.moves]),
            *(end_features(known, objects, way) for way in (AHEAD, BEHIND)),
        ]
        if self.belief is not None:
            features += [group_features(found, known, group, way) for way, group in enumerate(hypotheses[1:])]
        slots = np.maximum(slots_of(*hypotheses.objects(found.ends)) - 2 * objects.start, -1)
        names = FIRST if self.belief is None else LATER
        return Problem(hypotheses, slots, dict(zip(names, features, strict=True)))

    def run(self, networks: Networks) -> Belief:
        def believe(block: tuple[slice, slice]) -> tuple[np.ndarray, ...]:
            hypotheses, slots, features = self.problem(*block)
            outputs = [networks[name](inputs) for name, inputs in features.items()]
            probability = marginals(slots, gains(outputs, slots)).astype(np.float32)
            fault = expit(outputs[3][1]) if self.belief else np.zeros(0, np.float32)
            chances = np.split(probability, np.cumsum([len(kind) for kind in hypotheses[:2]]))
            keep = [chance > 1e-4 for chance in chances]
            arrays: list[np.ndarray] = [*hypotheses, *chances]
            kept = (values[rows] for values, rows in zip(arrays, keep * 2, strict=True))
            return *kept, fault[keep[1]]

        parts = [np.concatenate(part) for part in zip(*map_threads(believe, blocks(self.found)), strict=True)]
        return Belief.of(self.found, Hypotheses(*parts[:3]), np.concatenate(parts[3:6]), parts[6])


def gains(outputs: list[Float32], slots: Rows) -> Floats:
    """Each hypothesis's score, less the scores of its objects disappearing and appearing."""
    move, disappear, appear, *groups = (output[0] for output in outputs)
    alone = np.append(np.column_stack([disappear, appear]), 0)
    return np.concatenate([move, *groups]) - sum(alone[column] for column in slots.T)


def infer(found: Detections, networks: Networks) -> tuple[Belief, Context]:
    """Pass over the movie until its links settle."""
    belief = Pass(found, None).run(networks)
    for done in range(2, PASSES + 1):
        latest = Pass(found, belief)
        before, belief = belief, latest.run(networks)
        if done > 2 and ((before.link > 0.5) != (belief.link > 0.5)).sum() <= SETTLED * len(found):
            break
    # Doubtful links flip from pass to pass, and the mean of two is better than either.
    return replace(belief, link=(before.link + belief.link) / 2), latest.context


def decide(found: Detections, belief: Belief, time_limit: float) -> Solution:
    """The valid set of hypotheses with the most expected right links, less a price for each link made."""
    links = belief.hypotheses.links()
    gain = np.where(links >= 0, belief.link[links] - WORTHWHILE, 0).sum(axis=1)
    cost = np.where(belief.probability > 0.02, -gain, 1)
    return solve(*belief.hypotheses.objects(found.ends), cost, time_limit=time_limit)
