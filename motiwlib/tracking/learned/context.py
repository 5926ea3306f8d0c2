"""What one pass teaches the next: the movie's own scales, the local flow, and each cell's past and future.

An object's context in one direction never uses its own link in that direction, so a mistake cannot vouch for
itself.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from motiwlib.arrays import Float32
from motiwlib.compute import kernel, map_threads
from motiwlib.tracking.detections import AHEAD, BEHIND, Detections, length
from motiwlib.tracking.learned.hypotheses import Belief
from motiwlib.tracks import Rows

SAMPLE = 20_000  # links that the movie's scales are estimated from
# How much of a track's memory survives each frame: for its usual looks and motion, and for events.
SHORT, LONG = 0.65, 0.9
OLDEST = 100  # frames; far beyond the training movies, the networks would be guessing


class Scales(NamedTuple):
    """The median change from one frame to the next."""

    step: float
    surprise: float  # what remains of a step after the prediction
    size: float
    light: float
    stretch: float


class Outlook(NamedTuple):
    """What is expected of each object in one direction of time."""

    flow: Float32  # its neighbours' step
    step: Float32  # its own, predicted from the flow and from its other links
    onward: Float32  # its step in the opposite direction
    size: Float32  # averages over the stretch of track on the opposite side
    light: Float32
    features: Float32


@dataclass(frozen=True, eq=False)
class Context:
    outlooks: tuple[Outlook, ...]
    light: Float32  # with bleaching and flicker taken out
    scales: Scales
    movie: Float32  # features that all of the movie's hypotheses share
    division: Float32  # the movie's typical mother and daughters
    habits: Float32  # how its cells behave: do they leap, overlap, multiply, or drop out and return?


class _Links(NamedTuple):
    """Each object's most probable plain link in one direction, and what the neighbours do."""

    partner: Rows
    sure: Float32
    step: Float32
    flow: Float32
    scatter: Float32
    support: Float32


def log(value: Float32 | float, floor: float) -> Float32:
    return np.log(value + np.float32(floor))


def context(found: Detections, belief: Belief, *, brief: bool = False) -> Context:
    """`brief` leaves out the objects' own histories, which mean little before the first pass."""
    links = list(map_threads(lambda way: _best_links(found, belief, way), (AHEAD, BEHIND)))
    partner, sure = links[AHEAD].partner, links[AHEAD].sure
    sample = np.flatnonzero(sure > 0.3)
    sample = sample[:: len(sample) // SAMPLE + 1]
    light = _steady_light(found, partner, sure)

    def typical(change: Float32, floor: float, default: float) -> float:
        return float(np.median(change) if len(change) > 2 else default) + floor

    histories = list(map_threads(lambda way: _history(found, belief, links, light, way), (AHEAD, BEHIND)))
    steps = [
        _predicted(links, history, way, sample if way == AHEAD else partner[sample])
        for way, history in enumerate(histories)
    ]
    to = partner[sample]
    step = typical(length(links[AHEAD].step[:, sample]), 0.01, 0.1)
    surprises = length((links[AHEAD].step - steps[AHEAD])[:, sample])
    scales = Scales(
        step,
        typical(surprises, 0.01, 0.1),
        typical(np.abs(found.size[to] - found.size[sample]), 0.01, 0.05),
        typical(np.abs(light[to] - light[sample]), 0.01, 0.05),
        typical(length(found.stretch[:, to] - found.stretch[:, sample]), 0.02, 0.1),
    )
    has_next = [found.time < found.time[-1], found.time > 0]
    inner = found.border(found.position, found.time) > 1
    ending = belief.ending * has_next
    events = [*(ending * inner), *ending, *belief.branching]
    rates = np.log([(event.sum() + 0.3) / (len(found) + 30) + 5e-4 for event in events])
    movie = [
        *found.known,
        len(found.position) == 3,
        *np.log(scales),
        np.log(np.median(found.radius)),
        found.size.std(),
        light.std(),
        np.log(1.005 - sure[sample].mean()) if len(sample) else -2,
        *rates,
    ]

    def outlook(way: int) -> Outlook:
        history, own, other = histories[way], links[way], links[1 - way]
        counts = np.diff(found.starts)
        then = np.clip(found.time + (1 if way == AHEAD else -1), 0, len(counts) - 1)
        size, shine = found.size + history["size"], light + history["light"]
        features = [
            found.size,
            light,
            length(found.stretch),
            np.tanh(found.border(found.position, found.time) / (2 * found.radius + step)),
            np.tanh(found.border(found.position + steps[way], then) / (found.radius + 2 * scales.surprise)),
            log(found.distances[0].clip(max=5), 0.1),
            log(own.scatter / scales.surprise, 0.3),
            np.log((counts[then] + 3) / (counts[found.time] + 3)).clip(-1.5, 1.5),
        ]
        if not brief:
            lopsided = (found.offset(np.arange(len(found))[None], found.neighbours) / (found.distances + 1e-6)).mean(
                axis=1
            )
            features += [
                length(lopsided),
                log(found.distances[3].clip(max=8), 0.1),
                own.support,
                other.sure,
                ~has_next[1 - way],
                log(history["pace"] / scales.surprise, 0.3) * (history["frames"] > 0.1),
                log(length(other.step - steps[1 - way]) / scales.surprise, 0.3) * other.sure,
                (found.size - found.size[other.partner]) * other.sure,
                (light - light[other.partner]) * other.sure,
                history["size"],
                history["light"],
                log(history["frames"], 1),
                np.minimum(history["frames"] * np.exp(rates[-2]), 1.5),
                *history["events"],
                belief.joining[1 - way],
                _loose_end_nearby(found, belief, steps[way], light, scales, way),
            ]
        return Outlook(own.flow, steps[way], other.step * other.sure, size, shine, np.array(features, np.float32))

    outlooks = tuple(map_threads(outlook, (AHEAD, BEHIND)))
    returning = np.zeros_like(ending) if brief else np.array([one.features[-1] for one in outlooks])
    habits = _habits(found, belief, surprises / scales.surprise, ending * inner, returning)
    division = _typical_division(found, belief, light)
    return Context(outlooks, light, scales, np.array(movie, np.float32), division, habits)


def _best_links(found: Detections, belief: Belief, way: int) -> _Links:
    moves = belief.hypotheses.moves
    chance = belief.probability[: len(moves)]
    own, other = found.ends[way][moves], found.ends[1 - way][moves]
    sure, partner = np.zeros(len(found), np.float32), np.arange(len(found))
    np.maximum.at(sure, own, chance)
    best = chance == sure[own]
    partner[own[best]] = other[best]
    step = found.offset(np.arange(len(found)), partner)

    trust = (sure**2)[found.neighbours]
    weight = trust / (found.distances**2 + np.float32(0.5))
    total = weight.sum(axis=0) + np.float32(1e-3)
    theirs = step.take(found.neighbours, axis=1)
    flow = np.einsum("dkn,kn->dn", theirs, weight) / total
    scatter = np.einsum("kn,kn->n", length(theirs - flow[:, None]), weight) / total
    return _Links(partner, sure, step, flow, scatter, (trust * np.isfinite(found.distances)).mean(axis=0))


def _steady_light(found: Detections, partner: Rows, sure: Float32) -> Float32:
    """Take out the change in brightness that a frame's cells share."""
    if not found.light.any():
        return found.light
    change = _medians(found.light[partner] - found.light, found.time, sure > 0.5)
    light = found.light - np.append(0, np.cumsum(change))[found.time]
    return (light - np.median(light)).astype(np.float32)


def _medians(values: Float32, time: Rows, use: np.ndarray) -> np.ndarray:
    """The median at each time, or zero where there are too few values."""
    values, counts = values[use], np.bincount(time[use], minlength=time[-1] + 1)
    ordered = np.append(values[np.argsort(time[use] * 32.0 + values)], 0)
    first = np.cumsum(counts) - counts
    return np.where(counts >= 8, (ordered[first + counts // 2] + ordered[first + (counts - 1) // 2]) / 2, 0)


def _history(found: Detections, belief: Belief, links: list[_Links], light: Float32, way: int) -> dict[str, Float32]:
    """Fading averages along the stretch of track that leads up to each object."""
    back = links[1 - way]
    own_step = back.step - back.flow
    averaged: list[np.ndarray] = [
        np.ones(len(found)),
        length(own_step),
        found.size[back.partner],
        light[back.partner],
        *back.step,
        *own_step,
    ]
    edge = found.time == (0 if way == AHEAD else found.time[-1])
    events = [belief.joining[1 - way], belief.branching[1 - way], belief.ending[1 - way] * ~edge]
    values = np.array([back.sure, *events, *(back.sure * value for value in averaged)], np.float32).T.copy()
    fading = np.array([1, LONG, LONG, LONG, *[SHORT] * len(averaged)], np.float32)
    _accumulate(values, back.partner, back.sure, fading, way == BEHIND)
    values = values.T.copy()
    weight = values[4] + np.float32(0.05)
    pace, size, shine = values[5:8] / weight
    share = values[4] / weight
    return {
        "frames": values[0].clip(max=OLDEST),
        "events": values[1:4],
        "pace": pace,
        "size": size - share * found.size,
        "light": shine - share * light,
        "steps": values[8:].reshape(2, -1, len(found)) / (weight + 1),
    }


@kernel
def _accumulate(values: Float32, partner: Rows, sure: Float32, fading: Float32, backwards: bool) -> None:
    for k in range(len(values)):
        item = len(values) - 1 - k if backwards else k
        for column in range(len(fading)):
            values[item, column] += fading[column] * sure[item] * values[partner[item], column]


def _predicted(links: list[_Links], history: dict[str, Float32], way: int, sample: Rows) -> Float32:
    """Each object's step, by a regression fitted to this movie's own mix of flow and persistence."""
    own, back = links[way], links[1 - way]
    terms = np.array(
        [own.flow, own.flow * own.support, back.step * back.sure, back.flow * back.sure, *history["steps"]]
    )
    x, y = terms[:, :, sample].astype(np.float64), own.step[:, sample]
    size = length(y)
    weight = own.sure[sample] / (size + (np.median(size) if len(size) else 0) + 1e-3)
    x, y = (x * np.sqrt(weight)).reshape(len(terms), -1), (y * np.sqrt(weight)).ravel()
    ridge = (10 * (y @ y) / max(len(y), 1) + 1e-9) * np.eye(len(terms))
    return np.einsum("k,kdn->dn", np.linalg.solve(x @ x.T + ridge, x @ y).astype(np.float32), terms)


def _loose_end_nearby(
    found: Detections, belief: Belief, step: Float32, light: Float32, scales: Scales, way: int
) -> Float32:
    """Near 1 if a like object turns up unexplained two frames on, as when a cell is missed once."""
    result = np.zeros(len(found), np.float32)
    askers, loose = np.flatnonzero(belief.moving[way] < 0.98), np.flatnonzero(belief.moving[1 - way] < 0.7)
    if len(askers) and len(loose):
        place = np.vstack(
            [
                found.position / (3 * scales.surprise + 0.1),
                found.size / (6 * scales.size),
                light / (6 * scales.light),
                1e3 * found.time,
            ]
        )
        sought = place[:, askers]
        sought[: len(step)] += 1.5 * step[:, askers] / (3 * scales.surprise + 0.1)
        sought[-1] += 2e3 if way == AHEAD else -2e3
        result[askers] = 1 / (1 + KDTree(place[:, loose].T).query(sought.T, distance_upper_bound=5)[0] ** 2)
    return result


def _habits(found: Detections, belief: Belief, surprises: Float32, ending: Float32, returning: Float32) -> Float32:
    """`returning` is near 1 for the loose ends that have a match two frames on."""
    moves, splits, _ = belief.hypotheses
    split, counts = belief.probability[len(moves) : len(moves) + len(splits)], np.diff(found.starts)
    nearest = found.distances[0][:: len(found) // SAMPLE + 1].clip(max=5)
    habits = [
        *log(np.quantile(np.append(surprises, 2), [0.9, 0.99]), 0.5),
        *log(np.quantile(nearest, [0.01, 0.1]), 0.1),
        np.tanh(20 * np.log((counts[-1] + 3) / (counts[0] + 3)) / len(counts)),
        4 * ((ending * returning).sum() + 0.3) / (ending.sum() + 3),
        2 * (split @ belief.fault + 0.5) / (split.sum() + 2),
    ]
    return np.array(habits, np.float32)


def _typical_division(found: Detections, belief: Belief, light: Float32) -> Float32:
    """Means over the splits believed to be divisions, drawn towards zero while they are few."""
    moves, splits, _ = belief.hypotheses
    weight = belief.probability[len(moves) : len(moves) + len(splits)] ** 2 * (1 - belief.fault)
    mother, (first, second) = found.ends[AHEAD][splits[:, 0]], found.ends[BEHIND][splits[:, :2].T]
    traits = [
        np.ones(len(splits)),
        log(length(found.offset(first, second)), 0.1),
        log(length(found.offset(mother, first) + found.offset(mother, second)), 0.1),
        found.size[mother],
        (found.size[first] + found.size[second]) / 2,
        (light[first] + light[second]) / 2 - light[mother],
    ]
    return (np.array(traits) @ weight / (weight.sum() + 3)).astype(np.float32)
