"""For a study's first table: the share of rows that lack a column, and each level's share of its values.

Half a standard error of a share is 25/√n percent at most. So a rounded fit has whole percents only from 256 values on,
and below that multiples of 2, 4, 8 or 16.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from securefedyj_core.arrays import Ints
from securefedyj_core.statistics.counting import Condition, Counting
from securefedyj_core.statistics.screen import tallies_for
from securefedyj_core.statistics.statistic import ColumnFold, Disclosure, Findings, Found, Need
from securefedyj_core.summaries.counts import LevelTallies, LevelTally, Tally

DESCRIBED_COUNT_LOG4 = "described_count_log4"  # the step that counts for a description
RARE = -1  # searched for as a percentage below 0
WHOLE_PERCENTS_FROM = 4  # a count's power of four
PER_MILLE = 1000


class Percents(NamedTuple):
    levels: int = 0
    step: int = 1  # it is set once the count is known
    whole: int = 100  # in the unit of the step

    @property
    def most_steps(self) -> int:
        return -(-self.whole // self.step)

    def of(self, steps: int) -> int | float:
        parts = min(steps * self.step, self.whole)
        return parts if self.whole == 100 else 100 * parts / self.whole

    def steps_in(self, percent: float) -> int:
        return -(-round(percent * self.whole / 100) // self.step)

    def rounds_to_at_least(self, steps: Ints, part: int, total: int) -> Condition:
        """part/total is at least halfway between that many steps and one fewer."""
        doubled = (steps * self.step).clip(max=self.whole) + (steps - 1) * self.step
        return Condition(2 * self.whole * part - doubled * total)


@dataclass(frozen=True)
class _Percentages(Counting[Percents, Found]):
    counted_by: str = DESCRIBED_COUNT_LOG4

    def narrowed(self, findings: Findings) -> Self:
        step, asked = super().narrowed(findings), {}
        for series, option in step.asked.items():
            count_log4 = findings.get(series, {}).get(self.counted_by)
            halvings = 0 if count_log4 is None else max(0, WHOLE_PERCENTS_FROM - count_log4)
            # With finer shares, the other levels' would give a rare one's.
            asked[series] = option._replace(
                step=1 << halvings, whole=100 if self.terms.least_tail > 1 else option.whole
            )
        return replace(step, asked=asked)

    def _precision(self, option: Percents) -> str:
        if option.whole == PER_MILLE:
            return "in whole percent, or in tenths where `least_tail` is off"
        return "in whole percent" if self.terms.exact else "in whole percent, or more coarsely where the values are few"


@dataclass(frozen=True)
class MissingPercent(_Percentages[int | float]):
    def needs_of(self, series: ColumnFold, option: Percents) -> Sequence[Need]:
        return [Need(tallies_for(self.terms), series)]

    def ranges(self, option: Percents) -> Sequence[range]:
        return [range(option.most_steps + 1)]

    def conditions(self, option: Percents, summaries: Sequence[Tally], wanted: int, probes: Ints) -> list[Condition]:
        (tally,) = summaries
        return [option.rounds_to_at_least(probes, tally.rows - tally.count, tally.rows)]

    def published(self, option: Percents, integers: Sequence[int]) -> int | float:
        return option.of(integers[0])

    def integers(self, option: Percents, published: float) -> Sequence[int]:
        return [option.steps_in(published)]

    def discloses(self, option: Percents) -> Disclosure:
        return Disclosure(f"the share of rows that lack the column, {self._precision(option)}")


@dataclass(frozen=True)
class LevelPercents(_Percentages[tuple[int | float | None, ...]]):
    """A level with fewer values than `least_tail` comes out as None."""

    def needs_of(self, series: ColumnFold, option: Percents) -> Sequence[Need]:
        return [Need(LevelTallies(option.levels), series)]

    def ranges(self, option: Percents) -> Sequence[range]:
        return [range(RARE, option.most_steps + 1)] * option.levels

    def conditions(
        self, option: Percents, summaries: Sequence[LevelTally], wanted: int, probes: Ints
    ) -> list[Condition]:
        counts = summaries[0].counts.tolist()
        is_not_rare = Condition(counts[wanted], self.terms.least_tail)
        return [is_not_rare, option.rounds_to_at_least(probes, counts[wanted], sum(counts))]

    def published(self, option: Percents, integers: Sequence[int]) -> tuple[int | float | None, ...]:
        return tuple(None if steps == RARE else option.of(steps) for steps in integers)

    def integers(self, option: Percents, published: tuple[int | float | None, ...]) -> Sequence[int]:
        return [RARE if percent is None else option.steps_in(percent) for percent in published]

    def discloses(self, option: Percents) -> Disclosure:
        return Disclosure(f"each level's share {self._precision(option)}, or that it is rare")
