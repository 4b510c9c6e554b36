"""Runs a fit's statistics. Everything in this file is public.

    a fit       is one or more stages, each with its own pass over a center's rows
    a stage     is waves of statistics, one after another; a wave sees what earlier ones found
    a wave      is iterations, in which the searches of all its statistics share their rounds

Every party runs this same code, and so finds each result by itself: nobody is told what to evaluate.
"""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from securefedyj_core.errors import ProtocolError
from securefedyj_core.exchange import Rounds, together
from securefedyj_core.expressions.columns import Columns, Known
from securefedyj_core.mpc.holder import ShareHolder
from securefedyj_core.mpc.reveal import reveal
from securefedyj_core.statistics.searches import Paths
from securefedyj_core.statistics.statistic import Findings, Need, OwnSummaries, Question, Statistic, Summaries

# Answers the statistics' questions from secret shares. It knows no statistic by name.

FEW_SEARCHES = 256  # up to here an iteration's time goes to its rounds, and above to its bytes and its arithmetic


class Asked(NamedTuple):
    statistic: Statistic[Any, Any, Any]
    question: Question[Any, Any]


class Oracle(Protocol):
    def answer(self, asked: Sequence[Asked]) -> Rounds[list[Paths]]:
        """One iteration: the paths through all these questions' trees, in rounds that they share."""


class SecureOracle:
    """One party's side, for one stage. The coordinator has no summaries: it only adds up the revealed bits."""

    def __init__(self, holder: ShareHolder, summaries: Mapping[str, Summaries] | None) -> None:
        self._holder, self._summaries = holder, summaries
        self._locals: dict[str, Any] = {}
        self._last_arranged: dict[object, Any] = {}

    def answer(self, asked: Sequence[Asked]) -> Rounds[list[Paths]]:
        asking = {statistic.name for statistic, _ in asked}
        self._locals = {name: local for name, local in self._locals.items() if name in asking}  # the rest is spent
        self._holder.few_rounds = sum(len(question.tree.searches) for _, question in asked) <= FEW_SEARCHES
        return together([self._answer(statistic, question) for statistic, question in asked])

    def _answer(self, statistic: Statistic[Any, Any, Any], question: Question[Any, Any]) -> Rounds[Paths]:
        answers = None
        if self._summaries is not None:
            if statistic.name not in self._locals:
                self._locals[statistic.name] = statistic.gather(
                    OwnSummaries(self._summaries[statistic.name], self._last_arranged)
                )
            answers = yield from question.on_shares(self._holder, self._locals[statistic.name])
        tree = question.tree
        return (yield from reveal(self._holder, answers, tree.nodes, tree.owners, tree.depth))


Wave = Sequence[Statistic[Any, Any, Any]]
Course = Generator[list[Asked], list[Paths], None]

TYPICAL_ITERATIONS = 7  # the progress shown is one half after so many; how many are left is not known


@dataclass(frozen=True, eq=False)
class Stage:
    waves: Sequence[Wave]
    reads: Mapping[str, Mapping[int, Columns]] = field(default_factory=dict)  # by statistic and column: its values
    known: Mapping[int | None, Known] = field(default_factory=dict)  # by fold: the results that those values need
    local: Sequence[Any] = ()  # and what each center must have found alone before the pass

    @property
    def needs(self) -> dict[str, list[tuple[Columns, Need]]]:
        """By statistic: each summary that the pass must collect, and of which values."""
        return {
            statistic.name: [(self.reads[statistic.name][need.series.column], need) for need in statistic.needs()]
            for wave in self.waves
            for statistic in wave
        }


# Given the findings, which fill as the fit goes on. So a generator can build each stage on the earlier ones.
Stages = Callable[[Findings], Iterable[Stage]]


class Fit:
    def __init__(self, stages: Stages) -> None:
        self.findings: Findings = {}
        self.opened: list[Paths] = []  # every bit revealed so far
        self.iterations = 0
        self.stage = Stage([])  # the one that the next iteration belongs to
        self._course = self._through(stages)
        self._asked = next(self._course, [])

    @property
    def searching(self) -> bool:
        return bool(self._asked)

    @property
    def progress(self) -> float:
        if not self.searching:
            return 1.0
        return 1 - 0.5 ** (self.iterations / TYPICAL_ITERATIONS)

    def iterate(self, oracle: Oracle) -> Rounds[None]:
        if not self.searching:
            raise ProtocolError("another iteration is refused: a fit searches to its end, and no further.")
        paths = yield from oracle.answer(self._asked)
        self.opened += paths
        self.iterations += 1
        try:
            self._asked = self._course.send(paths)
        except StopIteration:
            self._asked = []

    def _through(self, stages: Stages) -> Course:
        for stage in stages(self.findings):
            self.stage = replace(stage, waves=[self._narrowed(wave) for wave in stage.waves])
            for wave in self.stage.waves:
                yield from self._side_by_side(self._narrowed(wave))

    def _narrowed(self, wave: Wave) -> Wave:
        statistics = [statistic.narrowed(self.findings) for statistic in wave]
        return [statistic for statistic in statistics if statistic.asked]

    def _side_by_side(self, wave: Wave) -> Course:
        running = {statistic.name: (statistic, statistic.search(self.findings)) for statistic in wave}
        heard: dict[str, Any] = dict.fromkeys(running)  # None starts a search
        while True:
            asked = []
            for statistic, search in list(running.values()):
                try:
                    asked += [Asked(statistic, question) for question in search.send(heard[statistic.name])]
                except StopIteration as stop:
                    self._publish(statistic, stop.value)
                    del running[statistic.name]
            if not asked:
                return
            paths = yield asked
            heard = {name: [] for name in running}
            for (statistic, _), path in zip(asked, paths, strict=True):
                heard[statistic.name].append(path)

    def _publish(self, statistic: Statistic[Any, Any, Any], results: Sequence[Any]) -> None:
        for series, result in zip(statistic.asked, results, strict=True):
            self.findings.setdefault(series, {})[statistic.name] = result


# Proposition 4.1 of the paper, executable: what a fit publishes determines every bit that it opened.


def replay(stages: Stages, published: Findings) -> list[Paths]:
    """Every bit that the fit opened, in order, given no data and no message."""
    fit, oracle = Fit(stages), PublishedOracle(published)
    while fit.searching:
        for _ in fit.iterate(oracle):
            raise AssertionError("A replay exchanges no message.")
    return fit.opened


class PublishedOracle:
    def __init__(self, published: Findings) -> None:
        self._published = published

    def answer(self, asked: Sequence[Asked]) -> Rounds[list[Paths]]:
        yield from ()
        paths = []
        for statistic, question in asked:
            published = [self._published[series][statistic.name] for series in statistic.asked]
            paths.append(question.tree.paths(question.replayed(published)))
        return paths
