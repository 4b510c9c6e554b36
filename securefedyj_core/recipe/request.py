"""What a user asks of a fit."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Self

from pydantic import Field, field_serializer, model_validator

from securefedyj_core.bounds import MAX_COLUMNS
from securefedyj_core.levels import Level
from securefedyj_core.names import match
from securefedyj_core.recipe.document import PrivacyKeys, RecipeDocument, written_settings
from securefedyj_core.recipe.problems import contradictions
from securefedyj_core.recipe.roles import not_features
from securefedyj_core.records import Record

Columns = Annotated[tuple[str, ...], Field(max_length=MAX_COLUMNS)]


class Request(Record):
    columns: Columns | None = None
    exclude: Columns = ()
    standardize: bool = True
    recipe: RecipeDocument | None = None
    exact: bool = False

    @property
    def is_exact(self) -> bool:
        """Whether the results are published at full precision. The job or its recipe can ask for that."""
        return self.exact or bool(self.recipe and self.recipe.exact)

    @property
    def privacy(self) -> PrivacyKeys | None:
        """None unless the fit is differentially private."""
        return self.recipe.privacy if self.recipe else None

    def markers(self, columns: Collection[str]) -> dict[str, tuple[Level, ...]]:
        """The recipe's markers for a table with these columns, which its reader must know."""
        if self.recipe is None:
            return {}
        names = self.recipe.named
        if any(keys.missing for keys in [self.recipe.numbers, *self.recipe.groups.values()]):
            untouched = set(match([*names, *self.exclude, *self.recipe.patient_columns], columns).values())
            chosen = self.left_to_their_kind(columns) if self.columns is None else match(self.columns, columns).values()
            names += [name for name in chosen if name not in untouched]
        return {name: each.missing for name, each in written_settings(self.recipe, names).items() if each.missing}

    def asked_as_numbers(self, columns: Collection[str]) -> list[str]:
        """The columns of a table that the job takes for numbers by name, whatever their cells are."""
        recipe = self.recipe or RecipeDocument()
        named = match(recipe.named, columns)
        others = {named[name] for name, settings in written_settings(recipe, named).items() if not settings.is_number}
        others.update(match(self.exclude, columns).values())
        others.update(set(match(recipe.patient_columns, columns).values()).difference(named.values()))
        asked = named if self.columns is None else match(self.columns, columns)
        return [own for own in asked.values() if own not in others]

    def left_to_their_kind(self, columns: Collection[str]) -> list[str]:
        """The columns of a table that may be features, and that the job does not name. They are fitted unless text."""
        if self.columns is not None:
            return []
        recipe = self.recipe or RecipeDocument()
        named = set(match([*recipe.named, *self.exclude], columns).values())
        named.update(match(recipe.patient_columns, columns).values())
        named.update(not_features(columns))
        return [name for name in columns if name not in named]

    def taken_as_numbers(self, kinds: Mapping[str, str]) -> list[str]:
        """The columns of a table in which a word is missing, and no fault: none, unless the fit is private."""
        if self.privacy is None:
            return []
        asked = [name for name in self.asked_as_numbers(kinds) if kinds[name] != "numeric"]
        return asked + [name for name in self.left_to_their_kind(kinds) if kinds[name] == "mixed"]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.recipe is None:
            return self
        if self.is_exact and self.privacy:
            raise ValueError("`exact` publishes every digit, and [privacy] only noisy counts. Remove one of the two")
        if not self.standardize:
            raise ValueError('a recipe says how to scale. In place of standardize=False, write scale = "none" there')
        for place, contradiction in contradictions(self.recipe):
            raise ValueError(f"{place}: {contradiction}")
        return self

    @field_serializer("recipe")
    def _without_defaults(self, recipe: RecipeDocument | None) -> dict[str, Any] | None:
        return None if recipe is None else recipe.as_dict()
