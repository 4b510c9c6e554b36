"""What follows from public values alone: the admissible λ, and the size of every integer."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from securefedyj_core.arrays import Bools, Floats, Ints
from securefedyj_core.errors import InputError

Method = Literal["yeo-johnson", "box-cox"]

MAX_PARTIES = 100
MAX_COLUMNS = 100_000
MAX_ROWS = 10**10  # per center
DEFAULT_MAX_ABS = 1e18
LARGEST_MAX_ABS = 1e60  # up to here, every λ in [0, 2] is admissible
LEAST_FOR_BOX_COX = 1e-60  # and down to here
_POWERS_OF_TEN = {float(10**power) for power in range(round(math.log10(LARGEST_MAX_ABS)) + 1)}
MAX_LAMBDA = 2.0**64
MAX_EXPONENT = 350.0  # e^350 squared still fits a float64, and so does the output's variance
END_BITS = 4  # significant bits kept of an interval's end, so that it does not publish the extreme value

COUNT_BITS = (MAX_PARTIES * MAX_ROWS).bit_length()
LEAST_STD_BITS = 80  # for Yeo-Johnson, a column whose std is under 2^-80 (8e-25) counts as constant
SPREAD_BITS = 48  # of the narrowest column's std, in fixed point. With fewer at λ = 1, a column is constant
PHI_FRACTION = LEAST_STD_BITS + SPREAD_BITS
CONSTANT_SPREAD = -LEAST_STD_BITS - 1  # stands for the power of two of a constant column's spread
SLOPE_BITS = 40  # of φ below the variance of φ. With them, a slope gives λ to 1e-12
TIE_GUARD = 32  # bits compared below a step: a value that close to a threshold may round either way
PHI_HEADROOM = 8  # |φ| <= log(1 + 1e60) < 2^8
VOTE_BITS = (MAX_PARTIES + 1).bit_length()  # room for every center's vote, and the others' sums


class Scales(NamedTuple):
    """Fixed point for psi at each of many λ: |psi| < 2^headroom, kept to 2^-fraction."""

    headroom: Ints
    fraction: Ints
    phi_fraction: Ints  # φ is kept to 2^-phi_fraction
    count_bits: Ints  # n < 2^count_bits

    @property
    def bits(self) -> Ints:
        return self.headroom + self.fraction

    @property
    def vote_bits(self) -> Ints:
        """|D| <= 3·n³·max(psi²)·max|φ|, so n² times a vote of this size outweighs it."""
        return self.count_bits + 2 * self.bits + self.phi_fraction + PHI_HEADROOM + 2

    @property
    def slope_bits(self) -> Ints:
        """|D| < 2^slope_bits, votes included."""
        return 2 * self.count_bits + self.vote_bits + VOTE_BITS

    def take(self, indices: Ints) -> "Scales":
        return Scales(*(field[indices] for field in self))

    def knowing(self, count_log4: Ints, spread_log2: Ints) -> "Scales":
        """Narrower ones, for columns whose count and spread are public."""
        small = np.minimum(spread_log2, 0)
        phi_fraction = np.minimum(SLOPE_BITS - 2 * small, PHI_FRACTION)
        return Scales(self.headroom, self.fraction - LEAST_STD_BITS - small, phi_fraction, 2 * count_log4 + 2)


@dataclass(frozen=True)
class Bounds:
    """A job's public bound on |x|.

    A center says openly that it has a value beyond the bound. If any bound were allowed, a coordinator
    could bisect a center's largest value with refused jobs. So it can learn the order of magnitude at most.
    """

    max_abs: float = DEFAULT_MAX_ABS

    def __post_init__(self) -> None:
        if self.max_abs not in _POWERS_OF_TEN:
            raise InputError(f"max_abs must be a power of ten between 1 and {LARGEST_MAX_ABS:g}, such as 1e18.")

    def check(self, column: str, largest: float, count: int) -> None:
        """Refuse a center's column that the integers would not hold, given its largest |x|."""
        if largest == math.inf:
            raise InputError(f'column "{column}" holds an infinite value. Make it missing, or exclude the column.')
        if largest > self.max_abs:
            raise InputError(
                f'column "{column}" holds a value beyond max_abs = {self.max_abs:g}. '
                "Rescale or exclude the column, or raise max_abs (up to 1e60)."
            )
        if count > MAX_ROWS:
            raise InputError(f'column "{column}" has more than {MAX_ROWS:,} values. Fit on a sample.')

    def scales(self, lambdas: Floats, box_cox: Bools) -> Scales:
        """psi and its spread go like e^(p·u), which grows at one end of the values' range and shrinks at the other."""
        u = math.log1p(self.max_abs)
        growth = np.maximum(lambdas, 2 - lambdas) * u
        shrinkage = np.maximum(-lambdas, lambdas - 2).clip(min=0) * u
        at_least, at_largest = lambdas * math.log(LEAST_FOR_BOX_COX), lambdas * math.log(self.max_abs)
        growth = np.where(box_cox, np.maximum(at_least, at_largest), growth)
        shrinkage = np.where(box_cox, -np.minimum(at_least, at_largest), shrinkage)
        factor_bits = np.where(box_cox, PHI_HEADROOM, 1)  # Box-Cox has only |psi| <= |u|·max(1, e^(λ·u))
        headroom, fraction = _bits_of_exponential(growth) + factor_bits, _bits_of_exponential(shrinkage) + PHI_FRACTION
        return Scales(headroom, fraction, np.full_like(fraction, PHI_FRACTION), np.full_like(fraction, COUNT_BITS))

    def always_admissible(self, box_cox: Bools) -> tuple[Floats, Floats]:
        """For each column, the ends of the interval of λ that no values within the bound can narrow."""
        for_box_cox = admissible_for_box_cox(LEAST_FOR_BOX_COX, self.max_abs)
        low, high = np.where(box_cox[:, None], for_box_cox, admissible(self.max_abs, self.max_abs)).T
        return low, high

    def largest_logarithms(self, box_cox: Bools) -> Floats:
        """The bound on |u| of each column."""
        return np.where(box_cox, -math.log(LEAST_FOR_BOX_COX), math.log1p(self.max_abs))


def _bits_of_exponential(exponents: Floats) -> Ints:
    """No admissible λ takes an exponent past MAX_EXPONENT."""
    return np.ceil(np.minimum(exponents, MAX_EXPONENT) / math.log(2)).astype(np.int64)


def admissible(largest_positive: float, largest_negative: float) -> tuple[float, float]:
    """The interval of λ that keeps |p|·log(1 + |x|) <= 350, given the largest |x| on each side of 0."""
    positive = _largest_power(math.log1p(largest_positive))
    negative = _largest_power(math.log1p(largest_negative))
    return cut(max(-positive, 2 - negative)), cut(min(positive, 2 + negative))


def admissible_for_box_cox(least: float, largest: float) -> tuple[float, float]:
    """The interval of λ that keeps |λ·log x| <= 350."""
    farthest = max(-math.log(least), math.log(largest))
    end = cut(_largest_power(farthest))
    return -end, end


def _largest_power(u: float) -> float:
    return min(MAX_EXPONENT / u, MAX_LAMBDA) if u > 0 else MAX_LAMBDA


def cut(end: float) -> float:
    """Round toward zero to END_BITS significant bits."""
    mantissa, exponent = math.frexp(end)
    return math.ldexp(math.trunc(mantissa * 2**END_BITS), exponent - END_BITS)
