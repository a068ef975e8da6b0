"""Our networks on the benchmark's tables: fine-tuned on each (local), or pretrained on them all (global)."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lprm import NiaqueProcessor, NiaqueRegressor
from lprm.corpus.sharding import write_shards
from lprm.evaluation.metrics import LEVELS
from lprm.hub.folders import Bundle
from lprm.training.pretraining import pretrain
from lprm.training.recipe import load_recipe
from lprm.training.starting import new_model
from tools.lprm101.tasks import Task


@dataclass(frozen=True)
class Pretraining:
    """The recipe `small` with these overrides. Its shards and its run stay in `work`, so it resumes."""

    work: Path
    overrides: Sequence[str] = ()

    def __call__(self, tasks: Sequence[Task], seed: int) -> list[np.ndarray]:
        return [_answer(NiaqueRegressor.from_pretrained(self.model(tasks, seed), task.name), task) for task in tasks]

    def model(self, tasks: Sequence[Task], seed: int) -> Path:
        names = [task.name for task in tasks]
        shards, run = self.work / f"shards-{_key(names)}", self.work / f"run-{_key([*names, *self.overrides])}-{seed}"
        if not (run / "model").exists():
            if not shards.exists():
                write_shards([task.source for task in tasks], shards, workers=1)
            only_at_the_end = "train.eval_every=1000000"
            pretrain(load_recipe("small", [*self.overrides, only_at_the_end, f"train.seed={seed}"]), shards, run)
        return run / "model"


def local(pretrained: str | Path | None, task: Task, seed: int) -> np.ndarray:
    """One member, where the default is four. The validation rows only stop and calibrate it."""
    train, validation, _ = task.splits()
    model = NiaqueRegressor(pretrained, random_state=seed, n_members=1)
    model.fit(train.drop(columns="target"), train.target, X_val=validation, y_val=validation.target)
    return _answer(model, task)


def local_of_shape(work: Path, overrides: Sequence[str], task: Task, seed: int) -> np.ndarray:
    """From scratch with another shape than `small`'s, which fine-tuning takes from an untrained trunk."""
    if not (trunk := work / f"untrained-{_key(overrides)}").exists():
        nothing = NiaqueProcessor()
        Bundle(new_model(load_recipe("small", overrides).model, nothing, seed=2**31), nothing).save(trunk)
    return local(trunk, task, seed)


def _answer(model: NiaqueRegressor, task: Task) -> np.ndarray:
    return model.predict_quantiles(task.splits()[2], LEVELS)


def _key(words: Sequence[str]) -> str:
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:8]
