"""Does every fold, and the test set, have a row at some center? One bit is opened, and a no ends the fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from securefedyj_core.arrays import Floats, Ints
from securefedyj_core.bounds import Bounds
from securefedyj_core.errors import InputError
from securefedyj_core.secure.counting import Condition, Counting
from securefedyj_core.secure.step import Disclosure, Need, Series
from securefedyj_core.statistics.counts import LevelTally


@dataclass(frozen=True)
class PlaceTallies:
    """How many rows the test set has, and then each fold. It is given the rows' places, and not a column."""

    folds: int

    def summarise(self, values: Floats) -> list[LevelTally]:
        return [LevelTally(np.bincount(places.astype(np.int64) + 1, minlength=1 + self.folds)) for places in values]

    def check(self, name: str, summary: LevelTally, bounds: Bounds) -> None:
        """One center may well have no row in a fold."""


class Parts(NamedTuple):
    has_test: bool
    folds: int


@dataclass(frozen=True)
class FilledSplit(Counting[Parts, None]):
    def needs_of(self, series: Series, option: Parts) -> Sequence[Need]:
        return [Need(PlaceTallies(option.folds), series)]

    def ranges(self, option: Parts) -> Sequence[range]:
        return [range(2)]

    def conditions(self, option: Parts, summaries: Sequence[LevelTally], wanted: int, probes: Ints) -> list[Condition]:
        counts = summaries[0].counts.tolist()
        return [Condition(min(count, 1), 1) for count in (counts if option.has_test else counts[1:])]

    def published(self, option: Parts, integers: Sequence[int]) -> None:
        if not integers[0]:
            raise InputError(
                "The split leaves an empty fold, test set or training set: all centers together have too few patients "
                "for it. Check that `by` names the patient, or change `folds`, `test` or `seed`."
            )

    def integers(self, option: Parts, published: None) -> Sequence[int]:
        return [1]

    def discloses(self, option: Parts) -> Disclosure:
        return Disclosure("whether any part of the split is empty")
