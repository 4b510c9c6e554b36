"""python -m benchmarks.omics takes a genome's counts to components at three real centers. It needs Linux."""

import argparse
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.performance.bench import Bench, say
from benchmarks.performance.stack_fit import Cost, MeasuredFederation
from benchmarks.performance.tables import counts, deal
from securefedyj.infra.local.processes import unwind_on_termination

ROWS, GENES, CENTERS = 600, 20_000, 3
TOP, COMPONENTS = 200, 20
KEYS = {
    "match": "gene*",
    "normalize": "cpm",
    "keep": {"at_least": 1, "share": 0.5},
    "transform": "log1p",
    "harmonize": True,
    "top": TOP,
    "components": COMPONENTS,
}
LEAST_IN_COMMON = 0.9  # with the largest variances before `harmonize`. The centers differ by chance alone


def measure(bench: Bench, name: str, table: pd.DataFrame, **terms: Any) -> Cost:
    """With new workers, so that their peak memory is that of this fit."""
    with closing(MeasuredFederation(bench.stack, name, deal(table, CENTERS))) as federation:
        cost = federation.fit(**terms)
    say(
        f"{name}: {cost.cpu:.1f} s of CPU, {cost.sent / 1e6:.0f} MB sent and {cost.memory / (1 << 20):.0f} MiB "
        f"at the busiest center; {cost.rounds} rounds, {cost.seconds:.0f} s"
    )
    return cost


def check(cost: Cost, table: pd.DataFrame) -> None:
    """A figure counts only if the fit has selected what the pooled rows give."""
    cpm = (1e6 * table).div(table.sum(axis=1), axis=0)
    kept = cpm.loc[:, (cpm >= 1).mean() >= 0.5]
    selected = set(table).difference(cost.parameters.left_out)
    assert len(selected) == TOP and selected <= set(kept)
    assert len(selected.intersection(np.log1p(kept).var().nlargest(TOP).index)) >= LEAST_IN_COMMON * TOP
    assert len(cost.parameters.feature_names) == COMPONENTS
    say(f"`keep` leaves {kept.shape[1]:,} of the genes")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.omics", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small table, to check that it runs")
    options = parser.parse_args()
    unwind_on_termination()
    with ExitStack() as cleanup, threadpool_limits(1):
        bench = Bench(cleanup, options.quick)
        table = counts(ROWS, bench.size(GENES))
        say(f"{ROWS} x {table.shape[1]:,} counts at {CENTERS} centers")
        omics = measure(bench, "components", table, recipe={"groups": {"genes": KEYS}})
        check(omics, table)
        plain = measure(bench, "plain", table)
        say(f"the components take {omics.cpu / plain.cpu:.2f} of the plain fit's CPU")


if __name__ == "__main__":
    main()
