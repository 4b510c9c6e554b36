"""The worker and Prefect's work pool, with a flow that only waits for a file."""

import os
import time

import httpx
import pytest

from securefedyj.infra.local.processes import stop
from securefedyj.infra.site.config import READY
from tests.federation.hospitals import PatientTransport, eventually
from tests.s3_proxy import Response, S3Proxy

POOL = "/work_pools/securefedyj"
PROGRAM = """
import logging, sys, time
from pathlib import Path
from prefect import flow
from securefedyj.flows import deployments, worker

@flow(name="waiting")
def waiting(until: str = "."):
    while not Path(until).exists():
        time.sleep(0.1)

logging.getLogger("securefedyj").setLevel(logging.INFO)
worker.POLL_SECONDS = float(sys.argv[2])
worker.serve({sys.argv[1]: waiting}, Path(), deployments.ensure_work_pool)
"""


class Served:
    def __init__(self, stack, folder):
        self._stack, self._folder = stack, folder
        transport = PatientTransport(limits=httpx.Limits(max_keepalive_connections=0))
        self.api = httpx.Client(base_url=stack.api_url, timeout=60, trust_env=False, transport=transport)
        self.worker = None

    def start(self, poll_seconds, **environment):
        (self._folder / "waiting.py").write_text(PROGRAM)
        arguments = ["waiting", self._folder.name, str(poll_seconds)]
        self._stack.await_prefect()
        log = self._folder / "log"
        path = os.pathsep.join([str(self._folder), os.environ.get("PYTHONPATH", "")])
        self.worker = self._stack.launch("The worker", arguments, log, PYTHONPATH=path, **environment)
        self.worker.wait_for_words(READY)

    def submit(self, **parameters):
        deployment = self.api.get(f"/deployments/name/waiting/{self._folder.name}").json()["id"]
        return self.api.post(f"/deployments/{deployment}/create_flow_run", json={"parameters": parameters}).json()["id"]

    def state(self, run):
        return self.api.get(f"/flow_runs/{run}").json()["state_type"]

    def set_pool(self, **settings):
        self.api.patch(POOL, json=settings).raise_for_status()


@pytest.fixture
def served(stack, tmp_path):
    served = Served(stack, tmp_path)
    yield served
    stop(served.worker)
    served.set_pool(is_paused=False, concurrency_limit=None)


def test_a_pool_holds_runs_back_while_it_is_paused_or_at_its_limit(served, tmp_path):
    served.start(poll_seconds=0.5)
    served.set_pool(is_paused=True, concurrency_limit=1)
    first, second = served.submit(until="go"), served.submit(until="go")
    time.sleep(3)
    assert served.state(first) == served.state(second) == "SCHEDULED"

    served.set_pool(is_paused=False)
    assert served.api.get(POOL).json()["status"] == "READY"
    eventually(lambda: served.state(first) == "RUNNING")
    time.sleep(3)
    assert served.state(second) == "SCHEDULED"

    (tmp_path / "go").touch()
    eventually(lambda: served.state(first) == served.state(second) == "COMPLETED")


def test_a_new_run_starts_without_waiting_for_a_poll(served):
    served.start(poll_seconds=3600)
    for _ in range(2):  # the first could be found by the poll that follows connecting
        run = served.submit()
        eventually(lambda: served.state(run) == "COMPLETED", 60)  # noqa: B023
        time.sleep(2)


def test_runs_still_start_behind_a_proxy_that_passes_no_websockets(served, stack):
    with S3Proxy(
        stack.ui_url, lambda request, forward: forward() if "Upgrade" not in request.headers else Response(400)
    ) as proxy:
        served.start(poll_seconds=1, PREFECT_API_URL=f"{proxy.url}/api")
        served.worker.wait_for_words("Prefect's events do not arrive")
        run = served.submit()
        eventually(lambda: served.state(run) == "COMPLETED", 60)
