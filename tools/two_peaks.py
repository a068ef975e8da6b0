"""Fit every head to a target with two peaks, and write the picture and the table of docs/distributions.md.

python -m tools.two_peaks
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import norm

from lprm import NiaqueRegressor, __version__
from lprm.evaluation import plots
from lprm.models.heads import HEADS
from tools.doc_tables import write_table
from tools.results import ROOT

NOISE, SHOWN_X = 0.3, 0.6


def peaks(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each peak is from 0, and the upper one's probability."""
    return 1 + x, 0.3 + 0.4 * x


def draw(n: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    random = np.random.default_rng(seed)
    distance, upper = peaks(x := random.random(n))
    y = np.where(random.random(n) < upper, distance, -distance) + NOISE * random.normal(size=n)
    return pd.DataFrame({"x": x, "idle": random.normal(size=n)}), y


def true_density(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    distance, upper = peaks(x)
    return upper * norm.pdf(y, distance, NOISE) + (1 - upper) * norm.pdf(y, -distance, NOISE)


def excess_nll(model: NiaqueRegressor) -> float:
    X, y = draw(3000, seed=1)
    return float((np.log(true_density(X.x.to_numpy(), y)) - model.predict_dist(X).log_prob(y)).mean())


def main() -> None:
    figure, rows, y = Figure(figsize=(11, 2.3), layout="constrained"), [], np.linspace(-4, 4, 300)
    for head, axes in zip(HEADS, figure.subplots(1, len(HEADS), sharey=True), strict=True):
        model = NiaqueRegressor(head=head, n_members=2).fit(*draw(3000, seed=0))
        rows.append(f"{excess_nll(model):.3f}")
        axes.fill_between(y, true_density(np.array(SHOWN_X), y), color="0.87", linewidth=0)
        plots.density(axes, model.predict_dist(pd.DataFrame({"x": [SHOWN_X], "idle": 0.0})), 0, (-4, 4))
        axes.set(title=head, yticks=[])
        axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(ROOT / "docs" / "images" / "heads.png", dpi=90)
    page = ROOT / "docs" / "distributions.md"
    write_table(page, "two peaks", ["", *HEADS], [["NLL above the truth's", *rows]], __version__)


if __name__ == "__main__":
    main()
