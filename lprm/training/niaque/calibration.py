"""The buffers that a model holds for each table's target, which are fitted without gradients."""

import numpy as np
import torch

from lprm.distributions import calibration
from lprm.distributions.distribution import Distribution
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.resolution import resolution_of
from lprm.errors import listing, warn
from lprm.inference.predictor import to_distribution
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.processor import NiaqueProcessor


def set_resolution(model: NiaqueModel, processor: NiaqueProcessor, table: str, targets: np.ndarray) -> None:
    """Store the gap between the target's values, which limits how sharp a likelihood head's density can get."""
    if model.resolution is not None:
        tokenizer = processor.tokenizer(table)
        model.resolution[tokenizer.table_id] = resolution_of(targets) / tokenizer.scale


def warn_of_discrete(head: str, tables: list[str]) -> None:
    if tables:
        warn(
            f"The target of {listing(tables, 3)} is discrete, or often repeats a value, so its density and NLL mean "
            f'little. The head "{head}" bounds their sharpness by the gap between values. "quantile" may suit it.'
        )


def calibrate(
    model: NiaqueModel, processor: NiaqueProcessor, table: str, line: QuantileFunction, targets: np.ndarray
) -> tuple[torch.Tensor, Distribution]:
    """Fit a calibration to uncalibrated predictions of unseen rows. Returns it, and the calibrated predictions."""
    tokenizer = processor.tokenizer(table)
    resolution = None if model.resolution is None else model.resolution[[tokenizer.table_id]].cpu().double()
    fitted = calibration.fit(line, torch.from_numpy((targets - tokenizer.center) / tokenizer.scale), resolution)
    return fitted, to_distribution(calibration.apply(line, fitted[None], resolution), processor, table)
