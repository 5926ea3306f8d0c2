"""Score the cell finder on real images, with no settings, beside the `segment` of an importable motiwlib.

python -m training.cell_finder.evaluate $MOTIW_DATA
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import tifffile
import typer
from scipy import sparse
from scipy.spatial import distance

from training.cell_finder import stills
from training.cell_finder.fields import Image
from training.cell_finder.maps import MODEL, Model, load_model
from training.cell_finder.predict import find_cells, find_zoom

CLICK_REACH = 15  # A found centre within this many pixels of a person's click is that cell.
Counts = tuple[int, int]  # Twice the matches, and the found and true cells together.


class Frame(NamedTuple):
    """Its truth is one of: a label image, clicks (y, x), or boxes (y, x, height, width) about their middles."""

    pixels: Image
    labels: Image | None = None
    marks: Image | None = None


Movie = list[Frame]  # Frames that share one scale.
Finder = Callable[[list[Image]], list[tuple[Image, Image]]]  # Frames to the centres and the mask of each.


def _together(found: list[stills.Still]) -> Movie:
    return [Frame(still.pixels.astype(np.uint8), still.labels) for still in found]  # As their files hold them.


def _alone(found: list[stills.Still]) -> list[Movie]:
    return [[frame] for frame in _together(found)]


def tuning_sets(data: Path) -> Iterator[tuple[str, str, list[Movie]]]:
    yield "usiigaci-phase, 5 of `train_`", "tuned on", _alone(stills.phase_stills(data, "tune"))
    yield "nuclei-2d, 4 stills", "tuned on", _alone(stills.nuclei_stills(data, "tune"))
    images, labels = (tifffile.imread(data / f"images/mitoses-crop/example_{n}.tif") for n in ("images", "label"))
    yield "mitoses-crop", "tuned on", [list(map(Frame, images, labels))]
    yield "usiigaci-phase, 40 of `train_`", "trained on", _alone(stills.phase_stills(data, "train"))
    yield "nuclei-2d, 36 stills", "trained on", _alone(stills.nuclei_stills(data, "train"))
    yield "cellphe-qpi-movie", "trained on", [_together(stills.quantitative_stills(data))]


def held_out_sets(data: Path) -> Iterator[tuple[str, str, list[Movie]]]:
    yield "usiigaci-phase, `val_`", "unseen images", _alone(stills.phase_stills(data, "test"))
    yield "nuclei-2d, held out", "unseen images", _alone(stills.nuclei_stills(data, "test"))
    folder = data / "images/label-free/c2c12-phase-movie"
    clicks = pd.read_csv(folder / "centres.csv").groupby("frame")[["y", "x"]]
    movie = [Frame(stills.read_image(folder / f"frames/t{t:03}.png"), marks=rows.to_numpy()) for t, rows in clicks]
    yield folder.name, "unseen", [movie]
    folder = data / "images/label-free/c2c12-phase-masks"
    crops = [stills.read_still(path, folder / "masks" / path.name) for path in sorted(folder.glob("images/*.png"))]
    yield folder.name, "unseen", [_together(crops)]
    folder = data / "images/label-free/ldc-brightfield"
    boxes = pd.read_csv(folder / "centres.csv").set_index("image")[["y", "x", "height", "width"]]
    paths = sorted(folder.glob("images/*.png"))
    tiles = [Frame(stills.read_image(path), marks=boxes[boxes.index == path.name].to_numpy()) for path in paths]
    yield f"{folder.name}, one scale", "unseen", [tiles]
    yield f"{folder.name}, each tile alone", "unseen", [[tile] for tile in tiles]


def centre_counts(centres: Image, frame: Frame) -> Counts:
    """A match is a centre in a true cell or box, or near a click, one each."""
    if frame.labels is not None:
        hit = frame.labels[tuple(centres.round().astype(int).T)]
        return 2 * len(np.unique(hit[hit > 0])), len(centres) + len(np.unique(frame.labels[frame.labels > 0]))
    if frame.marks.shape[1] == 2:
        near = distance.cdist(centres, frame.marks) <= CLICK_REACH
    else:
        near = (np.abs(centres[:, None] - frame.marks[:, :2]) <= frame.marks[:, 2:] / 2).all(2)
    partners = sparse.csgraph.maximum_bipartite_matching(sparse.csr_array(near))
    return 2 * int((partners >= 0).sum()), sum(near.shape)


def outline_counts(mask: Image, labels: Image) -> Counts:
    """A match has an IoU above 0.5, which makes it one to one."""
    found, true, both = np.bincount(mask[mask > 0]), np.bincount(labels[labels > 0]), (mask > 0) & (labels > 0)
    pairs, shared = np.unique(mask[both].astype(np.int64) * len(true) + labels[both], return_counts=True)
    matched = np.count_nonzero(3 * shared > found[pairs // len(true)] + true[pairs % len(true)])
    return 2 * matched, np.count_nonzero(found) + np.count_nonzero(true)


def scores(finder: Finder, movies: list[Movie]) -> tuple[float, float]:
    """Centre F1 and outline F1, pooled over all frames. The second is NaN where the truth has no outlines."""
    counts = np.zeros((2, 2))
    for movie in movies:
        for frame, (centres, mask) in zip(movie, finder([frame.pixels for frame in movie]), strict=True):
            counts[0] += centre_counts(centres, frame)
            if frame.labels is not None:
                counts[1] += outline_counts(mask, frame.labels)
    centre, outline = (matched / total if total else np.nan for matched, total in counts)
    return centre, outline


def with_model(model: Model, frames: list[Image]) -> list[tuple[Image, Image]]:
    zoom = find_zoom(model, frames[:: max(len(frames) // 5, 1)])
    if zoom is None:
        return [(np.zeros((0, 2)), np.zeros(frame.shape, int)) for frame in frames]
    return [(cells.centres, cells.mask) for cells in (find_cells(model, frame, zoom) for frame in frames)]


def with_motiwlib(frames: list[Image]) -> list[tuple[Image, Image]]:
    from skimage.measure import regionprops

    from motiwlib import segment

    height, width = np.max([frame.shape for frame in frames], axis=0)
    stack = np.stack([np.pad(f, [(0, height - len(f)), (0, width - f.shape[1])], "edge") for f in frames])
    masks = [mask[: len(frame), : frame.shape[1]] for mask, frame in zip(segment(stack), frames, strict=True)]
    return [(np.reshape([region.centroid for region in regionprops(mask)], (-1, 2)), mask) for mask in masks]


def main(data: Path, model: Path = MODEL, test: bool = False, compare: bool = True) -> None:
    """`--test` adds the sets that must never steer a choice."""
    finders = [partial(with_model, load_model(model)), *([with_motiwlib] if compare else [])]
    print("| data | use | centre F1 | outline F1 |" + compare * " motiwlib centre F1 | motiwlib outline F1 |")
    print("|---" * (2 + 2 * len(finders)) + "|")
    for name, use, movies in [*(held_out_sets(data) if test else []), *tuning_sets(data)]:
        figures = ["" if np.isnan(f1) else f"{f1:.3f}" for finder in finders for f1 in scores(finder, movies)]
        print("|", " | ".join([name, use, *figures]), "|", flush=True)


if __name__ == "__main__":
    typer.run(main)
