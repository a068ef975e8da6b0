"""The folder of a pretraining run: who may write it, and whether a command continues it."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from lprm import devices, locate, storage
from lprm.corpus.shards.folder import Shards
from lprm.errors import LprmError, listing
from lprm.hub.folders import Bundle, check_replaceable
from lprm.hub.record import versions
from lprm.pretraining.kinds.sections import EvalSettings, Recipe
from lprm.pretraining.recipe import parse_recipe
from lprm.settings import read_yaml
from lprm.training.checkpoints import Checkpoints, State
from lprm.training.engine import Engine
from lprm.training.schedule import Extension

RECIPE, RUN, METRICS = "recipe.yaml", "run.json", "metrics.jsonl"
CHECKPOINTS, MODEL, TENSORBOARD, TRACKERS = "checkpoints", "model", "tensorboard", "trackers"
LOCK, LEASE = ".lock", ".lease"
# Keys that some release did not have, each with the value that does what that release did.
_LATER_KEYS = {
    ("train", "muon_iterations"): 5,
    ("model", "rich_process"): False,
    ("data", "curriculum_steps"): 0,
    ("data", "include_held_out"): True,
}
_CONTENTS = (CHECKPOINTS, MODEL, TENSORBOARD, TRACKERS, METRICS, RECIPE, RUN)
LOCK_SECONDS = 3  # a job that was just killed may still be exiting
LEASE_SECONDS = 30.0  # a lease that is not renewed for this long belongs to a dead job
_NO_FLOCK = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP}  # the errors of a file system without `flock`
# A resumed run may change these. They affect where and how often things happen, but not what is learned.
CHANGEABLE_KEYS = {
    "data.verify",
    "train.device",
    "train.compile",
    "train.deterministic",
    "train.gradient_accumulation",
    "train.workers",
    "train.trackers",
    *(f"train.{key}" for key in ("log_every", "eval_every", "checkpoint_every", "keep_checkpoints")),
    *(f"eval.{key}" for key in EvalSettings.model_fields),
}


class RunFolder:
    """Only the first rank calls the methods that write."""

    def __init__(self, path: Path, recipe: Recipe, shards: Shards | None, start: str | None) -> None:
        self.path, self.recipe, self.shards, self.start = path, recipe, shards, start
        self.checkpoints = Checkpoints(path / CHECKPOINTS, recipe.train.keep_checkpoints)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other jobs out, in a way that a killed job cannot make permanent."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = _acquire_lock(self.path)
        except Timeout:
            raise LprmError(f"Another job is writing {self.path}. Wait for it, or choose another --out.") from None
        try:
            yield
        finally:
            lock.release()

    def open(self, overwrite: bool) -> State | None:
        """The state to resume from, or None if the run has nothing left to do."""
        if not (self.path / RUN).exists() and (taken := [name for name in _CONTENTS if (self.path / name).exists()]):
            raise LprmError(
                f"{self.path} is not a run folder, and a run would replace {listing(taken)}. Choose another."
            )
        for parent in (self.path, self.path / CHECKPOINTS):
            for leftover in parent.glob(f"{storage.PARTIAL}*"):
                _remove(leftover)
        check_replaceable(self.path / MODEL, overwrite=True)
        # A run that failed before its first checkpoint has nothing to lose, so a corrected command may replace it.
        if overwrite or not (self.checkpoints.steps() or (self.path / MODEL).exists()):
            for name in _CONTENTS:
                _remove(self.path / name)
            return State()
        run = locate.read_json(self.path / RUN)
        self._check_same_run(run)
        if run["finished_at"] == self.recipe.train.steps and (self.path / MODEL).exists():
            return None
        if (state := self.checkpoints.newest_whole()) is None:
            raise LprmError(f"{self.path} has a model but no checkpoint. Continue it in a new run, with --from.")
        return state

    def begin(self, engine: Engine, step: int) -> list[Extension]:
        """Note that a job goes on after `step`. Returns each time that the run was made longer, this one included."""
        extensions = []
        if step:
            extensions = [Extension(**own) for own in locate.read_json(self.path / RUN).get("extensions", [])]
            if (steps_before := self._stored_recipe().train.steps) != self.recipe.train.steps:
                extensions.append(Extension(step, steps_before))
        run = {
            "engine": engine.name,
            "world_size": engine.world.size,
            "resumed_from": step or None,
            "finished_at": None,
            "extensions": [extension._asdict() for extension in extensions],
            "optimizer": type(engine.optimizer).__name__,
            "device": devices.device_name(engine.world.device),
            "precision": engine.precision,
            "versions": versions(with_deepspeed=engine.world.size > 1),
            "start": self.start,
            "shards": self._describe_shards(),
        }
        storage.write_json(self.path / RUN, run)
        storage.write_text(self.path / RECIPE, self.recipe.to_yaml(without=_keys_later_than(self.path)))
        return extensions

    def finish(self, bundle: Bundle, model_step: int) -> None:
        bundle.save(self.path / MODEL, overwrite=True)
        ending = {"finished_at": self.recipe.train.steps, "model_step": model_step}
        storage.write_json(self.path / RUN, locate.read_json(self.path / RUN) | ending)

    def _stored_recipe(self) -> Recipe:
        return with_original_defaults(parse_recipe(read_yaml(self.path / RECIPE), self.path / RECIPE), self.path)

    def _check_same_run(self, run: dict[str, Any]) -> None:
        """Refuse to continue with anything that would give another model, and say what it is."""
        old, new = self._stored_recipe().flat(), self.recipe.flat()
        compared = list(new) if old["model.kind"] == new["model.kind"] else ["model.kind"]  # kinds have other keys
        changes = [
            f"{key} was {old[key]} and is now {new[key]}"
            for key in compared
            if new[key] != old[key]
            and key not in CHANGEABLE_KEYS
            and not (key == "train.steps" and new[key] > old[key])
        ]
        if run["shards"]["fingerprint"] != (shards := self._describe_shards())["fingerprint"]:
            before, now = run["shards"]["tables"], shards["tables"]
            tables = {
                "added": [name for name in now if name not in before],
                "removed": [name for name in before if name not in now],
                "changed": [name for name in now if before.get(name, now[name]) != now[name]],
            }
            details = "; ".join(f"{how} {listing(names)}" for how, names in tables.items() if names)
            changes.append(f"the shards differ ({details or 'in their manifest'})")
        if run["start"] != self.start:
            changes.append("the model given by --from differs")
        if changes:
            raise LprmError(
                f"{self.path} holds another run: {', '.join(changes)}. "
                "To resume, undo that. To start afresh, choose another --out or pass --overwrite."
            )

    def _describe_shards(self) -> dict[str, Any]:
        if self.shards is None:
            return {"fingerprint": None, "tables": {}}
        return {"fingerprint": self.shards.fingerprint, "tables": self.shards.checksums()}


def check_writable(path: Path) -> None:
    """Refuse a run folder that cannot be written, before any time is spent on the run."""
    if path.is_file():
        raise LprmError(f"{path} is a file. Give the name of a folder.")
    for folder in (path, path / CHECKPOINTS):
        storage.check_writable(folder, folder)


def with_original_defaults(recipe: Recipe, path: Path) -> Recipe:
    """A run that began before one of `_LATER_KEYS` existed goes on as it began, whatever its recipe now says."""
    for name, key in _keys_later_than(path):
        if key in type(section := getattr(recipe, name)).model_fields:
            recipe = recipe.model_copy(update={name: section.model_copy(update={key: _LATER_KEYS[name, key]})})
    return recipe


def _keys_later_than(path: Path) -> list[tuple[str, str]]:
    """Those that the run's stored recipe lacks. It goes on lacking them, however often the run resumes."""
    if not ((path / RECIPE).is_file() and (Checkpoints(path / CHECKPOINTS, 0).steps() or (path / MODEL).exists())):
        return []
    stored = read_yaml(path / RECIPE)
    return [(name, key) for name, key in _LATER_KEYS if key not in stored.get(name, {})]


def _acquire_lock(folder: Path) -> BaseFileLock:
    """Take an `flock`, which ends with the process, or a lease where there is none, as on Lustre with `noflock`.

    The holder of a lease renews it from a thread. filelock's own fallback is a marker file that never expires, so
    after a kill it would shut out the requeued job on every other node.
    """
    lock: BaseFileLock = FileLock(folder / LOCK, fallback_to_soft=False)
    try:
        lock.acquire(LOCK_SECONDS)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        lock = SoftFileLease(folder / LEASE, lease_duration=LEASE_SECONDS)
        lock.acquire(LEASE_SECONDS + LOCK_SECONDS)
    return lock


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
