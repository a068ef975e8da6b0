"""Asking a network for fewer levels than the grid has, and filling in the rest with a monotone cubic curve."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from lprm.distributions.grid import INNER

LEVEL_COUNTS = (7, 9, 13, 21, len(INNER))
_CROWDING = 1.3  # how much closer the levels are in the middle, where most of the probability is


def probits(n_levels: int) -> np.ndarray:
    """The z of each level. They span the grid."""
    if n_levels == len(INNER):
        return INNER
    return INNER[-1] * np.sinh(_CROWDING * np.linspace(-1, 1, n_levels)) / np.sinh(_CROWDING)


def fill(quantiles: Any, n_levels: int, constant: Callable[[np.ndarray], Any] = np.asarray) -> Any:
    """From sorted quantiles at `probits` to sorted ones at `INNER`. `constant` turns an array into their type.

    The slope at a level is a weighted harmonic mean of those on either side, as in SciPy's `PchipInterpolator`.
    """
    if n_levels == len(INNER):
        return quantiles
    gaps, weight, of_values, of_slopes = map(constant, _constants(n_levels))
    secants = (quantiles[:, 1:] - quantiles[:, :-1]) / gaps
    before, after = secants[:, :-1], secants[:, 1:]
    slopes = before * after / (weight * after + (1 - weight) * before + 1e-300)
    return quantiles @ of_values + slopes @ of_slopes


@cache
def _constants(n_levels: int) -> tuple[np.ndarray, ...]:
    """The curve is linear in the values and in the inner slopes. At either end it has no curvature."""
    z, basis = probits(n_levels), np.eye(2 * n_levels - 2)
    gaps, values, inner = np.diff(z), basis[:, :n_levels], basis[:, n_levels:]
    secants = np.diff(values) / gaps
    first, last = ((3 * secants[:, end] - inner[:, end]) / 2 for end in (0, -1))
    slopes, left = np.column_stack([first, inner, last]), np.searchsorted(z[1:-1], INNER)
    t, secant = (INNER - z[left]) / gaps[left], secants[:, left]
    bend = (1 - t) * (slopes[:, left] - secant) - t * (slopes[:, left + 1] - secant)  # Hermite's cubic
    matrix = values[:, left] + gaps[left] * t * (secant + (1 - t) * bend)
    weight = (gaps[:-1] + 2 * gaps[1:]) / (3 * (gaps[:-1] + gaps[1:]))
    return gaps, weight, matrix[:n_levels].copy(), matrix[n_levels:].copy()
