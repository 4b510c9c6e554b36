"""Finds rows in the files that a center has written, and copies a file without them. The other rows do not change."""

import csv
import io
from collections.abc import Iterator
from itertools import compress, islice
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from securefedyj.infra.tables import Source
from securefedyj.infra.tables.notation import unescape_formulas
from securefedyj_core.arrays import Bools

CELLS_PER_BATCH = 1 << 22
CSV_BLOCK_BYTES = 16 << 20  # a row must fit in one


def column_names(source: Source) -> list[str]:
    with source.open() as file:
        if _is_parquet(source):
            return list(pq.read_schema(file).names)
        header = next(csv.reader(io.StringIO(next(_csv_rows(file)).decode(), newline="")))
        return list(unescape_formulas(pa.array(header, pa.string())).to_pylist())


def has_rows(source: Source) -> bool:
    with source.open() as file:
        if _is_parquet(source):
            return bool(pq.read_metadata(file).num_rows)
        return len(list(islice(_csv_rows(file), 2))) == 2


def cells_of(source: Source, column: str) -> pa.ChunkedArray:
    """One column, as text."""
    names = column_names(source)
    with source.open() as file:
        if _is_parquet(source):
            return pq.ParquetFile(file).read([column])[column].cast(pa.string())
        table = pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(column_names=names, block_size=CSV_BLOCK_BYTES, use_threads=False),
            pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(include_columns=[column], column_types={column: pa.string()}),
        )
    return unescape_formulas(table[column][1:])


def copy_rows(source: Source, is_kept: Bools, sink: BinaryIO) -> None:
    """Raises ValueError unless the file has as many rows as `is_kept`."""
    with source.open() as file:
        if _is_parquet(source):
            _copy_parquet(pq.ParquetFile(file), is_kept, sink)
            return
        rows = _csv_rows(file)
        sink.write(next(rows))
        for row, keeps in zip(rows, is_kept, strict=True):
            if keeps:
                sink.write(row)


def _copy_parquet(file: pq.ParquetFile, is_kept: Bools, sink: BinaryIO) -> None:
    if file.metadata.num_rows != len(is_kept):
        raise ValueError("the file has another number of rows")
    schema, start = file.schema_arrow, 0
    # A column of categories lists them apart from its rows, so it is built again from the rows that are left.
    categories = [pa.types.is_dictionary(field.type) for field in schema]
    repetitive = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(sink, schema, use_dictionary=repetitive, write_statistics=repetitive) as writer:
        for batch in file.iter_batches(max(1, CELLS_PER_BATCH // len(schema))):
            columns = batch.filter(is_kept[start : start + len(batch)]).columns
            for index in compress(range(len(columns)), categories):
                columns[index] = _without_unused_categories(columns[index])
            writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))
            start += len(batch)


def _without_unused_categories(column: pa.DictionaryArray) -> pa.DictionaryArray:
    used = np.unique(column.indices.drop_null().to_numpy())
    indices = np.searchsorted(used, column.indices.fill_null(0).to_numpy())
    is_null = column.is_null().to_numpy(zero_copy_only=False)
    new_indices = pa.array(indices, column.type.index_type, mask=is_null)
    return pa.DictionaryArray.from_arrays(new_indices, column.dictionary.take(used), ordered=column.type.ordered)


def _csv_rows(file: BinaryIO) -> Iterator[bytes]:
    """The header and each row, as they are written. A line break between quotes belongs to a cell."""
    lines, quotes = [], 0
    for line in file:
        lines.append(line)
        quotes += line.count(b'"')
        if quotes % 2 == 0:
            yield b"".join(lines)
            lines.clear()


def _is_parquet(source: Source) -> bool:
    return source.name.endswith(".parquet")
