"""The data, tables and sentences of the `tracking_validation` notebook."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motiwlib.errors import MotiwError, counted, listing, suggestion
from motiwlib.imaging.segmentation import segment
from motiwlib.io.ctc import ctc_masks, read_ctc
from motiwlib.io.movie import read_movie
from motiwlib.movie import Movie
from motiwlib.notes import doubts
from motiwlib.simulate.movies import movie as simulate
from motiwlib.tracking.scenes import Scene, scene_of_masks, scenes_of_table
from motiwlib.tracking.tracker import link
from motiwlib.tracking.tracking_model import TrackingModel
from motiwlib.tracks import Tracks
from motiwlib.validation import tracking_comparison, tracking_resampling
from motiwlib.validation.tracking_comparison import ADAPTED, DEFAULT, LAP, NEAREST, PAPER, installed
from motiwlib.validation.tracking_scores import TrackScores, event_table, score_tracks

# Table 1 of the paper: mean recall and precision, in per cent, on its own annotated Mitocheck movies.
PUBLISHED = {NEAREST: (72.7, 62.8), LAP: (78.3, 73.0), PAPER: (91.1, 91.5)}
MASKS = ("auto", "segment", "silver", "truth")
FIRST_SEED = 1_000_000


class Annotated(NamedTuple):
    """One movie. `events` is the truth of its frame pairs, and `picture` what tracks are drawn over."""

    scene: Scene
    events: Tracks
    lineage: Tracks
    picture: Movie | None
    origin: str


def simulated_movies(count: int, features: Sequence[str], seed: int, **settings: Any) -> list[Annotated]:
    movies = [simulate(seed=FIRST_SEED + seed + k, name=f"simulated {k + 1}", **settings) for k in range(count)]
    origin = "simulated H2B movies, whose masks have segmentation faults"
    return [Annotated(scene_of_masks(m.masks, m.images, features), m.events, m.truth, m.images, origin) for m in movies]


def challenge_movie(folder: str, masks: str, features: Sequence[str], every: int = 1) -> Annotated:
    """A sequence such as `Fluo-N2DL-HeLa/01` with `01_GT` beside it, or a folder that holds only a truth."""
    if masks not in MASKS:
        raise MotiwError(f"masks is {masks!r}. {suggestion(masks, MASKS)}")
    if every < 1:
        raise MotiwError(f"every is {every}. Give 1 to use all frames, 2 for every second, and so on.")
    path = Path(folder)
    if (path / "01_GT").is_dir():
        path /= "01"
    sequence = path.with_name(path.name.removesuffix("_GT"))
    truth = tracking_resampling.every(read_ctc(path), every)
    images = read_movie(sequence) if any(sequence.glob("t[0-9]*.tif*")) else None
    if masks == "auto":
        masks = "segment" if images and images.ndim == 3 else "truth"
    if masks == "segment" and images is None:
        raise MotiwError(f"{sequence} holds no images to segment. Set masks to 'truth'.")
    labels, source = ctc_masks(path), "the truth's own objects"
    if masks == "silver":
        labels, source = read_movie(sequence.with_name(f"{sequence.name}_ST") / "SEG"), "the silver masks"
    elif masks == "segment" and images:
        labels, source = segment(images), "MotIW's segmentation, paired with the truth's markers"
    origin = f"real data, with {source}"
    if labels is None:
        return Annotated(scenes_of_table(truth)[0], truth, truth, None, origin)
    labels, images = labels[::every], images and images[::every]
    scene = scene_of_masks(labels, images, features if labels.ndim == 3 else ())
    outlines = replace(labels, read_frame=lambda t: np.where(labels[t] > 0, 2 + labels[t] % 3, 0))
    return Annotated(scene, truth, truth, images or outlines, origin)


def annotated_movies(
    folders: Sequence[str], masks: str, every: int, features: Sequence[str], count: int, seed: int, **settings: Any
) -> list[Annotated]:
    """The folders given, or else simulated movies."""
    if folders:
        return [challenge_movie(folder, masks, features, every) for folder in folders]
    if count < 1:
        raise MotiwError(f"movies is {count}. Simulate at least one, or give folders.")
    return simulated_movies(count, features, seed, **settings)


@dataclass(frozen=True)
class Validation:
    """`outcomes` are the cross-validated events. `runs` hold each untrained tracker's whole lineages."""

    movies: list[Annotated]
    folds: int
    outcomes: pd.DataFrame
    runs: dict[str, list[tuple[Tracks, TrackScores]]]

    def per_event(self) -> pd.DataFrame:
        table = self.outcomes.groupby("method", sort=False).apply(event_table)
        table[["recall", "precision"]] = (100 * table[["recall", "precision"]]).round(1)
        return table[table["true"] + table["found"] > 0].rename(
            columns={"recall": "recall (%)", "precision": "precision (%)"}
        )

    def table_1(self) -> pd.DataFrame:
        """Means over the event types that the truth has. A type that a tracker never finds counts as zero."""
        events = self.per_event().query("true > 0").filter(like="%").fillna(0)
        table = events.groupby("method", sort=False).mean().round(1).add_prefix("mean ")
        published = pd.DataFrame(PUBLISHED, ["the paper's recall (%)", "the paper's precision (%)"]).T
        return table.join(published)

    def lineages(self) -> pd.DataFrame:
        rows = {}
        for method, runs in self.runs.items():
            scores = [scored for _, scored in runs]
            splits = pd.concat(scored.outcomes for scored in scores).query("event == 'split'")
            found = splits.loc[splits["side"] == "found", "correct"]
            errors, links = sum(s.link_errors for s in scores), sum(len(s.missed) for s in scores)
            rows[method] = {
                "link errors": errors,
                "per 1,000 links": round(1000 * errors / links, 1),
                "divisions right": found.sum(),
                "divisions false": (~found).sum(),
                "division F1": round(splits["correct"].mean(), 2),
            }
            if installed("traccuracy"):
                each = [
                    tracking_comparison.challenge_scores(tracks, movie.lineage, scored)
                    for (tracks, scored), movie in zip(runs, self.movies, strict=True)
                ]
                # As text, since they differ from 1 only in places that a table would round away.
                rows[method] |= pd.DataFrame(each).mean().map("{:.4f}".format).to_dict()
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")

    def answer(self, lineages: pd.DataFrame) -> str:
        rival = lineages.drop(DEFAULT)["link errors"].idxmin()
        divisions = sum(movie.lineage.counts()["divisions"] for movie in self.movies)
        ours, theirs = (
            f"makes {row['per 1,000 links']:g} errors per 1,000 links and finds {row['divisions right']:,.0f} of "
            f"{counted(divisions, 'division')}, with {row['divisions false']:,.0f} false"
            for _, row in lineages.loc[[DEFAULT, rival]].iterrows()
        )
        paper, adapted = (f"{row[0]:.1f}% and {row[1]:.1f}%" for row in self.table_1().loc[[PAPER, ADAPTED]].values)
        spots = sum(len(movie.lineage.spots) for movie in self.movies)
        return (
            f"With no tuning, MotIW {ours}.\n"
            f"{rival}, the best baseline at its best settings, {theirs}.\n"
            f"Trained and judged in {self.folds} folds, the paper's SVM has a mean recall and precision of {paper} "
            f"over the event types, and the adapted default {adapted}. "
            "The paper reports 91.1% and 91.5% on its own movies.\n"
            f"Measured on {self.movies[0].origin}: {counted(len(self.movies), 'movie')}, {spots:,} true spots."
        )

    def caution(self) -> str:
        read = [part for movie in self.movies for part in (movie.lineage, movie.scene.unlinked, movie.picture)]
        notes = list(dict.fromkeys(doubt for part in read if part is not None for doubt in doubts(part.notes)))
        names = {movie.lineage.movies["movie_id"].iloc[0] for movie in self.movies}
        if self.movies[0].origin.startswith("simulated"):
            notes.append("The default model learned from this simulator, so real movies will be harder for it.")
        elif seen := names.intersection(TrackingModel.default().description.replace(",", "").split()):
            notes.append(f"The default model was trained on {listing(sorted(seen))}, which flatters it here.")
        for package, what in (("laptrack", "Jaqaman's LAP"), ("traccuracy", "TRA and DET")):
            if not installed(package):
                notes.append(f'To add {what}, run pip install ".[peers]" in the MotIW folder.')
        return "\n".join(notes)

    def confidence(self) -> tuple[np.ndarray, np.ndarray]:
        """The default model's confidence in each link, and whether the link is wrong."""
        pairs = [(tracks.links["confidence"], scores.wrong) for tracks, scores in self.runs[DEFAULT]]
        confidence, wrong = map(np.concatenate, zip(*pairs, strict=True))
        return confidence, wrong


def validate(movies: list[Annotated], folds: int, quick: bool) -> Validation:
    outcomes = tracking_comparison.cross_validate(
        [m.scene for m in movies], [m.events for m in movies], folds, quick=quick
    )
    runs = {
        name: [tracking_comparison.best_baseline(m.scene, m.lineage, name, quick=quick) for m in movies]
        for name in (NEAREST, LAP)[: 1 + installed("laptrack")]
    }
    found = [link(m.scene, TrackingModel.default()) for m in movies]
    runs[DEFAULT] = [(tracks, score_tracks(tracks, m.lineage)) for tracks, m in zip(found, movies, strict=True)]
    return Validation(movies, folds, outcomes, runs)
