"""The toy learner and the toy answer step in CONTRIBUTING.md work as they stand there."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lprm import LprmError, NiaqueModel, NiaqueProcessor, NiaqueRegressor
from lprm.answers.steps import STEPS
from lprm.fitting.learners import LEARNERS

BLOCKS = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text("utf-8"), re.S)


@pytest.fixture
def toy():
    """Runs the block of code that defines a class, and afterwards undoes its registration."""
    steps, learners = list(STEPS), dict(LEARNERS)
    yield lambda name: exec(next(block for block in BLOCKS if f"class {name}(" in block), {})
    STEPS[:] = steps
    LEARNERS.clear()
    LEARNERS.update(learners)


def table(n_rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(-1, 1, (n_rows, 2)), columns=["a", "b"])
    return X, 3 * X.a - X.b + 0.3 * random.normal(size=n_rows)


@pytest.mark.slow
def test_a_learner_gets_the_weight_that_it_earns(toy, monkeypatch):
    toy("Line")
    monkeypatch.delitem(LEARNERS, "in-context model")  # which would know a line as well
    (X, y), (new, new_y) = table(200, 0), table(300, 1)
    model = NiaqueRegressor(max_steps=80, learning_rate=0.02).fit(X, y)
    assert model._record.recipe["weights"]["line"] > 0 and "line" in str(model.plan_) and model.score(new, new_y) > 0.9


@pytest.mark.slow
def test_a_weak_learner_does_no_harm(toy):
    X = table(200, 0)[0]
    y = np.sin(4 * X.a) * X.b
    without = NiaqueRegressor(max_steps=3).fit(X, y)
    toy("Line")
    model = NiaqueRegressor(max_steps=3).fit(X, y)
    assert model._record.recipe["weights"]["line"] == 0
    np.testing.assert_array_equal(model.predict(X), without.predict(X))


@pytest.mark.slow
@pytest.mark.export
def test_a_step_is_fitted_saved_and_exported(toy, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = table(200, 0)
    plain = NiaqueRegressor(None, n_members=1, max_steps=10).fit(X, y)
    toy("Shift")
    model = NiaqueRegressor(None, n_members=1, max_steps=10).fit(X, y)
    shift = model.processor_.table().steps["shift"]["by"] * model.processor_.table().target.scale
    assert abs(shift) > 1e-3 and "shift" in str(model.plan_)
    np.testing.assert_allclose(model.predict(X), plain.predict(X) + shift, atol=1e-9)

    model.save_pretrained(folder := tmp_path / "model")
    NiaqueRegressor.from_pretrained(folder).export(file := tmp_path / "model.onnx")
    _, exported = onnxruntime.InferenceSession(file).run(None, {name: X[name].to_numpy() for name in X})
    processor, network = NiaqueProcessor.from_pretrained(folder), NiaqueModel.from_pretrained(folder)
    restored = processor.restore(network(**processor(X), quantiles=[0.05, 0.5, 0.95]).quantiles)
    for quantiles in (exported, restored):
        np.testing.assert_allclose(quantiles, model.predict_quantiles(X), atol=1e-4)
    assert len(network.embed(**processor(X))) == len(X)

    STEPS[:] = [step for step in STEPS if step.name != "shift"]
    with pytest.raises(LprmError, match=r"needs the answer step .?shift"):
        model.predict(X)
