"""Finds all that is wrong with a recipe at once, each with its place, before any job starts."""

import difflib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from securefedyj_core.errors import InputError, listed
from securefedyj_core.levels import canonical, identity, spelled
from securefedyj_core.names import folded
from securefedyj_core.recipe.definition import Definition
from securefedyj_core.recipe.document import (
    MOST_GROUPS,
    ColumnKeys,
    GroupKeys,
    NumberKeys,
    PrivacyKeys,
    RecipeDocument,
    SplitKeys,
    given,
    settings_of,
    written_settings,
)
from securefedyj_core.recipe.private_forms import refusal, without_private_form
from securefedyj_core.recipe.roles import outcomes
from securefedyj_core.statistics.statistic import Terms
from securefedyj_core.steps import STEPS
from securefedyj_core.steps.harmonize import Harmonize
from securefedyj_core.steps.normalize import Normalize
from securefedyj_core.steps.scale import LACKS_ENDS
from securefedyj_core.steps.settings import MOST_WHOLE_DIGITS, ColumnSettings
from securefedyj_core.steps.step import Step

R = TypeVar("R", bound=RecipeDocument)

MOST_SHOWN = 50
LONGEST_SHOWN_KEY = 80

_TABLES: dict[str, type[BaseModel]] = {"numbers": NumberKeys, "split": SplitKeys, "privacy": PrivacyKeys}
_NAMED_TABLES: dict[str, tuple[type[BaseModel], str]] = {
    "groups": (GroupKeys, "one table per group, such as [groups.genes]"),
    "columns": (ColumnKeys, "one table per column, such as [columns.age]"),
}
_KEYS_OF_GROUPS = [key for step in STEPS if step.IS_FOR_GROUPS for key in step.model_fields]
_KINDS_OF_KEY = {  # of the keys that are not for every kind of column
    **{key: step.KINDS for step in STEPS for key in step.model_fields},
    **dict.fromkeys(["valid", "digits"], ("number",)),
    **dict.fromkeys(["levels", "unlisted"], ("flag", "category")),
}


def parse_recipe(kind: type[R], document: Any, what: str) -> R:
    if problems := problems_of(document):
        shown = problems[:MOST_SHOWN] + ["And more."] * (len(problems) > MOST_SHOWN)
        raise InputError(f"{what} is not valid. " + " ".join(shown))
    return kind.model_validate(_without_nulls(document))


def problems_of(document: Any) -> list[str]:
    """`document` is as TOML or JSON gives it."""
    if not isinstance(document, Mapping):
        return ["It must be a table of keys."]
    document = _without_nulls(document)
    version = document.get("format_version", 1)
    if isinstance(version, int) and version > RecipeDocument.NEWEST_VERSION:
        return ["Its format_version is newer than this release reads. Upgrade SecureFedYJ."]

    problems: list[str] = []
    doubted: set[str] = set()  # tables that lost a key: what is left of them could only mislead

    def sound(model: type[BaseModel], table: Any, place: str) -> Any:
        if not isinstance(table, Mapping):
            problems.append(f"{place}: it must be a table of keys.")
            doubted.add(place)
            return {}
        faults = set()
        for key, value in table.items():
            if fault := _fault(model, key, value, suggests=len(problems) < MOST_SHOWN):
                faults.add(key)
                problems.append(f"{place}: {fault}")
        if faults & {"kind", "levels", "valid", "winsorize", "by", "most_rows", "match", "columns"}:
            doubted.add(place)
        return {key: value for key, value in table.items() if key not in faults}

    tables = {name: document[name] for name in _TABLES if name in document}
    top = {key: value for key, value in document.items() if key not in tables and key not in _NAMED_TABLES}
    rest = sound(RecipeDocument, top, "At the top")
    for name, table in tables.items():
        rest[name] = sound(_TABLES[name], table, f"[{name}]")
    if "privacy" in rest and "epsilon" not in rest["privacy"]:
        del rest["privacy"]
        if isinstance(tables["privacy"], Mapping) and "epsilon" not in tables["privacy"]:
            problems.append("[privacy]: it needs `epsilon`, such as 1.0.")
    for section, (model, content) in _NAMED_TABLES.items():
        named = document.get(section, {})
        if not isinstance(named, Mapping):
            return [*problems, f"[{section}]: it must hold {content}."]
        rest[section] = {str(name): sound(model, table, place_of(str(name), section)) for name, table in named.items()}
        if any(not isinstance(name, str) for name in named):
            problems.append(f"[{section}]: the names must be text.")

    recipe = RecipeDocument.model_validate(rest)
    return problems + [f"{place}: {text}" for place, text in contradictions(recipe) if place not in doubted]


def _without_nulls(document: Mapping[str, Any]) -> dict[str, Any]:
    """A form sends null for every key that is not set. In [columns] and [groups] the keys are names, which all stay."""

    def given(table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        return {key: value for key, value in table.items() if value is not None}

    cleaned = {key: given(value) for key, value in given(document).items()}
    for section in _NAMED_TABLES:
        if isinstance(named := document.get(section), Mapping):
            cleaned[section] = {name: given(table) for name, table in named.items()}
    return cleaned


def place_of(name: str, section: str = "columns") -> str:
    return f"[{section}.{name if name.isidentifier() else json.dumps(name, ensure_ascii=False)}]"


def _fault(model: type[BaseModel], key: Any, value: Any, suggests: bool) -> str | None:
    if key not in model.model_fields:
        shown = str(key)[:LONGEST_SHOWN_KEY]
        nearest = f" The nearest is `{_nearest(shown, model.model_fields)}`." if suggests else ""
        return f"there is no key `{shown}`.{nearest}"
    try:
        model.model_validate({key: value})
    except ValidationError as error:
        own = [fault for fault in error.errors() if fault["loc"][:1] == (key,)]  # not another key that is lacking
        if any("digits" in fault["msg"] for fault in own):
            return f"`{key}` has a number of more than {MOST_WHOLE_DIGITS} digits. Correct it."
        if own:
            return f"`{key}` must be {model.model_fields[key].description}."
    return None


def _nearest(word: str, choices: Iterable[str]) -> str:
    return difflib.get_close_matches(word.casefold(), list(choices), n=1, cutoff=0)[0]


def contradictions(recipe: RecipeDocument) -> Iterator[tuple[str, str]]:
    """Places, and what cannot be done there."""
    inherited = list(problems_of_column(settings_of(recipe)))
    # [numbers] may ask for a range and leave its ends to the columns: one that then lacks them is refused in the job.
    if (recipe.columns or recipe.groups) and LACKS_ENDS in inherited:
        inherited.remove(LACKS_ENDS)
    inherited += _keys_of_groups(recipe.numbers)
    yield from (("[numbers]", text) for text in inherited)
    if len(recipe.groups) > MOST_GROUPS:
        yield "[groups]", f"a recipe takes at most {MOST_GROUPS} groups. Join some."
        return
    of_groups = [(group, text) for group in recipe.groups for text in _of_a_group(recipe, group)]
    yield from ((place_of(group, "groups"), text) for group, text in of_groups if text not in inherited)
    inherited += [text for _, text in of_groups]
    try:
        column_settings = written_settings(recipe, recipe.named)
    except InputError as error:
        yield "[groups]", error.message
        return
    is_sound = not inherited
    for name in recipe.columns:
        settings = column_settings[name]
        for text in [*_misplaced_keys(recipe.columns[name], settings), *problems_of_column(settings)]:
            is_sound = False
            if text not in inherited:
                yield place_of(name), text
    definition = Definition(column_settings if is_sound else {}, Terms())
    outputs = Counter(output for name in definition.ends for output in definition.outputs(name))
    for output, count in outputs.items():
        if count > 1:
            yield "[columns]", f'two columns would both give the feature "{output}". Rename one, or change a level.'
    for name, count in Counter(map(folded, recipe.named)).items():
        if count > 1:
            yield "[columns]", f'two tables name the column "{name}", but for case or spaces. Keep one.'
    if recipe.split:
        yield from (("[split]", text) for text in _of_the_split(recipe, recipe.split))
    if recipe.privacy:
        yield from (("[privacy]", text) for text in _of_privacy(recipe, recipe.privacy))
    if recipe.privacy and is_sound:
        unnamed = {f"\0{group}": settings_of(recipe, group=group) for group in (None, *recipe.groups)}
        methods = (each.step(Normalize).normalize for each in unnamed.values())  # it refuses rows by their values
        refusals = [refusal(f'`normalize` = "{method}"') for method in methods if method]
        refusals += without_private_form(column_settings | unnamed)
        yield from (("[privacy]", text) for text in dict.fromkeys(refusals))


def problems_of_column(column: ColumnSettings) -> Iterator[str]:
    """Those of how it is read, and then those that its steps see."""
    if column.is_number:
        if column.valid and not column.valid[0] < column.valid[1]:
            yield "`valid` must be [low, high], with low under high."
        if any(isinstance(marker, bool) for marker in column.missing):
            yield "`missing` must list numbers or text."
        if leaking := outcomes(column.step(Harmonize).keys.protected):
            yield (
                f"`protect` names an outcome: the {listed('column', leaking)}. It would leak into the features, "
                "and a new patient has none. Take it out of `protect`."
            )
    elif column.has_levels:
        yield from _of_levels(column)
    for step in column.steps:
        assert isinstance(step, Step)
        yield from step.problems(column)


def joint_problems(column_settings: Mapping[str, ColumnSettings]) -> Iterator[str]:
    """What only shows once the columns of a fit are known."""
    sharing: dict[tuple[Step, str | None], dict[str, ColumnSettings]] = defaultdict(dict)
    for name, settings in column_settings.items():
        for step in settings.steps:
            if isinstance(step, Step) and step.IS_JOINT:
                sharing[step, settings.group][name] = settings
    for (step, group), columns in sharing.items():
        place = "[numbers]" if group is None else place_of(group, "groups")
        yield from (f"{place}: {text}" for text in step.joint_problems(columns))


def _of_a_group(recipe: RecipeDocument, group: str) -> Iterator[str]:
    keys = recipe.groups[group]
    if not group.strip():
        yield "a group needs a name."
    if not (keys.match or keys.columns):
        yield 'it needs `match`, such as "ENSG*", or `columns`.'
    for name in keys.columns or ():
        if name in recipe.columns and (kind := recipe.columns[name].kind) not in (None, "number"):
            yield f'`columns` lists "{name}", of the kind "{kind}". A group holds only numbers.'
    problems = problems_of_column(settings_of(recipe, group=group))
    yield from (text for text in problems if not (recipe.columns and text == LACKS_ENDS))


def _keys_of_groups(keys: NumberKeys) -> list[str]:
    misplaced = [key for key in given(keys) if key in _KEYS_OF_GROUPS]
    return [f"`{key}` works on a whole group. Move it to a table such as [groups.genes]." for key in misplaced]


def _misplaced_keys(keys: ColumnKeys, column: ColumnSettings) -> Iterator[str]:
    yield from _keys_of_groups(keys)
    for key in given(keys):
        if column.kind not in _KINDS_OF_KEY.get(key, [column.kind]):
            yield f'`{key}` does not apply to the kind "{column.kind}". Remove it, or set `kind`.'


def _of_levels(column: ColumnSettings) -> Iterator[str]:
    if column.finds_levels and column.unlisted == "refuse":
        yield 'without `levels`, every rare label is unlisted. List them, or set unlisted = "other" or "missing".'
        return
    if column.kind == "flag" and column.unlisted == "other":
        yield 'a flag has no level for unlisted = "other". Use kind = "category", or unlisted = "missing".'
        return
    if column.kind == "flag" and len(column.levels) not in (0, 2):
        yield '`levels` of a flag must be two: the one for 0 and the one for 1. For more, use kind = "category".'
    if len(set(map(identity, column.levels))) < len(column.levels):
        yield "`levels` lists one level twice. Case, outer spaces and 1 or 1.0 make no difference."
    if "" in map(spelled, column.levels):
        yield "`levels` lists an empty level. An empty cell is missing."
    levels = set(map(canonical, column.levels))
    for marker in column.missing:
        if canonical(marker) in levels:
            yield f'"{spelled(marker)}" is both a level and a marker in `missing`. Keep one.'


def _of_the_split(recipe: RecipeDocument, split: SplitKeys) -> Iterator[str]:
    if not (split.test or split.folds):
        yield "it needs `test`, `folds` or both."
    yield from _of_patient_columns(recipe, split.columns)


def _of_privacy(recipe: RecipeDocument, privacy: PrivacyKeys) -> Iterator[str]:
    if recipe.exact:
        yield "`exact` publishes every digit, and [privacy] only noisy counts. Remove one of the two."
    if recipe.split and recipe.split.is_by_center:
        yield 'it has no private form of folds = "centers". Remove one or the other.'
    if recipe.first_table:
        yield refusal("`describe` with `by` or `rows`")
    if privacy.columns and privacy.most_rows is None:
        yield "`by` needs `most_rows`: how many rows of one patient count. The noise grows in step with it."
    if privacy.most_rows is not None and not privacy.columns:
        yield "`most_rows` needs `by`: the column that names the patient."
    yield from _of_patient_columns(recipe, privacy.columns)


def _of_patient_columns(recipe: RecipeDocument, columns: Iterable[str]) -> Iterator[str]:
    named = {folded(name): keys for name, keys in recipe.columns.items()}
    for name in columns:
        if (keys := named.get(folded(name))) and keys.optional:
            yield f'`by` names "{name}", which is optional. Every center needs it to tell its patients apart.'
