"""The SHA-256 checksums that a model's `config.json` keeps of itself, the weights and the processor.

A folder without them is not checked. Releases up to 0.3.0 wrote none, and neither does the `save_pretrained` of
`transformers`, because a loaded config does not hold them.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

from lprm import storage
from lprm.errors import LprmError
from lprm.locate import CONFIG, PROCESSOR, WEIGHTS, read_json

KEY = "checksums"


def write_config(folder: Path, config: dict[str, Any]) -> None:
    """Write the config beside the weights, with the checksums of both."""
    checksums = {CONFIG: _of_json(config), WEIGHTS: storage.digest(folder / WEIGHTS)}
    storage.write_json(folder / CONFIG, config | {KEY: checksums})


def add_processor(folder: Path) -> None:
    """Add the checksum of a processor that was just saved, if the folder has a config with checksums."""
    config = read_json(folder / CONFIG) if (folder / CONFIG).is_file() else {}
    if isinstance(config.get(KEY), dict):
        config[KEY][PROCESSOR] = _of_json(read_json(folder / PROCESSOR))
        storage.write_json(folder / CONFIG, config)


def verify(folder: Path, name: str, source: object) -> None:
    """Refuse the file `name` if it is not as it was saved. `source` is what the user called the model."""
    checksums = read_json(folder / CONFIG).get(KEY, {})
    if not isinstance(checksums, dict):
        raise LprmError(f'{CONFIG} of {source} is damaged: "{KEY}" should map file names to their checksums.')
    if name not in checksums:
        return
    found = storage.digest(folder / name) if name == WEIGHTS else _of_json(read_json(folder / name))
    if found != checksums[name]:
        fault = f"The weights of {source} do not fit its config" if name == WEIGHTS else f"{source} has changed"
        raise LprmError(
            f"{fault}: the checksum of {name} is not the one that was saved, so it is damaged or belongs to another "
            f'model. Fetch or copy the model again. If you changed it on purpose, delete "{KEY}" from {CONFIG}.'
        )


def are_intact(config: dict[str, Any], weights: bytes) -> bool:
    """Whether the config and the content of the weights file both have a checksum, and match it."""
    saved, found = config.get(KEY), {CONFIG: _of_json(config), WEIGHTS: hashlib.sha256(weights).hexdigest()}
    return isinstance(saved, dict) and found.items() <= saved.items()


def _of_json(content: dict[str, Any]) -> str:
    """The checksum of the values alone, so that git or an editor may change the line ends and the indentation."""
    values = {key: value for key, value in content.items() if key != KEY}
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
