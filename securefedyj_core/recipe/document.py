"""A recipe as it is written. A key that is not given is None, and `treatment.py` fills in its default."""

import math
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    model_serializer,
)

from securefedyj_core.records import Record, Versioned

MOST_DIGITS = 6  # a column's ranks take up to 900,000 counts for each power of ten that its values span
MOST_LEVELS = 1000
MOST_MARKERS = 1000
MOST_WHOLE_DIGITS = 300
MOST_FOLDS = 20
MOST_ROWS_PER_PATIENT = 10_000
LEAST_EPSILON, MOST_EPSILON = 1e-6, 1e9
LEAST_DELTA, MOST_DELTA = 1e-30, 0.01
LEAST_SHARE = 1e-6  # shares are taken to six decimals

ColumnKind = Literal["number", "flag", "category", "passthrough", "drop"]
Off = Literal[False]  # switches a default of [numbers] off for one column


def _fits_a_float(number: int) -> int:
    if abs(number) >= 10**MOST_WHOLE_DIGITS:
        raise ValueError(f"has a number of more than {MOST_WHOLE_DIGITS} digits")
    return number


Whole = Annotated[StrictInt, AfterValidator(_fits_a_float)]
Cell = StrictBool | Whole | StrictFloat | StrictStr
Text = Annotated[str, Field(min_length=1)]
Tail = Annotated[StrictFloat, Field(ge=LEAST_SHARE, le=1 - LEAST_SHARE)]


def _open_ends(ends: Any) -> Any:
    """TOML can say inf, and JSON cannot."""
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        return ends
    low, high = ends
    return None if low == -math.inf else low, None if high == math.inf else high


PatientColumns = Text | Annotated[tuple[Text, ...], Field(min_length=1)] | None
Range = Annotated[tuple[StrictFloat | None, StrictFloat | None], BeforeValidator(_open_ends)]


class NumberKeys(Record):
    """How numbers are prepared, in this order. Each description completes "It must be ..."."""

    unit: str | None = Field(default=None, description="text, to be shown in reports")
    optional: StrictBool | None = Field(default=None, description="true if a center may lack the column, or false")
    missing: Annotated[tuple[Cell, ...], Field(max_length=MOST_MARKERS, fail_fast=True)] | None = Field(
        default=None, description=f"a list of up to {MOST_MARKERS:,} further markers for a missing value"
    )
    valid: Range | Off | None = Field(default=None, description="[low, high]; a value outside is missing")
    winsorize: tuple[Tail, Tail] | Off | None = Field(
        default=None, description="two pooled quantiles to clamp to, such as [0.02, 0.98], with 0 < q1 < q2 < 1"
    )
    transform: Literal["yeo-johnson", "box-cox", "log1p", "none"] | None = Field(
        default=None, description='"yeo-johnson", "box-cox", "log1p" or "none"'
    )
    scale: Literal["standard", "robust", "range", "none"] | None = Field(
        default=None, description='"standard", "robust", "range" or "none"'
    )
    clip: Annotated[StrictFloat, Field(gt=0)] | Off | None = Field(
        default=None, description="a positive number that bounds the scaled value"
    )
    impute: Cell | None = Field(
        default=None,
        description='"median", "mean", a number or "none"; for a flag or category, "most-frequent" or a level',
    )
    indicator: StrictBool | None = Field(default=None, description="true to add the column NAME_missing, or false")
    most_missing: Annotated[StrictFloat, Field(ge=0, le=1)] | Off | None = Field(
        default=None, description="a share from 0 to 1; the column is dropped if more of all rows lack it"
    )
    digits: Annotated[StrictInt, Field(ge=1, le=MOST_DIGITS)] | None = Field(
        default=None, description=f"the significant digits of exact or private quantiles, from 1 to {MOST_DIGITS}"
    )
    accept: StrictBool | None = Field(default=None, description="true if the values are as they should be, or false")


class ColumnKeys(NumberKeys):
    """One column."""

    kind: ColumnKind | None = Field(default=None, description='"number", "flag", "category", "passthrough" or "drop"')
    levels: Annotated[tuple[Cell, ...], Field(min_length=1, max_length=MOST_LEVELS, fail_fast=True)] | None = Field(
        default=None, description=f"a list of up to {MOST_LEVELS:,} levels"
    )
    encode: Literal["one-hot", "ordinal"] | None = Field(default=None, description='"one-hot" or "ordinal"')
    unlisted: Literal["refuse", "missing", "other"] | None = Field(
        default=None, description='"refuse", "missing" or "other"'
    )


class SplitKeys(Record):
    """Which rows are for testing, and each other row's fold."""

    by: PatientColumns = Field(default=None, description="the column that names the patient, or a list of columns")
    test: Annotated[StrictFloat, Field(ge=0, lt=1)] = Field(default=0.0, description="a share from 0 to under 1")
    folds: Annotated[StrictInt, Field(ge=2, le=MOST_FOLDS)] | None = Field(
        default=None, description=f"a whole number from 2 to {MOST_FOLDS}"
    )
    seed: Whole | StrictStr = Field(default=0, description="a whole number, or text")

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.by,) if isinstance(self.by, str) else self.by or ()


class PrivacyKeys(Record):
    """All that the fit publishes is (ε, δ)-differentially private, for one row or one patient added or removed."""

    epsilon: Annotated[StrictFloat, Field(ge=LEAST_EPSILON, le=MOST_EPSILON)] = Field(
        description=f"a number from {LEAST_EPSILON:g} to {MOST_EPSILON:g}, such as 1.0"
    )
    delta: Annotated[StrictFloat, Field(ge=LEAST_DELTA, le=MOST_DELTA)] = Field(
        default=1e-6, description=f"a number from {LEAST_DELTA:g} to {MOST_DELTA:g}, well under 1 / patients"
    )
    by: PatientColumns = Field(default=None, description="the column that names the patient, or a list of columns")
    most_rows: Annotated[StrictInt, Field(ge=1, le=MOST_ROWS_PER_PATIENT)] | None = Field(
        default=None, description=f"how many rows of one patient count, from 1 to {MOST_ROWS_PER_PATIENT:,}"
    )

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.by,) if isinstance(self.by, str) else self.by or ()

    @property
    def guarantee(self) -> str:
        unit = "patient" if self.columns else "row"
        return f"differentially private at ε = {self.epsilon:g} and δ = {self.delta:g}, for one {unit} added or removed"

    @model_serializer
    def _with_delta(self) -> dict[str, Any]:
        """A stored guarantee states δ, even where the recipe left it to the default."""
        return {key: value for key, value in self if value is not None}


class RecipeDocument(Versioned):
    """How each column of the centers' tables becomes features."""

    format_version: int = Field(default=1, description="1")
    exact: StrictBool = Field(default=False, description="true to publish at full precision, or false")
    describe: StrictBool = Field(default=False, description="true to publish the study's first table, or false")
    numbers: NumberKeys = Field(default=NumberKeys(), description="a table: the defaults of every numeric column")
    columns: dict[str, ColumnKeys] = Field(default={}, description="one table for each column that needs its own")
    split: SplitKeys | None = Field(default=None, title="Split", description="a table")
    privacy: PrivacyKeys | None = Field(default=None, title="Privacy", description="a table")

    @property
    def folds(self) -> int:
        return (self.split and self.split.folds) or 0

    @property
    def split_columns(self) -> tuple[str, ...]:
        return self.split.columns if self.split else ()

    @property
    def patient_columns(self) -> tuple[str, ...]:
        """Those that the split or the privacy unit goes by. They are not fitted unless the recipe says so."""
        return tuple(dict.fromkeys(self.split_columns + (self.privacy.columns if self.privacy else ())))

    def as_dict(self) -> dict[str, Any]:
        """As JSON holds it. Recipes that differ only in spelling out a top-level default give the same."""
        return {"format_version": self.format_version} | self.model_dump(mode="json", exclude_defaults=True)
