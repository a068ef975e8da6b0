"""The kind `niaque`: one network that learns the rows of all tables, with embeddings for each table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator

from lprm.answers.calibration.step import Calibration
from lprm.answers.exposure import Exposure
from lprm.answers.masses.step import Masses
from lprm.answers.predictor import Predictor
from lprm.answers.step import Evidence
from lprm.corpus.blocks import Blocks
from lprm.corpus.sampling.augmentation import Noise
from lprm.corpus.sampling.mixture import quotas, weighted_by_range
from lprm.corpus.sampling.order import Order
from lprm.corpus.sampling.stream import Stream
from lprm.corpus.shards.folder import Shards
from lprm.errors import LprmError, counted, listing, warn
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
from lprm.tables.schema import Table, Target
from lprm.tables.target_kinds import masses_of
from lprm.tables.vocabulary import Vocabulary
from lprm.training.niaque import resolution
from lprm.training.niaque.initialization import carry_over, new_model, shape_of
from lprm.training.niaque.objective import NiaqueObjective
from lprm.training.recipe import ModelSettings
from lprm.training.world import World

HEAD_KEYS = {"head", *(key for head in HEADS.values() for key in head.keys)}
RESOLUTION_ROWS = 2_000  # of each table
CALIBRATION_ROWS = 10_000  # of each table
MAX_TABLES = 20_000  # each is described in every checkpoint, and scored at every validation
MAX_EMBEDDING_NUMBERS = 500_000_000  # 8 GB with their gradients and Adam's two moments: half of a V100
_FOR_MORE_TABLES = 'Train the in-context model (the recipe "context"), which takes any number'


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
        if len(shards.names) > MAX_TABLES:
            raise LprmError(
                f"The shards have {len(shards.names):,} tables, and a NIAQUE model has embeddings for at most "
                f"{MAX_TABLES:,}. {_FOR_MORE_TABLES}."
            )
        if repeated := [name for name, count in Counter(shards.names).items() if count > 1]:
            raise LprmError(
                f"More than one folder of --data has a table named {listing(repeated, 3)}, and a NIAQUE model knows "
                "its tables by name. Give each its own name, and shard again."
            )
        blocks = replace(shards.blocks("train"), tables=list(shards.tables))  # the stream looks them up all the time
        check_capacity(blocks.tables, recipe.model)
        self.order = row_order(recipe, blocks, shards.weights)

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
        """Fit each table's answer steps on its validation rows, and score it on the same rows."""
        model, processor = bundle.model, bundle.processor

        def calibrate(name: str) -> tuple[list[float], Table, Scores]:
            unseen, training = (self.shards.rows(name, split, CALIBRATION_ROWS) for split in ("validation", "train"))
            predictor = Predictor(model, processor, name)
            if masses := _masses_at_ends(predictor.table.target, training.targets):
                target = predictor.table.target.model_copy(update={"masses": masses})
                predictor = predictor.with_table(predictor.table.model_copy(update={"target": target}))
            evidence = Evidence(unseen, (ask := predictor.network_answers)(unseen.cells), training, ask)
            predictor = predictor.with_steps_fitted((Calibration, Masses, Exposure), evidence)
            scores = score(predictor.predict(unseen.cells), unseen.targets, self.shards.entries[name].target_range)
            return model.calibration[predictor.tokenizer.table_id].tolist(), predictor.table, scores

        found = validation.for_each_table(calibrate, self.shards, world)
        for name, (fitted, _, _) in found.items():
            model.set_calibration(processor.vocabulary.tables[name], np.array(fitted))
        bundle.processor = processor.with_changed(table for _, table, _ in found.values())
        by_table = {name: scores for name, (_, _, scores) in found.items()}
        return Results.of(by_table, "the validation rows, which also set the calibration", validation.UNIT)

    def _extended(self, base: Bundle) -> Bundle:
        """`base` with room for the shards' tables. A table that it knows keeps its embeddings, with new statistics."""
        known, shape = base.processor, self.recipe.model
        own = self.order.blocks.tables
        if namesakes := [table.name for table in own if table.name in known.tables and not known.knows(table)]:
            warn(
                f"The model's {listing(namesakes, 3)} will be replaced by a table of that name with other columns, or "
                "with targets in another range. To keep both, rename it in the corpus."
            )
        tables = known.tables | {table.name: table for table in own}
        processor = known.with_tables(list(tables.values()))
        check_capacity(list(tables.values()), shape)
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


def check_capacity(tables: Sequence[Table], shape: ModelSettings) -> None:
    """Refuse tables whose embedding matrix would not fit on a GPU."""
    vocabulary, span = Vocabulary(tables), 3 + shape.n_knots if shape.embedding == "tuned" else 1
    n_rows = len(vocabulary.tables) + len(vocabulary.categories) + span * len(vocabulary.variables)
    if (size := n_rows * (shape.embedding_size or shape.width) * shape.n_members) > MAX_EMBEDDING_NUMBERS:
        raise LprmError(
            f"The embeddings of {counted(len(tables), 'table')} would have {size:,} numbers, and the limit is "
            f"{MAX_EMBEDDING_NUMBERS:,}, or about {len(tables) * MAX_EMBEDDING_NUMBERS // size:,} such tables. "
            f"{_FOR_MORE_TABLES}, lower model.embedding_size, or give related tables one family."
        )


def row_order(recipe: NiaqueRecipe, blocks: Blocks, folder_weights: np.ndarray | float = 1.0) -> Order:
    blocks, data = weighted_by_range(blocks, recipe.data.range_weighting), recipe.data
    return Order(blocks, quotas(blocks, data.temperature, data.weights, folder_weights), recipe.train.seed)


def row_stream(recipe: NiaqueRecipe, order: Order, processor: NiaqueProcessor, world: World) -> Stream:
    return Stream(order, processor, recipe.train.batch_size, recipe.data.noise(), world.rank, world.size)


def _masses_at_ends(target: Target, values: np.ndarray) -> list[float]:
    """The network has learned all rows, and only at an end can a mass be told apart from the rest of its answer."""
    return [mass for mass in masses_of(target, values) if mass in target.ends()]
