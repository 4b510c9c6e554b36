"""What all parties have agreed to fit. Everything here is public."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from securefedyj_core.names import match
from securefedyj_core.recipe.definition import Definition
from securefedyj_core.recipe.document import ColumnKeys, RecipeDocument, column_settings_of, settings_of
from securefedyj_core.recipe.labelling import with_labels
from securefedyj_core.statistics.labels import FoundLabels
from securefedyj_core.statistics.quantiles import Wanted
from securefedyj_core.statistics.statistic import ColumnFold, Findings, Terms
from securefedyj_core.steps.ask import FEATURE_GUARDS
from securefedyj_core.steps.settings import ColumnSettings

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    recipe: RecipeDocument
    names: tuple[str, ...]  # of the columns in the fit, the optional ones last. A series names one by its index here
    terms: Terms = Terms()  # noqa: RUF009 (frozen)
    labels: Mapping[str, FoundLabels] = field(default_factory=dict)  # once the fit has found them

    @cached_property
    def column_settings(self) -> dict[str, ColumnSettings]:
        return with_labels(column_settings_of(self.recipe, self.names), self.labels)

    @cached_property
    def grouping(self) -> dict[str, ColumnSettings]:
        """The column that gives a first table its groups, if any. It can be of any kind, and need not be in the fit."""
        by = self.recipe.first_table and self.recipe.first_table.by
        if not by:
            return {}
        name = match([by], self.names).get(by, by)
        own = self.column_settings.get(name, ColumnSettings())
        if own.has_levels:
            return {name: own}
        as_a_category = ColumnKeys(kind="category", missing=own.missing)
        return with_labels({name: settings_of(self.recipe, as_a_category)}, self.labels)

    @cached_property
    def unlisted_columns(self) -> dict[str, ColumnSettings]:
        """Those whose labels the fit finds."""
        return {name: own for name, own in (self.column_settings | self.grouping).items() if own.finds_levels}

    @cached_property
    def definition(self) -> Definition:
        return Definition(self.column_settings, self.terms, self.recipe.describe is True)

    @cached_property
    def index_of(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @property
    def folds(self) -> list[int | None]:
        """The fold that each fit leaves out."""
        return [None, *range(self.recipe.folds)]

    @cached_property
    def counted(self) -> list[str]:
        """The columns of which anything that follows from their values is published."""
        asked = set().union(*(each.options for each in self.definition.asked))
        return [name for name in self.names if name in asked]

    def guarded_by(self, guards: tuple[str, ...]) -> list[str]:
        """The columns of which some statistic waits for these guards."""
        asked = set().union(*(each.options for each in self.definition.asked if each.statistic.unless_failed == guards))
        return [name for name in self.names if name in asked]

    def options(self, column: str, guards: tuple[str, ...], kind: type[T]) -> list[T]:
        """Those of that kind, among the options of the column's statistics that wait for these guards."""
        asked = self.definition.asked_of(column).values()
        options = (each.options[column] for each in asked if each.statistic.unless_failed == guards)
        return [option for option in options if isinstance(option, kind)]

    def is_guarded(self, column: str) -> bool:
        """Whether a column that has values can still be withheld."""
        if self.terms.least_count:
            return True
        return self.terms.least_tail > 1 and bool(self.options(column, FEATURE_GUARDS, Wanted))

    def findings_of(self, findings: Findings, fold: int | None) -> dict[str, Mapping[str, Any]]:
        """One fit's, by column."""
        return {name: findings.get(ColumnFold(index, fold), {}) for index, name in enumerate(self.names)}
