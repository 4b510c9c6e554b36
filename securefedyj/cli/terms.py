"""From the flags to what they ask for: a fit's terms, and each center's options for reading its table."""

from argparse import Namespace
from collections.abc import Collection, Iterable
from typing import Any

from securefedyj.cli.arguments import LISTS, SINGLE_VALUES, names
from securefedyj.recipe import as_document
from securefedyj_core.errors import InputError
from securefedyj_core.recipe.request import Request


def request_of(arguments: Namespace) -> Request:
    terms = {"columns": arguments.columns, "exclude": arguments.exclude or (), "standardize": arguments.standardize}
    return Request.parse(terms | {"recipe": as_document(arguments.recipe), "exact": arguments.exact}, "The job")


def reading_for(arguments: Namespace, center: str = "", centers: Collection[str] = ()) -> dict[str, Any]:
    """One center's read options. A value for that center alone wins over one for all."""

    def given(option: str) -> list[str]:
        return _values_for(center, centers, getattr(arguments, option))

    options: dict[str, Any] = {"strip_flags": arguments.strip_flags, "transposed": arguments.transposed}
    options |= {option: given(option)[-1] for option in SINGLE_VALUES if given(option)}
    for option in LISTS:
        texts = [text for flag in getattr(arguments, option) for text in _with_their_center(names(flag), centers)]
        if values := _values_for(center, centers, texts):
            options[option] = values
    options["rename"] = _pairs(given("rename"), "--rename takes OLD=NEW")
    options["factor"] = _pairs(given("factor"), "--factor takes COLUMN=NUMBER")
    options |= {"missing": [], "column_missing": {}}
    for text in given("missing"):
        column, _, marker = text.rpartition("=")
        markers = options["column_missing"].setdefault(column, []) if column else options["missing"]
        markers.append(marker)
    return options


def _owner(text: str, centers: Collection[str]) -> str | None:
    name, _, value = text.partition(":")
    return name if value and name in centers else None


def _values_for(center: str, centers: Collection[str], texts: list[str]) -> list[str]:
    """Those for all centers, and then the center's own."""
    own = [text.partition(":")[2] for text in texts if _owner(text, centers) == center]
    return [text for text in texts if _owner(text, centers) is None] + own


def _with_their_center(texts: list[str], centers: Collection[str]) -> Iterable[str]:
    """In zurich:chol,age both names are Zurich's."""
    prefix = ""
    for text in texts:
        if owner := _owner(text, centers):
            prefix = f"{owner}:"
        yield text if owner else prefix + text


def _pairs(texts: list[str], usage: str) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        if not (name and value):
            raise InputError(f'{usage}, not "{text}".')
        pairs[name] = value
    return pairs
