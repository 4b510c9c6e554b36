"""A center's table, as a fit sees it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from securefedyj.infra.data.passes import Harvest, Pass, run_pass
from securefedyj.infra.data.raw import why_not_numeric
from securefedyj.infra.data.tables import Table
from securefedyj_core.job.columns import Kind
from securefedyj_core.job.declaration import Collected, Offer
from securefedyj_core.names import match
from securefedyj_core.recipe.reading import Reading


@dataclass(repr=False)
class TableRows:
    table: Table
    kinds: dict[str, Kind]  # the table's, but for those that the center protects
    clip: float | None = None
    run: Callable[[Table, Pass], Harvest] = run_pass

    sketched_columns: Sequence[str] | None = None  # what the guards want of the first pass
    first_pass: Harvest | None = field(default=None, init=False)

    @cached_property
    def offer(self) -> Offer:
        table, options = self.table, self.table.options
        open_columns = [name for name, kind in self.kinds.items() if kind != "protected"]
        reasons = {name: why_not_numeric(table, name) for name in open_columns if self.kinds[name] != "numeric"}
        # A marker is listed under a column's name in the file, or under its new one.
        listed = [options.rename.get(name, name) for name in options.column_missing]
        marked = match(listed, open_columns).values()
        return Offer(
            kinds=self.kinds,
            reasons={name: reason for name, reason in reasons.items() if reason},
            missing=tuple(map(table.notation.plain_marker, options.missing)),
            column_missing={name: tuple(table.markers(name)) for name in marked},
            clip=self.clip,
        )

    def without_values(self, columns: Sequence[str]) -> Sequence[str]:
        return self.table.without_values(columns)

    def collect(self, reading: Reading, own_names: Mapping[str, str]) -> Collected:
        if self.first_pass is None:
            harvest = self.first_pass = self.run(self.table, Pass(reading, own_names, self.sketched_columns))
        else:
            harvest = self.run(self.table, Pass(reading, own_names))
        summaries, harvest.summaries = harvest.summaries, []  # the fit frees them when they are spent
        return Collected(summaries, harvest.training_rows)


def faults(table: Table) -> list[str]:
    """Where numeric columns hold text, with the row and the cell: for the center's own log only."""
    return [f'column "{name}": {table.fault(name)}' for name, kind in table.kinds.items() if kind == "mixed"]
