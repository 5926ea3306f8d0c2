"""What each event costs, as minus a log likelihood ratio, fitted to an earlier lineage of the same movie."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from motiwlib.arrays import Floats
from motiwlib.embryo.link.candidates import Candidates
from motiwlib.embryo.link.forest import Forest
from motiwlib.embryo.link.mitosis import division_costs
from motiwlib.embryo.link.motion import Motion, surprise
from motiwlib.embryo.link.polar_bodies import SAME_SIZE, polar_bodies
from motiwlib.tracks import Rows

# Costs are in natural logarithms, so one unit makes an event 2.7 times less likely.
# For a nucleus exactly where one was expected, by dimensions: in a projection, nuclei meet by chance.
LINK_REWARD = {2: 3.0, 3: 4.5}
DIVISION = 3.0
END = 22.0
START = 24.0  # no cell enters an embryo
HIDDEN_AT_EDGE = 6.0  # for each frame that a track misses at either end of the movie
USUAL_MISSES = 0.002  # per nucleus and frame, where the movie has few links to judge by
USUAL_STRAYS = {2: 0.02, 3: 0.001}  # the share of real nuclei that are left without links
STILL_HIDDEN = 0.7  # for each missed frame after the first
MIDPOINT_SPREAD = 1.5  # the daughters' midpoint strays this much further than a moving nucleus
LIKENESS_WEIGHT = 0.4
SISTER_LIKENESS_WEIGHT = 0.7
PARTING_WEIGHT = 0.5


class _Pairs(NamedTuple):
    """What is usual within one kind of pair."""

    differences: dict[str, float]  # in size and in brightness
    parting: float  # how much further apart they lie in the next frame, in spacings
    parting_variance: float


class Costs:
    def __init__(self, nuclei: Candidates, forest: Forest) -> None:
        self.nuclei, self.forest = nuclei, forest
        self.motion = Motion.fit(nuclei, forest)
        self.polar = polar_bodies(nuclei, forest)
        self.as_mother, self.as_daughter = (cost + 12 * self.polar for cost in division_costs(nuclei, forest))

        # Newborn sisters lie half a spacing apart among 4 cells, and a whole one among 350.
        mothers = np.flatnonzero(forest.divides)
        sisters, when = forest.children[:, mothers], nuclei.time[mothers]
        apart = np.log(nuclei.distance(*sisters) / nuclei.spacing[when] + 1e-9)
        usual = nuclei.trend(mothers, np.clip(apart, -1.2, 0.6), np.log(0.7), 2, width=6)
        self.sister_distance = np.exp(usual) * nuclei.spacing
        self.sister_spread = nuclei.trend(mothers, np.minimum(np.abs(apart - usual[when]), 1), 0.35, 3, width=10)

        # Misses are expected as often as the last lineage had gaps, and wherever the detector is unsure.
        linked = np.flatnonzero(forest.parent >= 0)
        gaps = nuclei.time[linked] - nuclei.time[forest.parent[linked]] > 1
        unsure = 0.1 * expit(-nuclei.score[linked])
        self.miss = -np.log(nuclei.trend(linked, gaps + unsure, USUAL_MISSES, 20, width=5) + 1e-4)

        sample = np.arange(0, len(nuclei), 1 + len(nuclei) // 4000)
        moved, near = sample[forest.before[sample] != sample], sample[nuclei.neighbours[1, sample] >= 0]
        self._same = self._usual(forest.before[moved], moved)
        self._sisters = self._usual(*sisters)
        self._strangers = self._usual(near, nuclei.neighbours[1, near])

    def ends(self) -> tuple[Floats, Floats]:
        """For a track that ends at each candidate, and one that starts there."""
        time = self.nuclei.time
        # A late start pays for one frame more, or a division in the very first frame would pass for a newcomer.
        return (
            np.minimum(np.where(self.polar, END / 3, END), HIDDEN_AT_EDGE * (time[-1] - time)),
            np.minimum(np.where(self.polar, START / 3, START), HIDDEN_AT_EDGE * (time + (time > 0))),
        )

    def falsehood(self) -> Floats:
        """For each candidate being no nucleus."""
        nuclei, parent, score = self.nuclei, self.forest.parent, self.nuclei.score
        # The detector's odds include being a little off centre. That a clear nucleus is none is far rarer.
        cost = score + np.maximum(score - 3, 0)
        # Yet no detector is trusted more than it deserves: a clear spot with no link to the frame before or
        # after is a stray, unless it is only a second sighting of its neighbour.
        follows = (parent >= 0) & (nuclei.time[parent] == nuclei.time - 1)
        stray = ~follows & (np.bincount(parent[follows], minlength=len(nuclei)) == 0) & (nuclei.n_times > 2)
        close = nuclei.neighbour_distances[0] < 0.6 * nuclei.spacing[nuclei.time]
        stray &= ~(close & (score[nuclei.neighbours[0]] > score))
        clear = np.flatnonzero(score > 2)
        rate = nuclei.trend(clear, stray[clear], stray[clear].sum() / (len(clear) + 200), 200, width=5)
        return -np.log(np.exp(-cost) + np.clip(3 * (rate - USUAL_STRAYS[nuclei.ndim]), 0, 0.25)[nuclei.time])

    def moves(self, source: Rows, target: Rows) -> Floats:
        frames = self.nuclei.time[target] - self.nuclei.time[source]
        cost = self.motion.cost(source, self.motion.steady.take(target, axis=1), frames) + self._missed(source, frames)
        cost += LIKENESS_WEIGHT * self._unlikeness(source, target, self._same) / np.sqrt(frames)
        if self.polar.any():
            size = self.nuclei.looks["radius"]
            cost += 6 * (size[target] > np.where(self.polar, size[self.forest.first] + SAME_SIZE, np.inf)[source])
        return cost - LINK_REWARD[self.nuclei.ndim]

    def divisions(self, mother: Rows, daughters: Rows) -> Floats:
        time = self.nuclei.time[mother]
        frames = self.nuclei.time[daughters] - time
        middle = self.motion.steady.take(daughters, axis=1).mean(axis=1)
        cost = self.motion.cost(mother, middle, MIDPOINT_SPREAD**2 * frames.mean(axis=0))
        apart = np.log(self.nuclei.distance(*daughters) / self.sister_distance[time] + 1e-9)
        # Sisters that lie further apart have more directions to choose from, each the less likely.
        cost += surprise((apart / self.sister_spread[time]) ** 2, 1) + 2 * np.maximum(apart, -0.5)
        cost += SISTER_LIKENESS_WEIGHT * self._unlikeness(daughters[0], daughters[1], self._sisters)
        # Sisters go on parting, and strangers do not.
        sisters, strangers = self._sisters, self._strangers
        slope = 2 * (sisters.parting - strangers.parting) / (sisters.parting_variance + strangers.parting_variance)
        parting = slope * (self._parting(*daughters) - (sisters.parting + strangers.parting) / 2)
        cost -= PARTING_WEIGHT * np.clip(parting, -2, 2)
        cost += self.as_mother[mother] + (self.as_daughter[daughters] / frames).sum(axis=0)
        return cost + self._missed(mother, frames.max(axis=0)) + DIVISION

    def _missed(self, source: Rows, frames: Rows) -> Floats:
        """A nucleus that is hidden once tends to stay hidden."""
        return (frames > 1) * (self.miss[self.nuclei.time[source]] + STILL_HIDDEN * (frames - 2))

    def _parting(self, first: Rows, second: Rows) -> Floats:
        nuclei, after = self.nuclei, self.forest.after
        growth = nuclei.distance(after[first], after[second]) - nuclei.distance(first, second)
        return growth / nuclei.spacing[nuclei.time[first]] * ((after[first] != first) & (after[second] != second))

    def _usual(self, first: Rows, second: Rows) -> _Pairs:
        """Each mean counts five made-up pairs as well, for movies that have few."""
        count, parting = len(first) + 5, np.clip(self._parting(first, second), -0.4, 0.4)
        differences = {
            name: max(0.04, (np.abs(look[first] - look[second]).sum() + 1) / count)
            for name, look in self.nuclei.looks.items()
            if name != "condensed"
        }
        mean = parting.sum() / count
        return _Pairs(differences, mean, (((parting - mean) ** 2).sum() + 0.1) / count)

    def _unlikeness(self, first: Rows, second: Rows, usual: _Pairs) -> Floats:
        """How much better the pairs' looks fit two strangers than the `usual` pairs."""
        cost = np.zeros(len(first))
        for name, spread in usual.differences.items():
            look, wider = self.nuclei.looks[name], max(self._strangers.differences[name], 1.3 * spread)
            squared = (look[first] - look[second]) ** 2
            cost += surprise(squared / spread**2, 1) - surprise(squared / wider**2, 1)
        return cost
