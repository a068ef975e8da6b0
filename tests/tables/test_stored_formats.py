"""A column's format is chosen in the fit. After that, a cell's value depends on no other cell."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lprm import LprmError, LprmWarning, NiaqueRegressor
from lprm.tables.cells.matrix import parse_cells
from lprm.tables.cells.report import ParseReport
from lprm.tables.dataset import TableOptions, prepare
from lprm.tables.files import layout
from lprm.tables.files.formats import FileOptions, load_chunks, load_table
from lprm.tables.schema import Column, Table
from lprm.tables.statistics import fit_table
from lprm.tables.targets import fit_target

NAN = np.nan
TARGET = fit_target("y", np.arange(3.0))
TRAINING = {
    "dot": ["1,234.5", "2.5", "7"],
    "comma": ["1.234,5", "2,5", "7"],
    "share": ["0.1", "0.5", "0.9"],
    "way": ["5 km", "7 km", "9 km"],
    "flag": ["yes", "no", "yes"],
    "day first": ["13/01/2023", "25/02/2023", "02/03/2023"],
    "iso": ["2023-01-13", "2023-02-25", "2023-03-02"],
    "born": ["14/03/66", "20/05/67", "21/07/68"],
    "garage": ["Attached", "None", "Attached"],
}
CELLS = [
    *("1,234", "1.234", "2,5", "2.5", "450,00", "7", "1e3", "inf", "8k", "1.2m", "$5", "50%", "7 km", "7 mi", "1A"),
    *("02/11/2023", "03/25/2023", "25/03/2023", "02.11.2023", "14/03/68", "Jan-24", "45322"),
    *("2023-01-13 10:00", "2023-01-13 10:00+05:00", "2023-01-13 10:00 EST"),
    *("yes", "N", "1", "None", "attached", "", "n/a", None, 1.234, 7),
]


def fitted(*names):
    return fit_table("t", pd.DataFrame({name: TRAINING[name] for name in names}), TARGET)


def cells_of(table, **columns):
    frame = pd.DataFrame(columns, dtype=object)
    return parse_cells(frame, table, ParseReport())


def cells_of_file(path, text, table, **options):
    path.write_text(text)
    report = ParseReport()
    cells = [parse_cells(frame, table, report, locale) for frame, locale in load_chunks(path, FileOptions(**options))]
    report.warn()
    return np.concatenate(cells)


def day(text):
    return pd.Timestamp(text).timestamp()


@pytest.fixture(scope="module")
def table():
    with pytest.warns(LprmWarning, match="decimal mark"):
        return fit_table("t", pd.DataFrame(TRAINING), TARGET)


@pytest.fixture(scope="module")
def model():
    with pytest.warns(LprmWarning, match="decimal mark"):
        frame = pd.DataFrame({name: cells * 4 for name, cells in TRAINING.items()})
        return NiaqueRegressor(None, n_members=1, max_steps=5).fit(frame, 100 + np.arange(12.0))


def rows_of(cells, n_columns):
    return st.lists(st.lists(cells, min_size=n_columns, max_size=n_columns), min_size=2, max_size=6)


@pytest.mark.slow
@given(rows_of(st.sampled_from(CELLS) | st.text("0123456789.,-+e/ k%", max_size=6), len(TRAINING)))
def test_a_row_has_the_same_cells_in_any_company(table, rows):
    frame = pd.DataFrame(rows, columns=list(TRAINING), dtype=object)
    alone = [parse_cells(frame.iloc[[row]], table, ParseReport()) for row in range(len(rows))]
    np.testing.assert_array_equal(parse_cells(frame, table, ParseReport()), np.concatenate(alone))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::lprm.errors.LprmWarning")  # of the many cells that do not fit
@settings(max_examples=10)
@given(rows_of(st.sampled_from([cell for cell in CELLS if isinstance(cell, str)]), len(TRAINING)))
def test_a_row_of_text_has_the_same_answer_in_any_company(model, rows):
    frame = pd.DataFrame(rows, columns=list(TRAINING))
    alone = [model.predict(frame.iloc[[row]])[0] for row in range(len(rows))]
    np.testing.assert_allclose(model.predict(frame), alone, rtol=1e-5)


def test_the_quick_way_through_plain_numbers_gives_what_the_other_does():
    """A column takes the quick way only if all its cells are plain, so one odd cell must change nothing else."""
    table = fitted("dot")
    for cell in [
        "+5",
        "-0",
        "007",
        "1.",
        ".5",
        "1.e3",
        "1E-3",
        "1e400",
        "-inf",
        "nan",
        "0.1234567890123456789",
        "9" * 30,
    ]:
        np.testing.assert_array_equal(cells_of(table, dot=[cell])[0], cells_of(table, dot=[cell, "$1"])[0], cell)


def test_one_stray_comma_in_the_target_is_one_bad_cell():
    prices = pd.Series([f"{price},158" for price in range(300, 330)] + ["450,00"], name="price")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        data = prepare(pd.DataFrame({"x": np.arange(31) % 5}), prices, np.ones(31), None, TableOptions("t"))
    assert data.targets.tolist() == [1000 * price + 158 for price in range(300, 330)]
    assert any('"450,00"' in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("name", "cells", "expected", "named"),
    [
        ("dot", ["1,234", "2,5", "8k"], [1234, NAN, 8000], '"2,5".*--decimal'),
        ("dot", ["1,234.50-", "7.5-", "2015-", "12.-"], [-1234.5, -7.5, NAN, NAN], '"2015-"'),
        ("dot", ["1.2m", "yes"], [NAN, NAN], '"1.2m"'),
        ("dot", ["7 mi", "$5"], [7, 5], '"7 mi" is ignored'),
        ("day first", ["02/11/2023", "03/25/2023"], [day("2023-11-02"), NAN], '"03/25/2023".*day first'),
        ("iso", ["25/03/2023", "02/11/2023"], [day("2023-03-25"), NAN], '"02/11/2023".*no order'),
        ("born", ["01/02/59", "01/02/05", "soon"], [day("1959-02-01"), day("2005-02-01"), NAN], '"soon"'),
    ],
)
def test_a_cell_that_does_not_fit_is_named(name, cells, expected, named):
    report = ParseReport()
    np.testing.assert_array_equal(parse_cells(pd.DataFrame({name: cells}), fitted(name), report)[:, 0], expected)
    with pytest.warns(LprmWarning, match=named):
        report.warn()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dot;share\n1.234;0,5\n", [[1234, 0.5]]),
        ('dot,share\n1.234,"0,5"\n2.000,"0,25"\n7,"0,1"\n', [[1234, 0.5], [2000, 0.25], [7, 0.1]]),
        ("dot;share\n1.234;0.5\n", [[1.234, 0.5]]),
    ],
)
def test_a_file_that_shows_another_mark_is_parsed_by_it(text, expected, tmp_path):
    np.testing.assert_array_equal(cells_of_file(tmp_path / "t.csv", text, fitted("dot", "share")), expected)


def test_a_stray_cell_does_not_overrule_the_stored_format_of_a_file(tmp_path):
    with pytest.warns(LprmWarning, match='"2,5"'):
        cells = cells_of_file(tmp_path / "t.csv", 'dot,share\n"1,234",1\n7,"2,5"\n', fitted("dot", "share"))
    np.testing.assert_array_equal(cells, [[1234, 1], [7, NAN]])
    for options in ({}, {"day_first": True}):
        with pytest.warns(LprmWarning, match='"03/25/2023"'):
            cells = cells_of_file(
                tmp_path / "t.csv", "day first\n02/11/2023\n03/25/2023\n", fitted("day first"), **options
            )
        np.testing.assert_array_equal(cells[:, 0], [day("2023-11-02"), NAN])


def test_a_file_keeps_one_order_in_all_its_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "CHUNK_CELLS", 2)
    cells = cells_of_file(tmp_path / "t.csv", "day first\n03/25/2023\n03/26/2023\n02/11/2023\n", fitted("day first"))
    assert cells[:, 0].tolist() == [day("2023-03-25"), day("2023-03-26"), day("2023-02-11")]


def test_a_file_is_asked_for_an_order_that_neither_it_nor_training_shows(tmp_path):
    with pytest.raises(LprmError, match="--day-first"):
        cells_of_file(tmp_path / "t.csv", "iso\n02/11/2023\n", fitted("iso"))
    assert cells_of_file(tmp_path / "t.csv", "iso\n02/11/2023\n", fitted("iso"), day_first=False) == day("2023-02-11")


def test_a_stated_mark_is_obeyed_and_spares_the_numbers_of_a_workbook(tmp_path):
    pd.DataFrame({"typed": [1.234, 2.5], "text": ["1.234", "2.000"]}).to_excel(tmp_path / "t.xlsx", index=False)
    frame, locale = load_table(tmp_path / "t.xlsx", FileOptions(decimal=","))
    table = fit_table("t", frame, TARGET, locale)
    np.testing.assert_array_equal(parse_cells(frame, table, ParseReport(), locale), [[1234, 1.234], [2000, 2.5]])
    with pytest.warns(LprmWarning, match='"0.1", which do not fit --decimal'):
        fit_table("t", pd.DataFrame({"share": TRAINING["share"]}), TARGET, locale)


def test_columns_that_0_3_0_stored_are_parsed_as_they_were():
    """It left "None" out of the labels, dropped leading zeros, kept "k" as a unit, and put the year 66 in 2066."""
    born = np.linspace(day("2066-01-01"), day("2068-01-01"), 17).tolist()
    columns = [
        Column(name="garage", kind="category", categories=["attached", "detached"]),
        Column(name="zip", kind="category", categories=["1234", "90210"]),
        Column(name="pay", kind="number", unit="k", quantiles={"value": list(range(5, 22))}),
        Column(name="born", kind="date", day_first=True, quantiles={"value": born}),
    ]
    table = Table(name="t", family="t", columns=columns, target=TARGET, inputs=[])
    cells = cells_of(
        table, garage=["None", "Detached"], zip=["01234", 90210], pay=["8k", "9"], born=["14/03/68", "14/03/69"]
    )
    np.testing.assert_array_equal(cells, [[NAN, 0, 8, day("2068-03-14")], [1, 1, 9, day("1969-03-14")]])


def test_serial_numbers_are_dates_only_under_the_name_of_a_date():
    frame = pd.DataFrame(dict.fromkeys(["Day", "sale_date", "visits per day"], 45_000 + 7 * np.arange(12)))
    with pytest.warns(LprmWarning, match='"visits per day".*--kind'):
        assert [column.kind for column in fit_table("t", frame, TARGET).columns] == ["date", "date", "number"]
