"""A center's sums at a given λ, as integers that can be added across centers without loss.

With y = psi(λ, x), y' = ∂y/∂λ and φ = sgn(x)·u, the slope of -log L has the sign of

    D = n·(n·Σyy' - Σy·Σy') - Σφ·(n·Σy² - (Σy)²)

D cancels by hundreds of bits, so floats are used only where nothing cancels:

1. On each side of 0, float64 gives means and centred sums about a pivot (`points`). A very narrow group
   takes this step in extended precision (`narrow`).
2. They are moved from the pivot to 0, and rounded to integers once (`fixed_point`).
3. The sums are built from those integers exactly.

y has the scale 2^fraction, φ the scale 2^phi_fraction, and y' their product, so D's terms match.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import gmpy2
import numpy as np
from gmpy2 import mpfr, mul_2exp

from securefedyj_core.arrays import Bools, Floats, Ints, WideInts, powers_of_two, wide
from securefedyj_core.bounds import COUNT_BITS, LEAST_FOR_BOX_COX, PHI_FRACTION, PHI_HEADROOM, Bounds, Scales
from securefedyj_core.errors import InputError
from securefedyj_core.summaries.power.fixed_point import PRECISION, floats_will_do, from_extended, from_floats
from securefedyj_core.summaries.power.narrow import NARROW, by_moments, offset_moments
from securefedyj_core.summaries.power.parameters import Method, exact_logarithm
from securefedyj_core.summaries.power.points import PaddedPoints, PivotMoments
from securefedyj_core.summaries.power.summary import Group, Summary


class Sums(NamedTuple):
    y: WideInts
    dy: WideInts
    y_y: WideInts
    y_dy: WideInts


def slopes(n: WideInts, phi: WideInts, sums: Sums) -> WideInts:
    """D in the clear, for the pooled fit. `steps.slopes` evaluates the same formula on shares."""
    covariance = n * sums.y_dy - sums.y * sums.dy
    variance = n * sums.y_y - sums.y * sums.y
    return np.asarray(n * covariance - phi * variance)


def check_bounds(names: Sequence[str], summaries: Sequence[Summary], bounds: Bounds) -> None:
    for name, summary in zip(names, summaries, strict=True):
        bounds.check(name, math.inf if summary.infinite else max(summary.largest), summary.count)
        if summary.not_positive:
            raise InputError(
                f'column "{name}" holds zero or a negative value, but Box-Cox takes only strictly positive data. '
                "Make such values missing, or use Yeo-Johnson."
            )
        if summary.too_small:
            raise InputError(
                f'column "{name}" holds a value under {LEAST_FOR_BOX_COX:g}, the least that Box-Cox takes. '
                "Rescale the column, or use Yeo-Johnson."
            )


class LocalColumns:
    """One center's summaries, arranged to evaluate many columns and candidates at once."""

    def __init__(self, summaries: Sequence[Summary]) -> None:
        methods = [summary.method for summary in summaries]
        self._sides = (
            _Side(1, [summary.positive for summary in summaries], methods),
            _Side(-1, [summary.negative for summary in summaries], methods),
        )
        self._lowest, self._highest = np.reshape([summary.admissible for summary in summaries], (-1, 2)).T
        self.counts = wide([summary.count for summary in summaries])
        self.phis = self._sides[0].phis + self._sides[1].phis

    def admits(self, columns: Ints, lambdas: Floats) -> Bools:
        return (self._lowest[columns] <= lambdas) & (lambdas <= self._highest[columns])

    def sums_at(self, columns: Ints, lambdas: Floats, scales: Scales) -> Sums:
        """The sums of each column at its λ. Where that λ is not admissible here, a vote that points D toward 1."""
        totals = np.zeros((len(Sums._fields), len(columns)), object)
        admitted = self.admits(columns, lambdas)
        for side in self._sides:
            chosen = np.flatnonzero(admitted & side.has_values[columns])
            if len(chosen):
                totals[:, chosen] += np.array(side.sums(columns[chosen], lambdas[chosen], scales.take(chosen)))
        sums = Sums(*totals)
        votes = powers_of_two(scales.vote_bits[~admitted])
        sums.y_dy[~admitted] = np.where(lambdas[~admitted] > 1, votes, -votes)
        return sums

    def sums_of_logarithms(self) -> tuple[WideInts, WideInts]:
        """Σφ and Σφ² of every column, where φ has the scale 2^PHI_FRACTION. On each side of 0, φ is psi at p = 0."""
        totals = np.zeros((2, len(self.counts)), object)
        for side, lam in zip(self._sides, (0.0, 2.0), strict=True):
            if len(columns := np.flatnonzero(side.has_values)):
                scales = Scales(*(np.full(len(columns), bits) for bits in (PHI_HEADROOM, PHI_FRACTION, 0, COUNT_BITS)))
                sums = side.sums(columns, np.full(len(columns), lam), scales)
                totals[:, columns] += np.array([sums.y, sums.y_y])
        return totals[0], totals[1]


class _Ends(NamedTuple):
    """What is known of one group in extended precision."""

    u_low: mpfr
    u_high: mpfr
    moments: list[mpfr] | None  # of d = u - u_low, if the group is narrow

    @classmethod
    def of(cls, group: Group, method: Method) -> "_Ends":
        moments = None
        if group.powers and group.low < group.high:
            weights = group.weights / group.weights.sum()
            moments = offset_moments(group.powers, group.count, group.low, group.addend, group.offsets, weights)
        return cls(exact_logarithm(group.low, method), exact_logarithm(group.high, method), moments)


class _Side:
    """The groups of all columns on one side of 0. Each group has a row."""

    def __init__(self, sign: int, by_column: Sequence[Group | None], methods: Sequence[Method]) -> None:
        self._sign = sign
        self.has_values = np.array([group is not None for group in by_column], bool)
        self._rows = np.cumsum(self.has_values) - 1
        groups = [group for group in by_column if group]
        self._points = PaddedPoints(groups)
        self._counts = wide([group.count for group in groups])
        mean_offsets = np.vecdot(self._points.weights, self._points.offsets).tolist()
        with gmpy2.context(precision=PRECISION):
            self._ends = [_Ends.of(group, method) for group, method in zip(by_column, methods, strict=True) if group]
            mean_logarithms = [
                int(mul_2exp(ends.u_low + (ends.moments[0] if ends.moments else offset), PHI_FRACTION))
                for ends, offset in zip(self._ends, mean_offsets, strict=True)
            ]
        self._u_low = np.array([float(ends.u_low) for ends in self._ends])
        self._u_high = np.array([float(ends.u_high) for ends in self._ends])
        self.phis = np.zeros(len(by_column), object)
        self.phis[self.has_values] = sign * self._counts * wide(mean_logarithms)

    def sums(self, columns: Ints, lambdas: Floats, scales: Scales) -> Sums:
        rows = self._rows[columns]
        powers = lambdas if self._sign > 0 else 2 - lambdas
        y, dy, variance, covariance = self._in_fixed_point(rows, powers, scales)
        n = self._counts[rows]
        signed_n = self._sign * n
        return Sums(signed_n * y, n * dy, n * (y * y + variance), signed_n * (y * dy + covariance))

    def _in_fixed_point(self, rows: Ints, powers: Floats, scales: Scales) -> WideInts:
        """Four arrays: the means of |y| and of its derivative in p, the variance of |y|, and their covariance."""
        moments = self._points.moments(rows, powers)
        fractions, phi_fractions = scales.fraction, scales.phi_fraction
        u_low, u_high = self._u_low[rows], self._u_high[rows]
        pivots = np.where(powers > 0, u_high, u_low)
        integers = np.empty((4, len(rows)), object)

        easy = floats_will_do(np.maximum(np.abs(u_low), np.abs(u_high)), moments.variance)
        easy_moments = PivotMoments(*(moment[easy] for moment in moments))
        integers[:, easy] = from_floats(pivots[easy], powers[easy], fractions[easy], phi_fractions[easy], easy_moments)

        hard = np.flatnonzero(~easy)
        hard_moments = np.transpose(moments)[hard].tolist()
        with gmpy2.context(precision=PRECISION):
            for index, own_moments in zip(hard.tolist(), hard_moments, strict=True):
                row, p = rows.item(index), powers.item(index)
                ends = self._ends[row]
                if ends.moments and abs(p) * self._points.spans.item(row) < NARROW:
                    pivot, own_moments = ends.u_low, by_moments(ends.moments, p)
                else:
                    pivot = ends.u_high if p > 0 else ends.u_low
                integers[:, index] = from_extended(
                    pivot, p, fractions.item(index), phi_fractions.item(index), own_moments
                )
        return integers
