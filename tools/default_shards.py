"""Shard the tables of LPRM-101 that the packaged model trains on, and those that the scaling ladder scores.

    python -m tools.default_shards LPRM101 FOLDER

It writes FOLDER/train and FOLDER/held_out. The tables that settings are chosen on are in neither.
"""

import argparse
from pathlib import Path

from lprm.corpus.shards.writer import write_shards
from lprm.corpus.sources.config import Source, load_corpus
from tools.lprm101.bench import DEVELOPMENT
from tools.scoringbench.tables import TABLES, TWINS


def training_sources(corpus: str | Path) -> list[Source]:
    return [own for own in load_corpus(corpus, "pretrain") if own.name not in {*DEVELOPMENT, *TABLES, *TWINS}]


def held_out_sources(corpus: str | Path) -> list[Source]:
    """The corpus's own held-out tables, and then the others of ScoringBench."""
    others = [own for own in load_corpus(corpus, "pretrain") if own.name in TABLES and own.name not in DEVELOPMENT]
    return [*load_corpus(corpus, "held_out"), *(own.model_copy(update={"role": "held_out"}) for own in others)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    write_shards(training_sources(arguments.corpus), arguments.out / "train")
    write_shards(held_out_sources(arguments.corpus), arguments.out / "held_out")


if __name__ == "__main__":
    main()
