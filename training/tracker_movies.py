"""The movies that the default tracking model learns from: simulated ones, and the open real sets."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from motiwlib.arrays import Flags
from motiwlib.imaging.objects import measure_objects
from motiwlib.io.ctc import ctc_masks, read_ctc
from motiwlib.linking.graph import LineageGraph
from motiwlib.simulate.cells import Culture, grow
from motiwlib.simulate.faults import ellipse, observe
from motiwlib.tracking.annotation import Annotation
from motiwlib.tracking.detections import Detections
from motiwlib.tracks import Rows, Tracks, first_of_stretch
from motiwlib.validation.tracking_resampling import every, without_spots

# For each real set, the frame steps at which it is shown.
REAL_STEPS = {"migration": (1, 2, 3, 4, 6, 8), "epidermis": (1, 1, 1, 2), "c2c12": (1, 3, 6, 9, 12, 18, 24)}
WARM_UP = 2  # simulated frames left out, so that a movie may start with clumps and missed cells
SHAPE = ["eccentricity", "orientation"]


class TrainingMovie(NamedTuple):
    detections: Detections
    events: Annotation
    lineage: LineageGraph


def training_movie(
    objects: pd.DataFrame, keep: Flags, events: Rows, lineage: Rows, field: tuple[float, float] | None
) -> TrainingMovie | None:
    """Of the `objects` to `keep`, which may be in any order. The links are pairs of their rows."""
    if (objects := objects[keep])["frame"].nunique() < 2:
        return None
    events, lineage = ((np.cumsum(keep) - 1)[links[keep[links].all(axis=1)]] for links in (events, lineage))
    order = np.argsort(objects["frame"].to_numpy(), kind="stable")
    detections, row = Detections.of(objects.iloc[order], field), np.argsort(order)
    n_objects = len(detections)
    whole = LineageGraph(n_objects, row[lineage].T)
    links = row[events].T
    links = links[:, np.diff(detections.time[links], axis=0)[0] == 1]
    faults = LineageGraph(n_objects, links[:, ~whole.has(links)])
    annotation = Annotation(n_objects, links, known=np.ones((2, n_objects), bool), faults=faults)
    return TrainingMovie(detections, annotation, whole)


def random_culture(rng: np.random.Generator) -> Culture:
    """H2B nuclei at screening rates, any cells at any rate, packed tissue, a 3D volume, or immune cells."""

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def sometimes(chance: float, low: float, high: float) -> float:
        return between(low, high) if rng.random() < chance else 0.0

    kind = rng.choice(["nuclei", "any", "tissue", "volume", "immune"], p=[0.37, 0.32, 0.11, 0.09, 0.11])
    interval = rng.choice([15, 30, 30, 30, 60, 90, 90, 120]) if kind == "nuclei" else between(3, 120)
    settings: dict[str, Any] = {
        "frame_interval": interval,
        "size_spread": between(0.1, 0.35),
        "brightness_spread": between(0.12, 0.9),
        "elongation": rng.uniform(1.2, 1.7),
        "restlessness": between(0.5, 2),
        "spacing": rng.uniform(0.9, 1.5) if rng.random() < 0.85 else rng.uniform(0.5, 0.9),
        "colonies": rng.uniform(0, 0.85),
        "speed": between(0.035, 0.17),
        "speed_spread": rng.uniform(0.15, 0.55),
        "bursts": rng.uniform(0.2, 0.75),
        "persistence": between(10, 120),
        "directed": sometimes(0.25, 0.02, 0.2),
        "flow": sometimes(0.5, 0.01, 0.07),
        "flow_length": between(80, 600),
        "flow_time": between(100, 2000),
        "drift": sometimes(0.2, 0.005, 0.1),
        "shake": between(0.03, 1),
        "jumps": sometimes(0.06, 0.05, 0.2),
        "cycle": between(900, 2600) if rng.random() < 0.9 else np.inf,
        "mitosis": between(30, 90),
        "condensation": rng.uniform(0.6, 1.1),
        "brightening": rng.uniform(0, 1),
        "separation": between(0.7, 2.1),
        "mitotic_motion": between(0.08, 0.6),
        "three_way": sometimes(0.5, 0.01, 0.08),
        "deaths": sometimes(0.8, 0.01, 0.4),
        "dying": between(30, 600),
        "fusions": sometimes(0.2, 0.01, 0.1),
    }
    cover = between(0.03, 0.42)
    if kind != "nuclei":
        # The step is drawn in diameters per frame, whatever the frame rate.
        step = between(0.02, 0.9) * 16 / interval
        cover = between(0.008, 0.5)
        settings |= {
            "speed": step,
            "persistence": interval * between(0.3, 12),
            "flow": step * sometimes(0.55, 0.3, 3),
            "flow_time": interval * between(2, 60),
            "drift": step * sometimes(0.3, 0.3, 4),
            "shake": step * interval * between(0.01, 0.3),
            "elongation": between(1.1, 2.2),
            "restlessness": between(0.5, 4),
            "spacing": between(0.4, 2.2),
            "cycle": max(interval * between(12, 250), 300) if rng.random() < 0.8 else np.inf,
            "condensation": rng.uniform(0, 1.1) * (rng.random() < 0.8),
            "bursts": rng.uniform(0.2, 0.95),
            "separation": between(0.4, 3),
            "mitotic_motion": between(0.03, 0.7),
            "deaths": sometimes(0.7, 0.0005, 0.02) * 1440 / interval,
            "dying": interval * between(0.3, 8),
        }
        if kind == "volume":
            settings["cycle"] = interval * between(8, 100)
        if kind == "immune":  # they stop and go, hardly divide, and pass over each other
            step, cover = between(0.2, 2) * 16 / interval, between(0.005, 0.15)
            settings |= {
                "speed": step,
                "speed_spread": rng.uniform(0.2, 0.9),
                "bursts": rng.uniform(0.3, 1),
                "flow": step * sometimes(0.2, 0.1, 1),
                "drift": step * sometimes(0.3, 0.1, 1),
                "spacing": rng.uniform(0.1, 1),
                "colonies": rng.uniform(0.01, 0.5),
                "cycle": np.inf if rng.random() < 0.9 else settings["cycle"],
            }
        cover = min(cover, 0.75 / settings["spacing"] ** 2)
        # Beyond this, nobody could tell which cell is which.
        excess = max(1, (step + settings["flow"] / 2) * interval / (0.4 * 16 / np.sqrt(cover)))
        settings |= {name: settings[name] / excess for name in ("speed", "flow", "drift")}
    if kind == "tissue":
        cover, frames_per_cycle = rng.uniform(0.55, 0.85), between(5, 35)
        step = between(0.03, 0.22) * 16 / interval
        settings |= {
            "speed": step,
            "flow": step * sometimes(0.7, 0.3, 3),
            "spacing": rng.uniform(0.9, 1.1),
            "colonies": 0.0,
            "cycle": interval * frames_per_cycle,
            "mitosis": interval * between(0.1, 2),
            "condensation": rng.uniform(0, 0.3),
            "separation": between(0.5, 1),
            "mitotic_motion": between(0.01, 0.1),
            "deaths": rng.uniform(0.3, 1.1) * 1440 / (interval * frames_per_cycle),
            "dying": interval * between(0.1, 4),
            "fusions": 0.0,
        }
    faults = rng.choice([0, 0.3, 1, 3], p=[0.35, 0.25, 0.25, 0.15])
    settings |= {
        "missed": faults * sometimes(0.8, 0.001, 0.02),
        "fragments": faults * sometimes(0.7, 0.001, 0.01) * (0.1 if kind == "tissue" else 1),
        "debris": faults * sometimes(0.7, 0.001, 0.06),
        "clumps": faults * sometimes(0.7, 0.01, 0.1) * (0.01 if kind == "tissue" else min(1, 0.2 / cover)),
        "stays_missed": rng.uniform(0.05, 0.9),
        "blackouts": sometimes(0.04, 0.04, 0.1),
    }
    if kind == "nuclei" and settings["spacing"] < 0.9:  # nuclei that slide over each other are often clumped
        settings["clumps"] = between(0.04, 0.3)
    cells = between(2, 15) if rng.random() < 0.08 else between(20, 130)
    frames = int(np.clip(between(600, 1700) / cells, 6, 45)) if rng.random() < 0.96 else int(rng.integers(2, 5))
    frames = max(min(frames, int(2 * min(settings["cycle"], 1e9) / interval)), 2) + WARM_UP
    side = np.sqrt(cells * np.pi * 64 / cover) / 0.645
    flat = kind != "volume" and (kind != "immune" or rng.random() < 0.7)
    shape = (side, side) if flat else (rng.uniform(2, 4) * 25, side / 1.6, side / 1.6)
    return Culture(frames=frames, cells=round(cells), shape=tuple(int(s) + 10 for s in shape), **settings)


def simulated(seed: int) -> TrainingMovie | None:
    rng = np.random.default_rng([seed, 1])
    culture = random_culture(rng)
    seen = observe(grow(culture, rng), culture, rng)
    objects, n = seen.objects.rename(columns={"mean_intensity": "brightness"}), len(seen.objects)
    if objects["frame"].nunique() < 2:
        return None

    def noise(low: float, high: float, mitotic: float = 0.0) -> np.ndarray:
        """Measurement error: usually small, now and then large, and up to `mitotic` more in mitosis."""
        extra = mitotic * sloppiness * objects["mitotic"].to_numpy()
        return np.hypot(np.exp(rng.uniform(np.log(low), np.log(high))), extra) * rng.standard_t(4, n).clip(-6, 6)

    sloppiness, outlines = rng.uniform(0.1, 1), culture.colonies == 0
    if outlines and rng.random() < 0.7:
        objects = _tiled(objects, culture, rng.uniform(0.2, 1.3))
    elif rng.random() < 0.8:
        hidden = rng.uniform(0.5, 1) * _overlap(seen.nuclei, objects)
        objects["area"] *= 1 - hidden
        objects["brightness"] /= (1 - hidden) ** rng.uniform(0.5, 1)
    least = 4 if outlines else 1  # whole cells change their outlines far more than nuclei do
    error = noise(0.01 * least, 0.15, 0.25)
    objects["area"] *= np.exp(error)
    objects["brightness"] *= np.exp(noise(0.005, 0.1, 0.2) - rng.uniform(0, 0.5) * error)
    objects["brightness"] += rng.choice([0, 0, 0.1, 0.5])  # a background that was not taken off
    blur = noise(0.15 * least, 1.8, 2.5) * np.exp(2j * np.pi * rng.random(n))
    objects[["x", "y"]] += np.column_stack([blur.real, blur.imag])
    stretch = -0.5 * np.log(1 - objects["eccentricity"].clip(upper=0.98) ** 2) * np.exp(2j * objects["orientation"])
    stretch += noise(0.015 * least, 0.2, 0.35) * np.exp(2j * np.pi * rng.random(n))
    objects["eccentricity"], objects["orientation"] = (np.sqrt(-np.expm1(-2 * np.abs(stretch))), np.angle(stretch) / 2)
    if len(culture.shape) == 3:
        objects["area"] = 0.75 * objects["area"] ** 1.5
    if rng.random() < 0.05:  # markers, whose size means little
        objects["area"] = objects["area"].median() * rng.uniform(0.1, 0.6) * np.exp(noise(0.02, 0.3))
        objects["eccentricity"], objects["orientation"] = rng.uniform(0, 0.6, n), rng.uniform(0, np.pi, n)
    if rng.random() < 0.04:  # transmitted light
        objects["brightness"] = np.exp(noise(0.1, 0.6))
    field = (culture.shape[-1], culture.shape[-2]) if rng.random() < 0.7 else None
    # Many tools and annotators leave out what is near the edge of the image.
    place = objects[["x", "y"]].to_numpy()
    room = np.minimum(place, np.array(culture.shape[:-3:-1]) - place).min(axis=1)
    keep = room > (rng.uniform(3, 25) if rng.random() < 0.35 else -np.inf)
    keep &= objects["frame"].to_numpy() >= WARM_UP
    divides, deep = np.isfinite(culture.cycle), len(culture.shape) == 3
    if divides and not outlines and rng.random() < (0.6 if deep else 0.1):
        keep &= _colony(objects, seen.lineage, room > np.quantile(room, rng.uniform(0.2, 0.6)))
    else:
        keep &= _in_focus(objects["frame"].to_numpy(), seen.lineage, 0.1 if divides else 0.75, rng)
    return training_movie(
        _some_traits(objects, rng, 0.4 * (deep or not divides)), keep, seen.events, seen.lineage, field
    )


def _colony(objects: pd.DataFrame, links: Rows, central: Flags) -> Flags:
    """The families of the cells that are `central` at the start. As in an embryo, no others join them."""
    graph = sparse.coo_array((np.ones(len(links)), tuple(links.T)), (len(objects),) * 2)
    family = sparse.csgraph.connected_components(graph, directed=False)[1]
    return np.isin(family, family[central & (objects["frame"] == WARM_UP)])


def _overlap(nuclei: pd.DataFrame, objects: pd.DataFrame) -> np.ndarray:
    """Roughly the share of each clump's nuclei that lies under another of them."""
    nuclei = nuclei[(nuclei["whole"] >= 0) & (nuclei["piece"] < 0)]
    clump, count = nuclei["whole"].to_numpy(), np.bincount(nuclei["whole"], minlength=len(objects))
    away = np.hypot(*(nuclei[["x", "y"]].to_numpy() - objects[["x", "y"]].to_numpy()[clump]).T)
    depth = (1 - away / np.sqrt(nuclei["a"] * nuclei["b"]).to_numpy()).clip(0) ** 1.5
    return np.bincount(clump, depth, len(objects)) / count.clip(1) / 2 * (count > 1)


def _in_focus(frame: Rows, links: Rows, chance: float, rng: np.random.Generator) -> Flags:
    """With this chance, the movie is one where cells turn up and vanish anywhere, as they do in a thick sample."""
    keep = np.ones(len(frame), bool)
    if rng.random() < chance:
        rate = np.exp(rng.uniform(np.log(0.003), np.log(0.08)))
        for sign, (source, target) in ((1, links.T), (-1, links.T[::-1])):
            first = first_of_stretch(source, target, len(frame))
            cuts = (rng.random(len(frame)) < rate) & ~np.isin(first, target)
            start = sign * frame
            np.maximum.at(start, first[cuts], start[cuts])
            keep &= sign * frame >= start[first]
    return keep


def _tiled(objects: pd.DataFrame, culture: Culture, weight: float) -> pd.DataFrame:
    """Outlines of whole cells in a sheet, which leave no room between them: a power diagram."""
    step = culture.diameter / culture.pixel_size / 6
    grid = np.mgrid[0 : culture.shape[1] : step, 0 : culture.shape[0] : step].reshape(2, -1).T
    objects, owners = objects.copy(), []
    for rows in objects.groupby("frame").indices.values():
        cells = objects.iloc[rows]
        lift = np.sqrt(weight * (cells["area"].max() - cells["area"]) / np.pi)
        owners.append(rows[KDTree(np.column_stack([cells[["x", "y"]], lift])).query(np.pad(grid, [(0, 0), (0, 1)]))[1]])
    pixels = pd.DataFrame(np.tile(grid, (len(owners), 1)), columns=["x", "y"])
    pixels = pixels.assign(xx=pixels["x"] ** 2, yy=pixels["y"] ** 2, xy=pixels["x"] * pixels["y"]).groupby(
        np.concatenate(owners)
    )
    m = pixels.mean()[pixels.size() > 4]
    xx, yy, xy = m["xx"] - m["x"] ** 2, m["yy"] - m["y"] ** 2, m["xy"] - m["x"] * m["y"]
    measured = {"area": pixels.size() * step**2, **ellipse(xx, yy, xy)}
    objects.update(m[["x", "y"]].assign(**measured))
    return objects


def _some_traits(objects: pd.DataFrame, rng: np.random.Generator, bare: float = 0.0) -> pd.DataFrame:
    """What some tool might have measured. `bare` is a further chance that it gave only positions."""
    lacking = [[], ["brightness"], ["area", "brightness"], ["area"], SHAPE, [*SHAPE, "brightness"]]
    kind = 2 if rng.random() < bare else rng.choice(6, p=[0.31, 0.27, 0.26, 0.08, 0.04, 0.04])
    return objects.drop(columns=lacking[kind], errors="ignore")


def real_truth(data: Path, name: str) -> Tracks:
    """A real set, with its objects' measurements as columns of the spots."""
    folder = data / "linking" / name
    truth = read_ctc(folder)
    if name == "c2c12":
        return truth
    if name == "migration":  # its masks are markers, and its table has the nuclei's own measurements
        table = pd.read_csv(folder / "regionprops.csv").dropna(subset="track")
        table = table.assign(label=table["track"], brightness=table["intensity_mean"])
        table["orientation"] = np.pi / 2 - table["orientation"]
    else:
        table = measure_objects(ctc_masks(folder))
    traits = table.filter(["frame", "label", "area", "brightness", *SHAPE])
    return Tracks(truth.movies, truth.spots.merge(traits, "left", on=["frame", "label"]), truth.links)


def real(truth: Tracks, steps: tuple[int, ...], count: int, rng: np.random.Generator) -> Iterator[TrainingMovie | None]:
    """Clips of a real set: part of the field and of the time, at some frame rate, with a few spots missed."""
    for _ in range(count):
        step = int(rng.choice(steps))
        clip = every(truth, step, int(rng.integers(step)))
        frame, points = clip.spots["frame"].to_numpy(), clip.positions()
        frames = int(rng.integers(10, 25))
        start = rng.integers(max(frame.max() + 2 - frames, 1))
        during = (frame >= start) & (frame < start + frames)
        distance = np.abs(points - points[rng.choice(np.flatnonzero(during))]).max(axis=1)
        clip = clip.select(during & (distance <= np.sort(distance[during])[:1200][-1]))
        clip = without_spots(clip, rng.random(len(clip.spots)) < rng.choice([0, 0, 0, 0.003, 0.02]))
        links, (low, high) = np.column_stack(clip.link_rows()), np.quantile(clip.positions(), [0, 1], axis=0)
        objects = _some_traits(clip.spots.assign(x=clip.spots["x"] - low[0], y=clip.spots["y"] - low[1]), rng)
        keep = _in_focus(objects["frame"].to_numpy(), links, 0.15, rng)
        yield training_movie(objects, keep, links, links, tuple(high - low) if rng.random() < 0.7 else None)
