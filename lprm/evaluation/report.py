"""One self-contained page on how a model answers for a table."""

import jinja2
import numpy as np

from lprm.corpus.shards.folder import Shards
from lprm.evaluation import atlas, importance, plots
from lprm.evaluation.metrics import score
from lprm.evaluation.samples import Sample
from lprm.figures import figure
from lprm.inference.predictor import Predictor

MOST_LISTED, N_BANDS, N_EXAMPLES = 30, 6, 6


def render(predictor: Predictor, sample: Sample, ranking: importance.Ranking, shards: Shards | None = None) -> str:
    """The page as HTML. `shards` give real rows for the map of a model with several tables."""
    table, model, processor = sample.table, predictor.model, predictor.processor
    drawable = [ranked for ranked in ranking.columns if not np.isnan(ranked.marginal.values).all()][:N_BANDS]

    predictions = predictor.quantile_function(sample.cells)
    distribution = predictor.to_distribution(predictions, sample.cells)
    evenly_spaced = np.unique((np.arange(N_EXAMPLES) + 0.5) * len(distribution) // N_EXAMPLES).astype(int)
    example_rows = distribution.quantile(0.5).argsort()[evenly_spaced]
    examples = predictor.to_distribution(predictions.take(example_rows), sample.cells[example_rows])
    scores = None
    if len(labelled := np.flatnonzero(~np.isnan(sample.targets))):
        of_labelled = predictor.to_distribution(predictions.take(labelled), sample.cells[labelled])
        scores = score(of_labelled, sample.targets[labelled])
    points, n_stand_ins = atlas.map_tables(model, processor, sample, shards) if len(processor.tables) > 1 else ({}, 0)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lprm.evaluation", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"figure": figure, "count": "{:,}".format}
    return environment.get_template("report.html.jinja").render(
        sample=sample,
        head=model.config.head,
        caveat=ranking.caveat,
        ranked=[(column.name, weight, width) for column, weight, width, _ in ranking.columns[:MOST_LISTED]],
        n_unlisted=len(ranking.columns[MOST_LISTED:]),
        bands=[(column.name, plots.as_uri(plots.bands(column, marginal))) for column, _, _, marginal in drawable],
        examples=[
            (sample.places[row] + 1, plots.as_uri(plots.example(examples, index, sample.targets[row])))
            for index, row in enumerate(example_rows)
        ],
        scores=scores and scores.means(),
        calibration=scores and plots.as_uri(plots.calibration(scores.calibration_curve())),
        table_map=points and plots.as_uri(plots.table_map(points, table.name)),
        n_mapped=len(points),
        n_stand_ins=n_stand_ins,
    )
