"""What a center refuses, whatever a job says. docs/security.md gives the reason for each rule."""

import difflib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from securefedyj.infra.storage.files import load_toml
from securefedyj_core.bounds import DEFAULT_MAX_ABS
from securefedyj_core.errors import InputError
from securefedyj_core.protocol.declaration import Count
from securefedyj_core.records import Record
from securefedyj_core.upgrade import RETIRED_RULES

MAX_CHANGED_ROWS = 10_000  # what the refit guard's sketch can count
ONE_PERSON = {"approval": "none", "tell_warnings": True}  # who holds all the tables, and asked for the fit

# The rules that a center should have, each with what can happen without it.
RISK_WHEN_OFF = {
    "least_rows": "a tiny dataset can be fitted",
    "least_count": "a center can solve for the few values that the others have in a column",
    "least_changed_rows": "two fits a few patients apart can show those patients",
    "most_fits": "another center can edit its table and ask again without end",
    "least_max_abs": "refused jobs can show the size of this center's values",
    "least_tail": "a quantile can be the smallest or largest value",
    "most_epsilon": "private fits, which the rules on rows do not stop, can add up to no privacy at all",
    "most_delta": "the chance that the guarantee of private fits fails has no bound",
}


class Policy(Record):
    """The `[policy]` table of center.toml. A key that it lacks has its default, and 0 switches a rule off."""

    least_rows: Count = 10
    least_centers: Count = 2
    least_count: Count = 10
    least_changed_rows: int = Field(default=10, ge=0, le=MAX_CHANGED_ROWS)
    least_max_abs: float = Field(default=DEFAULT_MAX_ABS, ge=0)
    least_tail: Count = 5
    most_fits: Count = 12

    approval: Literal["recipes", "all", "none"] = "recipes"
    tell_warnings: bool = False
    apply_certified: bool = False

    # Differential privacy: the totals for one population.
    most_epsilon: float = Field(default=4.0, ge=0)
    most_delta: float = Field(default=1e-5, ge=0, lt=1)
    require_privacy: bool = False

    @classmethod
    def off(cls) -> Self:
        """No rule and no approval, and warnings are told."""
        return cls.model_validate(dict.fromkeys(RISK_WHEN_OFF, 0) | ONE_PERSON)

    @property
    def has_memory(self) -> bool:
        """Whether any rule relies on what the `state` folder remembers of earlier fits."""
        return any([self.least_changed_rows, self.most_fits, self.most_epsilon, self.most_delta])

    def rules_off(self) -> list[str]:
        """One sentence for each rule that a center should have and this one lacks."""
        defaults = Policy()
        sentences = [
            f"`{rule}` is off, so {risk}. Write `{rule} = {getattr(defaults, rule):g}` under [policy]."
            for rule, risk in RISK_WHEN_OFF.items()
            if not getattr(self, rule)
        ]
        if self.approval == "none":
            sentences.append(
                "`approval` is off, so any recipe runs, and exact results are published, unseen. "
                'Write `approval = "recipes"` under [policy].'
            )
        return sentences

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        table = {key: value for key, value in table.items() if key not in RETIRED_RULES}
        for key in table:
            if key not in cls.model_fields:
                nearest = difflib.get_close_matches(str(key), cls.model_fields, n=1, cutoff=0)
                raise ValueError(f"`policy.{key}` is not a rule. The nearest is `{nearest[0]}`")
        return table


PolicySource = Policy | Mapping[str, Any] | str | os.PathLike[str] | None


def rehearsal_policy(source: PolicySource, is_exact: bool = False) -> Policy:
    """The policy of `simulate` and `run`, whose tables are all the caller's.

    With no source it is that of a real center, with approvals taken as given, and for an exact fit it is none.
    A file needs nothing but the `[policy]` table.
    """
    if source is None:
        return Policy.off() if is_exact else Policy.model_validate(ONE_PERSON)
    if isinstance(source, Policy):
        return source
    if isinstance(source, Mapping):
        return Policy.parse(dict(source), "The policy")
    if isinstance(source, str | os.PathLike):
        return _policy_in(Path(source))
    raise InputError("`policy` must be a dictionary of [policy] keys, or the path of a center.toml.")


def _policy_in(path: Path) -> Policy:
    if path.is_file() and b"\nname = $name" in path.read_bytes():
        raise InputError(
            f"{path} is the template, whose blanks are not filled in. "
            "`securefedyj center init NAME` writes a center.toml from it."
        )
    document = load_toml(path, "Name a center.toml, as `center init` writes it, or a file with a [policy] table.")
    for key in document:
        if key in Policy.model_fields:
            raise InputError(f"{path} has `{key}` outside its [policy] table. Put the line [policy] above it.")
    is_a_centers_file = "name" in document and "mailbox" in document
    table = document.get("policy", {} if is_a_centers_file else None)
    if not isinstance(table, dict):
        raise InputError(f"{path} has no [policy] table. Name a center.toml, or a file with that table.")
    return Policy.parse(table, f"The [policy] of {path}")
