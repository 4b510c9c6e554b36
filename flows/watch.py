"""Keeps an eye on Prefect from a thread, so that a job stops when cancelled and never waits for the server.

A run then ends in the state that tells what its job did, whatever was pressed in the UI meanwhile. Prefect lets a run
that is Cancelling become Cancelled and nothing else, and leaves a suspended one as it is. But a job that has committed
is Completed, and no job can be resumed. So there the final state is forced.
"""

import contextvars
import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State, StateType
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.runtime import flow_run
from prefect.states import Cancelled

from securefedyj.tasks.redacted import LAST_LINE, SUSPENDED
from securefedyj_core.errors import Cancellation

log = logging.getLogger(__name__)

# One request a look. With the progress bar, a fit of three centers makes under 40 a minute. A center can look
# seldom, because the coordinator's last word reaches it through the mailbox.
COORDINATOR_LOOK_SECONDS = 5.0
CENTER_LOOK_SECONDS = 10.0
LAST_LOOK_SECONDS = 5.0  # a server that takes longer to answer does not hold up the commit

STOPPED = {StateType.CANCELLING, StateType.CANCELLED, StateType.CRASHED, StateType.FAILED}

TOO_LATE = "It was too late to cancel."

Look = Callable[[SyncPrefectClient], None]

_endings: contextvars.ContextVar[Mapping[str, State[Any]]] = contextvars.ContextVar("endings")  # the last run's, by id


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


def why_cancelled(run: FlowRun) -> Cancellation | None:
    """None unless this site's own run was stopped from outside."""
    if run.state_type is StateType.PAUSED:
        return Cancellation(SUSPENDED)
    if run.state_type in STOPPED:
        return Cancellation("its run was cancelled in Prefect.")
    return None


def end_in(state: State[Any]) -> State[Any]:
    """For the flow to return."""
    _endings.set({flow_run.id: state})
    try:
        with get_client(sync_client=True) as client:
            run = client.read_flow_run(flow_run.id)
        if why_cancelled(run):
            _force(run, state)
    except Exception as error:  # Prefect's engine reports the state too, and tries for longer
        log.debug("Prefect did not answer: %r", error)
    return state


def on_cancellation(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    """Prefect calls this hook when it refuses a state: Cancel was pressed before the start, or just after `end_in`."""
    ending = _endings.get({}).get(str(flow_run.id))
    _force(flow_run, ending or Cancelled(message="It was cancelled before it began."))


def _force(run: FlowRun, state: State[Any]) -> None:
    if state.is_completed():
        state.message = f"{TOO_LATE} {state.message or ''}".strip()
    without_result: State[Any] = State(type=state.type, name=state.name, message=state.message)
    with get_client(sync_client=True) as client:
        client.set_flow_run_state(run.id, without_result, force=True)


def _with_failure_as_error(record: logging.LogRecord) -> bool:
    """A run's last line gives the reason of a failure, and Prefect logs it at INFO."""
    ending = _endings.get({}).get(getattr(record, "flow_run_id", ""))
    if ending and ending.is_failed() and str(record.msg).startswith(LAST_LINE):
        record.levelno, record.levelname = logging.ERROR, "ERROR"
    return True


logging.getLogger("prefect.flow_runs").addFilter(_with_failure_as_error)


def flush() -> None:
    """Deliver queued logs and task states now. Left to the process's exit, they would wait on a stopped server."""
    APILogWorker.drain_all()
    EventsWorker.drain_all()


def _start_thread(work: Callable[[], None]) -> threading.Thread:
    """In this thread's context, which holds Prefect's settings and client."""
    thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
    thread.start()
    return thread
