"""Proposition 4.1: the published parameters determine every bit that a fit opens."""

from functools import partial

import numpy as np
import pytest

from securefedyj_core.mpc.reveal import reveal
from securefedyj_core.recipe.planner import stages
from securefedyj_core.recipe.stored import decode, encode
from securefedyj_core.statistics.fit import replay
from tests import cases
from tests.core.federation import Federation, spread

COLUMNS = {
    "just below 1": [-2, 0, 0, 2 + 1e-9],
    "just above 1": [-2 - 1e-9, 0, 0, 2],
    "skewed": [0.3, 1.1, 1.2, 2.0, 4.5, 19.0],
    "upper limit": [10, 10, 10, 9.9],
    "lower limit": [2000, 2001, 2001, 2003, 2050],
    "empty": [],
    **{f"constant {x}": [x] * 5 for x in (0, 4.2, -1e18, 1 - 2.0**-26, 1e-20, 1.99 * 2.0**-100, 1e-40)},
}


def revealed_and_replayed(monkeypatch, columns, **terms):
    """What came out of `reveal` at the coordinator, and what its params.json alone says should have."""
    federation, revealed = Federation(spread(columns), candidates=128, **terms), []

    def watched(holder, *arguments):
        paths = yield from reveal(holder, *arguments)
        if not holder.computes:
            revealed.append(np.asarray(paths).tolist())
        return paths

    monkeypatch.setattr("securefedyj_core.statistics.fit.reveal", watched)
    published, plan = decode(encode(federation.fit()), "params.json"), federation.coordinator.plan
    return revealed, [paths.tolist() for paths in replay(partial(stages, plan), published.findings(plan))], published


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_the_parameters_rebuild_every_opened_bit(monkeypatch, standardize, exact):
    revealed, replayed, published = revealed_and_replayed(monkeypatch, COLUMNS, standardize=standardize, exact=exact)
    assert {column.status for column in published.columns.values()} == {"optimum", "limit", "empty", "constant"}
    assert replayed == revealed


@pytest.mark.parametrize("exact", [True, False])
def test_the_parameters_of_the_hard_cases_rebuild_every_opened_bit(monkeypatch, exact):
    columns = {name: case["values"] for name, case in cases.load("hard").items()}
    revealed, replayed, _ = revealed_and_replayed(monkeypatch, columns, exact=exact)
    assert replayed == revealed
