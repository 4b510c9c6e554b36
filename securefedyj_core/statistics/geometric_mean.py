"""The logarithm of a geometric mean, in which a 0 counts as 1, as DESeq2's poscounts has it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from securefedyj_core.arrays import Floats
from securefedyj_core.statistics.ratios import Divisors, Grid, Ratios
from securefedyj_core.statistics.statistic import COUNT_LOG4, Disclosure, Findings, Need, OwnSummaries, Searching
from securefedyj_core.summaries.moments import MomentsOf

EXACT_STEP = -30
REACH = 10  # no float has a larger logarithm than 745
LIKELY = (-1.0, 15.0)  # up to three million reads


@dataclass(frozen=True)
class LogGeometricMean(Ratios[str, float]):
    """The option says of what. Logarithms of counts have a spread near 1, so a rounded fit's step is about 1/(4√n)."""

    is_of_the_column: bool = True  # else there may be more values than its published count

    def needs(self) -> Iterable[Need]:
        return (Need(MomentsOf(logarithms=True), series) for series in self.asked)

    def search(self, findings: Findings) -> Searching[list[float]]:
        def sums(summaries: OwnSummaries) -> tuple[Floats, Floats]:
            counts, means = np.array([(summaries[need].count, summaries[need].mean) for need in self.needs()]).T
            return counts * means, counts

        count_log4 = None if self.terms.exact else self.earlier(findings, COUNT_LOG4)
        grid = Grid(EXACT_STEP if count_log4 is None else -count_log4 - 2, REACH, LIKELY)
        divisors = Divisors.counts(count_log4 if self.is_of_the_column else None)
        found = yield from self.rounded(len(self.asked), sums, grid, divisors, list)
        return list(found.tolist())

    def discloses(self, option: str) -> Disclosure:
        return Disclosure(f"the geometric mean of {option}")
