"""What is left of the reader, a network that the models of lprm 0.3.0 and 0.4.0 could have beside their own.

Its tensors are kept and saved again, and nothing computes with them.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from lprm.errors import LprmError

if TYPE_CHECKING:
    from torch import nn

RECIPES = ("reader", "reader-gpu")
TENSORS = r"^reader\."
_DATA_KEYS = ("episode_rows", "episode_queries", "episode_columns", "synthetic_share", "own_target_share")


def has_reader(config: Any) -> bool:
    return bool(getattr(config, "reader_width", 0))


def attach(model: "nn.Module", weights: Path) -> None:
    """Give a loaded model the reader's tensors from its file, under the names that they have there."""
    from safetensors.torch import load_file
    from torch import nn

    for name, tensor in load_file(weights).items():
        *path, last = name.split(".")
        if path[:1] == ["reader"]:
            module = model
            for part in path:
                if part not in dict(module.named_children()):
                    module.add_module(part, nn.Module())
                module = module.get_submodule(part)
            module.register_buffer(last, tensor)


def refusal(origin: object) -> LprmError:
    return LprmError(
        f"lprm no longer has the reader that {origin} trains. The in-context model does its job better: use the recipe "
        '"context". A stored model with a reader still opens.'
    )


def without_its_keys(recipe: dict[str, Any], origin: object) -> dict[str, Any]:
    """The recipe that a run stored has the reader's keys even if it trained none. One that does is refused."""
    model, data = recipe.get("model", {}), recipe.get("data", {})
    if model.get("kind") == "reader" or model.get("reader_width"):
        raise refusal(origin)
    if "reader_width" not in model or not isinstance(data, dict):
        return recipe
    return recipe | {
        "model": {key: value for key, value in model.items() if key != "reader_width"},
        "data": {key: value for key, value in data.items() if key not in _DATA_KEYS},
    }
