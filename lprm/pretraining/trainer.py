"""A pretraining run, from a recipe to a model folder. Starting it again resumes it."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import torch

from lprm import devices
from lprm.corpus.shards.folder import Shards
from lprm.errors import LprmError, warn
from lprm.hub.folders import Bundle
from lprm.hub.record import Compute, Record, TableRecord, versions
from lprm.pretraining.kinds import find_kind
from lprm.pretraining.kinds.base import Kind
from lprm.pretraining.kinds.sections import Recipe
from lprm.pretraining.metrics_log import MetricsLog
from lprm.pretraining.run_folder import RunFolder, check_writable, with_original_defaults
from lprm.pretraining.starting_model import StartingModel
from lprm.tables.processor import NiaqueProcessor
from lprm.training import deepspeed_engine
from lprm.training.checkpoints import State
from lprm.training.engine import Engine, single_process
from lprm.training.launch import Placement
from lprm.training.loop import Step, train
from lprm.training.world import World

Watcher = Callable[[Step, dict[str, Any]], None]  # sees each step, with the latest entries of the log


def pretrain(
    recipe: Recipe,
    data: Path | None,
    out: Path,
    start: str | None = None,
    hub_options: dict[str, Any] | None = None,
    overwrite: bool = False,
    placement: Placement | None = None,
    asked_to_stop: Callable[[], bool] = lambda: False,
    watcher: Watcher = lambda step, latest: None,
) -> bool:
    """Returns whether the run has finished. If it was asked to stop, it has a checkpoint to resume from."""
    placement = placement or Placement()
    if data is None and recipe.needs_shards():
        raise LprmError("This recipe trains on shards. Make them with `lprm shard`, and name their folder with --data.")
    recipe, shards = recipe.with_optimizer_chosen(), None if data is None else Shards(data)
    if recipe.train.batch_size < (parts := placement.size * recipe.train.gradient_accumulation):
        raise LprmError(f"train.batch_size must be at least {parts}: one for each rank and micro-batch.")
    if recipe.deepspeed.zero_stage and placement.size == 1:
        warn("One process has nothing to partition, so it runs without DeepSpeed. For ZeRO, pass --nproc.")
    recipe = recipe if overwrite else with_original_defaults(recipe, out)
    device = devices.pick_device(recipe.train.device, placement.local_rank, placement.size)
    precision = devices.pick_precision(recipe.precision(), device)
    if placement.size > 1:
        deepspeed_engine.check_precision(precision, device, recipe.deepspeed.zero_stage)
    if recipe.train.deterministic:
        devices.make_deterministic()

    with ExitStack() as stack:
        world = (
            stack.enter_context(deepspeed_engine.joined(placement, device))
            if placement.size > 1
            else World(device=device)
        )
        world.together(lambda: check_writable(out), only_main=True)
        if shards and recipe.data.verify:
            world.together(lambda: shards.verify(world.rank, world.size))
        kind_class, base = find_kind(recipe.model.kind), None
        if start is not None:
            base = world.together(lambda: StartingModel.load(start, hub_options or {}, kind_class.model_class))
            recipe = kind_class.continued_recipe(recipe, base)
        kind = kind_class(recipe, shards)
        run = RunFolder(out, recipe, shards, base.fingerprint if base else None)
        world.together(lambda: stack.enter_context(run.locked()), only_main=True)
        state = world.together(lambda: run.open(overwrite), only_main=True)
        if state is None:
            return True

        bundle = Bundle.load(run.checkpoints.path(state.step)) if state.step else kind.first_bundle(base)
        objective, stage = kind.objective(bundle.model), recipe.deepspeed.zero_stage
        if world.size > 1:
            engine: Engine = deepspeed_engine.DeepSpeedEngine(objective, recipe.train, stage, world, precision)
        else:
            engine = stack.enter_context(single_process(objective, recipe.train, device, precision))
        if recipe.train.compile:
            engine.compile()
        if state.step:
            engine.load_optimizer_state(run.checkpoints.optimizer_state(state.step))
            engine.load_loss_scale(state.loss_scale)
        world.together(lambda: run.begin(engine, state.step), only_main=True)

        with closing(MetricsLog(out if world.is_main else None, state.step)) as log:
            _train(run, kind, engine, bundle.processor, state, log, asked_to_stop, watcher)
        if state.step < recipe.train.steps:
            return False
        _finish(run, kind, engine, bundle.processor, state, base)
        return True


def _train(
    run: RunFolder,
    kind: Kind,
    engine: Engine,
    processor: NiaqueProcessor,
    state: State,
    log: MetricsLog,
    asked_to_stop: Callable[[], bool],
    watcher: Watcher,
) -> None:
    settings, world = engine.settings, engine.world
    origin = time.monotonic() - state.seconds
    last_logged, last_time = state.step, time.monotonic()
    latest: dict[str, Any] = {}
    for step in train(engine, kind.stream(processor, world), state.step, asked_to_stop):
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
            if scores := kind.validate(Bundle(engine.whole_model(), processor), world):
                val_loss = scores.get("val_loss")
                if val_loss is not None and not math.isfinite(val_loss):
                    raise LprmError(
                        f"The validation loss is not finite at step {step.number}. Try a lower learning rate."
                    )
                log.write(step.number, **scores)
                latest |= scores
                if val_loss is not None and (state.best_loss is None or val_loss < state.best_loss):
                    state.best_step, state.best_loss = step.number, val_loss

        if last or step.stop or step.number % settings.checkpoint_every == 0 or step.number == state.best_step:
            state.unlogged_losses += step.new_losses()
            state.seconds, state.loss_scale = time.monotonic() - origin, engine.loss_scale()
            log.sync()
            contents = (state, engine.whole_model(), processor, engine.optimizer_state())
            world.together(partial(run.checkpoints.save, *contents), only_main=True)
        watcher(step, latest)
        if step.stop:
            return


def _finish(
    run: RunFolder, kind: Kind, engine: Engine, processor: NiaqueProcessor, state: State, base: StartingModel | None
) -> None:
    model, world, recipe = engine.whole_model(), engine.world, run.recipe
    results = kind.finish(bundle := Bundle(model, processor), world)
    earlier = base.bundle.record.tables if base and base.bundle.record else []
    tables = {table.name: table for table in earlier} | {
        name: TableRecord(name=name, rows=e.rows["train"], source=e.source, creators=e.creators, license=e.license)
        for name, e in (run.shards.entries if run.shards else {}).items()
    }
    record = Record(
        stage="pretrained",
        base_model=base.name if base else None,
        n_tables=len(tables),
        tables=list(tables.values()),
        recipe=recipe.model_dump(),
        compute=Compute(
            device=devices.device_name(world.device),
            processes=world.size,
            threads=torch.get_num_threads(),
            precision=engine.precision,
            seconds=state.seconds,
            rows_seen=state.step * recipe.rows_per_step(),
        ),
        results=results,
        versions=versions(with_deepspeed=world.size > 1),
    )
    world.together(lambda: run.finish(Bundle(model, bundle.processor, record)), only_main=True)
