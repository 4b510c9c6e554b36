"""The contract of a statistic: one thing that a fit can find out about the pooled values of many columns.

1. It **summarises**. `needs` names the summaries that a pass collects. They merge, and stay at the center.
2. It **searches**. `search` is public code that every party runs. All that it hears are yes-or-no answers.
3. What it returns is **published**, and gives those answers again: `Question.replayed`. So they tell nothing more.
4. It says what it **discloses**, for a center's policy to check and its officer to approve.

tests/core/statistics/test_contract.py holds every statistic to this.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar, get_args

import numpy as np
from pydantic import TypeAdapter

from securefedyj_core.arrays import Bools, Floats, Ints
from securefedyj_core.bounds import Bounds
from securefedyj_core.exchange import Rounds
from securefedyj_core.expressions.columns import Run
from securefedyj_core.mpc.holder import BitShare, ShareHolder
from securefedyj_core.statistics.searches import Paths, S, Tree

DEFAULT_CANDIDATES = 512

T = TypeVar("T")
Option = TypeVar("Option")  # what the recipe asks of the statistic, for one series
Local = TypeVar("Local")  # what a center holds for the statistic: its summaries, and shares kept between iterations
Found = TypeVar("Found")  # what the statistic publishes, for one series


class ColumnFold(NamedTuple):
    """One column's values in the rows of one fit. Test rows are in no series."""

    column: int
    fold: int | None = None  # its rows are left out
    is_fold_alone: bool = False  # or they are the only ones


class Summariser(Protocol):
    """A way to summarise values. It is hashable: equal summaries of a series are collected once."""

    def summarise(self, values: Floats) -> Sequence[Any]:
        """One summary, with a `merge` method, for each row of `values`. NaN is missing. There may be no values."""

    def check(self, name: str, summary: Any, bounds: Bounds) -> None:
        """Refuse a column that this statistic cannot take, before anything of it is shared."""


class SummariserInContext(ABC):
    """One that also reads other columns of the same rows."""

    @abstractmethod
    def summarise_in(self, run: Run, values: Floats) -> Sequence[Any]: ...

    @abstractmethod
    def check(self, name: str, summary: Any, bounds: Bounds) -> None: ...


AnySummariser = Summariser | SummariserInContext


class Need(NamedTuple):
    summariser: AnySummariser
    series: ColumnFold


Summaries = Mapping[Need, Any]


class OwnSummaries(dict[Need, Any]):
    """What one pass collected at a center for one statistic. All of that pass share `last_arranged`."""

    def __init__(self, summaries: Summaries, last_arranged: dict[object, Any]) -> None:
        super().__init__(summaries)
        self._last_arranged = last_arranged

    def arranged(self, arrange: Callable[[list[Any]], T], needs: Iterable[Need]) -> T:
        """`arrange` of these summaries. Statistics that follow one another often want the same, and then share it."""
        summaries = [self[need] for need in needs]
        key = arrange, tuple(map(id, summaries))
        if key not in self._last_arranged:
            self._last_arranged.clear()
            self._last_arranged[key] = arrange(summaries)
        result: T = self._last_arranged[key]
        return result


Findings = dict[ColumnFold, dict[str, Any]]  # what each statistic has published so far, by the statistic's name

COUNT_LOG4, SPREAD_LOG2, POWER, STANDARD = "count_log4", "spread_log2", "power", "standard"  # others build on these


class Disclosure(NamedTuple):
    words: str  # completes "A fit publishes ..."
    is_routine: bool = False  # it only serves the guards or the rounding, so the terms say it once for all columns


@dataclass(frozen=True)
class Terms:
    """The public terms that all statistics of a fit share. Each guard is the strictest center's."""

    bounds: Bounds = Bounds()  # noqa: RUF009 (frozen)
    candidates: int = DEFAULT_CANDIDATES  # values of λ per iteration, over all series. Cheaper questions take more
    threshold: int = 1  # how many parties may collude
    least_count: int = 0
    least_tail: int = 0
    exact: bool = False  # else results are rounded to about half a standard error


class Question(ABC, Generic[Local, Found]):
    """One iteration's questions of a statistic: one for each node of `tree`."""

    tree: Tree[Any]

    @abstractmethod
    def on_shares(self, holder: ShareHolder, local: Local) -> Rounds[BitShare | None]:
        """Pool this center's integers, and take the signs of a public formula. None where it does not compute."""

    @abstractmethod
    def replayed(self, published: Sequence[Found]) -> Bools:
        """The answers on the paths, from what the statistic published. Those beside the paths can be anything."""


# A search yields the questions of one iteration, and is sent the paths through their trees.
Searching = Generator[Sequence[Question[Any, Any]], Sequence[Paths], T]


@dataclass(frozen=True)
class Statistic(ABC, Generic[Option, Local, Found]):
    name: str  # under which its findings are stored
    asked: Mapping[ColumnFold, Option]  # its lists and arrays follow this order
    terms: Terms
    unless_failed: tuple[str, ...] = ()  # a series is skipped if one of these earlier statistics found False for it
    suffix: str = ""  # of the names of the spread and the λ that it builds on, where a column has several

    @abstractmethod
    def needs(self) -> Iterable[Need]: ...

    @abstractmethod
    def gather(self, summaries: OwnSummaries) -> Local:
        """Called once at each center and helper, before the first question."""

    @abstractmethod
    def search(self, findings: Findings) -> Searching[list[Found]]: ...

    @abstractmethod
    def discloses(self, option: Option) -> Disclosure: ...

    def stored(self, found: Found) -> dict[str, Any]:
        """Its entries in a column of params.json."""
        return {self.name: _adapter(type(self)).dump_python(found, mode="json")}

    def loaded(self, option: Option, entries: dict[str, Any]) -> Found:
        """Takes its entries out again. Raises a `ValueError` if they are no result of this statistic."""
        return _adapter(type(self)).validate_python(entries.pop(self.name))

    def earlier(self, findings: Findings, name: str) -> Ints:
        """The integer that an earlier statistic found of each series."""
        return np.array([findings[series][name] for series in self.asked], np.int64)

    def narrowed(self, findings: Findings) -> Self:
        """The statistic for the series that earlier statistics have left open."""

        def is_open(series: ColumnFold) -> bool:
            found = findings.get(series, {})
            return False not in map(found.get, self.unless_failed)

        return replace(self, asked={series: option for series, option in self.asked.items() if is_open(series)})


@cache
def _adapter(summariser: Any) -> TypeAdapter[Any]:
    """For the type that the class names as its `Found`."""
    return TypeAdapter(get_args(summariser.__orig_bases__[0])[-1])


def to_the_end(
    searches: S, ask: Callable[[Tree[S], Ints], Question[Any, Any]], levels: Callable[[int], int], to_finish: int = 0
) -> Searching[S]:
    """Run searches until all are done.

    `ask` is given a tree, and for each of its questions the search's index in `searches`.
    `levels` is given the number of unfinished searches. `to_finish` is that of `Tree`.
    """
    while len(unfinished := np.flatnonzero(~searches.done)):
        tree = Tree(searches.take(unfinished), levels(len(unfinished)), to_finish)
        (paths,) = yield [ask(tree, unfinished[tree.owners])]
        searches = searches.updated(unfinished, tree.follow(paths))
    return searches
