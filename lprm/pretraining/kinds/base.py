"""`Kind`: all that a pretraining run knows about the model that it trains."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from lprm.corpus.shards.folder import Shards
from lprm.errors import listing, warn
from lprm.hub.folders import Bundle
from lprm.hub.record import Results
from lprm.models.base import LprmModel
from lprm.pretraining.kinds.sections import Recipe
from lprm.pretraining.starting_model import StartingModel
from lprm.settings import validate
from lprm.tables.processor import NiaqueProcessor
from lprm.training.engine import seeded
from lprm.training.objective import Objective
from lprm.training.prefetch import BatchStream
from lprm.training.world import World


class Kind(ABC):
    """A kind of model: its settings, network, stream, loss, optimizer groups, validation and final scores.

    A subclass sets the two classes below and writes `stream` and `validate`. The other methods have defaults for a
    model that knows no table and whose output has a `loss`. Every rank makes one instance and calls the same methods.

    Parameters
    ----------
    recipe : Recipe
        An instance of `recipe_class`.
    shards : Shards or None
        None only if `recipe.needs_shards()` is false. Refuse unsuitable data in `__init__`, which runs before the run
        folder is touched.
    """

    recipe_class: ClassVar[type[Recipe]]
    model_class: ClassVar[type[LprmModel]]

    def __init__(self, recipe: Any, shards: Shards | None) -> None:
        self.recipe, self.shards = recipe, shards

    @classmethod
    def continued_recipe(cls, recipe: Any, base: StartingModel) -> Any:
        """The recipe for a run with `--from`. By default, the base model's config overrules the keys under `model`."""
        config = base.bundle.model.config
        kept = {key: getattr(config, key) for key in recipe.model.model_dump(exclude={"kind"}) if hasattr(config, key)}
        return with_model_keys(recipe, kept, base)

    def first_bundle(self, base: StartingModel | None) -> Bundle:
        """The model and processor of step 0. By default, the keys under `model` are the config's arguments."""
        if base:
            return Bundle(base.bundle.model, NiaqueProcessor())
        config = self.model_class.config_class(**self.recipe.model.model_dump(exclude={"kind"}))
        with seeded(self.recipe.train.seed):
            return Bundle(self.model_class(config), NiaqueProcessor())

    def objective(self, model: Any) -> Objective:
        """The loss and the optimizer's parameter groups."""
        return Objective(model)

    @abstractmethod
    def stream(self, processor: NiaqueProcessor, world: World) -> BatchStream:
        """This rank's share of the training batches."""

    @abstractmethod
    def validate(self, bundle: Bundle, world: World) -> dict[str, Any]:
        """Entries for the log, the same on every rank: numbers, or dictionaries of numbers. It may return none.

        Without `eval.tables`, the checkpoint with the lowest `val_loss` is kept. The model is in training mode, and
        must be left in it.
        """

    def finish(self, bundle: Bundle, world: World) -> Results | None:
        """Make any last change to the bundle, such as calibration, and return the scores for its card."""
        return None


def with_model_keys(recipe: Any, kept: dict[str, Any], base: StartingModel) -> Any:
    """The recipe with these keys under `model`, and a warning if that overrules a value that it states."""
    stated = recipe.model.model_dump(exclude_unset=True, exclude_none=True)
    if overruled := [f"model.{key}" for key, value in stated.items() if kept.get(key, value) != value]:
        warn(f"The shape of {base.name} stays as it is, so the recipe's {listing(overruled)} is not used.")
    model = validate(type(recipe.model), recipe.model.model_dump() | kept, f"the model {base.name}")
    return recipe.model_copy(update={"model": model})
