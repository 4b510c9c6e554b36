"""One party's course through a job. The coordinator and every center run the same stages.

    connect -> declare -> read -> confirm -> iterate, while searching -> fitted

The coordinator dispatches each iteration with an instruction. An instruction carries no choice: each center
works out the one that is due, and opens nothing on any other.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from securefedyj_core.errors import ProtocolError, blamed_on
from securefedyj_core.exchange import Exchange, Purpose, Rounds, together
from securefedyj_core.names import match
from securefedyj_core.privacy.fit import PrivateFit
from securefedyj_core.protocol.agreement import Agreement, agree, check_grouping, declared_part
from securefedyj_core.protocol.confirmation import Confirmation, Confirmed, Obstacle
from securefedyj_core.protocol.declaration import CenterRows, Declaration, Rules
from securefedyj_core.protocol.identity import COORDINATOR, Roster
from securefedyj_core.protocol.job import Job
from securefedyj_core.protocol.local_summaries import LocalSummaries
from securefedyj_core.protocol.session import Session
from securefedyj_core.recipe.course import Course
from securefedyj_core.recipe.fitted import FittedRecipe, Skip
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.statistics.fit import Fit, SecureOracle, Stage
from securefedyj_core.statistics.searches import Paths

INSTRUCTION_BYTES = 32
NO_RULES = Rules()
WILLING = Confirmation()


@dataclass
class _Agreed:
    """A participant's state from the agreement on."""

    agreement: Agreement
    course: Course
    fit: Fit | PrivateFit
    holding: LocalSummaries | None  # None at the coordinator
    stage: Stage | None = None  # the one whose pass is done, and which `oracle` answers for
    oracle: SecureOracle | None = None
    passes: int = 0  # of a private fit, which takes one for each iteration


class Participant:
    def __init__(self, roster: Roster, name: str, key: Ed25519PrivateKey, job: Job) -> None:
        self.name, self.job, self._roster = name, job, roster
        self.session = Session(roster, roster.names.index(name), key, job.digest)
        self._coordinator = roster.committee.coordinator
        self._centers = [party for party in self.session.others if party != self._coordinator]
        self.is_coordinator = self.session.me == self._coordinator
        self._agreed: _Agreed | None = None
        self.confirmed: Confirmed | None = None

    def connect(self) -> Rounds[None]:
        self._holder = yield from self.session.connect()

    def declare(
        self, rows: CenterRows | None, rules: Rules = NO_RULES, counters: Mapping[str, int] | None = None
    ) -> Rounds[None]:
        """Agree on the columns and on the strictest terms. The coordinator and a helper have no rows."""
        offer = None if rows is None else declared_part(self.job, rows.offer)
        declaration = Declaration(rules=rules, offer=offer, counters=dict(counters or {}))
        statements = yield from self.tell_all(declaration.model_dump_json().encode())
        agreement = agree(self.job, self._roster.threshold, statements)
        self.session.bind(agreement.digest)
        self._rows, self._rules = rows, rules
        holding = None if self.is_coordinator else LocalSummaries(self.name, agreement, rows, rules)
        if rows:
            check_grouping(self.name, self.job, agreement.plan, rows.offer)
        course = Course(agreement.plan)
        self._agreed = _Agreed(agreement, course, self._fit_of(course), holding)

    def read(self) -> None:
        """The pass over the rows that the fit's present stage needs, unless it is done."""
        state = self._state
        if isinstance(state.fit, PrivateFit):
            self._count(state.fit)
            return
        if state.stage is state.fit.stage:
            return
        state.stage, state.oracle = state.fit.stage, None
        if state.holding:
            with blamed_on(self.name):
                state.holding.read(state.stage)
        state.oracle = SecureOracle(self._holder, state.holding.summaries if state.holding else None)

    def confirm(self, mine: Confirmation = WILLING) -> Rounds[dict[str, Obstacle]]:
        """The last moment to decline, before any share is sent. Returns the centers that the fit waits for."""
        if self.job.privacy:  # nothing that follows from the rows may be said, and each result is a new one
            obstacle = mine.obstacle if mine.obstacle in ("restored", "spent", "unapproved") else None
            mine = Confirmation(mark=self.job.id, obstacle=obstacle, counter=mine.counter)
        self.confirmed = Confirmed.parse((yield from self.tell_all(mine.model_dump_json().encode())))
        return self.confirmed.settle()

    def iterate(self) -> Rounds[None]:
        """The instruction travels in the iteration's first round, and nothing is opened before it has come."""
        state = self._state
        if not state.fit.searching:
            raise ProtocolError("another iteration is refused: a fit searches to its end, and no further.")
        self.read()
        if isinstance(state.fit, PrivateFit):
            iteration = state.fit.iterate(self._holder, state.holding.summaries if state.holding else None)
        else:
            assert state.oracle
            iteration = state.fit.iterate(state.oracle)
        yield from together([self.instruct(f"iteration {self.iterations + 1}"), iteration])
        if state.course.plan is not state.agreement.plan:
            state.agreement = state.agreement.with_labels(state.course.plan)
            state.holding = state.holding and LocalSummaries(self.name, state.agreement, self._rows, self._rules)
        if not state.fit.searching:  # the shares and summaries are spent, and writing the features needs the memory
            state.oracle = None
            if state.holding:
                state.holding.summaries = {}

    def fitted(self) -> FittedRecipe:
        state = self._state
        if state.fit.searching:
            raise ProtocolError("the fit has no result yet: it is still searching.")
        fitted = state.course.fitted(state.fit.findings)
        selection = state.agreement.selection
        grouping = set(match(self.plan.grouping, selection.skipped).values())  # named on purpose, so it needs no advice
        skipped = {name: Skip(skip.reason) if name in grouping else skip for name, skip in selection.skipped.items()}
        return replace(fitted, version=self.job.id, skipped=skipped, texts=tuple(selection.texts))

    @property
    def agreement(self) -> Agreement:
        return self._state.agreement

    @property
    def plan(self) -> Plan:
        return self._state.agreement.plan

    @property
    def plan_digest(self) -> bytes:
        return self._state.agreement.digest

    @property
    def columns(self) -> tuple[str, ...]:
        return self.plan.names

    @property
    def holding(self) -> LocalSummaries:
        assert self._state.holding, "The coordinator holds no data."
        return self._state.holding

    @property
    def searching(self) -> bool:
        return self._state.fit.searching

    # These four hold before the agreement too, and any thread may ask.

    @property
    def iterations(self) -> int:
        """How many are done."""
        return self._agreed.fit.iterations if self._agreed else 0

    @property
    def progress(self) -> float:
        return self._agreed.fit.progress if self._agreed else 0.0

    @property
    def opened(self) -> list[Paths]:
        """The bits that an exact fit has opened."""
        fit = self._agreed and self._agreed.fit
        return fit.opened if isinstance(fit, Fit) else []

    @property
    def released(self) -> list[list[int]]:
        """The noisy sums that a private fit has opened, by iteration."""
        fit = self._agreed and self._agreed.fit
        return fit.released if isinstance(fit, PrivateFit) else []

    def instruct(self, due: str) -> Rounds[None]:
        """The coordinator sends the instruction that is due. A center waits for it, and accepts no other."""
        instruction = due.encode().ljust(INSTRUCTION_BYTES)
        if self.is_coordinator:
            yield Exchange(Purpose.POOL, {}, broadcast=instruction)
            return
        heard = yield Exchange(Purpose.POOL, {self._coordinator: INSTRUCTION_BYTES})
        if heard[self._coordinator] != instruction:
            raise ProtocolError(f'its instruction is refused, because "{due}" is the only one due.', party=COORDINATOR)

    def tell_all(self, statement: bytes | None) -> Rounds[dict[str, bytes]]:
        """Every center's statement, this one's included, in the roster's order. The coordinator only listens."""
        mine = None if self.is_coordinator else statement
        heard = dict((yield Exchange(Purpose.NOTICE, dict.fromkeys(self._centers), broadcast=mine)))
        if mine is not None:
            heard[self.session.me] = mine
        return {self._roster.names[party]: bytes(heard[party]) for party in sorted(heard)}

    def _fit_of(self, course: Course) -> Fit | PrivateFit:
        if course.plan.recipe.privacy is None:
            return Fit(course.stages)
        with blamed_on(self.name):
            return PrivateFit(course.plan, self._roster.committee.parties)

    def _count(self, fit: PrivateFit) -> None:
        state = self._state
        if state.holding and fit.searching and state.passes == fit.iterations:
            with blamed_on(self.name):
                state.holding.count(fit.reading())
            state.passes += 1

    @property
    def _state(self) -> _Agreed:
        assert self._agreed, "The parties have not yet agreed on a plan."
        return self._agreed
