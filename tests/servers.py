"""What tests with servers of their own have in common."""

import os
from contextlib import contextmanager

import pytest

from tests.s3_proxy import Response


@contextmanager
def environment_of(stack):
    with pytest.MonkeyPatch.context() as patch:
        for name in set(os.environ) - set(stack.environment):
            patch.delenv(name)
        for name, value in stack.environment.items():
            patch.setenv(name, value)
        yield


def s3_error(status, code, message=""):
    return Response(status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode())
