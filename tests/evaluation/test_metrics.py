import numpy as np
import pytest
import scoringrules
from scipy.stats import norm

from lprm import Distribution
from lprm.distributions.grid import KNOTS
from lprm.evaluation.metrics import score

MU, Y = np.random.default_rng(0).normal(5, 2, size=(2, 500))
GRID = MU[:, None] + 2 * KNOTS


def test_metrics_follow_their_definitions():
    expected = {
        "crps": scoringrules.crps_normal(Y, MU, 2.0).mean(),
        "aad": np.abs(MU - Y).mean(),
        "rmse": np.sqrt(((MU - Y) ** 2).mean()),
        "bias": (MU - Y).mean(),
        "smape": (200 * np.abs(MU - Y) / (np.abs(Y) + np.abs(MU))).mean(),
        "coverage95": 100 * (np.abs(MU - Y) <= 2 * norm.ppf(0.975)).mean(),
        "nll": -norm.logpdf(Y, MU, 2).mean(),
        "rows": 500,
    }
    chunks = score(Distribution(GRID[:100]), Y[:100]) + score(Distribution(GRID[100:]), Y[100:])
    assert chunks.means() == pytest.approx(expected, rel=2e-4)
    assert chunks.calibration_curve()[10] == (Y < MU).mean()


def test_the_benchmarks_scale_removes_the_targets_units():
    scaled = score(Distribution(GRID, center=70, scale=3), 70 + 3 * Y, target_range=(70, 100))
    assert scaled.means() == pytest.approx(score(Distribution(GRID), Y).means())
