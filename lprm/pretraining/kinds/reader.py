"""The kind `reader`: a NIAQUE network with a reader, trained on episodes. docs/reader.md describes it."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from pydantic import model_validator

from lprm.corpus.sampling.episodes import EpisodeSettings, EpisodeStream, table_weights
from lprm.corpus.sampling.slices import even_slices
from lprm.corpus.shards.folder import Shards
from lprm.errors import listing
from lprm.evaluation.metrics import Scores
from lprm.evaluation.scoring import score_table
from lprm.hub.folders import Bundle
from lprm.hub.record import Results
from lprm.models.modeling_niaque import NiaqueModel
from lprm.models.reader.sample import Sample
from lprm.pretraining import validation
from lprm.pretraining.kinds.base import Kind
from lprm.pretraining.kinds.niaque import HEAD_KEYS, NiaqueRecipe, NiaqueShape, with_shape_of
from lprm.pretraining.starting_model import StartingModel
from lprm.tables.processor import NiaqueProcessor
from lprm.training.niaque import reader_limits
from lprm.training.niaque.initialization import carry_over, infer_model, new_model
from lprm.training.niaque.objective import NiaqueObjective
from lprm.training.objective import MicroBatches
from lprm.training.world import World

VALIDATION_CONTEXT_ROWS = 200  # of each table
# Both are in standard deviations of the target.
LOSS_FLOOR = 0.02  # added before the log, so that a nearly exact episode does not dominate the gradient
LABEL_LIMIT = 30.0  # outlying query labels are clipped to this


class ReaderShape(NiaqueShape):
    kind: str = "reader"

    @model_validator(mode="after")
    def _suits_a_reader(self) -> Self:
        if not self.reader_width:
            raise ValueError("a reader needs a model.reader_width of 16 or more")
        needed = {"encoder": "prototype", "head": "quantile", "embedding": "tuned", "n_members": 1}
        if wrong := [f"model.{key}={value}" for key, value in needed.items() if getattr(self, key) != value]:
            raise ValueError(f"a reader needs {listing(wrong)}")
        return self


class ReaderRecipe(NiaqueRecipe):
    model: ReaderShape

    @model_validator(mode="after")
    def _trains_in_float32_on_whole_weights(self) -> Self:
        if self.deepspeed.zero_stage or self.train.precision not in ("auto", "fp32"):
            raise ValueError("a reader needs deepspeed.zero_stage=0 and train.precision=fp32")
        if self.data.target_scaling != "standard":
            raise ValueError("a reader needs data.target_scaling=standard")
        return self

    def rows_per_step(self) -> int:
        return self.train.batch_size * self.data.episode_queries

    def precision(self) -> str:
        return "fp32"


class EpisodeObjective(NiaqueObjective):
    """The log of each episode's pinball loss on its query rows.

    With the log, a 10% improvement counts the same on easy and hard tables.
    """

    def forward(self, **inputs: torch.Tensor) -> torch.Tensor:
        """Takes the fields of a `Sample`, whose last rows are the query rows, and their levels as `quantiles`."""
        levels = inputs.pop("quantiles")  # (episodes, query rows, levels)
        sample, network = Sample(**inputs), self.model.members[0]
        n_context = sample.labels.shape[1] - levels.shape[1]
        features = self.model.reader(sample, n_context, network.encoder).features
        labels = sample.labels[:, n_context:].clamp(-LABEL_LIMIT, LABEL_LIMIT)
        losses = network.head.loss(features.flatten(0, 1), labels.flatten(), levels.flatten(0, 1))
        return (losses.view_as(labels).mean(dim=1) + LOSS_FLOOR).log().mean()

    def compile_obstacle(self) -> str:
        return "the episodes' shapes change with each step"


@dataclass(frozen=True)
class EpisodeBatches:
    """Episodes as the arguments of `EpisodeObjective`."""

    episodes: EpisodeStream
    embedding_size: int

    def micro_batches(self, step: int, count: int, fixed_shapes: bool) -> MicroBatches:
        batch, parts = self.episodes.batch(step), []
        for chosen in even_slices(len(batch.tables), count):
            part = slice(chosen.start, chosen.stop)
            sample = Sample.of(batch.tables[part], batch.seeds[part], self.embedding_size)
            inputs = sample._asdict() | {"quantiles": torch.from_numpy(batch.levels[part])}
            parts.append((inputs, len(chosen) / self.episodes.batch_size))
        return parts


class ReaderKind(Kind):
    recipe_class = ReaderRecipe
    model_class = NiaqueModel
    shards: Shards

    def __init__(self, recipe: ReaderRecipe, shards: Shards) -> None:
        super().__init__(recipe, shards)
        data, self.blocks = recipe.data, shards.blocks("train")
        self.settings = EpisodeSettings(
            data.episode_rows, data.episode_queries, data.episode_columns, data.synthetic_share, data.own_target_share
        )
        self.weights = table_weights(self.blocks, data.weights, self.settings)

    @classmethod
    def continued_recipe(cls, recipe: ReaderRecipe, base: StartingModel) -> NiaqueRecipe:
        return with_shape_of(base, recipe)

    def first_bundle(self, base: StartingModel | None) -> Bundle:
        """Every episode is a new table, so the model keeps embeddings for none."""
        shape, seed, no_tables = self.recipe.model, self.recipe.train.seed, NiaqueProcessor()
        if base is None:
            return Bundle(new_model(shape, no_tables, seed), no_tables)
        changes = shape.model_dump(include={*HEAD_KEYS, "reader_width"})
        return Bundle(carry_over(base.bundle.model, base.bundle.processor, no_tables, seed, **changes), no_tables)

    def objective(self, model: NiaqueModel) -> EpisodeObjective:
        return EpisodeObjective(model)

    def stream(self, processor: NiaqueProcessor, world: World) -> EpisodeBatches:
        train, noise, shape = self.recipe.train, self.recipe.data.noise(), self.recipe.model
        episodes = EpisodeStream(
            self.blocks,
            self.weights,
            processor,
            self.settings,
            noise,
            train.seed,
            train.batch_size,
            world.rank,
            world.size,
        )
        return EpisodeBatches(episodes, shape.embedding_size or shape.width)

    def validate(self, bundle: Bundle, world: World) -> dict[str, Any]:
        processor = bundle.processor.with_tables(self.shards.tables)
        return validation.log_entries(self._scores(bundle, world), processor, self.shards, likelihood=False)

    def finish(self, bundle: Bundle, world: World) -> Results | None:
        rows = f"the validation rows, with {VALIDATION_CONTEXT_ROWS} training rows of each table as context and no step"
        return Results.of(self._scores(bundle, world), rows, validation.UNIT)

    def _scores(self, bundle: Bundle, world: World) -> dict[str, Scores]:
        """For each table that the reader can take, infer a model from some training rows and score it."""

        def scores_of(name: str) -> Scores | None:
            if not reader_limits.columns_fit(table := self.shards.entry(name).table):
                return None
            rows = self.shards.rows(name, "train", VALIDATION_CONTEXT_ROWS)
            stride = max(1, len(rows.targets) // VALIDATION_CONTEXT_ROWS)
            context = rows.take(slice(0, stride * VALIDATION_CONTEXT_ROWS, stride))
            processor = bundle.processor.with_tables([table])
            model = infer_model(bundle.model, processor, context, seed=0).to(bundle.model.device)
            return score_table(model, processor, self.shards, name, "validation", self.recipe.train.eval_rows)

        return validation.for_each_table(scores_of, self.shards, world)
