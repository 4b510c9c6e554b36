"""Do enough of all rows have at least a given value? One bit is opened, and no count."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from securefedyj_core.arrays import Floats, Ints
from securefedyj_core.bounds import Bounds
from securefedyj_core.statistics.counting import Condition, Counting, as_fraction
from securefedyj_core.statistics.statistic import ColumnFold, Disclosure, Need
from securefedyj_core.summaries.counts import LevelTally


class Enough(NamedTuple):
    at_least: float
    share: float


@dataclass(frozen=True)
class Reaching:
    """Counts the rows that fall short of a value or have none, and those that reach it."""

    value: float

    def summarise(self, values: Floats) -> list[LevelTally]:
        reaching = np.count_nonzero(values >= self.value, axis=1)
        return list(map(LevelTally, np.column_stack([values.shape[1] - reaching, reaching])))

    def check(self, name: str, summary: LevelTally, bounds: Bounds) -> None:
        """Any values will do."""


@dataclass(frozen=True)
class Prevalence(Counting[Enough, bool]):
    """A tiny share would ask about the largest value. So the rows must also number `least_tail`, as for a quantile."""

    def needs_of(self, series: ColumnFold, option: Enough) -> Sequence[Need]:
        return [Need(Reaching(option.at_least), series)]

    def ranges(self, option: Enough) -> Sequence[range]:
        return [range(2)]

    def conditions(self, option: Enough, summaries: Sequence[LevelTally], wanted: int, probes: Ints) -> list[Condition]:
        (others, reaching), share = summaries[0].counts.tolist(), as_fraction(option.share)
        surplus = share.denominator * reaching - share.numerator * (others + reaching)
        return [Condition(surplus), Condition(reaching, self.terms.least_tail)]

    def published(self, option: Enough, integers: Sequence[int]) -> bool:
        return bool(integers[0])

    def integers(self, option: Enough, published: bool) -> Sequence[int]:
        return [int(published)]

    def discloses(self, option: Enough) -> Disclosure:
        return Disclosure(f"whether at least {100 * option.share:g}% of all rows have at least {option.at_least:g}")
