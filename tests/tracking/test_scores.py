import numpy as np
import pandas as pd
import pytest

import motiwlib as mw

# One cell divides after frame 1; another walks beside it.
SPOTS = [(0, 0), (1, 0), (2, -5), (2, 5), (3, -8), (3, 8), (0, 50), (1, 50), (2, 50), (3, 50)]
LINKS = [(0, 1), (1, 2), (1, 3), (2, 4), (3, 5), (6, 7), (7, 8), (8, 9)]


def tracks(spots=SPOTS, links=LINKS, **columns):
    table = pd.DataFrame(spots, columns=["frame", "x"]).assign(y=0.0, **columns)
    return mw.Tracks.from_links(table, pd.DataFrame(links, columns=["source", "target"]))


@pytest.mark.parametrize("columns", [{}, {"z": 3.0}, {"radius": 2.0}])
def test_the_truth_scores_perfectly(columns):
    scores = mw.score_tracks(tracks(**columns), tracks(**columns))
    assert (scores.link_errors, scores.division_f1, scores.false_positives) == (0, 1, 0)
    assert scores.events["true"].to_dict() == {"move": 6, "appear": 0, "disappear": 0, "split": 1, "merge": 0}


def test_a_swap_is_two_wrong_and_two_missed_links():
    swapped = [(0, 7), (6, 1), *LINKS[1:5], *LINKS[6:]]
    scores = mw.score_tracks(tracks(links=swapped), tracks())
    assert (scores.wrong.sum(), scores.missed.sum(), scores.link_error_rate) == (2, 2, 0.5)
    assert scores.events.loc["move", "recall"] == pytest.approx(4 / 6)


def test_a_late_division_counts_only_with_the_tolerance():
    late = tracks(links=[(0, 1), (1, 2), (2, 4), (2, 5), *LINKS[5:]])
    for found, truth in ((late, tracks()), (tracks(), late)):
        assert mw.score_tracks(found, truth).division_f1 == 0
        assert mw.score_tracks(found, truth, tolerance=1).division_f1 == 1


def test_matching_is_one_to_one_within_the_radius():
    found = tracks([(0, 1), (0, 2), (0, 54)], [])
    scores = mw.score_tracks(found, tracks(), radius=3)
    assert (scores.false_positives, scores.false_negatives) == (2, 9)
    assert found.spots["x"][scores.match >= 0].tolist() == [1]


def test_labels_and_units():
    labelled = tracks(label=np.arange(10))
    assert mw.score_tracks(labelled, labelled, by="label").link_errors == 0
    assert mw.score_tracks(labelled.calibrated(0.1), labelled).link_errors == 0
    assert mw.score_tracks(labelled, labelled.calibrated(0.1)).link_errors == 0
    with pytest.raises(mw.MotiwError, match="label column"):
        mw.score_tracks(tracks(), labelled, by="label")


def test_partial_truth_leaves_other_cells_unjudged():
    truth = tracks(SPOTS[:6], LINKS[:5])
    assert mw.score_tracks(tracks(), truth).link_errors == 3
    assert mw.score_tracks(tracks(), truth, partial=True).link_errors == 0
