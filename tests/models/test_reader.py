"""The reader's arithmetic, and the ordinary model that it writes."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from lprm import NiaqueModel, NiaqueProcessor
from lprm.corpus.blocks import Rows
from lprm.models.reader.ridge import ridge
from lprm.models.reader.sample import Sample
from lprm.tables.dataset import TableOptions, prepare
from lprm.training.niaque.initialization import infer_model
from tests.helpers import houses


@pytest.fixture(scope="module")
def model():
    return NiaqueModel.from_pretrained("default").requires_grad_(False)


def table(n=90, seed=0):
    frame = houses(n, seed)
    frame.loc[::7, "rooms"], frame.loc[::5, "City"] = np.nan, None
    data = prepare(frame.drop(columns="price"), frame.price, np.ones(n), None, TableOptions("t"))
    return NiaqueProcessor([data.table]), Rows(data.cells, data.targets)


def features(model, processor, tables, n_context, seeds):
    sample = Sample.of([processor.tokenizer("t").unpacked(*rows) for rows in tables], seeds, 32)
    return model.reader(sample, n_context, model.members[0].encoder).features


@given(st.integers(12, 30), st.integers(1, 40), st.integers(0, 99))
def test_ridge_agrees_with_scikit_learn_and_with_refitting_without_a_row(n_rows, n_terms, seed):
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(n_rows, n_terms)), random.normal(size=(n_rows, 2))
    x, scales = x - x.mean(axis=0), random.uniform(0.05, 0.5, n_terms)
    fit = ridge(*(torch.tensor(part)[None] for part in (x, scales, y)))
    np.testing.assert_allclose(fit.weights[0], (Ridge().fit(x * scales, y).coef_ * scales).T, atol=1e-8)
    without = Ridge().fit((x * scales)[1:], y[1:])
    np.testing.assert_allclose(fit.errors[0, 0], y[0] - without.predict((x * scales)[:1])[0], atol=1e-8)


@pytest.mark.parametrize("n_rows", [30, 200])
def test_the_gradient_of_ridge_survives_terms_that_are_nearly_collinear(n_rows):
    random = torch.Generator().manual_seed(0)
    x = 100 * torch.randn(1, n_rows, 1, generator=random) + torch.randn(1, n_rows, 64, generator=random)
    x, y = x - x.mean(dim=1, keepdim=True), torch.randn(1, n_rows, 1, generator=random)
    gradients = []
    for dtype in (torch.float32, torch.float64):
        scales = torch.ones(1, 64, dtype=dtype, requires_grad=True)
        gradients += torch.autograd.grad(ridge(x.to(dtype), scales, y.to(dtype)).weights.square().sum(), scales)
    assert (gradients[0] - gradients[1]).norm() < 0.01 * gradients[1].norm()


@pytest.mark.slow
@settings(max_examples=5)
@given(st.integers(20, 80), st.integers(0, 99), st.floats(0.1, 1))
def test_the_written_model_answers_as_the_reader_does_in_training(model, n_context, seed, knot_scale):
    processor, rows = table(seed=seed)
    written = infer_model(model, processor, rows.take(slice(n_context)), seed, knot_scale=knot_scale)
    vectors = written.embed(**processor.tokenizer("t")(rows.cells[n_context:]).tensors())
    z = torch.tensor([[-2.0, 0.0, 1.0]])
    expected = model.members[0].head(features(model, processor, [rows], n_context, [seed])[0], z)
    torch.testing.assert_close(written.members[0].head(vectors, z), expected, atol=3e-3, rtol=0)
    assert written.reader is None and expected.std() > 0.3


def test_a_query_row_tells_the_reader_nothing(model):
    processor, rows = table()
    other = Rows(rows.cells.copy(), np.r_[rows.targets[:50], -rows.targets[50:]])
    other.cells[51:] = other.cells[:39]
    first, second = features(model, processor, [rows, other], 50, [0, 0])
    torch.testing.assert_close(first[0], second[0], atol=1e-4, rtol=0)
    assert (first[1] - second[1]).abs().max() > 0.01


def test_the_order_of_the_context_rows_does_not_matter(model):
    processor, rows = table()
    first, second = features(model, processor, [rows, rows.take(np.r_[49:-1:-1, 50:90])], 50, [0, 0])
    torch.testing.assert_close(first, second, atol=5e-3, rtol=0)
