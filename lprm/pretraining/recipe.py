"""A recipe: the kind and shape of a model, its data, and how it is trained."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import Field, model_validator

from lprm.errors import LprmError, warn
from lprm.pretraining.kinds import find_kind, kind_name
from lprm.settings import RECIPES, Settings, find_yaml, read_yaml, validate
from lprm.training.recipe import TrainSettings


class ModelSection(Settings):
    """The keys under `model` that every kind has."""

    kind: str = ""  # `parse_recipe` always sets it


class DataSection(Settings):
    """The keys under `data` that every kind has."""

    verify: bool = True


class DeepSpeedSettings(Settings):
    zero_stage: int = Field(default=0, ge=0, le=3)


class Recipe(Settings):
    """Each kind of model has a subclass, with its own classes for `model` and `data`."""

    model: ModelSection = ModelSection()
    data: DataSection = DataSection()
    train: TrainSettings = TrainSettings()
    deepspeed: DeepSpeedSettings = DeepSpeedSettings()

    @model_validator(mode="after")
    def _pairs_muon_with_stage_zero(self) -> Self:
        if self.train.optimizer == "muon" and self.deepspeed.zero_stage > 0:
            raise ValueError(
                "Muon needs whole matrices, and ZeRO stages 1 to 3 flatten them. "
                "Set train.optimizer=adamw, or deepspeed.zero_stage=0"
            )
        if self.train.sparse_embeddings and (self.train.optimizer == "adamw" or self.deepspeed.zero_stage > 0):
            raise ValueError("train.sparse_embeddings works only with Muon, at ZeRO stage 0")
        return self

    def needs_shards(self) -> bool:
        """False if the run can do without `--data`."""
        return True

    def rows_per_step(self) -> int:
        """How many rows enter the loss in one step, on all ranks together."""
        return self.train.batch_size

    def precision(self) -> str:
        """The precision to ask the device for. A kind that needs float32 says so here."""
        return self.train.precision

    def with_optimizer_chosen(self) -> Self:
        recipe = self.model_copy(deep=True)
        if recipe.train.optimizer == "auto":
            stage = recipe.deepspeed.zero_stage
            recipe.train.optimizer = "adamw" if stage else "muon"
            if stage:
                warn(f"Muon cannot run at ZeRO stage {stage}, so train.optimizer=auto means AdamW for this run.")
        return recipe

    def flat(self) -> dict[str, Any]:
        return {f"{part}.{key}": value for part, keys in self.model_dump().items() for key, value in keys.items()}

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(), sort_keys=False, allow_unicode=True)


def load_recipe(name: str | Path, overrides: Sequence[str] = ()) -> Any:
    """A YAML file or a built-in recipe, with overrides such as `train.steps=100`, as its kind's `Recipe`."""
    content = read_yaml(find_yaml(name, RECIPES, "recipe"))
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise LprmError(f'"{override}" is not an override. Write KEY=VALUE, such as train.steps=100.')
        *parents, last = key.strip().split(".", 2)  # a table's name under data.weights may have dots
        section = content
        for parent in parents:
            section[parent] = section.get(parent) or {}
            if not isinstance(section := section[parent], dict):
                raise LprmError(f'Unknown key "{key}": "{parent}" has no keys under it.')
        try:
            section[last] = yaml.safe_load(text)
        except yaml.YAMLError as error:
            raise LprmError(f'The value in "{override}" is not valid YAML.') from error
    return parse_recipe(content, f"the recipe {name}")


def parse_recipe(content: dict[str, Any], origin: object) -> Recipe:
    """Check the content against the keys of the kind that it names. Messages call the recipe `origin`."""
    if not isinstance(model := content.get("model", {}), dict):
        raise LprmError(f'Bad "model" in {origin} (got {model!r}): it should hold keys and values.')
    name = kind_name(model)
    return validate(find_kind(name).recipe_class, content | {"model": model | {"kind": name}}, origin)
