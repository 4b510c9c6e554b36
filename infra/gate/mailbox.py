"""Carries a session's messages through S3.

A message is written once, and found by polling. A party that waits also reads the signs of life of those
that it waits for, and of the coordinator: it stops when one of them has stopped or has fallen silent.
"""

import json
import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import median
from typing import NamedTuple, TypeVar

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from securefedyj.infra.gate.failures import Failure, cleaning_up
from securefedyj.infra.gate.liveness import Heartbeat, JobFolder, Lookout, silence
from securefedyj.infra.gate.notices import RECEIPT_BYTES, Briefing, Outcome, Presence, Receipt, Vote
from securefedyj.infra.gate.phrases import texts_in
from securefedyj.infra.storage.s3 import S3Store
from securefedyj_core.errors import Cancellation, ProtocolError, SecureFedYJError, blamed_on
from securefedyj_core.exchange import Exchange, Inbox, Purpose, Rounds, T
from securefedyj_core.protocol import relay, wire
from securefedyj_core.protocol.job import Job
from securefedyj_core.protocol.session import Round, Session

log = logging.getLogger(__name__)

FromCenter = TypeVar("FromCenter", Presence, Vote, Receipt)
FromCoordinator = TypeVar("FromCoordinator", Briefing, Outcome)

LINGER = 10.0  # seconds that a last word stays, if the coordinator does not show that it has read it
LINGER_PAUSE = 0.5
PRUNE_BYTES = 1 << 23  # spent shares are deleted once they add up to this
READERS = 16  # requests at a time
FEW = 2  # so many missing messages are polled for side by side

SHORTEST_PAUSE, LONGEST_PAUSE = 0.01, 2.0  # seconds between requests
SHORTEST_PROBE, LONGEST_PROBE = 2.0, 10.0  # seconds between looks at the signs of life
GROWTH = 1 / 3  # a pause is this part of the time waited so far, so polling delays a round by no more

# A crowd's polls add up, so its pauses are measured in the time of one request, as this party's last posts took.
# Earlier waits would be a poor guide: they include the others' pauses, and so lengthen each other.
POSTS_TIMED = 7
SHORTEST_REQUEST = 0.025  # seconds. Where the service is quicker, a round waits for the parties' own work
CROWD = 6  # parties
PAUSE_IN_A_CROWD = 2
PAUSE_FOR_A_BUNDLE = 6  # it comes about four requests after the last sender has posted
PAUSE_OF_A_LISTENER = 14  # a party that sends nothing mostly waits through several rounds of the others


class _Wanted(NamedTuple):
    """Objects of one name, from several senders."""

    name: str
    step: int
    limits: Mapping[int, int]  # sender -> the most bytes that its object can have


class Wait:
    """One party's wait in one round: when to ask again for a message, and when to look whether its sender lives."""

    def __init__(self, deadline: float, shortest_pause: float = 0.0) -> None:
        self.started = time.monotonic()
        self._probed = self.started
        self._deadline = deadline
        self._shortest_pause = max(shortest_pause, SHORTEST_PAUSE)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def pause(self) -> None:
        time.sleep(min(max(GROWTH * self.seconds, self._shortest_pause), LONGEST_PAUSE))

    def take_probe(self) -> bool:
        """Whether a probe is due. If so, it counts as made."""
        interval = min(max(GROWTH * self.seconds, SHORTEST_PROBE), LONGEST_PROBE, self._deadline / 4)
        if time.monotonic() - self._probed < interval:
            return False
        self._probed = time.monotonic()
        return True


def sweep_job(store: S3Store, job_id: str, names: Iterable[str]) -> None:
    """Delete what these members have posted in a job. Raises StorageError if that fails."""
    for name in names:
        store.clear(f"{name}/{job_id}")


class Mailbox:
    """`open`, `run` each stage, `close`; then `sweep` at the coordinator, or `withdraw` at a center that failed."""

    def __init__(self, store: S3Store, session: Session, job: Job, key: Ed25519PrivateKey) -> None:
        self._session = session
        self._job = job
        self._key = key
        self._names = session.roster.names
        self._coordinator = session.roster.committee.coordinator
        self._readers = ThreadPoolExecutor(READERS)

        folder = JobFolder(store, job.id, self._names)
        self._folder = folder.interruptible(self.check)
        self._folder_at_the_end = folder.impatient()  # an interruption must not stop a last word or a sweep
        self._heartbeat = Heartbeat(folder, session, job, key)
        self._lookout = Lookout(session, job)

        self._known_to_all = [job.model_dump_json().encode(), session.roster.model_dump_json().encode()]
        self._interruption: SecureFedYJError | None = None
        self._spent: dict[str, int] = {}  # the sizes of this party's shares in the mailbox, by path
        self._post_seconds: deque[float] = deque([0.0], maxlen=POSTS_TIMED)

    @property
    def coordinator_gave_up(self) -> bool:
        """Whether this party has seen the coordinator's last word."""
        return self._coordinator in self._lookout.stopped

    def open(self) -> None:
        self._heartbeat.post(self._folder)
        self._heartbeat.start()

    def run(self, steps: Rounds[T]) -> T:
        """Carry one stage's messages until it returns."""
        inbox: Inbox | None = None
        while True:
            self.check()
            try:
                exchange = next(steps) if inbox is None else steps.send(inbox)
            except StopIteration as stop:
                return stop.value
            inbox = None  # a wide round's payloads are large, and would be held through the next
            inbox = self._carry(exchange)

    def tell_coordinator(self, notice: Presence | Vote | Receipt) -> None:
        text = notice.model_dump_json().encode().ljust(RECEIPT_BYTES)
        self._carry(Exchange(Purpose.NOTICE, {}, {self._coordinator: text}))

    def hear_centers(self, kind: type[FromCenter]) -> dict[str, FromCenter]:
        inbox = self._carry(Exchange(Purpose.NOTICE, dict.fromkeys(self._session.others)))
        notices = {}
        for center in self._session.others:
            with blamed_on(self._names[center]):
                notices[self._names[center]] = kind.parse(bytes(inbox[center]), f"its {kind.__name__.lower()}")
        return notices

    def announce(self, notice: Briefing | Outcome) -> None:
        self._carry(Exchange(Purpose.NOTICE, {}, broadcast=notice.model_dump_json().encode()))

    def hear_coordinator(self, kind: type[FromCoordinator]) -> FromCoordinator:
        inbox = self._carry(Exchange(Purpose.NOTICE, {self._coordinator: None}))
        return kind.parse(bytes(inbox[self._coordinator]), f"The coordinator's {kind.__name__.lower()}")

    def public_names(self) -> Iterator[str]:
        """Every text in the job, in the roster, and in the notices that this party has heard or told to all."""
        yield f"{self._job.max_abs:g}"
        for document in self._known_to_all:
            with suppress(ValueError):
                yield from texts_in(json.loads(document))

    def interrupt(self, reason: SecureFedYJError) -> None:
        """From another thread: make the next `check` raise, also within a request that is being retried."""
        self._interruption = self._interruption or reason

    def check(self) -> None:
        if self._interruption:
            raise self._interruption

    def close(self, failure: SecureFedYJError | None = None) -> None:
        """Stop the signs of life and, after a failure, tell everyone why."""
        coded = None
        if failure:
            with cleaning_up("put the failure into words"):  # which takes a moment, so the signs of life go on
                coded = Failure.of(failure, self._names[self._session.me], self.public_names())
        self._heartbeat.stop()
        if coded:
            with suppress(SecureFedYJError):
                self._heartbeat.post(self._folder_at_the_end, coded, cancelled=isinstance(failure, Cancellation))

    def withdraw(self) -> None:
        """After a failure, a center deletes its own messages: the coordinator may be gone, or have swept already."""
        self._heartbeat.stop()
        wait = Wait(self._job.deadline, LINGER_PAUSE)
        with suppress(SecureFedYJError):
            while wait.seconds < LINGER:
                sign = self._lookout.read(self._folder_at_the_end, self._coordinator)
                if sign is None or sign.last_word:
                    break
                wait.pause()
        self.sweep([self._names[self._session.me]])

    def sweep(self, names: list[str]) -> None:
        self._heartbeat.stop()
        self._readers.shutdown()
        try:
            sweep_job(self._folder_at_the_end.store, self._job.id, names)
        except SecureFedYJError as error:
            log.warning("Messages are left for a later job, or for the bucket's expiry rule: %s", error)

    def _carry(self, exchange: Exchange) -> Inbox:
        self.check()
        me = self._session.me
        this_round = self._session.send(exchange)
        if this_round.message is not None:
            self._post(this_round.name, this_round.message, this_round.step, exchange.purpose)

        by_relay = relay.relay_for(exchange, this_round, self._session.roster.committee, me)
        if by_relay is None:
            messages = self._read_directly(this_round, this_round.senders)
        elif by_relay.party == me:
            messages = self._make_bundle(this_round, by_relay.gathers, exchange.purpose)
        else:
            messages = self._read_bundle(this_round, by_relay.party)
        inbox = self._session.receive(exchange, messages)

        if exchange.purpose is Purpose.NOTICE:
            self._known_to_all += [bytes(notice) for notice in (exchange.broadcast, *inbox.values()) if notice]
        if exchange.purpose is Purpose.OPEN and sum(self._spent.values()) > PRUNE_BYTES:
            self._folder.store.delete(list(self._spent))  # whoever has opened its share has read all of these
            self._spent.clear()
        return inbox

    def _post(self, name: str, message: bytes, step: int, purpose: Purpose) -> None:
        path = self._folder.path(self._session.me, name)
        started = time.monotonic()
        if not self._folder.store.put_new(path, message):
            raise ProtocolError(f'its message "{name}" was written by someone else. {wire.RETRY}', public=[name])
        self._post_seconds.append(time.monotonic() - started)
        if purpose in (Purpose.POOL, Purpose.SHARES):
            self._spent[path] = len(message)
        self._heartbeat.note_posted(step, name)

    def _read_directly(self, this_round: Round, limits: Mapping[int, int]) -> dict[int, bytes]:
        wait = self._wait(this_round, PAUSE_IN_A_CROWD if len(limits) >= CROWD else 0)
        return self._collect(_Wanted(this_round.name, this_round.step, limits), wait)

    def _make_bundle(self, this_round: Round, gathers: Sequence[int], purpose: Purpose) -> dict[int, bytes]:
        limits = dict.fromkeys(gathers, wire.MAX_MESSAGE_BYTES) | this_round.senders
        messages = self._read_directly(this_round, limits)
        own = {} if this_round.message is None else {self._session.me: this_round.message}
        bundle = relay.bundled(messages | own, self._key, self._job.digest, this_round.name)
        self._post(relay.bundle_name(this_round.name), bundle, this_round.step, purpose)
        self._session.bytes_sent += len(bundle)
        return messages

    def _read_bundle(self, this_round: Round, relay_party: int) -> dict[int, bytes]:
        limit = relay.largest_bundle(len(self._names))
        wanted = _Wanted(relay.bundle_name(this_round.name), this_round.step, {relay_party: limit})
        wait = self._wait(this_round, PAUSE_FOR_A_BUNDLE)
        wait.pause()
        bundle = self._collect(wanted, wait)[relay_party]
        messages = relay.unbundled(bundle, self._session.roster.members[relay_party], self._job.digest, this_round.name)
        left_out = {sender: limit for sender, limit in this_round.senders.items() if sender not in messages}
        return messages | self._read_directly(this_round, left_out)

    def _wait(self, this_round: Round, requests: int) -> Wait:
        """With pauses at least as long as so many requests."""
        if this_round.message is None and len(self._names) > CROWD:
            requests = PAUSE_OF_A_LISTENER
        return Wait(self._job.deadline, requests * max(median(self._post_seconds), SHORTEST_REQUEST))

    def _collect(self, wanted: _Wanted, wait: Wait) -> dict[int, bytes]:
        """Senders post at about the same time. So wait for one of them, and then fetch the rest."""
        messages: dict[int, bytes] = {}
        while missing := [sender for sender in wanted.limits if sender not in messages]:
            awaited = missing if len(missing) <= FEW else missing[:1]
            while not (arrived := self._fetch_all(wanted, awaited)):
                if wait.take_probe():
                    self._probe(wanted, missing, wait)
                wait.pause()
            messages |= arrived
            messages |= self._fetch_all(wanted, [sender for sender in missing if sender not in awaited])
        return messages

    def _fetch_all(self, wanted: _Wanted, senders: list[int]) -> dict[int, bytes]:
        """Those of their messages that are there."""
        self.check()
        fetched = self._readers.map(lambda sender: self._fetch(wanted, sender), senders)
        return {sender: message for sender, message in zip(senders, fetched, strict=True) if message is not None}

    def _fetch(self, wanted: _Wanted, sender: int) -> bytes | None:
        return self._folder.get(sender, wanted.name, wanted.limits[sender])

    def _probe(self, wanted: _Wanted, missing: list[int], wait: Wait) -> None:
        """Raise if a party that this one waits for, or the coordinator, has stopped or has fallen silent."""
        silent = []
        due = time.monotonic() - self._job.deadline
        for party in dict.fromkeys([self._coordinator, *missing]):
            if party == self._session.me:
                continue
            # The sign is read first: if it says that a message was posted, the message must be there after it.
            sign = self._lookout.read(self._folder, party)
            is_awaited = party in missing and self._fetch(wanted, party) is None
            if not is_awaited and party != self._coordinator:
                continue
            if sign and sign.last_word:
                raise self._lookout.why_it_stopped(party, sign)
            if sign and is_awaited and sign.has_posted(wanted.step, wanted.name):
                fault = "it has vanished. Check who can delete from the mailbox."
                raise wire.refusal(self._names[party], wanted.name, fault)
            if max(wait.started, self._lookout.last_heard(party)) < due:
                silent.append(self._names[party])
        if silent:
            raise silence(silent, self._job.deadline)
