"""All stages of a fit: the labels that the recipe does not list, the features, and a first table by groups."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from securefedyj_core.errors import listed
from securefedyj_core.recipe.finding_labels import LabelPass, label_search
from securefedyj_core.recipe.first_table import TablePass, TablePlan
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.pass_plan import PassPlan
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.recipe.planner import stages
from securefedyj_core.statistics.fit import Stage
from securefedyj_core.statistics.labels import LABELS, FoundLabels
from securefedyj_core.statistics.statistic import Findings


@dataclass(frozen=True, eq=False, kw_only=True)
class StageWithItsOwnPass(Stage):
    reading: Callable[[Collection[str]], PassPlan]  # given the columns that the center has
    names: Mapping[int, str]  # of its series' columns
    checked_with: Stage | None = None  # what that one would refuse is refused before this one


class Course:
    """`plan` gets the labels once they are found."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def stages(self, findings: Findings) -> Iterator[Stage]:
        first = self.plan
        if (search := label_search(first)).asked:
            yield StageWithItsOwnPass(
                [[search]],
                reading=lambda columns: LabelPass(first, columns),
                names={series.column: name for series, name in search.asked.items()},
                checked_with=next(stages(first, {})),
            )
            labels = {name: findings.pop(series)[LABELS] for series, name in search.asked.items()}
            self.plan = replace(first, labels=labels)
        table = self.plan.recipe.first_table and TablePlan(self.plan)
        if table:
            table.check()
        yield from stages(self.plan, findings)
        if table:
            waves = table.waves()
            yield StageWithItsOwnPass(waves, reading=lambda columns: TablePass(table, waves), names=table.names)

    def fitted(self, findings: Findings) -> FittedRecipe:
        table = TablePlan(self.plan).published(findings) if self.plan.recipe.first_table else None
        return replace(FittedRecipe.of(self.plan, findings), labels=self.plan.labels, first_table=table)

    def findings(self, fitted: FittedRecipe) -> Findings:
        """The inverse of `fitted`, for a replay."""
        findings = fitted.findings(self.plan)
        for series, name in label_search(self.plan).asked.items():
            findings.setdefault(series, {})[LABELS] = fitted.labels[name]
        if fitted.first_table:
            findings |= TablePlan(replace(self.plan, labels=fitted.labels)).findings(fitted.first_table)
        return findings


def what_else_is_published(plan: Plan, routine: Collection[str]) -> list[str]:
    """Beside the features' statistics, for whoever approves the terms. `routine` has been said of each column."""
    search = label_search(plan)
    lines = []
    if names := list(search.asked.values()):
        lines.append(f"Beside that, of the {listed('column', names, len(names))}: {search.discloses('').words}.")
    if keys := plan.recipe.first_table:
        some_group = dict.fromkeys(plan.grouping, FoundLabels(labels=("any",)))
        table = TablePlan(replace(plan, terms=replace(plan.terms, least_count=1), labels=some_group))  # every guard
        statistics = [statistic for wave in table.waves() for statistic in wave]
        words = {it.discloses(option).words: None for it in statistics for option in it.asked.values()}
        told = ["the same for the guards and the rounding"] * any(each in routine for each in words)
        told += [each for each in words if each not in routine]
        rows = "all rows, the test rows too" if table.has_all_rows else "the training rows"
        groups = f', and again for each level of "{keys.by}"' if keys.by else ""
        lines.append(f"Beside that, for a first table of {rows}{groups}, of each feature's column: {'; '.join(told)}.")
    return lines
