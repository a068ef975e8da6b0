"""Registers lprm's models with the Auto classes of `transformers`, without importing either.

`import lprm` must stay quick, so it only arranges for a placeholder to be registered with `AutoConfig`, now or when
that class is imported. The placeholder's first use imports the model's module, which calls `register`.
"""

import pkgutil
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from lprm.locate import MODEL_CLASSES

_AUTO_CONFIG = "transformers.models.auto.configuration_auto"
_AUTO_PROCESSOR = "transformers.models.auto.processing_auto"


def register_placeholders() -> None:
    """Let `AutoConfig`, and through it `AutoModel` and `AutoProcessor`, recognise each of lprm's model types."""

    def add(module: ModuleType) -> None:
        for model_type, model_class in MODEL_CLASSES.items():
            if model_type not in module.CONFIG_MAPPING:
                module.AutoConfig.register(model_type, _placeholder(model_type, model_class))

    _IMPORT_HOOK.after_import(_AUTO_CONFIG, add)


def register(model_class: Any, processor_class: type) -> None:
    """Register a model's real classes. Its module calls this once the model is defined."""
    from transformers import AutoConfig, AutoModel

    config_class = model_class.config_class
    AutoConfig.register(config_class.model_type, config_class, exist_ok=True)
    AutoModel.register(config_class, model_class, exist_ok=True)
    # AutoProcessor imports the image, audio and text processors too, which only its own users should wait for.
    _IMPORT_HOOK.after_import(
        _AUTO_PROCESSOR, lambda module: module.AutoProcessor.register(config_class, processor_class, exist_ok=True)
    )


def _placeholder(model_type: str, model_class: str) -> type:
    """A class with the two ways in which `AutoConfig` makes a config. Both import the real class, and use that."""

    class Placeholder:
        def __new__(cls, *args: Any, **kwargs: Any) -> Any:
            return pkgutil.resolve_name(model_class).config_class(*args, **kwargs)

        @classmethod
        def from_dict(cls, *args: Any, **kwargs: Any) -> Any:
            return pkgutil.resolve_name(model_class).config_class.from_dict(*args, **kwargs)

    return type("Placeholder", (Placeholder,), {"model_type": model_type})


class _ImportHook:
    """A finder for `sys.meta_path` that calls back after certain modules are imported, and ignores all others."""

    def __init__(self) -> None:
        self._callbacks: dict[str, list[Callable[[ModuleType], object]]] = {}

    def after_import(self, name: str, callback: Callable[[ModuleType], object]) -> None:
        """Call back with the module once it is imported, or at once if it is already."""
        if name in sys.modules:
            callback(sys.modules[name])
            return
        self._callbacks.setdefault(name, []).append(callback)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._callbacks:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, specs), None)
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_call_back(module: ModuleType) -> None:
            execute(module)
            for callback in self._callbacks.pop(module.__name__, []):
                callback(module)

        spec.loader.exec_module = execute_and_call_back
        return spec


_IMPORT_HOOK = _ImportHook()
