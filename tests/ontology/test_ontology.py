import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score

import motiwlib as mw
from motiwlib.ontology import checks
from motiwlib.ontology.kmeans import pairwise_distances, scan, silhouettes
from motiwlib.simulate.screens import with_movement
from motiwlib.simulate.trajectories import MOVEMENTS
from motiwlib.validation.hit_calling import score_clustering


def clouds(k, seed, n=2000, dimensions=15):
    rng = np.random.default_rng(seed)
    labels = rng.integers(k, size=n)
    points = rng.normal(0, 4, (k, dimensions))[labels] + rng.normal(size=(n, dimensions))
    return pd.DataFrame(points).add_prefix("f"), labels


@given(st.integers(0, 10**6), st.integers(2, 9))
def test_silhouettes_match_scikit_learn(seed, k):
    rng = np.random.default_rng(seed)
    points, labels = rng.normal(size=(40, 3)), rng.integers(k, size=40)
    assert silhouettes(pairwise_distances(points), labels[None])[0] == pytest.approx(
        silhouette_score(points, labels), abs=1e-5
    )


def test_the_scan_is_as_cohesive_as_scikit_learn():
    points = clouds(4, 0, n=20_000, dimensions=5)[0].to_numpy()
    found = scan(points, [2, 4, 9], 10, np.random.default_rng(0))[0].groupby("k")["cohesion"].min()
    expected = [
        KMeans(k, n_init=5, random_state=0).fit(points).inertia_ / points.var(0).sum() / len(points)
        for k in found.index
    ]
    assert found.to_numpy() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_five_clouds_give_five_clusters(seed):
    table, labels = clouds(5, seed)
    ontology = mw.fit_ontology(table, max_k=9)
    assert ontology.k == 5
    assert adjusted_rand_score(labels, ontology.predict(table)) > 0.98
    assert checks.stability(ontology, table, 3).min() > 0.5


def test_one_cloud_has_no_clusters_even_with_heavy_tails():
    rng = np.random.default_rng(0)
    for table in (clouds(1, 0)[0], pd.DataFrame(rng.standard_t(3, (2000, 6))).add_prefix("f")):
        assert "no clusters" in mw.fit_ontology(table, max_k=8).summary()


@pytest.mark.parametrize("kind", MOVEMENTS)
def test_one_kind_of_movement_has_no_clusters(kind):
    assert mw.fit_ontology(with_movement(mw.simulate.movements(2000, 5, (kind,))), starts=4).k == 1


def test_five_kinds_are_recovered_better_than_in_the_paper():
    scores = score_clustering(2)[["recall", "precision"]].mean()
    assert scores["recall"] > 92.5
    assert scores["precision"] > 92.5


def test_a_stored_ontology_labels_new_data_and_refuses_other_units(tmp_path):
    ontology = mw.fit_ontology(mw.track_features(mw.simulate.movements(200)), k=5, max_k=5)
    assert any("fast" in words for words in ontology.clusters["description"])
    ontology.save(tmp_path / "ontology.json")
    stored, tracks = mw.Ontology.load(tmp_path / "ontology.json"), mw.simulate.movements(50, seed=1)
    features = mw.track_features(tracks)
    assert stored.predict(features).tolist() == ontology.predict(features).tolist()
    others = {
        "frame interval": mw.track_features(tracks.calibrated(frame_interval=10)),
        "ball radii": mw.track_features(tracks, ball_radii=(3, 9)),
        "space unit": mw.track_features(mw.Tracks.from_ids(tracks.spots).calibrated(frame_interval=30)),
    }
    for setting, other in others.items():
        with pytest.raises(mw.MotiwError, match=setting):
            stored.predict(other)


@pytest.mark.parametrize(("share", "source"), [(0.2, "hit wells"), (0, "all wells, since there are no hits")])
def test_it_clusters_the_hit_wells_and_says_when_there_are_none(share, source):
    features = mw.simulate.screen(wells=24, tracks=80, hit_share=(share, share)).features()
    hits = mw.call_hits(features)
    ontology = mw.fit_ontology(features, hits, max_k=3, starts=2)
    assert ontology.source == source
    assert ontology.n_tracks == (hits.wells["n_tracks"][hits.wells["hit"]].sum() or len(features))


def test_intervals_may_differ_as_time_stamps_do_and_are_quoted_rounded():
    table = clouds(2, 0, n=200)[0].assign(space_unit="µm")
    ontology = mw.fit_ontology(table.assign(frame_interval=np.tile([4.9833333, 5.0666667], 100)), max_k=2)
    assert ontology.n_tracks == 200
    with pytest.raises(mw.MotiwError, match=r"\('4.983', '10.07'\)"):
        mw.fit_ontology(table.assign(frame_interval=np.tile([4.9833333, 10.0666667], 100)))
