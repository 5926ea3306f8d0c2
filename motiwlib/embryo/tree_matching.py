"""The cheapest way to lay the wild-type tree over a traced one, by dynamic programming.

Every piece of a track takes a cell of the summary, or none. A piece pays for being in the wrong place or
alive at the wrong time, and a division for its time and axis. Normally a piece continues its predecessor's
cell and two daughters take that cell's daughters. Anything else is a tracing error, which has a price.
Costs are negative log-likelihoods with heavy tails, so that a mutant's cells keep their names.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from motiwlib.compute import fast_kernel
from motiwlib.embryo.alignment import STEP, Clock, first_places, steps_of
from motiwlib.embryo.wild_type import AXIS_COLUMNS, Floats, WildType
from motiwlib.tracks import Rows, Tracks

Costs = NDArray[np.float32]

PLACE_WEIGHT = 0.5  # successive positions of one cell are far from independent
PLACE_SD = 1.3  # times the summary's, which is of whole lives
NO_CELL = 7.0  # the cost per step of staying unnamed, before weighting
_HORIZON = 70.0  # standard minutes: no cell is sought this far outside its usual life


@dataclass(frozen=True)
class Pieces:
    """Tracks cut at every step of time, in order of their first frame."""

    of_spot: Rows
    step: Rows
    frames: Floats  # (n, 3): first, mean and last
    share: Floats  # how much of its step the piece lasts
    points: Floats
    successors: Rows  # (n, 2), -1 for none
    axis: Floats  # from the second successor to the first

    @classmethod
    def of(cls, tracks: Tracks, points: Floats, clock: Clock, last_minute: float) -> Self:
        """Spots after `last_minute` belong to no piece."""
        frame, track = tracks.spots["frame"].to_numpy(), tracks.spots["track_id"].to_numpy()
        step, used = steps_of(clock(frame)), clock(frame) <= last_minute
        begins = np.append(True, (np.diff(track) != 0) | (np.diff(step) != 0)) & used
        first = np.flatnonzero(begins)
        order = np.argsort(frame[first], kind="stable")
        piece = np.where(used, np.argsort(order)[np.cumsum(begins) - 1], -1)
        first, size = first[order], np.bincount(piece[used])
        means = [np.bincount(piece[used], values[used]) / size for values in (frame, *points.T)]

        source, target = tracks.link_rows()
        source, target = (rows[(piece[source] != piece[target]) & used[target]] for rows in (source, target))
        # A merge keeps one mother and a three-way split two daughters.
        target, kept = np.unique(target, return_index=True)
        mothers, successors = piece[source[kept]], np.full((len(first), 2), -1)
        successors[mothers, 0] = piece[target]
        others = successors[mothers, 0] != piece[target]
        successors[mothers[others], 1] = piece[target[others]]
        young = first_places(tracks, points, clock.minutes_per_frame)[track[first]]
        return cls(
            piece,
            step[first],
            np.column_stack([frame[first], means[0], frame[first + size - 1]]).astype(np.float64),
            np.minimum(1, size * clock.minutes_per_frame / STEP),
            np.column_stack(means[1:]),
            successors,
            young[successors[:, 0]] - young[successors[:, 1]],
        )


class Matcher:
    """Holds what the kernels need of the summary. The cell after the last stands for "none"."""

    def __init__(self, summary: WildType) -> None:
        self.summary = summary
        self.none = len(summary.names)
        self.time_sd = np.nan_to_num(summary.column("end_sd"), nan=4.0) + 1
        self.place_sd = summary.column("place_sd") * PLACE_SD
        self.axes = np.nan_to_num(summary.column(*AXIS_COLUMNS, "axis_sd"))

    def costs(self, pieces: Pieces, points: Floats, minutes: Floats, vagueness: float) -> Costs:
        """Of each piece as each cell. `vagueness` loosens every spread while the alignment is rough."""
        costs = np.empty((len(points), self.none + 1), np.float32)
        place_sd, time_sd = np.hypot(self.place_sd, 2.5 * vagueness), self.time_sd * (1 + 4 * vagueness)
        summary = self.summary
        _piece_costs(costs, points, minutes, summary.lives, summary.daughters, summary.knots, place_sd, time_sd)
        costs[:, -1] = NO_CELL
        costs *= (PLACE_WEIGHT * pieces.share[:, None]).astype(np.float32)
        return costs

    def match(
        self, pieces: Pieces, costs: Costs, axis: Floats, ends: Floats, blur: float, wrong_link: float
    ) -> tuple[Rows, float]:
        """The cell of each piece, and the total cost. Pieces end at `ends` minutes, give or take `blur`."""
        timing = np.column_stack([self.summary.lives[:, 1], np.hypot(self.time_sd, blur)])
        cells, daughters = np.full(len(costs), -1), self.summary.daughters
        total = _match(cells, costs.copy(), pieces.successors, axis, ends, daughters, self.axes, timing, wrong_link)
        return cells, total


@fast_kernel
def _piece_costs(
    costs: Costs,
    points: Floats,
    minutes: Floats,
    lives: Floats,
    daughters: Rows,
    knots: Floats,
    place_sd: Floats,
    time_sd: Floats,
) -> None:
    for piece in range(len(points)):
        for cell in range(len(lives)):
            overdue = minutes[piece] - lives[cell, 1] if daughters[cell, 0] >= 0 else 0.0
            outside = max(lives[cell, 0] - minutes[piece], overdue, 0.0)
            if outside > _HORIZON:
                costs[piece, cell] = np.inf
                continue
            phase = (minutes[piece] - lives[cell, 0]) / (lives[cell, 1] - lives[cell, 0])
            along = (min(max(phase, 0.0), 1.0) - 0.5) / 0.4
            squared = 0.0
            for axis in range(3):
                middle = knots[cell, 1, axis]
                place = middle + abs(along) * (knots[cell, 0 if along < 0 else 2, axis] - middle)
                squared += (points[piece, axis] - place) ** 2
            late = 3 * np.log(1 + (0.5 * outside / time_sd[cell]) ** 2) if outside > 0 else 0.0
            costs[piece, cell] = 3.5 * np.log(1 + squared / (4 * place_sd[cell] ** 2)) + late


@fast_kernel
def _match(
    cells: Rows,
    value: Costs,
    successors: Rows,
    axis: Floats,
    ends: Floats,
    daughters: Rows,
    usual_axes: Floats,
    timing: Floats,
    wrong_link: float,
) -> float:
    """On return `value[piece, cell]` is the least cost of the piece and all after it, were it that cell."""
    missed_division = false_division = wrong_link / 2
    n_pieces, none = len(value), value.shape[1] - 1
    best = np.zeros(n_pieces, np.int64)
    becomes = np.empty(value.shape, np.int16)  # what a piece is, given what its predecessor is
    for piece in range(n_pieces - 1, -1, -1):
        one, two = successors[piece, 0], successors[piece, 1]
        for cell in range(none + 1):
            if one < 0 or value[piece, cell] == np.inf:
                continue
            first = daughters[cell, 0] if cell < none else -1
            second = daughters[cell, 1] if cell < none else -1
            least = np.inf
            # One successor carries the cell on. If there is another, it is a stranger.
            for side in range(2 if two >= 0 else 1):
                after, stranger = successors[piece, side], successors[piece, 1 - side]
                extra = false_division + value[stranger, best[stranger]] if two >= 0 else 0.0
                for other, price in (
                    (cell, 0.0),
                    (first, missed_division),
                    (second, missed_division),
                    (best[after], wrong_link),
                ):
                    if other >= 0 and value[after, other] + price + extra < least:
                        least, becomes[after, cell] = value[after, other] + price + extra, other
                        if two >= 0:
                            becomes[stranger, cell] = best[stranger]
            # Or the successors are the cell's daughters, either way round.
            for side in range(2 if two >= 0 and cell < none else 0):
                a, b = successors[piece, side], successors[piece, 1 - side]
                late = (ends[piece] - timing[cell, 0]) / timing[cell, 1]
                if first < 0:
                    # The division lies beyond the summary: both daughters stay this cell for now.
                    cell_a, cell_b, cost = cell, cell, 2 + 2 * np.log(1 + min(late, 0.0) ** 2 / 3)
                else:
                    squared = 0.0
                    for k in range(3):
                        squared += ((1 - 2 * side) * axis[piece, k] - usual_axes[cell, k]) ** 2
                    cell_a, cell_b, cost = first, second, min(10.0, 4 * np.log(1 + late**2 / 3))
                    cost += 4.5 * np.log(1 + squared / (6 * usual_axes[cell, 3] ** 2)) - 2
                if value[a, best[a]] + wrong_link < value[a, cell_a]:
                    cell_a, cost = best[a], cost + wrong_link
                if value[b, best[b]] + wrong_link < value[b, cell_b]:
                    cell_b, cost = best[b], cost + wrong_link
                cost += value[a, cell_a] + value[b, cell_b]
                if cost < least:
                    least, becomes[a, cell], becomes[b, cell] = cost, cell_a, cell_b
            value[piece, cell] += least
        for cell in range(none + 1):
            if value[piece, cell] < value[piece, best[piece]]:
                best[piece] = cell
    total = 0.0
    for piece in range(n_pieces):
        if cells[piece] < 0:
            cells[piece] = best[piece]
            total += value[piece, best[piece]]
        for side in range(2):
            after = successors[piece, side]
            if after >= 0:
                cells[after] = becomes[after, cells[piece]]
    return total
