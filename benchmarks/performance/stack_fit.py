"""Fits through the whole stack, measured at the centers' own processes."""

import json
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import psutil

import securefedyj
from securefedyj.infra.gate import keys
from securefedyj.infra.gate.policy import Policy
from securefedyj.infra.local.federation import LocalFederation
from securefedyj.infra.local.processes import stop
from securefedyj.infra.local.stack import LocalStack
from securefedyj.infra.site.config import COORDINATOR_VARIABLE
from securefedyj.infra.site.history import History
from securefedyj.infra.tables import LocalFile
from securefedyj_core.protocol.identity import Roster
from tests.s3_proxy import HttpRequest, Response, S3Proxy

POLICY = dict(Policy(approval="none"))  # a real center's guards, with nobody to wait for


class Cost(NamedTuple):
    """Each figure is that of the center for which it is largest."""

    seconds: float
    cpu: float  # reading, the protocol, encryption, S3, Prefect, the transform and the report
    sent: int
    memory: int  # the most that a worker has held since it started
    rounds: int
    parameters: securefedyj.Parameters


class MeasuredFederation(LocalFederation):
    def __init__(
        self,
        stack: LocalStack,
        name: str,
        tables: Sequence[pd.DataFrame],
        suffix: str = "csv",
        threshold: int | None = None,
    ) -> None:
        self._s3_url = stack.s3_url
        centers = [f"{name}-{number}" for number in range(len(tables))]
        super().__init__(stack, stack.folder / name, centers, deadline=600, **POLICY)
        for site in self.folders.values():
            roster = keys.load_roster(site / "roster.json")
            keys.save(site / "roster.json", Roster.of(roster.coordinator, list(roster.centers), threshold))
        for center, table in zip(centers, tables, strict=True):
            path = stack.folder / f"table.{suffix}"
            if suffix == "csv":
                table.to_csv(path, index=False)
            else:
                table.to_parquet(path, index=False)
            self.add_dataset(center, "data", [LocalFile(path, path.name)], format=suffix, read={"accept": ["all"]})
        self.start(centers)

    def close(self) -> None:
        stop(*self.workers.values())
        for bucket in self.buckets.values():
            bucket.clear("")

    def fit(self, **terms: Any) -> Cost:
        os.environ[COORDINATOR_VARIABLE] = str(self.config("coordinator"))
        workers = [psutil.Process(worker.child.pid) for worker in self.workers.values()]
        fit = securefedyj.flows.fit  # the first use imports Prefect
        before = [_cpu_seconds(worker) for worker in workers]
        started = time.monotonic()
        parameters = fit("data", **terms)
        seconds = time.monotonic() - started
        cpu = max(_cpu_seconds(worker) - earlier for worker, earlier in zip(workers, before, strict=True))
        memory = max(_peak_memory(worker.pid) for worker in workers)
        record = json.loads(History(self.folders["coordinator"] / "state").run_record(str(parameters.version)))
        sent = max(party["bytes_sent"] for name, party in record["parties"].items() if name in self.workers)
        return Cost(seconds, cpu, sent, memory, record["rounds"], parameters)

    def fit_through_proxy(self, delay: float = 0) -> tuple[Cost, Counter[str]]:
        """Count all parties' requests to the mailbox by method, and hold each for `delay` seconds."""
        requests: list[str] = []

        def handle(request: HttpRequest, forward: Callable[[], Response]) -> Response:
            requests.append(request.method)
            time.sleep(delay)
            return forward()

        with S3Proxy(self._s3_url, handle) as proxy:
            for name in self.folders:
                with self.editing(name) as document:
                    document["mailbox"]["endpoint_url"] = proxy.url
            return self.fit(), Counter(requests)


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return float(times.user + times.system + times.children_user + times.children_system)


def _peak_memory(pid: int) -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])
