"""Everything that may plausibly happen to each candidate."""

from typing import NamedTuple, Self

import numpy as np

from motiwlib.arrays import Flags, Floats
from motiwlib.embryo.link.costs import Costs
from motiwlib.tracks import Rows

# The most frames, the candidates tried and the dearest cost, by dimensions. In a projection nuclei hide each other.
GAPS = {2: (12, 3, 22.0), 3: (5, 2, 17.0)}
# How many of the nearest candidates are tried.
FOR_MOVES, FOR_DAUGHTERS, FOR_LATE_DAUGHTERS = 4, 6, 3
# Dearer events than these are not considered. A needless move joins two nuclei that both have a better one.
DEAREST_MOVE, DEAREST_NEEDLESS_MOVE, DEAREST_DIVISION = 13.0, 5.0, 20.0


class Events(NamedTuple):
    """A move has one target and a division two; a false candidate is its own target."""

    source: Rows
    targets: Rows  # two rows, padded with -1
    cost: Floats

    @classmethod
    def single(cls, source: Rows, target: Rows, cost: Floats) -> Self:
        return cls(source, np.array([target, np.full_like(target, -1)]), cost)

    @classmethod
    def joined(cls, parts: list["Events"]) -> Self:
        return cls._make(np.concatenate(values, axis=-1) for values in zip(*parts, strict=True))

    @property
    def false(self) -> Flags:
        return self.source == self.targets[0]

    def where(self, keep: Flags) -> "Events":
        rows = np.flatnonzero(keep)
        return Events._make(values.take(rows, axis=-1) for values in self)


def next_nearest(costs: Costs) -> Rows:
    """The candidates of the next frame that lie nearest to where each is expected."""
    count = len(costs.nuclei)
    return _near(costs, np.arange(count), np.ones(count, bool), 1, FOR_DAUGHTERS)


def possible_events(costs: Costs, near: Rows) -> Events:
    """`near` comes from `next_nearest`, and hardly changes when the costs are refitted."""
    everyone = np.arange(len(costs.nuclei))
    moves = _moves(costs, everyone, near[:FOR_MOVES])
    # Gaps, divisions and far-fetched moves are sought only where the next frame leaves a doubt.
    loose_end, loose_start = _unsettled(moves, costs.nuclei.score > 2)
    needed = loose_end[moves.source] | loose_start[moves.targets[0]]

    longest_gap, for_gaps, dearest_gap = GAPS[costs.nuclei.ndim]
    later = np.arange(2, longest_gap + 2).repeat(loose_end.sum())
    ends = np.resize(np.flatnonzero(loose_end), len(later))
    gaps = _moves(costs, ends, _near(costs, ends, loose_start, later, for_gaps))

    # One daughter at least must be spare: loose, or after a nucleus that could take a loose one instead.
    spare = loose_start | costs.forest.newborn
    spare[costs.forest.after[moves.source[spare[moves.targets[0]] & (moves.cost < 6)]]] = True
    divisions = _divisions(costs, near, _near(costs, everyone, loose_start, 2, FOR_LATE_DAUGHTERS), spare)
    return Events.joined(
        [
            moves.where(moves.cost < np.where(needed, DEAREST_MOVE, DEAREST_NEEDLESS_MOVE)),
            gaps.where(gaps.cost < dearest_gap),
            divisions.where(divisions.cost < DEAREST_DIVISION),
            Events.single(everyone, everyone, costs.falsehood()),
        ]
    )


def _near(costs: Costs, source: Rows, among: Flags, later: Rows | int, count: int) -> Rows:
    time, motion = costs.nuclei.time[source] + later, costs.motion
    expected = motion.expected.take(source, axis=1) + motion.drift.take(time, axis=1, mode="clip")
    return costs.nuclei.index.nearest(expected, time, count, among)


def _moves(costs: Costs, source: Rows, targets: Rows) -> Events:
    found = np.flatnonzero(targets >= 0)
    source, target = np.tile(source, len(targets))[found], targets.take(found)
    return Events.single(source, target, costs.moves(source, target))


def _unsettled(moves: Events, sure: Flags) -> tuple[Flags, Flags]:
    """The sources and the targets that are in no cheap, unrivalled move between two sure nuclei."""
    sides, weight = (moves.source, moves.targets[0]), np.exp(-moves.cost, dtype=np.float32)
    cheap = np.flatnonzero(moves.cost < 3)
    source, target = (side[cheap] for side in sides)
    rivals = np.bincount(sides[0], weight)[source] + np.bincount(sides[1], weight)[target] - 2 * weight[cheap]
    settled = (weight[cheap] > 10 * rivals) & sure[source] & sure[target]
    ends, starts = (np.bincount(side[settled], minlength=len(sure)) == 0 for side in (source, target))
    return ends, starts


def _divisions(costs: Costs, near: Rows, late: Rows, spare: Flags) -> Events:
    """Into pairs that lie around their mother, in the next frame or a frame late."""
    motion, daughters = costs.motion, np.vstack([near, late])
    # The padding points to an extra candidate, far away.
    steady = np.pad(motion.steady.astype(np.float32), ((0, 0), (0, 1)), constant_values=np.inf)
    offsets = steady.take(daughters, axis=1)
    offsets -= motion.expected.astype(np.float32)[:, None]
    offsets /= motion.spread.astype(np.float32)[:, None]
    is_spare, found = spare[daughters], []
    for second in range(1, len(daughters)):
        middle = offsets[:, :second] + offsets[:, second, None]
        reach = 7 if second < len(near) else 5
        centred = np.einsum("apn,apn->pn", middle, middle) < (2 * reach) ** 2
        first, mother = np.divmod(np.flatnonzero(centred & (is_spare[:second] | is_spare[second])), len(spare))
        found.append([mother, daughters[first, mother], daughters[second, mother]])
    trios = np.concatenate(found, axis=1)
    return Events(trios[0], trios[1:], costs.divisions(trios[0], trios[1:]))
