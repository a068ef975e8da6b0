"""Fine-tuning on one table: an ensemble over folds, calibrated on the rows that its members did not see."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from lprm.corpus.blocks import Rows
from lprm.distributions.distribution import Distribution
from lprm.distributions.line import Line
from lprm.distributions.resolution import is_discrete
from lprm.evaluation import importance
from lprm.evaluation.metrics import Scores, score
from lprm.evaluation.predicting import predict_line, to_distribution
from lprm.hub.folders import Bundle
from lprm.hub.record import Compute, Record, Results, TableRecord
from lprm.models.heads import HEADS
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.labelled import Labelled
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.schema import Table
from lprm.training import budget, calibrating, hardware, starting
from lprm.training.engine import seeded
from lprm.training.ensemble import Trained, train_ensemble
from lprm.training.folds import Fold, make_folds, share_validation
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
    head_sizes: dict[str, int] = field(default_factory=dict)  # keys of the config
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

    targets = data.targets[~data.is_validation]
    if HEADS[options.head].likelihood and is_discrete(targets):
        calibrating.warn_of_discrete(options.head, [data.table.name])

    # A related table's variables usually help, and now and then mislead. Validation chooses.
    likes = [options.like, None] if options.like else [None]
    attempts, rates = list[Trained](), []
    for turn, like in enumerate(likes):
        members = _members(base, processor, options, n_members, like, defaults.knot_scale)
        for member in members:
            calibrating.set_resolution(member, processor, data.table.name, targets)
        adapting = like and base and base.model.has_head_of(members[0].config)  # a new head must learn from nothing
        rates.append(settings.learning_rate * (budget.LIKE_RATE if adapting else 1.0))
        deadline = began + (options.deadline - began) * TRAINING_SHARE * (turn + 1) / len(likes)

        def tell(done: float, loss: float, turn: int = turn) -> None:
            report((turn + done) / len(likes), f"validation loss {loss:.4f}")

        own = settings.model_copy(update={"learning_rate": rates[-1]})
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
            "learning_rate": rates[chosen],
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
        importance=_importance(model, processor, data, options.seed),
        versions=versions(),
    )
    return Bundle(model.cpu().eval(), processor, record)


def _members(
    base: Bundle | None, processor: NiaqueProcessor, options: Options, count: int, like: str | None, knot_scale: float
) -> list[NiaqueModel]:
    seeds, head = range(options.seed, options.seed + count), {"head": options.head, **options.head_sizes}
    if base is None:
        shape = load_recipe("small").model.model_copy(update=head | {"n_members": 1, "knot_scale": knot_scale})
        return [starting.new_model(shape, processor, seed) for seed in seeds]
    sources = [(index % base.model.config.n_members, seed) for index, seed in enumerate(seeds)]
    if like:
        return [starting.carry_over(base.model, base.processor, processor, s, [m], like, **head) for m, s in sources]
    return [starting.warm_start(base.model, m, processor, s, knot_scale=knot_scale, **head) for m, s in sources]


def _aligned(base: Bundle, data: Labelled, processor: NiaqueProcessor, like: str) -> Table:
    """Standardise the target so that the related table's answers for these rows already have its mean and spread."""
    table, target = data.table, data.table.target
    rows = np.flatnonzero(~data.is_validation)
    rows = rows[:: max(1, len(rows) // 2000)]
    model = starting.carry_over(base.model, base.processor, processor, 0, like=like)
    line = predict_line(model, processor, table.name, data.cells[rows])
    answers = Distribution.of(line).quantiles((np.arange(20) + 0.5) / 20)  # (rows, levels)
    targets = data.targets[rows]
    # Mean absolute deviations, because a few rows can have a wild variance.
    scale = np.abs(targets - targets.mean()).mean() / np.abs(answers - answers.mean()).mean()
    scale = float(np.clip(scale, target.scale / 10, target.scale * 10))
    center = float(targets.mean() - scale * answers.mean())
    return table.model_copy(update={"target": target.model_copy(update={"center": center, "scale": scale})})


def _importance(model: NiaqueModel, processor: NiaqueProcessor, data: Labelled, seed: int) -> dict[str, float] | None:
    """Now, because pooling needs rows and the model will keep none. Validation rows come first."""
    if len(data.cells) < importance.LEAST_ROWS:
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
    judges = [(model, folds[0])] if share_validation(folds) else list(zip(members, folds, strict=True))
    chosen = [fold.validation[: CALIBRATION_ROWS // len(judges)] for _, fold in judges]
    lines = [
        predict_line(judge, processor, name, rows.cells[own]) for (judge, _), own in zip(judges, chosen, strict=True)
    ]
    line, targets = Line.concatenate(lines), rows.targets[np.concatenate(chosen)]
    if not calibrate:
        return score(to_distribution(line, processor, name), targets)
    model.calibration[0], calibrated = calibrating.calibrate(model, processor, name, line, targets)
    return score(calibrated, targets)
