"""The flags for reading a table, and what they say for each center."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Iterable
from typing import Any

from securefedyj.cli.arguments.building import names
from securefedyj_core.errors import InputError

# By read option: the flag's placeholder and its help. Each takes one value for a center.
SINGLE_VALUES = {
    "delimiter": ("CHARACTER", 'the character between cells, or "tab" or "space"'),
    "decimal": ("MARK", '"." or ","'),
    "thousands": ("MARK", 'the thousands separator, or "none"'),
    "encoding": ("NAME", "of a file that is not Unicode, such as cp1250"),
    "header": ("LINE", 'the line of the column names, from 1, or "none"'),
    "skip_first": ("ROWS", "leave out so many rows below the header, such as units"),
    "skip_last": ("ROWS", 'leave out so many closing rows, or "summaries" (totals, means) or "none"'),
    "sheet": ("NAME", "a workbook's sheet, by name or position"),
    "censored": ("MEANING", 'what a result such as <0.1 means: "limit" (0.1), "half" (0.05) or "missing"'),
}
REPEATED_VALUES = {
    "missing": ("[COLUMN=]MARKER", "a further marker for missing values, as in --missing=-200 or --missing chol=0"),
    "rename": ("OLD=NEW", "the federation's name for a column"),
    "factor": ("COLUMN=NUMBER", "converts a column's unit, as in --factor zurich:chol=38.67"),
}
LISTS = {
    "accept": ("A,B", 'the values of these columns are as they should be, so do not stop for them; or "all"'),
    "drop": ("A,B", "leave out these columns of the file"),
    "names": ("A,B", "the column names of a file without a header"),
}


def add_reading(command: ArgumentParser) -> None:
    group = command.add_argument_group(
        "reading tables",
        "Needed only where a file is ambiguous. A flag can be repeated, and a value that starts with CENTER: is for "
        "that center alone, as in --encoding tokyo:cp932.",
    )
    for option, (placeholder, meaning) in (REPEATED_VALUES | LISTS | SINGLE_VALUES).items():
        flag = f"--{option.replace('_', '-')}"
        group.add_argument(flag, action="append", default=[], metavar=placeholder, help=meaning)
    group.add_argument("--strip-flags", action="store_true", help="read a result such as 12.1 H as 12.1")
    group.add_argument("--transposed", action="store_true", help="rows are variables, and columns are samples")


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
