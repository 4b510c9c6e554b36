"""Guesses each column's part in a recipe, from one table.

The recipe will be shared. So a guess holds no range and no count, and no label that only a few patients have.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from securefedyj.infra.data.profiles import LabelCounts, Profile, profiles
from securefedyj.infra.data.raw import why_not_numeric
from securefedyj.infra.data.tables import Table
from securefedyj_core.levels import FLAG_WORDS, Level, spelled
from securefedyj_core.names import folded
from securefedyj_core.recipe.roles import is_an_id, outcomes, patient_column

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


def guesses(table: Table) -> dict[str, Guess]:
    """For the columns that are not ordinary numbers."""
    found = profiles(table, patient_column(table.kinds))
    to_predict = _outcomes(found)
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
    return result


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
