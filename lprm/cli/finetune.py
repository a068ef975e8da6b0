"""`lprm finetune`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lprm.cli import console, options
from lprm.errors import LprmError, listing
from lprm.figures import figure

if TYPE_CHECKING:
    from lprm.fitting.fit import FitResult


def finetune(
    data: Annotated[Path, Argument(metavar="FILE|SHARDS", help="A table file, or a folder of shards with --table.")],
    out: Annotated[Path, Option(help="The folder for the model.")],
    target: Annotated[str | None, Option(help="The column to predict.")] = None,
    table: Annotated[str | None, Option(help="The table of the shards, or a name for the file's.")] = None,
    start: Annotated[str | None, Option("--from", metavar="MODEL", help="By default the model in the package.")] = None,
    scratch: Annotated[bool, Option("--scratch", help="Start from no model.")] = False,
    like: Annotated[str | None, Option(metavar="TABLE", help="A related table that MODEL knows.")] = None,
    head: Annotated[str, Option(help="quantile, bernstein, mixture, gaussian or gaussian-constant.")] = "quantile",
    bernstein_order: Annotated[int | None, Option(help="Of the bernstein head. By default 32.")] = None,
    n_components: Annotated[int | None, Option(help="Of the mixture head. By default 5.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
    kind: Annotated[
        list[str] | None, Option(metavar="COLUMN=KIND", help="number, category, boolean, date or text.")
    ] = None,
    drop: Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave a column out.")] = None,
    lower_bound: Annotated[float | None, Option(help="The least that the target can be.")] = None,
    upper_bound: Annotated[float | None, Option(help="The most that the target can be.")] = None,
    target_kind: Annotated[str, Option(help="continuous, amount or count. By default it is inferred.")] = "auto",
    exposure_column: Annotated[str | None, Option(help="The expected target is proportional to this column.")] = None,
    censored: options.Censored = None,
    monotone: Annotated[
        list[str] | None, Option(metavar="COLUMN=up|down", help="The answer only rises, or only falls, as it grows.")
    ] = None,
    group_column: Annotated[str | None, Option(help="Validate on whole groups of this column.")] = None,
    time_column: Annotated[str | None, Option(help="To predict later rows: follow the trend by this column.")] = None,
    series_column: Annotated[
        str | None, Option(help="With --time-column: forecast each series of this column.")
    ] = None,
    effort: Annotated[str, Option(help="quick, normal or high: how much time to spend on accuracy.")] = "normal",
    time_budget: Annotated[float | None, Option(metavar="SECONDS", help="The most that fitting should take.")] = None,
    max_steps: Annotated[
        int | None, Option(help="By default, set by the table's size. 0 takes no step on its rows.")
    ] = None,
    verbose: Annotated[bool, Option("--verbose/--quiet", help="Whether to show the progress.")] = True,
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
    """Fit a model to one table."""
    from lprm.corpus.shards.folder import Shards
    from lprm.tables.cells.locale import NO_LOCALE
    from lprm.tables.cells.text import find_column
    from lprm.tables.files.formats import load_table, table_name
    from lprm.tables.files.matching import names_like, renamed
    from lprm.tables.positions import file_names
    from lprm.tables.processor import NiaqueProcessor

    if start is not None and scratch:
        raise LprmError("Give --from or --scratch, not both.")
    kinds = _kinds(kind or []) | dict.fromkeys(drop or [], "drop")
    entry, locale = None, NO_LOCALE
    if data.is_dir():
        shards = Shards(data)
        if table is None and len(shards.entries) > 1:
            raise LprmError(f"Say which table of {data} to fine-tune on, with --table: {listing(shards.entries)}.")
        entry = shards.entry(table or shards.tables[0].name)
        table = entry.table.name
        if target not in (None, entry.table.target.name):
            raise LprmError(f'The shards fix the target of "{table}": it is "{entry.table.target.name}".')
        target, frame = entry.table.target.name, shards.frame(table, ("train", "validation"))
        kinds = {column.name: column.kind for column in entry.table.columns} | kinds
        if like is None and start is not None:
            known = NiaqueProcessor.from_pretrained(start, revision=revision, token=token)
            related = [
                name for name, other in known.tables.items() if other.family == entry.table.family and name != table
            ]
            like = table if known.knows(entry.table) else next(iter(related), None)
    else:
        n_dropped = list(kinds.values()).count("drop")
        frame, locale = load_table(data, options.file_options(encoding, decimal, day_first, header, sheet, n_dropped))
        if target is None:
            raise LprmError(f"Say which column to predict, with --target: {listing(frame.columns, 30)}.")
    column, directions = str(find_column(frame, target, data)), _directions(monotone or [])
    is_headerless = header is False and list(frame.columns) == file_names(frame.shape[1])
    sides = None if censored is None else frame[find_column(frame, censored, data)]
    if sides is not None:
        if sides.name == column:
            raise LprmError(
                f'--censored names the target, "{column}". It takes the column that tells which are censored.'
            )
        frame = frame.drop(columns=sides.name)
    if like is not None and not scratch and is_headerless:
        processor = NiaqueProcessor.from_pretrained(start or "default", revision=revision, token=token)
        names = names_like(processor.table(like), frame, column, data)
        # The options name the columns as the file does.
        kinds = {names[str(find_column(frame, name, data))]: kind for name, kind in kinds.items()}
        directions = {names[str(find_column(frame, name, data))]: way for name, way in directions.items()}
        group_column, time_column, series_column, exposure_column = (
            name and names[str(find_column(frame, name, data))]
            for name in (group_column, time_column, series_column, exposure_column)
        )
        (frame, locale), column = renamed(frame, locale, names), names[column]

    from lprm.devices import keep_freed_memory
    from lprm.fitting import fit
    from lprm.fitting.inputs import FitInputs
    from lprm.fitting.options import FitOptions
    from lprm.hub.folders import check_replaceable

    keep_freed_memory()
    check_replaceable(out.expanduser(), overwrite)
    fit_options = FitOptions(
        pretrained=None if scratch else start or "default",
        like=like,
        head=head,
        random_state=seed,
        kinds=kinds,
        bounds=None if lower_bound is None and upper_bound is None else (lower_bound, upper_bound),
        group_column=group_column,
        time_column=time_column,
        series_column=series_column,
        time_budget=time_budget,
        max_steps=max_steps,
        device=device,
        table_name=table or table_name(data),
        revision=revision,
        bernstein_order=bernstein_order,
        n_components=n_components,
        target_kind=target_kind,
        exposure_column=exposure_column,
        monotone=directions or None,
        effort=effort,
    )
    inputs = FitInputs.of(frame.drop(columns=column), frame[column], censored=sides, locale=locale)
    with console.progress("Fine-tuning", verbose) as progress:
        result = fit.fit_table(inputs, fit_options, progress, token)
    if entry and (record := result.bundle.record):
        credits = entry.model_dump(include={"source", "creators", "license"})
        record.tables[0] = record.tables[0].model_copy(update=credits)
    result.bundle.save(out.expanduser(), overwrite)
    _summarise(result, like)
    console.say(f"Saved the model, with the {head} head, in {out}")


def _kinds(pairs: list[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise LprmError(f'--kind takes COLUMN=KIND, such as --kind zip=category, and got "{pair}".')
    return {name: kind.strip() for name, _, kind in (pair.rpartition("=") for pair in pairs)}


def _directions(pairs: list[str]) -> dict[str, str]:
    directions: dict[str, str] = {}
    for pair in pairs:
        name, sign, direction = pair.rpartition("=")
        if not sign:
            raise LprmError(f'--monotone takes COLUMN=up or COLUMN=down, such as --monotone area=up, and got "{pair}".')
        if directions.setdefault(name, direction) != direction:
            raise LprmError(f'--monotone gives "{name}" two directions. Keep one.')
    return directions


def _summarise(result: "FitResult", like: str | None) -> None:
    """Tell how the columns were parsed, what the model is made of, and how well it did."""
    from lprm.tables.summary import describe_columns

    record = result.bundle.record
    assert record and record.results
    console.say(console.table(["column", "read as", ""], describe_columns(result.bundle.processor.table()), left=3))
    if result.like_report:
        for what, names in result.like_report.items():
            console.say(f'Beside "{like}", {what.replace("_", " ")}: {listing(names, 20) or "none"}')
        console.say(f'Matched columns show the ranges of "{like}", unless a warning says that their units differ.')
    if n_copies := record.recipe["copied_rows"]:
        console.say(
            f"{n_copies:,} rows repeat another row's target, as after a join. None was used to validate its twin."
        )
    for choice in record.plan:
        console.say(str(choice))
    scores = record.results.pooled
    console.say(
        f"On {scores['rows']:,.0f} {record.results.rows.partition(',')[0]}, the median was off by "
        f"{figure(scores['aad'])} on average, and the whole distribution by {figure(scores['crps'])} (its CRPS)."
    )
