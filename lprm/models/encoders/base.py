"""What all encoders share."""

from typing import TYPE_CHECKING

import torch
from torch import nn

if TYPE_CHECKING:
    from lprm.models.configuration_niaque import NiaqueConfig

CHUNK_TOKENS = 2048  # for each thread, so that the work stays in a CPU's cache


class Encoder(nn.Module):
    """`forward(tokens, row_ids, n_rows)` gives (n_rows, width). The tokens come row by row, and every row has one."""

    def __init__(self, config: "NiaqueConfig", token_size: int) -> None:
        super().__init__()
        self.width = config.width
        self.chunked = True  # False at ZeRO stage 3, where every rank must call each layer equally often

    def wants_chunks(self, tokens: torch.Tensor) -> bool:
        on_cpu = tokens.device.type == "cpu" and not torch.compiler.is_compiling()
        return self.chunked and on_cpu and len(tokens) > 2 * CHUNK_TOKENS * torch.get_num_threads()

    @staticmethod
    def chunk_rows(lengths: torch.Tensor) -> list[int]:
        """How many of these rows, in order, go into each chunk."""
        chunks = lengths.cumsum(0) // (CHUNK_TOKENS * torch.get_num_threads())
        return chunks.unique_consecutive(return_counts=True)[1].tolist()
