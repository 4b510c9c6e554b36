"""A registry that grows for a year, on real servers and under the default policy."""

import numpy as np
import pandas as pd
import pytest

from securefedyj.infra.gate import keys
from securefedyj.infra.gate.policy import Policy
from securefedyj.infra.site.templates import init_site
from securefedyj_core.protocol.identity import Roster
from tests.command import securefedyj as command
from tests.federation.hospitals import CENTERS, CORDOBA, patients

NEWCOMER = "dakar"
A_MONTH = dict(zip([*CENTERS, NEWCOMER], [100, 80, 12, 40], strict=True))
RECIPE = {"split": {"by": "code", "test": 0.2, "folds": 5}}
CHANGED_RECIPE = RECIPE | {"numbers": {"impute": "median"}}
RECIPE_CHANGES, NEWCOMER_JOINS = 5, 9


def registry(name, rows):
    table = patients(3 * list(A_MONTH).index(name), 1500)[:rows]
    return table.assign(code=name + table["code"])


def join(hospitals, folder):
    stack = hospitals.stack
    member, _ = init_site(folder, NEWCOMER, stack.api_url, f"s3://{hospitals.mailbox.bucket}", stack.s3_url)
    hospitals.folders[NEWCOMER] = folder
    roster = keys.load_roster(hospitals.folders["coordinator"] / "roster.json")
    for site in hospitals.folders.values():
        keys.save(site / "roster.json", Roster.of(roster.coordinator, [*roster.centers, member]))
    hospitals.start([NEWCOMER])


@pytest.fixture
def growing(hospitals):
    for name in CENTERS:
        hospitals.configure(name, policy=dict(Policy()))
    yield hospitals
    if NEWCOMER in hospitals.workers:
        hospitals.kill(NEWCOMER)
    for known in (hospitals.folders, hospitals.workers, hospitals.buckets):
        known.pop(NEWCOMER, None)


@pytest.mark.slow
def test_a_growing_registry_gets_a_new_fit_every_month_and_none_for_one_patient(growing, tmp_path):
    """The clock stands still, so the allowance of `most_fits` does not even grow back."""
    versions, rows = [], {}
    for month in range(1, 13):
        recipe = RECIPE if month < RECIPE_CHANGES else CHANGED_RECIPE
        if month == NEWCOMER_JOINS:
            join(growing, tmp_path / NEWCOMER)
        rows = {name: rows.get(name, 0) + added for name, added in A_MONTH.items() if name in growing.folders}
        tables = growing.offer("registry", {name: registry(name, count) for name, count in rows.items()})
        if month == 1:
            rows[CORDOBA] += 8  # so that it has `least_rows` beside its test rows
            tables |= growing.offer("registry", {CORDOBA: registry(CORDOBA, rows[CORDOBA])})

        if unapproved := {1: CENTERS, RECIPE_CHANGES: CENTERS, NEWCOMER_JOINS: [NEWCOMER]}.get(month):
            assert "not approved" in growing.failure(growing.submit("fit", dataset="registry", recipe=recipe))
            for name in unapproved:
                command("center", "approve", "--dataset", "registry", "--yes", "--config", growing.config(name))

        state = growing.state(growing.complete("fit", dataset="registry", recipe=recipe))
        assert state["name"] == "Completed", (month, state["message"])
        parameters = growing.latest("registry")
        assert parameters.feature_names == ["crp", "base_excess"]
        versions.append(parameters.version)
    assert len(set(versions)) == 12
    features = pd.concat([growing.features(name, "registry") for name in tables])
    np.testing.assert_allclose(features[["crp", "base_excess"]].std(), 1, atol=0.05)

    growing.offer("registry", {CORDOBA: registry(CORDOBA, rows[CORDOBA] + 1)})
    state = growing.state(growing.complete("fit", dataset="registry", recipe=CHANGED_RECIPE))
    assert state["name"] == "Reused" and f"Too few rows have changed at {CORDOBA} " in state["message"]
    assert growing.latest("registry").version == versions[-1]
    assert len(growing.features(CORDOBA, "registry")) == rows[CORDOBA] + 1
