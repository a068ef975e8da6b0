"""The whole file: `Predictor.predict`, from named columns to the mean and the quantiles."""

import json
from functools import partial

import numpy as np
import onnx
from onnx import helper
from scipy.special import ndtri

import lprm
from lprm.answers.predictor import Predictor
from lprm.answers.steps import chained, steps_of
from lprm.distributions import integrals
from lprm.distributions.arrays import Array, side_by_side
from lprm.export import network
from lprm.export.cells import cells_of, meaning_of, takes_text
from lprm.export.graph import Graph, in_chunks
from lprm.tables.schema import Table

OUTPUTS = ("mean", "quantiles")
OPSETS = {"": 18, "ai.onnx.ml": 3, "com.microsoft": 1}
IR_VERSION = 8  # the oldest that has these opsets, so that older runtimes load the file
# Rows are answered in chunks, so that the work stays in a CPU's cache. These limit one layer's output, and the answers.
CHUNK_VALUES, CHUNK_ANSWERS = 160_000, 256


def input_names(table: Table) -> list[str]:
    """Of each column. One that has no name, or that of an output, gets underscores after it."""
    names = [column.name for column in table.columns]
    for index, name in enumerate(names):
        if name in ("", *OUTPUTS):
            while name in ("", *OUTPUTS, *names):
                name += "_"
            names[index] = name
    return names


def assemble(predictor: Predictor, levels: np.ndarray) -> onnx.ModelProto:
    table, prefix = predictor.table, "t"
    names = input_names(table)
    while any(name.startswith(prefix) for name in names):
        prefix += "#"
    graph, inputs = Graph(prefix), {}
    place_of = {name: place for place, name in enumerate(table.inputs)}
    for index, column in sorted(enumerate(table.columns), key=lambda pair: place_of.get(pair[1].name, 0)):
        inputs[index] = graph.input(names[index], object if takes_text(column) else float, ["rows"])
    cells = cells_of([inputs[index] for index in sorted(inputs)], table.columns)

    n_answers = CHUNK_VALUES // (predictor.model.config.width * (len(predictor.tokenizer.columns) + 1))
    most_rows = max(1, min(n_answers, CHUNK_ANSWERS) // (table.monotone.n_vertices() if table.monotone else 1))
    answers = in_chunks(partial(_answers, predictor, levels), cells, len(names), most_rows)
    if (exposure := table.exposure_index()) is not None:  # where the predictor raises an error
        answers = np.where(cells[:, [exposure]] > 0, answers, np.nan)
    outputs = dict(zip(OUTPUTS, (answers[:, 0], answers[:, 1:]), strict=True))
    model = helper.make_model(
        graph.finish(outputs, [["rows"], ["rows", len(levels)]]),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="lprm",
        producer_version=lprm.__version__,
    )
    kinds = {name: column.kind for name, column in zip(names, table.columns, strict=True)}
    about = {"target": table.target.name, "quantiles": json.dumps(levels.tolist()), "kinds": json.dumps(kinds)}
    meanings = {name: meaning_of(column) for name, column in zip(names, table.columns, strict=True)}
    helper.set_model_props(model, about | {"units": json.dumps(meanings)})
    return model


def _answers(predictor: Predictor, levels: np.ndarray, cells: Array) -> Array:
    """The mean, and then the quantiles: (rows, 1 + levels)."""
    model, tokenizer = predictor.model, predictor.tokenizer
    answers = chained(partial(network.predict_cells, model, tokenizer), steps_of(tokenizer, model))(cells)
    curves = integrals.Curves.of(answers, tokenizer.label_map, tokenizer.exposure_of(cells))
    sign = tokenizer.label_map.sign
    return sign * side_by_side(integrals.mean(curves), curves.targets_at(sign * ndtri(levels)))
