"""`lprm pretrain`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from lprm import extras
from lprm.cli import console, options


def pretrain(
    recipe: Annotated[str, Argument(help="A YAML file, or tiny, small, base, paper, context or context-gpu.")],
    out: Annotated[Path, Option(help="The run folder. The same command again resumes it.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Such as train.steps=100.")] = None,
    data: Annotated[Path | None, Option(help="A folder made by `lprm shard`. Most recipes need one.")] = None,
    start: Annotated[str | None, Option("--from", metavar="MODEL", help="Continue this model on the shards.")] = None,
    nproc: options.Nproc = 1,
    revision: options.Revision = None,
    token: options.Token = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train one model on all the tables of some shards."""
    from lprm.training import launch

    with launch.StopRequest() as asked_to_stop:  # before the slow imports: a signal during them must not kill
        placement = launch.find_placement()
        if nproc > 1 and placement.size == 1:
            extras.check("deepspeed", "pretrain")
            flags = {"--data": data, "--out": out, "--from": start, "--revision": revision}
            arguments = [f"{flag}={value}" for flag, value in flags.items() if value is not None]
            arguments += [*["--overwrite"] * overwrite, "--", recipe, *(overrides or ())]
            if code := launch.spawn(
                ["pretrain", *arguments], nproc, asked_to_stop, {"HF_TOKEN": token} if token else {}
            ):
                raise Exit(code)
            return

        from lprm import devices
        from lprm.pretraining import trainer
        from lprm.pretraining.recipe import load_recipe
        from lprm.training.loop import Step

        settings = load_recipe(recipe, overrides or ())
        devices.keep_freed_memory()
        with console.progress("Pretraining") as report:

            def watch(step: Step, latest: dict[str, Any]) -> None:
                names = {"loss": "loss", "val_crps": "validation CRPS"}
                if "val_crps" not in latest:
                    names["val_loss"] = "validation loss"
                figures = "".join(f"  {name} {latest[key]:.4f}" for key, name in names.items() if key in latest)
                report(step.number / settings.train.steps, f"step {step.number:,}{figures}")

            hub_options = {"revision": revision, "token": token}
            finished = trainer.pretrain(
                settings, data, out, start, hub_options, overwrite, placement, asked_to_stop, watch
            )
    if not finished:
        console.say("Stopped at a checkpoint. Run the same command to go on.")
        raise Exit(launch.STOPPED)
    console.say(f"The finished model is in {out / 'model'}")
