"""Counts that a recipe normalises have no unit and no marker, and their raw values are unlike any fit.

So only one check is left for them: a center could steer a λ, which shows in the others' normalised values.
"""

from collections.abc import Mapping

from securefedyj_core.arrays import Floats
from securefedyj_core.expressions.columns import Known, Run
from securefedyj_core.expressions.operations import SideBySide
from securefedyj_core.recipe.definition import Definition
from securefedyj_core.recipe.fitted import FittedColumn
from securefedyj_core.statistics.statistic import Terms
from securefedyj_core.steps.normalize import Normalize
from securefedyj_core.steps.settings import ColumnSettings


def is_normalized(column: FittedColumn) -> bool:
    return column.settings.step(Normalize).is_on


class NormalizedCounts:
    def __init__(self, columns: Mapping[str, FittedColumn]) -> None:
        self.with_lambda = {
            name: it for name, it in columns.items() if it.lambda_ is not None and it.is_fitted and is_normalized(it)
        }
        self._names, self._known = tuple(columns), Known({name: column.found for name, column in columns.items()})
        if self.with_lambda:
            steps = {it.settings.group: it.settings.step(Normalize) for it in self.with_lambda.values()}
            alone = {group: ColumnSettings(group=group, steps=(step,)) for group, step in steps.items()}
            settings = {name: alone[it.settings.group] for name, it in columns.items() if it.settings.group in alone}
            definition = Definition(settings, Terms(exact=True))
            ends = dict.fromkeys(definition.ends.values())
            self._observed = definition.observed
            parts = [(end, tuple(name for name in settings if definition.ends[name] is end)) for end in ends]
            self._normalized = SideBySide(tuple(parts), tuple(settings))

    def values(self, observed: Floats) -> Floats:
        """Of those with a λ, from the values of all the columns."""
        run = Run(self._known)
        run.keep(self._observed, self._names, observed)
        return run.of(self._normalized, tuple(self.with_lambda))
