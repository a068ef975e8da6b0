"""Tables in memory: Arrow, polars, sparse and structured."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from lprm import LprmError, NiaqueRegressor
from lprm.fitting.inputs import FitInputs
from lprm.tables import arrays
from lprm.tables.dataset import TableOptions
from lprm.tables.files import layout
from lprm.tables.files.formats import load_table
from lprm.tables.frames import as_frame

IDS = [2**60 + i % 4 for i in range(23)] + [None]
Y = np.sin(np.arange(24.0))
DENSE = np.where(np.arange(72).reshape(24, 3) % 4, 0, np.cos(np.arange(72.0)).reshape(24, 3))


def arrow(ids):
    return pa.table({"x0": ids})


def in_chunks(ids):
    """As a corpus samples a source: the first chunk has no null, and other labels than the second."""
    return pd.concat([as_frame(arrow(ids(part))) for part in (IDS[:3], IDS[3:])])


def parquet(ids, folder):
    pq.write_table(arrow(ids), folder / "t.parquet")
    return load_table(folder / "t.parquet")[0]


def json_lines(folder):
    (folder / "t.jsonl").write_text("".join(json.dumps({"x0": each}) + "\n" for each in IDS))
    return load_table(folder / "t.jsonl")[0]


WAYS_IN = {
    "arrow": lambda _: arrow(IDS),
    "unsigned": lambda _: arrow(pa.array(IDS, pa.uint64())),
    "batch": lambda _: arrow(IDS).to_batches()[0],
    "stream": lambda _: as_frame(arrow(IDS).to_reader()),
    "dictionary": lambda _: arrow(pa.array(IDS).dictionary_encode()),
    "null in the dictionary": lambda _: arrow(pa.array(IDS).dictionary_encode(null_encoding="encode")),
    "polars": lambda _: pl.DataFrame({"x0": IDS}),
    "polars, 128 bits": lambda _: pl.DataFrame({"x0": IDS}, {"x0": pl.Int128}),
    "chunks": lambda _: in_chunks(pa.array),
    "chunks of dictionaries": lambda _: in_chunks(lambda part: pa.array(part).dictionary_encode()),
    "parquet": lambda folder: parquet(IDS, folder),
    "parquet dictionary": lambda folder: parquet(pa.array(IDS).dictionary_encode(), folder),
    "json lines": json_lines,
    "lists": lambda _: [[each or np.nan] for each in IDS],
    "masked": lambda _: np.ma.masked_equal([[each or 0] for each in IDS], 0),
    "masked field": lambda _: np.ma.array([(each or 0,) for each in IDS], [("x0", "i8")], mask=[not i for i in IDS]),
}


@pytest.mark.filterwarnings("ignore:No column has anything to learn")
@pytest.mark.parametrize("way", WAYS_IN)
def test_large_ids_stay_apart_beside_a_null(way, tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "CHUNK_CELLS", 3)
    inputs = FitInputs.of(WAYS_IN[way](tmp_path), Y)
    data = inputs.parse(TableOptions("t", kinds={"x0": "category"}))
    assert data.table.columns[0].categories == [str(each) for each in IDS[:4]]
    np.testing.assert_array_equal(data.cells[:, 0], [*np.arange(23) % 4, np.nan])
    assert inputs.parse(TableOptions("t", group_column="x0")).groups.tolist() == [*(np.arange(23) % 4 + 1), 0]


@pytest.mark.parametrize("make", [lambda rooms, _: arrow(rooms), lambda rooms, _: pl.DataFrame({"x0": rooms}), parquet])
def test_ordinary_integers_with_a_null_are_numbers(make, tmp_path):
    rooms = [i % 5 for i in range(23)] + [None]
    inputs = FitInputs.of(make(rooms, tmp_path), Y)
    assert pd.api.types.is_integer_dtype(inputs.features.x0)  # objects would be parsed one by one
    data = inputs.parse(TableOptions("t"))
    assert data.table.columns[0].kind == "number"
    np.testing.assert_array_equal(data.cells[:, 0], np.array(rooms, float))


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.dok_array])
def test_a_sparse_matrix_is_its_dense_self(container):
    pd.testing.assert_frame_equal(arrays.features_of(container(DENSE)), arrays.features_of(DENSE))


def test_sparse_columns_are_their_dense_selves():
    dense = pd.DataFrame({"a": DENSE[:, 0], "flag": Y > 0, "gaps": np.where(Y > 0, Y, np.nan), "b": "x"}, [7] * 24)
    frame = dense.astype({"a": pd.SparseDtype(float, 0), "flag": "Sparse[bool]", "gaps": "Sparse[float]"})
    pd.testing.assert_frame_equal(as_frame(frame), dense)
    pd.testing.assert_series_equal(arrays.target_of(frame.a, 24), dense.a)
    assert isinstance(frame.a.dtype, pd.SparseDtype)


def test_too_large_a_sparse_input_is_refused_before_it_is_made_dense():
    with pytest.raises(LprmError, match=r"1,000,000,000,000 cells.*limit is 100,000,000"):
        NiaqueRegressor().fit(sparse.coo_array((10**6, 10**6)), Y)
    column = pd.arrays.SparseArray(np.zeros(10**6), fill_value=0)
    with pytest.raises(LprmError, match="101,000,000 cells"):
        as_frame(pd.DataFrame(dict.fromkeys(range(101), column)))


@pytest.mark.slow
def test_sparse_and_structured_input_fit_and_predict_as_a_plain_array_does():
    expected = NiaqueRegressor(n_members=1, max_steps=3).fit(DENSE, Y).predict(DENSE)
    records = np.rec.fromarrays(DENSE.T[::-1], names="x2,x1,x0")
    for same in (sparse.csr_array(DENSE), pd.DataFrame(DENSE).astype(pd.SparseDtype(float, 0)), records):
        np.testing.assert_array_equal(NiaqueRegressor(n_members=1, max_steps=3).fit(same, Y).predict(same), expected)


def test_a_structured_array_is_read_by_its_field_names():
    records = np.array([(1.5, "Köln".encode(), 3), (2.5, b"Bonn", 4)], [("area", ">f8"), ("city", "S8"), ("n", "i8")])
    expected = pd.DataFrame({"area": [1.5, 2.5], "city": ["Köln", "Bonn"], "n": [3, 4]})
    pd.testing.assert_frame_equal(arrays.features_of(records, ["n", "city", "area"]), expected)
    with pytest.raises(LprmError, match='Field "place" has several values'):
        arrays.features_of(np.zeros(3, [("place", "f8", 2)]))
