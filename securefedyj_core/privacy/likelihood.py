"""λ, mean and std of a few weighted values: the same likelihood as in the exact fit, in the clear."""

import math
from collections.abc import Callable, Sequence

import gmpy2
from gmpy2 import mpq

from securefedyj_core.bounds import MAX_EXPONENT, MAX_LAMBDA, Method
from securefedyj_core.privacy.grids import LogAxis, PowerAxis, log, power
from securefedyj_core.summaries.power.parameters import ColumnParameters, Status, exact_psi

Points = Sequence[tuple[float, float]]  # values and their shares, which add up to 1

GOLDEN = (math.sqrt(5) - 1) / 2
SECTIONS = 36  # narrows the interval to 3e-8 of its width
# How far λ may lie beyond [0, 2], over the width of the values in φ. Further out, the transform's slope would
# change more than e^8-fold across them, which noise causes more often than data do.
MOST_BEND = 8.0
LAMBDA_DIGITS = 6


def best_lambda(points: Points, method: Method, doubt: float, ends: Sequence[float] = ()) -> float:
    """`doubt` is the noise as a share of the rows: it holds λ back from beyond [0, 2]. `ends` must stay admissible."""
    axis = LogAxis() if method == "box-cox" else PowerAxis()
    phis, shares = [axis.position(value) for value, _ in points], [share for _, share in points]
    width = max(phis) - min(phis)
    if width == 0:
        return 1.0
    mean_phi = _mean(phis, shares)
    spread = math.sqrt(_variance(phis, shares))

    def cost(lam: float) -> float:
        """-log L/n, but for a constant. On one side of 0, psi is taken from the mean φ, or it could round flat."""
        if method == "box-cox" or min(phis) >= 0:
            psis, jacobian = [power(lam, phi - mean_phi) for phi in phis], 0.0
        elif max(phis) <= 0:
            psis, jacobian = [power(2 - lam, mean_phi - phi) for phi in phis], 0.0
        else:
            psis = [power(lam, phi) if phi >= 0 else -power(2 - lam, -phi) for phi in phis]
            jacobian = (lam - 1) * mean_phi
        bend = doubt * spread * max(-lam, lam - 2, 0.0)
        return log(_variance(psis, shares)) / 2 - jacobian + bend * bend

    largest = max(map(abs, [*phis, *map(axis.position, ends)]))
    beyond = max(min(MOST_BEND / width, MAX_EXPONENT / largest - 2, MAX_LAMBDA / 2), 0.0)
    return float(f"{minimiser(cost, -beyond, 2 + beyond):.{LAMBDA_DIGITS}g}")


def standardised(points: Points, lam: float, method: Method) -> ColumnParameters:
    """Values that clamping has made all equal keep their scale."""
    total = sum(mpq(share) for _, share in points)
    weighted = [(exact_psi(lam, value, method), mpq(share) / total) for value, share in points]
    mean = sum(psi * share for psi, share in weighted)
    variance = sum((psi - mean) ** 2 * share for psi, share in weighted)
    with gmpy2.context(precision=53):  # each rounding is spelled out: gmpy2's releases convert a fraction differently
        std = float(gmpy2.sqrt(gmpy2.mpfr(variance.numerator) / gmpy2.mpfr(variance.denominator)))
    return ColumnParameters.standardised(Status.OPTIMUM, lam, mean, std or 1.0, method)


def minimiser(cost: Callable[[float], float], low: float, high: float) -> float:
    """Golden-section search. The cost must fall to its least value, and rise from there."""
    left, right = high - GOLDEN * (high - low), low + GOLDEN * (high - low)
    at_left, at_right = cost(left), cost(right)
    for _ in range(SECTIONS):
        if at_left <= at_right:
            high, right, at_right = right, left, at_left
            left = high - GOLDEN * (high - low)
            at_left = cost(left)
        else:
            low, left, at_left = left, right, at_right
            right = low + GOLDEN * (high - low)
            at_right = cost(right)
    return (low + high) / 2


def _mean(values: Sequence[float], shares: Sequence[float]) -> float:
    return math.fsum(value * share for value, share in zip(values, shares, strict=True))


def _variance(values: Sequence[float], shares: Sequence[float]) -> float:
    mean = _mean(values, shares)
    return _mean([(value - mean) * (value - mean) for value in values], shares)
