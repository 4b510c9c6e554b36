"""params.json. Every version is read, and the newest is written.

Version 1 has Yeo-Johnson's parameters by column. Version 2 adds the recipe, all other findings, and the folds.
Both hold exact fits, or private ones. Version 3 says whether the fit is exact, and what a rounded one's steps are.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, StrictBool, model_validator

from securefedyj_core.bounds import COUNT_BITS, MAX_LAMBDA
from securefedyj_core.errors import InputError
from securefedyj_core.recipe.document import ColumnKeys, RecipeDocument
from securefedyj_core.recipe.fitted import UNFITTED, ColumnFindings, ColumnStatus, FittedColumn, FittedRecipe
from securefedyj_core.recipe.plan import plain_recipe
from securefedyj_core.recipe.problems import parse_recipe
from securefedyj_core.recipe.treatment import Treatment, treatments_of
from securefedyj_core.records import JobId, Record, Versioned
from securefedyj_core.statistics.power.parameters import ColumnParameters, Status
from securefedyj_core.steps.quantiles import FoundQuantiles

PARAMETERS_FILE = "params.json"

_Number = Annotated[float, Field(strict=True)]
_Percent = Annotated[int, Field(ge=0, le=100)]
_CountLog4 = Annotated[int, Field(ge=0, lt=COUNT_BITS // 2)]
_Log2 = Annotated[int, Field(ge=-1000, le=1000)]
_QUANTILES = ("quantiles", "quartiles")
_SCALING = ("mean", "std", "pivot", "shift")


class _StoredColumn(Record):
    lambda_: _Number | None = Field(alias="lambda", ge=-MAX_LAMBDA, le=MAX_LAMBDA)
    mean: _Number | None
    std: _Number | None = Field(ge=0)
    status: ColumnStatus
    pivot: _Number | None
    shift: _Number | None

    # From version 2 on. These are the other fields of `ColumnFindings`.
    place: int | None = None
    is_filled_enough: StrictBool | None = None
    passes: StrictBool | None = None
    passes_when_clamped: StrictBool | None = None
    quantiles: dict[float, _Number] | None = None
    commonest: int | None = Field(default=None, ge=0)
    may_be_described: StrictBool | None = None
    quartiles: dict[float, _Number] | None = None
    missing_percent: _Percent | None = None
    level_percents: tuple[_Percent | None, ...] | None = None
    is_swamped: StrictBool | None = None

    # From version 3 on.
    count_log4: _CountLog4 | None = None
    described_count_log4: _CountLog4 | None = None
    spread_log2: _Log2 | None = None
    quantiles_spread_log2: dict[float, _Log2] | None = None
    quartiles_spread_log2: dict[float, _Log2] | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if len({getattr(self, name) is None for name in _SCALING}) > 1:
            raise ValueError("mean, std, pivot and shift must all be given, or all be null")
        if self.std is not None and (self.std == 0) != (self.status == "constant"):
            raise ValueError("std must be 0 for a constant column, and for no other")
        if self.status not in ("optimum", "limit") and self.lambda_ not in (1, None):
            raise ValueError(f"lambda must be 1 where the status is {self.status}")
        return self


_OTHER_FINDINGS = [name for name in _StoredColumn.model_fields if name in ColumnFindings.__dataclass_fields__]


class _Stored(Versioned):
    NEWEST_VERSION: ClassVar[int] = 3

    version: JobId | None = None
    exact: StrictBool | None = None
    recipe: dict[str, Any] | None = None
    passes_unfitted_through: StrictBool = True
    texts: tuple[str, ...] = ()
    columns: dict[str, _StoredColumn] = Field(min_length=1)
    folds: tuple[dict[str, _StoredColumn], ...] = ()

    @model_validator(mode="after")
    def _has_the_keys_of_its_version(self) -> Self:
        if (self.recipe is None) != (self.format_version == 1):
            raise ValueError("a recipe belongs in every format_version but 1")
        if (self.exact is None) != (self.format_version < 3):
            raise ValueError("`exact` belongs in format_version 3, and in no earlier one")
        if any(fold.keys() != self.columns.keys() for fold in self.folds):
            raise ValueError("every fold must have the same columns")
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
        "passes_unfitted_through": fitted.is_plain,
    }
    if fitted.texts:
        document["texts"] = list(fitted.texts)
    document["columns"] = _entries(fitted.columns, fitted.is_plain)
    if fitted.folds:
        document["folds"] = [_entries(fold, fitted.is_plain) for fold in fitted.folds]
    return _as_json(document)


def decode(data: bytes, what: str) -> FittedRecipe:
    stored = _Stored.parse(data, what)
    if stored.recipe is None:
        recipe = _recipe_of_version_1(stored.columns)
    else:
        recipe = parse_recipe(RecipeDocument, stored.recipe, f"The recipe in {what}")
    treatments = treatments_of(recipe, tuple(stored.columns))
    is_plain = stored.passes_unfitted_through

    def fitted_columns(entries: Mapping[str, _StoredColumn]) -> dict[str, FittedColumn]:
        columns = {name: _column(entries[name], treatment, is_plain) for name, treatment in treatments.items()}
        for name, column in columns.items():
            if lacking := _lacking(column):
                raise InputError(f'{what} is not valid: column "{name}" lacks its {lacking}.')
        return columns

    folds = tuple(map(fitted_columns, stored.folds))
    is_exact = recipe.privacy is None if stored.exact is None else stored.exact
    columns = fitted_columns(stored.columns)
    fitted = FittedRecipe(recipe, columns, folds, is_plain, stored.version, texts=stored.texts, is_exact=is_exact)
    object.__setattr__(fitted, "source", data)
    return fitted


def as_written(data: bytes) -> bytes:
    """A valid params.json of any version, with the spaces and line ends that it had before an editor changed them."""
    return _as_json(json.loads(data))


def _as_json(document: dict[str, Any]) -> bytes:
    return json.dumps(document, indent=1, allow_nan=False).encode() + b"\n"


def _recipe_of_version_1(entries: Mapping[str, _StoredColumn]) -> RecipeDocument:
    fitted = [name for name, entry in entries.items() if entry.status not in UNFITTED]
    unscaled = [name for name in fitted if entries[name].std is None]
    if unscaled == fitted:
        return plain_recipe(standardize=not fitted)
    return RecipeDocument(columns=dict.fromkeys(unscaled, ColumnKeys(scale="none")))


def _entries(columns: Mapping[str, FittedColumn], is_plain: bool) -> dict[str, dict[str, Any]]:
    entries = {}
    for name, column in columns.items():
        scaling = column.found.standard or ColumnParameters(Status.EMPTY)
        entries[name] = {
            "lambda": 1.0 if is_plain and column.lambda_ is None else column.lambda_,
            "mean": scaling.mean,
            "std": scaling.std,
            "status": column.status,
            "pivot": scaling.pivot,
            "shift": scaling.shift,
        }
        others = {key: getattr(column.found, key) for key in _OTHER_FINDINGS}
        for key in _QUANTILES:
            if isinstance(others[key], FoundQuantiles):
                others[f"{key}_spread_log2"] = others[key].spreads_log2
        if is_plain:
            del others["passes"]  # the status says it
        entries[name] |= {key: value for key, value in others.items() if value is not None}
    return entries


def _column(entry: _StoredColumn, treatment: Treatment, is_plain: bool) -> FittedColumn:
    found = {key: getattr(entry, key) for key in _OTHER_FINDINGS}
    for key in _QUANTILES:
        if (spreads := getattr(entry, f"{key}_spread_log2")) is not None:
            found[key] = FoundQuantiles(found[key] or {}, spreads)
    if is_plain:
        found["passes"] = entry.status not in UNFITTED
    if entry.status not in UNFITTED and (entry.lambda_ is not None or entry.std is not None):
        status = Status.OPTIMUM if entry.status == "kept" else Status(entry.status)
        lam = 1.0 if entry.lambda_ is None else entry.lambda_
        found["power"] = ColumnParameters(status, lam, method=treatment.method)
        if entry.std is not None:
            found["standard"] = replace(found["power"], **{key: getattr(entry, key) for key in _SCALING})
    return FittedColumn(treatment, entry.status, ColumnFindings(**found))


def _lacking(column: FittedColumn) -> str | None:
    """What the column's treatment needs and the file does not give."""
    treatment, found = column.treatment, column.found
    if not column.is_fitted:
        return None
    if treatment.has_lambda and found.power is None:
        return "lambda"
    if treatment.needs_mean and found.standard is None:
        return "mean and std"
    if not set(treatment.quantiles) <= set(found.quantiles or ()):
        return "quantiles"
    if treatment.needs_commonest and found.commonest not in range(len(treatment.level_names)):
        return "commonest level"
    return None
