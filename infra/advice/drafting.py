"""Drafts a recipe from one local table: what each column shows, the guesses, and the commented file."""

import re
import textwrap
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from securefedyj.infra.advice.count_matrix import CountMatrix, count_matrix
from securefedyj.infra.data.raw import RawReader, why_not_numeric
from securefedyj.infra.report.markers import isolated_markers
from securefedyj.infra.report.sample import Ordered, Sample
from securefedyj.infra.tables import Table
from securefedyj_core.arrays import Floats
from securefedyj_core.levels import FLAG_WORDS, Level, canonical, spelled
from securefedyj_core.names import folded
from securefedyj_core.recipe.observing import Inputs, Labels
from securefedyj_core.recipe.roles import is_an_id, outcomes, patient_column
from securefedyj_core.statistics.screen import SHORT_SCORE

# What one local table shows of each column, as far as a recipe's draft needs it. It holds patients' values.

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


def profiles(table: Table, patient_column: str | None) -> tuple[dict[str, Profile], CountMatrix | None]:
    """Of the columns beside a count matrix. Without a `patient_column`, every row counts as another patient."""
    found = {name: Profile() for name in table.kinds}
    _add_numbers(table, found)
    if matrix := count_matrix({name: each.sample for name, each in found.items() if each.sample is not None}):
        found = {name: profile for name, profile in found.items() if name not in matrix.columns}
    for name, profile in found.items():
        if profile.sample is None or _may_be_codes(profile.sample):
            profile.labels = LabelCounts()
        if table.kinds[name] == "mixed":
            profile.words = LabelCounts()
    _add_labels(table, found, patient_column)
    return found, matrix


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


# Guesses each column's part in a recipe, from one table.
#
# The recipe will be shared. So a guess holds no range and no count, and no label that only a few patients have.

PERSONAL_NAME = re.compile(
    r"name$|(^|[\W_])(first|last|maiden|address|street|city|zip|postcode|phone|e-?mail|ssn|passport|drivers|dob"
    r"|birth(date|day|place)?)($|[\W_])",
    re.IGNORECASE,
)

LEAST_ROWS = 20  # in fewer, consecutive numbers or a few values can be chance
MOST_CLASSES = 10
MOST_LEVELS = 20
MOST_WORDS = 3  # that may be markers, in a column of numbers
MOST_COLUMNS_WITH_CODES = 200  # in a wider table, small whole numbers are counts, such as a gene's reads


@dataclass(frozen=True)
class Guess:
    reason: str
    keys: dict[str, Any] = field(default_factory=dict)
    omits_labels: bool = False  # for the person at the table, and not for the file


def guesses(table: Table) -> tuple[dict[str, Guess], CountMatrix | None]:
    """For the columns that are not ordinary numbers."""
    found, matrix = profiles(table, patient_column(table.kinds))
    to_predict = outcomes(found) if matrix else _outcomes(found)
    takes_codes = len(found) <= MOST_COLUMNS_WITH_CODES
    spellings = Counter(map(folded, found))
    taken = set(found)
    result = {}
    for name, profile in found.items():
        if spellings[folded(name)] > 1:
            continue  # a recipe cannot tell it from its twin
        if is_an_id(name) or _numbers_the_rows(profile):
            result[name] = Guess("Looks like an id.", {"kind": "passthrough"})
        elif name in to_predict:
            result[name] = Guess("Looks like the outcome, which is no feature.", {"kind": "passthrough"})
        elif profile.sample is None and PERSONAL_NAME.search(name):
            result[name] = Guess("May identify a person.", {"kind": "drop"})
        elif profile.sample is None:
            result[name] = _without_clashes(name, _of_text(profile, why_not_numeric(table, name)), taken)
        elif guess := _of_numbers(profile, takes_codes):
            result[name] = _without_clashes(name, guess, taken)
    return result, matrix


def _numbers_the_rows(profile: Profile) -> bool:
    values = profile.sample
    if values is None or len(values) < LEAST_ROWS:
        return False
    return bool(float(values[0]).is_integer() and np.all(np.diff(values) == 1))


def _outcomes(found: dict[str, Profile]) -> list[str]:
    """By name, or else a last column of small whole numbers."""
    if named := outcomes(found):
        return named
    last = list(found)[-1]
    values = found[last].sample
    if values is None or len(values) < LEAST_ROWS or len(found) == 1:
        return []
    classes = set(values.tolist())
    return [last] if len(classes) > 1 and classes <= set(range(MOST_CLASSES + 1)) else []


def _of_numbers(profile: Profile, takes_codes: bool) -> Guess | None:
    assert profile.sample is not None
    marker = profile.marker
    markers = [] if marker is None else [int(marker) if marker.is_integer() else marker]
    codes = set(profile.sample.tolist()) - set(markers)
    if takes_codes and profile.labels and not profile.labels.has_too_many:
        if codes == {0} and len(profile.sample) >= LEAST_ROWS:
            return Guess('Always 0 here. If that means "not measured", add missing = [0]. If not, it may be a flag.')
        could_be_a_category = len(profile.sample) >= LEAST_ROWS and codes <= set(range(-1, MOST_CLASSES + 1))
        if (codes == {0, 1} or could_be_a_category) and (guess := _of_labels(profile.labels, markers)):
            return guess
    if markers:
        return Guess("One repeated value lies apart from the others, like a marker.", {"missing": markers})
    return None


def _of_text(profile: Profile, why_not_numeric: str) -> Guess:
    assert profile.labels is not None
    if guess := _of_labels(profile.labels, []):
        return guess
    words = profile.words
    if words and 0 < len(words.common) == len(words.patients) <= MOST_WORDS:
        markers = [words.spellings[word] for word in words.common]
        if not any(character.isdigit() for marker in markers for character in marker):  # such as <0.1
            return Guess("Numbers, with words that may stand for a missing value.", {"missing": markers})
    if why_not_numeric:
        return Guess(f"Not read as numbers. {why_not_numeric}", {"kind": "passthrough"})
    return Guess(
        "Text that is no flag or category here, such as a date, a note or one label for all.", {"kind": "passthrough"}
    )


def _of_labels(labels: LabelCounts, markers: list[int | float]) -> Guess | None:
    marker_texts = set(map(spelled, markers))
    seen = set(labels.patients) - marker_texts
    common = [label for label in labels.common if label in seen]
    missing = {"missing": markers} if markers else {}
    if labels.has_too_many or len(seen) > MOST_LEVELS:
        return None
    if seen and seen <= set(FLAG_WORDS):
        return Guess("Yes or no.", {"kind": "flag", **missing, "impute": "most-frequent"})
    if len(common) < 2:
        return None

    levels = _in_order([_as_level(label, labels.spellings[label]) for label in common])
    if len(seen) == 2:
        keys = {"kind": "flag", "levels": levels, **missing, "impute": "most-frequent"}
        return Guess("Two levels: the first gives 0, and the second 1.", keys)
    levels = [level for level in _with_gaps_filled(levels) if level not in markers]
    omits_labels = not seen <= {*common, *map(spelled, levels)}
    reason = 'A few levels. For ordered ones, add encode = "ordinal".'
    rare = {"unlisted": "other"} if omits_labels else {}
    return Guess(reason, {"kind": "category", "levels": levels, **missing, **rare}, omits_labels)


def _as_level(label: str, spelling: str) -> Level:
    """A padded code stays text, which keeps 0389 apart from 389."""
    is_padded = re.fullmatch(r"0[0-9]+", spelling)
    return int(label) if re.fullmatch(r"-?[0-9]{1,15}", label) and not is_padded else spelling


def _in_order(levels: list[Level]) -> list[Level]:
    numbers = sorted(level for level in levels if isinstance(level, int))
    texts = sorted((level for level in levels if isinstance(level, str)), key=str.casefold)
    return [*numbers, *texts]


def _with_gaps_filled(levels: list[Level]) -> list[Level]:
    """Codes 0 and 2 suggest a 1. It is added whether or not a patient here has it, so it tells nothing."""
    between = [level + 1 for level in levels if isinstance(level, int) and level + 2 in levels]
    return _in_order(list({*levels, *between}))


def _without_clashes(name: str, guess: Guess, taken: set[str]) -> Guess:
    """One-hot features must not take the name of another column or feature."""
    if guess.keys.get("kind") != "category":
        return guess
    features = {f"{name}_{spelled(level)}" for level in guess.keys["levels"]}
    if features & taken:
        reason = "A few levels. One-hot features would take another column's name."
        return Guess(reason, guess.keys | {"encode": "ordinal"}, guess.omits_labels)
    taken |= features
    return guess


# Writes guesses down as a commented recipe.

LINE_WIDTH = 116
BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")

OPENING = f"""\
# A draft from one center's table. Every entry is a guess, and other centers may have further levels.
# It names no label that fewer than {LEAST_PATIENTS} patients have there. Read it before you share it.
# `securefedyj recipe check RECIPE [FILE]` lists its problems, and what a fit would publish.
format_version = 1
# describe = true          # also publish the study's first table

# For every numeric column, unless its own table says otherwise. A column's own table can also give its
# unit = "mg/dL", valid = [low, high], or optional = true if a center may lack it.
[numbers]
impute = "median"          # or "mean", a number, "none"
# transform = "yeo-johnson"  # or "box-cox", "log1p", "none"
# scale = "standard"       # or "robust", "range", "none"
# winsorize = [0.02, 0.98]
# indicator = true         # adds NAME_missing
"""


FOR_COUNTS = """\
normalize = "cpm"          # or "median-of-ratios"
keep = { at_least = 1, share = 0.5 }
transform = "log1p"
impute = "none"
# harmonize = true         # takes out the differences between the centers
# top = 200                # keeps those of the largest variance
# components = 20
"""


def draft(guesses: Mapping[str, Guess], matrix: CountMatrix | None, patient_column: str | None) -> str:
    blocks = [OPENING]
    if matrix:
        hint = f"# {len(matrix.columns):,} columns look like counts. List under `exclude` any match that is not one."
        keys = [f"{key} = {_value(value)}" for key, value in matrix.keys.items()]
        blocks.append("\n".join([hint, "[groups.counts]", *keys, FOR_COUNTS]))
    for name, guess in guesses.items():
        comment = [f"# {line}" for line in textwrap.wrap(_escaped(guess.reason), LINE_WIDTH)]
        keys = [f"{key} = {_value(value)}" for key, value in guess.keys.items()]
        blocks.append("\n".join([*comment, f"[columns.{_key(name)}]", *keys, ""]))

    split = ["# To keep test rows and folds out of the fit:", "# [split]", "# test = 0.2", "# folds = 5"]
    if patient_column is not None:
        split.append(f"# by = {_value(patient_column)}")
    blocks.append("\n".join([*split, ""]))
    return "\n".join(blocks)


def _key(name: str) -> str:
    return name if BARE_KEY.fullmatch(name) else _value(name)


def _value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str):
        return '"' + _escaped(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'
    return repr(value)


def _escaped(text: str) -> str:
    """Also what TOML would allow, but a reader could not see or a terminal would obey."""
    return "".join(character if character.isprintable() else f"\\U{ord(character):08X}" for character in text)
