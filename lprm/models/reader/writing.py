"""Storing what the reader infers in an ordinary model, which then needs neither the reader nor the context rows."""

import torch
from torch.nn import functional as F

from lprm.models.modeling_niaque import NiaqueModel
from lprm.models.reader.basis import waves
from lprm.models.reader.sample import N_SHAPES, Sample
from lprm.tables.tokens import Unpacked


@torch.no_grad()
def write_table(source: NiaqueModel, rows: Unpacked, seed: int, model: NiaqueModel) -> None:
    """Change `model` in place. It must have the trunk of `source`, and embeddings for the one table of these rows."""
    config, network = model.config, model.members[0]
    sample = Sample(*(part.to(source.device) for part in Sample.of([rows], [seed], config.embedding_size)))
    embeddings, correction, _ = source.reader(sample, len(rows.labels), source.members[0].encoder)

    shapes, categories = embeddings.terms[0].tensor_split([config.n_variables * N_SHAPES])
    shapes = shapes.unflatten(0, (-1, N_SHAPES))
    knots = waves(config.n_knots, source.device) @ shapes[:, 2:] / config.knot_scale
    variables = torch.cat([embeddings.variables[0, :, None], shapes[:, :2], knots], dim=1)
    categories = F.pad(categories / config.knot_scale, (0, 0, 0, config.n_categories - len(categories)))
    network.embedding.weight.copy_(torch.cat([embeddings.table, categories, variables.flatten(0, 1)]))

    # The correction is affine: its shift is folded into the encoder's last bias, and its matrix into the head's
    # two input layers.
    matrix = (correction.down[0] @ correction.up).T.to(model.device) + torch.eye(config.width, device=model.device)
    network.encoder.blocks[-1].output.bias += torch.linalg.solve(
        matrix.double(), correction.shift[0].to(matrix).double()
    )
    for layer in filter(None, (network.head.blocks[0].input, network.head.blocks[0].skip)):
        layer.weight.copy_(layer.weight @ matrix)
