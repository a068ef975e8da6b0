"""Running an exported file beside its model, so that one that answers differently is never written."""

import numpy as np
import onnxruntime
import pandas as pd

from lprm.answers.predictor import Predictor
from lprm.errors import LprmError
from lprm.export.assembly import OUTPUTS, input_names
from lprm.export.cells import takes_text
from lprm.tables.cells import zones
from lprm.tables.cells.matrix import parse_column
from lprm.tables.cells.raw import RawColumn
from lprm.tables.cells.report import ParseReport
from lprm.tables.schema import Column

N_ROWS = 120
TOLERANCE = 1e-3  # in the target's spread, or in the answer's distance from its centre if that is larger
# Float32 products round differently in each library. That can move a count by 1, or a quantile across a gap between
# two peaks, so this many of the rows may differ.
MOST_DIFFERING = 2


def check(content: bytes, predictor: Predictor, levels: np.ndarray) -> None:
    """Compare the two on made-up rows: a third is ordinary, a third has gaps, and a third goes outside training."""
    table, random = predictor.table, np.random.default_rng(0)
    inputs = [_made_up(column, column.name == table.target.exposure, random) for column in table.columns]
    cells = [_cells(values, column) for values, column in zip(inputs, table.columns, strict=True)]
    distribution = predictor.predict(np.column_stack(cells))
    expected = np.column_stack([distribution.mean(), distribution.quantiles(levels)])

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    found = np.column_stack(session.run(OUTPUTS, dict(zip(input_names(table), inputs, strict=True))))
    errors = np.abs(found - expected) / np.maximum(table.target.scale, np.abs(expected - table.target.center))
    if (n_differing := int((~(errors <= TOLERANCE)).any(axis=1).sum())) > MOST_DIFFERING:
        raise LprmError(
            f"The exported file would answer differently from the model, in {n_differing} of {N_ROWS} made-up rows "
            f"(by up to {errors.max():.2g} of the target's spread), so it was not written. Serve this model with "
            f"NiaqueRegressor.from_pretrained, and report this as a bug, with onnxruntime {onnxruntime.__version__}."
        )


def _cells(values: np.ndarray, column: Column) -> np.ndarray:
    if takes_text(column):
        return parse_column(RawColumn(pd.Series(values)), column, ParseReport())
    return values if column.zone == zones.AS_WRITTEN else zones.on_clock(values, column.zone)


def _made_up(column: Column, is_exposure: bool, random: np.random.Generator) -> np.ndarray:
    third = np.arange(N_ROWS) % 3
    is_missing, is_outside = ((third == part) & (random.random(N_ROWS) < 0.3) for part in (1, 2))
    if takes_text(column):
        known, n_words = (
            np.array(column.categories or column.levels or list(column.words), object),
            3 if column.words else 1,
        )
        labels = np.array(list(map(" ".join, random.choice(known, (N_ROWS, n_words)))), object)
        return np.where(is_missing, "", np.where(is_outside, labels + "?", labels))
    quantiles = column.quantiles["value"]
    values = np.interp(random.random(N_ROWS), np.linspace(0, 1, len(quantiles)), quantiles)
    if is_exposure:
        return np.where(is_outside, 3 * values, values)
    values += is_outside * random.uniform(-1.5, 1.5, N_ROWS) * np.ptp(quantiles)
    return np.where(is_missing, np.nan, values)
