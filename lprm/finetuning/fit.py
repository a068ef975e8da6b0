"""Fine-tuning on one table: a student or an ensemble over folds, calibrated on rows that were held out."""

import math
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from lprm.distributions.weights import fair_sample
from lprm.errors import LprmError, warn
from lprm.evaluation import importance
from lprm.evaluation.metrics import Scores
from lprm.finetuning import constraints, in_context, teaching
from lprm.finetuning.forecasting import with_timeline
from lprm.finetuning.inheritance import (
    column_options,
    inherit_bounds,
    inherit_options,
    remembered_options,
    stated_tuning,
)
from lprm.finetuning.inputs import FitInputs
from lprm.finetuning.lattice import constrain
from lprm.finetuning.options import FitOptions, check_bounds
from lprm.finetuning.selection import train_members
from lprm.finetuning.setup import FitSetup, set_up
from lprm.finetuning.validation import UncalibratedFit
from lprm.hub.folders import Bundle, base_name
from lprm.hub.record import COLUMN_OPTIONS, Compute, Record, Results, TableRecord, versions
from lprm.inference import devices
from lprm.inference.economising import use_fewest_levels
from lprm.inference.predictor import Predictor
from lprm.models.context.modeling import NiaqueContextModel
from lprm.models.heads import HEADS
from lprm.progress import Progress
from lprm.tables import summary
from lprm.tables.dataset import TableOptions, TrainingData
from lprm.tables.schema import Table
from lprm.training.niaque import calibration


class FitResult(NamedTuple):
    bundle: Bundle  # on the CPU, with a record
    like_report: dict[str, list[str]] | None  # how the columns compare with those of the related table, if any


def finetune(
    inputs: FitInputs,
    options: FitOptions,
    progress: Progress = lambda done, status: None,
    token: str | None = None,
    inherited: Mapping[str, Any] | None = None,
) -> FitResult:
    """Fit a model to one table. `token` is for a pretrained model on the Hub.

    Options that are None are `inherited`, or else taken from the related table, where they suit the inputs.
    """
    options = options.checked()
    deadline = time.monotonic() + (options.time_budget or math.inf)
    base: Bundle | None = None
    teacher = None
    if options.pretrained is not None:
        base = Bundle.load(options.pretrained, revision=options.revision, token=token)
        if isinstance(base.model, NiaqueContextModel):
            teacher, base = base.model.trunk(), None
    related = _related_table(base, options.like)
    inherited = {**(remembered_options(base, related) if base and related else {}), **(inherited or {})}
    options = inherit_options(options, inherited, inputs)

    bounds = check_bounds(options.bounds)
    directions = constraints.stated_directions(options.monotone, list(inputs.features.columns))
    data = inputs.parse(
        TableOptions(
            options.table_name,
            options.kinds,
            bounds,
            options.group_column,
            options.time_column,
            related,
            options.target_kind,
            options.exposure_column,
            constrained=list(directions),
        )
    )
    if options.bounds is None and "bounds" in inherited:
        data = inherit_bounds(data, inherited["bounds"])
    directions = constraints.checked_directions(directions, data.table)
    if options.monotone is None and "monotone" in inherited:
        directions = constraints.inherited_directions(inherited["monotone"], data.table)
    data = with_timeline(data)
    like_report = summary.compare(data.table, related) if related else None
    if like_report and not like_report["matched"]:
        warn(f'No column has the name of one in "{options.like}", so nothing of that table can be kept.')

    with torch.inference_mode(False), torch.enable_grad(), devices.float32_default():
        bundle = _fit(set_up(base, data, options, deadline), data, teacher, progress)
        if directions:
            bundle = constrain(bundle, data, directions, options, deadline)
    return FitResult(bundle, like_report)


def _related_table(base: Bundle | None, like: str | None) -> Table | None:
    if like is None:
        return None
    if base is None or not base.processor.tables:
        raise LprmError(f'like="{like}" needs a model that knows that table: give it as pretrained (--from).')
    return base.processor.table(like)


def _fit(setup: FitSetup, data: TrainingData, given_teacher: NiaqueContextModel | None, progress: Progress) -> Bundle:
    options = setup.options
    if HEADS[options.head].likelihood and calibration.has_misleading_density(
        setup.processor, data.table.name, setup.training_rows.targets
    ):
        calibration.warn_of_discrete(options.head, [data.table.name])

    teacher = _teacher(setup, data, given_teacher)
    fit = teaching.teach(setup, data, teacher, progress) if teacher else train_members(setup, progress)
    if options.max_steps != 0:  # a stored reader goes on inferring the very model that it always did
        use_fewest_levels(fit.model, setup.processor, setup.training_rows.cells)
    if options.calibrate:
        prior_rows = in_context.PRIOR_ROWS if fit.is_distilled else 0.0
        scores = fit.validation.calibrate(fit.model, fit.predictions, setup.training_rows, prior_rows)
    else:
        scores = fit.validation.score(fit.predictions)

    model, record = fit.model, _record(setup, data, fit, scores)
    # Without stored importances, the model is later asked about rows of a single cell. That is the better way for
    # very few rows, except that inferred members and students answer such rows poorly.
    if len(data.cells) >= importance.LEAST_ROWS or fit.recipe["members_read"] or fit.is_distilled:
        record.importance = _pooled_importance(Predictor(model, setup.processor), data, options.seed)
    return Bundle(model.cpu().eval(), setup.processor, record)


def _teacher(setup: FitSetup, data: TrainingData, given: NiaqueContextModel | None) -> NiaqueContextModel | None:
    """The in-context model that teaches this fit, if any does."""
    if obstacle := teaching.obstacle(setup, data):
        if given:
            warn(f"The in-context model {setup.options.pretrained} is not used, because {obstacle}.")
        return None
    return in_context.load_pretrained("default") if setup.options.pretrained == "default" else given


def _pooled_importance(predictor: Predictor, data: TrainingData, seed: int) -> dict[str, float]:
    """Computed during the fit, because pooling needs rows and the model keeps none. Validation rows are preferred."""
    random, size = np.random.default_rng(seed), importance.rows_wanted(data.table)
    order = (random.random(len(data.cells)) - data.is_validation).argsort()[:size]
    cells = data.cells[order[fair_sample(data.weights[order], size, random)]]
    return importance.weights(data.table, importance.by_pooling(predictor, cells))


def _record(setup: FitSetup, data: TrainingData, fit: UncalibratedFit, scores: Scores) -> Record:
    """How the model came to be, for its `training.json` and its card."""
    options = setup.options
    scored_rows = "validation rows" if data.is_validation.any() else "out-of-fold rows"
    if data.times is not None:
        scored_rows = "later rows of backtests (with the level known)"
    use = "which also stopped and calibrated it"
    if fit.is_distilled and not data.is_validation.any():
        scored_rows, use = "held-out rows as its teacher answered them", "which also calibrated it"
    return Record(
        stage="fine-tuned",
        base_model=None if options.pretrained is None else base_name(options.pretrained),
        n_tables=1,
        tables=[TableRecord(name=data.table.name, rows=len(setup.training_rows.targets))],
        recipe={
            "members": fit.model.config.n_members,
            **fit.recipe,
            "calibrated": options.calibrate,
            "seed": options.seed,
            "copied_rows": data.n_copies,
            "stated": stated_tuning(options),
            COLUMN_OPTIONS: column_options(options),
        },
        compute=Compute(
            device=devices.device_name(setup.device),
            threads=torch.get_num_threads(),
            precision=devices.pick_precision("auto", setup.device),
            seconds=time.monotonic() - setup.began,
            rows_seen=fit.rows_seen,
        ),
        results=Results.of({data.table.name: scores}, f"{scored_rows}, {use}", "the target's own"),
        versions=versions(),
    )
