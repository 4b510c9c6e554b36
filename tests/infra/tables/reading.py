"""Tables in memory, and short ways to look at them."""

import io
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from securefedyj.infra.tables import Computed, Passed, ReadOptions, open_table
from securefedyj_core.errors import InputError


@dataclass(frozen=True)
class Memory:
    data: bytes
    name: str = "table"

    def open(self):
        return io.BytesIO(self.data)


def parquet(columns, name="table", **arguments):
    sink = io.BytesIO()
    pq.write_table(pa.table(columns), sink, **arguments)
    return Memory(sink.getvalue(), name)


def table_of(content, **options):
    content = content.encode() if isinstance(content, str) else content
    content = Memory(content) if isinstance(content, bytes) else content
    return open_table(content if isinstance(content, list) else [content], ReadOptions(**options))


def numbers_of(table):
    """The numeric columns as lists, with None for a missing value."""
    names = [name for name, kind in table.kinds.items() if kind == "numeric"]
    rows = np.hstack(list(table.numbers(names))).tolist()
    return {name: [None if x != x else x for x in row] for name, row in zip(names, rows, strict=True)}


def read(content, **options):
    return numbers_of(table_of(content, **options))


def refusal(content, **options):
    with pytest.raises(InputError) as caught:
        table_of(content, **options)
    assert "\n" not in str(caught.value)
    return caught.value


def rewritten(table, columns, format="csv", transform=lambda x: x / 2, rename=None):
    """The whole table as it is written, with `columns` transformed."""
    rows = {name: row for row, name in enumerate(columns)}
    layout = [
        Computed((rename or {}).get(name, name), rows[name]) if name in rows else Passed(name, name)
        for name in table.kinds
    ]
    sink = io.BytesIO()
    table.write(sink, format, columns, [], layout, lambda numbers, _: transform(numbers))
    return sink.getvalue()


def texts_of(table, names):
    chunks = list(table.chunks([], dict.fromkeys(names, pa.string())))
    return {name: [cell for chunk in chunks for cell in chunk.others[n].to_pylist()] for n, name in enumerate(names)}
