"""Shows how far long work has come: one live bar on a terminal, and plain lines anywhere else."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

ShowProgress = Callable[[float, str], None]  # the share that is done, from 0 to 1, and what is being done


@contextmanager
def progress(write_line: Callable[[str], None] = lambda line: None) -> Iterator[ShowProgress]:
    """Without a terminal, each step goes to `write_line`, if any. So too in a worker, whose runs share a screen."""
    if not sys.stderr.isatty() or threading.current_thread() is not threading.main_thread():
        yield lambda share, text: write_line(f"{text} ({share:.0%})")
        return
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1.0)
        yield lambda share, text: bar.update(task, completed=share, description=text)
