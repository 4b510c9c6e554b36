"""A center's own part of a fit. It follows from the center's training rows and from what is published, and stays there.

So a center that took part, one that a fold leaves out, and one that comes later all find it in the same way.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from securefedyj_core.expressions.columns import Known
from securefedyj_core.recipe.fitted import FittedRecipe, with_own
from securefedyj_core.recipe.pass_plan import PassPlan
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.statistics.statistic import ColumnFold, Need, Terms
from securefedyj_core.steps.ask import Local, Own

Collect = Callable[[PassPlan], Sequence[Any]]  # takes one pass over the center's rows
ByFold = Mapping[int | None, Known]


class OwnPart:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._found: set[Local] = set()
        self.by_fold: dict[int | None, Own] = {fold: {} for fold in plan.folds}

    def find(self, wanted: Sequence[Local], known: ByFold, collect: Collect) -> None:
        """In one pass, unless all were found before."""
        plan, wanted = self._plan, [local for local in wanted if local not in self._found]
        needs = {
            (local, fold): {
                name: Need(local.summariser, ColumnFold(plan.index_of[name], fold))
                for name in filter(known[fold].value(local.after).__contains__, local.columns)
            }
            for local in wanted
            for fold in known
        }
        if not needs:
            return
        reads = [(local.of, need) for (local, _), own in needs.items() for need in own.values()]
        reading = PassPlan(plan, {"own": reads}, known)
        summaries = reading.by_statistic(collect(reading))["own"]
        for (local, fold), own in needs.items():
            for name, need in own.items() if fold == next(iter(known)) else ():  # a fold's part may be smaller
                local.summariser.check(name, summaries[need], plan.terms.bounds)
            if own:
                self.by_fold[fold] |= local.estimate(known[fold], tuple(own), [summaries[it] for it in own.values()])
        self._found.update(wanted)

    def added_to(self, known: ByFold) -> ByFold:
        if not self._found:
            return known
        return {fold: with_own(each.findings, self.by_fold[fold]) for fold, each in known.items()}


def at_center(fitted: FittedRecipe, center: str | None, collect: Collect) -> FittedRecipe:
    """That center's own copy. Any other's part is dropped."""
    plan = Plan(fitted.recipe, tuple(fitted.columns), Terms(exact=fitted.is_exact), fitted.labels)
    fits = [(fitted.without_fold, fitted.columns), *enumerate(fitted.folds)]
    known = {fold: Known({name: column.found for name, column in columns.items()}) for fold, columns in fits}
    own = OwnPart(plan)
    own.find(plan.definition.local, known, collect)
    return replace(fitted, center=center, own=tuple(own.by_fold[fold] for fold in known))
