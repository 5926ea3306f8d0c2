"""A tracking model from annotated movies."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from motiwlib.compute import one_blas_thread
from motiwlib.errors import MotiwError, counted, suggestion
from motiwlib.imaging.objects import FEATURES
from motiwlib.tracking.annotation import Annotation
from motiwlib.tracking.detections import AHEAD, BEHIND, Detections
from motiwlib.tracking.learned.likelihood import BATCH, fit, lessons
from motiwlib.tracking.learned.passes import Pass
from motiwlib.tracking.pairing import match_spots
from motiwlib.tracking.paper.matches import Matcher, Matches
from motiwlib.tracking.paper.svm import fit_svm
from motiwlib.tracking.scenes import Frames, Scene, Table
from motiwlib.tracking.tracker import scenes_of
from motiwlib.tracking.tracking_model import Method, TrackingModel
from motiwlib.tracks import Rows, Tracks

FEWEST_LINKS = 10
MOST_OBJECTS = 40_000  # for the paper's model, whose features take about 20 kB an object
FUSIONS = 0.1  # the most merges per split that can all be real
EPOCHS, RATE = 12, 6e-4

Taught = tuple[Scene, Detections, Annotation]


def train_tracker(
    truth: Tracks | Sequence[Tracks],
    masks: Frames | Table | Sequence[Frames | Table | None] | None = None,
    movie: Frames | Sequence[Frames | None] | None = None,
    *,
    method: Method = "network",
    features: Sequence[str] | str = "all",
    seed: int = 0,
) -> TrackingModel:
    """Learn from annotated tracks: one `Tracks`, or a list with a list of `masks` and of `movie` to match.

    The objects come from `masks` (or a table of detections) and `movie` as in `track`, and are paired with
    the truth's spots by position; without either, they are the truth's own spots. The truth may cover only
    some cells or frames. The method "network" adapts the default model. "paper" is the paper's structured
    SVM, over the object `features` named.
    """
    if method not in ("network", "paper"):
        raise MotiwError(f"There is no tracking method {method!r}. {suggestion(method, ['network', 'paper'])}")
    given: list[Any] = [[truth], [masks], [movie]] if isinstance(truth, Tracks) else [truth, masks, movie]
    truths, *inputs = ([None] * len(given[0]) if each is None else list(each) for each in given)
    if any(len(each) != len(truths) for each in inputs):
        raise MotiwError(f"There are {len(truths)} truths. Give a list of as many masks, and of as many movies.")
    taught = []
    for one, labels, images in zip(truths, *inputs, strict=True):
        own = one if labels is None and images is None else None
        for scene in scenes_of(labels, images, own, features if method == "paper" else ()):
            if scene.objects["frame"].nunique() > 1:
                found = scene.detections()
                taught.append((scene, found, annotate(scene, found, one)))
    return train(taught, method, seed)


def annotate(scene: Scene, found: Detections, truth: Tracks) -> Annotation:
    """Carry the truth over to the scene's objects.

    If it leaves many objects out it is partial, and where one of its tracks stops is not taken as an event.
    """
    match = match_spots(scene.unlinked, truth)
    name, movie = scene.unlinked.movies["movie_id"].iloc[0], truth.spots["movie_id"]
    annotated = len(movie) if len(truth.movies) == 1 else int((movie == name).sum())
    if (paired := (match >= 0).sum()) < min(annotated, len(found)) / 2:
        raise MotiwError(
            f"Only {paired:,} of the truth's {annotated:,} spots lie on an object of {name}. "
            "Check that the truth belongs to this movie, starts at the same frame and has the same pixel size."
        )
    row = np.full(len(truth.spots), -1)
    row[match[match >= 0]] = np.flatnonzero(match >= 0)
    links = row[np.array(truth.link_rows())]
    usable = (links >= 0).all(axis=0) & (np.diff(found.time[links], axis=0)[0] == 1)
    if np.mean(match >= 0) > 0.8:
        known = np.array([match >= 0] * 2)
    else:
        known = np.array([np.isin(np.arange(len(found)), side[usable]) for side in links])
    # A division whose other daughter was not detected is not an example of a move.
    for way in (AHEAD, BEHIND):
        known[way, links[way, (links[way] >= 0) & (links[1 - way] < 0)]] = False
    known &= [found.time < found.time[-1], found.time > 0]
    return Annotation(links[:, usable], known, np.zeros(usable.sum(), bool))


@one_blas_thread()
def train(taught: list[Taught], method: Method, seed: int = 0, start: TrackingModel | None = None) -> TrackingModel:
    """`start` is the model to adapt, if not the default."""
    links = sum(annotation.links.shape[1] for *_, annotation in taught)
    if links < FEWEST_LINKS:
        raise MotiwError(
            f"Only {links} of the truth's links join objects of consecutive frames, and training needs "
            f"{FEWEST_LINKS}. Annotate more."
        )
    description = f"trained on {links:,} links in {counted(len(taught), 'movie')}"
    taught = [movie for movie in taught if movie[2].links.size]
    rng = np.random.default_rng(seed)
    if method == "paper":
        return _paper_model(taught, description, rng)
    # An annotation rich in merges records the segmentation's faults as events, and so will the model.
    splits, merges = (np.hstack([annotation.degrees() for *_, annotation in taught]) > 1).sum(axis=1)
    repair = bool(merges <= FUSIONS * splits)
    networks = copy.deepcopy((start or TrackingModel.default()).networks)
    if not repair:
        taught = [(scene, found, annotation._replace(faulty=None)) for scene, found, annotation in taught]
    beliefs: list[Any] = [None] * len(taught)
    for stage in range(3):
        course = [
            one
            for (_, found, annotation), belief in zip(taught, beliefs, strict=True)
            for one in lessons(found, belief, annotation)
        ]
        if course:
            fit(networks, course, int(np.clip(EPOCHS * len(course) / BATCH, 10, 200)), RATE, rng)
        if stage < 2:
            beliefs = [Pass(found, belief).run(networks) for (_, found, _), belief in zip(taught, beliefs, strict=True)]
    return TrackingModel("network", networks, repair, description=description)


def _paper_model(taught: list[Taught], description: str, rng: np.random.Generator) -> TrackingModel:
    # The main axis has a match feature of its own.
    features = tuple(
        name for name in FEATURES if name != "orientation" and all(name in scene.objects for scene, *_ in taught)
    )
    reach = _reach(taught)
    share = MOST_OBJECTS / sum(
        np.isin(found.time, found.time[annotation.links]).sum() for _, found, annotation in taught
    )
    parts, links, known, first = [], [], [], 0
    for scene, found, annotation in taught:
        times = np.unique(found.time[annotation.links[AHEAD]])
        times = np.sort(rng.permutation(times)[: int(np.ceil(share * len(times)))])
        sources, targets, values = Matcher(scene.objects, found, features, reach)(times, slice(None))
        sources, targets = (np.where(side >= 0, side + first, -1) for side in (sources, targets))
        parts.append(Matches(sources, targets, values))
        links.append(annotation.links + first)
        known.append(annotation.known)
        first += len(found)

    def by_kind(side: str) -> Rows:
        kinds = [
            np.split(getattr(part, side), np.cumsum([part.features[name].shape[1] for name in ("move", "split")]))
            for part in parts
        ]
        return np.vstack([rows for kind in zip(*kinds, strict=True) for rows in kind])

    values = {name: np.hstack([part.features[name] for part in parts]) for name in parts[0].features}
    matches = Matches(by_kind("sources"), by_kind("targets"), values)
    networks = fit_svm(matches, Annotation(np.hstack(links), np.hstack(known)))
    return TrackingModel("paper", networks, False, features, reach, description)


def _reach(taught: list[Taught]) -> tuple[float, ...]:
    """Distances that cover nearly all annotated moves, groups and hubs; else in the paper's 40 : 45 : 30.

    The fourth is the width of the border, which is one move.
    """
    moves, spans, hubs = [], [], []
    for scene, _, annotation in taught:
        points, links = scene.objects.filter(["x", "y", "z"]).to_numpy(), annotation.links
        degrees = annotation.degrees()
        plain = (degrees[AHEAD][links[AHEAD]] == 1) & (degrees[BEHIND][links[BEHIND]] == 1)
        moves += list(np.linalg.norm(points[links[AHEAD, plain]] - points[links[BEHIND, plain]], axis=1))
        for way in (AHEAD, BEHIND):
            for row in np.flatnonzero(degrees[way] > 1):
                members = points[links[1 - way, links[way] == row]]
                spans.append(np.linalg.norm(members - members[:, None], axis=2).max())
                hubs.append(np.linalg.norm(members.mean(axis=0) - points[row]))
    move = 1.3 * float(np.quantile(moves or hubs, 0.999)) + 1e-6
    if len(spans) < 10:
        span, hub = max(move * 45 / 40, 1.3 * max(spans, default=0)), max(move * 30 / 40, 1.3 * max(hubs, default=0))
    else:
        span, hub = (1.2 * float(np.quantile(distances, 0.98)) for distances in (spans, hubs))
    return move, span, hub, move
