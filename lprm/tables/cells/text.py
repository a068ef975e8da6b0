"""The canonical form of names and labels, so that case, padding and Unicode spelling never matter."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import pandas as pd

from lprm.errors import LprmError, suggestion

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "nan", "nat", "<na>", "null", "none", "nil", "missing", "\\n", "?", ".", "-", "--"}
    | {"–", "—", "#n/a", "#na", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"}
)
BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "wahr", "vrai"), 1.0) | dict.fromkeys(
    ("false", "f", "no", "n", "falsch", "faux"), 0.0
)
# Among numbers and dates these are missing cells. Among labels they are labels: a house's garage may be "None".
NONE_WORDS = frozenset({"none", "nil"})
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00\u200b\u200e\u200f\ufeff]")
_WHOLE = re.compile(r"0*(\d+?)(\.0*)?")


def tidy(cell: object) -> str:
    text = str(cell)
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def is_present(cell: str) -> bool:
    """Whether a cell holds something other than a spelling of a missing number or date."""
    return tidy(cell).casefold() not in MISSING


def name_key(name: object) -> str:
    """Two columns are the same if their names agree but for case, spaces and underscores."""
    return tidy(name).casefold().replace(" ", "").replace("_", "")


def match_names(wanted: Sequence[str], present: Iterable[object]) -> dict[str, object]:
    """Pair each wanted name with the one present: exactly if possible, or else by `name_key`."""
    exact = {str(name): name for name in present}
    found = {name: exact.pop(name) for name in wanted if name in exact}
    loose: dict[str, list[object]] = {}
    for text, name in exact.items():
        loose.setdefault(name_key(text), []).append(name)
    for name in wanted:
        if name not in found and (candidates := loose.pop(name_key(name), None)):
            if len(candidates) > 1:
                raise LprmError(f'Both "{candidates[0]}" and "{candidates[1]}" could be "{name}". Rename one of them.')
            found[name] = candidates[0]
    return found


def find_column(frame: pd.DataFrame, name: object, where: object = "the table") -> object:
    if found := match_names([str(name)], frame.columns):
        return found[str(name)]
    raise LprmError(f'No column "{name}" in {where}. {suggestion(name, frame.columns)}')


def label(text: str) -> str:
    """The stored form of a category: 7, "7.0" and "007" are one label."""
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text.casefold()
