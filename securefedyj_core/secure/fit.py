"""Runs a fit's steps. Everything in this file is public.

    a fit       is one or more stages, each with its own pass over a center's rows
    a stage     is waves of steps, one after another; a wave sees what earlier ones found
    a wave      is iterations, in which the searches of all its steps share their rounds

Every party runs this same code, and so finds each result by itself: nobody is told what to evaluate.
"""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from securefedyj_core.errors import ProtocolError
from securefedyj_core.exchange import Steps
from securefedyj_core.expressions.columns import Columns, Known
from securefedyj_core.secure.oracle import Asked, Oracle
from securefedyj_core.secure.searches import Paths
from securefedyj_core.secure.step import Findings, Need, Step

Wave = Sequence[Step[Any, Any, Any]]
Course = Generator[list[Asked], list[Paths], None]

TYPICAL_ITERATIONS = 7  # the progress shown is one half after so many; how many are left is not known


@dataclass(frozen=True, eq=False)
class Stage:
    waves: Sequence[Wave]
    reads: Mapping[str, Mapping[int, Columns]] = field(default_factory=dict)  # by statistic and column: its values
    known: Mapping[int | None, Known] = field(default_factory=dict)  # by fold: the results that those values need

    @property
    def needs(self) -> dict[str, list[tuple[Columns, Need]]]:
        """By statistic: each summary that the pass must collect, and of which values."""
        return {
            step.name: [(self.reads[step.name][need.series.column], need) for need in step.needs()]
            for wave in self.waves
            for step in wave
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

    def iterate(self, oracle: Oracle) -> Steps[None]:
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
        steps = [step.narrowed(self.findings) for step in wave]
        return [step for step in steps if step.asked]

    def _side_by_side(self, wave: Wave) -> Course:
        running = {step.name: (step, step.search(self.findings)) for step in wave}
        heard: dict[str, Any] = dict.fromkeys(running)  # None starts a search
        while True:
            asked = []
            for step, search in list(running.values()):
                try:
                    asked += [Asked(step, question) for question in search.send(heard[step.name])]
                except StopIteration as stop:
                    self._publish(step, stop.value)
                    del running[step.name]
            if not asked:
                return
            paths = yield asked
            heard = {name: [] for name in running}
            for (step, _), path in zip(asked, paths, strict=True):
                heard[step.name].append(path)

    def _publish(self, step: Step[Any, Any, Any], results: Sequence[Any]) -> None:
        for series, result in zip(step.asked, results, strict=True):
            self.findings.setdefault(series, {})[step.name] = result
