"""Measure explanations and monotone constraints, and write their tables in docs/benchmarks.md.

python -m tools.explaining [contributions] [seconds] [constraints]
"""

import sys
import warnings

from lprm import LprmWarning, __version__
from tools.doc_tables import PAGE, write_table
from tools.explaining import constraints, contributions, seconds

PARTS = {"contributions": (contributions, 2), "seconds": (seconds, 1), "constraints": (constraints, 3)}  # text columns


def main(names: list[str]) -> None:
    if not set(names) <= set(PARTS):
        sys.exit(__doc__)
    warnings.simplefilter("ignore", LprmWarning)
    for name in names or PARTS:
        (part, left), rows = PARTS[name], []
        for row in part.rows():
            print(*row, sep="  ", flush=True)
            rows.append(row)
        write_table(PAGE, f"explaining {name}", part.HEADER, rows, __version__, left)


if __name__ == "__main__":
    main(sys.argv[1:])
