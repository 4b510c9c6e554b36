"""When two cells name the same level, the same marker or the same patient."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Literal, NamedTuple

import numpy as np

Level = bool | int | float | str

FLAG_WORDS = {"0": 0, "false": 0, "no": 0, "n": 0, "unchecked": 0, "1": 1, "true": 1, "yes": 1, "y": 1, "checked": 1}
LONGEST_NUMBER = 64  # digits before or after the point. Past them, a cell such as 1e999999 is just text
PADDED = "[-+]?0[0-9]"  # how a number with leading zeros starts
SINGLE_PRECISION = 2.0**-23  # relative: rounding to a float32, and printing that with eight digits


class Spelling(NamedTuple):
    """A way in which a cell can name a level."""

    text: str
    # "text": these characters, in any case. "number": this value, so 1.0 for 1. "padded": 01 as well.
    how: Literal["text", "number", "padded"] = "text"


def spelled(level: Level) -> str:
    """As in the name of its column, and as TOML writes it."""
    return str(level).lower() if isinstance(level, bool) else str(level).strip()


def canonical(level: Level) -> str:
    """One text for 1, 1.0 and " 01", and one for "Male" and "MALE ". Stored splits rely on it, so it cannot change."""
    text = spelled(level).casefold()
    if text.isascii() and text.isdigit():
        return text.lstrip("0") or "0"
    try:
        number = Decimal(text)
    except InvalidOperation:
        return text
    if "_" in text or not number.is_finite() or abs(number.adjusted()) > LONGEST_NUMBER:
        return text
    digits = f"{number:f}"
    if "." in digits:
        digits = digits.rstrip("0").removesuffix(".")
    return "0" if digits == "-0" else digits


def normalised(level: Level) -> str:
    """One text for all Unicode forms and all cases."""
    return unicodedata.normalize("NFKC", spelled(level)).strip().casefold()


def identity(level: Level) -> str:
    """One text for the spellings of one level. Codes such as "0389" and "389", or "250.0" and "250.00", differ."""
    is_code = is_padded(level) or (isinstance(level, str) and re.search(r"\.[0-9]+0$", spelled(level)))
    return spelled(level).casefold() if is_code else canonical(level)


def is_padded(level: Level) -> bool:
    return re.match(PADDED, spelled(level)) is not None


def is_numeral(level: Level) -> bool:
    return re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", canonical(level)) is not None


def as_number(level: Level) -> float | None:
    """None for a word, and for a code that is too long for a float64."""
    text = canonical(level)
    return float(text) if is_numeral(level) and canonical(float(text)) == text else None


def in_single_precision(number: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def single_precision_slack(number: float) -> float:
    """How far from `number` a float32 that prints as it can lie, once it has been widened. 0 if that is exact."""
    single = in_single_precision(number)
    is_rounded = single != number and float(str(np.float32(single))) == number
    return abs(number) * SINGLE_PRECISION if is_rounded else 0.0


def spellings_of(levels: Sequence[Level]) -> dict[Spelling, int]:
    """Each spelling, with the position of its level. No cell has spellings of two levels."""
    found: dict[Spelling, int] = {}
    unpadded = Counter(canonical(level) for level in levels if not is_padded(level))
    padded = {canonical(level) for level in levels if is_padded(level)}
    owners = {spelled(level).casefold(): position for position, level in enumerate(levels)}
    for position, level in enumerate(levels):
        value = canonical(level)
        if is_numeral(level) and not is_padded(level) and unpadded[value] == 1:
            is_code = isinstance(level, str) or value in padded  # the diagnosis 0389 is not 389
            found[Spelling(value, "number" if is_code else "padded")] = position
            continue
        forms = [spelled(level), *(unicodedata.normalize(form, spelled(level)) for form in ("NFC", "NFD"))]
        if not is_numeral(normalised(level)):
            forms += [unicodedata.normalize(form, spelled(level)) for form in ("NFKC", "NFKD")]
        for form in forms:
            if owners.setdefault(form.casefold(), position) == position:
                found[Spelling(form)] = position
    return _other_words_for_yes_and_no(levels) | found


def _other_words_for_yes_and_no(levels: Sequence[Level]) -> dict[Spelling, int]:
    """Beside further levels, 0 and 1 are codes like the others. Then only a typed boolean stands for them."""
    flags = [(position, word) for position, level in enumerate(levels) if (word := normalised(level)) in FLAG_WORDS]
    if sorted(FLAG_WORDS[word] for _, word in flags) != [0, 1]:
        return {}
    found: dict[Spelling, int] = {}
    taken = set(map(canonical, levels))
    for position, own in flags:
        words = [word for word, truth in FLAG_WORDS.items() if truth == FLAG_WORDS[own] and word != own]
        if len(levels) > 2:
            words = [word for word in words if (word in ("false", "true") if own.isdigit() else not word.isdigit())]
        found |= {
            Spelling(word, "number" if word.isdigit() else "text"): position for word in words if word not in taken
        }
    return found


class LevelFinder:
    def __init__(self, levels: Sequence[Level]) -> None:
        self.spellings = spellings_of(levels)
        self._of_text = {text.casefold(): at for (text, how), at in self.spellings.items() if how == "text"}

    def position_of(self, cell: Level) -> int | None:
        for text in (spelled(cell).casefold(), normalised(cell)):
            if text in self._of_text:
                return self._of_text[text]
        value = canonical(text)
        position = self.spellings.get(Spelling(value, "padded"))
        if position is None and not is_padded(text):
            return self.spellings.get(Spelling(value, "number"))
        return position
