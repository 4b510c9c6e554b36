"""A Prefect server and an S3 server on this machine, on 127.0.0.1 only, for `run`, `demo` and the tests."""

import os
import socket
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import httpx

from securefedyj.infra.local import servers
from securefedyj.infra.local.processes import SCRATCH_VARIABLE, Process, kill
from securefedyj.infra.storage.s3 import S3Access, S3Store

HOST = "127.0.0.1"

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}

# Nothing here uses Prefect's blocks, and registering them takes a tenth of the server's start.
NO_BLOCKS = {"PREFECT_API_BLOCKS_REGISTER_ON_START": "false", "PREFECT_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false"}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


class LocalStack:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processes: list[Process] = []
        self._prefect_port = free_port()
        self._s3_port = free_port()
        self.ui_url = f"http://{HOST}:{self._prefect_port}"
        self.s3_url = f"http://{HOST}:{self._s3_port}"
        self.api_url = f"{self.ui_url}/api"
        # The user's own Prefect and AWS settings must not send anything, a credential included, elsewhere.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "AWS_"))}
        self.environment = inherited | NO_TELEMETRY | {
            "PREFECT_API_URL": self.api_url,
            "PREFECT_HOME": str(folder / "prefect"),
            "PREFECT_UI_STATIC_DIRECTORY": str(folder / "ui"),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "local",
            "AWS_SECRET_ACCESS_KEY": "local",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": HOST,
            "no_proxy": HOST,
        }  # fmt: skip

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        kill(*self.processes)  # they hold nothing that outlives the stack, and an orderly end takes seconds

    def start(self) -> None:
        """Returns once S3 is up. Prefect takes longer: do other work, and then call `await_prefect`."""
        (self.folder / "prefect").mkdir(parents=True, exist_ok=True)
        self.start_prefect()
        self.start_s3()

    def start_s3(self) -> None:
        arguments = [servers.__name__, "s3", HOST, str(self._s3_port)]
        no_web_pages = {"MOTO_DISABLE_GLOBAL_CORS": "1"}  # moto would let any page in a browser read the data
        s3 = self.launch("The S3 server", arguments, self.folder / "s3.log", **no_web_pages)
        s3.wait_until(lambda: _answers(self.s3_url))

    def start_prefect(self) -> None:
        arguments = [servers.__name__, "prefect", HOST, str(self._prefect_port)]
        self.prefect = self.launch("The Prefect server", arguments, self.folder / "prefect.log", **NO_BLOCKS)

    def await_prefect(self) -> None:
        self.prefect.wait_until(lambda: _answers(f"{self.api_url}/health"))

    def launch(self, name: str, arguments: Sequence[str], log: Path, **environment: str) -> Process:
        self.processes.append(Process(name, arguments, self.environment | environment, log))
        return self.processes[-1]

    def bucket(self, name: str) -> S3Store:
        """Make a bucket. This process must have the stack's `environment`."""
        store = S3Store(name, "", S3Access(endpoint_url=self.s3_url), "the local S3 server")
        store.request("s3:CreateBucket", lambda client: client.create_bucket(Bucket=name))
        return store


@contextmanager
def temporary_stack(with_ui: bool) -> Iterator[LocalStack]:
    """A stack whose folder, with its copies of the data, goes when this process does."""
    with tempfile.TemporaryDirectory(prefix="securefedyj-") as folder, LocalStack(Path(folder)) as stack:
        stack.environment[SCRATCH_VARIABLE] = folder
        stack.environment["PREFECT_SERVER_UI_ENABLED"] = str(with_ui)
        yield stack


def _answers(url: str) -> bool:
    try:
        return httpx.get(url, trust_env=False, verify=False).is_success  # plain HTTP: loading certificates is slow
    except httpx.HTTPError:
        return False
