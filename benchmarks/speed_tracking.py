"""Masks and images to tracks, beside scikit-image and laptrack."""

import tempfile
from pathlib import Path

import laptrack
import numpy as np
from scipy import ndimage
from skimage import feature, filters, measure, segmentation

import motiwlib as mw
from benchmarks.harness import bench, fresh_seed, motiw
from motiwlib.io.movie import write_movie


def peer_tracks(masks: np.ndarray) -> object:
    points = [np.column_stack([*measure.regionprops_table(mask, properties=["centroid"]).values()]) for mask in masks]
    # Its quickest entry point: predict_dataframe takes several times as long.
    return laptrack.LapTrack(cutoff=25**2, splitting_cutoff=25**2, gap_closing_cutoff=False).predict(points)


def peer_masks(image: np.ndarray) -> np.ndarray:
    smooth = filters.gaussian(image, 2)
    nuclei = smooth > filters.threshold_otsu(smooth)
    depth = ndimage.distance_transform_edt(nuclei)
    seeds = np.zeros(image.shape, np.int32)
    peaks = feature.peak_local_max(depth, min_distance=9, exclude_border=False)
    seeds[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-depth, seeds, mask=nuclei)


def usual_movie(seed: int) -> None:
    movie = mw.simulate.movie(seed=seed, frames=92, shape=(700, 1100), cells=135)
    masks, images = np.asarray(movie.masks), np.asarray(movie.images)
    mw.track(movie=images[:4])
    peer_tracks(masks[:4])
    size = f"92 frames of 700 x 1100, {len(movie.truth.spots) // 92} nuclei"
    bench(
        f"masks to tracks, {size}",
        lambda: mw.track(masks),
        "regionprops, laptrack",
        lambda: peer_tracks(masks),
        repeat=3,
    )
    bench(
        f"images to tracks, {size}",
        lambda: mw.track(movie=images),
        "threshold, watershed, laptrack",
        lambda: peer_tracks(np.array([peer_masks(image) for image in images])),
        repeat=2,
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_movie(masks, folder / "masks.tif")
        bench(
            "`motiw track --masks`, the same movie",
            lambda: motiw("track", "--masks", folder / "masks.tif", "--out", folder / "out"),
        )


def crowds(seed: int) -> None:
    for cells in (1000, 10_000):
        side = round(60 * cells**0.5)
        truth = mw.simulate.movie(seed=seed, frames=20, shape=(side, side), cells=cells).truth
        spots = truth.spots[["frame", "x", "y", "radius"]]
        bench(
            f"detections to tracks, 20 frames of {cells:,} cells", lambda spots=spots: mw.track(spots=spots), repeat=2
        )


def training(seed: int) -> None:
    small = mw.simulate.movie(seed=seed)
    for method in ("network", "paper"):
        bench(
            f"training on {len(small.events.links):,} links, {method}",
            lambda method=method: mw.train_tracker(small.events, small.masks, small.images, method=method),
        )


if __name__ == "__main__":
    for part in (usual_movie, crowds, training):
        part(fresh_seed())
