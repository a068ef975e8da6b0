"""Pictures of a model's behaviour."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np


def plot_calibration(curve: Sequence[float], path: Path) -> None:
    from matplotlib.figure import Figure  # not pyplot, which has global state

    figure = Figure(figsize=(4, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], "--", color="0.6", label="perfect")
    axes.plot(np.linspace(0, 1, len(curve)), curve, "o-", markersize=3, label="this model")
    axes.set(xlabel="Quantile level", ylabel="Share of targets below the quantile", xlim=(0, 1), ylim=(0, 1))
    axes.legend(frameon=False)
    figure.savefig(path, dpi=90)
