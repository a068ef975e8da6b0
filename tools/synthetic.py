"""Generated tables, for the checks and benchmarks that need no real data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

CHUNK_ROWS = 250_000
LABELS = np.array(["red", "green", "blue", "grey", "black"])


def table(n_rows: int, n_columns: int, random: np.random.Generator) -> pd.DataFrame:
    """Numbers, one category, and a noisy target that depends on both."""
    numbers, codes = random.normal(size=(n_rows, n_columns - 1)), random.integers(len(LABELS), size=n_rows)
    frame = pd.DataFrame(numbers, columns=[f"x{index}" for index in range(n_columns - 1)])
    target = np.sin(numbers[:, 0]) + 0.5 * codes + 0.3 * random.normal(size=n_rows)
    return pd.concat([frame, pd.DataFrame({"colour": LABELS[codes], "target": target})], axis=1)


def write_corpus(folder: Path, n_tables: int, n_rows: int, n_columns: int = 13, seed: int = 0) -> Path:
    """A folder of Parquet files with `n_rows` in all, written in bounded memory."""
    folder.mkdir(parents=True)
    random, rows = np.random.default_rng(seed), n_rows // n_tables
    schema = pa.Schema.from_pandas(table(1, n_columns, random))
    for index in range(n_tables):
        with pq.ParquetWriter(folder / f"table{index:05}.parquet", schema) as writer:
            for start in range(0, rows, CHUNK_ROWS):
                writer.write_table(
                    pa.Table.from_pandas(table(min(CHUNK_ROWS, rows - start), n_columns, random), schema)
                )
    return folder
