"""What a recipe says of one column, with every default filled in: how it is read, and its steps."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, StrictBool, StrictFloat, StrictInt, StrictStr

from securefedyj_core.levels import (
    Level,
    LevelFinder,
    as_number,
    canonical,
    normalised,
    single_precision_slack,
    spelled,
)
from securefedyj_core.records import Record

S = TypeVar("S", bound=Record)
ColumnKind = Literal["number", "flag", "category", "passthrough", "drop"]

FEATURE_KINDS: tuple[ColumnKind, ...] = ("number", "flag", "category")
OTHER = "other"
MOST_WHOLE_DIGITS = 300


def _fits_a_float(number: int) -> int:
    if abs(number) >= 10**MOST_WHOLE_DIGITS:
        raise ValueError(f"has a number of more than {MOST_WHOLE_DIGITS} digits")
    return number


@cache
def _defaults(kind: Any) -> Any:
    return kind()


Whole = Annotated[StrictInt, AfterValidator(_fits_a_float)]
Cell = StrictBool | Whole | StrictFloat | StrictStr


@dataclass(frozen=True)
class ColumnSettings:
    kind: ColumnKind = "number"
    group: str | None = None
    unit: str | None = None
    optional: bool = False
    missing: tuple[Level, ...] = ()
    valid: tuple[float, float] | None = None  # an open end is infinite
    levels: tuple[Level, ...] = ()  # none for a flag that is written as 0/1, or in words for yes and no
    finds_levels: bool = False  # the recipe lists none, and the centers find them together
    unlisted: Literal["refuse", "missing", "other"] = "refuse"
    digits: int = 3
    accept: bool = False  # the values are as they should be, so no check stops for them
    is_batch: bool = False  # `by` of `harmonize` names it, so its cells are read whatever its kind
    # What becomes of a column that is no feature, and is read as a number only because `harmonize` protects it.
    as_covariate: Literal["passthrough", "drop"] | None = None
    steps: tuple[Record, ...] = ()  # those that are on, in order

    def step(self, kind: type[S]) -> S:
        """Its keys for that step, or else the step's defaults."""
        return next((step for step in self.steps if isinstance(step, kind)), None) or _defaults(kind)

    @property
    def is_number(self) -> bool:
        return self.kind == "number"

    @property
    def has_levels(self) -> bool:
        return self.kind in ("flag", "category")

    @property
    def is_feature(self) -> bool:
        return self.kind in FEATURE_KINDS and not self.as_covariate

    @property
    def passes_through(self) -> bool:
        return "passthrough" in (self.kind, self.as_covariate)

    @property
    def is_in_fit(self) -> bool:
        return self.kind in FEATURE_KINDS or self.is_batch or bool(self.steps)

    @cached_property
    def tolerated(self) -> tuple[float, float]:
        """`valid`, widened to take in a float32 that prints as one of its ends."""
        low, high = self.valid or (-math.inf, math.inf)
        return low - single_precision_slack(low), high + single_precision_slack(high)

    @cached_property
    def numeric_markers(self) -> list[float]:
        return [number for marker in self.missing if (number := as_number(marker)) is not None]

    @property
    def level_names(self) -> list[str]:
        return [spelled(level) for level in self.levels or (0, 1)]

    @cached_property
    def finder(self) -> LevelFinder:
        if self.finds_levels:  # as text, since a rare "0389" is not the label 389
            return LevelFinder([spelled(level) for level in self.levels if level != OTHER or self.other is None])
        has_added_level = self.unlisted == "other" and self.levels[-1:] == (OTHER,)
        return LevelFinder((self.levels[:-1] if has_added_level else self.levels) or (0, 1))

    @cached_property
    def other(self) -> int | None:
        """The position of the level that takes unlisted values."""
        return list(map(normalised, self.levels)).index(OTHER) if self.unlisted == "other" and self.levels else None

    def position_of(self, level: Level) -> int:
        """Of a value that the recipe names, which is known to be a level."""
        position = self.find(level)
        assert position is not None
        return position

    def find(self, level: Level) -> int | None:
        """A recipe may name one of its levels with other zeros, where that leaves no doubt."""
        if (position := self.finder.position_of(level)) is not None:
            return position
        alike = [position for position, own in enumerate(self.levels) if canonical(own) == canonical(level)]
        return alike[0] if len(alike) == 1 else None
