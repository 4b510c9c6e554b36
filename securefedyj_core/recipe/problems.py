"""Finds all that is wrong with a recipe at once, each with its place, before any job starts."""

import difflib
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from securefedyj_core.errors import InputError
from securefedyj_core.names import folded
from securefedyj_core.recipe.document import (
    MOST_WHOLE_DIGITS,
    ColumnKeys,
    NumberKeys,
    PrivacyKeys,
    RecipeDocument,
    SplitKeys,
)
from securefedyj_core.recipe.levels import Level, canonical, is_padded, spelled
from securefedyj_core.recipe.treatment import Treatment, treatment_of

R = TypeVar("R", bound=RecipeDocument)

MOST_LEVELS_TO_IMPUTE = 256  # the commonest level is found by comparing every pair
MOST_SHOWN = 50
LONGEST_SHOWN_KEY = 80

_TABLES: dict[str, type[BaseModel]] = {"numbers": NumberKeys, "split": SplitKeys, "privacy": PrivacyKeys}
_OF_EVERY_KIND = {"kind", "unit", "optional", "missing", "indicator", "most_missing", "accept"}
_KEYS_OF_KIND = {
    "number": {"kind", *NumberKeys.model_fields},
    "flag": {*_OF_EVERY_KIND, "impute", "levels", "unlisted"},
    "category": {*_OF_EVERY_KIND, "impute", "levels", "encode", "unlisted"},
    "passthrough": _OF_EVERY_KIND,
    "drop": _OF_EVERY_KIND,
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
        if faults & {"kind", "levels", "valid", "winsorize", "by", "most_rows"}:
            doubted.add(place)
        return {key: value for key, value in table.items() if key not in faults}

    tables = {name: document[name] for name in _TABLES if name in document}
    top = {key: value for key, value in document.items() if key not in tables and key != "columns"}
    rest = sound(RecipeDocument, top, "At the top")
    for name, table in tables.items():
        rest[name] = sound(_TABLES[name], table, f"[{name}]")
    if "privacy" in rest and "epsilon" not in rest["privacy"]:
        del rest["privacy"]
        if isinstance(tables["privacy"], Mapping) and "epsilon" not in tables["privacy"]:
            problems.append("[privacy]: it needs `epsilon`, such as 1.0.")
    columns = document.get("columns", {})
    if not isinstance(columns, Mapping):
        return [*problems, "[columns]: it must hold one table per column, such as [columns.age]."]
    rest["columns"] = {str(name): sound(ColumnKeys, table, place_of(str(name))) for name, table in columns.items()}
    if any(not isinstance(name, str) for name in columns):
        problems.append("[columns]: the names must be text.")

    recipe = RecipeDocument.model_validate(rest)
    return problems + [f"{place}: {text}" for place, text in contradictions(recipe) if place not in doubted]


def _without_nulls(document: Mapping[str, Any]) -> dict[str, Any]:
    """A form sends null for every key that is not set. In [columns] the keys are names, and all of them stay."""

    def given(table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        return {key: value for key, value in table.items() if value is not None}

    cleaned = {key: given(value) for key, value in given(document).items()}
    if isinstance(columns := document.get("columns"), Mapping):
        cleaned["columns"] = {name: given(table) for name, table in columns.items()}
    return cleaned


def place_of(column: str) -> str:
    return f"[columns.{column if column.isidentifier() else json.dumps(column, ensure_ascii=False)}]"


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
    # [numbers] may ask for a range and leave its ends to the columns: one that then lacks them is refused in the job.
    for text in _of_a_number(treatment_of(recipe), may_lack_ends=bool(recipe.columns)):
        yield "[numbers]", text
    inherited = set(_of_a_number(treatment_of(recipe), may_lack_ends=True))
    outputs: Counter[str] = Counter()
    for name, keys in recipe.columns.items():
        treatment = treatment_of(recipe, keys)
        for text in _of_a_column(keys, treatment):
            if text not in inherited:
                yield place_of(name), text
        outputs.update(treatment.outputs(name))
    for output, count in outputs.items():
        if count > 1:
            yield "[columns]", f'two columns would both give the feature "{output}". Rename one, or change a level.'
    for name, count in Counter(map(folded, recipe.columns)).items():
        if count > 1:
            yield "[columns]", f'two tables name the column "{name}", but for case or spaces. Keep one.'
    if recipe.split:
        yield from (("[split]", text) for text in _of_the_split(recipe, recipe.split))
    if recipe.privacy:
        yield from (("[privacy]", text) for text in _of_privacy(recipe, recipe.privacy))


def _of_a_column(keys: ColumnKeys, treatment: Treatment) -> Iterator[str]:
    for key, value in keys:
        if value is not None and key not in _KEYS_OF_KIND[treatment.kind]:
            yield f'`{key}` does not apply to the kind "{treatment.kind}". Remove it, or set `kind`.'
    if treatment.is_number:
        yield from _of_a_number(treatment)
    elif treatment.has_levels:
        yield from _of_levels(treatment)


def _of_a_number(number: Treatment, may_lack_ends: bool = False) -> Iterator[str]:
    if number.valid and not number.valid[0] < number.valid[1]:
        yield "`valid` must be [low, high], with low under high."
    if number.winsorize and not number.winsorize[0] < number.winsorize[1]:
        yield "`winsorize` must be [q1, q2], with 0 < q1 < q2 < 1."
    if any(isinstance(marker, bool) for marker in number.missing):
        yield "`missing` must list numbers or text."

    floor = {"box-cox": 0, "log1p": -1}.get(number.transform, -math.inf)  # the transform takes values above it
    if number.valid and number.valid[1] <= floor:
        yield f'"{number.transform}" needs values above {floor}, and `valid` allows none.'
    if number.scale == "range" and not number.winsorize:
        if not number.valid or math.inf in map(abs, number.valid):
            if not may_lack_ends:
                yield 'scale = "range" takes its ends from `winsorize` or `valid`. Give one of them, with two ends.'
        elif number.valid[0] <= floor:
            yield f'scale = "range" with "{number.transform}" needs `valid` to start above {floor}.'

    impute = number.impute
    if isinstance(impute, bool | str):
        if impute not in ("median", "mean"):
            yield '`impute` must be "median", "mean", a number or "none".'
    elif impute is not None:
        if number.valid and not number.valid[0] <= impute <= number.valid[1]:
            yield "`impute` lies outside `valid`. Choose a number within it."
        if impute <= floor:
            yield f'"{number.transform}" needs values above {floor}, and `impute` is not.'


def _of_levels(column: Treatment) -> Iterator[str]:
    if column.kind == "category" and not column.levels:
        yield "a category needs `levels`, since centers never exchange their labels."
        return
    if column.kind == "flag" and column.unlisted == "other":
        yield 'a flag has no level for unlisted = "other". Use kind = "category", or unlisted = "missing".'
        return
    if column.kind == "flag" and len(column.levels) not in (0, 2):
        yield '`levels` of a flag must be two: the one for 0 and the one for 1. For more, use kind = "category".'
    if len(set(map(_identity, column.levels))) < len(column.levels):
        yield "`levels` lists one level twice. Case, outer spaces and 1 or 1.0 make no difference."
    if "" in map(spelled, column.levels):
        yield "`levels` lists an empty level. An empty cell is missing."
    levels = set(map(canonical, column.levels))
    for marker in column.missing:
        if canonical(marker) in levels:
            yield f'"{spelled(marker)}" is both a level and a marker in `missing`. Keep one.'
    if column.needs_commonest:
        if len(column.levels) > MOST_LEVELS_TO_IMPUTE:
            yield f'impute = "most-frequent" takes at most {MOST_LEVELS_TO_IMPUTE} levels. Name a level instead.'
    elif column.impute is not None and column.find(column.impute) is None:
        yield '`impute` must be "most-frequent", one of the levels, or "none".'


def _identity(level: Level) -> str:
    """Codes such as "0389" and "389", or "250.0" and "250.00", are different levels."""
    is_code = is_padded(level) or (isinstance(level, str) and re.search(r"\.[0-9]+0$", spelled(level)))
    return spelled(level).casefold() if is_code else canonical(level)


def _of_the_split(recipe: RecipeDocument, split: SplitKeys) -> Iterator[str]:
    if not (split.test or split.folds):
        yield "it needs `test`, `folds` or both."
    yield from _of_patient_columns(recipe, split.columns)


def _of_privacy(recipe: RecipeDocument, privacy: PrivacyKeys) -> Iterator[str]:
    if recipe.exact:
        yield "`exact` publishes every digit, and [privacy] only noisy counts. Remove one of the two."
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
