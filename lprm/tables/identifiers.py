"""Which labels and words could identify a person. A model leaves those out."""

import re

import numpy as np

from lprm.tables.cells.kinds import FEW_LABELS
from lprm.tables.cells.text import name_key

FEWEST_ROWS = 5  # independent ones, that a word must stand in, and a label in a column of many
FEWEST_ROWS_AMONG_FEW = 2  # for a label in a column of up to `FEW_LABELS`

_STREET = "street|st|road|rd|avenue|ave|lane|ln|boulevard|blvd|drive|dr|court|ct|place|pl|way|close|terrace|square"
_ADDRESS = re.compile(
    rf"""(?<![^\s<(])[^\s@<(]*@[^\W\d]\S*                                # an e-mail address or a handle
    | \b(?:https?://|www\.)\S+ | \b\d{{1,3}}(?:\.\d{{1,3}}){{3}}\b       # a web or network address
    | \b\d+[a-z]?,?\ (?:[^\W\d]+\ ){{1,3}}(?:{_STREET})\b                # 12 Baker Street
    | \b[^\W\d]+(?:strasse|straße|str\.|straat|gasse|gatan|weg)\ \d+     # Hauptstraße 12""",
    re.VERBOSE | re.IGNORECASE,
)
# Six digits or more in one stretch, as in a phone number, an account or a full date, with any letters that touch them.
_LONG_NUMBER = re.compile(r"\b[^\W\d]*\d(?:(?:[-./()]{0,2}|[^\W\d]{1,4})\d){5,}\w*|\b\d{2,}(?:\)? \(?\d{2,}){2,}\b")
_CODE = re.compile(r"\d{5}|(?:\D*\d){4}.*[^\W\d]|[^\W\d].*(?:\d\D*){4}")  # in one word: more than a year or a size
_PERSON = (
    "(person|customer|client|patient|employee|user|member|student|applicant|owner|contact|passenger"
    "|policyholder|insured|claimant|beneficiary|borrower|tenant|guest|donor|candidate|participant|respondent)"
)
_PERSONAL_COLUMN = re.compile(rf"{_PERSON}?((full|first|last|given|family|middle|sur)?name|address)|{_PERSON}")


def without_identifiers(text: str) -> str:
    """The text without its addresses and long numbers, whose parts would pass for ordinary words."""
    return _LONG_NUMBER.sub(" ", _ADDRESS.sub(" ", text))


def is_code(word: str) -> bool:
    return bool(_CODE.search(word))


def are_common(n_rows: np.ndarray) -> np.ndarray:
    """Which of a column's labels stand in enough rows to be kept."""
    return n_rows >= (FEWEST_ROWS if len(n_rows) > FEW_LABELS else FEWEST_ROWS_AMONG_FEW)


def are_identifiers(column: str, labels: list[str]) -> np.ndarray:
    """Which of a column's labels name a person, however often they repeat. A few long numbers are taken as codes."""
    are_many, is_personal = len(labels) > FEW_LABELS, bool(_PERSONAL_COLUMN.fullmatch(name_key(column)))

    def is_identifier(label: str) -> bool:
        is_name = is_personal and not any(map(str.isdigit, label))
        return bool(_ADDRESS.search(label) or (are_many and (is_name or _LONG_NUMBER.search(label))))

    return np.array(list(map(is_identifier, labels)), bool)
