"""`lprm evaluate --by` and `--check`, and the report page's view over time."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from lprm import Distribution, LprmWarning
from lprm.distributions.grid import KNOTS
from lprm.evaluation import groups
from lprm.evaluation.checks import check, check_totals
from lprm.evaluation.outcomes import outcomes_of
from lprm.tables.cells.locale import NO_LOCALE
from lprm.tables.files import layout
from tests.helpers import houses


@pytest.fixture
def evaluate(cli, saved, tmp_path):
    def call(frame, *arguments):
        frame.to_csv(tmp_path / "rows.csv", index=False)
        return cli("evaluate", saved, tmp_path / "rows.csv", *arguments)

    return call


@pytest.fixture
def passes(fitted):
    """Whether standard normal answers pass for these targets."""
    table = fitted.processor_.table()

    def call(targets, calibration_rows=1000, bounds=(None, None)):
        answers = Distribution(np.tile(KNOTS, (len(targets), 1)), bounds=bounds)
        outcomes = outcomes_of(table, np.zeros((len(targets), len(table.columns))), answers, targets, 0 * targets)
        checks = [*check(outcomes, table, calibration_rows), *check_totals(outcomes, table, calibration_rows, None)]
        return all(each.passed for each in checks)

    return call


def test_each_groups_scores_are_those_of_its_own_predictions(evaluate, fitted):
    frame = houses(200, seed=1)
    found = json.loads(evaluate(frame, "--by", "city", "--json")[1])["groups"]
    assert list(found) == ["New York", "São Paulo", "Zürich"]
    for city, rows in frame.groupby("City"):
        answers = fitted.predict_dist(rows)
        low, median, high = answers.quantiles([0.1, 0.5, 0.9]).T
        assert found[city]["rows"] == len(rows)
        assert found[city]["coverage80"] == pytest.approx(100 * rows.price.between(low, high).mean())
        assert found[city]["bias"] == pytest.approx((median - rows.price).mean(), abs=1)
        assert found[city]["crps"] == pytest.approx(answers.crps(rows.price).mean(), rel=0.01)
        assert found[city]["total_ratio"] == pytest.approx(answers.mean().sum() / rows.price.sum(), rel=1e-4)


def test_a_date_goes_by_period_also_if_the_model_does_not_know_it(evaluate):
    frame = houses(200, seed=1)
    frame["Checked"] = frame.sold.dt.strftime("%d/%m/%Y")
    years = json.loads(evaluate(frame, "--by", "Checked", "--period", "year", "--json")[1])["groups"]
    assert {int(year): row["rows"] for year, row in years.items()} == frame.sold.dt.year.value_counts().to_dict()
    assert "2021Q1" in evaluate(frame, "--by", "sold")[1]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([3, 10, None, 3], {"3": 2, "10": 1, "(missing)": 1}),
        (["b", "A", "B", ""], {"A": 1, "b": 2, "(missing)": 1}),
        (range(100), {f"{start} to {start + 9}": 10 for start in range(0, 100, 10)}),
        (["2024-01-03", "2024-01-07", "2024-01-08", None], {"2024-01-01": 2, "2024-01-08": 1, "(missing)": 1}),
        ([None, None], {"(missing)": 2}),
    ],
)
def test_groups_are_in_order_and_lose_no_row(cells, expected):
    counts = groups.groups_of_column(pd.Series(cells, name="c"), NO_LOCALE, None).value_counts()
    assert list(counts[counts > 0].items()) == list(expected.items())


def test_the_check_fails_on_drift_and_names_the_column(evaluate):
    frame = houses(300, seed=2)
    status, _, said = evaluate(frame, "--check")
    assert status == 0 and "No column has drifted" in said
    large = frame[frame["Living area"] > 1200]
    status, out, _ = evaluate(large.assign(price=1.15 * large.price), "--check", "--json")
    verdict = json.loads(out)["check"]
    assert status == 1 and not verdict["passed"] and verdict["checks"][2]["value"] < -1
    assert [(drift["column"], drift["change"]) for drift in verdict["drifted"]] == [("Living area", "higher")]
    assert "FAILED" in evaluate(large.assign(price=1.15 * large.price), "--check")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--by", "Citty", "--check"], 'Did you mean "City"'), (["--by", "City", "--period", "day"], "is not one")],
)
def test_a_mistake_exits_with_2(evaluate, arguments, message):
    status, _, said = evaluate(houses(20), *arguments)
    assert status == 2 and message in said


@pytest.mark.parametrize(("n", "correlation", "low"), [(1, 0, None), (30, 0, None), (200, 0.9, None), (200, 0, 1.5)])
def test_false_alarms_are_rare_also_if_errors_persist_or_most_targets_are_on_a_bound(passes, n, correlation, low):
    noise = np.random.default_rng(0).normal(size=(40, n + 100)) * np.sqrt(1 - correlation**2)
    files = lfilter([1], [1, -correlation], noise)[:, 100:].clip(min=low or -np.inf)
    assert sum(not passes(targets, bounds=(low, None)) for targets in files) <= 2


def test_a_long_file_does_not_fail_for_the_noise_of_a_small_calibration(passes):
    targets = 0.15 + 1.1 * np.random.default_rng(0).normal(size=5000)
    assert passes(targets, calibration_rows=100) and not passes(targets + 0.1, calibration_rows=2000)


@pytest.mark.parametrize(("shift", "scale"), [(0.5, 1), (0, 1.6), (0, 0.5), (np.arange(300) // 150, 1)])
def test_a_shift_a_wrong_spread_and_a_break_are_found(passes, shift, scale):
    assert not passes(shift + scale * np.random.default_rng(0).normal(size=300))


@pytest.mark.slow
def test_the_page_shows_each_period(cli, saved, tmp_path):
    frame = houses(100, seed=1)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    assert cli("explain", saved, tmp_path / "rows.csv", "--out", tmp_path / "page.html")[0] == 0
    n_first = (frame.sold < "2021-04-01").sum()
    assert f'<td>2021Q1</td><td class="number">{n_first}</td>' in (tmp_path / "page.html").read_text("utf-8")


def test_wild_targets_are_named_and_still_used(evaluate, cli, saved, tmp_path, monkeypatch):
    frame = houses(60, seed=3)
    frame.loc[[7, 50], "price"] = 99_999_999
    monkeypatch.setattr(layout, "CHUNK_CELLS", 180)
    named = "2 rows: 99999999, at rows 9, 52 of the file"
    with pytest.warns(LprmWarning, match=named):
        assert json.loads(evaluate(frame, "--check", "--json")[1])["rows"] == 60
    with pytest.warns(LprmWarning, match=named):
        assert "on 60 rows" in cli("recalibrate", saved, tmp_path / "rows.csv", "--out", tmp_path / "new")[2]


def test_sorting_a_file_by_its_target_hides_no_fault(passes):
    right = np.sort(np.random.default_rng(0).normal(size=1000))
    assert passes(right) and not passes(right + 0.5) and not passes(1.5 * right[::-1])
