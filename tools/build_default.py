"""Rebuild niaque-small: the trunk in the package, and its card in model_cards/.

    python -m tools.build_default LPRM101_FOLDER

About 45 minutes on one core. If it is interrupted, the same command goes on.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from lprm import locate
from lprm.evaluation.metrics import Scores, pooled
from lprm.hub.folders import Bundle
from tools.finetune_benchmark import held_out

CARDS = Path(__file__).parents[1] / "model_cards" / "niaque-small"
SHARE = 0.05


def gain(pretrained: dict[str, Scores], scratch: dict[str, Scores]) -> str:
    """What the card says of the trunk's worth, with a paired interval over tables."""
    ours, theirs = (np.array([s.means()["crps"] * s.rows for s in arm.values()]) for arm in (pretrained, scratch))
    draws = np.random.default_rng(0).integers(len(ours), size=(10_000, len(ours)))
    low, high = np.quantile(ours[draws].sum(axis=1) / theirs[draws].sum(axis=1), [0.025, 0.975])
    verdict = "a gain" if high < 1 else "a loss" if low > 1 else "no measurable gain"
    return (
        f"**Against scratch: {verdict}.** Fine-tuned with the defaults on {SHARE:.0%} of the rows of {len(ours)} "
        f"held-out tables, its pooled test CRPS is {pooled(pretrained).means()['crps']:.4f}, against "
        f"{pooled(scratch).means()['crps']:.4f} from scratch. The ratio is {ours.sum() / theirs.sum():.3f} "
        f"(one seed; 95% bootstrap interval over tables {low:.3f} to {high:.3f}). It was pretrained on the `pretrain` "
        "tables of a reconstruction of LPRM-101, whose creators and licences are partly unverified. "
        "`model_cards/niaque-small` in the lprm repository lists them."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--work", type=Path, default=Path("runs/niaque-small"), help="for the shards and the run")
    arguments = parser.parse_args()
    lprm, shards, run = [sys.executable, "-m", "lprm"], arguments.work / "shards", arguments.work / "run"
    subprocess.run([*lprm, "shard", arguments.folder, "--role=pretrain", "--out", shards, "--overwrite"], check=True)
    subprocess.run([*lprm, "pretrain", "small", "--data", shards, "--out", run], check=True)

    bundle = Bundle.load(run / "model")
    assert bundle.record
    bundle.record.remarks = gain(*(held_out(arguments.folder, SHARE, start) for start in (str(run / "model"), None)))
    bundle.trunk().save(locate.DEFAULT_MODEL, overwrite=True, name="default", title=CARDS.name)
    with tempfile.TemporaryDirectory() as scratch:
        bundle.save(folder := Path(scratch) / "niaque-small", name="runs/niaque-small/run/model", title=CARDS.name)
        CARDS.mkdir(exist_ok=True)
        for name in (locate.CARD, locate.PLOT):
            shutil.copy(folder / name, CARDS)


if __name__ == "__main__":
    main()
