"""A center's flow: one run per job, with a task per iteration."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from prefect import Flow, flow
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run

from securefedyj.flows.deployments import CENTER_FLOW
from securefedyj.flows.watch import CENTER_LOOK_SECONDS, Watch
from securefedyj.infra.gate.failures import RedactedError, cleaning_up, run_redacted
from securefedyj.infra.gate.prefect_runs import end_centers_run, on_cancellation, why_cancelled
from securefedyj.infra.site.audit import AuditLog
from securefedyj.infra.site.center import Center, admit
from securefedyj.infra.site.config import CenterConfig
from securefedyj.tasks.center import contribute, finalise, prepare, transform
from securefedyj_core.errors import InputError


def take_part(center: Center) -> None:
    if prepare(center):
        if center.job.kind == "fit":
            while center.protocol.searching:
                contribute(center)
            finalise(center)
        transform(center)
    center.finish()


def carry_out(
    at_start: CenterConfig, config_path: Path, job: object, watch: Callable[[Center], AbstractContextManager[Any]]
) -> None:
    """One signed job, from admission to clean-up. All that it raises is a `RedactedError`."""
    try:
        center = run_redacted(lambda: admit(_reload(config_path), job), at_start.name)
    except RedactedError as refusal:
        with cleaning_up("write the audit log"):
            AuditLog(at_start.state).append(None, "refused", reason=refusal.full_text)
        raise
    try:
        with watch(center):
            take_part(center)
    except BaseException as error:
        failure = center.redact(error)
        center.abandon(failure)
        raise failure from None


def center_flow(config_path: Path) -> Flow[..., Any]:
    """The flow of the center that this file describes. All that Prefect can give it is one signed job."""
    at_start = CenterConfig.load(config_path)

    @flow(name=CENTER_FLOW, validate_parameters=False, persist_result=False, on_cancellation=[on_cancellation])
    def run_job(job: str = "") -> State[Any]:
        """A center's part in one job. The coordinator's flow starts it."""
        try:
            carry_out(at_start, config_path, job, _watch_own_run)
        except RedactedError as failure:
            return end_centers_run(at_start.name, failure)
        return end_centers_run(at_start.name, None)

    return run_job


def _watch_own_run(center: Center) -> Watch:
    run_id = flow_run.id

    def look(client: SyncPrefectClient) -> None:
        if reason := why_cancelled(client.read_flow_run(run_id)):
            center.interrupt(reason)

    return Watch(look, CENTER_LOOK_SECONDS)


def _reload(path: Path) -> CenterConfig:
    try:
        return CenterConfig.load(path)
    except InputError as error:
        raise InputError("its center.toml is not valid. Run `securefedyj check` there.", str(error)) from None
