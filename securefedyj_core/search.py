"""Searches that advance by one yes-or-no answer at a time. Everything here is public.

Every search asks "is the wanted value above my probe?". Its state is therefore a function of the
answers so far, and its result determines all the answers: that is why opening them costs nothing.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Self

import numpy as np

from securefedyj_core.arrays import Bools, Floats, Ints
from securefedyj_core.bounds import END_BITS, Bounds

BISECTIONS = 30  # after the doubling; 2^-30 < 1e-9
# 1 is the nearer end of two brackets, and a result must tell which it was. So the upper one starts here.
JUST_ABOVE_ONE = 1 + 2.0 ** -(BISECTIONS + 1)
NUDGE = 2.0**-24  # of |λ|, or of 1 over the spread: far above the rounding noise, and far below any standard error
LARGEST_NUDGE = 20  # bits of that 1 over the spread, which keeps it inside every bracket
FARTHEST_START = 3  # bits. Beyond 8, λ may be inadmissible
STEEPEST = 2.0**6  # the most that counts as a flat slope. It keeps a tilted Σφ within PHI_HEADROOM


@dataclass(frozen=True)
class Searches(ABC):
    """Every field is an array with one entry per search."""

    @property
    @abstractmethod
    def done(self) -> Bools: ...

    @abstractmethod
    def after(self, above: Bools) -> Self:
        """Each search after one more answer. None of them is done yet."""

    @property
    def is_likely(self) -> Bools:
        """Whether it is worth asking ahead for the case that a search comes to stand here."""
        return np.ones(len(self), bool)

    def __len__(self) -> int:
        return len(self._arrays()[0])

    def take(self, indices: Ints) -> Self:
        return type(self)(*(array[indices] for array in self._arrays()))

    def updated(self, indices: Ints, searches: Self) -> Self:
        """A copy, with these searches in the place of those at `indices`."""
        copies = [array.copy() for array in self._arrays()]
        for copy, entries in zip(copies, searches._arrays(), strict=True):
            copy[indices] = entries
        return type(self)(*copies)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        by_field = zip(*(part._arrays() for part in parts), strict=True)
        return cls(*(np.concatenate(arrays) for arrays in by_field))

    def _arrays(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]


@dataclass(frozen=True)
class Brackets(Searches):
    """expYJ: start at 0, double outwards until the sign flips, then bisect."""

    low: Floats
    high: Floats
    steps_left: Ints  # not counting what is left of the doubling

    @staticmethod
    def unbounded(count: int) -> "Brackets":
        return Brackets(np.full(count, -np.inf), np.full(count, np.inf), np.full(count, BISECTIONS))

    @property
    def done(self) -> Bools:
        return np.asarray(self.steps_left == 0)

    @property
    def probe(self) -> Floats:
        return self._probe_from(1.0)

    def _probe_from(self, first: Floats | float) -> Floats:
        """`first` is where the doubling goes after 0."""
        open_below, open_above = np.isinf(self.low), np.isinf(self.high)
        low, high = np.where(open_below, 0, self.low), np.where(open_above, 0, self.high)
        doubled = np.where(open_above, np.maximum(2 * low, first), np.minimum(2 * high, -first))
        return np.where(open_below == open_above, (low + high) / 2, doubled)  # which starts at 0

    def resumed(self) -> "Brackets":
        """The same searches, to be run to their end, where a subclass stopped them early."""
        return Brackets(self.low, self.high, self.steps_left)

    @property
    def asked_at(self) -> Floats:
        """Where the slope is taken: at the probe, but for that at 1."""
        probe = self.probe
        return np.where(probe == 1, JUST_ABOVE_ONE, probe)

    def after(self, above: Bools) -> Self:
        probe, was_bounded = self.probe, np.isfinite(self.high - self.low)
        low, high = np.where(above, probe, self.low), np.where(above, self.high, probe)
        return replace(self, low=low, high=high, steps_left=self.steps_left - was_bounded)

    @property
    def result(self) -> Floats:
        """The end nearer to 1, which is always admissible."""
        return np.where(self.low >= 1, np.maximum(self.low, JUST_ABOVE_ONE), self.high)

    @property
    def far_end(self) -> Floats:
        return np.where(self.low >= 1, self.high, self.low)

    @property
    def may_be_limit(self) -> Bools:
        """An admissible interval holds [0, 2], and its ends have few significant bits."""
        return _has_few_bits(self.result) & ((self.far_end < 0) | (self.far_end > 2))

    def answers_for(self, result: Floats) -> Bools:
        """What each search is told at its probe, if it is to end with this result."""
        probe = self.probe
        return np.where(result > 1, result >= probe, result > probe)


class Asking(IntEnum):
    """What a `RoundedBrackets` wants to hear next of its probe."""

    ABOVE = 0  # does the optimum lie above it?
    LIMIT = 1  # does any center find it inadmissible? Then the bracket's nearer end is the limit
    FALLING = 2  # does -log L fall steeply there? Then the optimum lies well above
    NOT_RISING = 3  # and does it not rise steeply either? Then it is the result
    NOTHING = 4
    NOTHING_AT_LIMIT = 5


@dataclass(frozen=True)
class RoundedBrackets(Brackets):
    """expYJ, stopped at about half a standard error of λ. The result is the middle of the last bracket.

    With n about 4^k and the spread of φ about 2^e, that is a width of 2^-(k + e + 2) for a bell-shaped column.
    A large λ is never known to more than k + 1 bits. Heavy tails pin λ down more tightly, and the features
    move more with it. So from that width on, the search goes on until |slope| · width <= 4^-k / 8, where the
    slope is that of -log L / n at the middle. By convexity, log L there is within 1/4 of its maximum.
    """

    count_log4: Ints
    spread_log2: Ints
    safe_low: Floats  # between these two, every λ is admissible
    safe_high: Floats
    asking: Ints
    steep_answers: Ints  # how often it has gone on for that reason

    @classmethod
    def start(cls, count_log4: Ints, spread_log2: Ints, bounds: Bounds, box_cox: Bools) -> "RoundedBrackets":
        first, asking = Brackets.unbounded(len(box_cox)), np.full(len(box_cox), Asking.ABOVE)
        safe = bounds.always_admissible(box_cox)
        return cls(first.low, first.high, first.steps_left, count_log4, spread_log2, *safe, asking, 0 * asking)

    @property
    def done(self) -> Bools:
        return (self.asking >= Asking.NOTHING) | (self.steps_left == 0)

    @property
    def is_likely(self) -> Bools:
        """Most searches go on once at most. At a large λ they seldom do, and its integers are wide."""
        return self.steep_answers < np.where(np.maximum(self.low, -self.high) >= 2, 1, 2)

    @property
    def probe(self) -> Floats:
        """λ is about a skewness over the spread, so a narrow column starts its doubling further out."""
        return self._probe_from(np.ldexp(1.0, (-1 - self.spread_log2).clip(0, FARTHEST_START)))

    @property
    def asked_at(self) -> Floats:
        """Just beside the probe, on the admissible side: symmetric values have their optimum right at 0 or 1."""
        probe = self.probe
        size = np.maximum(np.abs(probe), np.ldexp(1.0, (-self.spread_log2).clip(0, LARGEST_NUDGE)))
        return probe + np.where(probe > 1, -NUDGE, NUDGE) * size

    @property
    def tilts(self) -> Floats:
        """The answer is yes if the slope is below this."""
        flat = np.minimum(np.ldexp(1 / (self.high - self.low), -2 * self.count_log4 - 3), STEEPEST)
        return np.select([self.asking == Asking.FALLING, self.asking == Asking.NOT_RISING], [-flat, flat], 0.0)

    def after(self, above: Bools) -> Self:
        asked = self.asking
        moves = np.select([asked == Asking.FALLING, asked == Asking.NOT_RISING], [above, ~above], asked == Asking.ABOVE)
        moved = Brackets.after(self, above)
        may_be_limit = (asked == Asking.ABOVE) & ~moved._is_safe & _has_few_bits(moved.result)
        if_moved = np.select([~moved._is_narrow, may_be_limit], [Asking.ABOVE, Asking.LIMIT], Asking.FALLING)
        if_not = np.select(
            [asked == Asking.FALLING, asked == Asking.NOT_RISING, above],
            [Asking.NOT_RISING, Asking.NOTHING, Asking.NOTHING_AT_LIMIT],
            Asking.FALLING,
        )
        return replace(
            self,
            low=np.where(moves, moved.low, self.low),
            high=np.where(moves, moved.high, self.high),
            steps_left=np.where(moves, moved.steps_left, self.steps_left),
            asking=np.where(moves, if_moved, if_not),
            steep_answers=self.steep_answers + (moves & (asked != Asking.ABOVE)),
        )

    @property
    def is_limit(self) -> Bools:
        return np.asarray(self.asking == Asking.NOTHING_AT_LIMIT)

    @property
    def rounded(self) -> Floats:
        return np.where(self.is_limit, self.result, self.probe)

    def answers_given(self, rounded: Floats, is_limit: Bools) -> Bools:
        """What each search is told, if it is to end with this result."""
        asked, probe = self.asking, self.probe
        return np.select(
            [asked == Asking.LIMIT, asked == Asking.FALLING, asked == Asking.NOT_RISING],
            [is_limit, rounded > probe, rounded >= probe],
            self.answers_for(rounded),
        )

    @property
    def _is_safe(self) -> Bools:
        return (self.safe_low <= self.low) & (self.high <= self.safe_high)

    @property
    def _is_narrow(self) -> Bools:
        """Such a bracket is admissible as a whole, or not at all."""
        width, size = self.high - self.low, np.maximum(self.low, -self.high)
        by_spread = width <= np.ldexp(1.0, -(self.count_log4 + self.spread_log2 + 2))
        by_size = (size >= 2) & (width <= np.ldexp(size, -(self.count_log4 + 1)))
        return (by_spread | by_size) & (self._is_safe | (width <= np.ldexp(size, 1 - END_BITS)))


def _has_few_bits(lambdas: Floats) -> Bools:
    """As the ends of an admissible interval have."""
    leading = np.frexp(lambdas)[0] * 2**END_BITS
    return np.asarray(leading == np.trunc(leading))
