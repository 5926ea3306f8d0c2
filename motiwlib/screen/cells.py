"""Hits and an ontology from cells as users have them: a table, its file, or tracks, perhaps with a layout."""

import os
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import pandas as pd

from motiwlib.errors import MotiwError
from motiwlib.io.feature_table import read_features
from motiwlib.io.layout import read_layout
from motiwlib.io.tables.columns import Columns
from motiwlib.motility.features import track_features
from motiwlib.screen.matching import cells_with_layout, expected_wells, tracks_with_layout
from motiwlib.stats.hits import Hits, check_settings, judge_wells
from motiwlib.stats.ontology import Ontology, cluster_cells
from motiwlib.stats.summaries import summarize_wells
from motiwlib.storage import PathLike
from motiwlib.tracks import Tracks

Cells: TypeAlias = pd.DataFrame | Tracks | PathLike
Layout: TypeAlias = pd.DataFrame | PathLike | None

_ONE_TABLE = (pd.DataFrame, Tracks, str, os.PathLike)


def call_hits(
    cells: Cells | Iterable[Cells],
    control: str | Sequence[str] | None = None,
    *,
    layout: Layout = None,
    columns: Columns = None,
    method: str = "default",
    features: Sequence[str] | None = None,
    fdr: float = 0.05,
    seed: int = 0,
) -> Hits:
    """Compare every condition with the negative controls of its own plates.

    `cells` has one row per cell, with `condition`, numeric columns and, where known, `plate`, `well`, `dose`,
    `gene`, `role` and `n_points`. It may be a file or `Tracks`, and a large screen may come as a stream of tables
    of whole plates. `columns` maps our names to the table's. `layout` gives each well's or file's condition, and
    its wells that have no cell are listed in the results too. `control` is not needed where there are roles.

    The default method takes wells as the unit and plates as blocks, and holds the false discovery rate `fdr`.
    `method="paper"` reproduces the paper's procedure, with `seed` choosing its control splits.
    """
    check_settings(method, fdr)
    wells = None if layout is None else read_layout(layout, columns=columns, missing_ok=True)
    parts = cells if isinstance(cells, Iterable) and not isinstance(cells, _ONE_TABLE) else [cells]
    tables = (cell_table(part, wells, columns) for part in parts if not (isinstance(part, pd.DataFrame) and part.empty))
    summaries = summarize_wells(tables, control, features=features, paper=method == "paper", seed=seed)
    found = pd.concat([summaries.wells, summaries.left_out])
    return judge_wells(summaries, method, fdr, None if wells is None else expected_wells(found, wells))


def fit_ontology(
    cells: Cells,
    hits: Hits | None = None,
    *,
    layout: Layout = None,
    columns: Columns = None,
    k: int | None = None,
    max_k: int = 15,
    starts: int = 10,
    features: Sequence[str] | None = None,
    seed: int = 0,
) -> Ontology:
    """Cluster the trajectories of the hit wells, or all of them if there are no `hits`.

    `cells`, `layout` and `columns` are those of `call_hits`. The features are transformed, adjusted for track
    length, and reduced to the whitened components that hold 95% of the variance. Unless `k` is given, it is the
    one with the best mean silhouette of those that set a cluster apart by a valley, provided that silhouette
    clearly beats a normal cloud's.
    """
    if not isinstance(hits, Hits | None):
        raise MotiwError(f"hits is {type(hits).__name__}, not the result of call_hits. To fix the clusters, write k=5.")
    wells = None if layout is None else read_layout(layout, columns=columns, missing_ok=True)
    table = cell_table(cells, wells, columns)
    return cluster_cells(table, hits, k=k, max_k=max_k, starts=starts, features=features, seed=seed)


def cell_table(cells: object, layout: pd.DataFrame | None, columns: Columns) -> pd.DataFrame:
    """One row per cell, with MotIW's names and spellings for the keys."""
    if not isinstance(cells, _ONE_TABLE):
        raise MotiwError(f"The cells are {type(cells).__name__}. Give a DataFrame with a row per cell, or Tracks.")
    if isinstance(cells, Tracks):
        return track_features(cells if layout is None else tracks_with_layout(cells, layout))
    table = read_features(cells, columns=columns, missing_ok=layout is not None)
    return table if layout is None else cells_with_layout(table, layout)
