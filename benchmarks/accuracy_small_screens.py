"""The default hit caller on experiments of three to five wells, cut from the real screens in `$MOTIW_DATA`.

Beside it is a t-test on the wells' log mean speed, which is told in advance what has changed.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

import motiwlib as mw
from benchmarks.harness import real_data
from motiwlib.screen.matching import tracks_with_layout

SEED, DRAWS = 2027, 200
SPEEDS = (1.0, 0.85, 0.7)
Draw = Callable[[np.random.Generator], pd.DataFrame]


def rates(draw: Draw) -> str:
    """The share of draws that we call, and that the t-test calls."""
    rng, called = np.random.default_rng(SEED), []
    for _ in range(DRAWS):
        cells = draw(rng)
        speeds = np.log(cells.groupby(["condition", "plate", "well"])["mean_speed"].mean())
        by_plate = speeds.groupby(["condition", "plate"]).mean()
        paired = cells["plate"].nunique() > 1
        test, means = (stats.ttest_rel, by_plate) if paired else (stats.ttest_ind, speeds)
        hit = mw.call_hits(cells, "control").conditions["hit"].iloc[0]
        called.append((hit, test(means["control"], means["treated"]).pvalue <= 0.05))
    return "{:.2f} ({:.2f})".format(*np.mean(called, axis=0))


def at_speed(tracks: mw.Tracks, speed: float) -> pd.DataFrame:
    """The features of the wells with ten tracks or more, once every step is scaled."""
    cells = mw.track_features(replace(tracks, spots=tracks.spots.eval(f"x = x * {speed}\ny = y * {speed}")))
    cells = cells.assign(well=cells["plate"] + cells.get("well", cells["movie_id"])).drop(
        columns="role", errors="ignore"
    )
    return cells[cells.groupby("well")["well"].transform("size") >= 10]


def slowed(usual: pd.DataFrame, slow: pd.DataFrame, plates: int, wells: int) -> Draw:
    """Each plate's wells all had one real treatment, and half of them are slowed."""
    groups = [alike for alike in usual.groupby(["plate", "condition"])["well"].unique() if len(alike) >= 2 * wells]

    def draw(rng: np.random.Generator) -> pd.DataFrame:
        parts = []
        for plate, group in enumerate(rng.choice(len(groups), plates, replace=False)):
            halves = rng.choice(groups[group], (2, wells), replace=False)
            for name, cells, half in zip(("control", "treated"), (usual, slow), halves, strict=True):
                parts.append(cells[cells["well"].isin(half)].assign(plate=plate, condition=name))
        return pd.concat(parts)

    return draw


def donors(cells: pd.DataFrame, treatment: str, people: int) -> Draw:
    cells = cells.assign(condition=cells["condition"].map({"pbs": "control", treatment: "treated"}))
    cells = cells.dropna(subset="condition")
    return lambda rng: cells[cells["plate"].isin(rng.choice(cells["plate"].unique(), people, replace=False))]


if __name__ == "__main__":
    screens = real_data() / "screens"
    print(f"Called at speeds of {SPEEDS}, by MotIW (and by the t-test):")
    for name, data, designs in (
        ("muscle-fgf2", "tracks.csv.gz", [(1, 3), (3, 1), (3, 2)]),
        ("rpe1-sirna", "", [(1, 5), (3, 3)]),
    ):
        tracks = tracks_with_layout(
            mw.read_tracks(screens / name / data), mw.read_layout(screens / name / "layout.csv")
        )
        versions = [at_speed(tracks, speed) for speed in SPEEDS]
        for plates, wells in designs:
            found = [rates(slowed(versions[0], slow, plates, wells)) for slow in versions]
            print(f"| {name}, {plates} x {wells} against {wells} | {' | '.join(found)} |", flush=True)
    columns = {"plate": "patient", "condition": "treatment"}
    neutrophils = at_speed(mw.read_tracks(screens / "neutrophils/tracks.csv.gz", columns=columns), 1)
    for people in (3, 4):
        found = [rates(donors(neutrophils, treatment, people)) for treatment in ("fmlp", "cxcl8", "cxcl1")]
        print(f"| neutrophils of {people} people: fMLP, CXCL8, CXCL1 | {' | '.join(found)} |", flush=True)
