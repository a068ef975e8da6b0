"""Fitting the in-context model to one table: a search, a solve and a calibration, with no gradient step."""

import copy
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from lprm import locate
from lprm.corpus.blocks import Rows
from lprm.distributions import calibration, grid
from lprm.distributions.quantile_function import QuantileFunction
from lprm.errors import LprmError
from lprm.evaluation.metrics import score
from lprm.finetuning.folds import ORIGINS, backtests
from lprm.finetuning.inheritance import column_options
from lprm.finetuning.options import FitOptions
from lprm.hub.folders import Bundle, base_name
from lprm.hub.record import COLUMN_OPTIONS, Compute, Record, Results, TableRecord, versions
from lprm.inference import calibrating, devices
from lprm.inference.predictor import Predictor, to_distribution
from lprm.models.context.modeling import NiaqueContextModel
from lprm.models.context.table import ContextRows, find_settings
from lprm.models.context.variables import categorical_variables, screen, variables_of
from lprm.tables.dataset import TrainingData
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.tokenizer import Tokenizer

MOST_ROWS = 20_000  # whose solved process takes 1 GB
CALIBRATION_ROWS = 2_000
JITTER = 0.75  # how much of the range that stands for a count, or for 0, its rows' labels are spread over
PRIOR_ROWS = 150  # the weight of the uncalibrated answers, which pretraining has calibrated over many tables


class SolvedFit(NamedTuple):
    """An uncalibrated model that holds some rows in random order."""

    model: NiaqueContextModel  # on the CPU
    predictor: Predictor  # on the device of the fit
    places: np.ndarray  # where each of the given rows is among the model's

    def answers(self, cells: np.ndarray) -> QuantileFunction:
        return self.predictor.quantile_function(cells)

    def leave_one_out(self, rows: np.ndarray) -> QuantileFunction:
        """The answers for these of the given rows, each as if it had not been in the fit."""
        on_device = self.predictor.model
        answers = on_device.solved().leave_one_out(torch.from_numpy(self.places[rows]).to(on_device.device))
        return QuantileFunction(grid.complete(answers).cpu())


def load_pretrained(source: str | Path, revision: str | None = None) -> NiaqueContextModel:
    return NiaqueContextModel.from_pretrained(
        locate.DEFAULT_CONTEXT if source == "default" else source, revision=revision
    )


def solve(
    pretrained: NiaqueContextModel,
    processor: NiaqueProcessor,
    rows: Rows,
    seed: int,
    device: torch.device,
    labels: np.ndarray | None = None,
) -> SolvedFit:
    """Find the process's settings for these rows of the processor's one table. `labels` replace the rows' own."""
    tokenizer = processor.tokenizer(processor.table().name)
    random = np.random.default_rng(seed)
    order = random.permutation(len(rows.targets))
    rows = rows.take(order)
    variables, is_category = variables_of(rows.cells, tokenizer), categorical_variables(tokenizer)
    labels = _untied_labels(rows, tokenizer, random) if labels is None else labels[order]
    weights = np.ones(len(order)) if rows.weights is None else rows.weights / rows.weights.mean()
    own = screen(variables, is_category, labels)
    places = np.append(own, np.setdiff1d(np.arange(len(is_category)), own))
    arrays = variables[:, places], labels, weights.astype(float), is_category[places]
    tensors = [torch.from_numpy(np.ascontiguousarray(array)).to(device) for array in arrays]
    context = ContextRows(tensors[0], tensors[1], tensors[2], tensors[3], n_pooled=len(places) - len(own))
    network = pretrained.network if device == pretrained.device else copy.deepcopy(pretrained.network).to(device)
    model = pretrained.with_table(places, context, find_settings(network, context))
    return SolvedFit(model, Predictor(model, processor, device=str(device)), order.argsort())


def _untied_labels(rows: Rows, tokenizer: Tokenizer, random: np.random.Generator) -> np.ndarray:
    """A process takes many equal labels as proof that there is no noise, and then overfits."""
    room = tokenizer.label_map.room(rows.targets, tokenizer.exposure_of(rows.cells))
    return tokenizer.labels(rows.targets, rows.cells) + room * random.uniform(-JITTER, JITTER, len(rows.targets))


def fit_in_context(pretrained: NiaqueContextModel, data: TrainingData, options: FitOptions) -> Bundle:
    """A calibrated model that holds the training rows. Of a set of copies it holds one, with the weight of all."""
    data = data.without_copies()
    began, device = time.monotonic(), devices.pick_device(options.device)
    processor, rows = NiaqueProcessor([data.table]), Rows(data.cells, data.targets, data.weights)
    training_rows, tokenizer = rows.take(np.flatnonzero(~data.is_validation)), processor.tokenizer(data.table.name)
    if len(training_rows.targets) > MOST_ROWS:
        raise LprmError(
            f"The in-context model holds at most {MOST_ROWS:,} training rows, and got {len(training_rows.targets):,}. "
            "Use NiaqueRegressor, which is the more accurate on so many, or take a sample."
        )
    fit, random = solve(pretrained, processor, training_rows, options.seed, device), np.random.default_rng(options.seed)

    sample = random.permutation(len(training_rows.targets))[:CALIBRATION_ROWS]
    left_out, left_out_answers = training_rows.take(sample), fit.leave_one_out(sample)
    unseen, answers, scored_rows = left_out, left_out_answers, "rows left out one at a time"
    if data.is_validation.any():
        unseen = rows.take(random.permutation(np.flatnonzero(data.is_validation))[:CALIBRATION_ROWS])
        answers, scored_rows = fit.answers(unseen.cells), "validation rows"
    elif data.times is not None:
        folds = backtests(data.times, ORIGINS, random)
        later = [fold.validation[: CALIBRATION_ROWS // len(folds)] for fold in folds]
        earlier = (solve(pretrained, processor, rows.take(fold.train), options.seed, device) for fold in folds)
        parts = [own.answers(rows.cells[asked]) for own, asked in zip(earlier, later, strict=True)]
        unseen, answers = rows.take(np.concatenate(later)), QuantileFunction.concatenate(parts)
        scored_rows = "later rows of backtests (with the level known)"

    if options.calibrate:
        fitted = calibrating.fit_calibration(answers, unseen, tokenizer)
        fitted = calibration.shrunk(fitted, unseen.effective_size(), PRIOR_ROWS)
        fitted = torch.nn.functional.pad(fitted, (0, calibration.FULL_SIZE - len(fitted)))

        def predict(cells: np.ndarray) -> QuantileFunction:
            """The process nearly repeats the targets of its own rows, so their total would be right in any case."""
            return left_out_answers if cells is left_out.cells else fit.answers(cells)

        fit.model.calibration[0] = calibrating.balance(fitted, predict, left_out, tokenizer)
        answers = calibration.apply(answers, fit.model.calibration.double())

    scores = score(to_distribution(answers, tokenizer, unseen.cells), unseen.targets, weights=unseen.weights)
    record = Record(
        stage="fine-tuned",
        base_model=base_name(options.pretrained or "default"),
        n_tables=1,
        tables=[TableRecord(name=data.table.name, rows=len(training_rows.targets))],
        recipe={
            "calibrated": options.calibrate,
            "seed": options.seed,
            "copied_rows": data.n_copies,
            COLUMN_OPTIONS: column_options(options),
        },
        compute=Compute(
            device=devices.device_name(device),
            threads=torch.get_num_threads(),
            precision="fp64",
            seconds=time.monotonic() - began,
            rows_seen=len(training_rows.targets),
        ),
        results=Results.of({data.table.name: scores}, f"{scored_rows}, which also calibrated it", "the target's own"),
        versions=versions(),
    )
    return Bundle(fit.model, processor, record)
