"""Fitting what `answers/monotone.py` needs: each constrained column's average effect, and the lattice's vertices."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtri

from lprm.answers import monotone
from lprm.answers.predictor import Predictor
from lprm.distributions.levels import even_levels
from lprm.distributions.pinball import pinball
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.weights import fair_sample
from lprm.errors import warn
from lprm.fitting.clock import Clock
from lprm.fitting.monotone import vertex_tuning
from lprm.fitting.options import FitOptions
from lprm.hub.folders import Bundle
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.schema import Axis, Curve, Monotone, Table, Target
from lprm.tables.stand_ins import stand_ins
from lprm.tables.training_data import TrainingData

# The lattices to try, by the number of constrained columns. A prediction runs the network once for each vertex.
SHAPES: dict[int, list[tuple[int, ...]]] = {
    1: [(8,), (16,)],
    2: [(4, 4), (6, 6), (9, 8)],
    3: [(3, 3, 3), (5, 4, 4), (6, 6, 5)],
    4: [(3, 3, 3), (4, 3, 3, 3), (5, 4, 4, 3)],
}
FAIR_COST = 0.005  # a lattice that adds less than this share to the CRPS is fine enough
LEAST_GAIN = 0.15  # of that cost, which a finer lattice must save. What a false constraint costs, none can.
MOST_ROWS = 20_000  # that the curves and vertices are taken from
STEP_ROWS = 48  # measure one step of a curve
TRIAL_ROWS = 128  # measure how far the constraints move the answers
CURVE_LEVELS = np.unique([*np.linspace(0, 1, 25), 0.005, 0.02, 0.98, 0.995])  # of the column, where its curve is taken
BEYOND = np.array([0.05, 0.15, 0.4, 1.0, 3.0])  # it is also taken this many ranges beyond each end
OUTER_SHARE = 0.16  # of one vertex's share of the rows, that lie beyond each outer vertex
LEAST_EFFECT = 1e-3  # over a column's range, in labels. Where the average effect is flat, rank places a row instead.
CONTRADICTION = 0.5  # a curve that has to move by this many standard deviations of an answer gets a warning
_LEVELS = even_levels(20)
_Z = ndtri(_LEVELS)


def constrain(
    bundle: Bundle, data: TrainingData, directions: Mapping[str, int], options: FitOptions, deadline: float = math.inf
) -> Bundle:
    """The fitted model with these constraints, by the names of its columns."""
    free = Predictor(bundle.model, bundle.processor, device=options.device)
    cells = data.cells.copy()
    for place, column in enumerate(data.table.columns):
        if column.name in directions:  # their curves and vertices are stored
            cells[:, place] = stand_ins(cells[:, place])
    if np.ptp(data.weights) > 0:
        cells = cells[fair_sample(data.weights, len(cells), np.random.default_rng(0))]
    of_labels = {name: data.table.target.sign * direction for name, direction in directions.items()}
    bound = constrained(free, cells, of_labels, options.max_steps, deadline)
    if bundle.record and (results := bundle.record.results):
        rows, comma, rest = results.rows.partition(",")
        results.rows = f"{rows} before the monotone constraints{comma}{rest}"
    model = bundle.model if bound.model is free.model else bound.model.cpu().eval()
    return replace(bundle, model=model, processor=bound.processor)


def constrained(
    free: Predictor,
    cells: np.ndarray,
    directions: Mapping[str, int],
    max_steps: int | None = None,
    deadline: float = math.inf,
) -> Predictor:
    """A predictor that obeys the constraints. Its network is tuned to the lattice if that moves the answers less."""
    table = constrained_table(free, cells, directions, deadline)
    n_steps = vertex_tuning.STEPS if max_steps is None else min(max_steps, vertex_tuning.STEPS)
    # A sample of its own answers would blur what a head with a density has learned.
    can_be_tuned = isinstance(free.model, NiaqueModel) and free.model.config.head == "quantile"
    can_be_tuned &= not _goes_by_chances(table.target)
    if not can_be_tuned or n_steps < vertex_tuning.FEWEST_STEPS or time.monotonic() > deadline:
        return Predictor(free.model, free.processor.with_tables([table]))

    cells = cells[np.random.default_rng(1).permutation(len(cells))]
    sample = cells[: 2 * TRIAL_ROWS]
    answers = free.answers(sample).on_grid()

    def tried(model: NiaqueModel) -> tuple[float, Predictor]:
        moved = Predictor(model, free.processor.with_tables([_with_spread(table, 0.0)])).answers(sample)
        cost, spread = _cost(answers, moved.on_grid())
        return cost, Predictor(model, free.processor.with_tables([_with_spread(table, spread)]))

    cost, untuned = tried(free.model)
    if cost < FAIR_COST:
        return untuned
    tuned_cost, tuned = tried(vertex_tuning.tuned_to_vertices(free, table, cells, n_steps, Clock(deadline)))
    return tuned if tuned_cost < cost else untuned


def constrained_table(
    predictor: Predictor, cells: np.ndarray, directions: Mapping[str, int], deadline: float = math.inf
) -> Table:
    """The predictor's table, with the coarsest lattice that keeps these rows' answers."""
    table = predictor.table
    cells = cells[np.random.default_rng(0).permutation(len(cells))[:MOST_ROWS]]
    own = {column.name: cells[:, place] for place, column in enumerate(table.columns) if column.name in directions}
    curves = {name: _curve(predictor, cells, name, directions[name]) for name in own}
    effects, sample = {name: monotone.effect(curves[name], own[name]) for name in own}, cells[:TRIAL_ROWS]
    free = predictor.answers(sample).on_grid()

    by_chances, best, least_cost = _goes_by_chances(table.target), None, math.inf
    for shape in SHAPES[min(len(own), max(SHAPES))]:
        sized = zip(_groups(effects, len(shape)), shape, strict=True)
        axes = [_axis(names, size, curves, own, 0 if by_chances else OUTER_SHARE) for names, size in sized]
        lattice = Monotone(curves=curves, axes=axes, spread=0.0, by_chances=by_chances)
        trial = table.model_copy(update={"monotone": lattice})
        moved = Predictor(predictor.model, predictor.processor.with_tables([trial])).answers(sample)
        cost, spread = _cost(free, moved.on_grid())
        if best and cost > (1 - LEAST_GAIN) * least_cost:
            break
        best, least_cost = lattice if by_chances else lattice.model_copy(update={"spread": spread}), cost
        if cost < FAIR_COST or time.monotonic() > deadline:
            break
    return table.model_copy(update={"monotone": best})


def _goes_by_chances(target: Target) -> bool:
    """Whether the point masses are more than the ends of what the network learned."""
    return bool(target.apart) or target.has_count_law or (target.kind == "count" and len(target.masses) > 1)


def _with_spread(table: Table, spread: float) -> Table:
    assert table.monotone
    return table.model_copy(update={"monotone": table.monotone.model_copy(update={"spread": spread})})


def _cost(free: QuantileFunction, moved: QuantileFunction) -> tuple[float, float]:
    """The share by which the `moved` answers raise the CRPS if the `free` ones are true, at their best added spread.

    Calibration saw the free answers. What the constraints move them by is error that it did not count.
    """
    draws = free.at(_Z)

    def loss(answers: QuantileFunction) -> float:
        return float(pinball(draws[..., None] - answers.at(_Z)[:, None], _LEVELS).mean())

    spreads = np.linspace(0, 1.5, 13) * np.sqrt(np.square(moved.at(_Z) - draws).mean())
    losses = [loss(moved.with_noise(spread)) for spread in spreads]
    return min(losses) / max(loss(free), 1e-12) - 1, float(spreads[np.argmin(losses)])


def _curve(predictor: Predictor, cells: np.ndarray, name: str, direction: int) -> Curve:
    """A column's accumulated local effect, made monotone. Each step is measured on the rows that lie nearest to it."""
    place = [column.name for column in predictor.table.columns].index(name)
    column = predictor.table.columns[place]
    rows = cells[~np.isnan(cells[:, place])]
    if not len(rows):  # the column is so sparse that the sample has none of its cells
        rows = np.repeat(cells[:1], 2, axis=0)
        rows[:, place] = column.quantiles["value"][0], column.quantiles["value"][-1]
    rows = rows[(direction * rows[:, place]).argsort(kind="stable")]
    ordered = direction * rows[:, place]
    inside = np.unique(np.quantile(ordered, CURVE_LEVELS, method="nearest"))
    beyond = BEYOND * (np.ptp(inside) or max(abs(inside[0]), 1.0))
    values = np.unique([*(inside[0] - beyond), *inside, *(inside[-1] + beyond)])

    n_near = min(STEP_ROWS, len(rows))
    firsts = (np.searchsorted(ordered, values[1:]) - n_near // 2).clip(0, len(rows) - n_near)
    probes = np.stack([rows[firsts[:, None] + np.arange(n_near)]] * 2)  # (2, steps, rows, columns)
    probes[..., place] = direction * np.stack([values[:-1], values[1:]])[..., None]
    probes = probes.reshape(-1, cells.shape[1])
    draws = predictor.answers(probes).on_grid().at(_Z)
    draws = draws.reshape(2, -1, n_near, len(_Z))
    means, spreads = (
        np.append(0, np.diff(each.mean(axis=-1), axis=0).cumsum()) for each in (draws.mean(-1), draws.std(-1))
    )

    ranks = (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (2 * len(ordered))
    weights = np.gradient(ranks) + 1e-9
    effects = isotonic_regression(means, weights=weights).x
    if np.sqrt(np.average((effects - means) ** 2, weights=weights)) > CONTRADICTION * draws.std(-1)[:, 5:-5].mean():
        way = "rise" if direction == predictor.table.target.sign else "fall"
        warn(
            f'In these rows the target does not only {way} as "{name}" grows. The '
            "model obeys the constraint all the same, which makes it less accurate. Check the direction."
        )

    low, high = np.searchsorted(values, inside[[0, -1]])
    widenings = np.zeros(len(values))
    widenings[high:] = np.maximum.accumulate(spreads[high:]) - spreads[high]
    widenings[low::-1] = spreads[low] - np.maximum.accumulate(spreads[low::-1])
    effects = effects - np.average(effects, weights=weights) + LEAST_EFFECT * ranks
    return Curve(
        direction=1 if direction > 0 else -1,
        values=values.tolist(),
        effects=effects.tolist(),
        widenings=widenings.tolist(),
    )


def _groups(effects: dict[str, np.ndarray], n_axes: int) -> list[list[str]]:
    """The columns of each axis, the strongest axis first.

    If there are more columns than axes, some share one. Those are the ones that least is lost by: weak columns, and
    columns that rise and fall together.
    """
    groups: dict[tuple[str, ...], np.ndarray] = {(name,): np.nan_to_num(own) for name, own in effects.items()}
    while len(groups) > n_axes:
        names, covariance = list(groups), np.cov(list(groups.values()))
        deviations = np.sqrt(covariance.diagonal())
        losses = np.outer(deviations, deviations) - covariance + np.diag(np.full(len(names), np.inf))
        first, second = (names[index] for index in np.unravel_index(losses.argmin(), losses.shape))
        groups[first + second] = groups.pop(first) + groups.pop(second)
    return [list(names) for names in sorted(groups, key=lambda names: -groups[names].var())]


def _axis(names: list[str], size: int, curves: dict[str, Curve], cells: dict[str, np.ndarray], outer: float) -> Axis:
    """Vertices among the points where all the axis's columns have the same rank, spaced by both effect and rank."""
    candidates = {}
    for name in names:
        direction, present = curves[name].direction, cells[name][~np.isnan(cells[name])]
        present = direction * present if len(present) else np.median(curves[name].values, keepdims=True)
        candidates[name] = direction * np.quantile(present, np.linspace(0, 1, 201), method="nearest")
    effects, firsts = np.unique(sum(monotone.effect(curves[name], candidates[name]) for name in names), True)
    if len(effects) > size:
        of_rows = np.sort(sum(np.nan_to_num(monotone.effect(curves[name], cells[name])) for name in names))
        low, high = np.quantile(of_rows, [outer / size, 1 - outer / size])
        lengths = (effects - low) / max(high - low, 1e-12) + np.searchsorted(of_rows, effects) / len(of_rows)
        firsts = firsts[np.unique(np.abs(lengths[:, None] - np.linspace(0, 2, size)).argmin(axis=0))]
    vertices = {name: own[firsts].tolist() for name, own in candidates.items()}

    positions, _ = monotone.locate(Axis(vertices=vertices, weights=[]), curves, cells)
    shares = (1 - np.abs(positions[:, None] - np.arange(len(firsts)))).clip(min=0).mean(axis=0)
    return Axis(vertices=vertices, weights=(shares + 1e-3).tolist())
