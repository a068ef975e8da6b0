"""Checkpoints. They hold unpartitioned tensors by parameter name, so any number of ranks can resume from one."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from lprm import locate, storage
from lprm.errors import LprmError, check_format, warn
from lprm.models.base import LprmModel
from lprm.tables.processor import NiaqueProcessor
from lprm.training.objective import Tensors

FORMAT_VERSION = 1
STATE, OPTIMIZER, HASHES = "state.json", "optimizer.safetensors", "hashes.json"


class State(BaseModel):
    """The state of a run. The seed and the step determine the learning rate, the batch and every random draw."""

    format_version: int = FORMAT_VERSION
    step: int = 0
    loss_scale: dict[str, Any] = {}
    unlogged_losses: list[float] = []
    best_step: int | None = None
    best_loss: float | None = None
    best_held_out: dict[str, Any] = {}  # the best step's scores on held-out tables, if those chose it
    best_measure: str = ""  # what `best_loss` is. Empty for the validation loss.
    seconds: float = 0.0

    def choose_best_by(self, measure: str) -> None:
        """A step that was best by another measure is forgotten."""
        if measure != self.best_measure:
            self.best_step, self.best_loss, self.best_held_out, self.best_measure = None, None, {}, measure


@dataclass
class Checkpoints:
    folder: Path
    keep: int

    def path(self, step: int) -> Path:
        return self.folder / f"step-{step:08}"

    def steps(self) -> list[int]:
        names = (re.fullmatch(r"step-(\d+)", path.name) for path in self.folder.glob("step-*"))
        return sorted(int(name[1]) for name in names if name)

    def save(self, state: State, model: LprmModel, processor: NiaqueProcessor, optimizer: Tensors) -> None:
        """Write a checkpoint. Older ones are deleted only after it is complete on the disk."""
        try:
            with storage.new_folder(self.path(state.step)) as folder:
                model.save_pretrained(folder)
                processor.save_pretrained(folder)
                save_file(optimizer, folder / OPTIMIZER)
                (folder / STATE).write_text(state.model_dump_json(indent=2))
                storage.write_json(
                    folder / HASHES, {path.name: storage.digest(path) for path in sorted(folder.iterdir())}
                )
        except (OSError, SafetensorError) as error:
            raise LprmError(
                f"Cannot write the checkpoint of step {state.step} in {self.folder}: {error}. "
                "The earlier ones are whole: make room, and run the same command again."
            ) from error
        for step in self.steps()[: -self.keep]:
            if step != state.best_step:
                storage.remove_folder(self.path(step))

    def newest_whole(self) -> State | None:
        """The state to resume from. Damaged checkpoints after it are set aside under another name."""
        damaged = []
        for step in reversed(self.steps()):
            path = self.path(step)
            if fault := _fault(path):
                damaged.append((path, fault))
                continue
            content = locate.read_json(path / STATE)
            check_format(f"The checkpoint {path}", content.get("format_version"), FORMAT_VERSION)
            for path, fault in damaged:
                warn(f"The checkpoint {path} is damaged ({fault}). Falling back to step {step}.")
                if (aside := path.with_name(f"damaged-{path.name}")).exists():
                    storage.remove_folder(aside)
                path.rename(aside)
            return State.model_validate(content)
        if damaged:
            raise LprmError(
                f"Every checkpoint in {self.folder} is damaged ({damaged[0][0].name}: {damaged[0][1]}). "
                "Restore one, or start again with --overwrite."
            )
        return None

    def fault(self, step: int) -> str | None:
        """What is wrong with a checkpoint, if anything."""
        return _fault(self.path(step))

    def optimizer_state(self, step: int) -> Tensors:
        return load_file(self.path(step) / OPTIMIZER)


def _fault(path: Path) -> str | None:
    try:
        hashes = locate.read_json(path / HASHES)
    except (OSError, LprmError):
        return f"{HASHES} cannot be read"
    for name in sorted({*hashes, STATE}):
        if not (path / name).is_file() or storage.digest(path / name) != hashes.get(name):
            if name == STATE and (path / name).is_file():
                _refuse_newer(path)
            return f"{name} is missing or altered"
    return None


def _refuse_newer(path: Path) -> None:
    """A later release may hash its files in another way. Its checkpoint is not damaged."""
    try:
        version = locate.read_json(path / STATE).get("format_version")
    except LprmError:
        return
    if isinstance(version, int):
        check_format(f"The checkpoint {path}", version, FORMAT_VERSION)
