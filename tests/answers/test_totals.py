"""Totals, against brute force, closed forms and fresh draws."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lprm import LprmError, LprmWarning, NiaqueContextRegressor, NiaqueRegressor
from lprm.answers.totals import pairs, summing
from lprm.answers.totals.step import SharedErrors
from tests.helpers import assert_one_message, houses

NEW = houses(60, seed=5).drop(columns="price")


def spread(distribution):
    return np.diff(distribution.interval(0.6827))[:, 0] / 2


def independent_spread(model, X):
    return model.predict_dist(X).sample(4000, random_state=0).sum(axis=0).std()


@given(st.integers(0, 10**6), st.integers(1, 30))
def test_sums_over_pairs_equal_brute_force(seed, n_rows):
    random = np.random.default_rng(seed)
    totals, keys = pairs.joined(random.integers(3, size=n_rows)), random.integers(2, size=n_rows)
    values, times = random.random(n_rows) * (random.random(n_rows) < 0.9), random.integers(5, size=n_rows) / 2
    paired = np.outer(values, values) * (totals[:, None] == totals) * (keys[:, None] == keys) * (1 - np.eye(n_rows))
    for result, kernel in (
        (pairs.constant(totals, keys, values), 1),
        (pairs.walk(totals, keys, values, times), np.minimum.outer(times, times)),
        (pairs.fading(totals, keys, values, times), np.exp(-np.abs(times[:, None] - times))),
    ):
        np.testing.assert_allclose(result, np.bincount(totals, (paired * kernel).sum(axis=1)), atol=1e-9)


def test_the_mean_is_the_sum_of_the_means_in_sorted_order(fitted):
    means = pd.Series(fitted.predict(NEW))
    np.testing.assert_allclose(fitted.predict_total(NEW).mean(), [means.sum()], rtol=1e-7)
    unsorted = pd.Categorical(NEW.City, ["Zürich", "New York", "São Paulo"])
    for by in ("City", "city", NEW.City.to_numpy(), list(NEW.City), unsorted):
        np.testing.assert_allclose(fitted.predict_total(NEW, by).mean(), means.groupby(NEW.City).sum(), rtol=1e-7)


def test_a_total_of_one_row_is_that_rows_distribution(fitted):
    rows, totals = fitted.predict_dist(NEW), fitted.predict_total(NEW, by=np.arange(len(NEW)))
    for level in (0.02, 0.3, 0.5, 0.95):
        np.testing.assert_allclose(rows.cdf(totals.quantile(level)), level, atol=0.005)


def test_a_total_depends_only_on_its_own_rows(fitted):
    among_others = fitted.predict_total(NEW, "City").interval()[0]
    alone = fitted.predict_total(NEW[NEW.City == "New York"].iloc[::-1]).interval()[0]
    np.testing.assert_allclose(alone, among_others, rtol=1e-5)


def test_many_rows_share_the_error_of_the_mean():
    """The sum of m new draws, less m times the mean of n old ones, has the variance m + m ** 2 / n."""
    random = np.random.default_rng(0)
    X, X_new = random.random((100, 1)), random.random((900, 1))
    model = NiaqueContextRegressor().fit(X, random.normal(size=100))
    ratio = spread(model.predict_total(X_new))[0] / independent_spread(model, X_new)
    assert ratio == pytest.approx(np.sqrt(1 + 900 / 100), rel=0.08)


def test_a_total_of_rare_events_is_a_count_that_can_be_zero():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"age": random.random(900)})
    model = NiaqueContextRegressor(effort="quick").fit(X, random.poisson(0.04, 900))
    total, rows = model.predict_total(X[:25]), model.predict_dist(X[:25])
    assert total.mean()[0] == pytest.approx(rows.mean().sum(), rel=1e-6)
    assert total.probability(0)[0] == pytest.approx(rows.probability(0).prod(), abs=0.03)
    assert total.probability(1)[0] == pytest.approx(stats.poisson.pmf(1, rows.mean().sum()), abs=0.04)
    assert (total.sample(200, random_state=0) % 1 == 0).all() and total.cdf(-1) == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_a_total_of_rare_amounts_keeps_its_mass_at_zero(sign):
    random = np.random.default_rng(1)
    X = pd.DataFrame({"age": random.random(400)})
    y = sign * (random.random(400) < 0.1) * random.lognormal(5, 1, 400)
    model = NiaqueContextRegressor(effort="quick").fit(X, y)
    total, rows = model.predict_total(X[:8]), model.predict_dist(X[:8])
    assert total.probability(0)[0] == pytest.approx(rows.probability(0).prod(), abs=0.03)
    assert total.mean()[0] == pytest.approx(rows.mean().sum(), rel=1e-6)
    assert (sign * total.quantiles([1e-6, 1 - 1e-6]) >= 0).all()


@pytest.mark.parametrize("column", ["group_column", "time_column"])
def test_a_shock_that_a_group_or_a_period_shares_is_learned(column):
    """Half of a row's variance is shared, so 10 rows together vary sqrt(1 + 9 / 2) times as much as apart."""
    random = np.random.default_rng(0)
    units = np.repeat(np.arange(100), 6)
    X = pd.DataFrame({"unit": units, "x": random.random(600)})
    y = X.x + random.normal(size=100)[units] + random.normal(size=600)
    model = NiaqueRegressor(None, max_steps=20, n_members=3, **{column: "unit"}).fit(X, y)
    together, apart = X[:10].assign(unit=101), X[:10].assign(unit=101 + 3 * np.arange(10))
    ratios = [spread(model.predict_total(own))[0] / independent_spread(model, own) for own in (together, apart)]
    assert ratios[0] == pytest.approx(np.sqrt(5.5), rel=0.2) and ratios[1] < 1.5


def test_a_model_that_has_not_learned_what_rows_share_says_so(saved):
    model = NiaqueRegressor.from_pretrained(saved)
    del model.processor_.table().steps[SharedErrors.name]
    with pytest.warns(LprmWarning, match="too narrow. Fit it again"):
        assert spread(model.predict_total(NEW))[0] == pytest.approx(independent_spread(model, NEW), rel=0.06)


def test_bad_requests_are_refused(fitted, monkeypatch):
    for by, message in (
        ("Cty", 'Did you mean "City"'),
        ([1, 2], "a value for each of the 60 rows"),
        (NEW.City.sort_values(), "another order"),
        (NEW.City.mask(NEW.index < 2), "missing in 2 rows"),
    ):
        with pytest.raises(LprmError, match=message):
            fitted.predict_total(NEW, by)
    with pytest.raises(LprmError, match="no rows to sum"):
        fitted.predict_total(NEW[:0])
    monkeypatch.setattr(summing, "MOST_TOTALS", 2)
    with pytest.raises(LprmError, match="at most 2 totals"):
        fitted.predict_total(NEW, "City")


def test_the_command_gives_the_same_totals_in_the_order_of_the_values(cli, fitted, saved, tmp_path):
    days = pd.to_datetime(["2023-12-31", "2024-01-15", "2024-02-13"])[np.arange(60) % 3]
    frame = NEW.assign(lot=np.arange(60) % 11, day=days.strftime("%d/%m/%Y"), agent="=cmd()")
    frame.to_csv(file := tmp_path / "new.csv", index=False)

    def totals(*words):
        return pd.read_csv(io.StringIO(cli("predict", saved, file, "--total", *words)[1]))

    for name, by in (("lot", "lot"), ("day", days)):
        written = totals("--by", name)
        np.testing.assert_allclose(written["q0.95"], fitted.predict_total(frame, by).quantile(0.95), rtol=1e-5)
    assert list(written.day) == ["31/12/2023", "15/01/2024", "13/02/2024"]
    assert list(totals()) == ["mean", "q0.05", "q0.5", "q0.95"] and list(totals("--by", "agent").agent) == ["'=cmd()"]
    both = totals("--by", "City", "--by", "sold")
    np.testing.assert_allclose(
        both["mean"], pd.Series(fitted.predict(NEW)).groupby([NEW.City, NEW.sold]).sum(), rtol=1e-5
    )
    assert_one_message(cli("predict", saved, file, "--by", "lot"), "needs --total")
    assert_one_message(cli("predict", saved, file, "--total", "--keep", "lot"), "single rows")
