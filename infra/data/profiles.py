"""What one local table shows of each column, as far as a recipe's draft needs it. It holds patients' values."""

import re
from dataclasses import dataclass, field

import numpy as np

from securefedyj.infra.data.raw import RawReader
from securefedyj.infra.data.tables import Table
from securefedyj.infra.report.markers import isolated_markers
from securefedyj.infra.report.ordered import Ordered
from securefedyj.infra.report.sample import Sample
from securefedyj_core.arrays import Floats
from securefedyj_core.levels import canonical
from securefedyj_core.recipe.observing import Inputs, Labels
from securefedyj_core.steps.screen import SHORT_SCORE

LEAST_PATIENTS = 5  # for a label to be named in a file that will be shared. It is the default of `least_tail`
MOST_LABELS = 50  # a column with more is free text
A_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(repr=False)
class LabelCounts:
    """The different labels of a column, by their canonical text, each with up to LEAST_PATIENTS of its patients."""

    spellings: dict[str, str] = field(default_factory=dict)
    patients: dict[str, set[object]] = field(default_factory=dict)
    has_too_many: bool = False

    @property
    def common(self) -> list[str]:
        """The canonical texts of those that may be named."""
        return [label for label, patients in self.patients.items() if len(patients) >= LEAST_PATIENTS]

    def add(self, spelling: str, patients: set[object]) -> None:
        label = canonical(spelling)
        self.spellings.setdefault(label, spelling.strip())
        known = self.patients.setdefault(label, set())
        if len(known) < LEAST_PATIENTS:
            known |= patients
        self.has_too_many = len(self.patients) > MOST_LABELS


@dataclass(repr=False)
class Profile:
    sample: Floats | None = None  # of a numeric column, in ascending order
    marker: float | None = None
    labels: LabelCounts | None = None  # of text, and of numbers that may be codes
    words: LabelCounts | None = None  # of a column with text among its numbers: only the text


def profiles(table: Table, patient_column: str | None) -> dict[str, Profile]:
    """Without a `patient_column`, every row counts as another patient."""
    found = {name: Profile() for name in table.kinds}
    _add_numbers(table, found)
    for name, profile in found.items():
        if profile.sample is None or _may_be_codes(profile.sample):
            profile.labels = LabelCounts()
        if table.kinds[name] == "mixed":
            profile.words = LabelCounts()
    _add_labels(table, found, patient_column)
    return found


def _add_numbers(table: Table, found: dict[str, Profile]) -> None:
    names = [name for name, kind in table.kinds.items() if kind == "numeric"]
    if not names:
        return
    sample = Sample(len(names))
    for numbers in table.numbers(names):
        sample.add(numbers)
    ordered = Ordered.of(sample.layers[0])
    markers = isolated_markers(ordered)
    for index, name in enumerate(names):
        found[name].sample = ordered.column(index)
        found[name].marker = markers.get(index)


def _may_be_codes(values: Floats) -> bool:
    return len(np.unique(values)) < SHORT_SCORE and bool(np.all(values == np.floor(values)))


def _add_labels(table: Table, found: dict[str, Profile], patient_column: str | None) -> None:
    names = [name for name, profile in found.items() if profile.labels is not None]
    if not names:
        return
    texts = tuple(dict.fromkeys([*names, patient_column or names[0]]))
    rows_before = 0
    for raw in RawReader(table, Inputs(texts=texts), {name: name for name in texts}):
        rows = len(raw.labels_of(names[0]).indices)
        if patient_column is None:
            patients = np.arange(rows_before, rows_before + rows)
        else:
            ids = raw.labels_of(patient_column)
            patients = np.array([*ids.distinct, ""], object)[ids.indices]
        rows_before += rows
        for name in names:
            _count(found[name].labels, raw.labels_of(name), patients, only_words=False)
            _count(found[name].words, raw.labels_of(name), patients, only_words=True)


def _count(counts: LabelCounts | None, labels: Labels, patients: np.ndarray, only_words: bool) -> None:
    if counts is None:
        return
    for index, spelling in enumerate(labels.distinct):
        if counts.has_too_many:
            return
        if spelling.strip() and not (only_words and A_NUMBER.fullmatch(spelling)):
            counts.add(spelling, set(patients[labels.indices == index].tolist()))
