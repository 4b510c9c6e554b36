"""Standard scaling: the mean and std of the transformed values, at the λ found.

Neither the count nor an exact sum is opened. Each is found by comparisons with public thresholds:

1. The octave of the std, which sets the step between publishable values. For a constant, that of its value.
2. The std and the mean, side by side, as whole numbers of steps.

With n about 4^k and the std about 2^e, the mean's step is 2^(e - k - 1) and the std's half of that: each about
half a standard error. An exact fit has 2^(e - 24) for both.

Thresholds lie just short of halfway between two publishable values, so results are rounded to nearest.
All sizes here are in the fixed point of each column's λ.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from securefedyj_core.arrays import Bools, Ints, WideInts, bit_lengths, nearest_float, off_the_tie, powers_of_two, wide
from securefedyj_core.bounds import LEAST_STD_BITS, TIE_GUARD, Bounds
from securefedyj_core.exchange import Rounds, together
from securefedyj_core.mpc.arithmetic import Share, StoredShare
from securefedyj_core.mpc.holder import BitShare, ShareHolder
from securefedyj_core.mpc.residues import primes_for, ring
from securefedyj_core.statistics.batches import Shelves, signs_in_batches
from securefedyj_core.statistics.power import PowerSummariser
from securefedyj_core.statistics.searches import Gallops, Guesses, Tree, cheapest_levels
from securefedyj_core.statistics.statistic import (
    COUNT_LOG4,
    POWER,
    SPREAD_LOG2,
    Disclosure,
    Findings,
    Need,
    OwnSummaries,
    Question,
    Searching,
    Statistic,
    to_the_end,
)
from securefedyj_core.summaries.power.parameters import ColumnParameters, Status, exact_psi, zero_of_psi
from securefedyj_core.summaries.power.sums import LocalColumns
from securefedyj_core.summaries.power.transform import Transformation

DIGITS = 24  # an exact std is opened to this many bits, and the mean to the same step: z is right to 1e-7
CONSTANT_DIGITS = 52  # a constant is opened as the float64 it is
LOWEST_OCTAVE = DIGITS + 2  # every std lies well above
LIKELY_OCTAVES = range(-10, 20)  # of the std, about the spread of φ. Five questions
COMPARISONS_PER_CANDIDATE = 48  # an iteration is worth so many: a comparison is narrow, and needs no sums
COMPARISONS_TO_FINISH = 16  # for each candidate


class Moment(IntEnum):
    """What can be compared with a threshold. Each is a ratio of two pooled integers."""

    MEAN = 0  # Σy / n
    SIZE_SQUARED = 1  # the variance, (n·Σy² - (Σy)²) / n². For a constant, the square of the mean


class Comparisons(NamedTuple):
    """Is each moment at least its threshold? They differ by under 2^(gap - 1), and 2^resolution is negligible."""

    columns: Ints
    moments: Ints
    thresholds: WideInts
    gaps: Ints
    resolutions: Ints


class Unscaled:
    """What is public of each column before it is scaled."""

    def __init__(self, columns: Sequence[ColumnParameters], bounds: Bounds, sizes: tuple[Ints, Ints] | None) -> None:
        """`sizes` are the count's power of four and the spread's power of two. An exact fit does not know them."""
        self.columns = columns
        self.lambdas = np.array([column.lambda_ for column in columns])
        self.is_constant = np.array([column.status is Status.CONSTANT for column in columns])
        self.scales = bounds.scales(self.lambdas, np.array([column.method == "box-cox" for column in columns]))
        if sizes is None:
            self.digits = self.mean_digits = np.full(len(columns), DIGITS)
            self.least_count_bits = self.spread_log2 = np.zeros(len(columns), int)
        else:
            count_log4, self.spread_log2 = sizes
            self.digits, self.mean_digits, self.least_count_bits = count_log4 + 2, count_log4 + 1, 2 * count_log4
            self.scales = self.scales.knowing(count_log4, self.spread_log2.clip(min=-LEAST_STD_BITS))
        self.shelves = Shelves(2 * (self.scales.bits + self.scales.count_bits + 2))
        # A constant is opened as x itself: Box-Cox's x - 1 would lose a tiny one.
        self.origins = wide([zero_of_psi(c.method) if c.status is Status.CONSTANT else 0 for c in columns])

    def steps(self, columns: Ints, octaves: Ints) -> Ints:
        """The publishable values in an octave are 2^step apart. A constant's step stays above the rounding noise."""
        of_constant = np.maximum(octaves - CONSTANT_DIGITS, DIGITS)
        return np.where(self.is_constant[columns], of_constant, octaves - self.digits[columns])

    def mean_steps(self, octaves: Ints) -> Ints:
        steps = self.steps(np.arange(len(octaves)), octaves)
        return np.where(self.is_constant, steps, octaves - self.mean_digits)

    def asymptote(self, column: int) -> int:
        """The bound of psi, or 0 if it has none within reach. A mean can lie hundreds of bits from it."""
        lam, method = self.columns[column].lambda_, self.columns[column].method
        if lam < 0 or (lam > 0 and method == "box-cox"):
            asymptote = -1 / mpq(lam)
        elif lam > 2:
            asymptote = 1 / (2 - mpq(lam))
        else:
            return 0
        if abs(asymptote) >= 2 ** self.scales.headroom.item(column):
            return 0
        return int((asymptote.numerator << self.scales.fraction.item(column)) // asymptote.denominator)


class SharedMoments:
    """A center's own columns and, once they are pooled, its shares of each moment's dividend and divisor."""

    def __init__(self, own: LocalColumns) -> None:
        self._own = own
        self.is_pooled = False

    def pool(self, holder: ShareHolder, unscaled: Unscaled) -> Rounds[None]:
        counts, scales = self._own.counts, unscaled.scales
        sums = self._own.sums_at(np.arange(len(counts)), unscaled.lambdas, scales)
        y = sums.y + ((counts * unscaled.origins) << scales.fraction)
        y_y = np.where(unscaled.is_constant, 0, sums.y_y)
        self._shelves = unscaled.shelves

        def pool_batch(batch: Ints) -> Rounds[tuple[StoredShare, StoredShare] | None]:
            primes = primes_for(int(self._shelves.widths[batch].max()))
            pooled = yield from holder.pool(np.concatenate([counts[batch], y[batch], y_y[batch]]).tolist(), primes)
            return _ratios(pooled, unscaled.is_constant[batch]) if holder.computes else None

        ratios = yield from together([pool_batch(batch) for batch in self._shelves.batches])
        self._ratios, self.is_pooled = [ratio for ratio in ratios if ratio], True

    def surplus(self, columns: Ints, moments: Ints, thresholds: WideInts, primes: int) -> Share:
        """dividend - threshold · divisor, of degree 2t. The columns are of one shelf."""
        shelf = self._shelves.batch_of[columns[0]]
        dividends, divisors = self._ratios[shelf]
        places = moments * len(self._shelves.batches[shelf]) + self._shelves.place_of[columns]
        public = Share.public((thresholds % ring(primes).modulus).tolist(), primes)
        return dividends.take(places, primes).less(public, divisors.take(places, primes))


def _ratios(pooled: Share, is_constant: Bools) -> tuple[StoredShare, StoredShare]:
    """The dividends and the divisors, one `Moment` after the other."""
    n, y, y_y = pooled.split(3)
    scatter = n.cross(y_y, y, y)  # for a constant, whose Σy² was left out, that is -(Σy)²
    signs = Share.public(np.where(is_constant, -1, 1), n.ring.size)
    return Share.join(y, signs * scatter).stored(), Share.join(n, n * n).stored()


@dataclass(frozen=True)
class Standard(Statistic[Transformation, SharedMoments, ColumnParameters]):
    """Adds the mean and std to what `Power` found."""

    def needs(self) -> Iterable[Need]:
        return (Need(PowerSummariser.of(option), series) for series, option in self.asked.items())

    def gather(self, summaries: OwnSummaries) -> SharedMoments:
        return SharedMoments(summaries.arranged(LocalColumns, self.needs()))

    def search(self, findings: Findings) -> Searching[list[ColumnParameters]]:
        sizes = None
        if not self.terms.exact:
            sizes = self.earlier(findings, COUNT_LOG4), self.earlier(findings, SPREAD_LOG2 + self.suffix)
        unscaled = Unscaled([findings[series][POWER + self.suffix] for series in self.asked], self.terms.bounds, sizes)
        octaves = yield from self._octaves(unscaled)
        means, stds = yield from self._means_and_stds(unscaled, octaves)

        fitted = []
        for index, column in enumerate(unscaled.columns):
            one = 1 << unscaled.scales.fraction.item(index)
            mean, std = mpq(means[index], one) - unscaled.origins[index], nearest_float(mpq(stds[index], one))
            fitted.append(ColumnParameters.standardised(column.status, column.lambda_, mean, std, column.method))
        return fitted

    def discloses(self, option: Transformation) -> Disclosure:
        precision = "7 digits" if self.terms.exact else "about half a standard error"
        return Disclosure(f"its mean and standard deviation to {precision}, or its value if all values are the same")

    def _levels(self, unfinished: int) -> int:
        return cheapest_levels(unfinished, COMPARISONS_PER_CANDIDATE * self.terms.candidates)

    def _octaves(self, unscaled: Unscaled) -> Searching[Ints]:
        """The e with 2^e <= size < 2^(e + 1), once the size is rounded."""

        def ask(tree: Tree[Guesses], columns: Ints) -> _MomentAtLeast:
            octaves = tree.states.probe
            steps_below = unscaled.steps(columns, octaves - 1)
            thresholds = off_the_tie(powers_of_two(octaves) - powers_of_two(steps_below - 1), steps_below)
            moments = np.full(len(columns), Moment.SIZE_SQUARED)
            gaps, resolutions = 2 * tree.states.high + 2, octaves + steps_below - TIE_GUARD
            return _MomentAtLeast(tree, unscaled, Comparisons(columns, moments, thresholds**2, gaps, resolutions))

        expected = unscaled.scales.fraction + unscaled.spread_log2
        lows, highs = np.full(len(expected), LOWEST_OCTAVE), unscaled.scales.bits + 1
        guesses = Guesses(lows, highs, expected + LIKELY_OCTAVES.start, expected + LIKELY_OCTAVES.stop)
        found = yield from to_the_end(guesses, ask, self._levels)
        return found.low

    def _means_and_stds(self, unscaled: Unscaled, octaves: Ints) -> Searching[tuple[WideInts, WideInts]]:
        """A constant in the lowest octave is 0."""
        with_mean = np.flatnonzero(~unscaled.is_constant | (octaves > LOWEST_OCTAVE))
        with_std = np.flatnonzero(~unscaled.is_constant)
        columns_searched = np.concatenate([with_mean, with_std])
        steps = np.concatenate([unscaled.mean_steps(octaves)[with_mean], unscaled.steps(with_std, octaves[with_std])])
        mean_steps = steps[: len(with_mean)]

        mean_bits = np.where(unscaled.is_constant, octaves + 1, unscaled.scales.bits)
        reach = powers_of_two(mean_bits[with_mean] - mean_steps)
        asymptotes = [0 if unscaled.is_constant[c] else unscaled.asymptote(c) for c in with_mean.tolist()]
        for_means = Gallops.within(-reach, reach + 1, wide(asymptotes) >> mean_steps, octaves[with_mean] - mean_steps)
        least_std = powers_of_two(unscaled.digits[with_std])
        for_stds = Gallops.within(least_std, 2 * least_std, 0 * least_std, unscaled.digits[with_std])

        def ask(tree: Tree[Gallops], owners: Ints) -> _MomentAtLeast:
            columns, is_std, search = columns_searched[owners], owners >= len(with_mean), tree.states
            step = steps[owners]
            half_steps = 2 * search.probe - 1  # halfway between the probe and the value below it
            thresholds = off_the_tie(half_steps << (step - 1), step)
            thresholds[is_std] **= 2
            # Squaring a std multiplies each difference by between 2 and 4 times 2^octave.
            gaps = bit_lengths(search.high - search.low) + step + 2 + is_std * (octaves[columns] + 2)
            resolutions = step - TIE_GUARD + is_std * octaves[columns]
            moments = np.where(is_std, Moment.SIZE_SQUARED, Moment.MEAN)
            return _MomentAtLeast(tree, unscaled, Comparisons(columns, moments, thresholds, gaps, resolutions))

        to_finish = 0 if self.terms.exact else COMPARISONS_TO_FINISH * self.terms.candidates
        found = yield from to_the_end(Gallops.join([for_means, for_stds]), ask, self._levels, to_finish)
        means, stds = np.zeros((2, len(octaves)), object)
        means[with_mean], stds[with_std] = np.split(found.low << steps, [len(with_mean)])
        return means, stds


@dataclass(frozen=True)
class _MomentAtLeast(Question[SharedMoments, ColumnParameters]):
    tree: Tree[Any]
    unscaled: Unscaled
    comparisons: Comparisons

    def on_shares(self, holder: ShareHolder, local: SharedMoments) -> Rounds[BitShare | None]:
        if not local.is_pooled:
            yield from local.pool(holder, self.unscaled)
        if not holder.computes:
            return None
        columns, moments, thresholds, gaps, resolutions = self.comparisons
        powers_of_n: Ints = np.where(moments == Moment.MEAN, 1, 2)  # in the divisor
        bits: Ints = gaps + powers_of_n * self.unscaled.scales.count_bits[columns]
        spans = bits - resolutions.clip(min=0) - powers_of_n * self.unscaled.least_count_bits[columns]

        def signs_of(batch: Ints) -> Rounds[BitShare | None]:
            primes = primes_for(int(bits[batch].max()))
            surplus = local.surplus(columns[batch], moments[batch], thresholds[batch], primes)
            return holder.is_positive(surplus, bits[batch], np.ones(len(batch), bool), int(spans[batch].max()))

        return (yield from signs_in_batches(holder, self.unscaled.shelves.batches_of(columns, spans), signs_of))

    def replayed(self, published: Sequence[ColumnParameters]) -> Bools:
        fractions = self.unscaled.scales.fraction.tolist()
        values = [_moments_of(column, fraction) for column, fraction in zip(published, fractions, strict=True)]
        columns, moments, thresholds, _, _ = self.comparisons
        return np.asarray(np.array(values, object)[columns, moments] >= thresholds)


def _moments_of(column: ColumnParameters, fraction: int) -> tuple[mpq, mpq]:
    """In the order of `Moment`."""
    assert column.pivot is not None
    unit = 2**fraction
    if column.status is Status.CONSTANT:
        value = mpq(column.pivot) * unit
        return value, value**2
    std = mpq(column.std) * unit
    return exact_psi(column.lambda_, column.pivot, column.method) * unit + mpq(column.shift) * std, std**2
