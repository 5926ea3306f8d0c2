"""From the events of frame pairs to a lineage: segmentation faults are undone and short gaps are closed.

Nuclei that are segmented as one object for a while, and a nucleus that is segmented in pieces, would
otherwise count as divisions.
"""

from collections.abc import Callable
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit, softmax

from motiwlib.tracking.context import Context
from motiwlib.tracking.detections import AHEAD, BEHIND, Detections, Singles
from motiwlib.tracking.features import move_features
from motiwlib.tracking.solver import Flags, solve
from motiwlib.tracks import Rows, _first_of_stretch

LONGEST_CLUMP = 12  # frames for which a cell is remembered inside a clump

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
    return np.vstack(
        [np.full(len(lag), clump, np.float32), move_features(found, context, source, target, lag)]
    )


def undo_faults(found: Detections, links: Links, fault: Singles, bridge: Bridge, remember: bool) -> Links:
    """Leave one link of each merge and split that a fault made. `fault` is that chance for each mother.

    A clump continues one of its cells. If `remember`, the others are linked across it.
    """
    source, target = links.ends
    after, before = links.degrees(len(found))
    first = _first_of_stretch(source, target, len(found))
    splits, merges = (
        _grouped(side, degree[side] > 1) for side, degree in ((source, after), (target, before))
    )
    keep, pieces = np.ones(len(source), bool), set[int]()

    def keep_likest(hub: int, rows: Rows, members: Rows, bonus: np.ndarray | float = 0.0) -> None:
        unlike = np.abs(found.size[members] - found.size[hub]) + np.linalg.norm(
            found.offset(np.array([hub]), members), axis=0
        )
        keep[np.delete(rows, np.argmin(unlike - bonus))] = False

    clumps = []
    for mother, rows in splits.items():
        entering = merges.get(first[mother])
        brief = found.time[mother] - found.time[first[mother]] < LONGEST_CLUMP
        if entering is not None and brief and fault[mother] > 0.1:
            clumps.append((first[mother], merges.pop(first[mother]), rows))
        elif fault[mother] > 0.5:
            keep_likest(mother, rows, target[rows])
            pieces.update(target[rows])

    # Which cell that went into each clump is which that came out?
    pairs = [(source[i], target[j]) for *_, entering, leaving in clumps for i in entering for j in leaving]
    odds = iter(bridge(np.array(pairs)[:, 0], np.array(pairs)[:, 1], True) if pairs else ())
    bridges, sureness = [], []
    for start, entering, leaving in clumps:
        table = np.array([[next(odds) for _ in leaving] for _ in entering])
        paired = min(table.shape)
        ways = [
            (list(i), list(j))
            for i in permutations(range(len(entering)), paired)
            for j in permutations(range(len(leaving)), paired)
            if sorted(i) == list(i)
        ]
        chances = softmax([table[way].sum() for way in ways])
        into, out = (
            rows[chosen] for rows, chosen in zip((entering, leaving), ways[chances.argmax()], strict=True)
        )
        main = np.argmax(
            found.size[source[into]]
            + found.size[target[out]]
            + 9 * (keep[into] & keep[out])
            - 0.1 * np.linalg.norm(found.offset(source[into], np.array([start])), axis=0)
        )
        keep[entering[entering != into[main]]] = keep[leaving[leaving != out[main]]] = False
        links.confidence[out[main]] *= chances.max()
        pieces.update(np.setdiff1d(target[leaving], target[out]))
        for i, j in zip(np.delete(into, main), np.delete(out, main), strict=True):
            if remember:
                bridges.append((source[i], target[j]))
                sureness.append(chances.max() * min(links.confidence[i], links.confidence[j]))

    # What broke off a nucleus, or was never seen before, has not merged with it.
    for product, rows in merges.items():
        rows = rows[keep[rows]]
        origin = first[source[rows]]
        age = found.time[product] - found.time[origin]
        stray = np.isin(origin, list(pieces & {*origin})) | (
            (before[origin] == 0) & (age <= 2) & (found.time[origin] > 0)
        )
        if stray.any():
            keep_likest(
                product, rows, source[rows], 10 * np.isin(origin, target[keep & np.isin(target, origin)])
            )
    return links.changed(keep, np.array(bridges, np.int64).reshape(-1, 2).T, np.array(sureness))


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
