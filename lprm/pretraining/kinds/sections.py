"""`Recipe`: the keys that every kind of model has."""

from collections.abc import Iterable
from typing import Any, Self

import yaml
from pydantic import Field, PositiveInt, model_validator

from lprm.errors import warn
from lprm.settings import Settings
from lprm.training.recipe import TrainSettings


class ModelSection(Settings):
    """The keys under `model` that every kind has."""

    kind: str = ""  # `parse_recipe` always sets it


class DataSection(Settings):
    """The keys under `data` that every kind has."""

    verify: bool = True
    include_held_out: bool = False
    max_tables: PositiveInt | None = None


class EvalSettings(Settings):
    """The keys under `eval`: held-out tables that are fitted and scored at each validation."""

    tables: str | None = None  # a folder of shards
    rows: int = Field(default=200, ge=10, le=10_000)
    scored_rows: int = Field(default=1000, ge=10, le=100_000)
    max_steps: PositiveInt | None = None  # of a fit that trains


class DeepSpeedSettings(Settings):
    zero_stage: int = Field(default=0, ge=0, le=3)


class Recipe(Settings):
    """Each kind of model has a subclass, with its own classes for `model` and `data`."""

    model: ModelSection = ModelSection()
    data: DataSection = DataSection()
    train: TrainSettings = TrainSettings()
    eval: EvalSettings = EvalSettings()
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
        """The precision to ask the device for. A kind that prefers float32 says so here."""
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

    def to_yaml(self, without: Iterable[tuple[str, str]] = ()) -> str:
        """`without` holds pairs of a section and a key."""
        content = self.model_dump()
        for section, key in without:
            content[section].pop(key, None)
        return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
