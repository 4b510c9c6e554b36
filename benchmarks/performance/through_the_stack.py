"""The parts that run real workers, a Prefect server and an S3 server."""

from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd

from securefedyj import ExpYJ

from .bench import Bench, check, compare_pooled, say
from .stack_fit import Cost, MeasuredFederation
from .tables import PATIENTS_RECIPE, counts, deal, heart_tables, lab_values, patients

MIB = 1 << 20
LINK_DELAY = 0.05  # seconds for each request to the mailbox


def fit_once(bench: Bench, name: str, tables: list[pd.DataFrame], **setting: Any) -> Cost:
    with closing(MeasuredFederation(bench.stack, name, tables, **setting)) as federation:
        cost = federation.fit()
    check(cost.parameters, tables)
    return cost


def wide(bench: Bench) -> None:
    table = counts(600, bench.size(5000))
    columns = table.shape[1]
    pooled = compare_pooled(table)
    cost = fit_once(bench, "wide", deal(table, 3))
    say(
        f"3 centers, 600 x {columns:,}: a whole worker {1e3 * cost.cpu / columns:.2f} ms per column, "
        f"{cost.cpu / pooled:.2f} of PowerTransformer's {1e3 * pooled / columns:.1f} ms; "
        f"{cost.sent / columns / 1e3:.1f} kB per column; {cost.rounds} rounds, {cost.seconds:.0f} s, "
        f"{cost.memory / MIB:.0f} MiB"
    )


def heart(bench: Bench) -> None:
    if not (tables := [table.drop(columns=["num", "id"]) for table in heart_tables()]):
        return
    with closing(MeasuredFederation(bench.stack, "heart", tables)) as federation:
        costs = {"nearby": federation.fit(), "50 ms away": federation.fit_through_proxy(LINK_DELAY)[0]}
    for link, cost in costs.items():
        check(cost.parameters, tables)
        say(
            f"the four heart hospitals, S3 {link}: {cost.rounds} rounds, {cost.sent / 1e6:.2f} MB, {cost.seconds:.1f} s"
        )


def folds(bench: Bench) -> None:
    table = lab_values(3000, 5)
    with closing(MeasuredFederation(bench.stack, "folds", deal(table, 3))) as federation:
        cost = federation.fit(recipe={"format_version": 1, "split": {"folds": 20}})
    check(cost.parameters, [table])
    say(f"20 folds of 5 columns: {cost.rounds} rounds, {cost.sent / 1e6:.1f} MB, {cost.memory / MIB:.0f} MiB")


def requests(bench: Bench) -> None:
    table = lab_values(900, 13)
    with closing(MeasuredFederation(bench.stack, "requests", deal(table, 10), threshold=4)) as federation:
        cost, counted = federation.fit_through_proxy()
    check(cost.parameters, [table])
    by_method = ", ".join(f"{count:,} {method}" for method, count in counted.most_common())
    say(
        f"10 centers, t = 4, 13 columns: {counted.total():,} S3 requests ({by_method}); "
        f"{cost.rounds} rounds, {cost.sent / 1e6:.1f} MB, {cost.seconds:.0f} s"
    )


def rows(bench: Bench) -> None:
    for size in map(bench.size, (200_000, 2_000_000, 20_000_000)):
        table = patients(size + 1000)
        tables = [table[1000:], table[:500], table[500:1000]]
        with closing(MeasuredFederation(bench.stack, f"rows{size}", tables, "parquet")) as federation:
            cost = federation.fit(recipe=PATIENTS_RECIPE)
        labs = table[["lab0", "lab1"]]
        pooled = ExpYJ().fit(labs.clip(labs.quantile(0.01), labs.quantile(0.99), axis=1))  # with the test rows
        np.testing.assert_allclose(cost.parameters.to_frame()["lambda"][labs.columns], pooled.lambdas_, atol=0.1)
        say(
            f"a full recipe, {size:,} x 5 at one center: {cost.seconds:.0f} s, {cost.cpu:.1f} s of CPU, "
            f"{cost.memory / MIB:.0f} MiB"
        )


def fifty_workers(bench: Bench) -> None:
    """Needs about 15 GiB."""
    table = counts(600, bench.size(1000))
    three, fifty = (fit_once(bench, f"of{count}", deal(table, count), threshold=1) for count in (3, 50))
    say(
        f"50 workers, t = 1, 600 x {table.shape[1]:,}: the busiest {fifty.cpu:.1f} s of CPU, "
        f"{fifty.cpu / three.cpu:.2f} times that with 3; {fifty.seconds:.0f} s"
    )


def genome(bench: Bench) -> None:
    table = counts(600, bench.size(20_000))
    cost = fit_once(bench, "genome", deal(table, 3))
    say(f"3 centers, 600 x {table.shape[1]:,}: {cost.seconds:.0f} s, {cost.memory / MIB:.0f} MiB per center")
