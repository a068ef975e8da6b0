"""The kind `niaque`: one network that learns the rows of all tables, with embeddings for each table."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator

from lprm.answers.calibration.step import Calibration
from lprm.answers.predictor import Predictor
from lprm.answers.step import Evidence
from lprm.corpus.blocks import Blocks
from lprm.corpus.sampling.augmentation import Noise
from lprm.corpus.sampling.mixture import quotas, weighted_by_range
from lprm.corpus.sampling.order import Order
from lprm.corpus.sampling.stream import Stream
from lprm.corpus.shards.folder import Shards
from lprm.errors import LprmError, listing, warn
from lprm.evaluation.metrics import Scores, score
from lprm.evaluation.scoring import score_table
from lprm.hub.folders import Bundle
from lprm.hub.record import Results
from lprm.models.heads import HEADS
from lprm.models.modeling_niaque import NiaqueModel
from lprm.pretraining import validation
from lprm.pretraining.kinds.base import Kind, with_model_keys
from lprm.pretraining.kinds.sections import DataSection, ModelSection, Recipe
from lprm.pretraining.starting_model import StartingModel
from lprm.tables.processor import NiaqueProcessor
from lprm.training.niaque import resolution
from lprm.training.niaque.initialization import carry_over, new_model, shape_of
from lprm.training.niaque.objective import NiaqueObjective
from lprm.training.recipe import ModelSettings
from lprm.training.world import World

HEAD_KEYS = {"head", *(key for head in HEADS.values() for key in head.keys)}
RESOLUTION_ROWS = 2_000  # of each table
CALIBRATION_ROWS = 10_000  # of each table


class NiaqueShape(ModelSettings, ModelSection):
    """The keys under `model`."""

    kind: str = "niaque"


class NiaqueData(DataSection):
    """The keys under `data`."""

    temperature: float = Field(default=1.0, gt=0)
    weights: dict[str, NonNegativeFloat] = {}
    target_scaling: Literal["standard", "range"] = "standard"
    range_weighting: float = Field(default=0.0, ge=0, le=1)
    levels_per_row: int = Field(default=4, ge=1, le=256)
    feature_dropout: float = Field(default=0.03, ge=0, lt=1)
    single_feature_rows: float = Field(default=0.05, ge=0, le=1)

    @model_validator(mode="after")
    def _mixes_one_way(self) -> Self:
        if self.weights and self.temperature != 1:
            raise ValueError("give either weights or a temperature")
        return self

    def noise(self) -> Noise:
        return Noise(self.levels_per_row, self.feature_dropout, self.single_feature_rows)


class NiaqueRecipe(Recipe):
    model: NiaqueShape = NiaqueShape()
    data: NiaqueData = NiaqueData()


class NiaqueKind(Kind):
    recipe_class = NiaqueRecipe
    model_class = NiaqueModel
    shards: Shards

    def __init__(self, recipe: NiaqueRecipe, shards: Shards) -> None:
        super().__init__(recipe, shards)
        self.order = row_order(recipe, shards.blocks("train"))

    @classmethod
    def continued_recipe(cls, recipe: NiaqueRecipe, base: StartingModel) -> NiaqueRecipe:
        """With the base model's shape. The recipe may still name a new head."""
        data = recipe.data.model_copy(update={"target_scaling": base.bundle.processor.target_scaling})
        shape = shape_of(base.bundle.model).model_dump(exclude=HEAD_KEYS & recipe.model.model_fields_set)
        return with_model_keys(recipe, shape, base).model_copy(update={"data": data})

    def first_bundle(self, base: StartingModel | None) -> Bundle:
        if base:
            bundle = self._extended(base.bundle)
        else:
            processor = new_processor(self.recipe, self.order.blocks)
            bundle = Bundle(new_model(self.recipe.model, processor, self.recipe.train.seed), processor)
        if bundle.model.head_type.likelihood:
            discrete = []
            for name in self.shards.entries:
                targets = self.shards.rows(name, "train", RESOLUTION_ROWS).targets
                resolution.set_resolution(bundle.model, bundle.processor, name, targets)
                discrete += [name] * resolution.has_misleading_density(bundle.processor, name, targets)
            resolution.warn_of_discrete(self.recipe.model.head, discrete)
        return bundle

    def objective(self, model: NiaqueModel) -> NiaqueObjective:
        return NiaqueObjective(model)

    def stream(self, processor: NiaqueProcessor, world: World) -> Stream:
        return row_stream(self.recipe, self.order, processor, world)

    def validate(self, bundle: Bundle, world: World) -> dict[str, Any]:
        def scores_of(name: str) -> Scores:
            most_rows = self.recipe.train.eval_rows
            return score_table(bundle.model, bundle.processor, self.shards, name, "validation", most_rows)

        by_table = validation.for_each_table(scores_of, self.shards, world)
        return validation.log_entries(by_table, bundle.processor, self.shards, bundle.model.head_type.likelihood)

    def finish(self, bundle: Bundle, world: World) -> Results | None:
        """Calibrate each table on its validation rows, and score it on the same rows."""
        model, processor = bundle.model, bundle.processor

        def calibrate(name: str) -> tuple[list[float], Scores]:
            predictor = Predictor(model, processor, name)
            unseen, training = (self.shards.rows(name, split, CALIBRATION_ROWS) for split in ("validation", "train"))
            ask, tokenizer = predictor.network_answers, predictor.tokenizer
            Calibration(tokenizer, model).fit(Evidence(unseen, ask(unseen.cells), training, ask))
            scores = score(predictor.predict(unseen.cells), unseen.targets, self.shards.entries[name].target_range)
            return model.calibration[tokenizer.table_id].tolist(), scores

        by_table = {}
        for name, (fitted, scores) in validation.for_each_table(calibrate, self.shards, world).items():
            model.set_calibration(processor.vocabulary.tables[name], np.array(fitted))
            by_table[name] = scores
        return Results.of(by_table, "the validation rows, which also set the calibration", validation.UNIT)

    def _extended(self, base: Bundle) -> Bundle:
        """`base` with room for the shards' tables. A table that it knows keeps its embeddings, with new statistics."""
        known, shape = base.processor, self.recipe.model
        tables = known.tables | {table.name: table for table in self.shards.tables}
        processor = known.with_tables(list(tables.values()))
        model = carry_over(base.model, known, processor, self.recipe.train.seed, **shape.model_dump(include=HEAD_KEYS))
        absent = [name for name in known.tables if name not in self.shards.entries]
        if absent and not base.model.has_head_of(shape):
            raise LprmError(
                f"A new head must learn every table of the model, and the shards lack {listing(absent, 3)}."
            )
        if absent:
            warn(f"The model keeps {listing(absent, 3)}, but the shards lack them, so its answers for them will drift.")
        for name in absent:
            old_id, new_id = known.vocabulary.tables[name], processor.vocabulary.tables[name]
            model.set_calibration(new_id, base.model.calibration[old_id].numpy())
        return Bundle(model, processor)


def new_processor(recipe: NiaqueRecipe, blocks: Blocks) -> NiaqueProcessor:
    return NiaqueProcessor(blocks.tables, recipe.model.embedding, recipe.data.target_scaling)


def row_order(recipe: NiaqueRecipe, blocks: Blocks) -> Order:
    blocks = weighted_by_range(blocks, recipe.data.range_weighting)
    return Order(blocks, quotas(blocks, recipe.data.temperature, recipe.data.weights), recipe.train.seed)


def row_stream(recipe: NiaqueRecipe, order: Order, processor: NiaqueProcessor, world: World) -> Stream:
    return Stream(order, processor, recipe.train.batch_size, recipe.data.noise(), world.rank, world.size)
