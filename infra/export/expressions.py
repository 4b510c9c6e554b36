"""The little arithmetic that both ONNX and SQL have. A missing value is NaN in one and NULL in the other.

Arithmetic on a missing value gives a missing value, and a comparison with one is not true.
"""

from dataclasses import dataclass
from typing import Literal

from securefedyj_core.recipe.levels import Spelling

Operation = Literal["+", "-", "*", "/", "<", "=", "or", "abs", "ln", "exp", "is missing", "where", "named"]
WORD = 1.5e300  # what a `Number` is where its cell is text that is neither a number nor a marker


class Expression:
    def __add__(self, other: "Operand") -> "Expression":
        return apply("+", self, other)

    def __sub__(self, other: "Operand") -> "Expression":
        return apply("-", self, other)

    def __mul__(self, other: "Operand") -> "Expression":
        return apply("*", self, other)

    def __truediv__(self, other: "Operand") -> "Expression":
        return apply("/", self, other)

    def __lt__(self, other: "Operand") -> "Expression":
        return apply("<", self, other)

    def __gt__(self, other: "Operand") -> "Expression":
        return apply("<", other, self)

    def __or__(self, other: "Expression") -> "Expression":
        return apply("or", self, other)


Operand = Expression | float


@dataclass(frozen=True, eq=False)
class Constant(Expression):
    value: float  # NaN for missing


@dataclass(frozen=True, eq=False)
class Number(Expression):
    """A raw column as numbers. Where it is stored as text, these markers are missing, as the built-in ones are."""

    column: str
    text_markers: tuple[str, ...] = ()
    single_markers: tuple[float, ...] = ()  # missing where the column is stored in single precision


@dataclass(frozen=True, eq=False)
class Holds(Expression):
    """Whether a raw column's cell has this spelling."""

    column: str
    spelling: Spelling


@dataclass(frozen=True, eq=False)
class IsBlank(Expression):
    """Whether a raw column's cell is empty, or a built-in marker."""

    column: str


@dataclass(frozen=True, eq=False)
class Computation(Expression):
    operation: Operation
    operands: tuple[Expression, ...]


def apply(operation: Operation, *operands: Operand) -> Expression:
    return Computation(operation, tuple(each if isinstance(each, Expression) else Constant(each) for each in operands))


def where(condition: Expression, then: Operand, otherwise: Operand) -> Expression:
    """PostgreSQL stops at an overflow or at ln(0), but evaluates only the branch that is taken."""
    return apply("where", condition, then, otherwise)


def named(expression: Expression) -> Expression:
    """A value that is used several times. It is computed once, for every row, so it must be safe for every row."""
    return apply("named", expression)


def is_missing(expression: Expression) -> Expression:
    return apply("is missing", expression)


def clamped(value: Expression, low: float, high: float) -> Expression:
    return where(value < low, low, where(value > high, high, value))
