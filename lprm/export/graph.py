"""Writing an ONNX graph with NumPy's own functions.

A `Value` stands for a tensor of the graph. NumPy hands each of its functions that meets one to this module, which adds
the nodes. So the answer steps, and all other arithmetic that the predictor does in NumPy, are exported by calling them,
and whatever involves only constants is computed at once. A function that is not listed here raises a TypeError.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import onnx
from onnx import helper, numpy_helper
from scipy.special import ndtr

from lprm.distributions import arrays
from lprm.distributions.arrays import Array
from lprm.export import special

Shape = Sequence[int | str | None]  # the length of each axis, its name, or None if it is not known
_END = 2**62  # of a slice that has none


class Graph:
    """Nodes and their constants. The names of all tensors begin with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self._prefix, self._numbers = prefix, itertools.count()
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[Any, ...], onnx.TensorProto] = {}
        self._inputs: list[onnx.ValueInfoProto] = []

    def new_name(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"

    def input(self, name: str, dtype: Any, shape: Shape) -> "Value":
        self._inputs.append(_describe(name, dtype, shape))
        return Value(self, name, dtype)

    def add(self, op: str, inputs: Sequence[Array], dtypes: Sequence[Any], **attributes: Any) -> list["Value"]:
        """Add a node with one output of each of the `dtypes`. An `op` of another domain is written "domain.Op"."""
        domain, _, op = op.rpartition(".")
        names = [self.new_name() for _ in dtypes]
        # ONNX Runtime 1.20 names a fused node after one that it replaces, and refuses two with the same name.
        node = helper.make_node(op, list(map(self._name_of, inputs)), names, name=names[0], domain=domain, **attributes)
        self._nodes.append(node)
        return [Value(self, name, dtype) for name, dtype in zip(names, dtypes, strict=True)]

    def finish(self, outputs: dict[str, "Value"], shapes: Sequence[Shape]) -> onnx.GraphProto:
        """The graph of these outputs, without the nodes and constants that they do not need."""
        nodes = self._nodes + [helper.make_node("Identity", [value.name], [name]) for name, value in outputs.items()]
        needed, kept = set(outputs), []
        for node in reversed(nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                kept.append(node)
        pairs = zip(outputs.items(), shapes, strict=True)
        described = [_describe(name, value.dtype, shape) for (name, value), shape in pairs]
        constants = [constant for constant in self._constants.values() if constant.name in needed]
        return helper.make_graph(kept[::-1], self.new_name(), self._inputs, described, constants)

    def _name_of(self, operand: Array) -> str:
        if operand is None:  # an optional input that is left out
            return ""
        if isinstance(operand, Value):
            return operand.name
        array = np.asarray(operand)
        key = (array.dtype, array.shape, tuple(array.flat) if array.dtype == object else array.tobytes())
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, self.new_name())
        return self._constants[key].name


class Value(np.lib.mixins.NDArrayOperatorsMixin):
    """A tensor of a graph. Its shape is not tracked. A constant beside it takes its type, as a Python number would."""

    def __init__(self, graph: Graph, name: str, dtype: Any) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Array, **options: Any) -> Any:
        options.pop("out", None)  # of `x += y`, which then binds x to the result
        if method != "__call__" or options:
            return NotImplemented
        if ufunc in _COMPOSITE:
            return _COMPOSITE[ufunc](*operands)
        if ufunc in _NEUTRAL and np.isscalar(operands[1]) and operands[1] == _NEUTRAL[ufunc] and self.dtype != bool:
            return self
        if ufunc in _TESTS:
            return op(_TESTS[ufunc], *_alike(operands), dtype=bool)
        if ufunc in _LOGIC:
            return op(_LOGIC[ufunc], *(x if isinstance(x, Value) else np.asarray(x, bool) for x in operands))
        return op(_ARITHMETIC[ufunc], *_alike(operands)) if ufunc in _ARITHMETIC else NotImplemented

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: dict[str, Any]) -> Any:
        return _FUNCTIONS[function](*arguments, **options) if function in _FUNCTIONS else NotImplemented

    def __bool__(self) -> bool:
        raise TypeError("A graph cannot branch on its inputs.")

    def __iter__(self) -> NoReturn:
        raise TypeError("A graph cannot loop over its inputs.")

    def __getitem__(self, key: Any) -> Array:
        """Slices, None, integers, and at most one list or array of indices."""
        result, axis = self, 0
        for part in key if isinstance(key, tuple) else (key,):
            if part is None:
                result = op("Unsqueeze", result, [axis])
            elif not isinstance(part, slice):
                result = op("Gather", result, part, axis=axis)
                axis -= isinstance(part, int)
            elif part != slice(None):
                result = op("Slice", result, [part.start or 0], [_END if part.stop is None else part.stop], [axis])
            axis += 1
        return result

    def astype(self, dtype: Any) -> Array:
        if self.dtype == dtype:
            return self
        return op("Cast", self, dtype=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, *shape: int) -> Array:
        return op("Reshape", self, shape)

    def transpose(self, *axes: int) -> Array:
        return op("Transpose", self, perm=axes)

    def clip(self, min: Array = -np.inf, max: Array = np.inf) -> Array:
        """Whether NaN stays NaN depends on the runtime."""
        result: Array = self
        result = result if np.isscalar(min) and min == -np.inf else np.maximum(result, min)
        return result if np.isscalar(max) and max == np.inf else np.minimum(result, max)

    def sum(self, axis: int, keepdims: bool = False) -> Array:
        return op("ReduceSum", self._countable(), [axis], keepdims=keepdims)

    def max(self, axis: int, keepdims: bool = False) -> Array:
        return op("ReduceMax", self, [axis], keepdims=keepdims)

    def cumsum(self, axis: int) -> Array:
        return op("CumSum", self._countable(), axis)

    def size_of(self, axis: int) -> Array:
        """The length of an axis, as a vector of one integer."""
        return op("Shape", self, dtype=np.int64, start=axis, end=axis + 1)

    def _countable(self) -> "Value":
        return self.astype(np.int64) if self.dtype == bool else self


def op(name: str, *inputs: Array, dtype: Any = None, **attributes: Any) -> Array:
    """Add a node with one output. By default it has the type of the first input that is a `Value`."""
    first = next(operand for operand in inputs if isinstance(operand, Value))
    return first.graph.add(name, inputs, [first.dtype if dtype is None else dtype], **attributes)[0]


def look_up(table: np.ndarray, indices: Value) -> Array:
    """`table[indices]`."""
    return op("Gather", table, indices, dtype=table.dtype)


def split(x: Value, n_parts: int) -> list[Array]:
    """A matrix as equally wide ones."""
    return x.graph.add("Split", [x], [x.dtype] * n_parts, axis=1, num_outputs=n_parts) if n_parts > 1 else [x]


def for_each_row(row: Array, rows: Value) -> Array:
    """A constant of shape (1, n), repeated for each of `rows`. A `Value` has its rows already."""
    if isinstance(row, Value):
        return row
    return op("Expand", row, np.concatenate([rows.size_of(0), [1]]), dtype=row.dtype)


def in_chunks(function: Callable[[Array], Array], x: Value, n_columns: int, most_rows: int) -> Array:
    """`function(x)`, which maps the rows of a matrix to the rows of another, for at most `most_rows` at a time.

    That bounds the memory, and keeps the work in the cache. The chunks are equally long, and never empty: a blank row
    fills them up.
    """
    n_rows = x.size_of(0)
    n_chunks = op("Div", n_rows + (most_rows - 1), most_rows).clip(min=1)
    size = op("Div", n_rows + n_chunks - 1, n_chunks).clip(min=1)
    places = np.minimum(op("Range", 0, (n_chunks * size)[0], 1), n_rows)
    blank = np.full((1, n_columns), "" if x.dtype == object else 0, x.dtype)
    rows, places = np.concatenate([x, blank]), op("Reshape", places, np.concatenate([n_chunks, size]))
    # Of a row of strings, ONNX Runtime's Gather copies only the first. So those are taken one by one.
    chunks = (
        rows.reshape(-1)[places[:, :, None] * n_columns + np.arange(n_columns)] if x.dtype == object else rows[places]
    )

    body = Graph(x.graph.new_name() + ".")
    result = function(body.input(body.new_name(), x.dtype, [None, n_columns]))
    # Scan needs the rank of its result, which ONNX Runtime cannot always infer.
    finished = body.finish({body.new_name(): result}, [[None, None]])
    results = op("Scan", chunks, dtype=result.dtype, body=finished, num_scan_inputs=1)
    return op("Slice", op("Flatten", results, axis=2), [0], n_rows)


def _sort(x: Value) -> Array:
    """Along the last axis."""
    return x.graph.add("TopK", [x, op("Shape", x, dtype=np.int64, start=-1)], [x.dtype, np.int64], largest=0)[0]


def _side_by_side(*parts: Array) -> Array:
    rows = next(part for part in parts if isinstance(part, Value))
    return np.concatenate([for_each_row(part, rows) for part in parts], axis=1)


def _interpolate(x: Array, xs: Array, ys: Array) -> Array:
    if not isinstance(x, Value) and not isinstance(xs, Value):
        left, columns = np.searchsorted(xs[0, 1:-1], x[0], "right"), np.arange(x.shape[1])
        beyond = (x[0] - xs[0, left]) / np.diff(xs[0])[left]
        shares = np.zeros((xs.shape[1], x.shape[1]))
        shares[left, columns], shares[left + 1, columns] = 1 - beyond, beyond
        return ys @ shares
    left = (xs[:, None, 1:-1] <= x[:, :, None]).astype(np.int32).sum(axis=2)
    x0, x1, y0, y1 = (
        op("GatherElements", points, indices, axis=1) if isinstance(points, Value) else look_up(points[0], indices)
        for points, indices in itertools.product((xs, ys), (left, left + 1))
    )
    return y0 + (x - x0) / (x1 - x0) * (y1 - y0)


def _describe(name: str, dtype: Any, shape: Shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def _alike(operands: Sequence[Array]) -> list[Array]:
    """The operands in one type: that of the values among them, unless those are all booleans."""
    numeric = [x.dtype for x in operands if isinstance(x, Value) and x.dtype != bool]
    dtype = np.result_type(*numeric) if numeric else np.result_type(np.int64, *map(_dtype_of, operands))
    return [x.astype(dtype) if isinstance(x, Value) else np.asarray(x, dtype) for x in operands]


def _dtype_of(operand: Array) -> np.dtype:
    return operand.dtype if isinstance(operand, Value) else np.asarray(operand).dtype


def _where(condition: Array, then: Array, otherwise: Array) -> Array:
    then, otherwise = _alike([then, otherwise])
    return op("Where", condition, then, otherwise, dtype=then.dtype)


def _interp(x: Array, xs: Sequence[float], ys: Sequence[float]) -> Array:
    """For a vector x."""
    if len(xs) == 1:
        return np.where(np.isnan(x), x, ys[0])
    inside = _interpolate(x[:, None].clip(xs[0], xs[-1]), np.array([xs], float), np.array([ys], float))[:, 0]
    return np.where(np.isnan(x), x, inside)


_ARITHMETIC: dict[np.ufunc, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.power: "Pow",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.sign: "Sign",
    np.floor: "Floor",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
}
_TESTS: dict[np.ufunc, str] = {
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.equal: "Equal",
    np.isnan: "IsNaN",
}
_LOGIC: dict[np.ufunc, str] = {np.bitwise_and: "And", np.bitwise_or: "Or", np.invert: "Not"}
_NEUTRAL: dict[np.ufunc, int] = {np.add: 0, np.subtract: 0, np.multiply: 1, np.divide: 1}
_COMPOSITE: dict[np.ufunc, Callable[..., Array]] = {
    np.remainder: lambda x, modulus: x - np.floor(x / modulus) * modulus,
    ndtr: lambda z: special.tails(z)[0],
    np.hypot: lambda x, y: np.sqrt(x * x + y * y),
    np.fmax: lambda x, constant: np.where(np.isnan(x), constant, np.maximum(x, constant)),
}
_FUNCTIONS: dict[Any, Callable[..., Array]] = {
    np.where: _where,
    np.interp: _interp,
    np.sort: _sort,
    arrays.probit: lambda below, above: special.depth_of(np.minimum(below, above)) * np.sign(below - above),
    arrays.interpolate: _interpolate,
    arrays.take: lambda table, places: look_up(table, places.astype(np.int64)),
    arrays.side_by_side: _side_by_side,
    np.concatenate: lambda parts, axis=0: op("Concat", *_alike(parts), axis=axis),
    np.diff: lambda matrix: matrix[:, 1:] - matrix[:, :-1],
    np.nan_to_num: lambda x, nan=0.0: np.where(np.isnan(x), nan, x),
}
