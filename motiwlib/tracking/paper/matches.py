"""The paper's tracker: a linear score for each event over its match features, and the exact best matching."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from motiwlib.arrays import Float32, Floats
from motiwlib.compute import map_threads
from motiwlib.errors import MotiwError, listing
from motiwlib.linking.propagation import marginals
from motiwlib.linking.solver import solve
from motiwlib.tracking.annotation import among
from motiwlib.tracking.detections import AHEAD, BEHIND, Detections
from motiwlib.tracking.learned.context import context
from motiwlib.tracking.learned.hypotheses import Belief, slots_of
from motiwlib.tracking.learned.passes import LATER, gains
from motiwlib.tracking.learned.repair import Links
from motiwlib.tracking.learned.stages import mended
from motiwlib.tracking.tracking_model import TrackingModel
from motiwlib.tracks import Rows

NEAREST = 5  # candidates for a move
PARTNERS = 4  # neighbours that an object may form a group with
HUBS = 2  # objects in the other frame that a group may be matched to
# An SVM's scores have a margin of 1. This multiple of them serves as log-odds, for the confidence.
SHARPNESS = 4.0


class Matches(NamedTuple):
    """Hypotheses as rows of objects padded with -1: moves, then splits, then merges. Their features are by
    event, and those for appearing and disappearing have a column for every object.
    """

    sources: Rows
    targets: Rows
    features: dict[str, Float32]


class Matcher:
    """Forms the hypotheses of one movie, and their match features."""

    def __init__(
        self, objects: pd.DataFrame, found: Detections, features: Sequence[str], reach: Sequence[float]
    ) -> None:
        if lacking := [name for name in features if name not in objects]:
            raise MotiwError(
                f"This model uses {listing(lacking, 3)}, which these objects lack. "
                "Give input of the kind it was trained on."
            )
        self.found, self.reach = found, reach
        self.points = objects.filter(["x", "y", "z"]).to_numpy(np.float64)
        self.traits = np.nan_to_num(objects[list(features)].to_numpy(np.float32), posinf=0, neginf=0)
        self.angle, self.eccentricity = objects.reindex(columns=["orientation", "eccentricity"]).fillna(0).to_numpy().T
        self.border = found.border(found.position, found.time) * found.unit
        self.border = self.border.clip(max=reach[3])  # further in, the border explains nothing

    def __call__(self, times: Iterable[int], objects: slice) -> Matches:
        """For the frame pairs that begin at `times`, which `objects` cover."""
        moves, splits, merges = (np.vstack(kind) for kind in zip(*map(self._hypotheses, times), strict=True))
        source, target = moves[:, 0], moves[:, 1]
        turn = np.abs((self.angle[source] - self.angle[target] + np.pi / 2) % np.pi - np.pi / 2)
        alone = np.vstack([self.traits[objects].T, self.border[objects]])
        features = [
            np.vstack([self._contrast(moves), turn * (self.eccentricity[source] + self.eccentricity[target]) / 2]),
            alone,
            alone,
            np.vstack([self._contrast(splits), self._widest_angle(splits)]),
            self._contrast(merges),
        ]
        rows = np.vstack([moves, splits, merges])
        hub, members = np.where(np.arange(3) == 0, rows[:, :1], -1), rows[:, 1:]
        merging = (np.arange(len(rows)) >= len(rows) - len(merges))[:, None]
        named = {name: values.astype(np.float32) for name, values in zip(LATER, features, strict=True)}
        return Matches(np.where(merging, members, hub), np.where(merging, hub, members), named)

    def _hypotheses(self, time: int) -> list[Rows]:
        """Moves, splits and merges, each as rows of one hub and up to three members."""
        first = self.found.starts[time : time + 3]
        trees = [KDTree(self.points[first[way] : first[way + 1]]) for way in (AHEAD, BEHIND)]
        source, target = _within(trees[1], trees[0].data, NEAREST, self.reach[0])
        kinds = [np.column_stack([source + first[0], target + first[1], np.full((len(source), 2), -1)])]
        for way in (AHEAD, BEHIND):
            groups = self._groups(first[1 - way], first[2 - way])
            group, hub = _within(trees[way], _mean(self.points, groups), HUBS, self.reach[2])
            kinds.append(np.column_stack([hub + first[way], groups[group]]))
        return kinds

    def _groups(self, start: int, stop: int) -> Rows:
        """Twos and threes of neighbours."""
        near = self.found.distances[:PARTNERS, start:stop] * self.found.unit <= self.reach[1]
        partners, groups = self.found.neighbours[:PARTNERS, start:stop], []
        for ranks in (*combinations(range(PARTNERS), 1), *combinations(range(PARTNERS - 1), 2)):
            own = np.flatnonzero(near[ranks[-1]])
            group = -np.sort(-np.column_stack([own + start, *partners[list(ranks)][:, own]]), axis=1)
            groups.append(np.column_stack([group, np.full((len(own), 2 - len(ranks)), -1)]))
        return np.unique(np.vstack(groups), axis=0)

    def _contrast(self, rows: Rows) -> np.ndarray:
        """The absolute difference in features between the hub and its members' mean, and their distance."""
        distance = np.linalg.norm(self.points[rows[:, 0]] - _mean(self.points, rows[:, 1:]), axis=1)
        return np.vstack(
            [np.abs(self.traits[rows[:, 0]] - _mean(self.traits, rows[:, 1:])).T, distance], dtype=np.float32
        )

    def _widest_angle(self, rows: Rows) -> Floats:
        arms = self.points[np.where(rows >= 0, rows, rows[:, 1:2])[:, 1:]] - self.points[rows[:, :1]]
        arms /= np.linalg.norm(arms, axis=2, keepdims=True) + 1e-12
        return np.arccos((arms * np.roll(arms, 1, axis=1)).sum(axis=2).min(axis=1).clip(-1, 1))


def _within(tree: KDTree, points: Floats, most: int, reach: float) -> tuple[Rows, Rows]:
    distance, nearest = tree.query(points, range(1, most + 1), distance_upper_bound=reach)
    row, rank = np.nonzero(np.isfinite(distance))
    return row, nearest[row, rank]


def _mean(values: np.ndarray, members: Rows) -> np.ndarray:
    share = ((members >= 0) / (members >= 0).sum(axis=1, keepdims=True)).astype(values.dtype)
    mean = values[members[:, 0]] * share[:, :1]
    for k in (1, 2):
        rows = np.flatnonzero(share[:, k])
        mean[rows] += values[members[rows, k]] * share[rows, k, None]
    return mean


def link_paper(
    objects: pd.DataFrame, found: Detections, model: TrackingModel, repair: bool, max_gap: int, time_limit: float
) -> tuple[Links, bool]:
    """The links, and whether the solver finished. Gaps and faults are handled as the default model does."""
    matcher = Matcher(objects, found, model.features, model.reach)

    def scored(time: int) -> tuple[np.ndarray, ...]:
        start = found.starts[time]
        sources, targets, features = matcher([time], slice(start, found.starts[time + 2]))
        slots = np.maximum(slots_of(sources, targets) - 2 * start, -1)
        gain = gains([model.networks[name](inputs) for name, inputs in features.items()], slots)
        return tuple(values[gain > 0] for values in (sources, targets, gain, marginals(slots, SHARPNESS * gain)))

    times = np.unique(found.time[found.ends[AHEAD]])
    sources, targets, gain, probability = map(np.concatenate, zip(*map_threads(scored, times), strict=True))
    chosen, optimal = solve(sources, targets, -gain, time_limit=time_limit, strategy="integer")
    row, column = np.nonzero(chosen[:, None] & ((sources >= 0) | (targets >= 0)))
    ends = np.array([np.where(side[row, column] >= 0, side[row, column], side[row, 0]) for side in (sources, targets)])
    links = Links(ends, probability[row])
    if not (repair or max_gap):
        return links, optimal
    known = context(found, Belief.certain(found, np.flatnonzero(among(found.ends, ends))))
    undecided = np.full(len(found), 0.5, np.float32) if repair else None
    return mended(found, known, links, undecided, TrackingModel.default().networks, max_gap), optimal
