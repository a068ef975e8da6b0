"""Optional dependencies."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from lprm.errors import LprmError


def check(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise LprmError(
            f'This needs {module}, which is not installed. In the lprm clone, run: pip install ".[{extra}]"'
        )


def require(module: str, extra: str) -> ModuleType:
    check(module, extra)
    return import_module(module)
