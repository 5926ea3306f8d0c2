"""A forest as tables of spots and links, with a spot for each frame in which a nucleus was missed."""

import numpy as np
import pandas as pd

from motiwlib.arrays import Flags, Floats
from motiwlib.embryo.link.forest import Forest


def filled(candidates: pd.DataFrame, forest: Forest, kept: Flags, sure: Floats) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `kept` candidates under their own labels, then the new spots; and the links between the labels.

    `sure` is the confidence of the link that leads to each candidate.
    """
    time, parent = forest.time, forest.parent
    # A link is cut into steps of one frame. Each but the last arrives at a new spot.
    target = np.flatnonzero(kept & (parent >= 0) & kept[parent])
    spans = time[target] - time[parent[target]]
    step = np.arange(spans.sum()) - np.repeat(np.cumsum(spans) - spans, spans) + 1
    target, share = np.repeat(target, spans), step / np.repeat(spans, spans)
    source = parent[target]

    # Until either daughter shows, it is their mother that was missed, and the two share their steps.
    sister = np.where(forest.newborn[target] & kept[forest.sister[target]], forest.sister[target], target)
    undivided = (share < 1) & (sister != target) & (time[source] + step < time[sister])
    shared = undivided & (sister < target)
    new = (share < 1) & ~shared
    labels = candidates.index.to_numpy()
    arrives = np.where(new, labels.max() + np.cumsum(new), labels[target])
    arrives[shared] = arrives[np.searchsorted(target, sister[shared]) + step[shared] - 1]
    leaves = np.where(step == 1, labels[source], np.roll(arrives, 1))
    links = {"source": leaves[~shared], "target": arrives[~shared], "confidence": sure[target[~shared]]}

    # Sisters part fastest at first.
    share = np.where(forest.newborn[target] & ~undivided, share**0.35, share)[new]
    towards = np.array([target, np.where(undivided, sister, target)])[:, new]
    spots = {"frame": np.unique(candidates["frame"].to_numpy())[np.append(time[kept], (time[source] + step)[new])]}
    for name in ("x", "y", "z", "radius"):
        if name in candidates:
            values = candidates[name].to_numpy()
            between = (1 - share) * values[source[new]] + share * values[towards].mean(axis=0)
            spots[name] = np.append(values[kept], between)
    spots["filled"] = np.arange(len(spots["frame"])) >= kept.sum()
    return pd.DataFrame(spots, np.append(labels[kept], arrives[new])), pd.DataFrame(links)
