"""Sulston names for a traced C. elegans embryo, whatever its orientation, pace and first stage."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from motiwlib.embryo.alignment import Alignment, Clock, egg_shape, first_places, roll, steadied, trust
from motiwlib.embryo.tree_matching import NO_CELL, PLACE_WEIGHT, Costs, Matcher, Pieces
from motiwlib.embryo.wild_type import LAST_MINUTE, Floats, WildType, wild_type
from motiwlib.tracks import Rows, Tracks

MAX_CELLS = 2_000  # in one frame; a hatching worm has 558
LEAST_DIVISIONS = 4
# A worm has at least these shares of nuclei near their usual places, and of wild-type divisions.
LEAST_AGREEMENT = 0.6
LEAST_EXPLAINED = 0.15
_SEARCH_MINUTES = 60.0
_ROUNDS = 8
_RIVAL_PRICE = 2.0  # per step and round, for a cell that another piece has a better claim to
_NEIGHBOURHOOD = 3.5  # µm


class _Unnameable(Exception):
    """Says why."""


@dataclass(frozen=True)
class _Fit:
    cells: Rows
    costs: Costs
    total: float
    points: Floats
    clock: Clock


def name_cells(tracks: Tracks, summary: WildType | None = None) -> Tracks:
    """Give each spot a `name`, which is empty where no cell of the wild type fits it.

    No name occurs twice in a frame. Past the 350-cell stage, daughters are named anterior and posterior.
    An embryo that cannot be named, such as a 2D one or another species, comes back unchanged with a note.
    """
    names, notes = np.full(len(tracks.spots), "", object), []
    matcher = Matcher(summary or wild_type())
    for movie, rows in tracks.spots.groupby("movie_id", observed=True).indices.items():
        embryo = tracks if len(tracks.movies) == 1 else tracks.select(tracks.spots["movie_id"] == movie)
        try:
            found = pd.Series(_names(embryo, matcher), embryo.spots["spot_id"])
            names[rows] = found[tracks.spots["spot_id"].iloc[rows]]
        except _Unnameable as reason:
            notes.append(f"The cells of {movie} were not named: {reason}.")
    if names.any():
        tracks = replace(tracks, spots=tracks.spots.assign(name=pd.array(names, "str")))
    return tracks.noting(*notes)


def _names(tracks: Tracks, matcher: Matcher) -> NDArray[np.object_]:
    frames = tracks.spots["frame"].to_numpy()
    if tracks.ndim != 3 or np.ptp(tracks.positions(), axis=0).min() == 0:
        raise _Unnameable("names follow from positions in 3D")
    if np.unique(frames, return_counts=True)[1].max() > MAX_CELLS:
        raise _Unnameable("there are far more of them than a C. elegans embryo has")
    clock = Clock.from_counts(frames, matcher.summary)
    if clock is None or tracks.counts()["divisions"] < LEAST_DIVISIONS or clock(frames.min()) < -100:
        raise _Unnameable(f"that takes at least {LEAST_DIVISIONS} divisions between the 2- and 350-cell stages")
    start, shape = max(float(clock(frames.min())), 0), egg_shape(clock(frames), matcher.summary)
    # In a round egg, or where z has another unit, the head need not lie on the longest axis.
    for long_axis in range(3):
        points = steadied(tracks, long_axis)
        pieces = Pieces.of(tracks, points, clock, LAST_MINUTE + 15)
        early = Pieces.of(tracks, points, clock, start + _SEARCH_MINUTES * (1 if start < 60 else 0.4))
        fit = _refined(pieces, _orientation(early, shape, clock, matcher), clock, matcher, _ROUNDS, final=True)
        divisions = max(1, (pieces.successors[:, 1] >= 0).sum())
        explained = len(_true_divisions(pieces, fit.cells, matcher)) / divisions
        # A few cells fit the wild type fairly well by chance.
        if explained >= LEAST_EXPLAINED and _agreement(pieces, fit, matcher) >= LEAST_AGREEMENT + 1 / divisions:
            return _spelled(tracks, points @ np.linalg.lstsq(pieces.points, fit.points)[0], pieces, fit, matcher)
    raise _Unnameable("their divisions and positions do not follow those of C. elegans")


def _orientation(pieces: Pieces, shape: Floats, clock: Clock, matcher: Matcher) -> Floats:
    """Try each end as the head, with every roll, plain and mirrored; then look closer at the best few."""
    flips = [np.diag([x, y, 1.0]) for x in (1, -1) for y in (1, -1)]
    turns = [flip @ turn @ shape for flip in flips for turn in roll(np.arange(12) * np.pi / 6)]
    turns.sort(key=lambda turn: _refined(pieces, turn, clock, matcher, 1).total)
    return min(turns[:5], key=lambda turn: _refined(pieces, turn, clock, matcher, 3).total)


def _refined(pieces: Pieces, turn: Floats, clock: Clock, matcher: Matcher, rounds: int, *, final: bool = False) -> _Fit:
    """Match the trees, and fit the embryo's clock and alignment to the match, in turn.

    The `final` fit also follows the embryo's own quirks, and settles which of two rivals keeps a cell.
    """
    rough_points, rough_axis = points, axis = pieces.points @ turn, pieces.axis @ turn
    wrong_link, lag = _price_of_error(0) if final else 15.0, np.zeros(len(points))
    outbid: list[tuple[Rows, Rows]] = []
    for done in range(rounds):
        costs = matcher.costs(pieces, points, clock(pieces.frames[:, 1]) - lag, vagueness=0.5**done)
        for rows, taken in outbid:
            costs[rows, taken] += _RIVAL_PRICE * pieces.share[rows]
        ends = clock(pieces.frames[:, 2] + 0.5) - lag
        cells, total = matcher.match(pieces, costs, axis, ends, clock.minutes_per_frame / 2, wrong_link)
        fit = _Fit(cells, costs[np.arange(len(cells)), cells], total, points, clock)
        named = cells < matcher.none
        if done == rounds - 1 or not named.any():
            break
        divided = _true_divisions(pieces, cells, matcher)
        if len(divided) >= 10:
            some = divided[:: 1 + len(divided) // 150]
            clock = Clock.fit(pieces.frames[some, 2] + 0.5, matcher.summary.lives[cells[some], 1]) or clock
        if final:
            wrong_link = _price_of_error(_flaws(pieces, cells, divided))
            lag = _lags(pieces, cells, divided, clock, matcher.summary)
        if final and done >= 2:
            losers = np.flatnonzero(_outbid(pieces, fit, matcher))
            outbid.append((losers, cells[losers]))
        expected = matcher.summary.places(np.where(named, cells, 0), clock(pieces.frames[:, 1]) - lag)
        weights = named * pieces.share * trust(points - expected)
        alignment = Alignment.fit(rough_points, expected, weights, pieces.step)
        points, axis = alignment.points(rough_points, pieces.step), alignment.vectors(rough_axis, pieces.step)
        if final:
            points = points + _local_shift(points, expected - points, weights, pieces.step)
    return fit


def _local_shift(points: Floats, offsets: Floats, weights: Floats, steps: Rows) -> Floats:
    """The offset that each piece's neighbours share: whole regions sit differently in each embryo."""
    shift = np.zeros_like(points)
    for rows in pd.Series(steps).groupby(steps).indices.values():
        near = np.exp(cdist(points[rows], points[rows], "sqeuclidean") / (-2 * _NEIGHBOURHOOD**2)) * weights[rows]
        np.fill_diagonal(near, 0)
        shift[rows] = near @ offsets[rows] / (near.sum(axis=1, keepdims=True) + 0.5)
    return shift


def _lags(pieces: Pieces, cells: Rows, divided: Rows, clock: Clock, summary: WildType) -> Floats:
    """How far behind the embryo's clock each piece's cell was born. A mutant's delays are inherited."""
    late = np.zeros(len(cells))
    late[pieces.successors[divided]] = (clock(pieces.frames[divided, 2] + 0.5) - summary.lives[cells[divided], 1])[
        :, None
    ]
    return late[_runs(pieces, cells)]


def _price_of_error(flaws: int) -> float:
    """Links outweigh positions in a tree that seems clean, and give way to them in one with many flaws."""
    return 7 + 63 / (1 + flaws / 6)


def _flaws(pieces: Pieces, cells: Rows, divided: Rows) -> int:
    """How many tracing errors the match assumes, counting tracks that start from nowhere."""
    after = pieces.successors
    changes = ((after >= 0) & (cells[after] != cells[:, None])).any(axis=1)
    orphans = ~np.isin(np.arange(len(cells)), after) & (pieces.step > 0)
    return int(changes.sum() - len(divided) + orphans.sum())


def _true_divisions(pieces: Pieces, cells: Rows, matcher: Matcher) -> Rows:
    """The pieces that divide into their cell's two daughters."""
    rows = np.flatnonzero((pieces.successors[:, 1] >= 0) & (cells < matcher.none))
    usual = np.sort(matcher.summary.daughters[cells[rows]], axis=1)
    return rows[(np.sort(cells[pieces.successors[rows]], axis=1) == usual).all(axis=1)]


def _agreement(pieces: Pieces, fit: _Fit, matcher: Matcher) -> float:
    """The share of the embryo that lies within about 3 µm of its cells' usual places."""
    named = fit.cells < matcher.none
    expected = matcher.summary.places(np.where(named, fit.cells, 0), fit.clock(pieces.frames[:, 1]))
    near = named & (np.linalg.norm(fit.points - expected, axis=1) < 3)
    return float(np.average(near, weights=pieces.share))


def _runs(pieces: Pieces, cells: Rows) -> Rows:
    """For each piece, the first of the linked pieces that have been its cell."""
    first = np.arange(len(cells))
    mother, side = np.nonzero(pieces.successors >= 0)
    after = pieces.successors[mother, side]
    same = cells[after] == cells[mother]
    first[after[same]] = mother[same]
    while not np.array_equal(further := first[first], first):
        first = further
    return first


def _outbid(pieces: Pieces, fit: _Fit, matcher: Matcher) -> NDArray[np.bool_]:
    """The pieces whose cell is held at the same time by a run of pieces with a better claim."""
    run = _runs(pieces, fit.cells)
    gain = np.bincount(run, NO_CELL * PLACE_WEIGHT * pieces.share - fit.costs, len(run))
    table = pd.DataFrame({"cell": fit.cells, "step": pieces.step, "run": run, "gain": gain[run]})
    table = table.assign(first=pieces.frames[:, 0], last=pieces.frames[:, 2])[fit.cells < matcher.none]
    table = table[table.duplicated(["cell", "step"], keep=False)].reset_index()
    pairs = table.merge(table, on=["cell", "step"], suffixes=("", "_rival"))
    together = (pairs["first"] <= pairs["last_rival"]) & (pairs["first_rival"] <= pairs["last"])
    margin = pairs["gain_rival"] - pairs["gain"]
    beaten = (margin > 0) | ((margin == 0) & (pairs["run_rival"] < pairs["run"]))
    return np.isin(np.arange(len(run)), pairs["index"][together & beaten])


def _spelled(tracks: Tracks, points: Floats, pieces: Pieces, fit: _Fit, matcher: Matcher) -> NDArray[np.object_]:
    """Each spot's name. Where the summary ends, names pass down the links and grow by `a` or `p`."""
    cells = np.where(_outbid(pieces, fit, matcher), matcher.none, fit.cells)
    cell = np.append(cells, -1)[pieces.of_spot]
    names = np.array([*matcher.summary.names, "", ""], object)[cell]
    frame, track = tracks.spots["frame"].to_numpy(), tracks.spots["track_id"].to_numpy()
    source, target = tracks.link_rows()
    along = first_places(tracks, points, fit.clock.minutes_per_frame)[track[target], 0]
    links = pd.DataFrame({"source": source, "target": target, "along": along, "frame": frame[target]})
    links = links[(cell[target] < 0) | (cell[target] == cell[source])].sort_values(["frame", "along"])
    sisters = links.groupby("source")["target"]
    letter = np.where(sisters.transform("size") > 1, np.where(sisters.cumcount() > 0, "p", "a"), "")
    for mother, row, added in zip(links["source"].tolist(), links["target"].tolist(), letter.tolist(), strict=True):
        names[row] = names[mother] and names[mother] + added
    names[pd.DataFrame({"frame": frame, "name": names}).duplicated().to_numpy()] = ""
    return names
