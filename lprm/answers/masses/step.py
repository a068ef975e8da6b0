"""`Masses`: the step that gives each point mass its own probability.

The pinball loss cannot see what happens in 2% of the rows, and a likelihood can. So the chance of each mass comes from
an additive model, and the network only says how the other targets are spread. Where the network learned a mass's rows
too, its own chance is weighed in, as far as held-out rows favour it. The masses are taken in turn: each chance is among
the rows that the earlier masses leave.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import BaseModel
from scipy import optimize, stats

from lprm.answers.masses import mixture
from lprm.answers.masses.chances import MOST_ROWS, Events, Score, log_exposure
from lprm.answers.masses.mixture import Span
from lprm.answers.step import TOTAL_ROWS, Evidence, Step
from lprm.corpus.blocks import Rows
from lprm.distributions import integrals
from lprm.distributions.arrays import Array, as_column
from lprm.distributions.quantile_function import QuantileFunction

TOTAL_TOLERANCE = 0.02  # by which the training rows' total may be off, before the sizes are scaled
SURE = 15.0  # log odds
USUAL_DISPERSION, DISPERSION_DOUBT = 0.15, 2.0  # the median of a count law's prior, and the deviation of its log
NETWORK_SHARE, NETWORK_EVENTS = 0.5, 200  # its usual share in a score, of which it has half with this many events


class Stored(BaseModel):
    scores: list[Score | None]  # for each mass, or one for a count law. None if the mass takes all rows that are left.
    dispersion: float = 0.0  # of a count law
    crowding: tuple[float, float] = (0.0, 0.0)  # of the other targets toward each end. See `mixture.between_ends`.
    size: float = 1.0  # the factor of all targets off the masses, which makes the total right


class Masses(Step):
    name = "point masses"

    def apply(self, answers: QuantileFunction, cells: Array) -> QuantileFunction:
        recalibration = self.table.recalibration
        return self.mixed(answers, cells, recalibration.events if recalibration else 0.0)

    def mixed(self, answers: QuantileFunction, cells: Array, change: float) -> QuantileFunction:
        """With `change` added to the first mass's score."""
        return self._mixed(self._stored, answers, cells, change)

    def off_masses(self, answers: QuantileFunction, cells: Array) -> QuantileFunction:
        """The answers for rows that lie on no mass."""
        return self._off_masses(self._stored, answers, cells)

    def fit(self, evidence: Evidence) -> dict[str, Any] | None:
        target = self.table.target
        # A panel has no masses. And one factor for its total would bend its steady series to suit the noisy ones.
        if self.table.panel or (not target.masses and target.labels is None):
            return None
        rows = evidence.training.systematic_sample(MOST_ROWS if target.masses else TOTAL_ROWS)
        answers, stored = evidence.ask(rows.cells), Stored(scores=[])
        for place, mass in enumerate(target.masses):
            stored.scores.append(self._fitted_score(mass, target.masses[:place], evidence, rows, answers))
        if target.masses and not self.tokenizer.label_map.integer:
            stored.crowding = self._crowding(evidence)
        if target.has_count_law:
            stored.dispersion = self._dispersion(self._rates(stored, answers, rows.cells)[:, 0], rows)
        elif target.labels and all(stored.scores):
            stored.size = self._size(stored, answers, rows)
        return stored.model_dump() if stored.scores or stored.size != 1 else None

    @cached_property
    def _stored(self) -> Stored:
        return Stored.model_validate(self.stored)

    def _mixed(self, stored: Stored, answers: QuantileFunction, cells: Array, change: float = 0.0) -> QuantileFunction:
        label_map, exposure = self.tokenizer.label_map, as_column(self.tokenizer.exposure_of(cells))
        if self.table.target.has_count_law:
            rates = self._rates(stored, answers, cells) * math.exp(change)
            return mixture.count_law(rates, stored.dispersion, label_map, exposure)
        chances, spans, left = {}, {}, 1 + 0 * answers.y[:, :1]
        for place, (mass, score) in enumerate(zip(self.table.target.masses, stored.scores, strict=True)):
            odds = -SURE if score is None else self._score(score, mass, answers, cells)
            odds = np.exp(np.minimum(np.maximum(odds + (0 if place else change), -SURE), SURE))
            chances[label_map.sign * mass], left = left / (1 + odds), left * (odds / (1 + odds))
            spans[label_map.sign * mass] = self._span(mass, cells)
        rest = self._off_masses(stored, answers, cells)
        return mixture.with_masses(rest, chances, spans, left) if spans else rest

    def _off_masses(self, stored: Stored, answers: QuantileFunction, cells: Array) -> QuantileFunction:
        label_map, spans = self.tokenizer.label_map, [self._span(mass, cells) for mass in self.table.target.masses]
        origin = -label_map.center / label_map.scale  # the label of a root of 0
        answers = answers.with_y(origin + stored.size**label_map.power * (answers.y - origin))
        return mixture.between_ends(answers, spans, stored.crowding) if spans else answers

    def _rates(self, stored: Stored, answers: QuantileFunction, cells: Array) -> Array:
        [score] = stored.scores
        assert score
        return np.exp(self._score(score, 0.0, answers, cells))

    def _score(self, score: Score, mass: float, answers: QuantileFunction, cells: Array) -> Array:
        return score(
            self.table, cells, self._network_score(mass, answers, cells), log_exposure(self.table, cells, mass)
        )

    def _span(self, mass: float, cells: Array) -> Span:
        label_map = self.tokenizer.label_map
        return Span.of(label_map.sign * mass, label_map, as_column(self.tokenizer.exposure_of(cells)))

    def _network_score(self, mass: float, answers: QuantileFunction, cells: Array) -> Array:
        if mass in self.table.target.apart:
            return 0.0
        log_odds = -self._span(mass, cells).log_odds(answers)
        if self.table.target.has_count_law:
            return np.log(np.log(1 + np.exp(log_odds))) + log_exposure(self.table, cells, mass)
        return log_odds

    def _fitted_score(
        self, mass: float, earlier: list[float], evidence: Evidence, sample: Rows, answers: QuantileFunction
    ) -> Score | None:
        table, is_count = self.table, self.table.target.has_count_law

        def events(rows: Rows) -> tuple[Events, np.ndarray]:
            """Of the rows that the earlier masses leave, and which those are."""
            kept = np.flatnonzero(~np.isin(rows.targets, earlier))
            return Events.of(table, rows, mass, is_count).take(kept), kept

        if not (training := events(evidence.training)[0]).outcomes.any():
            return None
        score = Score(additive=(regression := training.thinned().regression()).stored())
        held_out, kept = events(evidence.held_out)
        if mass not in table.target.apart and len(kept):
            weights = held_out.weights * evidence.held_out_is_training
            own = regression.leave_one_out(held_out.cells, held_out.likelihood(), weights)
            of_network = self._network_score(mass, evidence.answers.take(kept), held_out.cells)[:, 0]
            n_events = min((training.outcomes > 0).sum(), (training.outcomes == 0).sum())
            share = NETWORK_SHARE * n_events / (n_events + NETWORK_EVENTS)
            score.own, score.network = held_out.best_factors(own, of_network, share)
        some, kept = events(sample)
        if len(kept):
            values = self._score(score, mass, answers.take(kept), some.cells) - log_exposure(table, some.cells, mass)
            score.shift = some.best_shift(values[:, 0])
        return score

    def _crowding(self, evidence: Evidence) -> tuple[float, float]:
        masses, held_out = self.table.target.masses, evidence.held_out
        if not len(kept := np.flatnonzero(~np.isin(held_out.targets, masses))):
            return 0.0, 0.0
        rows = held_out.take(kept)
        spans, weights = [self._span(mass, rows.cells) for mass in masses], Events.of(self.table, rows, 0.0).weights
        labels = self.tokenizer.label_map.labels(rows.targets, self.tokenizer.exposure_of(rows.cells))
        return mixture.likeliest_crowding(evidence.answers.take(kept), spans, labels, weights)

    def _dispersion(self, rates: np.ndarray, rows: Rows) -> float:
        """The mean of its posterior. A few rows with two events then move it only a little."""
        counts, weights = np.abs(rows.targets), Events.of(self.table, rows, 0.0).weights
        candidates = np.geomspace(1e-3, 30, 60)[:, None]
        likelihoods = stats.nbinom.logpmf(counts, 1 / candidates, 1 / (1 + candidates * rates)) @ weights
        posterior = np.exp(likelihoods - likelihoods.max()) * stats.norm.pdf(
            np.log(candidates[:, 0] / USUAL_DISPERSION) / DISPERSION_DOUBT
        )
        return float(np.exp(np.average(np.log(candidates[:, 0]), weights=posterior)))

    def _size(self, stored: Stored, answers: QuantileFunction, rows: Rows) -> float:
        label_map, exposure = self.tokenizer.label_map, self.tokenizer.exposure_of(rows.cells)
        actual = label_map.sign * np.average(rows.targets, weights=rows.weights)

        def excess(log_size: float) -> float:
            mixed = self._mixed(stored.model_copy(update={"size": float(np.exp(log_size))}), answers, rows.cells)
            means = integrals.mean(integrals.Curves.of(mixed, label_map, exposure))[:, 0]
            return float(np.average(means, weights=rows.weights) / actual - 1)

        if actual <= 0 or abs(first := excess(0.0)) <= TOTAL_TOLERANCE:
            return 1.0
        goal, end = np.copysign(TOTAL_TOLERANCE, first), np.copysign(SURE, -first)
        if (excess(end) - goal) * first > 0:  # the masses alone hold more than that, or a cap less
            return 1.0
        return float(np.exp(optimize.brentq(lambda log_size: excess(log_size) - goal, 0, end, xtol=2e-3)))
