"""The default hit caller: conditions across replicates, with wells as the unit and plates as blocks."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import stdtr

from motiwlib.arrays import Floats
from motiwlib.stats.design import Design
from motiwlib.stats.evidence import Evidence
from motiwlib.stats.positions import LEAST_INACTIVE, bulk_p, keeps_position
from motiwlib.stats.summaries import WellSummaries, whitening
from motiwlib.stats.verdict import Verdict, adjust, harmonic_mean_p

# A feature with many ties varies little between cells; a few odd cells must not look like a large effect.
LEAST_CELL_VARIANCE = 0.25
# The weight of each question: has any one feature shifted; several together; the spread; the cells' main axis?
SHARES = np.array([0.2, 0.3, 0.15, 0.2])
SPREAD = 2
# Speed is what treatments most often change, so its feature has this weight on top, where it is tested.
SPEED, SPEED_SHARE = ("mean_speed", "msd"), 0.15
PROVISIONAL_RATE = 0.05
ROUNDS = 2
# About the effect, in cell SD, when every treated cell lies beyond every control cell. Ranks can show no more.
COMPLETE_SEPARATION = 2.65


def feature_evidence(summaries: WellSummaries, design: Design) -> Evidence:
    """Each feature by itself. The effects are in standard deviations of the cells of a well."""
    scaled = summaries.mean / np.sqrt(np.maximum(np.diag(summaries.covariance), LEAST_CELL_VARIANCE))
    return Evidence(design, scaled, summaries.log_length, summaries.length_variance, joint=False)


def judge_replicates(summaries: WellSummaries, design: Design, single: Evidence, fdr: float) -> Verdict:
    n_tested = len(summaries.tested)
    axes = summaries.mean[:, :n_tested] @ whitening(summaries.covariance[:n_tested, :n_tested])
    vectors = (axes, summaries.axis_spread @ whitening(summaries.axis_spread_covariance), axes[:, :1])
    kinds = [
        single,
        *(Evidence(design, v, summaries.log_length, summaries.length_variance, joint=True) for v in vectors),
    ]
    weights = _weights(summaries.tested)

    def by_test(ps: Iterable[Floats]) -> Floats:
        of_features, *others = ps
        return np.maximum(np.hstack([of_features[:, :n_tested], *others]), 1e-300)

    group_ps, well_ps = map(by_test, zip(*(kind.p_values() for kind in kinds), strict=True))
    test_p, exposed = group_ps, keeps_position(design)
    for _ in range(ROUNDS):
        inactive = (adjust(harmonic_mean_p(test_p, weights), design.is_test) > PROVISIONAL_RATE) & exposed
        # Where most conditions are active, as in a follow-up, they are no guide to the null.
        if inactive.sum() < max(LEAST_INACTIVE, (design.is_test & exposed).sum() / 2):
            break
        test_p = np.maximum(group_ps, exposed[:, None] * by_test(bulk_p(design, kind.z, inactive) for kind in kinds))

    agreement = _agreement_p(design, kinds[1 : SPREAD + 1])
    group_p = np.maximum(harmonic_mean_p(test_p, weights), _second_witness(design, agreement))
    well_p = harmonic_mean_p(well_ps, weights)
    replicated = (design.n_wells > 1)[design.group] & ~design.is_control
    well_p[replicated] = np.clip(2 * np.minimum(well_p, agreement), 1e-300, 1)[replicated]
    group_q = adjust(group_p, design.is_test)
    # A well is a hit when its condition is, and it shows the change by itself among such wells.
    well_q = np.maximum(group_q[design.group], np.fmax(well_p, adjust(well_p, (group_q <= fdr)[design.group])))
    clearest = np.max(COMPLETE_SEPARATION / np.sqrt(single.variance[1:, :n_tested]))
    limit = 2 * stdtr(design.freedom, -clearest) / (1 - SHARES[SPREAD]) if design.freedom else 1.0
    smallest_p = float(np.clip(limit, 1e-300, group_p[1:].min()))
    spread_only = ((test_p / weights).argmin(1) == n_tested + SPREAD - 1) & (
        np.abs(single.z[:, :n_tested, 0]).max(1) < 4
    )
    return Verdict(group_p, group_q, well_p, well_q, spread_only, smallest_p)


def _weights(tested: Sequence[str]) -> Floats:
    """For each feature, and then for each further question."""
    is_speed = np.isin(tested, SPEED)
    favoured = is_speed if is_speed.any() else ~is_speed
    return np.append(SHARES[0] / len(tested) + SPEED_SHARE * favoured / favoured.sum(), SHARES[1:])


def _agreement_p(design: Design, kinds: list[Evidence]) -> Floats:
    """Does a well depart from its controls in the direction that its replicates do? A one-sided t-test."""
    z = np.nan_to_num(np.hstack([kind.well_z[:, 0] for kind in kinds]))
    residual = np.hstack([kind.residual[:, 0] for kind in kinds])
    direction = (design.by_group @ z)[design.group] - z
    freedom = max(design.freedom, 1)
    noise = np.sum(direction @ (residual.T @ residual / freedom) * direction, axis=1)
    return stdtr(freedom, -np.sum(z * direction, axis=1) / np.sqrt(np.maximum(noise, 1e-300)))


def _second_witness(design: Design, agreement: Floats) -> Floats:
    """A floor under each group's p, so that one wild well cannot carry a condition that has others.

    It is the second-best well's p of agreement, raised to one more than the number of wells.
    """
    second = np.cumsum(design.n_wells) - design.n_wells + (design.n_wells > 1)
    witness = agreement[np.lexsort((agreement, design.group))[second]]
    return np.where(design.n_wells > 1, witness ** (design.n_wells + 1), 0)
