"""A whole screen: track each movie, describe each plate, call hits and cluster."""

import logging
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm.auto import tqdm

from motiwlib.compute import thread_count
from motiwlib.errors import MotiwError
from motiwlib.io.layout import read_layout
from motiwlib.motility.names import KEYS
from motiwlib.motility.quality import MIN_POINTS, quality_in_words
from motiwlib.screen.batches import Measuring, batches, describe_batch
from motiwlib.screen.exclusions import read_exclusions, split_exclusions
from motiwlib.screen.plan import Inputs, Plan, list_movies, plan_screen
from motiwlib.screen.results import DETAILS, FEATURES_FILE, FORMAT_VERSION, ONTOLOGY_FILE, ScreenResults, fit_to_screen
from motiwlib.screen.workers import run_tasks
from motiwlib.simulate.layouts import SIMULATED, SIMULATED_NOTE
from motiwlib.stats.hits import Hits, call_hits, check_settings
from motiwlib.stats.summaries import control_names
from motiwlib.storage import PathLike, atomic_file, save_tables, stored_kind

MARK = ".motiw-screen"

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
    )
    exclusions, measuring = read_exclusions(exclude), Measuring(min_points, trim, subtract_drift, ball_radii)
    given = [path for path in (data, layout, exclude, model) if isinstance(path, str | Path)]
    plan = plan_screen(inputs)
    with _own_folder(folder, inputs.data):
        errors, reused = _track_all(plan, workers or thread_count(), scheduler)
        movies, notes = list_movies(plan, errors, inputs)
        movies["excluded"], struck = split_exclusions(exclusions, movies)
        described = _Described(folder, movies, measuring, struck)
        with atomic_file(folder / FEATURES_FILE, given) as partial:
            settings: dict[str, Any] = {"method": method, "features": features, "fdr": fdr, "seed": seed}
            hits = call_hits(
                described.write(partial), inputs.controls, layout=_expected_wells(movies, inputs), **settings
            )
        hits.notes.extend(plan.cautions)
        hits.save(folder, inputs=given)
        ontology_notes = _cluster(folder, hits, seed)
        about = {
            **described.units,
            "notes": [*plan.notes, *notes, *described.notes(), *ontology_notes],
            "has_ontology": not ontology_notes,
            "simulated": described.simulated
            or any((f / SIMULATED).is_file() for f in (inputs.data, inputs.data.parent)),
            "reused": reused,
            "data": str(inputs.data),
            "from_movies": plan.tasks[0].source.is_movie,
            "settings": {**_as_given(inputs), **asdict(measuring), **settings},
        }
        tables = {"movies": described.movies(), "curves": pd.concat(described.curves), "exclusions": exclusions}
        save_tables(folder / DETAILS, "screen", FORMAT_VERSION, tables, about, inputs=given)
        for stale in set((folder / "cache").iterdir()) - set(described.cached):
            shutil.rmtree(stale, ignore_errors=True)
        return ScreenResults.load(out)


@contextmanager
def _own_folder(out: Path, data: Path) -> Iterator[None]:
    """Hold the output folder alone, and clear what a killed run left half written."""
    ours = [out / name for name in ("tracks", "cache", DETAILS, FEATURES_FILE, ONTOLOGY_FILE)]
    if data == out or any(data.is_relative_to(path) for path in ours):
        raise MotiwError(f"The results would be written among the data in {out}. Choose another --out folder.")
    if not (out / MARK).exists() and stored_kind(out / DETAILS) != "screen":
        for path in filter(Path.exists, ours):
            raise MotiwError(f"{path} was not made by a screen and would be overwritten. Choose another --out folder.")
    out.mkdir(parents=True, exist_ok=True)
    (out / MARK).touch()
    lock = filelock.FileLock(out / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        log.warning("Another run is using %s. Waiting for it to finish.", out)
        lock.acquire()
    try:
        for partial in (
            path for level in ("", "cache/", "tracks/*/", f"{DETAILS}/") for path in out.glob(f"{level}.partial-*")
        ):
            shutil.rmtree(partial, ignore_errors=True) if partial.is_dir() else partial.unlink(missing_ok=True)
        yield
    finally:
        lock.release()


def _as_given(inputs: Inputs) -> dict[str, Any]:
    paths = {"data": inputs.data, "layout": inputs.layout_file, "model": inputs.model}
    options = {
        name: getattr(inputs, name) for name in ("columns", "pattern", "pixel_size", "frame_interval", "channel")
    }
    return {name: path and path.name for name, path in paths.items()} | {"control": inputs.controls} | options


def _progress(total: int, what: str) -> tqdm:
    return tqdm(total=total, desc=what, unit="", delay=2, disable=None, leave=False, smoothing=0.05)


def _track_all(plan: Plan, workers: int, scheduler: str | None) -> tuple[dict[str, str], int]:
    """The error of each source that failed, and how many sources were done already. Failures are not cached."""
    waiting = [task for task in plan.tasks if not Path(task.folder).exists()]
    kind = "movies" if plan.tasks[0].source.is_movie else "track files"
    log.info(
        f"Found {len(plan.tasks):,} {kind}: {len(plan.tasks) - len(waiting):,} done already, {len(waiting):,} to do."
    )
    errors = {}
    with _progress(len(waiting), kind.capitalize()) as bar:
        for task, error in run_tasks(waiting, workers, scheduler) if waiting else ():
            if error:
                errors[task.source.name] = error
            elif not Path(task.folder).exists():
                raise MotiwError(f"A worker's result is not at {task.folder}. The workers must share this file system.")
            bar.update()
    if len(errors) == len(plan.tasks):
        raise MotiwError(errors[min(errors)])
    return errors, len(plan.tasks) - len(waiting)


def _expected_wells(movies: pd.DataFrame, inputs: Inputs) -> pd.DataFrame:
    """Every well that has a movie, and the layout's other wells on the same plates."""
    wells, layout = movies.filter([*KEYS, "excluded"]).dropna(subset=["plate", "condition"]), inputs.layout
    if layout is None or "well" not in layout or "well" not in wells:
        return wells
    plates = wells[["plate"]].drop_duplicates()
    listed = plates.merge(layout.filter(KEYS), how="inner" if "plate" in layout else "cross")
    absent = (
        listed.merge(wells[["plate", "well"]].drop_duplicates(), how="left", indicator=True)["_merge"] == "left_only"
    )
    return pd.concat([wells, listed[absent]])


class _Described:
    """Streams the batches' features, and keeps what is small: quality, curves, units and notes."""

    def __init__(self, out: Path, movies: pd.DataFrame, measuring: Measuring, struck: pd.DataFrame) -> None:
        self._out, self._movies, self._measuring, self._struck = out, movies, measuring, struck
        self._quality: list[pd.DataFrame] = []
        self._notes: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self.curves: list[pd.DataFrame] = []
        self.cached: list[Path] = []
        self.units: dict[str, Any] = {}

    def write(self, file: Path) -> Iterator[pd.DataFrame]:
        """Yield each batch's features after adding them to the Parquet file."""
        movies = self._movies
        usable = movies[movies["error"].isna() & movies["excluded"].isna() & (movies["role"] != "empty")]
        if usable.empty:
            raise MotiwError("Every movie is excluded or empty. Check the exclusions and the layout.")
        writer, n_tracks = None, 0
        try:
            with _progress(len(usable), "Features") as bar:
                for batch in batches(usable):
                    features, found = self._describe(batch)
                    features["track_id"] += n_tracks
                    n_tracks += found
                    table = pa.Table.from_pandas(features, preserve_index=False)
                    writer = writer or pq.ParquetWriter(
                        file, table.schema, use_dictionary=[*KEYS, "space_unit", "ball_radii"]
                    )
                    writer.write_table(table.cast(writer.schema))
                    bar.update(len(batch))
                    yield features
        finally:
            if writer:
                writer.close()
        if not (quality := pd.concat(self._quality))["kept"].any():
            raise MotiwError(f"{quality_in_words(quality)} Lower --min-points, which is {self._measuring.min_points}.")

    def _describe(self, batch: pd.DataFrame) -> tuple[pd.DataFrame, int]:
        folder, tables, details = describe_batch(self._out, batch, self._measuring, self._struck)
        units = {name: details[name] for name in ("ndim", "space_unit", "time_unit")}
        if self.units and units != self.units:
            raise MotiwError(
                f"Plate {batch['plate'].iloc[0]!r} is measured as {list(units.values())}, and the plates before it "
                f"as {list(self.units.values())}. Give every movie a pixel size and a frame interval."
            )
        self.units = units
        self.cached.append(folder)
        self._quality.append(tables["quality"])
        self.curves.append(tables["curves"].astype({"msd": "float32", "autocorrelation": "float32"}))
        for source, note in details["notes"]:
            self._notes[re.sub(r"^[^:]*: |[\d.,]+", "", note)].append((source, note))
        return tables["features"], details["n_tracks"]

    @property
    def simulated(self) -> bool:
        return SIMULATED_NOTE in (note for alike in self._notes.values() for _, note in alike)

    def notes(self) -> list[str]:
        """One line for each kind of note. Each source keeps its own with its tracks."""
        lines = []
        for (source, note), *others in self._notes.values():
            everywhere = len(others) + 1 == self._movies["tracks"].nunique() and all(
                note == other for _, other in others
            )
            line = note if everywhere or note.partition(": ")[0] in source else f"{source}: {note}"
            lines.append(line if everywhere or not others else f"{line} Other files with such a note: {len(others):,}.")
        return lines

    def movies(self) -> pd.DataFrame:
        quality = pd.concat(self._quality).rename(columns={"tracks": "tracks_found"})
        return self._movies.drop(columns=quality.columns.drop("movie_id"), errors="ignore").merge(
            quality, how="left", on="movie_id"
        )


def _cluster(folder: Path, hits: Hits, seed: int) -> list[str]:
    """Store the ontology. If there can be none, say why."""
    try:
        ontology = fit_to_screen(folder, hits, None, seed)
    except MotiwError as error:
        (folder / ONTOLOGY_FILE).unlink(missing_ok=True)
        return [f"No ontology was fitted. {error}"]
    ontology.save(folder / ONTOLOGY_FILE)
    return []
