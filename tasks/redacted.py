"""Makes a stage of a job into a Prefect task that lets nothing of the data reach Prefect.

Prefect sends an exception's traceback, and with it any value that the message quotes, to the server.
So a failure is caught inside the task. The details go to this site's own log, and Prefect gets one sentence.
"""

import functools
import logging
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.exceptions import Pause
from prefect.states import Cancelled, Failed

from securefedyj.infra.gate.failures import RedactedError, run_redacted
from securefedyj.infra.site.job import SiteJob
from securefedyj_core.errors import Cancellation, SecureFedYJError

P = ParamSpec("P")
T = TypeVar("T")
Party = TypeVar("Party", bound=SiteJob)

SUSPENDED = "its run was suspended in Prefect. A job cannot be resumed, so it is cancelled: start it again."
LAST_LINE = "Finished in state"  # how Prefect's last line in the log of a run begins

_is_in_stage = ContextVar("is_in_stage", default=False)


def state_after(failure: RedactedError) -> State[Any]:
    """A caller of the flow gets the error that it holds."""
    ending = Cancelled if failure.is_cancellation else Failed
    return ending(message=str(failure), data=failure.as_its_kind())


class _Attempt(Generic[T]):
    """One run of a stage. Prefect calls it, and sees neither its arguments nor its result."""

    _result: T

    def __init__(self, work: Callable[[], T], site: str) -> None:
        self._work = work
        self._site = site
        self._failure: RedactedError | None = RedactedError(SecureFedYJError, "Prefect did not run its task.", site)

    def __call__(self) -> State[Any] | None:
        try:
            self._result = run_redacted(self._work, self._site)
        except RedactedError as failure:
            self._failure = failure
            return state_after(failure)
        self._failure = None
        return None

    def result(self) -> T:
        if self._failure:
            raise self._failure
        return self._result


def redacted_task(run_name: str) -> Callable[[Callable[Concatenate[Party, P], T]], Callable[Concatenate[Party, P], T]]:
    """`run_name` can refer to the function's first argument as {party}. Outside a flow run, there is no task."""

    def decorate(function: Callable[Concatenate[Party, P], T]) -> Callable[Concatenate[Party, P], T]:
        task = _task_for(function)

        @functools.wraps(function)
        def run(party: Party, /, *args: P.args, **kwargs: P.kwargs) -> T:
            attempt = _Attempt(functools.partial(function, party, *args, **kwargs), party.name)
            if FlowRunContext.get():
                _run_as_task(task, run_name.format(party=party), attempt)
            else:
                attempt()
            return attempt.result()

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


def _run_as_task(task: Task[..., Any], name: str, attempt: _Attempt[Any]) -> None:
    token = _is_in_stage.set(True)
    try:
        task(name, attempt, return_state=True)
    except Pause:
        raise Cancellation(SUSPENDED) from None
    finally:
        _is_in_stage.reset(token)


def _is_no_repetition(record: logging.LogRecord) -> bool:
    """A task's state says that it has finished, and the flow run's last line says why it failed."""
    return not (_is_in_stage.get() and (record.levelno >= logging.ERROR or str(record.msg).startswith(LAST_LINE)))


logging.getLogger("prefect.task_runs").addFilter(_is_no_repetition)
