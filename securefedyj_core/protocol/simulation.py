"""All parties in one process: the same protocol and the same sealed messages, over a mailbox in memory."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from threadpoolctl import threadpool_limits

from securefedyj_core.arrays import seldom_collecting
from securefedyj_core.bounds import MAX_PARTIES
from securefedyj_core.errors import InputError, ProtocolError
from securefedyj_core.exchange import Inbox, Rounds, T
from securefedyj_core.protocol.declaration import CenterRows, Rules
from securefedyj_core.protocol.identity import COORDINATOR, Member, Roster
from securefedyj_core.protocol.job import Job
from securefedyj_core.protocol.participant import NO_RULES, Participant
from securefedyj_core.protocol.session import Round, Session
from securefedyj_core.recipe.fitted import FittedRecipe

# Carries sealed messages between parties that live in one process.

Posted = defaultdict[int, dict[tuple[str, int], bytes]]  # by step, and then by round and sender


def run_in_memory(sessions: Sequence[Session], steps: Sequence[Rounds[T]]) -> list[T]:
    """Run one computation per session, each as far as the messages posted so far allow, until all have ended."""
    runners = [_Runner(session, own_steps) for session, own_steps in zip(sessions, steps, strict=True)]
    posted: Posted = defaultdict(dict)
    while waiting := [runner for runner in runners if runner.round]:
        for runner in waiting:
            runner.post(posted)
        advanced = [runner.collect(posted) for runner in waiting]
        if not any(advanced):
            raise ProtocolError("The parties wait for each other: they are not running the same stage.")
        earliest = min((runner.round.step for runner in waiting if runner.round), default=0)
        for step in [step for step in posted if step < earliest]:
            del posted[step]
    return [runner.result for runner in runners]


class _Runner(Generic[T]):
    """One party's computation. `round` is the one that it waits in, or None once it has its `result`."""

    round: Round | None
    result: T

    def __init__(self, session: Session, steps: Rounds[T]) -> None:
        self._session = session
        self._steps = steps
        self._advance(None)

    def post(self, posted: Posted) -> None:
        if self.round and self.round.message:
            posted[self.round.step][self.round.name, self._session.me] = self.round.message

    def collect(self, posted: Posted) -> bool:
        """Go on to the next round, if all the messages of this one are there."""
        if not self.round:
            return False
        of_step = posted[self.round.step]
        if any((self.round.name, sender) not in of_step for sender in self.round.senders):
            return False
        messages = {sender: of_step[self.round.name, sender] for sender in self.round.senders}
        self._advance(self._session.receive(self._exchange, messages))
        return True

    def _advance(self, inbox: Inbox | None) -> None:
        try:
            self._exchange = next(self._steps) if inbox is None else self._steps.send(inbox)
        except StopIteration as stop:
            self.round = None
            self.result = stop.value
        else:
            self.round = self._session.send(self._exchange)


def party_names(centers: Collection[str]) -> list[str]:
    """The centers and, where there are two, a helper."""
    if len(centers) < 2:
        raise InputError(
            "A federated fit needs at least two centers. "
            "For one table use the pooled fit, which needs no secrecy: securefedyj.ExpYJ().fit(table)."
        )
    if len(centers) > MAX_PARTIES:
        raise InputError(f"A fit takes at most {MAX_PARTIES} centers, not {len(centers)}. Merge some of them.")
    taken = {name.casefold() for name in centers}
    if COORDINATOR in taken:
        raise InputError(f'A center cannot be named "{COORDINATOR}". Give it another name.')
    helper = next(name for name in ("helper", "helper-2", "helper-3") if name not in taken or len(centers) > 2)
    return [*centers, helper] if len(centers) == 2 else list(centers)


class Simulation:
    """A federation with throw-away keys. `terms` are the fields of the `Job`."""

    def __init__(self, centers: Collection[str], *, threshold: int | None = None, **terms: Any) -> None:
        keys = {name: Ed25519PrivateKey.generate() for name in [*party_names(centers), COORDINATOR]}
        *members, coordinator = (Member.of(name, key) for name, key in keys.items())
        roster = Roster.of(coordinator, members, threshold)
        job = Job.new(kind="fit", roster=roster.fingerprint, **terms)
        self.participants = [Participant(roster, name, key, job) for name, key in keys.items()]

    def agree(self, rows: Mapping[str, CenterRows], rules: Rules = NO_RULES) -> None:
        """Up to the plan. Every center has the same rules."""
        self.everyone(Participant.connect)
        self.everyone(lambda party: party.declare(rows.get(party.name), rules if party.name in rows else NO_RULES))

    @seldom_collecting()
    def begin(self, rows: Mapping[str, CenterRows], rules: Rules = NO_RULES) -> None:
        """All that comes before the first share."""
        self.agree(rows, rules)
        for party in self.participants:
            party.read()
        self.everyone(Participant.confirm)

    @seldom_collecting()
    def finish(self, show: Callable[[float, str], None] = lambda progress, text: None) -> FittedRecipe:
        coordinator = self.participants[-1]
        with threadpool_limits(1):  # the matrices are small, and BLAS threads would only spin
            while coordinator.searching:
                self.everyone(Participant.iterate)
                show(coordinator.progress, f"Iteration {coordinator.iterations}")
        return replace(coordinator.fitted(), version=None)

    def everyone(self, stage: Callable[[Participant], Rounds[T]]) -> list[T]:
        """Run one stage at every party."""
        sessions = [party.session for party in self.participants]
        return run_in_memory(sessions, [stage(party) for party in self.participants])
