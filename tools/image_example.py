"""A Bernstein head on an image network: the whole distribution of a number from a picture, such as age from a face.

    python -m tools.image_example --images FOLDER --labels labels.csv --file-column file --target age
    python -m tools.image_example

Without arguments it makes its own images: scikit-learn's digits, rotated, with the angle as the target. It has not been
run on faces. For photographs, put a pretrained network in the place of `backbone`.
"""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from sklearn.datasets import load_digits
from torch import nn

from lprm import BernsteinHead, Distribution, LprmError, storage
from lprm.distributions.resolution import resolution_of
from lprm.evaluation import plots
from lprm.tables.cells.report import ParseReport
from lprm.tables.cells.text import find_column
from lprm.tables.files.formats import load_table
from lprm.tables.targets import parse_new_target

WIDTH, BATCH, SHOWN = 128, 64, 8
LEAST_IMAGES, MOST_BYTES = 20, 8 << 30  # all the pixels are held in memory


def backbone() -> nn.Module:
    """Any network that gives (images, WIDTH) will do."""
    sizes = (3, 16, 32, 64)
    blocks = [nn.Sequential(nn.Conv2d(a, b, 3, 2, 1), nn.BatchNorm2d(b), nn.ReLU()) for a, b in pairwise(sizes)]
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(4 * sizes[-1], WIDTH))


def write_digits(folder: Path) -> Path:
    """A 0, a 1 or an 8 looks the same upside down, and a 6 like a 9, so their angles have two peaks."""
    digits = load_digits().images
    angles = np.random.default_rng(0).uniform(-180, 180, len(digits)).round(1)
    names = [f"{index}.png" for index in range(len(digits))]
    for digit, angle, name in zip(digits, angles, names, strict=True):
        picture = Image.fromarray((digit * 255 / 16).astype(np.uint8)).resize((32, 32), Image.Resampling.BILINEAR)
        picture.rotate(angle, Image.Resampling.BILINEAR).save(folder / name)
    pd.DataFrame({"file": names, "label": angles}).to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


def read(folder: Path, labels: Path, file_column: str, target: str, size: int) -> tuple[torch.Tensor, np.ndarray]:
    (frame, locale), report = load_table(labels), ParseReport()
    targets, _ = parse_new_target(frame[find_column(frame, target, labels)], report, locale)
    report.warn()
    names = frame[find_column(frame, file_column, labels)][~np.isnan(targets)]
    if not LEAST_IMAGES <= len(names) <= (most := MOST_BYTES // (3 * size**2)):
        raise LprmError(f"This takes {LEAST_IMAGES} to {most:,} labelled images, and {labels} has {len(names):,}.")
    pixels = []
    for name in names:
        if not (path := (folder / str(name).strip()).resolve()).is_relative_to(folder.resolve()):
            raise LprmError(f'{labels} names "{name}", which is outside {folder}.')
        with Image.open(path) as picture:
            pixels.append(np.array(ImageOps.fit(ImageOps.exif_transpose(picture).convert("RGB"), (size, size))))
    return torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2), targets[~np.isnan(targets)]


def fit_and_answer(images: torch.Tensor, targets: np.ndarray, unseen: torch.Tensor, epochs: int) -> Distribution:
    network, head = backbone(), BernsteinHead(WIDTH)
    center, scale = targets.mean(), targets.std() or 1.0
    labels, resolution = torch.tensor((targets - center) / scale).float(), resolution_of(targets) / scale
    parameters, n_batches = [*network.parameters(), *head.parameters()], -(-len(images) // BATCH)
    optimizer = torch.optim.AdamW(parameters, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=epochs * n_batches)
    for _ in range(epochs):
        for rows in torch.randperm(len(images)).tensor_split(n_batches):
            head.loss(network(images[rows] / 255), labels[rows], resolution=resolution).mean().backward()
            nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    with torch.no_grad():
        features = torch.cat([network.eval()(part / 255) for part in unseen.split(BATCH)])
    return head.distribution(features, center, scale, resolution)


def draw(images: torch.Tensor, answer: Distribution, targets: np.ndarray, ends: tuple[float, float], out: Path) -> None:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    panels = figure.subplots(2, SHOWN, width_ratios=[1, 3] * (SHOWN // 2)).reshape(SHOWN, 2)
    for row, (picture, axes) in enumerate(panels[: len(images)]):
        picture.imshow(images[row].permute(1, 2, 0))
        picture.set_axis_off()
        plots.density(axes, answer, row, ends)
        axes.axvline(targets[row], color=plots.ORANGE)
        axes.set(yticks=[], ylim=(0, None))
    with storage.new_file(out) as temporary:
        figure.savefig(temporary, format="png", dpi=90)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=Path, help="a folder")
    parser.add_argument("--labels", type=Path, help="a table with each image's file name and its number")
    parser.add_argument("--file-column", default="file")
    parser.add_argument("--target", default="label")
    parser.add_argument("--size", type=int, default=16, choices=range(16, 513), metavar="PIXELS", help="16 to 512")
    parser.add_argument("--epochs", type=int, default=25, choices=range(1, 10_001), metavar="N")
    parser.add_argument("--out", type=Path, default=Path("densities.png"))
    parser.add_argument("--overwrite", action="store_true")
    arguments = parser.parse_args(words)
    if (arguments.images is None) != (arguments.labels is None):
        parser.error("give both --images and --labels, or neither")
    try:
        storage.check_file(arguments.out, arguments.overwrite)
        with tempfile.TemporaryDirectory() as scratch:
            if arguments.images is None:
                print("No images were given, so these are scikit-learn's digits, rotated. The target is the angle.")
                arguments.images, arguments.labels = Path(scratch), write_digits(Path(scratch))
            images, y = read(
                arguments.images, arguments.labels, arguments.file_column, arguments.target, arguments.size
            )
    except (LprmError, OSError) as error:
        parser.error(str(error))
    torch.manual_seed(0)
    test, train = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) // 5])
    answer = fit_and_answer(images[train], y[train], images[test], arguments.epochs)
    blind = np.abs(y[test, None] - y[train][:2000]).mean() - np.abs(y[train][:2000, None] - y[train][:2000]).mean() / 2
    print(f"On {len(test):,} unseen images: NLL {-answer.log_prob(y[test]).mean():.2f}", end=", ")
    print(f"CRPS {answer.crps(y[test]).mean():.3g} against {blind:.3g} without looking")
    margin = 0.1 * np.ptp(y) or 1.0
    draw(images[test], answer, y[test], (y.min() - margin, y.max() + margin), arguments.out)
    print(f"Drew {arguments.out}")


if __name__ == "__main__":
    main()
