"""The kinds of model that can be pretrained. CONTRIBUTING.md says how to add one."""

import pkgutil
from typing import TYPE_CHECKING, Any

from lprm.errors import LprmError, suggestion

if TYPE_CHECKING:
    from lprm.pretraining.kinds.base import Kind

# The class of each value of `model.kind`. They are strings, so that a run imports only the kind that it trains.
KINDS = {
    "niaque": "lprm.pretraining.kinds.niaque:NiaqueKind",
    "reader": "lprm.pretraining.kinds.reader:ReaderKind",
    "context": "lprm.pretraining.kinds.context:ContextKind",
}


def find_kind(name: str) -> "type[Kind]":
    if name not in KINDS:
        raise LprmError(f'Bad "model.kind": there is no kind of model "{name}". {suggestion(name, KINDS)}')
    return pkgutil.resolve_name(KINDS[name])


def kind_name(model_section: dict[str, Any]) -> str:
    """The kind that a recipe's `model` section asks for. Giving NIAQUE a `reader_width` also selects the reader."""
    name = str(model_section.get("kind", "niaque"))
    return "reader" if name == "niaque" and model_section.get("reader_width") not in (None, 0, "0") else name
