"""Parquet files, read in batches however large their row groups are."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from securefedyj.infra.storage.folders import Source
from securefedyj.infra.tables.chunks import CHUNK_BYTES, check_width, chunk_rows
from securefedyj.infra.tables.frame import TypedFile
from securefedyj.infra.tables.header import Header
from securefedyj.infra.tables.options import first_repeated
from securefedyj_core.errors import InputError

MAGIC = b"PAR1"
UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
# Shared among the columns that are read. With no buffer, pyarrow loads a column's whole row group.
READ_BUFFER_BYTES = 8 << 20
LEAST_BUFFER_BYTES = 1 << 10
# pyarrow takes some 35 kB for each column that it has open, which is more than the data of a short row group.
SHORT_GROUP_ROWS = 4096
COLUMNS_AT_ONCE = 500
TEXT_ROWS = 2048  # A text that repeats is stored once, so the file does not tell how much a batch of rows will take.
PARTITION_BYTES = 128 << 20  # Large enough to outweigh the cost of a cluster's task.


class ParquetFile(TypedFile):
    def __init__(self, source: Source, schema: pa.Schema, row_groups: dict[int, tuple[int, int]]) -> None:
        self.source = source
        self.schema = schema
        self.row_groups = row_groups  # By index: the rows and the uncompressed bytes.
        self.header = Header(schema.names)
        self.types = list(schema.types)
        self.rows = sum(rows for rows, _ in row_groups.values())
        try:  # What pandas stored: the names of its index, or its range, and an entry for each column's type.
            stored = json.loads((schema.metadata or {})[b"pandas"])
            self.index = list(stored["index_columns"])
            self._entries = {entry["field_name"]: entry for entry in stored["columns"]}
        except (KeyError, TypeError, ValueError):
            self.index, self._entries = [], {}

    def metadata_for_pandas(self, unchanged: dict[int, str]) -> dict[str, str] | None:
        """Lets pandas restore the index, and the types of the columns at these positions, under their new names."""
        names = {self.header.names[position]: name for position, name in unchanged.items()}
        entries = [
            self._entries[own] | {"field_name": name, "name": None if UNNAMED_INDEX.fullmatch(name) else name}
            for own, name in names.items()
            if own in self._entries
        ]
        index = [names.get(level) if isinstance(level, str) else level for level in self.index]
        metadata = {"index_columns": list(filter(None, index)), "columns": entries, "column_indexes": []}
        return {"pandas": json.dumps(metadata)} if self._entries else None

    def batches(self, columns: Sequence[int], width: int = 0) -> Iterator[tuple[list[pa.Array], int]]:
        return ((batch.columns, batch.num_rows) for batch in self.record_batches(columns))

    def record_batches(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        if not self.rows:
            return
        all_names = self.header.names
        names = [all_names[column] for column in columns]
        total_bytes = sum(size for _, size in self.row_groups.values())
        row_bytes = total_bytes / self.rows * len(names) / len(all_names)
        rows = min(chunk_rows(len(names)), 1 + int(CHUNK_BYTES / max(1, row_bytes)))
        if not all(pa.types.is_primitive(self.types[column]) for column in columns):
            rows = min(rows, TEXT_ROWS)
        buffer_size = max(LEAST_BUFFER_BYTES, READ_BUFFER_BYTES // max(1, len(names)))
        longest_group = max(group_rows for group_rows, _ in self.row_groups.values())
        with _reading(self.source, buffer_size) as file:
            if len(names) > COLUMNS_AT_ONCE and longest_group <= SHORT_GROUP_ROWS:
                batches = (batch for index in self.row_groups for batch in _short_group(file, index, names, rows))
            else:
                batches = file.iter_batches(rows, list(self.row_groups), names, use_threads=False)
            unread = self.rows
            for batch in batches:
                # pyarrow lets some damage through: text that is not UTF-8, and pages that end early.
                batch.validate(full=True)
                unread -= batch.num_rows
                yield batch if batch.schema.names == names else batch.select(names)
            if unread:
                raise pa.ArrowInvalid(f"{unread} rows of {self.source.name} are absent")

    def split(self) -> list["ParquetFile"]:
        runs: list[dict[int, tuple[int, int]]] = []
        size = PARTITION_BYTES
        for index, (rows, group_bytes) in self.row_groups.items():
            if size >= PARTITION_BYTES:
                runs.append({})
                size = 0
            runs[-1][index] = rows, group_bytes
            size += group_bytes
        return [ParquetFile(self.source, self.schema, run) for run in runs]


def open_parquet(source: Source) -> ParquetFile:
    with _reading(source, 0) as file:
        check_width(file.metadata.num_columns)
        groups = enumerate(map(file.metadata.row_group, range(file.num_row_groups)))
        sizes = {index: (group.num_rows, group.total_byte_size) for index, group in groups if group.num_rows}
        schema = file.schema_arrow
        names = schema.names
    if (repeated := first_repeated(names)) is not None:
        raise InputError(f'The Parquet file has two columns named "{repeated}". Export it with distinct names.')
    return ParquetFile(source, schema, sizes)


def _short_group(file: pq.ParquetFile, index: int, names: list[str], rows: int) -> list[pa.RecordBatch]:
    columns = []
    for start in range(0, len(names), COLUMNS_AT_ONCE):
        some = names[start : start + COLUMNS_AT_ONCE]
        columns += file.read_row_group(index, some, use_threads=False).select(some).columns
        pa.default_memory_pool().release_unused()
    return pa.table(columns, names).to_batches(rows)


@contextmanager
def _reading(source: Source, buffer_size: int) -> Iterator[pq.ParquetFile]:
    with source.open() as file:
        try:
            yield pq.ParquetFile(file, buffer_size=buffer_size, pre_buffer=False, page_checksum_verification=True)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            # pyarrow reports damage as a bare OSError. A failing disk or network has an errno or a subclass.
            if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
                raise
            raise InputError("The Parquet file is cut off or damaged. Copy or export it again.", str(error)) from None
