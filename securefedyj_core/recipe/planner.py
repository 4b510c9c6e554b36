"""The planner: it puts the guards in front of what the steps asked for, and orders all that into passes and waves.

A statistic waits for a new pass if its values depend on another's result, as λ does on the quantiles that clamp.
Within a pass it waits for a new wave if only its search does, as the mean does on λ. The rest share their rounds.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from securefedyj_core.errors import InputError, PolicyError
from securefedyj_core.expressions.columns import Columns, Known, needs_of
from securefedyj_core.expressions.operations import Clamp
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.statistics.counts import FilledSplit, Parts, Place
from securefedyj_core.statistics.fit import Stage, Wave
from securefedyj_core.statistics.quantiles import Wanted, least_values
from securefedyj_core.statistics.screen import Demand, FailedRule, Screen
from securefedyj_core.statistics.statistic import ColumnFold, Findings, Statistic, Summaries
from securefedyj_core.steps.ask import FEATURE_GUARDS, IS_FILLED, PASSES, PASSES_WHEN_CLAMPED, Asked, Slot
from securefedyj_core.steps.describe import DESCRIPTION_GUARDS, MAY_BE_DESCRIBED


def stages(plan: Plan, findings: Findings) -> Iterator[Stage]:
    """Each stage is built on what the earlier ones found, and asks only about the columns that are left."""
    if refusals := plan.definition.refusals:
        raise InputError(" ".join(dict.fromkeys(refusals)))
    _check_center_folds(plan)
    for number, asked in enumerate(_passes(plan.definition.asked)):
        known = {fold: Known(plan.findings_of(findings, fold)) for fold in plan.folds}
        waves, reads = _waves(plan, asked, number == 0, partial(_left, known))
        needed = needs_of([each.of for each in asked])
        yield Stage(waves, reads, known, [each for each in plan.definition.local if each.after.needs <= needed])


def every_statistic(plan: Plan) -> Wave:
    """All that a fit can run, if no guard stops it."""
    statistics = []
    for number, asked in enumerate(_passes(plan.definition.asked)):
        waves, _ = _waves(plan, asked, number == 0, lambda each, fold: list(each.options))
        statistics += [statistic for wave in waves for statistic in wave if statistic.asked]
    return statistics


def why_withheld(plan: Plan, name: str, centers: Sequence[Mapping[str, Summaries]]) -> FailedRule | None:
    """From every center's summaries of the first stage. None if the column passes, at least before it is clamped."""
    screen = _screen(plan, PASSES, [name], FEATURE_GUARDS)
    return screen.failed_rule(ColumnFold(plan.index_of[name]), [summaries[PASSES] for summaries in centers])


def _check_center_folds(plan: Plan) -> None:
    """The fit without a center differs from the whole fit by that center alone, which no crowd can hide."""
    split, terms = plan.recipe.split, plan.terms
    if not (split and split.is_by_center and terms.least_count):
        return
    if terms.exact:
        raise PolicyError(
            'With `exact`, folds = "centers" would publish each center\'s own sums, which `least_count` forbids. '
            "Leave out `exact`."
        )
    if split.fold_count < terms.threshold + 2:
        raise PolicyError(
            'With so few centers, folds = "centers" would fit one center by itself, which `least_count` forbids. It '
            "takes three centers, or two more than `threshold`. Add centers, or give a number of folds."
        )


def _passes(asked: Sequence[Asked]) -> list[list[Asked]]:
    by_slot: dict[Slot, list[Asked]] = defaultdict(list)
    for each in asked:
        by_slot[each.slot].append(each)

    @cache
    def pass_of(slot: Slot) -> int:
        for_values = {need for each in by_slot[slot] for need in needs_of([each.of, *each.selections])}
        for_search = {need for each in by_slot[slot] for need in each.builds_on}
        return max([0, *(1 + pass_of(need) for need in for_values), *map(pass_of, for_search)])

    passes: list[list[Asked]] = [[] for _ in range(1 + max(map(pass_of, by_slot), default=0))]
    for each in asked:
        passes[pass_of(each.slot)].append(each)
    return passes


def _waves(
    plan: Plan, asked: Sequence[Asked], is_first: bool, columns_of: Callable[[Asked, int | None], Sequence[str]]
) -> tuple[list[Wave], dict[str, dict[int, Columns]]]:
    """One pass's waves, the guards first, and the expression that each statistic reads of each column."""
    by_name: dict[str, list[Asked]] = defaultdict(list)
    for each in asked:
        by_name[each.statistic.name].append(each)

    @cache
    def wave_of(name: str) -> int:
        earlier = {need.statistic for each in by_name[name] for need in each.builds_on}.intersection(by_name)
        return 0 if name == IS_FILLED else 1 + max(map(wave_of, earlier), default=0)

    waves: list[list[Statistic[Any, Any, Any]]] = [[] for _ in range(1 + max(map(wave_of, by_name), default=0))]
    reads: dict[str, dict[int, Columns]] = {}
    for name, own in by_name.items():
        series: dict[ColumnFold, Any] = {}
        for fold in plan.folds if own[0].in_every_fold else [None]:
            options = {plan.index_of[column]: each.options[column] for each in own for column in columns_of(each, fold)}
            series |= {ColumnFold(index, fold): options[index] for index in sorted(options)}
        waves[wave_of(name)].append(replace(own[0].statistic, asked=series))
        reads[name] = {plan.index_of[column]: each.of for each in own for column in each.options}

    if is_first:
        for guard in _first_guards(plan):
            waves[0].append(guard)
            reads[guard.name] = dict.fromkeys(range(len(plan.names)), plan.definition.observed)
    if plan.terms.least_count and (clamped := _newly_clamped(plan, asked, columns_of)):
        waves[0].append(_screen(plan, PASSES_WHEN_CLAMPED, list(clamped), FEATURE_GUARDS))
        reads[PASSES_WHEN_CLAMPED] = {plan.index_of[column]: clamp for column, clamp in clamped.items()}
    return list(waves), reads


def _left(by_fold: Mapping[int | None, Known], asked: Asked, fold: int | None) -> list[str]:
    known = by_fold[fold]
    remaining, selections = set(known.names(asked.of)), [known.value(each) for each in asked.selections]
    return [name for name in asked.options if name in remaining and all(kept.get(name) for kept in selections)]


def _first_guards(plan: Plan) -> Wave:
    """With them goes what needs no guard: where an optional column stands, and whether the split is filled."""
    split = plan.recipe.split
    optional = [ColumnFold(index) for index, settings in enumerate(plan.column_settings.values()) if settings.optional]
    return [
        Place("place", dict.fromkeys(optional, len(plan.names) - len(optional)), plan.terms),
        _screen(plan, PASSES, plan.guarded_by(FEATURE_GUARDS), FEATURE_GUARDS),
        FilledSplit(
            "filled_split", {ColumnFold(0): Parts(bool(split.test), split.fold_count or 1)} if split else {}, plan.terms
        ),
        _screen(plan, MAY_BE_DESCRIBED, plan.guarded_by(DESCRIPTION_GUARDS), DESCRIPTION_GUARDS),
    ]


def _newly_clamped(
    plan: Plan, asked: Sequence[Asked], columns_of: Callable[[Asked, int | None], Sequence[str]]
) -> dict[str, Columns]:
    """Clamping can leave too few different values, so a column is screened again before it is read through a clamp."""
    clamped: dict[str, Columns] = {}
    for each in asked:
        if clamp := next((earlier for earlier in each.of.history() if isinstance(earlier, Clamp)), None):
            clamped |= {column: clamp for fold in plan.folds for column in columns_of(each, fold)}
    return {name: clamped[name] for name in plan.names if name in clamped}


def _screen(plan: Plan, name: str, columns: Sequence[str], guards: tuple[str, ...]) -> Screen:
    """Under a guard, a column's fits stand or fall together: from the others, one that fell could be worked out."""
    folds = plan.folds if guards == FEATURE_GUARDS else [None]
    is_by_center = plan.recipe.split is not None and plan.recipe.split.is_by_center
    demands = {}
    for column in columns:
        shares = [share for wanted in plan.options(column, guards, Wanted) for share in wanted.shares]
        least = max((least_values(share, plan.terms.least_tail) for share in shares), default=1)
        every_fit = tuple(ColumnFold(plan.index_of[column], fold) for fold in folds)
        is_number, is_together = plan.column_settings[column].is_number, plan.is_guarded(column)
        for series in every_fit:
            demand = Demand.of(every_fit if is_together else (series,), least, is_number, plan.terms)
            if demand.parts and is_by_center:  # a center knows which rows each fit has, so each needs the whole crowd
                demand = demand._replace(parts=tuple((fit, plan.terms.least_count) for fit in every_fit))
            demands[series] = demand
    return Screen(name, demands, plan.terms, guards if name == PASSES_WHEN_CLAMPED else ())
