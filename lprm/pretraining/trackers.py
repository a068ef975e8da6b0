"""The experiment trackers that `train.trackers` names, through Accelerate."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from accelerate.tracking import LOGGER_TYPE_TO_CLASS, GeneralTracker, get_available_trackers

from lprm.errors import LprmError, suggestion, warn
from lprm.pretraining.kinds.sections import Recipe


def check_trackers(names: Sequence[str]) -> None:
    """Accelerate would drop a tracker that is not installed, and say nothing."""
    for name in names:
        if name not in LOGGER_TYPE_TO_CLASS:
            raise LprmError(f'train.trackers: there is no tracker "{name}". {suggestion(name, LOGGER_TYPE_TO_CLASS)}')
        if name not in map(str, get_available_trackers()):
            raise LprmError(f'train.trackers: the tracker "{name}" is not installed. Install it: pip install {name}')


class Trackers:
    """A tracker that fails is dropped with a warning. A service that is down must not end a run."""

    def __init__(self, recipe: Recipe, project: str, folder: Path) -> None:
        """Trackers that write files do so in `folder`."""
        self._running: dict[str, GeneralTracker] = {}
        plain = int | float | str | bool
        settings = {key: value if isinstance(value, plain) else str(value) for key, value in recipe.flat().items()}
        for name in dict.fromkeys(recipe.train.trackers):
            with self._dropped_on_failure(name):
                make = LOGGER_TYPE_TO_CLASS[name]
                tracker = make(project, str(folder)) if make.requires_logging_directory else make(project)
                tracker.start()
                tracker.store_init_configuration(settings)
                self._running[name] = tracker

    def log(self, step: int, numbers: dict[str, float]) -> None:
        """A key may hold a table's name. Some trackers make a path of it, and some refuse most symbols."""
        for name, tracker in list(self._running.items()):
            with self._dropped_on_failure(name):
                tracker.log({_plain(key): number for key, number in numbers.items()}, step=step)

    def finish(self) -> None:
        for name, tracker in list(self._running.items()):
            with self._dropped_on_failure(name):
                tracker.finish()

    @contextmanager
    def _dropped_on_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each service has errors of its own
            self._running.pop(name, None)
            warn(f'The run goes on without the tracker "{name}", which failed: {error}')


def _plain(key: str) -> str:
    return "/".join(re.sub(r"[^\w-]", "_", part) for part in key.split("/", 1))
