"""From a group's moments about its pivot u0 to those of |y| and its derivative in p, as integers.

With z0 = e^(p·u0), and g and g' as in `points`:

    |y| = (z0 - 1)/p + z0·g = level - 1/p,     level = z0·(1/p + g)
    ∂|y|/∂p = u0·level + z0·(g' - 1/p²) + 1/p²

Beside the terms -1/p and 1/p², z0 can be as small as e^-350. So there they are added as exact integers.
Both ways give the mean of |y|, that of its derivative, the variance of |y|, and the covariance of the two.
"""

from collections.abc import Sequence

import gmpy2
import numpy as np
from gmpy2 import mpfr, mul_2exp

from securefedyj_core.arrays import Bools, Floats, Ints, WideInts, in_fixed_point
from securefedyj_core.summaries.power.points import SERIES_BELOW, PivotMoments, remainder_series

PRECISION = 256  # bits: 1/p² takes up to 60, and y' of the narrowest column starts 160 below 1
WORST_CONDITION = 2.0**15  # times the 2^-53 of float64, that is 4e-12 in λ


def floats_will_do(largest_u: Floats, variance: Floats) -> Bools:
    """Rounding the means to float64 moves λ by about 2^-53 · u²/s³, where s² is the variance of g."""
    spread = np.sqrt(variance.clip(min=0))
    return (largest_u**2 <= WORST_CONDITION * spread**3) & (largest_u <= WORST_CONDITION * spread)


def from_floats(u0: Floats, p: Floats, fractions: Ints, phi_fractions: Ints, moments: PivotMoments) -> WideInts:
    """For many groups at once, where `floats_will_do`. The result has shape (4, groups)."""
    t = p * u0
    z0 = np.exp(t)
    near_asymptote = t < -1
    at_pivot, slope_at_pivot = _at_pivot(u0, t)
    inverse = 1 / p[near_asymptote]
    at_pivot[near_asymptote] = z0[near_asymptote] * inverse
    slope_at_pivot[near_asymptote] = at_pivot[near_asymptote] * (u0[near_asymptote] - inverse)

    y = in_fixed_point(at_pivot + z0 * moments.g, fractions)
    dy = in_fixed_point(slope_at_pivot + z0 * (u0 * moments.g + moments.dg), fractions + phi_fractions)
    for index in np.flatnonzero(near_asymptote).tolist():
        asymptote, its_derivative = _asymptote(p.item(index), fractions.item(index), phi_fractions.item(index))
        y[index] += asymptote
        dy[index] += its_derivative

    variance = in_fixed_point(z0 * z0 * moments.variance, 2 * fractions)
    covariance = in_fixed_point(z0 * z0 * (u0 * moments.variance + moments.covariance), 2 * fractions + phi_fractions)
    return np.array([y, dy, variance, covariance])


def from_extended(
    u0: mpfr, p: float, fraction: int, phi_fraction: int, moments: Sequence[float | mpfr]
) -> tuple[int, int, int, int]:
    """For any one group. The caller sets PRECISION.

    y' is built on the rounded y. D depends on y' - φ·y, which in a narrow column that rounding would swamp.
    """
    g, dg, variance, covariance = moments
    z0 = mul_2exp(gmpy2.exp(u0 * p), fraction)
    if p == 0:
        y = int(z0 * (u0 + g))
        dy = int(mul_2exp(u0 * y + z0 * (dg - u0 * u0 / 2), phi_fraction))
    else:
        inverse = 1 / mpfr(p)
        level = int(z0 * (inverse + g))
        asymptote, its_derivative = _asymptote(p, fraction, phi_fraction)
        y = level + asymptote
        dy = int(mul_2exp(u0 * level + z0 * (dg - inverse * inverse), phi_fraction)) + its_derivative
    square = z0 * z0
    return y, dy, int(square * variance), int(mul_2exp(square * (u0 * variance + covariance), phi_fraction))


def _at_pivot(u0: Floats, t: Floats) -> tuple[Floats, Floats]:
    """(e^t - 1)/p and its derivative in p, where t = p·u0."""
    small = np.abs(t) < SERIES_BELOW
    h = np.empty_like(t)
    h[small] = remainder_series(t[small])
    h[~small] = (np.expm1(t[~small]) - t[~small]) / t[~small] ** 2
    return u0 * (1 + t * h), u0 * u0 * (1 + (t - 1) * h)


def _asymptote(p: float, fraction: int, phi_fraction: int) -> tuple[int, int]:
    """-1/p in the scale of y, and 1/p² in that of y'."""
    numerator, denominator = p.as_integer_ratio()
    inverse = (denominator << fraction) // numerator
    inverse_square = (denominator**2 << (fraction + phi_fraction)) // numerator**2
    return -inverse, inverse_square
