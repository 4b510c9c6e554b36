"""Which version the centers serve: reuse, apply, `check`, and state that is damaged. Without Prefect."""

import errno
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

from securefedyj import SecureFedYJError, load_features
from securefedyj.flows import jobs
from securefedyj.infra.data.dataset import Dataset
from securefedyj.infra.site import erasure, recovery, stored_outputs
from securefedyj.infra.site.audit import AuditLog
from securefedyj.infra.site.commit import Turn, Write
from securefedyj.infra.site.config import CenterConfig, CoordinatorConfig
from securefedyj_core.errors import Cancellation, PolicyError
from securefedyj_core.protocol.stops import WORDS
from tests.federation.hospitals import ALBA, BRNO, CENTERS, CORDOBA, eventually, patients, three_tables
from tests.federation.test_commit import WRITES, at_write
from tests.federation.threads import COORDINATOR, ThreadDispatcher, labelled

pytestmark = pytest.mark.server

RELEASED = Path(__file__).parents[1] / "release/ae0b68b"
QUICKLY = {"standardize": False}


def events(sites, name):
    return [entry["event"] for entry in sites.audit(name)]


def test_a_center_killed_at_its_last_write_is_mended_by_the_next_fit_even_if_that_is_reused(sites):
    for name in CENTERS:
        sites.configure(name, policy={"least_changed_rows": 50})
    tables = sites.offer("train", three_tables())
    first = sites.fit("train", columns=["crp"], **QUICKLY)

    def grow(rows):
        more = {
            name: pd.concat([tables[name], patients(rows + n, rows)], ignore_index=True)
            for n, name in enumerate(CENTERS)
        }
        return sites.offer("train", more)

    tables = grow(100)
    with (
        at_write(BRNO, "before", WRITES["fit", "center"].index(Write.LATEST), lambda: sites.run.kill(BRNO)),
        pytest.raises(SecureFedYJError, match=f"{BRNO}: no sign of life. Version .* is committed"),
    ):
        sites.fit("train", columns=["crp"], **QUICKLY)
    assert sites.served("train")[BRNO] == (first.version, 120) != sites.served("train")[ALBA]
    sites.restart()
    assert "has not ended here" in stored_outputs.inspect(CenterConfig.load(sites.config(BRNO)), "train")

    tables = grow(3)
    reused = sites.fit("train", columns=["crp"], **QUICKLY)
    assert reused.reused and not first.reused and reused.version != first.version
    sites.assert_all_serve("train", reused, tables)
    manifest = json.loads(sites.buckets[ALBA].get(f"output/train/{reused.version}.2/manifest.json"))
    assert manifest["rows"] == 223 and manifest["input"].endswith("input/train/table.csv")
    assert manifest["input_files"]["table.csv"].startswith("sha256:")

    with pytest.raises(PolicyError, match="cannot stand in: it differs in `standardize`"):
        sites.fit("train", columns=["crp"])
    sites.assert_all_serve("train", reused, tables)


def test_sites_that_the_first_release_left_reuse_apply_and_are_checked(sites):
    files = {ALBA: "center/train.csv", BRNO: "b.csv", CORDOBA: "c.csv"}
    tables = {name: pd.read_csv(RELEASED / file, dtype={"code": str}) for name, file in files.items()}
    tables[ALBA] = tables[ALBA][:-1]
    sites.offer("train", tables, passthrough=["code"])
    sites.configure(ALBA, policy={"least_changed_rows": 20})
    shutil.copytree(RELEASED / "coordinator/state", sites.folders[COORDINATOR] / "state", dirs_exist_ok=True)
    for name in CENTERS:
        shutil.copytree(RELEASED / "center/state", sites.folders[name] / "state", dirs_exist_ok=True)
    for name in (ALBA, CORDOBA):
        for path in (RELEASED / "center/features").rglob("*.*"):
            sites.buckets[name].upload(f"output/{path.relative_to(RELEASED / 'center/features')}", path)
    version = sites.history(COORDINATOR).latest_fit("train")

    with pytest.raises(SecureFedYJError, match=f"{BRNO}: it serves no features, and should serve version {version}"):
        sites.check("train")
    with pytest.raises(SecureFedYJError, match="it differs in `columns`"):
        sites.fit("train", columns=["crp"])
    reused = sites.fit("train")
    assert reused.reused and reused.version == version
    sites.assert_all_serve("train", reused, tables)
    sites.assert_all_serve("train", sites.apply("train"), tables)
    sites.check("train")

    path = sites.folders[BRNO] / f"state/versions/{version}/params.json"
    path.write_text(path.read_text().replace('"shift": ', '"shift": 1e-3, "shift": ', 1))
    with pytest.raises(SecureFedYJError, match=f"{BRNO}: its state/versions/.* differs from the coordinator's"):
        sites.apply("train")


def test_applying_an_older_version_makes_it_the_latest_and_check_finds_a_center_that_differs(sites):
    tables = sites.offer("data", labelled(3))
    older, newer = sites.fit("data", **QUICKLY), sites.fit("data", **QUICKLY)
    pointer_to_newer = sites.buckets[BRNO].get("output/data/latest.json")
    sites.assert_all_serve("data", sites.apply("data", older.version), tables)
    sites.check("data")

    sites.buckets[BRNO].put("output/data/latest.json", pointer_to_newer)
    with pytest.raises(SecureFedYJError, match=f"{BRNO}: it serves version {newer.version}, and should serve"):
        sites.check("data")
    assert sites.apply("data").version == newer.version
    sites.check("data")

    for wrong in ("v1", "../data", "20200101T000000Z-0123456789ab"):
        with pytest.raises(SecureFedYJError, match=f"Name one of these: .*{older.version}"):
            sites.apply("data", wrong)
        with pytest.raises(SecureFedYJError, match=f"no features of version .*{older.version}"):
            sites.features(ALBA, "data", wrong)


def test_what_a_fit_wrote_stays_and_later_rows_are_written_beside_it(sites):
    sites.offer("data", labelled(3))
    version = sites.fit("data", **QUICKLY).version
    bucket, config = sites.buckets[ALBA], sites.config(ALBA)
    cited = {key: bucket.get(key) for key in bucket.keys(f"output/data/{version}")}
    jobs = {}
    for rows, file_format in [(4, "csv"), (5, "parquet")]:
        tables = sites.offer("data", labelled(rows), format=file_format)
        sites.assert_all_serve("data", sites.apply("data"), tables)
        jobs[rows] = sites.run.coordinator.job.id
    assert {key: bucket.get(key) for key in bucket.keys(f"output/data/{version}")} == cited
    assert len(load_features(config, "data", job="fit")) == 3

    sites.offer("data", labelled(6))
    sites.fit("data", **QUICKLY)
    for job, rows in [("latest", 5), ("fit", 3), (version, 3), (jobs[4], 4), (jobs[5], 5)]:
        assert len(load_features(config, "data", version, job=job)) == rows
    with pytest.raises(SecureFedYJError, match=f'that a job "../x" wrote. It has those of the jobs "{version}"'):
        load_features(config, "data", version, job="../x")

    assert erasure.purge(CenterConfig.load(config), "data", [f"{version}.3"]).folders == [f"{version}.3"]
    assert len(load_features(config, "data", version)) == 4
    assert erasure.purge(CenterConfig.load(config), "data", [version]).folders == [version, f"{version}.2"]
    sites.apply("data", version)
    with pytest.raises(SecureFedYJError, match="that the fit itself wrote"):
        load_features(config, "data", job="fit")


def test_a_wrong_dataset_is_blamed_on_a_center_only_if_the_others_have_it(sites):
    sites.offer("data", labelled(3))
    sites.offer("partial", {name: table for name, table in labelled(3).items() if name != BRNO})
    with pytest.raises(SecureFedYJError, match=r'no center offers a dataset "dta". .*"data", "partial"') as refusal:
        sites.fit("dta")
    assert refusal.value.party == COORDINATOR
    with pytest.raises(SecureFedYJError, match='offers no dataset "partial"') as refusal:
        sites.fit("partial")
    assert refusal.value.party == BRNO
    for nameless in (None, "", "../data", 3):
        with pytest.raises(SecureFedYJError, match="`dataset`"):
            sites.fit(nameless)
    assert not sites.mailbox.keys("")


def test_damaged_state_is_named_before_any_share_is_sent(sites):
    sites.offer("data", labelled(3))
    version = sites.fit("data", **QUICKLY).version
    state = {name: sites.history(name)._store for name in sites.folders}
    files = [
        (BRNO, sites.buckets[BRNO], "output/", "data/latest.json"),
        (BRNO, sites.buckets[BRNO], "output/", f"data/{version}/manifest.json"),
        (BRNO, sites.buckets[BRNO], "output/", f"data/{version}/params.json"),
        (BRNO, state[BRNO], "", f"versions/{version}/params.json"),
        (BRNO, state[BRNO], "", f"versions/{version}/certificate.json"),
        (COORDINATOR, state[COORDINATOR], "", "fits/data/latest.json"),
        (COORDINATOR, state[COORDINATOR], "", "outcomes/data.json"),
        (COORDINATOR, state[COORDINATOR], "", f"versions/{version}/params.json"),
    ]
    opened = events(sites, ALBA).count("opened")
    for party, store, prefix, name in files:
        whole = store.get(prefix + name)
        store.put(prefix + name, whole[:20])
        with pytest.raises(SecureFedYJError, match=f"{name}.* (Delete|Copy|Remove|Restore) ") as refusal:
            sites.fit("data")
        assert refusal.value.party == party
        with pytest.raises(SecureFedYJError, match=name):
            if party == COORDINATOR:
                recovery.inspect(CoordinatorConfig.load(sites.config(party)))
            else:
                stored_outputs.inspect(CenterConfig.load(sites.config(party)), "data")
        store.put(prefix + name, whole)
    assert events(sites, ALBA).count("opened") == opened > 0
    assert version in stored_outputs.inspect(CenterConfig.load(sites.config(BRNO)), "data")


def test_a_full_disk_is_named_and_leaves_no_rows_and_no_heartbeat(sites, monkeypatch):
    sites.offer("data", labelled(3))
    is_full = threading.Event()

    def failing_at_brno(method):
        def write(*arguments, **facts):
            if threading.current_thread().name == BRNO and (is_full.is_set() or method.__name__ == "transform"):
                is_full.set()
                raise OSError(errno.ENOSPC, "No space left on device", "/secret/path")
            return method(*arguments, **facts)

        return write

    monkeypatch.setattr(Dataset, "transform", failing_at_brno(Dataset.transform))
    monkeypatch.setattr(AuditLog, "append", failing_at_brno(AuditLog.append))
    with pytest.raises(SecureFedYJError) as failure:
        sites.fit("data", **QUICKLY)
    assert (
        str(failure.value)
        == str(sites.run.failures[BRNO])
        == f"{BRNO}: its disk is full. Free some space there, and retry."
    )
    assert not list(sites.folders[BRNO].glob("state/spool/*")) and not sites.outputs("data")
    assert not sites.mailbox.keys("") and not sites.run.centers[BRNO].mailbox._heartbeat._thread.is_alive()


def test_jobs_on_one_dataset_take_turns_and_a_waiting_one_can_be_cancelled(sites):
    tables = sites.offer("data", labelled(3))
    running = Turn(sites.folders[COORDINATOR] / "state", "data")
    assert running.take_if_free()
    sites.check("data")
    assert "so its features are not compared" in sites.run.said[0]

    cancelled, patient = ThreadDispatcher(sites), ThreadDispatcher(sites)
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(jobs.fit, dispatcher, "data", **QUICKLY) for dispatcher in (cancelled, patient)]
        eventually(lambda: cancelled.said and patient.said)
        cancelled.cancel()
        assert isinstance(runs[0].exception(60), Cancellation)
        assert patient.coordinator is None
        running.release()
        sites.assert_all_serve("data", runs[1].result(120).parameters, tables)


def test_a_center_that_is_retrying_s3_hears_a_cancel(sites):
    sites.offer("data", labelled(3))
    refused = []

    def handle(request, forward):
        if request.method != "PUT" or f"{sites.buckets[BRNO].bucket}/output" not in request.path:
            return forward()
        refused.append(request.path)
        if len(refused) == 2:
            sites.run.cancel_at(BRNO)
        return None

    with sites.through_proxy(handle), pytest.raises(Cancellation):
        sites.fit("data", **QUICKLY)
    assert len(refused) < 10 and sites.run.failures[BRNO].is_cancellation and not sites.outputs("data")


@pytest.fixture
def with_a_warning(monkeypatch):
    def warning(*arguments):
        written = transform(*arguments)
        written.notes.append(f"{WORDS['shifted']} 86753091")
        return written

    transform = Dataset.transform
    monkeypatch.setattr(Dataset, "transform", warning)


def test_warnings_leave_a_center_only_if_its_policy_tells_them(sites, with_a_warning):
    sites.offer("data", labelled(3))
    for name in CENTERS:
        sites.configure(name, policy={"tell_warnings": name != BRNO})
    sites.fit("data", **QUICKLY)
    told = {line.partition(": ")[0] for line in sites.run.said if line.endswith(f"{WORDS['shifted']} …")}
    assert told == {ALBA, CORDOBA} and "warning" in events(sites, BRNO)


def test_no_warning_leaves_a_private_job(sites, with_a_warning):
    pytest.importorskip("opendp")
    for name in CENTERS:
        sites.configure(name, policy={"tell_warnings": True})
    tables = {name: table.assign(x=[1.0, 2.0, 1e9]) for name, table in labelled(3).items()}
    sites.offer("data", tables)
    recipe = {"columns": {"x": {"valid": [0, 10]}}, "privacy": {"epsilon": 1.0}}
    for run in (lambda: sites.fit("data", recipe=recipe), lambda: sites.apply("data")):
        earlier = events(sites, ALBA).count("warning")
        run()
        assert events(sites, ALBA).count("warning") > earlier
        assert not [line for line in sites.run.said if line.startswith(tuple(CENTERS))]
