"""Fine-tuning on one table: an ensemble over folds, calibrated on the rows that its members did not see."""

import copy
import math
import time
from collections.abc import Sequence

import numpy as np
import torch

from lprm.corpus.blocks import Rows
from lprm.distributions.distribution import Distribution
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.resolution import is_discrete
from lprm.errors import LprmError
from lprm.evaluation import importance
from lprm.finetuning.blending import Blend, best_blend, blends
from lprm.finetuning.candidates import Attempt, Job, Options, Report, best_attempt
from lprm.finetuning.defaults import default_budget
from lprm.finetuning.ensemble import Trained
from lprm.finetuning.folds import make_folds
from lprm.finetuning.validation import Judging
from lprm.hub.folders import Bundle
from lprm.hub.record import Compute, Record, Results, TableRecord, versions
from lprm.inference import devices
from lprm.inference.predictor import predict_line
from lprm.models.heads import HEADS
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.dataset import Labelled
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.schema import Table
from lprm.training import calibration, initialization, reader_fit
from lprm.training.engine import seeded


def finetune(base: Bundle | None, data: Labelled, options: Options, report: Report) -> Bundle:
    """A model of this one table, from `base` or from scratch."""
    began, device = time.monotonic(), devices.pick_device(options.device)
    n_rows = int((~data.is_validation).sum())
    defaults = default_budget(n_rows, len(data.table.columns), options.seed)
    settings = defaults.settings
    settings.steps = settings.steps if options.max_steps is None else options.max_steps
    settings.learning_rate = options.learning_rate or settings.learning_rate
    n_members = max(options.n_members or defaults.n_members, base.model.config.n_members if base else 1)
    folds, rows = make_folds(data, n_members, options.seed), Rows(data.cells, data.targets, data.weights)
    processor = base.processor.with_tables([data.table]) if base else NiaqueProcessor([data.table])
    if base and options.like:
        processor = processor.with_tables([_aligned(base, data, processor, options.like)])
    training, judging = rows.take(np.flatnonzero(~data.is_validation)), Judging(processor, rows, folds)
    if HEADS[options.head].likelihood and is_discrete(training.targets):
        calibration.warn_of_discrete(options.head, [data.table.name])

    job = Job(base, processor, rows, training, folds, defaults, options, device, began)
    best, blend, line = _choose(job, judging, report)
    members = best.trained.members[: blend.trained] + [_read(job, training, index) for index in range(blend.read)]
    model = _joined(members, options.seed).to(device)
    scores = judging.calibrate(model, line) if options.calibrate else judging.score(line)

    scored = "validation rows" if data.is_validation.any() else "out-of-fold rows"
    record = Record(
        stage="fine-tuned",
        n_tables=1,
        tables=[TableRecord(name=data.table.name, rows=n_rows)],
        recipe={
            "members": len(members),
            "members_read": blend.read,
            "batch_size": settings.batch_size,
            "learning_rate": best.rate,
            "max_steps": settings.steps,
            "best_step": best.trained.best_step,
            "kept_related_variables": best.like is not None,
            "calibrated": options.calibrate,
            "seed": options.seed,
        },
        compute=Compute(
            device=devices.device_name(device),
            threads=torch.get_num_threads(),
            precision=devices.pick_precision("auto", device),
            seconds=time.monotonic() - began,
            rows_seen=best.all_steps * settings.batch_size * n_members,
        ),
        results=Results.of(
            {data.table.name: scores}, f"{scored}, which also stopped and calibrated it", "the target's own"
        ),
        importance=_importance(model, processor, data, options.seed, blend),
        versions=versions(),
    )
    return Bundle(model.cpu().eval(), processor, record)


def _choose(job: Job, judging: Judging, report: Report) -> tuple[Attempt, Blend, QuantileFunction]:
    """The trained members, how many to keep and how many to read, and that ensemble's answers for unseen rows."""
    options, n_members, read = job.options, len(job.folds), None
    obstacle = reader_fit.obstacle(
        job.base.model if job.base else None, job.processor.table(), job.training, options.head
    )
    if not obstacle:
        read = judging.answers([_read(job, job.rows.take(fold.train), i) for i, fold in enumerate(judging.folds)])
    if options.max_steps == 0:
        if read is None:
            raise LprmError(f"max_steps=0 (--max-steps 0) needs {obstacle}. Leave it out, and the model will train.")
        return Attempt(Trained([], math.nan, 0, 0), 0.0, None, 0), Blend(0, n_members), read
    best = best_attempt(job, report)
    members = best.trained.members
    trained = judging.answers([_joined(members, options.seed)] if len(judging.folds) == 1 else members)
    if read is None or not read.y.isfinite().all():
        return best, Blend(n_members, 0), trained
    blend = best_blend(blends(n_members, exactly=options.n_members is not None), trained, read, judging.labels)
    return best, blend, blend.of(trained, read)


def _read(job: Job, rows: Rows, index: int) -> NiaqueModel:
    assert job.base
    return reader_fit.read(
        job.base.model, job.processor, rows, job.options.seed + index, knot_scale=job.budget.knot_scale
    )


def _aligned(base: Bundle, data: Labelled, processor: NiaqueProcessor, like: str) -> Table:
    """Standardise the target so that the related table's answers for these rows already have its mean and spread."""
    table, target = data.table, data.table.target
    rows = np.flatnonzero(~data.is_validation)
    rows = rows[:: max(1, len(rows) // 2000)]
    model = initialization.carry_over(base.model, base.processor, processor, 0, like=like)
    line = predict_line(model, processor, table.name, data.cells[rows])
    answers = Distribution.of(line).quantiles((np.arange(20) + 0.5) / 20)  # (rows, levels)
    targets = data.targets[rows]
    # Mean absolute deviations, because a few rows can have a wild variance.
    scale = np.abs(targets - targets.mean()).mean() / np.abs(answers - answers.mean()).mean()
    scale = float(np.clip(scale, target.scale / 10, target.scale * 10))
    center = float(targets.mean() - scale * answers.mean())
    return table.model_copy(update={"target": target.model_copy(update={"center": center, "scale": scale})})


def _importance(
    model: NiaqueModel, processor: NiaqueProcessor, data: Labelled, seed: int, blend: Blend
) -> dict[str, float] | None:
    """Now, because pooling needs rows and the model will keep none. Validation rows come first."""
    if len(data.cells) < importance.LEAST_ROWS and not blend.read:  # a member that was read is poor at one-cell rows
        return None
    rows = (np.random.default_rng(seed).random(len(data.cells)) - data.is_validation).argsort()
    cells = data.cells[rows[: importance.rows_wanted(data.table)]]
    return importance.weights(data.table, importance.by_pooling(model, processor, data.table.name, cells))


def _joined(members: Sequence[NiaqueModel], seed: int) -> NiaqueModel:
    config = copy.deepcopy(members[0].config)
    config.n_members = len(members)
    with seeded(seed):
        model = NiaqueModel(config)
    for network, member in zip(model.members, members, strict=True):
        network.load_state_dict(member.members[0].state_dict())
    model.resolution = members[0].resolution
    return model.to(members[0].device)
