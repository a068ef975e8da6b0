"""Fine-tuning on one table: an ensemble over folds, calibrated on the rows that its members did not see."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from lprm.corpus.blocks import Rows
from lprm.distributions import calibration
from lprm.distributions.distribution import Distribution
from lprm.evaluation.metrics import Scores, score
from lprm.evaluation.predicting import predict_grid, to_distribution
from lprm.hub.folders import Bundle
from lprm.hub.record import Compute, Record, Results, TableRecord
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.labelled import Labelled
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.schema import Table
from lprm.training import budget, hardware, starting
from lprm.training.engine import seeded
from lprm.training.ensemble import Trained, train_ensemble
from lprm.training.folds import Fold, make_folds
from lprm.training.recipe import load_recipe
from lprm.training.run_folder import versions

TRAINING_SHARE = 0.85  # of a time budget. The rest is for calibration.
CALIBRATION_ROWS = 8_000
Report = Callable[[float, str], None]


@dataclass(frozen=True)
class Options:
    """None leaves a setting to the table's size."""

    seed: int = 0
    head: str = "quantile"
    like: str | None = None
    n_members: int | None = None
    max_steps: int | None = None
    learning_rate: float | None = None
    deadline: float = math.inf  # on the clock of `time.monotonic`
    device: str = "auto"
    calibrate: bool = True


def finetune(base: Bundle | None, data: Labelled, options: Options, report: Report) -> Bundle:
    """A model of this one table, from `base` or from scratch."""
    began, device = time.monotonic(), hardware.pick_device(options.device)
    n_rows = int((~data.is_validation).sum())
    defaults = budget.default_budget(n_rows, len(data.table.columns), options.seed)
    settings = defaults.settings
    settings.steps = options.max_steps or settings.steps
    settings.learning_rate = options.learning_rate or settings.learning_rate
    n_members = max(options.n_members or defaults.n_members, base.model.config.n_members if base else 1)
    folds, rows = make_folds(data, n_members, options.seed), Rows(data.cells, data.targets, data.weights)
    processor = base.processor.with_tables([data.table]) if base else NiaqueProcessor([data.table])
    if base and options.like:
        processor = processor.with_tables([_aligned(base, data, processor, options.like)])

    # A related table's variables usually help, and now and then mislead. Validation chooses.
    likes = [options.like, None] if options.like else [None]
    attempts: list[Trained] = []
    for turn, like in enumerate(likes):
        members = [_member(base, processor, options, index, like, defaults.knot_scale) for index in range(n_members)]
        rate = settings.learning_rate * (budget.LIKE_RATE if like else 1.0)
        deadline = began + (options.deadline - began) * TRAINING_SHARE * (turn + 1) / len(likes)

        def tell(done: float, loss: float, turn: int = turn) -> None:
            report((turn + done) / len(likes), f"validation loss {loss:.4f}")

        own = settings.model_copy(update={"learning_rate": rate})
        attempts.append(train_ensemble(members, processor, rows, folds, own, defaults.noise, device, deadline, tell))
    chosen = min(range(len(likes)), key=lambda turn: attempts[turn].loss)
    model = _joined(attempts[chosen].members, options.seed)
    scores = _calibrate(model, attempts[chosen].members, processor, rows, folds, options.calibrate)

    scored = "validation rows" if data.is_validation.any() else "out-of-fold rows"
    record = Record(
        stage="fine-tuned",
        n_tables=1,
        tables=[TableRecord(name=data.table.name, rows=n_rows)],
        recipe={
            "members": n_members,
            "batch_size": settings.batch_size,
            "learning_rate": settings.learning_rate * (budget.LIKE_RATE if likes[chosen] else 1.0),
            "max_steps": settings.steps,
            "best_step": attempts[chosen].best_step,
            "kept_related_variables": likes[chosen] is not None,
            "calibrated": options.calibrate,
            "seed": options.seed,
        },
        compute=Compute(
            device=hardware.device_name(device),
            threads=torch.get_num_threads(),
            precision=hardware.pick_precision("auto", device),
            seconds=time.monotonic() - began,
            rows_seen=sum(attempt.steps_taken for attempt in attempts) * settings.batch_size * n_members,
        ),
        results=Results.of(
            {data.table.name: scores}, f"{scored}, which also stopped and calibrated it", "the target's own"
        ),
        versions=versions(),
    )
    return Bundle(model.cpu().eval(), processor, record)


def _member(
    base: Bundle | None, processor: NiaqueProcessor, options: Options, index: int, like: str | None, knot_scale: float
) -> NiaqueModel:
    seed = options.seed + index
    if base is None:
        changes = {"head": options.head, "n_members": 1, "knot_scale": knot_scale}
        return starting.new_model(load_recipe("small").model.model_copy(update=changes), processor, seed)
    member = index % base.model.config.n_members
    if like:
        return starting.carry_over(base.model, base.processor, processor, seed, [member], like)
    return starting.warm_start(base.model, member, processor, seed, knot_scale)


def _aligned(base: Bundle, data: Labelled, processor: NiaqueProcessor, like: str) -> Table:
    """Standardise the target so that the related table's answers for these rows already have its mean and spread."""
    table, target = data.table, data.table.target
    rows = np.flatnonzero(~data.is_validation)
    rows = rows[:: max(1, len(rows) // 2000)]
    model = starting.carry_over(base.model, base.processor, processor, 0, like=like)
    grid = predict_grid(model, processor, table.name, data.cells[rows])
    answers = Distribution(grid.numpy()).quantiles((np.arange(20) + 0.5) / 20)  # (rows, levels)
    targets = data.targets[rows]
    # Mean absolute deviations, because a few rows can have a wild variance.
    scale = np.abs(targets - targets.mean()).mean() / np.abs(answers - answers.mean()).mean()
    scale = float(np.clip(scale, target.scale / 10, target.scale * 10))
    center = float(targets.mean() - scale * answers.mean())
    return table.model_copy(update={"target": target.model_copy(update={"center": center, "scale": scale})})


def _joined(members: Sequence[NiaqueModel], seed: int) -> NiaqueModel:
    config = copy.deepcopy(members[0].config)
    config.n_members = len(members)
    with seeded(seed):
        model = NiaqueModel(config)
    for network, member in zip(model.members, members, strict=True):
        network.load_state_dict(member.members[0].state_dict())
    return model.to(members[0].device)


def _calibrate(
    model: NiaqueModel,
    members: Sequence[NiaqueModel],
    processor: NiaqueProcessor,
    rows: Rows,
    folds: Sequence[Fold],
    calibrate: bool,
) -> Scores:
    """Calibrate `model` in place, and score it, on the given validation rows or out of fold."""
    name = processor.table().name
    shared = all(fold.validation is folds[0].validation for fold in folds)
    judges = [(model, folds[0])] if shared else list(zip(members, folds, strict=True))
    chosen = [fold.validation[: CALIBRATION_ROWS // len(judges)] for _, fold in judges]
    grids = [
        predict_grid(judge, processor, name, rows.cells[own]) for (judge, _), own in zip(judges, chosen, strict=True)
    ]
    grid, targets = torch.cat(grids), rows.targets[np.concatenate(chosen)]
    if calibrate:
        tokenizer = processor.tokenizer(name)
        fitted = calibration.fit(grid, torch.from_numpy((targets - tokenizer.center) / tokenizer.scale))
        model.calibration[0] = fitted
        grid = calibration.apply(grid, fitted[None])
    return score(to_distribution(grid, processor, name), targets)
