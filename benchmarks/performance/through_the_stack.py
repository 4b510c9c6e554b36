"""The parts that run real workers, a Prefect server and an S3 server."""

from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd

from securefedyj import ExpYJ
from securefedyj_core.statistics.statistic import DEFAULT_CANDIDATES

from .bench import Bench, check, compare_pooled, say
from .stack_fit import Cost, MeasuredFederation
from .tables import counts, deal, heart_tables, lab_values

MIB = 1 << 20
WITH_QUANTILES = {"format_version": 1, "numbers": {"winsorize": [0.01, 0.99], "impute": "median"}}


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
    if tables := heart_tables():
        cost = fit_once(bench, "heart", [table.drop(columns=["num", "id"]) for table in tables])
        say(f"the four heart hospitals: {cost.rounds} rounds, {cost.sent / 1e6:.1f} MB, {cost.seconds:.0f} s")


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
    for size in (bench.size(2_000_000), bench.size(20_000_000)):
        tall = lab_values(size, 2)
        tables = [tall, tall[:500] * 1.01, tall[:500] * 0.99]
        with closing(MeasuredFederation(bench.stack, f"rows{size}", tables, "parquet")) as federation:
            cost = federation.fit(recipe=WITH_QUANTILES)
        pooled = pd.concat(tables)
        clamped = pooled.clip(pooled.quantile(0.01), pooled.quantile(0.99), axis=1)
        found = cost.parameters.to_frame()["lambda"]  # rounded, as its quantiles are
        np.testing.assert_allclose(found, ExpYJ().fit(clamped[found.index]).lambdas_, atol=0.02)
        say(
            f"{size:,} x 2 at one center, winsorised and imputed: {cost.seconds:.0f} s, {cost.cpu:.1f} s of CPU, "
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


def latency(bench: Bench) -> None:
    table = lab_values(900, 13)
    say("candidates | delay ms | seconds | rounds | MB sent | GET | PUT")
    with closing(MeasuredFederation(bench.stack, "latency", deal(table, 3))) as federation:
        for candidates in (DEFAULT_CANDIDATES // 4, DEFAULT_CANDIDATES, DEFAULT_CANDIDATES * 4):
            with federation.editing("coordinator") as document:
                document["candidates"] = candidates
            for delay in (0, 100):
                cost, counted = federation.fit_through_proxy(delay / 1e3)
                check(cost.parameters, [table])
                say(
                    f"{candidates} | {delay} | {cost.seconds:.0f} | {cost.rounds} | {cost.sent / 1e6:.1f} | "
                    f"{counted['GET']} | {counted['PUT']}"
                )
