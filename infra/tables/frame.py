"""Tables whose columns have types, and those of them that are in memory: pandas, polars and Arrow."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securefedyj.infra.tables.chunks import Cells, as_text, chunk_rows, is_whole
from securefedyj.infra.tables.header import Header
from securefedyj.infra.tables.notation import Notation
from securefedyj_core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

STRING_TYPES = {pa.string(), pa.large_string(), pa.string_view()}

PLAIN_TYPES = {
    np.dtype(name): pa.from_numpy_dtype(np.dtype(name))
    for name in ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64"]
}


def value_type(stored: pa.DataType) -> pa.DataType:
    return stored.value_type if pa.types.is_dictionary(stored) else stored


def is_number(stored: pa.DataType) -> bool:
    checks = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_null
    return any(check(value_type(stored)) for check in checks)


def is_string(stored: pa.DataType) -> bool:
    return value_type(stored) in STRING_TYPES


def common_type(column: str, stored: Sequence[pa.DataType]) -> pa.DataType:
    """The type that holds a column's values from all files."""
    if all(each is stored[0] or each == stored[0] for each in stored):
        return stored[0]
    distinct = list(dict.fromkeys(stored))
    try:
        schemas = [pa.schema([(column, value_type(each))]) for each in distinct]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException as error:
        if all(map(is_number, distinct)):
            return pa.float64()
        if all(is_number(each) or is_string(each) for each in distinct):
            return pa.string()
        message = f'Column "{column}" has types that do not go together in the dataset\'s files. Export them alike.'
        raise InputError(message, str(error)) from None


def as_floats(columns: list[pa.Array], names: Sequence[str], notation: Notation) -> np.ndarray:
    """Columns of one type as floats, one row per column."""
    stored, rows = value_type(columns[0].type), len(columns[0])
    if is_string(stored):
        return notation.floats(Cells.from_columns(columns, rows), names)
    if columns[0].type != stored:
        columns = [column.cast(stored) for column in columns]
    # Narrow floats stay narrow until the markers are matched: -99.9 is another number in float32.
    flat = as_type(pa.concat_arrays(columns), stored if pa.types.is_floating(stored) else pa.float64())
    values = flat.to_numpy(zero_copy_only=False, writable=True)
    return notation.without_markers(values.reshape(len(columns), rows), names)


def as_type(column: pa.Array, target: pa.DataType) -> pa.Array:
    if column.type == target:
        return column
    if target == pa.string():
        return as_text(column)
    if pa.types.is_decimal(column.type) and pa.types.is_floating(target):
        column = as_text(column)  # Arrow's direct cast is not correctly rounded.
    return column.cast(target, safe=not pa.types.is_floating(target))


def as_cell_text(column: pa.Array, name: str, notation: Notation) -> pa.Array:
    """What `Notation.text` gives for the same column in a text file. A whole float is written as an integer."""
    text = as_text(column)
    if is_string(column.type):
        return notation.text(text, name)
    if pa.types.is_floating(value_type(column.type)):
        values = as_floats([column], [name], notation)[0].astype(np.float64)
        whole = is_whole(values)
        text = pc.if_else(whole, as_text(pa.array(np.where(whole, values, 0).astype(np.int64))), text)
        text = pc.if_else(np.isnan(values), None, text)
    if notation.markers.of(name):
        text = Notation(notation.options, notation.markers).text(text, name)
    return text


class TypedFile(ABC):
    """A Parquet file or a frame."""

    header: Header
    types: list[pa.DataType]
    rows: int
    point_is_usual = True

    @abstractmethod
    def batches(self, columns: Sequence[int], width: int = 0) -> Iterator[tuple[list[pa.Array], int]]:
        """Runs of rows: the columns at these positions, and their length. `width` counts the columns read beside."""

    def cells(self, columns: Sequence[int]) -> Iterator[Cells]:
        return (Cells.from_columns(arrays, rows) for arrays, rows in self.batches(columns))


class Frame(TypedFile):
    """pandas' columns of plain NumPy numbers stay in the frame, and are read many at a time. The others are Arrow's."""

    def __init__(self, frame: Any) -> None:
        import pandas as pd

        self.converted: dict[int, pa.Array | pa.ChunkedArray] = {}
        if isinstance(frame, pd.DataFrame):
            labels = frame.columns.tolist()
            self.types = [PLAIN_TYPES.get(each) if isinstance(each, np.dtype) else None for each in frame.dtypes]
            for position, plain_type in enumerate(self.types):
                if plain_type is None:
                    self.converted[position] = _plainer(_as_arrow(frame.iloc[:, position]))
                    self.types[position] = self.converted[position].type
        else:
            frame = _arrow_table(frame)
            labels = frame.column_names
            self.converted = dict(enumerate(map(_plainer, frame.columns)))
            self.types = [column.type for column in self.converted.values()]
        self._frame = frame
        self.rows = len(frame)
        self.header = Header(list(map(str, labels)))

    def batches(self, columns: Sequence[int], width: int = 0) -> Iterator[tuple[list[pa.Array], int]]:
        step = chunk_rows(len(columns) + width)
        for start in range(0, self.rows, step):
            stop = min(start + step, self.rows)
            yield [self._column(position, start, stop) for position in columns], stop - start

    def _column(self, position: int, start: int, stop: int) -> pa.Array:
        if position not in self.converted:
            return pa.array(self._frame.iloc[start:stop, position].to_numpy(), from_pandas=True)
        column = self.converted[position].slice(start, stop - start)
        return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column

    def plain_numbers(self, columns: Sequence[int], start: int, stop: int) -> np.ndarray:
        """A copy of some plain columns of one type, one row per column."""
        chosen = self._frame if stop - start == self.rows else self._frame.iloc[start:stop]
        if list(columns) != list(range(len(self.types))):
            chosen = chosen.take(columns, axis=1)
        dtype = np.float32 if self.types[columns[0]] == pa.float32() else np.float64
        return np.array(chosen.to_numpy(dtype).T, order="C")


def _arrow_table(frame: object) -> pa.Table:
    try:
        return pa.RecordBatchReader.from_stream(frame).read_all()
    except (TypeError, pa.ArrowInvalid):  # The second is for a stream of one column, such as a Series.
        raise InputError(
            f"Expected a pandas DataFrame, a polars DataFrame or an Arrow table, not {type(frame).__name__}. "
            "Wrap it in pandas.DataFrame()."
        ) from None


def _plainer(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A column with no value has no type, as in a text file. Arrow cannot decode polars' categories as they come."""
    if column.null_count == len(column) and not is_number(column.type):
        return pa.nulls(len(column))
    if pa.types.is_dictionary(column.type) and column.type.value_type == pa.string_view():
        return column.cast(pa.dictionary(column.type.index_type, pa.string()))
    return column


def _as_arrow(column: "pd.Series") -> pa.Array | pa.ChunkedArray:
    if column.dtype == object:
        return _objects_as_arrow(column)
    try:
        return pa.array(column.array, from_pandas=True)
    except (pa.ArrowException, TypeError):  # Sparse, complex and long floats, and categories of several types.
        return _objects_as_arrow(column.astype(object))


def _objects_as_arrow(column: "pd.Series") -> pa.Array:
    """Python objects in their common type, or else as the text that a file would hold."""
    cells = column.to_numpy(object, na_value=None).tolist()
    types = {type(cell) for cell in cells} - {type(None)}
    if len(types) == 1:
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
            pass
    if types != {int} and all(_is_number_type(each) for each in types):
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
    return pa.array([None if cell is None else _as_cell(cell).encode(errors="replace") for cell in cells], pa.string())


def _as_cell(value: object) -> str:
    """A number gets no decimal mark, since the strings beside it may use the comma: 1.234 becomes 1234e-3."""
    if not isinstance(value, float | Decimal | np.floating) or not math.isfinite(value):
        return str(value)
    whole, _, fraction = format(Decimal(str(value)), "f").partition(".")
    fraction = fraction.rstrip("0")
    return f"{int(whole + fraction)}e-{len(fraction)}" if fraction else whole


def _is_number_type(cell_type: type) -> bool:
    return issubclass(cell_type, int | float | Decimal | np.integer | np.floating) and cell_type is not bool
