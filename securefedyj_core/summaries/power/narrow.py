"""More digits for values that lie very close together, such as a day of timestamps.

Where u = log(1 + |x|) has a small spread s, λ is about skewness/s. Points in float64 give the skewness to
1e-16, and so λ only to 1e-16/s. A narrow group therefore also keeps Σx, Σx² and Σx³ as rationals, which fix
the skewness. The higher moments matter s times less, and still come from the points.
"""

import math
import sys
from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from gmpy2 import mpfr, mpq

from securefedyj_core.arrays import Floats

PowerSums = tuple[mpq, ...]  # Σx, Σx², Σx³

NARROW = 2.0**-12  # a span of u, or of p·u. Above it float64 will do, even where a few outliers make the span
ORDER = 7  # moments in a series. Beside the fourth, which sets λ, the eighth is NARROW⁴
LIMB_BITS = 13
BLOCK = 1 << 14  # that many products of three limbs add up exactly in 53 bits
LIMBS = 3  # with the rest in float64, the sums get about 88 bits. A spread of 1e-14 needs 80
PARTS = LIMBS + 2  # the base, the limbs and the rest


def power_sums(magnitudes: Floats, low: float, high: float) -> PowerSums:
    """Each x is a base, a few small integers (its limbs) and a rest. Floats add up the products of any three."""
    base = low if high <= 2 * low else 0.0  # so that subtracting it never rounds
    _, exponent = math.frexp(high - base)
    exponent = max(exponent, sys.float_info.min_exp)

    whole = np.zeros((PARTS, PARTS, PARTS), object)
    fractional = np.zeros((PARTS, PARTS, PARTS))
    for start in range(0, len(magnitudes), BLOCK):
        fractions = (magnitudes[start : start + BLOCK] - base) * 2.0**-exponent
        rest, integers = np.modf(_triple_products(_parts(fractions)))
        whole += integers.astype(np.int64).astype(object)
        fractional += rest
    products = whole + np.vectorize(mpq)(fractional)

    # x is its parts times these units. Part 0 is always 1, so an index of 0 leaves out a factor of x.
    limb_units = [mpq(2) ** (exponent - LIMB_BITS * limb) for limb in range(1, LIMBS + 1)]
    units = np.array([mpq(base), *limb_units, limb_units[-1]])
    times_x = products @ units
    return times_x[0, 0], times_x[0] @ units, units @ times_x @ units


def _parts(fractions: Floats) -> Floats:
    """One row each for 1, every limb of numbers in [0, 1), and their rest."""
    parts = np.ones((PARTS, len(fractions)))
    rest = fractions
    for limb in range(1, LIMBS + 1):
        shifted = rest * 2**LIMB_BITS
        parts[limb] = np.floor(shifted)
        rest = shifted - parts[limb]
    parts[-1] = rest
    return parts


def _triple_products(parts: Floats) -> Floats:
    """Σ a·b·c for every three rows. Their order does not matter, so only ascending indices are computed."""
    ascending = np.empty((PARTS, PARTS, PARTS))
    for first, second in combinations_with_replacement(range(PARTS), 2):
        ascending[first, second, second:] = parts[second:] @ (parts[first] * parts[second])
    first_index, second_index, third_index = np.sort(np.indices(ascending.shape), axis=0)
    return np.asarray(ascending[first_index, second_index, third_index])


def repeated(value: float, count: int) -> PowerSums:
    return tuple(count * mpq(value) ** k for k in (1, 2, 3))


def offset_moments(
    sums: PowerSums, count: int, low: float, addend: int, offsets: Floats, weights: Floats
) -> list[mpfr]:
    """The means of d, d², … up to ORDER, where d = log(1 + r) and r = (x - low)/(addend + low).

    The weights add up to 1. The means of r, r² and r³ come from the sums. Floats supply only r^k - d^k,
    which is smaller by a factor d.
    """
    a = mpq(low)
    x1, x2, x3 = (total / count for total in sums)
    about_low = [x1 - a, x2 - 2 * a * x1 + a**2, x3 - 3 * a * x2 + 3 * a**2 * x1 - a**3]
    log_ratio = offsets / 2 + offsets**2 / 24  # log(r/d); its next term is d⁴/2880

    moments = []
    for k, moment in enumerate(about_low, 1):
        mean_of_r = mpfr(moment / (addend + a) ** k)
        excess_of_r = float(weights @ (offsets**k * np.expm1(k * log_ratio)))
        moments.append(mean_of_r - excess_of_r)
    for k in range(len(about_low) + 1, ORDER + 1):
        moments.append(mpfr(float(weights @ offsets**k)))
    return moments


def by_moments(moments: Sequence[mpfr], power: float) -> tuple[mpfr, mpfr, mpfr, mpfr]:
    """The means of g = (e^(p·d) - 1)/p and of g' = ∂g/∂p, the variance of g, and their covariance.

    g = Σ p^(k-1)·d^k/k!, and g² = Σ (2^k - 2)·p^(k-2)·d^k/k!. The derivative of g² is 2·g·g'.
    """
    p = mpfr(power)
    terms = [moment / math.factorial(k) for k, moment in enumerate(moments, 1)]
    g, dg = _polynomial(terms, p)
    square, d_square = _polynomial([(2**k - 2) * term for k, term in enumerate(terms[1:], 2)], p)
    return g, dg, square - g * g, d_square / 2 - g * dg


def _polynomial(coefficients: Sequence[mpfr], at: mpfr) -> tuple[mpfr, mpfr]:
    """Its value and its derivative, by Horner's rule."""
    value = derivative = mpfr(0)
    for coefficient in reversed(coefficients):
        value, derivative = value * at + coefficient, derivative * at + value
    return value, derivative
