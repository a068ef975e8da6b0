"""Which tables a run trains on, and which it is scored on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lprm.corpus.copies.search import Copy, find_copies
from lprm.corpus.shards.folder import Shards, open_shards
from lprm.errors import LprmError, counted, listing, warn
from lprm.pretraining.kinds.sections import Recipe
from lprm.training.world import World

LISTED_COPIES = 5


class RunTables(NamedTuple):
    training: Shards | None
    scored: Shards | None
    left_out: set[str]  # the names of the tables of `--data` that are not trained on

    @classmethod
    def choose(cls, recipe: Recipe, data: Sequence[str | Path], world: World) -> "RunTables":
        """All ranks must call this together. The first one searches for copies."""
        scored = world.together(lambda: scored_tables(recipe.eval.tables) if recipe.eval.tables else None)
        if not data:
            return cls(None, scored, set())
        whole = world.together(lambda: open_shards(data))
        training, protected = whole, [scored] if scored else []
        if not recipe.data.include_held_out:
            training, protected = whole.for_training(), [*protected, whole.held_out()]
        for held_out in {own.fingerprint: own for own in protected}.values():
            training = _without_copies(training, held_out, world)
        if recipe.data.max_tables:  # a smaller sample is part of a larger one
            order = np.random.default_rng(recipe.train.seed).permutation(len(training.names))
            training = training.without(order[recipe.data.max_tables :])
        return cls(training, scored, set() if training is whole else set(whole.names) - set(training.names))

    def for_kind(self, recipe: Recipe) -> Recipe:
        """The recipe without the weights of tables that are left out, which a kind would take for misspelt names."""
        if not (self.training and self.left_out.intersection(weights := getattr(recipe.data, "weights", {}))):
            return recipe
        # A table without a weight has 1. Stating that keeps the mixture by weights, if no other is left.
        kept = {self.training.names[0]: 1.0} | {name: own for name, own in weights.items() if name not in self.left_out}
        return recipe.model_copy(update={"data": recipe.data.model_copy(update={"weights": kept})})


def scored_tables(folder: str | Path) -> Shards:
    """The tables of a folder whose role is `held_out`, or all of them if it has none."""
    shards = Shards(Path(folder).expanduser())
    return held_out if (held_out := shards.held_out()).names else shards


def _without_copies(training: Shards, held_out: Shards, world: World) -> Shards:
    copies: list[Copy] = world.together(lambda: find_copies(training, held_out), only_main=True)
    if len(copies) == len(training.names):
        raise LprmError(
            f"Every table of --data has rows of a held-out table, such as {listing([copies[0].held_out])}, so none is "
            'left to train on. Give eval.tables other tables, or give some the role "held_out" and shard again.'
        )
    if copies:
        pairs = ", ".join(f'"{copy.name}" has rows of "{copy.held_out}"' for copy in copies[:LISTED_COPIES])
        more = ", and so on" * (len(copies) > LISTED_COPIES)
        warn(f"Training leaves out {counted(len(copies), 'table')} with rows of held-out ones: {pairs}{more}.")
    return training.without(copy.number for copy in copies)
