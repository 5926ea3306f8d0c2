"""The exact solver of the matching problem (the paper's equation 1).

    minimise  sum of cost[h] z[h]  +  the disappear and appear costs of the objects left over
    so that   every source and every target is in at most one chosen hypothesis,  z[h] in {0, 1}

Most of the problem falls to exact reductions and to the linear relaxation; what stays fractional is searched
if it is tiny, and otherwise goes to mip.
Frame pairs are independent, so any number of them may be solved in one call.
"""

import logging
import threading
import time
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from motiwlib.arrays import Flags, Floats
from motiwlib.tracks import Rows

TIME_LIMIT = 60.0
# The simplex method is slower than linear, so independent parts go to it in batches of about this size.
BATCH = 4000
INTEGRAL = 1e-6
SEARCH_STEPS = 5000  # about as long as mip takes to start

log = logging.getLogger(__name__)
_mip_lock = threading.Lock()  # CBC keeps global state


class Solution(NamedTuple):
    """`chosen` flags the hypotheses taken. If time ran out they are valid, but `optimal` is false."""

    chosen: Flags
    optimal: bool


def solve(
    sources: ArrayLike,
    targets: ArrayLike,
    cost: ArrayLike,
    disappear: ArrayLike = 0.0,
    appear: ArrayLike = 0.0,
    *,
    time_limit: float = TIME_LIMIT,
    rounding: bool = False,
) -> Solution:
    """Choose the cheapest set of hypotheses that uses no object twice.

    `sources` and `targets` hold one row of object numbers per hypothesis, padded with -1 (or one number
    each). `disappear[i]` is paid if source `i` is left over and `appear[j]` if target `j` is; either may be
    one number for all. `time_limit` is in seconds. With `rounding`, what stays fractional is only rounded.
    """
    gain = -np.asarray(cost, np.float64)
    if len(gain) == 0:
        return Solution(np.zeros(0, bool), True)
    sides = [np.asarray(side, np.int64).reshape(len(gain), -1) for side in (sources, targets)]
    for side, left_over in zip(sides, (disappear, appear), strict=True):
        saved = np.asarray(left_over, np.float64)
        gain = gain + np.where(side >= 0, saved[side] if saved.ndim else saved, 0).sum(axis=1)
    members = np.hstack([sides[0], np.where(sides[1] >= 0, sides[1] + sides[0].max() + 1, -1)])

    # A hypothesis that costs more than its objects appearing and disappearing is in no optimum.
    chosen = np.zeros(len(gain), bool)
    undecided = np.flatnonzero(gain > 0)
    while len(undecided):
        taken, settled = _unrivalled(_incidence(members[undecided]), gain[undecided])
        chosen[undecided[taken]] = True
        undecided = undecided[~settled]
        if settled.mean() < 0.2:
            break

    deadline, optimal = time.monotonic() + time_limit, True
    if len(undecided):
        part = components(members[undecided])
        batch = (np.cumsum(np.bincount(part)) // BATCH)[part]
        for rows in _groups(batch):
            picked = undecided[rows]
            chosen[picked], proven = _optimise(_incidence(members[picked]), gain[picked], deadline, rounding)
            optimal &= proven
    if not (optimal or rounding):
        log.warning("The solver stopped at its time limit of %g s; some links may not be the best.", time_limit)
    return Solution(chosen, optimal)


def _incidence(members: Rows) -> sparse.csr_array:
    """Hypotheses by objects, with the objects numbered afresh."""
    present = members >= 0
    objects, column = np.unique(members[present], return_inverse=True)
    starts = np.append(0, np.cumsum(present.sum(axis=1)))
    return sparse.csr_array((np.ones(len(column)), column, starts), (len(members), len(objects)))


def _unrivalled(uses: sparse.csr_array, gain: Floats) -> tuple[Flags, Flags]:
    """The hypotheses that gain more than their objects' best rivals together, and all they settle."""
    entry_gain, objects = np.repeat(gain, np.diff(uses.indptr)), uses.indices
    best, second = np.zeros((2, uses.shape[1]))
    np.maximum.at(best, objects, entry_gain)
    leads = entry_gain == best[objects]
    leads &= np.bincount(objects, leads)[objects] == 1
    np.maximum.at(second, objects[~leads], entry_gain[~leads])
    rivals = np.add.reduceat(np.where(leads, second[objects], best[objects]), uses.indptr[:-1])
    taken = gain > rivals
    return taken, uses @ (uses.T @ taken) > 0


def components(members: Rows) -> Rows:
    """A number for each row of objects, shared by rows that overlap directly or through others."""
    return _components(_incidence(members))


def _components(uses: sparse.csr_array) -> Rows:
    first = uses.indices[uses.indptr[:-1]]
    pairs = (np.repeat(first, np.diff(uses.indptr)), uses.indices)
    graph = sparse.coo_array((uses.data, pairs), (uses.shape[1],) * 2)
    return connected_components(graph, directed=False)[1][first]


def _groups(key: Rows) -> list[Rows]:
    order = np.argsort(key, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(key[order])) + 1)


def _optimise(uses: sparse.csr_array, gain: Floats, deadline: float, rounding: bool) -> Solution:
    relaxed = _relax(uses, gain, deadline)
    if relaxed is None:
        return Solution(_greedy(uses, gain), False)
    share, price = relaxed
    chosen, optimal = share > 0.5, True
    fractional = np.abs(share - chosen) > INTEGRAL
    if not fractional.any():
        return Solution(chosen, True)

    # Rounding gives a lower bound. What would lose more against the relaxation than that can be left out.
    part = _components(uses)
    rows = np.flatnonzero(np.isin(part, part[fractional]))
    chosen[rows] = _greedy(uses[rows], share[rows] + INTEGRAL * gain[rows] / gain.max())
    if rounding:
        return Solution(chosen, False)
    slack = np.bincount(part, gain * (share - chosen))[part] - (uses @ price - gain)
    rows = rows[(slack[rows] > -INTEGRAL) | chosen[rows]]
    for group in _groups(_components(uses[rows])):
        picked = rows[group]
        if fractional[picked].any() or (chosen[picked] != (share[picked] > 0.5)).any():
            rest = uses[picked], gain[picked]
            better, proven = _search(*rest, price) or _branch(*rest, deadline)
            optimal &= proven
            if gain[picked] @ better > gain[picked] @ chosen[picked]:
                chosen[picked] = better
    return Solution(chosen, optimal)


def _relax(uses: sparse.csr_array, gain: Floats, deadline: float) -> tuple[Floats, Floats] | None:
    """The linear relaxation's solution and each object's dual price, or None if time runs out."""
    import highspy

    if (seconds := deadline - time.monotonic()) <= 0:
        return None
    count, objects = uses.shape
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("presolve", "off")
    highs.setOptionValue("time_limit", seconds)
    nothing = np.zeros(0, np.int32)
    highs.addRows(objects, np.full(objects, -np.inf), np.ones(objects), 0, nothing, nothing, np.zeros(0))
    columns = (uses.indptr[:-1].astype(np.int32), uses.indices.astype(np.int32), uses.data)
    highs.addCols(count, -gain.astype(np.float64), np.zeros(count), np.full(count, np.inf), uses.nnz, *columns)
    highs.run()
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    solution = highs.getSolution()
    return np.array(solution.col_value), -np.array(solution.row_dual)


def _search(uses: sparse.csr_array, gain: Floats, price: Floats) -> Solution | None:
    """Depth-first search, bounded by the prices of the objects still free. None if it takes too long."""
    order = np.argsort(uses @ price - gain)
    if len(order) > 100:
        return None
    objects, local = np.unique(uses.indices, return_inverse=True)
    masks = [sum(1 << k for k in row.tolist()) for row in np.split(local, uses.indptr[1:-1])]
    options = [(h, masks[h], gain[h], spent) for h, spent in zip(order.tolist(), (uses @ price)[order], strict=True)]
    best, best_value, steps = [], 0.0, 0
    stack: list[tuple[list[int], float, float, list]] = [([], 0.0, price[objects].sum(), options)]
    while stack:
        taken, value, unspent, options = stack.pop()
        if value > best_value:
            best, best_value = taken, value
        if options and value + unspent > best_value + INTEGRAL:
            if (steps := steps + 1) > SEARCH_STEPS:
                return None
            (h, mask, gained, spent), *others = options
            free = [option for option in others if not option[1] & mask]
            if len(free) < len(others):
                stack.append((taken, value, unspent, others))
            stack.append(([*taken, h], value + gained, unspent - spent, free))
    return Solution(np.isin(np.arange(len(gain)), best), True)


def _branch(uses: sparse.csr_array, gain: Floats, deadline: float) -> Solution:
    import mip

    with _mip_lock:
        if (seconds := deadline - time.monotonic()) <= 0:
            return Solution(np.zeros(len(gain), bool), False)
        model = mip.Model(sense=mip.MAXIMIZE, solver_name=mip.CBC)
        model.verbose, model.max_mip_gap = 0, 1e-9
        take = [model.add_var(obj=value, var_type=mip.BINARY) for value in gain]
        entries = uses.tocoo()
        for rivals in _groups(entries.col):
            if len(rivals) > 1:
                model.add_constr(mip.xsum(take[h] for h in entries.row[rivals]) <= 1)
        status = model.optimize(max_seconds=seconds)
        chosen = np.array([bool(model.num_solutions) and z.x > 0.5 for z in take])
    return Solution(chosen, status == mip.OptimizationStatus.OPTIMAL)


def _greedy(uses: sparse.csr_array, priority: Floats) -> Flags:
    """A valid choice: each hypothesis in turn, if its objects are still free."""
    chosen, used = np.zeros(len(priority), bool), set[int]()
    objects, starts = uses.indices.tolist(), uses.indptr.tolist()
    for h in np.argsort(-priority).tolist():
        if used.isdisjoint(wanted := objects[starts[h] : starts[h + 1]]):
            chosen[h] = True
            used.update(wanted)
    return chosen
