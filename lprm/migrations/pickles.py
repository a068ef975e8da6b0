"""Opening the estimators and networks that users pickled with an earlier release."""

import inspect
import pkgutil
import sys
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Where the classes of a module that is gone are now. Any class of the reader only has to hold its tensors.
_MOVED = {"lprm.distributions.recalibration": "lprm.tables.schema:{name}"} | {
    f"lprm.models.reader{part}": "torch.nn:Module" for part in ("", ".network", ".sets", ".stages")
}


class _MovedModules(Loader):
    """A finder for `sys.meta_path`. `pickle` imports a class by the name of the module that it had."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        def find(name: str) -> type:
            if not name[0].isupper():
                raise AttributeError(name)
            return pkgutil.resolve_name(_MOVED[module.__name__].format(name=name))

        vars(module)["__getattr__"] = find


def register_moved_modules() -> None:
    sys.meta_path.append(_MovedModules())


def with_later_parameters(cls: type, state: dict[str, Any]) -> dict[str, Any]:
    """The state of an estimator or a config. The parameters that were added since take their defaults."""
    parameters = inspect.signature(cls).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty} | state


def with_later_fields(cls: Any, state: dict[str, Any]) -> dict[str, Any]:
    """The same for a pydantic model."""
    own = state["__dict__"]
    return state | {
        "__dict__": own | {key: field.get_default() for key, field in cls.model_fields.items() if key not in own}
    }
