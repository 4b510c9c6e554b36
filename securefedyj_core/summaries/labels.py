"""The labels of a column at one center: how each is spelled there, and by how many patients it is held."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from securefedyj_core.arrays import Ints
from securefedyj_core.bounds import Bounds
from securefedyj_core.errors import InputError
from securefedyj_core.levels import identity, is_numeral, normalised, spelled

MOST_DIFFERENT = 100_000  # labels at one center
LONGEST_LABEL = 200  # characters. A longer cell is a note, and counts as a rare label

Patient = tuple[str, ...]


class Held(NamedTuple):
    rows: Counter[str]  # by spelling
    patients: frozenset[Patient]  # as many as the guard asks for, at most. None at all where each row is one

    @property
    def holders(self) -> int:
        return len(self.patients) or self.rows.total()

    @property
    def spelling(self) -> str:
        """The commonest."""
        return max(self.rows, key=lambda spelling: (self.rows[spelling], spelling))


def key_of(label: str) -> str:
    """One text for all the spellings that a listed level would match."""
    return identity(normalised(label))


@dataclass(frozen=True, repr=False)
class LabelTally:
    held: dict[str, Held]  # by key
    enough: int

    def merge(self, other: "LabelTally") -> "LabelTally":
        if len(self.held) > MOST_DIFFERENT:  # it will be refused
            return self
        held = dict(self.held)
        for key, own in other.held.items():
            held[key] = _joined(held.get(key), own, self.enough)
        return LabelTally(held, self.enough)


class LabelledRows(NamedTuple):
    labels: Sequence[str | None]  # None for a marker
    indices: Ints  # for each row, that of its label, or -1
    ids: Sequence[tuple[Sequence[str], Ints]] = ()  # the same, for each column that names the patient


@dataclass(frozen=True)
class LabelTallies:
    enough: int  # patients

    def summarise(self, values: Any) -> list[LabelTally]:
        """Unlike other summaries, it is given `LabelledRows`."""
        return [self._tally(rows) for rows in values]

    def check(self, name: str, summary: LabelTally, bounds: Bounds) -> None:
        if len(summary.held) > MOST_DIFFERENT:
            raise too_many_labels(name)

    def _tally(self, rows: LabelledRows) -> LabelTally:
        counts = np.bincount(rows.indices + 1, minlength=len(rows.labels) + 1)[1:].tolist()
        patients: list[set[Patient]] = [set() for _ in rows.labels]
        if rows.ids:
            pairs = np.unique(np.column_stack([rows.indices, *(indices for _, indices in rows.ids)]), axis=0)
            for index, *own in pairs[pairs[:, 0] >= 0].tolist():
                if len(patients[index]) < self.enough:
                    patients[index].add(tuple(ids[at] for (ids, _), at in zip(rows.ids, own, strict=True)))
        held: dict[str, Held] = {}
        for label, count, own_patients in zip(rows.labels, counts, patients, strict=True):
            if count and label and len(label) <= LONGEST_LABEL and "\0" not in label and (key := key_of(label)):
                spelling = key if is_numeral(key) else unicodedata.normalize("NFC", spelled(label))
                held[key] = _joined(
                    held.get(key), Held(Counter({spelling: count}), frozenset(own_patients)), self.enough
                )
        return LabelTally(held, self.enough)


def _joined(one: Held | None, other: Held, enough: int) -> Held:
    if one is None:
        return other
    return Held(one.rows + other.rows, one.patients if len(one.patients) >= enough else one.patients | other.patients)


def too_many_labels(name: str) -> InputError:
    return InputError(
        f'column "{name}" has too many different labels for a category. List its `levels`, with unlisted = "other", '
        "or give it another `kind`."
    )
