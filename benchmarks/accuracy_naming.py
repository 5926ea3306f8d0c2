"""The figures of docs/lineage-names.md, on embryos left out of the summary. Needs MOTIW_DATA; 3 minutes."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

import motiwlib as mw
from benchmarks.accuracy_lineage import held_out
from benchmarks.harness import real_data
from motiwlib.embryo.comparison import compare_with_wild_type
from motiwlib.embryo.names.assignment import name_cells
from motiwlib.io.acetree import read_acetree
from motiwlib.io.epic import links_from_names
from motiwlib.simulate.lineages import lineage
from motiwlib.validation.lineage_baseline import link_with_laptrack
from motiwlib.validation.lineage_scores import rightly_named


def turned(tracks: mw.Tracks, seed: int) -> mw.Tracks:
    """In a random orientation, and mirrored for odd seeds."""
    x, y, z = (tracks.positions() @ Rotation.random(rng=seed).as_matrix() * (-1) ** seed).T
    return replace(tracks, spots=tracks.spots.assign(x=x, y=y, z=z))


def nameless(tracks: mw.Tracks) -> mw.Tracks:
    return replace(tracks, spots=tracks.spots.drop(columns="name", errors="ignore"))


def every_fourth_frame(tracks: mw.Tracks) -> mw.Tracks:
    spots = tracks.spots[tracks.spots["frame"] % 4 == 0].drop(columns="spot_id")
    spots = spots.assign(frame=spots["frame"] // 4).sort_values(["name", "frame"], ignore_index=True)
    return mw.Tracks.from_links(spots, links_from_names(spots), tracks.movies, space_unit="µm")


def from_100_cells(tracks: mw.Tracks) -> mw.Tracks:
    return tracks.select(tracks.spots["frame"] >= (np.bincount(tracks.spots["frame"]) >= 100).argmax())


def naming(embryos: list[mw.Tracks]) -> None:
    cases: dict[str, tuple[Callable[[mw.Tracks], mw.Tracks], ...]] = {
        "true tree": (replace, nameless),
        "true tree, every fourth frame": (every_fourth_frame, nameless),
        "true tree, from 100 cells": (from_100_cells, nameless),
        "linked by laptrack": (replace, link_with_laptrack),
    }
    for label, (cut, trace) in cases.items():
        truths = [cut(turned(embryo, seed)) for seed, embryo in enumerate(embryos)]
        shares = [rightly_named(name_cells(trace(truth)), truth) for truth in truths]
        print(f"{label}: {np.mean(shares):.1%} rightly named, {min(shares):.1%} in the worst embryo", flush=True)


def other_laboratories(data: Path) -> None:
    for name, n_frames in {"cpaaa0": 260, "wormguides": 280}.items():
        whole = read_acetree(data / f"embryos/acetree/{name}.zip")
        truth = whole.select(whole.spots["frame"] < n_frames)
        named, most = name_cells(nameless(truth)), truth.spots["frame"].value_counts().max()
        shares = [f"{rightly_named(named, truth, cells):.1%} at {cells} cells" for cells in (350, most)]
        print(f"{name}, uncalibrated: {', '.join(shares)}")


def wild_type_flags(embryos: list[mw.Tracks]) -> None:
    tables = [compare_with_wild_type(embryo) for embryo in embryos]
    for word in ("divide", "displaced"):
        shares = pd.Series([table["flag"].str.contains(word).mean() for table in tables])
        print(f"wild type, {word}: median {shares.median():.2%} of cells, worst {shares.max():.2%}")
    caught, others = [], []
    for seed in range(5):
        table = compare_with_wild_type(name_cells(nameless(lineage(slowed={"E": 1.3}, seed=seed))))
        table = table[table["cycle_z"].notna()]
        late, slowed = table["flag"].str.contains("divide"), table["name"].str.fullmatch("E[aplr]*")
        caught += late[slowed].tolist()
        others += late[~slowed].tolist()
    print(f"E 30% slow: {np.mean(caught):.1%} of E cycles flagged, {np.mean(others):.2%} of others")


def main() -> None:
    if (data := real_data()) is None:
        sys.exit("Set MOTIW_DATA to the folder of real data sets.")
    embryos = held_out(data)
    naming(embryos)
    other_laboratories(data)
    wild_type_flags(embryos)


if __name__ == "__main__":
    main()
