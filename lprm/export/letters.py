"""Reading text in a graph as `cells.text` reads it: case, padding and Unicode spelling never matter.

ONNX's own lowercasing depends on the locales of the machine. So a text is split into characters, a table maps each to
the letters that it stands for, and a sequence of letters is recognised by a hash.
"""

import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from lprm.distributions.arrays import Array
from lprm.export.graph import look_up, op
from lprm.tables.cells.text import tidy

NOTHING, SPACE, FOREIGN, POINT, ZERO, NINE = 0, 1, 2, 3, 4, 13  # ids. A foreign letter is in none of the known texts.
_PADDING = "\u200b"  # it stands for nothing
_EXACT = 2**53  # hashes stay below this, in case a runtime sums integers as doubles


class Letters(NamedTuple):
    """Of some texts: each part is (texts, places)."""

    ids: Array  # 0 where a place holds no letter
    counts: Array  # of the letters up to and with each place
    after_space: Array  # 1 for a letter that begins a word, other than the first


class Alphabet:
    """The letters of the `known` texts. The characters in `separators` count as spaces."""

    def __init__(self, known: Iterable[str], separators: str = "") -> None:
        self._separators = dict.fromkeys(map(ord, separators), " ")
        spelled = [self.spell(text) for text in known]
        letters = dict.fromkeys(".0123456789" + "".join(sorted(set("".join(spelled)) - {" "})))
        self._ids = {" ": SPACE} | {letter: index for index, letter in enumerate(letters, POINT)}
        self._longest = max(map(len, spelled), default=0)
        # One place more than the longest text has, so that a longer one differs from it. Later places add nothing.
        limit = _EXACT // (2 * (FOREIGN + len(self._ids)) * (self._longest + 1))
        self._factors = np.pad(np.random.default_rng(0).integers(1, limit, self._longest + 1), 1)

    def spell(self, text: str) -> str:
        """The letters of a text."""
        return "".join(map(_spelling, text)).translate(self._separators)

    def hash_of(self, text: str) -> int:
        """Of a known text. It is the sum of the `terms` of its letters."""
        words = enumerate(self.spell(text).split())
        marked = [2 * self._ids[c] + (w > 0 and i == 0) for w, word in words for i, c in enumerate(word)]
        return int(self._factors[1 : len(marked) + 1] @ np.array(marked, np.int64))

    def terms(self, ids: Array, places: Array, after_space: Array = 0) -> Array:
        """What each letter adds to the hash. The first letter is at place 1."""
        return (2 * ids + after_space) * look_up(self._factors, places.clip(max=self._longest + 2))

    def read(self, texts: Array) -> Array:
        """The ids of a vector of texts: (texts, places). At least one of them must not be empty."""
        candidates = [*self._ids, *map(chr, self._separators), *_respelled()]
        spellings = {character: self.spell(character) for character in candidates}
        # A foreign letter makes a word unknown, but a separator beside it still has to end that word.
        known = {
            character: spelling
            for character, spelling in spellings.items()
            if self._ids.keys() >= set(spelling) or (self._separators and " " in spelling and len(spelling) <= 4)
        }
        table = np.zeros((len(known) + 1, max(map(len, known.values()))), np.int64)
        for row, spelling in zip(table, known.values(), strict=False):
            row[: len(spelling)] = [self._ids.get(letter, FOREIGN) for letter in spelling]
        table[-1, 0] = FOREIGN
        characters = op("com.microsoft.Tokenizer", texts, mark=0, mincharnum=1, pad_value=_PADDING, separators=[""])
        rows = op(
            "ai.onnx.ml.LabelEncoder",
            characters,
            dtype=np.int64,
            keys_strings=list(known),
            values_int64s=range(len(known)),
            default_int64=len(known),
        )
        return op("Flatten", look_up(table, rows), axis=1)


def letters_of(ids: Array) -> Letters:
    is_letter = (ids > SPACE).astype(np.int64)
    counts = is_letter.cumsum(axis=1)
    zeros = op("Pad", ids * 0, [0, 0, 0, 1])
    # Element k tells whether a space follows the first k letters.
    gaps = op("ScatterElements", zeros, counts, (ids == SPACE).astype(np.int64), axis=1, reduction="max")
    after_space = op("GatherElements", gaps, counts - is_letter, axis=1) * is_letter * (counts > 1)
    return Letters(ids * is_letter, counts, after_space)


def _spelling(character: str) -> str:
    """Decomposed, so that an accent is the same whether or not it is a character of its own."""
    if character.isspace():
        return " "
    if character.isascii():
        return character.lower().strip("\0")
    between = tidy(f"|{character}|")[1:-1]  # the bars keep a space that the character stands for
    return unicodedata.normalize("NFKD", between.casefold())


@cache
def _respelled() -> list[str]:
    """The characters that may stand for something other than themselves. No later plane of Unicode has any."""
    characters = (chr(code) for code in range(0x30000) if not 0xD800 <= code < 0xE000)
    return [
        c
        for c in characters
        if not (c.isprintable() and c.casefold() == c == unicodedata.normalize("NFKD", c))
        and unicodedata.category(c) not in ("Cn", "Co")
    ]
