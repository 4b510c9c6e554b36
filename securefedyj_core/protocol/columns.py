"""Which columns a job fits. Every party decides by itself, from the same public statements."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from securefedyj_core.bounds import MAX_COLUMNS
from securefedyj_core.errors import InputError, PolicyError, listed
from securefedyj_core.names import match
from securefedyj_core.recipe.document import RecipeDocument, written_settings
from securefedyj_core.recipe.fitted import Skip
from securefedyj_core.recipe.problems import joint_problems, place_of
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.roles import not_features
from securefedyj_core.steps.gaps import MostMissing
from securefedyj_core.steps.settings import FEATURE_KINDS, ColumnSettings

# What is wrong with the centers' columns, all at once, and which center to ask.

# A column with no value at a center counts as numeric there, so a kind never tells where values are.
Kind = Literal["numeric", "text", "mixed", "protected"]
Kinds = Mapping[str, Kind | None]  # of one column, by center; None where a center lacks it
Reasons = Mapping[str, Mapping[str, str]]  # by center and its own name: why a column is not numeric, and the fix

MOST_SENTENCES = 20
TEXT_FIX = "Correct the cells, name the missing-value marker, or exclude the column."


def text_fault(name: str, kind: str, elsewhere: str = "", reason: str = "") -> str:
    """Why a column cannot be taken as numbers, and what to do."""
    return _text_faults([name], kind, elsewhere, reason)


class Mismatches:
    def __init__(self, reasons: Reasons, spellings: Mapping[str, Mapping[str, str]]) -> None:
        self._reasons, self._spellings = reasons, spellings
        # Each by center.
        self._lacking: dict[str, dict[str, str]] = defaultdict(dict)  # columns, and how they are elsewhere
        self._extra: dict[str, list[str]] = defaultdict(list)
        self._texts: dict[str, dict[tuple[str, str, str], list[str]]] = defaultdict(dict)  # columns, by their fault

    def reason(self, center: str, name: str) -> str:
        return self._reasons.get(center, {}).get(self._spellings[center][name], "")

    def require_presence(self, name: str, kinds: Kinds) -> None:
        for center, kind in kinds.items():
            if kind is None:
                self._lacking[center][name] = _elsewhere(kinds)

    def require(self, name: str, kinds: Kinds, settings: ColumnSettings | None) -> None:
        """A column of the fit. It has no `settings` if the recipe does not name it."""
        having = [center for center, kind in kinds.items() if kind is not None]
        if settings is None and 2 * len(having) < len(kinds):  # then they are the odd ones out
            for center in having:
                self._extra[center].append(name)
        else:
            self.require_presence(name, kinds)

        settings = settings or ColumnSettings()
        is_used = settings.kind in FEATURE_KINDS or settings.step(MostMissing).is_on
        for center, kind in kinds.items():
            if kind == "protected" and is_used:
                refusal = f'column "{name}" may not be fitted under its policy. Leave the column out.'
                raise PolicyError(refusal, party=center)
            if kind in ("text", "mixed") and settings.is_number:
                fault = str(kind), _elsewhere(kinds), self.reason(center, name)
                self._texts[center].setdefault(fault, []).append(name)

    def refuse(self) -> None:
        """Centers with the same faults are named together."""
        centers_by_message = defaultdict(list)
        for center in self._spellings:
            if sentences := self._sentences(center):
                centers_by_message[" ".join(sentences)].append(center)
        at_fault = ", ".join(center for centers in centers_by_message.values() for center in centers)
        if len(centers_by_message) == 1:
            raise InputError(next(iter(centers_by_message)), party=at_fault)
        if centers_by_message:
            each = [f"At {', '.join(centers)}, {message}" for message, centers in centers_by_message.items()]
            raise InputError(" ".join(["the tables differ.", *each[:MOST_SENTENCES]]), party=at_fault)

    def _sentences(self, center: str) -> list[str]:
        lacking, extra = list(self._lacking[center]), self._extra[center]
        sentences = [_text_faults(names, *fault) for fault, names in self._texts[center].items()][:MOST_SENTENCES]
        if lacking:
            elsewhere = self._lacking[center][lacking[0]] if len(lacking) == 1 else ""
            sentences.append(f"{listed('column', lacking)} {_is(lacking)} missing{elsewhere}.")
        if extra:
            sentences.append(f"{listed('column', extra)} {_is(extra)} here, but not at most other centers.")
        if lacking and extra:
            sentences.append("If that is another name for the same column, `rename` it there.")
        elif lacking:
            sentences.append("Add it (it may be empty), rename it, or exclude the column.")
        elif extra:
            sentences.append("Rename it there, or exclude the column.")
        return sentences


def _text_faults(names: Sequence[str], kind: str, elsewhere: str, reason: str) -> str:
    subject = listed("column", names) if len(names) == 1 else f"each of the {listed('column', names)}"
    text = "text" if kind == "text" else "text among its numbers"
    return f"{subject} holds {text}{elsewhere}. {reason or TEXT_FIX}"


def _elsewhere(kinds: Kinds) -> str:
    numeric = [center for center, kind in kinds.items() if kind == "numeric"]
    return f", but is numeric at {numeric[0]}" if numeric else ""


def _is(names: Sequence[str]) -> str:
    return "is" if len(names) == 1 else "are"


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
    return [name for name, settings in written_settings(recipe, recipe.named).items() if settings.optional]


def select(request: Request, tables: Mapping[str, Mapping[str, Kind]], reasons: Reasons) -> Selection:
    """Refuses with all that is wrong at once."""
    recipe, optional = request.recipe or RecipeDocument(), set(optional_columns(request))
    names = _all_names(request, tables)
    spellings = {center: match(names, kinds) for center, kinds in tables.items()}
    _resolve(recipe.named, names, "the recipe")
    named = written_settings(recipe, recipe.named)
    placing = set(_resolve(recipe.split_columns, names, "`by` of the split"))
    placing.update(_resolve(recipe.privacy.columns if recipe.privacy else (), names, "`by` of [privacy]"))
    excluded = set(_resolve(request.exclude, names, "`exclude`"))
    asked = None if request.columns is None else dict.fromkeys(_resolve(request.columns, names, "`columns`"))
    passing = not_features(names) if asked is None else set()

    covariates = set(_resolve(recipe.covariates, names, "`protect`"))

    selection, mismatches = Selection(names), Mismatches(reasons, spellings)
    for name in dict.fromkeys([*(asked or ()), *names]):
        kinds = {center: tables[center][own[name]] if name in own else None for center, own in spellings.items()}
        settings = named.get(name)
        if name in placing:
            mismatches.require_presence(name, kinds)
        is_left_out = name in excluded or (asked is not None and name not in asked)
        if name in covariates:
            _check_covariate(name, kinds, settings, is_left_out)
        if is_left_out:
            selection.skipped[name] = Skip("the job leaves it out")
        elif settings and not settings.is_in_fit:
            selection.skipped[name] = Skip(f'the recipe gives it the kind "{settings.kind}"')
            if settings.kind == "passthrough" and name not in optional and name not in placing:
                mismatches.require_presence(name, kinds)
        elif name in placing and not settings:
            selection.skipped[name] = Skip("it names the patient" if recipe.privacy else "it places the rows")
        elif name in passing and not settings and "protected" not in kinds.values():
            is_a_number = {"numeric", "mixed"}.intersection(kinds.values())
            selection.skipped[name] = NO_FEATURE if is_a_number else NO_FEATURE._replace(advice="")
        elif settings or asked is not None or not _skip_unnamed(selection, name, kinds, mismatches):
            if name not in optional:
                mismatches.require(name, kinds, settings)
            selection.chosen.append(name)
            if {"text", "mixed"}.intersection(kinds.values()):
                selection.texts.append(name)
    mismatches.refuse()

    if not selection.chosen and NO_FEATURE in selection.skipped.values():
        raise InputError(f"There is no numeric column to fit but ids, outcomes and dates. {NO_FEATURE.advice}")
    _check_groups(recipe, selection)
    _check_count(len(selection.chosen), recipe)
    selection.chosen.sort(key=lambda name: name in optional)
    return selection


def _check_covariate(name: str, kinds: Kinds, settings: ColumnSettings | None, is_left_out: bool) -> None:
    if is_left_out:
        raise InputError(
            f'`protect` names the column "{name}", which the job leaves out. Keep it in. With kind = "passthrough" '
            "in the recipe, it gives no feature."
        )
    if "text" in kinds.values() and (settings is None or settings.as_covariate):
        raise InputError(
            f'`protect` names the column "{name}", which holds text. Give it kind = "category" in the recipe.'
        )


def _check_groups(recipe: RecipeDocument, selection: Selection) -> None:
    column_settings = written_settings(recipe, selection.chosen)
    filled = {settings.group for settings in column_settings.values()}
    for group, keys in recipe.groups.items():
        _resolve(keys.exclude or (), selection.known, f"`exclude` of {place_of(group, 'groups')}")
        if keys.match and group not in filled:
            raise InputError(
                f'{place_of(group, "groups")}: "{keys.match}" matches no numeric column of the fit. Correct `match`. '
                "It passes over ids, outcomes and dates: list those in `columns`."
            )
    if problems := list(joint_problems(column_settings)):
        raise InputError(" ".join(problems[:MOST_SENTENCES]))


def _check_count(columns: int, recipe: RecipeDocument) -> None:
    if not columns:
        raise InputError("There is no numeric column to fit. Check the delimiter, and the columns chosen or excluded.")
    folds = recipe.folds
    most = MAX_COLUMNS // (1 + folds)  # each fold is a fit of its own, beside that of all training rows
    if columns > most:
        fit = f"A fit with {folds} folds" if folds else "A fit"
        raise InputError(f"{fit} takes at most {most:,} columns. Choose fewer, and fit the rest in another job.")


def check_own(center: str, name: str, kind: Kind, reason: str, settings: ColumnSettings) -> None:
    """For an optional column, which only the center that has it can check."""
    mismatches = Mismatches({center: {name: reason}}, {center: {name: name}})
    mismatches.require(name, {center: kind}, settings)
    mismatches.refuse()


def _all_names(request: Request, tables: Mapping[str, Mapping[str, Kind]]) -> list[str]:
    names: list[str] = []
    for kinds in tables.values():
        known = set(match(names, kinds).values())
        names += [name for name in kinds if name not in known]
    optional = optional_columns(request)
    named = [name for name in (request.recipe.named if request.recipe else ()) if name not in optional]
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
