"""The tables on which fitting and serving are timed. No default was chosen on them."""

import argparse
from pathlib import Path

import pandas as pd

TABLES = ("MiamiHousing", "APARTMENTS", "Kinematics", "VisualizingSoil", "1199_BNG_echoMonths")
MOST_ROWS = 10_000


def splits_of(folder: Path, name: str) -> list[pd.DataFrame]:
    """The training, validation and test rows, each with a column `target`."""
    frame = pd.read_parquet(next(folder.rglob(f"{name}.parquet")))
    return [frame[frame.split == split].drop(columns="split")[:MOST_ROWS] for split in ("train", "validation", "test")]


def parse_arguments(words: list[str] | None, description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="LPRM101")
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--page", type=Path, help="another Markdown file for the results")
    parser.add_argument("--steps", type=int, help="of each fit, which only shows that this runs. It needs --page")
    arguments = parser.parse_args(words)
    if arguments.steps and not arguments.page:
        parser.error("--steps needs --page, so that its figures stay out of the docs")
    return arguments
