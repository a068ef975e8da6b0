"""Whether a fit from one's own pretrained model is any worse than the default, on the held-out tables of LPRM-101.

    OMP_NUM_THREADS=1 python -m tools.own_model LPRM101 MODEL [MODEL ...]

Each fit gets a table's first 200 training rows, and is scored on its test rows. It prints a line for each model.
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd
from scipy.stats import gmean

from lprm import LprmWarning, NiaqueRegressor, __version__
from lprm.corpus.sources.config import load_corpus
from tools.doc_tables import markdown
from tools.speed.effort import measure
from tools.speed.tables import splits_of

N_ROWS = 200


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="+")
    arguments, results = parser.parse_args(words), []
    with warnings.catch_warnings(action="ignore", category=LprmWarning):
        for source in load_corpus(arguments.folder, "held_out"):
            train, _, test = splits_of(arguments.folder, source.name)
            estimators = map(NiaqueRegressor, ("default", *arguments.models))
            figures = pd.DataFrame([measure(own, train[:N_ROWS], test) for own in estimators])
            results.append((figures[1:] / figures.iloc[0]).assign(model=arguments.models))
    rows = [
        [model, f"{gmean(own.crps):.3f}", f"{own.crps.max():.3f}", f"{gmean(own.seconds):.1f}"]
        for model, own in pd.concat(results).groupby("model", sort=False)
    ]
    print(markdown(["Model", "CRPS / the default's", "On the worst table", "Time / the default's"], rows, __version__))


if __name__ == "__main__":
    main()
