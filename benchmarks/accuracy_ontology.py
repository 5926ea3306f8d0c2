"""The ontology on simulated trajectories, and its scan beside scikit-learn's on all 1.1 million points."""

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

import motiwlib as mw
from motiwlib.ontology.kmeans import nearest, scan
from motiwlib.simulate.screens import with_movement
from motiwlib.validation.hit_calling import score_clustering

scores = score_clustering(10).groupby("repeat")[["recall", "precision"]].mean()
print("Five kinds at k = 5:\n", scores.agg(["mean", "std"]).round(1))
print("The k chosen there:", [mw.fit_ontology(with_movement(mw.simulate.movements(500, seed))).k for seed in range(10)])

features = mw.track_features(mw.simulate.movements(220_000))
points, ks = mw.fit_ontology(features, max_k=2).space.project(features), range(2, 16)
runs, centres = scan(points, ks, 10, np.random.default_rng(0))
rows = []
for k in ks:
    theirs = KMeans(k, n_init=3, random_state=0).fit(points)
    ours = np.sum((points - centres[k][nearest(points, centres[k])]) ** 2)
    silhouette = silhouette_score(points, theirs.labels_, sample_size=5000, random_state=0)
    rows.append((k, ours / theirs.inertia_, runs["silhouette"][runs["k"] == k].mean(), silhouette))
table = pd.DataFrame(rows, columns=["k", "cohesion, ours over theirs", "our silhouette", "theirs"]).set_index("k")
print(table.round(3), "\nBest k:", table[["our silhouette", "theirs"]].idxmax().to_dict())
