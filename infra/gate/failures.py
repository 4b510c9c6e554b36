"""What others may hear of a failure. An exception's text and traceback can quote values, so they stay at the site."""

import errno
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from securefedyj_core.errors import Cancellation, SecureFedYJError

log = logging.getLogger(__name__)

T = TypeVar("T")

_DISK_FAULTS = {
    errno.ENOSPC: "its disk is full. Free some space there, and retry.",
    errno.EDQUOT: "its disk quota is used up. Free some space there, and retry.",
    errno.EROFS: "its disk is read-only. Its own log names the file.",
    errno.EACCES: "it may not read or write one of its own files. Its own log names the file.",
}


class RedactedError(SecureFedYJError):
    """A failure that is in the site's own log already. It holds one sentence, and the party to ask."""

    def __init__(self, kind: type[SecureFedYJError], message: str, party: str | None) -> None:
        super().__init__(message, party=party)
        self.kind = kind

    @property
    def is_cancellation(self) -> bool:
        return issubclass(self.kind, Cancellation)

    def as_its_kind(self) -> SecureFedYJError:
        """For a caller who catches by kind. It has no detail and no traceback."""
        return self.kind(self.message, party=self.party)


def redact(error: BaseException, site: str) -> RedactedError:
    """Log a failure in full. It is this site's own, unless it names another party."""
    if isinstance(error, RedactedError):
        return error
    if isinstance(error, SecureFedYJError):
        log.log(logging.INFO if isinstance(error, Cancellation) else logging.ERROR, "%s %s", error, error.detail)
        return RedactedError(type(error), error.message, error.party or site)
    if not isinstance(error, Exception):
        return RedactedError(Cancellation, "it was stopped.", site)
    log.error("An error stopped the job.", exc_info=error)
    if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
        return RedactedError(SecureFedYJError, _DISK_FAULTS[error.errno], site)
    message = f"an unexpected {type(error).__name__} stopped the job. Its own log has the details."
    return RedactedError(SecureFedYJError, message, site)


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
