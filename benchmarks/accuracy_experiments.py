"""The default hit caller on small experiments: simulated ones, and real wells of `$MOTIW_DATA` split at random.

Beside it is a t-test on log mean speed, paired by plate. Seeds from 1000 were used in design, and these were not.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import stats

import motiwlib as mw
from benchmarks.harness import real_data
from motiwlib.io.layout_matching import tracks_with_layout
from motiwlib.simulate.experiments import FAULTS, TREATED, Cells, Fault, experiment

RUNS = int(sys.argv[1]) if sys.argv[1:] else 200
USUAL = Cells()
# These cells speed up by half during the movie, and the fast ones leave the field.
RESTLESS = Cells(trend=0.4, field=400)
TREATMENTS = {
    "No change": USUAL,
    "No change on average; 10% from day to day": Cells(replicate_sd=0.1),
    "No change on average; 20% from day to day": Cells(replicate_sd=0.2),
    "15% slower": Cells(speed=0.425),
    "25% slower; 10% from day to day": Cells(speed=0.375, replicate_sd=0.1),
    "Half the persistence": Cells(persistence=10),
    "A quarter immobile": Cells(immobile=0.25),
}
Make = Callable[[int], mw.Tracks]


def rates(make: Make, true_ratio: float = 1) -> str:
    """The share of runs that we call (and that the t-test calls), and the share whose interval covers the truth."""
    outcomes = []
    for seed in range(RUNS):
        features = mw.track_features(make(seed))
        row = mw.call_hits(features, "control").conditions.iloc[0]
        speeds = np.log(features.groupby(["plate", "condition"])["mean_speed"].mean().unstack())
        p = stats.ttest_rel(speeds["control"], speeds[TREATED]).pvalue
        outcomes.append((row["hit"], p <= 0.05, row["speed_ratio_low"] < true_ratio < row["speed_ratio_high"]))
    return "{:.3f} ({:.2f}), covers {:.3f}".format(*np.mean(outcomes, axis=0))


def simulated(control: Cells, treated: Cells, seed: int) -> mw.Tracks:
    return experiment(control, treated, seed=seed)


def spoilt(make: Make, fault: Fault, seed: int) -> mw.Tracks:
    tracks = make(seed)
    return fault(tracks, (tracks.movies["condition"] == TREATED).to_numpy(), np.random.default_rng(seed))


def real_wells(name: str, data: str, condition: str, frame_interval: float) -> mw.Tracks:
    folder = real_data() / "screens" / name
    tracks = tracks_with_layout(mw.read_tracks(folder / data), mw.read_layout(folder / "layout.csv"))
    tracks = tracks.select((tracks.movies["condition"] == condition).to_numpy()[tracks.spots["movie_id"].array.codes])
    movies = tracks.movies.filter(["movie_id", "plate", "well"]).assign(frame_interval=frame_interval)
    return replace(tracks, movies=movies, time_unit="min")


def split(tracks: mw.Tracks, speed: float, seed: int) -> mw.Tracks:
    """Half of each plate's wells, or movies, are called treated, and have their steps scaled by `speed`."""
    wells = tracks.movies.filter(["plate", "well" if "well" in tracks.movies else "movie_id"]).drop_duplicates()
    turn = wells.sample(frac=1, random_state=seed).groupby("plate").cumcount()
    movies = tracks.movies.merge(wells.assign(condition=(turn % 2).map({0: "control", 1: TREATED})), how="left")
    scale = np.where(movies["condition"] == TREATED, speed, 1)[tracks.spots["movie_id"].array.codes]
    return replace(
        tracks, movies=movies, spots=tracks.spots.assign(x=tracks.spots["x"] * scale, y=tracks.spots["y"] * scale)
    )


if __name__ == "__main__":
    for name, cells in TREATMENTS.items():
        ratio = cells.speed / USUAL.speed * (1 - cells.immobile)
        print(f"| {name} | {rates(partial(simulated, USUAL, cells), ratio)} |", flush=True)
    real = [real_wells("rpe1-sirna", "", "GL2", 10), real_wells("muscle-fgf2", "tracks.csv.gz", "FGF2", 6.5)]
    sources = [partial(simulated, RESTLESS, RESTLESS), *(partial(split, tracks, 1) for tracks in real)]
    print("| Fault | Simulated | RPE1 | Muscle |")
    print(f"| None | {' | '.join(map(rates, sources))} |", flush=True)
    for name, fault in FAULTS.items():
        print(f"| {name} | {' | '.join(rates(partial(spoilt, make, fault)) for make in sources)} |", flush=True)
    print(f"| 25% slower | | {' | '.join(rates(partial(split, tracks, 0.75), 0.75) for tracks in real)} |")
