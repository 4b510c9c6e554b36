"""Runs a recipe's steps on no data. That gives each feature as an expression, and every statistic to find."""

from collections import defaultdict
from collections.abc import Mapping

from securefedyj_core.expressions.columns import Columns, Known, Value
from securefedyj_core.expressions.operations import Observed, Only, SideBySide
from securefedyj_core.statistics.statistic import Terms
from securefedyj_core.steps import STEPS
from securefedyj_core.steps.ask import Ask, Asked, Feature, Notes
from securefedyj_core.steps.describe import describe
from securefedyj_core.steps.settings import FEATURE_KINDS, ColumnSettings
from securefedyj_core.steps.step import Step


class Definition:
    """Columns that have gone through the same steps stay in one expression, and are computed as one array."""

    def __init__(self, column_settings: Mapping[str, ColumnSettings], terms: Terms, describes: bool = False) -> None:
        self.observed = Observed(tuple(column_settings))
        self._settings, self._notes = column_settings, Notes(self.observed, terms, column_settings)
        self.gaps, self.asked, self.joint_features = self._notes.gaps, self._notes.asked, self._notes.joint
        self.local, self.refusals = self._notes.local, self._notes.refusals
        self.ends: dict[str, Columns] = dict.fromkeys(column_settings, self.observed)  # each column after its last step
        self._selections: dict[str, list[Value]] = defaultdict(list)

        alike: dict[int, list[str]] = defaultdict(list)  # the columns that the recipe does not name share one object
        for name, settings in column_settings.items():
            alike[id(settings)].append(name)
        self._alike = list(alike.values())
        for step_class in STEPS:
            for step, names in self._blocks(step_class):
                self._run(step, names)
        for kind in FEATURE_KINDS if describes else ():
            if described := {name: it for name, it in column_settings.items() if it.kind == kind and it.is_feature}:
                describe(Ask(self._notes, "describe", described))

    def features(self, column: str) -> list[Feature]:
        """Those that take the column's place. One that passes through, or is dropped, can have an indicator."""
        own = [Feature(column, self.ends[column], column)] if self._settings[column].is_feature else []
        return [*self._notes.replaced.get(column, own), *self._notes.added.get(column, ())]

    def outputs(self, column: str) -> list[str]:
        """The names of its features, and its own if it passes through."""
        return [column] * self._settings[column].passes_through + [feature.name for feature in self.features(column)]

    def asked_of(self, column: str) -> dict[str, Asked]:
        """By the statistic's name."""
        return {name: by_column[column] for name, by_column in self._notes.index.items() if column in by_column}

    def is_selected(self, known: Known, column: str) -> bool:
        """False if a step has dropped the column."""
        return all(known.value(is_kept).get(column) is not False for is_kept in self._selections.get(column, ()))

    def words(self, known: Known, column: str) -> list[str]:
        """What the steps did to the column."""
        told = (known.value(words).get(column) for words in self._notes.words)
        return [words for words in told if words]

    def _blocks(self, kind: type[Step]) -> list[tuple[Step, list[str]]]:
        blocks: dict[tuple[Step, object], list[str]] = defaultdict(list)
        for alike in self._alike:
            settings = self._settings[alike[0]]
            for step in settings.steps:
                if isinstance(step, kind):
                    for end, names in self._by_end(alike).items():
                        blocks[step, (settings.kind, settings.group if step.IS_JOINT else end)] += names
        return [(step, names) for (step, _), names in blocks.items()]

    def _by_end(self, names: list[str]) -> dict[Columns, list[str]]:
        parts: dict[Columns, list[str]] = defaultdict(list)
        for name in names:
            parts[self.ends[name]].append(name)
        return parts

    def _run(self, step: Step, names: list[str]) -> None:
        if step.IS_JOINT:
            chosen = set(names)
            names = [name for name in self._settings if name in chosen]
        parts = self._by_end(names)
        x: Columns = self.ends[names[0]]
        if len(parts) > 1:
            x = SideBySide(tuple((part, tuple(own)) for part, own in parts.items()), tuple(names))

        key, *_ = type(step).model_fields
        selections = tuple(self._selections[names[0]])  # they work on whole groups, so these columns have the same
        ask = Ask(self._notes, key, {name: self._settings[name] for name in names}, selections)
        result, names = step.define(x, ask), list(ask.columns)
        self.ends.update(dict.fromkeys(names, result))
        for each in result.history():
            if each in self._notes.made_by or each is self.observed:
                continue
            if isinstance(each, Only) or each is result.origin:
                self._notes.made_by[each] = key
            if isinstance(each, Only):
                self._notes.selected_by[each.is_kept] = key
                for name in names:
                    self._selections[name].append(each.is_kept)
