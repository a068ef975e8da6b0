"""The stream that a recipe asks for: rows of known tables or, for a reader, episodes."""

from collections.abc import Callable

from lprm.corpus.blocks import Blocks
from lprm.corpus.sampling.augmentation import Noise
from lprm.corpus.sampling.episodes import EpisodeStream, Mix, table_weights
from lprm.corpus.sampling.mixture import quotas, weighted_by_range
from lprm.corpus.sampling.order import Order
from lprm.corpus.sampling.stream import Stream
from lprm.tables.processor import NiaqueProcessor
from lprm.training.recipe import Recipe


def stream_maker(recipe: Recipe, blocks: Blocks) -> Callable[[NiaqueProcessor, int, int], Stream | EpisodeStream]:
    """What is wrong with the recipe's data shows now. The stream opens later, for a processor, a rank and a world."""
    data, seed, batch_size = recipe.data, recipe.train.seed, recipe.train.batch_size
    noise = Noise(data.levels_per_row, data.feature_dropout, data.single_feature_rows)
    if recipe.model.reader_width:
        mix = Mix(
            data.episode_rows, data.episode_queries, data.episode_columns, data.synthetic_share, data.own_target_share
        )
        weights = table_weights(blocks, data.weights, mix)
        return lambda processor, *place: EpisodeStream(blocks, weights, processor, mix, noise, seed, batch_size, *place)
    blocks = weighted_by_range(blocks, data.range_weighting)
    order = Order(blocks, quotas(blocks, data.temperature, data.weights), seed)
    return lambda processor, *place: Stream(order, processor, batch_size, noise, *place)
