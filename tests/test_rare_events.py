"""Whole fits on rare events, caps and refunds. `tools.rare` measures the defaults beside a GLM and LightGBM."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lprm import LprmWarning, NiaqueContextRegressor, NiaqueModel, NiaqueProcessor, NiaqueRegressor
from tests.test_targets import LEVELS, quick, table

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("small_learners"),
    pytest.mark.filterwarnings("ignore:Outside what training saw"),
]
ESTIMATORS = {
    "student": lambda **options: NiaqueRegressor(max_steps=20, **options),
    "members": quick,
    "in context": NiaqueContextRegressor,
}
every_estimator = pytest.mark.parametrize("make", ESTIMATORS.values(), ids=ESTIMATORS)


def rare_claims(n, seed=0, rate=0.05):
    X, random = table(n, seed)
    X["years"] = random.uniform(0.1, 1, n)
    means = (rate * X.years * np.exp(0.6 * X.a)).to_numpy()
    return X, random.poisson(means), means


def flags(n, seed=0):
    X, random = table(n, seed)
    return X, (random.random(n) < 0.03 * np.exp(0.6 * X.a)).to_numpy(int)


def losses(n, seed=0):
    """Mostly zeros, and 2% at a limit that makes most of the total."""
    X, random = table(n, seed)
    y = (random.random(n) < stats.norm.cdf(0.5 * X.a - 0.6)) * random.lognormal(6, 0.4, n)
    return X, np.where(random.random(n) < 0.02, 50_000, y)


def shares(n, seed=0):
    X, random = table(n, seed)
    return X, (0.8 + 0.2 * X.a + 0.1 * random.normal(size=n)).clip(0, 1).to_numpy()


def run_times(n, seed=0):
    """They span seven powers of ten up to a timeout, and three were too short to measure."""
    X, random = table(n, seed)
    y = np.exp(3 + 5 * X.a + random.normal(size=n)).clip(1e-3, 3600).to_numpy(copy=True)
    y[y.argsort()[:3]] = 0
    return X, y


def fees(n, seed=0):
    """A third pay a flat 50, which lies among the others."""
    X, random = table(n, seed)
    return X, np.where(random.random(n) < stats.norm.cdf(X.a - 0.6), 50, 48 + 5 * X.b + 5 * random.normal(size=n))


def fees_by_a(n):
    X, y = fees(n)
    return X.set_axis(["b", "a"], axis=1)[["a", "b"]], y


@every_estimator
def test_rare_claims_have_the_right_total_and_a_poisson_tail(make):
    X, y, truth = rare_claims(1000, rate=0.08)
    model = make(exposure_column="years").fit(X, y)
    answers = model.predict_dist(X)
    assert "negative binomial" in str(model.plan_)
    assert answers.mean().sum() == pytest.approx(y.sum(), rel=0.01)
    assert 1 / 1.5 < answers.exceedance(1).sum() / stats.poisson.sf(1, truth * y.sum() / truth.sum()).sum() < 1.5
    assert np.corrcoef(answers.mean(), truth)[0, 1] > 0.9
    for factor in (0.01, 3, 1000):
        np.testing.assert_allclose(model.predict(X.assign(years=factor * X.years)), factor * answers.mean(), 0.01)


def test_a_time_at_risk_that_ends_with_the_event_does_not_flatten_the_rates():
    X, random = table(3000)
    rates = 0.03 * np.exp(1.2 * X.a)
    lives, ends = random.exponential(1 / rates), random.uniform(1, 10, len(X))
    X["years"], y, oldest = np.minimum(lives, ends), (lives < ends).astype(int), X.a > 1.5
    means = quick(exposure_column="years", max_steps=100).fit(X, y).predict(X)
    assert means[oldest].sum() == pytest.approx(y[oldest].sum(), rel=0.12)  # about 150 deaths


@every_estimator
def test_a_flag_is_a_probability(make):
    X, y = flags(400)
    answers = make().fit(X, y).predict_dist(pd.concat([X, 5 * X]))
    assert answers.mean()[:400].mean() == pytest.approx(y.mean(), rel=0.01)
    np.testing.assert_allclose(answers.mean(), answers.probability(1), atol=1e-9)
    assert set(answers.quantiles([1e-9, 0.5, 1 - 1e-9]).ravel()) == {0, 1}


@pytest.mark.parametrize("n_events", [1, 2])
def test_a_flag_with_hardly_any_event(n_events):
    X, _ = table(300)
    y = (np.arange(300) < n_events).astype(int)
    assert NiaqueContextRegressor().fit(X, y).predict(X).sum() == pytest.approx(n_events, rel=0.01)


@every_estimator
def test_losses_at_a_limit_are_real(make):
    X, y = losses(600)
    answers = make().fit(X, y).predict_dist(X)
    assert answers.mean().sum() == pytest.approx(y.sum(), rel=0.03)
    for value in (0, 50_000):
        assert answers.probability(value).mean() == pytest.approx((y == value).mean(), rel=0.02)
    assert answers.quantile(1 - 1e-9).max() == 50_000
    assert (answers.cdf(49_000) - answers.cdf(5_000)).max() < 0.002  # nothing lies in the gap


@every_estimator
def test_a_cap_keeps_its_chance_under_an_exposure(make):
    X, random = table(1500)
    X["years"] = random.uniform(0.1, 1, 1500)
    y = np.minimum((random.random(1500) < 0.5 * X.years) * random.gamma(2, 500, 1500), 1200)
    model = make(exposure_column="years").fit(X, y)
    assert model.predict_dist(X).probability(1200).sum() == pytest.approx((y == 1200).sum(), rel=0.15)
    answers = [model.predict_dist(X[:200].assign(years=years)) for years in (0.2, 0.4, 0.8)]
    assert [each.probability(1200).mean() for each in answers] == pytest.approx([0.031, 0.062, 0.123], rel=0.35)
    np.testing.assert_allclose(answers[2].mean(), 4 * answers[0].mean(), rtol=1e-3)


def test_with_bounds_the_chance_of_a_flag_is_proportional_to_its_exposure():
    X, random = table(1000)
    X["years"] = random.uniform(0.1, 1, 1000)
    model = quick(exposure_column="years", bounds=(0, 1)).fit(X, random.random(1000) < 0.5 * X.years)
    half, whole = (model.predict_dist(X[:200].assign(years=years)) for years in (0.5, 1.0))
    np.testing.assert_allclose(whole.probability(1), 2 * half.probability(1), rtol=1e-3)
    assert whole.probability(1).mean() == pytest.approx(0.5, abs=0.06) and not whole.exceedance(1).any()


def test_a_pile_of_nines_is_no_limit():
    X, y = losses(600)
    with pytest.warns(LprmWarning, match="999999"):
        model = quick(max_steps=5).fit(X, np.where(y == 50_000, 999_999, y))
    assert model.predict(X).max() < 1000


@every_estimator
def test_a_capped_share_has_a_mass_on_its_cap(make):
    (X, y), (X_new, y_new) = shares(400), shares(1000, seed=1)
    model = make().fit(X, y)
    answers = model.predict_dist(X_new)
    assert answers.quantile(1 - 1e-9).max() == 1 and "a point mass on 1" in model.columns_.details.iloc[-1]
    assert np.abs(answers.probability(1) - stats.norm.sf(2 - 2 * X_new.a)).mean() < 0.04
    assert answers.probability(1).mean() == pytest.approx((y_new == 1).mean(), abs=0.03)


@every_estimator
def test_a_few_zeros_do_not_lift_the_answers_off_the_targets_just_above_them(make):
    (X, y), (X_new, y_new) = run_times(600), run_times(2000, seed=1)
    answers = make().fit(X, y).predict_dist(X_new)
    assert (y_new < answers.quantile(0.025)).mean() < 0.06 and answers.probability(0).mean() < 0.02


def test_a_value_that_many_rows_share_has_a_mass_between_the_others():
    (X, y), (X_new, y_new) = fees(500), fees(1000, seed=1)
    answers = NiaqueContextRegressor().fit(X, y).predict_dist(X_new)
    assert np.abs(answers.probability(50) - stats.norm.cdf(X_new.a - 0.6)).mean() < 0.05
    assert (answers.sample(20, 0) == 50).mean() == pytest.approx((y == 50).mean(), abs=0.03)
    np.testing.assert_allclose(answers.sample(4000, 0).mean(axis=1), answers.mean(), atol=0.5)
    assert np.isfinite(answers.log_prob(y_new)).all()


@pytest.mark.parametrize("made", [losses, flags, lambda n: rare_claims(n, rate=0.3)[:2]])
def test_negating_the_target_mirrors_the_answer(made):
    X, y = made(300)
    plain, negated = (NiaqueContextRegressor().fit(X, sign * y).predict_dist(X) for sign in (1, -1))
    levels, close = np.array([0.013, 0.31, 0.92, 0.997]), {"rtol": 1e-6, "atol": 1e-9}
    np.testing.assert_allclose(negated.mean(), -plain.mean(), **close)
    np.testing.assert_allclose(negated.quantiles(1 - levels), -plain.quantiles(levels), **close)
    np.testing.assert_allclose(negated.crps(-y), plain.crps(y), **close)
    np.testing.assert_allclose(negated.log_prob(-y), plain.log_prob(y), **close)


@pytest.mark.parametrize(("made", "mass"), [(shares, 1), (fees, 50)])
def test_negating_a_continuous_target_mirrors_its_masses(made, mass):
    X, y = made(300)
    plain, negated = (NiaqueContextRegressor().fit(X, sign * y).predict_dist(X) for sign in (1, -1))
    # Not to the digit, since the pretrained network is only nearly symmetric.
    assert np.abs(negated.mean() + plain.mean()).mean() < 0.03 * y.std()
    assert np.abs(negated.probability(-mass) - plain.probability(mass)).mean() < 0.01


def test_one_refund_changes_little():
    X, random = table(300)
    y = (random.random(300) < 0.12 * np.exp(0.5 * X.a)).to_numpy() * random.lognormal(7, 0.8, 300)
    refunded = np.where(np.arange(300) == y.argmin(), -20, y)
    plain, changed = (NiaqueContextRegressor().fit(X, own).predict(X) for own in (y, refunded))
    assert changed.sum() == pytest.approx(refunded.sum(), rel=0.03)
    assert np.abs(changed - plain).mean() < 0.1 * plain.mean()


@pytest.mark.parametrize(("name", "size"), [("student", 700.5), ("members", 1), ("members", 700.5), ("in context", 1)])
def test_weights_exposure_and_time_together(name, size):
    X, counts, _ = rare_claims(1200, rate=0.1)
    random = np.random.default_rng(1)
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(700, size=len(X)), "D")
    y, weights = (
        counts * (size if size == 1 else random.gamma(2, size, len(X))),
        np.where(counts, 3, 1) * np.exp(X.b / 2),
    )
    model = ESTIMATORS[name](exposure_column="years", time_column="day").fit(X, y, weights)
    means = model.predict(X)
    assert weights @ means == pytest.approx(weights @ y, rel=0.025)
    later = X[:50].assign(day=pd.Timestamp("2022-02-01"))
    np.testing.assert_allclose(model.predict(later.assign(years=2 * later.years)), 2 * model.predict(later), 0.01)


@pytest.mark.parametrize(("made", "sign"), [(losses, 1), (losses, -1), (flags, 1), (fees_by_a, 1), (rare_claims, 1)])
def test_monotone_keeps_the_masses_and_the_total(made, sign):
    X, y = made(1000)[:2]
    exposure = {"exposure_column": "years"} if "years" in X else {}
    model = quick(monotone={"a": sign}, **exposure).fit(X, y := sign * y)
    answers = model.predict_dist(X)
    assert answers.mean().sum() == pytest.approx(y.sum(), rel=0.05)
    mass = stats.mode(y).mode  # its chance is interpolated between as few as 8 vertices
    assert answers.probability(mass).mean() == pytest.approx((y == mass).mean(), abs=0.02)
    assert f"monotone {'up' if sign > 0 else 'down'}" in model.columns_.details[0]
    for row in range(5):
        sweep = model.predict_dist(X.iloc[[row] * 200].assign(a=np.linspace(-5, 5, 200)))
        assert (sign * np.diff(np.column_stack([sweep.mean(), sweep.quantiles([*LEVELS, 0.9999])]), axis=0) >= 0).all()


def test_every_path_gives_the_masses(tmp_path):
    X, y = losses(400)
    model, rows = quick().fit(X, -y), X[:20]
    model.save_pretrained(tmp_path / "m")
    expected = model.predict_quantiles(rows, [0.01, 0.2, 0.9])
    for other in (NiaqueRegressor.from_pretrained(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(other.predict_quantiles(rows, [0.01, 0.2, 0.9]), expected)
    network, processor = NiaqueModel.from_pretrained(tmp_path / "m"), NiaqueProcessor.from_pretrained(tmp_path / "m")
    restored = processor.restore(network(**processor(rows), quantiles=[0.01, 0.2, 0.9]).quantiles)
    np.testing.assert_allclose(restored, expected, rtol=1e-4)
    np.testing.assert_allclose(model.explain(rows).sum(axis=1), model.predict(rows))


def test_explain_finds_the_column_behind_a_rare_event():
    X, y = flags(3000)
    model = quick().fit(X, y)
    sizes = model.explain(X[:30]).abs().mean()
    assert sizes.a > 3 * sizes.b and model.feature_importances_[0] > model.feature_importances_[1]


@pytest.mark.parametrize("made", [rare_claims, flags, losses])
def test_recalibrate_follows_a_rise_in_events_and_ignores_chance(made):
    (X, y), (X_new, y_new) = made(2000)[:2], made(1500, seed=1)[:2]
    model = quick(**{"exposure_column": "years"} if "years" in X else {}).fit(X, y)
    before = model.predict_dist(X_new).exceedance(0).mean()
    steady = pickle.loads(pickle.dumps(model)).recalibrate(X_new, y_new)
    assert steady.predict_dist(X_new).exceedance(0).mean() == pytest.approx(before, rel=0.25)
    quiet = pickle.loads(pickle.dumps(model)).recalibrate(X_new[y_new == 0][:3], np.zeros(3))
    assert quiet.predict_dist(X_new).exceedance(0).mean() == pytest.approx(before, rel=0.25)

    kept = (y_new > 0) | (np.arange(len(y_new)) % 3 == 0)
    answers = model.recalibrate(X_new[kept], y_new[kept]).predict_dist(X_new[kept])
    assert answers.exceedance(0).mean() == pytest.approx((y_new[kept] > 0).mean(), rel=0.1)
    assert answers.mean().sum() == pytest.approx(
        y_new[kept].sum(), rel=0.3 if made is losses else 0.1
    )  # 30 at the limit


def test_check_fails_on_a_wrong_total_overall_or_in_a_group(cli, tmp_path):
    X, y, _ = rare_claims(4000, rate=0.2)
    quick(exposure_column="years").fit(X, y).save_pretrained(tmp_path / "m")
    X, _, means = rare_claims(4000, seed=1, rate=0.2)
    X["region"], random = np.repeat(list("nesw"), 1000), np.random.default_rng(2)

    def failed(factors, *options):
        X.assign(target=random.poisson(means * np.repeat(factors, 1000))).to_csv(tmp_path / "new.csv", index=False)
        status, out, _ = cli("evaluate", tmp_path / "m", tmp_path / "new.csv", "--check", "--json", *options)
        names = [each["name"] for each in json.loads(out)["check"]["checks"] if not each["passed"]]
        assert status == bool(names)
        return names

    assert not any(failed([1, 1, 1, 1], "--by", "region") for _ in range(3))
    assert "total" in failed([1.7] * 4) and "total" in failed([0.5] * 4)
    assert failed([1.9, 0.7, 0.7, 0.7], "--by", "region") == ["total of n"]
    _, shown, said = cli("evaluate", tmp_path / "m", tmp_path / "new.csv", "--check", "--by", "region")
    assert "total of n" in shown and "total of e" not in shown and "recalibrate" not in said
