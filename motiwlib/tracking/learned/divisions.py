"""Which splits are divisions? A network judges each one by what came before it and what became of its parts.

Nuclei that part after being segmented as one, and the pieces of one nucleus, look much like daughters within a
frame pair. Over the whole movie they do not.
"""

import numpy as np

from motiwlib.arrays import Float32
from motiwlib.tracking.detections import Detections, length
from motiwlib.tracking.learned.context import log
from motiwlib.tracking.learned.repair import Links
from motiwlib.tracks import Rows

HORIZON = 3  # frames before and after a split at which the cells are compared
LONGEST_LIFE = 25  # frames; the training movies are seldom longer


def division_features(found: Detections, links: Links, fault: Float32) -> tuple[Rows, Float32]:
    """The objects that split, and a column of features for each. `fault` is the frame pair's own verdict."""
    (source, target), time, own = links.ends, found.time, np.arange(len(found))
    (after, before), (first, last) = links.degrees(len(found)), links.stretches(len(found))
    previous, following, sure_before = own.copy(), own.copy(), np.ones(len(found))
    previous[target], following[source] = source, target
    np.minimum.at(sure_before, target, links.confidence)

    rows = np.flatnonzero(after[source] > 1)
    rows = rows[np.lexsort((time[last[target[rows]]], source[rows]))]
    mother, start, count = np.unique(source[rows], return_index=True, return_counts=True)
    parts = target[rows[[start, start + count - 1]]]  # the shortest-lived and the longest-lived
    origin, ends, earlier, later = first[mother], last[parts], mother, parts
    for _ in range(HORIZON):
        earlier = np.where(earlier == origin, earlier, previous[earlier])
        later = np.where(later == ends, later, following[later])

    def frames(since: Rows, until: Rows) -> Float32:
        return log((time[until] - time[since]).clip(max=LONGEST_LIFE), 1)

    def odds(chance: np.ndarray) -> Float32:
        return log(chance, 0.003) - log(1 - chance, 0.003)

    was_clump, was_daughter = before[origin] > 1, before[origin] == 1
    merging = (after[ends] == 1) & (before[following[ends]] > 1)
    rejoin = merging.all(axis=0) & (following[ends[0]] == following[ends[1]])
    reunion = following[ends[0]]
    splits = len(mother) + 1
    inner = found.border(found.position, time) > 1
    unexplained = [(after == 0) & (time < time[-1]) & inner, (before == 0) & (time > 0) & inner]
    movie = [
        *found.known[:3],
        found.confluent,
        np.log(splits / (len(found) + 30)),
        *(np.log((event.sum() + 0.3) / splits) for event in (was_clump, before > 1, *unexplained)),
        np.tanh(np.diff(np.diff(found.starts)[[0, -1]])[0] / splits),  # is the growth in numbers accounted for?
        (fault[mother].sum() + 0.3) / splits,
    ]
    features = [
        count - 2,
        odds(fault[mother]),
        *odds(sure_before[parts]),
        was_clump,
        was_daughter,
        time[origin] == 0,
        frames(origin, mother),
        odds(sure_before[origin]) * (before[origin] > 0),
        odds(fault[previous[origin]]) * was_daughter,
        frames(first[previous[origin]], origin) * was_clump,
        *frames(parts, ends),
        *merging,
        *(after[ends] > 1),
        *(odds(fault[ends]) * (after[ends] > 1)),
        *(time[ends] == time[-1]),
        rejoin,
        rejoin * frames(reunion, last[reunion]),
        rejoin * (after[last[reunion]] > 1),
        *(log(length(found.offset(*pair)) / found.radius[pair].sum(axis=0), 0.1) for pair in (parts, later)),
        *(np.tanh(found.border(found.position[:, part], time[part]) / found.radius[mother] / 2) for part in parts),
        *(np.full(len(mother), value) for value in movie),
    ]
    for trait in (found.size, found.light):
        features += [trait[mother], trait[earlier] - trait[mother], *(trait[parts] - trait[mother])]
        features += [*(trait[later] - trait[parts]), np.abs(trait[later[0]] - trait[later[1]])]
    return mother, np.array(features, np.float32)
