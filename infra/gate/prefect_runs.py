"""All that a job at a center tells Prefect: the names and the final states of its tasks and of its run.

Prefect sends an exception's traceback, and with it any value that the message quotes, to the server. So a failure is
caught inside the task, and Prefect gets it redacted. It sees no task's arguments and no task's result.

A run ends in the state that tells what its job did, whatever was pressed in the UI meanwhile. Prefect lets a run
that is Cancelling become Cancelled and nothing else, and leaves a suspended one as it is. But a job that has committed
is Completed, and no job can be resumed. So there the final state is forced.
"""

import functools
import logging
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from prefect import Flow, Task
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun, State, StateType
from prefect.context import FlowRunContext
from prefect.exceptions import Pause
from prefect.runtime import flow_run
from prefect.states import Cancelled, Completed, Failed

from securefedyj.infra.gate.failures import RedactedError
from securefedyj_core.errors import Cancellation, SecureFedYJError
from securefedyj_core.protocol.participant import Participant

log = logging.getLogger(__name__)

STOPPED = {StateType.CANCELLING, StateType.CANCELLED, StateType.CRASHED, StateType.FAILED}
STOPPED_BY_ANOTHER = "Stopped"  # the name of a failed state whose cause lies with another party
SUSPENDED = "its run was suspended in Prefect. A job cannot be resumed, so it is cancelled: start it again."
TOO_LATE = "It was too late to cancel."
LAST_LINE = "Finished in state"  # how Prefect's last line in the log of a run begins

_is_in_task = ContextVar("is_in_task", default=False)
_endings: ContextVar[Mapping[str, State[Any]]] = ContextVar("endings")  # the last run's, by id


class Site(Protocol):
    protocol: Participant

    def redact(self, error: BaseException) -> RedactedError: ...


P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S", bound=Site)


def redacted_task(run_name: str) -> Callable[[Callable[Concatenate[S, P], T]], Callable[Concatenate[S, P], T]]:
    """`run_name` can refer to {site} and {iteration}. Outside a flow run, there is no task."""

    def decorate(function: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
        task = _task_for(function)

        @functools.wraps(function)
        def run(site: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
            results: list[T] = []
            failures: list[BaseException] = []

            def attempt() -> State[Any] | None:
                try:
                    results.append(function(site, *args, **kwargs))
                except BaseException as error:  # a panic in a compiled library is no `Exception`, and can quote a cell
                    failure = site.redact(error)
                    failures.append(failure if isinstance(error, Exception) else error)
                    return state_after(failure)
                return None

            if FlowRunContext.get():
                name = run_name.format(site=site.protocol.name, iteration=site.protocol.iterations + 1)
                _run_as_task(task, name, attempt)
            else:
                attempt()
            if not results:
                raise failures[0] if failures else SecureFedYJError("Prefect did not run its task.")
            return results[0]

        return run

    return decorate


def _task_for(function: Callable[..., Any]) -> Task[..., Any]:
    def body(name: str, attempt: Callable[[], State[Any] | None]) -> State[Any] | None:
        return attempt()

    task = Task(
        body,
        name=function.__name__,
        task_run_name="{name}",
        description=function.__doc__,
        cache_policy=NO_CACHE,
        persist_result=False,
    )
    task.task_key = f"{function.__module__}.{function.__name__}"
    return task


def _run_as_task(task: Task[..., Any], name: str, attempt: Callable[[], State[Any] | None]) -> None:
    token = _is_in_task.set(True)
    try:
        task(name, attempt, return_state=True)
    except Pause:
        raise Cancellation(SUSPENDED) from None
    finally:
        _is_in_task.reset(token)


def state_after(failure: RedactedError) -> State[Any]:
    """A caller of the flow gets the error that it holds."""
    ending = Cancelled if failure.is_cancellation else Failed
    return ending(message=str(failure), data=failure.as_its_kind())


def end_centers_run(center: str, failure: RedactedError | None) -> State[Any]:
    """For a center's flow to return. It has no result."""
    state: State[Any] = state_after(failure) if failure else Completed()
    if failure and state.is_failed() and failure.party != center:
        state.name = STOPPED_BY_ANOTHER
    return end_in(state)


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


def _is_no_repetition(record: logging.LogRecord) -> bool:
    """A task's state says that it has finished, and the flow run's last line says why it failed."""
    return not (_is_in_task.get() and (record.levelno >= logging.ERROR or str(record.msg).startswith(LAST_LINE)))


logging.getLogger("prefect.task_runs").addFilter(_is_no_repetition)
logging.getLogger("prefect.flow_runs").addFilter(_with_failure_as_error)
