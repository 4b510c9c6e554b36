"""Each party's sign of life: one signed object in the mailbox, which it rewrites until it stops.

While that changes, the party is waited for however slow it is. If the party fails, its last one says why.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Field

from securefedyj.infra.gate.failures import Failure
from securefedyj.infra.storage.s3 import Oversized, S3Store
from securefedyj_core.errors import Cancellation, ProtocolError, SecureFedYJError
from securefedyj_core.protocol import wire
from securefedyj_core.protocol.job import Job
from securefedyj_core.protocol.session import Session
from securefedyj_core.records import Record

log = logging.getLogger(__name__)

SIGN_OF_LIFE = "status"  # the object's name, in every release
MAX_SIGN_BYTES = 1 << 16
LONGEST_BEAT = 30.0  # seconds between signs of life
LAST_PATIENCE = 10.0  # seconds for which a request is tried again once the job has ended
_NEVER = (0, -math.inf)


@dataclass(frozen=True)
class JobFolder:
    """Where a job's objects lie in the mailbox: <mailbox>/<sender>/<job>/<name>."""

    store: S3Store
    job_id: str
    names: Sequence[str]  # the roster's

    def interruptible(self, check: Callable[[], None]) -> Self:
        return replace(self, store=self.store.interruptible(check))

    def impatient(self) -> Self:
        return replace(self, store=replace(self.store, patience=min(self.store.patience, LAST_PATIENCE)))

    def path(self, sender: int, name: str) -> str:
        return f"{self.names[sender]}/{self.job_id}/{name}"

    def get(self, sender: int, name: str, limit: int) -> bytes | None:
        try:
            return self.store.get(self.path(sender, name), limit)
        except Oversized:
            raise wire.refusal(self.names[sender], name, f"it is oversized. {wire.RETRY}") from None


class SignOfLife(Record):
    beat: int
    step: int
    posted: tuple[str, ...]  # the names of the messages that the party has posted in this step
    last_word: str = Field(pattern="^([0-9a-f]{2})*$")  # a concealed `Failure`, in hexadecimal; or empty
    cancelled: bool

    def has_posted(self, step: int, name: str) -> bool:
        return self.step > step or name in self.posted


class Heartbeat:
    """Posts this party's signs of life, from a thread of its own, between `start` and `stop`."""

    def __init__(self, folder: JobFolder, session: Session, job: Job, key: Ed25519PrivateKey) -> None:
        self._folder = folder
        self._session = session
        self._key = key
        self._context = wire.Context(job.digest, SIGN_OF_LIFE)
        self._seconds = min(job.deadline / 4, LONGEST_BEAT)
        self._beats = 0
        self._posted: tuple[int, tuple[str, ...]] = (0, ())  # one value, so that the thread reads both at once
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Returns once no beat is under way, so that none can overwrite a last word or outlive a sweep."""
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def note_posted(self, step: int, name: str) -> None:
        last_step, names = self._posted
        self._posted = (step, (*names, name) if step == last_step else (name,))

    def post(self, folder: JobFolder, failure: Failure | None = None, cancelled: bool = False) -> None:
        concealed = self._session.conceal(failure.model_dump_json().encode()) if failure else b""
        self._beats += 1
        step, posted = self._posted
        sign = SignOfLife(beat=self._beats, step=step, posted=posted, last_word=concealed.hex(), cancelled=cancelled)
        message = wire.seal(self._key, self._context, sign.model_dump_json().encode())
        folder.store.put(folder.path(self._session.me, SIGN_OF_LIFE), message)
        self._session.bytes_sent += len(message)

    def _beat(self) -> None:
        folder = self._folder.interruptible(self._end_retries_once_stopped)
        while not self._stopped.wait(self._seconds):
            try:
                self.post(folder)
            except Cancellation:
                return
            except SecureFedYJError as error:
                log.warning("A sign of life was lost: %s %s", error, error.detail)

    def _end_retries_once_stopped(self) -> None:
        if self._stopped.is_set():
            raise Cancellation("the job has ended.")


class Lookout:
    """Reads the other parties' signs of life."""

    def __init__(self, session: Session, job: Job) -> None:
        self._session = session
        self._context = wire.Context(job.digest, SIGN_OF_LIFE)
        self._heard: dict[int, tuple[int, float]] = {}  # party -> its highest beat, and when that was first seen
        self.stopped: set[int] = set()  # the parties whose last word has been seen

    def read(self, folder: JobFolder, party: int) -> SignOfLife | None:
        message = folder.get(party, SIGN_OF_LIFE, MAX_SIGN_BYTES)
        if message is None:
            return None
        self._session.bytes_received += len(message)
        member = self._session.roster.members[party]
        body = wire.unseal(message, member, self._context)
        sign = SignOfLife.parse(bytes(body.broadcast), f"The sign of life of {member.name}")
        highest_beat, _ = self._heard.get(party, _NEVER)
        if sign.beat > highest_beat:  # an old sign, shown again, is no sign of life
            self._heard[party] = (sign.beat, time.monotonic())
        if sign.last_word:
            self.stopped.add(party)
        return sign

    def last_heard(self, party: int) -> float:
        """On the monotonic clock."""
        _, heard_at = self._heard.get(party, _NEVER)
        return heard_at

    def why_it_stopped(self, party: int, sign: SignOfLife) -> SecureFedYJError:
        name = self._session.roster.names[party]
        kind = Cancellation if sign.cancelled else ProtocolError
        text = self._session.uncover(party, bytes.fromhex(sign.last_word))
        if text is None:
            return kind("stopped the job. Its own log says why.", party=name)
        return Failure.parse(text, f"The last word of {name}").worded(kind)


def silence(names: list[str], deadline: float) -> ProtocolError:
    first, *others = names
    also = f", nor from {', '.join(others)}" if others else ""
    return ProtocolError(
        f"no sign of life for {deadline:g} s{also}. "
        "Check that it is running and reaches Prefect and the mailbox, or raise the deadline; then retry.",
        party=first,
        public=[f"{deadline:g}"],
    )
