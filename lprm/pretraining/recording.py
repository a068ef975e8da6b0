"""The record of a finished run, from which its model's card is made."""

from collections import Counter
from pathlib import Path

import torch

from lprm import devices
from lprm.hub.record import MOST_TABLES, Compute, HeldOut, Record, Results, TableRecord, versions
from lprm.pretraining.run_folder import RunFolder
from lprm.pretraining.starting_model import StartingModel
from lprm.training.engine import Engine


def record_of(
    run: RunFolder,
    engine: Engine,
    base: StartingModel | None,
    step: int,
    seconds: float,
    results: Results | None,
    held_out: HeldOut | None,
) -> Record:
    """`step` is that of the model, and `seconds` are those of the whole run."""
    world, shards, earlier = engine.world, run.shards, base.bundle.record if base else None
    names = set(shards.names if shards else ())
    tables = [table for table in (earlier.tables if earlier else []) if table.name not in names]
    licenses = Counter(table.license for table in tables) + Counter(shards.licenses() if shards else {})
    tables += [
        TableRecord(name=e.table.name, rows=e.rows["train"], source=e.source, creators=e.creators, license=e.license)
        for e in (shards.largest(MOST_TABLES) if shards else [])
    ]
    recipe = run.recipe.model_dump()
    if folder := run.recipe.eval.tables:  # a record holds no path
        recipe["eval"]["tables"] = Path(folder).resolve().name
    record = Record(
        stage="pretrained",
        base_model=base.name if base else None,
        n_tables=max(licenses.total(), earlier.n_tables if earlier else 0),
        tables=tables,
        recipe=recipe,
        compute=Compute(
            device=devices.device_name(world.device),
            processes=world.size,
            threads=torch.get_num_threads(),
            precision=engine.precision,
            seconds=seconds,
            rows_seen=step * run.recipe.rows_per_step(),
        ),
        results=results,
        heldout=held_out,
        versions=versions(with_deepspeed=world.size > 1),
    ).abridged()
    if len(record.tables) < licenses.total():
        record.licenses = dict(licenses.most_common(MOST_TABLES))
    return record
