"""A run's curves, in `metrics.jsonl`, for TensorBoard and for any other trackers."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lprm import storage
from lprm.pretraining.kinds.sections import Recipe
from lprm.pretraining.run_folder import METRICS, TENSORBOARD, TRACKERS
from lprm.pretraining.trackers import Trackers


class MetricsLog:
    def __init__(self, folder: Path | None, resumed_step: int, recipe: Recipe) -> None:
        """With no folder, as on all ranks but the first, nothing is written."""
        self.path = folder and folder / METRICS
        self.board: Any = None
        self.trackers: Trackers | None = None
        if folder is None or self.path is None:
            return
        # Forget what was logged after the checkpoint: those steps are about to be taken again.
        lines = self.path.read_text(encoding="utf-8").splitlines(keepends=True) if self.path.exists() else []
        storage.write_text(self.path, "".join(line for line in lines if 0 < _step_of(line) <= resumed_step))
        if find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self.board = SummaryWriter(str(folder / TENSORBOARD), purge_step=resumed_step + 1)
        self.trackers = Trackers(recipe, folder.resolve().name, folder / TRACKERS)

    def write(self, step: int, **values: Any) -> None:
        if self.path:
            with self.path.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"step": step, **values}) + "\n")
        numbers = {
            f"{key}/{name}".rstrip("/"): number
            for key, value in values.items()
            for name, number in (value.items() if isinstance(value, dict) else [("", value)])
        }
        if self.board:
            for key, number in numbers.items():
                self.board.add_scalar(key, number, step)
        if self.trackers:
            self.trackers.log(step, numbers)

    def sync(self) -> None:
        """Flush the log to the disk. Call it before a checkpoint, so that the log has every step that was saved."""
        if self.path:
            storage.sync(self.path)
        if self.board:
            self.board.flush()

    def close(self) -> None:
        if self.board:
            self.board.close()
        if self.trackers:
            self.trackers.finish()


def _step_of(line: str) -> int:
    """The step of a line of the log, or 0 if the process was killed while writing it."""
    try:
        return json.loads(line)["step"] if line.endswith("\n") else 0
    except ValueError:
        return 0
