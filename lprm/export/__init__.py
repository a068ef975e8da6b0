"""Exporting a model of one table as an ONNX file, which answers from raw columns with onnxruntime alone.

The answer steps and the mean are traced from the predictor's own code (see `graph.py`). Parsing and the network are
written here for rows of a fixed length, which torch's packed tokens are not. `checking.py` holds the two together.
"""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from lprm import extras, storage
from lprm.answers.predictor import Predictor
from lprm.distributions.distribution import check_levels
from lprm.errors import LprmError, listing, warn
from lprm.models import adapters
from lprm.models.modeling_niaque import NiaqueModel


def export(predictor: Predictor, path: Path, quantiles: ArrayLike, overwrite: bool) -> None:
    """Write the file, if it answers as the predictor does."""
    levels = np.ravel(check_levels(quantiles))
    if not len(levels):
        raise LprmError("Give at least one quantile level, such as 0.5.")
    if not isinstance(predictor.model, NiaqueModel):
        raise LprmError(
            f"A {type(predictor.model).__name__} cannot be exported to ONNX. Fit a NiaqueRegressor (lprm finetune) "
            "and export that: it learns from the in-context model, and holds no rows."
        )
    if adapters.are_in(predictor.model):
        raise LprmError("This model has adapters. Export it after the PeftModel's merge_and_unload().")
    if not predictor.table.columns:
        raise LprmError("This model uses no column, so a file would have no input. Every row has the same answer.")
    storage.check_file(path, overwrite)
    for module in ("onnx", "onnxruntime"):
        extras.check(module, "export")
    from lprm.export import assembly, checking, encoders, heads

    for part, known in (("head", heads.HEADS), ("encoder", encoders.ENCODERS)):
        if (name := getattr(predictor.model.config, part)) not in known:
            raise LprmError(f'The {part} "{name}" cannot be exported to ONNX. These can: {listing(known)}.')
    model = assembly.assemble(predictor, levels)
    content = model.SerializeToString()
    checking.check(content, predictor, levels)
    for column, name in zip(predictor.table.columns, assembly.input_names(predictor.table), strict=True):
        if name != column.name:
            warn(f'An input of the file cannot be named "{column.name}", so that column\'s is "{name}".')
    with storage.new_file(path) as temporary:
        temporary.write_bytes(content)
