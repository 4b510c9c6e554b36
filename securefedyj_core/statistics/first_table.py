"""What only a first table by groups needs: its guard, each group's number of rows, and the record of its results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from securefedyj_core.arrays import Ints
from securefedyj_core.bounds import COUNT_BITS
from securefedyj_core.records import Record
from securefedyj_core.statistics.counting import Condition, Counting
from securefedyj_core.statistics.quantiles import FoundQuantiles
from securefedyj_core.statistics.screen import tallies_for
from securefedyj_core.statistics.statistic import POWER, ColumnFold, Disclosure, Need
from securefedyj_core.summaries.counts import Tally
from securefedyj_core.summaries.power.parameters import ColumnParameters

# Steps of about √n/2, half the standard error of a count, that a reader sees to be round: 5, 10, 20, then three digits.
ROUND_COUNTS = np.concatenate(
    [np.arange(0, 100, 5), np.arange(100, 1000, 10), np.arange(1000, 10_000, 20)]
    + [np.arange(100, 1000) * 10**power for power in range(2, 11)]
)

Percent = Annotated[int | float, Field(ge=0, le=100)]


class Cell(Record):
    """All that was published of one column in one group, under the statistics' names."""

    passes: bool = True
    hides_the_rest: bool | None = None
    rows: int | None = Field(default=None, ge=0)
    count_log4: int | None = Field(default=None, ge=0, lt=COUNT_BITS)
    spread_log2: int | None = None
    standard: ColumnParameters | None = None
    quartiles: dict[float, float] | None = None
    quartiles_spread_log2: dict[float, Annotated[int, Field(ge=-1000, le=1000)]] | None = None
    missing_percent: Percent | None = None
    level_percents: tuple[Percent | None, ...] | None = None

    @classmethod
    def of(cls, found: Mapping[str, Any]) -> Self:
        spreads = getattr(found.get("quartiles"), "spreads_log2", None)
        return cls(**{name: each for name, each in found.items() if name != POWER}, quartiles_spread_log2=spreads)

    def found(self) -> dict[str, Any]:
        """The inverse of `of`."""
        quartiles = self.quartiles and FoundQuantiles(self.quartiles, self.quartiles_spread_log2 or {})
        power = self.standard and ColumnParameters(self.standard.status)
        return dict(self) | {"quartiles": quartiles, POWER: power}


class FirstTable(Record):
    """Each row has a cell for all rows, and then one for each group."""

    groups: tuple[str, ...]
    sizes: tuple[Cell, ...]
    columns: dict[str, tuple[Cell, ...]]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if any(len(cells) != 1 + len(self.groups) for cells in [self.sizes, *self.columns.values()]):
            raise ValueError("every column must have a cell for all rows, and one for each group")
        return self


@dataclass(frozen=True)
class GroupSize(Counting[None, int]):
    def needs_of(self, series: ColumnFold, option: None) -> Sequence[Need]:
        return [Need(tallies_for(self.terms), series)]

    def ranges(self, option: None) -> Sequence[range]:
        return [range(1 << COUNT_BITS if self.terms.exact else len(ROUND_COUNTS))]

    def conditions(self, option: None, summaries: Sequence[Tally], wanted: int, probes: Ints) -> list[Condition]:
        doubled = 2 * probes if self.terms.exact else ROUND_COUNTS[probes - 1] + ROUND_COUNTS[probes]
        return [Condition(2 * summaries[0].rows, doubled)]

    def published(self, option: None, integers: Sequence[int]) -> int:
        return integers[0] if self.terms.exact else int(ROUND_COUNTS[integers[0]])

    def integers(self, option: None, published: int) -> Sequence[int]:
        return [published if self.terms.exact else int(np.searchsorted(ROUND_COUNTS, published))]

    def discloses(self, option: None) -> Disclosure:
        return Disclosure(
            f"the number of rows, {'exactly' if self.terms.exact else 'to the nearest 5, 10, 20 or more'}"
        )


class Rest(NamedTuple):
    series: ColumnFold  # of the rows that are in no group
    is_number: bool


@dataclass(frozen=True)
class HidesTheRest(Counting[Rest, bool]):
    """All rows less the groups leave those with no group. Has each center none of them, or `least_count` values?"""

    def needs_of(self, series: ColumnFold, option: Rest) -> Sequence[Need]:
        return [Need(tallies_for(self.terms), option.series)]

    def ranges(self, option: Rest) -> Sequence[range]:
        return [range(2)]

    def conditions(self, option: Rest, summaries: Sequence[Tally], wanted: int, probes: Ints) -> list[Condition]:
        (tally,) = summaries
        count = tally.beside_commonest if option.is_number else tally.count
        return [Condition(-int(tally.rows > 0 and count < self.terms.least_count))]

    def published(self, option: Rest, integers: Sequence[int]) -> bool:
        return bool(integers[0])

    def integers(self, option: Rest, published: bool) -> Sequence[int]:
        return [int(published)]

    def discloses(self, option: Rest) -> Disclosure:
        return Disclosure("whether some center has just a few rows that are in no group")
