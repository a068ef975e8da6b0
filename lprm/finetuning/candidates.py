"""Training the members of a fine-tuned ensemble, from each start that is worth a try."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from lprm.corpus.blocks import Rows
from lprm.finetuning.defaults import LIKE_RATE, Budget
from lprm.finetuning.ensemble import Trained, train_ensemble
from lprm.finetuning.folds import Fold
from lprm.hub.folders import Bundle
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.processor import NiaqueProcessor
from lprm.training import calibration, initialization
from lprm.training.recipe import load_recipe

TRAINING_SHARE = 0.85  # of a time budget. The rest is for calibration.
Report = Callable[[float, str], None]


@dataclass(frozen=True)
class Options:
    """None leaves a setting to the table's size."""

    seed: int = 0
    head: str = "quantile"
    head_sizes: dict[str, int] = field(default_factory=dict)  # keys of the config
    like: str | None = None
    n_members: int | None = None
    max_steps: int | None = None
    learning_rate: float | None = None
    deadline: float = math.inf  # on the clock of `time.monotonic`
    device: str = "auto"
    calibrate: bool = True


class Attempt(NamedTuple):
    trained: Trained
    rate: float
    like: str | None
    all_steps: int  # with those of an attempt that lost


@dataclass(frozen=True)
class Job:
    base: Bundle | None
    processor: NiaqueProcessor
    rows: Rows
    training: Rows  # those that the user did not set aside
    folds: Sequence[Fold]
    budget: Budget
    options: Options
    device: torch.device
    began: float


def best_attempt(job: Job, report: Report) -> Attempt:
    """A related table's variables usually help, and now and then mislead. Validation chooses."""
    base, processor, options, settings = job.base, job.processor, job.options, job.budget.settings
    likes, attempts = [options.like, None] if options.like else [None], list[Attempt]()
    for turn, like in enumerate(likes):
        members = _members(job, like)
        for member in members:
            calibration.set_resolution(member, processor, processor.table().name, job.training.targets)
        adapting = like and base and base.model.has_head_of(members[0].config)  # a new head must learn from nothing
        own = settings.model_copy(update={"learning_rate": settings.learning_rate * (LIKE_RATE if adapting else 1.0)})
        if not like and options.head == "quantile" and options.learning_rate is None:
            own = job.budget.boosted()
        deadline = job.began + (options.deadline - job.began) * TRAINING_SHARE * (turn + 1) / len(likes)

        def tell(done: float, loss: float, turn: int = turn) -> None:
            report((turn + done) / len(likes), f"validation loss {loss:.4f}")

        trained = train_ensemble(
            members, processor, job.rows, job.folds, own, job.budget.noise, job.device, deadline, tell
        )
        attempts.append(Attempt(trained, own.learning_rate, like, trained.steps_taken))
    best = min(attempts, key=lambda attempt: attempt.trained.loss)
    return best._replace(all_steps=sum(attempt.all_steps for attempt in attempts))


def _members(job: Job, like: str | None) -> list[NiaqueModel]:
    base, processor, options, knot_scale = job.base, job.processor, job.options, job.budget.knot_scale
    seeds, head = range(options.seed, options.seed + len(job.folds)), {"head": options.head, **options.head_sizes}
    if base is None or base.model.reader:  # a reader's trunk learns from noise no better than fresh weights do
        shape = initialization.shape_of(base.model) if base else load_recipe("small").model
        shape = shape.model_copy(update=head | {"n_members": 1, "knot_scale": knot_scale, "reader_width": 0})
        return [initialization.new_model(shape, processor, seed) for seed in seeds]
    sources = [(index % base.model.config.n_members, seed) for index, seed in enumerate(seeds)]
    if like:
        return [
            initialization.carry_over(base.model, base.processor, processor, s, [m], like, **head) for m, s in sources
        ]
    return [initialization.warm_start(base.model, m, processor, s, knot_scale=knot_scale, **head) for m, s in sources]
