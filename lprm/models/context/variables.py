"""Which numbers of a table the in-context model sees: the parts of its dates, and of a wide table its likeliest."""

import numpy as np

from lprm.tables.cells.dates import PARTS
from lprm.tables.screening import likeliest
from lprm.tables.tokenizer import Tokenizer

MOST_VARIABLES = 48  # with settings of their own in the process. In a wider table, one of them is the pool.
LARGEST_CELL = 1e300  # so that the range of a column is finite


def variables_of(cells: np.ndarray, tokenizer: Tokenizer) -> np.ndarray:
    """(rows, columns) gives (rows, variables). A table without columns gets one variable that says nothing."""
    if not len(tokenizer.columns):
        return np.zeros((len(cells), 1))
    variables = tokenizer.variable_cells(cells).T.clip(-LARGEST_CELL, LARGEST_CELL)
    for slot, part in tokenizer.dates:
        present = ~np.isnan(variables[:, slot])
        variables[present, slot] = PARTS[part](variables[present, slot])
    if timeline := tokenizer.table.timeline:  # what happens after the last time is the trend's to say
        variables[:, tokenizer.time_slots] = variables[:, tokenizer.time_slots].clip(timeline.first, timeline.last)
    return variables


def categorical_variables(tokenizer: Tokenizer) -> np.ndarray:
    return np.isin(np.arange(max(1, len(tokenizer.columns))), [slot for slot, _ in tokenizer.categorical])


def with_own_settings(variables: np.ndarray, is_category: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The indices of the variables that get settings of their own. The others are pooled."""
    if variables.shape[1] <= MOST_VARIABLES:
        return np.arange(variables.shape[1])
    return likeliest(variables, is_category, labels, MOST_VARIABLES - 1)
