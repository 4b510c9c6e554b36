"""The worker of a center or the coordinator. It only makes outbound requests, and only runs the flows it is given.

Prefect's own workers load whatever code the server names. This one takes nothing from a run but its
parameters: entrypoints, pull steps and job variables are never looked at.
"""

import asyncio
import gc
import logging
import threading
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State
from prefect.client.schemas.responses import SetStateStatus
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events.clients import get_events_subscriber
from prefect.events.filters import EventFilter
from prefect.exceptions import Pause
from prefect.flow_engine import run_flow
from prefect.logging.loggers import flow_run_logger
from prefect.states import Crashed, Failed, Pending

from securefedyj.flows.deployments import READY_SECONDS, parameters_of, register
from securefedyj.infra.site.config import READY
from securefedyj.infra.site.probes import advice
from securefedyj_core.arrays import OBJECTS_BETWEEN_COLLECTIONS
from securefedyj_core.errors import InputError

log = logging.getLogger(__name__)

POLL_SECONDS = 10.0  # a new run is announced at once; polls find those of a schedule, and any whose news was lost
SHORTEST_PAUSE = 0.5  # between two polls, and before the first try to reach a server that does not answer
MAX_RUNS = 8  # at once; further runs wait their turn

Upkeep = Callable[[SyncPrefectClient], None]


def serve(flows: Mapping[str, Flow[..., Any]], state: Path, upkeep: Upkeep = lambda client: None) -> None:
    """Run each flow's deployment, named by its key, until the process is stopped.

    `upkeep` is called before the deployments are registered, and again whenever the worker shows that it is ready.
    """
    # With validation on, Prefect would load blocks that a parameter names. The flows validate for themselves.
    local = {
        name: flow.with_options(validate_parameters=False, persist_result=False, result_storage=state / "results")
        for name, flow in flows.items()
    }
    gc.freeze()  # a wide fit makes many objects, and each full collection would walk Prefect's imports again
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    _Worker(local, upkeep).serve()


class _Worker:
    def __init__(self, flows: Mapping[str, Flow[..., Any]], upkeep: Upkeep) -> None:
        self._flows = flows
        self._upkeep = upkeep
        self._deployments: dict[UUID, Flow[..., Any]] = {}
        self._running: set[UUID] = set()
        self._news = threading.Event()  # there may be a run to start
        self._listener: threading.Thread | None = None

    def serve(self) -> None:
        is_first_contact = True
        offline_since = None
        while True:
            try:
                with get_client(sync_client=True) as client:
                    self._upkeep(client)
                    self._deployments = {register(client, flow, name): flow for name, flow in self._flows.items()}
                    if is_first_contact:
                        self._close_orphans(client)
                    is_first_contact = False
                    offline_since = None
                    log.info(READY)
                    self._poll(client)
            except Exception as error:
                if offline_since is None:
                    offline_since = time.monotonic()
                    log.warning("%s Trying on. (%r)", advice(error), error)
                offline_for = time.monotonic() - offline_since
                time.sleep(min(max(offline_for / 20, SHORTEST_PAUSE), POLL_SECONDS))

    def _poll(self, client: SyncPrefectClient) -> None:
        while True:
            self._listen()
            # Prefect's own request for due runs writes to its database, and SQLite fails a transaction that another's
            # write overtakes. From many workers it would keep runs from starting, so it only shows that we are ready.
            client.get_scheduled_flow_runs_for_deployments(list(self._deployments), datetime.now(UTC), limit=1)
            show_again = time.monotonic() + READY_SECONDS
            while time.monotonic() < show_again:
                self._news.clear()
                for run in self._due(client)[: MAX_RUNS - len(self._running)]:
                    self._start(client, run)
                self._news.wait(POLL_SECONDS - SHORTEST_PAUSE)
                # The coordinator is still making the other centers' runs. Were we to write now, SQLite would fail its
                # next request, which Prefect's client sends again only after 2 seconds.
                time.sleep(SHORTEST_PAUSE)
            self._upkeep(client)

    def _due(self, client: SyncPrefectClient) -> list[FlowRun]:
        """Oldest first. A work pool holds its runs back while it or their queue is paused, or at its limit."""
        now = datetime.now(UTC)
        scheduled = self._runs_in(["SCHEDULED"], next_scheduled_start_time={"before_": now})
        runs = client.read_flow_runs(flow_run_filter=scheduled, sort=FlowRunSort.NEXT_SCHEDULED_START_TIME_ASC)
        released = set()
        for pool in {run.work_pool_name for run in runs if run.work_pool_name}:
            offers = client.get_scheduled_flow_runs_for_work_pool(pool, scheduled_before=now)
            released |= {offer.flow_run.id for offer in offers}
        return [run for run in runs if run.work_pool_name is None or run.id in released]

    def _start(self, client: SyncPrefectClient, run: FlowRun) -> None:
        assert run.deployment_id
        flow = self._deployments[run.deployment_id]
        try:
            parameters = parameters_of(client, flow, run)
        except InputError as error:
            flow_run_logger(run, flow).error("%s", error)
            client.set_flow_run_state(run.id, Failed(message=str(error)), force=True)
            return
        if parameters != run.parameters:
            client.update_flow_run(run.id, parameters=parameters)  # so that its page shows what is run
        if client.set_flow_run_state(run.id, Pending()).status is not SetStateStatus.ACCEPT:
            return
        pending = client.read_flow_run(run.id)
        pending.parameters = parameters
        self._running.add(run.id)
        threading.Thread(target=self._execute, args=(flow, pending), daemon=True).start()

    def _execute(self, flow: Flow[..., Any], run: FlowRun) -> None:
        run.parameters = dict.fromkeys(flow.parameters.required) | run.parameters  # the flow says what is missing
        try:
            run_flow(flow, flow_run=run, return_type="state")
        except Pause:
            pass  # it was suspended in the UI, and the flow has set its own last state
        except BaseException:  # Prefect's own signals are not Exceptions
            log.exception("The run %s could not be carried out.", run.id)
            crashed: State[Any] = Crashed(message="The worker could not carry out this run. See its log.")
            with get_client(sync_client=True) as client:
                client.set_flow_run_state(run.id, crashed)
        finally:
            self._running.discard(run.id)
            self._news.set()

    def _listen(self) -> None:
        if self._listener is None or not self._listener.is_alive():
            self._listener = threading.Thread(target=lambda: asyncio.run(self._hear_of_new_runs()), daemon=True)
            self._listener.start()

    async def _hear_of_new_runs(self) -> None:
        """An event only makes the worker poll sooner. Nothing is read from it."""
        ours = [f"prefect.deployment.{deployment}" for deployment in self._deployments]
        wanted = EventFilter.model_validate(
            {
                "event": {"name": ["prefect.flow-run.Scheduled", "prefect.flow-run.AwaitingRetry"]},
                "related": {"id": ours},
            }
        )
        try:
            async with get_events_subscriber(wanted, reconnect_on_clean_close=True) as events:
                self._news.set()  # for a run that was made while we connected
                async for _ in events:
                    self._news.set()
        except Exception as error:
            log.warning("Prefect's events do not arrive, so runs start up to %g s late. (%r)", POLL_SECONDS, error)

    def _close_orphans(self, client: SyncPrefectClient) -> None:
        """Runs that this site's last worker took with it when it was killed."""
        crashed: State[Any] = Crashed(message="Its worker was stopped. Retry the coordinator's run.")
        for run in client.read_flow_runs(flow_run_filter=self._runs_in(["PENDING", "RUNNING", "CANCELLING"])):
            client.set_flow_run_state(run.id, crashed, force=True)

    def _runs_in(self, states: list[str], **criteria: Any) -> FlowRunFilter:
        return FlowRunFilter.model_validate(
            {"deployment_id": {"any_": list(self._deployments)}, "state": {"type": {"any_": states}}, **criteria}
        )
