"""Which k of a group's columns have the largest pooled variance?

The search is for a cutoff that exactly k variances reach. Each column is compared with it in secret, the answers are
counted in secret, and all that is opened is whether they are fewer or more than k. Only at the last cutoff is each
column's own answer opened. So nobody learns a variance, or the order among the kept or the dropped columns.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from securefedyj_core.arrays import Bools, Ints, in_fixed_point, off_the_tie, wide
from securefedyj_core.bounds import COUNT_BITS, MAX_COLUMNS
from securefedyj_core.exchange import Rounds
from securefedyj_core.mpc.arithmetic import Share, StoredShare
from securefedyj_core.mpc.holder import BitShare, ShareHolder
from securefedyj_core.mpc.residues import primes_for
from securefedyj_core.records import Record
from securefedyj_core.statistics.batches import batches_by_width, signs_in_batches
from securefedyj_core.statistics.ratios import COMPARED_BITS, Grid
from securefedyj_core.statistics.searches import Bisections, Guesses, Tree
from securefedyj_core.statistics.statistic import (
    Disclosure,
    Findings,
    Need,
    OwnSummaries,
    Question,
    Searching,
    Statistic,
    to_the_end,
)
from securefedyj_core.summaries.moments import Moments, MomentsOf

ROUNDED_DIGITS, EXACT_DIGITS = 12, 30  # variances that agree in so many bits are tied, and the earlier column wins
FINEST_STEP = -80  # of a variance
FRACTION = 64  # bits of a mean below its point. The variances then have 48 below their finest step
LIKELY = (2.0**-7, 2.0**8)  # the variance of a logarithm
TALLY_BITS = (2 * MAX_COLUMNS).bit_length()
BELOW, AT, ABOVE = range(3)  # the cutoff. A variance is above it only where ties make that matter


class Contest(NamedTuple):
    group: str
    places: int


class Rank(Record):
    is_kept: bool
    is_tied: bool = False  # for the last place
    cutoff: float = 0.0  # the group's, noted with those that are kept


class SharedVariances:
    """A center's own moments and, once they are pooled, its shares of n² and of n² times the variance."""

    def __init__(self, own: list[Moments], grid: Grid) -> None:
        self._own, self._grid, self._is_pooled = own, grid, False
        self._bits = 2 * (COUNT_BITS + FRACTION) + int(grid.reach) + 2

    def pool(self, holder: ShareHolder) -> Rounds[None]:
        if self._is_pooled:
            return
        self._is_pooled, count = True, len(self._own)
        counts = wide([each.count for each in self._own])
        means = in_fixed_point(np.array([each.mean for each in self._own]), np.full(count, FRACTION))
        scatters = in_fixed_point(np.array([each.scatter for each in self._own]), np.full(count, 2 * FRACTION))
        integers = np.concatenate([counts, counts * means, scatters + counts * means * means])
        pooled = yield from holder.pool_for_later(integers.tolist(), primes_for(self._bits))
        if holder.computes:
            n, sums, squares = (pooled.take(range(start, start + count)) for start in (0, count, 2 * count))
            self._n_squared: StoredShare = (n * n).stored()
            self._scatter: StoredShare = n.cross(squares, sums, sums).stored()

    def reach(self, holder: ShareHolder, series: Ints, cutoffs: Ints) -> Rounds[BitShare | None]:
        """Shares of whether each variance reaches its cutoff, which is given by its index in the grid."""
        distinct, which = np.unique(cutoffs, return_inverse=True)
        values = self._grid.value(distinct)
        steps = np.frexp(self._grid.value(distinct + 1) - values)[1] - 1 + 2 * FRACTION
        thresholds = off_the_tie(in_fixed_point(values, np.full(len(values), 2 * FRACTION)), steps)
        public = Share.public(thresholds.tolist(), primes_for(self._bits)).stored()
        spans = (self._bits - steps + COMPARED_BITS)[which]

        def signs_of(batch: Ints) -> Rounds[BitShare | None]:
            least = public.take(which[batch]) * self._n_squared.take(series[batch])
            surplus, bits = self._scatter.take(series[batch]) - least, np.full(len(batch), self._bits)
            return holder.is_positive(surplus, bits, np.ones(len(batch), bool), int(spans[batch].max()))

        return signs_in_batches(holder, batches_by_width(spans), signs_of)


@dataclass(frozen=True)
class LargestVariances(Statistic[Contest, SharedVariances, Rank]):
    @property
    def grid(self) -> Grid:
        reach = 2 * math.frexp(self.terms.bounds.max_abs)[1]
        return Grid(FINEST_STEP, reach, LIKELY, EXACT_DIGITS if self.terms.exact else ROUNDED_DIGITS)

    def needs(self) -> Iterable[Need]:
        return (Need(MomentsOf(), series) for series in self.asked)

    def gather(self, summaries: OwnSummaries) -> SharedVariances:
        return SharedVariances([summaries[need].within(self.terms.bounds.max_abs) for need in self.needs()], self.grid)

    def search(self, findings: Findings) -> Searching[list[Rank]]:
        by_contest = defaultdict(list)
        for index, (series, contest) in enumerate(self.asked.items()):
            by_contest[contest, series.fold].append(index)
        fields = [_Field(np.array(own), it.places) for (it, _), own in by_contest.items() if len(own) > it.places]
        cutoffs, has_ties = yield from self._cutoffs(fields)

        cutoff_of, low, high = (np.full(len(self.asked), start) for start in (0, AT, AT + 1))
        for field, cutoff, is_tied in zip(fields, cutoffs, has_ties, strict=True):
            cutoff_of[field.series], low[field.series] = cutoff, BELOW if cutoff else AT
            high[field.series] += is_tied
        sides = yield from to_the_end(
            Bisections(low, high), lambda tree, series: _Reaches(tree, series, cutoff_of[series]), lambda count: 1
        )

        ranks = [Rank(is_kept=True)] * len(self.asked)
        for field, cutoff, is_tied in zip(fields, self.grid.value(cutoffs).tolist(), has_ties.tolist(), strict=True):
            in_order = field.series[np.argsort(-sides.low[field.series], kind="stable")]
            for place, index in enumerate(in_order.tolist()):
                is_kept, is_at = place < field.places, sides.low.item(index) == AT
                ranks[index] = Rank(is_kept=is_kept, is_tied=is_tied and is_at, cutoff=cutoff * is_kept)
        return ranks

    def _cutoffs(self, fields: Sequence["_Field"]) -> Searching[tuple[Ints, Bools]]:
        """Each search ends at the first cutoff that leaves as many columns as places, or else at a tie."""
        likely_low, likely_high, highest = self.grid.index(np.array([*LIKELY, 2.0**self.grid.reach])).tolist()
        searches = Guesses.of([range(highest)] * len(fields), [range(likely_low, likely_high)] * len(fields))
        has_ties = np.ones(len(fields), bool)
        while len(unfinished := np.flatnonzero(~searches.done)):
            own = searches.take(unfinished)
            twice = Tree(searches.take(np.repeat(unfinished, 2)), 1)
            (answers,) = yield [_HowManyReach(twice, [fields[at] for at in unfinished.tolist()], self.grid)]
            are_enough, are_too_many = answers.reshape(-1, 2).T
            low, high = (
                np.where(are_enough, own.probe, own.low),
                np.where(are_too_many, own.high, own.probe + are_enough),
            )
            searches = searches.updated(unfinished, replace(own, low=low, high=high))
            has_ties[unfinished] = are_too_many | ~are_enough
        return searches.low, has_ties

    def stored(self, found: Rank) -> dict[str, Any]:
        return {self.name: found.model_dump(exclude_defaults=True)}

    def discloses(self, option: Contest) -> Disclosure:
        return Disclosure(
            f"whether its variance is among the {option.places:,} largest of the group, or ties for the last place, "
            "and one cutoff between those and the others"
        )


class _Field(NamedTuple):
    """Those that compete, in one group and fold."""

    series: Ints
    places: int


@dataclass(frozen=True)
class _HowManyReach(Question[SharedVariances, Rank]):
    """Two questions for each field: do the variances that reach the probe fill its places, and are they more?"""

    tree: Tree[Guesses]
    fields: Sequence[_Field]
    grid: Grid

    def on_shares(self, holder: ShareHolder, local: SharedVariances) -> Rounds[BitShare | None]:
        yield from local.pool(holder)
        if not holder.computes:
            return None
        sizes = [len(field.series) for field in self.fields]
        series = np.concatenate([field.series for field in self.fields])
        reaching = yield from local.reach(holder, series, np.repeat(self.tree.states.probe[::2], sizes))
        assert reaching
        doubled = yield from holder.count_ones(reaching, np.cumsum([0, *sizes[:-1]]))
        surplus = (doubled - Share.public([2 * field.places for field in self.fields], 1)).stored()
        twice, or_zero = np.repeat(np.arange(len(sizes)), 2), [True, False] * len(sizes)
        return (yield from holder.is_positive(surplus.take(twice), [TALLY_BITS] * len(twice), or_zero, TALLY_BITS))

    def replayed(self, published: Sequence[Rank]) -> Bools:
        answers = []
        for field, probe in zip(self.fields, self.grid.value(self.tree.states.probe[::2]), strict=True):
            ranks = [published[index] for index in field.series]
            cutoff, has_ties = max(rank.cutoff for rank in ranks), any(rank.is_tied for rank in ranks)
            answers += [probe <= cutoff, probe < cutoff or (probe == cutoff and has_ties)]
        return np.array(answers)


@dataclass(frozen=True)
class _Reaches(Question[SharedVariances, Rank]):
    """Does each variance reach the cutoff, or the next value of the grid?"""

    tree: Tree[Bisections]
    series: Ints
    cutoffs: Ints

    def on_shares(self, holder: ShareHolder, local: SharedVariances) -> Rounds[BitShare | None]:
        if not holder.computes:
            return None
        return (yield from local.reach(holder, self.series, self.cutoffs + self.tree.states.probe - AT))

    def replayed(self, published: Sequence[Rank]) -> Bools:
        sides = np.array([AT if rank.is_tied else ABOVE * rank.is_kept for rank in published])
        return sides[self.series] >= self.tree.states.probe
