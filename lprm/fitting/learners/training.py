"""Training the members of an ensemble side by side, until their validation loss stops falling."""

import copy
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch

from lprm import devices
from lprm.answers.predictor import batches
from lprm.corpus.blocks import Blocks
from lprm.corpus.sampling.augmentation import Noise
from lprm.corpus.sampling.order import Order
from lprm.corpus.sampling.stream import Stream
from lprm.fitting.clock import Clock
from lprm.fitting.folds import distinct_validation_folds
from lprm.fitting.hyperparameters import Hyperparameters, Stopping
from lprm.fitting.task import Task
from lprm.models.modeling_niaque import NiaqueModel
from lprm.training.engine import single_process
from lprm.training.loop import train
from lprm.training.niaque.objective import NiaqueObjective
from lprm.training.objective import Tensors
from lprm.training.recipe import TrainSettings

PATIENCE = 6  # validations without a fall of the loss, before training may stop
STOPPING_ROWS = 2_000  # the most validation rows, over all folds, that decide when to stop
AVERAGING = 8  # the running average of the weights mostly reflects the last 1 / AVERAGING of the steps so far


@dataclass
class TrainedEnsemble:
    members: list[NiaqueModel]  # one for each fold, as they were at `best_step`
    loss: float  # on the validation rows, at `best_step`
    best_step: int
    steps_taken: int


@dataclass
class Plateau:
    """How long the validation loss has gone without a fall that counts."""

    stopping: Stopping
    loss: float  # after the last such fall
    step: int = 0
    checks_since: int = 0

    def check_interval(self, step: int, n_steps: int) -> int:
        """Steps between validations. Small tables are at their best after a few steps, so early ones are closer."""
        return min(max(3, step // 3), math.ceil(n_steps / self.stopping.n_checks))

    def note(self, step: int, loss: float) -> None:
        self.checks_since += 1
        if loss < self.loss - self.stopping.least_gain * abs(self.loss):
            self.loss, self.step, self.checks_since = loss, step, 0

    def ends_training(self, step: int, n_steps: int) -> bool:
        return self.checks_since >= PATIENCE and step >= max(n_steps / 4, self.stopping.overrun * self.step)


def train_ensemble(
    members: Sequence[NiaqueModel], task: Task, chosen: Hyperparameters, settings: TrainSettings, clock: Clock
) -> TrainedEnsemble:
    """Train each member on its fold.

    All members stop at the same step, chosen on all their validation rows, because one fold of a small table is too
    noisy. What is validated and kept is a running average of the weights, which at any step is as steady as the
    weights at the end of a schedule are. To meet the deadline, `settings.steps` is lowered in place.
    """
    validation_sets = _validation_sets(task)
    averages = [copy.deepcopy(member).to(task.device).requires_grad_(False) for member in members]
    best = TrainedEnsemble(copy.deepcopy(averages), _validation_loss(averages, validation_sets), 0, 0)

    with ExitStack() as stack:
        precision, loops = devices.pick_precision("auto", task.device), []
        for index, member in enumerate(members):
            engine = stack.enter_context(single_process(NiaqueObjective(member), settings, task.device, precision))
            loops.append(train(engine, _stream(task, settings, chosen.noise, index)))
        parallel_map = stack.enter_context(devices.sharing_cores(len(loops), task.device))
        average_weights, weights, best_weights = _weights(averages), _weights(members), _weights(best.members)

        planned_steps, first_step_ended, last_check = settings.steps, 0.0, 0
        plateau = Plateau(chosen.stopping, best.loss)
        for step in range(1, planned_steps + 1):
            results = list(parallel_map(next, loops))
            torch._foreach_lerp_(average_weights, weights, AVERAGING / (step + AVERAGING - 1))

            if step == 1:  # it also loaded the rows, so its time says little about the other steps
                first_step_ended = time.monotonic()
            else:
                settings.steps = int(min(planned_steps, step + clock.steps_left(step - 1, first_step_ended)))
            is_last = step >= settings.steps or time.monotonic() >= clock.deadline

            if is_last or step - last_check >= plateau.check_interval(step, settings.steps):
                last_check = step
                for result in results:
                    result.new_losses()  # raises if a training loss was not finite
                if (loss := _validation_loss(averages, validation_sets)) < best.loss:
                    torch._foreach_copy_(best_weights, average_weights)
                    best.loss, best.best_step = loss, step
                plateau.note(step, loss)
                clock.progress(step / settings.steps, f"validation loss {best.loss:.4f}")
            best.steps_taken = step
            if is_last or plateau.ends_training(step, settings.steps):
                break
    return best


def _stream(task: Task, settings: TrainSettings, noise: Noise, member: int) -> Stream:
    """The training batches of one member."""
    rows = task.folds[member].train
    blocks = Blocks.in_memory(task.processor.table(), task.rows, rows)
    order = Order(blocks, np.array([len(rows)]), settings.seed + member)
    return Stream(order, task.processor, settings.batch_size, noise)


def _weights(models: Sequence[NiaqueModel]) -> list[torch.Tensor]:
    """Views of all their parameters, which follow the optimizer's steps."""
    return [parameter.detach() for model in models for parameter in model.parameters()]


def _validation_sets(task: Task) -> list[list[Tensors]]:
    """The batches of validation rows: one list for each fold, or a single list if the folds share their rows."""
    tokenizer = task.tokenizer
    folds = distinct_validation_folds(task.folds)
    most_rows = STOPPING_ROWS // sum(len(fold.validation) > 0 for fold in folds)
    sets = []
    for fold in folds:
        rows = task.rows.take(fold.validation[:most_rows])
        indices = [batch for batch in batches(rows.cells, task.device) if len(batch)]
        sets.append([tokenizer(*rows.take(batch)).tensors(task.device, labels=True) for batch in indices])
    return sets


@torch.no_grad()
def _validation_loss(members: Sequence[NiaqueModel], validation_sets: Sequence[Sequence[Tensors]]) -> float:
    """The loss of the whole ensemble, if there is one set of rows. Otherwise that of each member on its own set."""
    groups = [members] if len(validation_sets) == 1 else [[member] for member in members]
    head_type, total, total_weight = members[0].head_type, torch.zeros(()), 0.0
    for models, validation_set in zip(groups, validation_sets, strict=True):
        heads = [model.members[0].head for model in models]
        for inputs in validation_set:
            features = [model.embed(**inputs) for model in models]
            terms = head_type.validation_terms(
                heads, features, inputs["labels"], models[0].resolution_of(inputs["table_ids"])
            )
            total = total + (inputs["weights"].to(terms) @ terms).cpu()
            total_weight += float(inputs["weights"].sum())
    return head_type.validation_loss(total / total_weight)
