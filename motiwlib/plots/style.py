"""The one visual style: colour-blind-safe colours, and figures that leave no global state behind."""

import functools
import io
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

Parameters = ParamSpec("Parameters")
Drawn = TypeVar("Drawn")

# Okabe and Ito's palette, then more of Paul Tol's for plots with many groups.
PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#999933"]
PALETTE += ["#882255", "#44AA99", "#661100", "#DDCC77", "#117733", "#AA4499", "#000000"]
BLUE, RED, GREEN = PALETTE[:3]
GREY = "#8A8F98"
DIVERGING = "RdBu_r"
SEQUENTIAL = "viridis"

STYLE: dict[Any, Any] = {
    **dict.fromkeys(["axes.edgecolor", "axes.labelcolor", "text.color", "xtick.color", "ytick.color"], "#262626"),
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "legend.frameon": False,
    "lines.solid_capstyle": "round",
    "patch.edgecolor": "white",
    "patch.force_edgecolor": True,
    "svg.fonttype": "none",
    "svg.hashsalt": "motiw",
    # A dollar sign in a condition's name is not a formula.
    "text.parse_math": False,
}


class InlineFigure(Figure):
    """A figure that shows itself in Jupyter without going through pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=110)
        return buffer.getvalue()

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        # Ticks are made when the figure is drawn, so the style must hold then too.
        with mpl.rc_context(STYLE):
            super().savefig(*args, **kwargs)


def styled(draw: Callable[Parameters, Drawn]) -> Callable[Parameters, Drawn]:
    """Decorate every plotting function with this."""

    @functools.wraps(draw)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Drawn:
        with mpl.rc_context(STYLE):
            return draw(*args, **kwargs)

    return wrapper


def new_figure(width: float = 9.0, height: float = 3.4) -> Figure:
    """An empty figure, sized in inches. The report's column is 9 wide."""
    return InlineFigure(figsize=(width, height), layout="constrained")


def single_panel(ax: Axes | None, width: float, height: float) -> tuple[Figure, Axes]:
    """The caller's axes and their figure, or else new ones of this size in inches."""
    axes = new_figure(width, height).subplots() if ax is None else ax
    return cast(Figure, axes.get_figure(root=True)), axes


def panels(count: int, columns: int, height: float, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each `height` inches high, in rows of up to `columns`."""
    rows, across = -(-count // columns), min(count, columns)
    figure = new_figure(9 * max(across / columns, 0.5), 0.4 + rows * height)
    grid = list(figure.subplots(rows, across, squeeze=False, **sharing).ravel())
    for unused in grid[count:]:
        unused.remove()
    return figure, grid[:count]


def shorten(label: object, most: int = 28) -> str:
    text = str(label)
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


def plain_log_axis(axis: mpl.axis.Axis) -> None:
    """Label a logarithmic axis with plain numbers, since formulas are switched off."""
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(mpl.ticker.NullFormatter())
