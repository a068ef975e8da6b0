"""Every head, over random parameters."""

import numpy as np
import pytest
import scoringrules
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from lprm import Distribution, LprmError, NiaqueConfig
from lprm.answers.calibration import intervals
from lprm.models.heads import HEADS
from lprm.models.heads.bernstein import Transformation

ROWS, WIDTH = 4, 6
LIKELIHOODS = [name for name, head in HEADS.items() if head.likelihood]
seeds, few = st.integers(0, 2**31), settings(max_examples=5)


def random_heads(name, seed, count=1, **sizes):
    """Heads, and features for each."""
    generator = torch.Generator().manual_seed(seed)
    heads = [HEADS[name].from_config(NiaqueConfig(WIDTH, 2, 1, **sizes)).eval() for _ in range(count)]
    for parameter in (parameter for head in heads for parameter in head.parameters()):
        parameter.data = 0.4 * torch.randn(parameter.shape, generator=generator)
    return heads, [torch.randn(ROWS, WIDTH, generator=generator) for _ in heads]


@torch.no_grad()
def calibrated_ensemble(name, seed):
    random = np.random.default_rng(seed)
    heads, features = random_heads(name, seed, count=int(random.integers(1, 4)))
    numbers = np.array([[0.05 * random.random(), *np.exp(random.normal(0, 0.2)) * np.array(intervals.IDENTITY[1:])]])
    least_scale = np.array([[0.004]]) if name in LIKELIHOODS else None
    return Distribution.of(intervals.apply(HEADS[name].pool(heads, features), numbers, least_scale), 1e4, 250.0)


@pytest.mark.slow
@pytest.mark.parametrize("name", HEADS)
@few
@given(seeds)
def test_the_density_integrates_to_one_and_gives_the_mean_and_the_crps(name, seed):
    answer = calibrated_ensemble(name, seed)
    tails = special.ndtr(np.linspace(3, 6, 20))
    edges = answer.quantiles(np.sort([*special.ndtr(np.linspace(-2.95, 2.95, 237)), *tails, *(1 - tails)]))
    densities = np.exp([answer.log_prob(middle) for middle in (edges[:, 1:] + edges[:, :-1]).T / 2])
    np.testing.assert_allclose((densities.T * np.diff(edges)).sum(axis=1), 1, atol=0.02)
    even = answer.quantiles((np.arange(20_000) + 0.5) / 20_000)
    spread = even.std(axis=1)
    assert np.abs(answer.mean() - even.mean(axis=1)).max() < 0.01 * spread.max()
    np.testing.assert_allclose(
        answer.crps(10_100.0), scoringrules.crps_ensemble(np.full(ROWS, 10_100.0), even), rtol=2e-3
    )
    assert stats.ks_2samp(answer.sample(2000, seed)[0], even[0], method="asymp").statistic < 0.06


@pytest.mark.parametrize("name", HEADS)
@few
@given(seeds, st.floats(1e-9, 1 - 1e-9))
def test_the_cdf_and_the_quantiles_invert_each_other(name, seed, level):
    answer = calibrated_ensemble(name, seed)
    np.testing.assert_allclose(answer.cdf(y := answer.quantile(level)), level, rtol=1e-5)
    np.testing.assert_allclose(answer.exceedance(y), 1 - level, rtol=1e-5)


@pytest.mark.parametrize("name", HEADS)
@few
@given(seeds, st.sampled_from([100.0, -100.0, 1e4]), st.booleans())
def test_loss_and_gradients_are_finite_far_out(name, seed, label, training):
    (head,), (features,) = random_heads(name, seed)
    loss = head.train(training).loss(features.requires_grad_(), torch.full((ROWS,), label))
    loss.sum().backward()
    assert loss.isfinite().all() and features.grad.isfinite().all() and features.grad.any()
    assert all(parameter.grad.isfinite().all() for parameter in head.parameters())
    assert np.isfinite(head.distribution(features).log_prob(label)).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", LIKELIHOODS)
@few
@given(seeds, st.integers(1, 60))
def test_the_loss_is_a_density_and_the_distribution_follows_it(name, seed, size):
    (head,), (features,) = random_heads(name, seed, bernstein_order=size, n_components=1 + size % 8)
    answer = head.distribution(features)
    with torch.no_grad():
        density = head._of(head(features).double(), None)
        y = torch.tensor(answer.quantiles(special.ndtr(np.linspace(-5, 5, 4001))))
        np.testing.assert_allclose(torch.trapezoid(density.log_prob(y).exp(), y), 1, atol=2e-3)
        levels = (np.arange(100) + 0.5) / 100
        y = torch.tensor(answer.quantiles(levels))
        misses = np.abs(density.tails(y)[0].numpy() - levels)
        assert misses.max() < 0.02 and misses.mean() < 5e-4
        gaps = np.array([answer.log_prob(column) + head.loss(features, column.float()).numpy() for column in y.T])
    assert np.abs(gaps.mean(axis=0)).max() < 0.01 and np.abs(gaps).mean() < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("name", LIKELIHOODS)
@few
@given(seeds, st.floats(0.01, 3))
def test_no_density_passes_one_over_the_resolution(name, seed, resolution):
    (head,), (features,) = random_heads(name, seed)
    with torch.no_grad():
        head.output.bias -= 10  # as narrow as it can be
        y = torch.tensor(head.distribution(features, resolution=resolution).quantiles(np.linspace(0.01, 0.99, 99)))
        assert head._of(head(features).double(), resolution).log_prob(y).max() <= -np.log(resolution) + 1e-6
        narrowing = np.array([intervals.IDENTITY]) / 10
        line = intervals.apply(head.pool([head], [features], resolution), narrowing, resolution / np.sqrt(2 * np.pi))
    assert max(Distribution.of(line).log_prob(column).max() for column in y.T) <= -np.log(resolution) + 1e-4


@pytest.mark.parametrize("name", ["gaussian", "gaussian-constant"])
@few
@given(seeds)
def test_an_ensemble_of_gaussians_is_scipy_s_normal(name, seed):
    answer = calibrated_ensemble(name, seed)
    mean, scale = answer.mean(), answer.quantile(special.ndtr(1)) - answer.mean()
    normal, y = stats.norm(mean, scale), mean + scale * np.array([-9, -1, 0.3, 4])
    np.testing.assert_allclose(answer.log_prob(y), normal.logpdf(y), rtol=1e-6)
    np.testing.assert_allclose(answer.cdf(y), normal.cdf(y), rtol=1e-5)
    np.testing.assert_allclose(answer.crps(y), scoringrules.crps_normal(y, mean, scale), rtol=1e-6)
    assert (np.ptp(scale) < 1e-6) == (name == "gaussian-constant")


@few
@given(seeds)
def test_an_ensemble_of_mixtures_is_the_mixture_of_all_components(seed):
    heads, features = random_heads("mixture", seed, count=2)
    with torch.no_grad():
        parts = [head._of(head(x).double(), None) for head, x in zip(heads, features, strict=True)]
        answer = Distribution.of(HEADS["mixture"].pool(heads, features))
    logs, means, scales = (
        np.hstack([getattr(part, key)[..., 0] for part in parts]) for key in ("log_weights", "means", "scales")
    )
    weights, y = np.exp(logs) / 2, np.linspace(-1, 1, ROWS)
    np.testing.assert_allclose(answer.cdf(y), (weights * stats.norm.cdf(y[:, None], means, scales)).sum(1), atol=2e-3)
    np.testing.assert_allclose(answer.mean(), (weights * means).sum(1), atol=0.01 * scales.max())
    np.testing.assert_allclose(answer.crps(y), scoringrules.crps_mixnorm(y, means, scales, weights), rtol=0.01)


@few
@given(seeds, st.integers(1, 30))
def test_the_transformation_is_scipy_s_bernstein_polynomial_with_linear_tails(seed, order):
    from scipy.interpolate import BPoly

    raw = torch.randn(1, 4 + order, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    raw[0, 3] = -30  # no easing
    model, u = Transformation(raw, torch.zeros(1, 1)), np.linspace(-2, 3, 21)
    polynomial, t = BPoly(model.theta.T.numpy(), [0, 1]), u.clip(0, 1)
    slope = polynomial.derivative()(t)
    expected = stats.norm.logpdf(polynomial(t) + slope * (u - t)) + np.log(slope / model.span.item())
    y = model.location + model.span * torch.tensor(u - 0.5)
    np.testing.assert_allclose(model.log_prob(y)[0], expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("name", HEADS)
def test_a_head_takes_what_torch_users_have(name):
    (head,), (features,) = random_heads(name, 0)
    y = torch.arange(float(ROWS))
    assert head.loss(features, y[:, None]).equal(head.loss(features, y))
    with pytest.raises(LprmError, match="one label for each"):
        head.loss(features, y[:1])
    np.testing.assert_allclose(
        head.distribution(features, y[3], y[2]).mean(), 3 + 2 * head.distribution(features).mean()
    )
