"""A whole screen: track each movie, describe each plate, call hits and cluster."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from motiwlib.compute import thread_count
from motiwlib.display import progress, without_folders
from motiwlib.errors import MotiwError, counted
from motiwlib.hits.results import Hits, check_settings, judge_wells
from motiwlib.hits.summaries import summarize_wells
from motiwlib.hits.wells import control_names
from motiwlib.io.layout import read_layout
from motiwlib.motility.quality import MIN_POINTS
from motiwlib.notes import doubts
from motiwlib.screen.batches import Measuring
from motiwlib.screen.exclusions import read_exclusions, split_exclusions
from motiwlib.screen.folder import CACHE, RESULT_FILES, clear_cache, discard_report, held, wait_for
from motiwlib.screen.location import stored_location
from motiwlib.screen.matching import expected_wells
from motiwlib.screen.plan import Inputs, Plan, list_movies, plan_screen
from motiwlib.screen.results import DETAILS, FEATURES_FILE, FORMAT_VERSION, ONTOLOGY_FILE, ScreenResults, fit_to_screen
from motiwlib.screen.sources import data_root
from motiwlib.screen.stream import FeatureStream
from motiwlib.screen.tasks import is_replaced
from motiwlib.screen.workers import run_tasks
from motiwlib.simulate.layouts import is_simulated
from motiwlib.storage import PathLike, save_tables
from motiwlib.storage.partials import remove

log = logging.getLogger(__name__)


def run_screen(
    data: PathLike,
    layout: PathLike | pd.DataFrame | None = None,
    *,
    control: str | Sequence[str] | None = None,
    out: PathLike,
    columns: Mapping[str, str] | None = None,
    pattern: str | None = None,
    pixel_size: float | None = None,
    frame_interval: float | None = None,
    z_step: float | None = None,
    channel: int | str | None = None,
    model: PathLike | None = None,
    exclude: PathLike | pd.DataFrame | None = None,
    min_points: int = MIN_POINTS,
    trim: int = 0,
    subtract_drift: bool = False,
    ball_radii: Sequence[float] | None = None,
    method: str = "default",
    features: Sequence[str] | None = None,
    fdr: float = 0.05,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
) -> ScreenResults:
    """Take a folder of movies, masks or track files, or one table of tracks, to hits and an ontology in `out`.

    A second call does only what has changed, so it also resumes a run that was cut short. `workers` is the
    number of local processes (all cores by default), and `scheduler` the address of a Dask scheduler to use
    instead. docs/screens.md explains `pattern` and `exclude`.
    """
    check_settings(method, fdr)
    folder, renames = Path(out).resolve(), dict(columns) if columns else None
    inputs = Inputs(
        Path(data).resolve(),
        folder,
        None if layout is None else read_layout(layout, columns=renames, missing_ok=True),
        None if layout is None or isinstance(layout, pd.DataFrame) else Path(layout).resolve(),
        control_names(control),
        renames,
        pattern,
        pixel_size,
        frame_interval,
        None if channel is None else str(channel),
        None if model is None else Path(model).resolve(),
        z_step,
    )
    exclusions, measuring = read_exclusions(exclude), Measuring(min_points, trim, subtract_drift, ball_radii)
    given = [path for path in (data, layout, exclude, model) if isinstance(path, str | Path)]
    plan = plan_screen(inputs)
    with held(folder, inputs.data, given) as output:
        with output.replacing(RESULT_FILES) as partial:
            errors, reused = _track_all(plan, inputs, workers or thread_count(), scheduler)
            movies, notes = list_movies(plan, errors, inputs)
            movies["excluded"], struck = split_exclusions(exclusions, movies)
            described = FeatureStream(folder, movies, measuring, struck)
            cells = described.write(partial / FEATURES_FILE)
            summaries = summarize_wells(cells, inputs.controls, features=features, paper=method == "paper", seed=seed)
            hits = judge_wells(summaries, method, fdr, expected_wells(movies, inputs.layout))
            notes = [*plan.notes, *notes, *described.notes()]
            hits.notes.extend([*plan.cautions, *doubts(notes)])
            hits.save(partial)
            notes += _cluster(partial, hits, seed)
            settings = {"method": method, "features": features, "fdr": fdr, "seed": seed}
            about = {
                **described.units,
                "notes": notes,
                "simulated": is_simulated(inputs.data, notes),
                "reused": reused,
                "data": stored_location(folder, inputs.data),
                "from_movies": plan.tasks[0].source.is_movie,
                "settings": {**_as_given(inputs), **asdict(measuring), **settings},
            }
            tables = {"movies": described.movies(), "curves": pd.concat(described.curves), "exclusions": exclusions}
            save_tables(partial / DETAILS, "screen", FORMAT_VERSION, tables, about)
            clear_cache(folder, CACHE, keep=described.cached)
            discard_report(folder, given)
        return ScreenResults.load(out)


def _as_given(inputs: Inputs) -> dict[str, Any]:
    paths = {"data": inputs.data, "layout": inputs.layout_file, "model": inputs.model}
    options = {
        name: getattr(inputs, name)
        for name in ("columns", "pattern", "pixel_size", "frame_interval", "z_step", "channel")
    }
    return {name: path and path.name for name, path in paths.items()} | {"control": inputs.controls} | options


def _track_all(plan: Plan, inputs: Inputs, workers: int, scheduler: str | None) -> tuple[dict[str, str], int]:
    """The error of each source that failed, and how many sources were done already. Failures are not cached."""
    for task in plan.tasks:
        if Path(task.folder).exists() and is_replaced(task):
            clear_cache(inputs.out, CACHE)
            remove(Path(task.folder))
    waiting = [task for task in plan.tasks if not Path(task.folder).exists()]
    kind = "movie" if plan.tasks[0].source.is_movie else "track file"
    reused = len(plan.tasks) - len(waiting)
    log.info(f"Found {counted(len(plan.tasks), kind)}: {reused:,} done already, {len(waiting):,} to do.")
    errors = {}
    with progress(len(waiting), f"{kind.capitalize()}s") as bar:
        for task, error in run_tasks(waiting, workers, scheduler) if waiting else ():
            if error:
                errors[task.source.name] = error
            else:
                wait_for(Path(task.folder))
            bar.update()
    if len(errors) == len(plan.tasks):
        raise MotiwError(errors[min(errors)])
    return {name: without_folders(error, data_root(inputs.data)) for name, error in errors.items()}, reused


def _cluster(folder: Path, hits: Hits, seed: int) -> list[str]:
    """Store the ontology. If there can be none, say why."""
    try:
        ontology = fit_to_screen(folder, hits, None, seed)
    except MotiwError as error:
        return [f"No ontology was fitted. {error}"]
    ontology.save(folder / ONTOLOGY_FILE)
    return []
