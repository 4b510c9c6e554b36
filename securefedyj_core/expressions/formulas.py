"""The little arithmetic that both ONNX and SQL have. A missing value is NaN in one and NULL in the other.

Arithmetic on a missing value gives a missing value, and a comparison with one is not true. Neither target has log1p
or expm1, and both are needed near 0, so they are built here.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from securefedyj_core.levels import Spelling
from securefedyj_core.summaries.power.parameters import ADDENDS, ColumnParameters, Status, zero_of_psi

Operation = Literal["+", "-", "*", "/", "<", "=", "or", "abs", "ln", "exp", "is missing", "where", "named"]
WORD = 1.5e300  # what a `Number` is where its cell is text that is neither a number nor a marker

MISSING = math.nan
NEGLIGIBLE = 1e-150  # a smaller logarithm counts as 0, so that no product underflows
SERIES_BELOW = 1e-5  # of |t|: both 1 + t/2 below it, and (e^t - 1)/t above, are right to 2e-11
LARGEST_EXPONENT = 690.0  # e^690 is 1e300


class Formula:
    def __add__(self, other: "Operand") -> "Formula":
        return apply("+", self, other)

    def __sub__(self, other: "Operand") -> "Formula":
        return apply("-", self, other)

    def __mul__(self, other: "Operand") -> "Formula":
        return apply("*", self, other)

    def __truediv__(self, other: "Operand") -> "Formula":
        return apply("/", self, other)

    def __lt__(self, other: "Operand") -> "Formula":
        return apply("<", self, other)

    def __gt__(self, other: "Operand") -> "Formula":
        return apply("<", other, self)

    def __or__(self, other: "Formula") -> "Formula":
        return apply("or", self, other)


Operand = Formula | float


@dataclass(frozen=True, eq=False)
class Constant(Formula):
    value: float  # NaN for missing


@dataclass(frozen=True, eq=False)
class Number(Formula):
    """A raw column as numbers. Where it is stored as text, these markers are missing, as the built-in ones are."""

    column: str
    text_markers: tuple[str, ...] = ()
    single_markers: tuple[float, ...] = ()  # missing where the column is stored in single precision


@dataclass(frozen=True, eq=False)
class Holds(Formula):
    """Whether a raw column's cell has this spelling."""

    column: str
    spelling: Spelling


@dataclass(frozen=True, eq=False)
class IsBlank(Formula):
    """Whether a raw column's cell is empty, or a built-in marker."""

    column: str


@dataclass(frozen=True, eq=False)
class Computation(Formula):
    operation: Operation
    operands: tuple[Formula, ...]


class Alike(NamedTuple):
    """A term for each of these raw columns: the same formula of each, less a number of its own."""

    columns: tuple[str, ...]
    of_the_first: Formula  # it reads no other column, and nothing as text
    offsets: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class OverRow(Formula):
    """Of thousands of terms, which a target computes as one array. A median leaves out the missing ones."""

    reduction: Literal["sum", "median"]
    parts: tuple[Alike, ...]


def apply(operation: Operation, *operands: Operand) -> Formula:
    return Computation(operation, tuple(each if isinstance(each, Formula) else Constant(each) for each in operands))


def where(condition: Formula, then: Operand, otherwise: Operand) -> Formula:
    """PostgreSQL stops at an overflow or at ln(0), but evaluates only the branch that is taken."""
    return apply("where", condition, then, otherwise)


def named(expression: Formula) -> Formula:
    """A value that is used several times. It is computed once, for every row, so it must be safe for every row."""
    return apply("named", expression)


def is_missing(expression: Formula) -> Formula:
    return apply("is missing", expression)


def clamped(value: Formula, low: float, high: float) -> Formula:
    return where(value < low, low, where(value > high, high, value))


def total(terms: Sequence[Formula]) -> Formula:
    """As a tree, since a chain of a thousand terms would be nested too deeply."""
    middle = len(terms) // 2
    return terms[0] if len(terms) == 1 else total(terms[:middle]) + total(terms[middle:])


def power(x: Formula, column: ColumnParameters) -> Formula:
    """z = (psi(x) - psi(pivot))/std - shift, as in `statistics/power/transform.py`."""
    is_box_cox = column.method == "box-cox" and not column.passes_through
    if is_box_cox:
        x = named(where(x > 0.0, x, MISSING))
    if column.std is not None and column.status is Status.CONSTANT:
        return where(is_missing(x), MISSING, 0.0)
    if column.std is None and column.lambda_ == 1 and not is_box_cox:
        return x

    pivot = zero_of_psi(column.method) if column.pivot is None else column.pivot
    addend, std, base = ADDENDS[column.method], column.std or 1.0, abs(pivot)
    sign, p = (1.0, column.lambda_) if pivot >= 0 else (-1.0, 2 - column.lambda_)
    u = math.log(base) if is_box_cox else math.log1p(base)
    slope = math.exp(p * u) / std
    level = (math.expm1(p * u) / p if p else u) / std

    along = x if sign > 0 else named(x * -1.0)  # negative where x and the pivot lie on opposite sides of 0
    is_opposite = along < 0.0
    ratio = named(where(is_opposite, along * -1.0, (along - base) / (addend + base)))
    # Far below the pivot, the ratio has lost the digits of x.
    d = named(where(ratio < -0.5, apply("ln", along + float(addend)) - u, log1p(ratio)))
    same_side = _expm1_over(p, d, slope)
    difference = same_side if is_box_cox else where(is_opposite, _expm1_over(2 - p, d, -1 / std) - level, same_side)
    return difference * sign - (column.shift or 0.0)


def log1p(x: Formula) -> Formula:
    """Kahan's: the rounding of 1 + x cancels in the quotient."""
    rounded = x + 1.0
    return where(apply("=", rounded, 1.0), x, apply("ln", rounded) * (x / (rounded - 1.0)))


def _expm1_over(p: float, d: Formula, factor: float) -> Formula:
    """factor·(e^(p·d) - 1)/p. Where that would overflow, it stays at about 1e300."""
    size = apply("abs", d)
    if p == 0:
        return where(size < NEGLIGIBLE, 0.0, d * factor)
    largest = LARGEST_EXPONENT - max(0.0, math.log(abs(factor / p)))
    exact = (apply("exp", clamped(d * p, -LARGEST_EXPONENT, largest)) - 1.0) * (factor / p)
    series = d * (d * (p / 2) + 1.0) * factor
    return where(size < NEGLIGIBLE, 0.0, where(size < SERIES_BELOW / abs(p), series, exact))
