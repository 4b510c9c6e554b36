"""Ratios of pooled sums, such as a mean or a covariance, each rounded to the nearest value of a public grid.

The centers pool a dividend and a divisor once. Each question is the sign of dividend - threshold · divisor, for a
public threshold halfway between two values of the grid. So neither sum is opened, and the result gives every answer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from securefedyj_core.arrays import Bools, Floats, Ints, in_fixed_point, off_the_tie
from securefedyj_core.bounds import COUNT_BITS, TIE_GUARD
from securefedyj_core.exchange import Rounds
from securefedyj_core.mpc.arithmetic import Share, StoredShare
from securefedyj_core.mpc.holder import BitShare, ShareHolder
from securefedyj_core.mpc.residues import primes_for
from securefedyj_core.statistics.batches import batches_by_width, signs_in_batches
from securefedyj_core.statistics.searches import Guesses, Tree, cheapest_levels
from securefedyj_core.statistics.statistic import (
    Found,
    Option,
    OwnSummaries,
    Question,
    Searching,
    Statistic,
    to_the_end,
)

ALL_DIGITS = 52  # every value of a grid is a float64
COMPARED_BITS = 24  # below a step: a ratio that close to a threshold may round either way. `off_the_tie` moves it 2^-17
LEAP = 16  # outside the likely range, each question goes so many times as far


@dataclass(frozen=True)
class Grid:
    """The publishable values: the multiples of 2^step that have at most `digits` significant bits.

    Each field is one number for all ratios, or an array with one for each.
    """

    step: Ints | int
    reach: Ints | int  # |ratio| <= 2^reach. This must hold, or the result means nothing
    likely: tuple[Floats | float, Floats | float]  # where to look first
    digits: Ints | int = ALL_DIGITS
    is_signed: Bools | bool = True

    def value(self, index: Ints) -> Floats:
        """The values are numbered in their order, and 0 has the number 0."""
        doublings = np.maximum((np.abs(index) >> (self.digits - 1)) - 1, 0)
        steps = np.abs(index) - (doublings << (self.digits - 1))
        return np.ldexp(np.sign(index) * steps.astype(float), self.step + doublings)

    def index(self, value: Floats | float) -> Ints:
        """Of the next value toward 0."""
        steps = np.ldexp(np.abs(value), -self.step)
        doublings = np.maximum(np.frexp(steps)[1] - self.digits, 0).astype(np.int64)
        index = np.ldexp(steps, -doublings).astype(np.int64) + (doublings << (self.digits - 1))
        return np.where(np.less(value, 0), -index, index)

    def take(self, ratios: Ints) -> "Grid":
        step, digits = (each[ratios] if np.ndim(each) else each for each in map(np.asarray, (self.step, self.digits)))
        return replace(self, step=step, digits=digits)


class Divisors(NamedTuple):
    """What is public of the pooled divisors: 2^least <= divisor < 2^most. Each bit between widens a comparison.

    One that is 0, with a dividend of 0, gives the grid's lowest value.
    """

    least: Ints | int = 0
    most: Ints | int = COUNT_BITS
    are_whole: bool = True  # at every center

    @classmethod
    def counts(cls, count_log4: Ints | None) -> "Divisors":
        """An exact fit does not know their powers of four."""
        return cls() if count_log4 is None else cls(2 * count_log4, 2 * count_log4 + 2)


OwnSums = Callable[[OwnSummaries], tuple[Floats, Floats]]  # this center's terms of each dividend, and of each divisor


@dataclass(repr=False)
class SharedSums:
    """A center's own summaries, and its shares of the dividends and divisors that are being searched."""

    summaries: OwnSummaries
    pooled_for: object = None
    shares: StoredShare | None = None


@dataclass(frozen=True)
class Ratios(Statistic[Option, SharedSums, Found]):
    """A subclass's `search` calls `rounded`, once or several times. A later call can build on an earlier result."""

    COMPARISONS_PER_CANDIDATE: ClassVar[int] = 16  # an iteration by itself is worth so many

    def gather(self, summaries: OwnSummaries) -> SharedSums:
        return SharedSums(summaries)

    def rounded(
        self, count: int, sums: OwnSums, grid: Grid, divisors: Divisors, published: Callable[[Sequence[Found]], Any]
    ) -> Searching[Floats]:
        """`count` ratios. `published` picks them out of the statistic's results again, for a replay."""
        wanted = _Wanted(count, sums, grid, divisors, published)
        largest = np.broadcast_to(grid.index(np.ldexp(1.0, grid.reach)), count) + 1
        low, high = np.where(grid.is_signed, -largest, 0), largest + 1
        likely_low, likely_high = (np.broadcast_to(grid.index(end), count) for end in grid.likely)
        comparisons = self.COMPARISONS_PER_CANDIDATE * self.terms.candidates
        found = yield from to_the_end(
            _Leaps(low, high, likely_low.clip(low, largest), likely_high.clip(low, largest) + 1),
            lambda tree, ratios: _RatioAtLeast(tree, ratios, wanted),
            lambda unfinished: cheapest_levels(unfinished, comparisons),
            to_finish=comparisons,
        )
        return grid.value(found.low)


@dataclass(frozen=True)
class _Leaps(Guesses):
    """Beyond the likely range it leaps outwards, so that a vast possible range costs little."""

    @property
    def is_likely(self) -> Bools:
        return (self.high > self.likely_low) & (self.low < self.likely_high)

    @property
    def probe(self) -> Ints:
        middle = (self.low + self.high) // 2
        up = self.likely_low + LEAP * (self.low - self.likely_low).clip(0, 1 << 58)
        down = self.likely_high - LEAP * (self.likely_high - self.high).clip(0, 1 << 58)
        probe = np.where(self.low >= self.likely_high, np.minimum(up, middle), super().probe)
        return np.where(self.high <= self.likely_low, np.maximum(down, middle), probe)


@dataclass(frozen=True, eq=False)
class _Wanted:
    count: int
    sums: OwnSums
    grid: Grid
    divisors: Divisors
    published: Callable[[Sequence[Any]], Any]

    def each(self, numbers: Ints | int) -> Ints:
        return np.broadcast_to(numbers, self.count)

    @property
    def unit(self) -> Ints:
        """Thresholds are whole multiples of 2^unit."""
        return self.each(self.grid.step - TIE_GUARD)

    @property
    def divisor_fraction(self) -> Ints:
        """The bits kept of a divisor, below its point."""
        if self.divisors.are_whole:
            return self.each(0)
        return self.each(
            np.minimum(self.grid.digits, self.grid.reach - self.grid.step) + TIE_GUARD - self.divisors.least
        )

    def bits(self, ratios: Ints, gaps_log2: Ints) -> Ints:
        """Of a surplus, if the ratio and its threshold differ by under 2^gaps_log2."""
        return gaps_log2 + (self.divisors.most + self.divisor_fraction - self.unit)[ratios] + 2

    def pool(self, holder: ShareHolder, summaries: OwnSummaries) -> Rounds[StoredShare]:
        dividends, divisors = (np.broadcast_to(each, self.count).astype(float) for each in self.sums(summaries))
        fraction = self.divisor_fraction
        integers = np.concatenate([in_fixed_point(dividends, fraction - self.unit), in_fixed_point(divisors, fraction)])
        widest = self.bits(np.arange(self.count), np.maximum(self.each(self.grid.reach), self.grid.step) + 4)
        return holder.pool_for_later(integers.tolist(), primes_for(int(widest.max())))


@dataclass(frozen=True)
class _RatioAtLeast(Question[SharedSums, Any]):
    tree: Tree[_Leaps]
    ratios: Ints  # for each question
    wanted: _Wanted

    def on_shares(self, holder: ShareHolder, local: SharedSums) -> Rounds[BitShare | None]:
        wanted, ratios, states = self.wanted, self.ratios, self.tree.states
        if local.pooled_for is not wanted:
            local.pooled_for, local.shares = wanted, (yield from wanted.pool(holder, local.summaries))
        shares = local.shares
        if shares is None or not holder.computes:
            return None

        grid, units, probes = wanted.grid.take(ratios), wanted.unit[ratios], states.probe
        below, above = grid.value(probes - 1), grid.value(probes)
        steps = np.frexp(above - below)[1] - 1 - units
        thresholds = off_the_tie(in_fixed_point(below, -units - 1) + in_fixed_point(above, -units - 1), steps)
        bits = wanted.bits(ratios, np.frexp(grid.value(states.high) - grid.value(states.low - 1))[1])
        negligible = (steps - COMPARED_BITS + (wanted.divisors.least + wanted.divisor_fraction)[ratios]).clip(min=0)
        spans = bits - negligible

        def signs_of(batch: Ints) -> Rounds[BitShare | None]:
            primes = primes_for(int(bits[batch].max()))
            dividends, divisors = (shares.take(ratios[batch] + start, primes) for start in (0, wanted.count))
            modulus = dividends.ring.modulus
            # The margin makes the answer a sure no where both sums are 0.
            lengths, which = np.unique(negligible[batch] + 1, return_inverse=True)
            margins = Share.public([(1 << length) % modulus for length in lengths.tolist()], primes).stored()
            least = Share.public((thresholds[batch] % modulus).tolist(), primes) * divisors
            surplus = dividends - least - margins.take(which)
            return holder.is_positive(surplus, bits[batch], np.zeros(len(batch), bool), int(spans[batch].max()))

        return (yield from signs_in_batches(holder, batches_by_width(spans), signs_of))

    def replayed(self, published: Sequence[Any]) -> Bools:
        values = np.asarray(self.wanted.published(published), float).ravel()
        return values[self.ratios] >= self.wanted.grid.take(self.ratios).value(self.tree.states.probe)
