"""Computations of different lengths and kinds share their rounds."""

import pytest

from securefedyj_core.exchange import together
from securefedyj_core.mpc.residues import primes_for
from securefedyj_core.mpc.reveal import reveal, reveal_integers
from tests.core.parties import Parties

SIZES = pytest.mark.parametrize(("centers", "t"), [(3, 1), (5, 1), (6, 2)])


def pooled(holder, integers, bits):
    """Center 0 holds the integers. The coordinator takes no part in a pool."""
    if holder.me == holder.committee.coordinator:
        return None
    return (yield from holder.pool([x * (holder.me == 0) for x in integers], primes_for(bits)))


def signs(holder, x, count, bits, *, reshares=0, runs_of=1):
    answers = None
    if holder.computes:
        for _ in range(reshares):
            x = yield from holder.reshare(x)
        answers = yield from holder.is_positive(x, [bits] * count, [False] * count, bits)
        answers = yield from holder.all_of(answers, runs_of)
    count //= runs_of
    paths = yield from reveal(holder, answers, [0] * count, range(count), 1)
    return paths[:, 0].tolist()


def wide(holder, _):
    x = yield from pooled(holder, [-5, 1 << 300], 400)
    return (yield from signs(holder, x, 2, 400, reshares=2))


def from_earlier_shares(holder, earlier):
    """It broadcasts while the others pool."""
    return (yield from signs(holder, earlier, 4, 10, runs_of=2))


def opens_twice(holder, _):
    first = yield from reveal_integers(holder, (yield from pooled(holder, [-7], 10)), 1, 1)
    second = yield from reveal_integers(holder, (yield from pooled(holder, [first[0] * 3], 10)), 1, 1)
    return first + second


def nested(holder, earlier):
    return (yield from together([from_earlier_shares(holder, earlier), wide(holder, earlier)]))


@SIZES
def test_unlike_computations_give_their_own_results_in_the_rounds_of_the_longest(centers, t):
    parties = Parties(centers, t)
    earlier = parties.run(lambda holder, _: pooled(holder, [1, 2, 3, -4], 10))
    parties.run(wide)
    longest = parties.rounds
    kinds = [from_earlier_shares, opens_twice, nested, wide]
    results = parties.run(lambda holder, me: together([kind(holder, earlier[me]) for kind in kinds]))
    assert results == [[[True, False], [-7, -21], [[True, False], [False, True]], [False, True]]] * (centers + 1)
    assert parties.rounds == longest + 2  # the second pool, and its opening


def test_a_pool_that_the_parties_who_sit_out_could_not_place_is_refused():
    def late(holder):
        x = yield from pooled(holder, [1], 10)
        if holder.computes:
            yield from holder.reshare(x)
        yield from pooled(holder, [1], 10)

    with pytest.raises(RuntimeError, match="Pool before computing"):
        Parties(4).run(lambda holder, _: together([late(holder)]))


@SIZES
def test_every_party_learns_the_pooled_integers_in_one_round(centers, t):
    parties = Parties(centers, t)
    own = [0, -1, 1 << 60, -(1 << 60)]
    shares = parties.run(lambda holder, me: holder.pool(own, 3) if me < centers else together([]))
    results = parties.run(lambda holder, me: reveal_integers(holder, shares[me], len(own), 3))
    assert results == [[centers * x for x in own]] * (centers + 1)
    assert parties.rounds == 1


@pytest.mark.parametrize("size", [1, 2, 3, 5, 9])
def test_all_of_is_true_only_where_no_bit_of_a_run_is_false(size):
    runs = [[-1 if place == false else 1 for place in range(size)] for false in range(size + 1)]
    values = [x for run in runs for x in run]

    def steps(holder, _):
        return (yield from signs(holder, (yield from pooled(holder, values, 4)), len(values), 4, runs_of=size))

    assert Parties().run(steps)[-1] == [False] * size + [True]
