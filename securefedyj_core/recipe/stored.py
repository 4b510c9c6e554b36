"""params.json. The newest version is written, and the earlier ones are read through `upgrade`."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

from pydantic import ConfigDict, Field, StrictBool, model_validator

from securefedyj_core.bounds import MAX_LAMBDA
from securefedyj_core.errors import InputError
from securefedyj_core.recipe.definition import Definition
from securefedyj_core.recipe.document import RecipeDocument, column_settings_of
from securefedyj_core.recipe.fitted import UNFITTED, ColumnStatus, FittedColumn, FittedRecipe
from securefedyj_core.recipe.labelling import with_labels
from securefedyj_core.recipe.problems import parse_recipe
from securefedyj_core.records import JobId, Record, Versioned
from securefedyj_core.statistics.first_table import FirstTable
from securefedyj_core.statistics.labels import FoundLabels
from securefedyj_core.statistics.statistic import COUNT_LOG4, POWER, SPREAD_LOG2, STANDARD, Terms
from securefedyj_core.steps.ask import FEATURE_GUARDS
from securefedyj_core.steps.settings import ColumnSettings
from securefedyj_core.steps.transform import Transform
from securefedyj_core.summaries.power.parameters import ColumnParameters, Status
from securefedyj_core.upgrade import upgraded_parameters

PARAMETERS_FILE = "params.json"
OWN_PARAMETERS_FILE = "params.own.json"  # the same with a center's own part, which must stay there

_Number = Annotated[float, Field(strict=True)]
_SCALING = ("mean", "std", "pivot", "shift")
_IN_WORDS = {POWER: "lambda", STANDARD: "mean and std", "commonest": "commonest level"}


class _StoredColumn(Record):
    """From version 2 on it has further entries: those of each statistic that the recipe asks for."""

    model_config = ConfigDict(extra="allow")

    lambda_: _Number | None = Field(alias="lambda", ge=-MAX_LAMBDA, le=MAX_LAMBDA)
    mean: _Number | None
    std: _Number | None = Field(ge=0)
    status: ColumnStatus
    pivot: _Number | None
    shift: _Number | None
    before_dropping: Status | None = None  # its status until a step dropped it, if its λ had been found by then

    # What belongs to no step.
    place: int | None = None
    passes: StrictBool | None = None
    passes_when_clamped: StrictBool | None = None
    may_be_described: StrictBool | None = None
    is_swamped: StrictBool | None = None  # in a private fit: its noisy histogram holds too few rows to be of use

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if len({getattr(self, name) is None for name in _SCALING}) > 1:
            raise ValueError("mean, std, pivot and shift must all be given, or all be null")
        if self.before_dropping and self.status != "dropped":
            raise ValueError("`before_dropping` belongs only to a dropped column")
        status = self.before_dropping or self.status
        if self.std is not None and (self.std == 0) != (status == "constant"):
            raise ValueError("std must be 0 for a constant column, and for no other")
        if status not in ("optimum", "limit") and self.lambda_ not in (1, None):
            raise ValueError(f"lambda must be 1 where the status is {status}")
        return self


_OF_NO_STEP = ("place", "passes", "passes_when_clamped", "may_be_described", "is_swamped")


class _Stored(Versioned):
    NEWEST_VERSION: ClassVar[int] = 3

    version: JobId | None = None
    exact: StrictBool | None = None
    recipe: dict[str, Any] | None = None
    passes_unfitted_through: StrictBool = True  # in version 2, for the recipe's `in_place`
    texts: tuple[str, ...] = ()
    columns: dict[str, _StoredColumn] = Field(min_length=1)
    folds: tuple[dict[str, _StoredColumn], ...] = ()
    labels: dict[str, FoundLabels] = Field(default={})
    first_table: FirstTable | None = None
    center: str | None = None
    own: tuple[dict[str, dict[str, tuple[_Number, Annotated[_Number, Field(gt=0)]]]], ...] = ()

    @model_validator(mode="after")
    def _has_the_keys_of_its_version(self) -> Self:
        if (self.recipe is None) != (self.format_version == 1):
            raise ValueError("a recipe belongs in every format_version but 1")
        if (self.exact is None) != (self.format_version < 3):
            raise ValueError("`exact` belongs in format_version 3, and in no earlier one")
        if any(fold.keys() != self.columns.keys() for fold in self.folds):
            raise ValueError("every fold must have the same columns")
        if len(self.own) not in (0, 1 + len(self.folds)):
            raise ValueError("`own` must have a part for the fit, and one for each fold")
        return self


def encode(fitted: FittedRecipe) -> bytes:
    """What was loaded keeps its bytes, and so still matches its certificate."""
    if fitted.source is not None:
        return fitted.source
    document: dict[str, Any] = {
        "format_version": _Stored.NEWEST_VERSION,
        "version": fitted.version,
        "exact": fitted.is_exact,
        "recipe": fitted.recipe.as_dict(),
    }
    if fitted.texts:
        document["texts"] = list(fitted.texts)
    if fitted.labels:
        document["labels"] = {name: found.model_dump(exclude_defaults=True) for name, found in fitted.labels.items()}
    if fitted.first_table:
        document["first_table"] = fitted.first_table.model_dump(mode="json", exclude_defaults=True)
    document["columns"] = _entries(fitted, fitted.columns)
    if fitted.folds:
        document["folds"] = [_entries(fitted, fold) for fold in fitted.folds]
    if fitted.own:
        document |= {"center": fitted.center, "own": fitted.own}
    return _as_json(document)


def decode(data: bytes, what: str) -> FittedRecipe:
    stored = _Stored.parse(data, what)
    if stored.format_version < _Stored.NEWEST_VERSION:
        stored = _Stored.parse(upgraded_parameters(json.loads(data)), what)
    recipe = parse_recipe(RecipeDocument, stored.recipe or {}, f"The recipe in {what}")
    is_exact = bool(stored.exact)
    column_settings = with_labels(column_settings_of(recipe, tuple(stored.columns)), stored.labels)
    if any(settings.finds_levels and name not in stored.labels for name, settings in column_settings.items()):
        raise InputError(f"{what} is not valid: it lacks the `labels` of a category.")
    if (recipe.first_table is None) != (stored.first_table is None):
        raise InputError(f"{what} is not valid: its `first_table` does not go with its recipe.")
    definition = Definition(column_settings, Terms(exact=is_exact), recipe.describe is True)

    def fitted_columns(entries: Mapping[str, _StoredColumn]) -> dict[str, FittedColumn]:
        columns = {}
        for name, settings in column_settings.items():
            try:
                columns[name] = _column(name, entries[name], settings, definition)
            except ValueError as error:
                raise InputError(f'{what} is not valid: column "{name}" {error}.') from None
        return columns

    columns, folds = fitted_columns(stored.columns), tuple(map(fitted_columns, stored.folds))
    fitted = FittedRecipe(
        recipe,
        columns,
        folds,
        stored.version,
        texts=stored.texts,
        is_exact=is_exact,
        center=stored.center,
        own=stored.own,
    )
    fitted = replace(fitted, labels=stored.labels, first_table=stored.first_table)
    object.__setattr__(fitted, "source", data)
    return fitted


def decode_own(data: bytes, what: str, public: FittedRecipe) -> FittedRecipe:
    """A center's own copy of that very fit."""
    own = decode(data, what)
    if not own.own or replace(own, own=public.own) != public:
        raise InputError(f"{what} is no center's copy of the {PARAMETERS_FILE} beside it. Restore it, or move it away.")
    return own


def as_written(data: bytes) -> bytes:
    """A valid params.json of any version, with the spaces and line ends that it had before an editor changed them."""
    return _as_json(json.loads(data))


def _as_json(document: dict[str, Any]) -> bytes:
    return json.dumps(document, indent=1, allow_nan=False).encode() + b"\n"


def _entries(fitted: FittedRecipe, columns: Mapping[str, FittedColumn]) -> dict[str, dict[str, Any]]:
    statistics = {each.statistic.name: each.statistic for each in fitted.definition.asked}
    entries: dict[str, dict[str, Any]] = {}
    for name, column in columns.items():
        scaling = column.standard or ColumnParameters(Status.EMPTY)
        entries[name] = {
            "lambda": 1.0 if fitted.recipe.in_place and not column.is_fitted else column.lambda_,
            "mean": scaling.mean,
            "std": scaling.std,
            "status": column.status,
            "pivot": scaling.pivot,
            "shift": scaling.shift,
        }
        if column.status == "dropped" and column.power:
            entries[name] |= {"lambda": column.lambda_, "before_dropping": column.power.status}
        for key, found in column.found.items():
            if key not in (POWER, STANDARD):
                entries[name] |= statistics[key].stored(found) if key in statistics else {key: found}
    return entries


def _column(name: str, entry: _StoredColumn, settings: ColumnSettings, definition: Definition) -> FittedColumn:
    """A `ValueError` says what is wrong with it."""
    found = {key: value for key in _OF_NO_STEP if (value := getattr(entry, key)) is not None}
    asked, is_fitted = definition.asked_of(name), entry.status not in UNFITTED
    if POWER in asked and (entry.std is not None or entry.before_dropping or (is_fitted and entry.lambda_ is not None)):
        status = entry.before_dropping or Status("optimum" if entry.status in ("kept", "dropped") else entry.status)
        method: Any = "box-cox" if settings.step(Transform).transform == "box-cox" else "yeo-johnson"
        found[POWER] = ColumnParameters(status, 1.0 if entry.lambda_ is None else entry.lambda_, method=method)
        if entry.std is not None:
            found[STANDARD] = replace(found[POWER], **{key: getattr(entry, key) for key in _SCALING})

    others = {key: value for key, value in (entry.model_extra or {}).items() if value is not None}
    for key, each in asked.items():
        if key in others:
            try:
                found[key] = each.statistic.loaded(each.options[name], others)
            except ValueError:
                raise ValueError(f"has a wrong `{key}`") from None
        sets_a_step = key.startswith((COUNT_LOG4, SPREAD_LOG2))  # a private fit has none
        if is_fitted and key not in found and each.statistic.unless_failed == FEATURE_GUARDS and not sets_a_step:
            raise ValueError(f"lacks its {_IN_WORDS.get(key, key)}")
    if others:
        raise ValueError(f"has the key `{next(iter(others))}`, which its recipe does not ask for")
    return FittedColumn(settings, entry.status, found)
