"""What the parts of the benchmark share."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import PowerTransformer

from securefedyj import ExpYJ, Parameters
from securefedyj.infra.local.stack import LocalStack
from securefedyj.parameters import fitted_recipe

ROUNDING = 0.02  # standard deviations, from 300 values on
QUICK = 50  # times smaller
REPEATS = 3  # of a fit that takes about a second or less; the median counts


class Bench:
    def __init__(self, cleanup: ExitStack, is_quick: bool) -> None:
        self._cleanup, self._is_quick = cleanup, is_quick

    def size(self, full: int) -> int:
        return full // QUICK if self._is_quick else full

    @cached_property
    def stack(self) -> LocalStack:
        """A Prefect server and an S3 server, started by the first part that needs them."""
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory())
        stack = self._cleanup.enter_context(LocalStack(Path(folder)))
        os.environ.clear()
        os.environ.update(stack.environment, PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="ERROR")
        stack.start()
        stack.await_prefect()
        from securefedyj.flows.watch import flush  # Prefect reads its settings when it is imported

        self._cleanup.callback(flush)
        return stack


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def say(text: str) -> None:
    print(text, flush=True)


def check(parameters: Parameters, tables: list[pd.DataFrame]) -> None:
    """A figure counts only if the result is that of the pooled fit: to its last digits, or as near as rounding is."""
    found = parameters.to_frame().query("status != 'withheld'")
    table = pd.concat(tables)
    pooled = ExpYJ().fit(table[found.index])
    if fitted_recipe(parameters).is_exact:
        np.testing.assert_allclose(found["lambda"], pooled.lambdas_, rtol=2e-9, atol=2e-9)
        np.testing.assert_allclose(found["std"], pooled.stds_, rtol=1e-6)
        return
    errors = ((parameters.transform(table)[found.index] - pooled.transform(table[found.index])) ** 2).mean() ** 0.5
    np.testing.assert_array_less(errors, ROUNDING * np.sqrt(300 / table[found.index].count().clip(upper=300)))


def compare_pooled(table: pd.DataFrame) -> float:
    """Print ExpYJ beside PowerTransformer, and return the CPU seconds of the latter."""
    ours = float(np.median([cpu_seconds(lambda: ExpYJ().fit(table)) for _ in range(REPEATS)]))
    theirs = cpu_seconds(lambda: PowerTransformer().fit(table))
    say(
        f"pooled, {len(table):,} x {table.shape[1]:,}: ExpYJ {ours:.2f} s, PowerTransformer {theirs:.1f} s: "
        f"{theirs / ours:.1f} times as fast"
    )
    return theirs
