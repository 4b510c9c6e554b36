"""The parts that need no server: the pooled fit, and the real protocol with all parties in this process."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

from securefedyj import ExpYJ, Parameters, simulate
from securefedyj.infra.data.passes import TableRows
from securefedyj.infra.gate.policy import Policy
from securefedyj.infra.site.rehearsal import rules_of
from securefedyj.infra.tables import ReadOptions, open_frame
from securefedyj.recipe import as_document
from securefedyj_core.exchange import Rounds, T
from securefedyj_core.protocol.participant import Participant
from securefedyj_core.protocol.session import Session
from securefedyj_core.protocol.simulation import Simulation

from .bench import Bench, check, compare_pooled, cpu_seconds, say
from .mpyc_peer import in_mpyc
from .tables import HEART_RECIPE, counts, deal, heart_tables, lab_values

TALL_RUNS = 5  # PowerTransformer's time varies from run to run


class SimulatedCost(NamedTuple):
    """Lists have an entry per center. The first 2t + 1 compute."""

    cpu: list[float]  # the protocol, signing and encryption; not reading the table, S3 or Prefect
    sent: list[int]
    rounds: int
    parameters: Parameters


class TimedSimulation(Simulation):
    """Books the CPU time of every stage, and of every message, to the party that spends it."""

    def __init__(self, centers: list[str], **terms: Any) -> None:
        super().__init__(centers, **terms)
        self.cpu = [0.0] * len(self.participants)

    def everyone(self, stage: Callable[[Participant], Rounds[T]]) -> list[T]:
        with (
            patch.object(Session, "send", self._timed_method(Session.send)),
            patch.object(Session, "receive", self._timed_method(Session.receive)),
        ):
            return super().everyone(lambda party: self._timed_stage(party, stage))

    def _timed_method(self, method: Callable[..., T]) -> Callable[..., T]:
        def timed(session: Session, *arguments: Any) -> T:
            with self._booked_to(session.me):
                return method(session, *arguments)

        return timed

    def _timed_stage(self, party: Participant, stage: Callable[[Participant], Rounds[T]]) -> Rounds[T]:
        with self._booked_to(party.session.me):
            steps = stage(party)
        inbox: Any = None
        while True:
            try:
                with self._booked_to(party.session.me):
                    exchange = steps.send(inbox)
            except StopIteration as stop:
                result: T = stop.value
                return result
            inbox = yield exchange

    @contextmanager
    def _booked_to(self, party: int) -> Iterator[None]:
        started = time.process_time()
        try:
            yield
        finally:
            self.cpu[party] += time.process_time() - started


def simulated(tables: list[pd.DataFrame], policy: Policy | None = None, **terms: Any) -> SimulatedCost:
    opened = {f"center-{number}": open_frame(table, ReadOptions()) for number, table in enumerate(tables)}
    simulation = TimedSimulation(list(opened), **terms)
    rows = {name: TableRows(table, table.kinds) for name, table in opened.items()}
    simulation.begin(rows, rules_of(policy or Policy.off()))
    parameters = Parameters(simulation.finish())
    sessions = [party.session for party in simulation.participants[: len(tables)]]
    sent, rounds = [session.bytes_sent for session in sessions], max(session.rounds for session in sessions)
    return SimulatedCost(simulation.cpu[: len(tables)], sent, rounds, parameters)


def tall(bench: Bench) -> None:
    table = lab_values(bench.size(10_000_000))
    for _ in range(TALL_RUNS):
        compare_pooled(table)


def recipe(bench: Bench) -> None:
    """Under the default policy. The rounds are those up to the result, without the few that commit it."""
    if not (tables := heart_tables()):
        return
    plain = {"exclude": ["num", "id"]}
    folds = {"split": {"by": "id", "folds": 5}}
    jobs: dict[str, dict[str, Any]] = {
        "plain": plain,
        "exact": plain | {"exact": True},
        "five folds": {"exclude": ["num"], "recipe": as_document(folds | {"columns": {"id": {"kind": "passthrough"}}})},
        "a full recipe": {"recipe": as_document(HEART_RECIPE)},
        "the recipe with five folds": {"recipe": as_document(HEART_RECIPE | folds)},
    }
    costs = {name: simulated(tables, Policy(), **job) for name, job in jobs.items()}
    costs["plain, dealt to ten centers"] = simulated(deal(pd.concat(tables), 10), Policy(), **plain)
    for name, cost in costs.items():
        features = len(cost.parameters.feature_names)
        say(f"heart, {name}: {cost.rounds} rounds, {max(cost.sent) / 1e6:.1f} MB, {features} features")


def wide(bench: Bench) -> None:
    table = counts(600, bench.size(5000))
    pooled = compare_pooled(table)
    with warnings.catch_warnings(action="ignore"):  # of the few genes that are withheld
        whole = cpu_seconds(lambda: simulate(deal(table, 3))) / pooled
    say(f"`simulate`, from the frames to the result: {whole:.3f} of PowerTransformer's CPU, {whole / 3:.3f} a center")
    for name, policy in (("rounded", Policy()), ("exact", None)):
        cost = simulated(deal(table, 3), policy, exact=policy is None)
        check(cost.parameters, [table])
        say(
            f"the protocol alone, {name}: a party takes {max(cost.cpu) / pooled:.3f} of PowerTransformer's CPU, "
            f"and sends {max(cost.sent) / table.shape[1] / 1e3:.1f} kB per column in {cost.rounds} rounds"
        )


def fifty(bench: Bench) -> None:
    _many_centers(counts(600, bench.size(1000)), 50)


def hundred(bench: Bench) -> None:
    _many_centers(counts(600, bench.size(1000)), 100)


def _many_centers(table: pd.DataFrame, centers: int) -> None:
    three, many = (simulated(deal(table, count), threshold=1) for count in (3, centers))
    for cost in (three, many):
        check(cost.parameters, [table])
    computing, others, columns = max(many.cpu[:3]), max(many.cpu[3:]), table.shape[1]
    say(
        f"{centers} centers in one process, t = 1, {len(table)} x {columns:,}: a computing party {computing:.2f} s, "
        f"{computing / max(three.cpu):.2f} times the {max(three.cpu):.2f} s with 3; any other {others:.2f} s. "
        f"Upload per column {max(many.sent[:3]) / columns / 1e3:.0f} and {max(many.sent[3:]) / columns / 1e3:.0f} kB, "
        f"with 3 centers {max(three.sent) / columns / 1e3:.0f} kB"
    )


def beside_mpyc(bench: Bench) -> None:
    table = counts(600, bench.size(200))
    columns = table.shape[1]
    theirs = in_mpyc(table)
    right = np.isclose(theirs["lambdas"], ExpYJ().fit(table).lambdas_, atol=1e-6).mean()
    say(
        f"MPyC, 600 x {columns}, per column and party: {1e3 * theirs['cpu'] / columns:.0f} ms, "
        f"{theirs['sent'] / columns / 1e3:.0f} kB; {right:.0%} of its λ are right"
    )
    ours = simulated(deal(table, 3), exact=True)
    check(ours.parameters, [table])
    say(
        f"ours, on the same table: {1e3 * max(ours.cpu) / columns:.1f} ms, 1/{theirs['cpu'] / max(ours.cpu):.0f} "
        f"of MPyC's; {max(ours.sent) / columns / 1e3:.0f} kB"
    )
