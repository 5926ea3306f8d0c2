"""Features, hit calling, the ontology and the simulators, beside trackpy, scipy and scikit-learn."""

import tempfile
from pathlib import Path

import numpy as np
import trackpy
from scipy.stats import ks_2samp
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

import motiwlib as mw
from benchmarks.harness import bench, fresh_seed, motiw
from motiwlib.motility.names import PAPER_FEATURES
from motiwlib.stats.kmeans import scan
from motiwlib.stats.paper import control_splits, fisher_statistics, ks_distances
from motiwlib.stats.plates import split_plates

seed, folder = fresh_seed(), tempfile.TemporaryDirectory()
scratch = Path(folder.name)
screen = mw.simulate.screen(wells=384, seed=seed)
plate, small = screen.plate(0), mw.simulate.screen(wells=12, controls=4, seed=seed).plate(0)
features = mw.track_features(plate)
mw.fit_ontology(features.head(500), mw.call_hits(features, method="paper"), max_k=2)
mw.track_curves(small)

bench(f"simulate a 384-well plate ({plate.n_tracks:,} tracks)", lambda: screen.plate(0), repeat=3)
walks = small.spots.rename(columns={"track_id": "particle"})
for tracks in (small, plate):
    bench(
        f"`track_features`, {tracks.n_tracks:,} tracks",
        lambda tracks=tracks: mw.track_features(tracks),
        "`trackpy.imsd` alone",
        lambda: trackpy.imsd(walks, 1, 1),
        repeat=5,
        peer_share=small.n_tracks / tracks.n_tracks,
    )
bench(f"`track_curves`, {plate.n_tracks:,} tracks", lambda: mw.track_curves(plate))


def one_plate():
    return next(split_plates(features, PAPER_FEATURES, [])[1])


wells = one_plate()
splits = control_splits(wells, 0)
compared, split_of, distances = ks_distances(wells, 15, splits)
samples = np.split(wells.values, wells.starts[1:-1], axis=1)
controls = np.flatnonzero(wells.is_control)
pooled = [np.hstack([samples[control] for control in controls if control not in split]) for split in splits]
sampled = np.arange(0, len(compared), 8)


def scipy_loop():
    for row in sampled:
        for ours, sample, reference in zip(distances[row], samples[compared[row]], pooled[split_of[row]], strict=True):
            assert abs(ks_2samp(sample, reference).statistic - ours) < 1e-12


loop = {
    "peer_name": "loop over `ks_2samp`",
    "peer": scipy_loop,
    "peer_share": len(sampled) / len(compared),
    "repeat": 7,
}
bench("the paper's statistics on that plate", lambda: fisher_statistics(one_plate(), 15, 0), **loop)
bench('`call_hits(method="paper")`, with effects and tables', lambda: mw.call_hits(features, method="paper"), **loop)
bench("`call_hits`, one 384-well plate", lambda: mw.call_hits(features), repeat=3)
large = mw.simulate.screen(layouts=6, wells=384, seed=seed).features().head(1_100_000)
bench(f"`call_hits`, {large['plate'].nunique()} plates", lambda: mw.call_hits(large))

bench("`fit_ontology`, 2,000 tracks", lambda: mw.fit_ontology(features.head(2000)))
bench(f"`fit_ontology`, {len(large):,} tracks", lambda: mw.fit_ontology(large))
ontology = mw.fit_ontology(large, k=5, max_k=2)
bench(f"`Ontology.predict`, {len(large):,} tracks", lambda: ontology.predict(large))
points, ks = ontology.space.project(large), range(2, 16)


def scikit_learn_scan():
    for k in ks:
        silhouette_score(points, KMeans(k, n_init=1).fit(points).labels_, sample_size=2000)


bench(
    "k = 2 to 15 on those, 10 starts",
    lambda: scan(points, ks, 10, np.random.default_rng(seed)),
    "`KMeans` and a sampled `silhouette_score`",
    scikit_learn_scan,
    peer_share=1 / 10,
)
bench("`plan_power`, its defaults", lambda: mw.simulate.plan_power(seed=seed))

plate.save(scratch / "plate", "parquet")
bench(
    "`motiw features`, that plate", lambda: motiw("features", scratch / "plate", "--out", scratch / "features.parquet")
)
bench("`motiw hits`, that plate", lambda: motiw("hits", scratch / "features.parquet", "--out", scratch / "hits"))
bench(
    "`motiw ontology`, that plate", lambda: motiw("ontology", scratch / "features.parquet", "--out", scratch / "kinds")
)
