"""The bounded pieces in which a table is read and written: text cells, and chunks of numbers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from securefedyj_core.errors import InputError

MOST_COLUMNS = 1_000_000  # The largest methylation arrays have 935,000 probes.
LONGEST_ROW_BYTES = 64 << 20
LONGEST_CELL_CHARACTERS = 16_000_000
# These formats are held in memory.
MOST_STATISTICS_CELLS = 50_000_000
MOST_HELD_BYTES = 1 << 30

CHUNK_CELLS = 2_000_000  # 16 MB as float64
LEAST_CHUNK_ROWS = 200  # Whatever is done once per column and chunk must be spread over enough rows.
MOST_CHUNK_ROWS = 1 << 17  # An id becomes a Python string, and takes twenty times the bytes of a number.
CHUNK_BYTES = 48 << 20  # Bounds a chunk of long texts.

LARGEST_EXACT_INTEGER = 2**53


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(
            f"The table has more than {MOST_COLUMNS:,} columns, which is the limit. "
            "Export fewer, or check that its lines end where its rows do."
        )


@dataclass(frozen=True)
class Chunk:
    numbers: np.ndarray  # float64, one row per column
    others: list[pa.Array]  # The columns that pass through.

    @property
    def rows(self) -> int:
        return int(self.numbers.shape[1])


def chunk_rows(width: int) -> int:
    return max(LEAST_CHUNK_ROWS, min(CHUNK_CELLS // max(1, width), MOST_CHUNK_ROWS))


def regroup(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Joins the small chunks that come from text blocks and small files, up to the size of a full one."""
    held: list[Chunk] = []
    rows = size = 0
    for chunk in chunks:
        if chunk.rows:
            held.append(chunk)
            rows += chunk.rows
            size += sum(column.nbytes for column in chunk.others)
        # Full means that one more piece of this size would not fit.
        width = len(chunk.numbers) + len(chunk.others)
        if rows + chunk.rows > chunk_rows(width) or size > CHUNK_BYTES:
            yield _join(held)
            rows = size = 0
    if held:
        yield _join(held)


def _join(held: list[Chunk]) -> Chunk:
    """Empties `held`, so that the pieces are freed while the whole is in use."""
    pieces = held.copy()
    held.clear()
    if len(pieces) == 1:
        return pieces[0]
    others = [pa.concat_arrays(column) for column in zip(*(piece.others for piece in pieces), strict=True)]
    return Chunk(np.concatenate([piece.numbers for piece in pieces], axis=1), others)


@dataclass(frozen=True)
class RaggedRow:
    """A row with too few or too many cells. It is an error unless the row is one that closes the table."""

    row: int  # From 0, counted from the file's first row below the header.
    error: InputError


@dataclass(frozen=True)
class Cells:
    """`flat` holds the first column, then the second, and so on. An absent cell is "", never null."""

    flat: pa.Array
    width: int
    rows: int
    ragged: RaggedRow | None = None  # The first such row. It is cut or padded to the width.

    @classmethod
    def from_columns(cls, columns: Sequence[pa.Array], rows: int) -> Self:
        flat = pa.concat_arrays([as_text(column) for column in columns] or [pa.array([], pa.string())])
        return cls(flat.fill_null(""), len(columns), rows)

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[str]], width: int) -> Self:
        flat = [row[column] if column < len(row) else "" for column in range(width) for row in rows]
        return cls(pa.array(flat, pa.string()), width, len(rows))

    def column(self, column: int) -> pa.Array:
        return self.flat.slice(column * self.rows, self.rows)

    def lengths(self) -> np.ndarray:
        """The bytes in each cell, one row per column."""
        _, bounds = text_bytes(self.flat)
        return np.diff(bounds).reshape(self.width, self.rows)

    def select(self, columns: Sequence[int], rows: np.ndarray | None = None) -> "Cells":
        """The given columns, in all rows or in the given ones."""
        if rows is None:
            first = columns[0] if columns else 0
            if list(columns) == list(range(first, first + len(columns))):
                return Cells(self.flat.slice(first * self.rows, len(columns) * self.rows), len(columns), self.rows)
            rows = np.arange(self.rows)
        index = np.array(columns, np.int64)[:, None] * self.rows + rows
        return Cells(self.flat.take(index.ravel()), len(columns), len(rows))


def as_text(column: pa.Array) -> pa.Array:
    """A column of any type as strings. Floats get the shortest digits that give them back, and NaN becomes null."""
    if column.type == pa.string():
        return column
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column.cast(pa.float64())), None, column)
    try:
        return column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Lists, structs and raw bytes.
        return pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], pa.string())


def text_bytes(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The UTF-8 bytes of a string array, and the offsets in them at which its cells start and end."""
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
    own_bytes = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    return own_bytes, bounds - bounds[0]


def is_whole(values: np.ndarray) -> np.ndarray:
    """Which floats are integers that have all their digits."""
    return np.asarray((values == np.floor(values)) & (np.abs(values) <= LARGEST_EXACT_INTEGER))


def as_mask(booleans: pa.Array) -> np.ndarray:
    return np.asarray(booleans.to_numpy(zero_copy_only=False))


def trim(text: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(text)


def is_filled(text: pa.Array) -> np.ndarray:
    return pc.binary_length(trim(text)).to_numpy() > 0


def cells_before(stop: int | None, blocks: Iterable[Cells]) -> Iterator[Cells]:
    """The rows before `stop`, or all. Refuses one of the wrong length among them."""
    rows_seen = 0
    for cells in blocks:
        if cells.ragged and (stop is None or cells.ragged.row < stop):
            raise cells.ragged.error
        if stop is not None and rows_seen + cells.rows >= stop:
            if stop > rows_seen:
                yield cells.select(range(cells.width), np.arange(stop - rows_seen))
            return
        rows_seen += cells.rows
        yield cells
