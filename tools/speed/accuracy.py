"""What a recipe reaches in a given time."""

from lprm.evaluation.metrics import pooled
from lprm.evaluation.scoring import score_table
from lprm.pretraining.kinds.niaque import NiaqueRecipe
from lprm.tables.splits import Split
from tools.speed.setting import Setting, Table
from tools.timing import in_turns, seconds, training

RACE_WIDTH = "model.width=64"
PAPER_CUTS = (500 / 750, 600 / 750, 700 / 750)  # of its steps
SCORED_ROWS = 1_000  # of each table


def race(setting: Setting) -> Table:
    """The paper's recipe with its schedule shortened, then ever longer runs of `small` until one does as well."""
    steps = setting.size(2_400, 5_000, 12)
    goal, allowed = _reached(setting, _paper(setting, steps, RACE_WIDTH), "validation")
    table: Table = [["Recipe at width 64", "Steps", "Validation CRPS", "Seconds", "Share of the paper recipe's time"]]
    table.append(["paper", f"{steps:,}", f"{goal:.4f}", f"{allowed:.0f}", "100%"])
    steps, crps, taken = max(1, steps // 60), float("inf"), 0.0
    while crps > goal and taken < allowed:
        crps, taken = _reached(setting, setting.recipe("small", RACE_WIDTH, f"train.steps={steps}"), "validation")
        table.append(["small", f"{steps:,}", f"{crps:.4f}", f"{taken:.0f}", f"{taken / allowed:.1%}"])
        steps *= 2
    return table


def large_recipes(setting: Setting) -> Table:
    """`base` and the `paper` architecture, each for its own steps or for the time allowed, whichever ends first."""
    allowed = setting.size(60, 300, 0)
    compiling = [f"train.compile={setting.on_gpu}"]
    table: Table = [["Recipe", "Steps", "Batch", "Rows/s", "Test CRPS, uncalibrated"]]
    # At the paper's batch of 512, a GPU waits for Python. The rate rises with the root of the batch.
    larger = ("train.batch_size=4096", "train.learning_rate=0.0003")
    for name, most, build in (
        ("base", setting.recipe("base").train.steps, lambda n: setting.recipe("base", *compiling, f"train.steps={n}")),
        ("paper", setting.recipe("paper").train.steps, lambda n: _paper(setting, n, *compiling, *larger)),
    ):
        with training(build(most), setting.shards.blocks("train")) as trial:
            step = in_turns({name: trial.step}, setting.size(1, 3, 1), setting.size(1, 30, 1))[name]
        recipe = build(steps := min(most, max(4, int(allowed / step))))
        crps, taken = _reached(setting, recipe, "test")
        size = recipe.train.batch_size
        table.append([name, f"{steps:,}", size, f"{steps * size / taken:,.0f}", f"{crps:.4f}"])
    return table


def _paper(setting: Setting, steps: int, *overrides: str) -> NiaqueRecipe:
    cuts = [max(1, round(share * steps)) for share in PAPER_CUTS]
    return setting.recipe("paper", *overrides, f"train.steps={steps}", f"train.milestones={cuts}")


def _reached(setting: Setting, recipe: NiaqueRecipe, split: Split) -> tuple[float, float]:
    """The CRPS at the end, and the seconds of training."""
    shards, most = setting.shards, SCORED_ROWS if split == "validation" else None
    with training(recipe, shards.blocks("train")) as run:
        taken = recipe.train.steps * seconds(run.step, recipe.train.steps)
        model, processor = run.engine.model, run.stream.processor
        scores = {name: score_table(model, processor, shards, name, split, most) for name in shards.entries}
    return pooled(scores).means()["crps"], taken
