"""Hits and an ontology from cells as users have them: a table, its file, or tracks, perhaps with a layout."""

import os
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import pandas as pd

from motiwlib.errors import MotiwError
from motiwlib.hits.results import Hits, check_settings, judge_wells
from motiwlib.hits.summaries import summarize_wells
from motiwlib.hits.wells import control_names
from motiwlib.io.feature_table import read_features
from motiwlib.io.layout import read_layout
from motiwlib.motility.features import track_features
from motiwlib.notes import notes_from_json
from motiwlib.ontology.clusters import Ontology, cluster_cells
from motiwlib.screen.matching import as_listed, cells_with_layout, expected_wells, placed_movies, tracks_with_layout
from motiwlib.storage import PathLike
from motiwlib.tables.headings import Columns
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
    """Compare every condition with the negative controls of its own plates, with the replicate as the unit.

    Parameters
    ----------
    cells : Tracks, DataFrame, path, or an iterable of them
        Tracks, or one row per cell with `condition`, numeric columns and, where known, `replicate`, `plate`, `well`,
        `dose`, `gene`, `role` and `n_points`. A large screen may come as a stream of whole plates.
    control : str or list of str, optional
        The negative controls. If given, they are the only ones; if not, the roles decide.
    layout : DataFrame or path, optional
        Each well's or file's condition. Its wells that have no cell are listed in the results too.
    columns : dict, optional
        Our column names and the table's.
    method : "default" or "paper"
        `motiwlib.hits.model` states the default. "paper" reproduces section 3.3 of the MotIW paper.
    features : list of str, optional
        What to test. By default, five measures of motility and the paper's 15 features.
    fdr : float
        The false discovery rate.
    seed : int
        Chooses the control splits of the paper's method.

    Returns
    -------
    Hits
        The result tables, with `answer()` for the result in words.

    Examples
    --------
    >>> import motiwlib as mw
    >>> from motiwlib.simulate.experiments import Cells, experiment
    >>> tracks = experiment(Cells(speed=0.5), Cells(speed=0.3))
    >>> mw.call_hits(tracks, control="control").conditions.loc[0, ["change", "evidence"]].tolist()
    ['slower', 'it repeats']
    """
    check_settings(method, fdr)
    controls = control_names(control)
    wells = None if layout is None else read_layout(layout, columns=columns, missing_ok=True)
    parts = cells if isinstance(cells, Iterable) and not isinstance(cells, _ONE_TABLE) else [cells]
    tables = (
        cell_table(part, wells, columns, controls)
        for part in parts
        if not (isinstance(part, pd.DataFrame) and part.empty)
    )
    summaries = summarize_wells(tables, control, features=features, paper=method == "paper", seed=seed)
    found = pd.concat([summaries.wells, summaries.left_out])
    hits = judge_wells(summaries, method, fdr, None if wells is None else expected_wells(found, wells))
    hits.notes.extend([] if wells is None else notes_from_json(wells.attrs))
    return hits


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


def cell_table(
    cells: object, layout: pd.DataFrame | None, columns: Columns, controls: Sequence[str] = ()
) -> pd.DataFrame:
    """One row per cell, with MotIW's names and spellings for the keys."""
    if not isinstance(cells, _ONE_TABLE):
        raise MotiwError(f"The cells are {type(cells).__name__}. Give a DataFrame with a row per cell, or Tracks.")
    if isinstance(cells, Tracks):
        if layout is None and controls and "condition" not in cells.movies:
            notes: list[str] = []
            placed = placed_movies(cells.design(), cells.movies["movie_id"].tolist(), None, controls, notes)
            cells = as_listed(cells, placed).noting(*notes)
        return track_features(cells if layout is None else tracks_with_layout(cells, layout))
    table = read_features(cells, columns=columns, missing_ok=layout is not None)
    return table if layout is None else cells_with_layout(table, layout)
