"""The probe against a stand-in for Prefect's /admin/version. test_joining_over_tls.py has the real server."""

import json
from importlib.metadata import version

import pytest

from securefedyj.infra.site.probes import probe_prefect
from securefedyj_core.errors import InputError
from tests.s3_proxy import Response, S3Proxy


def answer(request, _):
    folder = request.path.split("/")[1]
    if folder == "guarded" and request.headers.get("Authorization") != "Bearer right":
        return Response(401)
    return {
        "guarded": Response(200, json.dumps(version("prefect")).encode()),
        "old": Response(200, b'"2.20.0"'),
        "page": Response(200, b"<html>"),
        "down": Response(502),
    }.get(folder, Response(404))


def prefect_settings(values):
    import prefect.settings  # late: Prefect reads the environment, which holds the stack's address, when imported

    return prefect.settings.temporary_settings({getattr(prefect.settings, name): values[name] for name in values})


@pytest.fixture(scope="module")
def url(stack):
    with S3Proxy("", answer) as server:
        yield server.url


def test_an_api_key_is_sent(url):
    with prefect_settings({"PREFECT_API_KEY": "right"}):
        assert version("prefect") in probe_prefect(f"{url}/guarded")


@pytest.mark.parametrize(
    ("folder", "settings", "advice"),
    [
        ("guarded", {}, "wants a password"),
        ("guarded", {"PREFECT_API_AUTH_STRING": "user:wrong"}, "refuses the password"),
        ("guarded", {"PREFECT_API_KEY": "wrong"}, "refuses the key"),
        ("guarded", {"PREFECT_API_SSL_CERT_FILE": "absent.pem"}, "cannot be read"),
        ("old", {}, "runs Prefect 2.20.0"),
        ("page", {}, "ends in /api"),
        ("elsewhere", {}, "ends in /api"),
        ("down", {}, "HTTP 502"),
    ],
)
def test_each_failure_gets_its_own_advice(url, folder, settings, advice):
    with prefect_settings(settings), pytest.raises(InputError, match=advice):
        probe_prefect(f"{url}/{folder}")
