"""The two trackers that the paper compares itself with, each with the settings worth trying."""

import warnings
from itertools import pairwise, product

import numpy as np
from scipy.spatial import KDTree

from motiwlib.errors import import_extra
from motiwlib.tracking.scenes import Scene
from motiwlib.tracks import Tracks


def nearest_neighbour(scene: Scene, reach: float) -> Tracks:
    """Constrained nearest neighbour, after CellCognition's.

    Each object descends from the nearest one within `reach` in the frame before, which may have three
    descendants at most. An object left without any merges into its nearest, unless that is a daughter.
    """
    ends = [np.zeros((2, 0), np.int64)]
    for (before, sources), (after, targets) in pairwise(_frames(scene)):
        distance, mother = KDTree(sources).query(targets, distance_upper_bound=reach)
        order = np.lexsort((distance, mother))
        rank = np.arange(len(order)) - np.searchsorted(mother[order], mother[order])
        child = order[(rank < 3) & np.isfinite(distance[order])]
        children = np.bincount(mother[child], minlength=len(sources) + 1)
        nearest = KDTree(targets).query(sources, distance_upper_bound=reach)[1]
        only_child = np.append(children[mother] == 1, False)
        lost = np.flatnonzero((children[:-1] == 0) & only_child[nearest])
        ends += [np.array([before[mother[child]], after[child]]), np.array([before[lost], after[nearest[lost]]])]
    return scene.linked(np.hstack(ends))


def lap(scene: Scene, reach: float, split: float = 0, merge: float = 0, gap: float = 0) -> Tracks:
    """Jaqaman's linear assignment, by laptrack. The settings are cut-off distances; 0 forbids the event."""
    laptrack = import_extra("laptrack", "peers")
    tracker = laptrack.LapTrack(
        cutoff=reach**2,
        splitting_cutoff=split**2 or False,
        merging_cutoff=merge**2 or False,
        gap_closing_cutoff=gap**2 or False,
    )
    rows, points = zip(*_frames(scene), strict=True)
    with warnings.catch_warnings(action="ignore"):
        graph = tracker.predict(list(points))
    ends = [[rows[frame][index] for frame, index in sorted(edge)] for edge in graph.edges]
    return scene.linked(np.array(ends, np.int64).reshape(-1, 2).T)


def _frames(scene: Scene) -> list[tuple[np.ndarray, np.ndarray]]:
    points = scene.objects.filter(["x", "y", "z"]).to_numpy()
    return [(rows, points[rows]) for rows in scene.objects.groupby("frame").indices.values()]


def nearest_neighbour_grid(spacing: float) -> list[dict[str, float]]:
    """Settings to try, given the usual distance between neighbours."""
    return [{"reach": spacing * share} for share in (0.3, 0.5, 0.75, 1, 1.5, 2)]


def lap_grid(
    spacing: float, *, merges: bool = False, gaps: bool = False, quick: bool = False
) -> list[dict[str, float]]:
    """Twenty settings, or four. Merges and gaps are allowed only where the truth has them."""
    shares = product((0.6, 1), (0.6, 1)) if quick else product((0.35, 0.5, 0.75, 1, 1.5), (0.4, 0.6, 0.9, 1.4))
    return [
        {"reach": spacing * a, "split": spacing * b, "merge": spacing * b * merges, "gap": spacing * a * gaps}
        for a, b in shares
    ]
