"""Keeps an eye on Prefect from a thread, so that a job stops when cancelled and never waits for the server."""

import contextvars
import logging
import threading
from collections.abc import Callable, Iterable
from typing import Self
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

log = logging.getLogger(__name__)

# One request a look. With the progress bar, a fit of three centers makes under 40 a minute. A center can look
# seldom, because the coordinator's last word reaches it through the mailbox.
COORDINATOR_LOOK_SECONDS = 5.0
CENTER_LOOK_SECONDS = 10.0
LAST_LOOK_SECONDS = 5.0  # a server that takes longer to answer does not hold up the commit

Look = Callable[[SyncPrefectClient], None]


class Watch:
    """Calls `look` every so many seconds, for the length of a `with` block."""

    def __init__(self, look: Look, seconds: float) -> None:
        self._look = look
        self._seconds = seconds
        self._done = threading.Event()

    def __enter__(self) -> Self:
        _start_thread(self._keep_looking)
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def look_now(self) -> None:
        _start_thread(self._look_once).join(LAST_LOOK_SECONDS)

    def _keep_looking(self) -> None:
        while not self._done.wait(self._seconds):
            self._look_once()

    def _look_once(self) -> None:
        try:
            with get_client(sync_client=True) as client:
                self._look(client)
        except Exception as error:  # the server may be restarting; the job needs only the mailbox
            log.debug("Prefect did not answer: %r", error)


def read_runs(client: SyncPrefectClient, ids: Iterable[UUID]) -> list[FlowRun]:
    return client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate({"id": {"any_": list(ids)}}))


def flush() -> None:
    """Deliver queued logs and task states now. Left to the process's exit, they would wait on a stopped server."""
    APILogWorker.drain_all()
    EventsWorker.drain_all()


def _start_thread(work: Callable[[], None]) -> threading.Thread:
    """In this thread's context, which holds Prefect's settings and client."""
    thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
    thread.start()
    return thread
