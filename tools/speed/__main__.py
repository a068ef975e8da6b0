"""Measure speed, as ratios from one run. It writes its tables in docs/benchmarks.md.

    python -m tools.speed SHARDS                 # on the CPU
    python -m tools.speed SHARDS --device cuda   # on one GPU, where it also trains `base` and `paper`

Leave the machine otherwise idle.
"""

import argparse
import warnings
from pathlib import Path

import torch

from lprm import LprmError, LprmWarning, __version__, devices
from lprm.corpus.shards.folder import Shards
from tools.doc_tables import PAGE, write_table
from tools.speed import accuracy, fitting, throughput
from tools.speed.setting import Setting

PARTS = {
    "training": throughput.against_peers,
    "race": accuracy.race,
    "fitting": fitting.against_trees,
    "shapes": throughput.against_shapes,
    "ranks": throughput.against_ranks,
    "commands": fitting.commands,
    "recipes": accuracy.large_recipes,
}


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m tools.speed", None, __doc__, None, [], argparse.RawTextHelpFormatter)
    parser.add_argument("shards", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", nargs="+", choices=PARTS, help="by default all, and `recipes` only on a GPU")
    parser.add_argument("--page", type=Path, help="another Markdown file for the tables")
    parser.add_argument("--toy", action="store_true", help="at sizes that only show that it runs. It needs --page")
    arguments = parser.parse_args(words)
    if arguments.toy and not arguments.page:
        parser.error("--toy needs --page, so that its figures stay out of the docs")
    try:
        setting = Setting(Shards(arguments.shards), arguments.device, arguments.toy)
        device = devices.pick_device(arguments.device)
    except LprmError as error:
        parser.error(str(error))
    devices.keep_freed_memory()
    where = devices.device_name(device) if setting.on_gpu else f"Threads: {torch.get_num_threads()}"
    for part in arguments.only or [part for part in PARTS if setting.on_gpu or part != "recipes"]:
        with warnings.catch_warnings(action="ignore", category=LprmWarning):
            header, *rows = PARTS[part](setting)
        if setting.on_gpu or part in ("training", "fitting"):
            header[0] = f"{header[0]} ({where})"
        write_table(arguments.page or PAGE, f"{part} on {device.type}", list(map(str, header)), rows, __version__)


if __name__ == "__main__":
    main()
