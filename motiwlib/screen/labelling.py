"""Fit or apply an ontology to a screen's output or a feature table, and store each track's cluster."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from motiwlib.errors import MotiwError
from motiwlib.files import in_file
from motiwlib.io.feature_table import read_features
from motiwlib.motility.names import KEYS
from motiwlib.notes import Doubt, notes_from_json
from motiwlib.ontology.clusters import Ontology, fit_ontology
from motiwlib.screen.results import ONTOLOGY_FILE, ScreenResults, fit_to_screen
from motiwlib.storage import PathLike, atomic_folder, write_csv


def label_tracks(
    source: PathLike,
    out: PathLike,
    *,
    apply: PathLike | None = None,
    k: int | None = None,
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
) -> tuple[Ontology, tuple[str, ...]]:
    """Write `labels.csv` and `clusters.csv`; and for a new ontology, `ontology.json` and `curves.csv`.

    Returns the ontology, and the notes on what was read.
    """
    if apply is not None and k is not None:
        raise MotiwError("A stored ontology has its own k. Give --apply or --k, not both.")
    stored = None if apply is None else Ontology.load(apply)
    names = ["labels.csv", "clusters.csv", *([] if stored else [ONTOLOGY_FILE, "curves.csv"])]
    with atomic_folder(out, "labels", names, [source, apply]) as partial, in_file(source):
        tables: Iterable[pd.DataFrame]
        if Path(source).is_dir():
            results = ScreenResults.load(source)
            ontology = stored or fit_to_screen(results.folder, results.hits, k, seed)
            tables = results.feature_batches()
            notes: tuple[str, ...] = tuple(map(Doubt, results.warnings().splitlines()))
        else:
            cells = read_features(source, columns=columns)
            ontology, tables = stored or fit_ontology(cells, k=k, seed=seed), [cells]
            notes = notes_from_json(cells.attrs)
        ids = [*KEYS, "track_id", "movie_track", "source_id"]
        labels = pd.concat(table.filter(ids).assign(cluster=ontology.predict(table)) for table in tables)
        write_csv(labels, partial / "labels.csv")
        write_csv(ontology.clusters, partial / "clusters.csv")
        if stored is None:
            ontology.save(partial / ONTOLOGY_FILE)
            write_csv(ontology.curves, partial / "curves.csv")
    return ontology, notes
