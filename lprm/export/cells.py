"""From the file's inputs to cells, as `cells.matrix.parse_cells` does for typed columns."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from lprm.distributions.arrays import Array
from lprm.errors import LprmError
from lprm.export.graph import in_chunks, look_up, op
from lprm.export.letters import NINE, POINT, ZERO, Alphabet, letters_of
from lprm.tables.cells import zones
from lprm.tables.cells.matrix import MAX_MAGNITUDE, label_codes
from lprm.tables.cells.text import MISSING, NONE_WORDS
from lprm.tables.cells.words import SEPARATORS
from lprm.tables.schema import Column

CHUNK_LABELS = 8_192  # that are read at once. Each is padded to the length of the longest among them.
CHUNK_TEXTS = 32


def takes_text(column: Column) -> bool:
    return column.kind in ("category", "ordinal", "text")


def meaning_of(column: Column) -> str:
    """What a number for this column stands for."""
    if column.kind == "date":
        return "seconds since 1970, " + ("on the local clock" if column.zone == zones.AS_WRITTEN else "in UTC")
    return "1 or 0" if column.kind == "boolean" else column.unit


def cells_of(inputs: Sequence[Array], columns: Sequence[Column]) -> Array:
    """(rows, columns), from a vector for each column."""
    numeric = [index for index, column in enumerate(columns) if not takes_text(column)]
    labelled = [index for index, column in enumerate(columns) if column.kind in ("category", "ordinal")]
    parts = []
    if numeric:
        numbers = _side_by_side([_on_clock(inputs[index], columns[index].zone) for index in numeric])
        parts.append(np.where(np.abs(numbers) < np.inf, numbers.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE), np.nan))
    if labelled:
        labels = _side_by_side([inputs[index] for index in labelled])
        read = partial(_codes, [columns[index] for index in labelled])
        parts.append(in_chunks(read, labels, len(labelled), max(1, CHUNK_LABELS // len(labelled))))
    worded = [index for index, column in enumerate(columns) if column.kind == "text"]
    parts += [in_chunks(partial(_scores, columns[index]), inputs[index][:, None], 1, CHUNK_TEXTS) for index in worded]
    return np.concatenate(parts, axis=1)[:, np.argsort(numeric + labelled + worded)]


def _on_clock(seconds: Array, zone: str) -> Array:
    """As `zones.on_clock`."""
    if zone in (zones.UTC, zones.AS_WRITTEN):
        return seconds
    changes, offsets = zones.clock_changes(zone)
    return seconds + look_up(
        offsets, (seconds[:, None] >= np.append(changes, np.inf)).astype(np.int32).sum(axis=1).clip(max=len(changes))
    )


def _side_by_side(vectors: Sequence[Array]) -> Array:
    return np.concatenate([vector[:, None] for vector in vectors], axis=1)


def _codes(columns: Sequence[Column], labels: Array) -> Array:
    """Each label's index among the categories of its column, or NaN: (rows, columns)."""
    known = [label_codes(column) for column in columns]
    alphabet = Alphabet(label for codes in known for label in codes)
    offsets = np.random.default_rng(1).integers(2**60, size=len(columns))  # so that all columns share one table
    code_of: dict[int, int] = {}
    for column, codes, offset in zip(columns, known, offsets.tolist(), strict=True):
        for label, code in codes.items():
            if code_of.setdefault(alphabet.hash_of(label) + offset, int(code)) != code:
                raise LprmError(
                    f'An exported file could not tell the label "{label}" of column "{column.name}" from another '
                    "that looks the same. Spell them alike, or further apart, and fit again."
                )

    texts: Array = np.concatenate([labels.reshape(-1), ["."]])  # one that is not empty
    distinct, _, places = texts.graph.add("Unique", [texts], [object, np.int64, np.int64], sorted=0)
    ids = alphabet.read(distinct)
    if any(label.isdecimal() for codes in known for label in codes):
        ids = _without_idle_zeros(ids)
    letters = letters_of(ids)
    hashes = alphabet.terms(*letters).sum(axis=1)[places[:-1]].reshape(-1, len(columns))
    found = _find(hashes + offsets, code_of)
    return np.where(found < 0, np.nan, found.astype(float))


def _scores(column: Column, texts: Array) -> Array:
    """As `words.score`: (rows, 1)."""
    alphabet = Alphabet(column.words, SEPARATORS)
    place_of = {alphabet.hash_of(word): place for place, word in enumerate(column.words)}
    if len(place_of) < len(column.words):
        raise LprmError(f'An exported file could not tell all the words of column "{column.name}" apart. Drop it.')
    letters = letters_of(alphabet.read(np.concatenate([texts[:, 0], ["."]]))[:-1])
    word, zeros = letters.after_space.cumsum(axis=1), letters.ids * 0
    starts = op("ScatterElements", zeros, word, (letters.counts - 1) * letters.after_space, axis=1, reduction="add")
    places = (letters.counts - op("GatherElements", starts, word, axis=1)) * (letters.ids > 0)
    hashes = op("ScatterElements", zeros, word, alphabet.terms(letters.ids, places), axis=1, reduction="add")
    found = _find(hashes, place_of)
    total = look_up(np.array([*column.words.values(), 0.0]), found).sum(axis=1, keepdims=True)
    blanks = Column(name=column.name, kind="category", categories=sorted(MISSING - NONE_WORDS - {""}))
    is_known = (found.max(axis=1, keepdims=True) >= 0) & np.isnan(_codes([blanks], texts))
    return np.where(is_known, total / np.sqrt((word[:, -1:] + 1).astype(float)), np.nan)


def _find(keys: Array, table: dict[int, int]) -> Array:
    """The value of each key, or -1."""
    lists = {"keys_int64s": list(table), "values_int64s": list(table.values())}
    return op("ai.onnx.ml.LabelEncoder", keys, default_int64=-1, **lists)


def _without_idle_zeros(ids: Array) -> Array:
    """As `text.label`: "007" and "7.0" become "7"."""
    letters = letters_of(ids)
    is_digit, is_nonzero = (ids >= ZERO) & (ids <= NINE), (ids > ZERO) & (ids <= NINE)
    n_points = (ids == POINT).cumsum(axis=1)
    in_front = is_digit & (n_points == 0)
    n_in_front = in_front.sum(axis=1, keepdims=True)
    is_other = (letters.ids > 0) & ~is_digit & ~(ids == POINT)
    faults = is_other | (letters.after_space > 0) | (n_points > 1) | (is_nonzero & (n_points > 0))
    is_whole = (faults.sum(axis=1, keepdims=True) == 0) & (n_in_front > 0)
    is_leading = (is_nonzero.cumsum(axis=1) == 0) & (in_front.cumsum(axis=1) < n_in_front)
    return np.where(is_whole & (is_leading | (n_points > 0)), 0, ids)
