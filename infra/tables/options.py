"""What a center can say about its files, and the names, markers and factors that follow from it.

Each field of `ReadOptions` is a key in center.toml, a key of `read=`, and a flag, whose help says what it means.
"""

import codecs
import json
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, field_validator, model_validator

from securefedyj_core.errors import InputError, listed
from securefedyj_core.names import folded, match, tidy

SPELLED_OUT = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": ".", "none": ""}

MOST_SKIPPED_ROWS = 200
LIKENESS_OF_A_SLIP = 0.85  # "adress" and "address" have 0.92, "weight" and "height" 0.83.

Interface = Literal["flags", "center.toml", "python"]
SkippedRows = Annotated[int, Field(ge=0, le=MOST_SKIPPED_ROWS)]
Example = str | int | bool | list[str]


@dataclass(frozen=True)
class Markers:
    """The center's own markers for a missing value."""

    everywhere: Sequence[str]
    by_column: Mapping[str, Sequence[str]]
    # By column, the texts that are values though they may spell a built-in marker: NA can be North America.
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def of(self, column: str) -> list[str]:
        return [*self.everywhere, *self.by_column.get(column, ())]


class ReadOptions(BaseModel):
    """How to read a table. What is left unset is inferred from the file, or refused if the file is ambiguous."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    thousands: Literal[",", ".", " ", "'", ""] | None = None
    encoding: str | None = None
    header: Annotated[int, Field(ge=1)] | Literal["none"] | None = None
    names: list[str] | None = None
    sheet: str | None = None
    transposed: bool = False
    skip_first: SkippedRows | None = None
    skip_last: SkippedRows | Literal["summaries", "none"] | None = None
    drop: list[str] = []
    missing: list[str] = []
    column_missing: dict[str, list[str]] = {}
    rename: dict[str, str] = {}
    factor: dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]] = {}
    censored: Literal["limit", "half", "missing"] | None = None
    strip_flags: bool = False
    accept: list[str] = []

    _interface: Interface | None = PrivateAttr(default=None)
    _added_markers: dict[str, list[str]] = PrivateAttr(default={})
    _is_lenient: bool = PrivateAttr(default=False)
    _levels: dict[str, list[str]] = PrivateAttr(default={})

    @field_validator("delimiter", "decimal", "thousands", mode="before")
    @classmethod
    def _accept_words(cls, mark: object) -> object:
        return SPELLED_OUT.get(mark.lower(), mark) if isinstance(mark, str) else mark

    @field_validator("accept", mode="before")
    @classmethod
    def _accept_one_name(cls, names: object) -> object:
        return [names] if isinstance(names, str) else names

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
    def every_marker(self) -> list[str]:
        """Those of all columns together."""
        return [*self.missing, *chain(*self.column_missing.values(), *self._added_markers.values())]

    @property
    def declared_decimal(self) -> str | None:
        """The decimal mark, if it is given or follows from the thousands separator."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")

    def accepts(self, column: str) -> bool:
        """Whether `accept` says that a column's values are as they should be. It may give either name."""
        own_names = [own for own, new in self.rename.items() if folded(new) == folded(column)]
        return not set(map(folded, self.accept)).isdisjoint(map(folded, ["all", column, *own_names]))

    def renamed(self, names: list[str]) -> list[str]:
        """The federation's names for a file's own."""
        if not self.rename:
            return names
        new_names = {own: tidy(self.rename[given]) for given, own in match(self.rename, names).items()}
        names = [new_names.get(name) or name for name in names]
        if (repeated := first_repeated(names)) is not None:
            raise InputError(f'Two columns would be named "{repeated}". Change {self.spelling("rename")}.')
        return names

    def kept_positions(self, own_names: list[str]) -> dict[str, int]:
        """Where each column stands that `drop` leaves, by the federation's name. `drop` may give either name."""
        dropped = set(map(folded, self.drop))
        positions = {}
        for position, (own, name) in enumerate(zip(own_names, self.renamed(own_names), strict=True)):
            if not dropped or dropped.isdisjoint([folded(own), folded(name)]):
                positions[name] = position
        if dropped and not positions:
            raise InputError(f"No column is left. Change {self.spelling('drop')}.")
        return positions

    def check_drop(self, own_names: list[str], kept: list[str]) -> list[str]:
        """One center may lack what another must drop, which gets a note. A slip would leave a column in the output."""
        if not self.drop:
            return []
        present = set(map(folded, [*own_names, *unique_names(own_names), *self.rename.values()]))
        absent = [name for name in self.drop if folded(name) not in present]
        for name in absent:
            # visit_1 is no slip for visit_2.
            others = {folded(own): own for own in kept if re.findall(r"\d", own) == re.findall(r"\d", name)}
            for close in get_close_matches(folded(name), others, 1, LIKENESS_OF_A_SLIP):
                if not self.accepts(others[close]):
                    raise InputError(
                        f'{self.spelling("drop")} names "{name}", but the table has "{others[close]}". '
                        f"Correct the name. Is that another column? {self.advice('accept', [others[close]])}"
                    )
        return [f"{listed('column', absent)}: named by {self.spelling('drop')}, but not in the table."] * bool(absent)

    def markers_for(self, columns: Sequence[str]) -> Markers:
        """The declared markers, by the federation's names."""
        by_column: dict[str, list[str]] = {}
        for name, column in self._columns_named_by("column_missing", columns).items():
            by_column.setdefault(column, []).extend(self.column_missing[name])
        added = {name: markers for name, markers in self._added_markers.items() if markers}
        for name, column in match(added, columns).items():
            by_column.setdefault(column, []).extend(added[name])
        levels = {column: self._levels[name] for name, column in match(self._levels, columns).items()}
        return Markers(self.missing, by_column, levels)

    def factors_for(self, columns: Sequence[str]) -> dict[str, float]:
        """The declared factors, by the federation's names."""
        found = self._columns_named_by("factor", columns)
        if (repeated := first_repeated(list(found.values()))) is not None:
            raise InputError(f'Column "{repeated}" has two factors. Change {self.spelling("factor")}.')
        return {column: self.factor[name] for name, column in found.items()}

    def _columns_named_by(self, option: str, columns: Sequence[str]) -> dict[str, str]:
        """The column for each of an option's keys, which may be either of its names."""
        found = match(getattr(self, option), columns)
        for name in [name for name in getattr(self, option) if name not in found]:
            new_names = [self.rename[own] for own in match([name], self.rename).values()]
            if not (candidates := match([name], columns) or match(new_names, columns)):
                # Ignoring a misspelt name would fit markers as if they were measurements, or values in the wrong unit.
                what = "A factor" if option == "factor" else "A missing-value marker"
                fix = f"Change {self.spelling(option)}."
                raise InputError(f'{what} is given for column "{name}", which the table lacks. {fix}')
            found[name] = next(iter(candidates.values()))
        return found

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


def first_repeated(names: Sequence[str]) -> str | None:
    if len(set(names)) == len(names):
        return None
    return next(name for name, count in Counter(names).items() if count > 1)
