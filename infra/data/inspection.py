"""What a center can tell alone, before any share is sent: the problems that would give wrong features.

It holds patients' values. Only `Inspection.checked` may leave the center.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd

from securefedyj.infra.data.passes import never_interrupt
from securefedyj.infra.data.raw import RawReader
from securefedyj.infra.report.comparison import Comparison
from securefedyj.infra.report.mismatches import Mismatch
from securefedyj.infra.report.rules import LEAST_VALUES
from securefedyj.infra.report.units import standard_unit
from securefedyj.infra.tables import Table
from securefedyj_core.levels import canonical
from securefedyj_core.names import folded, match
from securefedyj_core.protocol.stops import Checked, is_a_stop, label_digest
from securefedyj_core.recipe.document import RecipeDocument, settings_of
from securefedyj_core.recipe.fitted import FittedColumn
from securefedyj_core.recipe.observing import Inputs, Labels, Observer, RawRows, merged_codes, read_by_code
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.roles import patient_column
from securefedyj_core.steps.settings import ColumnSettings

# The columns of a long table, as OMOP, CDISC, MIMIC, eICU, FHIR exports and `melt` name them.
RESULT_NAME = re.compile(
    r"((lab|test|obs|numeric|result|measurement|observation)[\W_]?)?(value|result)([\W_]?(num|numeric|quantity))?"
    r"|value_as_number|aval|[a-z]{2}(stresn|orres)|wert|messwert"
)
TEST_NAME = re.compile(
    r"(lab|test|lab[\W_]?test|item|analyte|assay|parameter|variable|component|measure|measurement|observation|loinc)"
    r"([\W_]?(id|name|code|type|concept_id|source_value))?"
    r"|code|param(cd)?|[a-z]{2}test(cd)?|(value)?uom|units?|unit_(concept_id|source_value)|[a-z]{2}(stresu|orresu)"
)
UNIT_NAMES = ("{}_unit", "{}_units", "{} unit", "{} units", "{}.unit", "{}unit", "{}_uom", "unit_{}", "{}_einheit")
TIMESTAMP_NAME = re.compile(r"timestamp|datetime", re.IGNORECASE)  # unlike 20240131, such numbers are evenly spaced
ROUNDED_BY_A_SPREADSHEET = re.compile(r"\d([.,]\d{1,9})?E\+\d\d", re.IGNORECASE)

MOST_GROUPS = 200_000  # of a larger table, a uniform sample of the patients is watched
MOST_TEXTS = 20  # units or tests that are kept of one column
MOST_CODES = 10_000  # that are counted in one column
LEAST_TO_TELL_A_LABEL = 10  # rows. A label may be in the file only because one patient has it
LEAST_COLUMNS_BESIDE_A_COUNTER = 2


class Groups:
    """How many rows each different cell of a column has. Past MOST_GROUPS, only those with the smallest hashes."""

    def __init__(self) -> None:
        self.hashes: np.ndarray = np.empty(0, np.uint64)
        self.rows: np.ndarray = np.empty(0)
        self.is_rounded = False

    def add(self, columns: list[Labels]) -> None:
        hashes = np.zeros(len(columns[0].indices), np.uint64)
        for labels in columns:
            of_cells = pd.util.hash_array(np.array([*labels.distinct, ""], object), categorize=False)
            hashes = pd.util.hash_array(hashes ^ of_cells[labels.indices])
            self.is_rounded |= any(map(ROUNDED_BY_A_SPREADSHEET.fullmatch, labels.distinct[:MOST_TEXTS]))
        hashes = hashes[columns[0].indices >= 0]
        if len(self.hashes) == MOST_GROUPS:
            hashes = hashes[hashes <= self.hashes[-1]]
        self._admit(hashes, np.ones(len(hashes)))

    def merge(self, other: "Groups") -> None:
        self.is_rounded |= other.is_rounded
        self._admit(other.hashes, other.rows)

    def _admit(self, hashes: np.ndarray, rows: np.ndarray) -> None:
        distinct, group = np.unique(np.concatenate([self.hashes, hashes]), return_inverse=True)
        self.hashes = distinct[:MOST_GROUPS]
        self.rows = np.bincount(group, np.concatenate([self.rows, rows]))[:MOST_GROUPS]


class Inspection:
    """Watches a table's rows go by. `treatments` are the columns of the fit, and `own_names` the table's for them."""

    def __init__(
        self,
        table: Table,
        request: Request,
        column_settings: Mapping[str, ColumnSettings],
        own_names: Mapping[str, str],
    ) -> None:
        self._table, self._recipe = table, request.recipe or RecipeDocument()
        self._settings = {name: each for name, each in column_settings.items() if name in own_names}
        self._observer = Observer(self._settings)
        unfitted = {name: FittedColumn(each, "kept", {}) for name, each in self._settings.items()}
        self._comparison = Comparison(unfitted)  # only the rules that need no published value can find anything
        self._own_names = dict(own_names)
        self._rows = 0

        numbers = {own_names[name]: name for name in self._observer.inputs.numbers}
        self._unasked = {own: numbers[own] for own in request.left_to_their_kind(table.kinds) if own in numbers}
        has_room = len(table.kinds) > LEAST_COLUMNS_BESIDE_A_COUNTER
        self._counter = self._unasked.get(next(iter(table.kinds))) if has_room else None

        # By number, the columns beside it that say what it measures and in which unit, and the texts seen there.
        by_form = {folded(own): own for own in table.kinds}
        tests = [own for form, own in by_form.items() if TEST_NAME.fullmatch(form)]
        self._tests = {name: tests for own, name in numbers.items() if RESULT_NAME.fullmatch(folded(own))}
        self._units = {name: found for own, name in numbers.items() if (found := _unit_columns(table, own, by_form))}
        self._texts: dict[tuple[str, str], set[str]] = {
            (name, own): set() for beside in (self._tests, self._units) for name in beside for own in beside[name]
        }

        coded = [name for name, each in self._settings.items() if each.has_levels or self._codebook(name)]
        self._codes: dict[str, Counter[str]] = {name: Counter() for name in coded}

        split = self._recipe.split
        self._patient = patient_column(table.kinds) if split and not split.columns else None
        by = match(self._recipe.split_columns, table.kinds)
        self._grouping = [self._patient] if self._patient else list(by.values())
        self._groups = Groups()

    def run(self, table: Table, interrupt: Callable[[], None] = never_interrupt) -> "Inspection":
        """One pass over the table, or over a partition of it."""
        beside = dict.fromkeys([*(own for _, own in self._texts), *map(self._own_names.__getitem__, self._codes)])
        beside |= dict.fromkeys(self._grouping)
        inputs = self._observer.inputs.joined(Inputs(texts=tuple(map(_as_it_is, beside))))
        for raw in RawReader(table, inputs, self._own_names | {_as_it_is(own): own for own in beside}):
            interrupt()
            self._add(raw)
        return self

    def merge(self, other: "Inspection") -> None:
        self._rows += other._rows
        self._comparison.merge(other._comparison)
        self._counter = self._counter and other._counter
        for key, texts in other._texts.items():
            self._texts[key] |= texts
        for name, codes in other._codes.items():
            self._codes[name] += codes
        self._groups.merge(other._groups)

    def mismatches(self) -> list[Mismatch]:
        """At most one for each column, and none that `accept` settles."""
        found: dict[str, Mismatch] = {}
        of_values = [*self._comparison.mismatches(), *self._of_codes()]
        for each in [*self._of_shape(), *self._of_units(), *of_values, *self._of_the_split()]:
            if is_a_stop(each.cause, self._accepts(each.column)):
                found.setdefault(each.column, each)
        return list(found.values())

    def checked(self, mismatches: list[Mismatch], job: str, least_rows: int = LEAST_TO_TELL_A_LABEL) -> Checked:
        """The labels and units of an optional column stay here, since nobody may learn who has it."""
        codes, units = {}, {}
        for name, settings in self._settings.items():
            if settings.optional or self._accepts(name):
                continue
            rows = self._codes.get(name, Counter())
            common = {code: label for code, label in self._codebook(name).items() if rows[code] >= least_rows}
            if common:
                codes[name] = {label_digest(job, label): canonical(code) for code, label in common.items()}
            stated = set(self._stated_units(name)) if settings.is_number and settings.unit is None else ()
            if len(stated) == 1 and self._own_names[name] not in self._table.factors:
                (units[name],) = stated
        return Checked(problems=tuple(each.problem for each in mismatches), codes=codes, units=units)

    def _add(self, raw: RawRows) -> None:
        self._rows += raw.count
        self._comparison.add(raw, self._observer.observe(raw))
        if self._counter:
            (values,) = raw.numbers_of((self._counter,))
            if not (np.all(np.diff(values) == 1) and np.all(values % 1 == 0)):
                self._counter = None
        for (name, own), texts in self._texts.items():
            labels, (values,) = raw.labels_of(_as_it_is(own)), raw.numbers_of((name,))
            indices = np.unique(labels.indices[~np.isnan(values) & (labels.indices >= 0)])
            texts.update(labels.distinct[index] for index in indices[: max(MOST_TEXTS - len(texts), 0)].tolist())
        for name, codes in self._codes.items():
            labels = raw.labels_of(_as_it_is(self._own_names[name]))
            if len(codes) < MOST_CODES:
                counts = np.bincount(labels.indices[labels.indices >= 0], minlength=len(labels.distinct))
                codes.update(dict(zip(labels.distinct, counts.tolist(), strict=True)))
        if self._grouping:
            self._groups.add([raw.labels_of(_as_it_is(own)) for own in self._grouping])

    def _accepts(self, name: str) -> bool:
        settings = self._settings.get(name)
        if settings is None and name in self._recipe.columns:
            settings = settings_of(self._recipe, self._recipe.columns[name])
        return bool(settings and settings.accept) or self._table.options.accepts(name)

    def _of_shape(self) -> Iterator[Mismatch]:
        for name, columns in self._tests.items():
            for own in columns:
                if len(texts := self._texts[name, own]) > 1:
                    yield Mismatch.of(name, "long", f'Column "{own}" has {", ".join(sorted(texts)[:3])}.')
        if self._counter and self._rows >= LEAST_VALUES:
            yield Mismatch.of(self._counter, "row numbers", "Each value is one more than the last.")
        for own in self._table.like_dates:
            if own in self._unasked and not TIMESTAMP_NAME.search(own):
                yield Mismatch.of(self._unasked[own], "dates", "")

    def _stated_units(self, name: str) -> dict[str, str]:
        """As the file writes them, by their standard form. A unit that we do not know proves nothing."""
        written = [text for own in self._units.get(name, ()) for text in sorted(self._texts[name, own])]
        written = written or [self._table.unit(self._own_names[name]) or ""]
        return {standard: text for text in written if (standard := standard_unit(text))}

    def _of_units(self) -> Iterator[Mismatch]:
        for name in self._observer.inputs.numbers:
            stated, asked = self._stated_units(name), self._settings[name].unit
            is_converted = self._own_names[name] in self._table.factors
            wanted = None if is_converted else standard_unit(asked or "")
            if len(stated) > 1 or (stated and wanted and wanted not in stated):
                detail = f"The file says {' and '.join(stated.values())}" + f", and the recipe {asked}" * bool(asked)
                yield Mismatch.of(name, "stated unit", f"{detail}.")

    def _of_the_split(self) -> Iterator[Mismatch]:
        """A small center may well have no row in some fold. That is a fault only where few groups hold many rows."""
        split, rows = self._recipe.split, self._groups.rows
        if split is None or (split.is_by_center and not split.test) or rows.max(initial=0) <= 1:
            return
        detail = f"{rows.sum():,.0f} rows have {len(rows):,} different values."
        if self._patient:
            yield Mismatch.of(self._patient, "repeated patients", detail)
            return
        places = bool(split.test) + (1 if split.is_by_center else split.fold_count or 1)
        is_lopsided = self._rows >= LEAST_VALUES and (len(rows) < places or 2 * rows.max() > self._rows)
        if is_lopsided or self._groups.is_rounded:
            yield Mismatch.of(split.columns[0], "few groups", detail)

    def _of_codes(self) -> Iterator[Mismatch]:
        for name, codes in self._codes.items():
            if merged := merged_codes(codes, self._settings[name]):
                yield Mismatch.of(name, "zeros", f"Such as {' and '.join(merged[:2])}.")

    def _codebook(self, name: str) -> Mapping[str, str]:
        """A column's value labels by code, where its features follow from the codes."""
        return read_by_code(self._table.value_labels(self._own_names[name]), self._settings[name])


def _as_it_is(own: str) -> str:
    """A key for reading one of the table's columns as text, which no column of the fit can have."""
    return f"\0{own}"


def _unit_columns(table: Table, own: str, by_form: Mapping[str, str]) -> list[str]:
    names = [own, *(old for old, new in table.options.rename.items() if new == own)]
    forms = [pattern.format(folded(name)) for name in names for pattern in UNIT_NAMES]
    return [by_form[form] for form in forms if form in by_form]
