"""The figures in docs/imaging.md: F1 at an IoU above 0.5, beside scikit-image's threshold and watershed."""

from collections.abc import Iterable

import numpy as np

import motiwlib as mw
from benchmarks.harness import real_data
from benchmarks.segmentation_peer import threshold_and_watershed
from motiwlib.movie import Image
from motiwlib.validation.masks import f1_score, match_counts
from training.segmentation_scenes import read_stills, typical_diameter

FAULTLESS = {"missed": 0, "fragments": 0, "debris": 0, "clumps": 0}
# The movie simulator shares no code with the scenes that the network was trained on.
SIMULATED = {
    "as by default": {"cells": 150},
    "dim beside bright, noisy": {"cells": 150, "brightness_spread": 1.0, "noise": 0.1},
    "packed": {"cells": 400, "spacing": 0.95, "colonies": 0.9},
}


def report(name: str, cases: Iterable[tuple[Image, Image, Image]]) -> None:
    """Each case is an image, our labels and the true ones."""
    ours, peer = [], []
    for image, found, truth in cases:
        ours.append(match_counts(found, truth))
        peer.append(match_counts(threshold_and_watershed(image, typical_diameter(truth)), truth))
    matched, false, missed = np.sum(ours, axis=0)
    by_image = np.mean([f1_score([counts]) for counts in ours])
    print(
        f"| {name} | {len(ours)} | {matched + missed:,} | {f1_score(ours):.3f} | {by_image:.3f} "
        f"| {missed:,} | {false:,} | {f1_score(peer):.3f} |"
    )


if __name__ == "__main__":
    print("| data | images | nuclei | F1 | mean F1 per image | missed | false | scikit-image F1 |")
    print("|---" * 8 + "|")
    for name, settings in SIMULATED.items():
        made = mw.simulate.movie(seed=1, frames=60, shape=(700, 1100), **settings, **FAULTLESS)
        images = made.images[::6]
        report(f"simulated, {name}", zip(images, mw.segment(images), made.masks[::6], strict=True))
    if data := real_data():
        for name, held_out in (("real stills, held out", True), ("real stills, used in training", False)):
            stills = read_stills(data / "images/nuclei-2d", held_out).values()
            report(name, ((image, mw.segment(image), truth) for image, truth in stills))
        movie, labels = (
            mw.read_movie(data / f"images/mitoses-crop/example_{part}.tif") for part in ("images", "label")
        )
        report("real movie, another program's labels", zip(movie, mw.segment(movie), labels, strict=True))
    else:
        print("The real data sets are left out: set MOTIW_DATA to their folder.")
