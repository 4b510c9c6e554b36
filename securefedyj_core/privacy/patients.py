"""Which rows count where the patient is the unit: each patient's first `most_rows`, in the table's order.

That depends on no other patient's rows, so removing one patient changes nothing that is kept of the others.
Removing one row can let the patient's next row count, which `noise.rows_moved` allows for.
"""

from collections import Counter

import numpy as np

from securefedyj_core.arrays import Bools
from securefedyj_core.levels import canonical
from securefedyj_core.recipe.document import PrivacyKeys
from securefedyj_core.recipe.observing import Inputs, Labels, RawRows
from securefedyj_core.recipe.pass_plan import Needs, PassPlan, PlacedRows
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.recipe.splitting import TEST


class PatientPassPlan(PassPlan):
    """For one pass. It remembers every patient, so the rows must all come through this very object, in order."""

    is_sequential = True

    def __init__(self, plan: Plan, needs: Needs, privacy: PrivacyKeys) -> None:
        super().__init__(plan, needs)
        self._by, self._most_rows = privacy.columns, privacy.most_rows or 1
        self._rows_seen: Counter[tuple[str | None, ...]] = Counter()
        self.inputs = self.inputs.joined(Inputs(texts=self._by))

    def place(self, raw: RawRows) -> PlacedRows:
        values, places = super().place(raw)
        is_training = np.ones(raw.count, bool) if places is None else places != TEST
        is_kept = self._within_limit(raw, is_training)
        return PlacedRows(values[:, is_kept], None if places is None else places[is_kept])

    def _within_limit(self, raw: RawRows, is_training: Bools) -> Bools:
        """A row that names no patient could be anyone's, and never counts."""
        is_kept = np.zeros(raw.count, bool)
        patients = zip(*(_ids(raw.labels_of(name)) for name in self._by), strict=True)
        for row, patient in enumerate(patients):
            if is_training[row] and None not in patient:
                self._rows_seen[patient] += 1
                is_kept[row] = self._rows_seen[patient] <= self._most_rows
        return is_kept


def _ids(labels: Labels) -> list[str | None]:
    distinct = [*map(canonical, labels.distinct), None]  # a missing cell has the index -1
    return [distinct[index] for index in labels.indices.tolist()]
