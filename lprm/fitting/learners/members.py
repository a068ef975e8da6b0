"""NIAQUE networks as a learner: one for each fold, trained on the table's own rows."""

from functools import cached_property
from typing import Any

import numpy as np

from lprm.answers.predictor import Predictor
from lprm.distributions.quantile_function import QuantileFunction
from lprm.fitting import hyperparameters
from lprm.fitting.clock import Clock
from lprm.fitting.hyperparameters import Hyperparameters
from lprm.fitting.learners.base import Learner
from lprm.fitting.learners.training import train_ensemble
from lprm.models.modeling_niaque import NiaqueModel
from lprm.training.niaque import initialization, resolution
from lprm.training.recipe import TrainSettings, default_shape


class Members(Learner):
    """They start from random weights."""

    usual_weight, usual_time = 0.2, 1.0

    def fit(self, clock: Clock) -> QuantileFunction:
        task, seed = self.task, self.task.options.seed
        members = [self._new_member(index) for index in range(len(task.folds))]
        for member in members:
            resolution.set_resolution(member, task.processor, task.data.table.name, task.training_rows.targets)
        settings = self._settings(members[0])
        trained = train_ensemble(members, task, self.hyperparameters, settings, clock)
        pairs = list(zip(trained.members, task.folds, strict=True))
        self.model = initialization.joined([member for member, fold in pairs if not fold.is_backtest], seed)
        self.rows_seen = trained.steps_taken * settings.batch_size * len(members)
        self.recipe = hyperparameters.recorded(settings) | {"best_step": trained.best_step}

        if task.data.is_validation.any():
            return self.answers(task.held_out.rows.cells)
        validated = [member for member, fold in pairs if len(fold.validation)]
        return QuantileFunction.concatenate(
            [
                Predictor(member, task.processor).network_answers(task.rows.cells[fold.validation])
                for member, fold in zip(validated, task.held_out.folds, strict=False)
            ]
        )

    def answers(self, cells: np.ndarray) -> QuantileFunction:
        return Predictor(self.model, self.task.processor).network_answers(cells)

    @cached_property
    def hyperparameters(self) -> Hyperparameters:
        options, plan = self.task.options, self.task.plan
        choose = hyperparameters.gated if self._encoder == "gated" else hyperparameters.usual
        chosen = choose(len(self.task.training), len(self.task.data.table.columns), options.seed)
        chosen.settings.steps = options.max_steps or round(plan.member_steps * chosen.settings.steps)
        chosen.settings.learning_rate = options.learning_rate or chosen.settings.learning_rate
        return chosen

    @property
    def _encoder(self) -> str:
        return self.task.plan.member_encoder

    @property
    def _head(self) -> dict[str, Any]:
        """Beside a student they have the quantile head, so that their answers can be averaged with others."""
        return {"head": "quantile"} if self.task.plan.has_student else self.task.head

    def _new_member(self, index: int) -> NiaqueModel:
        task, seed = self.task, self.task.options.seed + index
        changes = {"n_knots": hyperparameters.N_KNOTS, "knot_scale": self.hyperparameters.knot_scale, **self._head}
        changes |= {"width": hyperparameters.TAUGHT_WIDTH} if task.plan.has_student else {}
        changes |= self.hyperparameters.shape
        return initialization.new_model(default_shape().model_copy(update=changes), task.processor, seed)

    def _settings(self, member: NiaqueModel) -> TrainSettings:
        if member.config.head == "quantile" and self.task.options.learning_rate is None:
            return self.hyperparameters.boosted_settings()
        return self.hyperparameters.settings


class OwnMembers(Members):
    """They start from the trunk of the user's own model, and have to earn their weight."""

    usual_weight = 0.0

    @property
    def _base(self) -> NiaqueModel:
        assert self.task.start.niaque
        return self.task.start.niaque.model

    @property
    def _encoder(self) -> str:
        """The settings of new gated members are for large tables."""
        return self.task.plan.member_encoder if self._base.config.encoder == "gated" else "prototype"

    def _new_member(self, index: int) -> NiaqueModel:
        source, seed = index % self._base.config.n_members, self.task.options.seed + index
        changes = {"knot_scale": self.hyperparameters.knot_scale, **self._head}
        return initialization.warm_start(self._base, source, self.task.processor, seed, **changes)

    def _settings(self, member: NiaqueModel) -> TrainSettings:
        return self._for_its_size(super()._settings(member))

    def _for_its_size(self, settings: TrainSettings) -> TrainSettings:
        is_stated = self.task.options.learning_rate is not None
        return settings if is_stated else hyperparameters.for_trunk(settings, self._base.config)


class RelatedMembers(OwnMembers):
    """They start from the variables of the table `like`. That usually helps, but can mislead."""

    usual_weight = 0.8

    def _new_member(self, index: int) -> NiaqueModel:
        return self.task.related_network(index, self.task.options.seed + index, **self._head)

    def _settings(self, member: NiaqueModel) -> TrainSettings:
        """If everything is pretrained, it only needs adapting. A new head would have to learn from nothing."""
        settings = self.hyperparameters.settings
        if self._base.has_head_of(member.config):
            settings.learning_rate *= hyperparameters.LIKE_RATE
        return self._for_its_size(settings)
