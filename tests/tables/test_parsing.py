import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lprm import LprmError, LprmWarning
from lprm.tables.cells.dates import PARTS, DateFormat, infer_date_format, parse_dates
from lprm.tables.cells.locale import Locale, fit_mark, fit_order, infer_locale
from lprm.tables.cells.numbers import infer_number_format, parse_numbers
from lprm.tables.cells.raw import RawColumn
from lprm.tables.schema import MAX_CATEGORIES, MAX_COLUMNS
from lprm.tables.statistics import fit_columns

NAN = np.nan


def numbers_of(cells):
    raw = RawColumn(pd.Series(cells, name="c"))
    return parse_numbers(raw, infer_number_format(raw, fit_mark(raw, Locale()))).values


def dates_of(cells, day_first=None):
    raw = RawColumn(pd.Series(cells, name="c"))
    return parse_dates(raw, infer_date_format(raw, fit_order(raw, Locale(day_first=day_first)))).values


def seconds(*moments):
    return [pd.Timestamp(moment).timestamp() if moment else NAN for moment in moments]


def columns_of(frame, kinds=None):
    return [column for column, _ in fit_columns(frame, kinds)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "12", " 3.5 "], [1234.5, 12, 3.5]),
        (["1.234,5", "1.234", "0,5"], [1234.5, 1234, 0.5]),
        (["1\u00a0234,5", "1 000"], [1234.5, 1000]),
        (["1'234.50", "12,34,567"], [1234.5, 1234567]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["$1,200", "-$5", "($7.50)", "$-2"], [1200, -5, -7.5, -2]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["40%", "2.5 %"], [40, 2.5]),
        (["998 CC", "1200cc", "null cc"], [998, 1200, NAN]),
        (["87 bhp @ 6000 rpm", "90@5500"], [87, 90]),
        (["85 m²", "7.5 m2"], [85, 7.5]),
        (["12 Lakh", "9 Lakh", "1.2 Cr"], [12, 9, 120]),
        (["900", "800", "1.5k"], [900, 800, 1500]),
        (["8k", "12 k", "1.1K", "1.2M"], [8000, 12_000, 1100, 1_200_000]),
        (["$8k", "$900", "$1.2m", "€5k"], [8000, 900, 1_200_000, NAN]),
        (["1.2 million", "950000"], [1_200_000, 950_000]),
        (["900k", "1.2m"], [900_000, NAN]),
        (["1.8m", "1.6 m"], [1.8, 1.6]),
        (["300 K", "280 K"], [300, 280]),
        (["306,158", "450,00", "122,678"], [306_158, NAN, 122_678]),
        (["1,5", 1.234, "2,5"], [1.5, 1.234, 2.5]),
        (["None", "7"], [NAN, 7]),
        (["1.5E+03", "−2", "１２", ".5"], [1500, -2, 12, 0.5]),
        (["n/a", "", "NULL", "#DIV/0!", "-", "inf", "2.110.963,5.1"], [NAN] * 7),
    ],
)
def test_numbers(cells, expected):
    np.testing.assert_array_equal(numbers_of(cells), expected)


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8), st.sampled_from([",.", ".,", " ,", "'."]))
def test_every_convention_gives_the_same_number(cents, marks):
    cells = [f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks)) for cent in cents]
    np.testing.assert_array_equal(numbers_of(cells), np.array(cents) / 100)


def test_other_columns_settle_an_ambiguous_one_but_a_stray_cell_does_not():
    frame = pd.DataFrame({"a": ["1.234"] * 3, "b": ["2,5", "3,5", "0,1"], "day": ["01.02.2024"] * 3})
    assert infer_locale(frame).shown_decimal == ","
    assert infer_locale(frame.assign(b=["2,5", "3", "4"])).shown_decimal is None


def test_a_mark_that_few_cells_prove_is_named():
    with pytest.warns(LprmWarning, match=r'"1,25".*"1,234".*--decimal'):
        (column,) = columns_of(pd.DataFrame({"c": (["1,234"] * 8 + ["1,25", "0,5"]) * 2}))
    assert column.decimal == "," and column.quantiles["value"][-1] == pytest.approx(1.25, abs=0.01)


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "45322"),
        *("31 Jan 2024", "January 31, 2024", "31-Jan-24", "Wed, 31st January 2024", "Jan. 31, 2024 00:00"),
    ],
)
def test_dates(cell):
    assert dates_of([cell]).tolist() == seconds("2024-01-31")


def test_months_are_dates():
    cells = ["Jan-24", "Sept-23", "Jan 2024", "Jan '24", "2024-01", "01/2024", "Marketing-24", "31/02/2024"]
    expected = seconds("2024-01", "2023-09", "2024-01", "2024-01", "2024-01", "2024-01", None, None)
    np.testing.assert_array_equal(dates_of(cells), expected)


@pytest.mark.parametrize(
    ("years", "expected"),
    [
        ("66 68", [1966, 1968]),
        ("35 55 68 85 05", [1935, 1955, 1968, 1985, 2005]),
        ("98 24", [1998, 2024]),
        ("24 40", [2024, 2040]),
    ],
)
def test_two_digit_years_stay_together(years, expected):
    assert dates_of([f"14/03/{year}" for year in years.split()]).tolist() == seconds(*(f"{y}-03-14" for y in expected))


@given(
    st.datetimes(pd.Timestamp("1900"), pd.Timestamp("2100")),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S", "%d %B %Y %I:%M:%S %p"]),
)
def test_dates_agree_with_pandas(moment, spelling):
    assert dates_of([moment.strftime(spelling)]).tolist() == seconds(moment.replace(microsecond=0))


def test_times_and_parts():
    clocks = ["13:30:00Z", "1:30 PM", "15:30+02:00", "08:30:00 EST", "9:30 am EDT", "14:30 GMT+0100 (CET)", "13:30 XYZ"]
    values = dates_of([f"2024-01-31 {clock}" for clock in clocks])
    assert PARTS["time of day"](values).tolist() == [3600 * hour for hour in (13.5, 13.5, 15.5, 8.5, 9.5, 14.5, 13.5)]
    in_utc = parse_dates(RawColumn(pd.Series([f"2024-01-31 {clock}" for clock in clocks])), DateFormat(zone="UTC"))
    assert PARTS["time of day"](in_utc.values).tolist() == [13.5 * 3600] * len(clocks)
    assert PARTS["weekday"](values).tolist() == [2] * len(clocks)
    assert PARTS["day of year"](values) == pytest.approx(30.5, abs=1)
    assert dates_of(["1970-01-01 00:00:01.25"]).tolist() == [1.25]


def test_unclear_dates_are_never_guessed():
    with pytest.raises(LprmError, match="--day-first"):
        dates_of(["01/02/2024", "01/03/2024"])
    with pytest.raises(LprmError, match="mixes"):
        dates_of(["13/02/2024", "02/13/2024"])
    assert dates_of(["01/02/2024"], day_first=True).tolist() == seconds("2024-02-01")


def test_one_date_in_the_other_order_is_a_bad_cell():
    values = dates_of([f"{day}/02/2024" for day in range(10, 20)] + ["02/25/2024"])
    np.testing.assert_array_equal(values, seconds(*(f"2024-02-{day}" for day in range(10, 20)), None))


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["Yes", "no"], "boolean"),
        (["M", "F"], "category"),
        (["1", "2", "3", "4+"], "category"),
        (["1 out of 2", "3 out of 4"], "category"),
        (["1.2.10", "1.3.11"], "category"),
        (["3 kg", "4 kg", ""], "number"),
        (["2020-01-01", "2020-03-01"], "date"),
        (["Jan-24", "Feb-24"], "date"),
        (["2020-01-01 10:00:00 EST", "2020-07-01 10:00:00 EDT"], "date"),
        (["01234", "90210", "10001"], "category"),
        (["0", "10", "0.5"], "number"),
        ([f"{row}{letter}" for row in range(1, 31) for letter in "AB"], "category"),
        ([f"{amperes}A" for amperes in range(1, 31)], "number"),
        (["Yes", "None", ""], "category"),
        (["1", "2", "None"], "number"),
    ],
)
def test_kinds(cells, kind):
    assert [column.kind for column in columns_of(pd.DataFrame({"c": cells * 10}))] == [kind]


@pytest.mark.parametrize(
    ("name", "cells", "word"),
    [
        ("customer_id", range(50), "identifier"),
        ("code", [f"A-{i}x{i}" for i in range(50)], "identifier"),
        ("review", [f"it was a fine day {i}" for i in range(50)], "free text"),
    ],
)
def test_useless_columns_are_left_out_aloud(name, cells, word):
    with pytest.warns(LprmWarning, match=word):
        assert columns_of(pd.DataFrame({name: cells})) == []


def test_the_user_can_set_a_kind():
    frame = pd.DataFrame({"zip": [1000, 2000] * 5, "id": range(10), "x": range(10)})
    columns = columns_of(frame, {"ZIP": "category", "id": "number", "x": "drop"})
    assert [(column.name, column.kind) for column in columns] == [("id", "number"), ("zip", "category")]
    with pytest.raises(LprmError, match='Did you mean "category"'):
        columns_of(frame, {"zip": "categorical"})


def test_labels_keep_their_words_and_gaps_are_counted():
    (column,) = columns_of(pd.DataFrame({"c": ["No", "Av", "007", "7.0", None] * 2}))
    assert column.categories == ["7", "av", "no"] and column.missing == pytest.approx(0.2)


def test_none_is_a_label_and_an_empty_cell_is_not():
    (column,) = columns_of(pd.DataFrame({"garage": ["Attached", "None", "", None] * 3}))
    assert column.categories == ["attached", "none"] and column.missing == 0.5


@pytest.mark.slow
def test_limits():
    with pytest.raises(LprmError, match="limit is 2,000"):
        columns_of(pd.DataFrame(np.zeros((2, MAX_COLUMNS + 1))))
    with pytest.raises(LprmError, match="limit is 50,000"):
        columns_of(pd.DataFrame({"c": [f"label {i}" for i in range(MAX_CATEGORIES + 1)] * 5}))
