"""Merged cells, two header rows, totals and footnotes."""

import csv
from contextlib import nullcontext

import openpyxl
import pandas as pd
import pytest

from lprm import LprmError, LprmWarning
from lprm.tables.files import footer
from lprm.tables.files.formats import FileOptions, load_table

NAMES = ["city", "low", "high", "width", "depth"]
DATA = [[["Bonn", "Lyon", "Metz"][i // 4], 10 + i, 30.5 + i, 7 * i, 90 - i] for i in range(12)]
TOTAL = ["Total", 186, 432, 462, 1014]


def save(path, rows, merges=()):
    """As a sheet whose table starts at B3, or as that sheet saved as CSV. A merge is (top, left, bottom, right)."""
    if path.suffix == ".csv":
        width = max(map(len, rows))
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([*row, *[""] * (width - len(row))] for row in rows)
        return path
    book = openpyxl.Workbook()
    for number, row in enumerate(rows, 3):
        for place, cell in enumerate(row, 2):
            book.active.cell(number, place, None if cell == "" else cell)
    for top, left, bottom, right in merges:
        book.active.merge_cells(None, top + 3, left + 2, bottom + 3, right + 2)
    book.save(path)
    return path


def assert_reads_as(path, names=NAMES, data=DATA, warning=None, **options):
    with pytest.warns(LprmWarning, match=warning) if warning else nullcontext():
        frame = load_table(path, FileOptions(**options))[0]
    assert list(frame.columns) == names
    assert frame.to_numpy().tolist() == [[str(cell) for cell in row] for row in data]


@pytest.fixture(params=["t.xlsx", "t.csv"])
def path(request, tmp_path):
    return tmp_path / request.param


def test_a_merged_value_is_in_each_of_its_cells(tmp_path):
    data = [row.copy() for row in DATA]
    data[2][3:] = data[3][3:] = [5, 5]
    merges = [(0, 0, 0, 4), (2, 0, 5, 0), (6, 0, 9, 0), (10, 0, 13, 0), (4, 3, 5, 4), (14, 0, 15, 4)]
    path = save(tmp_path / "t.xlsx", [["Sales report"], NAMES, *data, ["Prices exclude tax"]], merges)
    assert_reads_as(path, data=data, warning='From row 17 on.*"Prices exclude tax"')


def test_tall_rows_and_wide_columns_are_not_doubled(tmp_path):
    tall = [line for row in [NAMES, *DATA] for line in (row, [])]
    merges = [(top, place, top + 1, place) for top in range(0, 26, 2) for place in range(5)]
    assert_reads_as(save(tmp_path / "tall.xlsx", tall, merges))
    wide = [[row[0], "", *row[1:]] for row in [NAMES, *DATA]]
    assert_reads_as(save(tmp_path / "wide.xlsx", wide, [(top, 0, top, 1) for top in range(13)]))


BOTH = ["city", "Price min", "Price max", "Size min", "Size max"]
YEARS = ["city", "Price 2022", "Price 2023", "Size 2022", "Size 2023"]
HEADERS = {
    "own names": (["", "Price", "", "Size", ""], NAMES, NAMES),
    "a name in the upper row": (["city", "Price", "", "Size", ""], ["", *NAMES[1:]], NAMES),
    "names that repeat": (["", "Price", "", "Size", ""], ["city", "min", "max", "min", "max"], BOTH),
    "both": (["city", "Price", "", "Size", ""], ["", "min", "max", "min", "max"], BOTH),
    "groups written out": (["city", "Price", "Price", "Size", "Size"], ["", "min", "max", "min", "max"], BOTH),
    "mostly upper": (["city", "low", "high", "Size", ""], ["", "", "", "width", "depth"], NAMES),
    "years below": (["city", "Price", "", "Size", ""], ["", 2022, 2023, 2022, 2023], YEARS),
    "years in a full row": (["", "Price", "", "Size", ""], ["city", 2022, 2023, 2022, 2023], YEARS),
    "years above": (
        ["city", 2022, "", 2023, ""],
        ["", "min", "max", "min", "max"],
        ["city", "2022 min", "2022 max", "2023 min", "2023 max"],
    ),
}


@pytest.mark.parametrize("titles", [[], [["Sales report"]]])
@pytest.mark.parametrize("case", HEADERS)
def test_two_header_rows(case, titles, path):
    upper, lower, names = HEADERS[case]
    top = len(titles)
    merges = [(top, i - 1, top, i) for i in range(1, 5) if not upper[i]]
    merges += [(top, i, top + 1, i) for i in range(5) if not lower[i]] + [(0, 0, 0, 4)] * top
    assert_reads_as(save(path, [*titles, upper, lower, *DATA], merges), names)


def test_two_header_rows_that_are_both_half_empty(path):
    names, data = [f"n{letter}" for letter in "abcdefghijklmnopqrst"], [list(range(i, i + 20)) for i in range(9)]
    upper, lower = ["Group", *[""] * 9, *names[10:]], names[:10]
    assert_reads_as(save(path, [upper, lower, *data]), names, data)


def test_a_group_over_columns_of_text(path):
    rows = [["Name", "", "age"], ["first", "last"], *(data := [[f"a{i}", f"b{i}", 20 + i] for i in range(6)])]
    warning = "pass --header" if path.suffix == ".csv" else None
    assert_reads_as(save(path, rows, [(0, 0, 0, 1), (0, 2, 1, 2)]), ["first", "last", "age"], data, warning)


def test_two_header_rows_from_pandas(path):
    columns = pd.MultiIndex.from_product([["Price", "Size"], ["min", "max"]])
    frame = pd.DataFrame([row[1:] for row in DATA], pd.Index([row[0] for row in DATA], name="city"), columns)
    frame.to_csv(path) if path.suffix == ".csv" else frame.to_excel(path)
    assert_reads_as(path, BOTH)


@pytest.mark.parametrize(
    ("names", "data"),
    [
        (["city", "size", "price"], [["Rome", "unknown", "ask"], *[row[:3] for row in DATA]]),
        (
            ["city", "street", "kind"],
            [["Rome", "Via Appia", "flat"], ["Bonn", "Ring", "house"], ["Metz", "Rue", "hut"]],
        ),
        (["size", "city", ""], [["unknown", "Bonn", "check"], *[[row[1], row[0], ""] for row in DATA]]),
        (["city", "", "kind"], [["Rome", "Via Appia", "flat"], ["Bonn", "Ring", "house"], ["Metz", "Rue", "hut"]]),
        (["built", "", "city"], [[1990 + i, 2000 + i, row[0]] for i, row in enumerate(DATA)]),
    ],
)
def test_a_first_row_of_data_is_no_second_header(names, data, path):
    assert_reads_as(save(path, [names, *data]), [name or f"Unnamed: {i}" for i, name in enumerate(names)], data)


def test_a_title_or_a_detail_is_no_group(path):
    assert_reads_as(save(path, [["Exported", "2024-01-01"], ["", *NAMES[1:]], *DATA]), ["Unnamed: 0", *NAMES[1:]])
    with pytest.raises(LprmError, match='two columns named "low"'):
        load_table(save(path, [["Sales report"], ["city", "low", "low", "a", "b"], *DATA]))


@pytest.mark.parametrize(
    "under",
    [
        [TOTAL, ["Prices exclude tax"]],
        [[], TOTAL, [], [], ["1 Provisional"], ["Source: a survey"], [], ["Exported", "2024-01-01"], []],
        [TOTAL, ["Grand total", *TOTAL[1:]], ["* rounded"]],
    ],
)
def test_totals_above_footnotes(under, path):
    assert_reads_as(save(path, [NAMES, *DATA, *under], [(len(under) + 12, 0, len(under) + 12, 4)]), warning="totals")


def test_footnotes_that_are_bare_lines_of_a_long_file(tmp_path, monkeypatch):
    monkeypatch.setattr(footer, "TAIL_ROWS", 5)
    path = save(tmp_path / "t.csv", [NAMES, *DATA, TOTAL])
    path.write_text(path.read_text() + "\nNote: no tax, fees, or duty\nAsk the office\n")
    assert_reads_as(path, warning="totals row, with the 2 rows under it")


@pytest.mark.parametrize("under", [[["Source: a survey"], ["Ask the office"]], [[], ["Prices exclude tax"]]])
def test_footnotes_without_totals(under, path):
    assert_reads_as(save(path, [NAMES, *DATA, *under]), warning="has notes")


@pytest.mark.parametrize(
    "data",
    [
        [*DATA, ["Rome", "", "", "", ""]],
        [*DATA, TOTAL, DATA[0]],
        [TOTAL, *DATA, TOTAL, ["Rome", "", "", "", ""]],
        [[city, "", "", "", ""] for city in ("Bonn", "Lyon", "Total", "Metz", "* Rome")],
    ],
)
def test_last_rows_of_data_are_no_footer(data, path, monkeypatch):
    monkeypatch.setattr(footer, "TAIL_ROWS", 5)
    assert_reads_as(save(path, [NAMES, *data]), data=data)
