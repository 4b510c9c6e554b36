"""What a recipe does to one column, with every default filled in."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from securefedyj_core.bounds import LEAST_FOR_BOX_COX, Method
from securefedyj_core.recipe.document import ColumnKeys, ColumnKind, NumberKeys, RecipeDocument
from securefedyj_core.recipe.levels import (
    Level,
    LevelFinder,
    as_number,
    canonical,
    normalised,
    single_precision_slack,
    spelled,
)

FEATURE_KINDS = ("number", "flag", "category")
QUARTILES = (0.25, 0.5, 0.75)
MEDIAN = 0.5
OTHER = "other"


@dataclass(frozen=True)
class Treatment:
    kind: ColumnKind = "number"
    unit: str | None = None
    optional: bool = False
    missing: tuple[Level, ...] = ()
    valid: tuple[float, float] | None = None  # an open end is infinite
    winsorize: tuple[float, float] | None = None
    transform: Literal["yeo-johnson", "box-cox", "log1p", "none"] = "yeo-johnson"
    scale: Literal["standard", "robust", "range", "none"] = "standard"
    clip: float | None = None
    impute: Level | None = None
    indicator: bool = False
    most_missing: float | None = None
    digits: int = 3
    levels: tuple[Level, ...] = ()  # none for a flag that is written as 0/1, or in words for yes and no
    encode: Literal["one-hot", "ordinal"] = "one-hot"
    unlisted: Literal["refuse", "missing", "other"] = "refuse"
    accept: bool = False  # the values are as they should be, so no check stops for them

    @property
    def is_number(self) -> bool:
        return self.kind == "number"

    @property
    def has_levels(self) -> bool:
        return self.kind in ("flag", "category")

    @property
    def is_in_fit(self) -> bool:
        return self.kind in FEATURE_KINDS or self.indicator or self.most_missing is not None

    @cached_property
    def tolerated(self) -> tuple[float, float]:
        """`valid`, widened to take in a float32 that prints as one of its ends."""
        low, high = self.valid or (-math.inf, math.inf)
        return low - single_precision_slack(low), high + single_precision_slack(high)

    @cached_property
    def numeric_markers(self) -> list[float]:
        return [number for marker in self.missing if (number := as_number(marker)) is not None]

    @cached_property
    def quantiles(self) -> tuple[float, ...]:
        """Those that the features need."""
        shares = set(self.winsorize or ())
        if self.is_number and self.scale == "robust":
            shares.update(QUARTILES)
        if self.is_number and self.impute == "median":
            shares.add(MEDIAN)
        return tuple(sorted(shares))

    @property
    def method(self) -> Method:
        """With "log1p" or "none", Yeo-Johnson at λ = 1 stands in: it changes nothing."""
        return "box-cox" if self.transform == "box-cox" else "yeo-johnson"

    @property
    def has_lambda(self) -> bool:
        return self.is_number and self.transform in ("yeo-johnson", "box-cox")

    @property
    def needs_mean(self) -> bool:
        return self.is_number and (self.scale == "standard" or self.impute == "mean")

    @property
    def needs_commonest(self) -> bool:
        return self.has_levels and self.impute == "most-frequent"

    @property
    def needs_statistics(self) -> bool:
        return self.has_lambda or self.needs_mean or self.needs_commonest or bool(self.quantiles)

    @property
    def level_names(self) -> list[str]:
        return [spelled(level) for level in self.levels or (0, 1)]

    @cached_property
    def finder(self) -> LevelFinder:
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

    @property
    def is_one_hot(self) -> bool:
        return self.kind == "category" and self.encode == "one-hot"

    def features(self, name: str) -> list[str]:
        """Those that take the column's place. A column that passes through or is dropped can have an indicator."""
        features = []
        if self.is_one_hot:
            features = [f"{name}_{level}" for level in self.level_names]
        elif self.kind in FEATURE_KINDS:
            features = [name]
        return [*features, f"{name}_missing"] if self.indicator else features

    def outputs(self, name: str) -> list[str]:
        return [name, *self.features(name)] if self.kind == "passthrough" else self.features(name)


def treatment_of(recipe: RecipeDocument, keys: ColumnKeys | None = None) -> Treatment:
    """Of a column with these keys, or of a numeric column that the recipe does not name."""
    given = _given(keys) if keys else {}
    if given.get("kind", "number") == "number":
        defaults = _given(recipe.numbers)
        markers = dict.fromkeys(defaults.get("missing", ()) + given.get("missing", ()))
        given = defaults | given | {"missing": tuple(markers)}
    for key in ("valid", "winsorize", "clip", "most_missing"):
        if given.get(key) is False:
            del given[key]
    if given.get("impute") == "none":
        del given["impute"]
    if "valid" in given:
        low, high = given["valid"]
        given["valid"] = (-math.inf if low is None else low, math.inf if high is None else high)
    if given.get("unlisted") == "other" and "levels" in given and OTHER not in map(normalised, given["levels"]):
        given["levels"] += (OTHER,)
    return Treatment(**given)


def treatments_of(recipe: RecipeDocument, names: tuple[str, ...]) -> dict[str, Treatment]:
    """`names` have the recipe's spelling, where it names them."""
    narrowed = _within_its_domain if recipe.privacy else lambda treatment: treatment
    default = narrowed(treatment_of(recipe))
    named = {name: narrowed(treatment_of(recipe, recipe.columns[name])) for name in names if name in recipe.columns}
    return {name: named.get(name, default) for name in names}


def _within_its_domain(treatment: Treatment) -> Treatment:
    """A private fit refuses no value. So an infinite one is missing, and so is one that the transform cannot take."""
    if not treatment.is_number:
        return treatment
    low, high = treatment.valid or (-math.inf, math.inf)
    least = {"box-cox": LEAST_FOR_BOX_COX, "log1p": math.nextafter(-1, 0)}.get(treatment.transform, -math.inf)
    return replace(treatment, valid=(max(low, least), high))


def _given(keys: NumberKeys) -> dict[str, Any]:
    return {key: value for key, value in keys if value is not None}
