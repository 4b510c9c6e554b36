"""Which columns a job fits. Every party decides by itself, from the same public statements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from securefedyj_core.bounds import MAX_COLUMNS
from securefedyj_core.errors import InputError, listed
from securefedyj_core.job.mismatches import Kind as Kind
from securefedyj_core.job.mismatches import Kinds, Mismatches, Reasons
from securefedyj_core.job.mismatches import text_fault as text_fault
from securefedyj_core.names import match
from securefedyj_core.recipe.document import RecipeDocument, treatment_of
from securefedyj_core.recipe.fitted import Skip
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.roles import not_features
from securefedyj_core.recipe_steps.settings import Treatment

NO_FEATURE = Skip(
    "it is named like an id, an outcome, a survival time, a date or a summary count, and so passes through",
    "To fit it, name it in `columns` or in a recipe.",
)


@dataclass
class Selection:
    known: list[str]  # all columns, in the recipe's spelling or else the first center's
    chosen: list[str] = field(default_factory=list)  # the optional ones last
    skipped: dict[str, Skip] = field(default_factory=dict)
    texts: list[str] = field(default_factory=list)  # those of the chosen that some center holds as text
    # Skipped as text at the center given. Where it is declared numeric it must be empty, which only that center knows.
    contested: dict[str, str] = field(default_factory=dict)


def optional_columns(request: Request) -> list[str]:
    recipe = request.recipe or RecipeDocument()
    return [name for name, keys in recipe.columns.items() if treatment_of(recipe, keys).optional]


def select(request: Request, tables: Mapping[str, Mapping[str, Kind]], reasons: Reasons) -> Selection:
    """Refuses with all that is wrong at once."""
    recipe, optional = request.recipe or RecipeDocument(), set(optional_columns(request))
    names = _all_names(request, tables)
    spellings = {center: match(names, kinds) for center, kinds in tables.items()}
    _resolve(list(recipe.columns), names, "the recipe")
    placing = set(_resolve(recipe.split_columns, names, "`by` of the split"))
    placing.update(_resolve(recipe.privacy.columns if recipe.privacy else (), names, "`by` of [privacy]"))
    excluded = set(_resolve(request.exclude, names, "`exclude`"))
    asked = None if request.columns is None else dict.fromkeys(_resolve(request.columns, names, "`columns`"))
    passing = not_features(names) if asked is None else set()

    selection, mismatches = Selection(names), Mismatches(reasons, spellings)
    for name in dict.fromkeys([*(asked or ()), *names]):
        kinds = {center: tables[center][own[name]] if name in own else None for center, own in spellings.items()}
        treatment = treatment_of(recipe, recipe.columns[name]) if name in recipe.columns else None
        if name in placing:
            mismatches.require_presence(name, kinds)
        if name in excluded or (asked is not None and name not in asked):
            selection.skipped[name] = Skip("the job leaves it out")
        elif treatment and not treatment.is_in_fit:
            selection.skipped[name] = Skip(f'the recipe gives it the kind "{treatment.kind}"')
            if treatment.kind == "passthrough" and name not in optional and name not in placing:
                mismatches.require_presence(name, kinds)
        elif name in placing and not treatment:
            selection.skipped[name] = Skip("it names the patient" if recipe.privacy else "it places the rows")
        elif name in passing and not treatment and "protected" not in kinds.values():
            is_a_number = {"numeric", "mixed"}.intersection(kinds.values())
            selection.skipped[name] = NO_FEATURE if is_a_number else NO_FEATURE._replace(advice="")
        elif treatment or asked is not None or not _skip_unnamed(selection, name, kinds, mismatches):
            if name not in optional:
                mismatches.require(name, kinds, treatment)
            selection.chosen.append(name)
            if {"text", "mixed"}.intersection(kinds.values()):
                selection.texts.append(name)
    mismatches.refuse()

    if not selection.chosen and NO_FEATURE in selection.skipped.values():
        raise InputError(f"There is no numeric column to fit but ids, outcomes and dates. {NO_FEATURE.advice}")
    _check_count(len(selection.chosen), recipe)
    selection.chosen.sort(key=lambda name: name in optional)
    return selection


def _check_count(columns: int, recipe: RecipeDocument) -> None:
    if not columns:
        raise InputError("There is no numeric column to fit. Check the delimiter, and the columns chosen or excluded.")
    folds = (recipe.split and recipe.split.folds) or 0
    most = MAX_COLUMNS // (1 + folds)  # each fold is a fit of its own, beside that of all training rows
    if columns > most:
        fit = f"A fit with {folds} folds" if folds else "A fit"
        raise InputError(f"{fit} takes at most {most:,} columns. Choose fewer, and fit the rest in another job.")


def check_own(center: str, name: str, kind: Kind, reason: str, treatment: Treatment) -> None:
    """For an optional column, which only the center that has it can check."""
    mismatches = Mismatches({center: {name: reason}}, {center: {name: name}})
    mismatches.require(name, {center: kind}, treatment)
    mismatches.refuse()


def _all_names(request: Request, tables: Mapping[str, Mapping[str, Kind]]) -> list[str]:
    names: list[str] = []
    for kinds in tables.values():
        known = set(match(names, kinds).values())
        names += [name for name in kinds if name not in known]
    optional = optional_columns(request)
    named = [name for name in (request.recipe.columns if request.recipe else ()) if name not in optional]
    respelled = {spelling: name for name, spelling in match(named, names).items()}
    return [respelled.get(name, name) for name in names] + optional


def _resolve(asked: Sequence[str], names: list[str], source: str) -> list[str]:
    """An unknown name is an error: after a typing mistake in `exclude`, a label would be transformed."""
    found = match(asked, names)
    if unknown := [name for name in asked if name not in found]:
        article = "a " if len(unknown) == 1 else ""
        columns = listed("column", unknown)
        raise InputError(f"No center has {article}{columns}, which {source} names. Check the spelling.")
    return list(dict.fromkeys(found.values()))


def _skip_unnamed(selection: Selection, name: str, kinds: Kinds, mismatches: Mismatches) -> bool:
    """A column that nobody asked for by name is fitted only if it is numbers everywhere."""
    holders = {kind: center for center, kind in reversed(list(kinds.items()))}  # the first of each kind
    if "protected" in holders:
        selection.skipped[name] = Skip(f"the policy of {holders['protected']} keeps it out")
    elif "text" in holders and "mixed" not in holders:
        selection.skipped[name] = Skip(f"it is text at {holders['text']}", mismatches.reason(holders["text"], name))
        if "numeric" in holders:
            selection.contested[name] = holders["text"]
    return name in selection.skipped
