"""A problem with a column, as its own center sees it: with the values, the counts and the factor."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from securefedyj.infra.report.units import in_words
from securefedyj_core.errors import SuspectValues, listed
from securefedyj_core.protocol.stops import WORDS, Cause, Problem, refusal


@dataclass(frozen=True)
class Mismatch:
    column: str
    cause: Cause
    message: str  # holds no value and no count
    detail: str
    factor: float = math.nan

    @classmethod
    def of(cls, column: str, cause: Cause, detail: str, estimated_factor: float = math.nan) -> "Mismatch":
        if math.isnan(estimated_factor):
            return cls(column, cause, WORDS[cause], detail)
        factor, units = in_words(column, estimated_factor)
        return cls(column, cause, f"{WORDS[cause]} It would be about {factor:g}{units}.", detail, factor)

    @property
    def problem(self) -> Problem:
        """All that may leave the center."""
        return Problem(column=self.column, cause=self.cause)

    def __str__(self) -> str:
        return f'column "{self.column}": {self.message} {self.detail}'.rstrip()


def refusal_of(found: Mapping[str, Sequence[Mismatch]], kind: type[SuspectValues] = SuspectValues) -> SuspectValues:
    """`found` is by center. One that speaks for itself has the name ""."""
    details = [f"{center}: {each}".removeprefix(": ") for center, own in found.items() for each in own]
    return refusal({center: [each.problem for each in own] for center, own in found.items()}, "\n".join(details), kind)


class ColumnWarning(str):
    """A warning that knows all the columns that it is about, though its text names only the first few."""

    columns: Sequence[str]

    @classmethod
    def about(cls, columns: Sequence[str], message: str) -> "ColumnWarning":
        warning = cls(f"{listed('column', columns)}: {message}")
        warning.columns = columns
        return warning


def as_warnings(mismatches: Iterable[Mismatch]) -> list[str]:
    """One for each message."""
    groups = defaultdict(list)
    for mismatch in mismatches:
        groups[mismatch.message].append(mismatch.column)
    return [ColumnWarning.about(columns, message) for message, columns in groups.items()]
