"""A pass over a table, or over one partition of it, that collects what a stage of the fit needs.

It takes no key and no share, and its result stays at the center.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow

from securefedyj.infra.data.raw import RawReader, why_not_numeric
from securefedyj.infra.data.sketch import RowSketch, checksum, hash_texts, sketch_rows
from securefedyj.infra.tables import Table
from securefedyj_core.errors import InputError
from securefedyj_core.names import match
from securefedyj_core.protocol.columns import Kind
from securefedyj_core.protocol.declaration import Collected, DeclaredColumns
from securefedyj_core.recipe.adapting import at_center
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.layout import locate
from securefedyj_core.recipe.pass_plan import PassPlan
from securefedyj_core.summaries.merging import MergeTree


def never_interrupt() -> None:
    pass


@dataclass(frozen=True)
class Pass:
    reading: PassPlan
    own_names: Mapping[str, str]
    sketched_columns: Sequence[str] | None = None  # for the guards, under the table's own names

    def partitions(self, table: Table) -> list[Table]:
        """The pieces of a table that this pass can take apart."""
        return [table] if self.reading.is_sequential else table.partitions()


@dataclass(repr=False)
class PassResult:
    summaries: list[Any]  # one for each of the reading's needs
    sketch: RowSketch | None = None
    checksum: int = 0  # of all that was read, if there is a sketch
    rows: int = 0
    training_rows: int = 0


def run_pass(table: Table, work: Pass, interrupt: Callable[[], None] = never_interrupt) -> PassResult:
    """`interrupt` may raise between chunks."""
    reading, result, tree = work.reading, PassResult([]), MergeTree()
    salts = hash_texts(name for name in reading.inputs.numbers if name in work.own_names)
    for raw in RawReader(table, reading.inputs, work.own_names):
        interrupt()
        rows = reading.place(raw)
        tree.add(reading.summarise(rows))
        result.rows += raw.count
        result.training_rows += rows.training_rows
        if work.sketched_columns is not None:
            result.checksum += checksum(raw, salts)
    result.summaries = tree.total() or reading.of_no_rows()

    if work.sketched_columns is not None:
        result.sketch = sketch_rows(table, work.sketched_columns, interrupt)
    pyarrow.default_memory_pool().release_unused()  # or the reader's buffers stay beside the shares
    return result


def merge_results(parts: Iterable[PassResult], work: Pass) -> PassResult:
    result, tree = PassResult([]), MergeTree()
    for number, part in enumerate(parts):
        if number and work.reading.is_sequential:
            raise RuntimeError("Each partition would count its own `most_rows` of a patient. Use `Pass.partitions`.")
        tree.add(part.summaries)
        result.rows += part.rows
        result.training_rows += part.training_rows
        result.checksum += part.checksum
        if part.sketch:
            result.sketch = result.sketch or RowSketch()
            result.sketch.merge(part.sketch)
    result.summaries = tree.total() or work.reading.of_no_rows()
    return result


def adapted(
    fitted: FittedRecipe, table: Table, center: str | None = None, run: Callable[[Table, Pass], PassResult] = run_pass
) -> FittedRecipe:
    """The copy of the center that has this table, if each needs its own."""

    def collect(reading: PassPlan) -> list[Any]:
        result = run(table, Pass(reading, locate(fitted, reading.inputs, table.kinds)))
        if center is None and not result.training_rows:
            raise InputError("There is no training row to adapt to. Pass the site's table.")
        return result.summaries

    return at_center(fitted, center, collect) if fitted.differs_by_center else fitted


# A center's table, as a fit sees it.


@dataclass(repr=False)
class TableRows:
    table: Table
    kinds: dict[str, Kind]  # the table's, but for those that the center protects
    clip: float | None = None
    run: Callable[[Table, Pass], PassResult] = run_pass

    sketched_columns: Sequence[str] | None = None  # what the guards want of the first pass
    first_pass: PassResult | None = field(default=None, init=False)

    @cached_property
    def offer(self) -> DeclaredColumns:
        table, options = self.table, self.table.options
        open_columns = [name for name, kind in self.kinds.items() if kind != "protected"]
        reasons = {name: why_not_numeric(table, name) for name in open_columns if self.kinds[name] != "numeric"}
        # A marker is listed under a column's name in the file, or under its new one.
        listed = [options.rename.get(name, name) for name in options.column_missing]
        marked = match(listed, open_columns).values()
        return DeclaredColumns(
            kinds=self.kinds,
            reasons={name: reason for name, reason in reasons.items() if reason},
            missing=tuple(map(table.notation.plain_marker, options.missing)),
            column_missing={name: tuple(table.markers(name)) for name in marked},
            clip=self.clip,
        )

    def without_values(self, columns: Sequence[str]) -> Sequence[str]:
        return self.table.without_values(columns)

    def collect(self, reading: PassPlan, own_names: Mapping[str, str]) -> Collected:
        if self.first_pass is None:
            result = self.first_pass = self.run(self.table, Pass(reading, own_names, self.sketched_columns))
        else:
            result = self.run(self.table, Pass(reading, own_names))
        summaries, result.summaries = result.summaries, []  # the fit frees them when they are spent
        return Collected(summaries, result.training_rows)


def faults(table: Table) -> list[str]:
    """Where numeric columns hold text, with the row and the cell: for the center's own log only."""
    return [f'column "{name}": {table.fault(name)}' for name, kind in table.kinds.items() if kind == "mixed"]
