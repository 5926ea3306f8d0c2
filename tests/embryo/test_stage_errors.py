from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from motiwlib import Tracks
from motiwlib.simulate.lineages import lineage
from motiwlib.validation.lineage_scores import complete_lineages, errors_by_stage, rightly_named


def small(points, links):
    spots = pd.DataFrame(points, columns=["frame", "x"]).assign(y=0.0, z=0.0, radius=1.0)
    return Tracks.from_links(spots, pd.DataFrame(links, columns=["source", "target"]))


TRUTH = small([(0, 0), (1, 0), (2, -0.8), (2, 0.9), (3, -3), (3, 3)], [(0, 1), (1, 2), (1, 3), (2, 4), (3, 5)])


def test_a_late_division_counts_only_with_tolerance():
    late = small([(0, 0), (1, 0), (2, 0), (3, -3), (3, 3), (3, 9)], [(0, 1), (1, 2), (2, 3), (2, 4)])
    total = errors_by_stage(late, TRUTH).iloc[-1]
    assert total["false_negatives"] == total["false_positives"] == pytest.approx(1 / 6)
    assert total["link_errors_per_1000"] == pytest.approx(1000 * 3 / 5)
    assert (total["division_errors"], total["division_f1"], total["division_f1_tolerant"]) == (1, 0, 1)
    assert complete_lineages(late, TRUTH) == 0.5


def test_nothing_found():
    total = errors_by_stage(TRUTH.select(np.zeros(6, bool)), TRUTH).iloc[-1]
    assert (total["false_negatives"], total["link_errors_per_1000"]) == (1, 1000)


def test_errors_fall_in_their_stage():
    truth = lineage(120, frame_interval=5)
    cells = truth.spots.groupby("frame")["frame"].transform("size")
    lost = (cells.between(51, 100)) & truth.spots["name"].str.startswith("MS")
    table = errors_by_stage(truth.select(~lost), truth).set_index("stage")
    assert list(table.index) == ["4-50", "51-100", "101-180", "up to 350", "all"]
    assert table["false_negatives"].iloc[:3].tolist() == [0, lost.sum() / cells.between(51, 100).sum(), 0]
    last = truth.spots["name"][truth.spots["frame"] == truth.spots["frame"].max()]
    assert complete_lineages(truth.select(~lost), truth) == pytest.approx(1 - last.str.startswith("MS").mean())


def test_a_flat_lineage_is_scored_against_the_projection():
    truth = lineage(20, frame_interval=5)
    flat = replace(truth, spots=truth.spots.drop(columns=["z", "name"]))
    assert errors_by_stage(flat, truth)["link_errors_per_1000"].max() == 0
    assert (rightly_named(flat, truth), rightly_named(truth, truth)) == (0, 1)
