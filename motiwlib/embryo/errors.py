"""A traced lineage against the true one, by stage of development."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from motiwlib.errors import MotiwError
from motiwlib.tracks import Rows, Tracks

STAGES = {"4-50": 50, "51-100": 100, "101-180": 180, "181-350": 350, "over 350": np.inf}


def match_nuclei(found: Tracks, truth: Tracks) -> Rows:
    """For each true spot, the row of the found spot within its radius, or -1."""
    if found.space_unit != truth.space_unit:
        raise MotiwError("The lineage and its truth are in different units. Give both a pixel size.")
    ndim = min(found.ndim, truth.ndim)
    ours, theirs = found.positions()[:, :ndim], truth.positions()[:, :ndim]
    radius = truth.spots["radius"].to_numpy()
    in_frame = found.spots.groupby("frame").indices
    match = np.full(len(theirs), -1)
    for frame, rows in truth.spots.groupby("frame").indices.items():
        if frame in in_frame:
            cost = cdist(theirs[rows], ours[in_frame[frame]]) / radius[rows, None]
            i, j = linear_sum_assignment(np.where(cost <= 1, cost, 1e3))
            near = cost[i, j] <= 1
            match[rows[i[near]]] = in_frame[frame][j[near]]
    return match


def errors_by_stage(found: Tracks, truth: Tracks) -> pd.DataFrame:
    """One row per stage, then `up to 350` and `all`. The stage of a frame is its true number of cells.

    - `false_negatives`, `false_positives`: per true nucleus and frame.
    - `link_errors_per_1000`: wrong plus missed links per 1,000 true links.
    - `division_errors`: the share of true divisions whose mother and daughters were not all matched.
    - `division_f1`, and `division_f1_tolerant`, which accepts a division one frame early or late.

    Nuclei match one-to-one within the true radius. Frames in which the truth has no cell are not scored.
    """
    counts = _counts_by_frame(found, truth)
    cells = counts["nuclei"].cummax()
    stage = pd.cut(cells, [0, *STAGES.values()], labels=list(STAGES))
    sums = counts.groupby(stage, observed=True).sum()
    sums.index = sums.index.astype(str)
    sums.loc["up to 350"] = counts[cells <= 350].sum()
    sums.loc["all"] = counts.sum()
    both = sums["divisions"] + sums["found_divisions"]
    rates = {
        "false_negatives": 1 - sums["matched"] / sums["nuclei"],
        "false_positives": (sums["found"] - sums["matched"]) / sums["nuclei"],
        "link_errors_per_1000": 1000
        * (sums["links"] + sums["found_links"] - 2 * sums["right_links"])
        / sums["links"],
        "division_errors": 1 - sums["right_divisions"] / sums["divisions"],
        "division_f1": 2 * sums["right_divisions"] / both,
        "division_f1_tolerant": (sums["near_divisions"] + sums["near_found_divisions"]) / both,
    }
    table = sums[["frames", "nuclei", "links", "divisions"]].assign(**rates)
    return table.rename_axis("stage").reset_index()


def _counts_by_frame(found: Tracks, truth: Tracks) -> pd.DataFrame:
    match = match_nuclei(found, truth)
    ours, theirs = _Tree.of(found), _Tree.of(truth)
    right = _right_links(ours, theirs, match)
    scored = np.unique(theirs.frame)
    our_links = (ours.mother >= 0) & np.isin(ours.frame[ours.mother], scored)
    our_divisions = (ours.n_daughters > 1) & np.isin(ours.frame + 1, scored)
    right_daughters = np.bincount(theirs.mother[right], minlength=len(match))
    dividing = theirs.n_daughters > 1
    exact = dividing & (right_daughters == theirs.n_daughters)
    exact[exact] = ours.n_daughters[match[exact]] == theirs.n_daughters[exact]
    near, near_found = _near_divisions(ours, theirs, match)
    near, near_found = np.union1d(near, np.flatnonzero(exact)), np.union1d(near_found, match[exact])
    frames = {
        "frames": scored,
        "nuclei": theirs.frame,
        "found": ours.frame,
        "matched": theirs.frame[match >= 0],
        "links": theirs.frame[theirs.mother >= 0],
        "found_links": ours.frame[our_links],
        "right_links": theirs.frame[right],
        "divisions": theirs.frame[dividing],
        "found_divisions": ours.frame[our_divisions],
        "right_divisions": theirs.frame[exact],
        "near_divisions": theirs.frame[near],
        "near_found_divisions": ours.frame[near_found[our_divisions[near_found]]],
    }
    size = scored[-1] + 1
    return pd.DataFrame({name: np.bincount(at, minlength=size)[scored] for name, at in frames.items()})


@dataclass(frozen=True)
class _Tree:
    frame: Rows
    mother: Rows
    n_daughters: Rows

    @classmethod
    def of(cls, tracks: Tracks) -> "_Tree":
        source, target = tracks.link_rows()
        mother = np.full(len(tracks.spots), -1)
        mother[target] = source
        return cls(tracks.spots["frame"].to_numpy(), mother, np.bincount(source, minlength=len(mother)))

    def forebear(self, row: int, frame: int) -> int:
        while row >= 0 and self.frame[row] > frame:
            row = self.mother[row]
        return row

    def successors(self) -> dict[int, Rows]:
        return pd.Series(self.mother).groupby(self.mother).indices


def _right_links(ours: _Tree, theirs: _Tree, match: Rows) -> NDArray[np.bool_]:
    """For each true spot, whether the link that leads to it was found."""
    right = (theirs.mother >= 0) & (match >= 0) & (match[theirs.mother] >= 0)
    right[right] = ours.mother[match[right]] == match[theirs.mother[right]]
    return right


def _near_divisions(ours: _Tree, theirs: _Tree, match: Rows) -> tuple[Rows, Rows]:
    """The true and the found mothers of the divisions that agree within one frame."""
    successors = theirs.successors()
    pairs: dict[int, int] = {}
    for mother in np.flatnonzero(theirs.n_daughters == 2).tolist():
        daughters = successors[mother]
        later = np.array([successors.get(row, [row])[0] for row in daughters])
        for first, second in (match[daughters], match[later]):
            while min(first, second) >= 0 and first != second:
                if ours.frame[first] >= ours.frame[second]:
                    first = ours.mother[first]
                else:
                    second = ours.mother[second]
            if first == second >= 0 and abs(ours.frame[first] - theirs.frame[mother]) <= 1:
                before = theirs.frame[mother] - 1
                forebears = (mother, theirs.mother[mother])
                ours_then = (ours.forebear(first, before + 1), ours.forebear(first, before))
                if any(row >= 0 and match[row] in ours_then and match[row] >= 0 for row in forebears):
                    pairs.setdefault(first, mother)
                    break
    return np.array(list(pairs.values()), np.int64), np.array(list(pairs), np.int64)
