"""A fit that starts from the user's own NIAQUE model."""

import numpy as np
import pytest
import torch

from lprm import NiaqueRegressor
from lprm.answers.predictor import Predictor
from lprm.fitting.fit import fit_table
from lprm.fitting.inputs import FitInputs
from lprm.fitting.options import FitOptions
from lprm.fitting.plan import CONTEXT, MEMBERS, OWN, OWN_CONTEXT
from lprm.fitting.start import Start
from lprm.hub.folders import Bundle
from lprm.tables.processor import NiaqueProcessor
from lprm.training.niaque import initialization
from lprm.training.recipe import ModelSettings
from tests.helpers import houses
from tools.untrained import untrained as untrained_context

FRAME, NEW = houses(120, seed=3), houses(400, seed=4)
X, Y = FRAME.drop(columns="price"), FRAME.price


@pytest.fixture(scope="module")
def untrained(fitted):
    """As the recipe `paper` starts: its embedding, its scaling of the target, and its levels."""
    processor = NiaqueProcessor([fitted.processor_.table()], "paper", "range")
    shape = ModelSettings(width=32, embedding="paper", embedding_size=8, probit_levels=False, n_layers=1)
    return Bundle(initialization.new_model(shape, processor, seed=0), processor)


def crps(bundle):
    return Predictor(bundle.model, bundle.processor).predict(NEW).crps(NEW.price).mean()


def test_the_papers_embedding_is_carried_over_to_the_tuned_one(untrained):
    table = untrained.processor.table()
    table = table.model_copy(update={"columns": [column for column in table.columns if column.kind != "date"]})
    paper, tuned = NiaqueProcessor([table], "paper"), NiaqueProcessor([table])
    models = [initialization.carry_over(untrained.model, untrained.processor, own, 0) for own in (paper, tuned)]
    on_quantiles = np.array([column.quantiles.get("value", [0, 1] * 9)[:17] for column in table.columns]).T
    before, after = (
        Predictor(model, processor).network_answers(on_quantiles).y
        for model, processor in zip(models, (paper, tuned), strict=True)
    )
    assert models[1].config.embedding == "tuned" and np.ptp(before, axis=0).min() > 1e-3
    np.testing.assert_allclose(after, before, atol=1e-5)


def test_each_member_starts_from_its_own(saved):
    base, options = Bundle.load(saved), FitOptions(n_members=4, max_steps=1, learning_rate=1e-12)
    tuned = fit_table(FitInputs.of(X, Y), options, start=Start.alone(base)).bundle.model
    assert len(tuned.members) == 4
    for index, member in enumerate(tuned.members):
        weights = [network.encoder.blocks[1].output.weight.flatten() for network in (member, *base.model.members)]
        likeness = torch.corrcoef(torch.stack(weights))[0, 1:]
        assert likeness.argmax() == index % 2 and likeness.max() > 0.6


@pytest.mark.slow
def test_a_trunk_of_the_papers_kind_learns_under_the_usual_embedding_and_scaling(untrained):
    alone = fit_table(FitInputs.of(X, Y), FitOptions(n_members=1), start=Start.alone(untrained)).bundle
    assert alone.record.recipe["weights"] == {OWN: 1.0} and alone.model.config.width == 32
    assert (alone.processor.embedding, alone.processor.target_scaling) == ("tuned", "standard")
    assert crps(alone) < 2 * 20 * NEW["Living area"].mean() / np.sqrt(np.pi)  # twice that of the true law


@pytest.mark.slow
def test_an_untrained_model_joins_the_teacher_and_does_no_harm(untrained, tmp_path):
    untrained.save(tmp_path / "own")
    own, default = (NiaqueRegressor(source, max_steps=60).fit(X, Y) for source in (tmp_path / "own", "default"))
    assert f"Learners: {CONTEXT}, {MEMBERS}, {OWN}." in str(own.plan_)
    scores = [model.predict_dist(NEW).crps(NEW.price).mean() for model in (own, default)]
    assert scores[0] < 1.02 * scores[1]


def test_an_in_context_model_teaches_beside_the_one_in_the_package(tmp_path):
    own = NiaqueRegressor(untrained_context(tmp_path / "own"), max_steps=0).fit(X[:40], Y[:40])
    assert list(own._record.recipe["weights"]) == [CONTEXT, OWN_CONTEXT]
    assert list(NiaqueRegressor(max_steps=0).fit(X[:40], Y[:40])._record.recipe["weights"]) == [CONTEXT]
