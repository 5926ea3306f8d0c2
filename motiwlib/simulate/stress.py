"""Screens simulated at the level of features, with the faults that break hit callers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from motiwlib.simulate.layouts import ScreenWithTruth, plate_layout

# Like real tracks: 7 of 15 components hold 96% of the variance.
VARIANCES = 15 * np.array([0.36, 0.22, 0.14, 0.09, 0.07, 0.05, 0.03, *[0.005] * 8])


@dataclass(frozen=True)
class Scenario:
    """Replicate plates with one layout. Sizes are in standard deviations of the cells.

    In a hit, `affected` of the cells shift by `shift` (drawn from that range) along one of the first three
    components, and all of them scatter `spread` times as widely. `repeated` is the share of the well variance
    that belongs to the position; `position_shift` moves a fifth of the positions along one component.
    """

    conditions: int = 376
    controls: int = 8
    replicates: int = 3
    hits: int = 38
    affected: float = 0.3
    shift: tuple[float, float] = (2.0, 6.0)
    spread: float = 1.0
    tracks: int = 150
    test_tracks: float = 1.0
    well_effect: float = 0.15
    heavy_tails: bool = False
    repeated: float = 0.0
    position_shift: float = 0.0


_USUAL = Scenario()
SCENARIOS = {
    "no well effect": replace(_USUAL, well_effect=0),
    "well effect": _USUAL,
    "heavy tails": replace(_USUAL, heavy_tails=True),
    "twice the tracks": replace(_USUAL, test_tracks=2),
    "half the tracks": replace(_USUAL, test_tracks=0.5),
    "half the tracks, no well effect": replace(_USUAL, test_tracks=0.5, well_effect=0),
    "repeating positions": replace(_USUAL, repeated=0.25),
    "shifted positions": replace(_USUAL, position_shift=0.3),
}
FURTHER = {
    "weak effects": replace(_USUAL, shift=(1, 2)),
    "15% of cells shifted by 3 SD": replace(_USUAL, affected=0.15, shift=(3, 3)),
    "1.5 times the spread, same mean": replace(_USUAL, affected=0, spread=1.5),
    "3 hits of 376": replace(_USUAL, hits=3),
    "follow-up: 280 hits of 376": replace(_USUAL, hits=280),
    "one plate, no replicates": replace(_USUAL, replicates=1),
    "12 conditions, 4 controls": replace(_USUAL, conditions=12, hits=2, controls=4),
    "positions shifted by 0.6 SD": replace(_USUAL, position_shift=0.6),
}


@dataclass(frozen=True, eq=False)
class StressScreen(ScreenWithTruth):
    """A screen that has features and no tracks. It unpacks as `cells, planted`."""

    truth: pd.DataFrame
    cells: pd.DataFrame

    def features(self) -> pd.DataFrame:
        """One row per cell, as `SimulatedScreen.features` gives."""
        return self.cells

    def __iter__(self) -> Iterator[Any]:
        return iter((self.cells, self.planted))


def stress_screen(scenario: Scenario = _USUAL, seed: int = 0) -> StressScreen:
    """Draw a screen's 15 features directly, with a fault that breaks hit callers.

    Parameters
    ----------
    scenario : Scenario
        The design, the effects and the faults. `SCENARIOS` has the usual ones.
    seed : int

    Returns
    -------
    StressScreen
        With `features()`, `layout`, `truth` and the `planted` hits. The control is called "control".

    Examples
    --------
    >>> import motiwlib as mw
    >>> from motiwlib.simulate.stress import Scenario
    >>> screen = mw.simulate.stress_screen(Scenario(conditions=10, hits=2, tracks=20))
    >>> len(screen.planted), len(screen.layout)
    (2, 54)
    """
    rng = np.random.default_rng(seed)
    layout = plate_layout(scenario.conditions, scenario.controls, scenario.replicates)
    n_positions = scenario.conditions + scenario.controls
    n_features = len(VARIANCES)
    plate, position = np.divmod(np.arange(len(layout)), n_positions)
    is_test = (layout["role"] == "test").to_numpy()
    counts = scenario.tracks * np.where(is_test, scenario.test_tracks, 1) * rng.lognormal(0, 0.5, len(layout))
    well = np.repeat(np.arange(len(layout)), np.maximum(counts.round().astype(int), 5))

    size = (len(layout), n_features)
    own = rng.standard_t(3, size) if scenario.heavy_tails else rng.normal(size=size)
    shared = rng.normal(size=(n_positions, n_features))[position]
    offset = scenario.well_effect * (np.sqrt(1 - scenario.repeated) * own + np.sqrt(scenario.repeated) * shared)
    offset += rng.normal(0, 0.5, (scenario.replicates, n_features))[plate]
    offset[:, rng.integers(3)] += scenario.position_shift * (rng.permutation(n_positions) < n_positions / 5)[position]

    is_hit = np.isin(position, rng.choice(np.flatnonzero(is_test[:n_positions]), scenario.hits, replace=False))
    shift = (rng.uniform(*scenario.shift, n_positions) * rng.choice([-1, 1], n_positions))[position]
    component = rng.integers(3, size=n_positions)[position]
    cells = rng.standard_normal((len(well), n_features), np.float32)
    cells[is_hit[well]] *= scenario.spread
    cells += offset.astype(np.float32)[well]
    moved = np.flatnonzero(is_hit[well] & (rng.random(len(well)) < scenario.affected))
    cells[moved, component[well[moved]]] += shift[well[moved]]

    mixing = np.linalg.qr(rng.normal(size=(n_features, n_features)))[0] * np.sqrt(VARIANCES)
    values = pd.DataFrame((mixing @ cells.T).T, columns=[f"feature_{number + 1}" for number in range(n_features)])
    keys = layout[["plate", "well", "condition"]].take(well).reset_index(drop=True)
    return StressScreen(layout.assign(hit=is_hit), pd.concat([keys, values], axis=1))
