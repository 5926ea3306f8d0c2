"""A tracking model from annotated movies."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from motiwlib.compute import one_blas_thread
from motiwlib.errors import MotiwError, counted, suggestion
from motiwlib.tracking.annotation import AnnotatedMovie, annotate
from motiwlib.tracking.learned.likelihood import adapt
from motiwlib.tracking.paper.svm import fit_paper_model
from motiwlib.tracking.scenes import Frames, Table
from motiwlib.tracking.tracker import scenes_of
from motiwlib.tracking.tracking_model import TrackingModel
from motiwlib.tracks import Tracks

FEWEST_LINKS = 10

Method = Literal["default", "network", "paper"]  # "network" is the default, under the name that its files record


def train_tracker(
    truth: Tracks | Sequence[Tracks],
    masks: Frames | Table | Sequence[Frames | Table | None] | None = None,
    movie: Frames | Sequence[Frames | None] | None = None,
    *,
    method: Method = "default",
    features: Sequence[str] | str = "all",
    seed: int = 0,
) -> TrackingModel:
    """Learn a tracking model from annotated tracks.

    The objects come from `masks` and `movie` as in `track`, and are paired with the truth's spots by position.
    Without either, they are the truth's own spots.

    Parameters
    ----------
    truth
        One `Tracks`, or a list. It may cover only some cells or frames.
    masks
        Label images or a table of detections; a list if `truth` is one.
    movie
        The images; a list if `truth` is one.
    method
        "default" (or "network") adapts the shipped networks. "paper" fits the paper's structured SVM.
    features
        The object features, or groups of them, that the paper's method measures in the masks.
    seed
        For the sampling of frames.

    Returns
    -------
    TrackingModel
        To give to `track` as `model`.

    Examples
    --------
    >>> import motiwlib as mw
    >>> truth = mw.simulate.movie(frames=5, cells=10).truth
    >>> model = mw.train_tracker(truth)
    >>> len(mw.track(spots=truth, model=model).spots) == len(truth.spots)
    True
    """
    if method not in ("default", "network", "paper"):
        raise MotiwError(f"There is no tracking method {method!r}. {suggestion(method, ['default', 'paper'])}")
    given: list[Any] = [[truth], [masks], [movie]] if isinstance(truth, Tracks) else [truth, masks, movie]
    truths = list(given[0])
    all_masks, all_images = ([None] * len(truths) if each is None else list(each) for each in given[1:])
    if not len(all_masks) == len(all_images) == len(truths):
        raise MotiwError(f"There are {len(truths)} truths. Give a list of as many masks, and of as many movies.")

    dataset = []
    for tracks, labels, images in zip(truths, all_masks, all_images, strict=True):
        spots = tracks if labels is None and images is None else None
        scenes = scenes_of(labels, images, spots, features if method == "paper" else ())
        dataset += [annotate(scene, tracks) for scene in scenes if scene.objects["frame"].nunique() > 1]
    return train(dataset, method, seed)


@one_blas_thread()
def train(
    dataset: list[AnnotatedMovie], method: Method, seed: int = 0, start: TrackingModel | None = None
) -> TrackingModel:
    """`start` is the model to adapt, if not the shipped one."""
    n_links = sum(movie.annotation.n_links for movie in dataset)
    if n_links < FEWEST_LINKS:
        raise MotiwError(
            f"Only {n_links} of the truth's links join objects of consecutive frames, and training needs "
            f"{FEWEST_LINKS}. Annotate more."
        )
    description = f"trained on {n_links:,} links in {counted(len(dataset), 'movie')}"
    dataset = [movie for movie in dataset if movie.annotation.n_links]
    rng = np.random.default_rng(seed)
    if method == "paper":
        return fit_paper_model(dataset, description, rng)
    return adapt(start or TrackingModel.default(), dataset, description, rng)
