"""The guards: may anything be opened of this column? One bit says so, and not which rule or center said no."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from securefedyj_core.arrays import Ints
from securefedyj_core.statistics.counting import Condition, Counting
from securefedyj_core.statistics.statistic import ColumnFold, Disclosure, Need, Terms
from securefedyj_core.summaries.counts import Tallies, Tally

SHORT_SCORE = 10  # with fewer different values, a column is a score, and no measurement

FailedRule = Literal["empty", "least_count", "least_tail"]


class Demand(NamedTuple):
    """What a series must pass."""

    fits: tuple[ColumnFold, ...]  # each needs `least_values` in all
    parts: tuple[tuple[ColumnFold, int], ...]  # each must hide in a crowd of so many
    least_values: int = 1
    is_number: bool = True

    @classmethod
    def of(cls, fits: tuple[ColumnFold, ...], least_values: int, is_number: bool, terms: Terms) -> "Demand":
        """`fits` are the fit of all training rows and those without each fold, or any one fit by itself.

        Differences between exact fits show each fold, so there a fold alone must hide in the crowd. Rounded fits
        show no such thing. There a fit without a fold needs half its share of the crowd, which chance all but never
        takes from a column that passes as a whole.
        """
        (whole, *others), least = fits, terms.least_count
        if not least:
            return cls(fits, (), least_values, is_number)
        if terms.exact and others:
            parts = [(fit._replace(is_fold_alone=True), least) for fit in others]
        else:
            half_its_share = math.ceil(least * (len(others) - 1) / (2 * len(others))) if others else 0
            parts = [(whole, least), *((fit, half_its_share) for fit in others)]
        return cls(fits, tuple(parts), least_values, is_number)


def tallies_for(terms: Terms) -> Tallies:
    return Tallies(max(terms.least_count, SHORT_SCORE))


@dataclass(frozen=True)
class Screen(Counting[Demand, bool]):
    def needs_of(self, series: ColumnFold, option: Demand) -> Sequence[Need]:
        tallies = tallies_for(self.terms)
        return [Need(tallies, each) for each in (*option.fits, *(part for part, _ in option.parts))]

    def ranges(self, option: Demand) -> Sequence[range]:
        return [range(2)]

    def conditions(self, option: Demand, summaries: Sequence[Tally], wanted: int, probes: Ints) -> list[Condition]:
        fits, parts = summaries[: len(option.fits)], summaries[len(option.fits) :]
        conditions = [Condition(tally.count, option.least_values) for tally in fits]
        if option.least_values == 1 and parts:
            conditions = []  # they follow from those below, and a single condition saves a round
        for tally, (_, least) in zip(parts, option.parts, strict=True):
            # Each center counts for k at most. So of (t + 1)·k in all, any t parties lack at least k.
            count = tally.beside_commonest if option.is_number else tally.count
            conditions.append(Condition(min(count, least), (self.terms.threshold + 1) * least))
        return conditions

    def failed_rule(self, series: ColumnFold, centers: Sequence[Mapping[Need, Any]]) -> FailedRule | None:
        """Why a series does not pass. This takes every center's summaries, so only a simulation can ask."""
        option = self.asked[series]
        tallies = [[summaries[need] for need in self.needs_of(series, option)] for summaries in centers]
        if not any(own[0].count for own in tallies):
            return "empty"
        by_center = [self.conditions(option, own, 0, np.ones(1, np.int64)) for own in tallies]
        holds = [bool(sum(term for term, _ in same) >= same[0].least) for same in zip(*by_center, strict=True)]
        if not all(holds[len(holds) - len(option.parts) :]):
            return "least_count"
        if all(holds):
            return None
        return "least_tail" if option.least_values > 1 else "empty"

    def published(self, option: Demand, integers: Sequence[int]) -> bool:
        return bool(integers[0])

    def integers(self, option: Demand, published: bool) -> Sequence[int]:
        return [int(published)]

    def discloses(self, option: Demand) -> Disclosure:
        return Disclosure("whether the column has enough values to pass the centers' policies", is_routine=True)
