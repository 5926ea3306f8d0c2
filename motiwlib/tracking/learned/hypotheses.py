"""Which moves, splits and merges are worth scoring, and what is believed about them after a pass."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from motiwlib.arrays import Float32
from motiwlib.tracking.detections import AHEAD, BEHIND, Detections, length
from motiwlib.tracks import Rows

# The least plausibility at which a hypothesis of one, two and three links is scored.
WORTH = (0.001, 0.003, 0.012)
BRANCHES = 4  # the most plausible links of an object, from which its splits or merges are formed


class Hypotheses(NamedTuple):
    """Rows of candidate links, padded with -1. A split's links share a source, and a merge's a target."""

    moves: Rows
    splits: Rows
    merges: Rows

    def links(self) -> Rows:
        """All three kinds in that order, three columns wide."""
        padded = np.column_stack([self.moves, np.full((len(self.moves), 2), -1)])
        return np.vstack([padded, self.splits, self.merges])

    def objects(self, ends: Rows) -> tuple[Rows, Rows]:
        """The sources and the targets of each row of `links()`, each named once."""
        links = self.links()
        sources, targets = np.where(links >= 0, ends[:, links], -1)
        merges = len(links) - len(self.merges)
        sources[:merges, 1:] = targets[merges:, 1:] = -1
        return sources, targets


def slots_of(sources: Rows, targets: Rows) -> Rows:
    """A hypothesis's objects in four columns: object `i` is `2 i` as a source and `2 i + 1` as a target."""
    sources, targets = np.maximum(2 * sources, -1), 2 * targets + 1
    return np.column_stack([sources[:, 0], targets[:, 0], np.maximum(sources, targets)[:, 1:]])


@dataclass(frozen=True, eq=False)
class Belief:
    """The probabilities after one pass. Arrays with two rows have one for each direction in time."""

    hypotheses: Hypotheses
    probability: Float32  # of each of `hypotheses.links()`
    fault: Float32  # that each split, if it happened, is a segmentation fault and no division
    link: Float32  # of each candidate link, through any hypothesis
    moving: Float32  # that an object has one plain link
    branching: Float32  # that it splits (ahead), or is the product of a merge (behind)
    joining: Float32  # that it merges with others (ahead), or is a daughter (behind)

    @classmethod
    def of(cls, found: Detections, hypotheses: Hypotheses, probability: Float32, fault: Float32) -> Self:
        def total(rows: Rows, chance: Float32, size: int) -> Float32:
            rows = rows if rows.ndim == 2 else rows[:, None]
            return np.bincount(rows.ravel() + 1, np.repeat(chance, rows.shape[1]), size + 1)[1:].astype(np.float32)

        move, split, merge = np.split(probability, np.cumsum([len(kind) for kind in hypotheses[:2]]))
        n, ends = len(found), found.ends
        groups = ((AHEAD, hypotheses.splits, split), (BEHIND, hypotheses.merges, merge))
        moving = [total(side[hypotheses.moves], move, n) for side in ends]
        branching = [total(ends[way][links[:, 0]], chance, n) for way, links, chance in groups]
        joining = [total(np.where(links >= 0, ends[1 - way][links], -1), chance, n) for way, links, chance in groups]
        link = total(hypotheses.links(), probability, ends.shape[1]).clip(max=1)
        return cls(hypotheses, probability, fault, link, *map(np.array, (moving, branching, joining[::-1])))

    @classmethod
    def naive(cls, found: Detections) -> Self:
        """Objects that are each other's nearest are probably the same cell."""
        return cls.certain(found, np.flatnonzero((closeness(found) == 1).all(axis=0)), 0.9)

    @classmethod
    def certain(cls, found: Detections, moves: Rows, probability: float = 1.0) -> Self:
        """In these candidate links, or in the first of them where several share an object."""
        for side in found.ends:
            moves = moves[np.unique(side[moves], return_index=True)[1]]
        return cls.of(found, only_moves(moves), np.full(len(moves), probability, np.float32), np.zeros(0, np.float32))

    @property
    def ending(self) -> Float32:
        """That an object disappears (ahead), or has just appeared (behind)."""
        return (1 - self.moving - self.branching - self.joining).clip(0, 1)


def only_moves(moves: Rows) -> Hypotheses:
    return Hypotheses(moves, *np.zeros((2, 0, 3), np.int64))


def closeness(found: Detections) -> Float32:
    """For each candidate link and each of its ends: 1 for that end's shortest link, falling with length."""
    distance = length(found.offset(*found.ends)) + np.float32(0.5)
    result = np.empty((2, len(distance)), np.float32)
    for way, side in enumerate(found.ends):
        shortest = np.full(len(found), np.inf, np.float32)
        np.minimum.at(shortest, side, distance)
        result[way] = shortest[side] / distance
    return result


def propose(found: Detections, belief: Belief, near: Float32, links: slice) -> Hypotheses:
    """The hypotheses among `links` that the last pass has not ruled out. `near` is their `closeness`.

    A link is plausible if it was probable, or if it is among the shortest of an object left unexplained.
    """
    ends, probable = found.ends[:, links], belief.link[links]
    loose = np.array([1 - belief.moving[way][ends[way]] for way in (AHEAD, BEHIND)])
    close = near[:, links] * near[:, links] * near[:, links]
    wanted = loose * close * np.maximum(close, loose[::-1])
    moves = np.flatnonzero(probable + 0.1 * wanted.sum(axis=0) > WORTH[0])
    groups = [_groups(ends[way][moves], np.maximum(probable, 0.5 * wanted[1 - way])[moves]) for way in (AHEAD, BEHIND)]
    if found.confluent:  # neighbours take over the room of a cell that leaves, which looks just like a merge
        groups[BEHIND] = groups[BEHIND][:0]
    moves += links.start
    return Hypotheses(moves, *(np.where(group >= 0, moves[group], -1) for group in groups))


def _groups(hub: Rows, plausible: Float32) -> Rows:
    """Twos and threes of links that share a hub."""
    order = np.flatnonzero(plausible > WORTH[1])
    order = order[np.argsort(hub[order] - plausible[order].astype(np.float64) / 2)]
    first = np.flatnonzero(np.diff(hub[order], prepend=-1))
    count = np.diff(first, append=len(order))
    groups = []
    for size in (2, 3):
        for ranks in combinations(range(BRANCHES), size):
            links = order[first[count > ranks[-1], None] + ranks]
            links = links[plausible[links].prod(axis=1) > WORTH[size - 1]]
            groups.append(np.column_stack([links, np.full((len(links), 3 - size), -1)]))
    return np.vstack(groups)
