"""What a center or a helper holds for a fit: its own columns in the plan, and their summaries. It stays there."""

from typing import Any

from securefedyj_core.errors import InputError, PolicyError
from securefedyj_core.names import match
from securefedyj_core.protocol.agreement import Agreement
from securefedyj_core.protocol.columns import check_own, text_fault
from securefedyj_core.protocol.declaration import CenterRows, Rules
from securefedyj_core.recipe.adapting import OwnPart
from securefedyj_core.recipe.course import StageWithItsOwnPass
from securefedyj_core.recipe.pass_plan import PassPlan
from securefedyj_core.statistics.counts import OwnPlace, OwnPlaces
from securefedyj_core.statistics.fit import Stage
from securefedyj_core.statistics.statistic import ColumnFold, Need


class LocalSummaries:
    def __init__(self, name: str, agreement: Agreement, rows: CenterRows | None, rules: Rules) -> None:
        """A helper has no rows. A center checks here what it alone can know of its columns."""
        self._plan, self._rows, self._rules = agreement.plan, rows, rules
        self._name, self._own = name, OwnPart(self._plan)
        self.own_names: dict[str, str] = {}
        self.summaries: dict[str, dict[Need, Any]] = {}  # by statistic
        if rows is not None:
            self.own_names = match(agreement.selection.known, rows.offer.kinds)
            self.own_names |= match(self._plan.recipe.patient_columns, rows.offer.kinds)
            self._check_optional(name, rows)
        if rows is not None and self._plan.recipe.privacy is None:  # one value would decide this
            self._check_contested(name, rows, agreement.selection.contested)

    def read(self, stage: Stage) -> None:
        """One pass over the rows. Refuses what the stage's statistics cannot take."""
        self.summaries = {}  # the last stage's are spent
        if isinstance(stage, StageWithItsOwnPass):
            self._take_own_pass(stage)
            return
        if rows := self._rows:
            self._own.find(stage.local, stage.known, lambda reading: rows.collect(reading, self.own_names).summaries)
        reading = PassPlan(self._plan, stage.needs, self._own.added_to(stage.known), self._name)
        if self._rows is None:
            self.summaries = reading.by_statistic(reading.of_no_rows())
            return
        collected = self._rows.collect(reading, self.own_names)
        if collected.training_rows < self._rules.least_rows:
            raise PolicyError(
                f"its table has fewer rows to fit than its `least_rows` ({self._rules.least_rows}). "
                "Add data, or ask it to lower that."
            )
        self.summaries = reading.by_statistic(collected.summaries)
        for (summariser, series), summary in zip(reading.collected, collected.summaries, strict=True):
            summariser.check(self._plan.names[series.column], summary, self._plan.terms.bounds)
        self._add_places(self._rows)

    def count(self, reading: PassPlan) -> None:
        """One pass of a private fit, which refuses nothing."""
        counts = reading.of_no_rows() if self._rows is None else self._rows.collect(reading, self.own_names).summaries
        self.summaries = reading.by_statistic(counts)

    def _take_own_pass(self, stage: StageWithItsOwnPass) -> None:
        self.own_names |= match(self._plan.grouping, self._rows.offer.kinds if self._rows else ())
        self.count(stage.reading(self.own_names))
        own = self.summaries
        for summaries in own.values():
            for (summariser, series), summary in summaries.items():
                summariser.check(stage.names.get(series.column, ""), summary, self._plan.terms.bounds)
        if stage.checked_with:
            self.read(stage.checked_with)
            self.summaries |= own

    def _check_optional(self, center: str, rows: CenterRows) -> None:
        offer = rows.offer
        for name, settings in self._plan.column_settings.items():
            if settings.optional and (own := self.own_names.get(name)):
                check_own(center, name, offer.kinds[own], offer.reasons.get(own, ""), settings)

    def _check_contested(self, center: str, rows: CenterRows, contested: dict[str, str]) -> None:
        """A date or a note that is empty here looks numeric. Numbers here and text elsewhere are a fault."""
        own_names = {name: self.own_names[name] for name in contested if name in self.own_names}
        numeric = {name: own for name, own in own_names.items() if rows.offer.kinds[own] == "numeric"}
        empty = set(rows.without_values(list(numeric.values())))
        faulty = [name for name, own in numeric.items() if own not in empty]
        if faulty:
            party = contested[faulty[0]]
            faults = [
                text_fault(name, "text", f", but is numeric at {center}") for name in faulty if contested[name] == party
            ]
            raise InputError(" ".join(faults), party=party)

    def _add_places(self, rows: CenterRows) -> None:
        index_of = {
            self.own_names[name]: index for index, name in enumerate(self._plan.names) if name in self.own_names
        }
        places, after = self.summaries.get("place", {}), 0
        for index in (index_of[own] for own in rows.offer.kinds if own in index_of):
            need = Need(OwnPlaces(), ColumnFold(index))
            if need in places:
                places[need] = OwnPlace(after)
            elif not self._plan.column_settings[self._plan.names[index]].optional:
                after = index + 1
