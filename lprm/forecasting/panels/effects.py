"""The effects of a panel's other columns, such as a price, which would otherwise pass for changes of the level.

They are the same share in every series, and are estimated from changes over time. The network learns the rest.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from lprm.forecasting.panels.grid import means_by_period
from lprm.tables.panel import Effect
from lprm.tables.schema import Table

MOST_LABELS, MOST_TERMS, MOST_CELLS = 12, 40, 100_000  # the last are of the matrix of series by periods
LEAST_T = 2.0  # an effect counts only beyond so many standard errors


def fit_effects(
    table: Table, cells: np.ndarray, places: tuple[np.ndarray, np.ndarray], logs: np.ndarray, lags: Sequence[int]
) -> dict[str, Effect]:
    """`places` are each row's series and column in `logs`. Changes over each of `lags` are taken in turn."""
    n_series = max(1, min(len(logs), MOST_CELLS // logs.shape[1]))
    chosen = np.sort(np.random.default_rng(0).permutation(len(logs))[:n_series])
    rows = np.isin(places[0], chosen)
    series, columns, cells = np.searchsorted(chosen, places[0][rows]), places[1][rows], cells[rows]

    def changes(values: np.ndarray) -> np.ndarray:
        for lag in lags:
            values = values[:, lag:] - values[:, :-lag]
        return values

    terms: list[tuple[str, Effect]] = []
    y, xs = changes(logs[chosen]), []
    is_used = ~np.isnan(y)
    for index, term in _terms(table, cells):
        values = term.at(cells[:, index])
        x = changes(means_by_period(series, columns, values, (n_series, logs.shape[1])))[is_used]
        if len(x) and x.std() > 1e-9 and len(terms) < MOST_TERMS:
            terms.append((table.columns[index].name, term))
            xs.append(x)
    if not terms or not (sizes := np.abs(np.nan_to_num(y)).sum(axis=1) / is_used.sum(axis=1).clip(min=1)).any():
        return {}
    of_series, periods = np.nonzero(is_used)
    weights = 1 / (sizes + np.median(sizes[sizes > 0]))[of_series]
    effects: dict[str, Effect] = {}
    for (name, term), size in zip(terms, _coefficients(np.column_stack(xs), y[is_used], weights, periods), strict=True):
        if size:
            effects[name] = Effect(
                cells=term.cells, logs=size * term.logs + (effects[name].logs if name in effects else 0)
            )
    names = [column.name for column in table.columns]
    return {name: _centred(effect, cells[:, names.index(name)]) for name, effect in effects.items()}


def _centred(effect: Effect, cells: np.ndarray) -> Effect:
    logs = effect.at(cells[~np.isnan(cells)])
    return Effect(cells=effect.cells, logs=effect.logs - logs.mean(), spread=float(np.abs(logs - logs.mean()).mean()))


def _terms(table: Table, cells: np.ndarray) -> Iterator[tuple[int, Effect]]:
    """Shapes of effects, each with its column: one for each label of a category, and a line for a number."""
    for index, column in enumerate(table.columns):
        if index == table.exposure_index() or column.kind == "date" or np.isnan(cells[:, index]).all():
            continue
        if column.kind == "category":
            codes = np.arange(len(column.categories) if len(column.categories) <= MOST_LABELS else 0)
            yield from ((index, Effect(cells=codes, logs=codes == code)) for code in codes)
        elif len(knots := np.unique(column.quantiles["value"])) > 1:
            # A quantity that spans a wide ratio acts by its log, as a price does. It may go on for a while.
            is_wide = knots[0] > 0 and knots[-1] > 3 * knots[0]
            line = np.log(knots) if is_wide else knots
            line = np.concatenate([[line[0] - np.ptp(line) / 2], line, [line[-1] + np.ptp(line) / 2]])
            shape = (line - np.median(line)) / np.ptp(line)
            yield index, Effect(cells=np.exp(line) if is_wide else line, logs=shape)


def _coefficients(x: np.ndarray, y: np.ndarray, weights: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Weighted least squares, shrunk toward 0 by standard errors that let the rows of one period share a shock."""
    x, y = ((values - np.average(values, axis=0, weights=weights**2)) for values in (x, y))
    x, y = x * weights[:, None], y * weights
    gram = x.T @ x
    inverse = np.linalg.inv(gram + 1e-3 * np.diag(np.diag(gram)))
    found = inverse @ x.T @ y
    scores = np.array([np.bincount(periods, terms) for terms in x.T * (y - x @ found)])
    variances = ((inverse @ scores) ** 2).sum(axis=1)
    return np.asarray(found * (1 - LEAST_T**2 * variances / np.maximum(found**2, 1e-300)).clip(min=0))
