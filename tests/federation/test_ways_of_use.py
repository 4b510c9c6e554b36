"""Scheduled, and from the Prefect UI."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

from securefedyj.parameters import fitted_recipe
from tests.browser import browser_page
from tests.federation.hospitals import ALBA, eventually, three_tables

CHECKOUT = Path(__file__).resolve().parents[2]


def python(*arguments, cwd, **environment):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_prefect_deploy_makes_a_schedule_that_is_ready_to_switch_on(hospitals, tmp_path):
    tables = hospitals.offer("scheduled", three_tables())
    shutil.copy(CHECKOUT / "prefect.yaml", tmp_path)
    python("-m", "prefect", "--no-prompt", "deploy", "--all", cwd=tmp_path)
    fit = hospitals.deployment("fit")
    (schedule,) = fit["schedules"]
    assert not schedule["active"] and not fit["pull_steps"]
    assert hospitals.deployment("apply")["work_pool_name"] == "securefedyj"

    python(CHECKOUT / "examples/scheduled/nightly.py", "scheduled", cwd=tmp_path)
    query = {"deployments": {"id": {"any_": [fit["id"]]}}, "flow_runs": {"state": {"type": {"any_": ["SCHEDULED"]}}}}
    tonight = eventually(lambda: hospitals.api.post("/flow_runs/filter", json=query).json())[0]
    assert tonight["auto_scheduled"] and "T02:00:00" in tonight["expected_start_time"]
    hospitals.set_state(tonight["id"], "SCHEDULED")  # night falls now
    assert hospitals.outcome(tonight["id"])["type"] == "COMPLETED"
    hospitals.api.patch(f"/deployments/{fit['id']}/schedules/{schedule['id']}", json={"active": False})
    parameters = hospitals.assert_fitted("scheduled", tables)

    hospitals.offer("scheduled", {name: table.head(7) for name, table in tables.items()})
    hospitals.complete("apply", dataset="scheduled")
    assert len(hospitals.features(ALBA, "scheduled", parameters.version)) == 7


@contextmanager
def deployment_with(hospitals, **parameters):
    """The fit's deployment, by its path in the API. Afterwards it has its own parameters and schedules again."""
    before = hospitals.deployment("fit")
    path = f"/deployments/{before['id']}"
    hospitals.api.patch(path, json={"parameters": parameters}).raise_for_status()
    try:
        yield path
    finally:
        own = {schedule["id"] for schedule in before["schedules"]}
        for added in {schedule["id"] for schedule in hospitals.deployment("fit")["schedules"]} - own:
            hospitals.api.delete(f"{path}/schedules/{added}")
        hospitals.api.patch(path, json={"parameters": before["parameters"]})


def next_run_now(hospitals, schedule):
    def upcoming():
        query = {"flow_runs": {"state": {"type": {"any_": ["SCHEDULED"]}}}}
        runs = hospitals.api.post("/flow_runs/filter", json=query).json()
        return [run["id"] for run in runs if (run["created_by"] or {}).get("id") == schedule["id"]]

    run = eventually(upcoming)[0]
    hospitals.set_state(run, "SCHEDULED")
    return run


def test_a_schedule_saved_in_the_dialog_keeps_the_deployments_terms(hospitals):
    hospitals.offer("hourly", three_tables())
    terms = {"dataset": "hourly", "exclude": ["base_excess"], "recipe": "[privacy]\nepsilon = 0.01"}
    with deployment_with(hospitals, **terms) as path:
        with browser_page(1280, 1400) as page:
            page.set_default_timeout(60_000)
            page.goto(f"{hospitals.stack.ui_url}/v2/deployments/deployment/{path.rpartition('/')[2]}")
            page.get_by_role("button", name="Schedule", exact=True).click()
            page.get_by_role("switch", name="standardize").dblclick()  # on, and off again
            with page.expect_response(lambda response: response.url.endswith("/schedules")) as saved:
                page.get_by_role("button", name="Save").click()
            (schedule,) = saved.value.json()
        assert schedule["parameters"] == {"columns": None, "exclude": None, "recipe": None, "standardize": False}
        run = next_run_now(hospitals, schedule)
        state = hospitals.outcome(run)

    assert state["type"] == "COMPLETED", state["message"]
    assert hospitals.api.get(f"/flow_runs/{run}").json()["parameters"] == terms
    fitted = fitted_recipe(hospitals.latest("hourly"))
    assert list(fitted.columns) == ["crp"] and fitted.privacy.epsilon == 0.01
    query = {"artifacts": {"flow_run_id": {"any_": [run]}, "key": {"any_": ["securefedyj-parameters"]}}}
    (table,) = hospitals.api.post("/artifacts/filter", json=query).json()
    assert "swamped by noise" in table["data"] and "best fit" not in table["data"]


def test_a_schedule_that_contradicts_its_deployment_runs_nothing(hospitals):
    with deployment_with(hospitals, dataset="hourly", recipe="private") as path:
        nightly = {"schedule": {"cron": "0 3 * * *"}, "parameters": {"recipe": "plain"}}
        (schedule,) = hospitals.api.post(f"{path}/schedules", json=[nightly]).json()
        run = next_run_now(hospitals, schedule)
        assert "another `recipe` than its deployment" in hospitals.failure(run)
    assert not hospitals.children(run)


def test_a_fit_can_be_started_and_followed_in_the_ui(hospitals):
    markup = "__x__ <b>*y*</b> [z](w)"
    tables = hospitals.offer("labs", {name: t.assign(**{markup: t["crp"]}) for name, t in three_tables().items()})

    def submit():
        with page.expect_response(lambda response: response.url.endswith("/create_flow_run")) as submitted:
            page.get_by_role("button", name="Submit").click()
        return submitted.value.json()["id"]

    with browser_page(1280, 1000) as page:
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        page.goto(f"{hospitals.stack.ui_url}/deployments/deployment/{hospitals.deployment('fit')['id']}")
        page.get_by_role("button", name="Run", exact=True).click()
        page.get_by_text("Custom run").click()
        expect(page.get_by_text("The dataset's name, as every center lists it")).to_be_visible()
        expect(page.get_by_text("Columns to leave as they are.")).to_be_visible()
        expect(page.get_by_text("the name of a recipe in the coordinator's folder")).to_be_visible()
        expect(page.get_by_role("switch").first).to_be_checked()
        page.get_by_role("button", name="Dismiss").click()
        page.get_by_role("group").get_by_role("textbox").first.fill("labs")
        run = submit()
        assert hospitals.outcome(run)["type"] == "COMPLETED"
        hospitals.assert_fitted("labs", tables)

        eventually(lambda: "await features" in [task["name"] for task in hospitals.tasks(run)])
        page.goto(f"{hospitals.stack.ui_url}/runs/flow-run/{run}")
        for tab, texts in {
            "Subflow Runs": [f"fit ({ALBA})"],
            "Task Runs": ["combine 1", "publish parameters"],
            "Artifacts": ["Progress of the fit", "securefedyj-parameters"],
        }.items():
            page.get_by_role("listitem").get_by_text(tab, exact=True).last.click()
            for text in texts:
                expect(page.get_by_text(text).first).to_be_visible()
        page.get_by_text("securefedyj-parameters").first.click()
        for text in ("base_excess", markup, "best fit"):
            expect(page.get_by_role("table").get_by_text(text, exact=True).first).to_be_visible()
