"""`Reader`: the set encoder and the two stages, joined to the trunk's encoder."""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

from lprm.models.configuration_niaque import NiaqueConfig
from lprm.models.encoders.base import Encoder
from lprm.models.matmul import matmul
from lprm.models.reader.basis import Basis
from lprm.models.reader.sample import N_SHAPES, Sample
from lprm.models.reader.sets import SetEncoder
from lprm.models.reader.stages import Correction, Corrector, Embedder, Embeddings


class Inferred(NamedTuple):
    embeddings: Embeddings
    correction: Correction
    features: torch.Tensor  # (tables, query rows, width), corrected: the head's input


class Reader(nn.Module):
    def __init__(self, config: NiaqueConfig) -> None:
        super().__init__()
        self.n_knots = config.n_knots
        self.sets = SetEncoder(config.reader_width)
        self.embedder = Embedder(config.reader_width, config.embedding_size)
        self.corrector = Corrector(config.reader_width, config.width)

    def forward(self, sample: Sample, n_context: int, encoder: Encoder) -> Inferred:
        """The first `n_context` rows are the context. The query rows after them do not affect what is inferred."""
        basis = Basis(sample, n_context, self.n_knots)
        encoded = self.sets(sample, basis)
        embeddings = self.embedder(sample, basis, encoded)
        features = _encoded(encoder, _tokens(embeddings, basis), sample.present)
        correction = self.corrector(features[:, :n_context], embeddings, encoded)
        queries = features[:, n_context:]
        return Inferred(
            embeddings,
            correction,
            queries + matmul(queries, correction.down) @ correction.up + correction.shift[:, None],
        )


def _tokens(embeddings: Embeddings, basis: Basis) -> torch.Tensor:
    """Every row's tokens: (tables, rows, variables + 1, size).

    The effect of a context row's own label is subtracted from its tokens, so that it looks like an unseen row.
    """
    n_tables, n_rows = basis.shapes.shape[:2]
    of_shapes = embeddings.terms[:, : basis.first_category].unflatten(1, (-1, N_SHAPES))
    factors = F.pad(basis.shapes, (0, 1), value=1.0).transpose(1, 2)
    tokens = matmul(factors, torch.cat([of_shapes, embeddings.variables[:, :, None]], dim=2)).transpose(1, 2)
    of_categories = F.pad(embeddings.terms[:, basis.first_category :], (0, 0, 0, 1))
    firsts = torch.arange(n_tables, device=tokens.device)[:, None, None] * of_categories.shape[1]
    tokens = F.embedding(basis.category_ids + firsts, of_categories.flatten(0, 1)).add_(tokens)
    tokens = tokens - F.pad(embeddings.own_label_effect, (0, 0, 0, 0, 0, n_rows - basis.n_context))
    return torch.cat([tokens, embeddings.table[:, None, None].expand(-1, n_rows, 1, -1)], dim=2)


def _encoded(encoder: Encoder, tokens: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    n_tables, n_rows, n_tokens, size = tokens.shape
    kept = F.pad(present, (0, 1), value=True).flatten().nonzero()[:, 0]
    features = encoder(tokens.reshape(-1, size).index_select(0, kept), kept // n_tokens, n_tables * n_rows)
    return features.unflatten(0, (n_tables, n_rows))
