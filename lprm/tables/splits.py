"""Which rows are for training, for validation and for testing."""

import zlib
from typing import Literal

import numpy as np
import pandas as pd

from lprm import hashing
from lprm.errors import LprmError
from lprm.tables.cells.raw import RawColumn
from lprm.tables.cells.text import name_key

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(3)
_SPELLINGS = {"train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST} | dict.fromkeys(
    ("validation", "valid", "val", "dev"), VALIDATION
)


def is_split(name: object) -> bool:
    return name_key(name) == "split"


def take_splits(frame: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray | None]:
    """The frame without its `split` column, and each row's index into `SPLITS`. None if it has no such column."""
    name = next(filter(is_split, frame.columns), None)
    if name is None:
        return frame, None
    raw = RawColumn(frame[name])
    codes, texts = raw.codes, raw.texts
    splits = np.array([_SPELLINGS.get(text.casefold(), -1) for text in texts])[codes]
    if (splits < 0).any():
        wrong = texts[codes[np.argmax(splits < 0)]]
        raise LprmError(
            f'Column "{name}" must say train, validation or test in every row, but one has "{wrong}". '
            "If it means something else, rename it."
        )
    return frame.drop(columns=name), splits


def seeded_splits(rows: np.ndarray, table: str, seed: int) -> np.ndarray:
    """Of every ten consecutive rows, a random one is for validation and another for testing."""
    key = hashing.key_of(seed, zlib.crc32(table.encode()))
    pair = (hashing.uniform(key, rows // 10) * 90).astype(int)
    validation = pair % 10
    test = (validation + 1 + pair // 10) % 10
    return np.select([rows % 10 == validation, rows % 10 == test], [VALIDATION, TEST], TRAIN)
