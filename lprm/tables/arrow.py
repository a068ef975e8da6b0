"""Arrow and polars tables as pandas frames, with every integer exact."""

from typing import Any

import pandas as pd
import pyarrow as pa

# By default one null turns a column of integers into floats, which cannot tell 2**60 from 2**60 + 1.
_NULLABLE = {
    pa.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name)
    for bits in (8, 16, 32, 64)
    for name in (f"Int{bits}", f"UInt{bits}")
}


def to_pandas(data: Any, **options: Any) -> pd.DataFrame:
    """`data` is anything with Arrow's stream interface. The `options` are those of Arrow's `to_pandas`.

    Integers get a nullable dtype even if none is null, so that all chunks of a table agree and concatenate exactly.
    """
    if type(data).__module__.startswith("polars."):
        # Arrow has no 128-bit integers. As text, they are parsed like a column of a CSV file.
        widest = [name for name, dtype in data.schema.items() if str(dtype) in ("Int128", "UInt128")]
        data = data.cast(dict.fromkeys(widest, str))
    else:
        data = _without_null_labels(pa.table(data))
    frame = data.to_pandas(types_mapper=_NULLABLE.get, **options)
    for place, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype.kind in "iu":
            labels = pd.array(dtype.categories.to_numpy())
            frame.isetitem(place, frame.iloc[:, place].cat.rename_categories(labels))
    return frame


def _without_null_labels(table: pa.Table) -> pa.Table:
    """Arrow may keep a null in a column's dictionary, and pandas refuses it as a category."""
    for place, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if pa.types.is_dictionary(column.type) and any(chunk.dictionary.null_count for chunk in column.chunks):
            table = table.set_column(place, name, column.cast(column.type.value_type).dictionary_encode())
    return table
