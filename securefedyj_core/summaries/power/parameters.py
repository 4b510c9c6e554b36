"""One column's fitted parameters."""

from dataclasses import dataclass
from enum import StrEnum

import gmpy2
from gmpy2 import mpfr, mpq

from securefedyj_core.arrays import nearest_float
from securefedyj_core.bounds import Method as Method

# Both methods are (e^(p·u) - 1)/p, where u = log(addend + |x|).
ADDENDS: dict[Method, int] = {"yeo-johnson": 1, "box-cox": 0}
PRECISION = 768  # bits: a mean can lie within e^-350 (505 bits) of psi's asymptote
PRECISION_OF_STD = 160  # bits below the std: a shift can be 2^-53 of it, and is a float64 itself


class Status(StrEnum):
    OPTIMUM = "optimum"
    LIMIT = "limit"  # λ is an end of the admissible interval
    CONSTANT = "constant"
    EMPTY = "empty"
    WITHHELD = "withheld"  # fewer values in all than a center's policy asks


@dataclass(frozen=True)
class ColumnParameters:
    """λ and, where the column is standardised, the mean and std of psi.

    A float64 `mean` is too coarse to subtract when the std is far smaller. So the mean is also kept as
    psi(pivot) + shift·std, where the pivot is the input whose image is nearest to the mean.
    """

    status: Status
    lambda_: float = 1.0
    mean: float | None = None
    std: float | None = None
    pivot: float | None = None
    shift: float | None = None
    method: Method = "yeo-johnson"

    @classmethod
    def standardised(
        cls, status: Status, lam: float, mean: mpq, std: float, method: Method = "yeo-johnson"
    ) -> "ColumnParameters":
        if status is Status.CONSTANT:
            value = nearest_float(mean + zero_of_psi(method))  # at λ = 1, psi only moves x
            return cls(status, lam, nearest_float(mean), 0.0, value, 0.0, method)
        precision = PRECISION_OF_STD + int(abs(mean) // mpq(std)).bit_length()
        pivot = _nearest_input(lam, mean, method, precision)
        shift = nearest_float((mean - exact_psi(lam, pivot, method, precision)) / mpq(std))
        return cls(status, lam, nearest_float(mean), std, pivot, shift, method)

    @property
    def passes_through(self) -> bool:
        return self.status in (Status.EMPTY, Status.WITHHELD)


def zero_of_psi(method: Method) -> int:
    """The x that psi takes to 0, whatever λ is."""
    return 1 - ADDENDS[method]


def exact_psi(lam: float, x: float, method: Method = "yeo-johnson", precision: int = PRECISION) -> mpq:
    with gmpy2.context(precision=precision):
        sign, p = _side(x >= 0, lam)
        u = exact_logarithm(abs(x), method)
        return mpq(sign * (gmpy2.expm1(p * u) / p if p else u))


def exact_logarithm(magnitude: float, method: Method) -> mpfr:
    """u, in the precision that the caller has set."""
    return gmpy2.log(magnitude) if method == "box-cox" else gmpy2.log1p(magnitude)


def _nearest_input(lam: float, y: mpq, method: Method, precision: int) -> float:
    """The inverse of `exact_psi`, rounded once."""
    with gmpy2.context(precision=precision):
        sign, p = _side(y >= 0 or method == "box-cox", lam)
        size = sign * mpfr(y.numerator) / mpfr(y.denominator)
        u = gmpy2.log1p(p * size) / p if p else size
        magnitude = gmpy2.exp(u) if method == "box-cox" else gmpy2.expm1(u)
        return sign * nearest_float(mpq(magnitude))


def _side(positive: bool, lam: float) -> tuple[int, mpfr]:
    return (1, mpfr(lam)) if positive else (-1, 2 - mpfr(lam))
