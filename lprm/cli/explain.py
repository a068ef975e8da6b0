"""`lprm explain`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from lprm import extras, storage
from lprm.cli import console, options
from lprm.errors import LprmError
from lprm.figures import figure

SHARD_ROWS = 20_000  # of each split, to draw the sample from


def explain(
    model: options.Model,
    data: Annotated[Path, Argument(metavar="FILE|SHARDS", help="A table, with or without the target, or shards.")],
    table: options.Table = None,
    out: Annotated[Path | None, Option(metavar="PAGE.html", help="Write a page with pictures.")] = None,
    as_json: options.Json = False,
    device: options.Device = "auto",
    revision: options.Revision = None,
    token: options.Token = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Show which columns matter, and how the model answers."""
    options.check_exists(data)
    if out is not None:
        if out.suffix.lower() not in (".html", ".htm"):
            raise LprmError(
                f"lprm explain writes a web page, so {out} would not be what its name says. End it in .html."
            )
        storage.check_file(out, overwrite)
        extras.check("matplotlib", "report")

    from lprm.corpus.shards import Shards
    from lprm.evaluation import importance, report
    from lprm.evaluation.samples import sample_frames
    from lprm.hub.folders import Bundle
    from lprm.tables.files import read_chunks
    from lprm.training.hardware import pick_device

    bundle = Bundle.load(model, revision=revision, token=token)
    network, processor = bundle.model.to(pick_device(device)), bundle.processor
    if shards := Shards(data) if data.is_dir() else None:
        table = processor.table(table).name
        frames = iter([shards.frame(table, ("test", "validation", "train"), SHARD_ROWS)])
    else:
        frames = read_chunks(data, options.read_options(encoding, decimal, day_first, header, sheet))
    sample = sample_frames(processor, frames, data, table)
    answers = importance.each_alone(network, processor, sample.table.name, sample.cells)
    weights = importance.weights(sample.table, answers)
    if out is not None:
        if len(processor.tables) > 1:
            console.say("Mapping the model's tables, which takes about a minute.")
        storage.write_text(out, report.render(network, processor, sample, answers, shards))
        console.say(f"Wrote {out}")
    ranked = sorted(zip(sample.table.columns, answers, strict=True), key=lambda pair: -weights[pair[0].name])
    if as_json:
        echo(json.dumps({"importance": {column.name: weights[column.name] for column, _ in ranked}}))
    else:
        rows = [[column.name, f"{weights[column.name]:.3f}", figure(alone.width())] for column, alone in ranked]
        echo(console.table(["column", "importance", "95% interval's width, given it alone"], rows))
