"""What still differs in how a condition and its controls were filmed, once their tracks have been matched.

Each difference is measured like any effect. The bias that it could cause is added to the standard errors, so that
no hit rests on it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from motiwlib.arrays import Flags, Floats
from motiwlib.hits.design import Design
from motiwlib.hits.measures import Measures
from motiwlib.hits.model import Estimates
from motiwlib.hits.summaries import INTERVAL_TOLERANCE, WellSummaries

# In units of a measure's SD between replicates: its change when the mean time of observation doubles, as real cells
# speed up or tire, and when noise raises the squared step by a factor of e.
TIME_SLOPE, NOISE_SLOPE = 3.0, 20.0
# The same, per unit of log interval. A random walk's speed falls as the root of the interval, and a run's not at all.
INTERVAL_SLOPE, SPEED_INTERVAL_SLOPE = 15.0, 0.4
NOISE_FREE = ("persistence_time", "motility_coefficient", "noise_free_speed")
# Noise counts as different from this many standard errors, and this share of the squared step.
EVIDENT, LEAST_NOISE = 2.0, 0.04
# A change of persistence alters the first growth of the MSD by up to this many times what it does to the second.
PERSISTENCE_SLOPE = 3.0
# A field moves one way when that is beyond doubt, and at least this share of its cells' speed.
DRIFT_P, LEAST_DRIFT = 1e-3, 0.05


class Filming(NamedTuple):
    """The estimates as they stand after the allowances, and by how much each group's noise exceeds its controls'."""

    estimates: Estimates
    noise: Floats


def allow_for_filming(estimates: Estimates, measures: Measures, design: Design) -> Filming:
    def gap(name: str) -> Floats:
        """Less what chance gives, which the scatter of the wells holds already."""
        effect, error = estimates.effect[:, [measures[name]]], estimates.well_error[:, [measures[name]]]
        return np.sqrt(np.maximum(effect**2 - error**2, 0))

    estimates = estimates.widened(gap("log length") * measures.length_slope)
    if "first_step" not in measures:
        return Filming(estimates, np.zeros(design.n_groups))

    noise, speed = _excess_noise(estimates, measures), measures["mean_speed"]
    slope = NOISE_SLOPE * measures.replicate_sd * ~np.isin(measures.names, NOISE_FREE)
    slope[speed] = 0.5
    estimates = estimates.widened(noise[:, None] * slope).widened(gap("time") * TIME_SLOPE * measures.replicate_sd)
    slope = INTERVAL_SLOPE * measures.replicate_sd
    slope[[speed, measures["noise_free_speed"]]] = SPEED_INTERVAL_SLOPE
    estimates = estimates.widened(gap("log interval") * slope)
    differs = np.abs(noise) > LEAST_NOISE
    return Filming(estimates.replacing(speed, measures["noise_free_speed"], differs, design), noise * differs)


def _excess_noise(estimates: Estimates, measures: Measures) -> Floats:
    """The change in the log of MSD(1) / (MSD(2) - MSD(1)) that neither chance nor the cells can explain.

    Slower cells raise it, as the same noise is a larger share of their steps, and so do less persistent ones. Where
    the rest of the curve has changed too, noise is blamed only if it explains an apparent change of speed.
    """

    def beyond_chance(name: str) -> Floats:
        effect, error = estimates.effect[:, measures[name]], estimates.error[:, measures[name]]
        return np.sign(effect) * np.maximum(np.abs(effect) - EVIDENT * error, 0)

    share = np.clip(-np.expm1(estimates.level[:, measures["signal_share"]]), 0, 1)
    by_speed = np.log1p(share * np.expm1(-beyond_chance("early_growth")))
    by_persistence = -PERSISTENCE_SLOPE * beyond_chance("second_growth")
    least = np.minimum(by_speed, 0) + np.minimum(by_persistence, 0)
    most = np.maximum(by_speed, 0) + np.maximum(by_persistence, 0)
    change = beyond_chance("first_step")
    shape = [measures["second_growth"], measures["late_growth"]]
    same_shape = (np.abs(estimates.effect[:, shape]) < EVIDENT * estimates.well_error[:, shape]).all(1)
    as_seen, without_noise = np.abs(estimates.effect[:, [measures["mean_speed"], measures["noise_free_speed"]]]).T
    same_interval = np.abs(estimates.effect[:, measures["log interval"]]) < INTERVAL_TOLERANCE
    is_noise = same_interval & (same_shape | (without_noise < as_seen))
    return np.nan_to_num(change - np.clip(change, least, most)) * is_noise


@np.errstate(invalid="ignore", divide="ignore")
def moves_one_way(summaries: WellSummaries, design: Design) -> Flags:
    """Which groups' fields move as a whole, all in one direction or each in its own."""
    if not summaries.columns.matched:
        return np.zeros(design.n_groups, bool)
    velocity = np.column_stack([summaries.basic("drift_x"), summaries.basic("drift_y")])
    squared = np.sum(velocity**2, axis=1)
    df = np.maximum(design.size - 1, 1)
    # The sampling variance of a well's mean velocity, summed over both axes.
    variance = design.group_mean((summaries.basic("drift_squared") - squared) / df)
    df, n = 2 * design.by_group @ df, design.n_wells
    common, each = np.sum(design.group_mean(velocity) ** 2, axis=1), design.group_mean(squared)
    least = (LEAST_DRIFT * design.group_mean(summaries.basic("mean_speed"))) ** 2
    together = (fdtrc(2, df, common / variance * n) < DRIFT_P / design.n_groups) & (common > least)
    apart = (fdtrc(2 * n, df, each / variance) < DRIFT_P / design.n_groups) & (each - variance > 4 * least)
    return together | apart
