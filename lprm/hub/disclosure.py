"""What a model's files tell about its training rows, in plain sentences for its card and for a dry run."""

from collections.abc import Sequence

from lprm.tables.identifiers import FEWEST_ROWS, FEWEST_ROWS_AMONG_FEW
from lprm.tables.schema import N_QUANTILES, Table
from lprm.tables.stand_ins import COMMON_SHARE, SMALL_WHOLE


def what_is_kept(tables: Sequence[Table], n_stored_rows: int) -> list[str]:
    """Only what these tables do hold is named."""
    return [*_of_rows_and_columns(tables, n_stored_rows), *_of_series(tables)]


def _of_series(tables: Sequence[Table]) -> list[str]:
    if not (n_series := sum(len(table.panel.offsets) for table in tables if table.panel)):
        return []
    return [
        f"Series are an exception. For each of {n_series:,}, the files hold its name, its latest period, its level, "
        "slope and season, and the size of its errors. These are not rounded, and they give away each series' latest "
        "value. Every name is kept, however few rows it has."
    ]


def _of_rows_and_columns(tables: Sequence[Table], n_stored_rows: int) -> list[str]:
    columns = [column for table in tables for column in table.columns]
    n_labels = sum(len(column.categories) + len(column.levels) for column in columns)
    n_words = sum(len(column.words) for column in columns)
    kept = {
        "the names, kinds and units of the columns": True,
        "the centre, spread and range of the target": True,
        f"{N_QUANTILES} quantiles of each number and date": any(column.quantiles for column in columns),
        "a histogram of each column": any(table.profiles for table in tables),
        "typical cells of each column, and its correlations with the others": any(t.background for t in tables),
        "the span of the time column, and any trend of the target along it": any(t.timeline for t in tables),
        "the mean effect of each special day, such as a holiday": any(t.special_days for t in tables),
        "the latest time of a recalibration": any(t.recalibration and t.recalibration.known_until for t in tables),
        "the curve of each monotone column": any(table.monotone for table in tables),
        "the values that many targets share, and how each column moves their chances": any(
            table.target.masses for table in tables
        ),
        f"{n_labels:,} labels": n_labels,
        f"{n_words:,} words of free text, each with its weight": n_words,
    }
    listed = "; ".join(what for what, is_kept in kept.items() if is_kept)
    if n_stored_rows:
        return [
            f"The files hold all {n_stored_rows:,} training rows: their cells, targets and weights.",
            f"They also hold {listed}.",
        ]
    sentences = [f"The files hold no training rows. They do hold {listed}."]
    if not all(table.hides_cells for table in tables):
        return [
            *sentences,
            "These statistics are not rounded, because they come from lprm 0.4.0 or earlier. They include exact cells, "
            "and any rare labels, words and identifiers. Fit again to leave those out.",
        ]
    sentences.append(
        f"Numbers and dates among these are rounded. The only exact cells are values that fill {COMMON_SHARE:.0%} of "
        f"their column, and those of columns of whole numbers up to {SMALL_WHOLE}."
        + " The values that many targets share are exact too."
        * any(table.target.masses for table in tables)
    )
    if any(column.categories for column in columns):
        sentences.append(
            f"Each label of a category stands in at least {FEWEST_ROWS} rows, or {FEWEST_ROWS_AMONG_FEW} in a column "
            "of few labels. Those that look like identifiers or addresses are left out, unless the column's kind was "
            "stated."
        )
    if n_words:
        sentences.append(f"Each word stands in at least {FEWEST_ROWS} rows, outside any long number or address.")
    return sentences
