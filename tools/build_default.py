"""Rebuild niaque-small: the model in the package, and its card in model_cards/.

    python -m tools.build_default LPRM101_FOLDER

It pretrains the recipe `reader`, puts the model in the package, measures it against scratch, and writes what it found
on the cards and in docs/benchmarks.md. That takes about two hours on one core. If it is interrupted, the same command
goes on.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lprm import locate
from lprm.corpus.sources.config import load_corpus
from lprm.hub.folders import Bundle
from tools import doc_tables, results
from tools.lprm101 import __main__ as lprm101
from tools.lprm101 import few_rows
from tools.lprm101.bench import Bench
from tools.lprm101.tasks import Task

CARDS = results.ROOT / "model_cards" / "niaque-small"


def remarks(folder: Path) -> str:
    """What the card says of the model's worth."""
    tasks = [Task(source) for source in load_corpus(folder, "held_out")]
    table = few_rows.table(Bench(tasks, results.FOLDER, folder, doc_tables.PAGE))
    return (
        f"**Against scratch**, on few rows of {len(tasks)} tables that it never saw. "
        "Ratios are geometric means with their 95% intervals over tables, and lower is better. The default "
        "does all of scratch's work, so a time ratio under 1 for it is the machine's noise.\n\n"
        f"{doc_tables.markdown(*table, left=2)}\n"
        "It was pretrained on synthetic tables and on the `pretrain` tables of a reconstruction of LPRM-101, whose "
        "creators and licences are partly unverified. `model_cards/niaque-small` in the lprm repository lists them."
    )


def install(bundle: Bundle) -> None:
    bundle.trunk().save(locate.DEFAULT_MODEL, overwrite=True, name="default", title=CARDS.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--work", type=Path, default=Path("runs/niaque-small"), help="for the shards and the run")
    arguments = parser.parse_args()
    lprm, shards, run = [sys.executable, "-m", "lprm"], arguments.work / "shards", arguments.work / "run"
    if not shards.exists():
        subprocess.run([*lprm, "shard", arguments.folder, "--role=pretrain", "--out", shards], check=True)
    subprocess.run([*lprm, "pretrain", "reader", "--data", shards, "--out", run], check=True)

    install(bundle := Bundle.load(run / "model"))
    lprm101.main(["few-rows", "--data-dir", str(arguments.folder)])
    assert bundle.record
    bundle.record.remarks = remarks(arguments.folder)
    install(bundle)
    with tempfile.TemporaryDirectory() as scratch:
        bundle.save(folder := Path(scratch) / CARDS.name, name="default", title=CARDS.name)
        CARDS.mkdir(exist_ok=True)
        for name in (locate.CARD, locate.PLOT):
            shutil.copy(folder / name, CARDS)


if __name__ == "__main__":
    main()
