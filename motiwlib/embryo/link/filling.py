"""A lineage as tables of spots and links, with a spot for each frame in which a nucleus was missed."""

import numpy as np
import pandas as pd

from motiwlib.arrays import Flags, Floats
from motiwlib.embryo.link.candidates import CandidateLineage

# Sisters part fastest at first: the share of their way is the share of the time, to this power.
PARTING_EXPONENT = 0.35


def filled(
    candidates: pd.DataFrame, lineage: CandidateLineage, kept: Flags, confidence: Floats
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `kept` candidates under their own labels, then the new spots; and the links between the labels.

    `confidence` is that of the link that leads to each candidate.
    """
    time, parent = lineage.time, lineage.parent
    # A link is cut into steps of one frame. Each but the last arrives at a new spot.
    target = np.flatnonzero(kept & (parent >= 0) & kept[parent])
    spans = time[target] - time[parent[target]]
    step = np.arange(spans.sum()) - np.repeat(np.cumsum(spans) - spans, spans) + 1
    share = step / np.repeat(spans, spans)
    target = np.repeat(target, spans)
    source = parent[target]

    # Until either daughter shows, it is their mother that was missed, and the two share their steps.
    sister = np.where(lineage.newborn[target] & kept[lineage.sister[target]], lineage.sister[target], target)
    undivided = (share < 1) & (sister != target) & (time[source] + step < time[sister])
    shared = undivided & (sister < target)
    new = (share < 1) & ~shared
    labels = candidates.index.to_numpy()
    arrives = np.where(new, labels.max() + np.cumsum(new), labels[target])
    arrives[shared] = arrives[np.searchsorted(target, sister[shared]) + step[shared] - 1]
    leaves = np.where(step == 1, labels[source], np.roll(arrives, 1))
    links = {"source": leaves[~shared], "target": arrives[~shared], "confidence": confidence[target[~shared]]}

    share = np.where(lineage.newborn[target] & ~undivided, share**PARTING_EXPONENT, share)[new]
    towards = np.array([target, np.where(undivided, sister, target)])[:, new]
    spots = {"frame": np.unique(candidates["frame"].to_numpy())[np.append(time[kept], (time[source] + step)[new])]}
    for name in ("x", "y", "z", "radius"):
        if name in candidates:
            values = candidates[name].to_numpy()
            between = (1 - share) * values[source[new]] + share * values[towards].mean(axis=0)
            spots[name] = np.append(values[kept], between)
    spots["filled"] = np.arange(len(spots["frame"])) >= kept.sum()
    return pd.DataFrame(spots, np.append(labels[kept], arrives[new])), pd.DataFrame(links)
