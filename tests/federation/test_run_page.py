"""What a run's page in Prefect says, and how often a fit asks Prefect."""

import logging

import pytest

from tests.federation.hospitals import BRNO, eventually
from tests.federation.threads import labelled


def test_a_typed_name_stays_and_a_failure_is_one_sentence_said_once(hospitals):
    tables = labelled(3)
    hospitals.offer("uneven", tables | {BRNO: tables[BRNO].rename(columns={"x": "y"})})
    run = hospitals.submit("fit", name="my-trial", dataset="uneven")
    sentence = hospitals.failure(run)
    assert sentence.count(": ") == 1 and "is missing" in sentence
    assert hospitals.api.get(f"/flow_runs/{run}").json()["name"] == "my-trial"
    log = "\n".join(hospitals.logs(run))
    assert log.count("is missing") == 1
    assert not [noise for noise in ("NoneType", "type=FAILED", "Traceback", "state Completed") if noise in log]
    errors = {"logs": {"flow_run_id": {"any_": [run]}, "level": {"ge_": logging.ERROR}}}
    (error,) = hospitals.api.post("/logs/filter", json=errors).json()
    assert "is missing" in error["message"]


def test_the_log_has_no_line_for_each_finished_task(hospitals):
    hospitals.offer("even", labelled(3))
    run = hospitals.complete("fit", dataset="even")
    for each in [run, *(child["id"] for child in hospitals.children(run))]:
        assert sum("Finished" in line for line in hospitals.logs(each)) == 1


@pytest.mark.slow
def test_a_schedule_with_no_dataset_says_so(hospitals):
    schedules = f"/deployments/{hospitals.deployment('apply')['id']}/schedules"
    (schedule,) = hospitals.api.post(schedules, json=[{"schedule": {"cron": "0 3 * * *"}}]).json()
    query = {"deployments": {"name": {"any_": ["apply"]}}, "flow_runs": {"state": {"type": {"any_": ["SCHEDULED"]}}}}
    run = eventually(lambda: hospitals.api.post("/flow_runs/filter", json=query).json())[0]["id"]
    hospitals.set_state(run, "SCHEDULED")  # night falls now
    message = hospitals.failure(run)
    hospitals.api.delete(f"{schedules}/{schedule['id']}")
    assert "no dataset was named. Give the run, or its schedule, the parameter `dataset`." in message
    assert hospitals.api.get(f"/flow_runs/{run}").json()["name"].startswith("apply to no dataset, 20")
