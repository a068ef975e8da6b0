"""A whole new kind of model in one file: a small regression network, trained on generated rows with no shards."""

import json
import shutil
import sys
from dataclasses import dataclass

import pytest
import torch
from transformers import PreTrainedConfig

from lprm import LprmError, NiaqueModel, locate
from lprm.cli import main
from lprm.corpus.sampling.slices import even_slice
from lprm.hub.folders import Bundle
from lprm.models.base import LprmModel
from lprm.pretraining import kinds, trainer
from lprm.pretraining.kinds.base import Kind
from lprm.pretraining.kinds.sections import DataSection, ModelSection, Recipe
from lprm.pretraining.recipe import load_recipe
from lprm.training.objective import Objective
from lprm.training.world import World
from tests.helpers import about, assert_one_message, log, losses, stop_after, weights
from tests.ranks import run_on_two_ranks


class ToyConfig(PreTrainedConfig):
    model_type = "toy"

    def __init__(self, hidden=8, format_version=locate.FORMAT_VERSION, **kwargs):
        self.hidden, self.format_version = hidden, format_version
        super().__init__(**kwargs)


class ToyModel(LprmModel):
    config_class = ToyConfig

    def __init__(self, config):
        super().__init__(config)
        self.first, self.last = torch.nn.Linear(4, config.hidden), torch.nn.Linear(config.hidden, 1)
        self.unused = torch.nn.Linear(3, 3)  # it never gets a gradient
        self.post_init()

    def forward(self, x):
        return self.last(self.first(x).tanh())[:, 0]


class ToyShape(ModelSection):
    hidden: int = 8


class ToyData(DataSection):
    offset: float = 3.0


class ToyRecipe(Recipe):
    model: ToyShape = ToyShape()
    data: ToyData = ToyData()

    def needs_shards(self):
        return False


class SquaredError(Objective):
    def forward(self, x, y):
        return (self.model(x) - y).square().mean()


def rows(recipe, seed):
    x = torch.randn(recipe.train.batch_size, 4, generator=torch.Generator().manual_seed(seed))
    return x, recipe.data.offset + x[:, 0]


@dataclass
class ToyStream:
    """Each row is a micro-batch, so two ranks have different numbers of them."""

    recipe: ToyRecipe
    world: World

    def micro_batches(self, step, count, fixed_shapes):
        x, y = rows(self.recipe, step)
        own = even_slice(len(x), self.world.rank, self.world.size)
        return [({"x": x[[row]], "y": y[[row]]}, 1 / len(x)) for row in own]


class ToyKind(Kind):
    recipe_class, model_class = ToyRecipe, ToyModel

    def objective(self, model):
        return SquaredError(model)

    def stream(self, processor, world):
        return ToyStream(self.recipe, world)

    @torch.no_grad()
    def validate(self, bundle, world):
        x, y = rows(self.recipe, seed=10**6)
        errors = bundle.model(x) - y
        return {"val_loss": errors.square().mean().item(), "val_worst": errors.abs().max().item()}


def register(set_item):
    set_item(kinds.KINDS, "toy", f"{__name__}:ToyKind")
    set_item(locate.MODEL_CLASSES, "toy", f"{__name__}:ToyModel")


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    register(monkeypatch.setitem)
    train = {"steps": 20, "batch_size": 7, "learning_rate": 0.2, "device": "cpu"}
    train |= {"log_every": 1, "eval_every": 10, "checkpoint_every": 10}
    (path := tmp_path / "toy.yaml").write_text(json.dumps({"model": {"kind": "toy", "hidden": 6}, "train": train}))
    return path


def pretrain(recipe, out, *overrides, **options):
    trainer.pretrain(load_recipe(recipe, overrides), None, out, **options)
    return out


def pretrain_on_two_ranks(recipe, out):
    """Each rank runs this file, which registers the kind and then acts as the `lprm` command."""
    run_on_two_ranks("tests.pretraining.test_toy_kind", "pretrain", recipe, "--out", out)
    return out


@pytest.mark.slow
def test_it_pretrains_without_shards_resumes_and_loads_as_its_own_class(recipe, tmp_path, cli):
    whole = tmp_path / "whole"
    assert cli("pretrain", recipe, "--out", whole)[0] == 0
    assert log(whole)[-1].keys() == {"step", "val_loss", "val_worst"}
    assert log(whole)[-1]["val_loss"] < losses(whole)[0] / 3
    resumed = pretrain(recipe, pretrain(recipe, tmp_path / "resumed", asked_to_stop=stop_after(7)))
    assert about(resumed)["resumed_from"] == 7 and weights(resumed) == weights(whole)

    bundle = Bundle.load(whole / "model")
    assert type(bundle.model) is ToyModel and bundle.model.config.hidden == 6 and not bundle.processor.tables
    card = (whole / "model" / "README.md").read_text("utf-8")
    assert 'type "toy"' in card and "| 49 parameters |" in card and "niaque" not in card.lower()
    with pytest.raises(LprmError, match='another kind of model \\("toy"\\)'):
        NiaqueModel.from_pretrained(whole / "model")


@pytest.mark.slow
def test_it_continues_a_model_of_its_own_kind_only(recipe, tmp_path):
    first = pretrain(recipe, tmp_path / "first")
    second = pretrain(recipe, tmp_path / "second", start=str(first / "model"))
    assert losses(second)[0] < losses(first)[0] / 3
    with pytest.raises(LprmError, match='type "niaque-context", and the recipe trains one of type "toy"'):
        pretrain(recipe, tmp_path / "third", start="default")


def test_mistakes_about_kinds(recipe, tmp_path, cli):
    out = tmp_path / "run"
    assert_one_message(cli("pretrain", recipe, "--out", out, "model.width=8"), 'Unknown key "model.width"')
    assert_one_message(cli("pretrain", "tiny", "--out", out, "model.kind=contxet"), 'Did you mean "context"')
    assert_one_message(cli("pretrain", "tiny", "--out", out), "--data")
    assert not out.exists()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="DeepSpeed is installed on Linux only")
def test_two_ranks_match_one_process_and_resume_to_the_same_bits(recipe, tmp_path):
    one, two = pretrain(recipe, tmp_path / "one"), pretrain_on_two_ranks(recipe, tmp_path / "two")
    assert (about(two)["engine"], about(two)["world_size"]) == ("deepspeed", 2)
    assert losses(two) == pytest.approx(losses(one), rel=1e-3)

    again = shutil.copytree(two, tmp_path / "again", ignore=shutil.ignore_patterns("model", "step-00000020"))
    pretrain_on_two_ranks(recipe, again)
    assert about(again)["resumed_from"] == 10 and weights(again) == weights(two)


if __name__ == "__main__":
    register(dict.__setitem__)
    main()
