import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lprm import LprmError, LprmWarning
from lprm.tables.cells.dates import PARTS, parse_dates
from lprm.tables.cells.kinds import infer_kind
from lprm.tables.cells.numbers import decimal_mark, parse_numbers
from lprm.tables.cells.raw import RawColumn
from lprm.tables.schema import MAX_CATEGORIES, MAX_COLUMNS
from lprm.tables.statistics import fit_columns

NAN = np.nan


def raw(cells):
    return RawColumn(pd.Series(cells, name="c"))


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
        (["12 Lakh", "9 Lakh", "1.2 Cr"], [12, 9, NAN]),
        (["900", "800", "1.5k"], [900, 800, NAN]),
        (["1.5E+03", "−2", "１２", ".5"], [1500, -2, 12, 0.5]),
        (["n/a", "", "NULL", "#DIV/0!", "-", "inf", "2.110.963,5.1"], [NAN] * 7),
    ],
)
def test_numbers(cells, expected):
    np.testing.assert_array_equal(parse_numbers(raw(cells)).values, expected)


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8), st.sampled_from([",.", ".,", " ,", "'."]))
def test_every_convention_gives_the_same_number(cents, marks):
    cells = [f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks)) for cent in cents]
    np.testing.assert_array_equal(parse_numbers(raw(cells)).values, np.array(cents) / 100)


def test_other_columns_settle_an_ambiguous_one():
    assert decimal_mark(pd.DataFrame({"a": ["1.234"], "b": ["2,5"], "day": ["01.02.2024"]})) == ","
    assert decimal_mark(pd.DataFrame({"a": ["1.234"]})) is None


@pytest.mark.parametrize(
    "cell",
    ["2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31 Jan 2024", "January 31, 2024", "45322"],
)
def test_dates(cell):
    assert parse_dates(raw([cell])).values[0] == pd.Timestamp("2024-01-31").timestamp()


def test_times_and_parts():
    seconds = parse_dates(raw(["2024-01-31T13:30:00Z", "31/01/2024 1:30 PM", "2024-01-31 15:30+02:00"])).values
    assert PARTS["time of day"](seconds).tolist() == [13.5 * 3600] * 3
    assert PARTS["weekday"](seconds).tolist() == [2] * 3
    assert PARTS["day of year"](seconds) == pytest.approx(30.5, abs=1)


def test_unclear_dates_are_never_guessed():
    with pytest.raises(LprmError, match="--day-first"):
        parse_dates(raw(["01/02/2024", "01/03/2024"]))
    with pytest.raises(LprmError, match="mixes"):
        parse_dates(raw(["13/02/2024", "02/13/2024"]))
    assert parse_dates(raw(["01/02/2024"]), True).values[0] == pd.Timestamp("2024-02-01").timestamp()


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
    ],
)
def test_kinds(cells, kind):
    assert infer_kind(raw(cells * 10), ".") == kind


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


def test_limits():
    with pytest.raises(LprmError, match="limit is 2,000"):
        columns_of(pd.DataFrame(np.zeros((2, MAX_COLUMNS + 1))))
    with pytest.raises(LprmError, match="limit is 50,000"):
        columns_of(pd.DataFrame({"c": [f"label {i}" for i in range(MAX_CATEGORIES + 1)] * 2}))
