import signal
import subprocess
import sys

import pytest

PROGRAM = """
import signal, sys
from securefedyj.infra.local.processes import unwind_on_termination
signal.signal(signal.SIGHUP, getattr(signal, sys.argv[2]))
unwind_on_termination()
try:
    signal.raise_signal(int(sys.argv[1]))
    print("went on")
finally:
    print("cleaned up")
"""


def printed(ending, on_hangup="SIG_DFL"):
    command = [sys.executable, "-P", "-c", PROGRAM, str(ending.value), on_hangup]
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.splitlines()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_ending_signal_runs_the_clean_up(ending):
    assert printed(ending) == ["cleaned up"]


def test_a_hangup_stays_ignored_under_nohup():
    assert printed(signal.SIGHUP, "SIG_IGN") == ["went on", "cleaned up"]
