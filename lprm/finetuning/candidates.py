"""Training an ensemble from each initialisation that is worth a try, and keeping the best."""

from functools import partial
from typing import NamedTuple

from lprm.finetuning.defaults import LIKE_RATE
from lprm.finetuning.ensemble import TrainedEnsemble, train_ensemble
from lprm.finetuning.setup import FitSetup, starts_fresh
from lprm.models.modeling_niaque import NiaqueModel
from lprm.progress import Progress
from lprm.training.niaque import calibration, initialization
from lprm.training.recipe import TrainSettings, default_shape

TRAINING_SHARE = 0.85  # of a time budget. The rest is for calibration.


class Candidate(NamedTuple):
    ensemble: TrainedEnsemble
    learning_rate: float
    like: str | None  # the related table whose variables it started from
    total_steps: int  # including those of the candidates that lost


def best_candidate(setup: FitSetup, progress: Progress) -> Candidate:
    """Train each candidate, and return the one with the lowest validation loss.

    There are two if the user names a related table: one starts from that table's variables, which usually helps but
    can mislead, and the other from fresh ones. They share the time budget equally.
    """
    likes = [setup.options.like, None] if setup.options.like else [None]
    training_seconds = (setup.deadline - setup.began) * TRAINING_SHARE

    def show(index: int, done: float, loss: float) -> None:
        progress((index + done) / len(likes), f"validation loss {loss:.4f}")

    candidates = []
    for index, like in enumerate(likes):
        members = _initial_members(setup, like)
        for member in members:
            table = setup.processor.table().name
            calibration.set_resolution(member, setup.processor, table, setup.training_rows.targets)
        settings = _train_settings(setup, like, members[0])
        deadline = setup.began + training_seconds * (index + 1) / len(likes)
        ensemble = train_ensemble(members, setup, settings, deadline, partial(show, index))
        candidates.append(Candidate(ensemble, settings.learning_rate, like, ensemble.steps_taken))
    best = min(candidates, key=lambda candidate: candidate.ensemble.loss)
    return best._replace(total_steps=sum(candidate.total_steps for candidate in candidates))


def _train_settings(setup: FitSetup, like: str | None, member: NiaqueModel) -> TrainSettings:
    """A candidate's own copy of the settings, with a learning rate that suits what it starts from."""
    options, settings = setup.options, setup.hyperparameters.settings
    if like and setup.base and setup.base.model.has_head_of(member.config):
        # Everything is pretrained, and only needs adapting. A new head would have to learn from nothing.
        return settings.model_copy(update={"learning_rate": settings.learning_rate * LIKE_RATE})
    if not like and options.head == "quantile" and options.learning_rate is None:
        return setup.hyperparameters.boosted_settings()
    return settings.model_copy()


def _initial_members(setup: FitSetup, like: str | None) -> list[NiaqueModel]:
    """One single-member model for each fold."""
    base, processor, options = setup.base, setup.processor, setup.options
    seeds = range(options.seed, options.seed + len(setup.folds))
    head, knot_scale = {"head": options.head, **options.head_sizes}, setup.hyperparameters.knot_scale
    if base is None or starts_fresh(base):
        shape = initialization.shape_of(base.model) if base else default_shape()
        changes = {"n_members": 1, "knot_scale": knot_scale, "reader_width": 0, **head, **setup.hyperparameters.shape}
        shape = shape.model_copy(update=changes)
        return [initialization.new_model(shape, processor, seed) for seed in seeds]
    members = []
    for index, seed in enumerate(seeds):
        source = index % base.model.config.n_members
        if like:
            member = initialization.carry_over(base.model, base.processor, processor, seed, [source], like, **head)
        else:
            member = initialization.warm_start(base.model, source, processor, seed, knot_scale=knot_scale, **head)
        members.append(member)
    return members
