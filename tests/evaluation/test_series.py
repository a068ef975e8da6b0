"""A panel's scores by horizon and by series, its fans, and its totals."""

import json

import numpy as np
import pytest

from lprm import NiaqueRegressor
from lprm.evaluation import samples
from lprm.tables.cells.locale import NO_LOCALE
from tests.forecasting.panels import shops

pytestmark = pytest.mark.slow

FRAME = shops().replace({"shop": {"shop 04": "<b>shop</b>"}})
# Each month moves all shops together, by twice their own noise.
FRAME["sales"] *= np.exp(0.06 * np.random.default_rng(1).normal(size=72))[FRAME.groupby("month").ngroup()]
HISTORY, LATER = FRAME[FRAME.month < "2020-07"], FRAME[FRAME.month >= "2020-07"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    model = NiaqueRegressor(None, n_members=2, max_steps=20, time_column="month", series_column="shop")
    model.fit(HISTORY.drop(columns="sales"), HISTORY.sales).save_pretrained(
        path := tmp_path_factory.mktemp("shops") / "m"
    )
    return path


def test_evaluate_scores_each_horizon_and_each_series(cli, folder, tmp_path):
    rows = LATER.replace({"shop": {"shop 00": "just opened"}})
    rows.to_csv(file := tmp_path / "later.csv", index=False)
    with pytest.warns(UserWarning, match="just opened"):
        told, printed = json.loads(cli("evaluate", folder, file, "--json")[1]), cli("evaluate", folder, file)[1]
        crps = rows.assign(crps=NiaqueRegressor.from_pretrained(folder).predict_dist(rows).crps(rows.sales))
    assert list(told["by_horizon"]) == list("123456") and len(told["by_series"]) == 12
    by_month, by_shop = crps.groupby("month").crps.mean(), crps.groupby("shop").crps.mean()
    np.testing.assert_allclose([own["crps"] for own in told["by_horizon"].values()], by_month, rtol=0.01)
    for name, shop in (("shop 11", "shop 11"), ("(New)", "just opened")):
        assert told["by_series"][name]["crps"] == pytest.approx(by_shop[shop], rel=0.01)
    assert "horizon" in printed and printed.index("shop 11") < printed.index("shop 01")


def test_the_report_draws_a_fan_for_a_few_series(cli, folder, tmp_path):
    rows = LATER[LATER.shop.isin(["<b>shop</b>", "shop 09"])]
    rows.drop(columns="sales").to_csv(tmp_path / "later.csv", index=False)
    assert cli("explain", folder, tmp_path / "later.csv", "--out", tmp_path / "page.html")[0] == 0
    fans = (tmp_path / "page.html").read_text("utf-8").partition('id="fans"')[2].partition("</div>")[0]
    assert fans.count("<img") == 2 and "&lt;b&gt;shop" in fans and "<b>" not in fans


def test_a_sample_keeps_a_few_series_whole_however_the_file_is_chunked(folder, monkeypatch):
    monkeypatch.setattr(samples, "rows_wanted", lambda table: 5)
    processor, places = NiaqueRegressor.from_pretrained(folder).processor_, []
    for size in (7, 100):
        chunks = [(LATER[first : first + size], NO_LOCALE) for first in range(0, len(LATER), size)]
        places.append(list(samples.sample_frames(processor, chunks, "later", None)[0].whole_series.places))
    assert places[0] == places[1] and LATER.shop.iloc[places[0]].value_counts().tolist() == [6] * 6


def test_the_total_of_a_period_includes_the_shock_that_all_series_share(folder):
    """Four fifths of each row's variance is shared."""
    model, rows = NiaqueRegressor.from_pretrained(folder), LATER[LATER.month == LATER.month.min()]
    spreads = np.diff(model.predict_dist(rows).interval(0.8))[:, 0]
    expected = np.sqrt(0.8 * spreads.sum() ** 2 + 0.2 * np.square(spreads).sum())
    assert np.diff(model.predict_total(rows).interval(0.8))[0, 0] == pytest.approx(expected, rel=0.12)
    assert expected > 1.4 * np.linalg.norm(spreads)
