"""Polar bodies: small bodies of chromatin that are there from the start, never grow and never divide."""

import numpy as np

from motiwlib.arrays import Flags, Floats
from motiwlib.embryo.link.candidates import Candidates
from motiwlib.embryo.link.forest import Forest
from motiwlib.embryo.link.mitosis import usual_cycle

# Two sightings of one polar body differ in the logarithm of their radius by less than this.
SAME_SIZE = np.log(1.25)


def polar_bodies(nuclei: Candidates, forest: Forest) -> Flags:
    """Tracks that start far smaller than the nuclei of their time, or are small and outlast their cycles."""
    if "radius" not in nuclei.looks:
        return np.zeros(len(nuclei), bool)
    size, time, first = nuclei.looks["radius"], nuclei.time, forest.first
    early = time - time[first] < 20

    def at_first(values: Floats) -> Floats:
        return np.bincount(first, values * early)[first] / np.bincount(first, early)[first]

    # Weighting by volume keeps two polar bodies from counting as much as two nuclei.
    volume = np.exp(3 * size) * forest.kept + 1e-12
    own = at_first(size)
    relative = np.exp(own - at_first((np.bincount(time, volume * size) / np.bincount(time, volume))[time]))
    usual, divides = usual_cycle(nuclei, forest)[time[first]], forest.divides[forest.last]
    outlasts = (usual > 0) & (forest.lifetime > 3 * usual) & (forest.parent[first] < 0)
    small = relative < np.select([outlasts, forest.lifetime >= 5], [0.75, 0.55], 0.4)
    # Chromosomes on a spindle are small too, but only for a few frames.
    lasting = (forest.lifetime >= 10) | ~(divides | forest.newborn[first])
    # A track that grows and then divides has strayed onto a nucleus.
    rows, before, after = np.arange(len(size)), forest.before, forest.after
    grown = size[[before[before], before, rows, after, after[after]]] > own + SAME_SIZE
    strayed = divides & (grown.sum(axis=0) >= 3)
    polar = forest.kept & lasting & small & ~strayed

    # One that a nucleus hid for a while comes back at the same size, near where it was last seen.
    no_cell = ~divides | (forest.parent < 0)
    starts = np.flatnonzero(forest.kept & (first == rows) & lasting & no_cell & (relative < 0.85))
    lost = list(np.flatnonzero(polar & ((after == rows) | ~polar[after])))
    while lost:
        end = lost.pop()
        near = nuclei.distance(starts, np.array([end])) < 0.7 * nuclei.spacing[time[starts]]
        again = starts[
            near & (time[starts] > time[end] - 3) & ~polar[starts] & (np.abs(own[starts] - own[end]) < SAME_SIZE)
        ]
        if len(again):
            polar |= first == again[0]
            lost.append(forest.last[again[0]])
    return polar
