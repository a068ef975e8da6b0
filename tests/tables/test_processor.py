from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch

from lprm import LprmError, LprmWarning, NiaqueProcessor
from lprm.tables import arrays
from lprm.tables.cells import dates, numbers, raw
from lprm.tables.cells.matrix import cells_to_frame, parse_cells
from lprm.tables.cells.report import ParseReport
from lprm.tables.dataset import TableOptions, prepare
from lprm.tables.statistics import fit_table
from lprm.tables.targets import fit_target
from tests.helpers import houses

TARGET = fit_target("y", np.array([0.0, 2.0, 4.0]))
FRAME = pd.DataFrame({"x": np.arange(17.0)[::-1], "c": ["a", "b"] * 8 + ["a"]})


def test_tokens_follow_their_formulas():
    rows = pd.DataFrame({"x": [12.0, None, 1e300], "c": ["B ", "a", "unseen"], "y": [2, None, 4]})
    inputs = NiaqueProcessor([fit_table("t", FRAME, TARGET)])(rows)
    assert inputs["row_ids"].tolist() == [0, 0, 1, 2]
    assert inputs["category_ids"].tolist() == [1, -1, 0, -1]
    z = (12 - 8) / (12 - 4)
    assert inputs["values"].tolist() == pytest.approx([0, z / np.sqrt(1 + (z / 3) ** 2), 0, 3])
    assert inputs["ranks"][[1, 3]].tolist() == [0.75, 1]
    np.testing.assert_allclose(inputs["labels"], [0, np.nan, 2 / np.std([0, 2, 4])], rtol=1e-6)


def test_the_papers_coding():
    processor = NiaqueProcessor([fit_table("t", FRAME[["x"]], TARGET)], "paper", "range")
    inputs = processor(pd.DataFrame({"x": [-5.0, 100.0], "y": [0, 4]}))
    assert inputs["values"].tolist() == pytest.approx([-np.log(6), np.log(101)])
    assert inputs["labels"].tolist() == [0, 10]
    assert processor.restore(inputs["labels"]).tolist() == [0, 4]


def test_statistics_come_from_training_rows_only():
    frame = houses(90).assign(split=["train", "validation", "test"] * 30)
    wild = frame.copy()
    wild.loc[wild.split != "train", ["Living area", "price", "City"]] = [1e9, 1e12, "Oslo"]
    tables = [
        prepare(f.drop(columns="price"), f.price, np.ones(90), None, TableOptions("t")).table for f in (frame, wild)
    ]
    assert tables[0] == tables[1]
    assert "split" not in [column.name for column in tables[0].columns]


def test_a_fit_parses_each_column_once(monkeypatch):
    passes, split_numbers, factorize = Counter(), numbers._split_texts, raw._factorize

    def count(module, name):
        function = getattr(module, name)

        def counted(column, *arguments):
            passes[column.name, function] += 1
            return function(column, *arguments)

        monkeypatch.setattr(module, name, counted)

    steps = {
        raw: ["_factorize"],
        numbers: ["_plain", "_split_texts", "_values"],
        dates: ["_split_texts"],
    }
    for module, names in steps.items():
        for name in names:
            count(module, name)
    frame = houses(60).astype(str).assign(split=["train", "train", "validation"] * 20)
    frame["Living area"] += " m2"
    data = prepare(frame.drop(columns="price"), frame.price, np.ones(60), None, TableOptions("t"))
    assert {column.kind for column in data.table.columns} == {"number", "boolean", "date", "category"}
    assert passes["Living area", split_numbers] == passes["City", factorize] == 1
    # The sample that shows the table's decimal mark is a column without a name.
    assert max(count for (name, _), count in passes.items() if name != "None") == 1


def test_masked_cells_are_missing():
    values = np.ma.masked_array([[1, 2], [3, -999]], [[False, False], [False, True]])
    np.testing.assert_array_equal(arrays.features_of(values), [[1, 2], [3, np.nan]])
    np.testing.assert_array_equal(arrays.target_of(values[:, 1], 2), [2, np.nan])
    assert arrays.weights_of(values[:, 1], 2).tolist() == [2, 0]
    assert arrays.features_of(values.astype(str)).x1.isna().tolist() == [False, True]


def test_a_target_too_small_to_square_is_refused():
    with pytest.raises(LprmError, match=r"1e-150\. Rescale it"):
        prepare(FRAME, pd.Series(np.arange(17) * 1e-170, name="y"), np.ones(17), None, TableOptions("t"))
    assert fit_target("y", np.append(np.arange(300) * 1e-170, 1)).scale == 1e-150


def test_a_saved_processor_makes_the_same_tokens(tmp_path):
    frame = houses(50)
    processor = NiaqueProcessor([fit_table("t", frame, TARGET)])
    processor.save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "niaque", "format_version": 1}')
    (tmp_path / "model.safetensors").touch()
    torch.testing.assert_close(NiaqueProcessor.from_pretrained(tmp_path)(frame), processor(frame), rtol=0, atol=0)


def test_cells_go_back_to_a_frame_without_loss():
    frame = houses(50).astype({"garden": "boolean"}).mask(np.random.default_rng(0).random((50, 6)) < 0.2)
    table = fit_table("t", frame, TARGET)
    cells = parse_cells(frame, table, ParseReport())
    np.testing.assert_array_equal(parse_cells(cells_to_frame(cells, table), table, ParseReport()), cells)


def test_columns_never_choose_the_table():
    tables = [fit_table(name, frame, TARGET) for name, frame in (("a", FRAME), ("b", FRAME), ("houses", houses(30)))]
    processor = NiaqueProcessor(tables)
    with pytest.raises(LprmError, match=r'Say which table.*like those of "houses"\.'):
        processor(houses(2))
    with pytest.raises(LprmError, match=r'Say which table.*"a", "b"\.'):
        processor(FRAME)
    with pytest.raises(LprmError, match='Did you mean "houses"'):
        processor(FRAME, table="house")


def test_names_that_differ_only_in_case_stay_apart():
    processor = NiaqueProcessor([fit_table("t", pd.DataFrame({"T": [0.0, 1.0], "t": [5.0, 9.0]}), TARGET)])
    inputs = processor(pd.DataFrame({"t": [9.0], "T": [0.0]}))
    assert inputs["variable_ids"].tolist() == [0, 1] and inputs["ranks"].tolist() == [0, 1]


def test_prediction_keeps_to_the_unit_of_training():
    table = fit_table("t", pd.DataFrame({"way": ["5 km", "9 km"], "share": [0.1, 0.9]}), TARGET)
    rows, report = pd.DataFrame({"way": ["7 km", "7 mi", "7"], "share": ["50%"] * 3}), ParseReport()
    np.testing.assert_array_equal(parse_cells(rows, table, report), [[0.5, 7], [0.5, np.nan], [0.5, 7]])
    with pytest.warns(LprmWarning, match='"way".*"7 mi"'):
        report.warn()
