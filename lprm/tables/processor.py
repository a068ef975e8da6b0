"""`NiaqueProcessor`: everything that a model knows about its tables outside the network."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from lprm import locate, storage
from lprm.errors import LprmError, check_format, listing, suggestion
from lprm.tables.cells.matrix import Notes, read_cells
from lprm.tables.cells.text import name_key
from lprm.tables.frames import as_frame
from lprm.tables.schema import Table
from lprm.tables.targets import read_targets
from lprm.tables.tokenizer import Embedding, TargetScaling, Tokenizer
from lprm.tables.vocabulary import Vocabulary

if TYPE_CHECKING:
    import torch


class NiaqueProcessor:
    """Turns rows into the inputs of a `NiaqueModel`, and its outputs back into the target's units."""

    def __init__(
        self, tables: Sequence[Table] = (), embedding: Embedding = "tuned", target_scaling: TargetScaling = "standard"
    ) -> None:
        self.tables = {table.name: table for table in tables}
        self.embedding = embedding
        self.target_scaling = target_scaling
        self.vocabulary = Vocabulary(tables)
        self._tokenizers: dict[str, Tokenizer] = {}

    def __call__(self, frame: Any, table: str | None = None) -> "dict[str, torch.Tensor]":
        """The keyword arguments of the model. They include `labels` if the frame has the target."""
        frame = as_frame(frame)
        known, notes = self.table(table, frame), Notes()
        targets = read_targets(frame, known.target, notes)
        tokens = self.tokenizer(known.name)(read_cells(frame, known, notes), targets)
        notes.warn()
        return tokens.tensors(labels=targets is not None)

    def restore(self, quantiles: "torch.Tensor", table: str | None = None) -> np.ndarray:
        """The model's standardised `quantiles` in the target's own units."""
        known = self.table(table)
        tokenizer = self.tokenizer(known.name)
        restored = tokenizer.center + tokenizer.scale * quantiles.detach().cpu().double().numpy()
        return known.target.bounded(restored)

    def table(self, name: str | None = None, frame: pd.DataFrame | None = None) -> Table:
        """The table of that name, or the only one, or the one that the frame's columns point to."""
        if not self.tables:
            raise LprmError("This model is a trunk: it knows no tables. Fine-tune it on yours first.")
        if name is not None:
            if name not in self.tables:
                raise LprmError(f'The model knows no table "{name}". {suggestion(name, self.tables)}')
            return self.tables[name]
        candidates = list(self.tables.values())
        if len(candidates) > 1 and frame is not None:
            present = {name_key(column) for column in frame.columns}
            found = [sum(name_key(column.name) in present for column in table.columns) for table in candidates]
            best = [t for t, n in zip(candidates, found, strict=True) if n == max(found) and 2 * n > len(t.columns)]
            candidates = best or candidates
        if len(candidates) > 1:
            raise LprmError(f"Say which table this is, with --table or table=: {listing(t.name for t in candidates)}.")
        return candidates[0]

    def tokenizer(self, name: str) -> Tokenizer:
        if name not in self._tokenizers:
            self._tokenizers[name] = Tokenizer(self.tables[name], self.vocabulary, self.embedding, self.target_scaling)
        return self._tokenizers[name]

    def with_tables(self, tables: Sequence[Table]) -> "NiaqueProcessor":
        return NiaqueProcessor(tables, self.embedding, self.target_scaling)

    def save_pretrained(self, save_directory: str | Path) -> None:
        content = {
            "format_version": locate.FORMAT_VERSION,
            "embedding": self.embedding,
            "target_scaling": self.target_scaling,
            "tables": [table.model_dump() for table in self.tables.values()],
        }
        storage.write_text(Path(save_directory) / locate.PROCESSOR, json.dumps(content, allow_nan=False) + "\n")

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | Path, **hub_options: Any) -> "NiaqueProcessor":
        """Load from a folder or a Hub id, with `revision`, `token`, `cache_dir` and `local_files_only` as usual."""
        path = locate.locate(pretrained_model_name_or_path, **hub_options) / locate.PROCESSOR
        if not path.is_file():
            raise LprmError(f"{pretrained_model_name_or_path} has no {locate.PROCESSOR}. Save the processor there too.")
        content = locate.read_json(path)
        check_format(str(path), content.get("format_version"), locate.FORMAT_VERSION)
        try:
            tables = [Table.model_validate(table) for table in content["tables"]]
            return cls(tables, content["embedding"], content["target_scaling"])
        except (KeyError, ValidationError) as error:
            raise LprmError(f"{path} is damaged: it does not describe tables.") from error
