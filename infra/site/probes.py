"""Tries the rights and services that a job will need, and leaves nothing behind.

Prefect is reached as the flows reach it. It reads its settings when it is imported, so that waits for a probe.
"""

import asyncio
import secrets
from importlib.metadata import version as installed
from typing import Any

import httpx

from securefedyj.infra.data.features import staging_folder
from securefedyj.infra.storage.folders import Store
from securefedyj.infra.storage.s3 import S3Store
from securefedyj_core.errors import InputError


def probe_folder(parent: str) -> str:
    return f"{parent}/check-{secrets.token_hex(8)}"


def probe_mailbox(store: S3Store, name: str) -> str:
    folder = probe_folder(name)
    store.get(f"coordinator/{folder}")  # someone else's key that is not there: 403 without the right to list
    store.put_new(f"{folder}/probe", b"first")
    overwritten = store.put_new(f"{folder}/probe", b"second")
    store.clear(folder)
    if overwritten:
        raise InputError("The mailbox's S3 service ignores If-None-Match. Use one that has conditional writes.")
    return "can write, read, list and delete"


def probe_output(store: Store, dataset: str) -> None:
    folder = probe_folder(staging_folder(dataset))
    try:
        store.put(f"{folder}/probe", b"probe")
        store.move(f"{folder}/probe", f"{folder}/moved")
        store.clear(folder)
    except OSError as error:
        raise InputError(
            "the dataset's output cannot be written. Check the folder's permissions.", str(error)
        ) from None


PROBE_SECONDS = 20
# On SQLite, a Prefect server takes 100 requests at a time. That includes the three WebSockets of each running party.
MOST_CENTERS_ON_SQLITE = 30


def probe_prefect(api_url: str) -> str:
    from prefect.client.base import ServerType
    from prefect.client.orchestration import get_client
    from prefect.settings import (
        PREFECT_API_REQUEST_TIMEOUT,
        PREFECT_API_URL,
        PREFECT_CLIENT_MAX_RETRIES,
        temporary_settings,
    )

    impatient: dict[Any, Any] = {
        PREFECT_API_URL: api_url,
        PREFECT_CLIENT_MAX_RETRIES: 0,
        PREFECT_API_REQUEST_TIMEOUT: PROBE_SECONDS,
    }
    try:
        with temporary_settings(impatient), get_client(sync_client=True) as client:
            if client.server_type is ServerType.CLOUD:  # it has no version, and serves every client
                client.read_flows(limit=1)
                return f"Prefect Cloud at {api_url}"
            server_release = str(client.api_version())
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, OSError) as error:
        raise InputError(advice(error), f"{api_url}: {error!r}") from None
    our_release = installed("prefect")
    if _minor(server_release) != _minor(our_release):
        raise InputError(
            f"The server runs Prefect {server_release}, and this machine {our_release}. Install the same version."
        )
    return f"Prefect {server_release} at {api_url}"


def probe_events() -> str:
    """Task runs, and the news of a run to start, travel over WebSockets."""
    from prefect.events.clients import get_events_subscriber

    async def connect() -> None:
        async with asyncio.timeout(PROBE_SECONDS), get_events_subscriber(reconnection_attempts=0):
            pass

    try:
        asyncio.run(connect())
    except Exception as error:  # Prefect raises a bare Exception for some
        raise InputError(
            "They do not reach the Prefect server, so task runs will not show and runs will start late. "
            "Let its proxy pass the Upgrade header, as infra/deploy/prefect-nginx.conf does.",
            repr(error),
        ) from None
    return "reach the Prefect server"


def advice_on_size(centers: int) -> str:
    """Empty for a federation that any server can carry. A server does not tell which database it has."""
    if centers <= MOST_CENTERS_ON_SQLITE:
        return ""
    return (
        f"With {centers} centers, the Prefect server must run on PostgreSQL: "
        f"on SQLite it stops answering beyond {MOST_CENTERS_ON_SQLITE}."
    )


def advice(error: Exception) -> str:
    """The cause of a failed request to Prefect, and its fix."""
    from prefect.settings import get_current_settings

    settings = get_current_settings().api
    if isinstance(error, httpx.HTTPStatusError):
        status = error.response.status_code
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            if settings.auth_string:
                return "The Prefect server refuses the password. Correct PREFECT_API_AUTH_STRING (user:password)."
            if settings.key:
                return "The Prefect server refuses the key. Correct PREFECT_API_KEY, or set PREFECT_API_AUTH_STRING."
            return (
                "The Prefect server wants a password. Set PREFECT_API_AUTH_STRING (user:password), or PREFECT_API_KEY."
            )
        if error.response.is_server_error:
            return f"The Prefect server, or its proxy, answers HTTP {status}. See that it is up and not overloaded."
    if isinstance(error, httpx.HTTPStatusError | ValueError):
        return "What answers is not Prefect's API. Correct `prefect_api_url`: it usually ends in /api."
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return (
            "The Prefect server's certificate is not trusted. Name its CA's file in PREFECT_API_SSL_CERT_FILE, "
            "and see that the certificate is current and for this host."
        )
    if isinstance(error, OSError) and settings.ssl_cert_file:
        return "PREFECT_API_SSL_CERT_FILE cannot be read as certificates. Name a PEM file."
    return "No Prefect server answers. Start it, or correct `prefect_api_url`."


def _minor(release: str) -> list[str]:
    return release.split(".")[:2]
