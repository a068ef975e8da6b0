"""Choosing the members of a fitted model, among trained ones and those that the reader infers."""

import math
from typing import NamedTuple

from lprm.corpus.blocks import Rows
from lprm.distributions.quantile_function import QuantileFunction
from lprm.errors import LprmError
from lprm.finetuning.blending import Blend, best_blend, blends
from lprm.finetuning.candidates import Candidate, best_candidate
from lprm.finetuning.ensemble import TrainedEnsemble, join_members
from lprm.finetuning.setup import FitSetup
from lprm.finetuning.validation import UncalibratedFit, Validation
from lprm.models.modeling_niaque import NiaqueModel
from lprm.progress import Progress
from lprm.training.niaque import reader_limits
from lprm.training.niaque.initialization import infer_model


class Selection(NamedTuple):
    candidate: Candidate  # holds the trained members
    blend: Blend
    predictions: QuantileFunction  # of the blend, uncalibrated, for the validation rows


def train_members(setup: FitSetup, progress: Progress) -> UncalibratedFit:
    """The fit without a teacher: an ensemble over folds."""
    validation, settings = (
        Validation(setup.processor, setup.independent_rows, setup.folds),
        setup.hyperparameters.settings,
    )
    candidate, blend, predictions = selection = select_members(setup, validation, progress)
    recipe = {
        "members_read": blend.n_inferred,
        "batch_size": settings.batch_size,
        "learning_rate": candidate.learning_rate,
        "max_steps": settings.steps,
        "best_step": candidate.ensemble.best_step,
        "kept_related_variables": candidate.like is not None,
    }
    rows_seen = candidate.total_steps * settings.batch_size * len(setup.folds)
    return UncalibratedFit(build_model(setup, selection), validation, predictions, recipe, rows_seen)


def select_members(setup: FitSetup, validation: Validation, progress: Progress) -> Selection:
    """Train members, infer others where the reader can, and let the validation rows decide how many of each."""
    options, n_members = setup.options, setup.n_members
    source = setup.base.model if setup.base else None
    obstacle = reader_limits.obstacle(source, setup.processor.table(), setup.training_rows, options.head)
    inferred = None
    if not obstacle:
        inferred = validation.predict(
            [infer_member(setup, setup.independent(fold.train), index) for index, fold in enumerate(validation.folds)]
        )

    if options.max_steps == 0:
        if inferred is None:
            raise LprmError(f"max_steps=0 (--max-steps 0) needs {obstacle}. Leave it out, and the model will train.")
        untrained = Candidate(TrainedEnsemble([], math.nan, 0, 0), learning_rate=0.0, like=None, total_steps=0)
        return Selection(untrained, Blend(0, n_members), inferred)

    candidate = best_candidate(setup, progress)
    trained = validation.predict_with(candidate.ensemble.members, options.seed)
    if inferred is None or not inferred.y.isfinite().all():
        return Selection(candidate, Blend(n_members, 0), trained)
    choices = blends(n_members, exactly=options.n_members is not None)
    blend = best_blend(choices, trained, inferred, validation.labels, validation.rows.weights)
    return Selection(candidate, blend, blend.average(trained, inferred))


def build_model(setup: FitSetup, selection: Selection) -> NiaqueModel:
    """The chosen members as one uncalibrated model. The inferred ones are made again, from all the training rows."""
    trained = selection.candidate.ensemble.members[: selection.blend.n_trained]
    inferred = [
        infer_member(setup, setup.independent(setup.training), index) for index in range(selection.blend.n_inferred)
    ]
    return join_members(trained + inferred, setup.options.seed).to(setup.device)


def infer_member(setup: FitSetup, context_rows: Rows, index: int) -> NiaqueModel:
    """A member whose embeddings the pretrained model's reader infers from `context_rows`, with no gradient step."""
    assert setup.base
    seed, knot_scale = setup.options.seed + index, setup.hyperparameters.knot_scale
    return infer_model(setup.base.model, setup.processor, context_rows, seed, knot_scale=knot_scale)
