"""YAML that users write, checked against a typed schema."""

from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from lprm.errors import LprmError, suggestion

Precision = Literal["fp32", "fp16", "bf16"]

_PACKAGE = Path(__file__).parent
# The wheel carries the recipes inside the package. A clone keeps them beside it.
RECIPES = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "recipes"


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


S = TypeVar("S", bound=Settings)


def find_yaml(name: str | Path, built_in: Path, what: str) -> Path:
    """The user's file or, failing that, the built-in file of that name."""
    if Path(name).is_file():
        return Path(name)
    known = {path.stem: path for path in sorted(built_in.glob("*.yaml"))}
    if str(name) not in known:
        raise LprmError(f'No such {what}: "{name}" is neither a path nor built in. {suggestion(name, known)}')
    return known[str(name)]


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise LprmError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise LprmError(f"{path} should be a YAML file of keys and values.")
    return content


def validate(schema: type[S], content: dict[str, Any], origin: object) -> S:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        problems = error.errors()
        problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            named = ".".join(part for part in problem["loc"] if isinstance(part, str))
            raise LprmError(f'Unknown key "{key}" in {origin}. {suggestion(named, _keys(schema))}') from error
        reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
        reason += "" if reason.endswith("?") else "."
        if not key:
            raise LprmError(f"In {origin}: {reason}") from error
        given = "" if isinstance(problem["input"], dict) else f" (got {problem['input']!r})"
        raise LprmError(f'Bad "{key}" in {origin}{given}: {reason}') from error


def _keys(schema: type[Settings], prefix: str = "") -> list[str]:
    keys = []
    for name, field in schema.model_fields.items():
        keys.append(prefix + name)
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, Settings):
                keys += _keys(inner, f"{prefix}{name}.")
    return keys
