"""`run` and `demo`, each with servers of its own."""

import json
import math
import os
import re
import signal
import subprocess
import sys

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

import securefedyj
from tests import cases, reference
from tests.browser import browser_page
from tests.command import securefedyj as command
from tests.federation.hospitals import FINAL, PatientTransport, eventually
from tests.shared import shared


@pytest.fixture
def start(tmp_path):
    """Starts the command. Afterwards none of its processes, and none of its temporary files, may be left."""
    (tmp_path / "tmp").mkdir()
    started = []

    def start(*arguments):
        command = [sys.executable, "-P", "-m", "securefedyj", *map(str, arguments)]
        options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path / "tmp")}, "text": True}
        started.append(process := psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options))
        return process

    def read_until(process, words):
        """What it printed, and the processes that it has started by then."""
        printed = ""
        while words not in printed:
            printed += (line := process.stdout.readline())
            assert line, printed
        started.extend(children := process.children(recursive=True))
        return printed, children

    start.read_until = read_until
    yield start
    left = [process for process in started if is_alive(process)]
    for process in left:
        process.kill()
    assert not left
    assert not [path for path in (tmp_path / "tmp").iterdir() if path.is_dir()]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def small_tables(folder, last="9"):
    """They are too small for the default policy."""
    for name in "ab":
        (folder / f"{name}.csv").write_text(f"x\n1\n2\n{last}\n")
    return "a.csv", "b.csv", "--exact"


@pytest.mark.slow
def test_run_on_the_four_hospitals_agrees_with_the_reference(start, tmp_path):
    files = [shared(f"data/heart/{name}.csv") for name in cases.HEART]
    process = start("run", *files, "--exclude=num", "--exact", "--accept=all", "--out=out")
    _, children = start.read_until(process, "Fitting")
    assert len(children) >= 6
    assert {c.laddr.ip for child in children for c in child.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
    printed = process.communicate(timeout=600)[0]
    assert process.returncode == 0, printed
    assert re.search(r"thal +0\.6517\d+ .* optimum\n", printed), printed

    out, expected = tmp_path / "out", cases.load("real")["heart"]
    columns = json.loads((out / "params.json").read_text())["columns"]
    assert [*columns, "num"] == list(expected)
    for name, column in columns.items():
        cases.assert_agrees(column, expected[name], name)
    for name, table in cases.heart_frames().items():
        features = pd.read_csv(out / f"{name}.csv", float_precision="round_trip")
        pd.testing.assert_frame_equal(
            features, securefedyj.Parameters.load(out / "params.json").transform(table), rtol=1e-14
        )
        assert (out / f"{name}.report.html").exists()
    assert "Verified" in command("verify", out / "params.json", "--roster", out / "roster.json").stdout
    record = json.loads((out / "run.json").read_text())
    assert record["rounds"] <= 200 and list(record["parties"]) == cases.HEART


@pytest.mark.slow
def test_twenty_centers_share_one_prefect_server(start, tmp_path):
    values = np.random.default_rng(0).gamma(2, 3, (20, 15))
    for number, part in enumerate(values):
        pd.DataFrame({"x": part}).to_csv(tmp_path / f"center{number}.csv", index=False)
    process = start("run", *tmp_path.glob("*.csv"), "--exact", "--out", "out")
    start.read_until(process, "Fitting")
    printed = process.communicate(timeout=1800)[0]
    assert process.returncode == 0, printed
    found = json.loads((tmp_path / "out/params.json").read_text())["columns"]["x"]
    cases.assert_agrees(found, reference.fit(values.ravel()))


@pytest.mark.slow
def test_ctrl_c_stops_everything_and_writes_nothing(start, tmp_path):
    process = start("run", *small_tables(tmp_path), "--out", "out")
    assert "helper" in start.read_until(process, "Fitting")[0]
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=120)[0] and process.returncode == 130
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "b.csv", "tmp"]


@pytest.mark.server
@pytest.mark.parametrize(
    ("last", "flags", "words"), [("inf", ["--exact"], 'column "x" holds an infinite value'), ("9", [], "`--exact`")]
)
def test_what_simulate_refuses_is_refused_before_any_server_starts(tmp_path, last, flags, words):
    files = small_tables(tmp_path, last)[:2]
    said = command("run", *files, *flags, "--out=out", cwd=tmp_path, status=1).stderr
    assert words in said and "Starting" not in said and not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_stop_after_the_fit_names_the_center_and_the_flag_and_writes_nothing(start, tmp_path):
    random = np.random.default_rng(0)
    for name, factor in {"a": 1, "b": 1, "c": 88.4}.items():
        values = factor * random.lognormal(0, 0.25, 60 if name == "c" else 300)
        pd.DataFrame({"creatinine": values.round(2)}).to_csv(tmp_path / f"{name}.csv", index=False)
    process = start("run", "a.csv", "b.csv", "c.csv", "--out=out")
    start.read_until(process, "Fitting")
    printed = process.communicate(timeout=600)[0]
    assert re.search(r"c: .*creatinine.*--accept", printed), printed
    assert process.returncode == 1 and not (tmp_path / "out").exists()


@pytest.mark.slow
def test_keep_leaves_the_ui_up_until_ctrl_c(start, tmp_path):
    flags = ["--keep", "--format=parquet", "--missing=x=2", "--rename=x=z", "--decimal=.", "--clip=9", "--max-abs=100"]
    process = start("run", *small_tables(tmp_path), "--out", "out", *flags)
    address = re.search(r"http://127.0.0.1:\d+", start.read_until(process, "Prefect UI")[0])[0]
    assert httpx.get(address, trust_env=False, follow_redirects=True).is_success
    assert list(pd.read_parquet(tmp_path / "out/a.parquet")["z"]) == pytest.approx([-1, math.nan, 1], nan_ok=True)
    eventually(lambda: process.status() == "sleeping")
    process.send_signal(signal.SIGINT)
    assert process.wait(120) == 0


RECIPE = """
format_version = 1
describe = true
numbers = { impute = "median" }
columns.cp = { kind = "category", levels = [1, 2, 3] }
split = { test = 0.2, folds = 2 }
"""


@pytest.mark.server
def test_run_writes_what_simulate_writes_and_the_ui_then_offers_the_same_terms(start, tmp_path):
    """With SCREENSHOTS set to a folder, this also makes the pictures for the docs."""
    random = np.random.default_rng(0)
    for name in "abc":
        columns = {
            "crp": random.lognormal(size=60),
            "cp": random.integers(1, 4, 60),
            "num": random.integers(5, size=60),
        }
        pd.DataFrame(columns | {"score": [3, 5, *[0] * 58]}).to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "recipe.toml").write_text(RECIPE)
    (tmp_path / "policy.toml").write_text("[policy]\nleast_count = 20\n")
    terms = ["a.csv", "b.csv", "c.csv", "--exclude=num", "--recipe=recipe.toml", "--policy=policy.toml"]
    process = start("run", *terms, "--out=out", "--keep")
    command("simulate", *terms, "--out=simulated", cwd=tmp_path)
    printed, children = start.read_until(process, "Prefect UI")
    assert {c.laddr.ip for child in children for c in child.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
    assert re.search(r"score .* withheld", printed) and "withheld by `least_" in printed, printed
    assert 'approval = "recipes"' in printed and "Iteration" not in printed
    config = re.search(r"center audit --config (.+)", printed)[1]
    assert "wrote" in command("center", "audit", "--config", config).stdout

    out, simulated = tmp_path / "out", tmp_path / "simulated"
    assert set(os.listdir(out)) == {*os.listdir(simulated), "certificate.json", "roster.json"}
    assert {"a.fold1.csv", "a.split.csv", "description.csv"} < set(os.listdir(out))
    for file in simulated.glob("*.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(out / file.name), pd.read_csv(file), rtol=1e-6, atol=1e-6)

    address = re.search(r"http://127.0.0.1:\d+", printed.splitlines()[-1])[0]
    api = httpx.Client(base_url=f"{address}/api", timeout=60, trust_env=False, transport=PatientTransport())
    deployment = api.get("/deployments/name/securefedyj-fit/fit").json()
    with browser_page(1280, 1000) as page:

        def screenshot(name):
            if folder := os.environ.get("SCREENSHOTS"):
                page.wait_for_timeout(10_000)
                page.screenshot(path=f"{folder}/{name}.png")

        def submit():
            with page.expect_response(lambda response: response.url.endswith("/create_flow_run")) as submitted:
                page.get_by_role("button", name="Submit").click()
            return submitted.value.json()

        page.set_default_timeout(60_000)
        deployment_page = f"deployments/deployment/{deployment['id']}"
        page.goto(f"{address}/{deployment_page}")
        expect(page.get_by_text("nightly").first).to_be_visible(timeout=60_000)
        page.goto(f"{address}/v2/{deployment_page}/run")  # the newer UI, to which the address itself leads
        expect(page.get_by_text("The dataset's name").first).to_be_visible(timeout=60_000)
        screenshot("ui-form")
        run = submit()
        eventually(lambda: api.get(f"/flow_runs/{run['id']}").json()["state_type"] in FINAL)
        page.goto(f"{address}/v2/runs/flow-run/{run['id']}")
        screenshot("ui-run")
    assert {name: run["parameters"][name] for name in ("dataset", "exclude", "recipe")} == {
        "dataset": "data",
        "exclude": ["num"],
        "recipe": "recipe",
    }
    state = api.get(f"/flow_runs/{run['id']}").json()["state"]
    assert state["type"] == "COMPLETED", state["message"]
    process.send_signal(signal.SIGINT)
    assert process.wait(120) == 0


@pytest.mark.server
def test_kill_9_leaves_no_server_and_no_copy_of_the_data(start, tmp_path):
    process = start("run", *small_tables(tmp_path), "--out", "out")
    start.read_until(process, "Starting a worker")
    children = eventually(lambda: len(found := process.children()) == 5 and found)
    assert list((tmp_path / "tmp").iterdir())
    process.kill()
    process.wait()
    eventually(lambda: not any(map(is_alive, children)), 60)
    assert not list((tmp_path / "tmp").iterdir())
