"""The panel benchmark's origins and baselines."""

import numpy as np
import pandas as pd
import pytest

from tools.panels import baselines
from tools.panels.panels import N_ORIGINS, Panel

TIMES, SIZES = np.tile(np.arange(48), 5), np.repeat(10.0 ** np.arange(5), 48)
FRAME = pd.DataFrame({"series": SIZES, "time": TIMES, "target": SIZES * (2 + TIMES % 4) * 1.02**TIMES})
PANEL = Panel("made/up", "", lambda: FRAME, horizon=4, season=4)


def test_each_run_forecasts_the_periods_after_its_history():
    ends = [(history.time.max(), later.time.min(), later.time.max()) for history, later in PANEL.runs()]
    assert ends == [(35, 36, 39), (39, 40, 43), (43, 44, 47)] and len(ends) == N_ORIGINS


@pytest.mark.parametrize(("method", "tolerance"), [(baselines.naive, 1e-6), (baselines.boosted, 0.03)])
@pytest.mark.slow
def test_the_baselines_follow_a_growing_season_without_seeing_the_later_targets(method, tolerance):
    history, later = next(PANEL.runs())
    np.testing.assert_allclose(method(history, later.assign(target=0.0), 4)[:, 4], later.target, rtol=tolerance)
