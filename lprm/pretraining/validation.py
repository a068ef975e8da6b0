"""What pretraining does with validation rows. The ranks share out the tables."""

import math
from typing import Any

import torch

from lprm.corpus.shards.folder import Shards
from lprm.errors import LprmError
from lprm.evaluation.metrics import Scores, pooled, score, unit_of
from lprm.evaluation.scoring import score_table
from lprm.inference.predictor import predict_line
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.processor import NiaqueProcessor
from lprm.training import calibration, reader_fit
from lprm.training.world import World

CALIBRATION_ROWS = 10_000  # of each table
ROWS_READ = 200  # of each table, by a reader


def validate(
    model: NiaqueModel, processor: NiaqueProcessor, shards: Shards, world: World, most_rows: int, step: int
) -> dict[str, Any]:
    """The `val_*` entries of the log, or nothing if there are no validation rows."""
    by_table = scores_of(model, processor, shards, world, most_rows)
    if not by_table:
        return {}
    processor = processor.with_tables(shards.tables) if model.reader else processor
    crps = {name: scores.means()["crps"] for name, scores in by_table.items()}
    loss = 0.0  # as in training: the NLL or half the CRPS, in the unit of the labels
    for name, scores in by_table.items():
        unit = unit_of(shards.entries[name].target_range) / processor.tokenizer(name).scale
        own_loss = scores.means()["nll"] + math.log(unit) if model.head_type.likelihood else crps[name] / 2 * unit
        loss += scores.rows * own_loss
    if not math.isfinite(loss):
        raise LprmError(f"The validation loss is not finite at step {step}. Try a lower learning rate.")
    total = pooled(by_table)
    means = {f"val_{key}": total.means()[key] for key in ("crps", "aad", "coverage95")}
    return {"val_loss": loss / total.rows, **means, "val_crps_by_table": crps}


def scores_of(
    model: NiaqueModel, processor: NiaqueProcessor, shards: Shards, world: World, most_rows: int
) -> dict[str, Scores]:
    """A model with a reader knows no table, so it reads each one first."""
    own = {}
    for name in _share(shards, world):
        judged, known = model, processor
        if model.reader:
            if not reader_fit.is_readable(table := shards.entry(name).table):
                continue
            known, rows = processor.with_tables([table]), shards.rows(name, "train", ROWS_READ)
            spread = rows.take(slice(None, None, max(1, len(rows.targets) // ROWS_READ))).take(slice(ROWS_READ))
            judged = reader_fit.read(model, known, spread, seed=0).to(model.device)
        own[name] = score_table(judged, known, shards, name, "validation", most_rows)
    return _merge(world.gather(own), shards)


def calibrate(model: NiaqueModel, processor: NiaqueProcessor, shards: Shards, world: World) -> dict[str, Scores]:
    """Calibrate each table of the shards in place, and return its scores on those same rows."""
    own = {}
    for name in _share(shards, world):
        cells, targets, _ = shards.rows(name, "validation", CALIBRATION_ROWS)
        line = predict_line(model, processor, name, cells)
        fitted, calibrated = calibration.calibrate(model, processor, name, line, targets)
        own[name] = fitted.tolist(), score(calibrated, targets, shards.entries[name].target_range)
    results = _merge(world.gather(own), shards)
    for name, (numbers, _) in results.items():
        model.calibration[processor.vocabulary.tables[name]] = torch.tensor(numbers)
    return {name: scores for name, (_, scores) in results.items()}


def _share(shards: Shards, world: World) -> list[str]:
    return [name for name, entry in shards.entries.items() if entry.rows["validation"]][world.rank :: world.size]


def _merge(parts: list[dict[str, Any]], shards: Shards) -> dict[str, Any]:
    merged = {name: value for part in parts for name, value in part.items()}
    return {name: merged[name] for name in shards.entries if name in merged}
