"""Replaces a group by its first principal components. It discloses the covariances, and no row's scores."""

from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import Field, StrictInt

from securefedyj_core.expressions.columns import Columns
from securefedyj_core.expressions.matrices import Projected
from securefedyj_core.statistics.covariance import MOST_COLUMNS
from securefedyj_core.steps.ask import Ask, Feature
from securefedyj_core.steps.covariances import covariances, size_problems
from securefedyj_core.steps.settings import ColumnSettings
from securefedyj_core.steps.step import Off, Step


class Components(Step):
    IS_JOINT = True
    IS_FOR_GROUPS = True

    components: Annotated[StrictInt, Field(ge=1, le=MOST_COLUMNS)] | Off = Field(
        default=False, description=f"the number of principal components, from 1 to {MOST_COLUMNS}"
    )

    def define(self, x: Columns, ask: Ask) -> Columns:
        group = next(iter(ask.columns.values())).group
        names = tuple(f"{group}_pc{number + 1}" for number in range(self.components))
        scores = Projected(x, covariances(x, ask, self._key, least_columns=self.components), names)
        ask.tell(f"goes into the components of {group}")
        ask.replace_all(Feature(name, scores, name) for name in names)
        return x

    def joint_problems(self, columns: Mapping[str, ColumnSettings]) -> Iterator[str]:
        return size_problems(columns, self._key, least_columns=self.components)

    @property
    def _key(self) -> str:
        return f"components = {self.components}"
