"""What the steps of a rounded fit follow from: the count's power of four, and the power of two of the spread.

A standard error is a spread over √n. So these two give every party the same step, and are published with the results.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from securefedyj_core.arrays import Bools, Ints, off_the_tie, powers_of_two
from securefedyj_core.bounds import CONSTANT_SPREAD, COUNT_BITS, PHI_FRACTION, PHI_HEADROOM, TIE_GUARD
from securefedyj_core.exchange import Rounds
from securefedyj_core.mpc.arithmetic import Share, StoredShare
from securefedyj_core.mpc.holder import BitShare, ShareHolder
from securefedyj_core.mpc.residues import primes_for
from securefedyj_core.statistics.batches import batches_by_width, signs_in_batches
from securefedyj_core.statistics.counting import Condition, Counting
from securefedyj_core.statistics.power import PowerSummariser
from securefedyj_core.statistics.screen import tallies_for
from securefedyj_core.statistics.searches import Guesses, Tree, cheapest_levels
from securefedyj_core.statistics.statistic import (
    ColumnFold,
    Disclosure,
    Findings,
    Need,
    OwnSummaries,
    Question,
    Searching,
    Statistic,
    to_the_end,
)
from securefedyj_core.summaries.counts import Tally
from securefedyj_core.summaries.power.sums import LocalColumns
from securefedyj_core.summaries.power.transform import Transformation

LIKELY_COUNTS = range(2, 8)  # 16 to 65,535 values. These and the two ranges around them take three questions
LIKELY_SPREADS = range(-11, 3)  # from calendar years to gene counts, in four questions
COMPARISONS_PER_CANDIDATE = 4
POOLED_PRIMES = primes_for(2 * (PHI_HEADROOM + 1 + PHI_FRACTION + COUNT_BITS))


@dataclass(frozen=True)
class CountLog4(Counting[None, int]):
    """The k with 4^k <= n < 4^(k + 1). Every series must have a value."""

    def needs_of(self, series: ColumnFold, option: None) -> Sequence[Need]:
        return [Need(tallies_for(self.terms), series)]

    def ranges(self, option: None) -> Sequence[range]:
        return [range(COUNT_BITS // 2)]

    def likely(self, possible: range) -> range:
        return LIKELY_COUNTS

    def conditions(self, option: None, summaries: Sequence[Tally], wanted: int, probes: Ints) -> list[Condition]:
        return [Condition(summaries[0].count, 4**probes)]

    def published(self, option: None, integers: Sequence[int]) -> int:
        return integers[0]

    def integers(self, option: None, published: int) -> Sequence[int]:
        return [published]

    def discloses(self, option: None) -> Disclosure:
        return Disclosure("the number of its values, to a factor of four", is_routine=True)


class SharedLogarithms:
    """A center's own columns and, once they are pooled, its shares of n² and of n² times the variance of φ."""

    def __init__(self, own: LocalColumns) -> None:
        self._own = own
        self.is_pooled = False

    def pool(self, holder: ShareHolder) -> Rounds[None]:
        count = len(self._own.counts)
        integers = np.concatenate([self._own.counts, *self._own.sums_of_logarithms()]).tolist()
        pooled = yield from holder.pool_for_later(integers, POOLED_PRIMES)
        self.is_pooled = True
        if holder.computes:
            n, phi, phi_phi = (pooled.take(range(start, start + count)) for start in (0, count, 2 * count))
            self.n_squared: StoredShare = (n * n).stored()
            self.scatter: StoredShare = n.cross(phi_phi, phi, phi).stored()


@dataclass(frozen=True)
class SpreadLog2(Statistic[Transformation, SharedLogarithms, int]):
    """The e with 2^e <= std(φ) < 2^(e + 1), or CONSTANT_SPREAD. φ is the logarithm that the transform is a power of."""

    def needs(self) -> Iterable[Need]:
        return (Need(PowerSummariser.of(option), series) for series, option in self.asked.items())

    def gather(self, summaries: OwnSummaries) -> SharedLogarithms:
        return SharedLogarithms(summaries.arranged(LocalColumns, self.needs()))

    def search(self, findings: Findings) -> Searching[list[int]]:
        count = len(self.asked)
        found = yield from to_the_end(
            Guesses.of([range(CONSTANT_SPREAD, PHI_HEADROOM)] * count, [LIKELY_SPREADS] * count),
            _SpreadAtLeast,
            lambda unfinished: cheapest_levels(unfinished, COMPARISONS_PER_CANDIDATE * self.terms.candidates),
        )
        return list(found.low.tolist())

    def discloses(self, option: Transformation) -> Disclosure:
        return Disclosure("the spread of its logarithms, to a factor of two", is_routine=True)


@dataclass(frozen=True)
class _SpreadAtLeast(Question[SharedLogarithms, int]):
    tree: Tree[Guesses]
    columns: Ints

    def on_shares(self, holder: ShareHolder, local: SharedLogarithms) -> Rounds[BitShare | None]:
        if not local.is_pooled:
            yield from local.pool(holder)
        if not holder.computes:
            return None
        octaves = self.tree.states.probe + PHI_FRACTION
        distinct, which = np.unique(octaves, return_inverse=True)
        thresholds = (off_the_tie(powers_of_two(distinct), distinct) ** 2).tolist()
        bits = 2 * (self.tree.states.high + 1 + PHI_FRACTION + COUNT_BITS)
        spans = bits - (2 * octaves - TIE_GUARD)

        def signs_of(batch: Ints) -> Rounds[BitShare | None]:
            primes, columns = primes_for(int(bits[batch].max())), self.columns[batch]
            least = Share.public(thresholds, POOLED_PRIMES).stored().take(which[batch], primes)
            surplus = local.scatter.take(columns, primes).less(least, local.n_squared.take(columns, primes))
            return holder.is_positive(surplus, bits[batch], np.ones(len(batch), bool), int(spans[batch].max()))

        return (yield from signs_in_batches(holder, batches_by_width(spans), signs_of))

    def replayed(self, published: Sequence[int]) -> Bools:
        return np.array(published)[self.columns] >= self.tree.states.probe
