"""Special functions in float64, which ONNX Runtime lacks. The normal's are polynomials, fitted here to SciPy's."""

from collections.abc import Callable

import numpy as np
from scipy import special

from lprm.distributions.arrays import Array

_DEGREE = 13
FARTHEST_Z = 37.0  # the largest z whose tail float64 can hold


def tails(z: Array) -> tuple[Array, Array]:
    """Phi(z) and Phi(-z), each with a relative error below 1e-8."""
    t = 1 / (1 + np.abs(z) / 3)
    scaled = _approximation(lambda t: special.erfcx(3 * (1 / t - 1) / np.sqrt(2)) / (2 * t), 0, 1, t)
    smaller = t * scaled * np.exp(-0.5 * z * z)
    is_negative, larger = z < 0, 1 - smaller
    return np.where(is_negative, smaller, larger), np.where(is_negative, larger, smaller)


def depth_of(tail: Array) -> Array:
    """The z >= 0 beyond which a normal has this probability, up to `FARTHEST_Z`."""
    ends = special.ndtr(-FARTHEST_Z), 0.5
    roots = np.sqrt(-2 * np.log(ends))  # the root is nearly z, and what is left is smooth in its logarithm
    root = np.sqrt(-2 * np.log(tail.clip(*ends)))
    low, high = np.log(roots[::-1])
    return root - _approximation(lambda u: np.exp(u) + special.ndtri_exp(-np.exp(2 * u) / 2), low, high, np.log(root))


def softplus(x: Array) -> Array:
    return x.clip(min=0) + np.log(1 + np.exp(-np.abs(x)))


def asinh(x: Array) -> Array:
    return np.log(x + np.sqrt(1 + x * x))


def _approximation(function: Callable[[np.ndarray], np.ndarray], low: float, high: float, x: Array) -> Array:
    """The function's Chebyshev interpolant between `low` and `high`, at x."""
    series = np.polynomial.Chebyshev.interpolate(function, _DEGREE, [low, high])
    *rest, result = np.polynomial.chebyshev.cheb2poly(series.coef)
    centred = (x - (low + high) / 2) * (2 / (high - low))
    for coefficient in reversed(rest):
        result = result * centred + coefficient
    return result
