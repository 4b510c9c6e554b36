"""Expressions over columns. They hold no data: a step builds one once, before any row is read.

    Columns   a value for each row and column, which only the center that has the row can compute
    Value     one public number for each column, such as its median, which is known once the fit has found it

Each operation, in `operations.py` or beside the one step that uses it, is a class with a NumPy form, a formula for
ONNX and SQL, and an inverse. Where it cannot have one of the last two, it refuses.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from securefedyj_core.arrays import Bools, Floats, Ints
from securefedyj_core.errors import InputError
from securefedyj_core.expressions import formulas
from securefedyj_core.expressions.formulas import Formula

T = TypeVar("T")
Names = tuple[str, ...]


class Known:
    """What one fit has found so far, by column and statistic, and all that follows from it without any row."""

    def __init__(self, findings: Mapping[str, Mapping[str, Any]]) -> None:
        self.findings = findings
        self._remembered: dict[Hashable, Any] = {}

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._remembered:
            self._remembered[key] = compute()
        return self._remembered[key]

    def value(self, value: "Value") -> Mapping[str, Any]:
        return self.once(value, lambda: value.compute(self))

    def names(self, columns: "Columns") -> Names:
        """Those that are left: a column drops out where a statistic that it needs was withheld."""
        return self.once(columns, lambda: columns.remaining(self))


@dataclass(frozen=True, eq=False)
class Value:
    compute: Callable[[Known], Mapping[str, Any]]  # by column. One for which it was not found is absent
    needs: frozenset[Hashable] = frozenset()  # the statistics that must be found first


def given(by_column: Mapping[str, Any]) -> Value:
    """What the recipe itself states."""
    return Value(lambda known: by_column)


def derive(function: Callable[..., Any], *values: Value) -> Value:
    """`function` of these values, for each column that has them all. An `InputError` gets the column's name."""

    def compute(known: Known) -> dict[str, Any]:
        first, *others = found = [known.value(value) for value in values]
        results = {}
        for name in first:
            if all(name in other for other in others):
                try:
                    results[name] = function(*(each[name] for each in found))
                except InputError as error:
                    raise InputError(f'column "{name}" {error.message}') from None
        return results

    return Value(compute, needs_of(values))


def needs_of(operands: Sequence[Any]) -> frozenset[Hashable]:
    return frozenset().union(*(each.needs for each in operands if isinstance(each, Columns | Value)))


@dataclass
class Run:
    """Evaluates expressions on one run of rows. An array has a row for each column, and is never changed in place."""

    known: Known
    warn: Callable[[str], None] | None = None  # hears once, by column, of values that land where they should not
    clip: float | None = None  # the widest bound on the features, which a warning may mention
    count: Callable[[str, Names, Ints], None] | None = None  # hears how many values of each column a step touched
    # The columns that are read as text: their different cells, and each row's index among those, or -1.
    texts: Mapping[str, tuple[Sequence[str], Ints, Any]] = field(default_factory=dict)
    _at_hand: dict["Columns", tuple[Names, Floats]] = field(default_factory=dict)
    _by_row: dict["Columns", Floats] = field(default_factory=dict)

    def keep(self, columns: "Columns", names: Names, values: Floats) -> Floats:
        """From now on these values stand for `columns`, and nothing below it is evaluated."""
        self._at_hand[columns] = names, values
        return values

    def of(self, operand: "Operand", names: Names) -> Floats:
        if isinstance(operand, Value):
            found = self.known.value(operand)
            return self.known.once((operand, names), lambda: np.array([found[name] for name in names], float)[:, None])
        if not isinstance(operand, Columns):
            return np.full((1, 1), operand, float)
        if operand in self._at_hand:
            kept, values = self._at_hand[operand]
            if names == kept:
                return values
            if rows := self.known.once((kept, names), lambda: positions(names, kept)):
                return values[rows]
        return operand.evaluate(self, names)

    def of_the_row(self, columns: "Columns", names: Names, compute: Callable[[], Floats]) -> Floats:
        """One value for each row, computed once, under each of these names."""
        if columns not in self._by_row:
            self._by_row[columns] = compute()
        return np.broadcast_to(self._by_row[columns], (len(names), len(self._by_row[columns])))

    def tell(self, what: str, names: Names, is_touched: Callable[[], Bools]) -> None:
        if self.count is not None:
            self.count(what, names, np.count_nonzero(is_touched(), axis=1))


def positions(names: Sequence[str], among: Sequence[str]) -> list[int]:
    """None at all, unless every name is there."""
    position_of = {name: position for position, name in enumerate(among)}
    return [position_of[name] for name in names] if all(name in position_of for name in names) else []


@dataclass
class Speller:
    """Turns expressions into one formula for each column."""

    known: Known
    _spelled: dict[tuple["Columns", str], Formula] = field(default_factory=dict)
    _by_row: dict["Columns", Formula] = field(default_factory=dict)

    def keep(self, columns: "Columns", name: str, formula: Formula) -> None:
        self._spelled[columns, name] = formula

    def of(self, operand: "Operand", name: str) -> Any:
        """A formula for `Columns`, and otherwise a number or a record."""
        if isinstance(operand, Value):
            return self.known.value(operand)[name]
        if not isinstance(operand, Columns):
            return operand
        if (operand, name) not in self._spelled:
            self._spelled[operand, name] = formulas.named(operand.formula(self, name))
        return self._spelled[operand, name]

    def of_the_row(self, columns: "Columns", spell: Callable[[], Formula]) -> Formula:
        """One formula for all their names."""
        if columns not in self._by_row:
            self._by_row[columns] = spell()
        return self._by_row[columns]

    def unnamed(self, columns: "Columns", name: str) -> Formula:
        """For a feature itself, which nothing else uses."""
        return self._spelled.get((columns, name)) or columns.formula(self, name)


@dataclass(frozen=True, eq=False)
class Columns(ABC):
    """A missing value is NaN, and stays missing through every operation but `Fill` and `Equals`."""

    @abstractmethod
    def evaluate(self, run: Run, names: Names) -> Floats: ...

    @abstractmethod
    def formula(self, speller: Speller, name: str) -> Formula: ...

    @abstractmethod
    def invert(self, run: Run, names: Names, values: Floats) -> Floats:
        """The observed values that give these. What a step has lost, as by clamping, stays lost."""

    @abstractmethod
    def remaining(self, known: Known) -> Names:
        """The columns that it has."""

    @abstractmethod
    def sources(self, known: Known, names: Names) -> set[str]:
        """The table's columns that these are computed from."""

    @property
    def operands(self) -> list[Any]:
        return [getattr(self, each.name) for each in fields(self)]

    @cached_property
    def needs(self) -> frozenset[Hashable]:
        return needs_of(self.operands)

    def history(self) -> Iterator["Columns"]:
        """This, and each earlier expression of which it is a function that keeps every column's order."""
        yield self

    @property
    def origin(self) -> "Columns":
        """The earliest of `history`. Its quantiles, taken through `image`, are this expression's."""
        *_, earliest = self.history()
        return earliest

    def image(self, value: Value, start: "Columns | None" = None) -> Value:
        """What this expression gives where `start`, by default its origin, has that value."""
        start = start or self.origin
        if start is self:
            return value

        def compute(known: Known) -> dict[str, float]:
            found, run = known.value(value), Run(known)
            names = tuple(name for name in known.names(self) if name in found)
            if not names:
                return {}
            run.keep(start, names, run.of(value, names))
            return dict(zip(names, run.of(self, names)[:, 0].tolist(), strict=True))

        return Value(compute, self.needs | value.needs)


Operand = Columns | Value | float


@dataclass(frozen=True, eq=False)
class OfEachColumn(Columns):
    """An operation that takes each column of `x` by itself."""

    x: Columns

    def remaining(self, known: Known) -> Names:
        names = known.names(self.x)
        for operand in self.operands[1:]:
            if isinstance(operand, Value):
                found = known.value(operand)
                names = tuple(name for name in names if name in found)
        return names

    def sources(self, known: Known, names: Names) -> set[str]:
        return self.x.sources(known, names)

    def invert(self, run: Run, names: Names, values: Floats) -> Floats:
        return self.x.invert(run, names, self.undo(run, names, values))

    def undo(self, run: Run, names: Names, values: Floats) -> Floats:
        """The inverse of this operation alone."""
        return values


@dataclass(frozen=True, eq=False)
class Increasing(OfEachColumn):
    """One that keeps the order of a column's values."""

    def history(self) -> Iterator[Columns]:
        yield self
        yield from self.x.history()
