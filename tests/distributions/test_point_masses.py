"""Distributions of counts and amounts, against closed forms and brute force."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from lprm import Distribution
from lprm.answers import exposure
from lprm.answers.calibration import sides
from lprm.answers.masses import mixture
from lprm.distributions.grid import INNER, KNOTS, complete
from lprm.distributions.integrals import Curves
from lprm.distributions.label_map import LabelMap
from lprm.distributions.quantile_function import QuantileFunction

LEVELS = (np.arange(40_000) + 0.5) / 40_000
MAPS = {
    "amount": LabelMap(0.5, 1, 0, zero=-0.2),
    "skewed amount": LabelMap(0.5, 0.6, 0, power=1 / 3, zero=-0.2),
    "capped amount": LabelMap(0.5, 1, 0, 3, power=1 / 2, zero=-0.2),
    "count": LabelMap(1, 1, 0, power=1 / 2, zero=0.41, integer=True),
    "rating": LabelMap(3, 1.5, 1, 5, integer=True),
    "large count": LabelMap(10, 4, 0, power=1 / 2, integer=True),
}


def normals(means, scales):
    return QuantileFunction(np.asarray(means)[:, None] + np.asarray(scales)[:, None] * KNOTS)


@pytest.mark.slow
@settings(max_examples=8)
@pytest.mark.parametrize("name", MAPS)
@given(st.integers(0, 999), st.sampled_from([-1, 0, 0.4, 1, 2, 3, 5, 130]), st.booleans(), st.booleans())
def test_all_methods_agree_with_the_quantiles(name, seed, y, exposed, own_knots):
    random = np.random.default_rng(seed)
    grid = complete(torch.tensor(random.normal(size=(3, len(INNER))))).numpy()
    knots = KNOTS * random.uniform(0.8, 2, (3, 1)) if own_knots else None
    d = Distribution.of_labels(QuantileFunction(grid, knots), MAPS[name], random.uniform(0.3, 2, 3) if exposed else 1)
    quantiles = d.quantiles(LEVELS)
    assert (np.diff(quantiles) >= 0).all() and quantiles.min() >= 0
    np.testing.assert_allclose(d.mean(), quantiles.mean(axis=1), 2e-3, 1e-3)
    np.testing.assert_allclose(d.cdf(y), (quantiles <= y).mean(axis=1), atol=1e-4)
    np.testing.assert_allclose(d.exceedance(y), (quantiles > y).mean(axis=1), atol=1e-4)
    np.testing.assert_allclose(d.probability(y), (quantiles == y).mean(axis=1), atol=1e-4)
    pinball = np.maximum(LEVELS * (y - quantiles), (LEVELS - 1) * (y - quantiles))
    np.testing.assert_allclose(d.crps(y), 2 * pinball.mean(axis=1), 1e-3, 1e-3)
    samples = d.sample(4_000, seed)
    np.testing.assert_allclose(d.probability(y), (samples == y).mean(axis=1), atol=0.04)
    if MAPS[name].integer or y in (0, MAPS[name].high):
        np.testing.assert_allclose(np.exp(d.log_prob(y)), d.probability(y))
    else:
        np.testing.assert_allclose(np.exp(d.log_prob(y)), (d.cdf(y + 1e-7) - d.cdf(y - 1e-7)) / 2e-7, 1e-3, 1e-6)
    assert not MAPS[name].integer or ((samples % 1 == 0).all() and (quantiles % 1 == 0).all())


def test_a_rounded_normal_agrees_with_scipy_far_into_its_tail():
    d, normal = Distribution.of_labels(normals([4.2], [1.5]), LabelMap(low=0, integer=True)), stats.norm(4.2, 1.5)
    for count in (1, 4, 40):
        assert d.log_prob(count)[0] == pytest.approx(np.log(normal.sf(count - 0.5) - normal.sf(count + 0.5)))
    assert sum(d.probability(count)[0] for count in range(40)) == pytest.approx(1)
    assert d.log_prob(2.5)[0] == d.log_prob(-1)[0] == -np.inf


def test_a_continuous_target_has_mass_only_on_its_bounds():
    d = Distribution(KNOTS[None], bounds=(-1, None))
    assert [d.probability(y)[0] for y in (-2, -1, 0.3)] == pytest.approx([0, stats.norm.cdf(-1), 0])


@pytest.mark.parametrize("name", MAPS)
def test_a_target_comes_back_from_its_label(name):
    label_map = MAPS[name]
    targets = np.array([0.0, 1, 2, 3]).clip(label_map.low)
    labels = label_map.labels(targets)
    np.testing.assert_allclose(label_map.targets(labels), targets)
    assert (label_map.lower_edge(targets) <= labels).all() and (labels <= label_map.upper_edge(targets)).all()


@pytest.mark.parametrize("name", ["skewed amount", "count"])
def test_rows_are_adjusted_to_the_means_that_their_exposure_asks_for(name):
    answers, sizes = normals([-2, -2, 0, 1, 3], [1, 1, 1, 0.5, 0.3]), np.array([0.01, 30, 1, 0.2, 500])
    wanted = sizes * [0.1, 0.1, 0.5, 5, 20]
    adjusted = exposure.with_means(Curves.of(answers, MAPS[name], sizes), wanted[:, None])
    np.testing.assert_allclose(Distribution.of_labels(adjusted, MAPS[name], sizes).mean(), wanted, rtol=2e-3)


def test_each_side_is_corrected_by_itself():
    seen = np.random.default_rng(0).exponential(size=4_000) - 1
    answers = normals(np.zeros(4_000), np.ones(4_000))
    d = Distribution.of(sides.apply(answers, sides.fit(answers, seen, seen, 10)[None]))
    for level in (0.1, 0.5, 0.9, 0.975):
        assert stats.expon(-1).cdf(d.quantile(level)[0]) == pytest.approx(level, abs=0.02)


def test_tied_zeros_leave_a_right_answer_alone():
    """Taken at one end of their mass, the zeros would look like a lower side that is far too wide."""
    label_map, answers = LabelMap(low=0), normals(np.full(3_000, -1.0), np.ones(3_000))
    y = Distribution.of_labels(answers, label_map).sample(1, 0)[:, 0]
    assert np.abs(sides.fit(answers, label_map.lower_edge(y), label_map.upper_edge(y), 10)).max() < 0.15


@given(st.lists(st.floats(0.001, 0.3), min_size=3, max_size=3), st.floats(-1, 4), st.floats(0.1, 2))
def test_a_mixture_gives_each_mass_its_chance_and_the_rest_its_shape(chances, center, spread):
    label_map, values = LabelMap(low=0, high=3, masses=(1.0,)), (0.0, 1.0, 3.0)
    spans = {value: mixture.Span.of(value, label_map, 1.0) for value in values}
    rest = mixture.between_ends(normals(np.array([center]), np.array([spread + 0.3])), spans.values())
    own, left = dict(zip(values, np.reshape(chances, (3, 1, 1)), strict=True)), 1 - sum(chances)
    d = Distribution.of_labels(mixture.with_masses(rest, own, spans, np.array([[left]])), label_map)
    assert [d.probability(value)[0] for value in values] == pytest.approx(chances, abs=1e-4)
    cut = stats.truncnorm(-center / (spread + 0.3), (3 - center) / (spread + 0.3), center, spread + 0.3)
    assert d.mean()[0] == pytest.approx(np.dot(values, chances) + left * cut.mean(), abs=0.01)


@given(st.floats(1e-4, 2), st.floats(0.001, 1))
def test_the_count_law_is_the_negative_binomial(rate, dispersion):
    label_map = LabelMap(low=0, power=0.5, integer=True)
    d = Distribution.of_labels(mixture.count_law(np.array([[rate]]), dispersion, label_map, 1.0), label_map)
    expected = stats.nbinom.pmf([0, 1, 2], 1 / dispersion, 1 / (1 + dispersion * rate))
    assert [d.probability(count)[0] for count in range(3)] == pytest.approx(expected, rel=1e-4)
    assert d.mean()[0] == pytest.approx(rate, rel=1e-4)


@pytest.mark.parametrize("end", [0, 1])
def test_targets_that_crowd_an_end_keep_their_share_of_the_answer(end):
    """The answers spill a third over the end, and there those targets lie that are within a hair of it."""
    label_map, side = LabelMap(low=0, high=100), 1 - 2 * end
    answers = normals(np.full(2_000, 100 * end + side * 0.43), np.ones(2_000))
    draws = np.random.default_rng(0).normal(0.43, 1, 2_000)
    y, spans = 100 * end + side * draws.clip(min=0.01), [mixture.Span.of(100 * end, label_map, 1.0)]
    crowding = mixture.likeliest_crowding(answers, spans, y, np.ones(2_000))
    assert crowding[end] > 0 == crowding[1 - end]
    crowded, cut = (
        Distribution.of_labels(mixture.between_ends(answers, spans, own), label_map) for own in (crowding, (0, 0))
    )
    for d, missed in ((crowded, (0, 0.01)), (cut, (0.3, 0.4))):
        low, high = d.interval(0.95).T
        assert missed[0] <= (y > high if end else y < low).mean() <= missed[1]
    assert crowded.crps(y).mean() < 0.95 * cut.crps(y).mean() and crowded.probability(100 * end).max() < 0.001


@pytest.mark.parametrize("seed", range(5))
def test_targets_that_follow_the_cut_answers_show_no_crowding(seed):
    y = stats.truncnorm(-0.4, 2.6, 0.4).rvs(2_000, random_state=seed)
    spans = [mixture.Span.of(value, LabelMap(low=0, high=3), 1.0) for value in (0, 3)]
    assert mixture.likeliest_crowding(normals(np.full(2_000, 0.4), np.ones(2_000)), spans, y, np.ones(2_000)) == (0, 0)
