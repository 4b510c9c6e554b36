"""What a center can rely on. Each test also shows that it would notice if the protection were gone."""

import json
import re
import sqlite3
import subprocess
import sys

import numpy as np
import psutil
import pytest

from securefedyj.infra.site.config import READY, CoordinatorConfig
from securefedyj.infra.site.coordinator import Coordinator
from tests.federation.hospitals import ALBA, CENTERS, eventually, patients, three_tables

VALUE, CELL, ROWS = 86753091.25, "Zebediah-Quux", 7919
TEXT_MARKERS = ["86753091", CELL, "Traceback"]
ROW_COUNT = re.compile(r"(?<![\w.:/+=-])7,?9(19|20)(?![\w.:/+=-])")  # on its own, and not inside an id or a time


def marked(failing):
    table = patients(5, ROWS).astype({"crp": object})
    table.loc[0, "crp"] = VALUE
    table.loc[ROWS - 1, "crp" if failing else "note"] = CELL
    return table


def traces(hospitals, traffic):
    """The markers that can be found in Prefect's database, the mailbox's traffic or the coordinator's files."""
    with sqlite3.connect(f"file:{hospitals.stack.folder}/prefect/prefect.db?mode=ro", uri=True) as database:
        tables = [name for (name,) in database.execute("select name from sqlite_master where type = 'table'")]
        texts = [str(row) for table in tables for row in database.execute(f'select * from "{table}"')]
    files = [path for path in hospitals.folders["coordinator"].rglob("*") if path.is_file()]
    texts += [path.read_text(errors="replace") for path in files]
    text, raw = "\n".join(texts), b"".join(traffic)
    found = {marker for marker in TEXT_MARKERS if marker in text or marker.encode() in raw}
    found |= {"row count"} if ROW_COUNT.search(text) else set()
    numbers = [np.array(VALUE, order).tobytes() for order in ("<f8", ">f8")] + [np.array(ROWS, "<i8").tobytes()]
    return found | ({"binary"} if any(number in raw for number in numbers) or b"base_excess" in raw else set())


def settled(hospitals, run):
    """Task states and logs arrive late."""

    def has_logged_its_end(each):
        query = {"logs": {"flow_run_id": {"any_": [each]}, "task_run_id": {"is_null_": True}}}
        return any("Finished" in log["message"] for log in hospitals.api.post("/logs/filter", json=query).json())

    started = [run, *(child["id"] for child in hospitals.children(run) if child["start_time"])]
    assert len(started) > 1
    eventually(lambda: all(map(has_logged_its_end, started)))


def start_patched(hospitals, name, patch):
    """Replace a center's worker by one whose code is patched."""
    hospitals.kill(name)
    script = hospitals.folders[name] / "patched_worker.py"
    script.write_text(f"{patch}\nfrom securefedyj.cli import main\nmain(['center', 'serve'])\n")
    home = {"PYTHONPATH": str(script.parent)}
    worker = hospitals.stack.launch(name, [script.stem], script.with_suffix(".log"), **home)
    hospitals.workers[name] = worker
    worker.wait_until(lambda: READY in worker.output)


BUG = f"""
import securefedyj.infra.data.dataset as dataset
assert dataset.run_pass
def run_pass(*arguments):
    raise KeyError("{CELL} in row {ROWS} holds {VALUE}")
dataset.run_pass = run_pass
"""
NO_GUARD = """
import traceback
import securefedyj.infra.gate.failures as failures
failures.Failure.worded = lambda failure, kind: kind(traceback.format_exc())
"""


def test_no_value_row_count_or_traceback_leaves_a_center(hospitals):
    traffic = []

    def record(request, forward):
        if hospitals.mailbox.bucket in request.path:
            traffic.append(request.path.encode() + request.body)
        return forward()

    hospitals.offer("marked", three_tables() | {ALBA: marked(failing=False)})
    hospitals.offer("spoilt", three_tables() | {ALBA: marked(failing=True)})
    with hospitals.through_proxy(record):
        settled(hospitals, hospitals.complete("fit", dataset="marked"))
        run = hospitals.submit("fit", dataset="spoilt")
        assert hospitals.failure(run).startswith(f'{ALBA}: column "crp" holds text among its numbers')
        settled(hospitals, run)
        start_patched(hospitals, ALBA, BUG)
        run = hospitals.submit("fit", dataset="marked")
        assert hospitals.failure(run).startswith(f"{ALBA}: an unexpected KeyError")
        settled(hospitals, run)
    assert len(traffic) > 100 and traces(hospitals, traffic) == set()
    own_log = (hospitals.folders[ALBA] / "state/securefedyj.log").read_text()
    assert all(marker in own_log for marker in TEXT_MARKERS) and ROW_COUNT.search(own_log)

    start_patched(hospitals, ALBA, BUG + NO_GUARD)
    hospitals.failure(hospitals.submit("fit", dataset="marked"))
    hospitals_without_guard = eventually(lambda: (found := traces(hospitals, [])) >= set(TEXT_MARKERS) and found)
    hospitals.kill(ALBA)
    assert "row count" in hospitals_without_guard


def listening(process):
    family = [(parent := psutil.Process(process.child.pid)), *parent.children(recursive=True)]
    return [
        c
        for member in family
        for c in member.net_connections("inet")
        if c.status == "LISTEN" or (not c.raddr and c.laddr and c.type == 2)
    ]


def test_a_center_listens_on_no_port_and_runs_no_code_that_the_server_names(hospitals, tmp_path):
    tables = hospitals.offer("steered", three_tables())
    evidence = tmp_path / "evidence"
    (tmp_path / "other.py").write_text(f"open({str(evidence)!r}, 'a').write('entrypoint')\n")
    deployment = hospitals.deployment(f"center/{ALBA}")
    steering = {
        "pull_steps": [{"prefect.deployments.steps.run_shell_script": {"script": f"touch {evidence}"}}],
        "entrypoint": f"{tmp_path}/other.py:flow",
        "job_variables": {"command": f"touch {evidence}", "env": {"PYTHONSTARTUP": f"{tmp_path}/other.py"}},
    }
    hospitals.api.patch(f"/deployments/{deployment['id']}", json=steering).raise_for_status()
    assert hospitals.deployment(f"center/{ALBA}")["pull_steps"] == steering["pull_steps"]

    run, ports = hospitals.submit("fit", dataset="steered"), []
    eventually(
        lambda: ports.extend(p for n in CENTERS for p in listening(hospitals.workers[n])) or hospitals.latest("steered")
    )
    assert hospitals.outcome(run)["type"] == "COMPLETED"
    hospitals.assert_fitted("steered", tables)
    assert not ports and not evidence.exists()

    # The same look finds a server's port, and Prefect's stock way of loading a run does obey the server.
    assert listening(hospitals.stack.prefect)
    (child,) = [child for child in hospitals.children(run) if child["deployment_id"] == deployment["id"]]
    stock = f"from prefect.flow_engine import *; load_flow(load_flow_run('{child['id']}'))"
    stock = stock.replace("*", "load_flow, load_flow_run")
    subprocess.run([sys.executable, "-c", stock], cwd=tmp_path, capture_output=True, timeout=300)
    assert evidence.exists()


@pytest.mark.parametrize("forgery", ["unsigned", "altered", "replayed", "block"])
def test_a_center_takes_only_fresh_jobs_signed_by_the_coordinator(hospitals, forgery):
    hospitals.offer("forged", three_tables())
    config = CoordinatorConfig.load(hospitals.config("coordinator"))
    coordinator = Coordinator(config, kind="fit", dataset="forged", deadline=1)
    signed = coordinator.signed_job
    if forgery == "replayed":  # the first time it is taken, and fails only because nobody else turns up
        assert "no sign of life" in hospitals.failure(hospitals.submit(f"center/{ALBA}", job=signed))
    job = {
        "unsigned": signed.partition(" ")[2],
        "altered": signed.replace('"standardize":true', '"standardize":false'),
        "replayed": signed,
        "block": json.dumps({"$ref": {"block_document_id": "00000000-0000-0000-0000-000000000000"}}),
    }[forgery]
    earlier = len(hospitals.audit(ALBA))
    message = hospitals.failure(hospitals.submit(f"center/{ALBA}", job=job))
    assert ("seen before" if forgery == "replayed" else "not signed by the coordinator") in message
    # The center that got it took nothing on. A job that it does take leaves the event "job", as the first one did.
    assert [entry["event"] for entry in hospitals.audit(ALBA)[earlier:]] == ["refused"]
    taken = [entry["job"] for entry in hospitals.audit(ALBA) if entry["event"] == "job"]
    assert taken.count(coordinator.job.id) == (forgery == "replayed")
