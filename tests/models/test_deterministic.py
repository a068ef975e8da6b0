"""Under `train.deterministic`, torch refuses some operations on a GPU. So training must use none of them."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from lprm.corpus.shards.folder import Shards
from lprm.models.context.residuals import lower_median
from lprm.models.heads import HEADS
from lprm.pretraining.kinds import find_kind
from lprm.pretraining.recipe import load_recipe
from lprm.training.engine import single_process
from lprm.training.loop import train
from lprm.training.world import World
from tests.helpers import SHORT

CONTEXT = ["model.search_steps=2", "data.episode_rows=24", "data.episode_queries=16", "train.batch_size=2"]
# From `torch.use_deterministic_algorithms`, without the operations on images. Its list also has `cumsum`, but that is
# out of date: torch 2.11 has a deterministic one.
REFUSED = {"median.dim", "nanmedian.dim", "histc", "put", "index_reduce", "nll_loss2d_forward", "_ctc_loss_backward"}
BAG_OF_MAXIMA = 2


class Refusals(TorchDispatchMode):
    """Records the operations that a GPU would refuse."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, kwargs = operation.overloadpacket.__name__.rstrip("_"), kwargs or {}
        given = dict(zip((argument.name for argument in operation._schema.arguments), args, strict=False)) | kwargs
        if (
            REFUSED & {name, operation.__name__}
            or (name == "bincount" and given.get("weights") is not None)
            or (name == "scatter_reduce" and given["reduce"] == "prod")
            or (name == "_embedding_bag" and given.get("mode") == BAG_OF_MAXIMA)
        ):
            self.found.add(name)
        return operation(*args, **kwargs)


def test_the_recorder_tells_the_refused_forms_from_the_others():
    values, ids = torch.ones(3, 2, requires_grad=True), torch.tensor([0, 1, 1])
    with Refusals() as allowed:
        values.median()
        ids.bincount()
        values[0].scatter_reduce(0, ids, values[:, 0], "sum")
        torch.nn.functional.embedding_bag(ids[None], values, mode="sum")
    with Refusals() as refused:
        values.median(dim=1)
        ids.bincount(torch.ones(3))
        values[0].scatter_reduce(0, ids, values[:, 0], "prod")
        torch.nn.functional.embedding_bag(ids[None], values, mode="max")
    assert (allowed.found, refused.found) == (set(), {"median", "bincount", "scatter_reduce", "_embedding_bag"})


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        *[("tiny", [*SHORT, f"model.head={head}"]) for head in HEADS],
        *[("tiny", [*SHORT, f"model.encoder={encoder}"]) for encoder in ("gated", "transformer")],
        ("context", CONTEXT),
    ],
)
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Tables of the shards are too small")
def test_a_training_step_and_a_validation_use_none(name, overrides, shards):
    recipe = load_recipe(name, [*overrides, "train.steps=1", "train.eval_rows=8"]).with_optimizer_chosen()
    kind = find_kind(recipe.model.kind)(recipe, Shards(shards))
    bundle, cpu = kind.first_bundle(None), torch.device("cpu")
    with single_process(kind.objective(bundle.model), recipe.train, cpu, "fp32") as engine, Refusals() as recorder:
        (_,) = train(engine, kind.stream(bundle.processor, World()))
        kind.validate(bundle, World())
    assert recorder.found == set()


@pytest.mark.parametrize("n_rows", [1, 2, 7, 8, 501])
def test_the_lower_median_has_the_bits_of_torchs(n_rows):
    values = torch.randn(20, n_rows, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    values = torch.cat([values, values.round()])  # with ties, and zeros of both signs
    assert torch.equal(lower_median(values).view(torch.int64), values.median(dim=1).values.view(torch.int64))
