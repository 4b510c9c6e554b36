"""Tables whose columns are typed and already in memory: pandas, polars and Arrow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from securefedyj.infra.data.tables.cells import Cells
from securefedyj.infra.data.tables.chunks import chunk_rows
from securefedyj.infra.data.tables.header import Header
from securefedyj.infra.data.tables.typed import is_number
from securefedyj_core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

PLAIN_TYPES = {
    np.dtype(name): pa.from_numpy_dtype(np.dtype(name))
    for name in ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float64"]
}


@dataclass(frozen=True, repr=False)
class ArrowFrame:
    data: pa.Table
    point_is_usual = True

    @cached_property
    def header(self) -> Header:
        return Header(self.data.column_names, 0, is_present=True)

    @property
    def types(self) -> list[pa.DataType]:
        return list(self.data.schema.types)

    @property
    def rows(self) -> int:
        return int(self.data.num_rows)

    def batches(self, columns: Sequence[int]) -> Iterator[tuple[list[pa.Array], int]]:
        chosen = self.data.select(list(columns))
        for batch in chosen.to_batches(chunk_rows(len(columns))):
            if batch.num_rows:
                yield batch.columns, batch.num_rows

    def cells(self, columns: Sequence[int]) -> Iterator[Cells]:
        return (Cells.from_columns(arrays, rows) for arrays, rows in self.batches(columns))


class PandasFrame:
    """Columns of plain NumPy numbers stay in the frame, and are read many at a time. The others become Arrow's."""

    point_is_usual = True

    def __init__(self, frame: "pd.DataFrame") -> None:
        self._frame = frame
        self.rows = len(frame)
        self.header = Header([str(label) for label in frame.columns.tolist()], 0, is_present=True)
        self.types: list[pa.DataType] = []
        self.converted: dict[int, pa.Array] = {}
        for position, dtype in enumerate(frame.dtypes.tolist()):
            if dtype == np.float32:
                self.types.append(pa.float32())
            elif isinstance(dtype, np.dtype) and dtype in PLAIN_TYPES:
                self.types.append(PLAIN_TYPES[dtype])
            else:
                self.converted[position] = _as_arrow(frame.iloc[:, position])
                self.types.append(self.converted[position].type)

    def batches(self, columns: Sequence[int]) -> Iterator[tuple[list[pa.Array], int]]:
        step = chunk_rows(len(columns))
        for start in range(0, self.rows, step):
            stop = min(start + step, self.rows)
            yield [self.column(position, start, stop) for position in columns], stop - start

    def cells(self, columns: Sequence[int]) -> Iterator[Cells]:
        return (Cells.from_columns(arrays, rows) for arrays, rows in self.batches(columns))

    def column(self, position: int, start: int, stop: int) -> pa.Array:
        if position in self.converted:
            return self.converted[position].slice(start, stop - start)
        return pa.array(self._frame.iloc[start:stop, position].to_numpy(), from_pandas=True)

    def plain_numbers(self, columns: Sequence[int], start: int, stop: int, dtype: type) -> np.ndarray:
        """A copy of some plain columns, one row per column."""
        chosen = self._frame if stop - start == self.rows else self._frame.iloc[start:stop]
        if list(columns) != list(range(len(self.types))):
            chosen = chosen.take(columns, axis=1)
        return np.array(chosen.to_numpy(dtype).T, order="C")


def frame_file(frame: object) -> PandasFrame | ArrowFrame:
    import pandas as pd

    if isinstance(frame, pd.DataFrame):
        return PandasFrame(frame)
    try:
        data = pa.RecordBatchReader.from_stream(frame).read_all()
    except (TypeError, pa.ArrowInvalid):  # The second is for a stream of one column, such as a Series.
        raise InputError(
            f"Expected a pandas DataFrame, a polars DataFrame or an Arrow table, not {type(frame).__name__}. "
            "Wrap it in pandas.DataFrame()."
        ) from None
    if any(_needs_plainer_type(column) for column in data.columns):
        data = pa.table([_plainer(column) for column in data.columns], data.column_names)
    return ArrowFrame(data)


def _needs_plainer_type(column: pa.ChunkedArray) -> bool:
    is_empty = column.null_count == len(column)
    return is_empty or pa.types.is_dictionary(column.type)


def _plainer(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A column with no value has no type, as in a text file. Arrow cannot decode polars' categories as they come."""
    if column.null_count == len(column) and not is_number(column.type):
        return pa.nulls(len(column))
    if pa.types.is_dictionary(column.type) and column.type.value_type == pa.string_view():
        return column.cast(pa.dictionary(column.type.index_type, pa.string()))
    return column


def _as_arrow(column: "pd.Series") -> pa.Array:
    if column.dtype == object:
        return _plainer(_objects_as_arrow(column))
    try:
        array = pa.array(column.array, from_pandas=True)
    except (pa.ArrowException, TypeError):  # Sparse, complex and long floats, and categories of several types.
        array = _objects_as_arrow(column.astype(object))
    return _plainer(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)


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
