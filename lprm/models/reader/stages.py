"""The reader's two stages: it writes the variables' embeddings, and then corrects the vectors that they give rows."""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

from lprm.models.reader.basis import N_KINDS, Basis
from lprm.models.reader.evidence import ROW_SIZE, scales_of
from lprm.models.reader.ridge import relative, ridge, size_of, squash
from lprm.models.reader.sample import N_SHAPES, N_WAVES, Sample
from lprm.models.reader.sets import FIRST_PRIORS, Quiet, Understanding

N_TARGETS = 4  # of each regression: learned views of the table's target, such as its rank or its error's size
_LOG_SCALES = (-0.5, 1.5)  # the second stage tries a stiff fit and a supple one


class Embeddings(NamedTuple):
    terms: torch.Tensor  # (tables, terms, size): a token is the sum of these, each times its term, uncentred
    variables: torch.Tensor  # (tables, variables, size), and this
    table: torch.Tensor  # (tables, size)
    # For the rows that were read:
    own_pull: torch.Tensor  # (tables, rows, variables, size): what a row's own target added to its tokens
    fitted: torch.Tensor  # (tables, rows, N_TARGETS)
    errors: torch.Tensor


class Correction(NamedTuple):
    """A row's vector p becomes `p + p @ down @ up + shift`."""

    down: torch.Tensor  # (tables, width, N_TARGETS)
    up: torch.Tensor  # (N_TARGETS, width)
    shift: torch.Tensor  # (tables, width)


class Targets(nn.Module):
    """What to regress on, as changes to a plain choice, and how far to trust each row."""

    def __init__(self, row_size: int, width: int) -> None:
        super().__init__()
        self.rows, self.table = nn.Linear(row_size, width // 2), nn.Linear(width, width // 2)
        self.output = Quiet(width // 2, N_TARGETS + 1)

    def forward(self, rows: torch.Tensor, table: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        output = self.output((self.rows(rows) + self.table(table)[:, None]).relu())
        return output[..., :-1], squash(output[..., -1:], 2).exp()


class Embedder(nn.Module):
    """An embedding is a variable's fitted effect along learned directions, plus its codes at learned strengths."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.targets, self.directions = Targets(ROW_SIZE, width), nn.Linear(N_TARGETS, size, bias=False)
        self.vectors, self.gains = Quiet(width, (3 + N_TARGETS) * size), Quiet(width, N_KINDS + 3)
        self.table = Quiet(width, size)

    def forward(self, sample: Sample, basis: Basis, known: Understanding) -> Embeddings:
        seen, size = known.evidence, sample.category_codes.shape[2]
        changes, trust = self.targets(seen.rows, known.table)
        targets = F.pad(torch.cat([seen.rows[..., :2], seen.error_sizes], dim=2), (0, N_TARGETS - 3)) + changes
        fit = ridge(basis.terms, scales_of(known.priors, basis), targets, trust)

        usual = targets.new_tensor([*(prior / 2 + 0.5 for prior in FIRST_PRIORS), -1, -1, -1])
        gains = squash(self.gains(known.variables) + usual, 4).exp()
        term_gains, partner_gain, own_gain, effect_gain = gains.split([N_KINDS, 1, 1, 1], dim=2)
        own_code, effect_code, partner_code = sample.variable_codes[:, :, N_SHAPES:].unbind(2)
        vectors = self.vectors(known.variables).unflatten(2, (-1, size))  # e, a, c, and a direction for each target

        # The encoder takes the mean of a row's tokens, and effects should add up.
        count = (sample.present[:, : basis.n_read].sum(dim=2).float().mean(dim=1, keepdim=True) + 1) / 2
        directions = (self.directions.weight.T + vectors[:, :, 3:]) * count[..., None, None]
        directions = directions + F.pad((2 * effect_gain * effect_code)[:, :, None], (0, 0, 0, N_TARGETS - 1))
        per_term = (basis.membership @ directions.flatten(2)).unflatten(2, (N_TARGETS, size))
        codes = torch.cat([sample.variable_codes[:, :, :N_SHAPES].flatten(1, 2), sample.category_codes], dim=1)
        terms = basis.by_term(term_gains)[..., None] * codes + (fit.weights[..., None] * per_term).sum(dim=2)

        # Variables whose product explains errors get like slopes, so that they meet in the encoder.
        slopes = torch.stack([vectors[:, :, 1], vectors[:, :, 2] + partner_gain * (4 * seen.synergy @ partner_code)], 2)
        slopes = F.pad(slopes, (0, 0, 0, N_WAVES)).flatten(1, 2)
        terms = terms + F.pad(slopes, (0, 0, 0, sample.category_codes.shape[1]))
        variables = vectors[:, :, 0] + own_gain * own_code - basis.membership.mT @ (basis.means[..., None] * terms)
        pulls = (fit.leverages @ basis.membership).mT[..., None] * fit.errors[:, None]
        own_pull = (pulls @ directions).transpose(1, 2)
        return Embeddings(terms, variables, self.table(known.table) * count, own_pull, targets - fit.errors, fit.errors)


class Corrector(nn.Module):
    """Regress the first stage's errors on the rows' vectors, in which the encoder has let the variables interact."""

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

    def forward(self, features: torch.Tensor, first: Embeddings, known: Understanding) -> Correction:
        mean, chosen = features.mean(dim=1, keepdim=True), self.scales(known.table)
        scales = squash(chosen[:, len(_LOG_SCALES) :], 3).exp()
        centred = features - mean
        scales = scales / size_of((centred * scales[:, None]).flatten(1)) / features.shape[2] ** 0.5
        rows = [known.evidence.rows[..., :2], first.fitted, relative(first.errors)]
        changes, trust = self.targets(torch.cat(rows, dim=2), known.table)
        targets = first.errors + changes * size_of(first.errors) + 0.2 * first.fitted
        fits = [
            ridge(centred, scales * (squash(chosen[:, index, None], 2.5) + usual).exp(), targets, trust)
            for index, usual in enumerate(_LOG_SCALES)
        ]

        # How well each fit did on rows that it had not seen sets its weight, and the width of the answers.
        # Like the evidence, these figures take no gradient.
        with torch.no_grad():
            rows += [part for fit in fits for part in (targets - fit.errors, relative(fit.errors))]
            spread, errors = size_of(targets - targets.mean(dim=1, keepdim=True)), [fit.errors for fit in fits]
            scores = [size_of(first.errors).log(), *(4 * (size_of(own) / spread).log() for own in errors)]
            scores += [2 * own.abs().mean(dim=1, keepdim=True) for own in (first.errors, *errors)]
            seen = torch.cat(rows, dim=2)
        pooled = self.rows(seen).relu().mean(dim=1)
        state = self.table(torch.cat([known.table, pooled, torch.cat(scores, dim=2)[:, 0]], dim=1))
        gates = self.gates(state).sigmoid().unflatten(1, (len(fits), 1, N_TARGETS))
        down, up = (torch.stack([fit.weights for fit in fits], dim=1) * gates).sum(dim=1), self.directions.weight.T
        return Correction(down, up, self.shift(state) - (mean @ down @ up)[:, 0])
