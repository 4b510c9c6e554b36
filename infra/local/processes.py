"""The child processes of the local stack, and the signals that end their owner.

As a program, it runs a module as `python -m` does, and ends it when its owner is gone.
"""

import os
import runpy
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from securefedyj_core.errors import SecureFedYJError

START_SECONDS = 300  # a Prefect server's first start takes up to a minute and a half on a busy machine
STOP_SECONDS = 10
LOOK_SECONDS = 0.1
SCRATCH_VARIABLE = "SECUREFEDYJ_SCRATCH"  # a folder that the owner would have removed


class Process:
    """A Python module run as a child, in a session of its own so that Ctrl-C reaches only its owner."""

    def __init__(self, name: str, arguments: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
        self.name = name
        self.log = log
        with log.open("ab") as output:
            self._start = output.tell()
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *arguments],
                env=environment,
                cwd=log.parent,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    @property
    def output(self) -> str:
        return self.log.read_bytes()[self._start :].decode(errors="replace")

    def wait_for_words(self, words: str) -> None:
        self.wait_until(lambda: words in self.output)

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        give_up = time.monotonic() + START_SECONDS
        while not is_ready():
            if self.child.poll() is not None or time.monotonic() > give_up:
                last_line = self.output.strip().rpartition("\n")[2]
                raise SecureFedYJError(f"{self.name} did not start. Its last words: {last_line}")
            time.sleep(LOOK_SECONDS)


def stop(*processes: Process) -> None:
    """Ask, and then insist. A second Ctrl-C only cuts the asking short."""
    try:
        for process in processes:
            process.child.terminate()
        for process in processes:
            process.child.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        pass
    finally:
        kill(*processes)


def kill(*processes: Process) -> None:
    for process in processes:
        process.child.kill()
    for process in processes:
        process.child.wait()
        if process.child.stdin:
            process.child.stdin.close()


def unwind_on_termination() -> None:
    """`kill` and a closed terminal then act as Ctrl-C does, so `finally` blocks run."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup ignores it
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def _end_with_owner() -> None:
    """The owner holds the other end of standard input, and writes nothing. It closes even after `kill -9`."""
    os.read(sys.stdin.fileno(), 1)
    if scratch := os.environ.get(SCRATCH_VARIABLE):
        shutil.rmtree(scratch, ignore_errors=True)  # every child tries, so the last one leaves nothing
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_owner, daemon=True).start()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
