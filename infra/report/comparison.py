"""Compares a table with a published fit, to find the columns that are off. Nothing of it is sent anywhere."""

from collections.abc import Iterator, Mapping

import numpy as np

from securefedyj.infra.report.mismatches import Mismatch
from securefedyj.infra.report.normalized import NormalizedCounts, is_normalized
from securefedyj.infra.report.rules import collapsed, lopsided, mismatched_numbers
from securefedyj.infra.report.sample import Sample
from securefedyj.infra.report.work import CellCounts
from securefedyj_core.arrays import Floats
from securefedyj_core.protocol.stops import Cause
from securefedyj_core.recipe.fitted import FittedColumn
from securefedyj_core.recipe.observing import Observed, RawRows


class Comparison:
    """Watches the rows go by, in memory that does not grow with them. It holds patients' values."""

    def __init__(self, columns: Mapping[str, FittedColumn]) -> None:
        """`columns` are those that the rows are observed for, in that order."""
        self._columns = columns
        self._raw = tuple(name for name, it in columns.items() if it.settings.is_number and not is_normalized(it))
        self._counts = NormalizedCounts(columns)
        self._numbers = {name: columns[name] for name in self._raw} | self._counts.with_lambda
        self._sample = Sample(len(self._numbers))
        self.counts = CellCounts(columns)

    def add(self, raw: RawRows, observed: Observed) -> None:
        values = raw.numbers_of(self._raw)  # with the invalid ones, which show a wrong unit
        if self._counts.with_lambda:
            values = np.concatenate([values, self._counts.values(observed.values)])
        self._sample.add(values)
        self.counts.add(raw, observed)

    def merge(self, other: "Comparison") -> None:
        """Take in the rows of another partition of the same table."""
        self._sample.merge(other._sample)
        self.counts.merge(other.counts)

    def mismatches(self) -> list[Mismatch]:
        """At most one for each column, in the order of the columns."""
        (values,) = self._sample.layers
        found = [*mismatched_numbers(self._numbers, values), *self._flattened(values), *self._unlisted()]
        found += collapsed(self._numbers, values) + lopsided(self._numbers, values)
        found = [each for each in found if each.cause != "marker" or each.column not in self._counts.with_lambda]
        by_column = {mismatch.column: mismatch for mismatch in reversed(found)}
        return [by_column[name] for name in self._columns if name in by_column]

    def _flattened(self, values: Floats) -> Iterator[Mismatch]:
        for (name, column), own in zip(self._numbers.items(), values, strict=True):
            low, high = column.clamp or (0, 1)
            least, largest = column.settings.tolerated
            if low == high and (differing := np.count_nonzero((own != low) & (own >= least) & (own <= largest))):
                yield Mismatch.of(name, "flattened", f"{differing:,} of its values here differ from that one.")

    def _unlisted(self) -> Iterator[Mismatch]:
        for (name, column), unlisted in zip(self._columns.items(), self.counts.rejected.tolist(), strict=True):
            if unlisted and column.settings.has_levels and column.settings.unlisted == "refuse":
                examples = ", ".join(f'"{label:.40}"' for label in self.counts.unlisted_examples[name])
                cause: Cause = "unlisted" if column.settings.levels else "flag"
                yield Mismatch.of(name, cause, f"{unlisted:,} of {self.counts.rows:,} rows, such as {examples}.")
