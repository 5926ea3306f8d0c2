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

from motiwlib.arrays import Flags, Float32
from motiwlib.linking.solver import solve
from motiwlib.tracking.detections import AHEAD, BEHIND, Detections, length
from motiwlib.tracking.learned.context import Context
from motiwlib.tracking.learned.network_inputs import move_features
from motiwlib.tracks import Rows, first_of_stretch

LONGEST_CLUMP = 12  # frames for which a cell is remembered inside a clump
NEEDED = (0.3, 0.9)  # the range of the chance that a split needs, to be kept as a division

# The log-odds that each source and target are one cell, given whether a clump lies between them.
Bridge = Callable[[Rows, Rows, bool], Float32]


class Links(NamedTuple):
    ends: Rows  # (source or target, link)
    confidence: np.ndarray

    def changed(self, keep: Flags | slice, ends: Rows, confidence: np.ndarray) -> "Links":
        return Links(np.hstack([self.ends[:, keep], ends]), np.append(self.confidence[keep], confidence))

    def degrees(self, objects: int) -> Rows:
        return np.array([np.bincount(side, minlength=objects) for side in self.ends])

    def stretches(self, objects: int) -> tuple[Rows, Rows]:
        """The first and the last object of each one's unbranched stretch."""
        source, target = self.ends
        return first_of_stretch(source, target, objects), first_of_stretch(target, source, objects)


def bridge_features(found: Detections, context: Context, source: Rows, target: Rows, clump: bool) -> Float32:
    lag = (found.time[target] - found.time[source]).astype(np.float32)
    return np.vstack([np.full(len(lag), clump, np.float32), move_features(found, context, source, target, lag)])


def undo_faults(found: Detections, links: Links, division: Float32, bridge: Bridge, remember: bool) -> Links:
    """Leave one link of each merge and split that a fault made. `division` is each split's chance of being one.

    A clump continues one of its cells. If `remember`, the others are linked across it.
    """
    (source, target), time = links.ends, found.time
    (after, before), (first, last) = links.degrees(len(found)), links.stretches(len(found))
    splits, merges = _grouped(source, after[source] > 1), _grouped(target, before[target] > 1)
    keep = np.ones(len(source), bool)

    unlike = np.abs(found.size[target] - found.size[source]) + length(found.offset(source, target))

    def keep_likest(rows: Rows, preferred: Flags | bool = False) -> None:
        keep[rows[rows != rows[np.argmin(unlike[rows] - 10 * preferred)]]] = False

    # The more of this movie's splits are faults, the more it takes to count as a division.
    needed = np.clip(1 - (division.sum() + 1) / (len(splits) + 2), *NEEDED)
    clumps = []
    for mother, rows in splits.items():
        links.confidence[rows] *= max(division[mother], 1 - division[mother])
        if division[mother] > needed:
            continue
        if first[mother] in merges and time[mother] - time[first[mother]] < LONGEST_CLUMP:
            clumps.append((merges.pop(first[mother]), rows))
        else:
            keep_likest(rows)
    bridges = _through_clumps(found, links, clumps, bridge, keep)

    # Only sizes can show a fusion. Where most merges are seen to part again, it must also outlast a clump.
    shortest_fusion = LONGEST_CLUMP * (len(clumps) > len(merges)) if found.known[0] else np.inf
    rooted = np.bincount(np.append(target[keep], bridges.ends[BEHIND]), minlength=len(found)) > 0
    for merged, rows in merges.items():
        rows = rows[keep[rows]]
        origin = first[source[rows]]
        # What broke off a nucleus, or was hardly seen before, has not merged with it.
        new = (time[merged] - time[origin] <= 2) & (time[origin] > 0)
        piece = ~rooted[origin] & (new | (before[origin] > 0))
        if piece.any() or time[last[merged]] - time[merged] < shortest_fusion:
            keep_likest(rows, ~piece)
        else:  # as often a lasting clump as a fusion
            links.confidence[rows] /= 2
    return links.changed(keep, *(part[..., : None if remember else 0] for part in bridges))


def _through_clumps(
    found: Detections, links: Links, clumps: list[tuple[Rows, Rows]], bridge: Bridge, keep: Flags
) -> Links:
    """Which cell that went into each clump is which that came out?

    Unflags the links of all but one in `keep`, and returns the others' links across the clump.
    """
    source, target = links.ends
    pairs = np.array([(i, j) for entering, leaving in clumps for i in entering for j in leaving], int).reshape(-1, 2)
    odds = iter(bridge(source[pairs[:, 0]], target[pairs[:, 1]], True))
    bridges, sureness, step = [], [], length(found.offset(source, target))
    for entering, leaving in clumps:
        table = np.array([[next(odds) for _ in leaving] for _ in entering])
        count = min(table.shape)
        ways = list(product(combinations(range(len(entering)), count), permutations(range(len(leaving)), count)))
        weights = np.exp([table[way].sum() - count * table.max() for way in ways], dtype=np.float64) + 1e-300
        went, came = ways[weights.argmax()]
        into, out, chance = entering[list(went)], leaving[list(came)], weights.max() / weights.sum()
        # The clump is mostly its largest cell, or else the one at its centre.
        claim = np.exp(5 * (found.size[source[into]] + found.size[target[out]]) - 0.5 * step[into], dtype=np.float64)
        main = claim.argmax()
        keep[entering[entering != into[main]]] = keep[leaving[leaving != out[main]]] = False
        chance *= claim[main] / claim.sum()
        links.confidence[into[main]] *= claim[main] / claim.sum()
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
