"""`lprm pretrain`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from lprm import extras
from lprm.cli import console, options


def pretrain(
    recipe: Annotated[
        str, Argument(help="A YAML file, or context, context-gpu, context-32gpu, tiny, small, base or paper.")
    ],
    out: Annotated[Path, Option(help="The run folder. The same command again resumes it.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Such as train.steps=100.")] = None,
    data: Annotated[
        list[str] | None,
        Option(metavar="SHARDS[:WEIGHT]", help="A folder made by `lprm shard`. Repeat it to train on several."),
    ] = None,
    start: Annotated[str | None, Option("--from", metavar="MODEL", help="Continue this model on the shards.")] = None,
    nproc: options.Nproc = 1,
    revision: options.Revision = None,
    token: options.Token = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train one model on the tables of some shards, but for the held-out ones."""
    from lprm.training import launch

    with launch.StopRequest() as asked_to_stop:  # before the slow imports: a signal during them must not kill
        placement = launch.find_placement()
        if nproc > 1 and placement.size == 1:
            extras.check("deepspeed", "pretrain")
            flags = {"--out": out, "--from": start, "--revision": revision}
            arguments = [f"{flag}={value}" for flag, value in flags.items() if value is not None]
            arguments += [f"--data={folder}" for folder in data or ()]
            arguments += [*["--overwrite"] * overwrite, "--", recipe, *(overrides or ())]
            if code := launch.spawn(
                ["pretrain", *arguments], nproc, asked_to_stop, {"HF_TOKEN": token} if token else {}
            ):
                raise Exit(code)
            return

        from lprm import devices, locate
        from lprm.pretraining import trainer
        from lprm.pretraining.recipe import load_recipe
        from lprm.pretraining.run_folder import RUN
        from lprm.training.loop import Step

        settings = load_recipe(recipe, overrides or ())
        devices.keep_freed_memory()
        with console.progress("Pretraining") as report:

            def watch(step: Step, latest: dict[str, Any]) -> None:
                names = {"loss": "loss", "val_crps": "validation CRPS"}
                if "val_crps" not in latest:
                    names["val_loss"] = "validation loss"
                names["heldout_crps"] = "held-out CRPS"
                figures = "".join(f"  {name} {latest[key]:.4f}" for key, name in names.items() if key in latest)
                report(step.number / settings.train.steps, f"step {step.number:,}{figures}")

            hub_options = {"revision": revision, "token": token}
            finished = trainer.pretrain(
                settings, data, out, start, hub_options, overwrite, placement, asked_to_stop, watch
            )
    if not finished:
        console.say("Stopped at a checkpoint. Run the same command to go on.")
        raise Exit(launch.STOPPED)
    about = locate.read_json(out / RUN) if placement.rank == 0 else {}
    if (step := about.get("model_step", settings.train.steps)) != settings.train.steps:
        console.say(f"Step {step:,} did best on the held-out tables, so the model is that step's.")
    if about and (scores := locate.read_json(out / "model" / locate.RECORD).get("heldout")):
        console.say(f"Its held-out CRPS is {scores['crps']:.3f} times that of {scores['baseline']}.")
    console.say(f"The finished model is in {out / 'model'}")
