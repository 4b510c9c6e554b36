"""A ratio of pooled sums comes out as the nearest value of its grid."""

from dataclasses import dataclass

import numpy as np
import pytest

from securefedyj_core.statistics.fit import replay
from securefedyj_core.statistics.ratios import Divisors, Grid, Ratios
from securefedyj_core.statistics.statistic import ColumnFold, Disclosure, Need, Terms
from tests.core.statistics.running import one_stage, run_steps


@dataclass(frozen=True)
class AsTheyAre:
    def summarise(self, values):
        return list(values)


@dataclass(frozen=True)
class Quotients(Ratios[tuple, float]):
    def needs(self):
        return [Need(AsTheyAre(), series) for series in self.asked]

    def search(self, findings):
        def sums(summaries):
            return tuple(np.array([summaries[need] for need in self.needs()]).T)

        found = yield from self.rounded(len(self.asked), sums, *self.asked[ColumnFold(0)], published=list)
        return found.tolist()

    def discloses(self, option):
        return Disclosure("a quotient")


def found(dividends, divisors, grid, known):
    """The arrays have a row for each center."""
    series = [ColumnFold(index) for index in range(dividends.shape[1])]
    stages = one_stage([Quotients("quotient", dict.fromkeys(series, (grid, known)), Terms(candidates=32))])
    tables = [dict(zip(series, np.c_[a, b], strict=True)) for a, b in zip(dividends, divisors, strict=True)]
    fit, _ = run_steps(stages, tables)
    np.testing.assert_equal(replay(stages, fit.findings), fit.opened)
    return np.array([fit.findings[each]["quotient"] for each in series])


@pytest.mark.parametrize("digits", [52, 5])
@pytest.mark.parametrize("are_whole", [True, False])
def test_each_ratio_is_rounded_to_its_own_step_and_to_the_digits(digits, are_whole):
    random = np.random.default_rng(0)
    divisors = random.integers(1, 300, (3, 40)) / (1 if are_whole else 7)
    dividends = random.normal(size=(3, 40)) * divisors * 10 ** random.uniform(-3, 7, 40)
    step = random.integers(-12, 3, 40)
    ratios = dividends.sum(axis=0) / divisors.sum(axis=0)
    steps = 2.0 ** np.maximum(step, np.frexp(ratios)[1] - digits)
    result = found(dividends, divisors, Grid(step, 30, (-4, 4), digits), Divisors(-2, 10, are_whole))
    np.testing.assert_array_equal(result, np.round(ratios / steps) * steps)


def test_ties_round_up_the_reach_is_reached_and_no_divisor_gives_the_lowest_value():
    dividends, divisors = np.zeros((2, 3, 4))
    dividends[0], divisors[1] = [3, 64, 0, 0], [2, 4, 5, 0]
    assert found(dividends, divisors, Grid(0, 4, (0, 2), is_signed=False), Divisors()).tolist() == [2, 16, 0, 0]
