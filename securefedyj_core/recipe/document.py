"""A recipe as it is written, and what it then says of each column. A key that is not given is None."""

import fnmatch
import math
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    create_model,
    model_serializer,
    model_validator,
)

from securefedyj_core.bounds import LEAST_FOR_BOX_COX, MAX_COLUMNS
from securefedyj_core.errors import InputError
from securefedyj_core.levels import normalised
from securefedyj_core.names import folded, match
from securefedyj_core.recipe.roles import not_features
from securefedyj_core.records import Record, Versioned
from securefedyj_core.steps import STEPS
from securefedyj_core.steps.clip import Clip
from securefedyj_core.steps.harmonize import HarmonizeKeys
from securefedyj_core.steps.scale import Scale
from securefedyj_core.steps.settings import OTHER, Cell, ColumnKind, ColumnSettings, Whole
from securefedyj_core.steps.step import Off
from securefedyj_core.steps.transform import Transform

MOST_DIGITS = 6  # a column's ranks take up to 900,000 counts for each power of ten that its values span
MOST_LEVELS = 1000
MOST_MARKERS = 1000
MOST_FOLDS = 20
MOST_GROUPS = 100
LONGEST_GLOB = 200
MOST_ROWS_PER_PATIENT = 10_000
LEAST_EPSILON, MOST_EPSILON = 1e-6, 1e9
LEAST_DELTA, MOST_DELTA = 1e-30, 0.01

Text = Annotated[str, Field(min_length=1)]


def _open_ends(ends: Any) -> Any:
    """TOML can say inf, and JSON cannot."""
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        return ends
    low, high = ends
    return None if low == -math.inf else low, None if high == math.inf else high


PatientColumns = Text | Annotated[tuple[Text, ...], Field(min_length=1)] | None
Range = Annotated[tuple[StrictFloat | None, StrictFloat | None], BeforeValidator(_open_ends)]


def _keys_of_steps(for_numbers: bool) -> Any:
    """Each step declares its keys once, with their defaults. Here they may also be left out."""
    keys: dict[str, Any] = {
        key: (field.rebuild_annotation() | None, Field(default=None, description=field.description))
        for step in STEPS
        if ("number" in step.KINDS) == for_numbers
        for key, field in step.model_fields.items()
    }
    return create_model("StepKeys", __base__=Record, **keys)


class NumberKeys(_keys_of_steps(for_numbers=True)):  # type: ignore[misc]
    """How numbers are read and prepared. Each description completes "It must be ..."."""

    unit: str | None = Field(default=None, description="text, to be shown in reports")
    optional: StrictBool | None = Field(default=None, description="true if a center may lack the column, or false")
    missing: Annotated[tuple[Cell, ...], Field(max_length=MOST_MARKERS, fail_fast=True)] | None = Field(
        default=None, description=f"a list of up to {MOST_MARKERS:,} further markers for a missing value"
    )
    valid: Range | Off | None = Field(default=None, description="[low, high]; a value outside is missing")
    digits: Annotated[StrictInt, Field(ge=1, le=MOST_DIGITS)] | None = Field(
        default=None, description=f"the significant digits of exact or private quantiles, from 1 to {MOST_DIGITS}"
    )
    accept: StrictBool | None = Field(default=None, description="true if the values are as they should be, or false")


class ColumnKeys(NumberKeys, _keys_of_steps(for_numbers=False)):  # type: ignore[misc]
    """One column."""

    kind: ColumnKind | None = Field(default=None, description='"number", "flag", "category", "passthrough" or "drop"')
    levels: Annotated[tuple[Cell, ...], Field(min_length=1, max_length=MOST_LEVELS, fail_fast=True)] | None = Field(
        default=None, description=f"a list of up to {MOST_LEVELS:,} levels"
    )
    unlisted: Literal["refuse", "missing", "other"] | None = Field(
        default=None, description='"refuse", "missing" or "other"'
    )


class GroupKeys(NumberKeys):
    """Numeric columns that belong together."""

    match: Annotated[str, Field(min_length=1, max_length=LONGEST_GLOB)] | None = Field(
        default=None, description='a pattern for the columns\' names, such as "ENSG*"'
    )
    columns: Annotated[tuple[Text, ...], Field(min_length=1, max_length=MAX_COLUMNS, fail_fast=True)] | None = Field(
        default=None, description="a list of column names"
    )
    exclude: Annotated[tuple[Text, ...], Field(max_length=MAX_COLUMNS, fail_fast=True)] | None = Field(
        default=None, description="a list of the columns that `match` must pass over"
    )


class FirstTableKeys(Record):
    """A paper's first table."""

    by: Text | None = Field(default=None, description="the column whose levels are the table's groups")
    rows: Literal["training", "all"] = Field(default="training", description='"training" or "all"')


class SplitKeys(Record):
    """Which rows are for testing, and each other row's fold."""

    by: PatientColumns = Field(default=None, description="the column that names the patient, or a list of columns")
    test: Annotated[StrictFloat, Field(ge=0, lt=1)] = Field(default=0.0, description="a share from 0 to under 1")
    folds: Annotated[StrictInt, Field(ge=2, le=MOST_FOLDS)] | Literal["centers"] | None = Field(
        default=None, description=f'a whole number from 2 to {MOST_FOLDS}, or "centers" for a fold that leaves out each'
    )
    centers: tuple[Text, ...] = Field(default=(), description="left out: a fit notes here which center each fold is")
    seed: Whole | StrictStr = Field(default=0, description="a whole number, or text")

    @property
    def is_by_center(self) -> bool:
        return self.folds == "centers"

    @property
    def fold_count(self) -> int:
        """Folds by center are counted only once the centers have met."""
        return len(self.centers) if self.folds == "centers" else self.folds or 0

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
    describe: StrictBool | FirstTableKeys = Field(
        default=False,
        description='true to publish a first table, or { by = "outcome", rows = "all" }, or rows = "training"',
    )
    in_place: StrictBool = Field(
        default=False, description="true to keep the table's order, and pass through what cannot be fitted, or false"
    )
    numbers: NumberKeys = Field(default=NumberKeys(), description="a table: the defaults of every numeric column")
    groups: dict[str, GroupKeys] = Field(default={}, description="one table for each set of columns that go together")
    columns: dict[str, ColumnKeys] = Field(default={}, description="one table for each column that needs its own")
    split: SplitKeys | None = Field(default=None, title="Split", description="a table")
    privacy: PrivacyKeys | None = Field(default=None, title="Privacy", description="a table")

    @property
    def named(self) -> list[str]:
        """The columns that have a table of their own, or that a group lists."""
        listed = (name for keys in self.groups.values() for name in keys.columns or ())
        return list(dict.fromkeys([*self.columns, *listed]))

    @property
    def folds(self) -> int:
        return self.split.fold_count if self.split else 0

    @property
    def _harmonizing(self) -> list[HarmonizeKeys]:
        tables = [self.numbers, *self.groups.values(), *self.columns.values()]
        return [keys.harmonize for keys in tables if isinstance(keys.harmonize, HarmonizeKeys)]

    @property
    def batch_columns(self) -> list[str]:
        """Those that name the batches within a center."""
        return list(dict.fromkeys(keys.by for keys in self._harmonizing if keys.by))

    @property
    def covariates(self) -> list[str]:
        """The columns that `harmonize` protects."""
        return list(dict.fromkeys(name for keys in self._harmonizing for name in keys.protected))

    @model_validator(mode="after")
    def _with_batch_columns(self) -> Self:
        """They pass through, unless the recipe says otherwise."""
        for name in self.batch_columns:
            if folded(name) not in map(folded, self.columns):
                self.columns[name] = ColumnKeys(kind="passthrough")
        return self

    @property
    def first_table(self) -> FirstTableKeys | None:
        return None if isinstance(self.describe, bool) else self.describe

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


def plain_recipe(standardize: bool = True) -> RecipeDocument:
    """What a fit with no recipe runs: Yeo-Johnson for every number, in its own place."""
    return RecipeDocument.model_validate({"in_place": True, "numbers": {} if standardize else {"scale": "none"}})


def given(keys: Record | None) -> dict[str, Any]:
    return {key: value for key, value in keys or () if value is not None}


def members_of(recipe: RecipeDocument, group: str, names: Collection[str]) -> list[str]:
    """A pattern takes in no id, outcome or date, and no column that the recipe gives another kind."""
    keys = recipe.groups[group]
    members = set(keys.columns or ())
    if keys.match:
        is_like = re.compile(fnmatch.translate(folded(keys.match))).match
        spared = set(map(folded, recipe.patient_columns + (keys.exclude or ())))
        matched = {name for name in names if is_like(folded(name)) and folded(name) not in spared}
        other_kinds = (name for name, own in recipe.columns.items() if own.kind not in (None, "number"))
        members |= matched.difference(not_features(names), other_kinds)
    return [name for name in names if name in members]


def groups_of(recipe: RecipeDocument, names: Collection[str]) -> dict[str, str]:
    """By column, for those that are in one."""
    groups: dict[str, str] = {}
    for group in recipe.groups:
        for name in members_of(recipe, group, names):
            if groups.setdefault(name, group) != group:
                raise InputError(f'column "{name}" is in the groups "{groups[name]}" and "{group}". Keep it in one.')
    return groups


def settings_of(recipe: RecipeDocument, keys: ColumnKeys | None = None, group: str | None = None) -> ColumnSettings:
    """A column's own keys come before its group's, and those before [numbers]. Markers add up."""
    own = given(keys)
    kind = own.get("kind", "number")
    if kind == "number":
        tables = [given(recipe.numbers), given(None if group is None else recipe.groups[group]), own]
        own = {
            key: value for table in tables for key, value in table.items() if key not in ("match", "columns", "exclude")
        }
        own["missing"] = tuple(dict.fromkeys(marker for table in tables for marker in table.get("missing", ())))
        own["group"] = group
    if valid := own.pop("valid", None):
        low, high = valid
        own["valid"] = (-math.inf if low is None else low, math.inf if high is None else high)
    if kind == "category" and "levels" not in own:
        own = {"unlisted": "other"} | own | {"levels": (OTHER,), "finds_levels": True}
    own |= {key: value for step in STEPS if own.get(next(iter(step.model_fields))) for key, value in step.OVERRIDES}
    if own.get("unlisted") == "other" and "levels" in own and OTHER not in map(normalised, own["levels"]):
        own["levels"] += (OTHER,)
    steps = [step.model_construct(**{key: own.pop(key) for key in step.model_fields if key in own}) for step in STEPS]
    return ColumnSettings(**own, steps=tuple(step for step in steps if kind in step.KINDS and step.is_on))


def written_settings(recipe: RecipeDocument, names: Collection[str]) -> dict[str, ColumnSettings]:
    """`names` have the recipe's spelling, where it names them. Those with no table of their own share one object."""
    groups = groups_of(recipe, names)
    usual = {group: settings_of(recipe, group=group) for group in (None, *recipe.groups)}
    own = {name: settings_of(recipe, keys, groups.get(name)) for name in names if (keys := recipe.columns.get(name))}
    batches = set(map(folded, recipe.batch_columns))
    own |= {name: replace(settings, is_batch=True) for name, settings in own.items() if folded(name) in batches}
    for name in match(recipe.covariates, own).values():
        if (kind := own[name].kind) == "passthrough" or kind == "drop":
            own[name] = replace(own[name], kind="number", as_covariate=kind)
    return {name: own.get(name) or usual[groups.get(name)] for name in names}


def column_settings_of(recipe: RecipeDocument, names: Collection[str]) -> dict[str, ColumnSettings]:
    """As a fit takes them."""
    written = written_settings(recipe, names)
    if not recipe.privacy:
        return written
    distinct = {id(settings): settings for settings in written.values()}
    narrowed = {key: _within_its_domain(settings) for key, settings in distinct.items()}
    return {name: narrowed[id(settings)] for name, settings in written.items()}


def _within_its_domain(settings: ColumnSettings) -> ColumnSettings:
    """A private fit refuses no value. So an infinite one is missing, and so is one that the transform cannot take."""
    if not settings.is_number:
        return settings
    low, high = settings.valid or (-math.inf, math.inf)
    least = {"box-cox": LEAST_FOR_BOX_COX, "log1p": math.nextafter(-1, 0)}
    return replace(settings, valid=(max(low, least.get(settings.step(Transform).transform, -math.inf)), high))


def with_key(recipe: RecipeDocument, key: str, value_for: Callable[[ColumnSettings, Any], Any]) -> RecipeDocument:
    """The recipe with one key set anew for every number, from its settings and what the recipe gave it for that key."""
    written: dict[str | None, dict[str, Any]] = {group: given(keys) for group, keys in recipe.groups.items()}
    written[None] = given(recipe.numbers)
    usual = {group: value_for(settings_of(recipe, group=group), keys.get(key)) for group, keys in written.items()}

    def updated(keys: Record, value: Any, inherited: Any) -> Record:
        return keys.model_copy(update={key: None if value == inherited else value})

    groups = {group: updated(keys, usual[group], usual[None]) for group, keys in recipe.groups.items()}
    columns: dict[str, Record] = dict(recipe.columns)
    for name, settings in written_settings(recipe, recipe.columns).items():
        if settings.is_number:
            own = (written[settings.group] | given(columns[name])).get(key)
            columns[name] = updated(columns[name], value_for(settings, own), usual[settings.group])
    numbers = updated(recipe.numbers, usual[None], None)
    return recipe.model_copy(update={"numbers": numbers, "groups": groups, "columns": columns})


def with_clip(recipe: RecipeDocument, clip: float) -> RecipeDocument:
    """The recipe with this bound too, on every number that it scales."""

    def bound(settings: ColumnSettings, own: Any) -> Any:
        earlier = settings.step(Clip).clip
        return earlier if settings.step(Scale).scale == "none" else min(clip, earlier or math.inf)

    return with_key(recipe, "clip", bound)
