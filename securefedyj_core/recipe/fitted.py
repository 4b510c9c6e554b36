"""The result of a fit, as the code holds it. Users hold it as `securefedyj.Parameters`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

from securefedyj_core.errors import InputError
from securefedyj_core.names import match
from securefedyj_core.recipe.document import PrivacyKeys, RecipeDocument
from securefedyj_core.recipe.levels import Level
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.recipe.treatment import Treatment, treatments_of
from securefedyj_core.secure.step import Findings, Series
from securefedyj_core.statistics.power.parameters import ColumnParameters

# The first five are those of a fit without a recipe. "kept" is a column with no λ; "dropped", one past `most_missing`.
ColumnStatus = Literal["optimum", "limit", "constant", "empty", "withheld", "kept", "dropped"]
UNFITTED = ("empty", "withheld", "dropped")


class Skip(NamedTuple):
    """Why a column of the tables is not in the fit."""

    reason: str
    advice: str = ""  # where it looks as if it should be


@dataclass(frozen=True)
class ColumnFindings:
    """All that one fit published of one column, under the names of the steps. None where a step did not run."""

    place: int | None = None
    filled_split: None = None  # a fit with an empty fold or test set has no result
    is_filled_enough: bool | None = None
    passes: bool | None = None
    passes_when_clamped: bool | None = None
    count_log4: int | None = None  # these two only in a rounded fit: its steps follow from them
    spread_log2: int | None = None
    quantiles: Mapping[float, float] | None = None
    commonest: int | None = None
    power: ColumnParameters | None = None
    standard: ColumnParameters | None = None

    may_be_described: bool | None = None
    described_count_log4: int | None = None
    quartiles: Mapping[float, float] | None = None
    missing_percent: int | None = None
    level_percents: tuple[int | None, ...] | None = None  # None for a rare level

    is_swamped: bool | None = None  # in a private fit: its noisy histogram holds too few rows to be of use


@dataclass(frozen=True)
class FittedColumn:
    treatment: Treatment
    status: ColumnStatus
    found: ColumnFindings

    @property
    def is_fitted(self) -> bool:
        return self.status not in UNFITTED

    @property
    def lambda_(self) -> float | None:
        return self.found.power.lambda_ if self.found.power and self.treatment.has_lambda else None


@dataclass(frozen=True)
class FittedRecipe:
    recipe: RecipeDocument
    columns: Mapping[str, FittedColumn]  # in the order of the features
    folds: tuple[Mapping[str, FittedColumn], ...] = ()  # the same, fitted without each fold
    is_plain: bool = False  # no recipe was given, so a column that could not be fitted passes through
    version: str | None = None  # names the fit at every center; None after a simulation
    skipped: Mapping[str, Skip] = field(default_factory=dict, compare=False)  # not stored
    texts: tuple[str, ...] = field(default=(), compare=False)  # columns of the fit that some center holds as text
    is_exact: bool = True  # else its numbers are rounded, or private
    # The file that this was read from, which a certificate may cover. A changed copy has none.
    source: bytes | None = field(default=None, init=False, compare=False, repr=False)

    @classmethod
    def of(cls, plan: Plan, findings: Findings) -> Self:
        fits = []
        for fold in plan.folds:
            columns = {}
            for index, (name, treatment) in enumerate(plan.treatments.items()):
                found = ColumnFindings(**findings.get(Series(index, fold), {}))
                columns[name] = FittedColumn(treatment, _outcome(treatment, found, plan), found)
            fits.append(columns)
        order = _in_place(fits[0])
        main, *folds = ({name: columns[name] for name in order} for columns in fits)
        return cls(
            plan.recipe, main, tuple(folds), plan.is_plain, is_exact=plan.terms.exact and not plan.recipe.privacy
        )

    def findings(self, plan: Plan) -> Findings:
        """The inverse of `of`, for a replay."""
        findings = {}
        for fold, columns in zip(plan.folds, [self.columns, *self.folds], strict=True):
            for index, name in enumerate(plan.names):
                findings[Series(index, fold)] = dict(vars(columns[name].found))
        return findings

    @property
    def privacy(self) -> PrivacyKeys | None:
        """None unless the fit was differentially private."""
        return self.recipe.privacy

    @property
    def applied_columns(self) -> dict[str, FittedColumn]:
        """Those that a table must have, unless they are optional."""
        return {
            name: column
            for name, column in self.columns.items()
            if self.is_plain or (column.is_fitted and column.treatment.features(name))
        }

    @property
    def feature_names(self) -> list[str]:
        fitted = ((name, column) for name, column in self.columns.items() if column.is_fitted)
        return [feature for name, column in fitted for feature in column.treatment.features(name)]

    def markers(self, columns: Collection[str]) -> dict[str, tuple[Level, ...]]:
        """Those that a reader must know, whichever columns its table has."""
        treatments = treatments_of(self.recipe, tuple(self.recipe.columns))
        treatments |= {name: column.treatment for name, column in self.columns.items()}
        return {name: treatment.missing for name, treatment in treatments.items() if treatment.missing}

    def taken_as_numbers(self, kinds: Mapping[str, str]) -> list[str]:
        """The columns of a table in which a word is missing, and no fault: none, unless the fit was private."""
        if self.privacy is None:
            return []
        numbers = [name for name, column in self.applied_columns.items() if column.treatment.is_number]
        return [own for own in match(numbers, kinds).values() if kinds[own] != "numeric"]

    def fold(self, fold: int) -> Self:
        if not self.folds:
            raise InputError("These parameters have no folds. Fit with `folds` in the recipe's [split].")
        if fold not in range(len(self.folds)):
            raise InputError(f"There is no fold {fold!r}. The folds are 0 to {len(self.folds) - 1}.")
        return replace(self, columns=self.folds[int(fold)], folds=())


def _outcome(treatment: Treatment, found: ColumnFindings, plan: Plan) -> ColumnStatus:
    if found.is_filled_enough is False:
        return "dropped"
    if found.passes is False or found.passes_when_clamped is False:
        return "withheld" if plan.is_guarded(treatment) else "empty"
    if found.power and (treatment.has_lambda or found.power.status == "constant"):
        return found.power.status.value
    return "kept"


def _in_place(columns: Mapping[str, FittedColumn]) -> list[str]:
    """An optional column with the place p comes after p of the others."""
    required = [name for name, column in columns.items() if column.found.place is None]
    keys = {name: index + 0.5 for index, name in enumerate(required)}
    keys |= {name: column.found.place for name, column in columns.items() if column.found.place is not None}
    return sorted(columns, key=keys.__getitem__)
