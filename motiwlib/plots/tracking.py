"""Figures of 2D tracks, and of how well they agree with a truth."""

import cv2
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike, NDArray

from motiwlib.movie import Image, Movie
from motiwlib.plots.style import GREY, PALETTE, new_figure, styled
from motiwlib.tracking.scores import EVENTS, TrackScores, event_table
from motiwlib.tracking.solver import components
from motiwlib.tracks import Tracks

TRUE, FOUND = "#56B4E9", "#E69F00"
BRIGHT = [tuple(255 * part for part in to_rgb(colour)) for colour in (*PALETTE[1:6], "#F0E442", "#DDCC77", "#44AA99")]


@styled
def event_scores(outcomes: pd.DataFrame) -> Figure:
    """The paper's Figure 2: recall and precision per event type, for each `method` in `outcomes`."""
    tables = {method: event_table(part) for method, part in outcomes.groupby("method", sort=False)}
    counts = next(iter(tables.values()))["true"]
    events = [event for event in EVENTS if counts[event]]
    figure = new_figure(height=3.6)
    width = 0.8 / len(tables)
    colours = [GREY, "#C4C7CC"][: max(len(tables) - 3, 0)] + PALETTE
    for axes, measure in zip(figure.subplots(1, 2, sharey=True), ("recall", "precision"), strict=True):
        for k, (method, table) in enumerate(tables.items()):
            place = np.arange(len(events)) + (k + 0.5) * width - 0.4
            axes.bar(place, 100 * table.loc[events, measure], 0.92 * width, color=colours[k], label=method)
        axes.set_xticks(range(len(events)), [f"{event}\n{counts[event]:,}" for event in events])
        axes.set(xlabel="event, and how many are true", ylabel=f"{measure} (%)", ylim=(0, 100))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


@styled
def doubt(confidence: ArrayLike, wrong: ArrayLike) -> Figure | None:
    """How many of the wrong links one finds by checking the least confident first."""
    found = np.cumsum(np.asarray(wrong)[np.argsort(confidence, kind="stable")])
    if not found.any():
        return None
    figure = new_figure(5.5, 3)
    axes, checked = figure.subplots(), 100 * np.arange(1, len(found) + 1) / len(found)
    axes.step(checked, 100 * found / found[-1], where="post", label="least confident first")
    axes.plot(checked, checked, color=GREY, linestyle=":", label="in random order")
    axes.set(xlabel="links checked (%)", ylabel="wrong links found (%)", xlim=(0, 20), ylim=(0, 102))
    axes.legend(loc="center right")
    return figure


@styled
def error_gallery(found: Tracks, truth: Tracks, scores: TrackScores, movie: Movie, most: int = 9) -> Figure | None:
    """The frames before and after link errors, spread evenly over the movie. None if there are no errors."""
    links = pd.concat(
        [
            _segments(truth, movie)[scores.missed].assign(colour=TRUE),
            _segments(found, movie)[scores.wrong].assign(colour=FOUND),
        ]
    )
    if links.empty:
        return None
    # Links that share a true spot are one mistake.
    unpaired = np.where(scores.match >= 0, scores.match, len(truth.spots) + np.arange(len(scores.match)))
    spots = [
        np.column_stack(truth.link_rows())[scores.missed],
        unpaired[np.column_stack(found.link_rows())[scores.wrong]],
    ]
    mistakes = sorted(
        (part for _, part in links.groupby(components(np.vstack(spots)))), key=lambda part: part["t0"].min()
    )
    shown = [mistakes[k] for k in np.unique(np.linspace(0, len(mistakes) - 1, most).astype(int))]
    rows = -(-len(shown) // 3)
    figure = new_figure(height=0.4 + 1.6 * rows)
    radius = np.median(found.spots["radius"]) / _pixel(found, movie) if "radius" in found.spots else 10
    for panel, part in zip(figure.subfigures(rows, 3, squeeze=False, wspace=0.1).flat, shown, strict=False):
        part = part[part["t0"] <= part["t0"].min() + 1]
        for axes, side in zip(panel.subplots(1, 2), "01", strict=True):
            _draw_error(axes, movie, int(part[f"t{side}"].min()), part, 2.5 * radius)
    handles = [Line2D([], [], color=TRUE, label="true link, missed"), Line2D([], [], color=FOUND, label="wrong link")]
    figure.legend(handles=handles, loc="outside upper center", ncols=2)
    return figure


def _draw_error(axes: Axes, movie: Movie, frame: int, links: pd.DataFrame, margin: float) -> None:
    points = links[["x0", "y0", "x1", "y1"]].to_numpy().reshape(-1, 2)
    (x, y), half = (points.min(axis=0) + points.max(axis=0)) / 2, np.ptp(points, axis=0).max() / 2 + margin
    left, top = max(int(x - half), 0), max(int(y - half), 0)
    crop = _plane(movie, frame)[top : int(y + half) + 1, left : int(x + half) + 1]
    extent = (left - 0.5, left + crop.shape[1] - 0.5, top + crop.shape[0] - 0.5, top - 0.5)
    axes.imshow(crop, cmap="gray", extent=extent)
    for link in links.itertuples():
        style = {"arrowstyle": "->", "color": link.colour, "shrinkA": 0, "shrinkB": 0, "linewidth": 1.2}
        axes.annotate("", (link.x1, link.y1), (link.x0, link.y0), arrowprops=style)
    axes.set(xlim=(x - half, x + half), ylim=(y + half, y - half), xticks=[], yticks=[], facecolor="#444444")
    axes.set_title(f"frame {frame}", fontsize=8, pad=2)
    axes.spines[:].set_visible(False)


def overlays(
    tracks: Tracks, movie: Movie | ArrayLike, *, tail: int = 12, most: int = 40, width: int = 800
) -> tuple[list[NDArray[np.uint8]], list[str]]:
    """RGB frames with each track's last `tail` steps and a white fork at each division, and their labels."""
    movie = Movie.of(movie)
    segments, zoom = _segments(tracks, movie), min(width / max(movie.shape[-2:]), 3)
    source, target = tracks.link_rows()
    dividing, track = tracks.degrees()[1][source] > 1, tracks.spots["track_id"].to_numpy()[target]
    lines = (16 * zoom * (segments[["x0", "y0", "x1", "y1"]].to_numpy() + 0.5)).astype(np.int32).reshape(-1, 2, 2)
    centres = (16 * zoom * (tracks.positions()[:, :2] / _pixel(tracks, movie) + 0.5)).astype(int)
    low, high = np.quantile(_plane(movie, len(movie) // 2)[::3, ::3], [0.02, 0.998])
    times, pictures = range(0, len(movie), -(-len(movie) // most)), []
    for t in times:
        grey = (255 * ((_plane(movie, t) - low) / max(high - low, 1e-9)).clip(0, 1) ** 0.7).astype(np.uint8)
        picture = cv2.cvtColor(
            cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2RGB
        )
        recent = segments["t1"].between(t - tail + 1, t).to_numpy()
        for k, colour in enumerate(BRIGHT):
            cv2.polylines(picture, list(lines[recent & (track % len(BRIGHT) == k)]), False, colour, 2, cv2.LINE_AA, 4)
        for x, y in centres[tracks.spots["frame"] == t].tolist():
            cv2.circle(picture, (x, y), 40, BRIGHT[0], -1, cv2.LINE_AA, 4)
        fork = dividing & segments["t1"].between(t - max(2, times.step - 1), t).to_numpy()
        cv2.polylines(picture, list(lines[fork]), False, (255, 255, 255), 2, cv2.LINE_AA, 4)
        pictures.append(np.asarray(picture, np.uint8))
    interval = movie.frame_interval
    return pictures, [f"frame {t}" + (f", {t * interval / 60:.1f} h" if interval else "") for t in times]


def _plane(movie: Movie, t: int) -> Image:
    frame = movie[t]
    return (frame if frame.ndim == 2 else frame.max(axis=0)).astype(np.float32)


def _pixel(tracks: Tracks, movie: Movie) -> float:
    if tracks.space_unit == "px":
        return 1.0
    return float(tracks.movies.get("pixel_size", pd.Series([movie.pixel_size or 1])).iloc[0])


def _segments(tracks: Tracks, movie: Movie) -> pd.DataFrame:
    """Each link's two ends, in frames and pixels."""
    pixel = _pixel(tracks, movie)
    spots = {"t": tracks.spots["frame"], "x": tracks.spots["x"] / pixel, "y": tracks.spots["y"] / pixel}
    return pd.DataFrame(
        {
            f"{name}{side}": values.to_numpy()[rows]
            for side, rows in enumerate(tracks.link_rows())
            for name, values in spots.items()
        }
    )
