"""The reader's two stages: the first infers the embeddings, the second a correction of the encoder's output."""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

from lprm.models.matmul import matmul
from lprm.models.reader.basis import N_KINDS, Basis
from lprm.models.reader.evidence import ROW_SIZE, scales_of
from lprm.models.reader.ridge import normalised, ridge, rms, squash
from lprm.models.reader.sample import N_SHAPES, N_WAVES, Sample
from lprm.models.reader.sets import INITIAL_PRIORS, Quiet, TableState

N_TARGETS = 4  # per regression: learned transforms of the target, such as its rank or the size of its residual
_LOG_SCALES = (-0.5, 1.5)  # the second stage fits once with a strong penalty and once with a weak one


class Embeddings(NamedTuple):
    terms: torch.Tensor  # (tables, terms, size): weighted by a cell's uncentred terms, they add up to its token
    variables: torch.Tensor  # (tables, variables, size): added to every token of the variable
    table: torch.Tensor  # (tables, size)
    # For the context rows:
    own_label_effect: torch.Tensor  # (tables, rows, variables, size): what a row's own label adds to its tokens
    fitted: torch.Tensor  # (tables, rows, N_TARGETS)
    errors: torch.Tensor


class Correction(NamedTuple):
    """A row's vector p becomes `p + p @ down @ up + shift`."""

    down: torch.Tensor  # (tables, width, N_TARGETS)
    up: torch.Tensor  # (N_TARGETS, width)
    shift: torch.Tensor  # (tables, width)


class Targets(nn.Module):
    """Learned offsets to the default targets of a regression, and a weight for each row."""

    def __init__(self, row_size: int, width: int) -> None:
        super().__init__()
        self.rows, self.table = nn.Linear(row_size, width // 2), nn.Linear(width, width // 2)
        self.output = Quiet(width // 2, N_TARGETS + 1)

    def forward(self, rows: torch.Tensor, table: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        output = self.output((self.rows(rows) + self.table(table)[:, None]).relu())
        return output[..., :-1], squash(output[..., -1:], 2).exp()


class Embedder(nn.Module):
    """The first stage. A ridge regression gives each variable's effect on the target.

    The variable's embedding is that effect times learned vectors, plus its random codes times learned gains.
    """

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.targets, self.directions = Targets(ROW_SIZE, width), nn.Linear(N_TARGETS, size, bias=False)
        self.vectors, self.gains = Quiet(width, (3 + N_TARGETS) * size), Quiet(width, N_KINDS + 3)
        self.table = Quiet(width, size)

    def forward(self, sample: Sample, basis: Basis, encoded: TableState) -> Embeddings:
        evidence, size = encoded.evidence, sample.category_codes.shape[2]
        changes, row_weights = self.targets(evidence.rows, encoded.table)
        targets = F.pad(torch.cat([evidence.rows[..., :2], evidence.error_sizes], dim=2), (0, N_TARGETS - 3)) + changes
        fit = ridge(basis.terms, scales_of(encoded.priors, basis), targets, row_weights)

        default = targets.new_tensor([*(prior / 2 + 0.5 for prior in INITIAL_PRIORS), -1, -1, -1])
        gains = squash(self.gains(encoded.variables) + default, 4).exp()
        term_gains, partner_gain, own_gain, effect_gain = gains.split([N_KINDS, 1, 1, 1], dim=2)
        own_code, effect_code, partner_code = sample.variable_codes[:, :, N_SHAPES:].unbind(2)
        vectors = self.vectors(encoded.variables).unflatten(2, (-1, size))  # e, a, c, and a direction for each target

        # The encoder averages a row's tokens. Scaling by their number lets the effects add up instead.
        count = (sample.present[:, : basis.n_context].sum(dim=2).float().mean(dim=1, keepdim=True) + 1) / 2
        directions = (self.directions.weight.T + vectors[:, :, 3:]) * count[..., None, None]
        directions = directions + F.pad((2 * effect_gain * effect_code)[:, :, None], (0, 0, 0, N_TARGETS - 1))
        per_term = matmul(basis.membership, directions.flatten(2)).unflatten(2, (N_TARGETS, size))
        codes = torch.cat([sample.variable_codes[:, :, :N_SHAPES].flatten(1, 2), sample.category_codes], dim=1)
        terms = basis.by_term(term_gains)[..., None] * codes + (fit.weights[..., None] * per_term).sum(dim=2)

        # Variables whose product explains residuals get similar slope vectors, so that the encoder can combine them.
        partners = matmul(4 * evidence.interactions, partner_code)
        slopes = torch.stack([vectors[:, :, 1], vectors[:, :, 2] + partner_gain * partners], dim=2)
        slopes = F.pad(slopes, (0, 0, 0, N_WAVES)).flatten(1, 2)
        terms = terms + F.pad(slopes, (0, 0, 0, sample.category_codes.shape[1]))
        variables = vectors[:, :, 0] + own_gain * own_code - matmul(basis.membership.mT, basis.means[..., None] * terms)
        pulls = matmul(fit.leverages, basis.membership).mT[..., None] * fit.errors[:, None]
        own_label_effect = matmul(pulls, directions).transpose(1, 2)
        return Embeddings(
            terms, variables, self.table(encoded.table) * count, own_label_effect, targets - fit.errors, fit.errors
        )


class Corrector(nn.Module):
    """The second stage. It regresses the first stage's residuals on the encoder's output, which holds interactions."""

    def __init__(self, width: int, features: int) -> None:
        super().__init__()
        n_fits = 1 + len(_LOG_SCALES)
        self.targets, self.scales = Targets(2 + 2 * N_TARGETS, width), Quiet(width, features + len(_LOG_SCALES))
        self.rows = nn.Linear(2 + 2 * N_TARGETS * n_fits, width)
        self.table = nn.Sequential(
            nn.Linear(2 * width + 2 * N_TARGETS * n_fits, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, 2 * width),
            nn.ReLU(),
        )
        self.gates, self.shift = Quiet(2 * width, len(_LOG_SCALES) * N_TARGETS), Quiet(2 * width, features)
        self.directions = nn.Linear(N_TARGETS, features, bias=False)

    def forward(self, features: torch.Tensor, first: Embeddings, encoded: TableState) -> Correction:
        mean, chosen = features.mean(dim=1, keepdim=True), self.scales(encoded.table)
        scales = squash(chosen[:, len(_LOG_SCALES) :], 3).exp()
        centred = features - mean
        scales = scales / rms((centred * scales[:, None]).flatten(1)) / features.shape[2] ** 0.5
        rows = [encoded.evidence.rows[..., :2], first.fitted, normalised(first.errors)]
        changes, row_weights = self.targets(torch.cat(rows, dim=2), encoded.table)
        targets = first.errors + changes * rms(first.errors) + 0.2 * first.fitted
        fits = [
            ridge(centred, scales * (squash(chosen[:, index, None], 2.5) + default).exp(), targets, row_weights)
            for index, default in enumerate(_LOG_SCALES)
        ]

        # Each fit's leave-one-out residuals set its weight, and the width of the predicted distributions.
        # Like the evidence, these figures take no gradient.
        with torch.no_grad():
            rows += [part for fit in fits for part in (targets - fit.errors, normalised(fit.errors))]
            spread, errors = rms(targets - targets.mean(dim=1, keepdim=True)), [fit.errors for fit in fits]
            scores = [rms(first.errors).log(), *(4 * (rms(own) / spread).log() for own in errors)]
            scores += [2 * own.abs().mean(dim=1, keepdim=True) for own in (first.errors, *errors)]
            evidence = torch.cat(rows, dim=2)
        pooled = self.rows(evidence).relu().mean(dim=1)
        state = self.table(torch.cat([encoded.table, pooled, torch.cat(scores, dim=2)[:, 0]], dim=1))
        gates = self.gates(state).sigmoid().unflatten(1, (len(fits), 1, N_TARGETS))
        down, up = (torch.stack([fit.weights for fit in fits], dim=1) * gates).sum(dim=1), self.directions.weight.T
        return Correction(down, up, self.shift(state) - (matmul(mean, down) @ up)[:, 0])
