"""What a party tells the others before a fit: its rules, and its columns' names and kinds. Nothing of its rows."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Protocol

from pydantic import Field

from securefedyj_core.bounds import MAX_ROWS
from securefedyj_core.protocol.columns import Kind
from securefedyj_core.recipe.pass_plan import PassPlan
from securefedyj_core.records import Record

Count = Annotated[int, Field(ge=0, le=MAX_ROWS)]


class Rules(Record):
    """The part of a center's policy that a fit itself enforces. 0 switches a rule off."""

    least_rows: Count = 0
    least_centers: Count = 0
    least_count: Count = 0
    least_tail: Count = 0
    is_approved: bool = True


class DeclaredColumns(Record):
    """A center's table, under its own names."""

    kinds: dict[str, Kind]
    reasons: dict[str, str] = Field(default={})  # why a column is not numeric, and the fix. They quote no cell
    missing: tuple[str, ...] = ()  # its markers for all columns
    column_missing: dict[str, tuple[str, ...]] = Field(default={})
    clip: float | None = Field(default=None, gt=0)

    def without(self, names: Sequence[str]) -> "DeclaredColumns":
        hidden = set(names)
        by_column = {key: getattr(self, key) for key in ("kinds", "reasons", "column_missing")}
        shown = {key: {name: it for name, it in own.items() if name not in hidden} for key, own in by_column.items()}
        return self.model_copy(update=shown)


class Declaration(Record):
    rules: Rules = Rules()
    offer: DeclaredColumns | None = None  # None at a helper
    counters: dict[str, Count] = Field(default={})  # what it remembers of the other members' counts of fits


class Collected(NamedTuple):
    summaries: Sequence[Any]  # one for each of the reading's needs
    training_rows: int


class CenterRows(Protocol):
    """A center's data, as a fit sees them."""

    @property
    def offer(self) -> DeclaredColumns: ...

    def without_values(self, columns: Sequence[str]) -> Sequence[str]: ...

    def collect(self, reading: PassPlan, own_names: Mapping[str, str]) -> Collected:
        """One pass. `own_names` has the table's name for each of the reading's inputs that it holds."""
