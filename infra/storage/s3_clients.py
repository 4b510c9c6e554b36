"""The boto3 clients of this process: made once, and again when their credentials have been replaced."""

import base64
import hashlib
import threading
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from pydantic import Field

from securefedyj_core.records import Record

PART_ATTEMPTS = 5  # botocore pauses for up to 15 s in all between them


class S3Access(Record):
    """Credentials are never configured here: they come from boto3's usual chain, or the named profile."""

    endpoint_url: str | None = Field(default=None, pattern=r"^https?://[^/\s]+")
    profile: str | None = None
    region: str | None = None


def _add_md5(params: dict[str, Any], **_: object) -> None:
    """A bucket with Object Lock refuses a write that has no checksum. This is the one that every service knows."""
    body = params["body"]
    start = body.tell()
    digest = hashlib.md5(usedforsecurity=False)
    while chunk := body.read(1 << 20):
        digest.update(chunk)
    body.seek(start)
    params["headers"]["Content-MD5"] = base64.b64encode(digest.digest()).decode()


class _Login:
    """One reading of the credentials, with its clients."""

    def __init__(self, access: S3Access) -> None:
        self._session = boto3.Session(profile_name=access.profile, region_name=access.region)
        for operation in ("PutObject", "UploadPart"):
            self._session.events.register(f"before-call.s3.{operation}", _add_md5)
        self._endpoint_url = access.endpoint_url
        self._clients: dict[bool, Any] = {}

    def credentials(self) -> object:
        try:
            found = self._session.get_credentials()
            return found and found.get_frozen_credentials()
        except (BotoCoreError, ClientError):
            return None

    def client(self, in_parts: bool) -> Any:
        if in_parts not in self._clients:
            config = Config(
                # botocore counts tries, and cannot be interrupted. It serves where one part of many has failed.
                retries={"mode": "standard", "total_max_attempts": PART_ATTEMPTS if in_parts else 1},
                # Some services reject checksum trailers, or mislabel the checksums of copied multipart objects.
                # A request's signature still covers its body's SHA-256.
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
                max_pool_connections=32,
                connect_timeout=10,
                read_timeout=60 if in_parts else 30,
            )
            self._clients[in_parts] = self._session.client("s3", endpoint_url=self._endpoint_url, config=config)
        return self._clients[in_parts]

    def owns(self, client: Any) -> bool:
        return client in self._clients.values()


_logins: dict[S3Access, _Login] = {}
_lock = threading.Lock()  # making a client is not thread-safe; using one is


def client_for(access: S3Access, in_parts: bool) -> Any:
    with _lock:
        if access not in _logins:
            _logins[access] = _Login(access)
        return _logins[access].client(in_parts)


def renew(access: S3Access, refused_client: Any) -> bool:
    """Read the credentials again. True if there are others now than those that were refused."""
    with _lock:
        old = _logins.get(access)
        if old is None or not old.owns(refused_client):
            return True  # another thread has renewed them
        try:
            new = _Login(access)
        except BotoCoreError:
            return False
        if new.credentials() == old.credentials():
            return False
        _logins[access] = new
        return True
