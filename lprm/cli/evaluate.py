"""`lprm evaluate`."""

import json
import math
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, echo

from lprm.cli import console, options
from lprm.figures import figure


def evaluate(
    model: options.Model,
    data: Annotated[Path, Argument(metavar="FILE|SHARDS", help="A table with the target, or a folder of shards.")],
    table: options.Table = None,
    split: Annotated[Literal["train", "validation", "test"] | None, Option(help="By default test.")] = None,
    as_json: options.Json = False,
    device: options.Device = "auto",
    revision: options.Revision = None,
    token: options.Token = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
) -> None:
    """Score a model: on a file in the target's units, on shards with each target scaled to [0, 10]."""
    options.check_exists(data)

    from lprm.corpus.shards.folder import Shards
    from lprm.evaluation.metrics import pooled
    from lprm.evaluation.scoring import evaluate_frames, evaluate_shards
    from lprm.hub.folders import Bundle
    from lprm.inference.devices import pick_device
    from lprm.tables.files.formats import load_chunks

    bundle = Bundle.load(model, revision=revision, token=token)
    network = bundle.model.to(pick_device(device))
    if data.is_dir():
        shards = Shards(data)
        shards.verify()
        by_table = evaluate_shards(network, bundle.processor, shards, split or "test", table)
    else:
        frames = load_chunks(data, options.file_options(encoding, decimal, day_first, header, sheet))
        by_table = evaluate_frames(network, bundle.processor, frames, data, split, table)
    total = pooled(by_table)
    if as_json:
        tables = {name: _finite(scores.means() | scores.checks()) for name, scores in by_table.items()}
        echo(json.dumps(_finite(total.means() | total.checks()) | {"tables": tables}))
        return
    named = [*by_table.items(), *[("all, pooled", total)] * (len(by_table) > 1)]
    unit = f"{split or 'test'} rows, each target scaled to [0, 10]" if data.is_dir() else "in the target's units"
    console.say(f"Scores ({unit}). aad is the median's mean absolute error. coverage95 should be near 95.")
    echo(_table([(name, scores.means()) for name, scores in named]))
    console.say(
        "total_ratio is the predicted total over the actual one. The rest are per cent of the rows: those at 0, and "
        "those on each side of the 50, 80 and 95% intervals, which should be near 25, 10 and 2.5."
    )
    echo(_table([(name, scores.checks()) for name, scores in named]))


def _table(rows: list[tuple[str, dict[str, float]]]) -> str:
    cells = [[name, *("-" if math.isnan(value) else figure(value) for value in row.values())] for name, row in rows]
    return console.table(["table", *rows[0][1]], cells)


def _finite(scores: dict[str, float]) -> dict[str, float | None]:
    """JSON has no infinity, which is the NLL of an impossible target, and no NaN."""
    return {key: value if math.isfinite(value) else None for key, value in scores.items()}
