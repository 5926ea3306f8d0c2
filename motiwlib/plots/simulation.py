"""Figures of simulated trajectories and screens, after Figures 3 and 5 of the MotIW paper."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from motiwlib.motility.balls import ball_centres
from motiwlib.motility.features import BALL_RADII
from motiwlib.plots.style import BLUE, GREY, PALETTE, RED, new_figure, panels, styled
from motiwlib.plots.trajectories import SHOWN_TRACKS, draw_from_origin, paths_of
from motiwlib.tracks import Tracks


@styled
def track_notation(tracks: Tracks, track_id: int | None = None) -> Figure:
    """Figure 3: a track (the longest by default) with its effective length, largest move and covering balls.

    Parameters
    ----------
    tracks : Tracks
        The balls have the usual radii for its unit: 2.5 and 12 µm, or 4 and 18 px.
    track_id : int, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> import motiwlib as mw
    >>> figure = mw.plots.track_notation(mw.simulate.movements(1))
    """
    paths = paths_of(tracks)
    path, unit = max(paths, key=len) if track_id is None else paths[track_id], tracks.space_unit
    path = path - path[0]
    figure, grid = panels(2, 2, 3.6, sharex=True, sharey=True)
    largest = np.linalg.norm(np.diff(path, axis=0), axis=1).argmax()
    for number, (axes, radius) in enumerate(zip(grid, BALL_RADII[unit], strict=True), start=1):
        centres = ball_centres(path, radius)
        for centre in centres:
            axes.add_patch(Circle(centre, radius, facecolor=f"{BLUE}20", edgecolor=f"{BLUE}90", linewidth=0.6))
        axes.plot(*path.T, color="black", marker=".", markersize=3, linewidth=0.7, label="path P, through T points")
        axes.plot(*path[[0, -1]].T, color=GREY, linestyle="--", label="effective length L")
        axes.plot(*path[largest : largest + 2].T, color=RED, linewidth=2.5, label="largest move")
        title = f"Ball number {number}: {len(centres)} balls of radius {radius:g} {unit}"
        axes.set(title=title, xlabel=f"x ({unit})", ylabel=f"y ({unit})", aspect="equal")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


@styled
def movement_types(tracks: Tracks) -> Figure:
    """Figure 5: some tracks of each kind of movement, which is their `name`.

    Parameters
    ----------
    tracks : Tracks
        From `simulate.movements`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import motiwlib as mw
    >>> figure = mw.plots.movement_types(mw.simulate.movements(3))
    """
    paths, names = paths_of(tracks), tracks.spots["name"].iloc[tracks.track_starts()[:-1]].to_numpy()
    kinds = list(dict.fromkeys(names))
    figure, grid = panels(len(kinds), 5, 2.0)
    layers = [
        {colour: [paths[track] for track in np.flatnonzero(names == kind)[:SHOWN_TRACKS]]}
        for kind, colour in zip(kinds, PALETTE, strict=False)
    ]
    draw_from_origin(grid, layers, tracks.space_unit)
    for axes, kind in zip(grid, kinds, strict=True):
        axes.set_title(kind)
    return figure


@styled
def realised_fdr(runs: pd.DataFrame) -> Figure:
    """The realised against the nominal false discovery rate, and the power, from `stress_test`.

    Parameters
    ----------
    runs : DataFrame
        From `motiwlib.validation.hit_calling.stress_test`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import motiwlib as mw
    >>> from motiwlib.simulate.stress import Scenario
    >>> from motiwlib.validation.hit_calling import stress_test
    >>> runs = stress_test([0], {"small": Scenario(conditions=10, hits=2, tracks=20)}, ["default"])
    >>> figure = mw.plots.realised_fdr(runs)
    """
    means = runs.groupby(["method", "scenario", "nominal"], sort=False)[["fdr", "power"]].mean().reset_index()
    figure = new_figure(9, 5)
    grid = figure.subplots(2, means["method"].nunique(), sharex=True, sharey="row", squeeze=False)
    colours = PALETTE[: means["scenario"].nunique()]
    for column, (method, own) in zip(grid.T, means.groupby("method", sort=False), strict=True):
        for axes, measure, label in zip(
            column, ("fdr", "power"), ("realised false discovery rate", "power"), strict=True
        ):
            sns.lineplot(
                own, x="nominal", y=measure, hue="scenario", palette=colours, marker="o", errorbar=None, ax=axes
            )
            handles = axes.get_legend_handles_labels()
            axes.get_legend().remove()
            axes.set(xlabel="nominal false discovery rate", ylabel=label, xticks=own["nominal"].unique()[[0, 2, 3, 4]])
        column[0].axline((0, 0), slope=1, color="black", linestyle=":", linewidth=0.8)
        column[0].set_title("the paper's method" if method == "paper" else "MotIW's default")
        column[1].set_ylim(-0.03, 1.03)
    figure.legend(*handles, loc="outside right upper")
    return figure


@styled
def power_plan(plan: pd.DataFrame) -> Figure:
    """Power against each part of the design, from `plan_power`.

    Parameters
    ----------
    plan : DataFrame

    Returns
    -------
    Figure

    Examples
    --------
    >>> import motiwlib as mw
    >>> pilot = mw.simulate.screen(wells=12, tracks=30, hit_share=(0, 0)).plate(0)
    >>> plan = mw.simulate.plan_power(pilot, cells=20, choices={"replicates": [2]}, screens=1)
    >>> figure = mw.plots.power_plan(plan)
    """
    labels = {"replicates": "replicate plates", "controls": "control wells on a plate", "cells": "tracks in a well"}
    figure, grid = panels(plan["varied"].nunique(), 3, 2.3, sharey=True)
    for axes, (part, rows) in zip(grid, plan.groupby("varied", sort=False), strict=True):
        axes.axhline(80, color=GREY, linestyle=":")
        sns.pointplot(x=rows[part], y=100 * rows["power"], errorbar=None, linewidth=1.5, ax=axes)
        axes.set(xlabel=labels[str(part)], ylabel="", ylim=(-3, 103))
    grid[0].set_ylabel("true hits found (%)")
    return figure
