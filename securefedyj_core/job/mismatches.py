"""What is wrong with the centers' columns, all at once, and which center to ask."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

from securefedyj_core.errors import InputError, PolicyError, listed
from securefedyj_core.recipe_steps.gaps import MostMissing
from securefedyj_core.recipe_steps.settings import FEATURE_KINDS, Treatment

# A column with no value at a center counts as numeric there, so a kind never tells where values are.
Kind = Literal["numeric", "text", "mixed", "protected"]
Kinds = Mapping[str, Kind | None]  # of one column, by center; None where a center lacks it
Reasons = Mapping[str, Mapping[str, str]]  # by center and its own name: why a column is not numeric, and the fix

MOST_SENTENCES = 20
TEXT_FIX = "Correct the cells, name the missing-value marker, or exclude the column."


def text_fault(name: str, kind: str, elsewhere: str = "", reason: str = "") -> str:
    """Why a column cannot be taken as numbers, and what to do."""
    return _text_faults([name], kind, elsewhere, reason)


class Mismatches:
    def __init__(self, reasons: Reasons, spellings: Mapping[str, Mapping[str, str]]) -> None:
        self._reasons, self._spellings = reasons, spellings
        # Each by center.
        self._lacking: dict[str, dict[str, str]] = defaultdict(dict)  # columns, and how they are elsewhere
        self._extra: dict[str, list[str]] = defaultdict(list)
        self._texts: dict[str, dict[tuple[str, str, str], list[str]]] = defaultdict(dict)  # columns, by their fault

    def reason(self, center: str, name: str) -> str:
        return self._reasons.get(center, {}).get(self._spellings[center][name], "")

    def require_presence(self, name: str, kinds: Kinds) -> None:
        for center, kind in kinds.items():
            if kind is None:
                self._lacking[center][name] = _elsewhere(kinds)

    def require(self, name: str, kinds: Kinds, treatment: Treatment | None) -> None:
        """A column of the fit. It has no `treatment` if the recipe does not name it."""
        having = [center for center, kind in kinds.items() if kind is not None]
        if treatment is None and 2 * len(having) < len(kinds):  # then they are the odd ones out
            for center in having:
                self._extra[center].append(name)
        else:
            self.require_presence(name, kinds)

        treatment = treatment or Treatment()
        is_used = treatment.kind in FEATURE_KINDS or treatment.step(MostMissing).is_on
        for center, kind in kinds.items():
            if kind == "protected" and is_used:
                refusal = f'column "{name}" may not be fitted under its policy. Leave the column out.'
                raise PolicyError(refusal, party=center)
            if kind in ("text", "mixed") and treatment.is_number:
                fault = str(kind), _elsewhere(kinds), self.reason(center, name)
                self._texts[center].setdefault(fault, []).append(name)

    def refuse(self) -> None:
        """Centers with the same faults are named together."""
        centers_by_message = defaultdict(list)
        for center in self._spellings:
            if sentences := self._sentences(center):
                centers_by_message[" ".join(sentences)].append(center)
        at_fault = ", ".join(center for centers in centers_by_message.values() for center in centers)
        if len(centers_by_message) == 1:
            raise InputError(next(iter(centers_by_message)), party=at_fault)
        if centers_by_message:
            each = [f"At {', '.join(centers)}, {message}" for message, centers in centers_by_message.items()]
            raise InputError(" ".join(["the tables differ.", *each[:MOST_SENTENCES]]), party=at_fault)

    def _sentences(self, center: str) -> list[str]:
        lacking, extra = list(self._lacking[center]), self._extra[center]
        sentences = [_text_faults(names, *fault) for fault, names in self._texts[center].items()][:MOST_SENTENCES]
        if lacking:
            elsewhere = self._lacking[center][lacking[0]] if len(lacking) == 1 else ""
            sentences.append(f"{listed('column', lacking)} {_is(lacking)} missing{elsewhere}.")
        if extra:
            sentences.append(f"{listed('column', extra)} {_is(extra)} here, but not at most other centers.")
        if lacking and extra:
            sentences.append("If that is another name for the same column, `rename` it there.")
        elif lacking:
            sentences.append("Add it (it may be empty), rename it, or exclude the column.")
        elif extra:
            sentences.append("Rename it there, or exclude the column.")
        return sentences


def _text_faults(names: Sequence[str], kind: str, elsewhere: str, reason: str) -> str:
    subject = listed("column", names) if len(names) == 1 else f"each of the {listed('column', names)}"
    text = "text" if kind == "text" else "text among its numbers"
    return f"{subject} holds {text}{elsewhere}. {reason or TEXT_FIX}"


def _elsewhere(kinds: Kinds) -> str:
    numeric = [center for center, kind in kinds.items() if kind == "numeric"]
    return f", but is numeric at {numeric[0]}" if numeric else ""


def _is(names: Sequence[str]) -> str:
    return "is" if len(names) == 1 else "are"
