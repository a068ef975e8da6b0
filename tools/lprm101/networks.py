"""Our networks on the benchmark's tables: fine-tuned on each (local), or pretrained on them all (global)."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lprm import NiaqueProcessor
from lprm.answers.predictor import Predictor
from lprm.corpus.shards.writer import write_shards
from lprm.evaluation.metrics import LEVELS
from lprm.hub.folders import Bundle
from lprm.pretraining.recipe import load_recipe
from lprm.pretraining.trainer import pretrain
from lprm.tables.splits import TEST
from lprm.training.niaque.initialization import new_model
from tools.lprm101.tasks import Task
from tools.short_fit import short_fit


class StepTimes:
    """The CPU seconds of each step of a pretraining run, kept in a file so that they outlast the process."""

    def __init__(self, path: Path) -> None:
        self.path, self.since = path, time.process_time()

    def record(self, step: int | str) -> None:
        now = time.process_time()
        with self.path.open("a") as file:
            file.write(f"{step} {now - self.since}\n")
        self.since = now

    def total(self) -> float:
        """A step that a resumed run took again counts once."""
        by_step = dict(line.split() for line in self.path.read_text().splitlines())
        return sum(map(float, by_step.values()))


@dataclass(frozen=True)
class Pretraining:
    """A recipe with these overrides. Its shards and its run stay in `work`, so it resumes."""

    work: Path
    overrides: Sequence[str] = ()
    recipe: str = "small"

    def train(self, tasks: Sequence[Task], seed: int) -> float:
        """Finish the run if it is not finished. Returns the CPU seconds of the whole run, without sharding."""
        run = self._run_folder(tasks, seed)
        shards = self.work / f"shards-{_key([task.name for task in tasks])}"
        if not shards.exists():
            write_shards([task.source for task in tasks], shards, workers=1)
        times = StepTimes(run.with_name(f"{run.name}.seconds"))
        if not (run / "model").exists():
            validate_only_at_the_end = "train.eval_every=1000000"
            recipe = load_recipe(self.recipe, [*self.overrides, validate_only_at_the_end, f"train.seed={seed}"])
            recipe.data.include_held_out = True  # `tasks` are the tables to train on, whatever their role
            pretrain(recipe, shards, run, watcher=lambda step, latest: times.record(step.number))
            times.record("saving")
        return times.total()

    def model(self, tasks: Sequence[Task], seed: int) -> Path:
        """The folder of the finished model, which is trained first if need be."""
        self.train(tasks, seed)
        return self._run_folder(tasks, seed) / "model"

    def predict(self, tasks: Sequence[Task], seed: int) -> list[np.ndarray]:
        bundle = Bundle.load(self.model(tasks, seed))
        return [
            Predictor(bundle.model, bundle.processor, task.name).predict(task.splits()[TEST]).quantiles(LEVELS)
            for task in tasks
        ]

    def _run_folder(self, tasks: Sequence[Task], seed: int) -> Path:
        return self.work / f"{self.recipe}-{_key([*(task.name for task in tasks), *self.overrides])}-{seed}"


@dataclass(frozen=True)
class Ensemble:
    """Runs that differ only in their seeds, with their quantiles averaged. The seed of the ensemble is not used."""

    pretraining: Pretraining
    seeds: Sequence[int]

    def train(self, tasks: Sequence[Task], seed: int) -> float:
        return sum(self.pretraining.train(tasks, member) for member in self.seeds)

    def predict(self, tasks: Sequence[Task], seed: int) -> list[np.ndarray]:
        members = [self.pretraining.predict(tasks, member) for member in self.seeds]
        return [np.mean(quantiles, axis=0) for quantiles in zip(*members, strict=True)]


def local(pretrained: str | Path | None, task: Task, seed: int) -> np.ndarray:
    train, validation, test = task.splits()
    return short_fit(pretrained, train, validation, seed).predict_quantiles(test, LEVELS)


def local_of_shape(work: Path, overrides: Sequence[str], task: Task, seed: int) -> np.ndarray:
    """Fit from scratch with another shape than `small`'s. The estimator takes the shape from an untrained model."""
    if not (untrained := work / f"untrained-{_key(overrides)}").exists():
        no_tables = NiaqueProcessor()
        Bundle(new_model(load_recipe("small", overrides).model, no_tables, seed=2**31), no_tables).save(untrained)
    return local(untrained, task, seed)


def _key(words: Sequence[str]) -> str:
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:8]
