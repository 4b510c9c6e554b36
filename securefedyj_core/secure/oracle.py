"""Answers the steps' questions from secret shares. It knows no step by name."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from securefedyj_core.exchange import Steps, together
from securefedyj_core.mpc.holder import ShareHolder
from securefedyj_core.secure.searches import Paths
from securefedyj_core.secure.step import OwnSummaries, Question, Step, Summaries

FEW_SEARCHES = 256  # up to here an iteration's time goes to its rounds, and above to its bytes and its arithmetic


class Asked(NamedTuple):
    step: Step[Any, Any, Any]
    question: Question[Any, Any]


class Oracle(Protocol):
    def answer(self, asked: Sequence[Asked]) -> Steps[list[Paths]]:
        """One iteration: the paths through all these questions' trees, in rounds that they share."""


class SecureOracle:
    """One party's side, for one stage. The coordinator has no summaries: it only adds up the revealed bits."""

    def __init__(self, holder: ShareHolder, summaries: Mapping[str, Summaries] | None) -> None:
        self._holder, self._summaries = holder, summaries
        self._locals: dict[str, Any] = {}
        self._last_arranged: dict[object, Any] = {}

    def answer(self, asked: Sequence[Asked]) -> Steps[list[Paths]]:
        asking = {step.name for step, _ in asked}
        self._locals = {name: local for name, local in self._locals.items() if name in asking}  # the rest is spent
        self._holder.few_rounds = sum(len(question.tree.searches) for _, question in asked) <= FEW_SEARCHES
        return together([self._answer(step, question) for step, question in asked])

    def _answer(self, step: Step[Any, Any, Any], question: Question[Any, Any]) -> Steps[Paths]:
        answers = None
        if self._summaries is not None:
            if step.name not in self._locals:
                self._locals[step.name] = step.gather(OwnSummaries(self._summaries[step.name], self._last_arranged))
            answers = yield from question.on_shares(self._holder, self._locals[step.name])
        tree = question.tree
        return (yield from self._holder.reveal(answers, tree.nodes, tree.owners, tree.depth))
