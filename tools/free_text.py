"""What the words of a column of free text add to a default fit.

    python -m tools.free_text FILE TARGET COLUMN [--rows 1000]

It fits on that many random rows of the file, once as the default does and once without the column, and
prints the CRPS of both on all the other rows.
"""

import argparse
import warnings
from pathlib import Path

from lprm import LprmWarning, NiaqueRegressor, crps_scorer
from lprm.tables.files.formats import FileOptions, load_table


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("target")
    parser.add_argument("column")
    parser.add_argument("--rows", type=int, default=1000)
    arguments = parser.parse_args(words)
    frame = load_table(arguments.file, FileOptions())[0].sample(frac=1, random_state=0)
    X, y, n = frame.drop(columns=arguments.target), frame[arguments.target], arguments.rows
    with warnings.catch_warnings(action="ignore", category=LprmWarning):
        for kinds in (None, {arguments.column: "drop"}):
            regressor = NiaqueRegressor(kinds=kinds).fit(X[:n], y[:n])
            _, kind, details = regressor.columns_.set_index("column", drop=False).loc[arguments.column]
            print(f"CRPS {-crps_scorer(regressor, X[n:], y[n:]):.5g} as {kind}: {details}", flush=True)


if __name__ == "__main__":
    main()
