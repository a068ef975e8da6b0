"""The kind `context`: the in-context model, trained on episodes. docs/context.md describes it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from lprm.corpus.sampling.chooser import TableChooser
from lprm.corpus.sampling.context_episodes import FEWEST_CONTEXT_ROWS, ContextEpisodes
from lprm.corpus.sampling.slices import even_slice, even_slices
from lprm.corpus.shards.folder import Shards
from lprm.errors import warn
from lprm.hub.folders import Bundle
from lprm.models.context.corrector import HEAD_SIZE
from lprm.models.context.features import Labels
from lprm.models.context.layers import ZeroLinear
from lprm.models.context.loss import episode_losses
from lprm.models.context.modeling import NiaqueContextModel
from lprm.pretraining.kinds.base import Kind
from lprm.pretraining.kinds.sections import DataSection, ModelSection, Recipe
from lprm.tables.processor import NiaqueProcessor
from lprm.training.objective import MicroBatches, Objective, ParameterGroup, Tensors, groups_by_shape
from lprm.training.recipe import TrainSettings
from lprm.training.world import World

VALIDATION_SEED = 2**63  # of the synthetic validation episodes: beyond every `train.seed`
VALIDATION_EPISODES_PER_SHAPE = 4
OUTPUT_RATE = 0.5  # of the learning rate, for the layers that start at zero and for biases


class ContextShape(ModelSection):
    kind: str = "context"
    width: int = Field(default=96, ge=HEAD_SIZE, le=2_400, multiple_of=HEAD_SIZE)
    n_layers: int = Field(default=2, ge=1, le=64)
    search_width: int = Field(default=48, ge=4, le=1_024)
    search_steps: int = Field(default=10, ge=2, le=100)
    rich_process: bool = False


class ContextData(DataSection):
    episode_rows: int = Field(default=400, ge=FEWEST_CONTEXT_ROWS, le=4_096)
    episode_queries: int = Field(default=64, ge=2, le=4_096)  # one would need Triton on a GPU: see `matmul`
    episode_columns: int = Field(default=40, ge=1, le=256)
    curriculum_steps: NonNegativeInt = 0
    synthetic_share: float = Field(default=0.75, ge=0, le=1)
    own_target_share: float = Field(default=0.3, ge=0, le=1)
    weights: dict[str, NonNegativeFloat] = {}


class ContextRecipe(Recipe):
    model: ContextShape = ContextShape()
    data: ContextData = ContextData()

    @model_validator(mode="after")
    def _trains_on_whole_weights(self) -> Self:
        if self.deepspeed.zero_stage or self.train.sparse_embeddings:
            raise ValueError("the in-context model needs deepspeed.zero_stage=0 and no train.sparse_embeddings")
        return self

    def needs_shards(self) -> bool:
        return self.data.synthetic_share < 1

    def rows_per_step(self) -> int:
        return self.train.batch_size * self.data.episode_queries

    def precision(self) -> str:
        """Mixed precision speeds up only the corrector, and so is used only where a recipe asks for it."""
        return "fp32" if self.train.precision == "auto" else self.train.precision


class ContextObjective(Objective):
    def forward(self, **inputs: torch.Tensor) -> torch.Tensor:
        return episode_losses(self.model.network, **inputs).mean()

    def parameter_groups(self, settings: TrainSettings) -> list[ParameterGroup]:
        """Muon would move the layers that start at zero in every direction at once, so AdamW takes those."""
        outputs: list[Any] = [layer.weight for layer in self.model.modules() if isinstance(layer, ZeroLinear)]
        others = [parameter for parameter in self.model.parameters() if not any(parameter is own for own in outputs)]
        matrices, vectors = groups_by_shape(others, settings)
        return [matrices, ParameterGroup(outputs + vectors.parameters, rate=OUTPUT_RATE)]

    def compile_obstacle(self) -> str:
        return "the episodes' shapes change with each step"


@dataclass(frozen=True)
class ContextBatches:
    """One rank's share of each step's episodes, as the arguments of `ContextObjective`."""

    episodes: ContextEpisodes
    batch_size: int
    slots: range

    def micro_batches(self, step: int, count: int, fixed_shapes: bool) -> MicroBatches:
        first = step * self.batch_size + self.slots.start
        parts = [range(first + part.start, first + part.stop) for part in even_slices(len(self.slots), count)]
        return [(episode_tensors(self.episodes, step, part), len(part) / self.batch_size) for part in parts]


def episode_tensors(episodes: ContextEpisodes, step: int, positions: range) -> Tensors:
    (cells, is_category, targets), n_context = episodes.episodes(step, positions), episodes.shape(step)[0]
    arrays = {
        "cells": cells[:, :n_context],
        "targets": targets[:, :n_context],
        "is_category": is_category,
        "query_cells": cells[:, n_context:],
        "query_targets": targets[:, n_context:],
    }
    tensors = {name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in arrays.items()}
    labels = Labels.of(tensors["cells"], tensors["is_category"])
    return tensors | {"label_columns": labels.columns, "label_values": labels.values}


class ContextKind(Kind):
    recipe_class = ContextRecipe
    model_class = NiaqueContextModel

    def __init__(self, recipe: ContextRecipe, shards: Shards | None) -> None:
        super().__init__(recipe, shards)
        data, tables = recipe.data, None
        if shards:
            tables = TableChooser(shards.blocks("train"), weights := shards.table_weights(data.weights))
        sizes = data.episode_rows, data.episode_queries, data.episode_columns
        self.episodes = ContextEpisodes(
            recipe.train.seed, *sizes, data.synthetic_share, data.own_target_share, tables, data.curriculum_steps
        )
        self.validation_episodes = ContextEpisodes(VALIDATION_SEED, *sizes)
        if tables and data.synthetic_share < 1:
            _warn_of_small_tables(self.episodes, tables.rows[weights > 0], tables.widths[weights > 0])

    def objective(self, model: NiaqueContextModel) -> ContextObjective:
        return ContextObjective(model)

    def stream(self, processor: NiaqueProcessor, world: World) -> ContextBatches:
        batch_size = self.recipe.train.batch_size
        return ContextBatches(self.episodes, batch_size, even_slice(batch_size, world.rank, world.size))

    @torch.no_grad()
    def validate(self, bundle: Bundle, world: World) -> dict[str, Any]:
        """The loss on fixed synthetic episodes, one for every ten of `train.eval_rows`."""
        size, total = VALIDATION_EPISODES_PER_SHAPE, 0.0
        n_shapes = max(1, self.recipe.train.eval_rows // (10 * size))
        for shape in range(world.rank, n_shapes, world.size):
            inputs = episode_tensors(self.validation_episodes, shape, range(shape * size, (shape + 1) * size))
            total += float(ContextObjective(bundle.model)(**{key: x.to(world.device) for key, x in inputs.items()}))
        return {"val_loss": world.sum(total)[0] / n_shapes}


def _warn_of_small_tables(episodes: ContextEpisodes, rows: np.ndarray, widths: np.ndarray) -> None:
    """An episode is cut only from a table that has all its rows and columns. Otherwise it is synthetic."""
    needed = FEWEST_CONTEXT_ROWS + episodes.n_query_rows
    n_unused, share, wanted = int((rows < needed).sum()), episodes.real_share(), 1 - episodes.synthetic_share
    if not n_unused and share >= wanted / 2:
        return
    is_served = share >= wanted / 2  # then the advice is for the unused tables
    n_rows, width = (int(np.median(own[rows < needed] if is_served else own)) for own in (rows, widths))
    queries = int(np.clip(min(n_rows // 3, n_rows - FEWEST_CONTEXT_ROWS), 2, episodes.n_query_rows))
    keys = f"data.episode_queries={queries}"
    if not is_served:
        keys += f" data.episode_rows={np.clip(n_rows - queries, FEWEST_CONTEXT_ROWS, episodes.most_context_rows)}"
        keys += f" data.episode_columns={np.clip(width, 1, episodes.most_columns)}"
    cure = f"To train on them, make the episodes smaller: {keys}"
    if n_rows < FEWEST_CONTEXT_ROWS + 2:
        cure = f"No episode has fewer than {FEWEST_CONTEXT_ROWS + 2} rows, so add larger tables"
    unused = f"{n_unused:,} of {len(rows):,} have under {needed} training rows and are never used. " * bool(n_unused)
    warn(
        f"Tables of the shards are too small for the episodes. {unused}About {share:.0%} of the episodes will be real, "
        f"and the recipe asks for {wanted:.0%}. {cure}."
    )
