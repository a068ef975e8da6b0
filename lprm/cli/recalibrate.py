"""`lprm recalibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lprm.cli import console, options
from lprm.errors import LprmError, counted
from lprm.figures import figure


def recalibrate(
    model: options.Model,
    file: Annotated[Path, Argument(help="Recent rows, with the target. Their order does not matter.")],
    out: Annotated[Path, Option(metavar="MODEL", help="The folder for the recalibrated model.")],
    table: options.Table = None,
    target: options.Target = None,
    censored: options.Censored = None,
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
    """Correct a model's shift and spread from recent rows, or update its series, with no training."""
    options.check_exists(file)
    if file.is_dir():
        raise LprmError(f"lprm recalibrate takes one file of recent rows, and {file} is a folder.")

    import pandas as pd

    from lprm.answers.predictor import Predictor
    from lprm.answers.recalibration import updating
    from lprm.evaluation.metrics import score
    from lprm.forecasting.recalibration import recalibrated
    from lprm.hub.folders import Bundle, check_replaceable
    from lprm.tables.cells.report import ParseReport
    from lprm.tables.censoring import sides_in
    from lprm.tables.files.matching import MatchedFile
    from lprm.tables.targets import require_targets

    check_replaceable(out.expanduser(), overwrite)
    bundle = Bundle.load(model, revision=revision, token=token)
    matched = MatchedFile(
        file,
        options.file_options(encoding, decimal, day_first, header, sheet),
        bundle.processor,
        table,
        target,
        censored,
    )
    matched.check_has_target()
    frames, locales = zip(*matched, strict=True)
    frame, locale = pd.concat(frames), locales[0]
    before = Predictor(bundle.model, bundle.processor, matched.table.name, device)
    report = ParseReport(warns_of_series=False)
    targets = require_targets(frame, before.table, report, locale, file)
    cells, sides = before.parse(frame, report, locale), sides_in(frame, targets, before.table, matched.censored, file)
    frame, cells, targets, sides = updating.with_targets(before.table, frame, cells, targets, sides)
    report.warn()
    bundle = bundle.recalibrated(recalibrated(before, frame, cells, targets, sides))
    bundle.save(out.expanduser(), overwrite)

    if before.table.panel:  # its answers for these rows would now look back from the latest of them
        console.say(f"Saved the model, with its series brought up to date by {counted(len(targets), 'row')}, in {out}.")
        return
    shown = slice(None, None, -(-len(targets) // updating.MOST_ROWS))
    after, lines = Predictor(before.model, bundle.processor, before.table.name), {}
    for name, predictor in (("before", before), ("after", after)):
        scores = score(predictor.predict(cells[shown]), targets[shown], sides=sides[shown])
        figures = scores.means() | scores.checks()
        lines[name] = figures | {"coverage80": 100 - figures["below80"] - figures["above80"]}
    keys = [key for key in ("coverage80", "bias", "total_ratio", "crps") if pd.notna(lines["after"][key])]
    console.say(
        console.table(["", *keys], [[name, *(figure(own[key]) for key in keys)] for name, own in lines.items()])
    )
    console.say(f"Saved the model, recalibrated on {counted(len(targets), 'row')}, in {out}. Judge it on later rows.")
