"""Which tables the reader can take."""

from lprm.corpus.blocks import Rows
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.schema import Table
from lprm.tables.vocabulary import variable_keys

FEWEST_ROWS, MOST_ROWS = (
    16,
    1_000,
)  # context rows in fine-tuning. At the upper limit the reader adds little to training.
MOST_VARIABLES, MOST_CATEGORIES = 100, 2_000  # the reader's cost grows as variables times terms times rows


def columns_fit(table: Table) -> bool:
    """Whether the table is within the limits on variables and categories."""
    return all(_column_requirements(table).values())


def obstacle(source: NiaqueModel | None, table: Table, rows: Rows, head: str) -> str | None:
    """The first requirement of the reader that this fit does not meet, worded to follow "needs", or None."""
    n_rows, has_reader = len(rows.targets), source is not None and source.reader is not None
    requirements = {
        "a model with a reader (the default has one, and a fine-tuned model has none)": has_reader,
        'the head "quantile"': head == "quantile",
        f"{FEWEST_ROWS} to {MOST_ROWS:,} training rows, not {n_rows:,}": FEWEST_ROWS <= n_rows <= MOST_ROWS,
        **_column_requirements(table),
        "rows of equal weight": rows.weights is None or rows.weights.min() == rows.weights.max(),
    }
    return next((requirement for requirement, met in requirements.items() if not met), None)


def _column_requirements(table: Table) -> dict[str, bool]:
    n_variables, n_categories = len(variable_keys(table)), sum(len(column.categories) for column in table.columns)
    return {
        f"1 to {MOST_VARIABLES} variables that tell rows apart, not {n_variables:,}": 0 < n_variables <= MOST_VARIABLES,
        f"at most {MOST_CATEGORIES:,} categories in all, not {n_categories:,}": n_categories <= MOST_CATEGORIES,
    }
