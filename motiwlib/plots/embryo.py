"""Figures of an embryo: its tree, its nuclei, the paper's filter at work, and errors by stage."""

from typing import Any, cast

import cv2
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm, to_rgb
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from motiwlib.arrays import Floats
from motiwlib.embryo.paper.particles import CENTRE, INSIDE, OUTSIDE, POSITION, RADIUS, Observation, penalty
from motiwlib.embryo.paper.stacks import Stacks
from motiwlib.errors import MotiwError
from motiwlib.linking.graph import LineageGraph
from motiwlib.movie import Movie
from motiwlib.plots.style import GREY, PALETTE, RED, SEQUENTIAL, new_figure, single_panel, styled
from motiwlib.sulston import founder_of, is_first_daughter, is_sulston_name
from motiwlib.tracks import Tracks
from motiwlib.validation.lineage_scores import STAGES

BRANCHES = dict(zip(("ABa", "ABp", "MS", "E", "C", "D", "P"), PALETTE, strict=False))
RATES = {
    "false_negatives": ("False negatives (%)", 100),
    "false_positives": ("False positives (%)", 100),
    "link_errors_per_1000": ("Link errors per 1,000", 1),
    "division_errors": ("Division errors (%)", 100),
}
SCALE_BAR = 10.0  # µm
MARK = "#39FF6A"  # stands out on a grey image


@styled
def lineage_tree(tracks: Tracks, cells: int | None = None, *, ax: Axes | None = None) -> Figure:
    """Draw the tree of one embryo, with time running down and a colour for each founder's branch.

    Parameters
    ----------
    tracks : Tracks
        One movie. Time is in minutes where its frame interval is known, and otherwise in frames.
    cells : int, optional
        Stop at the first frame that has this many.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import motiwlib as mw
    >>> figure = mw.plots.lineage_tree(mw.simulate.lineage(cells=8))
    >>> figure.axes[0].get_ylabel()
    'Time (min)'
    """
    if len(tracks.movies) > 1 or tracks.spots.empty:
        raise MotiwError("A lineage tree shows one movie with at least one cell. Select one.")
    frame = tracks.spots["frame"].to_numpy()
    if cells is not None and (counts := np.bincount(frame)).max() >= cells:
        tracks = tracks.select(frame <= (counts >= cells).argmax())
    branches = _branches(tracks)
    interval = tracks.movies["frame_interval"].iloc[0] if tracks.time_unit == "min" else 1
    x = branches["x"].to_numpy()
    mother = branches["mother"].to_numpy()
    end = (branches["last"].to_numpy() + 1) * interval
    start = np.where(mother >= 0, end[mother], branches["first"] * interval)
    corners = np.column_stack([np.where(mother >= 0, x[mother], x), start, x, start, x, end]).reshape(-1, 3, 2)
    n_leaves = int(x.max()) + 1
    colours = _colours(branches["name"])

    figure, axes = single_panel(ax, 9, 4.6)
    axes.add_collection(LineCollection(list(corners), colors=colours, linewidths=np.clip(120 / n_leaves, 0.5, 1.4)))
    orphans = (mother < 0) & (start > start.min())
    axes.plot(x[orphans], start[orphans], "x", color="black", markersize=4)
    unit = "min" if tracks.time_unit == "min" else "frames"
    axes.set(xlim=(-1 - 0.01 * n_leaves, 1.01 * n_leaves), ylim=(end.max(), start.min()), ylabel=f"Time ({unit})")
    axes.spines["bottom"].set_visible(False)
    axes.set_xticks([])
    for branch in branches[branches["name"] != ""].assign(start=pd.Series(start)).itertuples():
        if branch.leaves == 1 and n_leaves <= 130 and end[branch.Index] == end.max():
            size = np.clip(560 / n_leaves, 4.5, 8)
            axes.text(branch.x, end.max(), f"{branch.name} ", rotation=90, ha="center", va="top", size=size)
        elif branch.leaves >= max(2, n_leaves / 22) or branch.name in ("E", "D", "P3", "P4"):
            place = (branch.x, branch.start)
            axes.annotate(branch.name, place, (1.5, -2), textcoords="offset points", rotation=90, va="top", size=7)
    marks = [Line2D([], [], color="black", marker="x", linestyle="", label="no mother")] * int(orphans.any())
    _branch_legend(ax or figure, branches["name"], marks)
    return figure


def _branches(tracks: Tracks) -> pd.DataFrame:
    """One row per track: its `name`, `mother`, `first` and `last` frames, `x` in the tree and `leaves`."""
    track = tracks.spots["track_id"].to_numpy()
    frame = tracks.spots["frame"].to_numpy()
    starts = tracks.track_starts()
    names = _names(tracks)[starts[:-1]]
    ends = track[np.array(tracks.link_rows())]
    mother = LineageGraph(len(names), ends[:, ends[0] != ends[1]]).parent
    first = frame[starts[:-1]]
    rank = [*BRANCHES, ""]
    keys = [
        (0, "", not is_first_daughter(name)) if mother[row] >= 0 else (rank.index(_branch(name)), name, False)
        for row, name in enumerate(names)
    ]
    daughters: dict[int, list[int]] = {}
    for row in sorted(range(len(names)), key=keys.__getitem__):
        daughters.setdefault(int(mother[row]), []).append(row)
    x = np.zeros(len(names))
    leaves = np.ones(len(names), int)
    # Leaves take their places depth first, and then each mother the middle of her daughters'.
    n_leaves = 0
    pending = daughters[-1][::-1]
    while pending:
        row = pending.pop()
        pending += daughters.get(row, [])[::-1]
        x[row] = n_leaves
        n_leaves += row not in daughters
    for row in np.argsort(-first).tolist():
        if row in daughters:
            x[row], leaves[row] = x[daughters[row]].mean(), leaves[daughters[row]].sum()
    last = frame[starts[1:] - 1]
    return pd.DataFrame({"name": names, "mother": mother, "first": first, "last": last, "x": x, "leaves": leaves})


def _names(tracks: Tracks) -> NDArray[np.object_]:
    if "name" not in tracks.spots:
        return np.full(len(tracks.spots), "", object)
    return tracks.spots["name"].fillna("").astype(str).to_numpy(object)


def _branch(name: str) -> str:
    return founder_of(name) if is_sulston_name(name) else ""


def _colours(names: "pd.Series | NDArray[np.object_]") -> list[str]:
    return [BRANCHES.get(_branch(name), GREY) for name in names]


def _branch_legend(owner: Figure | Axes, names: pd.Series, more: list[Line2D]) -> None:
    present = set(map(_branch, names))
    colours = {**BRANCHES, "": GREY} if present != {""} else {}
    labels = {"P": "founders, germ line", "": "unnamed"}
    lines = [Line2D([], [], color=c, lw=3, label=labels.get(b, b)) for b, c in colours.items() if b in present]
    if lines + more:
        place: dict[str, Any] = {"loc": "outside upper center", "ncols": 9}
        if isinstance(owner, Axes):
            place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 4}
        owner.legend(handles=lines + more, handlelength=1, columnspacing=1.2, **place)


@styled
def projection(movie: Movie, tracks: Tracks, frame: int, *, ax: Axes | None = None) -> Figure:
    """One frame's brightest voxels along z, with the centres that were found in it."""
    stacks = Stacks.of(movie)
    figure, axes = single_panel(ax, 7, 4.8)
    _image(axes, stacks[frame].max(axis=0), stacks.voxel, stacks.origin)
    spots = tracks.spots[tracks.spots["frame"] == frame]
    axes.plot(spots["x"], spots["y"], "o", color=MARK, markersize=3)
    axes.set_title(f"Frame {frame}: {len(spots):,} nuclei")
    return figure


def _image(axes: Axes, image: Floats, voxel: Floats, origin: Floats | None = None) -> None:
    _, top, left = (np.zeros(3) if origin is None else origin) - voxel / 2
    extent = (left, left + image.shape[1] * voxel[2], top + image.shape[0] * voxel[1], top)
    low, high = np.percentile(image, [1, 99.9])
    axes.imshow(image, cmap="gray", vmin=low, vmax=high, extent=extent, interpolation="nearest")
    axes.set(xlabel="x (µm)", ylabel="y (µm)", facecolor="black")


def _around(axes: Axes, state: Floats, reach: float) -> None:
    axes.set(xlim=(state[2] - reach, state[2] + reach), ylim=(state[1] + reach, state[1] - reach))


@styled
def observation_model(movie: Movie, tracks: Tracks, frame: int) -> Figure:
    """The three regions around one nucleus, and the likelihood of Eq. 7 without and with its penalty."""
    stacks = Stacks.of(movie)
    spots = tracks.spots[tracks.spots["frame"] == frame].reindex(columns=["z", "y", "x", "radius"], fill_value=0.0)
    states = spots.to_numpy() - [*stacks.origin, 0]
    stack = stacks[frame]
    # The nucleus with the nearest neighbours in its own plane shows the penalty best.
    typical = np.median(states[:, RADIUS])
    apart = np.linalg.norm((states[:, None, POSITION] - states[:, POSITION]) * [5, 1, 1], axis=2)
    own = int((np.exp(-((apart / (3.5 * typical)) ** 2)).sum(axis=1) * (states[:, RADIUS] >= 0.9 * typical)).argmax())
    state = states[own]
    others = np.delete(states, own, axis=0)
    reach = 3.5 * typical
    dy, dx = np.meshgrid(*[np.linspace(-reach, reach, 61)] * 2, indexing="ij")
    grid = (state + np.stack([0 * dx, dy, dx, 0 * dx], axis=-1)).reshape(-1, 1, 4)
    likelihood = Observation.of(stack, stacks.voxel).measure(grid).likelihood

    figure = new_figure(9, 3.1)
    panels = figure.subplots(1, 3, sharex=True, sharey=True)
    _image(panels[0], stack[int(np.clip(round(state[0] / stacks.voxel[0]), 0, len(stack) - 1))], stacks.voxel)
    regions = {"centre": CENTRE, "inside": INSIDE, "outside": OUTSIDE}
    for (label, share), colour in zip(regions.items(), (PALETTE[4], MARK, PALETTE[5]), strict=True):
        panels[0].add_patch(Circle((state[2], state[1]), share * state[RADIUS], fill=False, color=colour, label=label))
    panels[0].legend(loc="lower center", ncols=3, fontsize=7, handlelength=0.8, columnspacing=0.8, frameon=True)
    panels[0].set_title("The three regions")
    extent = (state[2] - reach, state[2] + reach, state[1] + reach, state[1] - reach)
    maps = {"Likelihood": likelihood, "With the neighbour penalty": likelihood * penalty(grid, others)}
    for axes, (title, values) in zip(panels[1:], maps.items(), strict=True):
        shown = axes.imshow(
            values.reshape(dx.shape), cmap=SEQUENTIAL, norm=PowerNorm(0.5, 0, likelihood.max() + 1e-9), extent=extent
        )
        axes.set(title=title, xlabel="x (µm)")
    near = others[np.abs(others[:, 0] - state[0]) < 1.5 * state[RADIUS]]
    for axes in panels:
        axes.plot(near[:, 2], near[:, 1], "+", color=RED, markersize=9, markeredgewidth=1.8)
    _around(panels[0], state, reach)
    figure.colorbar(shown, ax=panels[2], label="Eq. 7 (no unit)", shrink=0.85)
    return figure


@styled
def particles_at_division(movie: Movie, frame: int, clouds: list[tuple[Floats, Floats]]) -> Figure:
    """One cell's particles and their weights in the frame before `frame`, and in `frame`."""
    stacks = Stacks.of(movie)
    figure = new_figure(7, 3.5)
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    mother = np.average(clouds[0][0], axis=0, weights=clouds[0][1])
    depths = np.concatenate([particles[weights > 0, 0] for particles, weights in clouds]) / stacks.voxel[0]
    planes = slice(max(0, int(depths.min())), int(depths.max()) + 2)
    for axes, at, (particles, weights) in zip(panels, (frame - 1, frame), clouds, strict=True):
        _image(axes, stacks[at][planes].max(axis=0), stacks.voxel)
        axes.scatter(*particles[weights == 0][:, [2, 1]].T, 3, PALETTE[5], linewidths=0, label="removed")
        sizes = 4 + 22 * weights[weights > 0] / weights.max()
        axes.scatter(*particles[weights > 0][:, [2, 1]].T, sizes, RED, linewidths=0, label="surviving")
        axes.set_title(f"Frame {at}: {'two clusters' if at == frame else 'one cluster'}")
    panels[1].set_ylabel("")
    panels[0].legend(loc="lower left", fontsize=7, frameon=True)
    _around(panels[0], mother, 3.2 * mother[RADIUS])
    return figure


@styled
def error_rates(errors: pd.DataFrame, rates: tuple[str, ...] = tuple(RATES), by: str = "method") -> Figure:
    """Bars by stage, from tables of `errors_by_stage` joined with the columns `sequence` and `by`."""
    import seaborn as sns  # slow to import, and `motiw lineage` draws only the tree

    errors = errors[errors["stage"].isin(STAGES)]
    # A sequence often ends one frame into the next stage, which says nothing about that stage.
    errors = errors[errors["frames"] >= min(3, errors["frames"].max())]
    sequences, groups, stages = (list(errors[name].unique()) for name in ("sequence", by, "stage"))
    # One sequence lies along a row; several take a column each.
    shape = (1, len(rates)) if len(sequences) == 1 else (len(rates), len(sequences))
    figure = new_figure(9, 0.9 + 1.9 * shape[0])
    grid = figure.subplots(*shape, squeeze=False, sharex=True, sharey=len(sequences) > 1 and "row")
    colours = sns.color_palette(n_colors=len(groups))
    crowded = len(groups) * len(stages) * shape[1] > 24
    for panels, rate in zip(grid.reshape(len(rates), -1), rates, strict=True):
        label, scale = RATES[rate]
        for axes, sequence in zip(panels, sequences, strict=True):
            table = errors[errors["sequence"] == sequence].reset_index(drop=True)
            sns.barplot(
                table,
                x="stage",
                y=scale * table[rate],
                hue=by,
                order=stages,
                hue_order=groups,
                palette=colours,
                saturation=1,
                errorbar=None,
                legend=False,
                ax=axes,
            )
            axes.set(xlabel="", ylabel="")
            for bars in axes.containers:
                # Without its number, the bar of a good method is too low to see.
                axes.bar_label(cast(BarContainer, bars), fmt=_rounded, size=6.5, padding=1, rotation=90 * crowded)
            axes.set_xticks(range(len(stages)), stages, rotation=35 * (len(stages) * shape[1] > 10), size=8)
        panels[0].set(ylabel=label, ylim=(0, max(1, 1.2 * scale * np.nan_to_num(errors[rate].max()))))
    for axes, sequence in zip(grid[0], sequences if len(sequences) > 1 else [], strict=False):
        axes.set_title(sequence)
    for axes in grid[-1]:
        axes.set_xlabel("Stage (cells)")
    keys = [Patch(color=colour, label=str(group)) for group, colour in zip(groups, colours, strict=True)]
    figure.legend(handles=keys, loc="outside upper center", ncols=len(groups))
    return figure


def _rounded(value: float) -> str:
    return f"{value:.{1 if 0 < value < 10 else 0}f}"


@styled
def against_wild_type(comparison: pd.DataFrame) -> Figure:
    """Each cell's cycle and displacement, from `compare_with_wild_type`. Flagged cells are ringed."""
    figure = new_figure(9, 3.8)
    timing, places = figure.subplots(1, 2)
    branch = comparison["name"].map(founder_of).map({name: row for row, name in enumerate(BRANCHES)})
    table = comparison.assign(column=branch + np.random.default_rng(0).uniform(-0.3, 0.3, len(branch)))
    timing.axline((20, 20), slope=1, color=GREY, linewidth=0.8, zorder=0)
    for axes, x, y, flag in (
        (timing, "usual_cycle", "cycle", "divide"),
        (places, "column", "displacement", "displaced"),
    ):
        axes.scatter(table[x], table[y], 12, _colours(table["name"]), linewidths=0, alpha=0.8)
        flagged = table[table["flag"].str.contains(flag)]
        axes.scatter(flagged[x], flagged[y], 50, "none", edgecolors="black", linewidths=0.7)
        for name, *place in flagged[["name", x, y]].head(3).itertuples(index=False):
            axes.annotate(name, tuple(place), (-5, 3), textcoords="offset points", ha="right", size=7)
    timing.set(xlabel="Wild-type cycle (standard min)", ylabel="This embryo's cycle (standard min)")
    places.set(xlabel="Branch", ylabel="Distance from the usual place (µm)", ylim=(0, None))
    places.set_xticks(range(len(BRANCHES)), list(BRANCHES))
    _branch_legend(figure, table["name"], [])
    return figure


def views_in_3d(tracks: Tracks, frames: list[int], width: int = 800) -> list[NDArray[np.uint8]]:
    """RGB pictures of the nuclei as shaded balls in their bounding box, seen from above one corner."""
    points = np.pad(tracks.positions(), ((0, 0), (0, 3 - tracks.ndim)))
    low, high = np.percentile(points, [0.05, 99.95], axis=0)
    size = max((high - low).max(), 1e-6)
    radius = tracks.spots.reindex(columns=["radius"])["radius"].fillna(size / 30).to_numpy()
    turn = Rotation.from_euler("yx", [16, -22], degrees=True).as_matrix().T
    corners = np.indices((2, 2, 2)).reshape(3, -1).T
    box = ((corners - 0.5) * (high - low + 2 * np.median(radius))) @ turn
    seen = (points - (low + high) / 2) @ turn
    scale = 0.94 * min(width / np.ptp(box[:, 0]), 0.62 * width / np.ptp(box[:, 1]))
    middle = np.array([width, 0.62 * width]) / 2
    box_pixels, pixels = ((each[:, :2] * scale + middle).round().astype(int).tolist() for each in (box, seen))
    blank = np.full((int(0.62 * width), width, 3), 255, np.uint8)
    for a, b in np.argwhere(np.abs(corners[:, None] - corners).sum(axis=2) == 1):
        cv2.line(blank, box_pixels[a], box_pixels[b], (200, 200, 200), 1, cv2.LINE_AA)
    # Hershey fonts have no µ, so the caption names the bar's length.
    cv2.line(blank, (10, len(blank) - 10), (10 + round(SCALE_BAR * scale), len(blank) - 10), (0, 0, 0), 3)
    names = _names(tracks)
    frame = tracks.spots["frame"].to_numpy()
    views = []
    for at in frames:
        view, rows = blank.copy(), np.flatnonzero(frame == at)
        rows = rows[np.argsort(-seen[rows, 2])]
        for row, colour in zip(rows, _colours(names[rows]), strict=True):
            (x, y) = pixels[row]
            r = radius[row] * scale
            rgb = 255 * np.array(to_rgb(colour))
            for share in (1.0, 0.9, 0.75, 0.6, 0.45, 0.3, 0.15):
                shade = 0.65 * rgb if share == 1 else rgb + (255 - rgb) * 0.5 * (0.9 - share)
                shift = round(0.4 * r * (1 - share))
                cv2.circle(view, (x - shift, y - shift), round(r * share), shade.tolist(), -1, cv2.LINE_AA)
        for row in rows if len(rows) <= 16 else ():
            place = (pixels[row][0] - 4 * len(names[row]), pixels[row][1] - round(radius[row] * scale) - 4)
            cv2.putText(view, names[row], place, cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0, 0, 0), 1, cv2.LINE_AA)
        views.append(view)
    return views
