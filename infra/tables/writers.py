"""The columns of an output, and writing their chunks as CSV or Parquet."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from securefedyj.infra.tables.chunks import Cells, Chunk, text_bytes
from securefedyj.infra.tables.notation import escape_formulas
from securefedyj.infra.tables.options import first_repeated
from securefedyj_core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

CELLS_PER_WRITE = 1 << 18  # As text, a number takes three times its bytes, and it is copied twice.
TEXT_BYTES_PER_WRITE = 4 << 20
NEEDS_QUOTES = '",\r\n'


@dataclass(frozen=True)
class Computed:
    """An output column that is one row of what the caller's function returns."""

    name: str
    row: int


@dataclass(frozen=True)
class Passed:
    """An output column that is a column of the table."""

    name: str
    column: str


def arrange(layout: Sequence[Computed | Passed], passed: Sequence[str]) -> tuple[list[str], list[int]]:
    """Each output's name, and its place in a chunk that holds the computed outputs in their order, then `passed`."""
    names = [output.name for output in layout]
    if not names:
        raise InputError("The output would have no column. Keep at least one.")
    if (repeated := first_repeated(names)) is not None:
        raise InputError(f'The output would have two columns named "{repeated}". Rename or drop one.')
    computed = [output for output in layout if isinstance(output, Computed)]
    places = {key: place for place, key in enumerate([*computed, *passed])}
    return names, [places[output if isinstance(output, Computed) else output.column] for output in layout]


def write_csv(chunks: Iterable[Chunk], names: Sequence[str], order: Sequence[int], sink: BinaryIO) -> None:
    """`order` says where each output stands among a chunk's numbers followed by its others."""
    sink.write(_lines(_quoted(escape_formulas(pa.array(names, pa.string()))), len(names)))
    for chunk in chunks:
        others = Cells.from_columns(chunk.others, chunk.rows)
        text_per_row = 1 + others.flat.nbytes // max(1, chunk.rows)
        step = max(1, min(CELLS_PER_WRITE // len(names), TEXT_BYTES_PER_WRITE // text_per_row))
        for start in range(0, chunk.rows, step):
            rows = np.arange(start, min(start + step, chunk.rows))
            numbers = pa.array(chunk.numbers[:, start : start + step].ravel(), from_pandas=True).cast(pa.string())
            texts = escape_formulas(others.select(range(others.width), rows).flat)
            flat = pa.concat_arrays([numbers.fill_null(""), _quoted(texts)])
            row_after_row = np.array(order) * len(rows) + np.arange(len(rows))[:, None]
            sink.write(_lines(flat.take(row_after_row.ravel()), len(names)))


def csv_bytes(frame: "pd.DataFrame") -> bytes:
    """A small frame without its index, as CSV that holds no live formula."""
    sink = io.BytesIO()
    columns = [pa.array(column.to_numpy(), from_pandas=True) for _, column in frame.items()]
    write_csv([Chunk(np.empty((0, len(frame))), columns)], list(frame.columns), range(len(columns)), sink)
    return sink.getvalue()


def write_parquet(chunks: Iterable[Chunk], schema: pa.Schema, order: Sequence[int], sink: BinaryIO) -> None:
    # Transformed values seldom repeat, and a dictionary per column is most of the cost of a wide file.
    repetitive = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(sink, schema, use_dictionary=repetitive, write_statistics=repetitive) as writer:
        for chunk in chunks:
            flat = pa.array(chunk.numbers.ravel(), from_pandas=True)
            columns = [flat.slice(start, chunk.rows) for start in range(0, len(flat), chunk.rows)] + chunk.others
            writer.write_batch(pa.RecordBatch.from_arrays([columns[index] for index in order], schema=schema))


def _quoted(text: pa.Array) -> pa.Array:
    data = text_bytes(text)[0].tobytes()
    if not any(character.encode() in data for character in NEEDS_QUOTES):
        return text
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f"[{NEEDS_QUOTES}]"), quoted, text)


def _lines(cells: pa.Array, width: int) -> bytes:
    """Joins cells that come row after row."""
    if width == 1:  # Readers skip a blank line, and the row would be lost.
        cells = pc.if_else(pc.equal(cells, ""), '""', cells)
    rows = pa.ListArray.from_arrays(np.arange(0, len(cells) + 1, width, dtype=np.int32), cells)
    lines = pc.binary_join_element_wise(pc.binary_join(rows, ","), "\n", "")
    data, _ = text_bytes(lines)
    return data.tobytes()
