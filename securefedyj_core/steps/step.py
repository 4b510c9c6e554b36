"""The contract of a step. From one `define` come the fit, `transform`, its inverse, ONNX, SQL and the report.

tests/core/steps/test_every_step.py holds all steps to it, and docs/design.md shows how to add one.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field, StrictFloat

from securefedyj_core.expressions.columns import Columns
from securefedyj_core.records import Record
from securefedyj_core.steps.ask import Ask
from securefedyj_core.steps.settings import ColumnKind, ColumnSettings

LEAST_SHARE = 1e-6  # shares are taken to six decimals

Off = Literal[False]  # switches a default of [numbers] off for one column
Share = Annotated[StrictFloat, Field(ge=0, le=1)]
Tail = Annotated[StrictFloat, Field(ge=LEAST_SHARE, le=1 - LEAST_SHARE)]


class Step(Record):
    """Its fields are its keys in a recipe, with their defaults. Each description completes "It must be ..."."""

    KINDS: ClassVar[tuple[ColumnKind, ...]] = ("number",)  # of the columns that it applies to
    # A joint step is given all columns of a group that share its keys, so it can work along rows and across columns.
    IS_JOINT: ClassVar[bool] = False
    IS_FOR_GROUPS: ClassVar[bool] = False  # its keys are refused in [numbers], and in a column's own table
    OVERRIDES: ClassVar[tuple[tuple[str, object], ...]] = ()  # other steps' keys, and their values where it is on

    @property
    def is_on(self) -> bool:
        """By default, unless its first key is false."""
        (_, first), *_ = self
        return first is not False

    @abstractmethod
    def define(self, x: Columns, ask: Ask) -> Columns:
        """The columns after this step. It runs once, on no data. What it asks for is all that it discloses."""

    def problems(self, column: ColumnSettings) -> Iterator[str]:
        """What cannot be done with these keys, beside the column's other ones."""
        yield from ()

    def joint_problems(self, columns: Mapping[str, ColumnSettings]) -> Iterator[str]:
        """What a joint step cannot do with these columns, once the tables' names are known.

        `define` cannot tell: to check a recipe, or to word its terms, it is run on a few columns alone.
        """
        yield from ()
