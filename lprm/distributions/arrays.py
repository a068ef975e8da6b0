"""The arrays that answers are made of, and the few operations on them that NumPy lacks.

Code that computes an answer is written once, in NumPy. Export runs the same code on the values of an ONNX graph, which
take part in NumPy's own dispatch (`__array_ufunc__` and `__array_function__`). So such code must not branch on the
contents of an array, ask for its length, or assign into it. `export/graph.py` lists the functions that it may call.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from scipy.special import ndtri

Array = Any  # an ndarray, a number, or a value of a graph that is being exported


def is_traced(array: Array) -> bool:
    return hasattr(array, "graph")


def may_hold(condition: Array) -> bool:
    """False only if the condition is known to hold nowhere. It lets a step skip work that would change nothing."""
    return is_traced(condition) or bool(np.any(condition))


def _traceable(function: Callable[..., Array]) -> Callable[..., Array]:
    """Hand a call to the graph if any argument is one of its values, as NumPy's functions do."""

    @wraps(function)
    def dispatch(*arrays: Array) -> Array:
        for array in filter(is_traced, arrays):
            return array.__array_function__(dispatch, (), arrays, {})
        return function(*arrays)

    return dispatch


@_traceable
def interpolate(x: Array, xs: Array, ys: Array) -> Array:
    """`grid.interpolate` for arrays. Each has a row for each row of the result, or a single one for all."""
    import torch  # here, because sharding needs this module and no torch

    from lprm.distributions import grid

    return grid.interpolate(*(torch.from_numpy(np.require(array, float, ("C", "W"))) for array in (x, xs, ys))).numpy()


@_traceable
def side_by_side(*parts: Array) -> Array:
    """`np.hstack` of matrices. One that has a single row is repeated."""
    [n_rows] = np.broadcast_shapes(*(part.shape[:1] for part in parts))
    return np.hstack([np.broadcast_to(part, (n_rows, part.shape[1])) for part in parts])


@_traceable
def probit(below: Array, above: Array) -> Array:
    """The z of a level, from the probabilities on both its sides, so that it is accurate in either tail."""
    return ndtri(np.minimum(below, above).clip(min=1e-299)) * np.sign(above - below)


@_traceable
def take(table: np.ndarray, places: Array) -> Array:
    """`table[places]`, for a constant vector and places that may be floats."""
    return table[places.astype(np.int64)]


def running_sum(steps: Array) -> Array:
    """The sums of each row's first 0, 1, 2, ... steps."""
    return side_by_side(np.zeros((1, 1)), steps.cumsum(axis=1))


def as_column(values: Array) -> Array:
    """One value for each row as (rows, 1). A number stays as it is."""
    return values if np.isscalar(values) else values[:, None]
