"""A search ends at the wanted value, and asks only what that value answers."""

import numpy as np
import pytest

from securefedyj_core.arrays import wide
from securefedyj_core.search import JUST_ABOVE_ONE, Brackets
from securefedyj_core.statistics.searches import Gallops, Guesses, Tree, cheapest_levels

REACH = 2**600


def run(searches, is_above, levels):
    """The finished searches, and how many iterations they took."""
    iterations = 0
    while len(unfinished := np.flatnonzero(~searches.done)):
        tree = Tree(searches.take(unfinished), levels)
        answers = is_above(tree.states, unfinished[tree.owners])
        searches = searches.updated(unfinished, tree.follow(tree.paths(answers)))
        iterations += 1
    return searches, iterations


def gallop_to(wanted, landmark, levels=1):
    wanted = wide(wanted)
    start = Gallops.within(
        *(wide([end] * len(wanted)) for end in (-REACH, REACH + 1, landmark)), np.full(len(wanted), 24)
    )
    return run(start, lambda states, owners: np.asarray(wanted[owners] >= states.probe), levels)


@pytest.mark.parametrize("landmark", [0, 3**300, -(3**300), 5])
def test_a_gallop_finds_any_integer(landmark):
    distances = [0, 1, 2, 3, 2**24 - 1, 2**24, 2**28, 2**28 + 1, 3**50]
    near = [origin + sign * d for origin in (0, landmark, landmark // 2) for sign in (1, -1) for d in distances]
    wanted = [*near, -REACH, REACH]
    assert gallop_to(wanted, landmark, levels=4)[0].low.tolist() == wanted


def test_a_usual_mean_takes_at_most_31_steps():
    assert gallop_to([2**27 - 1, -(2**27) + 1, 2**24, 0], 0)[1] <= 31


def test_a_guess_finds_any_integer_and_a_likely_one_in_few_steps():
    def guess(wanted):
        start = Guesses.of([range(-80, 8)] * len(wanted), [range(-11, 3)] * len(wanted))
        return run(start, lambda states, owners: wanted[owners] >= states.probe, 1)

    assert guess(np.arange(-80, 8))[0].low.tolist() == list(range(-80, 8))
    assert guess(np.arange(-11, 3))[1] == 4


def test_a_published_lambda_leads_its_search_to_itself():
    lambdas = np.array([0, 1, JUST_ABOVE_ONE, 1 - 2.0**-30, 1 + 2.0**-30, 2, -1, -48, 0.3125, 2.0**64])
    found, _ = run(Brackets.unbounded(len(lambdas)), lambda states, owners: states.answers_for(lambdas[owners]), 3)
    assert found.result.tolist() == lambdas.tolist()


def test_more_searches_take_fewer_levels():
    assert [cheapest_levels(searches, 6000) for searches in (1, 13, 5000, 6000)] == [10, 7, 2, 1]
