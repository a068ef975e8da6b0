"""`lprm evaluate`."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option, echo

from lprm.cli import console, options
from lprm.errors import LprmError
from lprm.figures import figure

if TYPE_CHECKING:
    from lprm.evaluation.metrics import Scores
    from lprm.evaluation.monitoring import Monitor
    from lprm.hub.record import Record

Period = Literal["hour", "day", "week", "month", "quarter", "year"]
MOST_SERIES = 20  # that are printed


def evaluate(
    model: options.Model,
    data: Annotated[Path, Argument(metavar="FILE|SHARDS", help="A table with the target, or a folder of shards.")],
    table: options.Table = None,
    target: options.Target = None,
    censored: options.Censored = None,
    split: Annotated[Literal["train", "validation", "test"] | None, Option(help="By default test.")] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Also score each group. A date goes by period.")] = None,
    period: Annotated[Period | None, Option(help="For --by. By default it is set by the span of the dates.")] = None,
    check: Annotated[
        bool, Option("--check", help="Exit with 1 if coverage, bias or a total is off by more than chance explains.")
    ] = False,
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
    if period and by is None:
        raise LprmError("--period needs --by, with a column of dates.")
    if data.is_dir() and (check or by is not None or censored is not None):
        raise LprmError(f"--by, --check and --censored take a file of one table, and {data} is a folder.")

    from lprm.corpus.shards.folder import Shards
    from lprm.devices import pick_device
    from lprm.evaluation import series
    from lprm.evaluation.metrics import pooled
    from lprm.evaluation.monitoring import Monitor
    from lprm.evaluation.outcomes import by_group
    from lprm.evaluation.scoring import evaluate_frames, evaluate_shards
    from lprm.hub.folders import Bundle
    from lprm.tables.files.matching import MatchedFile

    bundle = Bundle.load(model, revision=revision, token=token)
    network = bundle.model.to(pick_device(device))
    monitor = None
    if data.is_dir():
        shards = Shards(data)
        shards.verify()
        by_table = evaluate_shards(network, bundle.processor, shards, split or "test", table)
    else:
        matched = MatchedFile(
            data,
            options.file_options(encoding, decimal, day_first, header, sheet),
            bundle.processor,
            table,
            target,
            censored,
        )
        matched.check_has_target()
        if check or by is not None or matched.table.panel:
            monitor = Monitor(data, None if by is None else matched.name_in_model(by))
        by_table = evaluate_frames(
            network, bundle.processor, matched, data, split, matched.table.name, monitor, matched.censored
        )

    total, found = pooled(by_table), dict[str, Any]()
    if monitor and by is not None:
        groups = by_group(monitor.outcomes(), monitor.groups(period)).to_dict("index")
        found["groups"] = {name: _finite(scores) for name, scores in groups.items()}
    panel = {}
    if monitor and monitor.table.panel:
        outcomes = monitor.outcomes()
        panel["horizon"] = series.by_horizon(outcomes).to_dict("index")
        panel["series"] = series.by_series(outcomes, monitor.table).to_dict("index")
        found |= {f"by_{key}": {name: _finite(own) for name, own in rows.items()} for key, rows in panel.items()}
    if monitor and check:
        found["check"] = _verdict(monitor, bundle.record, period)
    if as_json:
        tables = {name: _finite(scores.means() | scores.checks()) for name, scores in by_table.items()}
        echo(json.dumps(_finite(total.means() | total.checks()) | {"tables": tables} | found))
    else:
        unit = f"{split or 'test'} rows, each target scaled to [0, 10]" if data.is_dir() else "in the target's units"
        named = list(by_table.items()) if data.is_dir() else [(data.name, total)]
        _show_scores([*named, *[("all, pooled", total)] * (len(named) > 1)], unit)
        if by is not None:
            console.say("By group. bias is the median less the target. For a count or an amount, go by total_ratio.")
            echo(_table(list(groups.items()), by))
        elif panel:
            _show_panel(panel["horizon"], panel["series"])
        if check:
            _show_verdict(found["check"])
    if check and not found["check"]["passed"]:
        raise Exit(1)


def _verdict(monitor: "Monitor", record: "Record | None", period: str | None) -> dict[str, Any]:
    from lprm.evaluation.checks import check, check_totals

    table = monitor.table
    scored = record.results.by_table.get(table.name, {}) if record and record.results else {}
    n_rows = next((own.rows for own in record.tables if own.name == table.name), None) if record else None
    checks = check(outcomes := monitor.outcomes(), table, scored.get("rows"))
    checks += check_totals(outcomes, table, n_rows, monitor.groups(period))
    return {
        "passed": all(each.passed for each in checks),
        "checks": [each._asdict() | {"passed": each.passed} for each in checks],
        "drifted": [drift._asdict() for drift in monitor.histograms.drifted()] if table.profiles else None,
    }


def _show_verdict(verdict: dict[str, Any]) -> None:
    console.say(
        "Beside what chance explains. bias_z is in standard deviations, and positive if answers are too high. A total "
        "is that of the targets, and its range is around the predicted one. Those of groups are shown if they fail."
    )
    rows = [
        [each["name"], "ok" if each["passed"] else "FAILED", *(f"{each[key]:.2f}" for key in ("value", "low", "high"))]
        for each in verdict["checks"]
        if not (each["passed"] and each["name"].startswith("total of "))
    ]
    echo(console.table(["check", "", "value", "from", "to"], rows, left=2))
    if verdict["drifted"]:
        console.say("The columns that have drifted most, and the per cent of rows by which each differs from training.")
        rows = [[drift["column"], drift["change"], f"{100 * drift['share']:.0f}"] for drift in verdict["drifted"]]
        echo(console.table(["column", "now", "drift"], rows, left=2))
    elif verdict["drifted"] is None:
        console.say("To name the columns that have drifted, fine-tune the model: this one stores no histograms.")
    else:
        console.say("No column has drifted by more than chance explains.")
    # A recalibration moves all answers together, so it cannot mend one group.
    is_overall = any(not (each["passed"] or each["name"].startswith("total of ")) for each in verdict["checks"])
    cure = "Use lprm recalibrate, or fit again" if is_overall else "Fit again, with recent rows of those groups"
    console.say("The check passed." if verdict["passed"] else f"The check failed. {cure}.")


def _show_panel(by_horizon: dict[str, dict[str, float]], by_series: dict[str, dict[str, float]]) -> None:
    console.say(
        "By horizon: the number of periods since the series was last known. bias is the median less the target."
    )
    echo(_table(list(by_horizon.items()), "horizon"))
    worst = sorted(by_series.items(), key=lambda pair: -pair[1]["crps"])[:MOST_SERIES]
    left_out = f" These are {len(worst)} of {len(by_series):,}, and --json has all." * (len(worst) < len(by_series))
    console.say(f"By series, from the largest CRPS down.{left_out}")
    echo(_table(worst, "series"))


def _show_scores(named: "list[tuple[str, Scores]]", unit: str) -> None:
    console.say(
        f"Scores ({unit}). aad is the median's mean absolute error. coverage95 should be near 95, or above it if "
        "targets are tied, as counts are."
    )
    echo(_table([(name, scores.means()) for name, scores in named]))
    console.say(
        "total_ratio is the predicted total over the actual one. The rest are per cent of the rows: those at 0, and "
        "those on each side of the 50, 80 and 95% intervals, which should be near 25, 10 and 2.5."
    )
    echo(_table([(name, scores.checks()) for name, scores in named]))


def _table(rows: list[tuple[str, dict[str, float]]], title: str = "table") -> str:
    cells = [[name, *("-" if math.isnan(value) else figure(value) for value in row.values())] for name, row in rows]
    return console.table([title, *rows[0][1]], cells)


def _finite(scores: dict[str, float]) -> dict[str, float | None]:
    """JSON has no infinity, which is the NLL of an impossible target, and no NaN."""
    return {key: value if math.isfinite(value) else None for key, value in scores.items()}
