import json

import numpy as np
import pandas as pd
import pytest

import securefedyj
from securefedyj.infra.local.processes import stop
from securefedyj.infra.local.stack import free_port
from securefedyj.infra.tables import local_sources
from tests.federation.hospitals import ALBA, CENTERS, eventually, patients, three_tables

RECIPE = {"numbers": {"winsorize": [0.02, 0.98], "impute": "median"}, "split": {"by": "code", "folds": 2}}

# Runs in the scheduler, and records all that it is sent.
RECORDER = """
from distributed import Scheduler
original = Scheduler.update_graph
async def update_graph(self, *args, expr_ser, **kwargs):
    with open("graphs.bin", "ab") as file:
        file.writelines(bytes(frame) for frame in expr_ser.frames)
    return await original(self, *args, expr_ser=expr_ser, **kwargs)
def dask_setup(scheduler):
    scheduler.stream_handlers["update-graph"] = update_graph.__get__(scheduler)
"""


@pytest.fixture
def cluster(stack, tmp_path):
    pytest.importorskip("distributed")
    port = free_port()
    (tmp_path / "recorder.py").write_text(RECORDER)
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = ["distributed.cli.dask_scheduler", "--port", str(port), "--preload", "recorder.py", *local]
    worker = ["distributed.cli.dask_worker", f"tcp://127.0.0.1:{port}", "--nthreads=1", "--no-nanny", *local]
    processes = [
        stack.launch("Dask", arguments, tmp_path / f"{n}.log")
        for n, arguments in enumerate([scheduler, worker, worker])
    ]
    eventually(lambda: all("Registered to" in process.output for process in processes[1:]))
    yield f"tcp://127.0.0.1:{port}"
    stop(*processes)


@pytest.mark.slow
def test_a_cluster_gives_the_same_result_by_partition_and_gets_no_key(hospitals, cluster, tmp_path):
    years = {year: patients(year, 30_000) for year in (2021, 2022, 2023)}
    for year, table in years.items():
        (tmp_path / f"tall/year={year}").mkdir(parents=True)
        table.to_parquet(tmp_path / f"tall/year={year}/part.parquet")
    tables = hospitals.offer("tall", three_tables()) | {ALBA: pd.concat(years.values())}
    hospitals.buckets[ALBA].clear("input/tall")
    hospitals.add_dataset(ALBA, "tall", local_sources(tmp_path / "tall"))
    hospitals.configure(ALBA, policy={"least_changed_rows": 50})
    hospitals.complete("fit", dataset="tall", recipe=RECIPE)
    alone, features = hospitals.latest("tall"), hospitals.features(ALBA, "tall")
    columns = alone.feature_names
    np.testing.assert_allclose(features[columns], alone.transform(tables[ALBA])[columns], atol=1e-9)
    validation = securefedyj.load_features(hospitals.config(ALBA), "tall", part="validation", fold=1)

    hospitals.configure(ALBA, dask_scheduler=cluster)
    assert hospitals.state(hospitals.complete("fit", dataset="tall", recipe=RECIPE))["name"] == "Completed"
    parameters = hospitals.latest("tall")
    assert parameters.version != alone.version
    pd.testing.assert_frame_equal(parameters.to_frame(), alone.to_frame(), rtol=1e-7)
    pd.testing.assert_frame_equal(hospitals.features(ALBA, "tall"), features, atol=1e-6)
    by_partition = securefedyj.load_features(hospitals.config(ALBA), "tall", part="validation", fold=1)
    pd.testing.assert_frame_equal(by_partition, validation, atol=1e-6)
    manifest = json.loads(hospitals.buckets[ALBA].get(f"output/tall/{parameters.version}/manifest.json"))
    assert len(manifest["files"]) == len(years) * len(["features", "split", "fold0", "fold1"])

    sent = (tmp_path / "graphs.bin").read_bytes()
    assert b"securefedyj.infra.data.passes" in sent and b"_write_partition" in sent
    for secret in (b"cryptography", b"securefedyj_core.mpc", b"securefedyj_core.protocol.session", b"center.key"):
        assert secret not in sent


@pytest.mark.slow
def test_a_cluster_counts_a_patients_rows_across_files_in_a_private_fit(hospitals, cluster, tmp_path):
    """The same patients come back in later files, far off. With `most_rows` = 1, only their first row counts."""
    tables = hospitals.offer("visits", {name: patients(0, 4000) for name in CENTERS})
    (tmp_path / "visits").mkdir()
    for visit, shift in enumerate([0, 50, 50]):
        table = tables[ALBA].assign(base_excess=tables[ALBA]["base_excess"] + shift)
        table.to_parquet(tmp_path / f"visits/{visit}.parquet")
    hospitals.buckets[ALBA].clear("input/visits")
    hospitals.add_dataset(ALBA, "visits", local_sources(tmp_path / "visits"))
    hospitals.configure(ALBA, dask_scheduler=cluster)
    recipe = {"numbers": {"transform": "none"}, "privacy": {"epsilon": 15.0, "by": "code", "most_rows": 1}}
    hospitals.complete("fit", dataset="visits", recipe=recipe)
    mean = hospitals.latest("visits").to_frame().loc["base_excess", "mean"]
    assert mean == pytest.approx(tables[ALBA]["base_excess"].mean(), abs=0.5)
    assert len(hospitals.features(ALBA, "visits")) == 12_000
