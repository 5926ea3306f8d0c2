"""Which nuclei are likely to divide or to be newborn, from their looks and their age.

Nothing is assumed about the label: what mitosis looks like is learnt from the movie's own divisions.
"""

import numpy as np

from motiwlib.arrays import Flags, Floats
from motiwlib.embryo.link.candidates import Candidates
from motiwlib.embryo.link.forest import Forest
from motiwlib.embryo.link.motion import surprise
from motiwlib.tracks import Rows

# The looks of a mother and her daughters are not independent evidence, so each counts for less.
LOOKS_WEIGHT = 0.8
# In 20 curated embryos a cycle lasts 1.3 times as long as the mother's, and less than hers once in a hundred.
CYCLE_GROWTH = 1.3
CYCLE_SPREAD = 0.12  # of the logarithm, given the sister's and the mother's cycles
EARLIEST = 0.9  # the share of its expected cycle from which a cell may divide at no cost
MOST_FOR_HASTE = 7.0


def division_costs(nuclei: Candidates, forest: Forest) -> tuple[Floats, Floats]:
    """What each candidate adds to the cost of a division as its mother, and as one of its daughters."""
    too_young, too_soon = _timing_costs(nuclei, forest)
    as_mother = too_young - LOOKS_WEIGHT * _evidence(nuclei, forest, forest.divides, forest.before)
    as_daughter = 0.5 * too_soon - LOOKS_WEIGHT * _evidence(nuclei, forest, forest.newborn, forest.after)
    return as_mother, as_daughter


def usual_cycle(nuclei: Candidates, forest: Forest) -> Floats:
    """By time: the length of the cycles that end about then. Zero if too few were seen whole."""
    ends = np.flatnonzero(forest.divides & (forest.cycle > 0))
    if len(ends) < 6:
        return np.zeros(nuclei.n_times)
    lengths = np.log(forest.cycle[ends])
    usual = np.full(nuclei.n_times, np.median(lengths))
    for reach in (1.0, 0.4):
        centre = usual[nuclei.time[ends]]
        usual = nuclei.trend(
            ends, np.clip(lengths, centre - reach, centre + reach), usual, 0.02, np.exp(usual.mean()) / 3
        )
    return np.exp(usual)


def _timing_costs(nuclei: Candidates, forest: Forest) -> tuple[Floats, Floats]:
    """For dividing long before its sister's and mother's cycles suggest, and for dividing again too soon."""
    time, first, last = nuclei.time, forest.first, forest.last
    usual = usual_cycle(nuclei, forest)[time]
    born = forest.newborn[first]
    relatives = np.stack([forest.cycle[forest.sister[first]], CYCLE_GROWTH * forest.cycle[forest.parent[first]]])
    credible = born & (relatives > 0.6 * usual) & (relatives < 2 * usual)
    due = (np.where(credible, relatives, 0).sum(axis=0) + 0.17 * usual) / (credible.sum(axis=0) + 0.2)
    age, left = time - time[first] + 1, time[last] - time + 1

    def cost(length: Rows, expected: Floats) -> Floats:
        shortfall = np.log(np.maximum(EARLIEST * expected / (length + 1), 1))
        return np.minimum(surprise((shortfall / CYCLE_SPREAD) ** 2, 1), MOST_FOR_HASTE)

    too_young, too_soon = born * cost(age, due), forest.divides[last] * cost(left, usual)
    # A division may move by a frame or two: that shortens no cycle.
    sound = ~(forest.cycle < 0.5 * usual)
    too_young = np.where(sound & born & (age <= 2), too_young[forest.parent[first]], too_young)
    too_soon = np.where(sound & (left <= 2), (too_soon[forest.children].mean(axis=0) * forest.divides)[last], too_soon)
    return too_young, too_soon


def _evidence(nuclei: Candidates, forest: Forest, examples: Flags, outwards: Rows) -> Floats:
    """The log likelihood ratio that each candidate is like the `examples`, by logistic regression.

    The clues are its looks against those of its neighbours, and against its own further from the division.
    """
    count = examples.sum()
    if not nuclei.looks or not 0 < count < forest.kept.sum() / 2:
        return np.zeros(len(nuclei))
    far = outwards[outwards[outwards[outwards]]]
    measures = []
    for name, look in nuclei.looks.items():
        measures += [nuclei.relative_looks[name], look - look[outwards], look - look[far]]
    clues = np.array(measures, np.float32)
    clues = np.clip((clues - clues.mean(axis=1, keepdims=True)) / (clues.std(axis=1, keepdims=True) + 1e-6), -4, 4)
    clues = np.vstack([np.ones_like(clues[0]), clues, np.abs(clues) - np.abs(clues).mean(axis=1, keepdims=True)])
    rows = np.flatnonzero(examples | (forest.kept & (np.arange(len(nuclei)) % 3 == 0)))
    x, y = clues.take(rows, axis=1), examples[rows]
    prior = float(np.log(count / max(len(rows) - count, 1)))
    slopes, ridge = np.zeros(len(x), np.float32), 3 * np.eye(len(x))
    for _ in range(12):
        p = 0.5 + 0.5 * np.tanh((slopes @ x + prior) / 2)
        change = np.linalg.solve((x * (p * (1 - p))) @ x.T + ridge, x @ (y - p) - ridge @ slopes)
        slopes += change / max(1, (largest := np.abs(change).max()) / 0.4)
        if largest < 0.05:
            break
    return np.clip(slopes @ clues, -4, 4)
