"""Rebuild the default tracking model: python -m training.tracker --data $MOTIW_DATA

The networks learn from simulated movies, and then from those and the real sets together. Two
judges, of divisions and of gaps, then learn from what those networks make of further movies. `--held-out DIR`
also writes one model per real set that has never seen that set, for `benchmarks.accuracy_tracking`.
"""

import argparse
import copy
from pathlib import Path

import numpy as np
from scipy.special import expit

from motiwlib.arrays import Flags, Float32
from motiwlib.compute import one_blas_thread
from motiwlib.linking.mlp import MLP, Adam
from motiwlib.linking.solver import TIME_LIMIT
from motiwlib.tracking.detections import AHEAD
from motiwlib.tracking.learned.divisions import division_features
from motiwlib.tracking.learned.hypotheses import Belief
from motiwlib.tracking.learned.likelihood import Lesson, fit, lessons, schedule
from motiwlib.tracking.learned.passes import Pass, infer
from motiwlib.tracking.learned.repair import LONGEST_CLUMP, bridge_features, close_gaps, undo_faults
from motiwlib.tracking.learned.stages import frame_links
from motiwlib.tracking.tracker import MAX_GAP
from motiwlib.tracking.tracking_model import DEFAULT_FILE, TrackingModel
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
JUDGES = {"bridge": (32, 16, 1), "division": (48, 24, 1)}
RATE, DECAY = 0.004, 0.1

Networks = dict[str, MLP]
Cases = dict[str, list[tuple[Float32, Flags]]]  # for each judge: features, and the right answers


def course(movies: list[Example], beliefs: list[Belief | None]) -> list[Lesson]:
    return [
        one for movie, belief in zip(movies, beliefs, strict=True) for one in lessons(movie.found, belief, movie.events)
    ]


def start(networks: Networks, taught: list[Lesson], rng: np.random.Generator) -> None:
    """Add untrained networks for these lessons, with moves likely and all else unlikely."""
    for name in taught[0].features:
        examples = np.hstack([lesson.features[name] for lesson in taught[:: len(taught) // 300 + 1]])
        networks[name] = MLP.untrained(examples, WIDTHS[name], rng)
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


def cases(movie: Example, networks: Networks) -> Cases:
    """The splits and the loose ends that the frame pairs' networks leave for the judges."""
    found = movie.found
    belief, context = infer(found, networks)
    links, fault, _ = frame_links(found, belief, TIME_LIMIT)
    mothers, features = division_features(found, links, fault)
    divides = movie.lineage.degrees()[AHEAD] > 1
    result: Cases = {"division": [(features, divides[mothers])], "bridge": []}
    earlier = np.full(len(found) + 1, -1)
    earlier[movie.lineage.links[1]] = movie.lineage.links[0]

    def oracle(source: Rows, target: Rows, clump: bool) -> np.ndarray:
        ancestor, same = target, np.zeros(len(target), bool)
        for _ in range(LONGEST_CLUMP + 2):
            ancestor = earlier[ancestor]
            same |= ancestor == source
        result["bridge"].append((bridge_features(found, context, source, target, clump), same))
        return np.where(same, 3.0, -3.0)

    close_gaps(found, context, undo_faults(found, links, divides * 1.0, oracle, True), oracle, MAX_GAP)
    return result


def fit_judge(name: str, movies: list[Cases], steps: int, rng: np.random.Generator) -> MLP:
    features, answers = (np.hstack(part) for part in zip(*(c for movie in movies for c in movie[name]), strict=True))
    network = MLP.untrained(features, JUDGES[name], rng)
    optimiser, rows = Adam(network, 3 * DECAY), features.T.copy()
    for step in range(steps):
        batch = rng.integers(len(answers), size=256)
        values = network.activations(rows[batch].T)
        optimiser.step(network.gradients(values, expit(values[-1]) - answers[batch]), RATE * schedule(step, steps))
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
    later = course(movies, after_passes(movies, networks, 3))
    fit(networks, later, steps, RATE, rng, DECAY)
    return networks, first, later


@one_blas_thread()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds linking/")
    parser.add_argument("--out", type=Path, default=DEFAULT_FILE)
    parser.add_argument("--held-out", type=Path, metavar="DIR")
    parser.add_argument("--movies", type=int, default=2400)
    parser.add_argument("--steps", type=int, default=11_000)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    movies = list(filter(None, map(simulated, range(options.movies))))
    print(f"Simulated {len(movies):,} movies.", flush=True)
    base, first, later = from_simulation(movies, options.steps, rng)
    # The judges must see the mistakes that the other networks make on movies they have not met.
    fresh = filter(None, map(simulated, range(options.movies, options.movies * 3 // 2)))
    simulated_cases = [cases(movie, base) for movie in fresh]

    taught, real_cases = {}, {}
    for name, steps in REAL_STEPS.items():
        clips = list(filter(None, real(real_truth(options.data, name), steps, options.movies // 36, rng)))
        real_cases[name] = [cases(clip, base) for clip in clips]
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
        judged = simulated_cases + [clip for name in names for clip in real_cases[name]]
        networks |= {name: fit_judge(name, judged, options.steps // 3, rng) for name in JUDGES}
        description = f"trained on {len(movies):,} simulated movies and on {', '.join(names)}"
        TrackingModel("network", networks, description=description).save(path)
        print(f"Wrote {path}: {description}.", flush=True)


if __name__ == "__main__":
    main()
