"""A federation without Prefect: the flows' own code, a thread for each party, and S3 over HTTP."""

import json
import threading
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import securefedyj
from securefedyj.flows import jobs
from securefedyj.flows.center import carry_out
from securefedyj.infra.gate.failures import RedactedError, run_redacted
from securefedyj.infra.site import recovery
from securefedyj.infra.site.center import tidy
from securefedyj.infra.site.config import CenterConfig, CoordinatorConfig
from securefedyj.infra.site.history import History
from securefedyj.infra.storage.folders import LocalStore
from securefedyj_core.errors import Cancellation, ProtocolError
from tests.federation.hospitals import CENTERS, Sites

COORDINATOR = "coordinator"


class Killed(BaseException):
    """Raised in a party's thread, in place of kill -9."""


def labelled(rows, constant=7.0):
    """Three tables whose only number is a constant, which takes few rounds to fit. `code` tells the rows."""
    return {name: pd.DataFrame({"code": [f"{name}-{n}" for n in range(rows)], "x": constant}) for name in CENTERS}


class ThreadDispatcher:
    """Does for one run what Prefect and the workers do."""

    def __init__(self, federation):
        self.config = CoordinatorConfig.load(federation.config(COORDINATOR))
        self.said, self.failures, self.centers, self.threads = [], {}, {}, []
        self.coordinator = self._cancellation = None
        self._federation = federation
        self._is_closed = threading.Event()

    def say(self, message, level=None):
        self.said.append(message)

    say_on_page = say

    def check(self):
        if self._cancellation:
            raise self._cancellation

    def look_now(self):
        pass

    def start(self, coordinator):
        self.coordinator = coordinator
        self._is_closed.clear()
        for center in coordinator.roster.centers:
            arguments = center.name, coordinator
            self.threads.append(threading.Thread(target=self._work, args=arguments, name=center.name, daemon=True))
            self.threads[-1].start()

    def close(self, failure):
        self._is_closed.set()
        for thread in self.threads:
            thread.join(120)
            assert not thread.is_alive(), f"{thread.name} never ended its run"

    def cancel(self):
        self._cancellation = Cancellation("its run was cancelled in Prefect.")
        if self.coordinator:
            self.coordinator.interrupt(self._cancellation)

    def cancel_at(self, name):
        """The center hears it at its next look, and so does the coordinator."""
        self.centers[name].interrupt(Cancellation("its run was cancelled in Prefect."))
        self.coordinator.interrupt(Cancellation("its run was cancelled in Prefect.", party=name))

    def kill(self, name):
        """From the party's own thread. It writes nothing more; the others' deadline passes at once."""
        silence = ProtocolError("no sign of life.", party=name)
        if name == COORDINATOR:
            self.coordinator.mailbox.close()
            self.coordinator.abandon = self._federation.coordinator_dies
            for center in self.centers.values():
                center.mailbox.withdraw = center.mailbox.close  # they would linger for a last word that cannot come
                center.mailbox.interrupt(silence)
        else:
            center = self.centers[name]
            center.mailbox.close()
            center.abandon = lambda failure: center._turn.release()  # as the system does
            self._federation.dead.add(name)
            threading.Thread(target=self._keep_reporting, args=(silence,), daemon=True).start()
        raise Killed

    def _keep_reporting(self, reason):
        while not self._is_closed.wait(0.05):
            self.coordinator.interrupt(reason)

    def _work(self, name, coordinator):
        def watch(center):
            self.centers[name] = center
            return nullcontext()

        path = self._federation.config(name)
        try:
            carry_out(CenterConfig.load(path), path, coordinator.signed_job, watch)
        except RedactedError as failure:
            self.failures[name] = failure
            if name not in self.centers:
                coordinator.interrupt(failure.as_its_kind())


class Threads(Sites):
    def __init__(self, stack, folder, centers=CENTERS):
        super().__init__(stack, folder, centers)
        self.dead = set()
        self.run = None  # the dispatcher of the last run

    def fit(self, dataset, **terms):
        return self._run(jobs.fit, dataset, **terms).parameters

    def apply(self, dataset, version="latest"):
        return self._run(jobs.apply, dataset, version).parameters

    def check(self, dataset=None):
        return self._run(jobs.check, dataset, 60)

    def refusal(self, dataset, **terms):
        """The message of a fit that fails, and leaves no message behind."""
        with pytest.raises(securefedyj.SecureFedYJError) as failure:
            self.fit(dataset, **terms)
        assert not self.mailbox.keys("")
        return str(failure.value)

    def history(self, name):
        return History(self.folders[name] / "state")

    def restart(self):
        for name in self.dead - {COORDINATOR}:
            tidy(CenterConfig.load(self.config(name)))
        self.dead.clear()

    def coordinator_dies(self, failure):
        self.dead.add(COORDINATOR)
        raise Killed

    def served(self, dataset):
        """By center: its latest version and how many rows that has, or None."""
        found = dict.fromkeys(self.buckets)
        for name, bucket in self.buckets.items():
            if pointer := bucket.get(f"output/{dataset}/latest.json"):
                latest = json.loads(pointer)
                manifest = bucket.get(f"output/{dataset}/{latest.get('folder', latest['version'])}/manifest.json")
                found[name] = latest["version"], json.loads(manifest)["rows"]
        return found

    def offer(self, dataset, tables, **settings):
        """A center whose bucket is a `LocalStore` keeps its input and output on its disk."""
        on_disk = {name: store for name, store in self.buckets.items() if isinstance(store, LocalStore)}
        for name, store in on_disk.items():
            store.put(f"input/{dataset}.csv", tables[name].to_csv(index=False).encode())
            locations = {"input": str(store.root / f"input/{dataset}.csv"), "output": str(store.root / "output")}
            with self.editing(name) as document:
                document["datasets"] = {dataset: locations | settings}
        super().offer(dataset, {name: table for name, table in tables.items() if name not in on_disk}, **settings)
        return tables

    def assert_all_serve(self, dataset, parameters, tables):
        served = self.served(dataset)
        for name, table in tables.items():
            assert served[name] == (parameters.version, len(table))
            features = self.features(name, dataset)
            expected = parameters.transform(table)
            assert list(features["code"]) == list(table["code"])
            np.testing.assert_allclose(features.drop(columns="code"), expected.drop(columns="code"), atol=1e-9)

    def _run(self, job, *arguments, **terms):
        self.run = dispatcher = ThreadDispatcher(self)
        try:
            with self._unless_dead("sweep_job"), self._unless_dead("settle_own_promise"):
                return run_redacted(lambda: job(dispatcher, *arguments, **terms), COORDINATOR)
        except RedactedError as failure:
            raise failure.as_its_kind() from None
        finally:
            dispatcher.close(None)

    def _unless_dead(self, name):
        """A killed coordinator runs no `finally` block."""
        clean_up = getattr(recovery, name)

        def if_alive(*arguments):
            if COORDINATOR in self.dead:
                raise OSError("killed")
            return clean_up(*arguments)

        return mock.patch.object(recovery, name, if_alive)
