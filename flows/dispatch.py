"""The coordinator's flow run in Prefect: it starts the centers' runs, watches them all, and leaves none open."""

import logging
import time
from typing import Any, Self
from uuid import UUID

import httpx
from prefect import get_run_logger
from prefect.artifacts import create_progress_artifact
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.client.schemas.objects import FlowRun, State, StateType
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound, Pause
from prefect.runtime import flow_run
from prefect.states import Cancelled, Cancelling, Completed, Crashed

from securefedyj.flows.deployments import CENTER_FLOW, deployment_name
from securefedyj.flows.watch import COORDINATOR_LOOK_SECONDS, Watch, read_runs
from securefedyj.infra.gate.failures import RedactedError
from securefedyj.infra.gate.prefect_runs import STOPPED, STOPPED_BY_ANOTHER, SUSPENDED, why_cancelled
from securefedyj.infra.site.config import CoordinatorConfig
from securefedyj.infra.site.coordinator import Coordinator
from securefedyj.infra.site.probes import advice_on_size
from securefedyj_core.errors import Cancellation, InputError, ProtocolError, SecureFedYJError

log = logging.getLogger(__name__)

GRACE_SECONDS = 15.0  # for the centers to end their own runs: longer than they take to hear of a failure
FIRST_PAUSE, LONGEST_PAUSE = 0.4, 3.0  # between looks at whether they have
BAR_SECONDS = 14.0  # between updates of the progress artifact
SEARCH_PERCENT = 90  # of that bar; the features take the rest


class Dispatcher:
    """For the length of a `with` block in a flow run. It carries one job at a time."""

    def __init__(self, config: CoordinatorConfig) -> None:
        self.config = config
        self._own_run = UUID(flow_run.id)
        self._watch = Watch(self._look, COORDINATOR_LOOK_SECONDS)
        self._cancellation: Cancellation | None = None
        self._coordinator: Coordinator | None = None
        self._centers: dict[UUID, str] = {}  # by run
        self._bar: UUID | None = None
        self._bar_updated = 0.0

    def __enter__(self) -> Self:
        self._watch.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._watch.__exit__()

    def say(self, message: str, level: int = logging.INFO) -> None:
        """In the site's own log, and on the run's page."""
        log.log(level, "%s", message)
        self.say_on_page(message, level)

    def say_on_page(self, message: str, level: int = logging.INFO) -> None:
        get_run_logger().log(level, "%s", message)

    def check(self) -> None:
        """Raise if the run is cancelled."""
        if self._cancellation:
            raise self._cancellation

    def look_now(self) -> None:
        self._watch.look_now()

    def start(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self.check()
        if coordinator.job.kind == "fit":
            bar: Any = create_progress_artifact(0.0, description="Progress of the fit")
            self._bar = bar
        for center in coordinator.roster.centers:
            run = self._start_run(coordinator, center.name)
            self._centers = self._centers | {run.id: center.name}  # a new one, since the watch reads the old

    def close(self, failure: RedactedError | None) -> None:
        """No run stays Running. A killed center cannot end its own, and one that is offline must not start it later."""
        runs, bar = list(self._centers), self._bar
        self._coordinator, self._centers, self._bar = None, {}, None
        try:
            with get_client(sync_client=True) as client:
                if bar and failure is None:
                    client.update_artifact(bar, ArtifactUpdate(data=100.0))
                if runs:
                    _close_runs(client, runs, failure)
        except Exception as error:
            log.warning("The centers' runs could not be closed, because Prefect does not answer: %r", error)

    def _start_run(self, coordinator: Coordinator, center: str) -> FlowRun:
        job = coordinator.job
        try:
            run: Any = run_deployment(
                f"{CENTER_FLOW}/{deployment_name(center)}",
                parameters={"job": coordinator.signed_job},
                flow_run_name=f"{job.kind} ({deployment_name(center)})",
                idempotency_key=f"{job.id} {center}",  # Prefect's client sends again if an answer is lost
                timeout=0,
            )
        except Pause:
            raise Cancellation(SUSPENDED) from None
        except ObjectNotFound:
            raise InputError(
                "it has never been online at this Prefect server. Start `securefedyj center serve` there, "
                f"and see that PREFECT_API_URL here is {self.config.prefect_api_url}.",
                party=center,
            ) from None
        except httpx.HTTPError as error:
            fix = f"See that it is up and not overloaded, and retry. {advice_on_size(len(coordinator.roster.centers))}"
            raise SecureFedYJError(
                f"the Prefect server did not start the run of {center}. {fix.strip()}", repr(error)
            ) from None
        return run

    def _look(self, client: SyncPrefectClient) -> None:
        """A center that cannot reach the mailbox, or does not trust the job, can only say so through Prefect."""
        coordinator, centers = self._coordinator, self._centers
        runs = {run.id: run for run in read_runs(client, [self._own_run, *centers])}
        self._cancellation = self._cancellation or why_cancelled(runs.pop(self._own_run))
        if coordinator is None:
            return
        if self._cancellation:
            coordinator.interrupt(self._cancellation)
        for run_id, center in centers.items():
            state = runs[run_id].state
            if state and state.type in STOPPED and state.name != STOPPED_BY_ANOTHER:
                coordinator.interrupt(_why_it_stopped(center, state))
        if self._bar and time.monotonic() - self._bar_updated > BAR_SECONDS:
            self._bar_updated = time.monotonic()
            client.update_artifact(self._bar, ArtifactUpdate(data=SEARCH_PERCENT * coordinator.protocol.progress))


def _why_it_stopped(center: str, state: State[Any]) -> SecureFedYJError:
    if state.is_cancelled() or state.is_cancelling():
        return Cancellation("its run was cancelled in Prefect.", party=center)
    if state.is_failed() and state.message:
        return ProtocolError(state.message.removeprefix(f"{center}: "), party=center)
    return ProtocolError("its worker was stopped. Retry when it is running again.", party=center)


def _close_runs(client: SyncPrefectClient, runs: list[UUID], failure: RedactedError | None) -> None:
    is_cancelled = failure is not None and failure.is_cancellation
    ending = Completed if failure is None else Cancelled if is_cancelled else Crashed
    give_up = time.monotonic() + GRACE_SECONDS
    pause = FIRST_PAUSE
    while True:
        live = [run for run in read_runs(client, runs) if not (run.state and run.state.is_final())]
        if not live:
            return
        for run in live:
            if run.state_type is StateType.SCHEDULED:
                client.set_flow_run_state(run.id, Cancelled(message="The job has ended."), force=True)
            elif time.monotonic() > give_up:
                client.set_flow_run_state(run.id, ending(message="Closed by the coordinator."), force=True)
            elif is_cancelled and run.state_type is StateType.RUNNING:
                client.set_flow_run_state(run.id, Cancelling())  # for a center that is not reading the mailbox
        time.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE)
