"""Every role of a federation on one machine, set up exactly as separate organisations would set it up."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit

from securefedyj.infra.gate import keys
from securefedyj.infra.gate.policy import Policy
from securefedyj.infra.local.processes import Process
from securefedyj.infra.local.stack import LocalStack
from securefedyj.infra.site.config import CENTER_FILE, COORDINATOR_FILE, READY
from securefedyj.infra.site.templates import init_site
from securefedyj.infra.storage.s3 import S3Store
from securefedyj.infra.tables import LocalFile
from securefedyj_core.protocol.identity import COORDINATOR, Member, Roster

NO_POLICY = dict(Policy.off())


class LocalFederation:
    def __init__(self, stack: LocalStack, folder: Path, parties: Sequence[str], **terms: Any) -> None:
        """`terms` are the centers' policy, none by default, and the coordinator's deadline."""
        self._stack = stack
        self._tag = secrets.token_hex(4)
        self.folders = {name: folder / name for name in [*parties, COORDINATOR]}
        self.mailbox = stack.bucket(f"mailbox-{self._tag}")
        self.buckets: dict[str, S3Store] = {}
        self.workers: dict[str, Process] = {}
        self._starting: list[Process] = []

        def init(name: str) -> Member:
            center = None if name == COORDINATOR else name
            mailbox = f"s3://{self.mailbox.bucket}"
            member, _ = init_site(self.folders[name], center, stack.api_url, mailbox, stack.s3_url, **NO_POLICY | terms)
            return member

        roster = Roster.of(init(COORDINATOR), [init(name) for name in parties])
        for site in self.folders.values():
            keys.save(site / "roster.json", roster)

    def config(self, name: str) -> Path:
        return self.folders[name] / (COORDINATOR_FILE if name == COORDINATOR else CENTER_FILE)

    @contextmanager
    def editing(self, name: str) -> Iterator[Any]:
        """The site's configuration, as a document that is then saved."""
        document = tomlkit.parse(self.config(name).read_text("utf-8"))
        yield document
        self.config(name).write_text(document.as_string(), "utf-8")

    def add_dataset(self, center: str, dataset: str, files: Iterable[LocalFile], **settings: Any) -> None:
        """Put the files into the center's own bucket, and list them in its configuration."""
        if center not in self.buckets:
            self.buckets[center] = self._stack.bucket(f"center-{len(self.buckets)}-{self._tag}")
        bucket = self.buckets[center]
        files = list(files)
        for file in files:
            bucket.upload(f"input/{dataset}/{file.name}", file.path)
        is_one_file = len(files) == 1 and "/" not in files[0].name  # a folder's name can be a partition's key
        entry = {
            "input": f"s3://{bucket.bucket}/input/{dataset}/" + (files[0].name if is_one_file else ""),
            "output": f"s3://{bucket.bucket}/output",
            "s3": {"endpoint_url": self._stack.s3_url},
        }
        with self.editing(center) as document:
            document.setdefault("datasets", tomlkit.table(is_super_table=True))[dataset] = entry | settings

    def start(self, names: Iterable[str]) -> None:
        self.launch(names)
        self.await_workers()

    def launch(self, names: Iterable[str]) -> None:
        """Start these sites' workers. They take seconds: do other work, and then call `await_workers`."""
        for name in names:
            role = COORDINATOR if name == COORDINATOR else "center"
            arguments = ["securefedyj", role, "serve", "--config", str(self.config(name))]
            log = self.folders[name] / "worker.log"
            self.workers[name] = self._stack.launch(f"The worker of {name}", arguments, log)
            self._starting.append(self.workers[name])

    def await_workers(self) -> None:
        self._stack.await_prefect()
        while self._starting:
            self._starting.pop().wait_for_words(READY)
