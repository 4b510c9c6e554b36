"""`approval`: the terms that a person at this center has approved, and those of refused jobs that wait for it.

An approval lets jobs on those terms run from then on. It also covers their next result, which may then be exact, or
have more columns or covariances than the center's rows can hide, and which does not count against `most_fits`.
"""

import hashlib
import json
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self, get_args

from pydantic import AwareDatetime

from securefedyj.infra.gate.policy import Policy
from securefedyj.infra.site.guards.state import APPROVALS_FOLDER, damaged, locked
from securefedyj.infra.storage.files import write_whole
from securefedyj_core.errors import InputError
from securefedyj_core.protocol.identity import Name
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.recipe.request import Request
from securefedyj_core.records import Versioned
from securefedyj_core.steps.covariances import most_pairs

MOST_WAITING = 20  # whoever can start jobs must not be able to fill the disk
ID_DIGITS = 16

# What makes a result show more than usual.
Concern = Literal["exact", "wide", "covariance", "two centers"]
LASTING: Concern = "two centers"  # it is approved once; the others, for each result


def concerns_of_size(plan: Plan, rows: int) -> dict[Concern, bool]:
    """The more numbers a fit publishes for each row, the better they tell whether a known patient took part.

    A column has two that tell, its mean and its std, and a pair of columns has one. So a pair counts as half a column:
    at either limit, the best test has an AUC of about 0.84 if the other centers add no rows.
    """
    columns, pairs = len(plan.counted), most_pairs(plan.definition.asked, plan.column_settings)
    return {"wide": columns > rows, "covariance": pairs > 0 and columns + pairs / 2 > rows}


class DatasetRequest(Request):
    """What a fit asks of one dataset. A job's other settings are bounded by the policy, or change no result."""

    dataset: Name

    @classmethod
    def of(cls, dataset: str, request: Request) -> Self:
        return cls(
            dataset=dataset,
            recipe=request.recipe,
            columns=None if request.columns is None else tuple(sorted(set(request.columns))),
            exclude=tuple(sorted(set(request.exclude))),
            standardize=request.standardize,
            exact=request.is_exact,
        )

    @property
    def canonical(self) -> str:
        """Stored approvals are named by this very form, which had no `exact` at first."""
        return json.dumps(self.model_dump(mode="json", exclude=set() if self.exact else {"exact"}), sort_keys=True)

    @property
    def id(self) -> str:
        return hashlib.sha256(self.canonical.encode()).hexdigest()[:ID_DIGITS]

    @property
    def concerns(self) -> list[Concern]:
        """Those that the terms alone show."""
        return ["exact"] if self.is_exact and self.privacy is None else []

    def needs_approval(self, policy: Policy) -> bool:
        return policy.approval == "all" or (policy.approval == "recipes" and self.recipe is not None)


class StoredRequest(Versioned):
    NEWEST_VERSION = 2

    request: DatasetRequest
    time: AwareDatetime  # of the approval, or of the refusal
    concerns: tuple[Concern, ...] = ()
    partner: str | None = None  # the other of two centers. None stands for any
    has_a_result_left: bool = False

    @classmethod
    def new(cls, request: DatasetRequest, concerns: Collection[Concern] = (), partner: str | None = None) -> Self:
        now, version = datetime.now(UTC), cls.NEWEST_VERSION
        return cls(format_version=version, request=request, time=now, concerns=tuple(concerns), partner=partner)

    @property
    def still_approved(self) -> set[Concern]:
        return {concern for concern in self.concerns if self.has_a_result_left or concern == LASTING}

    def covers(self, concerns: Collection[Concern], partner: str | None) -> bool:
        return self.still_approved.issuperset(concerns) and (partner is None or self.partner in (None, partner))


class Approvals:
    """state/approvals holds a file for each approval, and its folder `waiting` one for each refused request."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self._approved = state / APPROVALS_FOLDER
        self._waiting = self._approved / "waiting"

    def find(self, request: DatasetRequest) -> StoredRequest | None:
        """The id only finds the file. It is too short to rely on, so the terms themselves are compared."""
        path = self._approved / f"{request.id}.json"
        stored = self.load(path) if path.exists() else None
        return stored if stored and stored.request.canonical == request.canonical else None

    def approved(self) -> list[StoredRequest]:
        return self._oldest_first(self._approved)

    def waiting(self) -> list[StoredRequest]:
        return self._oldest_first(self._waiting)

    def ask(self, request: DatasetRequest, concerns: Collection[Concern] = (), partner: str | None = None) -> None:
        """Keep a refused job's terms for `center approve`."""
        with locked(self._approved):
            self._write(self._waiting, StoredRequest.new(request, concerns, partner))
            paths = sorted(self._waiting.glob("*.json"), key=lambda path: path.stat().st_mtime_ns)
            for path in paths[:-MOST_WAITING]:
                path.unlink()

    def approve(self, request: DatasetRequest, concerns: Collection[Concern] = (), partner: str | None = None) -> None:
        """What an earlier approval of these terms still covers stays approved."""
        with locked(self._approved):
            if earlier := self.find(request):
                partner = partner if LASTING in concerns else earlier.partner
                concerns = sorted(earlier.still_approved.union(concerns))
            stored = StoredRequest.new(request, concerns, partner)
            self._write(self._approved, stored.model_copy(update={"has_a_result_left": True}))
            self.stop_waiting(request)

    def use(self, request: DatasetRequest) -> None:
        """A fit on these terms is about to give a new result."""
        with locked(self._approved):
            if (stored := self.find(request)) and stored.has_a_result_left:
                self._write(self._approved, stored.model_copy(update={"has_a_result_left": False}))
            self.stop_waiting(request)

    def stop_waiting(self, request: DatasetRequest) -> None:
        (self._waiting / f"{request.id}.json").unlink(missing_ok=True)

    def withdraw(self, request: DatasetRequest) -> None:
        with locked(self._approved):
            for folder in (self._approved, self._waiting):
                (folder / f"{request.id}.json").unlink(missing_ok=True)

    def paths(self) -> list[Path]:
        return sorted(self._approved.rglob("*.json"))

    def load(self, path: Path) -> StoredRequest:
        try:
            return StoredRequest.parse(path.read_bytes(), path.name)
        except (InputError, OSError):
            raise damaged(self._state, path, "those terms must then be approved again") from None

    def _oldest_first(self, folder: Path) -> list[StoredRequest]:
        with locked(self._approved):
            stored = [self.load(path) for path in folder.glob("*.json")]
        return sorted(stored, key=lambda each: each.time)

    def _write(self, folder: Path, stored: StoredRequest) -> None:
        write_whole(folder / f"{stored.request.id}.json", stored.model_dump_json(indent=1).encode())


def approve_in_advance(state: Path, dataset: str, request: Request) -> None:
    """For `run`, whose tables are all the caller's: these terms, and their next result whatever it shows."""
    Approvals(state).approve(DatasetRequest.of(dataset, request), get_args(Concern))
