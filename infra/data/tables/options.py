"""What a center can say about its files, and the names, markers and factors that follow from it.

Each field of `ReadOptions` is a key in center.toml, a flag, and a key of `read=`.
"""

import codecs
import json
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, field_validator, model_validator

from securefedyj_core.errors import InputError
from securefedyj_core.names import folded, tidy

SPELLED_OUT = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": ".", "none": ""}

MOST_SKIPPED_ROWS = 200

Interface = Literal["flags", "center.toml", "python"]
Example = str | int | bool | list[str]


class ReadOptions(BaseModel):
    """How to read a table. What is left unset is settled from the file, or refused if the file is ambiguous."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    delimiter: str | None = Field(default=None, description='The character between cells, or "tab" or "space".')
    decimal: Literal[".", ","] | None = Field(default=None, description='The decimal mark: "." or ",".')
    thousands: Literal[",", ".", " ", "'", ""] | None = Field(
        default=None, description='The thousands separator, or "none".'
    )
    encoding: str | None = Field(default=None, description="The text encoding, such as utf-8 or cp1250.")
    header: Annotated[int, Field(ge=1)] | Literal["none"] | None = Field(
        default=None, description='The line that holds the column names, counted from 1, or "none".'
    )
    names: list[str] | None = Field(default=None, description="The column names of a file that has no header.")
    sheet: str | None = Field(default=None, description="The sheet of a workbook: its name, or its position from 1.")
    transposed: bool = Field(default=False, description="The file has one row per variable and one column per sample.")
    skip_first: Annotated[int, Field(ge=0, le=MOST_SKIPPED_ROWS)] | None = Field(
        default=None, description="The number of rows to leave out below the header, such as a row of units."
    )
    skip_last: Annotated[int, Field(ge=0, le=MOST_SKIPPED_ROWS)] | Literal["summaries", "none"] | None = Field(
        default=None, description='The number of closing rows to leave out, or "summaries" (totals, means) or "none".'
    )
    drop: list[str] = Field(default=[], description="Columns of the file to leave out, as if it lacked them.")
    missing: list[str] = Field(default=[], description="Further markers for a missing value, in all columns.")
    column_missing: dict[str, list[str]] = Field(
        default={}, description="Further markers for a missing value, by column."
    )
    rename: dict[str, str] = Field(default={}, description="The federation's name for each column that differs here.")
    factor: dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]] = Field(
        default={}, description="By column, the factor that converts its values to the federation's unit."
    )
    censored: Literal["limit", "half", "missing"] | None = Field(
        default=None, description="What a result such as <0.1 means: its limit, half of a lower limit, or missing."
    )
    strip_flags: bool = Field(default=False, description="Read a result with a laboratory's flag, 12.1 H, as 12.1.")
    accept: list[str] = Field(default=[], description='Columns whose values are as they should be, or "all".')

    _interface: Interface | None = PrivateAttr(default=None)
    _added_markers: dict[str, list[str]] = PrivateAttr(default={})
    _is_lenient: bool = PrivateAttr(default=False)
    _levels: dict[str, list[str]] = PrivateAttr(default={})

    @field_validator("delimiter", "decimal", "thousands", mode="before")
    @classmethod
    def _accept_words(cls, mark: object) -> object:
        return SPELLED_OUT.get(mark.lower(), mark) if isinstance(mark, str) else mark

    @field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'):
            raise ValueError('the delimiter must be one ASCII character, or "tab" or "space"')
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        if encoding is None:
            return None
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f'"{encoding}" is not a known text encoding') from None
        return codecs.lookup(encoding).name

    @model_validator(mode="after")
    def _check_marks_differ(self) -> Self:
        if self.decimal and self.decimal == self.thousands:
            raise ValueError("decimal and thousands must differ")
        return self

    @classmethod
    def given(cls, options: Mapping[str, Any] | None, interface: Interface) -> Self:
        """Validates what a user typed. Errors, now and on reading, name the options as that interface spells them."""
        if options is not None and not isinstance(options, Mapping):
            raise InputError(f'`read` takes a dict such as {{"decimal": ","}}, not {type(options).__name__}.')
        try:
            return cls.model_validate(dict(options or {})).set_in(interface)
        except ValidationError as error:
            fault = error.errors()[0]
            reason = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                reason = f"there is no such option. There are: {', '.join(cls.model_fields)}"
            place = f"{cls().set_in(interface).spelling(str(fault['loc'][0]))}: " if fault["loc"] else ""
            raise InputError(f"{place}{reason}.") from None

    def set_in(self, interface: Interface) -> Self:
        """The same options, whose advice fits the place where the user sets them."""
        copy = self.model_copy()
        copy._interface = interface
        return copy

    def with_markers(self, markers: Mapping[str, Iterable[object]]) -> Self:
        """The same options with further markers, by the federation's column names. A table may lack such a column."""
        copy = self.model_copy()
        copy._added_markers = dict(self._added_markers)
        for column, added in markers.items():
            copy._added_markers[column] = [*self._added_markers.get(column, []), *map(str, added)]
        return copy

    def with_levels(self, levels: Mapping[str, Iterable[object]]) -> Self:
        """The same options, where these texts of a column are values even if they spell a built-in marker."""
        copy = self.model_copy()
        copy._levels = self._levels | {column: list(map(str, own)) for column, own in levels.items()}
        return copy

    def lenient(self) -> Self:
        """The same options for a private fit, whose refusal would tell of a patient.

        A table may then have no rows, an ambiguous mark makes only its column mixed, and any column may have a factor.
        """
        copy = self.model_copy()
        copy._is_lenient = True
        return copy

    @property
    def is_lenient(self) -> bool:
        return self._is_lenient

    @property
    def levels(self) -> Mapping[str, list[str]]:
        return self._levels

    @property
    def added_markers(self) -> Mapping[str, list[str]]:
        return self._added_markers

    @property
    def declared_decimal(self) -> str | None:
        """The decimal mark, if it is given or follows from the thousands separator."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")

    def accepts(self, column: str) -> bool:
        """Whether `accept` says that a column's values are as they should be. It may give either name."""
        own_names = [own for own, new in self.rename.items() if folded(new) == folded(column)]
        return not set(map(folded, self.accept)).isdisjoint(map(folded, ["all", column, *own_names]))

    def spelling(self, option: str) -> str:
        """An option's name, as the user would type it."""
        spellings = {
            "flags": _flag(option),
            "center.toml": f"`{option}` in center.toml",
            "python": f'"{option}" in `read`',
            None: f"{_flag(option)}, or `{option}` in center.toml",
        }
        return spellings[self._interface]

    def advice(self, option: str, *examples: Example) -> str:
        """The sentence that ends a refusal which an option settles, with one value or another."""
        flags = " or ".join(_as_flag(option, example) for example in examples)
        if self._interface == "flags":
            return f"Pass {flags}."
        if self._interface == "python":
            return f"Pass {' or '.join(_as_argument(option, example) for example in examples)}."
        if self._interface == "center.toml":
            values = " or ".join(json.dumps(example, ensure_ascii=False) for example in examples)
            return f"Set {option} = {values} in the dataset's `read` table in center.toml."
        return f"Pass {flags}, or set {option} in center.toml."


def _flag(option: str) -> str:
    return "--missing" if option == "column_missing" else f"--{option.replace('_', '-')}"


def _as_flag(option: str, example: Example) -> str:
    if example is True:
        return _flag(option)
    value = ",".join(example) if isinstance(example, list) else str(example)
    return f"{_flag(option)} {repr(value) if value in '.,' else shlex.quote(value)}"


def _as_argument(option: str, example: Example) -> str:
    value = "True" if example is True else json.dumps(example, ensure_ascii=False)
    return f'read={{"{option}": {value}}}'


def unique_names(header: Sequence[str]) -> list[str]:
    """An unnamed third column is `column_3`, and a second `x` is `x.1`."""
    names = [tidy(name) or f"column_{position + 1}" for position, name in enumerate(header)]
    taken = set(names)
    repeats = Counter[str]()
    for position, name in enumerate(names):
        if name in repeats:
            while f"{name}.{repeats[name]}" in taken:
                repeats[name] += 1
            names[position] = f"{name}.{repeats[name]}"
            taken.add(names[position])
        repeats[name] += 1
    return names


def renamed(names: list[str], options: ReadOptions) -> list[str]:
    if not options.rename:
        return names
    lookup = NameLookup(names)
    renames = {lookup.find(own): tidy(new) for own, new in options.rename.items()}
    names = [renames.get(name) or name for name in names]
    if (repeated := first_repeated(names)) is not None:
        raise InputError(f'Two columns would be named "{repeated}". Change {options.spelling("rename")}.')
    return names


def kept_positions(own_names: list[str], options: ReadOptions) -> dict[str, int]:
    """Where each column stands that `drop` leaves, by the federation's name. `drop` may give either name."""
    names = renamed(own_names, options)
    if not options.drop:
        return {name: position for position, name in enumerate(names)}
    dropped = NameLookup(options.drop)
    positions = {}
    for position, (own, name) in enumerate(zip(own_names, names, strict=True)):
        if dropped.find(own) is None and dropped.find(name) is None:
            positions[name] = position
    if not positions:
        raise InputError(f"No column is left. Change {options.spelling('drop')}.")
    return positions


def first_repeated(names: Sequence[str]) -> str | None:
    if len(set(names)) == len(names):
        return None
    return next(name for name, count in Counter(names).items() if count > 1)


@dataclass(frozen=True)
class Markers:
    """The center's own markers for a missing value."""

    everywhere: Sequence[str]
    by_column: Mapping[str, Sequence[str]]
    # By column, the texts that are values though they may spell a built-in marker: NA can be North America.
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def of(self, column: str) -> list[str]:
        return [*self.everywhere, *self.by_column.get(column, ())]


def markers_for(columns: Sequence[str], options: ReadOptions) -> Markers:
    """The declared markers, by the federation's names."""
    by_column: dict[str, list[str]] = {}
    found = _find_all(list(options.column_missing), columns, options, "column_missing")
    for column, markers in zip(found, options.column_missing.values(), strict=True):
        by_column.setdefault(column, []).extend(markers)
    for column, markers in _for_present(options.added_markers, columns).items():
        by_column.setdefault(column, []).extend(markers)
    return Markers(options.missing, by_column, _for_present(options.levels, columns))


def _for_present(lists: Mapping[str, list[str]], columns: Sequence[str]) -> dict[str, list[str]]:
    """The lists that are not empty and belong to one of the columns, under that column's spelling."""
    if not any(lists.values()):
        return {}
    lookup = NameLookup(columns)
    return {own: texts for name, texts in lists.items() if texts and (own := lookup.find(name)) is not None}


def factors_for(columns: Sequence[str], options: ReadOptions) -> dict[str, float]:
    """The declared factors, by the federation's names."""
    found = _find_all(list(options.factor), columns, options, "factor")
    if (repeated := first_repeated(found)) is not None:
        raise InputError(f'Column "{repeated}" has two factors. Change {options.spelling("factor")}.')
    return dict(zip(found, options.factor.values(), strict=True))


def _find_all(names: Sequence[str], columns: Sequence[str], options: ReadOptions, option: str) -> list[str]:
    """The columns that an option names, each by either of its names."""
    if not names:
        return []
    lookup = NameLookup(columns)
    own_names = NameLookup(list(options.rename))
    found = []
    for name in names:
        column = lookup.find(name)
        if column is None and (own := own_names.find(name)) is not None:
            column = lookup.find(options.rename[own])
        if column is None:
            # Ignoring a misspelt name would fit markers as if they were measurements, or values in the wrong unit.
            what = "A factor" if option == "factor" else "A missing-value marker"
            raise InputError(
                f'{what} is given for column "{name}", which the table lacks. Change {options.spelling(option)}.'
            )
        found.append(column)
    return found


class NameLookup:
    """Finds a name as it is spelt or, failing that, in another case."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = {tidy(name): name for name in names}
        self._folded = {folded(name): name for name in reversed(names)}

    def find(self, name: str) -> str | None:
        return self._exact.get(tidy(name)) or self._folded.get(folded(name))
