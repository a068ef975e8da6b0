"""Ways to make the weights of a `NiaqueModel` before any training step."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from lprm.models.configuration_niaque import NiaqueConfig
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.schema import N_QUANTILES
from lprm.tables.vocabulary import variable_keys
from lprm.training.engine import seeded
from lprm.training.recipe import ModelSettings

WARM_START_CORRELATION = 0.7  # between the weights of a warm start and the pretrained ones


def shape_of(model: NiaqueModel) -> ModelSettings:
    return ModelSettings(**{key: getattr(model.config, key) for key in ModelSettings.model_fields})


def new_model(settings: ModelSettings, processor: NiaqueProcessor, seed: int) -> NiaqueModel:
    """Random weights, with embeddings for the processor's tables."""
    known = processor.vocabulary
    sizes: dict[str, Any] = {
        "n_tables": len(known.tables),
        "n_variables": len(known.variables),
        "n_categories": len(known.categories),
    }
    with seeded(seed):
        return NiaqueModel(NiaqueConfig(**settings.model_dump(include=set(ModelSettings.model_fields)), **sizes))


def carry_over(
    model: NiaqueModel,
    old: NiaqueProcessor,
    new: NiaqueProcessor,
    seed: int,
    members: Sequence[int] | None = None,
    like: str | None = None,
    **changes: Any,
) -> NiaqueModel:
    """A copy of `model` for the tables of `new`, which keeps the embeddings of those that `old` also has.

    With `like`, every table starts with the table embedding of that one. `changes` are keys of the config.
    """
    tables, variables, categories = new.vocabulary.ids_in(old.vocabulary)
    if like is not None:
        tables = [old.vocabulary.tables[like]] * len(tables)
    with seeded(seed):
        members = range(model.config.n_members) if members is None else members
        copied = model.rebuilt(members, tables, variables, categories, **changes)
        return copied if copied.config.embedding == new.embedding else _with_tuned_embedding(copied, new, variables)


def _with_tuned_embedding(paper: NiaqueModel, processor: NiaqueProcessor, variables: Sequence[int]) -> NiaqueModel:
    """The same trunk under the tuned embedding. `variables` has -1 for each that is new, and so starts afresh.

    The paper's token ends in the logarithm of the raw value. That takes a long run to learn from, if a column is far
    from 0 or varies little. A known variable gets that number from its knots instead, exactly at its 17 quantiles.
    """
    config = copy.deepcopy(paper.config)
    config.update({"embedding": "tuned", "embedding_size": config.embedding_size + 1, "n_knots": N_QUANTILES})
    model, quantiles = NiaqueModel(config), np.zeros((config.n_variables, N_QUANTILES))
    for table in processor.tables.values():
        for column, key in variable_keys(table):
            quantiles[processor.vocabulary.variables[key]] = table.columns[column].quantiles.get(key[2], 0.0)
    knots = torch.tensor(np.sign(quantiles) * np.log1p(np.abs(quantiles)) / config.knot_scale, dtype=torch.float32)
    is_known = torch.tensor(variables, dtype=torch.long) >= 0
    for new, old in zip(model.members, paper.members, strict=True):
        new.encoder.load_state_dict(old.encoder.state_dict())
        new.head.load_state_dict(old.head.state_dict())
        first, vectors = new.embedding.first_variable, torch.nn.functional.pad(old.embedding.weight.data, (0, 1))
        known = torch.zeros(config.n_variables, new.embedding.span, config.embedding_size)
        known[:, 0], known[:, -N_QUANTILES:, -1] = vectors[first:], knots
        new.embedding.weight.data[:first] = vectors[:first]
        new.embedding.weight.data[first:].view_as(known)[is_known] = known[is_known]
    model.resolution = paper.resolution
    return model


def warm_start(model: NiaqueModel, member: int, processor: NiaqueProcessor, seed: int, **changes: Any) -> NiaqueModel:
    """One member's trunk, with random embeddings for the processor's one table.

    A long run leaves weights of very unequal size and many inactive units, which learn a new table worse than random
    weights do. So each matrix is rescaled to the norm of a random one and mixed with it, and the biases are reset.
    This is known as "shrink and perturb".
    """
    warm = carry_over(model, NiaqueProcessor(), processor, seed, [member], **changes)
    with seeded(seed + 1):
        fresh = NiaqueModel(warm.config)
    for (name, trained), new in zip(warm.named_parameters(), fresh.parameters(), strict=True):
        if ".encoder." in name or (".head." in name and model.has_head_of(warm.config)):
            resized = trained.data * new.data.norm() / trained.data.norm().clamp(min=1e-12)
            trained.data = WARM_START_CORRELATION * resized + (1 - WARM_START_CORRELATION**2) ** 0.5 * new.data
    return warm


def joined(members: Sequence[NiaqueModel], seed: int) -> NiaqueModel:
    """One ensemble from models of one member each."""
    config = copy.deepcopy(members[0].config)
    config.n_members = len(members)
    with seeded(seed):
        model = NiaqueModel(config)
    for network, member in zip(model.members, members, strict=True):
        network.load_state_dict(member.members[0].state_dict())
    model.resolution = members[0].resolution
    return model.to(members[0].device)
