"""The heads of `models.heads`: from the members' vectors to each row's uncalibrated quantile function."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import gammaln, ndtr

from lprm.distributions import grid, thinning
from lprm.distributions.arrays import Array, interpolate, probit, running_sum, side_by_side
from lprm.distributions.quantile_function import QuantileFunction
from lprm.export import special
from lprm.export.graph import op
from lprm.export.layers import array, linear, relu
from lprm.models.heads import bernstein, gaussian, likelihood, mixture, tracing

Pool = Callable[
    [Sequence[Array], int, float], QuantileFunction
]  # of the members' raw outputs, `size` and a least scale


class Head(NamedTuple):
    """A head in two steps. The first is in float32, and the second in float64."""

    raw: Callable[[Any, Array], Array]  # from a member's head and its vectors to (rows, `size`)
    pool: Pool
    size: Callable[[Any], int]  # of a member's head


class _Density(NamedTuple):
    tails: Callable[[Array], tuple[Array, Array]]
    landmarks: Array
    n_landmarks: int


def _quantiles(head: Any, features: Array) -> Array:
    z = thinning.probits(head.n_levels)
    terms = np.column_stack([np.ones(len(z)), *([2 * ndtr(z) - 1, z / 2] if head.probit else [ndtr(z)])])
    width, readout = head.readout.in_features, array(head.readout.weight)[0]
    b, parts, constant = features, [], array(head.readout.bias)  # the prediction is the sum of the last two
    for r, block in enumerate(head.blocks):
        film = np.vstack([array(block.film.bias), array(block.film.weight).T])
        gain, shift = 1 + terms @ film[:, :width], terms @ film[:, width:]  # (levels, width)
        weight, bias = readout @ array(block.output.weight), readout @ array(block.output.bias)
        n_levels = len(z) if r else 1  # the first block's layers run once for all levels
        flat = relu(linear(block.input, b))
        u = flat.reshape(-1, n_levels, width)
        h = u * gain + shift
        for layer in block.layers:
            h = relu(linear(layer, h.reshape(-1, width))).reshape(-1, len(z), width)
        if block.layers:
            parts.append(h @ weight)
        else:  # without forming h, which the last block then never needs
            parts.append((u * (gain * weight)).sum(axis=2) if r else flat @ (gain * weight).T)
        constant = constant + bias + (0 if block.layers else shift @ weight)
        if block.skip is not None:
            b = relu(linear(block.skip, b).reshape(-1, n_levels, width) + h).reshape(-1, width)
    return sum(parts[1:], parts[0] + constant)


def _pool_quantiles(raws: Sequence[Array], size: int, least_scale: float) -> QuantileFunction:
    """After its sort, `grid.complete` is linear. Its matrix is found from its answers to rising steps."""
    total = np.sort(side_by_side(*raws).reshape(-1, len(raws), size)).astype(float).sum(axis=1)
    steps = np.triu(np.ones((len(grid.INNER) + 1, len(grid.INNER))))
    *answers, offset = grid.complete(torch.from_numpy(steps)).numpy()
    completion = np.linalg.solve(steps[:-1], np.array(answers) - offset) / len(raws)
    return QuantileFunction(thinning.fill(total, size) @ completion + offset)


def _parameters(head: Any, features: Array) -> Array:
    for layer in head.layers:
        features = features + relu(linear(layer, features))
    return likelihood.GAIN * linear(head.output, features)


def _mean_and_constant(head: Any, features: Array) -> Array:
    return side_by_side(_parameters(head, features), gaussian.CONSTANT_GAIN * array(head.spread.weight))


def _pool_normals(raws: Sequence[Array], size: int, least_scale: float) -> QuantileFunction:
    raws = [raw.astype(float) for raw in raws]
    return QuantileFunction(
        sum(raw[:, :1] + (least_scale + _positive(raw[:, 1:])) * grid.KNOTS for raw in raws) / len(raws)
    )


def _mixture(raw: Array, size: int, least_scale: float) -> _Density:
    n = size // 3
    logits, offsets, scales = (raw[:, 1 + part * n : 1 + (part + 1) * n] for part in range(3))
    scales = least_scale + 0.7 * _positive(scales)
    means = raw[:, :1] + offsets + np.linspace(-1, 1, n + 2)[1:-1] * (scales.sum(axis=1, keepdims=True) / n)
    weights, means, scales = op("Softmax", logits)[:, None], means[:, :, None], scales[:, :, None]

    def tails(y: Array) -> tuple[Array, Array]:
        below, above = special.tails((y[:, None] - means) / scales)  # (rows, components, points)
        return (weights @ below)[:, 0], (weights @ above)[:, 0]

    n_landmarks = n * len(mixture._LANDMARKS)
    return _Density(tails, (means + scales * np.array(mixture._LANDMARKS)).reshape(-1, n_landmarks), n_landmarks)


def _bernstein(raw: Array, size: int, least_scale: float) -> _Density:
    order, knee = size - 4, bernstein.KNEE
    location, span, shift, easing = (raw[:, part : part + 1] for part in range(4))
    easing = bernstein.MOST_EASING / (1 + np.exp(-2 * easing))
    slopes = bernstein.FIRST_SPAN * (bernstein.LEAST_SLOPE + _positive(raw[:, 4:]))
    span = bernstein.FIRST_SPAN * _positive(span) + least_scale * slopes.max(axis=1, keepdims=True)
    theta = running_sum(slopes) / order
    theta = theta - theta[:, [order // 2]] - shift
    k = np.arange(order, dtype=float)
    log_binomials = gammaln(order) - gammaln(k + 1) - gammaln(order - k)
    coefficients = np.concatenate([theta[:, :-1, None], slopes[:, :, None]], axis=2)  # (rows, order, 2)

    def tails(y: Array) -> tuple[Array, Array]:
        u = 0.5 + (y - location) / span
        t = u.clip(bernstein._EDGE, 1 - bernstein._EDGE)
        both = op("Softmax", np.log(t / (1 - t))[:, :, None] * k + log_binomials) @ coefficients
        z = both[:, :, 0] + both[:, :, 1] * (t / order + u - t)
        return special.tails(z - easing * (special.softplus(3 * (z - knee)) - special.softplus(3 * (-z - knee))) / 3)

    far = knee + 5 / (1 - easing)
    low = ((-far - theta[:, :1]) / slopes[:, :1]).clip(max=-0.1)
    high = 1 + ((far - theta[:, -1:]) / slopes[:, -1:]).clip(min=0.1)
    u = side_by_side(low, np.array([bernstein._LANDMARKS]), high)
    return _Density(tails, location + span * (u - 0.5), len(bernstein._LANDMARKS) + 2)


def _traced(density: Callable[[Array, int, float], _Density]) -> Pool:
    return lambda raws, size, least_scale: _trace([density(raw.astype(float), size, least_scale) for raw in raws])


def _trace(densities: Sequence[_Density]) -> QuantileFunction:
    """As `tracing.trace`, of the mean of the densities."""
    bulk, reach = tracing.BULK, tracing.REACH

    def rising_z(y: Array, n_knots: int) -> Array:
        below, above = (sum(side) / len(densities) for side in zip(*(d.tails(y) for d in densities), strict=True))
        z = probit(below, above)
        for step in 2 ** np.arange(math.ceil(math.log2(n_knots))):  # the running maximum
            z = np.maximum(z, z[:, (np.arange(n_knots) - step).clip(min=0)])
        return z + tracing.STRICT * np.arange(n_knots)

    n_knots = sum(density.n_landmarks for density in densities)
    y = np.sort(side_by_side(*(density.landmarks for density in densities)))
    for n_next in tracing.N_KNOTS:
        z = rising_z(y, n_knots)
        ends = interpolate(np.array([[-bulk, bulk]]), z, y)
        low, high = ends[:, :1], ends[:, 1:]
        length = special.asinh(z.clip(-reach, reach) / bulk) + 1.5 * (y.clip(low, high) - low) / (high - low)
        shares = np.linspace(1e-6, 1 - 1e-6, n_next)
        y, n_knots = interpolate(length[:, :1] + shares * (length[:, -1:] - length[:, :1]), length, y), n_next
    return QuantileFunction(y, rising_z(y, n_knots))


def _positive(raw: Array) -> Array:
    return special.softplus(2 * raw) / math.log(2)


HEADS = {
    "quantile": Head(_quantiles, _pool_quantiles, lambda head: head.n_levels),
    "bernstein": Head(_parameters, _traced(_bernstein), lambda head: head.output.out_features),
    "mixture": Head(_parameters, _traced(_mixture), lambda head: head.output.out_features),
    "gaussian": Head(_parameters, _pool_normals, lambda head: 2),
    "gaussian-constant": Head(_mean_and_constant, _pool_normals, lambda head: 2),
}
