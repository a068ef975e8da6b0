"""A gated network's training step may apply its first layer to the embedding matrix, and not to each token."""

import numpy as np
import pytest
import torch

from lprm import NiaqueProcessor
from lprm.models import dense
from lprm.tables.statistics import fit_table
from lprm.tables.targets import fit_target
from lprm.training.niaque.initialization import new_model
from lprm.training.recipe import ModelSettings
from tests.helpers import houses

FRAME = houses(400)
FRAME["Living area"] = FRAME["Living area"].mask(FRAME.index % 3 == 0)
TABLES = [fit_table(name, FRAME.drop(columns="price"), fit_target("price", FRAME.price.to_numpy())) for name in "ab"]
PROCESSOR = NiaqueProcessor(TABLES)


def loss_and_gradients(model, inputs):
    loss = model(**inputs).loss
    return [loss.detach(), *torch.autograd.grad(loss, list(model.parameters()))]


@pytest.mark.parametrize("table", "ab")
def test_the_loss_and_the_gradients_are_those_of_each_token_taking_the_layer(table, monkeypatch):
    model = new_model(ModelSettings(encoder="gated", width=8, embedding_size=6), PROCESSOR, 0).train()
    random = np.random.default_rng(0)
    for parameter in model.parameters():  # biases, knots and categories start at zero
        parameter.data += parameter.new_tensor(random.normal(0, 0.1, parameter.shape))
    inputs = PROCESSOR(FRAME, table=table)
    assert dense.suits_training(model.members[0], len(inputs["row_ids"]))
    folded = loss_and_gradients(model, inputs)
    monkeypatch.setattr(dense, "suits_training", lambda *arguments: False)
    torch.testing.assert_close(folded, loss_and_gradients(model, inputs))
