"""Rebuild the model in the package, and its card in model_cards/.

    python -m tools.build_default LPRM101_FOLDER

It pretrains the recipe, puts the result in the package, measures it against scratch, and writes what it found on the
cards and in docs/benchmarks.md. That takes about two hours on one core. If it is interrupted, the same command goes on.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lprm import locate
from lprm.corpus.shards.writer import write_shards
from lprm.corpus.sources.config import load_corpus
from lprm.hub.folders import Bundle
from tools import doc_tables, results
from tools.default_shards import training_sources
from tools.lprm101 import __main__ as lprm101
from tools.lprm101 import few_rows
from tools.lprm101.bench import Bench
from tools.lprm101.tasks import Task

NAME = locate.DEFAULT_MODEL.name


def remarks(corpus: Path) -> str:
    """What the card says of the model's worth."""
    tasks = [Task(source) for source in load_corpus(corpus, "held_out")]
    table = few_rows.table(Bench(tasks, results.FOLDER, corpus, doc_tables.PAGE))
    return (
        f"**Against training from scratch** with lprm {few_rows.BASELINE}, on few rows of {len(tasks)} tables that it "
        "never saw. Ratios are geometric means with their 95% intervals over tables, and lower is better. Worst is "
        "the worst table's ratio to that release's default fit.\n\n"
        f"{doc_tables.markdown(*table, left=2)}\n"
        "It was pretrained on synthetic tables and on `pretrain` tables of a reconstruction of LPRM-101, whose "
        f"creators and licences are partly unverified. `model_cards/{NAME}` in the lprm repository lists "
        "them."
    )


def pretrain(corpus: Path, work: Path) -> Bundle:
    shards, run = work / "shards", work / "run"
    if not shards.exists():
        write_shards(training_sources(corpus), shards)
    subprocess.run([sys.executable, "-m", "lprm", "pretrain", "context", "--data", shards, "--out", run], check=True)
    return Bundle.load(run / "model")


def install(bundle: Bundle) -> None:
    bundle.trunk().save(locate.DEFAULT_MODEL, overwrite=True, name="default", title=NAME)


def write_cards(bundle: Bundle, corpus: Path) -> None:
    """The card in the package, and the one in model_cards/, which also lists the tables."""
    assert bundle.record
    bundle.record.remarks = remarks(corpus)
    install(bundle)
    (cards := results.ROOT / "model_cards" / NAME).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        bundle.save(folder := Path(scratch) / cards.name, name="default", title=cards.name)
        for path in folder.iterdir():
            if path.name in (locate.CARD, locate.PLOT):
                shutil.copy(path, cards)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--work", type=Path, default=Path("runs"), help="for the shards and the runs")
    arguments = parser.parse_args()
    install(bundle := pretrain(arguments.folder, arguments.work / NAME))
    arms = "|".join(map(re.escape, few_rows.SHIPPED))
    lprm101.main(["few-rows", "--data-dir", str(arguments.folder), rf"--only=^({arms}), \d"])
    write_cards(bundle, arguments.folder)


if __name__ == "__main__":
    main()
