"""Hashes of whole rows, in memory that does not grow with the table. They stay at the center."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from securefedyj.infra.tables import Table
from securefedyj.infra.tables.options import Markers
from securefedyj_core.arrays import BLOCK, Floats, Words, mixed
from securefedyj_core.recipe.observing import RawRows

Buckets = NDArray[np.uint32]  # they wrap around, which leaves the difference of two right

BUCKETS = 1 << 14  # of r replaced rows, about r² / BUCKETS cancel in a bucket


@dataclass(repr=False)
class RowSketch:
    """A histogram of the hashes of a table's rows: once of their numbers alone, and once with their words.

    The first still knows a table whose every row has a new date of export. Neither depends on the order of the rows
    or on the columns' names. Stored sketches are compared with new ones, so the hashes can never change.
    """

    rows: int = 0
    buckets: Buckets = field(default_factory=lambda: np.zeros((2, BUCKETS), np.uint32))

    def merge(self, other: "RowSketch") -> None:
        self.rows += other.rows
        self.buckets = self.buckets + other.buckets


def sketch_rows(table: Table, columns: Sequence[str], interrupt: Callable[[], None]) -> RowSketch:
    """Of the cells as the file has them, whatever markers and factors a recipe or the read options give."""
    texts = [name for name in columns if table.kinds[name] == "text"]
    bare = _without_markers(table.with_numbers(columns), columns)
    numeric = [name for name in columns if bare.kinds[name] == "numeric"]
    sketch = RowSketch()
    for chunk in bare.chunks(numeric, dict.fromkeys(texts, pa.string())):
        interrupt()
        with np.errstate(over="ignore"):  # in single precision, a table is still known after an export in that
            of_numbers = hash_rows(chunk.numbers.astype(np.float32))
        of_all = of_numbers + sum(map(_hash_cells, chunk.others), np.zeros(chunk.rows, np.uint64))
        sketch.rows += chunk.rows
        sketch.buckets += np.stack([histogram(of_numbers, BUCKETS), histogram(of_all, BUCKETS)])
    return sketch


def rows_changed(now: Buckets, then: Buckets) -> int:
    """Between two histograms: the larger of rows added and rows removed, an edited row being one of each."""
    gains = (now - then).view(np.int32)
    return int(np.abs(gains).sum() + abs(gains.sum())) // 2


def histogram(row_hashes: Words, buckets: int) -> Buckets:
    """A row without any value has the hash 0. It changes no fit, and is not counted."""
    places = row_hashes[row_hashes != 0] % np.uint64(buckets)
    return np.bincount(places.view(np.int64), minlength=buckets).astype(np.uint32)


def hash_rows(numbers: NDArray[np.floating], salts: Words | None = None) -> Words:
    """For each row, the sum of its values' hashes. `numbers` is of shape (columns, rows); `salts`, of (columns,)."""
    columns, rows = numbers.shape
    if salts is None:
        salts = ~np.zeros(columns, np.uint64)  # with none, 0.0 would hash to 0 like a missing value
    hashes = np.zeros(rows, np.uint64)
    step = max(1, BLOCK // max(1, rows))
    for start in range(0, columns, step):
        block: Floats = numbers[start : start + step].astype(np.float64) + 0.0  # so that -0.0 is 0.0
        of_cells = mixed(block.view(np.uint64) ^ salts[start : start + step, None])
        hashes += (of_cells * ~np.isnan(block)).sum(axis=0, dtype=np.uint64)
    return hashes


def hash_texts(texts: Iterable[str]) -> Words:
    return np.frombuffer(b"".join(hashlib.sha256(text.encode(errors="replace")).digest()[:8] for text in texts), "<u8")


def checksum(raw: RawRows, salts: Words) -> int:
    """Of exactly what a fit reads, with a salt for each of its numbers. Those of all runs of rows add up."""
    hashes = hash_rows(raw.numbers, salts) + np.uint64(1)  # a row without any value counts too
    for name, labels in raw.texts.items():
        of_labels = hash_texts(f"{name}\0{label}" for label in labels.distinct)
        hashes += np.append(of_labels, np.uint64(0))[labels.indices]
    return int(mixed(hashes).sum(dtype=np.uint64))


def _without_markers(table: Table, columns: Sequence[str]) -> Table:
    """A marker that is a number is then a value. One that is a word stays missing, as any word among numbers is."""
    notation = table.notation
    forced = notation.forced.union(name for name in columns if notation.markers.of(name))
    return replace(table, notation=replace(notation, markers=Markers((), {}), forced=forced), factors={})


def _hash_cells(cells: pa.Array) -> Words:
    encoded = cells.dictionary_encode()
    of_distinct = np.append(hash_texts(encoded.dictionary.to_pylist()), np.uint64(0))
    hashes: Words = of_distinct[encoded.indices.fill_null(-1).to_numpy()]
    return hashes
