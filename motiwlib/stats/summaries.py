"""Reduce the cells of each well to what the tests need, plate by plate, so that any screen fits in memory.

Each feature becomes normal scores of its ranks on the plate, which tames skew, outliers and ties, and is
adjusted for track length. A well is then its mean scores and its spread along the cells' principal axes.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from motiwlib.arrays import Floats, Integers
from motiwlib.compute import kernel, map_threads
from motiwlib.errors import MotiwError, listing
from motiwlib.stats.columns import choose_features, with_companions
from motiwlib.stats.lengths import LengthTrend, centre_wells, well_means
from motiwlib.stats.paper import fisher_statistics
from motiwlib.stats.plates import MIN_TRACKS, Plate, check_controls, split_plates

BALL_NUMBERS = ("ball_number_1", "ball_number_2")
MAX_AXES = 20
# Directions in which cells hardly vary are near-identities between features; whitening them adds only noise.
LEAST_VARIANCE = 0.05
CELLS_FOR_AXES = 20_000


@dataclass(frozen=True)
class WellSummaries:
    """What `call_hits` works from. The arrays have one row per row of `wells`, and one column per feature.

    `features` starts with the `tested` ones. `left_out` holds the wells that could not be used.
    """

    wells: pd.DataFrame
    left_out: pd.DataFrame
    controls: list[str]
    tested: list[str]
    features: list[str]
    raw_mean: Floats
    mean: Floats
    spread: Floats
    covariance: Floats
    axis_spread: Floats
    axis_spread_covariance: Floats
    log_length: Floats
    length_variance: Floats
    fisher: Floats
    null_fisher: Floats
    notes: tuple[str, ...]


def summarize_wells(
    cells: pd.DataFrame | Iterable[pd.DataFrame],
    control: str | Sequence[str] | None = None,
    *,
    features: Sequence[str] | None = None,
    paper: bool = False,
    seed: int = 0,
) -> WellSummaries:
    """Summarise one table of cells, or a stream of tables that each hold whole plates.

    With `paper`, the statistics of the paper's method are computed too; `seed` picks its control splits.
    """
    controls = control_names(control)
    tables = filter(len, [cells] if isinstance(cells, pd.DataFrame) else cells)
    if (head := next(tables, None)) is None:
        raise MotiwError("There are no tracks to compare. Check the input, or lower min_points.")
    tested = choose_features(head, features)
    names = with_companions(head, tested)
    all_wells = []

    def plates(tables: Iterable[pd.DataFrame]) -> Iterator[Plate]:
        for table in tables:
            wells, usable = split_plates(table, names, controls)
            all_wells.append(wells)
            yield from usable

    stream = plates(chain([head], tables))
    first = list(map_threads(_ScoredPlate, _first_plates(stream)))
    axes = (
        whitening(np.sum([plate.scatter for plate in first], axis=0)[: len(tested), : len(tested)]) if first else None
    )

    def summarize(plate: Plate | _ScoredPlate) -> dict[str, Any]:
        scored = _ScoredPlate(plate) if isinstance(plate, Plate) else plate
        fisher, null = fisher_statistics(scored.plate, len(tested), seed) if paper else (np.empty(0), np.empty(0))
        return {**scored.summary(axes), "fisher": fisher, "null_fisher": null}

    parts = [*map_threads(summarize, first), *map_threads(summarize, stream)]
    wells = pd.concat(all_wells, ignore_index=True)
    notes = _check_design(wells, controls, head.columns)
    used = wells["left_out"] == ""
    freedom = wells["n_tracks"][used].sum() - used.sum()
    pooled = {key: sum(part.pop(key) for part in parts) / freedom for key in ("covariance", "axis_spread_covariance")}
    if not np.trace(pooled["covariance"]) > 0:
        raise MotiwError(f"The cells of a well never differ in {listing(tested)}. Give one row per cell.")
    stacked = {key: np.concatenate([part[key] for part in parts], dtype=np.float64) for key in parts[0]}
    return WellSummaries(
        wells[used].reset_index(drop=True), wells[~used], controls, tested, names, notes=notes, **pooled, **stacked
    )


def control_names(control: str | Sequence[str] | None) -> list[str]:
    names = [] if control is None else [control] if np.isscalar(control) else control
    return [f"{name:.15g}" if isinstance(name, float) else str(name) for name in names]


def whitening(covariance: Floats) -> Floats:
    """Columns that turn values with this covariance into their leading principal axes, of variance 1."""
    variances, axes = np.linalg.eigh(covariance)
    kept = np.flatnonzero(variances > LEAST_VARIANCE * variances.mean())[::-1][:MAX_AXES]
    return axes[:, kept] / np.sqrt(variances[kept])


def _first_plates(stream: Iterator[Plate]) -> Iterator[Plate]:
    """Enough plates to learn the principal axes from."""
    cells = 0
    while cells < CELLS_FOR_AXES and (plate := next(stream, None)):
        cells += plate.starts[-1]
        yield plate


class _ScoredPlate:
    def __init__(self, plate: Plate) -> None:
        self.plate = plate
        n_cells = plate.starts[-1]
        quantiles = ndtri(np.arange(1, 2 * n_cells) / (2 * n_cells)).astype(np.float32)
        self.scores = np.empty(plate.values.shape, np.float32)
        for name, values, order, scores in zip(plate.features, plate.values, plate.order, self.scores, strict=True):
            if name in BALL_NUMBERS and plate.n_points is not None:
                # Ranks of a small count over sqrt(T) would tell 40 points from 41. Ranks of the count do not.
                values = np.round(values * np.sqrt(plate.n_points), 1)
                order = np.argsort(values)
            _normal_scores(values, order, quantiles, scores)
        self.lengths = np.ones(n_cells) if plate.n_points is None else plate.n_points
        self.trend = LengthTrend(self.lengths, plate.starts)
        # Wells are adjusted to the track length of the plate's controls.
        self.offsets = self.trend.of_wells - self.trend.of_wells[:, plate.is_control].mean(1, keepdims=True)
        self.mean = self._adjust(self.scores)
        self.scatter = (self.scores @ self.scores.T).astype(np.float64)

    def _adjust(self, rows: Floats) -> Floats:
        """Return the length-adjusted well means, and leave in `rows` each cell's departure from its well's."""
        means = centre_wells(rows, self.plate.starts)
        slopes = self.trend.slopes(rows)
        rows -= slopes @ self.trend.within
        return (means - slopes @ self.offsets).T

    def summary(self, axes: Any) -> dict[str, Floats]:
        starts, sizes = self.plate.starts, np.diff(self.plate.starts)
        # A cell lies closer to its own well's mean the smaller the well is.
        unbias = np.sqrt(sizes / (sizes - 1))[:, None]
        along_axes = np.abs(axes.T.astype(np.float32) @ self.scores[: len(axes)])
        along_axes *= np.repeat(unbias.ravel().astype(np.float32), sizes)
        axis_spread = self._adjust(along_axes)
        return {
            "raw_mean": well_means(self.plate.values, starts).T,
            "mean": self.mean,
            "spread": well_means(np.abs(self.scores), starts).T * unbias,
            "covariance": self.scatter,
            "axis_spread": axis_spread,
            "axis_spread_covariance": (along_axes @ along_axes.T).astype(np.float64),
            "log_length": well_means(np.log(self.lengths), starts),
            "length_variance": np.sum(self.offsets * (self.trend.covariance @ self.offsets), axis=0),
        }


@kernel
def _normal_scores(values: Floats, order: Integers, quantiles: Floats, scores: Floats) -> None:
    """Tied values share the score of their middle rank."""
    start = 0
    while start < len(order):
        stop = start + 1
        while stop < len(order) and values[order[stop]] == values[order[start]]:
            stop += 1
        for rank in range(start, stop):
            scores[order[rank]] = quantiles[start + stop - 1]
        start = stop


def _check_design(wells: pd.DataFrame, controls: Sequence[str], columns: pd.Index) -> tuple[str, ...]:
    """Stop if the wells cannot be analysed; otherwise say what the reader must know about them."""
    check_controls(wells, controls)
    if wells.duplicated(["plate", "well"]).any():
        raise MotiwError("A plate is spread over several tables. Give each table whole plates.")
    reason = wells["left_out"].to_numpy(str)
    orphans = wells["plate"][reason == "no control on the plate"].unique()
    # A few failed plates should not stop a large screen.
    if len(orphans) > 0.1 * wells["plate"].nunique():
        raise MotiwError(
            f"There is no control well with at least {MIN_TRACKS} tracks on plate {listing(orphans)}. Wells are "
            "compared only with controls of their own plate. Add its controls, or leave the plate out."
        )
    if not ((reason == "") & (wells["role"] != "negative")).any():
        raise MotiwError(
            f"No treated well has {MIN_TRACKS} tracks or more. Give one row per cell, and pool small movies by giving "
            "them the same well."
        )
    notes = []
    if "well" not in columns:
        unit = "movie" if "movie_id" in columns else "condition of a plate"
        notes.append(
            f"No wells were given, so each {unit} counts as one well. Fields of one dish are not independent: "
            "if that is what these are, trust only an effect that repeats from plate to plate."
        )
    if len(orphans):
        notes.append(f"Plate {listing(orphans)} was left out, because it has no usable control well.")
    if incomplete := wells["n_incomplete"].sum():
        notes.append(f"{incomplete:,} cells were left out, because a feature is missing or infinite.")
    return tuple(notes)
