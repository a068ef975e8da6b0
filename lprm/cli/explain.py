"""`lprm explain`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from lprm import extras, storage
from lprm.cli import console, options
from lprm.errors import LprmError, warn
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

    from lprm.corpus.shards.folder import Shards
    from lprm.evaluation import importance, report
    from lprm.evaluation.samples import sample_frames
    from lprm.hub.folders import Bundle
    from lprm.inference.predictor import Predictor
    from lprm.tables.cells.locale import NO_LOCALE
    from lprm.tables.files.formats import load_chunks

    bundle = Bundle.load(model, revision=revision, token=token)
    processor = bundle.processor
    if shards := Shards(data) if data.is_dir() else None:
        table = processor.table(table).name
        frames = iter([(shards.frame(table, ("test", "validation", "train"), SHARD_ROWS), NO_LOCALE)])
    else:
        frames = load_chunks(data, options.file_options(encoding, decimal, day_first, header, sheet))
    sample, pooled = sample_frames(processor, frames, data, table)
    saved = bundle.record.importance if bundle.record else None
    predictor = Predictor(bundle.model, processor, sample.table.name, device)
    ranking = importance.rank(predictor, pooled.cells, saved)
    if ranking.caveat:
        warn(ranking.caveat)
    if out is not None:
        if len(processor.tables) > 1:
            console.say("Mapping the model's tables, which takes about a minute.")
        storage.write_text(out, report.render(predictor, sample, ranking, shards))
        console.say(f"Wrote {out}")
    if as_json:
        echo(json.dumps({"importance": {ranked.column.name: ranked.weight for ranked in ranking.columns}}))
    else:
        console.say("Even an irrelevant column has some weight, so compare each with the smallest.")
        rows = [
            [c.name, f"{weight:.3f}", "" if width is None else figure(width)] for c, weight, width, _ in ranking.columns
        ]
        widths = "95% interval's width, given it alone" if any(row[2] for row in rows) else ""
        echo(console.table(["column", "importance", widths], rows))
