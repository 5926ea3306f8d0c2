"""The possible events of a frame pair, and the paper's match features for each."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from motiwlib.arrays import Float32, Floats
from motiwlib.errors import MotiwError, listing
from motiwlib.tracking.detections import Detections
from motiwlib.tracking.events import MOST_MEMBERS
from motiwlib.tracks import Rows

# The paper tries everything within reach. These limits keep the work in crowded frames linear.
N_MOVES = 5  # targets tried for each object
N_PARTNERS = 4  # neighbours that an object may form a group with
N_HUBS = 2  # objects in the other frame that a group may be matched to


class Reach(NamedTuple):
    """The longest distances considered, in pixels if their size is known."""

    move: float
    span: float  # between the members of a group
    hub: float  # from a group's centre to the object that it splits from or merges into
    border: float  # further in, the edge of the field explains nothing


class Matches(NamedTuple):
    """Hypotheses as rows of objects padded with -1, and the match features of each event.

    Features have a column per hypothesis of that kind; those for appearing and disappearing, one per object.
    """

    sources: Rows
    targets: Rows
    features: dict[str, Float32]


class Matcher:
    """Forms the hypotheses of one movie, and their match features."""

    def __init__(self, objects: pd.DataFrame, detections: Detections, features: Sequence[str], reach: Reach) -> None:
        if lacking := [name for name in features if name not in objects]:
            raise MotiwError(
                f"This model uses {listing(lacking, 3)}, which these objects lack. "
                "Give input of the kind it was trained on."
            )
        self.detections = detections
        self.reach = reach
        self.points = objects.filter(["x", "y", "z"]).to_numpy(np.float64)
        self.traits = np.nan_to_num(objects[list(features)].to_numpy(np.float32), posinf=0, neginf=0)
        self.angle, self.eccentricity = objects.reindex(columns=["orientation", "eccentricity"]).fillna(0).to_numpy().T
        border = detections.border(detections.position, detections.time) * detections.spacing
        self.border = border.clip(max=reach.border)

    def __call__(self, times: Iterable[int], objects: slice) -> Matches:
        """For the frame pairs that begin at `times`, which `objects` cover."""
        moves, splits, merges = (np.vstack(kind) for kind in zip(*map(self._hypotheses, times), strict=True))
        alone = np.vstack([self.traits[objects].T, self.border[objects]])
        features = {
            "move": np.vstack([self._contrast(moves), self._turn(moves)]),
            "disappear": alone,
            "appear": alone,
            "split": np.vstack([self._contrast(splits), self._widest_angle(splits)]),
            "merge": self._contrast(merges),
        }
        rows = np.vstack([moves, splits, merges])
        hub = np.where(np.arange(MOST_MEMBERS) == 0, rows[:, :1], -1)
        members = rows[:, 1:]
        merging = (np.arange(len(rows)) >= len(rows) - len(merges))[:, None]
        return Matches(
            sources=np.where(merging, members, hub),
            targets=np.where(merging, hub, members),
            features={event: values.astype(np.float32) for event, values in features.items()},
        )

    def _hypotheses(self, time: int) -> list[Rows]:
        """Moves, splits and merges, each as rows of one hub and up to three members."""
        start, middle, stop = self.detections.starts[time : time + 3]
        before, after = KDTree(self.points[start:middle]), KDTree(self.points[middle:stop])
        source, target = _within(after, before.data, N_MOVES, self.reach.move)
        padding = np.full((len(source), MOST_MEMBERS - 1), -1)
        return [
            np.column_stack([source + start, target + middle, padding]),
            self._with_hubs(self._groups(middle, stop), before, start),
            self._with_hubs(self._groups(start, middle), after, middle),
        ]

    def _groups(self, start: int, stop: int) -> Rows:
        """Twos and threes of neighbours."""
        detections = self.detections
        near = detections.distances[:N_PARTNERS, start:stop] * detections.spacing <= self.reach.span
        partners = detections.neighbours[:N_PARTNERS, start:stop]
        groups = []
        for ranks in (*combinations(range(N_PARTNERS), 1), *combinations(range(N_PARTNERS - 1), 2)):
            own = np.flatnonzero(near[ranks[-1]])
            group = -np.sort(-np.column_stack([own + start, *partners[list(ranks)][:, own]]), axis=1)
            groups.append(np.column_stack([group, np.full((len(own), 2 - len(ranks)), -1)]))
        return np.unique(np.vstack(groups), axis=0)

    def _with_hubs(self, groups: Rows, other_frame: KDTree, its_start: int) -> Rows:
        group, hub = _within(other_frame, _mean(self.points, groups), N_HUBS, self.reach.hub)
        return np.column_stack([hub + its_start, groups[group]])

    def _contrast(self, rows: Rows) -> Float32:
        """The absolute difference in features between the hub and its members' mean, and their distance."""
        hub, members = rows[:, 0], rows[:, 1:]
        difference = np.abs(self.traits[hub] - _mean(self.traits, members))
        distance = np.linalg.norm(self.points[hub] - _mean(self.points, members), axis=1)
        return np.vstack([difference.T, distance], dtype=np.float32)

    def _turn(self, moves: Rows) -> Floats:
        """The angle between the main axes, which means little for round objects."""
        source, target = moves[:, 0], moves[:, 1]
        angle = np.abs((self.angle[source] - self.angle[target] + np.pi / 2) % np.pi - np.pi / 2)
        return angle * (self.eccentricity[source] + self.eccentricity[target]) / 2

    def _widest_angle(self, splits: Rows) -> Floats:
        """Between two daughters, seen from their mother."""
        mother, daughters = splits[:, :1], splits[:, 1:]
        arms = self.points[np.where(daughters >= 0, daughters, daughters[:, :1])] - self.points[mother]
        arms /= np.linalg.norm(arms, axis=2, keepdims=True) + 1e-12
        cosines = (arms * np.roll(arms, 1, axis=1)).sum(axis=2)
        return np.arccos(cosines.min(axis=1).clip(-1, 1))


def _within(tree: KDTree, points: Floats, most: int, reach: float) -> tuple[Rows, Rows]:
    distance, nearest = tree.query(points, range(1, most + 1), distance_upper_bound=reach)
    row, rank = np.nonzero(np.isfinite(distance))
    return row, nearest[row, rank]


def _mean(values: np.ndarray, members: Rows) -> np.ndarray:
    present = members >= 0
    share = (present / present.sum(axis=1, keepdims=True)).astype(values.dtype)
    mean = values[members[:, 0]] * share[:, :1]
    for k in range(1, MOST_MEMBERS):
        rows = np.flatnonzero(present[:, k])
        mean[rows] += values[members[rows, k]] * share[rows, k, None]
    return mean
