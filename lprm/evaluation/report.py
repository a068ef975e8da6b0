"""One self-contained page on how a model answers for a table, for a reader who is no statistician."""

from functools import partial
from itertools import islice
from typing import Any

import jinja2
import numpy as np

from lprm import figures
from lprm.answers.predictor import Predictor
from lprm.corpus.shards.folder import Shards
from lprm.evaluation import atlas, bands, metrics, plots, series, waterfall
from lprm.evaluation.over_time import over_time
from lprm.evaluation.overview import ENDS, Overview, evenly
from lprm.evaluation.samples import Sample

MOST_LISTED, N_BANDS = 15, 6
N_EXAMPLES, MOST_EXAMPLES = 3, 6  # a file of no more than the latter has all its rows shown
LEAST_SCORED = 30  # rows with a target. On fewer, scores are mostly luck.
N_WIDTH_PARTS, SHARING_ROUNDS = 3, 300
LEAST_WIDTH_SHARE = 0.02  # of the average interval's width, that a cell must add or take to be named


def render(predictor: Predictor, scored: Sample, overview: Overview, shards: Shards | None = None) -> str:
    """The page as HTML. `shards` give real rows for the map of a model with several tables."""
    table, processor, sample = scored.table, predictor.processor, overview.sample
    points, n_stand_ins = (
        atlas.map_tables(predictor.model, processor, scored, shards) if len(processor.tables) > 1 else ({}, 0)
    )
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lprm.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "amount": partial(figures.amount, scale=table.target.scale),
        "count": "{:,}".format,
        "percent": "{:.2%}".format,
    }
    importance = overview.importance()
    return environment.get_template("report.html.jinja").render(
        table=table,
        sample=sample,
        scored=scored,
        overview=overview,
        absent=[column.name for column, own in zip(table.columns, sample.cells.T, strict=True) if np.isnan(own).all()],
        importance=importance[:MOST_LISTED],
        n_unlisted=len(table.columns) - MOST_LISTED if len(importance) > MOST_LISTED else 0,
        bands=_band_pictures(predictor, overview),
        examples=_examples(predictor, overview),
        n_labelled=int(np.isfinite(scored.targets).sum()),
        scores=_scores(predictor, scored),
        fans=series.fans(predictor, scored.whole_series),
        table_map=points and plots.as_uri(plots.table_map(points, table.name)),
        n_mapped=len(points),
        n_stand_ins=n_stand_ins,
    )


def _band_pictures(predictor: Predictor, overview: Overview) -> list[tuple[str, str]]:
    """The name and the picture of each of the most important columns that has groups of rows to compare."""
    sample = overview.sample
    draws = predictor.predict(sample.cells).quantiles(bands.DRAW_LEVELS)
    pictures = (
        (name, plots.as_uri(plots.bands(sample.table.columns[place], found)))
        for name, place, _ in overview.importance()
        if place is not None and (found := bands.bands(sample, place, draws))
    )
    return list(islice(pictures, N_BANDS))


def _examples(predictor: Predictor, overview: Overview) -> list[dict[str, Any]]:
    """A low, a middling and a high prediction, or every row of a short file in its order."""
    sample, n_rows = overview.sample, len(overview.rows)
    indices = overview.rows.argsort() if n_rows <= MOST_EXAMPLES else evenly(np.arange(n_rows), N_EXAMPLES)
    rows = overview.rows[indices]
    answers, examples = predictor.predict(sample.cells[rows]), []
    for position, (index, row) in enumerate(zip(indices, rows, strict=True)):
        widths = overview.parts(overview.widths.contributions[index])[:N_WIDTH_PARTS]
        truth = sample.targets[row]
        examples.append(
            {
                "number": sample.places[row] + 1,
                "mean": answers.mean()[position],
                "ends": answers.quantiles(ENDS)[position],
                "truth": None if np.isnan(truth) else truth,
                "bound": {1: "at least ", -1: "at most ", 0: ""}[sample.sides[row]],
                "steps": waterfall.steps(overview, index),
                "widths": [part for part in widths if abs(part.amount) > LEAST_WIDTH_SHARE * overview.widths.base],
                "cells": [(column.name, sample.text(row, place)) for place, column in enumerate(sample.table.columns)],
                "density": plots.as_uri(plots.example(answers, position, truth)),
            }
        )
    return examples


def _scores(predictor: Predictor, sample: Sample) -> dict[str, Any] | None:
    """The model's scores, and those of a baseline that answers every row with the distribution of these targets."""
    labelled = np.isfinite(sample.targets)
    if labelled.sum() < LEAST_SCORED:
        return None
    answers, targets, sides = (
        predictor.predict(sample.cells[labelled]),
        sample.targets[labelled],
        sample.sides[labelled],
    )

    def means(quantiles: np.ndarray, predictions: np.ndarray, levels: np.ndarray) -> dict[str, float]:
        own = {key: float(terms.mean()) for key, terms in metrics.errors_of(quantiles, targets, sides, levels).items()}
        width, errors = quantiles[:, 2] - quantiles[:, 0], predictions - targets
        errors = np.where(sides * errors > 0, 0, errors)  # the truth may lie just there
        return own | {"width": width.mean(), "bias": errors.mean(), "rmse": np.sqrt(np.square(errors).mean())}

    values, chances = _pooled(targets, sides)
    baseline = np.quantile(values, metrics.LEVELS, weights=chances, method="inverted_cdf")[None]
    level = np.append(0, chances.cumsum())[np.searchsorted(values, targets)]
    levels = np.array([np.where(sides < 0, 0, level), np.where(sides > 0, 1, level)])[..., None]
    return {
        "model": means(answers.quantiles(metrics.LEVELS), answers.mean(), metrics.levels_of(answers, targets, sides)),
        "baseline": means(baseline, values @ chances, levels),
        "n_censored": int(np.count_nonzero(sides)),
        "unobserved": float(answers.unobserved().mean()),
        "calibration": plots.as_uri(
            plots.calibration(metrics.score(answers, targets, sides=sides).calibration_curve())
        ),
        "over_time": over_time(sample.table, sample.cells[labelled], answers, targets, sides),
    }


def _pooled(targets: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct targets and their chances. A censored row is shared among those on its side (Turnbull, 1976)."""
    values, places = np.unique(targets, return_inverse=True)
    exact, above, below = (np.bincount(places[sides == side], minlength=len(values)) for side in (0, 1, -1))
    chances = np.full(len(values), 1 / len(values))
    for _ in range(SHARING_ROUNDS if sides.any() else 1):
        from_below = (above / chances[::-1].cumsum()[::-1].clip(min=1e-12)).cumsum()
        from_above = (below / chances.cumsum().clip(min=1e-12))[::-1].cumsum()[::-1]
        chances = (exact + chances * (from_below + from_above)) / len(targets)
    return values, chances
