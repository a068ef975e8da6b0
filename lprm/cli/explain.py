"""`lprm explain`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from lprm import extras, storage
from lprm.cli import console, csv_output, options
from lprm.errors import LprmError, counted, warn
from lprm.figures import amount

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from lprm.evaluation.overview import Overview
    from lprm.hub.folders import Bundle
    from lprm.tables.files.matching import MatchedFile
    from lprm.tables.schema import Table

SHARD_ROWS = 20_000  # of each split, to draw the sample from


def explain(
    model: options.Model,
    data: Annotated[Path, Argument(metavar="FILE|SHARDS", help="A table, with or without the target, or shards.")],
    table: options.Table = None,
    target: options.Target = None,
    censored: options.Censored = None,
    out: Annotated[
        Path | None, Option(metavar="PAGE.html", help="Write a page with pictures or, with --rows, a CSV file.")
    ] = None,
    rows: Annotated[bool, Option("--rows", help="Write each row's base and contributions as CSV.")] = False,
    quantile: Annotated[float | None, Option(help="With --rows, explain this quantile in place of the mean.")] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="With --rows, copy a column, such as an id.")
    ] = None,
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
    """Show which columns matter, and why a row gets its answer."""
    options.check_exists(data)
    if rows:
        _check_for_rows(data, out, as_json, overwrite)
    elif quantile is not None or keep:
        raise LprmError(f"{'--keep' if keep else '--quantile'} goes with --rows.")
    elif out is not None:
        if not _is_page(out):
            raise LprmError(
                f"lprm explain writes a web page, so {out} would not be what its name says. End it in .html, or add "
                "--rows for CSV."
            )
        storage.check_file(out, overwrite)
        extras.check("matplotlib", "report")

    from lprm.answers.predictor import Predictor
    from lprm.corpus.shards.folder import Shards
    from lprm.evaluation import importance, overview, report, shapley
    from lprm.evaluation.samples import sample_frames
    from lprm.hub.folders import Bundle
    from lprm.tables.cells.locale import NO_LOCALE
    from lprm.tables.files.matching import MatchedFile

    level = shapley.check_level(quantile)
    bundle = Bundle.load(model, revision=revision, token=token)
    processor = bundle.processor
    if shards := Shards(data) if data.is_dir() else None:
        table = processor.table(table).name
        frames = iter([(shards.frame(table, ("test", "validation", "train"), SHARD_ROWS), NO_LOCALE)])
    else:
        matched = MatchedFile(
            data, options.file_options(encoding, decimal, day_first, header, sheet), processor, table, target, censored
        )
        if rows:
            _write_rows(bundle, device, matched, level, keep or [], out)
            return
        table, frames, censored = matched.table.name, iter(matched), matched.censored

    scored, sample = sample_frames(processor, frames, data, table, censored)
    saved = bundle.record.importance if bundle.record else None
    predictor = Predictor(bundle.model, processor, sample.table.name, device)
    with console.progress("Explaining") as progress:
        found = overview.survey(predictor, sample, saved, progress)
    if out is not None:
        if len(processor.tables) > 1:
            console.say("Mapping the model's tables, which takes about a minute.")
        storage.write_text(out, report.render(predictor, scored, found, shards))
        console.say(f"Wrote {out}")
    if as_json:
        ranking = importance.rank(predictor, sample.cells, saved)
        if ranking.caveat:
            warn(ranking.caveat)
        contributions = {part.name: part.amount for part in found.importance() if part.place is not None}
        echo(json.dumps({"importance": ranking.weights, "mean_absolute_contribution": contributions}))
    else:
        echo(_one_row(found) if len(found.rows) == 1 else _columns(found))


def _is_page(out: Path) -> bool:
    return out.suffix.lower() in (".html", ".htm")


def _check_for_rows(data: Path, out: Path | None, as_json: bool, overwrite: bool) -> None:
    if as_json or (out is not None and _is_page(out)):
        raise LprmError(f"--rows writes CSV. For {'JSON' if as_json else 'a page'}, leave out --rows.")
    if data.is_dir():
        raise LprmError(f"--rows explains the rows of a file, and {data} is a folder.")
    if out is not None:
        csv_output.check(out, data, overwrite, "--rows")


def _write_rows(
    bundle: "Bundle",
    device: str,
    matched: "MatchedFile",
    level: float | None,
    keep: list[str],
    out: Path | None,
) -> None:
    """The CSV of `--rows`, a chunk of the file at a time."""
    from lprm.answers.predictor import Predictor
    from lprm.evaluation import shapley

    predictor = Predictor(bundle.model, bundle.processor, matched.table.name, device)

    def answer(cells: "np.ndarray", kept: "pd.DataFrame", n_before: int) -> "dict[str, np.ndarray]":
        with console.progress(f"Explaining rows {n_before + 1:,} to {n_before + len(cells):,}") as progress:
            [explanation] = shapley.explain(predictor, cells, [level], progress=progress)
        return _beside(kept, explanation.frame(predictor.table), predictor.table)

    csv_output.write_answers(matched, predictor, keep, out, answer)


def _beside(kept: "pd.DataFrame", explained: "pd.DataFrame", table: "Table") -> "dict[str, np.ndarray]":
    """The columns of the answer. A kept column keeps its name, so its contribution takes another, if it has any."""
    from lprm.evaluation.shapley import BASE
    from lprm.tables.cells.text import match_names

    used, copied = {column.name for column in table.columns}, match_names(table.inputs, kept.columns)
    answers = {f"{BASE} (average prediction)" if BASE in kept else BASE: explained[BASE].to_numpy()}
    for name, (header, own) in zip(table.inputs, explained.iloc[:, 1:].items(), strict=True):
        if name not in copied:
            answers[str(header)] = own.to_numpy()
        elif name in used:
            answers[f"{name} (contribution)"] = own.to_numpy()
    return answers


def _columns(found: "Overview") -> str:
    target = found.sample.table.target
    console.say(
        f'How far each column moves the prediction of "{target.name}", over {counted(len(found.rows), "row")}. '
        "On a sample of the rows these are rough: --rows explains them all."
    )
    lines = [[part.name, amount(part.amount, target.scale)] for part in found.importance()]
    return console.table(["column", "mean absolute contribution"], lines)


def _one_row(found: "Overview") -> str:
    sample, (base, [contributions]) = found.sample, found.means
    scale = sample.table.target.scale
    lines = [
        ["(average prediction)", "", amount(base, scale)],
        *(
            [name, "" if place is None else sample.text(0, place)[:40], amount(size, scale, signed=True)]
            for name, place, size in found.parts(contributions)
        ),
        ["(this row's prediction)", "", amount(base + contributions.sum(), scale)],
    ]
    return console.table(["column", "cell", "contribution"], lines, left=2)
