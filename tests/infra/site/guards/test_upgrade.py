"""The guards' files that earlier releases wrote. Never regenerate them.

d60ed46/guards is one center after two fits of "train" (60 rows, then 120, with `flag` withheld), a fit of "split" with
a test split, a private fit, and a refused recipe. Its key was made for this test, and protects nothing.
"""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
import tomlkit

from securefedyj.cli.check import damaged_guard_state
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.guards.allowance import Allowance
from securefedyj.infra.site.guards.approvals import Approvals, DatasetRequest
from securefedyj.infra.site.guards.ledger import Ledger
from securefedyj.infra.site.guards.upgrade import upgrade_state
from tests.infra.site.centers import DECLINED, Centers

RELEASES = Path(__file__).parents[3] / "release"
FIRST, SECOND = RELEASES / "ae0b68b/center", RELEASES / "d60ed46/guards"
SPLIT = {"numbers": {"impute": "median"}, "split": {"by": "code", "test": 0.2}}


def upgraded(tmp_path, release):
    """Center a is the stored one, with its own [policy]."""
    shutil.copytree(release, tmp_path / "a")
    (tmp_path / "a/center.key").chmod(0o600)
    centers = Centers(tmp_path, approval="none")
    document = tomlkit.parse(centers.config("a").read_text("utf-8"))
    del document["datasets"]
    centers.config("a").write_text(document.as_string(), "utf-8")
    return centers


def fitted_table(release, dataset="train"):
    return pd.read_csv(release / f"{dataset}.csv", float_precision="round_trip", dtype={"code": str})


def is_declined(centers, fitted, now, *arguments, **terms):
    return centers.fit({"a": now, "b": fitted, "c": fitted}, *arguments, **terms) == DECLINED


@pytest.mark.server
@pytest.mark.parametrize("release", [FIRST, SECOND], ids=["ae0b68b", "d60ed46"])
def test_the_unkeyed_files_go_and_the_last_fit_is_still_known(tmp_path, release):
    centers, table = upgraded(tmp_path, release), fitted_table(release)
    edited = table.assign(crp=table.crp.mask(table.index == 7, 3.25))
    assert is_declined(centers, table, pd.concat([table, edited[7:8]]))
    assert not list(tmp_path.rglob("*.npz"))
    assert is_declined(centers, table, edited)
    assert is_declined(centers, table, edited, "copy")
    assert is_declined(centers, table, table[1:].drop(columns="crp"), columns=[table.columns[-1]])

    assert not is_declined(centers, table, table)
    assert is_declined(centers, table, edited)
    assert not is_declined(centers, table, pd.concat([table, table.assign(crp=table.crp + 0.5)]))


def test_a_fit_with_a_recipe_is_known_by_its_number_of_rows_and_its_approval_holds(tmp_path):
    centers, table = upgraded(tmp_path, SECOND), fitted_table(SECOND, "split")
    assert is_declined(centers, table, table[1:], "split", recipe=SPLIT)
    assert not is_declined(centers, table, table, "split", recipe=SPLIT)


def test_figures_results_approvals_and_the_ledger_open(tmp_path):
    config = CenterConfig.load(upgraded(tmp_path, SECOND).config("a"))
    policy = config.policy
    figures = policy.least_rows, policy.least_centers, policy.least_count, policy.least_changed_rows, policy.most_fits
    assert figures == (50, 3, 30, 50, 20)
    assert damaged_guard_state(config) == []
    assert len(Allowance(config.state, "train", 20).load().results) == 2
    assert "ε = 3 and δ = 9e-06 left" in Ledger(config.state, "default", policy).in_words()[0]

    approvals = Approvals(config.state)
    assert approvals.find(DatasetRequest(dataset="split", recipe=SPLIT))
    assert not approvals.find(DatasetRequest(dataset="split", recipe=SPLIT, exact=True))
    [waiting] = approvals.waiting()
    approvals.approve(waiting.request)
    assert (len(approvals.approved()), approvals.waiting()) == (3, [])


def test_the_oldest_stored_sketch_is_converted(tmp_path):
    config = CenterConfig.load(Centers(tmp_path).config("a"))
    shutil.copytree(RELEASES / "version_1/refit", config.state / "refit/train")
    upgrade_state(config)
    assert [path.suffix for path in config.state.rglob("[!.]*.*")] == [".json"]


@pytest.mark.parametrize("release", [FIRST, SECOND], ids=["ae0b68b", "d60ed46"])
def test_a_damaged_file_is_named_and_nothing_is_lost(tmp_path, release):
    config = CenterConfig.load(upgraded(tmp_path, release).config("a"))
    *_, path = stored = sorted(config.state.rglob("*.npz"))
    os.truncate(path, 500)
    [message] = damaged_guard_state(config)
    assert path.name in message
    assert sorted(config.state.rglob("*.npz")) == stored
