"""Segmentation and object features on simulated movies, beside scikit-image."""

import tempfile
from collections import deque
from functools import partial
from pathlib import Path

import numpy as np
from skimage.measure import regionprops_table

import motiwlib as mw
from benchmarks.harness import bench, fresh_seed, motiw
from benchmarks.segmentation_peer import threshold_and_watershed
from motiwlib.compute import map_threads
from motiwlib.io.movie import write_movie

DIAMETER = 25  # The simulator's 16 µm at 0.645 µm per pixel.
PEER_FEATURES = (
    *("label", "centroid", "area", "axis_major_length", "axis_minor_length", "orientation", "eccentricity"),
    *("intensity_mean", "intensity_max", "intensity_std"),
)


def segment_every_frame(movie: mw.Movie) -> None:
    masks = mw.segment(movie)
    deque(map_threads(masks.read_frame, range(len(masks))), 0)


def run(folder: Path, frames: int, shape: tuple[int, int], cells: int) -> None:
    simulated = mw.simulate.movie(seed=fresh_seed(), frames=frames, shape=shape, cells=cells, cycle=np.inf)
    write_movie(simulated.images, folder / "images.tif")
    movie, size = (mw.read_movie(folder / "images.tif"), f"{frames} x {shape[0]} x {shape[1]}, {cells:,} nuclei")
    segment_every_frame(movie[:1])
    sample = movie[: max(frames // 10, 1)]
    share = len(sample) / frames
    bench(
        f"segment {size}",
        partial(segment_every_frame, movie),
        "scikit-image threshold and watershed",
        lambda: [threshold_and_watershed(frame, DIAMETER) for frame in sample],
        peer_share=share,
    )
    bench(f"`motiw segment` {size}", partial(motiw, "segment", folder / "images.tif", "--out", folder / "masks.tif"))
    masks = mw.read_movie(folder / "masks.tif")
    mw.measure_objects(masks[:1], movie[:1])
    bench(
        f"measure objects {size}",
        partial(mw.measure_objects, masks, movie),
        "scikit-image regionprops",
        lambda: [regionprops_table(masks[t], frame, PEER_FEATURES) for t, frame in enumerate(sample)],
        peer_share=share,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), 92, (700, 1100), 270)
        run(Path(scratch), 6, (4096, 4096), 10_000)
