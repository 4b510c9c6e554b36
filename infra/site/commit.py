"""The end of a job is one commit. These are its rules, and every write that it makes.

1. Jobs on one dataset take turns, at the coordinator and at each center.
2. A center writes its features out of sight, notes a `PreparedCommit`, and votes. In a fit, its vote is its signature.
3. With every vote in hand, the coordinator writes the `Outcome`. That one write is the commit.
4. Told the outcome, each site keeps its promise. Each write of that can be repeated.
5. A center that has voted never decides alone. If it hears neither the outcome nor that the coordinator gave up,
   its promise stays.
6. Every job on the dataset starts with the last outcome. A promise for that job is kept, and any other is dropped.

No job commits until all have passed 6, so a site has at most one promise per dataset, and one outcome settles it.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path

from filelock import FileLock, Timeout

from securefedyj.infra.data.features import Folder
from securefedyj.infra.gate.certificate import Statement
from securefedyj_core.protocol.identity import Name
from securefedyj_core.records import JobId, Versioned

log = logging.getLogger(__name__)

LOCK_SECONDS = 0.5  # between looks at whether to give up waiting for a turn


class Write(Enum):
    """In order. The tests stop each party, and cancel, before and after every one."""

    STAGE_FEATURES = "a center writes its features under .staging"
    STAGE_FILE = "a center writes the parameters, the manifest, the report or the description there"
    PROMISE = "a site notes its promise"
    VOTE = "a center sends its vote"
    OUTCOME = "the coordinator records the outcome: the commit"
    ANNOUNCE = "the coordinator sends the outcome"
    KEEP_CERTIFICATE = "a site stores the certificate"
    KEEP_PARAMETERS = "a site stores the parameters"
    LATEST_FIT = "a site notes the dataset's last fit"
    PUBLISH_CERTIFICATE = "a center writes the certificate into the job's folder"
    PUBLISH_FILE = "a center moves a staged file into the job's folder, manifest.json last"
    LATEST = "a center writes latest.json"
    AUDIT = "a center records what it wrote"
    FORGET_PROMISE = "a site removes its promise"
    RECEIPT = "a center tells the coordinator what it now serves"
    RUN_RECORD = "the coordinator writes run.json"


class PreparedCommit(Versioned):
    """All that a site needs to finish a job after a restart."""

    NEWEST_VERSION = 2

    job: JobId
    dataset: Name
    version: JobId
    statement: Statement | None = None  # that of the new parameters: what this site signed, or took as certified
    parameters_file: str | None = None  # None, as is `statement`, if this site has stored the version already
    folder: Folder | None = None  # where its features go. In version 1, that is the version's own folder
    replaced_files: tuple[Name, ...] = ()  # only in version 1, whose job wrote over an earlier one's features


@contextmanager
def writing(write: Write) -> Iterator[None]:
    """Stands around each write of the commit."""
    _reached("before", write)
    yield
    _reached("after", write)


def _reached(moment: str, write: Write) -> None:
    log.debug("Just %s %s.", moment, write.value)


class Turn:
    """A site's right to work on one dataset. The system takes it back from a process that is killed."""

    def __init__(self, state: Path, dataset: str) -> None:
        self._lock = FileLock(state / "turns" / f"{dataset}.lock", thread_local=False)

    def take_if_free(self, seconds: float = 0) -> bool:
        try:
            self._lock.acquire(timeout=seconds)
        except Timeout:
            return False
        return True

    def wait(self, check: Callable[[], None]) -> None:
        """`check` may raise, to give up."""
        while not self.take_if_free(LOCK_SECONDS):
            check()

    def release(self) -> None:
        self._lock.release()
