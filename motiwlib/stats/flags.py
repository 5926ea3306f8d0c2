"""Reasons to look twice at a result: an odd cell count or track length, or a confounded plate position."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from motiwlib.arrays import Flags, Floats
from motiwlib.stats.design import Design
from motiwlib.stats.positions import edge_bias
from motiwlib.stats.summaries import WellSummaries

Raised = dict[str, Flags]

# A count or a length is flagged when it is both this many times the controls' and three standard errors off.
RATIOS = np.array([1.5, 1.2])
EDGE_BIAS = 1.5  # standard errors of a condition
NAMES = (("fewer cells", "more cells"), ("shorter tracks", "longer tracks"))


def size_flags(summaries: WellSummaries, design: Design) -> tuple[Raised, Raised]:
    """For groups and for wells: is the number of tracks, or their length, unlike the controls'?"""
    sizes, equal = (np.column_stack([np.log(design.n_tracks), summaries.log_length]), np.ones((len(design.plate), 1)))
    fit = design.fit(sizes, equal)
    noise = np.sum(fit.residual**2, axis=0) / max(design.freedom, 1)

    def flags(effect: Floats, variance: Floats) -> Raised:
        stands_out = (np.abs(effect) > np.log(RATIOS)) & (effect**2 > 9 * noise * variance)
        return {
            name: stands_out[:, column] & (sign * effect[:, column] > 0)
            for column, pair in enumerate(NAMES)
            for name, sign in zip(pair, (-1, 1), strict=True)
        }

    return flags(fit.effect, fit.variance), flags(*design.against_controls(sizes, equal))


def position_flags(design: Design, z: Floats) -> Raised:
    """For groups: could the plate position explain a difference from the controls?"""
    if design.grid is None:
        return {}
    edge, flags = design.group_mean(design.edge), {}
    cell = design.group * design.n_plates + design.plate
    _, first, cell, size = np.unique(cell, True, True, True)
    for name, line in zip(("row", "column"), design.grid.T, strict=True):
        slot = design.plate * (line.max() + 1) + line
        apart = (line == line[first][cell]) & (size[cell] > 1) & ~np.isin(slot, slot[design.is_control])
        flags[f"confounded with plate position (own {name})"] = design.group_mean(apart) == 1
    # On the smallest plates nearly every well is at the edge, and a full plate shows whether the edge matters.
    bias = edge_bias(design, z)
    matters = design.edge.mean() < 0.5 if bias is None else np.abs(bias).max() > EDGE_BIAS
    flags["confounded with plate position (edge)"] = (edge == 1) & (edge[0] < 0.5) & matters
    return flags


def in_words(flags: Mapping[str, Flags]) -> NDArray[np.object_]:
    """The names of the flags that are raised, joined, for each row."""
    raised = np.column_stack(list(flags.values()))
    _, first, kind = np.unique(raised @ (1 << np.arange(len(flags))), True, True)
    texts = ["; ".join(name for name, on in zip(flags, row, strict=True) if on) for row in raised[first]]
    return np.array(texts, object)[kind]
