"""`most_fits`, at one center."""

from datetime import UTC, datetime, timedelta

import pytest

from securefedyj.infra.site.guards.allowance import Allowance
from securefedyj_core.errors import InputError, PolicyError


@pytest.fixture
def wait(monkeypatch):
    now = [datetime.now(UTC)]
    monkeypatch.setattr("securefedyj.infra.site.guards.allowance._now", lambda: now[-1])
    return lambda days: now.append(now[-1] + timedelta(days))


def spend(allowance, fits):
    for number in range(fits):
        allowance.count_result("terms", "mark", f"result {number}", is_approved=False)


def test_twelve_results_and_then_one_more_every_30_days(tmp_path, wait):
    allowance = Allowance(tmp_path, "train", 12)
    spend(allowance, 12)
    with pytest.raises(PolicyError, match="most_fits"):
        spend(allowance, 1)
    assert Allowance(tmp_path, "other", 12).left() == 12
    for days, left in [(29, 0), (1, 1), (60, 3), (1000, 12)]:
        wait(days)
        assert allowance.left() == left


def test_a_fit_every_month_never_runs_out(tmp_path, wait):
    allowance = Allowance(tmp_path, "train", 12)
    for _ in range(36):
        spend(allowance, 1)
        wait(30)
    assert allowance.left() == 12


def test_a_question_counts_once_and_pays_for_the_next_result_on_its_terms(tmp_path):
    allowance = Allowance(tmp_path, "train", 2)
    for terms in ["terms", "terms", "other terms"]:
        allowance.count_question(terms)
    assert allowance.is_spent("third terms") and not allowance.is_spent("terms")
    spend(allowance, 1)
    assert allowance.is_spent("terms")


def test_an_approved_result_does_not_count_nor_do_the_questions_before_it(tmp_path):
    allowance = Allowance(tmp_path, "train", 1)
    allowance.count_question("terms")
    allowance.count_result("terms", "mark", "result", is_approved=True)
    assert allowance.left() == 1
    assert (allowance.results_with("mark"), allowance.results_with("another")) == (("result",), ())


def test_a_damaged_count_is_not_taken_for_zero(tmp_path):
    spend(Allowance(tmp_path, "v1.2", 1), 1)
    (tmp_path / "results/v1.2.json").write_text('{"format_version": 1, "resu')
    with pytest.raises(InputError, match=r"results/v1\.2\.json"):
        Allowance(tmp_path, "v1.2", 1).left()
