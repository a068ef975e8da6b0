"""The kinds of model that can be pretrained. CONTRIBUTING.md says how to add one."""

import pkgutil
from typing import TYPE_CHECKING

from lprm.errors import LprmError, suggestion

if TYPE_CHECKING:
    from lprm.pretraining.kinds.base import Kind

# The class of each value of `model.kind`. They are strings, so that a run imports only the kind that it trains.
KINDS = {
    "niaque": "lprm.pretraining.kinds.niaque:NiaqueKind",
    "context": "lprm.pretraining.kinds.context:ContextKind",
}


def find_kind(name: str) -> "type[Kind]":
    if name not in KINDS:
        raise LprmError(f'Bad "model.kind": there is no kind of model "{name}". {suggestion(name, KINDS)}')
    return pkgutil.resolve_name(KINDS[name])
