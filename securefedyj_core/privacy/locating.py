"""Finds where a column's values lie, so that its one full histogram wastes no knots. Empty knots hold only noise.

Each look is a histogram of small weight, and the next one spans what stood out of it. The first spans `valid` or,
without it, every order of magnitude.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from securefedyj_core.bounds import LARGEST_MAX_ABS, LEAST_FOR_BOX_COX
from securefedyj_core.privacy.distribution import Distribution, NoisyCounts
from securefedyj_core.privacy.grids import Axis, Knots, LogAxis, PowerAxis, exp, log
from securefedyj_core.privacy.likelihood import best_lambda
from securefedyj_core.steps.settings import ColumnSettings
from securefedyj_core.steps.transform import Transform

SMALLEST_MAGNITUDE = 1 / 2**30  # the first look without bounds does not tell smaller values from 0
MAGNITUDE_STEP = 1.0  # in the logarithm, between its knots
USUAL_MAGNITUDE = 1e4  # where to look next if nothing stood out of it
LEAST_LOOK_KNOTS, LOOK_KNOTS = 8, 24
DEVIATIONS_PER_KNOT = 2.5  # a closer look has no more knots than the rows can lift out of the noise
RESOLVED_SHARE = 0.25  # of those knots: a look that has the values in as many is close enough
MISSED_SHARE, MISSED_DEVIATIONS = 0.25, 4  # of the rows, and of the noise: more than both at an end is a pile
SIGNED_UNITS = 30  # on the shorter side of 0, in a closer look at values of both signs
MOST_LEAP = 8  # times the largest magnitude of a span
NARROWEST = 1 / 2**36  # of a span, relative to its position: floats still tell the knots within it apart

# The full histogram, by the signal: the rows over the noise's deviation. Tuned with benchmarks/privacy.
KNOTS_PER_ROOT = 1.8  # times the signal's cube root
LEAST_KNOTS, MOST_KNOTS = 6, 256
QUANTILE_KNOTS = 2  # times as many where a quantile is wanted
REACH = 0.9  # times √(2·log(signal)) standard deviations: there, a normal tail sinks into the noise


class Span(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Locator:
    """For one column."""

    limits: Span  # no knot is needed outside these
    is_bounded: bool
    is_box_cox: bool

    @classmethod
    def of(cls, settings: ColumnSettings, max_abs: float) -> Self:
        low, high = settings.valid or (-math.inf, math.inf)
        is_box_cox = settings.step(Transform).transform == "box-cox"
        is_bounded = math.isfinite(low) and math.isfinite(high)
        limits = Span(max(low, -max_abs), min(high, max_abs))
        if is_box_cox and low <= LEAST_FOR_BOX_COX:  # no end was given, and the logarithm needs one
            limits = Span(SMALLEST_MAGNITUDE * min(limits.high, 1), limits.high)
        if limits.low >= limits.high:  # `valid` lies wholly beyond `max_abs`
            limits = Span(-max_abs if not is_box_cox else SMALLEST_MAGNITUDE, max_abs)
        return cls(limits, is_bounded, is_box_cox)

    def first_look(self) -> Knots:
        if self.is_bounded:
            return self._knots(self._plain_axis, self.limits, LOOK_KNOTS)
        axis = LogAxis() if self.is_box_cox else PowerAxis(unit=SMALLEST_MAGNITUDE)
        width = axis.position(self.limits.high) - axis.position(self.limits.low)
        return self._knots(axis, self.limits, max(math.ceil(width / MAGNITUDE_STEP), LOOK_KNOTS))

    def next_look(self, knots: Knots, noisy: NoisyCounts, is_first: bool) -> Knots | None:
        """None if this look is as good as another would be."""
        cells = noisy.with_tails()
        is_of_magnitudes = is_first and not self.is_bounded
        usual = Span(1 / USUAL_MAGNITUDE if self.is_box_cox else -USUAL_MAGNITUDE, USUAL_MAGNITUDE)
        if not cells:
            return self._knots(self._plain_axis, usual, LEAST_LOOK_KNOTS) if is_of_magnitudes else None

        found = noisy.within(cells)
        size = min(max(round(found / noisy.deviation / DEVIATIONS_PER_KNOT), LEAST_LOOK_KNOTS), LOOK_KNOTS)
        low, high = knots.value(cells.start - 1), knots.value(cells.stop)
        is_narrow = len(cells) < RESOLVED_SHARE * size and not noisy.has_more_than(cells)
        misses_low = _is_piled_up(noisy, 0, 1, found) and knots.value(-0.5) > self.limits.low
        misses_high = _is_piled_up(noisy, -1, -2, found) and knots.value(knots.size - 0.5) < self.limits.high
        if misses_low:
            low = min(knots.value(-knots.size), usual.low)
        if misses_high:
            high = max(knots.value(2 * knots.size), usual.high)
        if misses_low or misses_high:
            return self._knots(self._plain_axis, Span(low, high), size)
        if not (is_of_magnitudes or is_narrow):
            return None
        unit = min(-low, high) / SIGNED_UNITS  # or large values of both signs would have most knots between them
        return self._knots(PowerAxis(unit=unit) if unit > 1 else self._plain_axis, Span(low, high), size)

    def full_knots(self, knots: Knots, noisy: NoisyCounts, deviation: float, wants_quantiles: bool) -> Knots:
        """From the last look. `deviation` is the noise that the full histogram will have, in rows."""
        cells = noisy.with_tails()
        if not cells or noisy.has_more_than(cells):
            return self._knots(knots.axis, Span(knots.value(0), knots.value(knots.size - 1)), LOOK_KNOTS // 2)
        signal = max(noisy.within(cells) / deviation, math.e)
        points = Distribution.of(knots, noisy).points
        axis = self._plain_axis
        if not self.is_box_cox:  # on the transform's own scale the values are nearly normal
            lam = min(max(best_lambda(points, "yeo-johnson", doubt=0.0), 0.0), 2.0)
            axis = PowerAxis(above=lam, below=2 - lam)

        placed = [(axis.position(value), share) for value, share in points]
        mean = math.fsum(position * share for position, share in placed)
        variance = math.fsum((position - mean) * (position - mean) * share for position, share in placed)
        reach = REACH * math.sqrt(2 * log(signal) * variance)
        low = min(axis.value(mean - reach), knots.value(cells.start - 0.5))
        high = max(axis.value(mean + reach), knots.value(cells.stop - 0.5))

        size = KNOTS_PER_ROOT * exp(log(signal) / 3) * (QUANTILE_KNOTS if wants_quantiles else 1)
        if low < 0 <= knots.value(cells.start) and self.limits.low < 0:  # the knots below 0 are likely to stay empty
            size *= min(1 - axis.position(low) / axis.position(high), 2)
        return self._knots(axis, Span(low, high), min(max(round(size), LEAST_KNOTS), MOST_KNOTS))

    @property
    def _plain_axis(self) -> Axis:
        return LogAxis() if self.is_box_cox else PowerAxis()

    def _knots(self, axis: Axis, span: Span, size: int) -> Knots:
        """Where they pass 0, one lies on it: many columns hold zeros, and no value below."""
        low, high = max(span.low, self.limits.low), min(span.high, self.limits.high)
        if low >= high:
            low, high = self.limits
        start, end = axis.position(low), axis.position(high)
        step = max(end - start, NARROWEST * abs(start), NARROWEST * SMALLEST_MAGNITUDE) / (size - 1)
        largest = min(MOST_LEAP * max(-low, high), LARGEST_MAX_ABS)
        if low < 0 < high:
            steps_below = math.ceil(-start / step)
            return Knots(axis, -steps_below * step, step, steps_below + math.ceil(end / step) + 1, largest)
        return Knots(axis, start, step, size, largest)


def _is_piled_up(noisy: NoisyCounts, end: int, neighbour: int, found: float) -> bool:
    """Then the look before has missed many values, and they may lie anywhere beyond this end."""
    excess = noisy.counts[end] - noisy.counts[neighbour]
    return excess > max(MISSED_SHARE * found, MISSED_DEVIATIONS * noisy.deviation)
