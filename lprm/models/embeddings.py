"""From a token's ids and value to a vector."""

from typing import TYPE_CHECKING

import torch
from torch import nn
from torch.nn import functional as F

from lprm.models.bags import weighted_sums

if TYPE_CHECKING:
    from lprm.models.configuration_niaque import NiaqueConfig

INITIAL_STD = 0.5  # of a new table's vector and a new variable's e, a and c. Knots and categories start at zero.


class TokenEmbedding(nn.Module):
    """All that the network knows about its tables, in one matrix: tables, then categories, then variables.

    A variable has `span` rows. With the tuned embedding they are e, a, c and the knots, and a number is
    `e + value * a + centred rank * c + the knots interpolated at its rank`. With the paper's there is only e, and the
    value is joined to it. A category is its variable's e plus its own row, which starts at zero.
    Knots and categories can memorise single rows. `knot_scale` multiplies them, so below 1 they learn slowly.
    """

    def __init__(self, config: "NiaqueConfig") -> None:
        super().__init__()
        self.tuned = config.embedding == "tuned"
        self.n_knots, self.knot_scale = config.n_knots, config.knot_scale
        self.span = 3 + config.n_knots if self.tuned else 1
        self.first_category = config.n_tables
        self.first_variable = config.n_tables + config.n_categories
        self.size = config.embedding_size + (not self.tuned)
        n_rows = self.first_variable + config.n_variables * self.span
        self.weight = nn.Parameter(torch.empty(n_rows, config.embedding_size))
        self.sparse = False  # whether the gradient holds only the rows in use

    def initial_weight(self) -> torch.Tensor:
        std = torch.zeros(len(self.weight), 1)
        std[: self.first_category] = INITIAL_STD
        std[self.first_variable :].view(-1, self.span)[:, :3] = INITIAL_STD
        return std * torch.randn(self.weight.shape)

    def rows_of(self, tables: list[int], variables: list[int], categories: list[int]) -> torch.Tensor:
        """The rows that hold these ids, in the matrix's order. An id of -1 gives rows of -1."""
        rows = []
        for ids, first, span in (
            (tables, 0, 1),
            (categories, self.first_category, 1),
            (variables, self.first_variable, self.span),
        ):
            column = torch.tensor(ids, dtype=torch.long)[:, None]
            rows.append(torch.where(column < 0, -1, first + column * span + torch.arange(span)).flatten())
        return torch.cat(rows)

    def forward(
        self,
        variable_ids: torch.Tensor,
        category_ids: torch.Tensor,
        values: torch.Tensor,
        ranks: torch.Tensor,
        table_ids: torch.Tensor,
        order: torch.Tensor,
        layer: nn.Linear | None = None,
    ) -> torch.Tensor:
        """The cells' tokens and then each row's table token, taken in this order: (n_tokens + n_rows, size).

        With a `layer`, the result is what it makes of the tokens of a tuned embedding, found from the matrix alone.
        """
        base = self.first_variable + variable_ids.long() * self.span
        is_number = category_ids < 0
        number, one = is_number.to(values.dtype), torch.ones_like(values)
        category = torch.where(is_number, base, self.first_category + category_ids)
        if self.tuned:
            position = ranks * (self.n_knots - 1)
            knot = position.floor().clamp(max=self.n_knots - 2)
            beyond, left = (position - knot) * number, base + 3 + knot.long()
            rows = [base, base + 1, base + 2, torch.where(is_number, left, category), left + 1]
            shares = [one, values, (2 * ranks - 1) * number, 1 - beyond, beyond]
            shares[3:] = [self.knot_scale * share for share in shares[3:]]
        else:
            rows, shares = [base, category], [one, self.knot_scale * (1 - number)]

        # One weighted sum of rows for each token. In a table token's, only the first counts.
        table_shares = F.pad(values.new_ones(len(table_ids), 1), (0, len(rows) - 1))
        all_rows = torch.cat([torch.stack(rows, dim=1), table_ids.long()[:, None].expand_as(table_shares)])
        all_shares = torch.cat([torch.stack(shares, dim=1), table_shares]).to(self.weight.dtype)
        matrix = self.weight if layer is None else self._through(layer)
        tokens = weighted_sums(matrix, all_rows.index_select(0, order), all_shares.index_select(0, order), self.sparse)
        if self.tuned:
            return tokens
        return torch.cat([tokens, F.pad(values, (0, len(table_ids)))[order, None].to(tokens.dtype)], dim=1)

    def _through(self, layer: nn.Linear) -> torch.Tensor:
        """The matrix after a layer. The bias goes to the tables and to each e: a token holds just one of those."""
        takes_bias = self.weight.new_zeros(len(self.weight), 1)
        takes_bias[: self.first_category] = takes_bias[self.first_variable :: self.span] = 1
        return torch.addcmul(F.linear(self.weight, layer.weight), takes_bias, layer.bias)
