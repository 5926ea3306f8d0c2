"""An ontology of trajectories: the kinds of movement that k-means finds (section 3.5 of the MotIW paper)."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from motiwlib.arrays import Flags, Floats
from motiwlib.compute import one_blas_thread
from motiwlib.display import summary_html
from motiwlib.errors import MotiwError, listing
from motiwlib.hits.columns import choose_features
from motiwlib.hits.results import Hits
from motiwlib.motility.names import SETTINGS
from motiwlib.ontology.kmeans import FIT_POINTS, nearest, sample_rows, scan
from motiwlib.ontology.space import Space
from motiwlib.storage import PathLike, load_json, save_json

FORMAT_VERSION = 1
MAX_TRACKS = 200_000
LEAST_TRACKS, TRACKS_PER_CLUSTER = 50, 20
# Tracks of a single kind of movement reach up to 1.35 times a normal cloud's silhouette, and no valley.
SILHOUETTE_RATIO, VALLEY = 1.45, 0.4
# A cluster is named by the features in which it is at least this many SD from the average track.
NOTABLE = 0.6
TRAITS = {
    "msd": ("slow", "fast"),
    "straightness": ("winding", "straight"),
    "movement_type": ("confined", "directed"),
    "turning_angle": ("keeps its heading", "turns back"),
    "curvature": ("along a line", "looping"),
    "largest_move": ("", "with sudden runs"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Ontology:
    """`k` kinds of trajectory, numbered from 0 by size. `k` is 1 where the data shows no clusters.

    `curves` has the cohesion and silhouette against k, as mean and SD over the starts, for the trajectories
    and for a uniform and a normal sample. `clusters` has each cluster's description, share and mean z-scores.
    """

    space: Space
    centres: Floats
    curves: pd.DataFrame
    clusters: pd.DataFrame
    has_clusters: bool
    n_tracks: int
    source: str
    settings: dict[str, Any]

    @property
    def k(self) -> int:
        return len(self.centres)

    def predict(self, features: pd.DataFrame) -> NDArray[np.integer]:
        """The cluster of each row, or -1 where a feature is missing. Data measured otherwise is refused."""
        for name, theirs in _settings(features).items():
            ours = self.settings.get(name, theirs)
            if not _alike(ours, theirs):
                raise MotiwError(
                    f"The ontology's {name.replace('_', ' ')} is {ours}, but this data's is {theirs}. Measure the "
                    "data the same way, or fit a new ontology."
                )
        points = self.space.project(features.rename(columns=str))
        return np.where(np.isfinite(points).all(1), nearest(points, self.centres), -1)

    def summary(self) -> str:
        data = f"{self.n_tracks:,} trajectories ({self.source})"
        if self.k == 1:
            return f"There are no clusters among {data}: their movement varies without falling into kinds."
        headline = f"{data} fall into {self.k} kinds of movement."
        if not self.has_clusters:
            headline = f"{data} were cut into {self.k} parts as asked, but they show no clusters."
        rows = self.clusters[["cluster", "description", "share"]].itertuples(index=False)
        return "\n".join([headline, *(f"Cluster {number}: {words} ({share:.0%})." for number, words, share in rows)])

    def save(self, path: PathLike) -> None:
        """Write one JSON file."""
        content = {name: _plain(value) for name, value in vars(self).items()}
        content["space"] = {name: _plain(value) for name, value in asdict(self.space).items()}
        save_json(path, "ontology", FORMAT_VERSION, content)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        stored = load_json(path, "ontology", FORMAT_VERSION)
        try:
            arrays = {name: np.array(value, float) for name, value in stored["space"].items() if name != "features"}
            tables = (pd.DataFrame(stored[name]) for name in ("curves", "clusters"))
            details = {name: stored[name] for name in ("has_clusters", "n_tracks", "source", "settings")}
            return cls(Space(stored["space"]["features"], **arrays), np.array(stored["centres"]), *tables, **details)
        except (KeyError, TypeError, ValueError) as error:
            raise MotiwError(f"{path} is damaged ({error!r}). Restore it, or fit the ontology again.") from error

    def _repr_html_(self) -> str:
        return summary_html(self.summary(), self.clusters)

    def __repr__(self) -> str:
        return self.summary()


@one_blas_thread()
def cluster_cells(
    cells: pd.DataFrame,
    hits: Hits | None = None,
    *,
    k: int | None = None,
    max_k: int = 15,
    starts: int = 10,
    features: Sequence[str] | None = None,
    seed: int = 0,
) -> Ontology:
    """`fit_ontology`, for a table whose keys are in order."""
    from sklearn.cluster import KMeans  # Takes a second to import, which opening results should not.

    rng, source = np.random.default_rng(seed), "all wells"
    if hits is not None:
        in_hit = in_hit_wells(cells, hits)
        enough = in_hit.sum() >= LEAST_TRACKS
        source = "hit wells" if enough else f"all wells, since there are {'few' if in_hit.any() else 'no'} hits"
        cells = cells[in_hit] if enough else cells
    names, settings, n_tracks = choose_features(cells, features), _settings(cells), len(cells)
    cells = cells.iloc[np.sort(sample_rows(np.arange(n_tracks), MAX_TRACKS, rng))]
    cells = cells[np.isfinite(cells[names].to_numpy(np.float64, na_value=np.nan)).all(1)]
    if len(cells) < LEAST_TRACKS:
        raise MotiwError(f"An ontology needs at least {LEAST_TRACKS} trajectories, and there are {len(cells)}.")
    if min(max_k - 1, starts, 1 if k is None else k) < 1 or max(max_k, k or 0) > 100 or (k or 0) > len(cells) / 2:
        raise MotiwError(
            "k must be from 1 to 100 and under half the tracks, max_k from 2 to 100, and starts at least 1."
        )
    space = Space.fit(cells, names)
    points = space.project(cells)
    ks = sorted({*range(2, min(max_k, len(points) // TRACKS_PER_CLUSTER) + 1), max(k or 2, 2)})
    curves, centres = _curves(points, ks, starts, rng)

    silhouette = curves.set_index(["sample", "k"])["silhouette"]
    sample = sample_rows(points, 3 * FIT_POINTS, rng)
    parted = [each for each in ks if _deepest_valley(sample, centres[each]) < VALLEY]
    best = max(parted, key=silhouette["trajectories"].get, default=1)
    has_clusters = best > 1 and bool(silhouette["trajectories", best] > SILHOUETTE_RATIO * silhouette["normal", best])
    k = k or (best if has_clusters else 1)
    final = KMeans(k, init=centres.get(k, np.zeros((1, points.shape[1]))), n_init=1).fit(points)
    by_size = np.argsort(-np.bincount(final.labels_, minlength=k), kind="stable")
    scores = pd.DataFrame(space.standard_scores(cells), columns=names)
    clusters = _describe(scores, np.argsort(by_size)[final.labels_])
    return Ontology(space, final.cluster_centers_[by_size], curves, clusters, has_clusters, n_tracks, source, settings)


def in_hit_wells(cells: pd.DataFrame, hits: Hits) -> Flags:
    return hits.wells["hit"].to_numpy(bool)[hits.well_rows(cells)]


def _curves(
    points: Floats, ks: list[int], starts: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, dict[int, Floats]]:
    runs, centres = scan(points, ks, starts, rng)
    # The references only need to be as large as the part of the data that centres are fitted to.
    shape = (min(len(points), FIT_POINTS), points.shape[1])
    references = {"uniform": rng.random(shape) * 12**0.5, "normal": rng.normal(size=shape)}
    samples = {"trajectories": runs} | {name: scan(sample, ks, starts, rng)[0] for name, sample in references.items()}
    by_k = pd.concat(samples, names=["sample"]).groupby(["sample", "k"])
    measures = {"": "mean", "_sd": "std"}
    columns = {f"{index}{end}": (index, how) for index in ("cohesion", "silhouette") for end, how in measures.items()}
    return by_k.agg(**columns, best_cohesion=("cohesion", "min")).fillna(0).reset_index(), centres


def _deepest_valley(points: Floats, centres: Floats) -> float:
    """How well the most isolated cluster is set apart: 0 by empty space, about 1 not at all.

    Along the line between two centres, it is the lowest density in between over the lower of the two ends'.
    """
    labels = nearest(points, centres)
    members = [points[labels == cluster] for cluster in range(len(centres))]
    valleys = np.zeros((len(centres), len(centres)))
    for a, b in combinations(range(len(centres)), 2):
        line = centres[b] - centres[a]
        along = np.concatenate([(members[a] - centres[a]) @ line, (members[b] - centres[a]) @ line]) / (
            line @ line + 1e-12
        )
        eighths = np.bincount(np.clip(np.floor(8 * along) + 2, 0, 11).astype(int), minlength=12)[1:-1]
        density = eighths[1:] + eighths[:-1]
        # The added count keeps a handful of outliers from passing as a cluster.
        valleys[a, b] = valleys[b, a] = (density[2:7].min() + 3) / (min(density[:2].max(), density[-2:].max()) + 3)
    return float(valleys.max(1).min())


def _describe(scores: pd.DataFrame, labels: NDArray[np.integer]) -> pd.DataFrame:
    means = scores.groupby(labels).mean()
    traits = {name: words for name, words in TRAITS.items() if name in scores}
    traits = traits or {name: (f"low {name}", f"high {name}") for name in scores}
    notable = means[list(traits)].copy()
    if {"msd", "largest_move"} <= set(traits):
        notable["largest_move"] = 2 * (means["largest_move"] - means["msd"]).clip(0, means["largest_move"].clip(0))
    descriptions = []
    for _, row in notable.iterrows():
        strongest = row.abs().nlargest(3).index
        words = [traits[name][int(row[name] > 0)] for name in traits if name in strongest and abs(row[name]) > NOTABLE]
        descriptions.append(", ".join(filter(None, words)) or "average")
    shares = np.bincount(labels)[means.index] / len(labels)
    about = pd.DataFrame({"cluster": means.index.astype(int), "description": descriptions, "share": shares})
    return pd.concat([about, means.reset_index(drop=True)], axis=1)


def _settings(cells: pd.DataFrame) -> dict[str, Any]:
    """How the features were measured, where the table says."""
    settings: dict[str, Any] = {"frame_interval": "one frame"} if "space_unit" in cells and len(cells) else {}
    for name in (name for name in SETTINGS if name in cells and len(cells)):
        values = cells[name].drop_duplicates().tolist()
        if not all(_alike(values[0], value) for value in values):
            raise MotiwError(
                f"These tracks differ in {name.replace('_', ' ')} ({listing(values, 3)}), and clusters would "
                "follow that rather than the cells. Use one group of plates at a time."
            )
        settings[name] = values[0]
    return settings


def _alike(ours: Any, theirs: Any) -> bool:
    numbers = not isinstance(ours, str) and not isinstance(theirs, str)
    return bool(np.isclose(ours, theirs, rtol=0.01, equal_nan=True)) if numbers else ours == theirs


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.to_dict("list")
    return value.tolist() if isinstance(value, np.ndarray) else value
