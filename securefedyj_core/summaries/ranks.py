"""How many of a column's values lie in each cell of a fixed grid, which no job can shift.

The counts merge, and their size is bounded whatever the number of rows. An exact fit has the numbers of a few
significant digits for its grid. A rounded fit has the floats themselves, cut to as many bits as memory allows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from securefedyj_core.arrays import Floats, Ints
from securefedyj_core.bounds import LARGEST_MAX_ABS, Bounds

LOWEST_DECADE = -300  # a value smaller than 1e-300 counts as 0
NEAR_TIE = 1e-6  # of a grid step. Float arithmetic is good to 1e-9 of one, and nearer to halfway we round exactly

MANTISSA_BITS = 52
BEFORE_THE_BINADES = (1023 - 201) << MANTISSA_BITS  # a value under 2^-200, which is less than Box-Cox takes, is 0
MOST_CELLS = 1 << 15  # half a megabyte. A step is rarely under 2^-12 of the range that holds the values
COMMON = 256  # a value in more than one of so many rows keeps all its bits


@dataclass(frozen=True)
class DecimalGrid:
    """The numbers of so many significant digits, counted from 0 in both directions."""

    digits: int

    def cells(self, values: Floats) -> Ints:
        """The number of the nearest grid point. Exactly halfway, the one with an even last digit."""
        magnitudes = np.abs(values).clip(10.0**LOWEST_DECADE, LARGEST_MAX_ABS)
        decades = np.floor(np.log10(magnitudes))
        scaled = magnitudes / 10.0**decades * self._least
        cells = self._cell(decades.astype(np.int64), np.rint(scaled).astype(np.int64))
        near_tie = np.abs(scaled - np.floor(scaled) - 0.5) < NEAR_TIE
        ties, positions = np.unique(magnitudes[near_tie], return_inverse=True)
        cells[near_tie] = np.array([self._exact_cell(tie) for tie in ties.tolist()], np.int64)[positions]
        cells[np.abs(values) < 10.0**LOWEST_DECADE] = 0
        return np.where(values < 0, -cells, cells)

    def cell(self, value: float) -> int:
        return int(self.cells(np.array([value]))[0])

    def value(self, cell: int) -> float:
        if cell == 0:
            return 0.0
        decade, step = divmod(abs(cell) - 1, 9 * self._least)
        magnitude = float(f"{self._least + step}e{decade + LOWEST_DECADE - self.digits + 1}")
        return magnitude if cell > 0 else -magnitude

    @property
    def _least(self) -> int:
        """The least whole number of so many digits."""
        return 10 ** (self.digits - 1)

    def _cell(self, decades: Ints, significands: Ints) -> Ints:
        """A significand that has rounded up to the next decade gets that decade's first cell."""
        return 1 + (decades - LOWEST_DECADE) * 9 * self._least + significands - self._least

    def _exact_cell(self, magnitude: float) -> int:
        significand, _, decade = f"{magnitude:.{self.digits - 1}e}".partition("e")
        return int(self._cell(np.array(int(decade)), np.array(int(significand.replace(".", "")))))


@dataclass(frozen=True, repr=False)
class Ranks:
    cells: Ints  # those that hold a value, in order
    counts: Ints

    def merge(self, other: "Ranks") -> "Ranks":
        return _added_up(np.concatenate([self.cells, other.cells]), np.concatenate([self.counts, other.counts]))

    @property
    def count(self) -> int:
        return int(self._running[-1])

    def below(self, cells: Ints) -> Ints:
        """How many values lie in a lower cell than each of these."""
        return self._running[np.searchsorted(self.cells, cells)]

    @cached_property
    def _running(self) -> Ints:
        return np.append(0, np.cumsum(self.counts))


@dataclass(frozen=True)
class RoundedRanks:
    grid: DecimalGrid

    def summarise(self, values: Floats) -> list[Ranks]:
        present = (column[~np.isnan(column)] for column in values)
        return [Ranks(*np.unique(self.grid.cells(column), return_counts=True)) for column in present]

    def check(self, name: str, summary: Ranks, bounds: Bounds) -> None:
        """The column's tally, which every screened column has, checks the bounds."""


def keys_of(values: Floats) -> Ints:
    """Integers in the order of the floats. Each binade takes 2^52 of them, and the first stands for 0 alone."""
    bits = np.abs(values).clip(max=LARGEST_MAX_ABS).view(np.int64) - BEFORE_THE_BINADES
    bits[bits < 1 << MANTISSA_BITS] = 0
    return np.where((values < 0) & (bits > 0), ~bits, bits)


def values_of(keys: Ints) -> Floats:
    bits = np.where(keys < 0, ~keys, keys)
    magnitudes = np.where(bits < 1 << MANTISSA_BITS, 0.0, (bits + BEFORE_THE_BINADES).view(float))
    return np.where(keys < 0, -magnitudes, magnitudes)


@dataclass(frozen=True, repr=False)
class FloatRanks(Ranks):
    """The cells are `keys_of` the values. Where those are too many, all but the common ones lose their last bits."""

    dropped_bits: int = 0

    def merge(self, other: Ranks) -> "FloatRanks":
        assert isinstance(other, FloatRanks)
        merged = super().merge(other)
        return FloatRanks(merged.cells, merged.counts, max(self.dropped_bits, other.dropped_bits)).bounded()

    def bounded(self) -> "FloatRanks":
        if len(self.cells) <= MOST_CELLS:
            return self
        dropped = self.dropped_bits
        while np.count_nonzero(np.diff(self.cells >> dropped)) >= MOST_CELLS:
            dropped += 1
        last_bits = (1 << dropped) - 1
        toward_zero = np.where(self.cells < 0, self.cells | last_bits, self.cells & ~last_bits)
        is_common = self.counts * COMMON > self.counts.sum()
        merged = _added_up(np.where(is_common, self.cells, toward_zero), self.counts)
        return FloatRanks(merged.cells, merged.counts, dropped)


@dataclass(frozen=True)
class ValueRanks:
    def summarise(self, values: Floats) -> list[FloatRanks]:
        present = (column[~np.isnan(column)] for column in values)
        return [FloatRanks(*np.unique(keys_of(column), return_counts=True)).bounded() for column in present]

    def check(self, name: str, summary: FloatRanks, bounds: Bounds) -> None:
        """The column's tally, which every screened column has, checks the bounds."""


def _added_up(cells: Ints, counts: Ints) -> Ranks:
    order = np.argsort(cells, kind="stable")  # which merges runs that are in order
    cells = cells[order]
    starts = np.flatnonzero(np.diff(cells, prepend=cells[:1] - 1))
    return Ranks(cells[starts], np.add.reduceat(counts[order], starts))
