import random

import numpy as np
import pytest

from securefedyj_core.bounds import LARGEST_MAX_ABS, MAX_LAMBDA, Bounds
from securefedyj_core.mpc.arithmetic import Share
from securefedyj_core.mpc.holder import BitShare
from securefedyj_core.mpc.randomness import Committee
from securefedyj_core.mpc.residues import primes_for, ring
from securefedyj_core.mpc.reveal import reveal
from tests.core.parties import computing_parties, in_step

WIDEST = Bounds(LARGEST_MAX_ABS).scales(np.array([MAX_LAMBDA]), np.array([True])).slope_bits.item()
WIDTHS = [1, 2, 21, 22, 45, 245, 765, WIDEST]  # 21, 45 and 765 are the most that their primes hold
WAYS = pytest.mark.parametrize("few_rounds", [True, False], ids=["few rounds", "few bytes"])
THRESHOLDS = pytest.mark.parametrize("t", [1, 2, 3, 4])


def secure_signs(t, values, bits, or_zero, span, few_rounds):
    """Each value is the sum of one random integer per party, and reaches the sign as a product."""
    parties, primes = computing_parties(Committee(2 * t + 1, t)), primes_for(max(bits))
    rng = random.Random(t)
    inputs = [[rng.getrandbits(length) for length in bits] for _ in parties[1:]]
    inputs.append([value - sum(others) for value, *others in zip(values, *inputs, strict=True)])

    def steps(party, mine):
        party.few_rounds = few_rounds
        x = yield from party.pool(mine, primes)
        one = yield from party.pool([int(party is parties[0])] * len(mine), primes)
        return (yield from party.is_positive(x * one, bits, or_zero, span))

    shares = in_step([steps(party, mine) for party, mine in zip(parties, inputs, strict=True)])
    return np.bitwise_xor.reduce([share.bits for share in shares]).astype(bool).tolist()


def edges(least, bits):
    """Both signs of the values next to 2^least and 2^bits, and of some in between."""
    rng, low, high = random.Random(bits), 1 << least, (1 << bits) - 1
    sizes = [low, low + 1, high // 2, high // 2 + 1, high - 1, high]
    sizes += [rng.getrandbits(rng.randint(least + 1, bits)) for _ in range(12)]
    return [sign * size for size in sizes if low <= size <= high for sign in (1, -1)]


@WAYS
@THRESHOLDS
@pytest.mark.parametrize("bits", WIDTHS)
def test_the_sign_agrees_with_python_at_zero_and_at_the_edges(t, bits, few_rounds):
    values = [0] * 8 + edges(0, bits)
    or_zero = [False] * len(values) + [True] * len(values)
    expected = [value > 0 for value in values] + [value >= 0 for value in values]
    assert secure_signs(t, values * 2, [bits] * len(or_zero), or_zero, bits, few_rounds) == expected


@WAYS
@THRESHOLDS
@pytest.mark.parametrize("span", [2, 9, 64])
def test_a_reduced_span_is_right_down_to_its_resolution_in_a_batch_of_mixed_widths(t, span, few_rounds):
    values, bits = zip(*((x, width) for width in (69, 300, 765) for x in edges(width - span, width - 1)), strict=True)
    or_zero = [index % 3 == 0 for index in range(len(values))]
    assert secure_signs(t, values, bits, or_zero, span, few_rounds) == [value > 0 for value in values]


@THRESHOLDS
@pytest.mark.parametrize("depth", [1, 2, 5, 8])
def test_reveal_gives_the_answers_on_each_path(t, depth):
    parties, trees = computing_parties(Committee(2 * t + 1, t)), 11
    shares = np.random.default_rng(depth).integers(2, size=(len(parties), trees, 2**depth - 1), dtype=np.uint8)
    expected = []
    for answers in np.bitwise_xor.reduce(shares).astype(bool).tolist():
        node, path = 0, []
        while node < len(answers):
            path.append(answers[node])
            node = 2 * node + 1 + answers[node]
        expected.append(path)
    owners, nodes = np.indices(shares.shape[1:]).reshape(2, -1)
    steps = [reveal(p, BitShare(mine.ravel()), nodes, owners, depth) for p, mine in zip(parties, shares, strict=True)]
    assert [paths.tolist() for paths in in_step(steps)] == [expected] * len(parties)


@WAYS
def test_the_sign_of_every_small_integer_is_right_whoever_deals(few_rounds):
    parties, values = computing_parties(Committee(3, 1)), list(range(-1023, 1024))
    shares = in_step([party.pool([x * (party is parties[0]) for x in values], 1) for party in parties])
    for party in parties:
        party.few_rounds = few_rounds
    for _ in parties:
        steps = [p.is_positive(x, [10] * len(x), [False] * len(x), 10) for p, x in zip(parties, shares, strict=True)]
        assert np.bitwise_xor.reduce([share.bits for share in in_step(steps)]).tolist() == [x > 0 for x in values]
    assert len(set(parties[0]._bits_dealt)) == 1


@pytest.mark.parametrize(
    ("t", "few_rounds", "most_rounds", "most_bytes"),
    [(1, True, 2, 900), (1, False, 5, 350), (2, True, 5, 1400), (4, True, 6, 1600), (4, False, 8, 1100)],
)
def test_a_sign_of_850_bits_keeps_to_its_rounds_and_bytes(t, few_rounds, most_rounds, most_bytes):
    parties, count, rounds = computing_parties(Committee(2 * t + 1, t)), 8, []
    for party in parties:
        party.few_rounds = few_rounds
    x = Share.public([1] * count, primes_for(850))
    in_step([party.is_positive(x, [850] * count, [False] * count, 850) for party in parties], rounds.append)
    payloads = [p for sent in rounds for one in sent for p in (one.broadcast or b"", *one.private.values())]
    assert len(rounds) <= most_rounds
    assert sum(map(len, payloads)) <= most_bytes * count * len(parties)


def test_an_integer_far_beyond_the_modulus_is_refused_and_not_wrapped():
    with pytest.raises(OverflowError):
        ring(2).encode([1 << 70])


def test_a_share_does_not_print_its_value():
    shares = in_step([party.pool([5], 1) for party in computing_parties(Committee(3, 1))])
    assert all(repr(share) == object.__repr__(share) for share in [*shares, BitShare(np.ones(1, np.uint8))])
