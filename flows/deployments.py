"""The names under which SecureFedYJ appears in Prefect, registering them, and what their schedules run."""

import hashlib
import re
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import httpx
from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate, DeploymentUpdate, WorkPoolCreate
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound

from securefedyj_core.errors import InputError
from securefedyj_core.protocol.identity import COORDINATOR

FIT_FLOW = "securefedyj-fit"
CENTER_FLOW = "securefedyj-center"
WORK_POOL = "securefedyj"  # holds the coordinator's deployments. No stock worker serves it: `coordinator serve` does.
READY_SECONDS = 40  # Prefect shows a deployment as not ready after 60 without word from its worker
NIGHTLY = DeploymentScheduleCreate(
    slug="nightly", schedule=CronSchedule(cron="0 2 * * *", timezone="UTC"), active=False
)  # as in prefect.yaml
A_SCHEDULES_OWN = ("dataset", "version")  # the parameters that say what a job works on, and not what it publishes


def deployment_name(center: str) -> str:
    """Prefect bans a few characters in names, and its client puts names into URLs as they are."""
    plain = re.sub(r"[%&<>?#]", "_", center)
    return plain if plain == center else f"{plain}-{hashlib.sha256(center.encode()).hexdigest()[:6]}"


def register(client: SyncPrefectClient, flow: Flow[..., Any], name: str) -> UUID:
    """The flow's deployment. One that exists keeps its schedules and parameters, and gets this release's form."""
    form = flow.parameters.model_dump_for_openapi()
    try:
        deployment = client.read_deployment_by_name(f"{flow.name}/{name}")
    except ObjectNotFound:
        return client.create_deployment(
            client.create_flow(flow),
            name,
            description=flow.description,
            parameter_openapi_schema=form,
            pull_steps=[],
            work_pool_name=None if flow.name == CENTER_FLOW else WORK_POOL,
            schedules=[NIGHTLY] if flow.name == FIT_FLOW else [],
        )
    if deployment.parameter_openapi_schema != form:
        client.update_deployment(deployment.id, DeploymentUpdate.model_validate({"parameter_openapi_schema": form}))
    return deployment.id


def prefill(flow: Flow[..., Any], name: str, parameters: dict[str, Any]) -> None:
    """What the deployment's form starts with, and what its schedules run."""
    with get_client(sync_client=True) as client:
        deployment = client.read_deployment_by_name(f"{flow.name}/{name}")
        client.update_deployment(deployment.id, DeploymentUpdate(parameters=parameters))


def parameters_of(client: SyncPrefectClient, flow: Flow[..., Any], run: FlowRun) -> dict[str, Any]:
    """A scheduled run has its deployment's terms, as they are now. Any other run has its own.

    Prefect lays a schedule's parameters over the deployment's. But the UI's dialog starts blank, and saves its blanks:
    nulls, empty lists and switches that are off. So only what was filled in counts, and it may not replace a term.
    """
    if not (run.deployment_id and run.created_by and run.created_by.type == "SCHEDULE"):
        return run.parameters
    deployment = client.read_deployment(run.deployment_id)
    own = [schedule.parameters or {} for schedule in deployment.schedules if schedule.id == run.created_by.id]
    saved = own[0] if own else run.parameters  # its schedule may have been deleted since
    defaults = {name: field.get("default") for name, field in flow.parameters.properties.items()}
    terms = defaults | deployment.parameters
    filled_in = {name: value for name, value in saved.items() if not _is_blank(value) and value != defaults.get(name)}
    for name, value in filled_in.items():
        if name not in A_SCHEDULES_OWN and terms.get(name) not in (None, "", [], value):
            raise InputError(
                f"The schedule asks for another `{name}` than its deployment, so nothing was run. "
                f"Clear `{name}` in the schedule, or change it on the deployment."
            )
    return deployment.parameters | filled_in


def _is_blank(value: object) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_blank, value.values() if isinstance(value, dict) else value))
    return value is None or value is False or (isinstance(value, str) and not value.strip())


def ensure_work_pool(client: SyncPrefectClient) -> None:
    """Make the pool if there is none, and show it and its queues as ready."""
    try:
        client.send_worker_heartbeat(WORK_POOL, COORDINATOR, READY_SECONDS)
    except httpx.HTTPStatusError as error:
        if error.response.status_code != httpx.codes.NOT_FOUND:
            raise
        client.create_work_pool(WorkPoolCreate(name=WORK_POOL, type="process"))
        client.send_worker_heartbeat(WORK_POOL, COORDINATOR, READY_SECONDS)
    client.get_scheduled_flow_runs_for_work_pool(WORK_POOL, scheduled_before=datetime.now(UTC))
