"""The stage that finds the labels of the categories that list no `levels`, and of a first table's groups."""

from collections.abc import Collection
from typing import Any

import numpy as np

from securefedyj_core.levels import canonical
from securefedyj_core.recipe.observing import Inputs, RawRows, found_labels
from securefedyj_core.recipe.pass_plan import PassPlan, PlacedRows
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.recipe.roles import patient_column
from securefedyj_core.recipe.splitting import TEST
from securefedyj_core.statistics.labels import LABELS, Labels
from securefedyj_core.statistics.statistic import ColumnFold, Need
from securefedyj_core.summaries.labels import LabelledRows


def label_search(plan: Plan) -> Labels:
    """The column of the groups need not be in the plan, so the series are numbered by themselves."""
    return Labels(LABELS, {ColumnFold(index): name for index, name in enumerate(plan.unlisted_columns)}, plan.terms)


class RowsWithCells(PlacedRows):
    raw: RawRows


class LabelPass(PassPlan):
    """It reads all that the fit will, since a center's guards take their fingerprint of the first pass."""

    def __init__(self, plan: Plan, columns: Collection[str]) -> None:
        super().__init__(plan, {})
        search = label_search(plan)
        self._unlisted, self._tallies, self.collected = plan.unlisted_columns, search.tallies, list(search.needs())
        keys, named = plan.recipe.first_table, patient_column(columns)
        # A category's labels decide its features, so the test rows have no say in them.
        features = [name for name, settings in plan.column_settings.items() if settings.finds_levels]
        self._of_all_rows = set(self._unlisted).difference(features) if keys and keys.rows == "all" else ()
        self._patient = plan.recipe.split_columns or ((named,) if named else ())
        self.inputs = self.inputs.joined(Inputs(texts=(*self._unlisted, *self._patient)))

    def place(self, raw: RawRows) -> PlacedRows:
        rows = RowsWithCells(*super().place(raw))
        rows.raw = raw
        return rows

    def summarise(self, rows: PlacedRows) -> list[Any]:
        """Rows that name no patient count as one patient."""
        raw = rows.raw if isinstance(rows, RowsWithCells) else RawRows((), np.empty((0, 0)), {})
        is_test = np.zeros(raw.count, bool) if rows.places is None else rows.places == TEST
        ids = [([*map(canonical, own.distinct), ""], own.indices) for own in map(raw.labels_of, self._patient)]
        summaries: list[Any] = []
        for name, settings in self._unlisted.items():
            cells = raw.labels_of(name)
            indices = cells.indices if name in self._of_all_rows else np.where(is_test, -1, cells.indices)
            summaries += self._tallies.summarise([LabelledRows(found_labels(cells, settings), indices, ids)])
        return summaries

    def by_statistic(self, summaries: Any) -> dict[str, dict[Need, Any]]:
        return {LABELS: dict(zip(self.collected, summaries, strict=True))}
