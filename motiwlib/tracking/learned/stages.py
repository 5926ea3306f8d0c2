"""Linking with networks: the shipped model, and those adapted from it."""

import numpy as np
from scipy.special import expit

from motiwlib.arrays import Float32
from motiwlib.tracking.detections import AHEAD, Detections
from motiwlib.tracking.learned.context import Context
from motiwlib.tracking.learned.divisions import division_features
from motiwlib.tracking.learned.hypotheses import Belief
from motiwlib.tracking.learned.passes import Networks, decide, infer
from motiwlib.tracking.learned.repair import Links, bridge_features, close_gaps, undo_faults
from motiwlib.tracks import Rows


def link_learned(
    found: Detections, networks: Networks, repair: bool, max_gap: int, time_limit: float
) -> tuple[Links, bool]:
    """The links, and whether the solver finished."""
    belief, context = infer(found, networks)
    links, fault, optimal = frame_links(found, belief, time_limit)
    return mended(found, context, links, fault if repair else None, networks, max_gap), optimal


def frame_links(found: Detections, belief: Belief, time_limit: float) -> tuple[Links, Float32, bool]:
    """The frame pairs' links, each splitting object's chance of being a fault, and whether time sufficed."""
    chosen, optimal = decide(found, belief, time_limit)
    rows = belief.hypotheses.links()[chosen]
    moves, splits, _ = belief.hypotheses
    made = chosen[len(moves) : len(moves) + len(splits)]
    fault = np.zeros(len(found), np.float32)
    fault[found.ends[AHEAD][splits[made, 0]]] = belief.fault[made]
    return Links(found.ends[:, rows[rows >= 0]], belief.link[rows[rows >= 0]]), fault, optimal


def mended(
    found: Detections, context: Context, links: Links, fault: Float32 | None, networks: Networks, max_gap: int
) -> Links:
    """With gaps closed and, unless `fault` is None, with segmentation faults undone."""

    def bridge(source: Rows, target: Rows, clump: bool) -> Float32:
        return networks["bridge"](bridge_features(found, context, source, target, clump))[0]

    if fault is not None:
        mothers, features = division_features(found, links, fault)
        division = np.zeros(len(found), np.float32)
        division[mothers] = expit(networks["division"](features)[0])
        links = undo_faults(found, links, division, bridge, max_gap > 0)
    return close_gaps(found, context, links, bridge, max_gap)
