"""Tries a recipe on one local table, and finds at once all the columns that it cannot take."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from securefedyj.infra.data.raw import RawReader, why_not_numeric
from securefedyj.infra.tables import Table
from securefedyj_core.names import match
from securefedyj_core.protocol.columns import text_fault
from securefedyj_core.recipe.document import RecipeDocument, column_settings_of
from securefedyj_core.recipe.observing import Observer
from securefedyj_core.recipe.problems import place_of, problems_of
from securefedyj_core.recipe.request import Request
from securefedyj_core.steps.settings import ColumnSettings
from securefedyj_core.steps.transform import Transform


def sound_part(document: Mapping[str, Any]) -> RecipeDocument:
    """What can be tried of a recipe that has problems. Of a faulty column, only the name is left."""
    if not problems_of(document):
        return RecipeDocument.model_validate(document)
    sound: dict[str, Any] = {}
    for key in ("numbers", "groups", "split", "privacy"):
        if key in document and not problems_of({key: document[key]}):
            sound[key] = document[key]
    written = document.get("columns")
    columns = {}
    for name, keys in written.items() if isinstance(written, Mapping) else ():
        is_optional = isinstance(keys, Mapping) and keys.get("optional") is True
        has_problems = problems_of({**sound, "columns": {name: keys}})
        columns[name] = {"kind": "passthrough", "optional": is_optional} if has_problems else keys
    return RecipeDocument.model_validate({**sound, "columns": columns})


def try_on(table: Table, recipe: RecipeDocument) -> list[str]:
    own_names = match(dict.fromkeys([*recipe.named, *recipe.split_columns]), table.kinds)
    named = set(own_names.values())
    unnamed = [own for own in table.kinds if own not in named]
    may_be_features = Request.model_construct(recipe=recipe).left_to_their_kind(table.kinds)
    by_default = [own for own in may_be_features if table.kinds[own] != "text"]
    column_settings = column_settings_of(recipe, (*recipe.named, *by_default))
    own_names |= {own: own for own in by_default}

    problems = list(_absences(recipe, column_settings, own_names, unnamed))
    readable = {}
    for name, settings in column_settings.items():
        if name not in own_names or not settings.is_in_fit:
            continue
        own = own_names[name]
        if settings.is_number and table.kinds[own] != "numeric":
            problems.append(text_fault(name, table.kinds[own], reason=why_not_numeric(table, own)))
        else:
            readable[name] = settings

    floored = {name: each for name, each in readable.items() if each.is_number and each.step(Transform).floor > -np.inf}
    return problems + (_below_their_floor(table, floored, own_names) if floored else [])


def _absences(
    recipe: RecipeDocument,
    column_settings: Mapping[str, ColumnSettings],
    own_names: Mapping[str, str],
    unnamed: list[str],
) -> Iterator[str]:
    def lacks(name: str) -> str:
        nearest = difflib.get_close_matches(name, unnamed, n=1)
        return f'the table has no column "{name}".' + (f' The nearest is "{nearest[0]}".' if nearest else "")

    for name in recipe.named:
        if name not in own_names and not column_settings[name].optional:
            yield f"{place_of(name)}: {lacks(name)} Correct the name, `rename` the column, or set optional = true."
    for name in recipe.split_columns:
        if name not in own_names:
            yield f"[split]: {lacks(name)} Correct `by`."


def _below_their_floor(
    table: Table, column_settings: Mapping[str, ColumnSettings], own_names: Mapping[str, str]
) -> list[str]:
    observer = Observer(column_settings)
    lowest = np.full(len(column_settings), np.inf)
    for raw in RawReader(table, observer.inputs, own_names):
        observed = observer.observe(raw)
        lowest = np.fmin(lowest, np.fmin.reduce(observed.values, axis=1, initial=np.inf))

    problems = []
    for (name, settings), low in zip(column_settings.items(), lowest, strict=True):
        step = settings.step(Transform)
        if low <= step.floor:
            problems.append(
                f'column "{name}": "{step.transform}" needs values above {step.floor}, and the table has others. '
                "Set `missing` or `valid`, or choose another transform."
            )
    return problems
