"""The parts of the screen notebooks that are more than one call."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from motiwlib.errors import MotiwError
from motiwlib.plots.trajectories import COLOUR_NAMES, movie_pictures
from motiwlib.report.page import Page
from motiwlib.screen.results import ScreenResults
from motiwlib.screen.run import run_screen
from motiwlib.simulate.movie_screens import movie_screen
from motiwlib.simulate.screens import screen
from motiwlib.stats.ontology import LEAST_TRACKS, Ontology, cluster_cells
from motiwlib.tracks import Tracks

PICTURES_PER_CONDITION = 4


def open_screen(
    out: str,
    results: str | None,
    data: str | None,
    layout: str | None,
    simulation: dict[str, float],
    seed: int,
    from_pixels: bool = False,
    **options: Any,
) -> ScreenResults:
    """Run the screen on `data`; or open finished `results`; or, with neither, simulate a screen and run that."""
    if results and not data:
        return ScreenResults.load(results)
    if not data:
        if layout:
            raise MotiwError("There is a layout but no data. Set 'data' to the movies or tracks.")
        settings = {name: int(value) if value == int(value) else value for name, value in simulation.items()}
        try:
            simulated = (movie_screen if from_pixels else screen)(seed=seed, **settings)  # type: ignore[arg-type]
        except TypeError as error:
            raise MotiwError(f"The simulation has no such setting ({error}). docs/simulation.md lists them.") from error
        folder = Path(out) / "simulated"
        data, layout = str(simulated.save(folder)), str(folder / "layout.csv")
    return run_screen(data, layout, out=results or Path(out) / "screen", seed=seed, **options)


def provenance(results: ScreenResults) -> str:
    """Whether the data is real, and for simulated data how the calls compare with its truth."""
    data = Path(results.about["data"])
    if not results.about["simulated"]:
        return f"Real data: {data.name}."
    what = "movies, segmented and tracked from their pixels" if results.about["from_movies"] else "tracks"
    text = f"Simulated data: these are simulated {what}, not an experiment."
    for file in filter(Path.is_file, (data / "truth.csv", data.parent / "truth.csv")):
        truth = pd.read_csv(file).query("plate in @results.hits.plates.plate")
        planted, called = (
            set(truth["condition"][truth["hit"]]),
            set(results.conditions["condition"][results.conditions["hit"]]),
        )
        found, false = len(planted & called), len(called - planted)
        return f"{text} Planted hits found: {found:,} of {len(planted):,}. False calls: {false:,}."
    return text


def effects_per_plate(results: ScreenResults) -> str:
    """Where movies stand in for wells, the plates are the only sure replicates, so each is spelt out."""
    if "well" in results.movies:
        return ""
    hits, lines = results.hits, []
    conditions, means = hits.strongest(5), hits.well_means
    baseline = means[means["role"] == "negative"].groupby("plate")["mean_speed"].mean()
    for label, (_, condition) in zip(hits.labels(conditions), conditions.iterrows(), strict=True):
        changes = (hits.rows_of(means, condition).groupby("plate")["mean_speed"].mean() / baseline - 1).dropna()
        each = ", ".join(f"{change:+z.0%} ({plate})" for plate, change in changes.head(12).items())
        lines.append(f"Mean speed of {label} against the controls, plate by plate: {each}.")
    return "\n".join(lines)


def show_conditions(page: Page, results: ScreenResults, linked: pd.DataFrame, caption: str) -> None:
    """The table of conditions, whose `linked` rows link to their sections."""
    table = results.conditions[results.conditions["role"] == "test"]
    order = [
        "condition",
        "dose",
        "gene",
        "hit",
        "change",
        "q",
        "speed_ratio",
        "top_feature",
        "effect",
        "n_wells",
        "flags",
    ]
    page.table(table.filter(order), "hit_table", caption, links={index: f"condition-{index}" for index in linked.index})


def cluster_key(results: ScreenResults) -> str:
    """Which colour means what, in the pictures of movies."""
    if results.ontology is None or results.ontology.k == 1:
        return "These trajectories fall into no distinct clusters, so all have one colour."
    words = results.ontology.clusters["description"]
    key = " ".join(f"{colour.capitalize()}: {kind}." for colour, kind in zip(COLOUR_NAMES, words, strict=False))
    return f"Colours are clusters of the ontology. {key}"


def show_wells(page: Page, results: ScreenResults, conditions: pd.DataFrame, pictured: int) -> None:
    """A folded section per condition with its wells. The first `pictured` also show their tracks."""
    hits = results.hits
    wells = hits.wells[hits.wells["condition"].isin(conditions["condition"])]
    own_wells = {index: hits.rows_of(wells, condition) for index, condition in conditions.iterrows()}
    chosen = {index: _movies_to_show(results, own_wells[index]) for index in conditions.index[:pictured]}
    pictures = movie_pictures(results, pd.concat(chosen).drop_duplicates("movie_id")) if chosen else {}
    for index, label in hits.labels(conditions).items():
        shown = {_caption(movie): pictures[movie["movie_id"]] for _, movie in chosen.get(index, wells[:0]).iterrows()}
        table = own_wells[index][["plate", "well", "n_tracks", "hit", "p", "top_feature", "effect", "flags"]]
        page.details(
            f"condition-{index}", f"{label}: {conditions['change'][index] or 'not a hit'}", table.head(100), shown
        )


def _movies_to_show(results: ScreenResults, wells: pd.DataFrame) -> pd.DataFrame:
    """The fullest movie of each plate before a second of any, and then a control from the first one's plate."""
    movies = results.movies_of(wells).sort_values("kept", ascending=False, kind="stable")
    movies = movies.iloc[movies.groupby("plate").cumcount().argsort(kind="stable")].head(PICTURES_PER_CONDITION - 1)
    on_plate = results.wells[results.wells["plate"] == movies["plate"].iloc[0]]
    return pd.concat([movies, results.movies_of(on_plate[on_plate["role"] == "negative"]).nlargest(1, "kept")])


def _caption(movie: pd.Series) -> str:
    return f"{movie['condition']}{' (negative control)' * (movie['role'] == 'negative')}: {movie['movie_id']}"


def movie_quality(results: ScreenResults) -> pd.DataFrame:
    """Each movie's counts, with the failed and the excluded first."""
    counts = ["tracks_found", "born_of_merge", "too_short", "kept"]
    movies = results.movies.filter(["movie_id", "condition", *counts, "drift", "error", "excluded"])
    movies = movies.sort_values(["error", "excluded", "kept"]).dropna(axis=1, how="all")
    return movies.astype(dict.fromkeys(counts, "Int64")).rename(
        columns={"drift": "drift ({}/{})".format(*results.units)}
    )


def settings_in_words(results: ScreenResults) -> str:
    hits, settings = results.hits, results.about["settings"]
    method = (
        "Hits were called by the procedure of Schoenauer Sebag et al. (2015), section 3.3, as printed: "
        "Kolmogorov-Smirnov tests against pooled controls, Fisher's combination, and empirical p from control "
        "splits. A condition needs two hit wells and half of its wells."
        if hits.method == "paper"
        else "Features were ranked within each plate and adjusted for track length. Conditions were compared with "
        "the negative controls across replicates, with wells as the unit and plates as blocks, for a shift in one "
        "feature, a shift in several, and a change of spread; these tests were combined by a weighted harmonic mean."
    )
    drift = "subtracted" if settings["subtract_drift"] else "measured but not subtracted"
    return (
        f"Tracks were cut at divisions and merges. Those born of a merge or under {settings['min_points']} points "
        f"were dropped, and drift was {drift}. Each was described by: {', '.join(hits.features)}.\n{method} The "
        f"Benjamini-Hochberg procedure was applied at {hits.fdr:g}, and the random seed was {settings['seed']}."
    )


def parameters_used(results: ScreenResults, namespace: dict[str, Any]) -> dict[str, Any]:
    """A notebook's `globals()`, with the settings that the screen was really run with in place of its own."""
    used = {name: namespace[name] for name in namespace["__annotations__"]} | results.about["settings"]
    return {**used, "__annotations__": used}


def pilot_tracks(results: str | None, most: int = 200) -> Tracks | None:
    """The control wells of a finished screen, for the power planner."""
    if results is None:
        return None
    pilot = ScreenResults.load(results)
    return pilot.tracks(pilot.movies_of(pilot.wells[pilot.wells["role"] == "negative"].head(most))["movie_id"].tolist())


def claim_in_words(ontologies: Mapping[str, Ontology]) -> str:
    """Does keeping only the hit wells reveal clusters, as the paper holds?"""
    if len(ontologies) == 1:
        return "There are too few hits to test whether they cluster better than all wells do."
    everything, hits = (
        each.curves.query("sample == 'trajectories'")["silhouette"].max() for each in ontologies.values()
    )
    verdicts = {
        (False, True): "Only the hit wells show clusters, which supports the paper's claim.",
        (True, True): "Both sets show clusters, so calling hits first was not needed to see them.",
        (True, False): "Only the whole screen shows clusters, against the paper's claim.",
        (False, False): "Neither set shows clusters, so the paper's claim does not hold here.",
    }
    first, second = (each.has_clusters for each in ontologies.values())
    return (
        f"{verdicts[first, second]} The best silhouette is {hits:.2f} for the hit wells and {everything:.2f} for all."
    )


def ontologies_of(
    results: ScreenResults, seed: int, **options: Any
) -> tuple[dict[str, pd.DataFrame], dict[str, Ontology]]:
    """A sample of trajectories and its ontology: for all wells, then for the hit wells if they have enough."""
    samples = {"all wells": results.sample(seed=seed), "hit wells": results.sample(hits_only=True, seed=seed)}
    if len(samples["hit wells"]) < LEAST_TRACKS:
        del samples["hit wells"]
    fitted = {
        name: cluster_cells(cells, results.hits if name == list(samples)[-1] else None, seed=seed, **options)
        for name, cells in samples.items()
    }
    return samples, fitted
