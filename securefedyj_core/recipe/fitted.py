"""The result of a fit, as the code holds it. Users hold it as `securefedyj.Parameters`."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from securefedyj_core.errors import InputError
from securefedyj_core.expressions.columns import Columns, Known
from securefedyj_core.levels import Level
from securefedyj_core.names import match
from securefedyj_core.recipe.definition import Definition
from securefedyj_core.recipe.document import PrivacyKeys, RecipeDocument, column_settings_of, with_clip
from securefedyj_core.recipe.labelling import with_labels
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.statistics.first_table import FirstTable
from securefedyj_core.statistics.labels import FoundLabels
from securefedyj_core.statistics.statistic import POWER, STANDARD, ColumnFold, Findings, Terms
from securefedyj_core.steps.ask import IS_FILLED, OWN, PASSES, PASSES_WHEN_CLAMPED, QUANTILES, Feature, Own
from securefedyj_core.steps.settings import ColumnSettings
from securefedyj_core.steps.transform import Transform
from securefedyj_core.steps.winsorize import Winsorize
from securefedyj_core.summaries.power.parameters import ColumnParameters, Status
from securefedyj_core.summaries.power.transform import Transformation

# "kept" is a column with no λ, and "dropped" one that a step such as `most_missing` has taken out.
ColumnStatus = Literal["optimum", "limit", "constant", "empty", "withheld", "kept", "dropped"]
UNFITTED = ("empty", "withheld", "dropped")


class Skip(NamedTuple):
    """Why a column of the tables is not in the fit."""

    reason: str
    advice: str = ""  # where it looks as if it should be


@dataclass(frozen=True)
class FittedColumn:
    settings: ColumnSettings
    status: ColumnStatus
    found: Mapping[str, Any]  # all that one fit published of the column, by the statistics' names

    @property
    def is_fitted(self) -> bool:
        return self.status not in UNFITTED

    @property
    def transformation(self) -> Transformation:
        return self.settings.step(Transform).transformation

    @property
    def power(self) -> ColumnParameters | None:
        return self.found.get(POWER)

    @property
    def lambda_(self) -> float | None:
        return self.power.lambda_ if self.power and self.settings.step(Transform).has_lambda else None

    @property
    def standard(self) -> ColumnParameters | None:
        """The mean and std of the transformed values."""
        return self.found.get(STANDARD)

    @property
    def parameters(self) -> ColumnParameters:
        """As much as was found of its λ, mean and std."""
        status = Status.OPTIMUM if self.is_fitted else Status(self.status)
        return self.standard or self.power or ColumnParameters(status)

    @property
    def quantiles(self) -> Mapping[float, float]:
        return self.found.get(QUANTILES, {})

    @property
    def clamp(self) -> tuple[float, float] | None:
        """The values that it is winsorised to."""
        shares = self.settings.step(Winsorize).winsorize
        return (self.quantiles[shares[0]], self.quantiles[shares[1]]) if shares and self.quantiles else None


@dataclass(frozen=True)
class FittedRecipe:
    recipe: RecipeDocument
    columns: Mapping[str, FittedColumn]  # in the order of the features
    folds: tuple[Mapping[str, FittedColumn], ...] = ()  # the same, fitted without each fold
    version: str | None = None  # names the fit at every center; None after a simulation
    skipped: Mapping[str, Skip] = field(default_factory=dict, compare=False)  # not stored
    texts: tuple[str, ...] = field(default=(), compare=False)  # columns of the fit that some center holds as text
    is_exact: bool = True  # else its numbers are rounded, or private
    labels: Mapping[str, FoundLabels] = field(default_factory=dict)  # of the columns that list no levels
    first_table: FirstTable | None = None
    # Only in one center's own copy, which is never sent or signed: its name, and its part of the fit and of each fold.
    center: str | None = field(default=None, compare=False)  # None at a site that took no part
    own: tuple[Own, ...] = field(default=(), repr=False)
    without_fold: int | None = field(default=None, compare=False)  # so a site that adapts leaves it out too
    # The file that this was read from, which a certificate may cover. A changed copy has none.
    source: bytes | None = field(default=None, init=False, compare=False, repr=False)

    @classmethod
    def of(cls, plan: Plan, findings: Findings) -> Self:
        fits = []
        for fold in plan.folds:
            known = Known(plan.findings_of(findings, fold))
            found = {
                name: {key: it for key, it in own.items() if it is not None} for name, own in known.findings.items()
            }
            fits.append(
                {
                    name: FittedColumn(it, _status(plan, known, name), found[name])
                    for name, it in plan.column_settings.items()
                }
            )
        order = _in_order(fits[0])
        main, *folds = ({name: columns[name] for name in order} for columns in fits)
        return cls(plan.recipe, main, tuple(folds), is_exact=plan.terms.exact and not plan.recipe.privacy)

    def findings(self, plan: Plan) -> Findings:
        """The inverse of `of`, for a replay."""
        findings: Findings = {}
        for fold, columns in zip(plan.folds, [self.columns, *self.folds], strict=True):
            for index, name in enumerate(plan.names):
                findings[ColumnFold(index, fold)] = defaultdict(lambda: None, columns[name].found)
        return findings

    @property
    def privacy(self) -> PrivacyKeys | None:
        """None unless the fit was differentially private."""
        return self.recipe.privacy

    @cached_property
    def definition(self) -> Definition:
        column_settings = {name: column.settings for name, column in self.columns.items()}
        return Definition(column_settings, Terms(exact=self.is_exact), self.recipe.describe is True)

    @cached_property
    def known(self) -> Known:
        return with_own({name: column.found for name, column in self.columns.items()}, self.own[0] if self.own else {})

    @property
    def differs_by_center(self) -> bool:
        """Whether each center needs a copy of its own."""
        return bool(self.definition.local or (self.recipe.split and self.recipe.split.is_by_center))

    @cached_property
    def features(self) -> dict[str, list[Feature]]:
        """By the column in whose place they stand."""
        features = {name: self.definition.features(name) for name, column in self.columns.items() if column.is_fitted}
        joint = self.definition.joint_features
        for own, first in {joint[name]: name for name in reversed(features) if name in joint}.items():
            features[first][:0] = own
        return features

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for own in self.features.values() for feature in own]

    @property
    def passing_unfitted(self) -> list[str]:
        """The columns that could not be fitted, and stay in the table as they are."""
        return [name for name, column in self.columns.items() if self.recipe.in_place and not column.is_fitted]

    @cached_property
    def sources(self) -> list[str]:
        """The columns that some feature is computed from."""
        used: dict[Columns, list[str]] = defaultdict(list)
        for feature in (feature for own in self.features.values() for feature in own):
            used[feature.of].append(feature.column)
        sources = {name for of, own in used.items() for name in of.sources(self.known, tuple(own))}
        return [name for name in self.columns if name in sources]

    @cached_property
    def applied_columns(self) -> dict[str, FittedColumn]:
        """Those that a table must have, unless they are optional."""
        needed = {*self.sources, *self.passing_unfitted}
        return {name: column for name, column in self.columns.items() if name in needed}

    def last_expression(self, name: str) -> Columns | None:
        """A column after its last step. None if it gives no feature, and is only read for the others' sake."""
        if self.columns[name].is_fitted:
            return self.definition.ends[name]
        return self.definition.observed if self.recipe.in_place else None

    def with_clip(self, clip: float) -> Self:
        """The same fit, with this bound too on every scaled number."""
        recipe = with_clip(self.recipe, clip)
        column_settings = with_labels(column_settings_of(recipe, tuple(self.columns)), self.labels)
        columns = {name: replace(column, settings=column_settings[name]) for name, column in self.columns.items()}
        return replace(self, recipe=recipe, columns=columns, folds=(), own=self.own[:1])

    def markers(self, columns: Collection[str]) -> dict[str, tuple[Level, ...]]:
        """Those that a reader must know, whichever columns its table has."""
        column_settings = column_settings_of(self.recipe, tuple(self.recipe.columns))
        column_settings |= {name: column.settings for name, column in self.columns.items()}
        return {name: settings.missing for name, settings in column_settings.items() if settings.missing}

    def taken_as_numbers(self, kinds: Mapping[str, str]) -> list[str]:
        """The columns of a table in which a word is missing, and no fault: none, unless the fit was private."""
        if self.privacy is None:
            return []
        numbers = [name for name, column in self.applied_columns.items() if column.settings.is_number]
        return [own for own in match(numbers, kinds).values() if kinds[own] != "numeric"]

    def fold(self, fold: int) -> Self:
        if not self.folds:
            raise InputError("These parameters have no folds. Fit with `folds` in the recipe's [split].")
        if fold not in range(len(self.folds)):
            raise InputError(f"There is no fold {fold!r}. The folds are 0 to {len(self.folds) - 1}.")
        fold = int(fold)
        return replace(self, columns=self.folds[fold], folds=(), own=self.own[fold + 1 : fold + 2], without_fold=fold)


def with_own(findings: Mapping[str, Mapping[str, Any]], own: Own) -> Known:
    return Known({name: {**found, OWN: own[name]} if name in own else found for name, found in findings.items()})


def _status(plan: Plan, known: Known, name: str) -> ColumnStatus:
    found = known.findings[name]
    if found.get(IS_FILLED) is False:
        return "dropped"
    if False in (found.get(PASSES), found.get(PASSES_WHEN_CLAMPED)):
        return "withheld" if plan.is_guarded(name) else "empty"
    if not plan.definition.is_selected(known, name):
        return "dropped"
    power: ColumnParameters | None = found.get(POWER)
    if power and (plan.column_settings[name].step(Transform).has_lambda or power.status == "constant"):
        return power.status.value
    return "kept"


def _in_order(columns: Mapping[str, FittedColumn]) -> list[str]:
    """An optional column with the place p comes after p of the others."""
    required = [name for name, column in columns.items() if "place" not in column.found]
    keys = {name: index + 0.5 for index, name in enumerate(required)}
    keys |= {name: column.found["place"] for name, column in columns.items() if "place" in column.found}
    return sorted(columns, key=keys.__getitem__)
