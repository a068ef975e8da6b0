"""torch runs an outer-product `bmm` in Triton on any CUDA card, and Triton has no V100s. So lprm must make none."""

import itertools
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from lprm import NiaqueContextRegressor, NiaqueRegressor
from lprm.corpus.shards.folder import Shards
from lprm.devices import pick_precision
from lprm.models.encoders.transformer import _attention
from lprm.models.heads import HEADS
from lprm.models.matmul import matmul
from lprm.pretraining.kinds import find_kind
from lprm.pretraining.recipe import load_recipe
from lprm.training.engine import single_process
from lprm.training.loop import train
from lprm.training.world import World
from tests.helpers import SHORT

CONTEXT = ["model.search_steps=2", "data.episode_rows=24", "data.episode_queries=16", "train.batch_size=2"]


class OuterProducts(TorchDispatchMode):
    """Records the calls that meet the condition in `torch/_native/ops/bmm_outer_product`."""

    def __init__(self):
        super().__init__()
        self.shapes = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation.overloadpacket is torch.ops.aten.bmm and args[0].shape[2] == 1:
            self.shapes.append((args[0].shape, args[1].shape))
        return operation(*args, **kwargs or {})


@contextmanager
def outer_products():
    """Attention is made to use `bmm`, as it does on a GPU that has no fused kernel for its shapes."""
    with sdpa_kernel(SDPBackend.MATH), OuterProducts() as recorder:
        yield recorder.shapes


def test_torch_sends_no_other_operation_to_triton():
    """If a later torch sends more, the recorder must learn of them."""
    sources = (Path(torch.__file__).parent / "_native" / "ops").rglob("*.py")
    assert {path.parent.name for path in sources if b"triton_utils" in path.read_bytes()} <= {"bmm_outer_product"}


@pytest.mark.parametrize(("m", "k", "n"), list(itertools.product([1, 3], repeat=3)))
def test_matmul_is_torchs_without_its_outer_products(m, k, n):
    random = torch.Generator().manual_seed(0)
    a, b = (torch.randn(shape, generator=random, requires_grad=True) for shape in ((2, 1, m, k), (4, k, n)))
    results, recorded = [], []
    for multiply in (matmul, torch.matmul):
        with outer_products() as shapes:
            product = multiply(a, b)
            results.append((product, *torch.autograd.grad(product.square().sum(), (a, b))))
        recorded.append(bool(shapes))
    torch.testing.assert_close(*results)
    assert recorded == [False, 1 in (m, k, n)]


def test_attention_with_one_query_is_torchs():
    random = torch.Generator().manual_seed(0)
    query, key, value = (torch.randn(3, 2, n, 4, generator=random) for n in (1, 5, 5))
    mask = (torch.arange(5) < torch.tensor([[1], [3], [5]]))[:, None, None]
    expected = torch.nn.functional.scaled_dot_product_attention(query, key, value, mask)
    torch.testing.assert_close(_attention(query, key, value, mask), expected)


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("paper", []),
        ("paper", ["model.encoder=transformer", "train.precision=fp16"]),
        ("base", ["data.levels_per_row=1", "train.batch_size=1"]),
        ("small", ["model.embedding_size=1"]),
        *[("tiny", [f"model.head={head}", "model.n_components=1", "model.bernstein_order=1"]) for head in HEADS],
        ("tiny", ["model.encoder=gated", "train.precision=fp16"]),
        ("tiny", ["model.encoder=transformer"]),
        ("tiny", ["model.encoder=transformer", "model.query=learned", "model.n_attention_heads=16"]),
        ("context-gpu", CONTEXT),
        ("context", [*CONTEXT, "model.width=24", "data.episode_columns=1", "data.episode_queries=2"]),
    ],
)
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Tables of the shards are too small")
def test_a_training_step_and_a_validation_make_none(name, overrides, shards):
    short = ["train.device=cpu"] if name.startswith("context") else SHORT
    recipe = load_recipe(name, [*short, "train.steps=1", "train.eval_rows=8", *overrides]).with_optimizer_chosen()
    kind = find_kind(recipe.model.kind)(recipe, Shards(shards))
    bundle, precision = kind.first_bundle(None), pick_precision(recipe.precision(), torch.device("cpu"))
    with single_process(kind.objective(bundle.model), recipe.train, torch.device("cpu"), precision) as engine:
        with outer_products() as shapes:
            (step,) = train(engine, kind.stream(bundle.processor, World()))
            kind.validate(bundle, World())
        assert np.isfinite(step.new_losses()).all() and shapes == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        *(NiaqueRegressor(head=head, n_members=1, max_steps=1) for head in ("quantile", "mixture")),
        NiaqueContextRegressor(),
    ],
    ids=["quantile", "mixture", "context"],
)
def test_a_fit_on_one_column_and_a_prediction_of_one_row_make_none(model):
    x, noise = np.random.default_rng(0).normal(size=(2, 24, 1))
    with outer_products() as shapes:
        model.fit(x, (x + noise)[:, 0])
        for row in (x[:1], [[np.nan]]):
            assert np.isfinite(model.predict_quantiles(row, [0.5])).all()
    assert shapes == []
