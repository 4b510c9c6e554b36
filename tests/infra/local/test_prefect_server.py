"""The Prefect server behind `run` and `demo`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
from websockets.sync.client import connect


def test_the_server_answers_beside_the_websockets_of_a_hundred_centers(stack):
    stack.await_prefect()
    address = f"{stack.api_url.replace('http', 'ws')}/events/in"
    with ExitStack() as sockets:
        for _ in range(300):
            sockets.enter_context(connect(address, subprotocols=["prefect"], proxy=None, open_timeout=30))
        assert httpx.get(f"{stack.api_url}/health", trust_env=False, timeout=30).is_success


def test_runs_that_are_submitted_at_once_are_all_made_at_the_first_try(stack):
    stack.await_prefect()
    no_reuse = httpx.Limits(max_keepalive_connections=0)
    with httpx.Client(base_url=stack.api_url, trust_env=False, timeout=120, limits=no_reuse) as api:
        flow = api.post("/flows/", json={"name": "busy"}).json()["id"]
        deployment = api.post("/deployments/", json={"name": "busy", "flow_id": flow}).json()["id"]

        def submit(_):
            return api.post(f"/deployments/{deployment}/create_flow_run", json={"state": {"type": "COMPLETED"}})

        with ThreadPoolExecutor(6) as threads:
            assert [response.status_code for response in threads.map(submit, range(60))] == [201] * 60
