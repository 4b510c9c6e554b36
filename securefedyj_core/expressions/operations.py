"""The operations that steps are built from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from securefedyj_core.arrays import Floats
from securefedyj_core.errors import InputError, listed
from securefedyj_core.expressions import formulas
from securefedyj_core.expressions.columns import (
    Columns,
    Increasing,
    Known,
    Names,
    OfEachColumn,
    Operand,
    Run,
    Speller,
    Value,
    positions,
)
from securefedyj_core.expressions.formulas import Formula
from securefedyj_core.summaries.power.transform import NamedTransform, Transformation


@dataclass(frozen=True, eq=False)
class Observed(Columns):
    """Where every expression starts: each number, or each level's position. Whoever has the rows supplies it."""

    names: Names

    def evaluate(self, run: Run, names: Names) -> Floats:
        raise AssertionError("The run was given no rows for these columns.")

    def formula(self, speller: Speller, name: str) -> Formula:
        raise AssertionError("The speller was given no formula for this column.")

    def invert(self, run: Run, names: Names, values: Floats) -> Floats:
        return values

    def remaining(self, known: Known) -> Names:
        return self.names

    def sources(self, known: Known, names: Names) -> set[str]:
        return set(names)


@dataclass(frozen=True, eq=False)
class Gaps(OfEachColumn):
    """1 where the value is missing, and 0 elsewhere."""

    def evaluate(self, run: Run, names: Names) -> Floats:
        return np.isnan(run.of(self.x, names)).astype(float)

    def formula(self, speller: Speller, name: str) -> Formula:
        return formulas.where(formulas.is_missing(speller.of(self.x, name)), 1.0, 0.0)


@dataclass(frozen=True, eq=False)
class Equals(OfEachColumn):
    """1 where the value is this number, and 0 where it is another, or missing."""

    number: float

    def evaluate(self, run: Run, names: Names) -> Floats:
        return (run.of(self.x, names) == self.number).astype(float)

    def formula(self, speller: Speller, name: str) -> Formula:
        return formulas.where(formulas.apply("=", speller.of(self.x, name), self.number), 1.0, 0.0)


Sign = Literal["+", "-", "*", "/"]
_FUNCTIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_OPPOSITES = {"+": "-", "-": "+", "*": "/", "/": "*"}


@dataclass(frozen=True, eq=False)
class Arithmetic(OfEachColumn):
    """`x` plus, minus, times or over a number, a `Value` or other `Columns`. Dividing by 0 gives a missing value."""

    sign: Sign
    other: Operand

    def remaining(self, known: Known) -> Names:
        names = super().remaining(known)
        if isinstance(self.other, Columns):
            return tuple(filter(set(known.names(self.other)).__contains__, names))
        return names

    def sources(self, known: Known, names: Names) -> set[str]:
        others = self.other.sources(known, names) if isinstance(self.other, Columns) else ()
        return self.x.sources(known, names).union(others)

    def evaluate(self, run: Run, names: Names) -> Floats:
        return _computed(run.of(self.x, names), self.sign, run.of(self.other, names))

    def undo(self, run: Run, names: Names, values: Floats) -> Floats:
        if isinstance(self.other, Columns):
            raise cannot_be_undone(names)
        return _computed(values, _OPPOSITES[self.sign], run.of(self.other, names))

    def formula(self, speller: Speller, name: str) -> Formula:
        other = speller.of(self.other, name)
        if self.sign == "/" and isinstance(other, Formula):
            other = formulas.where(formulas.apply("=", other, 0.0), formulas.MISSING, other)
        elif self.sign == "/":
            other = other or formulas.MISSING
        return formulas.apply(self.sign, speller.of(self.x, name), other)


def _computed(x: Floats, sign: str, other: Floats) -> Floats:
    if sign == "/" and not other.all():
        other = np.where(other == 0, np.nan, other)
    result: Floats = _FUNCTIONS[sign](x, other)
    return result


def cannot_be_undone(names: Names) -> InputError:
    return InputError(
        f"The features cannot be turned back: for the {listed('column', names)}, that takes raw values of the row."
    )


@dataclass(frozen=True, eq=False)
class Clamp(Increasing):
    low: Value | float
    high: Value | float
    counted_as: str  # in the report

    def evaluate(self, run: Run, names: Names) -> Floats:
        x, low, high = (run.of(operand, names) for operand in (self.x, self.low, self.high))
        run.tell(self.counted_as, names, lambda: (x < low) | (x > high))
        return x.clip(low, high)

    def formula(self, speller: Speller, name: str) -> Formula:
        return formulas.clamped(*(speller.of(operand, name) for operand in (self.x, self.low, self.high)))


@dataclass(frozen=True, eq=False)
class Fill(Increasing):
    """`value` where the table has a gap. What an export cannot take, such as an infinite value, stays missing."""

    value: Value
    gaps: Gaps

    def evaluate(self, run: Run, names: Names) -> Floats:
        x = run.of(self.x, names)
        is_missing = np.isnan(x)
        run.tell("imputed", names, lambda: is_missing)
        return np.where(is_missing, run.of(self.value, names), x)

    def formula(self, speller: Speller, name: str) -> Formula:
        is_gap = speller.of(self.gaps, name) > 0.0
        return formulas.where(is_gap, float(speller.of(self.value, name)), speller.of(self.x, name))


@dataclass(frozen=True, eq=False)
class Power(Increasing):
    """A transform and the scaling after it, in one: on its own, the transform can round a tight column to one value."""

    transformation: Transformation
    parameters: Value  # of `ColumnParameters`

    def evaluate(self, run: Run, names: Names) -> Floats:
        x = run.of(self.x, names)
        if self.transformation == "log1p":
            if refused := [names[row] for row in np.flatnonzero((x <= -1).any(axis=1))]:
                raise InputError(
                    f"{listed('column', refused)}: log1p takes only values above -1. Make the others missing."
                )
            x = np.log1p(x)
        return self._transform(run, names).forward(x, run.clip)

    def undo(self, run: Run, names: Names, values: Floats) -> Floats:
        x = self._transform(run, names).inverse(values)
        return np.expm1(x) if self.transformation == "log1p" else x

    def formula(self, speller: Speller, name: str) -> Formula:
        x = speller.of(self.x, name)
        if self.transformation == "log1p":
            x = formulas.named(formulas.where(x > -1.0, formulas.log1p(x), formulas.MISSING))
        return formulas.power(x, speller.of(self.parameters, name))

    def _transform(self, run: Run, names: Names) -> NamedTransform:
        def build() -> NamedTransform:
            parameters = run.known.value(self.parameters)
            return NamedTransform({name: parameters[name] for name in names}, run.warn or (lambda problem: None))

        return run.known.once((self, names, run.warn), build)


@dataclass(frozen=True, eq=False)
class Only(Increasing):
    """The columns that `is_kept` is true of. The others drop out, and no later statistic is asked of them."""

    is_kept: Value

    def remaining(self, known: Known) -> Names:
        is_kept = known.value(self.is_kept)
        return tuple(name for name in known.names(self.x) if is_kept.get(name))

    def evaluate(self, run: Run, names: Names) -> Floats:
        return run.of(self.x, names)

    def formula(self, speller: Speller, name: str) -> Formula:
        return speller.of(self.x, name)


def only(x: Columns, is_kept: Value) -> Columns:
    """A `Power` stays outermost, so that a scaling can still join it."""
    return replace(x, x=Only(x.x, is_kept)) if isinstance(x, Power) else Only(x, is_kept)


@dataclass(frozen=True, eq=False)
class SideBySide(Columns):
    """Some columns of each of several expressions. Steps that work across columns start from one."""

    parts: tuple[tuple[Columns, Names], ...]
    order: Names

    @property
    def operands(self) -> list[Any]:
        return [part for part, _ in self.parts]

    def remaining(self, known: Known) -> Names:
        left = set().union(*(set(own).intersection(known.names(part)) for part, own in self.parts))
        return tuple(name for name in self.order if name in left)

    def sources(self, known: Known, names: Names) -> set[str]:
        return set().union(*(part.sources(known, own) for part, own, _ in self._split(known, names)))

    def evaluate(self, run: Run, names: Names) -> Floats:
        return self._joined(run.known, names, lambda part, own, rows: run.of(part, own))

    def invert(self, run: Run, names: Names, values: Floats) -> Floats:
        return self._joined(run.known, names, lambda part, own, rows: part.invert(run, own, values[rows]))

    def formula(self, speller: Speller, name: str) -> Formula:
        part_of = speller.known.once((self, "parts"), lambda: {each: part for part, own in self.parts for each in own})
        return speller.of(part_of[name], name)

    def _split(self, known: Known, names: Names) -> list[tuple[Columns, Names, list[int]]]:
        def split() -> list[tuple[Columns, Names, list[int]]]:
            wanted = [(part, tuple(filter(set(own).__contains__, names))) for part, own in self.parts]
            return [(part, own, positions(own, names)) for part, own in wanted if own]

        return known.once((self, names), split)

    def _joined(self, known: Known, names: Names, of_part: Callable[[Columns, Names, list[int]], Floats]) -> Floats:
        pieces = [(rows, of_part(part, own, rows)) for part, own, rows in self._split(known, names)]
        if len(pieces) == 1:
            return pieces[0][1]
        joined = np.empty((len(names), pieces[0][1].shape[1]))
        for rows, values in pieces:
            joined[rows] = values
        return joined
