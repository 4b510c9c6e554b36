"""What others may hear of a failure. An exception's text and traceback can quote values, so they stay at the site."""

import errno
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Self, TypeVar

from securefedyj.infra.gate.phrases import Wording
from securefedyj_core.errors import Cancellation, SecureFedYJError
from securefedyj_core.protocol.identity import COORDINATOR
from securefedyj_core.records import Record

log = logging.getLogger(__name__)

T = TypeVar("T")

SEE_ITS_LOG = "Its own log has the full text."
_DISK_FAULTS = {
    errno.ENOSPC: "its disk is full. Free some space there, and retry.",
    errno.EDQUOT: "its disk quota is used up. Free some space there, and retry.",
    errno.EROFS: "its disk is read-only. Its own log names the file.",
    errno.EACCES: "it may not read or write one of its own files. Its own log names the file.",
}


class Failure(Record):
    """Why a party stopped, as it leaves that party. It may only be passing on the fault of another `party`."""

    party: Wording
    cause: Wording

    @classmethod
    def of(cls, error: SecureFedYJError, speaker: str, public_names: Iterable[str]) -> Self:
        names = {speaker, COORDINATOR, *public_names, *error.public}
        return cls(party=Wording.of(error.party or speaker, names), cause=Wording.of(error.message, names))

    def worded(self, kind: type[SecureFedYJError]) -> SecureFedYJError:
        return kind(str(self.cause), party=str(self.party), public=self.party.names + self.cause.names)


class RedactedError(SecureFedYJError):
    """A failure that is in the site's own log already. At a center, its text is worded from a `Failure`."""

    def __init__(self, told: SecureFedYJError, full_text: str) -> None:
        super().__init__(told.message, party=told.party, public=told.public)
        self.kind = type(told)
        self.full_text = full_text  # for the site's own audit log

    @property
    def is_cancellation(self) -> bool:
        return issubclass(self.kind, Cancellation)

    def as_its_kind(self) -> SecureFedYJError:
        """For a caller who catches by kind. It has no detail and no traceback."""
        return self.kind(self.message, party=self.party, public=self.public)


def redact(error: BaseException, site: str, public_names: Iterable[str] = ()) -> RedactedError:
    """Log a failure in full, and keep what others may hear. It is this site's own, unless it names another party."""
    if isinstance(error, RedactedError):
        return error
    own = _logged(error)
    own.party = own.party or site
    if site == COORDINATOR:  # it has no table, and its operator reads its failures in Prefect
        return RedactedError(own, str(own))
    told = type(own)("it failed.", party=site)
    with cleaning_up("put the failure into words"):  # an error from here would take the original along to Prefect
        told = Failure.of(own, site, public_names).worded(type(own))
    if told.message != own.message:
        told.message += f" {SEE_ITS_LOG}"
    return RedactedError(told, str(own))


def _logged(error: BaseException) -> SecureFedYJError:
    if isinstance(error, SecureFedYJError):
        log.log(logging.INFO if isinstance(error, Cancellation) else logging.ERROR, "%s %s", error, error.detail)
        return error
    if not isinstance(error, Exception):
        log.info("The job was stopped by %r.", error)
        return Cancellation("it was stopped.")
    log.error("An error stopped the job.", exc_info=error)
    if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
        return SecureFedYJError(_DISK_FAULTS[error.errno])
    kind = type(error).__name__
    return SecureFedYJError(f"an unexpected {kind} stopped the job. Its own log has the details.", public=[kind])


def run_redacted(work: Callable[[], T], site: str) -> T:
    """Whatever `work` raises comes out as a `RedactedError`, with no link to the original."""
    try:
        return work()
    except Exception as error:
        failure = redact(error, site)
    raise failure


@contextmanager
def cleaning_up(what: str) -> Iterator[None]:
    """One step of a clean-up. If it fails, on a full disk say, the later steps still run."""
    try:
        yield
    except Exception:
        log.exception("Could not %s.", what)
