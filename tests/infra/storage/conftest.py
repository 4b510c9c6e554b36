"""An S3 server with no Prefect server beside it."""

import secrets
from dataclasses import replace

import pytest

from securefedyj.infra.local.stack import LocalStack
from securefedyj.infra.storage.s3 import S3Access
from tests.s3_proxy import S3Proxy
from tests.servers import environment_of


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with LocalStack(tmp_path_factory.mktemp("s3")) as stack, environment_of(stack):
        stack.start_s3()
        yield stack


@pytest.fixture
def store(s3):
    return s3.bucket(f"bucket-{secrets.token_hex(4)}")


@pytest.fixture
def behind(s3, store):
    """The same store, through a proxy with this handler."""
    with S3Proxy(s3.s3_url) as proxy:

        def behind(handle):
            proxy.handle = handle
            return replace(store, access=S3Access(endpoint_url=proxy.url), patience=1)

        yield behind
