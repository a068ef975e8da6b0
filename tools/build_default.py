"""Rebuild the models in the package, and their cards in model_cards/.

    python -m tools.build_default LPRM101_FOLDER [--only niaque-context]

For each model it pretrains the recipe, puts the result in the package, measures it against scratch, and writes what it
found on the cards and in docs/benchmarks.md. Each takes about two hours on one core. If it is interrupted, the same
command goes on.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from lprm import locate
from lprm.corpus.shards.writer import write_shards
from lprm.corpus.sources.config import load_corpus
from lprm.hub.folders import Bundle
from tools import doc_tables, results
from tools.lprm101 import __main__ as lprm101
from tools.lprm101 import few_rows
from tools.lprm101.bench import DEVELOPMENT, Bench
from tools.lprm101.tasks import Task


class Shipped(NamedTuple):
    folder: Path
    name: str  # that loads it
    recipe: str
    left_out: Collection[str]  # of the `pretrain` tables

    @property
    def arms(self) -> list[str]:
        """Those of the few-rows benchmark that use it."""
        return [arm for arm, folder in few_rows.SHIPPED.items() if folder == self.folder]


MODELS = {
    model.folder.name: model
    for model in (
        Shipped(locate.CONTEXT_MODEL, locate.DEFAULT_CONTEXT, "context", DEVELOPMENT),  # the default is tuned on those
        Shipped(locate.DEFAULT_MODEL, "default", "reader", ()),
    )
}


def remarks(model: Shipped, corpus: Path) -> str:
    """What the card says of the model's worth."""
    tasks = [Task(source) for source in load_corpus(corpus, "held_out")]
    table = few_rows.table(Bench(tasks, results.FOLDER, corpus, doc_tables.PAGE), model.arms)
    return (
        f"**Against training from scratch** with lprm {few_rows.BASELINE}, on few rows of {len(tasks)} tables that it "
        "never saw. Ratios are geometric means with their 95% intervals over tables, and lower is better. Worst is "
        "the worst table's ratio to that release's default fit.\n\n"
        f"{doc_tables.markdown(*table, left=2)}\n"
        "It was pretrained on synthetic tables and on `pretrain` tables of a reconstruction of LPRM-101, whose "
        f"creators and licences are partly unverified. `model_cards/{model.folder.name}` in the lprm repository lists "
        "them."
    )


def pretrain(model: Shipped, corpus: Path, work: Path) -> Bundle:
    shards, run = work / "shards", work / "run"
    if not shards.exists():
        write_shards([own for own in load_corpus(corpus, "pretrain") if own.name not in model.left_out], shards)
    subprocess.run([sys.executable, "-m", "lprm", "pretrain", model.recipe, "--data", shards, "--out", run], check=True)
    return Bundle.load(run / "model")


def install(model: Shipped, bundle: Bundle) -> None:
    bundle.trunk().save(model.folder, overwrite=True, name=model.name, title=model.folder.name)


def write_cards(model: Shipped, bundle: Bundle, corpus: Path) -> None:
    """The card in the package, and the one in model_cards/, which also lists the tables."""
    assert bundle.record
    bundle.record.remarks = remarks(model, corpus)
    install(model, bundle)
    (cards := results.ROOT / "model_cards" / model.folder.name).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        bundle.save(folder := Path(scratch) / cards.name, name=model.name, title=cards.name)
        for path in folder.iterdir():
            if path.name in (locate.CARD, locate.PLOT):
                shutil.copy(path, cards)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=MODELS)
    parser.add_argument("--work", type=Path, default=Path("runs"), help="for the shards and the runs")
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else MODELS:
        model = MODELS[name]
        install(model, bundle := pretrain(model, arguments.folder, arguments.work / name))
        arms = "|".join(map(re.escape, model.arms))
        lprm101.main(["few-rows", "--data-dir", str(arguments.folder), rf"--only=^({arms}), \d"])
        write_cards(model, bundle, arguments.folder)


if __name__ == "__main__":
    main()
