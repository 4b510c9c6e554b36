"""A pass over a table, or over one partition of it, that collects what a stage of the fit needs.

It takes no key and no share, and its result stays at the center.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow

from securefedyj.infra.data.raw import RawReader
from securefedyj.infra.data.sketch import RowSketch, checksum, hash_texts, sketch_rows
from securefedyj.infra.data.tables import Table
from securefedyj_core.recipe.reading import Reading
from securefedyj_core.statistics.merging import MergeTree


def never_interrupt() -> None:
    pass


@dataclass(frozen=True)
class Pass:
    reading: Reading
    own_names: Mapping[str, str]
    sketched_columns: Sequence[str] | None = None  # for the guards, under the table's own names

    def partitions(self, table: Table) -> list[Table]:
        """The pieces of a table that this pass can take apart."""
        return [table] if self.reading.is_sequential else table.partitions()


@dataclass(repr=False)
class Harvest:
    summaries: list[Any]  # one for each of the reading's needs
    sketch: RowSketch | None = None
    checksum: int = 0  # of all that was read, if there is a sketch
    rows: int = 0
    training_rows: int = 0


def run_pass(table: Table, work: Pass, interrupt: Callable[[], None] = never_interrupt) -> Harvest:
    """`interrupt` may raise between chunks."""
    reading, harvest, tree = work.reading, Harvest([]), MergeTree()
    salts = hash_texts(name for name in reading.inputs.numbers if name in work.own_names)
    for raw in RawReader(table, reading.inputs, work.own_names):
        interrupt()
        rows = reading.place(raw)
        tree.add(reading.summarise(rows))
        harvest.rows += raw.count
        harvest.training_rows += rows.training_rows
        if work.sketched_columns is not None:
            harvest.checksum += checksum(raw, salts)
    harvest.summaries = tree.total() or reading.of_no_rows()

    if work.sketched_columns is not None:
        harvest.sketch = sketch_rows(table, work.sketched_columns, interrupt)
    pyarrow.default_memory_pool().release_unused()  # or the reader's buffers stay beside the shares
    return harvest


def merge_harvests(parts: Iterable[Harvest], work: Pass) -> Harvest:
    harvest, tree = Harvest([]), MergeTree()
    for number, part in enumerate(parts):
        if number and work.reading.is_sequential:
            raise RuntimeError("Each partition would count its own `most_rows` of a patient. Use `Pass.partitions`.")
        tree.add(part.summaries)
        harvest.rows += part.rows
        harvest.training_rows += part.training_rows
        harvest.checksum += part.checksum
        if part.sketch:
            harvest.sketch = harvest.sketch or RowSketch()
            harvest.sketch.merge(part.sketch)
    harvest.summaries = tree.total() or work.reading.of_no_rows()
    return harvest
