"""How well found objects match true ones."""

from collections.abc import Iterable

import numpy as np

from motiwlib.movie import Image


def match_counts(found: Image, truth: Image) -> tuple[int, int, int]:
    """Matched, false and missed objects. A match has an IoU above 0.5, which makes it one to one."""
    found_labels, found_index, found_area = np.unique(found, return_inverse=True, return_counts=True)
    true_labels, true_index, true_area = np.unique(truth, return_inverse=True, return_counts=True)
    both = (found > 0) & (truth > 0)
    pairs, shared = np.unique(found_index[both] * len(true_labels) + true_index[both], return_counts=True)
    i, j = np.divmod(pairs, len(true_labels))
    matched = int(np.sum(3 * shared > found_area[i] + true_area[j]))
    return (matched, int(np.count_nonzero(found_labels)) - matched, int(np.count_nonzero(true_labels)) - matched)


def f1_score(counts: Iterable[tuple[int, int, int]]) -> float:
    """Pooled over the `match_counts` of several images."""
    matched, false, missed = np.sum(list(counts), axis=0)
    return float(2 * matched / (2 * matched + false + missed)) if matched + false + missed else 1.0
