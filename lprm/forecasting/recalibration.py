"""Taking recent rows into a fitted model, of any table."""

import numpy as np
import pandas as pd

from lprm.answers.predictor import Predictor
from lprm.answers.recalibration import updating
from lprm.forecasting.panels.updating import with_rows_taken_in
from lprm.tables.schema import Table


def recalibrated(
    predictor: Predictor, frame: pd.DataFrame, cells: np.ndarray, targets: np.ndarray, sides: np.ndarray
) -> Table:
    """The predictor's table after the rows of `frame`, which all have a target. `sides` are their censoring."""
    table = updating.recalibrated(predictor, cells, targets, sides)
    return with_rows_taken_in(table, frame, cells, targets) if table.panel else table
