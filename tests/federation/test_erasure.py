"""`center erase` and `center purge`, on a disk and on S3, after real jobs."""

import json
import shutil

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from securefedyj import SecureFedYJError, load_features
from securefedyj.infra.data import stored_rows
from securefedyj.infra.gate import keys
from securefedyj.infra.site import erasure, stored_outputs
from securefedyj.infra.site.commit import Turn
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.storage.folders import LocalStore
from securefedyj.infra.tables import LocalFile
from tests.command import securefedyj as command
from tests.federation.hospitals import ALBA, BRNO, CENTERS, CORDOBA, patients
from tests.infra.storage.test_s3 import keep_versions, versions

pytestmark = pytest.mark.server

PATIENT = "P-4711"
SPLIT = {"test": 0.2, "folds": 2, "by": "patient_id"}
NO_SEARCH = {"numbers": {"transform": "none", "scale": "none"}}


def visits(rows=40, ids=None):
    """The patient has two rows, and a note of theirs spans lines."""
    table = patients(0, rows).drop(columns="code")
    table.insert(0, "patient_id", ids or [PATIENT if row in (3, 17) else f"P-{row:04d}" for row in range(rows)])
    table["note"] = ['a "rare"\nillness' if row == 3 else "=well,\r\nsaid" for row in range(rows)]
    return table


def offer(sites, table, **settings):
    """Córdoba writes CSV, and Brno writes to its disk."""
    sites.buckets.setdefault(BRNO, LocalStore(sites.folders[BRNO] / "data"))
    for name in CENTERS:
        own = {"passthrough": ["patient_id", "note"], "format": "csv" if name == CORDOBA else "parquet"} | settings
        on_disk = sites.buckets.pop(BRNO) if name != BRNO else None
        sites.offer("data", {name: table}, **own)
        if on_disk:
            sites.buckets[BRNO] = on_disk


def offer_by_file(sites, **settings):
    """At Brno, the patient has a file of their own."""
    offer(sites, visits(), **settings)
    folder = sites.buckets[BRNO].root / "input/files"
    folder.mkdir()
    is_theirs = visits()["patient_id"] == PATIENT
    visits()[is_theirs].to_csv(folder / f"{PATIENT}.csv", index=False)
    visits()[~is_theirs].to_csv(folder / "others.csv", index=False)
    with sites.editing(BRNO) as document:
        document["datasets"]["data"]["input"] = str(folder)


def erase(sites, name, *arguments, **options):
    return erasure.erase(CenterConfig.load(sites.config(name)), "data", *arguments, **options)


def stored(sites, name):
    return {key: sites.buckets[name].get(key) for key in sites.buckets[name].keys("output")}


def every_view(sites, name, version):
    choices = [{}, {"part": "test"}, {"part": "train", "fold": 0}, {"part": "validation", "fold": 1}]
    config = sites.config(name)
    return [load_features(config, "data", version, job=job, **each) for job in ("fit", "latest") for each in choices]


def test_one_patient_goes_from_every_file_and_the_others_stay(sites):
    offer(sites, visits())
    keep_versions(sites.buckets[ALBA])
    version = sites.fit("data", recipe=NO_SEARCH | {"split": SPLIT}).version
    offer(sites, visits(50))
    sites.apply("data")

    for name in CENTERS:
        state = sites.folders[name] / "state"
        (state / "securefedyj.log").write_text('row 4 has "rare"\n')
        before = every_view(sites, name, version)
        said = command("center", "erase", "data", "--id", PATIENT.lower(), "--config", sites.config(name)).stderr
        assert f"{version}: removed 2 rows" in said and f"{version}.2: removed 2 rows" in said
        assert "The input still holds this patient" in said

        for old, new in zip(before, every_view(sites, name, version), strict=True):
            expected = old[old["patient_id"] != PATIENT]
            pd.testing.assert_frame_equal(new.reset_index(drop=True), expected.reset_index(drop=True), check_exact=True)
        files = stored(sites, name) | {path: path.read_bytes() for path in state.rglob("*") if path.is_file()}
        assert not [key for key, data in files.items() if PATIENT.encode() in data.upper() or b"rare" in data]
        assert files[f"output/data/{version}/report.html"] == erasure.WITHDRAWN_REPORT
        manifest = json.loads(files[f"output/data/{version}/manifest.json"])
        assert (manifest["rows"], manifest["erased_rows"]) == (38, 2)
        events = [entry["event"] for entry in sites.audit(name)]
        assert events[-1] == "erased" and "damaged" not in events
    kept = [key for key in versions(sites.buckets[ALBA]) if key.startswith("output/")]
    assert sorted(kept) == sorted(stored(sites, ALBA))

    for job in (sites.apply, sites.check, sites.fit):
        with pytest.raises(SecureFedYJError, match="its input still holds a patient who was erased"):
            job("data")
    with pytest.raises(SecureFedYJError, match="its input still holds"):
        stored_outputs.inspect(CenterConfig.load(sites.config(ALBA)), "data")

    offer(sites, visits(50).query("patient_id != @PATIENT"))
    sites.check("data")
    sites.apply("data")
    assert len(sites.features(ALBA, "data")) == 48

    offer(sites, visits(50))
    for name in CENTERS:
        erasure.readmit(CenterConfig.load(sites.config(name)), "data", PATIENT)
    sites.apply("data")
    assert len(sites.features(ALBA, "data")) == 50


@pytest.fixture
def fitted(sites):
    offer(sites, visits())
    sites.fit("data", recipe=NO_SEARCH | {"split": SPLIT})
    return sites


def test_a_doubtful_request_changes_nothing(fitted):
    before = stored(fitted, BRNO)
    for arguments, refusal in [
        (["P-9999"], 'that id in the column "patient_id". Nothing was changed'),
        ([" "], "empty"),
        ([PATIENT, "mrn"], 'no column "mrn"'),
    ]:
        with pytest.raises(SecureFedYJError, match=refusal):
            erase(fitted, BRNO, *arguments)
    running = Turn(fitted.folders[BRNO] / "state", "data")
    assert running.take_if_free()
    with pytest.raises(SecureFedYJError, match="A job is running"):
        erase(fitted, BRNO, PATIENT)
    running.release()
    assert stored(fitted, BRNO) == before and not (fitted.folders[BRNO] / "state/erased").exists()

    assert erase(fitted, BRNO, "P-9999", anyway=True).rows == {}
    offer(fitted, visits().replace(PATIENT, "P-9999"))
    with pytest.raises(SecureFedYJError, match=f"{BRNO}: its input still holds"):
        fitted.apply("data")
    offer(fitted, visits().rename(columns={"patient_id": "code"}), passthrough=[])
    with pytest.raises(SecureFedYJError, match="cannot tell whether an erased patient is back"):
        stored_outputs.inspect(CenterConfig.load(fitted.config(BRNO)), "data")
    (fitted.folders[BRNO] / "center.key").unlink()
    keys.create_identity(BRNO, fitted.folders[BRNO] / "center.key", fitted.folders[BRNO] / "entry.json")
    with pytest.raises(SecureFedYJError, match="made with another key"):
        stored_outputs.inspect(CenterConfig.load(fitted.config(BRNO)), "data")


@pytest.mark.parametrize("method", ["upload", "move"])
def test_an_interrupted_erasure_is_finished_by_the_next(fitted, monkeypatch, method):
    places = load_features(fitted.config(BRNO), "data", part="test")["patient_id"]
    write, calls = getattr(LocalStore, method), []

    def failing_the_second_time(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise OSError("power cut")
        write(*arguments)

    monkeypatch.setattr(LocalStore, method, failing_the_second_time)
    with pytest.raises(OSError, match="power cut"):
        erase(fitted, BRNO, PATIENT)
    erase(fitted, BRNO, "P-0001")
    erase(fitted, BRNO, PATIENT)
    left = load_features(fitted.config(BRNO), "data", part="test")["patient_id"]
    assert list(left) == [each for each in places if each not in (PATIENT, "P-0001")]
    assert len(load_features(fitted.config(BRNO), "data", fold=1)) == 37
    assert not [key for key in stored(fitted, BRNO) if ".erasing" in key]


def test_ids_that_a_table_tells_apart_are_different_patients(sites):
    offer(sites, visits(ids=["007", "7", "08", *map(str, range(10, 47))]))
    sites.fit("data", recipe=NO_SEARCH)
    for name in (BRNO, CORDOBA):
        for _ in range(2):
            erase(sites, name, "007")
        erase(sites, name, "8")
        assert list(sites.features(name, "data")["patient_id"].astype(str)[:2]) == ["7", "10"]


def test_a_version_without_the_ids_is_named_and_no_success_is_recorded(sites):
    offer(sites, visits(), passthrough=["note"])
    lacking = sites.fit("data", recipe=NO_SEARCH | {"columns": {"patient_id": {"kind": "drop"}}}).version
    offer(sites, visits())
    sites.fit("data", recipe=NO_SEARCH)
    with pytest.raises(SecureFedYJError, match=f"cannot be found there.* purge data --version {lacking}`"):
        erase(sites, ALBA, PATIENT)
    assert len(sites.features(ALBA, "data")) == 38 and sites.audit(ALBA)[-1]["event"] == "failed"
    erasure.purge(CenterConfig.load(sites.config(ALBA)), "data", [lacking])
    erase(sites, ALBA, PATIENT)
    assert sites.audit(ALBA)[-1]["event"] == "erased"


def test_a_column_is_not_guessed_where_that_could_erase_other_patients(sites):
    table = visits().assign(site_id="3").rename(columns={"patient_id": "code"})
    offer(sites, table, passthrough=["note", "site_id"])
    sites.fit("data", recipe=NO_SEARCH)
    with pytest.raises(SecureFedYJError, match="with --column"):
        erase(sites, BRNO, "3")
    assert sum(erase(sites, BRNO, PATIENT, "Code").rows.values()) == 2


def test_a_file_named_after_the_patient_leaves_the_audit_log_and_an_earlier_break_still_shows(sites):
    offer_by_file(sites)
    sites.fit("data", recipe=NO_SEARCH)
    log = sites.folders[BRNO] / "state/audit.jsonl"
    *earlier, _, last = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join([*earlier, last]))
    assert PATIENT in log.read_text()

    shutil.rmtree(sites.buckets[BRNO].root / "input/files")
    assert "The input was not searched" in erase(sites, BRNO, PATIENT).notes[0]
    assert PATIENT not in log.read_text() and "others.csv" in log.read_text()
    assert not [key for key, data in stored(sites, BRNO).items() if PATIENT.encode() in data]
    assert [entry["line"] for entry in sites.audit(BRNO) if entry["event"] == "damaged"] == [len(earlier) + 1]


def test_a_column_of_categories_forgets_the_erased_id(tmp_path):
    ids = pd.Categorical(["b", PATIENT, None, "a"], ["b", PATIENT, "a"], ordered=True)
    pq.write_table(pa.table({"id": pa.array(ids)}), tmp_path / "old.parquet", compression="none")
    with (tmp_path / "new.parquet").open("wb") as sink:
        is_kept = pd.Series([True, False, True, True]).to_numpy()
        stored_rows.copy_rows(LocalFile(tmp_path / "old.parquet", "old.parquet"), is_kept, sink)
    column = pq.read_table(tmp_path / "new.parquet")["id"].chunk(0)
    assert column.to_pylist() == ["b", None, "a"] and column.dictionary.to_pylist() == ["b", "a"]


@pytest.mark.parametrize("file_format", ["parquet", "csv"])
def test_a_clusters_partitions_stay_in_step_also_where_one_is_emptied(sites, file_format):
    distributed = pytest.importorskip("distributed")
    offer_by_file(sites, format=file_format)
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, **local) as cluster:
        sites.configure(BRNO, dask_scheduler=cluster.scheduler_address)
        sites.fit("data", recipe=NO_SEARCH | {"split": SPLIT})
    before = load_features(sites.config(BRNO), "data", part="train", fold=0)
    for patient in (PATIENT, "P-0001"):
        erase(sites, BRNO, patient)
    after = load_features(sites.config(BRNO), "data", part="train", fold=0)
    expected = before[~before["patient_id"].isin([PATIENT, "P-0001"])]
    pd.testing.assert_frame_equal(after.reset_index(drop=True), expected.reset_index(drop=True))
    assert len(sites.features(BRNO, "data")) == 37
