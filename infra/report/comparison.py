"""Compares a table with a published fit, to find the columns that are off. Nothing of it is sent anywhere."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from securefedyj.infra.report.mismatches import Mismatch
from securefedyj.infra.report.normalized import NormalizedCounts, is_normalized
from securefedyj.infra.report.rules import collapsed, lopsided, mismatched_numbers
from securefedyj.infra.report.sample import TAIL, Sample
from securefedyj.infra.report.work import CellCounts
from securefedyj_core.arrays import Floats
from securefedyj_core.names import match
from securefedyj_core.protocol.stops import Cause
from securefedyj_core.recipe.fitted import FittedColumn
from securefedyj_core.recipe.observing import Observed, RawRows
from securefedyj_core.steps.ask import QUANTILES
from securefedyj_core.steps.harmonize import Harmonize
from securefedyj_core.steps.top import Top


class Comparison:
    """Watches the rows go by, in memory that does not grow with them. It holds patients' values."""

    def __init__(self, columns: Mapping[str, FittedColumn]) -> None:
        """`columns` are those that the rows are observed for, in that order."""
        self._columns = columns
        numbers = {name: it for name, it in columns.items() if it.settings.is_number and it.is_fitted}
        self._raw = tuple(name for name, it in numbers.items() if not is_normalized(it))
        self._counts = NormalizedCounts(columns)
        self._numbers = {name: _of_raw_values(columns[name]) for name in self._raw} | self._counts.with_lambda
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
        numbers, harmonised = self._numbers, _harmonised(self._numbers)
        are_many = any(column.settings.step(Top).is_on for column in numbers.values())
        found = [*mismatched_numbers(numbers, values, harmonised, are_many), *self._flattened(values)]
        found += [*self._unlisted(), *collapsed(numbers, values), *lopsided(numbers, values, harmonised)]
        found = [each for each in found if each.cause != "marker" or each.column not in self._counts.with_lambda]
        by_column = {mismatch.column: mismatch for mismatch in reversed(found)}
        return [by_column[name] for name in self._columns if name in by_column]

    def steered(self) -> list[Mismatch]:
        """Only the columns whose λ these rows contradict."""
        return lopsided(self._numbers, self._sample.layers[0], self._numbers)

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


def _of_raw_values(column: FittedColumn) -> FittedColumn:
    """After a quantile transform, the mean and std are those of the normal scores. Its knots are raw."""
    if "knots" not in column.found:
        return column
    inner = {share: knot for share, knot in column.found["knots"].items() if TAIL <= share <= 1 - TAIL}
    return replace(column, status="kept", found={QUANTILES: {**(column.quantiles if column.clamp else {}), **inner}})


def _harmonised(columns: Mapping[str, FittedColumn]) -> set[str]:
    """A protected column may have the key too, and stays as it is."""
    steps = {name: step for name, column in columns.items() if (step := column.settings.step(Harmonize)).is_on}
    protected = {name for step in set(steps.values()) for name in step.keys.protected}
    return steps.keys() - match(protected, steps).values()
