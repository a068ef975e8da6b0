"""The contributions of as many of a file's rows as take some seconds to explain, for the page and the terminal."""

from typing import NamedTuple

import numpy as np

from lprm.answers.predictor import Predictor
from lprm.evaluation import importance, shapley
from lprm.evaluation.samples import Sample
from lprm.progress import Progress

ENDS = (0.025, 0.975)  # of the interval whose width is explained
LEAST_ROWS, MOST_ROWS = 24, 100  # that are explained, if the file has as many
WORK = 5e6  # in tokens through a network, which is about ten seconds of one core
DECODER_TOKENS = 25  # the decoder costs as much for each row as this many tokens do
MOST_COLUMNS, LEADING_COLUMNS = 100, 30  # of a wider table, the leading columns are explained, and the rest as one


class Part(NamedTuple):
    """One column's share in something."""

    name: str
    place: int | None  # among the table's columns. None for several columns together.
    amount: float  # in the target's units


class Overview(NamedTuple):
    sample: Sample
    rows: np.ndarray  # which of the sample's are explained, from the lowest prediction to the highest
    places: list[int | None]  # the column of each contribution, as in `Part`
    means: shapley.Explanation
    widths: shapley.Explanation  # of the interval between the `ENDS`

    def importance(self) -> list[Part]:
        """Each column's mean absolute contribution."""
        return self.parts(np.abs(self.means.contributions).mean(axis=0))

    def parts(self, amounts: np.ndarray) -> list[Part]:
        """A row of contributions with their names: the largest first, and that of several columns last."""
        columns = self.sample.table.columns
        rest = other_columns(len(columns) - LEADING_COLUMNS)
        parts = [
            Part(rest if place is None else columns[place].name, place, float(amount))
            for place, amount in zip(self.places, amounts, strict=True)
        ]
        return sorted(parts, key=lambda part: (part.place is None, -abs(part.amount)))


def other_columns(count: int) -> str:
    return f"{count:,} other columns"


def survey(predictor: Predictor, sample: Sample, saved: dict[str, float] | None, progress: Progress) -> Overview:
    """Explain rows that are spread evenly through the predictions. `saved` are the weights that the fit found."""
    columns = predictor.table.columns
    places: list[int | None] = list(range(len(columns)))
    groups = np.arange(len(columns))
    if len(columns) > MOST_COLUMNS:
        leading = list(importance.rank(predictor, sample.cells, saved).weights)[:LEADING_COLUMNS]
        groups = np.array([[*leading, column.name].index(column.name) for column in columns])
        places = [*groups.argsort()[:LEADING_COLUMNS].tolist(), None]

    passes = 2 * shapley.background_size(predictor) * max(1, len(places)) * shapley.passes_per_answer(predictor)
    affordable = int(np.clip(WORK / (passes * (len(columns) + DECODER_TOKENS)), LEAST_ROWS, MOST_ROWS))
    rows = evenly(predictor.predict(sample.cells).mean().argsort(kind="stable"), affordable)
    means, lows, highs = shapley.explain(predictor, sample.cells[rows], [None, *ENDS], groups=groups, progress=progress)
    widths = shapley.Explanation(highs.base - lows.base, highs.contributions - lows.contributions)
    return Overview(sample, rows, places, means, widths)


def evenly(values: np.ndarray, most: int) -> np.ndarray:
    """The middle one of each of `most` equal parts, or all of them if there are no more."""
    return values[np.unique((2 * np.arange(most) + 1) * len(values) // (2 * most))]
