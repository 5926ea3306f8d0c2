"""The default model's view of each hypothesis. No feature depends on units, rotation or labels.

Each function returns one row per feature and one column per hypothesis.
"""

import numpy as np

from motiwlib.arrays import Float32
from motiwlib.tracking.detections import Detections, length
from motiwlib.tracking.learned.context import Context, log
from motiwlib.tracks import Rows

LARGEST = 8.0  # features are clipped, so that a freak value cannot outvote the rest


def end_features(context: Context, objects: slice, way: int) -> Float32:
    """For disappearing (ahead) or having appeared (behind)."""
    own = context.outlooks[way].features[:, objects]
    return _stacked([], [own], context.movie, context.habits)


def move_features(
    found: Detections, context: Context, source: Rows, target: Rows, lag: Float32 | None = None
) -> Float32:
    """`lag` is given for links across a gap: the number of frames they span."""
    ahead, behind, scales = *context.outlooks, context.scales
    step = found.offset(source, target)
    gap = []
    if lag is not None:
        gap = [np.log(lag), log(length(step) / np.sqrt(lag) / scales.step, 0.2)]
        step = step / lag
    distance = length(step)
    expected, recalled = ahead.step.take(source, axis=1), -behind.step.take(target, axis=1)
    flow = (ahead.flow.take(source, axis=1) - behind.flow.take(target, axis=1)) / 2
    growth, brightening = (found.size[target] - found.size[source], context.light[target] - context.light[source])
    was, now = found.stretch.take(source, axis=1), found.stretch.take(target, axis=1)
    axis = _axis(step)
    surprise = length(step - (expected + recalled) / 2) / scales.surprise
    rows = [
        *gap,
        log(distance, 0.05),
        log(distance / scales.step, 0.3),
        log(distance / (found.radius[source] + found.radius[target]), 0.1),
        log(surprise, 0.5),
        surprise / 4,
        *(
            log(length(step - guess) / scales.surprise, 0.5)
            for guess in (expected, recalled, flow, expected + recalled - flow)
        ),
        growth,
        brightening,
        np.abs(growth + brightening),
        log(np.abs(growth) / scales.size, 1),
        log(np.abs(brightening) / scales.light, 1),
        log(np.abs(behind.size[target] - ahead.size[source]) / scales.size, 1),
        log(np.abs(behind.light[target] - ahead.light[source]) / scales.light, 1),
        log(length(now - was) / scales.stretch, 0.5),
        _dot(was, axis),
        _dot(now, axis),
        _dot(now - was, axis) * np.tanh(distance / found.radius[source]),
    ]
    objects = [ahead.features.take(source, axis=1), behind.features.take(target, axis=1)]
    return _stacked(rows, objects, context.movie, context.habits)


def group_features(found: Detections, context: Context, links: Rows, way: int) -> Float32:
    """For splits (ahead) or merges (behind): one hub, and two or three members in the other frame."""
    own, theirs, scales = context.outlooks[way], context.outlooks[1 - way], context.scales
    present = (links >= 0).T
    hub, members = found.ends[way][links[:, 0]], found.ends[1 - way][np.where(present, links.T, links[:, 0])]
    count = present.sum(axis=0, dtype=np.float32)
    expected = own.step.take(hub, axis=1)
    arms = found.offset(hub[None], members) - expected[:, None]
    reach = length(arms)
    column = np.arange(len(hub))
    nearest = np.where(present, reach, np.inf).argmin(axis=0)
    farthest = np.where(present & (np.arange(3)[:, None] != nearest), reach, -1).argmax(axis=0)
    near, far = members[nearest, column], members[farthest, column]
    short, long = arms[:, nearest, column], arms[:, farthest, column]

    areas = np.exp(found.size[members]) * present
    area = areas.sum(axis=0)
    amount = (areas * np.exp(context.light[members])).sum(axis=0)
    middle, centre = (arms * present).sum(axis=1) / count, (arms * areas).sum(axis=1) / area
    apart = long - short
    span, axis = length(apart), _axis(apart)
    across = apart / (span + np.float32(1e-6))
    parting = theirs.onward.take(far, axis=1) - theirs.onward.take(near, axis=1)
    stretches = [found.stretch.take(rows, axis=1) for rows in (hub, near, far)]
    distances = [length(middle), length(centre), length(short), length(long), span]
    rows = [
        count - 2,
        *(log(distance, 0.1) for distance in distances),
        *(log(distance / scales.surprise, 0.5) for distance in distances),
        *(log(distance / found.radius[hub], 0.2) for distance in distances[1:]),
        log(length(middle + expected), 0.1),
        log(span / (found.radius[near] + found.radius[far]), 0.1),
        log(span / (found.distances[0][near].clip(max=8) + 0.01), 0.1),
        log(span / (found.distances[0][far].clip(max=8) + 0.01), 0.1),
        _dot(short, long) / (distances[2] * distances[3] + np.float32(1e-6)),
        np.tanh(_dot(parting, across) / (2 * scales.step)),
        np.tanh(_dot(own.onward.take(hub, axis=1), across) / (2 * scales.step)),
        *(_dot(stretch, axis) for stretch in stretches),
        length(stretches[1] - stretches[2]),
        log(length(stretches[0] - stretches[1]) / scales.stretch, 0.5),
    ]
    for total, trait, usual, later, scale in (
        (np.log(area), found.size, own.size, theirs.size, scales.size),
        (np.log(amount / area), context.light, own.light, theirs.light, scales.light),
    ):
        rows += [
            total - trait[hub],
            total - usual[hub],
            np.abs(trait[near] - trait[far]),
            *(
                log(np.abs(difference) / scale, 1)
                for difference in (
                    total - trait[hub],
                    trait[near] - trait[far],
                    later[near] - later[far],
                    trait[near] - trait[hub],
                    trait[far] - trait[hub],
                    (later[near] + later[far]) / 2 - usual[hub],
                )
            ),
        ]
    rows.append(log(np.abs(np.log(amount) - found.size[hub] - context.light[hub]), 0.1))
    objects = [own.features.take(hub, axis=1), *(theirs.features.take(m, axis=1) for m in (near, far))]
    return _stacked(rows, objects, context.movie, context.division, context.habits)


def _dot(first: Float32, second: Float32) -> Float32:
    return np.einsum("dn,dn->n", first, second)


def _axis(vectors: Float32) -> Float32:
    """The cosine and sine of twice the heading, to compare with an object's stretch."""
    x, y = vectors[:2]
    return np.array([x * x - y * y, 2 * x * y]) / (x * x + y * y + np.float32(1e-9))


def _stacked(rows: list[Float32], blocks: list[Float32], *constants: Float32) -> Float32:
    shared = np.concatenate(constants)
    constant = np.broadcast_to(shared[:, None], (len(shared), blocks[0].shape[1]))
    features = np.concatenate([*(row[None] for row in rows), *blocks, constant], dtype=np.float32)
    own = features[: len(rows)]
    np.clip(own, -LARGEST, LARGEST, out=own)
    return features
