"""The model that training starts from: a new one, or a trained one with room for new tables."""

from collections.abc import Sequence
from typing import Any

from lprm.models.configuration_niaque import NiaqueConfig
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.processor import NiaqueProcessor
from lprm.training.engine import seeded
from lprm.training.recipe import ModelSettings

KEPT = 0.7  # the correlation of a warm start with the trunk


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
        return NiaqueModel(NiaqueConfig(**settings.model_dump(include=set(ModelSettings.model_fields)), **sizes))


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
