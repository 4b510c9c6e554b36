"""The privacy budget: charged before the first share, for good, and by population."""

import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import securefedyj
from securefedyj.infra.gate.policy import Policy
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.guards.ledger import Ledger, budgets_in_words
from securefedyj_core.errors import InputError, PolicyError
from securefedyj_core.mpc.holder import ShareHolder
from securefedyj_core.recipe.document import PrivacyKeys
from tests.infra.site.centers import DECLINED, Centers

TABLES = {name: pd.DataFrame({"x": np.linspace(1, 9, 60)}) for name in "abc"}


def private(epsilon, delta=1e-6):
    return {"numbers": {"valid": [0, 10]}, "privacy": {"epsilon": epsilon, "delta": delta}}


def words(centers):
    return " ".join(budgets_in_words(CenterConfig.load(centers.config("a"))))


def test_datasets_share_a_budget_and_an_exhausted_one_is_refused_with_what_is_left(tmp_path):
    centers = Centers(tmp_path, approval="none", most_epsilon=1.5, most_delta=1e-5)
    centers.fit(TABLES, recipe=private(1.0))
    with pytest.raises(PolicyError, match=r"ε = 0.5 and δ = 9e-06 left .* asks for ε = 1 and"):
        centers.fit(TABLES, dataset="renamed", recipe=private(1.0))
    centers.fit(TABLES, dataset="renamed", recipe=private(0.5))
    assert "ε = 1.5 and δ = 2e-06 spent in 2 private fits; ε = 0 and δ = 8e-06 left" in words(centers)


def test_a_fit_that_fails_at_its_first_share_is_charged_already(tmp_path, monkeypatch):
    centers = Centers(tmp_path, approval="none", most_epsilon=1.5)

    def fail(*_):
        raise ConnectionError

    monkeypatch.setattr(ShareHolder, "pool", fail)
    with pytest.raises(ConnectionError):
        centers.fit(TABLES, recipe=private(1.0))
    assert "ε = 0.5 and" in words(centers)


def test_a_fit_without_noise_is_shown_as_outside_the_guarantee(tmp_path):
    centers = Centers(tmp_path)
    centers.fit(TABLES, dataset="pilot")
    assert 'outside the guarantee: 1 other fit of the dataset "pilot"' in words(centers)


def test_the_refit_guard_leaves_private_fits_alone_and_most_fits_counts_each(tmp_path):
    centers = Centers(tmp_path, approval="none", least_changed_rows=50, least_rows=1000, most_fits=2)
    centers.fit(TABLES, recipe=private(1.0))
    one_fewer = TABLES | {"b": TABLES["b"][1:]}
    assert centers.fit(one_fewer, recipe=private(1.0)).feature_names == ["x"]
    assert centers.fit(TABLES, recipe=private(1.0)) == DECLINED


def test_amounts_add_up_as_written_and_populations_are_apart(tmp_path):
    policy, tenth = Policy(most_epsilon=0.3, most_delta=3e-6), PrivacyKeys(epsilon=0.1)
    for job in "123":
        Ledger(tmp_path, "adults", policy).charge(job, "train", tenth)
    with pytest.raises(PolicyError, match="ε = 0 and δ = 0 left"):
        Ledger(tmp_path, "Adults", policy).check(tenth)
    Ledger(tmp_path, "children", policy).check(tenth)


def test_delta_alone_can_exhaust_a_budget(tmp_path):
    with pytest.raises(PolicyError, match="δ = 1e-07 left under `most_delta`"):
        Ledger(tmp_path, "default", Policy(most_epsilon=0, most_delta=1e-7)).check(PrivacyKeys(epsilon=0.1))


def test_jobs_side_by_side_cannot_overspend(tmp_path):
    def is_charged(job):
        try:
            Ledger(tmp_path, "default", Policy(most_epsilon=3)).charge(str(job), "train", PrivacyKeys(epsilon=1))
        except PolicyError:
            return False
        return True

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(is_charged, range(8))) == 3
    assert len(Ledger(tmp_path, "default").entries()) == 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_charge_survives_a_kill(tmp_path):
    def charge_and_die():
        Ledger(tmp_path, "default").charge("1", "train", PrivacyKeys(epsilon=1))
        os.kill(os.getpid(), signal.SIGKILL)

    process = multiprocessing.get_context("fork").Process(target=charge_and_die)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    with pytest.raises(PolicyError, match=r"ε = 0\.5 and"):
        Ledger(tmp_path, "default", Policy(most_epsilon=1.5)).charge("2", "train", PrivacyKeys(epsilon=1))


@pytest.mark.parametrize("content", ["", '{"format_version": 3, "entries": []}', '{"format_version": 1}'])
def test_a_damaged_ledger_stops_the_fit_and_is_not_overwritten(tmp_path, content):
    path = tmp_path / "ledger" / "default.json"
    path.parent.mkdir()
    path.write_text(content)
    with pytest.raises(InputError, match=r"ledger/default\.json in its state folder is damaged"):
        Ledger(tmp_path, "default").charge("1", "train", PrivacyKeys(epsilon=1))
    assert path.read_text() == content


def test_simulate_honours_the_policy_for_its_one_fit():
    with pytest.raises(PolicyError, match="ε = 4 and"):
        securefedyj.simulate(TABLES, recipe=private(400))
    with pytest.raises(PolicyError, match="require_privacy"):
        securefedyj.simulate(TABLES, policy={"require_privacy": True})
    with pytest.raises(PolicyError, match=r"ε = 0\.5 and"):
        securefedyj.simulate(TABLES, recipe=private(1.0), policy={"most_epsilon": 0.5})
    parameters = securefedyj.simulate(TABLES, recipe=private(1.0), policy={"require_privacy": True, "most_epsilon": 1})
    assert parameters.feature_names == ["x"]
