"""What a segmentation makes of the simulated nuclei: some missed, clumped or in pieces, and some debris."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from motiwlib.arrays import Floats
from motiwlib.simulate.cells import Culture, reach
from motiwlib.tracks import Rows

# The chance that a fault lasts another frame.
STAYS_BROKEN, STAYS_CLUMPED = 0.35, 0.65


class Segmented(NamedTuple):
    """`nuclei` gains `whole` and `piece`, the rows in `objects` of a nucleus and of a part broken off it (or
    -1), and `cut`, where along its long axis it broke. Links are pairs of rows in `objects`: `lineage`
    follows each cell through the faults, and `events` joins all objects of consecutive frames that share a
    cell.
    """

    nuclei: pd.DataFrame
    objects: pd.DataFrame
    lineage: Rows
    events: Rows


def observe(nuclei: pd.DataFrame, culture: Culture, rng: np.random.Generator) -> Segmented:
    nuclei = _with_debris(nuclei, culture, rng)
    n = len(nuclei)
    frame, previous = nuclei["frame"].to_numpy(), nuclei["previous"].to_numpy()
    share, centre = _in_view(nuclei, culture.shape)
    area = (np.pi * nuclei["a"] * nuclei["b"]).to_numpy() * share
    dimness = nuclei["brightness"].to_numpy().clip(0.3, 3) ** -1
    touching = _touching(nuclei)
    pair_starts = np.searchsorted(frame[touching[:, 0]], np.arange(culture.frames + 1))

    # Each array has a spare last entry, which is what `previous` = -1 reads.
    missed, broken = np.zeros((2, n + 1), bool)
    owner, cut = np.append(np.arange(n), -1), rng.uniform(0.05, 0.55, n + 1) * rng.choice([-1, 1], n + 1)
    starts = np.searchsorted(frame, np.arange(culture.frames + 1))
    for t in range(culture.frames):
        now = slice(starts[t], starts[t + 1])
        before, luck = previous[now], rng.random((2, starts[t + 1] - starts[t]))
        rate = rng.uniform(0.4, 1) if rng.random() < culture.blackouts else culture.missed * dimness[now]
        stays = culture.stays_missed * (missed[before].sum() < 0.3 * len(before))
        missed[now] = luck[0] < np.where(missed[before], stays, rate)
        pairs = touching[pair_starts[t] : pair_starts[t + 1]]
        pairs = pairs[((share[pairs] > 0.15) & ~missed[pairs]).all(axis=1)]
        was = owner[previous[pairs]]
        together = (was[:, 0] == was[:, 1]) & (was[:, 0] >= 0) & (culture.clumps > 0)
        clumps: dict[int, list[int]] = {}
        for i, j in pairs[rng.random(len(pairs)) < np.where(together, STAYS_CLUMPED, culture.clumps)]:
            if len(members := list({*clumps.get(i, [i]), *clumps.get(j, [j])})) <= 3:
                clumps.update(dict.fromkeys(members, members))
                # A clump counts as the cell that it counted as before, or else as its largest.
                owner[members] = max(members, key=lambda k: (owner[previous[k]] == previous[k], area[k]))
        broken[now] = (luck[1] < np.where(broken[before], STAYS_BROKEN, culture.fragments)) & (share[now] == 1)
        broken[list(clumps)] = False
        cut[now] = np.where(broken[before], cut[before], cut[now])

    seen = (share > 0.15) & ~missed[:n]
    owns, broke = seen & (owner[:n] == np.arange(n)), seen & broken[:n]
    whole = np.where(seen, (np.cumsum(owns) - 1)[owner[:n]], -1)
    piece = np.where(broke, owns.sum() + np.cumsum(broke) - 1, -1)
    nuclei = nuclei.assign(whole=whole, piece=piece, cut=cut[:n])
    objects = _measured(nuclei, area, centre)
    objects["label"] = objects.iloc[rng.permutation(len(objects))].groupby("frame").cumcount() + 1
    return Segmented(nuclei, objects, _lineage(nuclei, owner[:n], share > 0.15, starts), _events(nuclei))


def _with_debris(nuclei: pd.DataFrame, culture: Culture, rng: np.random.Generator) -> pd.DataFrame:
    """Add small specks that last one frame, and lie clear of the nuclei."""
    debris = nuclei[rng.random(len(nuclei)) < culture.debris]
    n, size = len(debris), rng.uniform(0.12, 0.7, len(debris))
    place = {axis: rng.uniform(0, side, n) for axis, side in zip("xyz", culture.shape[::-1], strict=False)}
    debris = debris.assign(**place, a=debris["a"] * size, b=debris["b"] * size, previous=-1, fused=-1)
    debris["brightness"] *= rng.uniform(0.3, 1.2, n)
    clear = KDTree(_spread_out(nuclei)).query(_spread_out(debris))[0] > culture.diameter / culture.pixel_size
    both = pd.concat([nuclei, debris[clear]], ignore_index=True).sort_values("frame", kind="stable")
    row = np.append(np.argsort(both.index), -1)
    return both.assign(previous=row[both["previous"]], fused=row[both["fused"]]).reset_index(drop=True)


def _spread_out(nuclei: pd.DataFrame) -> Floats:
    """Positions with the frames far apart on a last axis, so that one tree serves all frames."""
    return np.column_stack([nuclei.filter(["x", "y", "z"]), nuclei["frame"] * 1e6])


def _touching(nuclei: pd.DataFrame) -> Rows:
    a, b, angle = nuclei[["a", "b", "angle"]].to_numpy().T
    points = _spread_out(nuclei)
    pairs = KDTree(points).query_pairs(2.3 * np.quantile(a, 0.9) if len(a) else 0, output_type="ndarray")
    offset = points[pairs[:, 1]] - points[pairs[:, 0]]
    contact = sum(reach(a[k], b[k], angle[k], offset) for k in pairs.T)
    pairs = pairs[np.linalg.norm(offset, axis=1) < 1.15 * contact]
    return pairs[np.argsort(pairs[:, 0], kind="stable")]


def _in_view(nuclei: pd.DataFrame, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Roughly what share of each nucleus lies in the image, and that part's centre."""
    a, b, angle = nuclei[["a", "b", "angle"]].to_numpy().T
    share, centre = np.ones(len(a)), nuclei.filter(["x", "y", "z"]).to_numpy(copy=True)
    for axis, along in enumerate((np.cos(angle), np.sin(angle))):
        half = np.sqrt(b**2 + (a**2 - b**2) * along**2)
        low, high = (np.clip(centre[:, axis] + side * half, 0, shape[-1 - axis] - 1) for side in (-1, 1))
        share *= np.sin(np.pi / 2 * (high - low) / (2 * half)) ** 2
        centre[:, axis] = (low + high) / 2
    return share.round(9), centre


def _measured(nuclei: pd.DataFrame, area: Floats, centre: Floats) -> pd.DataFrame:
    """The objects' area, centre, ellipse and brightness, from the moments of their parts."""
    a, b, angle, cut, light = nuclei[["a", "b", "angle", "cut", "brightness"]].to_numpy().T
    whole, piece = nuclei[["whole", "piece"]].to_numpy().T
    rows = np.append(np.flatnonzero(whole >= 0), np.flatnonzero(piece >= 0))
    into = np.append(whole[whole >= 0], piece[piece >= 0])
    # Each part is the stretch of its nucleus's long axis from -1 to the cut, or from the cut to 1.
    side = np.where(np.arange(len(rows)) < (whole >= 0).sum(), -1, 1) * np.sign(cut[rows])
    kept = np.where(piece[rows] >= 0, (1 - side * cut[rows]) / 2, 1)
    along = np.column_stack([np.cos(angle[rows]), np.sin(angle[rows])])
    place = centre[rows]
    place[:, :2] += along * (0.85 * side * (1 - kept) * a[rows])[:, None]
    weight = area[rows] * np.sin(np.pi / 2 * kept) ** 2
    clipped = nuclei[["x", "y"]].to_numpy()[rows] - centre[rows, :2]
    squeeze = np.clip(1 - np.abs(clipped) / np.sqrt(a * b)[rows, None], 0.15, 1)
    long, short = (along * (a[rows] * kept)[:, None] * squeeze, along[:, ::-1] * [-1, 1] * b[rows, None] * squeeze)

    total = np.bincount(into, weight)

    def mean(values: Floats) -> Floats:
        return np.bincount(into, weight * values) / total

    middle = np.column_stack([mean(column) for column in place.T])
    offset = place - middle[into]
    xx, yy, xy = (
        mean((long[:, i] * long[:, j] + short[:, i] * short[:, j]) / 4 + offset[:, i] * offset[:, j])
        for i, j in ((0, 0), (1, 1), (0, 1))
    )
    return pd.DataFrame(
        {
            "frame": mean(nuclei["frame"].to_numpy()[rows]).round().astype(np.int64),
            **dict(zip("xyz", middle.T, strict=False)),
            "area": total,
            **ellipse(xx, yy, xy),
            "mean_intensity": mean(light[rows]),
            "mitotic": mean(nuclei["mitotic"].to_numpy()[rows]),
        }
    )


def ellipse(xx: Floats, yy: Floats, xy: Floats) -> dict[str, Floats]:
    """The shape that has these second moments."""
    spread = np.hypot((xx - yy) / 2, xy)
    eccentricity = np.sqrt(2 * spread / ((xx + yy) / 2 + spread))
    return {"eccentricity": eccentricity, "orientation": np.arctan2(2 * xy, xx - yy) / 2}


def _lineage(nuclei: pd.DataFrame, owner: Rows, in_view: np.ndarray, starts: Rows) -> Rows:
    whole, piece, previous, fused = nuclei[["whole", "piece", "previous", "fused"]].to_numpy().T
    last = np.full(len(whole) + 1, -1)  # the object that each nucleus was last seen as
    for start, stop in zip(starts[:-1], starts[1:], strict=True):
        now = slice(start, stop)
        # Sisters that have not yet been told apart are both their clump; it divides when they are.
        shown = (whole[now] >= 0) & (last[previous[now]] == last[previous[owner[now]]])
        shown &= (owner[now] == np.arange(start, stop)) | (last[previous[now]] >= 0)
        last[now] = np.where(shown, whole[now], np.where(in_view[now], last[previous[now]], -1))
    own, piece = np.where(owner == np.arange(len(whole)), whole, -1), np.append(piece, -1)
    return _distinct([(last[previous], own), (last[fused], own), (piece[previous], piece[:-1])])


def _events(nuclei: pd.DataFrame) -> Rows:
    whole, piece, previous, fused = nuclei[["whole", "piece", "previous", "fused"]].to_numpy().T
    links = []
    for before in (previous, fused):
        was_whole, was_piece = np.append(whole, -1)[before], np.append(piece, -1)[before]
        links += [
            (was_whole, whole),
            (np.where(was_piece >= 0, was_piece, was_whole), np.where(piece >= 0, piece, whole)),
        ]
    return _distinct(links)


def _distinct(links: list[tuple[Rows, Rows]]) -> Rows:
    pairs = np.hstack(links).T
    pairs = pairs[(pairs >= 0).all(axis=1)]
    return np.column_stack(np.divmod(np.unique(pairs[:, 0] << 32 | pairs[:, 1]), 1 << 32))
