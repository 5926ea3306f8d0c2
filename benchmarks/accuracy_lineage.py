"""The figures of docs/lineage.md. Needs MOTIW_DATA, and takes about ten minutes on 2 cores.

python -m benchmarks.accuracy_lineage [positions] [rendered] [late] [mouse] [projections]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import motiwlib as mw
from benchmarks.harness import real_data
from motiwlib.embryo.baseline import link_with_laptrack
from motiwlib.embryo.errors import complete_lineages, errors_by_stage, rightly_named
from motiwlib.embryo.review import doubtful_events
from motiwlib.io.acetree import read_acetree
from motiwlib.io.epic import PIXEL_SIZE, read_epic
from motiwlib.tracking.scores import match_spots
from training.embryo_tracer import TRAINING_EMBRYOS
from training.embryo_tracer_scenes import mouse_scenes

PLACE = ["frame", "x", "y", "z"]
RATES = ["false_negatives", "false_positives", "link_errors_per_1000", "division_f1", "division_f1_tolerant"]
LAPTRACK_CUTOFFS = [(3, 5), (4, 4), (4, 5), (5, 6)]
# Neither file states its voxel size. These keep the known ratio of x to z and give an egg of the usual size.
ACETREE = {"cpaaa0": (0.254, 1.0, 260), "wormguides": (0.1625, 0.1625, 280)}


def held_out(data: Path) -> list[mw.Tracks]:
    files = sorted((data / "embryos/lineages").iterdir())[2::3]
    return [read_epic(file, until_peak=True, from_four_cells=True) for file in files]


def show(title: str, tables: list[pd.DataFrame]) -> None:
    """The mean over embryos, and the worst."""
    by_stage = pd.concat(tables).groupby("stage", sort=False)
    means = by_stage[RATES].mean().assign(worst_link_errors=by_stage["link_errors_per_1000"].max())
    print(f"\n{title}\n{means.round(4).to_string()}", flush=True)


def show_names(pairs: list[tuple[mw.Tracks, mw.Tracks]]) -> None:
    named, complete = (np.mean([score(*pair) for pair in pairs]) for score in (rightly_named, complete_lineages))
    doubts = np.median([len(doubtful_events(found)) for found, _ in pairs])
    print(f"At 350 cells {named:.1%} are rightly named and {complete:.1%} have a faultless lineage.")
    print(f"A median of {doubts:.0f} doubtful events are listed.")


def from_positions(truth: mw.Tracks) -> mw.Tracks:
    return mw.trace_lineage(spots=truth.spots[PLACE].sample(frac=1, random_state=0), voxel_size=(1, 1, 1))


def positions(data: Path) -> None:
    pairs = [(from_positions(truth), truth) for truth in held_out(data)]
    show("Curated positions alone", [errors_by_stage(*pair) for pair in pairs])
    show_names(pairs)
    best = []
    for _, truth in pairs:
        tries = [link_with_laptrack(truth, cutoff=move, splitting_cutoff=split) for move, split in LAPTRACK_CUTOFFS]
        tables = [errors_by_stage(found, truth) for found in tries]
        best.append(min(tables, key=lambda table: table["link_errors_per_1000"].iloc[-2]))
    show("laptrack, with the best cut-offs for each embryo", best)


def rendered(data: Path) -> None:
    for quality in (1, 4):
        embryos = [mw.simulate.embryo(truth, quality=quality, seed=n) for n, truth in enumerate(held_out(data))]
        pairs = [(mw.trace_lineage(movie), truth) for movie, truth in embryos]
        show(f"Rendered at quality {quality}", [errors_by_stage(*pair) for pair in pairs])
        show_names(pairs)


def late(data: Path) -> None:
    for name, (pixel_size, z_step, n_frames) in ACETREE.items():
        whole = read_acetree(data / f"embryos/acetree/{name}.zip", pixel_size=pixel_size, z_step=z_step)
        curated = whole.select(whole.spots["frame"] < n_frames)
        most = curated.spots["frame"].value_counts().max()
        show(f"{name} to {most} cells, positions alone", [errors_by_stage(from_positions(curated), curated)])
        movie, truth = mw.simulate.embryo(curated)
        show(f"{name}, rendered at quality 1", [errors_by_stage(mw.trace_lineage(movie), truth)])


def mouse(data: Path) -> None:
    print("\nReal mouse stacks")
    for embryo in ("Emb01", "Emb02", "Emb03"):
        scenes = {keep: mouse_scenes(data / "images/nuclei-3d", embryo, keep) for keep in (True, False)}
        found = [mw.trace_lineage(scene.stack[None], voxel_size=scene.voxel) for scene in scenes[True]]
        for fragments, labelled in scenes.items():
            right = 0
            for ours, scene in zip(found, labelled, strict=True):
                spots = pd.DataFrame(scene.centre, columns=["z", "y", "x"]).assign(frame=0)
                truth = mw.Tracks.from_ids(spots.assign(track_id=spots.index), space_unit="µm")
                right += (match_spots(ours, truth, radius=scene.radius) >= 0).sum()
            n_found, n_true = sum(len(ours.spots) for ours in found), sum(len(s.centre) for s in labelled)
            print(
                f"{embryo} ({'trained on' if embryo in TRAINING_EMBRYOS else 'held out'}), "
                f"{'all labels' if fragments else 'without fragments'}: {right} right of {n_found} found and "
                f"{n_true} true, F1 {2 * right / (n_found + n_true):.3f}"
            )


def projections(data: Path) -> None:
    for file in sorted((data / "embryos/projections").glob("*.mov")):
        truth = read_epic(file.with_name(f"CD{file.stem}.csv"), until_peak=True)
        cells = truth.spots.groupby("frame").size()
        n_frames = cells.index[cells > 100][0]
        movie = mw.read_movie(file, channel="green", pixel_size=PIXEL_SIZE)[:n_frames]
        truth = truth.select(truth.spots["frame"] < n_frames)
        show(f"Real projection {file.name}", [errors_by_stage(mw.trace_lineage(movie), truth)[:2]])


def main() -> None:
    if (data := real_data()) is None:
        sys.exit("Set MOTIW_DATA to the folder of real data sets.")
    parts = {part.__name__: part for part in (positions, rendered, late, mouse, projections)}
    for name in sys.argv[1:] or parts:
        parts[name](data)


if __name__ == "__main__":
    main()
