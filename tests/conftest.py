"""One Prefect server and one S3 server for the whole run, each started when a test first needs it."""

import os

import pytest

from securefedyj.infra.local.processes import unwind_on_termination
from securefedyj.infra.local.stack import NO_TELEMETRY, LocalStack

os.environ.update(NO_TELEMETRY, AWS_EC2_METADATA_DISABLED="true")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests that need the servers stay in one process, which shares them. The others run beside it, by file."""
    for item in items:
        needs_stack = "stack" in item.fixturenames
        item.add_marker(pytest.mark.xdist_group("stack" if needs_stack else item.path.stem))
        if needs_stack and not item.get_closest_marker("first_fit"):
            item.add_marker(pytest.mark.server)
    items.sort(key=lambda item: "stack" not in item.fixturenames)  # they take longest, so they start first


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    unwind_on_termination()
    with LocalStack(tmp_path_factory.mktemp("stack")) as stack, pytest.MonkeyPatch.context() as patch:
        for name in set(os.environ) - set(stack.environment):
            patch.delenv(name)
        for name, value in stack.environment.items():
            patch.setenv(name, value)
        stack.start()
        yield stack
