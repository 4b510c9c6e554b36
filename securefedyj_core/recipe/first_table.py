"""The stage that finds a first table by groups: the usual statistics of each column, in all rows and in each group.

A group is a set of rows as a fold is, and has the same guard. Differences between exact results would show what that
guard withholds: a small group, the rows in no group, or the test rows. So there a column's groups stand or fall
together, and with those. Rounded results show no such thing.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from securefedyj_core.arrays import Bools
from securefedyj_core.bounds import MAX_COLUMNS
from securefedyj_core.errors import InputError
from securefedyj_core.recipe.observing import Observer, RawRows
from securefedyj_core.recipe.pass_plan import PassPlan, PlacedRows
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.recipe.splitting import TEST
from securefedyj_core.statistics.first_table import Cell, FirstTable, GroupSize, HidesTheRest, Rest
from securefedyj_core.statistics.fit import Wave
from securefedyj_core.statistics.percentages import PER_MILLE, LevelPercents, MissingPercent, Percents
from securefedyj_core.statistics.power import Power
from securefedyj_core.statistics.quantiles import Quantiles, RoundedQuantiles, Wanted, least_values
from securefedyj_core.statistics.screen import Demand, Screen
from securefedyj_core.statistics.sizes import CountLog4, SpreadLog2
from securefedyj_core.statistics.standard import Standard
from securefedyj_core.statistics.statistic import (
    COUNT_LOG4,
    POWER,
    SPREAD_LOG2,
    STANDARD,
    ColumnFold,
    Findings,
    Need,
)
from securefedyj_core.steps.ask import PASSES, QUARTILES
from securefedyj_core.steps.settings import OTHER
from securefedyj_core.summaries.power.transform import Transformation
from securefedyj_core.summaries.ranks import DecimalGrid

MOST_GROUPS = 20
HIDES_THE_REST = "hides_the_rest"
GUARDS = (PASSES, HIDES_THE_REST)
# A series of the table has a negative column, apart from those of the features. Its `fold` is its group, or one of:
ALL_ROWS, NO_GROUP, TEST_ROWS = None, -1, -2
ROWS = -1  # the column that every row has. Those of the plan follow, from -2 down


class TablePlan:
    def __init__(self, plan: Plan) -> None:
        assert plan.recipe.first_table
        self.plan, self._terms, self.has_all_rows = plan, plan.terms, plan.recipe.first_table.rows == "all"
        by, grouping = next(iter(plan.grouping.items()), (None, None))
        self.groups = grouping.level_names if grouping else []
        if grouping and grouping.finds_levels and self.groups[-1] == OTHER:  # those rows are in no group
            self.groups.pop()
        self._parts = [ALL_ROWS, *range(len(self.groups))]
        self.names = {
            ROWS - 1 - index: name
            for index, (name, settings) in enumerate(plan.column_settings.items())
            if settings.is_feature and name != by
        }

    def check(self) -> None:
        """Once the labels are found, and before anything else is opened."""
        for name in self.plan.grouping if not self.groups else ():
            raise InputError(
                f'column "{name}" has no value that enough patients share for a group. '
                "Let `by` of `describe` name a column with a few levels, such as the outcome."
            )
        if len(self.groups) > MOST_GROUPS or len(self.names) * len(self._parts) > MAX_COLUMNS:
            raise InputError(
                f"`describe` takes at most {MOST_GROUPS} groups, and {MAX_COLUMNS:,} columns in all groups together. "
                "Let `by` name a column with a few levels, such as the outcome."
            )

    def waves(self) -> list[Wave]:
        terms, largest = self._terms, self._terms.bounds.max_abs
        quartiles: dict[ColumnFold, Wanted] = {}
        levels: dict[ColumnFold, Percents] = {}
        whole = PER_MILLE if terms.exact else 100
        for column, name in self.names.items():
            settings = self.plan.column_settings[name]
            if settings.is_number:
                low, high = (min(max(end, -largest), largest) for end in settings.valid or (-largest, largest))
                quartiles |= self._each(column, Wanted(QUARTILES, DecimalGrid(settings.digits), low, high))
            else:
                levels |= self._each(column, Percents(len(settings.level_names), whole=whole))
        columns, sizes = quartiles | levels, self._each(ROWS, None)
        numbers: dict[ColumnFold, Transformation] = dict.fromkeys(quartiles, "none")
        every = [*sizes, *columns]
        rests = {
            series: Rest(series._replace(fold=NO_GROUP), series in numbers)
            for series in every
            if series.fold is not ALL_ROWS and terms.exact and terms.least_count
        }
        missing = dict.fromkeys(columns, Percents(whole=whole))
        waves: list[Wave] = [
            [
                Screen(PASSES, {series: self._demand(series, series in numbers) for series in every}, terms),
                HidesTheRest(HIDES_THE_REST, rests, terms),
            ],
            [
                GroupSize("rows", sizes, terms, GUARDS),
                CountLog4(COUNT_LOG4, {} if terms.exact else dict.fromkeys(columns), terms, GUARDS),
                SpreadLog2(SPREAD_LOG2, {} if terms.exact else numbers, terms, GUARDS),
            ],
            [Power(POWER, numbers, terms, GUARDS)],
            [
                Standard(STANDARD, numbers, terms, GUARDS),
                (Quantiles if terms.exact else RoundedQuantiles)("quartiles", quartiles, terms, GUARDS),
                LevelPercents("level_percents", levels, terms, GUARDS, counted_by=COUNT_LOG4),
                MissingPercent("missing_percent", missing, terms, GUARDS, counted_by=COUNT_LOG4),
            ],
        ]
        return waves

    def published(self, findings: Findings) -> FirstTable:
        def cells(column: int) -> tuple[Cell, ...]:
            return tuple(Cell.of(findings[series]) for series in self._each(column, None))

        columns = {name: cells(column) for column, name in self.names.items()}
        return FirstTable(groups=tuple(self.groups), sizes=cells(ROWS), columns=columns)

    def findings(self, table: FirstTable) -> Findings:
        """The inverse of `published`, for a replay."""
        rows = {ROWS: table.sizes} | {column: table.columns[name] for column, name in self.names.items()}
        return {
            ColumnFold(column, part): cell.found()
            for column, cells in rows.items()
            for part, cell in zip(self._parts, cells, strict=True)
        }

    def _each(self, column: int, option: Any) -> dict[ColumnFold, Any]:
        return {ColumnFold(column, part): option for part in self._parts}

    def _demand(self, series: ColumnFold, is_number: bool) -> Demand:
        terms, split = self._terms, self.plan.recipe.split
        least = max(least_values(share, terms.least_tail) for share in QUARTILES) if is_number else 1
        parts = [series.fold]
        if terms.exact and series.fold is not ALL_ROWS:
            parts = self._parts[1:]
        if terms.exact and self.has_all_rows and split and split.test:
            parts = [*parts, TEST_ROWS]
        crowds = tuple((series._replace(fold=part), terms.least_count) for part in parts if terms.least_count)
        return Demand((series,), crowds, least, is_number)


class TablePass(PassPlan):
    def __init__(self, table: TablePlan, waves: Sequence[Wave]) -> None:
        super().__init__(table.plan, {})
        self._grouper, self._group_count = Observer(table.plan.grouping), len(table.groups)
        self.inputs, self._has_all_rows = self.inputs.joined(self._grouper.inputs), table.has_all_rows
        self._width = len(table.plan.names)
        self._wanted = {statistic.name: list(statistic.needs()) for wave in waves for statistic in wave}
        self._alike: dict[tuple[int | None, Any], list[Need]] = defaultdict(list)
        for need in dict.fromkeys(need for own in self._wanted.values() for need in own):
            self._alike[need.series.fold, need.summariser].append(need)
        self.collected = [need for own in self._alike.values() for need in own]

    def place(self, raw: RawRows) -> PlacedRows:
        """The values end with each row's group, where the table has groups."""
        rows = super().place(raw)
        return rows._replace(values=np.vstack([rows.values, self._grouper.observe(raw).values]))

    def summarise(self, rows: PlacedRows) -> list[Any]:
        values = np.vstack([np.zeros(rows.values.shape[1]), rows.values[: self._width]])
        is_in = dict(self._parts_of(rows))
        summaries: list[Any] = []
        for (part, summariser), needs in self._alike.items():
            own = values[[ROWS - need.series.column for need in needs]]
            summaries += summariser.summarise(own.compress(is_in[part], axis=1))
        return summaries

    def by_statistic(self, summaries: Sequence[Any]) -> dict[str, dict[Need, Any]]:
        summary_of: Mapping[Need, Any] = dict(zip(self.collected, summaries, strict=True))
        return {name: {need: summary_of[need] for need in own} for name, own in self._wanted.items()}

    def _parts_of(self, rows: PlacedRows) -> Iterator[tuple[int | None, Bools]]:
        is_test = np.zeros(rows.values.shape[1], bool) if rows.places is None else rows.places == TEST
        is_described, groups = ~is_test | self._has_all_rows, rows.values[-1]
        yield ALL_ROWS, is_described
        yield TEST_ROWS, is_test
        yield NO_GROUP, is_described & ~(groups < self._group_count)
        yield from ((group, is_described & (groups == group)) for group in range(self._group_count))
