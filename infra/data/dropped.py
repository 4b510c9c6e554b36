"""`top` drops a column after its λ is published, and no pass that writes features reads it again.

A center could steer that λ towards the others' largest value, so they must still see whether their rows contradict it.
"""

from dataclasses import replace

from securefedyj.infra.data.raw import RawReader
from securefedyj.infra.report.comparison import Comparison
from securefedyj.infra.report.mismatches import Mismatch
from securefedyj.infra.report.normalized import is_normalized
from securefedyj.infra.tables import Table
from securefedyj_core.names import match
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.observing import Observer


def steered_and_dropped(table: Table, fitted: FittedRecipe) -> list[Mismatch]:
    """A pass of its own, if there is such a column. A table that is only served need not have any."""
    dropped = {name: it for name, it in fitted.columns.items() if it.status == "dropped" and it.lambda_ is not None}
    if not (found := match(dropped, table.kinds)):
        return []
    groups = {dropped[name].settings.group for name in found if is_normalized(dropped[name])}
    columns = {
        name: replace(it, status="dropped") for name, it in fitted.columns.items() if it.settings.group in groups
    }
    columns |= {name: replace(dropped[name], status="optimum") for name in found}
    observer, comparison = Observer({name: it.settings for name, it in columns.items()}), Comparison(columns)
    for raw in RawReader(table, observer.inputs, match(columns, table.kinds)):
        comparison.add(raw, observer.observe(raw))
    return comparison.steered()
