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


def test_checks_count_the_rows_on_each_side_of_a_band():
    checks = score(Distribution(GRID), Y).checks()
    for band in (50, 80, 95):
        low, high = norm.interval(band / 100, MU, 2)
        assert checks[f"below{band}"] == pytest.approx(100 * (low > Y).mean())
        assert checks[f"above{band}"] == pytest.approx(100 * (high < Y).mean())
    assert np.isnan(score(Distribution(GRID), Y - Y.mean()).checks()["total_ratio"])  # mixed signs may cancel
    assert score(Distribution(GRID, -50), Y - 100).checks()["total_ratio"] == pytest.approx(0.5, abs=0.05)


def test_tied_zeros_are_shared_out_among_the_bands():
    """The targets are the distribution's own quantiles, and 84% of them are 0."""
    targets = (norm.ppf((np.arange(2000) + 0.5) / 2000) - 1).clip(min=0)
    distribution = Distribution(np.tile(KNOTS - 1, (2000, 1)), bounds=(0, None))
    expected = {"total_ratio": 1, "predicted_zeros": 84.13, "actual_zeros": 84.13}
    expected |= {f"{side}{band}": (100 - band) / 2 for side in ("below", "above") for band in (50, 80, 95)}
    assert score(distribution, targets).checks() == pytest.approx(expected, rel=2e-3)
    assert score(distribution, 2 * targets).checks()["total_ratio"] == pytest.approx(0.5, rel=2e-3)


def test_a_far_tail_at_the_bound_is_no_share_of_zeros():
    distribution = Distribution(np.tile(KNOTS + 7, (50, 1)), bounds=(0, None))
    assert distribution.probability(0).min() > 0
    assert score(distribution, np.full(50, 7.0)).checks()["predicted_zeros"] == 0
