"""A federation of separate processes, driven through Prefect's API as its users drive it."""

import time
from contextlib import contextmanager

import httpx
import numpy as np
import pandas as pd
import tomlkit

import securefedyj
from securefedyj.infra.gate.policy import Policy
from securefedyj.infra.local.federation import LocalFederation
from securefedyj.infra.site.audit import AuditLog
from securefedyj.infra.site.history import History
from securefedyj.infra.tables import LocalFile
from securefedyj.parameters import fitted_recipe
from tests.s3_proxy import S3Proxy

CENTERS = ["alba", "Brno & Co", "córdoba"]
ALBA, BRNO, CORDOBA = CENTERS
MID_FIT = "0002-pool-00"  # a round that every center posts
FINAL = {"COMPLETED", "FAILED", "CANCELLED", "CRASHED"}


def eventually(condition, seconds=180):
    """The condition's first true value."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.3)
    return value


def patients(seed, rows=120):
    random = np.random.default_rng(seed)
    columns = {"crp": random.lognormal(seed % 3, 1, rows), "base_excess": random.gumbel(-1, 2, rows)}
    return pd.DataFrame({"code": [f"{n:06d}" for n in range(rows)], **columns})


def three_tables(seed=0):
    return {name: patients(seed + number) for number, name in enumerate(CENTERS)}


class PatientTransport(httpx.HTTPTransport):
    """A Prefect server answers 503 while its SQLite file is locked, and expects to be asked again."""

    def handle_request(self, request):
        while (response := super().handle_request(request)).status_code == 503:
            response.close()
            time.sleep(0.3)
        return response


class Sites(LocalFederation):
    """The sites' files and buckets, however their jobs are run."""

    def __init__(self, stack, folder, centers=CENTERS):
        super().__init__(stack, folder, centers)
        self.stack, self._folder = stack, folder

    def offer(self, dataset, tables, **settings):
        for name, table in tables.items():
            path = self._folder / "table.csv"
            table.to_csv(path, index=False)
            self.add_dataset(name, dataset, [LocalFile(path, path.name)], **settings)
        return tables

    def configure(self, name, **settings):
        """Values that are dictionaries update a table of the site's configuration."""
        document = tomlkit.parse(self.config(name).read_text())
        for key, value in settings.items():
            document[key].update(value) if isinstance(value, dict) else document.update({key: value})
        self.config(name).write_text(document.as_string())

    @contextmanager
    def through_proxy(self, handle):
        """Every site reaches S3 through `handle`."""

        def point(old, new):
            for config in map(self.config, self.folders):
                config.write_text(config.read_text().replace(old, new))

        with S3Proxy(self.stack.s3_url, handle) as proxy:
            point(self.stack.s3_url, proxy.url)
            try:
                yield
            finally:
                point(proxy.url, self.stack.s3_url)

    def latest(self, dataset):
        history = History(self.folders["coordinator"] / "state")
        return (version := history.latest_fit(dataset)) and securefedyj.Parameters(history.parameters(version))

    def features(self, name, dataset, version="latest"):
        return securefedyj.load_features(self.config(name), dataset, version)

    def outputs(self, dataset):
        return {name: keys for name, bucket in self.buckets.items() if (keys := bucket.keys(f"output/{dataset}"))}

    def audit(self, name):
        return list(AuditLog(self.folders[name] / "state").read())

    def assert_fitted(self, dataset, tables):
        """The latest parameters are those of the pooled rows, and each center's features are its own under them."""
        parameters = self.latest(dataset)
        found = parameters.to_frame()
        columns, pooled = list(found.index), pd.concat(tables.values(), ignore_index=True)
        if fitted_recipe(parameters).is_exact:
            expected = securefedyj.ExpYJ().fit(pooled[columns])
            lambdas = expected.lambdas_
        else:  # a rounded result is the same for any split
            expected = securefedyj.simulate([pooled[columns][::2], pooled[columns][1::2]], policy=Policy.off())
            lambdas = expected.to_frame()["lambda"]
        np.testing.assert_allclose(found["lambda"], lambdas, rtol=2e-9, atol=2e-9)
        for name, table in tables.items():
            features = self.features(name, dataset)
            np.testing.assert_allclose(features[columns], expected.transform(table[columns]), atol=1e-6)
        return parameters


class Hospitals(Sites):
    def __init__(self, stack, folder):
        super().__init__(stack, folder)
        transport = PatientTransport(limits=httpx.Limits(max_keepalive_connections=0))
        self.api = httpx.Client(base_url=stack.api_url, timeout=60, trust_env=False, transport=transport)

    def deployment(self, name):
        return self.api.get(f"/deployments/name/securefedyj-{name if '/' in name else f'{name}/{name}'}").json()

    def submit(self, flow, name=None, **parameters):
        path = f"/deployments/{self.deployment(flow)['id']}/create_flow_run"
        request = {"parameters": parameters} | ({"name": name} if name else {})
        return self.api.post(path, json=request).raise_for_status().json()["id"]

    def state(self, run):
        return self.api.get(f"/flow_runs/{run}").json()["state"]

    def set_state(self, run, kind):
        self.api.post(f"/flow_runs/{run}/set_state", json={"state": {"type": kind}, "force": kind == "SCHEDULED"})

    def outcome(self, run):
        return eventually(lambda: (state := self.state(run))["type"] in FINAL and state)

    def complete(self, flow, **parameters):
        run = self.submit(flow, **parameters)
        state = self.outcome(run)
        assert state["type"] == "COMPLETED", state["message"]
        return run

    def failure(self, run):
        """The message of a run that fails and leaves nothing behind."""
        state = self.outcome(run)
        assert state["type"] == "FAILED", state["message"]
        self.assert_left_nothing(run)
        return state["message"]

    def assert_left_nothing(self, run):
        assert all(child["state_type"] in FINAL for child in self.children(run))
        eventually(lambda: not self.mailbox.keys(""), 30)

    def children(self, run):
        return self.api.post("/flow_runs/filter", json={"flow_runs": {"parent_flow_run_id": {"any_": [run]}}}).json()

    def tasks(self, run):
        return self.api.post("/task_runs/filter", json={"flow_runs": {"id": {"any_": [run]}}}).json()

    def logs(self, run):
        """Of the run and its tasks, once its last line has arrived."""

        def so_far():
            lines = self.api.post("/logs/filter", json={"logs": {"flow_run_id": {"any_": [run]}}}).json()
            has_ended = any("Finished" in line["message"] and not line["task_run_id"] for line in lines)
            return has_ended and [line["message"] for line in lines]

        return eventually(so_far)

    def kill(self, name):
        self.workers[name].child.kill()
        self.workers[name].child.wait()
