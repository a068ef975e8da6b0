"""The sections of a recipe that fine-tuning uses too."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, ValidationInfo, field_validator, model_validator

from lprm.errors import suggestion
from lprm.settings import RECIPES, Precision, Settings, read_yaml

MAX_HEAD_SIZE = 1_000


class ModelSettings(Settings):
    """The shape of a NIAQUE network. `NiaqueConfig` explains each key."""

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

    @field_validator("encoder", "head")
    @classmethod
    def _is_registered(cls, name: str, about: ValidationInfo) -> str:
        from lprm.models import encoders, heads  # here, because they import torch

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


class TrainSettings(Settings):
    """The keys under `train`, which are the same for every kind of model. docs/recipes.md explains them."""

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
    workers: int = Field(default=0, ge=0, le=64)
    trackers: list[str] = []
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


def default_shape() -> ModelSettings:
    """The shape of a network that is fine-tuned from scratch: that of the built-in recipe `small`."""
    return ModelSettings(**read_yaml(RECIPES / "small.yaml")["model"])
