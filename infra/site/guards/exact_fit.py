"""The guards that look at a center's values, for one exact fit. A private fit runs none: their verdicts would leak."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from securefedyj.infra.data.passes import Harvest
from securefedyj.infra.data.rows import TableRows
from securefedyj.infra.site import keys
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.guards.fit_sketch import NOT_WINSORISED, FitSketch
from securefedyj.infra.site.guards.refit import RefitGuard
from securefedyj.infra.site.guards.results import mark_of
from securefedyj_core.job.participant import Participant


class Assessment(NamedTuple):
    is_willing: bool
    held_back: list[str]
    mark: str  # by which `most_fits` knows a repeat


class ExactFitGuards:
    """ask_for_sketches -> [the pass] -> assess -> [all confirm] -> begin -> [the fit] -> complete"""

    def __init__(self, config: CenterConfig, participant: Participant, rows: TableRows) -> None:
        self._config = config
        self._participant = participant
        self._rows = rows
        self._dataset = str(participant.job.dataset)
        least = config.policy.least_changed_rows
        self._refit = RefitGuard(config.state, self._dataset, least) if least else None

    def ask_for_sketches(self) -> None:
        """Also with the refit guard off: any center's `most_fits` needs this one's mark."""
        self._rows.sketches_values = True
        if self._refit:
            numeric = {name for name, kind in self._rows.table.kinds.items() if kind == "numeric"}
            self._rows.row_sketches = self._refit.column_sets(numeric)

    def assess(self) -> Assessment:
        assert self._rows.first_pass, "the pass comes first"
        reading, harvest = self._rows.first_pass
        names = [self._participant.plan.names[series.column] for series in reading.series]
        sketch = self._sketch(names, harvest)

        is_willing = True
        held_back: list[str] = []
        if self._refit:
            verdict = self._refit.assess(sketch, harvest.row_sketches)
            is_willing = not verdict.declines
            held_back = list(dict.fromkeys(names[series] for series in np.flatnonzero(verdict.held_back)))
        return Assessment(is_willing, held_back, self._mark_of(sketch, harvest, held_back))

    def begin(self) -> None:
        if self._refit:
            self._refit.begin()

    def complete(self) -> None:
        if self._refit:
            findings = {name: column.found for name, column in self._participant.fitted().columns.items()}
            unpublished = [name for name, found in findings.items() if not (found.passes or found.may_be_described)]
            self._refit.complete(unpublished)

    def _sketch(self, names: list[str], harvest: Harvest) -> FitSketch:
        assert harvest.values is not None
        treatments = [self._participant.plan.treatments[name] for name in names]
        return replace(
            FitSketch.of(self._dataset, names, harvest.values),
            is_number=np.array([treatment.is_number for treatment in treatments], bool),
            winsorize=np.array([treatment.winsorize or NOT_WINSORISED for treatment in treatments]).reshape(-1, 2),
        )

    def _mark_of(self, sketch: FitSketch, harvest: Harvest, held_back: list[str]) -> str:
        """Of all that decides the result. The job's id, deadline and `candidates` do not."""
        plan = self._participant.plan
        terms = plan.terms
        rules = [terms.bounds.max_abs, terms.threshold, terms.least_count, terms.exact, terms.least_tail]
        rows = None if plan.is_plain else harvest.training_rows  # a recipe can ask what share of them is missing
        key = keys.load_key(self._config.key)
        return mark_of(key, sorted(plan.names), plan.recipe.as_dict(), rules, sketch.digest, rows, sorted(held_back))
