"""A pretraining run, from a recipe to a model folder. Starting it again resumes it."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lprm import devices
from lprm.corpus.shards.folder import VERIFIED_AT_START
from lprm.errors import LprmError, warn
from lprm.hub.folders import Bundle
from lprm.hub.record import HeldOut
from lprm.pretraining.kinds import find_kind
from lprm.pretraining.kinds.base import Kind
from lprm.pretraining.kinds.sections import Recipe
from lprm.pretraining.metrics_log import MetricsLog
from lprm.pretraining.recording import record_of
from lprm.pretraining.run_folder import RunFolder, check_writable, with_original_defaults
from lprm.pretraining.run_tables import RunTables
from lprm.pretraining.starting_model import StartingModel
from lprm.pretraining.trackers import check_trackers
from lprm.tables.processor import NiaqueProcessor
from lprm.training import deepspeed_engine
from lprm.training.checkpoints import State
from lprm.training.engine import Engine, single_process
from lprm.training.launch import Placement
from lprm.training.loop import Step, train
from lprm.training.world import World

if TYPE_CHECKING:
    from lprm.pretraining.held_out import HeldOutTables

Watcher = Callable[[Step, dict[str, Any]], None]  # sees each step, with the latest entries of the log


def pretrain(
    recipe: Recipe,
    data: Path | Sequence[str | Path] | None,
    out: Path,
    start: str | None = None,
    hub_options: dict[str, Any] | None = None,
    overwrite: bool = False,
    placement: Placement | None = None,
    asked_to_stop: Callable[[], bool] = lambda: False,
    watcher: Watcher = lambda step, latest: None,
) -> bool:
    """Returns whether the run has finished. If it was asked to stop, it has a checkpoint to resume from.

    `data` is a folder of shards, or several, each as FOLDER or FOLDER:WEIGHT.
    """
    placement, folders = placement or Placement(), [data] if isinstance(data, Path | str) else data or []
    if not folders and recipe.needs_shards():
        raise LprmError("This recipe trains on shards. Make them with `lprm shard`, and name their folder with --data.")
    recipe = recipe.with_optimizer_chosen()
    if recipe.train.batch_size < (parts := placement.size * recipe.train.gradient_accumulation):
        raise LprmError(f"train.batch_size must be at least {parts}: one for each rank and micro-batch.")
    check_trackers(recipe.train.trackers)
    if recipe.deepspeed.zero_stage and not placement.uses_deepspeed:
        warn("One process has nothing to partition, so it runs without DeepSpeed. For ZeRO, pass --nproc.")
    recipe = recipe if overwrite else with_original_defaults(recipe, out)
    device = devices.pick_device(recipe.train.device, placement.local_rank, placement.size)
    precision = devices.pick_precision(recipe.precision(), device)
    if placement.uses_deepspeed:
        deepspeed_engine.check_precision(precision, device, recipe.deepspeed.zero_stage)
    if recipe.train.deterministic:
        devices.make_deterministic()

    with ExitStack() as stack:
        world = (
            stack.enter_context(deepspeed_engine.joined(placement, device))
            if placement.uses_deepspeed
            else World(device=device)
        )
        world.together(lambda: check_writable(out), only_main=True)
        tables = RunTables.choose(recipe, folders, world)
        kind_class, base = find_kind(recipe.model.kind), None
        if start is not None:
            base = world.together(lambda: StartingModel.load(start, hub_options or {}, kind_class.model_class))
            recipe = kind_class.continued_recipe(recipe, base)
        kind = kind_class(tables.for_kind(recipe), tables.training)
        for shards in (tables.training, tables.scored):
            if shards and recipe.data.verify:
                world.together(partial(shards.verify, world.rank, world.size, VERIFIED_AT_START))
        run = RunFolder(out, recipe, tables.training, base.fingerprint if base else None)
        world.together(lambda: stack.enter_context(run.locked()), only_main=True)
        state = world.together(lambda: run.open(overwrite), only_main=True)
        if state is None:
            return True

        bundle = Bundle.load(run.checkpoints.path(state.step)) if state.step else kind.first_bundle(base)
        held_out = None
        if tables.scored:
            from lprm.pretraining.held_out import HeldOutTables  # here, because importing a fit takes a second

            held_out = HeldOutTables(tables.scored, recipe.eval, world)
            held_out.check(bundle)
        state.choose_best_by(held_out.measure if held_out else "")
        objective, stage = kind.objective(bundle.model), recipe.deepspeed.zero_stage
        if placement.uses_deepspeed:
            engine: Engine = deepspeed_engine.DeepSpeedEngine(objective, recipe.train, stage, world, precision)
        else:
            engine = stack.enter_context(single_process(objective, recipe.train, device, precision))
        if recipe.train.compile:
            engine.compile()
        if state.step:
            engine.load_optimizer_state(run.checkpoints.optimizer_state(state.step))
            engine.load_loss_scale(state.loss_scale)
        extensions = world.together(lambda: run.begin(engine, state.step), only_main=True)

        steps = train(engine, kind.stream(bundle.processor, world), state.step, asked_to_stop, extensions)
        with closing(steps), closing(MetricsLog(out if world.is_main else None, state.step, recipe)) as log:
            _train(run, kind, held_out, engine, bundle.processor, state, log, steps, watcher)
        if state.step < recipe.train.steps:
            return False
        _finish(run, kind, engine, bundle.processor, state, base)
        return True


def _train(
    run: RunFolder,
    kind: Kind,
    held_out: "HeldOutTables | None",
    engine: Engine,
    processor: NiaqueProcessor,
    state: State,
    log: MetricsLog,
    steps: Iterator[Step],
    watcher: Watcher,
) -> None:
    settings, world = engine.settings, engine.world
    origin = time.monotonic() - state.seconds
    last_logged, last_time = state.step, time.monotonic()
    latest: dict[str, Any] = {}
    for step in steps:
        state.step, last = step.number, step.number == settings.steps
        if last or step.number % settings.log_every == 0:
            state.unlogged_losses += step.new_losses()
            now = time.monotonic()
            speed = (step.number - last_logged) * run.recipe.rows_per_step() / max(now - last_time, 1e-9)
            loss = sum(state.unlogged_losses) / len(state.unlogged_losses)
            log.write(step.number, loss=loss, learning_rate=step.learning_rate, rows_per_second=round(speed))
            latest["loss"] = loss
            state.unlogged_losses, last_logged, last_time = [], step.number, now

        if last or step.number % settings.eval_every == 0:
            state.unlogged_losses += step.new_losses()
            if scores := _validate(kind, held_out, Bundle(engine.whole_model(), processor), world, state):
                log.write(step.number, **scores)
                latest |= scores

        if last or step.stop or step.number % settings.checkpoint_every == 0 or step.number == state.best_step:
            state.unlogged_losses += step.new_losses()
            state.seconds, state.loss_scale = time.monotonic() - origin, engine.loss_scale()
            log.sync()
            contents = (state, engine.whole_model(), processor, engine.optimizer_state())
            world.together(partial(run.checkpoints.save, *contents), only_main=True)
        watcher(step, latest)
        if step.stop:
            return


def _validate(
    kind: Kind, held_out: "HeldOutTables | None", bundle: Bundle, world: World, state: State
) -> dict[str, Any]:
    """The entries for the log. Notes in `state` if this step is the best so far."""
    entries = kind.validate(bundle, world)
    loss, scores = entries.get("val_loss"), None
    if loss is not None and not math.isfinite(loss):
        raise LprmError(f"The validation loss is not finite at step {state.step}. Try a lower learning rate.")
    if held_out:
        loss = scores.crps if (scores := held_out.score(bundle)) else None
    if loss is not None and (state.best_loss is None or loss < state.best_loss):
        state.best_step, state.best_loss, state.best_held_out = state.step, loss, scores.model_dump() if scores else {}
    return entries | ({"heldout_crps": scores.crps, "heldout_crps_by_table": scores.tables} if scores else {})


def _finish(
    run: RunFolder, kind: Kind, engine: Engine, processor: NiaqueProcessor, state: State, base: StartingModel | None
) -> None:
    """Save the model that did best on the held-out tables or, without any, the last one."""
    world, bundle, step, held_out = engine.world, Bundle(engine.whole_model(), processor), state.step, None
    if (best := state.best_step) and state.best_held_out:
        if best != step and (fault := world.together(lambda: run.checkpoints.fault(best), only_main=True)):
            warn(f"The best checkpoint, of step {best}, is damaged ({fault}). The model is that of the last step.")
        else:
            held_out = HeldOut.model_validate(state.best_held_out)
            if best != step:
                bundle, step = Bundle.load(run.checkpoints.path(best)), best
                bundle.model.to(world.device)
    results = kind.finish(bundle, world)

    def save() -> None:
        bundle.record = record_of(run, engine, base, step, state.seconds, results, held_out)
        run.finish(bundle, step)

    world.together(save, only_main=True)
