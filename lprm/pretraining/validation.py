"""Helpers for the kinds that validate on the shards' validation rows."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from lprm.corpus.shards.folder import Shards
from lprm.evaluation.metrics import Scores, pooled, unit_of
from lprm.tables.processor import NiaqueProcessor
from lprm.training.world import World

UNIT = "a tenth of each target's range"  # of scores on shards, in the card's words
T = TypeVar("T")


def for_each_table(work: Callable[[str], T | None], shards: Shards, world: World) -> dict[str, T]:
    """Call `work` once for each table that has validation rows, with the tables divided among the ranks.

    Every rank gets all the results, in the shards' order. A table for which `work` returns None is left out.
    """
    names = [name for name, n_rows in zip(shards.names, shards.n_rows("validation"), strict=True) if n_rows]
    own = {name: work(name) for name in names[world.rank :: world.size]}
    merged = {name: result for part in world.gather(own) for name, result in part.items() if result is not None}
    return {name: merged[name] for name in names if name in merged}


def log_entries(
    by_table: dict[str, Scores], processor: NiaqueProcessor, shards: Shards, likelihood: bool
) -> dict[str, Any]:
    """The `val_*` entries of the log, or none if no table was scored.

    `val_loss` can be compared with the training loss of rows: it is the NLL if `likelihood` is true, and otherwise
    half the CRPS, both for the target as the processor standardises it. A count or an amount may be trained on a
    root of the target. It is still scored as it is, in its standard deviations.

    One row can make a table's NLL infinite, however good the model: a target that its training rows rule out, or a 0
    among amounts of both signs. Such a table is left out of `val_loss`.
    """
    if not by_table:
        return {}
    crps = {name: scores.means()["crps"] for name, scores in by_table.items()}
    loss, n_rows = 0.0, 0
    for name, scores in by_table.items():
        label_map = processor.tokenizer(name).label_map
        scale = label_map.scale if label_map.power == 1 else processor.tables[name].target.scale
        unit = unit_of(shards.entries[name].target_range) / scale
        own = scores.means()["nll"] + math.log(unit) if likelihood else crps[name] / 2 * unit
        if math.isfinite(own) or not math.isfinite(crps[name]):
            loss, n_rows = loss + scores.rows * own, n_rows + scores.rows
    total = pooled(by_table).means()
    means = {f"val_{key}": total[key] for key in ("crps", "aad", "coverage95")}
    return ({"val_loss": loss / n_rows} if n_rows else {}) | means | {"val_crps_by_table": crps}
