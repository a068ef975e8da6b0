import numpy as np
import pandas as pd
import pytest
import torch

from lprm import LprmWarning, NiaqueProcessor
from lprm.answers import predictor
from lprm.answers.predictor import Predictor
from lprm.distributions.grid import KNOTS
from lprm.distributions.quantile_function import QuantileFunction
from lprm.tables.schema import Column, Table, Target
from tests.helpers import houses

TABLE = Table(
    name="t",
    family="t",
    columns=[Column(name="x", kind="number", quantiles={"value": np.linspace(0, 9, 17).tolist()})],
    target=Target(name="y", center=100, scale=10, low=0, high=200, bounds=(None, 175)),
    inputs=["x"],
)


class NormalAroundTheCell(torch.nn.Module):
    """The least that a network needs."""

    device = torch.device("cpu")

    def predict_cells(self, cells, tokenizer):
        assert not self.training and len(cells) <= predictor.BATCH_ROWS["cpu"]
        return QuantileFunction(np.nan_to_num(cells) + KNOTS)


def test_any_network_is_served_in_batches_and_chunks_in_the_targets_units(monkeypatch):
    monkeypatch.setattr(predictor, "CHUNK_ROWS", 4)
    monkeypatch.setitem(predictor.BATCH_ROWS, "cpu", 3)
    network, cells = NormalAroundTheCell(), np.arange(10.0)[:, None]
    served, medians = Predictor(network, NiaqueProcessor([TABLE])), np.minimum(100 + 10 * cells[:, 0], 175)
    np.testing.assert_allclose(served.predict(cells).quantile(0.5), medians)
    chunks = list(served.predict_chunks(cells))
    assert [len(distribution) for _, distribution in chunks] == [4, 4, 2] and network.training
    for rows, distribution in chunks:
        np.testing.assert_allclose(distribution.quantile(0.5), medians[rows])
    assert [len(distribution) for _, distribution in served.predict_chunks(cells[:0])] == [0]


def test_a_frame_is_parsed_with_a_warning_for_what_does_not_parse():
    served = Predictor(NormalAroundTheCell(), NiaqueProcessor([TABLE]))
    with pytest.warns(LprmWarning, match="many"):
        medians = served.predict(pd.DataFrame({"x": ["2", "3", "many"]})).quantile(0.5)
    np.testing.assert_allclose(medians, [120, 130, 100])


def test_a_misspelt_column_gets_a_suggestion(fitted):
    with pytest.warns(LprmWarning, match='Is "Livng area" meant to be "Living area"'):
        fitted.predict(houses(600)[:5].rename(columns={"Living area": "Livng area"}))
