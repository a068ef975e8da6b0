"""Training the members of an ensemble side by side, until their validation loss stops falling."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch

from lprm.corpus.blocks import Blocks, Rows
from lprm.corpus.sampling.augmentation import Noise
from lprm.corpus.sampling.order import Order
from lprm.corpus.sampling.stream import Stream
from lprm.finetuning.folds import Fold, share_validation
from lprm.inference import devices
from lprm.inference.predictor import batches
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.processor import NiaqueProcessor
from lprm.training.engine import Tensors, single_process
from lprm.training.loop import train
from lprm.training.recipe import TrainSettings

CHECKS = 25  # validations in a full run
PATIENCE = 6  # checks without a new best
STOPPING_ROWS = 2_000  # of all folds together
AVERAGING = 8  # the running average of the weights remembers about the last 1 / this of the steps


@dataclass
class Trained:
    members: list[NiaqueModel]  # one for each fold, as they were at the best check
    loss: float
    best_step: int
    steps_taken: int


def train_ensemble(
    members: Sequence[NiaqueModel],
    processor: NiaqueProcessor,
    rows: Rows,
    folds: Sequence[Fold],
    settings: TrainSettings,
    noise: Noise,
    device: torch.device,
    deadline: float,
    report: Callable[[float, float], None],
) -> Trained:
    """All members stop at one step, chosen on all their validation rows: one fold of a small table is too noisy."""
    table = processor.table()
    tokenizer, precision = processor.tokenizer(table.name), devices.pick_precision("auto", device)
    judging = folds[:1] if share_validation(folds) else folds
    most = STOPPING_ROWS // sum(len(fold.validation) > 0 for fold in judging)
    checks = [
        [
            tokenizer(*part.take(batch)).tensors(device, labels=True)
            for batch in batches(part.cells, device)
            if len(batch)
        ]
        for part in (rows.take(fold.validation[:most]) for fold in judging)
    ]
    # What is judged and kept is a running average, which is as steady at any step as the end of a schedule is.
    averages = [copy.deepcopy(member).to(device).requires_grad_(False) for member in members]
    best = Trained(copy.deepcopy(averages), _loss(averages, checks), 0, 0)

    with ExitStack() as stack:
        runs = []
        for index, (member, fold) in enumerate(zip(members, folds, strict=True)):
            blocks = Blocks.in_memory(table, rows, fold.train)
            order = Order(blocks, np.array([len(fold.train)]), settings.seed + index)
            engine = stack.enter_context(single_process(member, settings, device, precision))
            runs.append(train(engine, Stream(order, processor, settings.batch_size, noise)))
        began, most_steps, last_check, waited = 0.0, settings.steps, 0, 0
        at_once = stack.enter_context(devices.sharing_cores(len(runs), device))
        for step in range(1, most_steps + 1):
            taken = list(at_once(next, runs))
            for average, member in zip(averages, members, strict=True):
                weights = [parameter.detach() for parameter in member.parameters()]
                torch._foreach_lerp_(list(average.parameters()), weights, AVERAGING / (step + AVERAGING - 1))
            now = time.monotonic()
            if step == 1:  # which also loaded the rows, so it says little about the others
                began = now
            elif math.isfinite(deadline) and now > began:  # fit the schedule to the time that is left
                settings.steps = min(most_steps, step + max(0, int((deadline - now) * (step - 1) / (now - began))))
            last = step >= settings.steps or now >= deadline
            # Small tables are at their best after a few steps, so the early checks come closer together.
            if last or step - last_check >= min(max(3, step // 3), math.ceil(settings.steps / CHECKS)):
                last_check, waited = step, waited + 1
                for own in taken:
                    own.new_losses()  # which refuses any that is not finite
                if (loss := _loss(averages, checks)) < best.loss:
                    best, waited = Trained(copy.deepcopy(averages), loss, step, step), 0
                report(step / settings.steps, best.loss)
            best.steps_taken = step
            if last or (waited >= PATIENCE and step >= max(settings.steps / 4, 2 * best.best_step)):
                break
    return best


@torch.no_grad()
def _loss(members: Sequence[NiaqueModel], checks: Sequence[Sequence[Tensors]]) -> float:
    """Of the ensemble, if there is one set of rows to check on. Otherwise of each member on its own rows."""
    head_type, total, weight = members[0].head_type, torch.zeros(()), 0.0
    for models, own in zip([members] if len(checks) == 1 else [[member] for member in members], checks, strict=True):
        for inputs in own:
            heads, features = [model.members[0].head for model in models], [model.embed(**inputs) for model in models]
            terms = head_type.judge(heads, features, inputs["labels"], models[0].resolution_of(inputs["table_ids"]))
            total = total + (inputs["weights"].to(terms) @ terms).cpu()
            weight += float(inputs["weights"].sum())
    return head_type.verdict(total / weight)
