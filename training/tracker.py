"""Rebuild the default tracking model: python -m training.tracker --data $MOTIW_DATA

The networks learn from simulated movies, and then from those and the real sets together. `--held-out DIR`
also writes one model per real set that has never seen that set, for `benchmarks.accuracy_tracking`.
"""

import argparse
import copy
from pathlib import Path

import numpy as np
from scipy.special import expit

from motiwlib.compute import one_blas_thread
from motiwlib.tracking.default import frame_links, mended
from motiwlib.tracking.hypotheses import Belief
from motiwlib.tracking.inference import Pass
from motiwlib.tracking.learning import Lesson, fit, lessons, schedule
from motiwlib.tracking.model import DEFAULT_FILE, TrackingModel
from motiwlib.tracking.network import Adam, Network
from motiwlib.tracking.repair import bridge_features
from motiwlib.tracks import Rows
from training.tracker_movies import REAL_STEPS, Example, real, real_truth, simulated

WIDTHS = {
    "first_move": (32, 16, 1),
    "first_disappear": (16, 1),
    "first_appear": (16, 1),
    "move": (96, 48, 1),
    "disappear": (48, 24, 1),
    "appear": (48, 24, 1),
    "split": (96, 48, 2),
    "merge": (48, 24, 1),
}
RATE, DECAY = 0.004, 0.1

Networks = dict[str, Network]


def course(movies: list[Example], beliefs: list[Belief | None]) -> list[Lesson]:
    return [
        one for movie, belief in zip(movies, beliefs, strict=True) for one in lessons(movie.found, belief, movie.events)
    ]


def start(networks: Networks, taught: list[Lesson], rng: np.random.Generator) -> None:
    """Add untrained networks for these lessons, with moves likely and all else unlikely."""
    for name in taught[0].features:
        examples = np.hstack([lesson.features[name] for lesson in taught[:: len(taught) // 300 + 1]])
        networks[name] = Network.untrained(examples, WIDTHS[name], rng)
        networks[name].layers[-1][0, -1] = 0 if name.endswith("move") else -3


def after_passes(movies: list[Example], networks: Networks, most: int) -> list[Belief | None]:
    """Each movie after one pass or more, since the later networks must work after any number."""
    beliefs: list[Belief | None] = []
    for k, movie in enumerate(movies):
        belief = None
        for _ in range(1 + k % most):
            belief = Pass(movie.found, belief).run(networks)
        beliefs.append(belief)
    return beliefs


def fit_bridge(
    movies: list[Example], beliefs: list[Belief | None], networks: Networks, rng: np.random.Generator
) -> Network:
    """Learn which loose ends are one cell, from those that the other networks leave."""
    inputs, answers = [], []
    for movie, belief in zip(movies, beliefs, strict=True):
        latest = Pass(movie.found, belief)
        source, target = movie.lineage.links
        earlier = np.full(len(movie.found) + 1, -1)
        earlier[target] = source

        def oracle(
            source: Rows, target: Rows, clump: bool, latest: Pass = latest, earlier: Rows = earlier
        ) -> np.ndarray:
            ancestor, same = target, np.zeros(len(target), bool)
            for _ in range(14):
                ancestor = earlier[ancestor]
                same |= ancestor == source
            inputs.append(bridge_features(latest.found, latest.context, source, target, clump))
            answers.append(same)
            return np.where(same, 3.0, -3.0)

        links, fault, _ = frame_links(movie.found, latest.run(networks), 10)
        mended(movie.found, latest.context, links, fault, oracle, 3)
    features, same = np.hstack(inputs), np.concatenate(answers)
    network = Network.untrained(features, (32, 16, 1), rng)
    optimiser, steps = Adam(network, 3 * DECAY), 3000
    for step in range(steps):
        batch = rng.integers(len(same), size=256)
        values = network.activations(features[:, batch])
        optimiser.step(network.gradients(values, expit(values[-1]) - same[batch]), RATE * schedule(step, steps))
    return network


def from_simulation(
    movies: list[Example], steps: int, rng: np.random.Generator
) -> tuple[Networks, list[Lesson], list[Lesson]]:
    """The networks, and the lessons of the first and of the later passes."""
    networks: Networks = {}
    first = course(movies[: len(movies) // 2], [None] * (len(movies) // 2))
    start(networks, first, rng)
    fit(networks, first, steps // 5, 2 * RATE, rng, DECAY / 2)
    few = movies[: len(movies) // 3]
    later = course(few, after_passes(few, networks, 1))
    start(networks, later, rng)
    fit(networks, later, steps // 5, RATE, rng, DECAY)
    beliefs = after_passes(movies, networks, 3)
    later = course(movies, beliefs)
    fit(networks, later, steps, RATE, rng, DECAY)
    networks["bridge"] = fit_bridge(movies, beliefs, networks, rng)
    return networks, first, later


@one_blas_thread()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds linking/")
    parser.add_argument("--out", type=Path, default=DEFAULT_FILE)
    parser.add_argument("--held-out", type=Path, metavar="DIR")
    parser.add_argument("--movies", type=int, default=1800)
    parser.add_argument("--steps", type=int, default=8000)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    movies = list(filter(None, map(simulated, range(options.movies))))
    print(f"Simulated {len(movies):,} movies.", flush=True)
    base, first, later = from_simulation(movies, options.steps, rng)

    taught = {}
    for name, steps in REAL_STEPS.items():
        clips = list(real(real_truth(options.data, name), steps, options.movies // 36, rng))
        taught[name] = course(clips, [None] * len(clips)), course(clips, after_passes(clips, base, 3))
    outputs = {options.out: list(REAL_STEPS)}
    if options.held_out:
        outputs |= {
            options.held_out / f"without_{name}.npz": [n for n in REAL_STEPS if n != name] for name in REAL_STEPS
        }
    for path, names in outputs.items():
        networks = copy.deepcopy(base)
        for stage, simulation in enumerate((first, later)):
            mixed = simulation + 2 * [lesson for name in names for lesson in taught[name][stage]]
            fit(networks, mixed, options.steps // (30, 8)[stage], RATE / 4, rng, DECAY)
        description = f"trained on {len(movies):,} simulated movies and on {', '.join(names)}"
        TrackingModel("network", networks, description=description).save(path)
        print(f"Wrote {path}: {description}.", flush=True)


if __name__ == "__main__":
    main()
