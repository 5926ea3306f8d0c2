"""From the events of frame pairs to a lineage: segmentation faults are undone and short gaps are closed.

Nuclei that are segmented as one object for a while, and a nucleus that is segmented in pieces, would
otherwise count as divisions.
"""

from collections.abc import Callable
from itertools import combinations, permutations, product
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from motiwlib.tracking.context import Context
from motiwlib.tracking.detections import AHEAD, BEHIND, Detections, Singles, length
from motiwlib.tracking.features import move_features
from motiwlib.tracking.solver import Flags, solve
from motiwlib.tracks import Rows, first_of_stretch

LONGEST_CLUMP = 12  # frames for which a cell is remembered inside a clump
LONGEST_BREAK = 4  # parts that join again within this many frames were one nucleus all along
CLUMPING = 0.15  # clumps seen to form and part, per other split

# The log-odds that each source and target are one cell, given whether a clump lies between them.
Bridge = Callable[[Rows, Rows, bool], Singles]


class Links(NamedTuple):
    ends: Rows  # (source or target, link)
    confidence: np.ndarray

    def changed(self, keep: Flags | slice, ends: Rows, confidence: np.ndarray) -> "Links":
        return Links(np.hstack([self.ends[:, keep], ends]), np.append(self.confidence[keep], confidence))

    def degrees(self, objects: int) -> Rows:
        return np.array([np.bincount(side, minlength=objects) for side in self.ends])


def bridge_features(found: Detections, context: Context, source: Rows, target: Rows, clump: bool) -> Singles:
    lag = (found.time[target] - found.time[source]).astype(np.float32)
    return np.vstack([np.full(len(lag), clump, np.float32), move_features(found, context, source, target, lag)])


def undo_faults(found: Detections, links: Links, fault: Singles, bridge: Bridge, remember: bool) -> Links:
    """Leave one link of each merge and split that a fault made. `fault` is that chance for each mother.

    A clump continues one of its cells. If `remember`, the others are linked across it.
    """
    (source, target), time = links.ends, found.time
    after, before = links.degrees(len(found))
    first, last = first_of_stretch(source, target, len(found)), first_of_stretch(target, source, len(found))
    splits, merges = _grouped(source, after[source] > 1), _grouped(target, before[target] > 1)
    keep = np.ones(len(source), bool)

    def keep_likest(hub: int, rows: Rows, members: Rows, preferred: Flags | bool = False) -> None:
        unlike = np.abs(found.size[members] - found.size[hub]) + length(found.offset(np.array([hub]), members))
        keep[np.delete(rows, np.argmin(unlike - 10 * preferred))] = False

    clumps = [
        (merges.pop(first[mother]), splits.pop(mother))
        for mother in list(splits)
        if first[mother] in merges and fault[mother] > 0.1 and time[mother] - time[first[mother]] < LONGEST_CLUMP
    ]
    # Parts that all live on are daughters, unless this segmentation is seen to clump cells.
    clumping = len(clumps) > CLUMPING * len(splits)
    merges_into = np.full(len(found), -1)
    merges_into[source] = np.where(before[target] > 1, target, -1)
    fleeting = (merges_into[last] >= 0) | ((time[last] - time < 2) & (time[last] < time[-1]))
    for mother, rows in splits.items():
        fates = merges_into[last[target[rows]]]
        if fates.min() == fates.max() >= 0 and time[fates[0]] - time[mother] <= LONGEST_BREAK:
            keep_likest(mother, rows, target[rows])
        elif fault[mother] > 0.5 and (clumping or fleeting[target[rows]].any()):
            keep_likest(mother, rows, target[rows])
            links.confidence[rows] *= fault[mother]
        else:
            links.confidence[rows] *= 1 - fault[mother] / 2
    bridges, sureness = _through_clumps(found, links, clumps, bridge, keep)

    # What broke off a nucleus, or was hardly seen before, has not merged with it.
    rooted = np.bincount(target[keep], minlength=len(found)) > 0
    rooted[bridges[BEHIND]] = True
    for merged, rows in merges.items():
        rows = rows[keep[rows]]
        origin = first[source[rows]]
        new = (time[merged] - time[origin] <= 2) & (time[origin] > 0)
        if (~rooted[origin] & (new | (before[origin] > 0))).any():
            keep_likest(merged, rows, source[rows], rooted[origin])
        else:  # more often a lasting clump than a fusion
            links.confidence[rows] /= 2
    return links.changed(keep, bridges[:, : len(sureness) * remember], sureness[: len(sureness) * remember])


def _through_clumps(
    found: Detections, links: Links, clumps: list[tuple[Rows, Rows]], bridge: Bridge, keep: Flags
) -> Links:
    """Which cell that went into each clump is which that came out?

    Unflags the links of all but one in `keep`, and returns the others' links across the clump.
    """
    source, target = links.ends
    pairs = np.array([(i, j) for entering, leaving in clumps for i in entering for j in leaving], int).reshape(-1, 2)
    odds = iter(bridge(source[pairs[:, 0]], target[pairs[:, 1]], True))
    bridges, sureness = [], []
    for entering, leaving in clumps:
        table = np.array([[next(odds) for _ in leaving] for _ in entering])
        count = min(table.shape)
        ways = list(product(combinations(range(len(entering)), count), permutations(range(len(leaving)), count)))
        weights = np.exp([table[way].sum() - count * table.max() for way in ways], dtype=np.float64) + 1e-300
        went, came = ways[weights.argmax()]
        into, out, chance = entering[list(went)], leaving[list(came)], weights.max() / weights.sum()
        # The clump is mostly its largest cell, or else the one at its centre.
        away = length(found.offset(source[into], target[into]))
        main = np.argmax(found.size[source[into]] + found.size[target[out]] - 0.1 * away)
        keep[entering[entering != into[main]]] = keep[leaving[leaving != out[main]]] = False
        links.confidence[out[main]] *= chance
        for i, j in zip(into, out, strict=True):
            if i != into[main]:
                bridges.append((source[i], target[j]))
                sureness.append(chance * min(links.confidence[i], links.confidence[j]))
    return Links(np.array(bridges, np.int64).reshape(-1, 2).T, np.array(sureness))


def _grouped(hub: Rows, use: Flags) -> dict[int, Rows]:
    rows = np.flatnonzero(use)
    rows = rows[np.argsort(hub[rows], kind="stable")]
    hubs, starts = np.unique(hub[rows], return_index=True)
    return dict(zip(hubs.tolist(), np.split(rows, starts[1:]), strict=False))


def close_gaps(found: Detections, context: Context, links: Links, bridge: Bridge, max_gap: int) -> Links:
    """Join tracks that end to tracks that start after at most `max_gap` frames without them."""
    ending, starting = (np.flatnonzero(degree == 0) for degree in links.degrees(len(found)))
    ending, starting = ending[found.time[ending] < found.time[-1] - 1], starting[found.time[starting] > 1]
    if not (len(ending) and len(starting) and max_gap):
        return links
    apart = 1e4
    tree = KDTree(np.vstack([found.position[:, starting], apart * found.time[starting]]).T)
    drift = context.outlooks[AHEAD].step[:, ending]
    reach = 1 + 8 * context.scales.surprise
    pairs = []
    for lag in range(2, min(max_gap + 1, found.time[-1]) + 1):
        sought = np.vstack([found.position[:, ending] + lag * drift, apart * (found.time[ending] + lag)])
        distance, nearest = tree.query(sought.T, 3, distance_upper_bound=min(reach * lag**0.5, apart / 2))
        row, rank = np.nonzero(np.isfinite(distance))
        pairs.append([ending[row], starting[nearest[row, rank]]])
    ends = np.hstack(pairs)
    odds = bridge(ends[AHEAD], ends[BEHIND], False)
    chosen = solve(ends[AHEAD], ends[BEHIND], -odds).chosen
    return links.changed(slice(None), ends[:, chosen], expit(odds[chosen]))
