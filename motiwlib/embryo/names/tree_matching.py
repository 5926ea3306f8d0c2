"""The cheapest way to lay the wild-type tree over a traced one, by dynamic programming.

Every piece of a track takes a cell of the summary, or none. A piece pays for being in the wrong place or
alive at the wrong time, and a division for its time and axis. Normally a piece continues its predecessor's
cell and two daughters take that cell's daughters. Anything else is a tracing error, which has a price.
Costs are negative log-likelihoods with heavy tails, so that a mutant's cells keep their names.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from motiwlib.arrays import Floats, follow_pointers
from motiwlib.compute import fast_kernel
from motiwlib.embryo.names.alignment import STEP, Clock, first_places, steps_of
from motiwlib.embryo.wild_type import AXIS_COLUMNS, WildType
from motiwlib.tracks import Rows, Tracks

Float32 = NDArray[np.float32]

PLACE_WEIGHT = 0.5  # successive positions of one cell are far from independent
PLACE_SD = 1.3  # times the summary's, which is of whole lives
NO_CELL = 7.0  # the cost per step of staying unnamed, before weighting
RIVAL_PRICE = 2.0  # per step and round, for a cell that another piece has a better claim to
HORIZON = 70.0  # standard minutes: no cell is sought this far outside its usual life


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

    @cached_property
    def strand(self) -> Rows:
        """A number shared by each piece and its first successor."""
        ends = follow_pointers(np.where(self.successors[:, 0] < 0, np.arange(len(self.step)), self.successors[:, 0]))
        return np.unique(ends, return_inverse=True)[1]


class Evidence(NamedTuple):
    """The pieces in the wild type's frame, and how far to trust them."""

    points: Floats
    axis: Floats
    minutes: Floats  # (n, 2): the middle of each piece, and its end
    blur: float  # how far off an end may be, in minutes
    vagueness: float  # loosens every spread while the alignment is rough
    head_start: float  # how many minutes ahead of the wild type a cell may be
    wrong_link: float  # the price of one
    outbid: Rows  # (n, any): cells that cost a piece `RIVAL_PRICE` more, padded with -1


class Match(NamedTuple):
    cells: Rows  # of each piece; -1 for none
    costs: Float32  # of each piece, for its place and time
    total: float


class Matcher:
    """Holds what the kernels need of the summary."""

    def __init__(self, summary: WildType) -> None:
        self.summary = summary
        birth, end = summary.lives.T
        early, middle, late = summary.knots.transpose(1, 2, 0)
        self._time_sd = np.nan_to_num(summary.column("end_sd"), nan=4.0) + 1
        self._place_variance = (PLACE_SD * summary.column("place_sd")) ** 2
        overdue = np.where(summary.daughters[:, 0] < 0, np.inf, end)
        # Rows 3 and 4 say how sharply time and place are judged, which each match sets for itself.
        lives = [birth, overdue, 1 / (end - birth), birth, birth, *middle, *(early - middle), *(late - middle)]
        # Each mother with her daughters. Unsigned indices are faster, as they are not checked for wrapping.
        families = np.column_stack([np.arange(len(end)), summary.daughters])
        self._families = families[families[:, 1] >= 0].astype(np.uint16)
        self._lives = np.array(lives, np.float32)
        self._divisions = np.column_stack([end, self._time_sd, np.nan_to_num(summary.column(*AXIS_COLUMNS, "axis_sd"))])

    def match(self, pieces: Pieces, seen: Evidence) -> Match:
        lives, usual_divisions = self._lives.copy(), self._divisions.copy()
        lives[3] = 0.5 / (self._time_sd * (1 + 4 * seen.vagueness))
        lives[4] = 0.25 / (self._place_variance + (2.5 * seen.vagueness) ** 2)
        usual_divisions[:, 1] = np.sqrt(self._time_sd**2 + seen.blur**2)
        places = np.column_stack([seen.points, seen.minutes[:, 0], PLACE_WEIGHT * pieces.share]).astype(np.float32)
        divisions = np.column_stack([seen.minutes[:, 1], seen.axis])

        # Cells are in order of birth, so those that are born too late come last, and are left out.
        count = max(1, lives[0].searchsorted(seen.minutes.max() + seen.head_start))
        value = np.zeros((pieces.strand.max() + 1, count + 1), np.float32)
        becomes = np.empty((len(places), count + 1), np.int16)
        cells, costs = np.full(len(places), -1), np.zeros(len(places), np.float32)
        traced = (pieces.successors, pieces.strand, seen.outbid, places, divisions)
        usual = (
            self.summary.daughters,
            self._families[self._families[:, 1:].max(axis=1) < count],
            lives,
            usual_divisions,
        )
        total = _match(cells, costs, value, becomes, *traced, *usual, np.float32(seen.wrong_link))
        return Match(np.where(cells < count, cells, -1), costs, total)


@fast_kernel
def _match(
    cells: Rows,
    costs: Float32,
    value: Float32,
    becomes: NDArray[np.int16],
    successors: Rows,
    strand: Rows,
    outbid: Rows,
    places: Float32,
    divisions: Floats,
    daughters: Rows,
    families: NDArray[np.uint16],
    usual: Float32,
    usual_divisions: Floats,
    wrong_link: np.float32,
) -> float:
    """Work back from the last piece, then read the cells off forwards. The last cell stands for none.

    `value[strand, cell]` is the least cost of the strand's current piece and all after it, were it that cell.
    `becomes[piece, cell]` is what a piece is, given that its predecessor is that cell.
    """
    none, wrong_division = value.shape[1] - 1, wrong_link / np.float32(2)
    best, least = np.empty(len(cells), np.int64), np.empty(len(cells), np.float32)
    split, halves = np.empty(none + 1, np.float32), np.empty((2, none + 1), np.int64)
    for piece in range(len(cells) - 1, -1, -1):
        own, one, two = value[strand[piece]], successors[piece, 0], successors[piece, 1]
        other = value[strand[two]]
        # Whatever this piece is, a successor may be the cell that suits it best, at the price of a wrong link.
        for side in range((one >= 0) + (two >= 0)):
            after = successors[piece, side]
            row, choice, cap, favourite = value[strand[after]], becomes[after], least[after] + wrong_link, best[after]
            for cell in range(none + 1):
                choice[cell] = favourite if cap < row[cell] else cell
                row[cell] = cap if cap < row[cell] else row[cell]
        # Two successors may be the cell's daughters, either way round. Past the summary, both stay that cell.
        for cell in range(none + 1 if two >= 0 else 0):
            split[cell] = np.inf
            for side in range(2 if cell < none and daughters[cell, 0] < none and daughters[cell, 1] < none else 0):
                a, b = daughters[cell, side], daughters[cell, 1 - side]
                late = (divisions[piece, 0] - usual_divisions[cell, 0]) / usual_divisions[cell, 1]
                if a < 0 and side:
                    break
                if a < 0:
                    a, b, cost = cell, cell, 2 + 2 * float(_log(1 + min(late, 0.0) ** 2 / 3))
                else:
                    squared = 0.0
                    for k in range(3):
                        squared += ((1 - 2 * side) * divisions[piece, 1 + k] - usual_divisions[cell, 2 + k]) ** 2
                    cost = min(10.0, 4 * float(_log(1 + late**2 / 3))) - 2
                    cost += 4.5 * float(_log(1 + squared / (6 * usual_divisions[cell, 5] ** 2)))
                if own[a] + other[b] + cost < split[cell]:
                    split[cell] = own[a] + other[b] + cost
                    halves[0, cell], halves[1, cell] = becomes[one, a], becomes[two, b]
        # A successor may be a daughter whose division was missed.
        for side in range((one >= 0) + (two >= 0)):
            row, choice = value[strand[successors[piece, side]]], becomes[successors[piece, side]]
            for family in range(len(families)):
                mother, first, second = families[family, 0], families[family, 1], families[family, 2]
                if min(row[first], row[second]) + wrong_division < row[mother]:
                    choice[mother] = first if row[first] <= row[second] else second
                    row[mother] = min(row[first], row[second]) + wrong_division
        # Or only one of two successors carries the cell on, and the other is a stranger.
        for cell in range(none + 1 if two >= 0 else 0):
            as_first, as_second = own[cell] + least[two], other[cell] + least[one]
            own[cell] = min(as_first, as_second) + wrong_division
            if split[cell] < own[cell]:
                own[cell], becomes[one, cell], becomes[two, cell] = split[cell], halves[0, cell], halves[1, cell]
            elif as_first <= as_second:
                becomes[two, cell] = best[two]
            else:
                becomes[one, cell] = best[one]
        _add_costs(own, places[piece], usual, np.int64(0), none)
        own[none] += NO_CELL * places[piece, 4]
        for rival in range(outbid.shape[1]):
            if 0 <= outbid[piece, rival] < none:
                own[outbid[piece, rival]] += RIVAL_PRICE * places[piece, 4] / PLACE_WEIGHT
        # The best cell is mostly the successor's, and counting better ones is far quicker than a search.
        favourite = best[one] if one >= 0 else none
        lowest, better = own[favourite], np.int32(0)
        for cell in range(none + 1):
            better = np.int32(better + (own[cell] < lowest))
        for cell in range(none + 1 if better else 0):
            if own[cell] < lowest:
                lowest, favourite = own[cell], cell
        least[piece], best[piece] = lowest, favourite

    total = 0.0
    for piece in range(len(cells)):
        if cells[piece] < 0:
            cells[piece] = best[piece]
            total += least[piece]
        cell = cells[piece]
        split[cell] = 0
        _add_costs(split, places[piece], usual, cell, min(cell + 1, none))
        costs[piece] = split[cell]
        for side in range(2):
            if successors[piece, side] >= 0:
                cells[successors[piece, side]] = becomes[successors[piece, side], cell]
    return total


@fast_kernel
def _add_costs(value: Float32, place: Float32, usual: Float32, start: int | np.int64, stop: int) -> None:
    """What one piece pays as each of these cells, for its place and time. All is float32, so that it vectorises."""
    x, y, z, minute, weight = place[0], place[1], place[2], place[3], place[4]
    zero, half, one, reach = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2.5)
    for cell in range(np.uintp(start), np.uintp(stop)):
        age = minute - usual[0, cell]
        outside = max(-age, minute - usual[1, cell], zero)
        phase = min(max(age * usual[2, cell], zero), one) - half
        early, late = max(-phase, zero) * reach, max(phase, zero) * reach
        squared = (usual[5, cell] + early * usual[8, cell] + late * usual[11, cell] - x) ** 2
        squared += (usual[6, cell] + early * usual[9, cell] + late * usual[12, cell] - y) ** 2
        squared += (usual[7, cell] + early * usual[10, cell] + late * usual[13, cell] - z) ** 2
        cost = np.float32(3.5) * _log(one + squared * usual[4, cell])
        cost += np.float32(3) * _log(one + (outside * usual[3, cell]) ** 2)
        value[cell] += np.float32(np.inf) if outside > np.float32(HORIZON) else weight * cost


@fast_kernel
def _log(number: float) -> np.float32:
    """The natural logarithm to within 0.006, read from the bits of a float32. The exact one does not vectorise."""
    bits = np.float32(number).view(np.int32)
    fraction = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2.0**-23)
    whole = np.float32(np.int32((bits >> 23) - 127))
    return (whole + fraction * (np.float32(1.346) - np.float32(0.346) * fraction)) * np.float32(0.693147)
