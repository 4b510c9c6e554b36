"""How runs get from the coordinator to the workers, through a Prefect server that is busy or loses answers."""

import time
from contextlib import contextmanager

from tests.command import securefedyj as command
from tests.federation.hospitals import ALBA, eventually
from tests.s3_proxy import Response, S3Proxy


@contextmanager
def starting_runs_at(hospitals, center, handle):
    """Commands at the coordinator reach Prefect through a proxy, where `handle` gets the requests that start a run."""
    path = f"/api/deployments/{hospitals.deployment(f'center/{center}')['id']}/create_flow_run"

    def route(request, forward):
        return handle(forward) if request.path == path else forward()

    with S3Proxy(hospitals.stack.ui_url, route) as proxy:
        hospitals.configure("coordinator", prefect_api_url=f"{proxy.url}/api")
        yield


def check(hospitals):
    """One job for the handshake, and one that finds no such dataset."""
    return command("check", "absent", "--config", hospitals.config("coordinator"), status=1).stdout


def test_an_idle_worker_is_ready_and_seldom_writes_to_prefects_database(hospitals):
    eventually(lambda: hospitals.deployment(f"center/{ALBA}")["status"] == "READY")
    writes = set()
    for _ in range(10):
        writes.add(hospitals.deployment(f"center/{ALBA}")["last_polled"])
        time.sleep(0.5)
    assert len(writes) <= 2


def test_a_lost_answer_does_not_start_a_centers_run_twice(hospitals):
    statuses = []

    def lose_the_first(forward):
        statuses.append((response := forward()).status)
        return None if response.status == 201 and statuses.count(201) == 1 else response

    with starting_runs_at(hospitals, ALBA, lose_the_first):
        assert "ok    centers" in check(hospitals)
    assert [status for status in statuses if status != 503] == [201, 200, 201]  # made, found again, the next job's


def test_a_server_that_starts_no_run_is_named_with_the_center(hospitals):
    with starting_runs_at(hospitals, ALBA, lambda forward: Response(500)):
        assert f"the Prefect server did not start the run of {ALBA}. See that it is up" in check(hospitals)
    eventually(lambda: not hospitals.mailbox.keys(""), 30)
