"""Spells expressions as one SELECT that both DuckDB and PostgreSQL run.

Each `named` value is a column of an inner SELECT. `OFFSET 0` keeps a planner from copying its text into every use.
"""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Literal

from securefedyj.infra.tables import MISSING_MARKERS
from securefedyj_core.errors import InputError, listed
from securefedyj_core.expressions.formulas import (
    WORD,
    Alike,
    Computation,
    Constant,
    Formula,
    Holds,
    IsBlank,
    Number,
    OverRow,
)
from securefedyj_core.levels import PADDED, Spelling, as_number

Dialect = Literal["duckdb", "postgresql"]

LONGEST_POSTGRESQL_NAME = 63  # bytes
MOST_POSTGRESQL_COLUMNS = 1600  # of a table. A SELECT has room for 64 more
BLANKS = ("", *MISSING_MARKERS)
DOUBLE = "float8"
# PostgreSQL stops at a cast that overflows, so an exponent of three digits goes up to 259.
A_NUMBER = "^[-+]?([0-9]{1,40}([.][0-9]{0,40})?|[.][0-9]{1,40})(e[-+]?(0*[0-9]{1,2}|1[0-9][0-9]|2[0-5][0-9]))?$"
SPACES = "' ' || chr(9) || chr(10) || chr(11) || chr(12) || chr(13) || chr(160)"
_TEMPLATES = {
    **{operator: f"({{}} {operator} {{}})" for operator in ("+", "-", "*", "/", "<", "=")},
    **{function: f"{function}({{}})" for function in ("abs", "ln", "exp")},
    "or": "({} OR {})",
    "is missing": "({} IS NULL)",
    "where": "CASE WHEN {} THEN {} ELSE {} END",
    "sum": "sum(term)",
    "median": "percentile_cont(0.5) WITHIN GROUP (ORDER BY term)",
}


def select(
    features: Mapping[str, Formula],
    table: Sequence[str],
    keep: Sequence[str],
    own_names: Mapping[str, str | None],
    dialect: Dialect | None,
) -> str:
    """`table` is one name, or a schema's and a table's. `keep` are its columns to put before the features.

    `own_names` has the table's name for each raw column, or None for an optional one that it lacks.
    """
    if dialect not in (None, "duckdb", "postgresql"):
        raise InputError('`dialect` must be "duckdb" or "postgresql". Without it, the SQL is for both.')
    _check_names([*keep, *features], dialect)
    _check_names([*keep, *filter(None, own_names.values())], dialect)
    if clashing := [name for name in keep if name in features]:
        raise InputError(f'"{clashing[0]}" is a feature already, so it cannot be kept as well.')
    query = _Query(own_names)
    outputs = {name: query.column(identifier(name), 0) for name in keep}
    outputs |= {name: query.spell(expression) for name, expression in features.items()}
    source = ".".join(map(identifier, table))
    text = query.text(outputs, source)
    if dialect != "duckdb" and (
        len(own_names) > MOST_POSTGRESQL_COLUMNS or query.widest > MOST_POSTGRESQL_COLUMNS + 64
    ):
        too_wide = (
            f"PostgreSQL holds about {MOST_POSTGRESQL_COLUMNS:,} columns in a table or a SELECT, and this takes more."
        )
        if dialect:
            raise InputError(f'{too_wide} Export to ONNX, or set the dialect to "duckdb".')
        warnings.warn(f"{too_wide} Only DuckDB will run it.", stacklevel=2)
    return text


def _check_names(names: Collection[str], dialect: Dialect | None) -> None:
    """Either database would take one of two such names for the other, in silence."""
    if dialect != "duckdb" and (alike := _alike(names, _as_postgresql_cuts)):
        raise InputError(
            f"{listed('column', alike)}: PostgreSQL cuts a name to {LONGEST_POSTGRESQL_NAME} bytes, and these are then "
            'the same. Shorten the column\'s name or its levels, or set the dialect to "duckdb".'
        )
    if dialect != "postgresql" and (alike := _alike(names, lambda name: name.encode().lower())):
        raise InputError(
            f"{listed('column', alike)}: DuckDB takes names that differ only in case for the same. "
            'Rename one, or set the dialect to "postgresql".'
        )


def _as_postgresql_cuts(name: str) -> str:
    return name.encode()[:LONGEST_POSTGRESQL_NAME].decode(errors="ignore")


def _alike(names: Iterable[str], form: Callable[[str], object]) -> list[str]:
    groups = defaultdict(list)
    for name in dict.fromkeys(names):
        groups[form(name)].append(name)
    return [name for group in groups.values() if len(group) > 1 for name in group]


def identifier(name: str) -> str:
    if not name or "\0" in name:
        raise InputError("SQL has no name that is empty, or holds a NUL character. Rename it.")
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """With no backslash in it, so that it means the same under every setting of the server."""
    if "\0" in text:
        raise InputError("SQL has no text that holds a NUL character. Change that level or marker.")
    pieces = ["'" + piece.replace("'", "''") + "'" for piece in text.split("\\")]
    return pieces[0] if len(pieces) == 1 else f"({' || chr(92) || '.join(pieces)})"


class _Spelled:
    def __init__(self, text: str, uses: frozenset[str] = frozenset()) -> None:
        self.text, self.uses = text, uses  # the inner columns that the text names


class _Query:
    def __init__(self, own_names: Mapping[str, str | None], prefix: str = "c") -> None:
        self._own_names, self._prefix = own_names, prefix
        self._definitions: dict[str, _Spelled] = {}  # of the inner columns
        self._layers: dict[str, int] = {}  # the SELECT that computes each; 0 is the innermost, and reads the table
        self._of_expression: dict[Formula, _Spelled] = {}
        self._of_text: dict[str, _Spelled] = {}
        self.widest = 0  # of the SELECTs in `text`

    def spell(self, expression: Formula) -> _Spelled:
        if expression not in self._of_expression:
            self._of_expression[expression] = self._spell(expression)
        return self._of_expression[expression]

    def column(self, text: str, layer: int, uses: frozenset[str] = frozenset()) -> _Spelled:
        if text not in self._of_text:
            name = f"{self._prefix}{len(self._definitions)}"
            self._definitions[name], self._layers[name] = _Spelled(text, uses), layer
            self._of_text[text] = _Spelled(name, frozenset([name]))
        return self._of_text[text]

    def text(self, outputs: Mapping[str, _Spelled], source: str) -> str:
        selects = [[f"{spelled.text} AS {identifier(name)}" for name, spelled in outputs.items()]]
        needed = {name for spelled in outputs.values() for name in spelled.uses}
        for layer in reversed(range(max(self._layers.values()) + 1)):
            items = []
            needed_below: set[str] = set()
            for name in (name for name in self._definitions if name in needed):
                is_computed_here = self._layers[name] == layer
                items.append(f"{self._definitions[name].text} AS {name}" if is_computed_here else name)
                needed_below |= self._definitions[name].uses if is_computed_here else {name}
            selects.append(items)
            needed = needed_below
        query, self.widest = source, max(map(len, selects))
        for depth, items in reversed(list(enumerate(selects))):
            query = "SELECT\n  " + ",\n  ".join(items) + f"\nFROM {query}"
            if depth:
                query = f"(\n{query} OFFSET 0\n) AS step{len(selects) - depth}"
        return query + "\n"

    def _spell(self, expression: Formula) -> _Spelled:
        match expression:
            case Constant(value):
                return _Spelled(_number(value))
            case Number():
                return self._number(expression)
            case IsBlank(column):
                cell = self.column(_cell(self._raw(column)), 0)
                return _Spelled(f"({cell.text} IS NULL OR {_is_among(cell.text, BLANKS)})", cell.uses)
            case Holds(column, spelling):
                return self._holds(self.column(_cell(self._raw(column)), 0), spelling)
            case OverRow(reduction, alike):
                terms = [self._terms(part) for part in alike]
                union = " UNION ALL ".join(each.text for each in terms)
                uses = frozenset(name for each in terms for name in each.uses)
                return _Spelled(f"(SELECT {_TEMPLATES[reduction]} FROM ({union}) AS terms)", uses)
            case Computation(operation, operands):
                parts = [self.spell(operand) for operand in operands]
                uses = frozenset(name for part in parts for name in part.uses)
                if operation != "named":
                    return _Spelled(_TEMPLATES[operation].format(*(part.text for part in parts)), uses)
                if parts[0].text in self._definitions or not uses:
                    return parts[0]
                return self.column(parts[0].text, 1 + max(self._layers[name] for name in uses), uses)
        raise TypeError(expression)

    def _terms(self, part: Alike) -> _Spelled:
        """A SELECT with a row for each of the columns. So each is named once, and the formula is spelled once."""
        cells = self.column(f"ARRAY[{', '.join(f'CAST({self._raw(name)} AS VARCHAR)' for name in part.columns)}]", 0)
        unnested, inner = f"unnest({cells.text}) AS cell", _Query({part.columns[0]: "cell"}, prefix="e")
        term = inner.spell(part.of_the_first)
        if part.offsets:
            offsets = literal(",".join(map(repr, part.offsets)))
            unnested += f", unnest(string_to_array({offsets}, ',')) AS own"
            own = inner.column(f"CAST(own AS {DOUBLE})", 0)
            term = _Spelled(f"{term.text} - {own.text}", term.uses | own.uses)
        return _Spelled(inner.text({"term": term}, f"(SELECT {unnested}) AS cells"), cells.uses)

    def _raw(self, column: str) -> str:
        own = self._own_names[column]
        return "CAST(NULL AS VARCHAR)" if own is None else identifier(own)

    def _number(self, number: Number) -> _Spelled:
        """Only a text that is a number is cast, so that no word stops the query."""
        raw = self._raw(number.column)
        cell, cast = _cell(raw), f"CAST({raw} AS {DOUBLE})"
        stored_type = f"lower(CAST(pg_typeof({raw}) AS VARCHAR))"
        choices = [f"WHEN {raw} IS NULL OR {_is_among(cell, [*BLANKS, *number.text_markers])} THEN NULL"]
        if singles := ", ".join(_number(marker) for marker in number.single_markers if math.isfinite(marker)):
            choices.append(
                f"WHEN {stored_type} IN ('real', 'float') THEN CASE WHEN {cast} NOT IN ({singles}) THEN {cast} END"
            )
        choices.append(f"WHEN {stored_type} IN ('real', 'float', 'double', 'double precision') THEN {cast}")
        choices.append(f"WHEN {cell} ~ '{A_NUMBER}' THEN CAST({cell} AS {DOUBLE})")
        return self.column(f"CASE {' '.join(choices)} ELSE {_number(WORD)} END", 0)

    def _holds(self, cell: _Spelled, spelling: Spelling) -> _Spelled:
        number = as_number(spelling.text)
        if spelling.how == "text" or number is None:
            return _Spelled(_is_among(cell.text, [spelling.text, spelling.text.casefold()]), cell.uses)
        is_number = f"{cell.text} ~ '{A_NUMBER}'"
        if spelling.how == "number":
            is_number += f" AND NOT ({cell.text} ~ '^{PADDED}.*')"
        value = self.column(f"CASE WHEN {is_number} THEN CAST({cell.text} AS {DOUBLE}) END", 1, cell.uses)
        return _Spelled(f"({value.text} = {_number(number)})", value.uses)


def _cell(raw: str) -> str:
    """Whatever its type, as text without case and padding."""
    return f"lower(trim(CAST({raw} AS VARCHAR), {SPACES}))"


def _is_among(cell: str, texts: Sequence[str]) -> str:
    """A server's `lower` may know ASCII alone, so it gets other words in both cases."""
    choices = []
    for text in texts:
        cases = [text, text.upper(), text.lower()]
        choices += [literal(text.lower())] if text.isascii() else [f"lower({literal(each)})" for each in cases]
    return f"({cell} IN ({', '.join(dict.fromkeys(choices))}))"


def _number(value: float) -> str:
    """From text, since a bare 0.1 is a decimal, and is rounded otherwise."""
    return f"NULL::{DOUBLE}" if math.isnan(value) else f"'{float(value)!r}'::{DOUBLE}"
