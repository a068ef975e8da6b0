import numpy as np
import pytest
import scoringrules
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from lprm import Distribution, LprmError
from lprm.answers.calibration import intervals
from lprm.distributions.grid import INNER, KNOTS, complete
from lprm.distributions.quantile_function import QuantileFunction

LEVELS = (np.arange(40_000) + 0.5) / 40_000


def test_a_normal_agrees_with_its_closed_forms():
    mu, sigma, y = np.array([1.0, -3.0]), np.array([2.0, 0.1]), np.array([2.5, -4.0])
    d = Distribution(mu[:, None] + sigma[:, None] * KNOTS, center=100, scale=5)
    exact = norm(100 + 5 * mu, 5 * sigma)
    y = 100 + 5 * y
    np.testing.assert_allclose(d.quantile([0.2, 1e-12]), exact.ppf([0.2, 1e-12]))
    np.testing.assert_allclose(d.interval(0.9), np.transpose(exact.interval(0.9)))
    np.testing.assert_allclose([d.cdf(y), d.exceedance(y), d.log_prob(y)], [exact.cdf(y), exact.sf(y), exact.logpdf(y)])
    np.testing.assert_allclose(d.mean(), exact.mean())
    np.testing.assert_allclose(d.crps(y), scoringrules.crps_normal(y, exact.mean(), exact.std()))
    np.testing.assert_allclose(d.sample(20_000, random_state=0).std(axis=1), exact.std(), rtol=0.03)


@pytest.mark.slow
@given(st.integers(0, 999), st.sampled_from([(None, None), (-0.5, None), (-1, 0.8)]), st.floats(-4, 4))
def test_any_shape_agrees_with_numerical_integrals(seed, bounds, y):
    raw = torch.tensor(np.random.default_rng(seed).normal(size=(3, len(INNER))))
    d = Distribution(complete(raw).numpy(), bounds=bounds)
    quantiles = d.quantiles(LEVELS)
    assert (np.diff(quantiles) >= 0).all()
    np.testing.assert_allclose(d.mean(), quantiles.mean(axis=1), atol=1e-3)
    np.testing.assert_allclose(d.cdf(y), (quantiles <= y).mean(axis=1), atol=1e-3)
    pinball = np.maximum(LEVELS * (y - quantiles), (LEVELS - 1) * (y - quantiles))
    np.testing.assert_allclose(d.crps(y), 2 * pinball.mean(axis=1), atol=1e-3)
    if bounds == (None, None):
        np.testing.assert_allclose(d.cdf(d.quantile(0.3)), 0.3, atol=1e-8)
        np.testing.assert_allclose(np.exp(d.log_prob(y)), (d.cdf(y + 1e-8) - d.cdf(y - 1e-8)) / 2e-8, 1e-3, 1e-6)


def test_wrong_arguments():
    d = Distribution(np.tile(KNOTS, (3, 1)))
    for call in (lambda: d.quantile(1), lambda: d.quantile(np.nan), lambda: d.interval(90), lambda: d.cdf([1, 2])):
        with pytest.raises(LprmError):
            call()


@pytest.mark.parametrize("claimed", [1e-4, 0.5, 1, 2])
def test_calibration_makes_intervals_hold_on_new_rows(claimed):
    seen, new = np.random.default_rng(0).standard_t(5, size=(2, 6000))
    grid = np.tile(claimed * KNOTS, (6000, 1))
    d = Distribution.of(intervals.apply(QuantileFunction(grid), intervals.fit(QuantileFunction(grid), seen, 10)[None]))
    for coverage in (0.5, 0.95):
        low, high = d.interval(coverage).T
        assert ((low <= new) & (new <= high)).mean() == pytest.approx(coverage, abs=0.02)


def test_the_identity_changes_nothing():
    grid = complete(torch.tensor(np.random.default_rng(0).normal(size=(3, len(INNER))))).numpy()
    np.testing.assert_allclose(intervals.apply(QuantileFunction(grid), np.array([intervals.IDENTITY])).y, grid)
