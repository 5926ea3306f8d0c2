"""Everything that may happen to each candidate, with its cost as minus a log likelihood ratio."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from motiwlib.embryo.forest import Candidates, Flags, Floats, Forest
from motiwlib.embryo.mitosis import division_costs
from motiwlib.embryo.motion import Motion, surprise
from motiwlib.embryo.polar_bodies import SAME_SIZE, polar_bodies
from motiwlib.tracks import Rows

# Costs are in natural logarithms, so one unit makes an event 2.7 times less likely.
# Some depend on the number of dimensions: in a projection, nuclei meet by chance and hide each other.
LINK_REWARD = {2: 3.0, 3: 4.5}  # for a nucleus exactly where one was expected
DIVISION = 3.0
END = 22.0
START = 24.0  # no cell enters an embryo
HIDDEN_AT_EDGE = 6.0  # for each frame that a track misses at either end of the movie
USUAL_MISSES = 0.002  # per nucleus and frame, where the movie has few links to judge by
STILL_HIDDEN = 0.7  # for each missed frame after the first
LONGEST_GAP = {2: 12, 3: 5}
MIDPOINT_SPREAD = 1.5  # the daughters' midpoint strays this much further than a moving nucleus
LIKENESS_WEIGHT = 0.4
SISTER_LIKENESS_WEIGHT = 0.7
# Dearer moves, gaps and divisions than these are not considered.
DEAREST_MOVE, DEAREST_GAP, DEAREST_DIVISION = 16.0, 22.0, 25.0


class Events(NamedTuple):
    """One row per event. A move has one target and a division two; a false candidate is its own target."""

    source: Rows
    targets: Rows
    cost: Floats

    @classmethod
    def of(cls, source: Rows, first: Rows, second: Rows | int, cost: Floats) -> Self:
        return cls(source, np.column_stack(np.broadcast_arrays(first, second)), cost)

    @classmethod
    def joined(cls, parts: list["Events"]) -> Self:
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def take(self, rows: Rows | Flags) -> "Events":
        return Events(self.source[rows], self.targets[rows], self.cost[rows])


@dataclass
class Costs:
    """The costs of events in one movie, fitted to an earlier lineage of it."""

    nuclei: Candidates
    forest: Forest

    def __post_init__(self) -> None:
        nuclei, forest = self.nuclei, self.forest
        self.motion = Motion.fit(nuclei, forest)
        self.expected = nuclei.position + self.motion.step
        self.polar = polar_bodies(nuclei, forest)
        self.as_mother, self.as_daughter = (cost + 12 * self.polar for cost in division_costs(nuclei, forest))

        # Newborn sisters lie half a spacing apart among 4 cells, and a whole one among 350.
        mothers = np.flatnonzero(forest.divides)
        sisters, when = forest.children[mothers].T, nuclei.time[mothers]
        apart = self._log_distance(*sisters) - np.log(nuclei.spacing)[when]
        usual = nuclei.trend(mothers, np.clip(apart, -1.2, 0.6), np.log(0.7), 2, width=6)
        self.sister_distance = usual + np.log(nuclei.spacing)
        self.sister_spread = nuclei.trend(mothers, np.minimum(np.abs(apart - usual[when]), 1), 0.35, 3, width=10)

        # Misses are expected as often as the last lineage had gaps, and wherever the detector is unsure.
        linked = np.flatnonzero(forest.parent >= 0)
        gaps = nuclei.time[linked] - nuclei.time[forest.parent[linked]] > 1
        unsure = 0.1 * expit(-nuclei.score[linked])
        self.miss = -np.log(nuclei.trend(linked, gaps + unsure, USUAL_MISSES, 20, width=5) + 1e-4)

        moved = np.flatnonzero(forest.before != np.arange(len(nuclei)))
        near = np.flatnonzero(nuclei.neighbours[:, 1] >= 0)
        self._same = self._differences(forest.before[moved], moved)
        self._sisters = self._differences(*sisters)
        self._strangers = self._differences(near, nuclei.neighbours[near, 1])

    def ends(self) -> tuple[Floats, Floats]:
        """The costs of a track ending at each candidate, and starting there."""
        time = self.nuclei.time
        return (
            np.minimum(np.where(self.polar, END / 3, END), HIDDEN_AT_EDGE * (time[-1] - time)),
            np.minimum(np.where(self.polar, START / 3, START), HIDDEN_AT_EDGE * time),
        )

    def events(self) -> Events:
        nuclei = self.nuclei
        everyone = np.arange(len(nuclei))
        near = self._near(everyone, everyone, 1, 7)
        moves = self._moves_to(everyone, near[:, :5])
        parts = [moves.take(moves.cost < DEAREST_MOVE)]
        # Gaps start and end only where the next frame leaves a doubt.
        loose_ends, loose_starts = self._unsettled(moves)
        for later in range(2, LONGEST_GAP[nuclei.ndim] + 2):
            gaps = self._moves_to(loose_ends, self._near(loose_ends, loose_starts, later, 3))
            parts.append(gaps.take(gaps.cost < DEAREST_GAP))
        # Both daughters are in the next frame, or one or both of them show a frame late.
        daughters = np.hstack([near, self._near(everyone, loose_starts, 2, 3)])
        first, second = np.triu_indices(daughters.shape[1], 1)
        offset = (nuclei.position[daughters] - self.expected[:, None]) / self.motion.spread[:, None]
        by_axis = np.where(daughters[..., None] >= 0, offset, 1e6).T.astype(np.float32, order="C")
        off_centre = sum((along[first] + along[second]) ** 2 for along in by_axis) / 4
        pair, source = np.nonzero(off_centre < np.where(second < near.shape[1], 7, 5)[:, None] ** 2)
        divisions = self.divisions(source, daughters[source, first[pair]], daughters[source, second[pair]])
        # The detector's odds include being a little off centre. That a clear nucleus is none is far rarer.
        false = Events.of(everyone, everyone, -1, nuclei.score + np.maximum(nuclei.score - 3, 0))
        return Events.joined([*parts, divisions.take(divisions.cost < DEAREST_DIVISION), false])

    def _moves_to(self, source: Rows, targets: Rows) -> Events:
        row, column = np.nonzero(targets >= 0)
        return self.moves(source[row], targets[row, column])

    def _unsettled(self, moves: Events) -> tuple[Rows, Rows]:
        """The sources and the targets that are in no cheap, unrivalled move between two sure nuclei."""
        count, sides = len(self.nuclei), (moves.source, moves.targets[:, 0])
        weight = np.exp(-moves.cost)
        rivals = sum(np.bincount(side, weight)[side] - weight for side in sides)
        settled = (moves.cost < 3) & (weight > 10 * rivals) & (self.nuclei.score[np.stack(sides)].min(axis=0) > 2)
        ends, starts = (np.flatnonzero(np.bincount(side[settled], minlength=count) == 0) for side in sides)
        return ends, starts

    def moves(self, source: Rows, target: Rows) -> Events:
        frames = self.nuclei.time[target] - self.nuclei.time[source]
        cost = self._offset_cost(source, self._undrifted(source, target), np.sqrt(frames))
        cost += self._missed(source, frames)
        cost += LIKENESS_WEIGHT * self._unlikeness(source, target, self._same) / np.sqrt(frames)
        if self.polar.any():
            size = self.nuclei.looks["radius"]
            cost += 6 * (self.polar[source] & (size[target] > size[self.forest.first[source]] + SAME_SIZE))
        return Events.of(source, target, -1, cost - LINK_REWARD[self.nuclei.ndim])

    def divisions(self, mother: Rows, first: Rows, second: Rows) -> Events:
        time = self.nuclei.time[mother]
        frames = self.nuclei.time[np.stack([first, second])] - time
        middle = (self._undrifted(mother, first) + self._undrifted(mother, second)) / 2
        cost = self._offset_cost(mother, middle, MIDPOINT_SPREAD * np.sqrt(frames.mean(axis=0)))
        apart = self._log_distance(first, second) - self.sister_distance[time]
        # Sisters that lie further apart have more directions to choose from, each the less likely.
        cost += surprise((apart / self.sister_spread[time]) ** 2, 1) + 2 * np.maximum(apart, -0.5)
        cost += SISTER_LIKENESS_WEIGHT * self._unlikeness(first, second, self._sisters) + self._missed(
            mother, frames
        ).sum(axis=0)
        cost += self.as_mother[mother] + (self.as_daughter[np.stack([first, second])] / frames).sum(axis=0)
        return Events.of(mother, first, second, cost + DIVISION)

    def _near(self, source: Rows, among: Rows, later: int, count: int) -> Rows:
        time, drift = self.nuclei.time[source], self.motion.drift
        onwards = drift.take(time + later, axis=0, mode="clip") - drift.take(time + 1, axis=0, mode="clip")
        return self.nuclei.nearest(self.expected[source] + onwards, time + later, among, count)

    def _undrifted(self, source: Rows, target: Rows) -> Floats:
        """The target's position, less what the whole embryo moved after the frame that follows the source."""
        time, drift = self.nuclei.time, self.motion.drift
        return self.nuclei.position[target] - drift[time[target]] + drift[time[source] + 1]

    def _offset_cost(self, source: Rows, place: Floats, widening: Floats) -> Floats:
        offset = (place - self.expected[source]) / self.motion.spread[source]
        dimensions = offset.shape[1]
        return surprise(np.einsum("na,na->n", offset, offset) / widening**2, dimensions) + dimensions * np.log(widening)

    def _missed(self, source: Rows, frames: Rows) -> Floats:
        """A nucleus that is hidden once tends to stay hidden."""
        return np.where(frames > 1, self.miss[self.nuclei.time[source]] + STILL_HIDDEN * (frames - 2), 0)

    def _log_distance(self, first: Rows, second: Rows) -> Floats:
        return np.log(np.linalg.norm(self.nuclei.position[first] - self.nuclei.position[second], axis=1) + 1e-9)

    def _differences(self, first: Rows, second: Rows) -> dict[str, float]:
        """The usual difference in size and in brightness within these pairs."""
        looks = {name: look for name, look in self.nuclei.looks.items() if name != "condensed"}
        return {
            name: max(0.04, (np.abs(look[first] - look[second]).sum() + 1) / (len(first) + 5))
            for name, look in looks.items()
        }

    def _unlikeness(self, first: Rows, second: Rows, usual: dict[str, float]) -> Floats:
        """How much better the pairs' looks fit two strangers than pairs that differ by `usual`."""
        cost = np.zeros(len(first))
        for name, spread in usual.items():
            squared = (self.nuclei.looks[name][first] - self.nuclei.looks[name][second]) ** 2
            wider = max(self._strangers[name], 1.3 * spread)
            cost += surprise(squared / spread**2, 1) - surprise(squared / wider**2, 1)
        return cost
