"""Fills each gap. It discloses the median, the mean and std, the covariances, or the commonest level."""

import math
from collections.abc import Iterator, Mapping

from pydantic import Field

from securefedyj_core.expressions.columns import Columns, Value, derive
from securefedyj_core.expressions.matrices import Regressed
from securefedyj_core.expressions.operations import Fill, Power
from securefedyj_core.steps.ask import MEDIAN, Ask
from securefedyj_core.steps.clip import Clip
from securefedyj_core.steps.covariances import covariances, scaled_mean, size_problems
from securefedyj_core.steps.settings import FEATURE_KINDS, Cell, ColumnSettings
from securefedyj_core.steps.step import Step
from securefedyj_core.steps.transform import Transform

MOST_LEVELS = 256  # the commonest level is found by comparing every pair
FOR_NUMBERS = '"median", "mean", "regression", a number or "none"'
REGRESSION = 'impute = "regression"'


class Impute(Step):
    KINDS = FEATURE_KINDS

    impute: Cell = Field(
        default="none",
        description=f'{FOR_NUMBERS}; for a flag or category, "most-frequent" or a level',
    )

    @property
    def is_on(self) -> bool:
        return self.impute != "none"

    @property
    def IS_JOINT(self) -> bool:  # type: ignore[override]
        return self.impute == "regression"

    def define(self, x: Columns, ask: Ask) -> Columns:
        if self.IS_JOINT and ask.kind == "number":
            ask.tell("imputed by regression")
            bounds = ask.each(lambda column: column.step(Clip).clip or math.inf)
            found = covariances(x, ask, REGRESSION, takes_gaps=True)
            return Regressed(x, found, bounds, ask.gaps, is_rounded=not ask.terms.exact)
        return Fill(x, self._number(x, ask) if ask.kind == "number" else self._level(x, ask), ask.gaps)

    def problems(self, column: ColumnSettings) -> Iterator[str]:
        if column.has_levels:
            if self.impute == "most-frequent" and len(column.levels) > MOST_LEVELS:
                yield f'impute = "most-frequent" takes at most {MOST_LEVELS} levels. Name a level instead.'
            elif self.impute != "most-frequent" and column.find(self.impute) is None:
                yield '`impute` must be "most-frequent", one of the levels, or "none".'
        elif isinstance(self.impute, bool | str):
            if self.impute not in ("median", "mean", "regression"):
                yield f"`impute` must be {FOR_NUMBERS}."
        else:
            transform = column.step(Transform)
            if column.valid and not column.valid[0] <= self.impute <= column.valid[1]:
                yield "`impute` lies outside `valid`. Choose a number within it."
            if self.impute <= transform.floor:
                yield f'"{transform.transform}" needs values above {transform.floor}, and `impute` is not.'

    def joint_problems(self, columns: Mapping[str, ColumnSettings]) -> Iterator[str]:
        if len(columns) == 1:
            yield f"{REGRESSION} predicts a column from others that have it too. Set it for a group or [numbers]."
        yield from size_problems(columns, REGRESSION)

    def _number(self, x: Columns, ask: Ask) -> Value:
        if self.impute == "median":
            ask.tell("imputed with the median ({:g})", ask.quantile(x.origin, MEDIAN))
            return ask.quantile(x, MEDIAN)
        if self.impute != "mean":
            ask.tell(f"imputed with {self.impute}")
            return x.image(ask.each(lambda column: float(self.impute)))
        # It is the mean before `clip`: the one after would show the sum of the few values that were clipped.
        ask.tell("imputed with the mean")
        scaled = next((each for each in x.history() if isinstance(each, Power)), None)
        if scaled is None:
            return x.image(derive(lambda moments: moments.mean, ask.moments(ask.with_fixed_power(x.origin))))
        return x.image(derive(scaled_mean, ask.moments(scaled), scaled.parameters), start=scaled)

    def _level(self, x: Columns, ask: Ask) -> Value:
        if self.impute == "most-frequent":
            position = ask.commonest(x)
        else:
            position = ask.each(lambda column: column.find(self.impute))
        ask.tell("imputed with {}", derive(list.__getitem__, ask.each(lambda column: column.level_names), position))
        return position
