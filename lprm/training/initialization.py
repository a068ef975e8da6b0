"""The model that training starts from: a new one, or a trained one with room for new tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lprm import locate, storage
from lprm.corpus.shards.folder import Shards
from lprm.distributions.resolution import is_discrete
from lprm.errors import LprmError, listing, warn
from lprm.hub.folders import Bundle, base_name
from lprm.models.configuration_niaque import NiaqueConfig
from lprm.models.heads import HEADS
from lprm.models.modeling_niaque import NiaqueModel
from lprm.settings import validate
from lprm.tables.processor import NiaqueProcessor
from lprm.training import calibration
from lprm.training.engine import seeded
from lprm.training.recipe import ModelSettings, Recipe

HEAD_KEYS = {"head", *(key for head in HEADS.values() for key in head.keys)}
RESOLUTION_ROWS = 2_000  # of each table
KEPT = 0.7  # the correlation of a warm start with the trunk


@dataclass(frozen=True)
class Base:
    """The model that a run continues."""

    bundle: Bundle
    name: str
    fingerprint: str

    @classmethod
    def load(cls, source: str, hub_options: dict[str, Any]) -> "Base":
        folder = locate.locate(source, **hub_options)
        return cls(Bundle.load(folder), base_name(source), storage.digest(folder / locate.WEIGHTS))

    def impose_on(self, recipe: Recipe) -> Recipe:
        """The recipe with this model's shape in place of its own, but for a head that it names, and the reader."""
        stated = recipe.model.model_dump(exclude_unset=True, exclude_none=True)
        own = shape_of(self.bundle.model).model_dump()
        chosen = {key: value for key, value in stated.items() if key in HEAD_KEYS}
        shape = validate(
            ModelSettings, own | chosen | {"reader_width": recipe.model.reader_width}, f"the model {self.name}"
        )
        if differing := [f"model.{key}" for key, value in stated.items() if value != getattr(shape, key)]:
            warn(f"The shape of {self.name} stays as it is, so the recipe's {listing(differing)} is not used.")
        scaling = "standard" if shape.reader_width else self.bundle.processor.target_scaling
        data = recipe.data.model_copy(update={"target_scaling": scaling})
        return recipe.model_copy(update={"model": shape, "data": data})


def shape_of(model: NiaqueModel) -> ModelSettings:
    return ModelSettings(**{key: getattr(model.config, key) for key in ModelSettings.model_fields})


def new_model(settings: ModelSettings, processor: NiaqueProcessor, seed: int) -> NiaqueModel:
    known = processor.vocabulary
    sizes: dict[str, Any] = {
        "n_tables": len(known.tables),
        "n_variables": len(known.variables),
        "n_categories": len(known.categories),
    }
    with seeded(seed):
        return NiaqueModel(NiaqueConfig(**settings.model_dump(), **sizes))


def carry_over(
    model: NiaqueModel,
    old: NiaqueProcessor,
    new: NiaqueProcessor,
    seed: int,
    members: Sequence[int] | None = None,
    like: str | None = None,
    **changes: Any,
) -> NiaqueModel:
    """A model for the tables of `new`, with whatever `model` has learned of them. New tables start as `like`."""
    tables, variables, categories = new.vocabulary.ids_in(old.vocabulary)
    if like is not None:
        tables = [old.vocabulary.tables[like] if table < 0 else table for table in tables]
    with seeded(seed):
        members = range(model.config.n_members) if members is None else members
        return model.rebuilt(members, tables, variables, categories, **changes)


def warm_start(model: NiaqueModel, member: int, processor: NiaqueProcessor, seed: int, **changes: Any) -> NiaqueModel:
    """One member's trunk, made ready for a table whose variables all start from noise.

    A long run leaves weights of very unequal size and many idle units, and taken as they are they learn a new table
    worse than fresh ones do. So each matrix is brought to the size of a fresh one and mixed with it, and the biases
    start again: "shrink and perturb".
    """
    known = processor.vocabulary
    with seeded(seed):
        warm = model.rebuilt([member], [-1], [-1] * len(known.variables), [-1] * len(known.categories), **changes)
        fresh = NiaqueModel(warm.config)
    for (name, trained), new in zip(warm.named_parameters(), fresh.parameters(), strict=True):
        if ".encoder." in name or (".head." in name and model.has_head_of(warm.config)):
            resized = trained.data * new.data.norm() / trained.data.norm().clamp(min=1e-12)
            trained.data = KEPT * resized + (1 - KEPT**2) ** 0.5 * new.data
    return warm


def first_bundle(recipe: Recipe, shards: Shards, base: Base | None) -> Bundle:
    """What pretraining starts from."""
    if recipe.model.reader_width:  # every episode is a new table, so the model keeps none
        nothing = NiaqueProcessor()
        if base is None:
            return Bundle(new_model(recipe.model, nothing, recipe.train.seed), nothing)
        changes = recipe.model.model_dump(include={*HEAD_KEYS, "reader_width"})
        return Bundle(
            carry_over(base.bundle.model, base.bundle.processor, nothing, recipe.train.seed, **changes), nothing
        )
    if base:
        bundle = _continued(recipe, shards, base)
    else:
        processor = NiaqueProcessor(shards.tables, recipe.model.embedding, recipe.data.target_scaling)
        bundle = Bundle(new_model(recipe.model, processor, recipe.train.seed), processor)
    if bundle.model.head_type.likelihood:
        discrete = []
        for name in shards.entries:
            targets = shards.rows(name, "train", RESOLUTION_ROWS).targets
            calibration.set_resolution(bundle.model, bundle.processor, name, targets)
            discrete += [name] * is_discrete(targets)
        calibration.warn_of_discrete(recipe.model.head, discrete)
    return bundle


def _continued(recipe: Recipe, shards: Shards, base: Base) -> Bundle:
    """A table that `base` knows keeps its variables, with the shards' statistics."""
    known = base.bundle.processor
    processor = known.with_tables(list((known.tables | {table.name: table for table in shards.tables}).values()))
    head = recipe.model.model_dump(include=HEAD_KEYS)
    model = carry_over(base.bundle.model, known, processor, recipe.train.seed, **head)
    absent = [name for name in known.tables if name not in shards.entries]
    if absent and not base.bundle.model.has_head_of(recipe.model):
        raise LprmError(f"A new head must learn every table of the model, and the shards lack {listing(absent, 3)}.")
    if absent:
        warn(f"The model keeps {listing(absent, 3)}, but the shards lack them, so its answers for them will drift.")
    for name in absent:
        model.calibration[processor.vocabulary.tables[name]] = base.bundle.model.calibration[
            known.vocabulary.tables[name]
        ]
    return Bundle(model, processor)
