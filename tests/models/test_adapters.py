"""LoRA through PEFT reaches every layer that it names, in training and on every way to a prediction."""

import numpy as np
import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModel

from lprm import LprmError, NiaqueModel, NiaqueProcessor, NiaqueRegressor, add_table
from lprm.answers.predictor import Predictor
from lprm.models import dense
from lprm.models.encoders import ENCODERS
from lprm.models.heads import HEADS
from lprm.tables.statistics import fit_table
from lprm.tables.targets import fit_target
from lprm.training.niaque.initialization import new_model
from lprm.training.recipe import ModelSettings
from tests.helpers import houses
from tests.hub_server import WRITE_TOKEN

FRAME = houses(120)
X, Y = FRAME.drop(columns="price"), FRAME.price
PROCESSOR = NiaqueProcessor([fit_table("houses", X, fit_target("price", Y.to_numpy()))])
INPUTS = PROCESSOR(FRAME)
LEVELS = [0.02, 0.3, 0.9]
SHAPES = [{"encoder": encoder, "head": head} for encoder in ENCODERS for head in HEADS]
SHAPES += [{"n_layers": 1}, {"n_layers": 1, "n_blocks": 1}, {"n_blocks": 3, "probit_levels": False}]


def network(**shape):
    return new_model(ModelSettings(**{"width": 8, "embedding_size": 6, "n_layers": 2} | shape), PROCESSOR, 0).eval()


def adapted(model, targets="all-linear", **options):
    """The adapters are random, as if trained: new ones change nothing, and half of their weights get no gradient."""
    torch.manual_seed(0)
    model = get_peft_model(model, LoraConfig(r=2, lora_alpha=2, target_modules=targets, **options))
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter) * parameter.requires_grad
    return model.eval()


def answers(model):
    """From `forward`, and from `Predictor` for many rows and for one, which take different ways."""
    predictor = Predictor(model, PROCESSOR)
    direct = PROCESSOR.restore(model(**INPUTS, quantiles=LEVELS).quantiles)
    return [part / Y.std() for part in (direct, *(predictor.predict(rows).quantiles(LEVELS) for rows in (X, X[:1])))]


def assert_merging_changes_nothing(model, before):
    unmerged = answers(model)
    for own, merged, old in zip(unmerged, answers(model.merge_and_unload()), before, strict=True):
        effect = np.abs(merged - old).max()
        assert effect > 2e-4 and np.abs(own - merged).max() < 0.005 * effect


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: "-".join(map(str, shape.values())))
def test_every_linear_layer_learns_and_answers(shape):
    model = network(**shape)
    n_linear, before = sum(isinstance(module, torch.nn.Linear) for module in model.modules()), answers(model)
    model = adapted(model).train()
    model(**INPUTS).loss.backward()
    trained = {name: parameter.grad for name, parameter in model.named_parameters() if parameter.requires_grad}
    assert len(trained) == 2 * n_linear
    assert [name for name, gradient in trained.items() if gradient is None or not gradient.any()] == []
    assert_merging_changes_nothing(model.eval(), before)


@pytest.mark.parametrize(
    ("encoder", "target", "options"),
    [
        ("prototype", "encoder.blocks.0.layers.0", {}),
        ("prototype", "encoder.blocks.0.skip", {"use_dora": True}),
        ("prototype", "encoder.blocks.1.output", {"modules_to_save": ["embedding"]}),
        ("gated", "members.1.encoder.input", {}),
        ("gated", "film", {"lora_bias": True}),
        ("gated", "head.blocks.0.output", {}),
        ("gated", "readout", {}),
    ],
)
def test_an_adapter_on_one_layer_that_a_shortcut_reads(encoder, target, options):
    model = network(encoder=encoder, n_members=2)
    assert dense.suits(model.members[0], Predictor(model, PROCESSOR).parse(X))
    before = answers(model)
    assert_merging_changes_nothing(adapted(model, [target], **options), before)


def test_adapters_train_under_autocast():
    model = adapted(network()).train()
    with torch.autocast("cpu", torch.bfloat16):
        loss = model(**INPUTS).loss
    assert loss.item() == pytest.approx(model(**INPUTS).loss.item(), rel=0.02)


@pytest.fixture
def base(tmp_path):
    model, processor = add_table(network(), PROCESSOR, "flats", X, Y, keep_others=False)
    model.save_pretrained(tmp_path / "base")
    processor.save_pretrained(tmp_path / "base")
    return tmp_path / "base"


@pytest.mark.slow
def test_an_adapter_with_the_new_embeddings_is_saved_and_loaded(base, tmp_path):
    model = adapted(AutoModel.from_pretrained(base), modules_to_save=["embedding"])
    model.save_pretrained(tmp_path / "adapter")
    processor = NiaqueProcessor.from_pretrained(base)
    expected = Predictor(model, processor).predict(X).mean()
    again = PeftModel.from_pretrained(AutoModel.from_pretrained(base), tmp_path / "adapter")
    embedding = again.members[0].embedding
    assert torch.equal(embedding.weight, model.members[0].embedding.weight)
    assert not torch.equal(embedding.weight, embedding.original_module.weight)
    np.testing.assert_array_equal(Predictor(again, processor).predict(X).mean(), expected)

    regressor = NiaqueRegressor.from_pretrained(base)
    assert np.abs(regressor.predict(X) - expected).max() > 0.01 * Y.std()
    attached = PeftModel.from_pretrained(regressor.model_, tmp_path / "adapter")
    np.testing.assert_array_equal(regressor.predict(X), expected)
    with pytest.raises(LprmError, match="merge_and_unload"):
        regressor.save_pretrained(tmp_path / "merged")
    with pytest.raises(LprmError, match="merge_and_unload"):
        add_table(attached, processor, "more", X, Y)
    attached.merge_and_unload()
    regressor.save_pretrained(tmp_path / "merged")
    merged = NiaqueRegressor.from_pretrained(tmp_path / "merged")
    np.testing.assert_allclose(merged.predict(X), expected, atol=1e-4 * Y.std())


@pytest.mark.slow
def test_the_adapters_of_transformers_itself(base, tmp_path):
    model, inputs = NiaqueModel.from_pretrained(base), NiaqueProcessor.from_pretrained(base)(X)
    plain = model(**inputs).grid
    model.add_adapter(LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False))
    model.save_pretrained(tmp_path / "adapter")
    expected = model(**inputs).grid
    assert not torch.allclose(expected, plain, atol=0.01)
    torch.testing.assert_close(AutoModel.from_pretrained(tmp_path / "adapter")(**inputs).grid, expected)

    for path in (tmp_path / "adapter").glob("adapter_*"):  # beside the model, `transformers` loads them with it
        path.rename(base / path.name)
    loaded = NiaqueRegressor.from_pretrained(base)
    np.testing.assert_allclose(loaded.predict(X), Predictor(model, loaded.processor_).predict(X).mean(), rtol=1e-5)


def test_an_adapter_records_the_hub_id_of_its_base(hub, base):
    NiaqueRegressor.from_pretrained(base).push_to_hub("me/base", token=WRITE_TOKEN)
    assert adapted(AutoModel.from_pretrained("me/base")).peft_config["default"].base_model_name_or_path == "me/base"
