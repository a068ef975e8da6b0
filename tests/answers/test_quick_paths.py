import copy
import gc
import pickle
import shutil
import sys
import weakref

import numpy as np
import pytest
import torch
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtri

from lprm import Distribution, LprmError, NiaqueConfig, NiaqueModel, NiaqueProcessor, NiaqueRegressor
from lprm.answers.predictor import Predictor
from lprm.answers.steps import applied, steps_of
from lprm.answers.trend import AddedTrend
from lprm.devices import on_device
from lprm.distributions import thinning
from lprm.distributions.grid import INNER, KNOTS
from lprm.distributions.quantile_function import QuantileFunction
from lprm.fitting import decoder_levels
from lprm.models import dense
from lprm.training.niaque.initialization import new_model
from lprm.training.recipe import default_shape
from tests.helpers import houses, succeed


@pytest.fixture(scope="module")
def cells(fitted):
    whole = Predictor(fitted.model_, fitted.processor_).parse(houses(600))[:300]
    return np.where(np.random.default_rng(0).random(whole.shape) < 0.2, np.nan, whole)


def assert_both_ways_agree(model, tokenizer, cells):
    assert dense.suits(model.members[0], cells)
    with torch.no_grad():
        quick, usual = model.predict_cells(cells, tokenizer), model(**tokenizer(cells).tensors())
    quick = applied(quick, cells, steps_of(tokenizer, model, before=AddedTrend))
    np.testing.assert_allclose(quick.y, usual.grid, rtol=1e-4, atol=1e-4)


def test_many_rows_get_the_answers_that_the_network_gives(fitted, cells):
    assert_both_ways_agree(fitted.model_, fitted.processor_.tokenizer("houses"), cells)


@pytest.mark.parametrize(
    "shape", [{"n_blocks": 1}, {"n_blocks": 3, "n_layers": 2}, {"head": "mixture", "n_knots": 2}, {"encoder": "gated"}]
)
def test_that_holds_for_any_shape_and_table(fitted, cells, shape, monkeypatch):
    monkeypatch.setattr(dense, "CHUNK_VALUES", 10_000)
    table = fitted.processor_.table()
    processor = NiaqueProcessor([table.model_copy(update={"name": "other", "family": "other"}), table])
    settings = default_shape().model_copy(update=shape | {"width": 16, "knot_scale": 0.4})
    model, random = new_model(settings, processor, 0).eval(), np.random.default_rng(0)
    for parameter in model.parameters():  # biases, knots and categories start at zero
        parameter.data += parameter.new_tensor(random.normal(0, 0.1, parameter.shape))
    assert_both_ways_agree(model, processor.tokenizer("houses"), cells)


@pytest.mark.parametrize("n_levels", thinning.LEVEL_COUNTS[:-1])
def test_the_curve_between_levels_is_scipys_and_never_falls(n_levels):
    z, random = thinning.probits(n_levels), np.random.default_rng(0)
    quantiles = (random.exponential(size=(50, n_levels)) ** 3 * (random.random((50, n_levels)) < 0.8)).cumsum(axis=1)
    filled, inside = thinning.fill(quantiles, n_levels), np.abs(INNER) <= z[-2]  # the ends have another rule
    np.testing.assert_allclose(filled[:, inside], PchipInterpolator(z, quantiles, axis=1)(INNER[inside]), atol=1e-9)
    assert np.diff(filled).min() > -1e-12
    np.testing.assert_allclose(thinning.fill(2 * z[None] + 1, n_levels)[0], 2 * INNER + 1, atol=1e-12)


def test_the_excess_crps_is_that_over_draws_from_the_truth():
    draws = ndtri((np.arange(4000) + 0.5) / 4000)
    truth, off = KNOTS[None], 0.05 + 1.1 * KNOTS[None]
    scores = [Distribution(line.repeat(4000, axis=0)).crps(draws).mean() for line in (off, truth)]
    excess = decoder_levels.excess_crps(*(QuantileFunction(line) for line in (off, truth)))
    assert excess == pytest.approx(scores[0] / scores[1] - 1, rel=0.05)


def test_a_fit_keeps_as_few_levels_as_its_answers_allow(fitted, saved, cells, monkeypatch):
    assert NiaqueModel.from_pretrained(saved).members[0].head.n_levels == fitted.model_.config.decoder_levels < 41
    assert fitted.model_.trunk().config.decoder_levels == 41
    monkeypatch.setattr(decoder_levels, "MOST_EXCESS", 1e-12)
    (model := copy.deepcopy(fitted.model_)).set_decoder_levels(41)
    decoder_levels.use_fewest_levels(model, fitted.processor_, cells)
    assert model.config.decoder_levels == 41
    with pytest.raises(LprmError, match="decoder_levels must be one of"):
        NiaqueModel(NiaqueConfig(decoder_levels=8))


def test_a_loaded_estimator_makes_its_whole_model_only_on_demand(fitted, saved, tmp_path):
    rows, state = houses(600)[:50], torch.get_rng_state()
    loaded = NiaqueRegressor.from_pretrained(shutil.copytree(saved, tmp_path / "model"))
    shutil.rmtree(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(rows), fitted.predict(rows))
    np.testing.assert_array_equal(loaded.embed(rows), fitted.embed(rows))
    assert "model_" not in vars(loaded)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(loaded)).predict(rows), fitted.predict(rows))
    assert type(loaded.model_) is NiaqueModel and torch.equal(torch.get_rng_state(), state)
    loaded.save_pretrained(tmp_path / "again")
    for name in ("config.json", "model.safetensors"):
        assert (tmp_path / "again" / name).read_bytes() == (saved / name).read_bytes()
    loaded.model_.calibration[0, 0] += 1
    assert (loaded.predict_quantiles(rows, [0.9]) > fitted.predict_quantiles(rows, [0.9])).all()


@pytest.mark.slow
def test_a_first_answer_imports_nothing_that_only_training_needs(saved, tmp_path):
    houses(600)[:3].to_csv(tmp_path / "rows.csv", index=False)
    code = """if True:
        import contextlib, sys, lprm.cli, pandas
        with contextlib.suppress(SystemExit):
            lprm.cli.main(["predict", *sys.argv[1:]])
        assert "sklearn" not in sys.modules
        print(lprm.NiaqueRegressor.from_pretrained(sys.argv[1]).predict(pandas.read_csv(sys.argv[2])).shape)
        assert not {"transformers", "accelerate", "huggingface_hub", "torch._dynamo"} & sys.modules.keys()
    """
    lines = succeed([sys.executable, "-c", code, saved, tmp_path / "rows.csv"]).splitlines()
    assert lines[0].startswith("mean,") and lines[4:] == ["(3,)"]


def test_a_model_is_copied_to_another_device_only_when_it_has_changed(fitted):
    model, elsewhere = copy.deepcopy(fitted.model_), torch.device("meta")
    assert on_device(model, torch.device("cpu")) is model
    first = on_device(model, elsewhere)
    assert first.device == elsewhere and on_device(model, elsewhere) is first
    model.calibration[0, 0] += 1
    second = weakref.ref(on_device(model, elsewhere))
    assert second() is not first
    del model
    gc.collect()
    assert second() is None
