"""From candidate nuclei to a lineage.

Each pass chooses the cheapest lineage of the whole movie. The next refits the costs to it: how nuclei move,
how far sisters part, what mitosis looks like and when each cell is due.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from motiwlib.embryo.choice import choose
from motiwlib.embryo.corrections import Corrections
from motiwlib.embryo.events import Costs, Events
from motiwlib.embryo.forest import Candidates, Flags, Floats, Forest
from motiwlib.embryo.motion import first_guess
from motiwlib.embryo.polar_bodies import polar_bodies
from motiwlib.errors import MotiwError
from motiwlib.tracks import Rows

PASSES = 3
MAX_PER_FRAME = 10_000


class Lineage(NamedTuple):
    """`spots` keep the candidates' index; new and `filled` spots have labels above it. `links` use it."""

    spots: pd.DataFrame
    links: pd.DataFrame
    n_polar_bodies: int


def link_candidates(candidates: pd.DataFrame, corrections: pd.DataFrame | None = None) -> Lineage:
    """Candidates: `frame`, `x`, `y`, `score`; where known `z`, `radius`, `brightness`, `condensed`."""
    if (most := candidates["frame"].value_counts().max()) > MAX_PER_FRAME:
        raise MotiwError(
            f"One frame holds {most:,} nuclei, and an embryo may have {MAX_PER_FRAME:,}. Check the voxel "
            "size and the frame numbers, or use the tracker for cultured cells."
        )
    fixed, candidates = Corrections.place(corrections, candidates.sort_values("frame", kind="stable"))
    nuclei = Candidates.of(candidates)
    forest = first_guess(nuclei)
    for _ in range(PASSES):
        forest, confidence = _improved(nuclei, forest, fixed)
    polar = polar_bodies(nuclei, forest) & ~np.isin(forest.first, forest.first[fixed.wanted])
    spots, links = _filled(candidates, forest.kept & ~polar, forest.parent, confidence)
    return Lineage(spots, links, int(np.bincount(nuclei.time, polar).max()))


def _improved(nuclei: Candidates, forest: Forest, fixed: Corrections) -> tuple[Forest, Floats]:
    """A better lineage, and the confidence of the link that leads to each candidate."""
    costs = Costs(nuclei, forest)
    events = fixed.applied(costs.events(), costs)
    chosen, log_odds = choose(events, *costs.ends())
    confidence = _confidence(nuclei, events, log_odds)
    false = events.source == events.targets[:, 0]
    kept = np.ones(len(nuclei), bool)
    kept[events.source[chosen & false]] = False
    rows, column = np.nonzero((chosen & ~false)[:, None] & (events.targets >= 0))
    parent, sureness = np.full(len(nuclei), -1), np.ones(len(nuclei))
    parent[events.targets[rows, column]] = events.source[rows]
    sureness[events.targets[rows, column]] = confidence[rows]
    sureness[fixed.links[:, 1]] = 1
    return Forest(nuclei.time, kept, parent), sureness


def _confidence(nuclei: Candidates, events: Events, log_odds: Floats) -> Floats:
    """Belief propagation is far too sure. An event is also in doubt if it is odd or its nuclei faint."""
    score = np.append(nuclei.score, np.inf)
    faintest = np.clip(np.minimum(score[events.source], score[events.targets].min(axis=1)), -4, 4)
    oddness = np.clip(events.cost, -5, 25)
    return expit(0.4 + 1.3 * np.log1p(np.maximum(log_odds, 0)) + 0.4 * faintest - 0.25 * oddness)


def _filled(
    candidates: pd.DataFrame, kept: Flags, parent: Rows, confidence: Floats
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The spots and links, with a spot on the straight way for each frame in which a nucleus was missed."""
    frames, time = np.unique(candidates["frame"].to_numpy(), return_inverse=True)
    target = np.flatnonzero(kept & (parent >= 0) & kept[parent])
    spans = time[target] - time[parent[target]]
    target = np.repeat(target, spans)
    source = parent[target]
    step = np.arange(len(target)) - np.repeat(np.cumsum(spans) - spans, spans) + 1
    new = step < time[target] - time[source]
    measures = candidates[[name for name in ("x", "y", "z", "radius") if name in candidates]]
    share = (step / (time[target] - time[source]))[new, None]
    between = (1 - share) * measures.to_numpy()[source[new]] + share * measures.to_numpy()[target[new]]
    labels = candidates.index.to_numpy()
    arrives = np.where(new, labels.max() + np.cumsum(new), labels[target])
    leaves = np.where(step == 1, labels[source], np.roll(arrives, 1))
    filled = pd.DataFrame(between, arrives[new], measures.columns).assign(frame=frames[(time[source] + step)[new]])
    spots = pd.concat([candidates.loc[kept, filled.columns].assign(filled=False), filled.assign(filled=True)])
    return spots, pd.DataFrame({"source": leaves, "target": arrives, "confidence": confidence[target]})
