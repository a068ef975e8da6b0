"""Fitting an additive model to any likelihood, with as much detail as the rows' evidence supports.

Each term's weights have a normal prior. Its variance is set by the evidence, in Laplace's approximation, with the
updates of MacKay (1992). So on few events the model shrinks to a constant or to a line, and on many it finds bends,
steps and interactions. The intercept has no prior, which makes a logistic or Poisson model's total the actual one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import linalg

from lprm.additive.model import Additive, Factor, Shape, Term, functions_of
from lprm.tables.schema import Table
from lprm.tables.vocabulary import variable_keys

LogLikelihood = Callable[[np.ndarray], np.ndarray]  # of each row, from the model's value for each. It must be concave.
Factors = tuple[Factor, ...]

# The variance of a weight before any evidence, by the shape of its term.
USUAL_VARIANCES = {"line": 0.04, "bends": 0.002, "steps": 0.002, "labels": 0.04, "absent": 0.04, "pair": 0.015}
POOLING = 2.0  # how many weights' evidence it takes to move a term's variance from that of the others of its shape
MOST_VARIABLES, MOST_BENT, MOST_PAIRED = 150, 24, 16  # those that tell most by themselves
MOST_LABELS, PAIRED_LABELS, MOST_WEIGHTS = 200, 8, 900  # of a column, of a column in a pair, and before any pair
PAIR_ROUNDS, PAIRS_IN_A_ROUND = 3, 8
_NEGLIGIBLE = 1e-3  # a term that takes fewer degrees of freedom than this for each weight is dropped
_DIFFERENCE = 1e-3  # for derivatives


@dataclass(frozen=True)
class Regression:
    table: Table
    terms: list[Factors]
    weights: np.ndarray  # the intercept, and then those of each term
    covariance: np.ndarray  # of their posterior

    def stored(self) -> Additive:
        sizes = [block.shape[1] for block in _blocks(self.terms, self.table, np.zeros((1, len(self.table.columns))))]
        parts = np.split(self.weights[1:], np.cumsum(sizes))
        terms = [Term(factors=list(own), weights=part.tolist()) for own, part in zip(self.terms, parts, strict=False)]
        return Additive(intercept=float(self.weights[0]), terms=terms)

    def leave_one_out(self, cells: np.ndarray, likelihood: LogLikelihood, row_weights: np.ndarray) -> np.ndarray:
        """The values for rows of the fit, each as if it had not been there. One Newton step approximates that."""
        design = _design(_blocks(self.terms, self.table, cells), len(cells))
        values, variances = design @ self.weights, ((design @ self.covariance) * design).sum(axis=1)
        slopes, curvatures = _derivatives(likelihood, values, row_weights)
        return np.asarray(values - variances * slopes / (1 - variances * curvatures).clip(min=0.05))


def regress(table: Table, cells: np.ndarray, likelihood: LogLikelihood, row_weights: np.ndarray) -> Regression:
    """`row_weights` count rows."""
    fit = _Fit(table, cells, likelihood, row_weights)
    fit.solve(n_rounds=0)
    variables = sorted(_variables(table, cells), key=fit.usefulness, reverse=True)[:MOST_VARIABLES]
    fit.add(_single_terms(variables, table, cells))
    fit.solve(n_rounds=8)
    coarse = [_coarse(variable) for variable in sorted(variables, key=fit.strength, reverse=True)[:MOST_PAIRED]]
    for _ in range(PAIR_ROUNDS):
        if not (pairs := fit.best_pairs(coarse)):
            break
        fit.add(pairs)
        fit.solve(n_rounds=5)
    return Regression(table, [own.factors for own in fit.terms], fit.weights, fit.covariance)


class _FittedTerm(NamedTuple):
    factors: Factors
    functions: np.ndarray  # (rows, weights)
    variance: float

    @property
    def shape(self) -> str:
        return "pair" if len(self.factors) > 1 else self.factors[0].shape


class _Fit:
    def __init__(self, table: Table, cells: np.ndarray, likelihood: LogLikelihood, row_weights: np.ndarray) -> None:
        self.table, self.cells, self.likelihood, self.row_weights = table, cells, likelihood, row_weights
        self.terms: list[_FittedTerm] = []
        self.weights, self.covariance, self.values = np.zeros(1), np.ones((1, 1)), np.zeros(len(cells))
        self.slopes = self.curvatures = self.values

    def add(self, terms: list[Factors]) -> None:
        for factors, functions in zip(terms, _blocks(terms, self.table, self.cells), strict=True):
            term = _FittedTerm(factors, functions, 0.0)
            self.terms.append(term._replace(variance=USUAL_VARIANCES[term.shape]))
            self.weights = np.append(self.weights, np.zeros(functions.shape[1]))

    def solve(self, n_rounds: int) -> None:
        """Find the likeliest weights, and update the priors' variances this many times on the way."""
        for round_left in range(n_rounds, -1, -1):
            design = _design([term.functions for term in self.terms], len(self.cells))
            precisions = np.concatenate([[1e-6], *([1 / own.variance] * own.functions.shape[1] for own in self.terms)])
            for _ in range(2 if round_left else 30):
                if self._newton_step(design, precisions) < (0.5 if round_left else 1e-4):
                    break
            if round_left:
                self._update_variances(1 - precisions * self.covariance.diagonal())
        self.slopes, self.curvatures = _derivatives(self.likelihood, self.values, self.row_weights)

    def usefulness(self, variable: Factor) -> float:
        """The evidence that a variable would add."""
        shapes: list[Shape] = ["labels", "absent"] if variable.labels else ["line", "steps", "absent"]
        factors = (variable.model_copy(update={"shape": shape}) for shape in shapes)
        return max(self._gain(functions_of(factor, self.table, self.cells)) for factor in factors)

    def strength(self, variable: Factor) -> float:
        """The variance of a variable's fitted effect."""
        total = np.zeros(len(self.cells))
        for term, place in zip(self.terms, self._places(), strict=True):
            if (term.factors[0].column, term.factors[0].part) == (variable.column, variable.part):
                total += term.functions @ self.weights[place]
        return float(total.var())

    def best_pairs(self, factors: list[Factor]) -> list[Factors]:
        """The interactions that add more evidence than the best of so many would by chance."""
        functions = {own: self._centred(functions_of(own, self.table, self.cells)) for own in factors}
        pairs = [pair for pair in combinations(factors, 2) if pair not in [term.factors for term in self.terms]]
        gains = {pair: self._gain(_products(functions[pair[0]], functions[pair[1]])) for pair in pairs}
        best = sorted(gains, key=gains.__getitem__, reverse=True)[:PAIRS_IN_A_ROUND]
        return [pair for pair in best if gains[pair] > np.log(len(pairs) + 2)]

    def _newton_step(self, design: np.ndarray, precisions: np.ndarray) -> float:
        """Returns the gain in nats that it expected."""

        def posterior(weights: np.ndarray) -> float:
            return float(self.row_weights @ self.likelihood(design @ weights) - precisions @ weights**2 / 2)

        slopes, curvatures = _derivatives(self.likelihood, design @ self.weights, self.row_weights)
        scaled, gradient = design * np.sqrt(curvatures)[:, None], slopes @ design - precisions * self.weights
        self.covariance = linalg.cho_solve(
            linalg.cho_factor(scaled.T @ scaled + np.diag(precisions)), np.eye(len(precisions))
        )
        step, before = self.covariance @ gradient, posterior(self.weights)
        expected = float(step @ gradient) / 2
        for _ in range(30):
            if posterior(self.weights + step) >= before:
                self.weights = self.weights + step
                break
            step /= 2
        self.values = design @ self.weights
        return expected

    def _update_variances(self, freedoms: np.ndarray) -> None:
        """`freedoms` tells how far the rows, and not the prior, have set each weight."""
        terms, kept = [], [0]
        for term, place in zip(self.terms, self._places(), strict=True):
            peers = [other.variance for other in self.terms if other.shape == term.shape]
            usual = np.exp(np.mean(np.log([USUAL_VARIANCES[term.shape], *peers])))
            freedom, squares = freedoms[place].sum(), np.square(self.weights[place]).sum()
            if freedom > _NEGLIGIBLE * term.functions.shape[1]:
                terms.append(term._replace(variance=(squares + POOLING * usual) / (freedom + POOLING)))
                kept += range(place.start, place.stop)
        self.terms, self.weights = terms, self.weights[kept]

    def _gain(self, functions: np.ndarray) -> float:
        """The log of the evidence with these functions over that without them, to second order.

        One rare event far out would pass for strong evidence. So a score's noise is at least what its own terms show.
        """
        functions = self._centred(functions)
        information, directions = np.linalg.eigh(functions.T @ (functions * self.curvatures[:, None]))
        terms, information = self.slopes[:, None] * (functions @ directions), information.clip(min=0)
        variances, noise = (
            np.array([[0.001], [0.01], [0.1], [1.0]]),
            np.maximum(information, np.square(terms).sum(axis=0)),
        )
        gains = np.square(terms.sum(axis=0)) / (noise + 1 / variances) - np.log1p(variances * information)
        return float(gains.sum(axis=1).max() / 2)

    def _centred(self, functions: np.ndarray) -> np.ndarray:
        return np.asarray(functions - self.curvatures @ functions / self.curvatures.sum())

    def _places(self) -> list[slice]:
        ends = np.cumsum([1, *(term.functions.shape[1] for term in self.terms)]).tolist()
        return list(map(slice, ends, ends[1:]))


def _variables(table: Table, cells: np.ndarray) -> list[Factor]:
    """A line for each number and each part of a date that varies, and the commonest labels of each category."""
    variables = []
    for index, (_, _, part) in variable_keys(table):
        own = cells[~np.isnan(cells[:, index]), index]
        if not len(own):
            continue
        if part == "category":
            codes, counts = np.unique(own.astype(int), return_counts=True)
            labels = tuple(codes[np.argsort(-counts, kind="stable")[:MOST_LABELS]].tolist())
            variables.append(Factor(column=index, part=part, shape="labels", labels=labels))
        elif np.ptp(table.columns[index].quantiles[part]) > 0:
            variables.append(Factor(column=index, part=part, shape="line"))
    return variables


def _single_terms(variables: list[Factor], table: Table, cells: np.ndarray) -> list[Factors]:
    terms: list[Factors] = []
    for place, variable in enumerate(variables):
        shapes = [variable.shape]
        if place < MOST_BENT and len(set(table.columns[variable.column].quantiles.get(variable.part, []))) > 2:
            shapes += ["bends", "steps"]
        if variable.part in ("value", "category") and np.isnan(cells[:, variable.column]).any():
            shapes.append("absent")
        terms += [(variable.model_copy(update={"shape": shape}),) for shape in shapes]
    sizes = np.cumsum([block.shape[1] for block in _blocks(terms, table, cells[:1])])
    return terms[: np.searchsorted(sizes, MOST_WEIGHTS)]


def _coarse(variable: Factor) -> Factor:
    return variable.model_copy(
        update={"labels": variable.labels[:PAIRED_LABELS]} if variable.labels else {"shape": "coarse"}
    )


def _blocks(terms: list[Factors], table: Table, cells: np.ndarray) -> list[np.ndarray]:
    parts = ([functions_of(factor, table, cells) for factor in factors] for factors in terms)
    return [_products(*own) if len(own) > 1 else own[0] for own in parts]


def _products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first[:, :, None] * second[:, None]).reshape(len(first), first.shape[1] * second.shape[1])


def _design(blocks: list[np.ndarray], n_rows: int) -> np.ndarray:
    return np.hstack([np.ones((n_rows, 1)), *blocks])


def _derivatives(likelihood: LogLikelihood, values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each row's weighted log-likelihood: its slope, and minus its curvature."""
    below, here, above = (likelihood(values + shift) for shift in (-_DIFFERENCE, 0, _DIFFERENCE))
    curvatures = ((2 * here - below - above) / _DIFFERENCE**2).clip(min=1e-9)
    return weights * (above - below) / (2 * _DIFFERENCE), weights * curvatures
