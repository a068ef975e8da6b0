"""Pictures of a model's behaviour. They need matplotlib, which is imported only when one is drawn."""

import base64
import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from lprm.distributions.distribution import Distribution
from lprm.evaluation.bands import Bands
from lprm.tables.schema import Column

BLUE, ORANGE = "#2563a8", "#d9730d"
MOST_LABELS, LABEL_LENGTH = 12, 22


def new_axes(width: float, height: float) -> Any:
    from matplotlib.figure import Figure  # not pyplot, which has global state

    axes = Figure(figsize=(width, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def as_uri(axes: Any) -> str:
    """An SVG for an `img`, in which nothing can run. Its text stays text, so the browser's fonts cover any script."""
    from matplotlib import rc_context

    buffer = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "lprm"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        axes.figure.savefig(
            buffer, format="svg", dpi=160, metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def calibration(curve: Sequence[float]) -> Any:
    axes = new_axes(4, 4)
    axes.plot([0, 1], [0, 1], "--", color="0.6", label="perfect")
    axes.plot(np.linspace(0, 1, len(curve)), curve, "o-", color=BLUE, markersize=3, label="this model")
    axes.set(xlabel="Quantile level", ylabel="Share of targets below the quantile", xlim=(0, 1), ylim=(0, 1))
    axes.legend(frameon=False)
    return axes


def bands(column: Column, found: Bands) -> Any:
    """The target's median and central intervals against one column."""
    axes, (low, lower, median, upper, high) = new_axes(3.6, 2.7), found.quantiles.T
    if found.labels:
        places = median.argsort(kind="stable").argsort()
        axes.barh(places, high - low, 0.7, low, color=BLUE, alpha=0.18)
        axes.barh(places, upper - lower, 0.7, lower, color=BLUE, alpha=0.35)
        axes.vlines(median, places - 0.35, places + 0.35, color=BLUE, linewidth=2)
        axes.set_yticks(places, [_short(label) for label in found.labels], parse_math=False)
        axes.use_sticky_edges = False
        _number_ticks(axes.xaxis, 3)
    else:
        _draw_bands(axes, column, found.values, found.quantiles)
    axes.tick_params(labelsize=9)
    return axes


def fan(time: Column, times: np.ndarray, quantiles: np.ndarray, targets: np.ndarray) -> Any:
    """One series' forecast, with its true values where they are known."""
    axes = new_axes(3.6, 2.7)
    axes.plot(_draw_bands(axes, time, times, quantiles), targets, ".", color=ORANGE)
    axes.tick_params(labelsize=9)
    return axes


def _draw_bands(axes: Any, column: Column, cells: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Five `quantiles` at each of a number's or a date's `cells`. It returns their places along the axis."""
    x, (low, lower, median, upper, high) = (
        cells.astype("datetime64[s]") if column.kind == "date" else cells,
        quantiles.T,
    )
    axes.fill_between(x, low, high, color=BLUE, alpha=0.18, linewidth=0)
    axes.fill_between(x, lower, upper, color=BLUE, alpha=0.35, linewidth=0)
    axes.plot(x, median, ".-", color=BLUE, markersize=3)
    _number_ticks(axes.yaxis, 5)
    if column.kind == "date":
        axes.tick_params(axis="x", labelrotation=30)
    else:
        _number_ticks(axes.xaxis, 4, integer=not (x % 1).any())
    return x


def _number_ticks(axis: Any, most: int, integer: bool = False) -> None:
    """Whole figures, without a factor or an offset in a corner. A year gets no thousands separator."""
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(most, integer=integer, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(lambda value, _: f"{value + 0.0:{',' if abs(value) >= 1e4 else ''}.12g}")


def density(axes: Any, answer: Distribution, row: int, ends: Sequence[float], **style: Any) -> None:
    """Draw a row's density as a fine histogram, so that probability which lies on a bound shows too."""
    edges = np.linspace(ends[0], ends[1], 161)
    heights = np.diff([answer.cdf(edge)[row] for edge in edges]) / np.diff(edges)
    axes.plot((edges[1:] + edges[:-1]) / 2, heights, **{"color": BLUE} | style)


def example(answer: Distribution, row: int, truth: float) -> Any:
    axes = new_axes(3.6, 1.6)
    seen = np.append(answer.quantiles([0.003, 0.997])[row], truth)
    low, high = np.nanmin(seen), np.nanmax(seen)
    margin = max(0.05 * (high - low), 1e-6 * max(abs(low), 1e-6))
    density(axes, answer, row, (low - margin, high + margin))
    if np.isfinite(truth):
        axes.axvline(truth, color=ORANGE)
    axes.set(yticks=[], ylim=(0, None))
    axes.spines["left"].set_visible(False)
    axes.tick_params(labelsize=9)
    _number_ticks(axes.xaxis, 4)
    return axes


def table_map(points: dict[str, np.ndarray], marked: str) -> Any:
    """Each table's points, (rows, 2), in a colour of its own."""
    from matplotlib import colormaps

    axes, colours = new_axes(9, 6), [*colormaps["tab20"].colors[::2], *colormaps["tab20b"].colors]
    for index, (name, own) in enumerate(points.items()):
        axes.scatter(*own.T, s=9, color=colours[index % len(colours)], linewidths=0, rasterized=True)
        if name == marked or len(points) <= 2 * MOST_LABELS:
            weight = "bold" if name == marked else "normal"
            axes.text(*np.median(own, axis=0), _short(name), fontsize=8, fontweight=weight, parse_math=False)
    axes.set_axis_off()
    return axes


def _short(text: str) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)  # XML has no control characters
    return text if len(text) <= LABEL_LENGTH else text[: LABEL_LENGTH - 1] + "…"
