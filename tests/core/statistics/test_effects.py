"""The statistics of `harmonize` keep the contract. They take whole centers, where the others take any split."""

from functools import cache, partial

import numpy as np
import pytest

from securefedyj_core.protocol.declaration import Rules
from securefedyj_core.recipe.planner import every_statistic, stages
from securefedyj_core.recipe.stored import decode, encode
from securefedyj_core.statistics.fit import replay
from tests.core.federation import Federation
from tests.harmonizing import COLUMNS, covariates_of, pooled, recipe, regression, sites


def tables():
    found = {name: table.assign(site=name) for name, table in sites().items()}
    found["east"].loc[:20, "a"] = np.nan
    return found


@cache
def run(exact, centers=((0,), (1,), (2,))):
    """The same three batches, however the centers hold them."""
    rows, site = pooled(tables())
    own = [rows[np.isin(site, [list(tables())[at] for at in batches])].reset_index(drop=True) for batches in centers]
    asked = recipe({"protect": ["age", "sex"], "by": "site"})
    federation, traffic = Federation(own, recipe=asked, candidates=64, exact=exact), []
    federation.begin(federation.rows, Rules())

    def noting_lengths(send, exchange):
        posted = send(exchange)
        traffic.append((posted.name, len(posted.message or b"")))
        return posted

    for party in federation.participants:
        party.session.send = partial(noting_lengths, party.session.send)
    return federation.finish(), federation.coordinator, traffic


@pytest.mark.parametrize(("exact", "standard_errors"), [(True, 1e-4), (False, 0.6)])
def test_the_slopes_are_those_of_the_pooled_regression_and_are_rounded(exact, standard_errors):
    rows, site = pooled(tables())
    _, slopes, residuals = regression(rows[COLUMNS].to_numpy(), covariates_of(rows), site)
    errors = []
    for name, expected, own in zip(COLUMNS, slopes.T, residuals.T, strict=True):
        column, count = run(exact)[0].columns[name], rows[name].count()
        found = column.found["effects of age, sex by site"]
        standard_error = np.nanstd(own) / np.sqrt(count) / np.array([10, 0.5])
        errors += list(np.abs(np.array(found.slopes) * column.standard.std - expected) / standard_error)
        assert found.variance * column.standard.std**2 == pytest.approx(np.nanmean(own**2), rel=standard_errors / 10)
        assert bool(found.scatter) == (name == "a")
    assert max(errors) < (standard_errors if exact else 1.5) and np.median(errors) < standard_errors
    assert exact or np.median(errors) > 0.02


@pytest.mark.parametrize("exact", [True, False])
def test_the_stored_file_rebuilds_every_opened_bit(exact):
    fitted, coordinator, _ = run(exact)
    loaded, plan = decode(encode(fitted), "params.json"), coordinator.plan
    assert loaded == fitted
    np.testing.assert_equal(replay(partial(stages, plan), loaded.findings(plan)), coordinator.opened)


def test_neither_the_result_nor_the_traffic_shows_who_holds_which_batches():
    fitted, _, traffic = run(False, ((0, 2), (), (1,)))
    assert fitted == run(False)[0] and traffic == run(False)[2]


def test_each_says_what_it_discloses():
    every = every_statistic(run(False)[1].plan)
    words = " ".join(each.discloses(option).words for each in every for option in each.asked.values())
    assert all(part in words for part in ["varies within the sites", "covariances within", "effects on it of age, sex"])
