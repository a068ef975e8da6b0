"""The design matrix of the reader's regressions. A token is linear in the same terms."""

import math

import torch
from torch.nn import functional as F

from lprm.models.matmul import matmul
from lprm.models.reader.sample import N_SHAPES, N_WAVES, Sample

N_KINDS = N_SHAPES + 1  # kinds of term: each basis function of a number, and the indicator of a category


def waves(n_knots: int, device: torch.device) -> torch.Tensor:
    """The cosine basis functions of the rank, evaluated at each knot: (knots, waves)."""
    places = torch.linspace(0, 1, n_knots, device=device)[:, None]
    return torch.cos(math.pi * places * torch.arange(1, N_WAVES + 1, device=device))


class Basis:
    """The terms are every variable's basis functions ("shapes"), and then an indicator for every category.

    Only the first `n_context` rows enter any statistic.
    """

    def __init__(self, sample: Sample, n_context: int, n_knots: int) -> None:
        n_tables, n_rows, self.n_variables = sample.values.shape
        n_categories, device = sample.category_codes.shape[1], sample.values.device
        self.n_context, self.first_category = n_context, self.n_variables * N_SHAPES

        position, heights = sample.ranks * (n_knots - 1), waves(n_knots, device)
        knot = position.long().clamp(0, n_knots - 2)
        curves = torch.lerp(heights[knot], heights[knot + 1], (position - knot)[..., None])
        shapes = torch.cat([torch.stack([sample.values, 2 * sample.ranks - 1], dim=3), curves], dim=3)
        self.shapes = (
            shapes * (sample.present & (sample.categories < 0))[..., None]
        )  # (tables, rows, variables, shapes)

        # A cell without a category gets an extra indicator, which is dropped below.
        self.category_ids = torch.where(sample.categories < 0, n_categories, sample.categories)
        hot = shapes.new_zeros(n_tables, n_context, n_categories + 1).scatter_(2, self.category_ids[:, :n_context], 1.0)
        variables = torch.arange(self.n_variables, device=device)
        owners = variables.new_zeros(n_tables, n_categories + 1)
        owners.scatter_(1, self.category_ids.flatten(1), variables.repeat(n_rows).expand(n_tables, -1))
        self.owners = torch.cat([variables.repeat_interleave(N_SHAPES).expand(n_tables, -1), owners[:, :-1]], dim=1)
        kinds = F.pad(torch.arange(N_SHAPES, device=device).repeat(self.n_variables), (0, n_categories), value=N_SHAPES)
        self.slots = self.owners * N_KINDS + kinds
        self.membership = (self.owners[..., None] == variables).float()  # (tables, terms, variables)

        # Centred over the cells that are present, so that an absent one has no effect.
        terms = torch.cat([self.shapes[:, :n_context].flatten(2), hot[..., :-1]], dim=2)
        present = sample.present[:, :n_context].gather(2, self.owners[:, None].expand_as(terms))
        self.means = terms.sum(dim=1) / present.sum(dim=1).clamp(min=1)  # (tables, terms)
        self.terms = terms - self.means[:, None] * present  # (tables, context rows, terms)

    def by_kind(self, of_terms: torch.Tensor) -> torch.Tensor:
        """Sum (tables, terms) into (tables, variables, kinds)."""
        sums = of_terms.new_zeros(len(of_terms), self.n_variables * N_KINDS).scatter_add(1, self.slots, of_terms)
        return sums.unflatten(1, (self.n_variables, N_KINDS))

    def by_term(self, of_kinds: torch.Tensor) -> torch.Tensor:
        """Spread (tables, variables, kinds) to (tables, terms)."""
        return of_kinds.flatten(1).gather(1, self.slots)

    def effects(self, weights: torch.Tensor) -> torch.Tensor:
        """Each variable's part in `terms @ weights`: (tables, context rows, variables, targets)."""
        spread = self.membership[..., None] * weights[:, :, None]
        return matmul(self.terms, spread.flatten(2)).unflatten(2, (self.n_variables, -1))
