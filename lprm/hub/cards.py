"""A model's card."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import yaml
from huggingface_hub import EvalResult, ModelCard, ModelCardData

from lprm import __version__, locate
from lprm.errors import counted
from lprm.evaluation import plots
from lprm.figures import figure
from lprm.hub.disclosure import what_is_kept
from lprm.hub.record import Record
from lprm.models.base import LprmModel
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.schema import Table
from lprm.tables.summary import month_of, rough

MAX_LISTED = 200  # tables. The rest are in training.json.
SNIPPET_COLUMNS = 12
_METRICS = {"crps": "CRPS", "aad": "Mean absolute error of the median", "coverage95": "Coverage of the 95% interval"}


def write_card(
    folder: Path, model: LprmModel, processor: NiaqueProcessor, record: Record | None, name: str, title: str
) -> None:
    """`name` is what the snippet loads."""
    results = record.results if record else None
    plotted = bool(results and find_spec("matplotlib"))
    if results and plotted:
        plots.calibration(results.calibration_curve).figure.savefig(folder / locate.PLOT, dpi=90)
    tables = list(processor.tables.values())
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lprm.hub", "."), trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {
        "text": as_text,
        "source": as_source,
        "literal": as_literal,
        "count": "{:,.0f}".format,
        "counted": counted,
        "figure": figure,
    }
    model_type = model.config.model_type  # its template, if it has one, fills in the blocks of the common one
    body = environment.select_template([f"card_{model_type}.md.jinja", "card.md.jinja"]).render(
        name=name,
        title=title,
        version=__version__,
        config=model.config,
        n_parameters=sum(parameter.numel() for parameter in model.parameters()),
        tables=tables,
        kept=what_is_kept(tables, model.n_stored_rows),
        example=_example_row(tables[0]) if tables else None,
        record=record,
        recipe=record and _as_yaml(record.recipe),
        results=results,
        plot=plotted and locate.PLOT,
        most=MAX_LISTED,
    )
    card = ModelCard(f"---\n{_metadata(title, model_type, record).to_yaml()}\n---\n\n{body}\n")
    card.save(folder / locate.CARD)


def as_text(value: object) -> str:
    """Markdown that shows the value as it is: nothing in it can open a tag, a link or a table's cell."""
    plain = " ".join(str(value).split())
    return re.sub(
        r"[^\w ,.;:()%/'+=-]|:(?=//)|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", lambda match: f"&#{ord(match[0])};", plain
    )


def as_source(value: str) -> str:
    """A table's source may be a link, if it is a plain web address and nothing else."""
    return f"<{value}>" if re.fullmatch(r"https?://[\w./%?=#+~-]+", value) else as_text(value)


def as_literal(value: object) -> str:
    """A Python literal that cannot close the block of code around it."""
    return repr(value).replace("`", r"\x60").replace("<", r"\x3c")


def _as_yaml(recipe: dict[str, Any]) -> str:
    """Text that cannot close the block of code around it, without any long list of the tables' weights."""
    if len((data := recipe.get("data", {})).get("weights", {})) > MAX_LISTED:
        recipe = recipe | {"data": data | {"weights": f"see {locate.RECORD}"}}
    return yaml.safe_dump(recipe, sort_keys=False, default_flow_style=False).replace("```", "'''")


def _example_row(table: Table) -> dict[str, object]:
    """Rough medians and first labels: no row of the user's."""
    row: dict[str, object] = {}
    for column in table.columns[:SNIPPET_COLUMNS]:
        if labels := column.categories or column.levels:
            row[column.name] = labels[0]
        elif column.kind == "text":
            row[column.name] = min(column.words, key=lambda word: abs(column.words[word]))
        else:
            quantiles = column.quantiles["value"]
            median = quantiles[len(quantiles) // 2]
            is_date = column.kind == "date"
            row[column.name] = month_of(median) if is_date else rough(median, quantiles[-1] - quantiles[0])
    return row


def _metadata(title: str, model_type: str, record: Record | None) -> ModelCardData:
    base = record.base_model if record else None
    return ModelCardData(
        model_name=title,
        library_name="lprm",
        pipeline_tag="tabular-regression",
        tags=[model_type, "tabular", "probabilistic-regression", "quantile-regression"],
        base_model=base if base and "/" in base else None,
        eval_results=(record and _eval_results(record)) or None,
    )


def _eval_results(record: Record) -> list[EvalResult]:
    entries = []  # the data's type and name, and the metric's type, name and value
    if heldout := record.heldout:
        data = "held-out-tables", "Tables that pretraining never saw"
        entries.append((*data, "crps_ratio", "CRPS over the baseline's", heldout.crps))
    if results := record.results:
        data = "own-tables", "Validation rows of the model's own tables"
        entries += [(*data, key, label, results.pooled[key]) for key, label in _METRICS.items()]
    return [
        EvalResult(
            task_type="tabular-regression",
            dataset_type=data_type,
            dataset_name=data_name,
            metric_type=key,
            metric_name=label,
            metric_value=float(f"{value:.5g}"),
        )
        for data_type, data_name, key, label, value in entries
    ]
