"""Reading a recipe from YAML and from the command line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from lprm.errors import LprmError
from lprm.migrations import reader
from lprm.pretraining.kinds import find_kind
from lprm.pretraining.kinds.sections import Recipe
from lprm.settings import RECIPES, find_yaml, read_yaml, validate


def load_recipe(name: str | Path, overrides: Sequence[str] = ()) -> Any:
    """A YAML file or a built-in recipe, with overrides such as `train.steps=100`, as its kind's `Recipe`."""
    if name in reader.RECIPES and not Path(name).is_file():
        raise reader.refusal(f"the recipe {name}")
    content = read_yaml(find_yaml(name, RECIPES, "recipe"))
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise LprmError(f'"{override}" is not an override. Write KEY=VALUE, such as train.steps=100.')
        *parents, last = key.strip().split(".", 2)  # a table's name under data.weights may have dots
        section = content
        for parent in parents:
            section[parent] = section.get(parent) or {}
            if not isinstance(section := section[parent], dict):
                raise LprmError(f'Unknown key "{key}": "{parent}" has no keys under it.')
        try:
            section[last] = yaml.safe_load(text)
        except yaml.YAMLError as error:
            raise LprmError(f'The value in "{override}" is not valid YAML.') from error
    return parse_recipe(content, f"the recipe {name}")


def parse_recipe(content: dict[str, Any], origin: object) -> Recipe:
    """Check the content against the keys of the kind that it names. Messages call the recipe `origin`."""
    if not isinstance(model := content.get("model", {}), dict):
        raise LprmError(f'Bad "model" in {origin} (got {model!r}): it should hold keys and values.')
    content, name = reader.without_its_keys(content, origin), str(model.get("kind", "niaque"))
    return validate(
        find_kind(name).recipe_class, content | {"model": content.get("model", {}) | {"kind": name}}, origin
    )
