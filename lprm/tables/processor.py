"""`NiaqueProcessor`: everything that a model knows about its tables outside the network."""

import copy
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from pydantic import ValidationError

from lprm import checksums, locate, storage
from lprm.errors import LprmError, check_format, listing, suggestion
from lprm.tables.cells.matrix import parse_cells
from lprm.tables.cells.report import ParseReport
from lprm.tables.cells.text import name_key
from lprm.tables.frames import as_frame
from lprm.tables.schema import Table
from lprm.tables.targets import find_targets
from lprm.tables.tokenizer import Embedding, TargetScaling, Tokenizer
from lprm.tables.vocabulary import Vocabulary

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class ParsedRows:
    """What the answer steps need of some rows, so that `NiaqueModel` answers as the estimator does."""

    tokenizer: Tokenizer
    cells: np.ndarray

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """It stands among tensors, which callers move to a device one by one."""
        return self


class NiaqueProcessor:
    """Turns rows into the inputs of a `NiaqueModel`, and its outputs back into the target's units.

    Parameters
    ----------
    tables : sequence of Table, default ()
        The tables that the model knows, each with its columns' kinds, formats and statistics.
    embedding : {"tuned", "paper"}, default "tuned"
        How a number becomes a token. It must be the embedding of the model.
    target_scaling : {"standard", "range"}, default "standard"
        "standard" centres the target on its median and divides it by a trimmed standard deviation. "range" maps the
        range of the training rows to [0, 10].

    Attributes
    ----------
    tables : dict of str to Table
        The tables by name.
    vocabulary : Vocabulary
        The ids of the tables, variables and categories in the model's embedding matrix.

    Examples
    --------
    >>> processor = NiaqueProcessor.from_pretrained("houses-model")
    >>> model = NiaqueModel.from_pretrained("houses-model")
    >>> prices = processor.restore(model(**processor(frame)).quantiles)
    """

    def __init__(
        self, tables: Sequence[Table] = (), embedding: Embedding = "tuned", target_scaling: TargetScaling = "standard"
    ) -> None:
        self.tables = {table.name: table for table in tables}
        self.embedding = embedding
        self.target_scaling = target_scaling
        self.vocabulary = Vocabulary(tables)
        self._tokenizers: dict[str, Tokenizer] = {}

    def __call__(self, frame: Any, table: str | None = None) -> dict[str, Any]:
        """Parse and tokenize rows.

        Parameters
        ----------
        frame : pandas, polars or Arrow table
            The rows. Columns are matched by name, and a column that is not there counts as missing.
        table : str, optional
            Which of the model's tables the rows belong to. It is needed if the model knows several.

        Returns
        -------
        dict
            The keyword arguments of `NiaqueModel.forward`: tensors, with `labels` and `weights` if the frame has the
            target, and `parsed` rows if the answers depend on more than the network, as with a trend.

        Raises
        ------
        LprmError
            If the table is not named or not known, or the frame has none of its columns.
        """
        frame = as_frame(frame)
        known, report = self.table(table, frame), ParseReport()
        targets = find_targets(frame, known, report)
        cells = parse_cells(frame, known, report)
        report.warn()
        inputs: dict[str, Any] = self.tokenizer(known.name)(cells, targets).tensors(labels=targets is not None)
        has_steps = known.timeline or known.recalibration or known.steps or known.target.kind == "count"
        if has_steps or known.target.sign < 0 or known.is_outside(cells).any():
            inputs["parsed"] = ParsedRows(self.tokenizer(known.name), cells)
        return inputs

    def restore(self, quantiles: "torch.Tensor | np.ndarray", table: str | None = None) -> np.ndarray:
        """Convert the model's output to the target's units.

        Parameters
        ----------
        quantiles : torch.Tensor or numpy.ndarray
            Standardised quantiles of any shape, as the model or `Trainer.predict` returns them.
        table : str, optional
            The table that they were predicted for. It is needed if the model knows several.

        Returns
        -------
        numpy.ndarray
            The same shape in float64, clipped to the target's bounds. A count is rounded to an integer.
        """
        known = self.table(table)
        if known.target.exposure is not None:
            raise LprmError(
                f'The answers for "{known.name}" depend on each row\'s exposure, which restore does not have. '
                "Use NiaqueRegressor.from_pretrained(folder).predict_quantiles(X)."
            )
        if known.monotone:
            raise LprmError(
                f'The answers for "{known.name}" have monotone constraints, which the network alone does not obey. '
                "Use NiaqueRegressor.from_pretrained(folder).predict_quantiles(X)."
            )
        labels = quantiles if isinstance(quantiles, np.ndarray) else quantiles.detach().cpu().double().numpy()
        return self.tokenizer(known.name).label_map.targets(labels.astype(np.float64))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The tokenizers are a cache, and are made again."""
        self.__dict__.update(state, _tokenizers={})

    def table(self, name: str | None = None, frame: pd.DataFrame | None = None) -> Table:
        """Look up one of the model's tables.

        Parameters
        ----------
        name : str, optional
            The table's name. It may be left out only if the model knows one table.
        frame : pandas.DataFrame, optional
            The rows in question, for the error to list the tables that have such columns. They never choose the
            table, because one that the model has not seen may have the same columns.

        Returns
        -------
        Table
            The stored description of the table.

        Raises
        ------
        LprmError
            If there is no such table, or if the model knows several and none is named.
        """
        if not self.tables:
            raise LprmError("This model is a trunk: it knows no tables. Fine-tune it on yours first.")
        if name is not None:
            if name not in self.tables:
                raise LprmError(f'The model knows no table "{name}". {suggestion(name, self.tables)}')
            return self.tables[name]
        if len(self.tables) == 1:
            return next(iter(self.tables.values()))
        alike = [] if frame is None else self._tables_with_columns_of(frame)
        choices = f"These columns are like those of {listing(alike)}" if alike else f"It knows {listing(self.tables)}"
        raise LprmError(
            f"Say which table this is, with --table or table=: the model knows {len(self.tables):,}. {choices}. "
            "If the rows are of a table that it never saw, fine-tune it on that table first."
        )

    def _tables_with_columns_of(self, frame: pd.DataFrame) -> list[str]:
        """The names of those that have over half of their columns in the frame, the best match first."""
        present = {name_key(column) for column in frame.columns}
        found = {name: sum(name_key(own.name) in present for own in t.columns) for name, t in self.tables.items()}
        alike = [name for name, table in self.tables.items() if 2 * found[name] > len(table.columns)]
        return sorted(alike, key=lambda name: -found[name])

    def knows(self, table: Table) -> bool:
        """Tell whether a table of some shards can be the model's table of that name.

        Unrelated corpora share names such as "train" and "data", so the name alone does not show that.

        Parameters
        ----------
        table : Table
            The description in the shards.

        Returns
        -------
        bool
            True if it has all the columns that the model uses, and the ranges of the two targets overlap.
        """
        if (known := self.tables.get(table.name)) is None:
            return False
        has_columns = {name_key(column.name) for column in known.columns} <= set(map(name_key, table.inputs))
        return has_columns and table.target.low <= known.target.high and known.target.low <= table.target.high

    def tokenizer(self, name: str) -> Tokenizer:
        """Get the tokenizer of one table.

        Parameters
        ----------
        name : str
            The table's name.

        Returns
        -------
        Tokenizer
            A callable from parsed cells to tokens. It is built on first use, and kept.
        """
        if name not in self._tokenizers:
            self._tokenizers[name] = Tokenizer(self.tables[name], self.vocabulary, self.embedding, self.target_scaling)
        return self._tokenizers[name]

    def with_tables(self, tables: Sequence[Table]) -> "NiaqueProcessor":
        """Make a processor with the same settings for other tables.

        Parameters
        ----------
        tables : sequence of Table
            The tables of the new processor. Their order decides the ids of its vocabulary.

        Returns
        -------
        NiaqueProcessor
            The new processor. This one is unchanged.
        """
        return NiaqueProcessor(tables, self.embedding, self.target_scaling)

    def with_changed(self, tables: Iterable[Table]) -> "NiaqueProcessor":
        """Make a processor in which these tables replace those of their names.

        Parameters
        ----------
        tables : iterable of Table
            The new descriptions, with the same columns and labels.

        Returns
        -------
        NiaqueProcessor
            The new processor. This one is unchanged.
        """
        changed = copy.copy(self)  # which keeps the vocabulary, and no tokenizer
        changed.tables = self.tables | {table.name: table for table in tables}
        return changed

    def save_pretrained(self, save_directory: str | Path) -> None:
        """Write `processor.json`.

        Parameters
        ----------
        save_directory : str or Path
            The model's folder. It is created if need be, and an earlier `processor.json` in it is replaced.
        """
        content = {
            "format_version": locate.FORMAT_VERSION,
            "embedding": self.embedding,
            "target_scaling": self.target_scaling,
            "tables": [table.model_dump(exclude_defaults=True) for table in self.tables.values()],
        }
        storage.write_text(Path(save_directory) / locate.PROCESSOR, json.dumps(content, allow_nan=False) + "\n")
        checksums.add_processor(Path(save_directory))

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | Path, **hub_options: Any) -> "NiaqueProcessor":
        """Load the processor of a saved model.

        Parameters
        ----------
        pretrained_model_name_or_path : str or Path
            A model folder, a Hub id, or "default" for the model in the package.
        **hub_options
            `revision`, `token`, `cache_dir`, `local_files_only` and `force_download`, as in `huggingface_hub`.

        Returns
        -------
        NiaqueProcessor
            The processor that was saved with the model.

        Raises
        ------
        LprmError
            If the model cannot be found, or its `processor.json` is missing, damaged or of a newer format.
        """
        for key in ("_from_auto", "trust_remote_code"):  # from AutoProcessor
            hub_options.pop(key, None)
        path = locate.locate(pretrained_model_name_or_path, **hub_options) / locate.PROCESSOR
        if not path.is_file():
            raise LprmError(f"{pretrained_model_name_or_path} has no {locate.PROCESSOR}. Save the processor there too.")
        content = locate.read_json(path)
        check_format(str(path), content.get("format_version"), locate.FORMAT_VERSION)
        checksums.verify(path.parent, locate.PROCESSOR, pretrained_model_name_or_path)
        try:
            tables = [Table.model_validate(table) for table in content["tables"]]
            return cls(tables, content["embedding"], content["target_scaling"])
        except (KeyError, ValidationError) as error:
            raise LprmError(f"{path} is damaged: it does not describe tables.") from error
