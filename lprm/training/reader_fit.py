"""A model of a new table from a model with a reader, with no gradient step."""

from typing import Any

from lprm.corpus.blocks import Rows
from lprm.models.modeling_niaque import NiaqueModel
from lprm.models.reader.writing import write_table
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.schema import Table
from lprm.tables.vocabulary import variable_keys
from lprm.training.engine import seeded

FEWEST_ROWS, MOST_ROWS = 16, 1_000  # in fine-tuning. By the upper one, little of the gain over training is left.
MOST_VARIABLES, MOST_CATEGORIES = 100, 2_000  # reading costs as the product of variables, terms and rows


def is_readable(table: Table) -> bool:
    return all(_needs_of(table).values())


def _needs_of(table: Table) -> dict[str, bool]:
    n_variables, n_categories = len(variable_keys(table)), sum(len(column.categories) for column in table.columns)
    return {
        f"1 to {MOST_VARIABLES} variables that tell rows apart, not {n_variables:,}": 0 < n_variables <= MOST_VARIABLES,
        f"at most {MOST_CATEGORIES:,} categories in all, not {n_categories:,}": n_categories <= MOST_CATEGORIES,
    }


def obstacle(source: NiaqueModel | None, table: Table, rows: Rows, head: str) -> str | None:
    """What the reader would need, if it cannot take these training rows."""
    n_rows = len(rows.targets)
    needs = {
        "a model with a reader (the default has one, and a fine-tuned model has none)": source is not None
        and source.reader,
        'the head "quantile"': head == "quantile",
        f"{FEWEST_ROWS} to {MOST_ROWS:,} training rows, not {n_rows:,}": FEWEST_ROWS <= n_rows <= MOST_ROWS,
        **_needs_of(table),
        "rows of equal weight": rows.weights is None or rows.weights.min() == rows.weights.max(),
    }
    return next((need for need, met in needs.items() if not met), None)


def read(source: NiaqueModel, processor: NiaqueProcessor, rows: Rows, seed: int, **changes: Any) -> NiaqueModel:
    """For the one table of `processor`. The seed draws the variables' codes."""
    known = processor.vocabulary
    with seeded(seed):
        model = source.rebuilt([0], [-1], [-1] * len(known.variables), [-1] * len(known.categories), **changes)
    write_table(source, processor.tokenizer(processor.table().name).unpacked(*rows), seed, model)
    return model
