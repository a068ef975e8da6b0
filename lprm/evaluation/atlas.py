"""A map of the rows of a model's tables, by UMAP on their embeddings."""

import warnings

import numpy as np

from lprm import extras
from lprm.answers.predictor import Network, Predictor
from lprm.corpus.shards.folder import Shards
from lprm.evaluation.importance import typical_cells
from lprm.evaluation.samples import Sample
from lprm.tables.cells.matrix import parse_cells
from lprm.tables.cells.report import ParseReport
from lprm.tables.processor import NiaqueProcessor

MOST_TABLES, ROWS_EACH = 100, 32


def map_tables(
    model: Network, processor: NiaqueProcessor, sample: Sample, shards: Shards | None
) -> tuple[dict[str, np.ndarray], int]:
    """Each table's points, (rows, 2), and how many tables had only stand-ins for rows."""
    umap = extras.require("umap", "report")
    random, vectors, n_stand_ins = np.random.default_rng(0), {}, 0
    for name in list(dict.fromkeys([sample.table.name, *processor.tables]))[:MOST_TABLES]:
        table = processor.tables[name]
        if name == sample.table.name:
            cells = sample.cells
        elif shards and name in shards.entries:
            cells = parse_cells(shards.frame(name, ["train"], ROWS_EACH), table, ParseReport())
        else:
            cells, n_stand_ins = random.permuted(typical_cells(table), axis=0), n_stand_ins + 1
        vectors[name] = Predictor(model, processor, name).embed(random.permutation(cells)[:ROWS_EACH])
    with warnings.catch_warnings(action="ignore"):  # UMAP warns of the fixed seed, and of a disconnected graph
        points = umap.UMAP(n_epochs=200, min_dist=0.5, init="pca", random_state=0).fit_transform(
            np.vstack(list(vectors.values()))
        )
    ends = np.cumsum([len(own) for own in vectors.values()])
    return dict(zip(vectors, np.split(points, ends[:-1]), strict=True)), n_stand_ins
