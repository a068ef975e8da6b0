"""A recipe: the shape of a model, and how it is trained."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, NonNegativeFloat, PositiveInt, ValidationInfo, field_validator, model_validator

from lprm.errors import LprmError, listing, suggestion, warn
from lprm.settings import RECIPES, Precision, Settings, find_yaml, read_yaml, validate

MAX_HEAD_SIZE = 1_000


class ModelSettings(Settings):
    width: int = Field(default=64, ge=1, le=16_384)
    n_blocks: int = Field(default=2, ge=1, le=256)
    n_layers: int = Field(default=2, ge=1, le=64)
    encoder: str = "prototype"
    head: str = "quantile"
    embedding: Literal["tuned", "paper"] = "tuned"
    embedding_size: int | None = Field(default=None, ge=1, le=16_384)
    n_knots: int = Field(default=8, ge=2, le=256)
    knot_scale: float = Field(default=1.0, gt=0)
    probit_levels: bool = True
    n_members: int = Field(default=1, ge=1, le=64)
    bernstein_order: int = Field(default=32, ge=1, le=MAX_HEAD_SIZE)
    n_components: int = Field(default=5, ge=1, le=MAX_HEAD_SIZE)
    query: Literal["prototype", "learned"] = "prototype"
    n_attention_heads: PositiveInt = 4
    reader_width: int = Field(default=0, ge=0, le=4_096, multiple_of=16)

    @field_validator("encoder", "head")
    @classmethod
    def _is_registered(cls, name: str, about: ValidationInfo) -> str:
        from lprm.models import encoders, heads  # they import torch, which a recipe that names neither does without

        if name not in (known := heads.HEADS if about.field_name == "head" else encoders.ENCODERS):
            raise ValueError(f"there is no such {about.field_name}. {suggestion(name, known)}")
        return name

    @model_validator(mode="after")
    def _splits_evenly(self) -> Self:
        if self.encoder == "transformer" and self.width % self.n_attention_heads:
            raise ValueError(
                f"a Transformer's width must be a multiple of its {self.n_attention_heads} attention heads"
            )
        return self

    @model_validator(mode="after")
    def _suits_its_reader(self) -> Self:
        needed = {"encoder": "prototype", "head": "quantile", "embedding": "tuned", "n_members": 1}
        if self.reader_width and (wrong := [f"model.{k}={v}" for k, v in needed.items() if getattr(self, k) != v]):
            raise ValueError(f"a reader needs {listing(wrong)}")
        return self


class DataSettings(Settings):
    temperature: float = Field(default=1.0, gt=0)
    weights: dict[str, NonNegativeFloat] = {}
    target_scaling: Literal["standard", "range"] = "standard"
    range_weighting: float = Field(default=0.0, ge=0, le=1)
    levels_per_row: int = Field(default=4, ge=1, le=256)
    feature_dropout: float = Field(default=0.03, ge=0, lt=1)
    single_feature_rows: float = Field(default=0.05, ge=0, le=1)
    verify: bool = True
    episode_rows: int = Field(default=400, ge=16, le=8_192)
    episode_queries: int = Field(default=64, ge=1, le=8_192)
    episode_columns: int = Field(default=32, ge=1, le=256)
    synthetic_share: float = Field(default=0.5, ge=0, le=1)
    own_target_share: float = Field(default=0.3, ge=0, le=1)

    @model_validator(mode="after")
    def _mixes_one_way(self) -> Self:
        if self.weights and self.temperature != 1:
            raise ValueError("give either weights or a temperature")
        return self


class TrainSettings(Settings):
    steps: PositiveInt = 1000
    batch_size: int = Field(default=512, ge=1, le=1 << 24)
    seed: int = Field(default=0, ge=0, lt=1 << 63)
    optimizer: Literal["auto", "muon", "adamw"] = "auto"
    muon_iterations: Literal[3, 5] = 5
    learning_rate: float = Field(default=1e-2, gt=0)
    embedding_rate: float = Field(default=1.0, ge=0)
    weight_decay: float = Field(default=0.01, ge=0)
    embedding_decay: float = Field(default=0.01, ge=0)
    sparse_embeddings: bool = False
    schedule: Literal["linear", "cosine", "constant", "milestones"] = "linear"
    warmup: float = Field(default=0.03, ge=0, lt=1)
    milestones: list[PositiveInt] = []
    gradient_clipping: float = Field(default=1.0, ge=0)
    gradient_accumulation: PositiveInt = 1
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto"] | Precision = "auto"
    compile: bool = False
    deterministic: bool = False
    log_every: PositiveInt = 10
    eval_every: PositiveInt = 1000
    eval_rows: PositiveInt = 1000
    checkpoint_every: PositiveInt = 1000
    keep_checkpoints: int = Field(default=3, ge=2)

    @model_validator(mode="after")
    def _uses_its_milestones(self) -> Self:
        if bool(self.milestones) != (self.schedule == "milestones"):
            raise ValueError('milestones and the schedule "milestones" go together')
        return self


class DeepSpeedSettings(Settings):
    zero_stage: int = Field(default=0, ge=0, le=3)


class Recipe(Settings):
    model: ModelSettings = ModelSettings()
    data: DataSettings = DataSettings()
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

    @model_validator(mode="after")
    def _trains_a_reader_plainly(self) -> Self:
        if self.model.reader_width:
            if self.deepspeed.zero_stage or self.train.precision not in ("auto", "fp32"):
                raise ValueError("a reader needs deepspeed.zero_stage=0 and train.precision=fp32")
            if self.data.target_scaling != "standard":
                raise ValueError("a reader needs data.target_scaling=standard")
        return self

    def rows_per_step(self) -> int:
        """That enter the loss."""
        return self.train.batch_size * (self.data.episode_queries if self.model.reader_width else 1)

    def with_optimizer_chosen(self) -> "Recipe":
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


def load_recipe(name: str | Path, overrides: Sequence[str] = ()) -> Recipe:
    """A YAML file or a built-in recipe, with overrides such as `train.steps=100`."""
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
    return validate(Recipe, content, f"the recipe {name}")
