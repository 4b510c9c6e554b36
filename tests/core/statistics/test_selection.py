"""The contract of the statistics behind `normalize`, `keep` and `top`: they replay, and their traffic tells nothing."""

from functools import cache, partial
from itertools import pairwise

import numpy as np
import pytest

from securefedyj_core.protocol.declaration import Rules
from securefedyj_core.recipe.planner import every_statistic, stages
from securefedyj_core.recipe.stored import decode, encode
from securefedyj_core.statistics.fit import replay
from tests.core.federation import Federation
from tests.public.test_counts import AS_IT_IS, counts, normalized, selected

GENES = {"normalize": "median-of-ratios", "keep": {"at_least": 2, "share": 0.5}, "transform": "log1p", "top": 4}
RECIPE = {
    "numbers": AS_IT_IS,
    "groups": {"genes": {"match": "gene*", **GENES}, "twins": {"match": "twin*", "top": 2}},
}


def patients():
    table = counts(30, genes=12)
    return table.assign(twin0=table.gene5, twin1=table.gene8, twin2=table.gene8, twin3=table.gene11)


@cache
def run(cuts, exact):
    ends = [0, *cuts, 30]
    tables = [patients()[start:end] for start, end in pairwise(ends)]
    federation, traffic = Federation(tables, recipe=RECIPE, exact=exact), []
    federation.begin(federation.rows, Rules())

    def noting(send, exchange):
        posted = send(exchange)
        traffic.append(len(posted.message or b""))
        return posted

    for party in federation.participants:
        party.session.send = partial(noting, party.session.send)
    return federation.finish(), federation.coordinator, traffic


@pytest.mark.parametrize("cuts", [(10, 20), (0, 1), (5, 10, 15, 20, 25)], ids=["three", "lopsided", "six, t = 2"])
def test_the_pooled_columns_are_selected_however_the_rows_are_split(cuts):
    fitted, *_ = run(cuts, True)
    genes = normalized("median-of-ratios", patients().filter(like="gene"))
    assert fitted.feature_names == [*selected(genes, 2, 0.5, 4), "twin1", "twin3"]


@pytest.mark.parametrize("exact", [True, False])
def test_the_stored_file_rebuilds_every_opened_bit(exact):
    fitted, coordinator, _ = run((10, 20), exact)
    loaded = decode(encode(fitted), "params.json")
    assert loaded == fitted
    np.testing.assert_equal(
        replay(partial(stages, coordinator.plan), loaded.findings(coordinator.plan)), coordinator.opened
    )


@pytest.mark.parametrize("exact", [True, False])
def test_the_results_and_the_traffic_do_not_depend_on_the_split(exact):
    (fitted, _, traffic), (other, _, others_traffic) = run((10, 20), exact), run((0, 1), exact)
    assert fitted == other
    assert traffic == others_traffic


def test_a_rounded_geometric_mean_has_a_step_that_follows_the_count():
    fitted, *_ = run((10, 20), False)
    table = patients().filter(like="gene")
    found = [fitted.columns[name].found["log_geometric_mean"] for name in table]
    assert found == (np.round(16 * np.log(table.clip(lower=1)).mean()) / 16).tolist()


def test_each_says_what_it_discloses():
    plan = run((10, 20), True)[1].plan
    words = " ".join(it.discloses(option).words for it in every_statistic(plan) for option in it.asked.values())
    for part in ["geometric mean of its counts", "size factors", "50% of all rows have at least 2", "4 largest"]:
        assert part in words
