"""Free text as one number: the sum of the weights of its words."""

import math
import string
import unicodedata
from collections.abc import Mapping

from lprm.tables.cells.raw import RawColumn

SEPARATORS = string.punctuation + "‘’“”«»„–—¿¡。、"  # and spaces
_TO_SPACES = dict.fromkeys(map(ord, SEPARATORS), " ")


def words_of(raw: RawColumn) -> list[list[str]]:
    """The words of each distinct text."""
    return [split_words(text) for text in raw.texts]


def split_words(text: str) -> list[str]:
    """In lower case, with each accent as a character of its own."""
    return unicodedata.normalize("NFKD", text.casefold()).translate(_TO_SPACES).split()


def score(words: list[str], weights: Mapping[str, float]) -> float:
    """Over the root of their number, so that long texts score like short ones. NaN if no word is known."""
    known = [weights[word] for word in words if word in weights]
    return sum(known) / math.sqrt(len(words)) if known else math.nan
