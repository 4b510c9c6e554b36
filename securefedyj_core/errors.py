"""The errors that SecureFedYJ raises on purpose."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class SecureFedYJError(Exception):
    """A failure whose message names the cause and the fix.

    A center's own log gets all of it. Others get the message's fixed phrases and the names that the job has made
    public, with a blank for all else: see infra/gate/phrases.py. So values and counts belong in `detail`.
    `party` is the member to ask, where one is known. The text starts with it.
    `public` lists further parts of the message that follow from no table. Only trusted files may give it.
    """

    def __init__(self, message: str, detail: str = "", *, party: str | None = None, public: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.message, self.detail, self.party, self.public = message, detail, party, public

    def __str__(self) -> str:
        return self.message if self.party is None else f"{self.party}: {self.message}"


class InputError(SecureFedYJError, ValueError):
    """A table, an argument or a stored file cannot be used as it is."""


class SuspectValues(InputError):
    """A center's values would give wrong features. Unlike other bad input, this follows from its rows."""


class ContradictedFit(SuspectValues):
    """A center's rows contradict a fit that has been opened, so its result must not be served."""


class PolicyError(SecureFedYJError):
    """A center's policy forbids the job."""


class ProtocolError(SecureFedYJError):
    """A party is silent, has stopped, or sent something that the protocol does not allow."""


class Cancellation(SecureFedYJError):
    """Someone cancelled the job."""


@contextmanager
def blamed_on(center: str) -> Iterator[None]:
    """Put the center's name in front of an error about its own data or policy."""
    try:
        yield
    except SecureFedYJError as error:
        error.party = error.party or center
        raise


def listed(noun: str, names: Sequence[str], most: int = 20) -> str:
    """As in: columns "a", "b" and 3 more"""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return f"{noun}{'s' * (len(names) > 1)} " + ", ".join(f'"{name}"' for name in names[:most]) + more
