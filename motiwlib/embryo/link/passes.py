"""From candidate nuclei to a lineage.

Each pass chooses the cheapest lineage of the whole movie. The next refits the costs to it: how nuclei move,
how far sisters part, what mitosis looks like and when each cell is due.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from motiwlib.arrays import Floats
from motiwlib.embryo.link.candidates import Candidates
from motiwlib.embryo.link.choice import choose
from motiwlib.embryo.link.corrections import Corrections
from motiwlib.embryo.link.costs import Costs
from motiwlib.embryo.link.events import Events, next_nearest, possible_events
from motiwlib.embryo.link.filling import filled
from motiwlib.embryo.link.forest import Forest
from motiwlib.embryo.link.motion import first_guess
from motiwlib.embryo.link.polar_bodies import polar_bodies
from motiwlib.errors import MotiwError

PASSES = 3
SETTLED = 0.001  # a pass that changes a smaller share of the links is the last
MAX_PER_FRAME = 10_000


class Lineage(NamedTuple):
    """`spots` keep the candidates' index; new and `filled` spots have labels above it. `links` use it."""

    spots: pd.DataFrame
    links: pd.DataFrame
    n_polar_bodies: int


def link_candidates(candidates: pd.DataFrame, corrections: pd.DataFrame | None = None) -> Lineage:
    """Candidates: `frame`, `x`, `y`, `score`; where known `z`, `radius`, `brightness`, `condensed`."""
    if (most := np.bincount(candidates["frame"]).max()) > MAX_PER_FRAME:
        raise MotiwError(
            f"One frame holds {most:,} nuclei, and an embryo may have {MAX_PER_FRAME:,}. Check the voxel "
            "size and the frame numbers, or use the tracker for cultured cells."
        )
    fixed, candidates = Corrections.place(corrections, candidates.sort_values("frame", kind="stable"))
    nuclei = Candidates.of(candidates)
    forest, near = first_guess(nuclei), None
    for _ in range(PASSES):
        costs = Costs(nuclei, forest)
        near = next_nearest(costs) if near is None else near
        forest, confidence = _cheapest(fixed.applied(possible_events(costs, near), costs), costs)
        if (forest.parent != costs.forest.parent).mean() < SETTLED:
            break
    confidence[fixed.links[:, 1]] = 1
    polar = polar_bodies(nuclei, forest) & ~np.isin(forest.first, forest.first[fixed.wanted])
    spots, links = filled(candidates, forest, forest.kept & ~polar, confidence)
    return Lineage(spots, links, int(np.bincount(nuclei.time, polar).max()))


def _cheapest(events: Events, costs: Costs) -> tuple[Forest, Floats]:
    """The cheapest lineage, and the confidence of the link that leads to each candidate."""
    nuclei = costs.nuclei
    chosen, log_odds = choose(events, *costs.ends())
    kept, linking = np.ones(len(nuclei), bool), chosen & ~events.false
    kept[events.source[chosen & events.false]] = False
    links = events.where(linking)
    # The padding of the targets lands in an extra last place.
    parent, sureness = np.full(len(nuclei) + 1, -1), np.ones(len(nuclei) + 1)
    parent[links.targets], sureness[links.targets] = links.source, _confidence(nuclei, links, log_odds[linking])
    return Forest.from_parents(parent[:-1], time=nuclei.time, kept=kept), sureness[:-1]


def _confidence(nuclei: Candidates, events: Events, log_odds: Floats) -> Floats:
    """Belief propagation is far too sure. An event is also in doubt if it is odd or its nuclei faint."""
    score = np.append(nuclei.score, np.inf)
    faintest = np.clip(np.minimum(score[events.source], score[events.targets].min(axis=0)), -4, 4)
    oddness = np.clip(events.cost, -5, 25)
    return expit(0.4 + 1.3 * np.log1p(np.maximum(log_odds, 0)) + 0.4 * faintest - 0.25 * oddness)
