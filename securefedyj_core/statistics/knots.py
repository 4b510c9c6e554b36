"""Evenly spaced quantiles, as many as the pooled count allows: with more, they would be the patients' own values."""

from dataclasses import dataclass, replace
from typing import Any, Self

from securefedyj_core.statistics.quantiles import Quantiles, RoundedQuantiles, Wanted
from securefedyj_core.statistics.statistic import COUNT_LOG4, Disclosure, Findings, Statistic

INTERVALS = (4, 12, 48, 100)  # each has the quartiles among its knots
LEAST_PER_INTERVAL = 5  # values, or `least_tail` if that is more
KNOTS_COUNT_LOG4 = f"{COUNT_LOG4}_of_knots"  # in an exact fit, which has no other count


def knot_shares(count_log4: int, least_tail: int) -> tuple[float, ...]:
    most = 4**count_log4 // max(LEAST_PER_INTERVAL, least_tail)
    intervals = max((each for each in INTERVALS if each <= most), default=INTERVALS[0])
    return tuple(knot / intervals for knot in range(1, intervals))


@dataclass(frozen=True)
class _Knots(Statistic[Wanted, Any, Any]):
    """The option asks for the quartiles alone, which the guards then demand. The count adds the other knots."""

    def narrowed(self, findings: Findings) -> Self:
        statistic, asked = super().narrowed(findings), {}
        for series, option in statistic.asked.items():
            count_log4 = findings.get(series, {}).get(KNOTS_COUNT_LOG4 if self.terms.exact else COUNT_LOG4)
            asked[series] = option._replace(shares=knot_shares(count_log4 or 0, self.terms.least_tail))
        return replace(statistic, asked=asked)

    def discloses(self, option: Wanted) -> Disclosure:
        precision = f"some patient's value to {option.grid.digits} digits"
        if not self.terms.exact:
            precision = "rounded unless many patients have that very value, with the spread around it"
        return Disclosure(f"up to 99 quantiles, about {LEAST_PER_INTERVAL} values apart or more, each {precision}")


@dataclass(frozen=True)
class Knots(_Knots, Quantiles):
    def loaded(self, option: Wanted, entries: dict[str, Any]) -> dict[float, float]:
        return _within_0_and_1(super().loaded(option, entries))


@dataclass(frozen=True)
class RoundedKnots(_Knots, RoundedQuantiles):
    def loaded(self, option: Wanted, entries: dict[str, Any]) -> Any:
        return _within_0_and_1(super().loaded(option, entries))


def _within_0_and_1(knots: dict[float, float]) -> dict[float, float]:
    if not all(0 < share < 1 for share in knots):
        raise ValueError("a share is out of range")
    return knots
