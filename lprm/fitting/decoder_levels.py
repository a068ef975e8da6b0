"""Choosing how many levels a fitted model's decoder computes. With all 41, it takes most of a prediction's time."""

import numpy as np
from scipy.special import ndtr

from lprm.answers.predictor import Predictor
from lprm.distributions.grid import KNOTS
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.thinning import LEVEL_COUNTS
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.processor import NiaqueProcessor

N_ROWS = 256  # that are compared
MOST_EXCESS = 1e-3  # the share by which fewer levels may raise a row's expected CRPS, on average


def use_fewest_levels(model: NiaqueModel, processor: NiaqueProcessor, cells: np.ndarray) -> None:
    """Set the fewest levels that give nearly the same answers for these rows. It needs no targets."""
    if getattr(model.config, "head", None) != "quantile":
        return
    predictor, cells = Predictor(model, processor), cells[np.random.default_rng(0).permutation(len(cells))[:N_ROWS]]
    full = predictor.network_answers(cells)
    for n_levels in LEVEL_COUNTS:
        model.set_decoder_levels(n_levels)
        if n_levels == LEVEL_COUNTS[-1] or excess_crps(predictor.network_answers(cells), full) <= MOST_EXCESS:
            return


def excess_crps(answers: QuantileFunction, truth: QuantileFunction) -> float:
    """The mean share by which the expected CRPS of `answers` exceeds that of `truth`, if targets follow `truth`.

    At level q, a quantile that is off by d adds about d * (its true level - q) / 2 to the expected pinball loss.
    """
    levels, masses, true_levels = ndtr(KNOTS), np.gradient(ndtr(KNOTS)), ndtr(truth.z_of(answers.y))
    excess = ((answers.y - truth.y) * (true_levels - levels)) @ masses
    return float((excess / ((truth.y * (2 * levels - 1)) @ masses)).mean())
