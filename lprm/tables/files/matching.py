"""Matching the columns of a file with those that a model was fitted on."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd

from lprm.errors import LprmError, counted, listing
from lprm.tables.cells.locale import Locale
from lprm.tables.cells.text import find_column, match_names
from lprm.tables.files.formats import FileOptions, load_chunks
from lprm.tables.frames import check_unique
from lprm.tables.positions import file_names, go_by_position
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.schema import Table
from lprm.tables.splits import is_split


class MatchedFile:
    """The rows of a file for a fitted model. Iterating gives its chunks, once, under the model's column names.

    `table` names one of the model's tables, `target` the column of the file that holds its target, and `censored` the
    one that tells how that is censored.
    """

    def __init__(
        self,
        path: Path,
        options: FileOptions,
        processor: NiaqueProcessor,
        table: str | None,
        target: str | None,
        censored: str | None = None,
    ) -> None:
        chunks = load_chunks(path, options)
        frame, locale = next(chunks)
        self.path, self.chunks = path, chain([(frame, locale)], chunks)  # under the file's own names
        self.table = processor.table(table, frame)
        self._columns = frame.iloc[:0]
        self._is_headerless = options.header is False and list(frame.columns) == file_names(frame.shape[1])
        stated = None if target is None else str(find_column(frame, target, path))
        self.censored = None if censored is None else str(find_column(frame, censored, path))
        if self._goes_by_position(stated):
            self._names = self._by_position(frame, stated)  # from the file's to the model's
        else:
            self._names = self._by_name(stated)
        check_unique(list(self._names.values()), path)

    def __iter__(self) -> Iterator[tuple[pd.DataFrame, Locale]]:
        return (self.renamed(frame, locale) for frame, locale in self.chunks)

    def renamed(self, frame: pd.DataFrame, locale: Locale) -> tuple[pd.DataFrame, Locale]:
        """One of `chunks`, under the model's names."""
        return renamed(frame, locale, self._names)

    def name_in_model(self, column: str) -> str:
        return self._names.get(str(find_column(self._columns, column, self.path)), column)

    def check_has_target(self) -> None:
        if self._is_headerless and self.table.target.name not in self._names.values():
            raise LprmError(
                f"{self.path} has no column for the target: the model's inputs take "
                f"{counted(len(self.table.inputs), 'column')}, by position. Add the target."
            )

    def _goes_by_position(self, target: str | None) -> bool:
        inputs, columns = self.table.inputs, [name for name in self._columns if name not in (target, self.censored)]
        if not self._is_headerless:
            return go_by_position(columns, inputs)
        # A table from shards does not list the columns that its corpus dropped, so its file may have any width.
        is_from_shards = not self.table.background
        return not (is_from_shards and set(inputs) < set(columns))

    def _by_name(self, target: str | None) -> dict[str, str]:
        names = {name: name for name in self._columns}
        if target is None:
            return names
        if match_names(self.table.inputs, [target]):
            raise LprmError(f'--target names "{target}", which is one of the model\'s inputs.')
        names.pop(str(match_names([self.table.target.name], names).get(self.table.target.name)), None)
        return names | {target: self.table.target.name}

    def _by_position(self, frame: pd.DataFrame, target: str | None) -> dict[str, str]:
        inputs, target_name = self.table.inputs, self.table.target.name
        others = {name: name for name in frame if is_split(name) or name == self.censored}
        columns = [name for name in frame if name not in others]
        while self._is_headerless and len(columns) > len(inputs) + 1 and frame[columns[-1]].eq("").all():
            columns.pop()  # separators at the end of each line
        if target is None and (len(columns) > len(inputs) or not self._is_headerless):
            found = match_names([target_name], columns)
            target = str(found[target_name]) if found else None
        features = [name for name in columns if name != target]
        if target is None and len(features) == len(inputs) + 1:
            raise LprmError(
                f"{self.path} has one column more than the model's {counted(len(inputs), 'input')}, which are matched "
                f'by position. Say which is the target, as in --target "{columns[-1]}", or remove the extra column.'
            )
        if len(features) != len(inputs):
            raise LprmError(
                f"{self.path} has {counted(len(features), 'column')}{' besides the target' * (target is not None)}, "
                f"and the model has {counted(len(inputs), 'input')}. Columns without names are matched by position, so "
                f"the file needs just these, in this order: {listing(inputs)}."
            )
        return dict(zip(features, inputs, strict=True)) | others | ({} if target is None else {target: target_name})


def names_like(related: Table, frame: pd.DataFrame, target: str, path: Path) -> dict[str, str]:
    """For a fit: the name that each column of a file without a header takes from a related table."""
    features = [name for name in frame if name != target]
    if len(features) == len(related.inputs):
        names = dict(zip(features, related.inputs, strict=True))
        return names | {target: "target" if target in related.inputs else target}
    if target == related.target.name:  # the same layout, with columns added or removed at the end
        return {name: name for name in frame}
    raise LprmError(
        f'{path} has {counted(len(features), "column")} besides the target, and "{related.name}" has '
        f"{len(related.inputs):,}. Columns without names are matched by position. Add a row of names, from "
        f"{listing(related.inputs)}, or leave out --like."
    )


def renamed(frame: pd.DataFrame, locale: Locale, names: Mapping[str, str]) -> tuple[pd.DataFrame, Locale]:
    """The columns that `names` lists, under their new names. The locale's evidence goes with them."""
    marks = {names[name]: evidence for name, evidence in locale.marks.items() if name in names}
    orders = {names[name]: evidence for name, evidence in locale.orders.items() if name in names}
    return frame[list(names)].set_axis(list(names.values()), axis=1), replace(locale, marks=marks, orders=orders)
