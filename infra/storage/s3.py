"""S3, as AWS documents it: paged listings, conditional writes, multipart transfers, versions, and passing faults."""

import io
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar

from boto3.s3.transfer import TransferConfig

from securefedyj.infra.storage.folders import S3, is_data_file
from securefedyj.infra.storage.s3_clients import FAILURES, S3Access, S3Fault, client_for, renew
from securefedyj_core.errors import InputError, SecureFedYJError

__all__ = ["PATIENCE", "VERSION_RIGHTS", "Oversized", "S3Access", "S3Object", "S3Store", "StorageError"]

log = logging.getLogger(__name__)

T = TypeVar("T")

PATIENCE = 60.0  # seconds, from its first failure, for which a request is tried again
FIRST_PAUSE = 0.05
LONGEST_PAUSE = 2.0
DELETE_BATCH = 1000  # S3's limit per request
# Some services have no batch delete, or want a checksum of another kind. SeaweedFS wants rights to the whole bucket.
REFUSALS = (400, 403, 405, 501)
READ_BUFFER = 1 << 20
VERSION_RIGHTS = "s3:ListBucketVersions and s3:DeleteObjectVersion"
EXPIRY_DAYS = 2
VERSION_PROBE = ".versioned"
_TRANSFER = TransferConfig(max_concurrency=4)  # each thread holds a part of 8 MB
_COPY = TransferConfig(multipart_threshold=1 << 30, multipart_chunksize=1 << 29)  # S3 copies 5 GB at most in one go


class StorageError(SecureFedYJError):
    def __init__(self, message: str, detail: str = "", status: int = 0, code: str = "") -> None:
        super().__init__(message, detail)
        self.status = status
        self.code = code


class Oversized(Exception):
    """An object is larger than its reader allows, and was not downloaded."""


def _carry_on() -> None:
    """The `check` of a store that nothing interrupts."""


@dataclass(frozen=True)
class S3Store:
    """A `Store` under s3://bucket/root. `role` names it in errors, which must not hold a center's paths."""

    bucket: str
    root: str
    access: S3Access
    role: str
    patience: float = PATIENCE
    check: Callable[[], None] = field(default=_carry_on, compare=False, repr=False)

    def interruptible(self, check: Callable[[], None]) -> Self:
        """The same store, which calls `check` after each failure and during transfers, and lets it raise."""
        return replace(self, check=check)

    def __getstate__(self) -> dict[str, Any]:
        """A copy that goes to a Dask worker cannot be interrupted from here."""
        return vars(self) | {"check": _carry_on}

    def request(self, right: str, call: Callable[[Any], T], in_parts: bool = False) -> T:
        """Call the client, again and again while the fault may pass. `right` is the permission that it needs."""
        failing_since = None
        pause = FIRST_PAUSE
        has_renewed = False
        while True:
            client = None
            try:
                client = client_for(self.access, in_parts)
                return call(client)
            except FAILURES as error:
                fault = S3Fault.of(error)
            self.check()
            if fault.may_be_the_credentials and not has_renewed and renew(self.access, client):
                has_renewed = True
                continue
            failing_since = failing_since or time.monotonic()
            if not fault.may_pass or time.monotonic() - failing_since > self.patience:
                message = f"{self.role} {fault.advice(right)}"
                raise StorageError(message, f"{self.bucket}: {fault.text}", fault.status, fault.code)
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    def get(self, key: str, limit: int | None = None) -> bytes | None:
        """Without s3:ListBucket, AWS answers 403 for a missing key. That is an error here, never "not yet"."""

        def read(client: Any) -> bytes:
            response = client.get_object(**self._at(key))
            with response["Body"]:
                if limit is not None and response["ContentLength"] > limit:
                    raise Oversized
                return response["Body"].read()

        try:
            return self.request("s3:GetObject and s3:ListBucket", read)
        except StorageError as error:
            if error.code == "NoSuchKey":
                return None
            raise

    def put(self, key: str, data: bytes, **conditions: str) -> None:
        self.request("s3:PutObject", lambda client: client.put_object(**self._at(key), Body=data, **conditions))

    def put_new(self, key: str, data: bytes) -> bool:
        """Write unless something else is there. An earlier try may have landed without its answer arriving."""
        try:
            self.put(key, data, IfNoneMatch="*")
        except StorageError as error:
            if error.status != 412:
                raise
            try:
                return self.get(key, len(data)) == data
            except Oversized:
                return False
        return True

    def upload(self, key: str, path: Path) -> None:
        def send(client: Any) -> None:
            client.upload_file(str(path), **self._at(key), Config=_TRANSFER, Callback=lambda _: self.check())

        self.request("s3:PutObject", send, in_parts=True)

    def move(self, key: str, new_key: str) -> None:
        def copy(client: Any) -> None:
            client.copy(self._at(key), **self._at(new_key), Config=_COPY)

        self.request("s3:GetObject and s3:PutObject", copy, in_parts=True)
        self.delete([key])

    def keys(self, folder: str) -> list[str]:
        return [entry["Key"].removeprefix(self._folder("")) for entry in self._list(folder)]

    def delete(self, keys: Sequence[str]) -> None:
        """A versioned bucket only hides what is deleted, so there the hidden versions are deleted too."""
        hidden = self._delete_current(keys)
        try:
            for folder in {key[: key.rfind("/") + 1] for key in hidden}:
                old = [version for version in self._old_versions(folder) if version["Key"] in hidden]
                self._delete_objects(VERSION_RIGHTS, old)
        except StorageError as error:
            log.warning("Deleted objects are kept as old versions: %s", error)

    def keeps_deleted(self, folder: str) -> bool:
        """Whether what is deleted in this folder lives on as an old version. Tried with an empty object."""
        if not self._is_versioned(folder):
            return False
        try:
            self._delete_objects(VERSION_RIGHTS, self._old_versions(self._at(f"{folder}/{VERSION_PROBE}")["Key"]))
        except StorageError:
            return True
        return False

    def old_keys(self, folder: str) -> list[str]:
        return sorted({old["Key"].removeprefix(self._folder("")) for old in self._old_versions_in(folder)})

    def delete_old_versions(self, folder: str) -> None:
        old = self._old_versions_in(folder)
        self._delete_objects(f"{VERSION_RIGHTS}, and that no Object Lock holds the old versions", old)
        if old and self._old_versions_in(folder):
            raise StorageError(f"{self.role} still lists old versions that it has deleted. Try again.")

    def clear(self, folder: str) -> None:
        self.delete(self.keys(folder))

    def add_expiry_rules(self) -> int:
        """S3 replaces a bucket's rules all at once, so the others are read and written back. Returns their number."""
        ours = {rule["ID"]: rule for rule in _expiry_rules(self._folder(""))}
        others = [rule for rule in self._lifecycle_rules() if rule.get("ID") not in ours]
        rules = {"Bucket": self.bucket, "LifecycleConfiguration": {"Rules": [*others, *ours.values()]}}
        self.request("s3:PutLifecycleConfiguration", lambda client: client.put_bucket_lifecycle_configuration(**rules))
        return len(others)

    def sources(self, key: str = "") -> Sequence["S3Object"]:
        """Each source is pinned to the object's present content."""
        if (path := self._at(key)["Key"]) and not path.endswith("/"):
            try:
                head = self.request("s3:GetObject", lambda client: client.head_object(**self._at(key)))
                name = path.rpartition("/")[2]
                return [S3Object(self, path, name, head["ContentLength"], head["ETag"])]
            except StorageError as error:
                if error.status not in (400, 403, 404):  # it may be a prefix; and a listing's refusal says why
                    raise
        found = []
        for entry in self._list(key):
            name = entry["Key"].removeprefix(self._folder(key))
            if is_data_file(name):
                found.append(S3Object(self, entry["Key"], name, entry["Size"], entry["ETag"]))
        if not found:
            raise InputError(f"{self.role} holds no file. Check the location.", f"s3://{self.bucket}/{path}")
        return found

    def _at(self, key: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self._folder("") + key if key else self.root}

    def _folder(self, folder: str) -> str:
        return "".join(f"{part.rstrip('/')}/" for part in (self.root, folder) if part)

    def _list(self, folder: str) -> list[dict[str, Any]]:
        def every_page(client: Any) -> list[dict[str, Any]]:
            pages = client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=self._folder(folder))
            return [entry for page in pages for entry in page.get("Contents", [])]

        return self.request("s3:ListBucket", every_page)

    def _lifecycle_rules(self) -> list[dict[str, Any]]:
        def read(client: Any) -> list[dict[str, Any]]:
            return client.get_bucket_lifecycle_configuration(Bucket=self.bucket).get("Rules", [])

        try:
            return self.request("s3:GetLifecycleConfiguration", read)
        except StorageError as error:
            if error.code == "NoSuchLifecycleConfiguration":
                return []
            raise

    def _is_versioned(self, folder: str) -> bool:
        """Now or in the past. An empty object is written and deleted, which needs no rights beyond a job's own."""
        key = f"{folder}/{VERSION_PROBE}"
        written = self.request("s3:PutObject", lambda client: client.put_object(**self._at(key), Body=b""))
        return bool(self._delete_current([key])) or written.get("VersionId", "null") != "null"

    def _old_versions_in(self, folder: str) -> list[dict[str, str]]:
        """A bucket that has never kept versions needs no right to list them."""
        try:
            return self._old_versions(self._folder(folder))
        except StorageError as error:
            if error.status not in REFUSALS or self._is_versioned(folder):
                raise
            return []

    def _old_versions(self, prefix: str) -> list[dict[str, str]]:
        """The old versions, and then the markers that hide them: deleted in that order, none comes back to light."""

        def every_page(client: Any) -> list[dict[str, Any]]:
            pages = list(client.get_paginator("list_object_versions").paginate(Bucket=self.bucket, Prefix=prefix))
            old = [version for page in pages for version in page.get("Versions", []) if not version["IsLatest"]]
            markers = [marker for page in pages for marker in page.get("DeleteMarkers", [])]
            return old + markers

        found = self.request(VERSION_RIGHTS, every_page)
        return [{"Key": entry["Key"], "VersionId": entry["VersionId"]} for entry in found]

    def _delete_current(self, keys: Sequence[str]) -> set[str]:
        """Returns the full keys of those that the bucket has only hidden."""
        answers = self._delete_objects("s3:DeleteObject", [{"Key": self._at(key)["Key"]} for key in keys])
        return {answer["Key"] for answer in answers if answer.get("DeleteMarker")}

    def _delete_objects(self, right: str, objects: list[dict[str, str]]) -> list[dict[str, Any]]:
        """S3's answer for each. Whatever a batch leaves is deleted by itself, which also tells why it was left."""
        answers = []
        for start in range(0, len(objects), DELETE_BATCH):
            batch = objects[start : start + DELETE_BATCH]
            try:
                response = self.request(right, partial(self._delete_batch, batch))
            except StorageError as error:
                if error.status not in REFUSALS:
                    raise
                response = {"Errors": batch}
            answers += response.get("Deleted", [])
            left = {entry["Key"] for entry in response.get("Errors", [])}  # the request as a whole answers 200
            answers += [self.request(right, partial(self._delete_one, one)) for one in batch if one["Key"] in left]
        return answers

    def _delete_batch(self, batch: list[dict[str, str]], client: Any) -> dict[str, Any]:
        return client.delete_objects(Bucket=self.bucket, Delete={"Objects": batch})

    def _delete_one(self, one: dict[str, str], client: Any) -> dict[str, Any]:
        return one | client.delete_object(Bucket=self.bucket, **one)


def s3_store(location: str, access: S3Access, role: str, patience: float) -> S3Store:
    bucket, _, root = location.removeprefix(S3).partition("/")
    access_alone = S3Access(endpoint_url=access.endpoint_url, profile=access.profile, region=access.region)
    return S3Store(bucket, root, access_alone, role, patience)


def _expiry_rules(prefix: str) -> list[dict[str, Any]]:
    """For what killed parties leave. Two, since S3 allows no number of days beside the removal of delete markers."""
    scope = {"Status": "Enabled", "Filter": {"Prefix": prefix}}
    messages = {
        "ID": f"securefedyj-messages-{prefix}",
        "Expiration": {"Days": EXPIRY_DAYS},
        "NoncurrentVersionExpiration": {"NoncurrentDays": 1},
    }
    markers = {"ID": f"securefedyj-markers-{prefix}", "Expiration": {"ExpiredObjectDeleteMarker": True}}
    return [messages | scope, markers | scope]


@dataclass(frozen=True)
class S3Object:
    """A `Source` read by ranges. If the object is replaced, reading fails: two versions never mix."""

    store: S3Store
    key: str
    name: str
    size: int
    etag: str

    def open(self) -> BinaryIO:
        return io.BufferedReader(_Ranges(self), READ_BUFFER)

    def download(self, path: Path) -> None:
        """In one request. If that breaks off, the next goes on from there, with its patience renewed."""
        with path.open("wb") as file:
            while file.tell() < self.size:
                self.store.request("s3:GetObject", partial(self._append_rest, file))

    def read(self, start: int, end: int) -> bytes:
        return self.store.request("s3:GetObject", lambda client: self._body(client, start, end).read())

    def _append_rest(self, file: BinaryIO, client: Any) -> None:
        start = file.tell()
        try:
            with closing(self._body(client, start, self.size)) as body:
                while chunk := body.read(READ_BUFFER):
                    file.write(chunk)
                    self.store.check()
        except FAILURES:
            if file.tell() == start:
                raise

    def _body(self, client: Any, start: int, end: int) -> Any:
        span = f"bytes={start}-{end - 1}"
        return client.get_object(Bucket=self.store.bucket, Key=self.key, Range=span, IfMatch=self.etag)["Body"]


class _Ranges(io.RawIOBase):
    def __init__(self, source: S3Object) -> None:
        self._source = source
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._source.size}
        self._position = origins[whence] + offset
        return self._position

    def readall(self) -> bytes:
        return self.read(max(0, self._source.size - self._position)) or b""

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._source.size)
        data = self._source.read(self._position, end) if end > self._position else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
