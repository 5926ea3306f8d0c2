"""Training of the default model's networks, by the likelihood of whole frame pairs.

The gradient for a hypothesis is its probability, less its probability given the annotation. Objects that
nobody annotated are summed over, so partial annotation needs nothing special.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from motiwlib.arrays import Flags, Float32
from motiwlib.linking.mlp import Adam
from motiwlib.linking.propagation import marginals
from motiwlib.tracking.annotation import Annotation, among
from motiwlib.tracking.detections import AHEAD, BEHIND, Detections, length
from motiwlib.tracking.learned.hypotheses import Belief, Hypotheses
from motiwlib.tracking.learned.passes import Networks, Pass, blocks, gains
from motiwlib.tracks import Rows

LESSON = 300  # objects; small, so that a batch mixes many movies
BATCH = 12  # lessons
RESTRAINT = 1e-4


class Lesson(NamedTuple):
    """A few frame pairs with their answers. All but `features` have one entry per kind of hypothesis."""

    features: dict[str, Float32]
    slots: list[Rows]
    true: list[Flags]
    open: list[Flags]
    fault: Float32  # for each split: 1, 0, or NaN if it is false or nobody knows


def lessons(found: Detections, belief: Belief | None, annotation: Annotation) -> list[Lesson]:
    """What the pass after `belief` should learn from one movie."""
    if belief is None:
        annotation = _without_branches(found, annotation)
    pose, result = Pass(found, belief).problem, []
    posed = [pose(*block) for block in blocks(found, LESSON)]
    if not posed:
        return []
    everything = Hypotheses(*(np.concatenate(kind) for kind in zip(*(p.hypotheses for p in posed), strict=True)))
    sizes = np.array([[len(kind) for kind in problem.hypotheses] for problem in posed])
    true, open_ = (
        np.split(flags, np.cumsum(sizes.T)[:-1]) for flags in annotation.judge(*everything.objects(found.ends))
    )
    faulty = np.full(found.ends.shape[1] + 1, np.nan, np.float32)
    if annotation.faulty is not None:
        faulty[:] = np.append(among(found.ends, annotation.links[:, annotation.faulty]), False)
    for k, (hypotheses, slots, features) in enumerate(posed):
        answers = true[k :: len(posed)]
        fault = np.where(answers[1], faulty[hypotheses.splits].max(axis=1), np.nan)
        by_kind = np.split(slots, np.cumsum(sizes[k, :2]))
        if any(answer.any() for answer in answers):
            result.append(Lesson(features, by_kind, answers, open_[k :: len(posed)], fault))
    return result


def _without_branches(found: Detections, annotation: Annotation) -> Annotation:
    """The first pass knows only moves, so it is taught the shortest link of each split and merge."""
    links = annotation.links[:, np.argsort(length(found.offset(*annotation.links)))]
    for way in (AHEAD, BEHIND):
        links = links[:, np.sort(np.unique(links[way], return_index=True)[1])]
    return Annotation(links, annotation.known)


def fit(
    networks: Networks, course: Sequence[Lesson], steps: int, rate: float, rng: np.random.Generator, decay: float = 0.0
) -> None:
    """Improve the networks that the lessons are for, in place."""
    optimisers = {name: Adam(networks[name], decay) for name in course[0].features}
    for step in range(steps):
        batch = [course[k] for k in rng.choice(len(course), min(BATCH, len(course)), replace=False)]
        values = {
            name: networks[name].activations(np.hstack([lesson.features[name] for lesson in batch]))
            for name in optimisers
        }
        slopes = _slopes(batch, [layers[-1] for layers in values.values()])
        for (name, optimiser), slope in zip(optimisers.items(), slopes, strict=False):
            optimiser.step(networks[name].gradients(values[name], slope), schedule(step, steps) * rate)


def schedule(step: int, steps: int) -> float:
    """The share of the full learning rate: a short rise, then a straight fall."""
    return min((step + 1) / (0.03 * steps + 1), 1) * (1 - step / steps)


def _slopes(batch: list[Lesson], outputs: list[Float32]) -> list[Float32]:
    """The gradient of the negative log-likelihood at each network's outputs."""
    first = 2 * np.cumsum([0, *(list(lesson.features.values())[1].shape[1] for lesson in batch)])
    order = [(kind, k, lesson) for kind in range(3) for k, lesson in enumerate(batch)]
    slots = np.vstack([np.where(one.slots[kind] >= 0, one.slots[kind] + first[k], -1) for kind, k, one in order])
    given = np.concatenate([one.true[kind] for kind, _, one in order]).astype(np.float64)
    open_ = np.concatenate([one.open[kind] for kind, _, one in order])
    gain = gains(outputs, slots)
    given[open_] = marginals(slots[open_], gain[open_])
    excess = marginals(slots, gain) - given
    # Propagation is cut short, and its small bias would push the scores outwards for ever.
    excess += RESTRAINT * (gain - gain.clip(-25, 20))
    excess[np.abs(excess) < 1e-7] = 0
    alone = -np.bincount(slots.ravel() + 1, np.repeat(excess, 4), first[-1] + 1)[1:]
    move, *groups = np.split(excess, np.cumsum([outputs[0].shape[1], *(o.shape[1] for o in outputs[3:4])]))
    slopes = [np.zeros_like(output) for output in outputs]
    for slope, values in zip(slopes, (move, alone[::2], alone[1::2], *groups), strict=False):
        slope[0] = values
    if len(outputs) > 3:
        slopes[3][1] = np.nan_to_num(expit(outputs[3][1]) - np.concatenate([one.fault for one in batch]))
    return slopes
