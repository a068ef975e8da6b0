"""The heads in pretraining and in fine-tuning."""

import numpy as np
import pytest
import torch

from lprm import LprmError, LprmWarning, NiaqueModel, NiaqueProcessor, NiaqueRegressor
from lprm.corpus.shards.folder import Shards
from lprm.corpus.shards.writer import write_shards
from lprm.corpus.sources.config import load_corpus
from lprm.hub.folders import Bundle
from lprm.models.heads import HEADS
from tests.helpers import houses, log, losses, pretrain, stop_after, weights
from tests.hub_server import WRITE_TOKEN
from tools import two_peaks

pytestmark = pytest.mark.usefixtures("small_learners")

LIKELIHOODS = [name for name, head in HEADS.items() if head.likelihood]
FRAME = houses(150)
X, Y = FRAME.drop(columns="price"), FRAME.price


def loss_on_validation_rows(checkpoint, shards):
    """The mean over all tables' rows, by the model's own training loss."""
    model, processor = NiaqueModel.from_pretrained(checkpoint), NiaqueProcessor.from_pretrained(checkpoint)
    frames = {name: Shards(shards).frame(name, ["validation"]) for name in processor.tables}
    by_table = [model(**processor(frame, name)).loss.item() for name, frame in frames.items()]
    return np.average(by_table, weights=[len(frame) for frame in frames.values()])


@pytest.mark.slow
@pytest.mark.parametrize("head", ["bernstein", "mixture"])
def test_two_peaks_are_learned_nearly_as_well_as_they_can_be(head):
    model = NiaqueRegressor(head=head, n_members=1, max_steps=200).fit(*two_peaks.draw(3000, seed=0))
    assert -0.02 < two_peaks.excess_nll(model) < 0.08


@pytest.mark.slow
@pytest.mark.parametrize("head", LIKELIHOODS)
def test_from_pretraining_through_the_hub_to_another_head(head, shards, hub, tmp_path):
    settings = [f"model.head={head}", "train.precision=fp16", "train.learning_rate=0.08", "train.steps=30"]
    whole = pretrain(shards, tmp_path / "whole", *settings)
    if head == "gaussian-constant":  # a resume in fp16 is the same for every head
        broken = pretrain(shards, tmp_path / "broken", *settings, asked_to_stop=stop_after(7))
        assert weights(pretrain(shards, broken, *settings)) == weights(whole)
    assert np.mean(losses(whole)[-5:]) < np.mean(losses(whole)[:5]) - 0.2
    assert log(whole)[-1]["val_loss"] < np.mean(losses(whole)[:5]) - 0.2
    # The log has the NLL of predicted distributions, which interpolate the head's density between points.
    expected = loss_on_validation_rows(whole / "checkpoints/step-00000030", shards)
    assert log(whole)[-1]["val_loss"] == pytest.approx(expected, abs=0.01)

    model = NiaqueRegressor.from_pretrained(whole / "model", "houses")
    model.push_to_hub(f"tester/{head}", token=WRITE_TOKEN)
    fetched = NiaqueRegressor.from_pretrained(f"tester/{head}", "houses")
    np.testing.assert_array_equal(fetched.predict_dist(X).log_prob(Y), model.predict_dist(X).log_prob(Y))
    assert fetched.head == head and fetched.predict_quantiles(X[:0]).shape == (0, 3)
    if other := {"gaussian": "bernstein", "gaussian-constant": "mixture"}.get(head):  # each head is on one side
        tuned = NiaqueRegressor(f"tester/{head}", "houses", other, n_members=1, max_steps=70).fit(X, Y)
        assert tuned.model_.config.head == other and tuned.score(X, Y) > 0.7


@pytest.mark.slow
def test_pretraining_goes_on_with_another_head_only_if_every_table_does(run, corpus, shards, tmp_path):
    start = {"start": str(run / "model")}
    out = pretrain(shards, tmp_path / "run", "model.head=mixture", "train.learning_rate=1e-9", **start)
    old, new = (Bundle.load(folder / "model").model.members[0] for folder in (run, out))
    torch.testing.assert_close(new.encoder.state_dict(), old.encoder.state_dict())
    assert type(new.head) is HEADS["mixture"]
    write_shards(load_corpus(corpus, "pretrain"), tmp_path / "fewer", workers=1)
    with pytest.raises(LprmError, match='the shards lack "houses"'):
        pretrain(tmp_path / "fewer", tmp_path / "other", "model.head=mixture", **start)


@pytest.mark.slow
@pytest.mark.parametrize("head", ["bernstein", "mixture", "gaussian"])
def test_a_target_of_few_values_gets_a_warning_and_a_bounded_density(head):
    y = 0.5 + 10.0 * X.garden + 5 * (X.rooms < 3)  # zeros, whole numbers or a pile would get point masses
    with pytest.warns(LprmWarning, match="discrete"):
        model = NiaqueRegressor(head=head, n_members=1, max_steps=60).fit(X, y)
    heights = model.predict_dist(X).log_prob(y)
    assert heights.max() <= -np.log(5) + 1e-6 and np.median(heights) > -np.log(5) - 0.7


@pytest.mark.slow
@pytest.mark.parametrize("head", ["bernstein", "gaussian-constant"])
@pytest.mark.parametrize("y", [np.full(60, 7.5e11), np.r_[np.arange(59.0), 1e100]], ids=["constant", "wild outlier"])
def test_degenerate_targets(head, y):
    with pytest.warns(LprmWarning, match="wild values" if np.ptp(y) else "discrete"):
        answer = NiaqueRegressor(head=head, n_members=2, max_steps=5, bounds=(0, None)).fit(X[:60], y).predict_dist(X)
    assert np.isfinite([answer.mean(), answer.crps(1.0), answer.log_prob(y[9])]).all()
    assert np.ptp(y) or np.allclose(answer.interval(0.99), y[0], rtol=1e-7)


@pytest.mark.slow
def test_the_size_of_a_head_can_be_set(cli, tmp_path):
    FRAME.to_csv(file := tmp_path / "t.csv", index=False)
    flags = ["--head", "bernstein", "--bernstein-order", 3, "--max-steps", 2]
    assert cli("finetune", file, "--target", "price", "--out", tmp_path / "model", *flags)[0] == 0
    assert Bundle.load(tmp_path / "model").model.members[0].head.output.out_features == 4 + 3
    with pytest.raises(LprmError, match=r"n_components.*1000"):
        NiaqueRegressor(head="mixture", n_components=5000).fit(X, Y)
