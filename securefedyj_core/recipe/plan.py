"""What all parties have agreed to fit. Everything here is public."""

from dataclasses import dataclass
from functools import cached_property

from securefedyj_core.recipe.document import NumberKeys, RecipeDocument
from securefedyj_core.recipe.treatment import Treatment, treatments_of
from securefedyj_core.secure.step import Series, Terms


def plain_recipe(standardize: bool) -> RecipeDocument:
    """A fit without a recipe: Yeo-Johnson and standard scaling for every number."""
    return RecipeDocument() if standardize else RecipeDocument(numbers=NumberKeys(scale="none"))


@dataclass(frozen=True)
class Plan:
    recipe: RecipeDocument
    names: tuple[str, ...]  # of the columns in the fit, the optional ones last. A series names one by its index here
    terms: Terms = Terms()  # noqa: RUF009 (frozen)
    is_plain: bool = False  # no recipe was given, so a column that cannot be fitted passes through

    @cached_property
    def treatments(self) -> dict[str, Treatment]:
        return treatments_of(self.recipe, self.names)

    @property
    def folds(self) -> list[int | None]:
        """The fold that each fit leaves out."""
        return [None, *range(self.recipe.folds)]

    def fits_of(self, column: int) -> tuple[Series, ...]:
        return tuple(Series(column, fold) for fold in self.folds)

    def is_described(self, treatment: Treatment) -> bool:
        return self.recipe.describe and (treatment.is_number or treatment.has_levels)

    def is_counted(self, treatment: Treatment) -> bool:
        """Whether anything that follows from a column's values is published."""
        return treatment.needs_statistics or treatment.most_missing is not None or self.is_described(treatment)

    def is_guarded(self, treatment: Treatment) -> bool:
        """Whether a column that has values can still be withheld."""
        terms = self.terms
        has_tails = terms.least_tail > 1 and bool(treatment.quantiles)
        return terms.least_count > 0 or has_tails
