"""Where the guards keep their files in a center's `state` folder, and how it notices that the folder is an old one."""

import hmac
from collections.abc import Mapping
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from filelock import FileLock
from pydantic import Field

from securefedyj.infra.storage.files import write_whole
from securefedyj_core.errors import InputError
from securefedyj_core.records import Versioned, canonical_json

REFIT_FOLDER = "refit"
RESULTS_FOLDER = "results"
APPROVALS_FOLDER = "approvals"
COUNTERS_FILE = "counters.json"


def locked(folder: Path) -> FileLock:
    """Jobs run side by side, each in a process of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".lock")


def damaged(state: Path, path: Path, if_removed: str) -> InputError:
    """The message may leave the center, so it gives the file's place inside `state` only."""
    place = path.relative_to(state).as_posix()
    return InputError(
        f"the file {place} in its state folder is damaged, or comes from a newer release. Restore it from a backup, "
        f"or upgrade SecureFedYJ. Or remove it: {if_removed}."
    )


def keyed_hash(key: Ed25519PrivateKey, purpose: str, *inputs: object) -> str:
    """Without the center's key, nobody can test a guess against it."""
    message = canonical_json([f"securefedyj {purpose}", *inputs])
    return hmac.new(key.private_bytes_raw(), message, "sha256").hexdigest()


class StoredCounters(Versioned):
    own: int = 0
    own_at_others: int = 0  # the highest that another member remembered
    others: dict[str, int] = Field(default={})


class Counters:
    """Each center counts the fits that it was asked for, and the members remember each other's counts.

    A `state` folder from an older backup has forgotten what was spent since. Its count is then behind.
    """

    def __init__(self, state: Path) -> None:
        self._state = state
        self._path = state / COUNTERS_FILE

    @property
    def missed(self) -> int:
        """How many fits this center has forgotten."""
        stored = self.load()
        return max(0, stored.own_at_others - stored.own)

    def advance(self, own_at_others: int) -> int:
        """The count to announce. A center that is behind stays so."""
        with locked(self._state):
            stored = self.load()
            own_at_others = max(own_at_others, stored.own_at_others)
            own = stored.own + 1 if stored.own >= own_at_others else stored.own
            self._save(own=own, own_at_others=own_at_others)
        return own

    def remember(self, announced: Mapping[str, int]) -> None:
        with locked(self._state):
            others = self.load().others
            self._save(others=others | {name: max(count, others.get(name, 0)) for name, count in announced.items()})

    def catch_up(self) -> None:
        """The operator has confirmed that this folder is the one to go on with."""
        with locked(self._state):
            stored = self.load()
            self._save(own=max(stored.own, stored.own_at_others))

    def load(self) -> StoredCounters:
        try:
            return StoredCounters.parse(self._path.read_bytes(), self._path.name)
        except FileNotFoundError:
            return StoredCounters(format_version=StoredCounters.NEWEST_VERSION)
        except (InputError, OSError):
            raise damaged(self._state, self._path, "the next fit then waits for `center approve`") from None

    def _save(self, **changes: object) -> None:
        write_whole(self._path, self.load().model_copy(update=changes).model_dump_json(indent=1).encode())
