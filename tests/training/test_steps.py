"""What makes a step quick must not change what it computes."""

import numpy as np
import pytest
import torch

from lprm import LprmWarning, NiaqueRegressor
from lprm.corpus.shards.folder import Shards
from lprm.pretraining.recipe import load_recipe
from lprm.training import prefetch
from tests.helpers import SHORT, houses, losses, pretrain, stop_after, weights
from tools.timing import generated, training


def recipe(*overrides):
    return load_recipe("tiny", [*SHORT, *overrides])


@pytest.mark.parametrize("accumulation", [1, 2])
def test_a_sparse_step_is_the_dense_one_on_the_rows_in_use_and_leaves_the_others(accumulation):
    after = []
    for sparse in (False, True):
        settings = [f"train.sparse_embeddings={sparse}", "train.gradient_clipping=0.01", "train.embedding_decay=1"]
        with training(recipe(*settings, f"train.gradient_accumulation={accumulation}"), generated(200, 9, 3)) as run:
            weight = run.engine.model.members[0].embedding.weight
            before = weight.detach().clone()
            run.step()
            after.append((weight.detach(), run.engine.optimizer.state[weight]["exp_avg"]))
    (dense, dense_mean), (sparse, sparse_mean) = after
    used = dense_mean.any(dim=1)
    torch.testing.assert_close(sparse_mean, dense_mean, rtol=1e-4, atol=1e-12)
    torch.testing.assert_close(sparse[used], dense[used])
    assert (
        0 < used.float().mean() < 0.3 and sparse[~used].equal(before[~used]) and not dense[~used].equal(before[~used])
    )


@pytest.mark.slow
def test_a_sparse_run_resumes_to_the_same_bits(shards, tmp_path):
    settings = ["train.sparse_embeddings=true", "train.precision=fp16"]
    broken = pretrain(shards, tmp_path / "broken", *settings, asked_to_stop=stop_after(5))
    assert weights(pretrain(shards, broken, *settings)) == weights(pretrain(shards, tmp_path / "whole", *settings))


def test_an_overflow_in_fp16_changes_nothing_but_the_scale(shards):
    with training(recipe("train.precision=fp16"), Shards(shards).blocks("train")) as run:
        engine = run.engine
        run.step()
        engine.scaler.update(1e30)
        before = {key: x.clone() for key, x in (engine.model.state_dict() | engine.optimizer_state()).items()}
        run.step()
        torch.testing.assert_close(engine.model.state_dict() | engine.optimizer_state(), before, rtol=0, atol=0)
        assert engine.scaler.get_scale() == pytest.approx(5e29)


@pytest.mark.parametrize("head", ["quantile", "bernstein", "mixture"])
def test_a_step_reads_no_value_back_from_the_device(head, shards):
    """Tensors of the meta device have no values, so any wait for one raises."""
    with training(recipe(f"model.head={head}"), Shards(shards).blocks("train")) as run:
        ((inputs, _),) = next(prefetch.prefetch(run.stream, run.engine, range(1)))
        model = run.engine.model.to("meta")
        model(**{name: x.to("meta") for name, x in inputs.items()}).loss.backward()
        assert all(parameter.grad.is_meta for parameter in model.parameters())


@pytest.mark.slow
def test_compiling_takes_one_graph_and_few_shapes_and_changes_no_loss(run, shards, tmp_path, monkeypatch):
    graphs, compile = [], torch.compile

    def record(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(
        torch, "compile", lambda model, **_: compile(model, backend=record, fullgraph=True, dynamic=False)
    )
    monkeypatch.setattr("lprm.corpus.sampling.stream.SIZES_PER_DOUBLING", 1)
    assert losses(pretrain(shards, tmp_path, "train.compile=true")) == pytest.approx(losses(run), rel=1e-3)
    assert 1 <= len(graphs) <= 2


@pytest.mark.slow
def test_compiling_is_left_off_where_it_cannot_work(shards, tmp_path):
    with pytest.warns(LprmWarning, match="left off: the Transformer"):
        out = pretrain(shards, tmp_path, "train.compile=true", "model.encoder=transformer", "model.query=learned")
    assert np.mean(losses(out)[-5:]) < np.mean(losses(out)[:5])


def test_working_ahead_keeps_the_order_and_passes_errors_on():
    assert list(prefetch.ahead(str, range(3, 20))) == list(map(str, range(3, 20)))
    with pytest.raises(ZeroDivisionError):
        list(prefetch.ahead(lambda step: 1 / (step - 9), range(20)))


@pytest.mark.gpu
@pytest.mark.parametrize("settings", [[], ["train.precision=fp16"], ["train.compile=true"], ["model.head=bernstein"]])
def test_a_gpu_learns_without_the_host_waiting_for_it(settings, shards):
    with training(recipe("train.device=cuda", "train.steps=90", *settings), Shards(shards).blocks("train")) as run:
        first = [next(run.steps) for _ in range(60)][-1].new_losses()
        torch.cuda.set_sync_debug_mode("error")
        try:
            last = list(run.steps)[-1]
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert np.mean(last.new_losses()) < np.mean(first[:5])


@pytest.mark.slow
def test_members_on_threads_learn_what_they_learn_in_turn():
    frame, answers = houses(80), []
    for n_threads in (2, 1):
        torch.set_num_threads(n_threads)
        model = NiaqueRegressor(n_members=3, max_steps=8).fit(frame.drop(columns="price"), frame.price)
        answers.append(model.predict(frame))
        assert torch.get_num_threads() == n_threads
    np.testing.assert_allclose(*answers, rtol=1e-3)
