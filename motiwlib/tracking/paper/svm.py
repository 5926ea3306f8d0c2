"""The structured SVM that learns the paper's weights.

    minimise  |w|^2 / 2  +  C sum of slack^2 / true events missed
    so that   score(truth) - score(rival)  >=  true events that the rival misses  -  slack

Each round finds the most violated rival matching by rounding the relaxation. Where it differs from the truth
falls into independent places, and each becomes a constraint with its own slack. The events of objects
that nobody annotated are latent: the truth is completed with the best ones under the current weights.
"""

import numpy as np
from scipy import sparse

from motiwlib.arrays import Flags, Floats
from motiwlib.linking.mlp import MLP
from motiwlib.linking.solver import components, solve
from motiwlib.tracking.annotation import Annotation
from motiwlib.tracking.learned.hypotheses import slots_of
from motiwlib.tracking.learned.passes import gains
from motiwlib.tracking.paper.matches import Matches

C = 0.5
ROUNDS = 25
TOLERANCE = 0.1  # of the margin


def fit_svm(matches: Matches, annotation: Annotation) -> dict[str, MLP]:
    """A linear score for each event type."""
    sources, targets, features = matches
    slots = slots_of(sources, targets)
    true, open_ = annotation.judge(sources, targets)
    alone = np.append((annotation.known & (annotation.degrees() == 0)).T, False)
    # What choosing a hypothesis adds to the number of true events missed.
    loss = alone[slots].sum(axis=1) - true.astype(np.float64)
    networks = {name: _scaled(values) for name, values in features.items()}
    scaled = [
        np.vstack(
            [(features[name] - net.centre[:, None]) / net.spread[:, None], np.ones(features[name].shape[1], np.float32)]
        ).T.copy()
        for name, net in networks.items()
    ]
    bounds = np.cumsum([block.shape[1] for block in scaled])[:-1]
    weights = np.zeros(sum(block.shape[1] for block in scaled), np.float32)
    move, _, _, split, merge = parts = np.split(weights, bounds)
    # A start that prefers short moves. A move's features end with its length, its turn and the constant.
    move[-3], split[-1], merge[-1] = -4, -2, -2

    def best(gain: Floats, among: Flags | slice) -> Flags:
        return solve(sources[among], targets[among], -gain[among], strategy="round").chosen

    rows, margins, seen = [], [], set[bytes]()
    for _ in range(ROUNDS):
        gain = gains([(block @ part)[None] for block, part in zip(scaled, parts, strict=True)], slots)
        truth = true.copy()
        truth[open_] = best(gain, open_)
        sign = truth.astype(np.float32) - best(gain + loss, slice(None))
        if not len(changed := np.flatnonzero(sign)):
            break
        place = np.unique(components(slots[changed]), return_inverse=True)[1]
        moves = sparse.csr_array((sign[changed], (place, changed)), (place.max() + 1, len(sign)))
        entry, column = np.nonzero(slots[changed] >= 0)
        ends = sparse.csr_array(
            (-sign[changed][entry], (place[entry], slots[changed][entry, column])), (moves.shape[0], len(alone) - 1)
        )
        first, second = len(scaled[0]), len(scaled[0]) + len(scaled[3])
        selections = (moves[:, :first], ends[:, ::2], ends[:, 1::2], moves[:, first:second], moves[:, second:])
        difference = np.hstack([chosen @ block for chosen, block in zip(selections, scaled, strict=True)])
        missed = -(moves @ loss)
        violated = (missed > 0) & (difference @ weights < (1 - TOLERANCE) * missed)
        new = [k for k in np.flatnonzero(violated) if difference[k].tobytes() not in seen]
        seen.update(difference[k].tobytes() for k in new)
        rows.append(difference[new])
        margins.append(missed[new])
        if not seen or (len(rows) > 1 and len(new) <= 0.0005 * true.sum()):
            break
        weights[:] = _separate(np.vstack(rows), np.concatenate(margins))
    for network, part in zip(networks.values(), parts, strict=True):
        network.layers[0][0] = part
    return networks


def _scaled(features: np.ndarray) -> MLP:
    """A linear network that maps each feature's range to [-1, 1]."""
    low, high = (features.min(axis=1), features.max(axis=1)) if features.size else np.zeros((2, len(features)))
    spread = np.where(high > low, (high - low) / 2, 1)
    return MLP.from_arrays([(low + high) / 2, spread, np.zeros((1, len(features) + 1))])


def _separate(differences: np.ndarray, margins: Floats) -> Floats:
    """The quadratic program over the constraints so far, which is an ordinary linear SVM once scaled.

    With squared slacks Newton's method solves it in a few steps, and draws no random numbers.
    """
    from sklearn.svm import LinearSVC

    # It wants two classes, so one constraint is shared with its mirror image.
    points = differences / margins[:, None]
    points, weight = np.vstack([points, -points[0]]), np.append(margins, margins[0] / 2)
    weight[0] /= 2
    svm = LinearSVC(C=C, dual=False, fit_intercept=False, tol=1e-3)
    return svm.fit(points, np.arange(len(points)) < len(margins), sample_weight=weight).coef_[0]
