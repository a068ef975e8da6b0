"""The forecasting benchmark's baselines, origins and tables."""

import numpy as np
import pandas as pd
import pytest

from tools.forecast import report
from tools.forecast.baselines import Boosted, SeasonalNaive
from tools.forecast.scores import forecasts, score
from tools.forecast.series import N_FITS, N_PERIODS, Series
from tools.results import Origin, Results

FRAME = pd.DataFrame(
    {"time": pd.date_range("2020-01-01", periods=140), "target": np.arange(140.0) + np.tile([0, 5], 70)}
)
SERIES = Series("made/up", "daily", lambda: FRAME, period=2, season=2)


def test_each_run_forecasts_only_rows_after_its_history():
    runs = list(SERIES.runs())
    for history, periods in runs:
        assert pd.concat([history, *periods]).equals(FRAME[: len(history) + 2 * N_PERIODS])
    assert len(runs) == N_FITS and runs[-1][1][-1].index[-1] == 139


def test_a_period_is_taken_in_only_after_it_was_forecast():
    history, periods = next(SERIES.runs())
    medians = forecasts(SeasonalNaive(history, 2), periods, updated=True)[:, 4]
    np.testing.assert_allclose(medians, pd.concat(periods).target - 2)
    assert score(np.tile(medians[:, None], 9), periods) == pytest.approx({"pinball": 1.0, "coverage": 0.0})


def test_the_trees_follow_a_trend():
    assert np.abs(Boosted.fit(FRAME[:120]).forecast(FRAME[120:]) - FRAME.target[120:]).max() < 5


def test_losses_are_reported_relative_to_the_trees(tmp_path):
    store = Results(tmp_path, "forecast")
    for method, loss in ((report.OURS, 3.0), (report.BOOSTED, 4.0)):
        for index in range(N_FITS):
            figures = {"pinball": loss, "coverage": 70.0 + 10 * index, "updated_pinball": 2.0, "updated_coverage": 80.0}
            store.add(method, index, Origin.of_lprm(), {SERIES.name: figures})
    report.report(store, [SERIES], tmp_path / "page.md")
    assert "| `made/up` | daily | 0.75 | 75.0 | 1.00 | 80.0 |" in (tmp_path / "page.md").read_text("utf-8")
