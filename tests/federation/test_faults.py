import signal
import threading
import time

import pytest

from securefedyj.infra.gate import keys
from securefedyj.infra.local.processes import stop
from securefedyj_core.protocol.identity import Roster
from tests.command import securefedyj as command
from tests.federation.hospitals import ALBA, BRNO, CENTERS, CORDOBA, FINAL, MID_FIT, eventually, patients, three_tables
from tests.federation.threads import labelled

DEADLINE = 20  # a worker that misses the event of a new run finds it only at its next poll


def on_first(method, *fragments, action):
    """A proxy handler that calls `action` just before the first matching request goes through."""
    once = threading.Lock()

    def handle(request, forward):
        if request.method == method and all(f in request.path for f in fragments) and once.acquire(blocking=False):
            action()
        return forward()

    handle.has_fired = once.locked
    return handle


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["mid-fit", "offline", "writing"])
def test_a_dead_center_is_named_and_the_retry_gives_the_pooled_fit(hospitals, moment):
    dataset = f"dead-{moment}"
    tables = hospitals.offer(dataset, three_tables())
    hospitals.configure("coordinator", deadline=DEADLINE)
    where = {"mid-fit": (f"/{BRNO}/", MID_FIT), "writing": (hospitals.buckets[BRNO].bucket, "params.json")}
    if moment == "offline":
        hospitals.kill(BRNO)
    with hospitals.through_proxy(on_first("PUT", *where.get(moment, ["never"]), action=lambda: hospitals.kill(BRNO))):
        run = hospitals.submit("fit", dataset=dataset)
        assert hospitals.failure(run).startswith(f"{BRNO}: no sign of life for {DEADLINE} s")
    assert hospitals.latest(dataset) is None
    left_behind = hospitals.outputs(dataset).get(BRNO, [])
    assert bool(left_behind) == (moment == "writing") and all("/.staging/" in key for key in left_behind)
    hospitals.start([BRNO])
    assert not hospitals.outputs(dataset)
    assert not (hospitals.folders[BRNO] / "state/spool").exists()

    hospitals.set_state(run, "SCHEDULED")  # what the UI's Retry button does
    assert hospitals.outcome(run)["type"] == "COMPLETED"
    hospitals.assert_fitted(dataset, tables)


@pytest.mark.slow
def test_centers_end_their_runs_and_empty_the_mailbox_when_the_coordinator_dies(hospitals):
    hospitals.offer("orphaned", three_tables())
    hospitals.configure("coordinator", deadline=DEADLINE)
    with hospitals.through_proxy(on_first("PUT", MID_FIT, action=lambda: hospitals.kill("coordinator"))):
        run = hospitals.submit("fit", dataset="orphaned")
        eventually(lambda: [child["state_type"] for child in hospitals.children(run)] == ["FAILED"] * 3)
    assert {key.partition("/")[0] for key in hospitals.mailbox.keys("")} == {"coordinator"}
    hospitals.start(["coordinator"])
    assert hospitals.state(run)["type"] == "CRASHED"
    assert not hospitals.mailbox.keys("")


@pytest.mark.slow
def test_a_slow_center_is_waited_for_and_a_replaced_dataset_is_read_in_one_version(hospitals):
    tables = hospitals.offer("slow", three_tables())
    hospitals.configure("coordinator", deadline=DEADLINE)
    slow = on_first("GET", hospitals.buckets[BRNO].bucket, "input/slow", action=lambda: time.sleep(2 * DEADLINE))
    new_table = patients(77, 500).to_csv(index=False).encode()
    replace = on_first("PUT", MID_FIT, action=lambda: hospitals.buckets[ALBA].put("input/slow/table.csv", new_table))
    polls = []

    def handle(request, forward):
        if request.method == "GET" and f"/{BRNO}/" in request.path and "0001-notice-02" in request.path:
            polls.append(request)
        return slow(request, lambda: replace(request, forward))

    with hospitals.through_proxy(handle):
        hospitals.complete("fit", dataset="slow")
    assert slow.has_fired() and replace.has_fired()
    hospitals.assert_fitted("slow", tables)
    assert 3 < len(polls) < 3 * 60  # three parties wait; without backing off, each would ask 1,600 times


@pytest.mark.slow
def test_the_fit_finishes_across_a_restart_of_the_prefect_server(hospitals):
    tables = hospitals.offer("restart", three_tables())
    restart = on_first("PUT", MID_FIT, action=lambda: stop(hospitals.stack.prefect))
    with hospitals.through_proxy(restart):
        run = hospitals.submit("fit", dataset="restart")
        eventually(lambda: hospitals.stack.prefect.child.poll() is not None)
        hospitals.stack.start_prefect()
        hospitals.stack.await_prefect()
        assert hospitals.outcome(run)["type"] == "COMPLETED"
    hospitals.assert_fitted("restart", tables)
    eventually(lambda: [child["state_type"] for child in hospitals.children(run)] == ["COMPLETED"] * 3)


def pressing(hospitals, state, *fragments):
    """A proxy handler that does to `handle.run` what a button in the UI does, just before a write."""

    def press():
        hospitals.api.post(f"/flow_runs/{handle.run}/set_state", json={"state": state}).raise_for_status()

    handle = on_first("PUT", *fragments, action=press)
    return handle


CANCEL = {"type": "CANCELLING"}
SUSPEND = {"type": "PAUSED", "name": "Suspended", "state_details": {"pause_reschedule": True}}


@pytest.mark.parametrize(
    ("button", "write", "words"),
    [
        pytest.param(CANCEL, MID_FIT, "was cancelled", marks=pytest.mark.slow),
        (CANCEL, "/.staging/", "was cancelled"),
        (SUSPEND, MID_FIT, "was suspended in Prefect. A job cannot be resumed"),
    ],
)
def test_cancelling_or_suspending_stops_every_center_and_publishes_nothing(hospitals, button, write, words):
    hospitals.offer("cancelled", labelled(3))
    handle = pressing(hospitals, button, write)
    with hospitals.through_proxy(handle):
        run = handle.run = hospitals.submit("fit", dataset="cancelled", standardize=False)
        state = hospitals.outcome(run)
        assert state["type"] == "CANCELLED" and words in state["message"]
        hospitals.assert_left_nothing(run)
    assert [child["state_type"] for child in hospitals.children(run)] == ["CANCELLED"] * 3
    for name in CENTERS:
        assert "cancelled" in [entry for entry in hospitals.audit(name) if entry["event"] == "failed"][-1]["reason"]
    assert not hospitals.outputs("cancelled") and hospitals.state(run)["type"] == "CANCELLED"


def test_a_cancel_after_the_commit_is_too_late_and_the_run_says_so(hospitals):
    hospitals.offer("late", labelled(3))
    handle = pressing(hospitals, CANCEL, "late/latest.json")
    with hospitals.through_proxy(handle):
        run = handle.run = hospitals.submit("fit", dataset="late", standardize=False)
        state = hospitals.outcome(run)
    assert state["type"] == "COMPLETED" and "too late to cancel" in state["message"]
    assert [len(hospitals.features(name, "late")) for name in CENTERS] == [3] * 3
    hospitals.assert_left_nothing(run)


@pytest.mark.parametrize("killed", [BRNO, pytest.param("coordinator", marks=pytest.mark.slow)])
def test_check_completes_a_job_whose_party_was_killed_after_the_commit(hospitals, killed):
    dataset = f"half-{len(killed)}"
    hospitals.offer(dataset, labelled(3))
    hospitals.configure("coordinator", deadline=DEADLINE)
    once = threading.Lock()

    def handle(request, forward):
        is_brnos_last = hospitals.buckets[BRNO].bucket in request.path and "latest.json" in request.path
        is_announcement = "/coordinator/" in request.path and "-notice-" in request.path and outcomes.exists()
        is_due = is_brnos_last if killed == BRNO else is_announcement
        if request.method == "PUT" and is_due and once.acquire(blocking=False):
            return hospitals.kill(killed)
        return forward()

    outcomes = hospitals.folders["coordinator"] / f"state/outcomes/{dataset}.json"
    with hospitals.through_proxy(handle):
        run = hospitals.submit("fit", dataset=dataset, standardize=False)
        eventually(once.locked)
        eventually(lambda: all(child["state_type"] in FINAL for child in hospitals.children(run)))
    assert f"output/{dataset}/latest.json" not in hospitals.outputs(dataset)[BRNO]
    hospitals.start([killed])
    assert hospitals.outcome(run)["type"] in ("FAILED", "CRASHED")
    hospitals.configure("coordinator", deadline=120)
    checked = command("check", dataset, "--config", hospitals.config("coordinator"))
    assert f"{BRNO}: an earlier job had not ended there, and is now completed." in checked.stderr
    version = hospitals.latest(dataset).version
    assert [len(hospitals.features(name, dataset, version)) for name in CENTERS] == [3] * 3
    assert not hospitals.mailbox.keys("")


@pytest.mark.slow
def test_a_worker_that_is_told_to_stop_exits_cleanly(hospitals):
    worker = hospitals.workers[CORDOBA]
    worker.child.send_signal(signal.SIGTERM)
    assert worker.child.wait(60) == 0 and "Stopped." in worker.output


def test_a_center_with_another_roster_says_so(hospitals):
    hospitals.offer("rosters", three_tables())
    path = hospitals.folders[ALBA] / "roster.json"
    roster = keys.load_roster(path)
    keys.save(path, Roster.of(roster.coordinator, list(reversed(roster.centers))))
    run = hospitals.submit("fit", dataset="rosters")
    assert hospitals.failure(run).startswith(f"{ALBA}: its roster")
    assert len(hospitals.children(run)) == len(CENTERS)
