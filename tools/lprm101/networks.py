"""Our networks on the benchmark's tables: fine-tuned on each (local), or pretrained on them all (global)."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lprm import NiaqueProcessor, NiaqueRegressor
from lprm.corpus.shards.writer import write_shards
from lprm.evaluation.metrics import LEVELS
from lprm.finetuning.defaults import default_hyperparameters
from lprm.hub.folders import Bundle
from lprm.inference.predictor import Predictor
from lprm.pretraining.trainer import pretrain
from lprm.tables.cells.matrix import Notes, read_cells
from lprm.training.initialization import new_model
from lprm.training.recipe import load_recipe
from tools.lprm101.tasks import Task

MOST_LOCAL_STEPS = 300  # of one member. The defaults take up to ten times as long.


@dataclass(frozen=True)
class Pretraining:
    """A recipe with these overrides. Its shards and its run stay in `work`, so it resumes."""

    work: Path
    overrides: Sequence[str] = ()
    recipe: str = "small"

    def __call__(self, tasks: Sequence[Task], seed: int) -> list[np.ndarray]:
        bundle = Bundle.load(self.model(tasks, seed))
        return [quantiles_of(bundle, task, cells_of(bundle, task, 2)) for task in tasks]

    def ensemble(self, seeds: Sequence[int], tasks: Sequence[Task], seed: int) -> list[np.ndarray]:
        """The mean of several runs' quantiles."""
        return [np.mean(answers, axis=0) for answers in zip(*(self(tasks, own) for own in seeds), strict=True)]

    def model(self, tasks: Sequence[Task], seed: int) -> Path:
        names = [task.name for task in tasks]
        shards = self.work / f"shards-{_key(names)}"
        run = self.work / f"{self.recipe}-{_key([*names, *self.overrides])}-{seed}"
        if not (run / "model").exists():
            if not shards.exists():
                write_shards([task.source for task in tasks], shards, workers=1)
            only_at_the_end = "train.eval_every=1000000"
            pretrain(load_recipe(self.recipe, [*self.overrides, only_at_the_end, f"train.seed={seed}"]), shards, run)
        return run / "model"


def local(pretrained: str | Path | None, task: Task, seed: int) -> np.ndarray:
    """The validation rows only stop and calibrate it."""
    train, validation, test = task.splits()
    steps = min(default_hyperparameters(len(train), train.shape[1] - 1, seed).settings.steps, MOST_LOCAL_STEPS)
    model = NiaqueRegressor(pretrained, random_state=seed, n_members=1, max_steps=steps)
    model.fit(train.drop(columns="target"), train.target, X_val=validation, y_val=validation.target)
    return model.predict_quantiles(test, LEVELS)


def local_of_shape(work: Path, overrides: Sequence[str], task: Task, seed: int) -> np.ndarray:
    """From scratch with another shape than `small`'s, which fine-tuning takes from an untrained trunk."""
    if not (trunk := work / f"untrained-{_key(overrides)}").exists():
        nothing = NiaqueProcessor()
        Bundle(new_model(load_recipe("small", overrides).model, nothing, seed=2**31), nothing).save(trunk)
    return local(trunk, task, seed)


def cells_of(bundle: Bundle, task: Task, split: int) -> np.ndarray:
    return read_cells(task.splits()[split], bundle.processor.tables[task.name], Notes())


def quantiles_of(bundle: Bundle, task: Task, cells: np.ndarray) -> np.ndarray:
    return Predictor(bundle.model, bundle.processor, task.name).predict(cells).quantiles(LEVELS)


def _key(words: Sequence[str]) -> str:
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:8]
