import json
from functools import partial

import numpy as np
import pandas as pd
import pytest

from securefedyj.parameters import fitted_recipe
from securefedyj_core.recipe.document import plain_recipe
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.recipe.planner import stages
from securefedyj_core.statistics.fit import replay
from securefedyj_core.statistics.statistic import Terms
from tests import reference
from tests.command import securefedyj as command
from tests.federation.hospitals import ALBA, BRNO, CENTERS, eventually, patients, three_tables


@pytest.mark.first_fit
def test_a_fit_gives_the_exact_pooled_result_with_one_task_per_party_and_iteration(hospitals):
    tables = hospitals.offer("basic", three_tables())
    run = hospitals.complete("fit", dataset="basic", exact=True)
    parameters = hospitals.assert_fitted("basic", tables)
    hospitals.assert_left_nothing(run)
    assert parameters.version in hospitals.state(run)["message"]

    for column, found in parameters.to_frame().iterrows():
        exact = reference.fit(pd.concat(tables.values())[column])
        assert found["status"] == exact["status"]
        assert found["lambda"] == pytest.approx(exact["lambda"], rel=1e-9, abs=1e-9)
        assert (found["mean"], found["std"]) == pytest.approx((exact["mean"], exact["std"]), rel=1e-6)
        features = pd.concat(hospitals.features(name, "basic") for name in CENTERS)
        np.testing.assert_allclose(features[column], exact["standardized"], rtol=0, atol=1e-6)

    folder = f"output/basic/{parameters.version}"
    files = ["certificate.json", "features.parquet", "manifest.json", "params.json", "report.html"]
    for name in CENTERS:
        assert hospitals.outputs("basic")[name] == [*(f"{folder}/{file}" for file in files), "output/basic/latest.json"]
        assert json.loads(hospitals.buckets[name].get(f"{folder}/params.json"))["version"] == parameters.version
        assert list(hospitals.features(name, "basic", parameters.version)["code"]) == list(tables[name]["code"])
        assert not list((hospitals.folders[name] / "state/spool").iterdir())

    record = json.loads(
        (hospitals.folders["coordinator"] / f"state/versions/{parameters.version}/run.json").read_text()
    )
    steps = range(1, record["iterations"] + 1)

    def completed(run):
        return sorted(task["name"] for task in hospitals.tasks(run) if task["state_type"] == "COMPLETED")

    eventually(lambda: [name for name in completed(run) if "combine" in name] == sorted(f"combine {n}" for n in steps))
    tasks = ["prepare", *(f"contribute {n}" for n in steps), "finalise", "transform"]
    expected = sorted(sorted(f"{task} ({name})" for task in tasks) for name in CENTERS)
    eventually(lambda: sorted(completed(child["id"]) for child in hospitals.children(run)) == expected)

    # The audit log holds all that was opened: exactly the bits that the published parameters imply.
    entries = [entry for entry in hospitals.audit(ALBA) if entry["job"] == parameters.version]
    plan = Plan(plain_recipe(standardize=True), ("crp", "base_excess"), Terms(exact=True))
    implied = replay(partial(stages, plan), fitted_recipe(parameters).findings(plan))
    assert [e["bits"] for e in entries if e["event"] == "opened"] == [np.packbits(b).tobytes().hex() for b in implied]
    events = [entry["event"] for entry in entries if entry["event"] != "opened"]
    assert events == ["job", "read", "summarised", "fitted", "wrote", "finished"]
    printed = command("center", "audit", "--config", hospitals.config(ALBA)).stdout
    assert f"{parameters.version}  wrote" in printed


@pytest.mark.slow
def test_two_jobs_at_once_do_not_mix(hospitals):
    datasets = {name: hospitals.offer(name, three_tables(seed)) for name, seed in (("left", 10), ("right", 0))}
    runs = [hospitals.submit("fit", dataset=name) for name in datasets]
    assert [hospitals.outcome(run)["type"] for run in runs] == ["COMPLETED"] * 2
    left, right = (hospitals.api.get(f"/flow_runs/{run}").json() for run in runs)
    assert max(left["start_time"], right["start_time"]) < min(left["end_time"], right["end_time"])
    for name, tables in datasets.items():
        hospitals.assert_fitted(name, tables)


@pytest.mark.slow
def test_three_nights_unchanged_then_3_more_rows_then_300_more(hospitals):
    for name in CENTERS:
        hospitals.configure(name, policy={"least_changed_rows": 50})
    tables = hospitals.offer("nightly", three_tables())
    hospitals.complete("fit", dataset="nightly")
    first = hospitals.latest("nightly")

    def night(more_rows):
        grown = tables | {BRNO: pd.concat([tables[BRNO], patients(100, more_rows)]).sample(frac=1, random_state=1)}
        hospitals.offer("nightly", grown)
        return hospitals.state(hospitals.complete("fit", dataset="nightly")), grown

    state, _ = night(0)
    second = hospitals.latest("nightly")
    assert state["name"] == "Completed" and second == first and second.version != first.version

    opened_before = sum(entry["event"] == "opened" for entry in hospitals.audit(BRNO))
    state, grown = night(3)
    assert state["name"] == "Reused" and BRNO in state["message"]
    assert hospitals.latest("nightly").version == second.version
    assert sum(entry["event"] == "opened" for entry in hospitals.audit(BRNO)) == opened_before
    assert (
        "least_changed_rows" in [entry for entry in hospitals.audit(BRNO) if entry["event"] == "refused"][-1]["reason"]
    )
    np.testing.assert_allclose(hospitals.features(BRNO, "nightly")["crp"], second.transform(grown[BRNO])["crp"])

    by_hand = command("fit", "nightly", "--config", hospitals.config("coordinator"))
    assert f"as version {second.version}" in by_hand.stderr and "base_excess" in by_hand.stdout

    state, grown = night(300)
    assert state["name"] == "Completed" and hospitals.assert_fitted("nightly", grown) != first


def test_check_names_what_would_stop_a_fit(hospitals):
    tables = hospitals.offer("checked", three_tables())
    hospitals.offer("unlike", tables | {BRNO: tables[BRNO].drop(columns="crp")})
    assert "ok    dataset checked" in command("check", "--config", hospitals.config(ALBA)).stdout
    lines = command("check", "--config", hospitals.config("coordinator"), status=1).stdout.splitlines()
    assert [line[:4] for line in lines] == ["ok  "] * 7 + ["FAIL"]
    assert f'{BRNO}: column "crp" is missing' in lines[-1]

    hospitals.configure(ALBA, mailbox={"location": "s3://absent"}, prefect_api_url=f"{hospitals.stack.s3_url}/api")
    printed = command("check", "--config", hospitals.config(ALBA), status=1).stdout
    assert "Correct `prefect_api_url`" in printed and "bucket that does not exist" in printed
