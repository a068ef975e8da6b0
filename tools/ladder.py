"""The scaling ladder: held-out CRPS against the compute of a run, and against its number of real tables.

    python -m tools.ladder SHARDS HELD_OUT_SHARDS --out FOLDER [KEY=VALUE ...]

Each rung is a whole run of the recipe with its own schedule, in a run folder under FOLDER. Its last model is scored as
`eval.tables` scores it, so the held-out tables choose nothing. The same command resumes, and a run folder that was
finished elsewhere, as by a cluster, is only scored. The result is printed, and plotted in FOLDER/ladder.png.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from lprm import devices, locate, storage
from lprm.corpus.shards.folder import Shards
from lprm.hub.folders import Bundle
from lprm.pretraining.held_out import BASELINE, HeldOutTables
from lprm.pretraining.kinds import find_kind
from lprm.pretraining.recipe import load_recipe
from lprm.pretraining.run_tables import RunTables, scored_tables
from lprm.pretraining.trainer import pretrain
from lprm.training.world import World

Scores = dict[int, dict[int, np.ndarray]]  # by rung, then by the rows of a fit: the log ratios, (seeds, tables)


@dataclass(frozen=True)
class Run:
    steps: int  # 0 for the untrained model
    seed: int
    n_tables: int | None = None  # None for all

    @property
    def name(self) -> str:
        tables = "" if self.n_tables is None else f"-tables-{self.n_tables}"
        return f"steps-{self.steps}{tables}-seed-{self.seed}"

    def overrides(self) -> list[str]:
        tables = {None: [], 0: ["data.synthetic_share=1"]}.get(self.n_tables, [f"data.max_tables={self.n_tables}"])
        return [f"train.steps={self.steps or 1}", f"train.seed={self.seed}", *tables]


class Ladder:
    def __init__(self, shards: Path, held_out: Path, out: Path, recipe: str, overrides: Sequence[str]) -> None:
        self.shards, self.out, self.recipe, self.overrides = shards, out, recipe, overrides
        scored = load_recipe(recipe, overrides)
        scored.eval.tables = str(held_out)
        tables, given = RunTables.choose(scored, [shards], World()), Shards(shards).for_training()
        if tables.training is None or len(tables.training.names) < len(given.names):
            raise SystemExit(f"{shards} has rows of the held-out tables. Shard it again without them.")
        self.n_tables, held_out_tables = len(given.names), scored_tables(held_out)
        self._key = f"{held_out_tables.fingerprint} {scored.eval.model_dump_json(exclude={'tables', 'rows'})}"

        @cache
        def scorer(rows: int, draw: int) -> HeldOutTables:
            return HeldOutTables(held_out_tables, scored.eval.model_copy(update={"rows": rows}), World(), seed=draw)

        self._scorer = scorer

    def scores(self, runs: dict[int, list[Run]], sizes: Sequence[int], n_draws: int) -> Scores:
        def log_ratios(run: Run, rows: int) -> np.ndarray:
            return (
                pd.DataFrame([self._ratios(run, rows, draw) for draw in range(n_draws)]).map(np.log).mean().to_numpy()
            )

        return {
            rung: {rows: np.array([log_ratios(run, rows) for run in own]) for rows in sizes}
            for rung, own in runs.items()
        }

    def _ratios(self, run: Run, rows: int, draw: int) -> dict[str, float]:
        """By table. The model is trained, and then scored, only if that has not been done."""
        recipe, folder = load_recipe(self.recipe, [*self.overrides, *run.overrides()]), self.out / run.name
        if run.steps:
            pretrain(recipe, None if run.n_tables == 0 else self.shards, folder)
        model = storage.digest(folder / "model" / locate.WEIGHTS) if run.steps else recipe.model.model_dump_json()
        path, key = self.out / "scores" / f"{run.name}-rows-{rows}-draw-{draw}.json", f"{self._key} {BASELINE} {model}"
        if not path.exists() or locate.read_json(path)["key"] != key:
            if run.steps:
                bundle = Bundle.load(folder / "model")
            else:
                bundle = find_kind(recipe.model.kind)(recipe, Shards(self.shards).for_training()).first_bundle(None)
            if (scores := self._scorer(rows, draw).score(bundle)) is None:
                raise SystemExit(f"The model of {run.name} could not be scored.")
            path.parent.mkdir(parents=True, exist_ok=True)
            storage.write_json(path, {"key": key, **scores.model_dump()})
        return dict(locate.read_json(path)["tables"])


def markdown(title: str, scores: Scores) -> str:
    """The geometric mean with its standard error over the tables, and then each seed's score."""

    def cell(logs: np.ndarray) -> str:
        mean, seeds = np.exp(logs.mean()), ", ".join(f"{own:.3f}" for own in np.exp(logs.mean(axis=1)))
        error = f" ± {mean * stats.sem(logs.mean(axis=0)):.3f}" if logs.shape[1] > 1 else ""
        return f"{mean:.3f}{error}" + f" ({seeds})" * (len(logs) > 1)

    sizes = list(next(iter(scores.values())))
    lines = [[title, *(f"{rows} rows" for rows in sizes)], ["--:", *["---"] * len(sizes)]]
    lines += [[f"{rung:,}", *map(cell, by_rows.values())] for rung, by_rows in scores.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def plot(ladders: dict[str, Scores], path: Path) -> None:
    figure = Figure((4.2 * len(ladders), 3.2), layout="constrained")
    panels = figure.subplots(1, len(ladders), sharey=True, squeeze=False)[0]
    for axes, (title, scores) in zip(panels, ladders.items(), strict=True):
        for rows in next(iter(scores.values())):
            by_rung = [np.exp(own[rows].mean(axis=1)) for own in scores.values()]
            [line] = axes.plot([stats.gmean(own) for own in by_rung], label=f"{rows} rows")
            for place, own in enumerate(by_rung):
                axes.plot([place] * len(own), own, "o", color=line.get_color(), markersize=4)
        axes.axhline(1, color="gray", linestyle=":", label="the packaged model")
        axes.set_xticks(range(len(scores)), [f"{rung:,}" for rung in scores])
        axes.set_xlabel(title)
    panels[0].set_ylabel("Held-out CRPS, a dot for each seed")
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=100)


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shards", type=Path)
    parser.add_argument("held_out", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--recipe", default="context")
    parser.add_argument("--steps", type=int, nargs="+", default=[0, 28, 112, 450, 1800], help="0 is untrained")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--one-seed-from", type=int, default=1800, metavar="STEPS", help="so long a run has one seed")
    parser.add_argument("--tables", type=int, nargs="*", default=[0, 7], help="numbers of real tables, beside all")
    parser.add_argument("--table-steps", type=int, default=450, help="of the runs with those tables")
    parser.add_argument("--table-seeds", type=int, default=1)
    parser.add_argument("--rows", type=int, nargs="+", default=[50, 200], help="of the fits to held-out tables")
    parser.add_argument("--draws", type=int, default=3, help="of those rows. One is noisier than a rung's gain.")
    given, overrides = parser.parse_known_args(words)
    devices.keep_freed_memory()
    ladder = Ladder(given.shards, given.held_out, given.out, given.recipe, overrides)

    def runs_of(steps: int) -> list[Run]:
        return [Run(steps, seed) for seed in range(given.seeds if 0 < steps < given.one_seed_from else 1)]

    runs = {steps: runs_of(steps) for steps in sorted(given.steps)}
    ladders = {"Steps": ladder.scores(runs, given.rows, given.draws)}
    if fewer := sorted(n for n in given.tables if n < ladder.n_tables):
        runs = {n: [Run(given.table_steps, seed, n) for seed in range(given.table_seeds)] for n in fewer}
        runs[ladder.n_tables] = runs_of(given.table_steps)
        ladders[f"Real tables, at {given.table_steps:,} steps"] = ladder.scores(runs, given.rows, given.draws)
    print(f"Held-out CRPS over that of {BASELINE}:\n")
    print("\n".join(markdown(title, scores) for title, scores in ladders.items()))
    plot(ladders, given.out / "ladder.png")


if __name__ == "__main__":
    main()
