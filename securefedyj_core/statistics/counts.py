"""Four statistics that each open one bit or one position, from pooled counts. No count is opened."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from securefedyj_core.arrays import Floats, Ints
from securefedyj_core.bounds import MAX_COLUMNS, Bounds
from securefedyj_core.errors import InputError
from securefedyj_core.statistics.counting import Condition, Counting, as_fraction
from securefedyj_core.statistics.screen import tallies_for
from securefedyj_core.statistics.statistic import ColumnFold, Disclosure, Need
from securefedyj_core.summaries.counts import LevelTallies, LevelTally, Tally

# The missingness filter: do at most so many of all rows lack the column? One bit is opened.


@dataclass(frozen=True)
class Missingness(Counting[float, bool]):
    """The option is the greatest share of rows that may lack the column."""

    def needs_of(self, series: ColumnFold, option: float) -> Sequence[Need]:
        return [Need(tallies_for(self.terms), series)]

    def ranges(self, option: float) -> Sequence[range]:
        return [range(2)]

    def conditions(self, option: float, summaries: Sequence[Tally], wanted: int, probes: Ints) -> list[Condition]:
        (tally,) = summaries
        most = as_fraction(option)
        return [Condition(most.numerator * tally.rows - most.denominator * (tally.rows - tally.count))]

    def published(self, option: float, integers: Sequence[int]) -> bool:
        return bool(integers[0])

    def integers(self, option: float, published: bool) -> Sequence[int]:
        return [int(published)]

    def discloses(self, option: float) -> Disclosure:
        return Disclosure(f"whether more than {100 * option:g}% of all rows lack the column")


# The commonest level of a flag or a category. The winner alone is opened, and a tie goes to the earlier level.


@dataclass(frozen=True)
class Commonest(Counting[int, int]):
    """The option is the number of levels. Each is asked whether it wins, so no ranking of the losers shows."""

    def needs_of(self, series: ColumnFold, option: int) -> Sequence[Need]:
        return [Need(LevelTallies(option), series)]

    def ranges(self, option: int) -> Sequence[range]:
        return [range(2)] * option

    def conditions(self, option: int, summaries: Sequence[LevelTally], wanted: int, probes: Ints) -> list[Condition]:
        counts = summaries[0].counts.tolist()
        beats_earlier = [Condition(counts[wanted] - count, 1) for count in counts[:wanted]]
        matches_later = [Condition(counts[wanted] - count, 0) for count in counts[wanted + 1 :]]
        return beats_earlier + matches_later

    def published(self, option: int, integers: Sequence[int]) -> int:
        return integers.index(1)

    def integers(self, option: int, published: int) -> Sequence[int]:
        return [int(level == published) for level in range(option)]

    def discloses(self, option: int) -> Disclosure:
        return Disclosure("which level is the commonest")


# Where an optional column stands among the others.
#
# No center declares an optional column, so that nobody learns who lacks it. The features still need one
# order, and this finds the earliest place that the column has at any center.


@dataclass(frozen=True, repr=False)
class OwnPlace:
    after: int = MAX_COLUMNS  # so many of the columns that are not optional. Past all, where a center lacks it

    def merge(self, other: "OwnPlace") -> "OwnPlace":
        return OwnPlace(min(self.after, other.after))


@dataclass(frozen=True)
class OwnPlaces:
    """Values do not tell a place. A center that has the column puts in its own, from the table's header."""

    def summarise(self, values: Floats) -> list[OwnPlace]:
        return [OwnPlace()] * len(values)

    def check(self, name: str, summary: OwnPlace, bounds: Bounds) -> None:
        """Any place will do."""


@dataclass(frozen=True)
class Place(Counting[int, int]):
    """The option is the number of columns that are not optional."""

    def needs_of(self, series: ColumnFold, option: int) -> Sequence[Need]:
        return [Need(OwnPlaces(), series)]

    def ranges(self, option: int) -> Sequence[range]:
        return [range(option + 1)]

    def conditions(self, option: int, summaries: Sequence[OwnPlace], wanted: int, probes: Ints) -> list[Condition]:
        objections = (summaries[0].after < probes).astype(probes.dtype)
        return [Condition(-objections)]

    def published(self, option: int, integers: Sequence[int]) -> int:
        return integers[0]

    def integers(self, option: int, published: int) -> Sequence[int]:
        return [published]

    def discloses(self, option: int) -> Disclosure:
        return Disclosure("the column's place among the others, but not which centers have it")


# Does every fold, and the test set, have a row at some center? One bit is opened, and a no ends the fit.


@dataclass(frozen=True)
class PlaceTallies:
    """How many rows the test set has, and then each fold. It is given the rows' places, and not a column."""

    folds: int

    def summarise(self, values: Floats) -> list[LevelTally]:
        return [LevelTally(np.bincount(places.astype(np.int64) + 1, minlength=1 + self.folds)) for places in values]

    def check(self, name: str, summary: LevelTally, bounds: Bounds) -> None:
        """One center may well have no row in a fold."""


class Parts(NamedTuple):
    has_test: bool
    folds: int


@dataclass(frozen=True)
class FilledSplit(Counting[Parts, None]):
    def needs_of(self, series: ColumnFold, option: Parts) -> Sequence[Need]:
        return [Need(PlaceTallies(option.folds), series)]

    def ranges(self, option: Parts) -> Sequence[range]:
        return [range(2)]

    def conditions(self, option: Parts, summaries: Sequence[LevelTally], wanted: int, probes: Ints) -> list[Condition]:
        counts = summaries[0].counts.tolist()
        return [Condition(min(count, 1), 1) for count in (counts if option.has_test else counts[1:])]

    def published(self, option: Parts, integers: Sequence[int]) -> None:
        if not integers[0]:
            raise InputError(
                "The split leaves an empty fold, test set or training set: all centers together have too few patients "
                "for it. Check that `by` names the patient, or change `folds`, `test` or `seed`."
            )

    def integers(self, option: Parts, published: None) -> Sequence[int]:
        return [1]

    def discloses(self, option: Parts) -> Disclosure:
        return Disclosure("whether any part of the split is empty", is_routine=True)
