"""From the stream's batches to tensors on the device."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch

from lprm.corpus.sampling.episodes import Episodes, EpisodeStream
from lprm.corpus.sampling.stream import Batch, Stream
from lprm.models.reader.sample import Sample
from lprm.tables.tokens import CATEGORY, Tokens
from lprm.training.engine import Engine, Tensors

AHEAD = 4  # steps that are made ready while a GPU works
SIZES_PER_DOUBLING = 8  # of the number of tokens, for a compiled model
T = TypeVar("T")
MicroBatches = list[tuple[Tensors, float]]  # each with its share of the global batch


def feed(stream: Stream | EpisodeStream, engine: Engine, steps: range) -> Iterator[MicroBatches]:
    """A CPU spends a hundredth of a step on its batch. A GPU would wait for it, so there a thread works ahead."""
    device = engine.world.device

    def prepare(step: int) -> MicroBatches:
        batch = stream.batch(step)
        parts = _micro_batches(batch, engine) if isinstance(batch, Batch) else _micro_episodes(batch, engine)
        if device.type != "cuda":
            return parts
        with torch.cuda.device(device):
            return [({name: x.pin_memory() for name, x in inputs.items()}, share) for inputs, share in parts]

    for parts in ahead(prepare, steps) if device.type == "cuda" else map(prepare, steps):
        yield [
            ({name: x.to(device, non_blocking=True) for name, x in inputs.items()}, share) for inputs, share in parts
        ]


def ahead(work: Callable[[int], T], steps: range) -> Iterator[T]:
    with ThreadPoolExecutor(1) as thread:
        coming = deque[Future[T]]()
        for step in steps:
            coming.append(thread.submit(work, step))
            if len(coming) > AHEAD:
                yield coming.popleft().result()
        yield from (future.result() for future in coming)


def padded(batch: Batch) -> Batch:
    """With one more row, which has no label, and as many tokens as bring the batch to one of a few fixed sizes."""
    n_tokens = len(batch.tokens.words)
    unit = max(1, (1 << n_tokens.bit_length()) // (2 * SIZES_PER_DOUBLING))
    words = np.zeros((-n_tokens % unit, 4), np.int32)
    words[:, CATEGORY] = -1
    labels, weights = np.array([[np.nan], [0]], np.float32)
    filler = Tokens(words, np.array([len(words)]), batch.tokens.table_ids[:1], labels, weights)
    return Batch(Tokens.concatenate([batch.tokens, filler]), np.concatenate([batch.levels, batch.levels[:1]]))


def _cuts(count: int, engine: Engine) -> list[tuple[int, int]]:
    n_parts = engine.settings.gradient_accumulation
    return [(index * count // n_parts, (index + 1) * count // n_parts) for index in range(n_parts)]


def _micro_episodes(batch: Episodes, engine: Engine) -> MicroBatches:
    parts = []
    for start, stop in _cuts(len(batch.tables), engine):
        sample = Sample.of(batch.tables[start:stop], batch.seeds[start:stop], engine.model.config.embedding_size)
        inputs = sample._asdict() | {"quantiles": torch.from_numpy(batch.levels[start:stop])}
        parts.append((inputs, (stop - start) / engine.settings.batch_size))
    return parts


def _micro_batches(batch: Batch, engine: Engine) -> MicroBatches:
    parts, cuts = [], _cuts(len(batch.tokens), engine)
    for start, stop in cuts:
        part = batch if len(cuts) == 1 else Batch(batch.tokens.between(start, stop), batch.levels[start:stop])
        tokens, levels = padded(part) if engine.compiled else part
        inputs = tokens.tensors(labels=True) | {"quantiles": torch.from_numpy(levels).contiguous()}
        parts.append((inputs, (stop - start) / engine.settings.batch_size))
    return parts
