"""The boto3 clients of this process, renewed when their credentials are replaced, and what their faults mean."""

import base64
import hashlib
import threading
from dataclasses import dataclass
from typing import Any, Self

import boto3
import urllib3.exceptions
from boto3.exceptions import S3UploadFailedError
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ConnectionError, HTTPClientError, IncompleteReadError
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


# botocore wraps all of urllib3's errors but a TLS error inside a body.
FAILURES = (BotoCoreError, ClientError, S3UploadFailedError, urllib3.exceptions.SSLError)
_BROKEN_CONNECTION = (ConnectionError, HTTPClientError, IncompleteReadError, urllib3.exceptions.SSLError)
_PASSING_STATUSES = {408, 409, 429, 500, 502, 503, 504}  # 409: a conditional write raced with another
_PASSING_CODES = {"RequestTimeout", "SlowDown", "InternalError", "KMS.ThrottlingException"}

_EXPIRED = "refuses credentials that have expired. Renew them: a credentials file or profile is read again by itself."
_UNKNOWN_KEY = "does not accept the credentials. Check the access key, its secret and its token, or the `profile`."
_FULL = "is full, or over its quota. Free space there, or have the quota raised."
_ELSEWHERE = "is in another region. Set its `region`."
_ADVICE_BY_CODE = {
    "ExpiredToken": _EXPIRED,
    "TokenRefreshRequired": _EXPIRED,
    "InvalidAccessKeyId": _UNKNOWN_KEY,
    "InvalidToken": _UNKNOWN_KEY,
    "InvalidTokenId": _UNKNOWN_KEY,
    "SignatureDoesNotMatch": _UNKNOWN_KEY,
    "RequestTimeTooSkewed": "refuses requests because this machine's clock is wrong. Set it, for example with NTP.",
    "NoSuchBucket": "is in a bucket that does not exist. Create it, or correct the location.",
    "InvalidObjectState": "holds an archived object. Restore it from its archive storage class first.",
    "AuthorizationHeaderMalformed": _ELSEWHERE,
    "PermanentRedirect": _ELSEWHERE,
    "QuotaExceeded": _FULL,  # Ceph
    "XMinioAdminBucketQuotaExceeded": _FULL,
}
_ADVICE_BY_STATUS = {
    412: "was replaced while it was being read. Run the job again.",
    501: "lacks a feature of S3 that is needed, such as conditional writes. Upgrade the service, or use another.",
    507: _FULL,
}


@dataclass(frozen=True)
class S3Fault:
    status: int  # 0 where no answer came
    code: str
    text: str
    is_broken_connection: bool

    @classmethod
    def of(cls, error: Exception) -> Self:
        cause = error.__context__ if isinstance(error, S3UploadFailedError) else error
        response = cause.response if isinstance(cause, ClientError) else {}
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        code = response.get("Error", {}).get("Code") or ""
        return cls(status, code, str(cause), isinstance(cause, _BROKEN_CONNECTION))

    @property
    def may_pass(self) -> bool:
        if self._is_untrusted:
            return False
        return self.is_broken_connection or self.status in _PASSING_STATUSES or self.code in _PASSING_CODES

    @property
    def may_be_the_credentials(self) -> bool:
        """AWS answers 400 to an expired token, and to a HEAD request it gives no code."""
        return not self.may_pass and self.status in (0, 400, 401, 403)

    def advice(self, right: str) -> str:
        """The rest of a sentence that starts with the store's role. `right` is what the request needed."""
        if self._is_untrusted:
            return (
                "has a certificate that is not trusted. Name its CA's file in AWS_CA_BUNDLE, "
                "and see that the certificate is current and for this host."
            )
        if self.may_pass:
            return "does not answer. Check its `endpoint_url`, the network and the S3 service."
        if "kms" in self.code.lower() or " kms:" in self.text:
            return (
                "is encrypted with a KMS key that refuses. See that the key is enabled, "
                "and that the credentials are granted kms:Decrypt and kms:GenerateDataKey on it."
            )
        if known := _ADVICE_BY_CODE.get(self.code) or _ADVICE_BY_STATUS.get(self.status):
            return known
        if self.status in (401, 403):
            return f"denies access. Check the credentials, and that they are granted {right}."
        if self.status:
            return f"refuses a request with HTTP {self.status}. Check its location and `region`."
        if "Invalid bucket name" in self.text:
            return "is in a bucket whose name S3 does not allow. Correct the location."
        return "has no usable credentials or settings. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a `profile`."

    @property
    def _is_untrusted(self) -> bool:
        is_unreadable_bundle = "SSL validation failed" in self.text and "No such file" in self.text
        return "CERTIFICATE_VERIFY_FAILED" in self.text or is_unreadable_bundle
