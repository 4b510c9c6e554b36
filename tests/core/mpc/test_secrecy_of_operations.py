"""What t parties see of each operation on shares. Each protection is also taken out, to show the leak."""

import numpy as np
import pytest

from securefedyj_core.exchange import Purpose
from securefedyj_core.mpc.boolean import Boolean
from securefedyj_core.mpc.finding_zero import FindingZero, SmallField
from securefedyj_core.mpc.holder import BitShare, ShareHolder
from securefedyj_core.mpc.randomness import Committee, Stream
from securefedyj_core.mpc.residues import lagrange, primes_for, ring
from securefedyj_core.mpc.reveal import reveal, reveal_integers
from securefedyj_core.protocol.simulation import run_in_memory
from tests.core.parties import computing_parties, in_step, new_sessions
from tests.core.views import View, Zeros, added, is_noise

COPIES = 16
WAYS = pytest.mark.parametrize("few_rounds", [True, False], ids=["few rounds", "few bytes"])
TREES, DEPTH, RUN, BITS = 512, 2, 3, 40
NODES = 2**DEPTH - 1


def every_operation(holder, me):
    """On many copies of one integer, so that a leak repeats."""
    count, primes = TREES * NODES * RUN, primes_for(BITS)
    x = answers = None
    if me != holder.committee.coordinator:
        x = yield from holder.pool([7] * count, primes)
    if holder.computes:
        x = yield from holder.reshare(x * x)
        answers = yield from holder.is_positive(x * x, [BITS] * count, [False] * count, BITS)
        answers = yield from holder.all_of(answers, RUN)
    trees, nodes = np.indices((TREES, NODES)).reshape(2, -1)
    paths = yield from reveal(holder, answers, nodes, trees, DEPTH)
    integers = yield from reveal_integers(holder, x, count, primes)
    return paths.tolist(), set(integers)


def view_of(t, centers, few_rounds, removed=None):
    sessions = new_sessions(2 * t + 1)
    view = View(sessions, centers)
    with view.handshake(removed):
        holders = run_in_memory(sessions, [session.connect() for session in sessions])
    for holder in holders:
        holder.few_rounds = few_rounds
    results = run_in_memory(sessions, [every_operation(holder, me) for me, holder in enumerate(holders)])
    assert results[-1] == ([[True] * DEPTH] * TREES, {(7 * (2 * t + 1)) ** 2})
    return view.values


@WAYS
@pytest.mark.parametrize("centers", [[0], [1], [2], [0, 1], [1, 4], [2, 3]], ids=str)
def test_any_t_parties_see_noise_in_every_role(centers, few_rounds):
    assert is_noise(view_of(len(centers), centers, few_rounds))


@WAYS
@pytest.mark.parametrize(
    ("centers", "removed"),
    [([2], "deal"), ([2], "mask"), ([2], "zero"), ([2], "trio"), ([0, 1], "deal"), ([0, 1], "mask"), ([0, 1], "zero")],
    ids=str,
)
def test_without_any_one_kind_of_randomness_they_see_more(centers, few_rounds, removed):
    assert not is_noise(view_of(len(centers), centers, few_rounds, removed))


class Unmoving(Stream):
    """The evaluators' stream, with one of the draws of the zero test taken out."""

    removed_bound = None

    def below(self, bound, shape):
        return super().below(bound, shape) * (bound != self.removed_bound)


WIDTH, SUMS = 31, 4000
ENTRIES = WIDTH // 2 + 1
FIELD = SmallField.above(ENTRIES)
DRAWS = {None: None, "coin": 2, "rotation": ENTRIES, "factors": FIELD.prime - 1}


def dealers_lists(removed):
    """The lists that the dealer adds up, for many copies of one sum. It knows its own streams, so they give zeros."""
    known, secret = Stream(bytes(16)), [Unmoving(b"k" * 16), Unmoving(b"k" * 16)]
    known._cipher = Zeros()
    for stream in secret:
        stream.removed_bound = DRAWS[removed]
    streams = [{1: known, 2: known}, {0: known, 2: secret[0]}, {0: known, 1: secret[1]}]
    fractions = [np.full((2, SUMS), limb, np.int64) for limb in (0x1234, 0x0F0F, 0x2222)]
    rounds = []
    in_step([FindingZero(me, 0, streams[me]).top_bit(fractions[me], WIDTH) for me in range(3)], rounds.append)
    return FIELD.reduce(sum(FIELD.unpack(rounds[-1][party].private[0], (SUMS, ENTRIES)) for party in (1, 2)))


def is_even(counts):
    """Each count lies within six standard deviations of their mean."""
    return np.abs(counts - counts.mean()).max() < 6 * np.sqrt(counts.mean())


@pytest.mark.parametrize("removed", DRAWS)
def test_the_dealer_learns_neither_the_carry_nor_its_place_nor_the_digits_unless_a_draw_is_removed(removed):
    lists = dealers_lists(removed)
    is_zero = lists == 0
    assert is_zero.sum(axis=1).max() <= 1
    hidden = {
        "coin": is_even(np.bincount(is_zero.any(axis=1), minlength=2)),
        "rotation": not is_zero.any() or is_even(is_zero.sum(axis=0)),
        "factors": is_even(np.bincount(lists.ravel(), minlength=FIELD.prime)[1:]),
    }
    assert [draw for draw, is_hidden in hidden.items() if not is_hidden] == ([removed] if removed else [])


def opened_nodes(t, answers):
    """All that the opening of many copies of one tree adds up to, for parties that know t parties' streams."""
    parties, trees = computing_parties(Committee(2 * t + 1, t)), 4096
    for party in parties:
        for streams in party.boolean._mask_streams.values():
            for holders, stream in streams:
                if min(holders) < t:
                    stream._cipher = Zeros()
    owners, nodes = np.indices((trees, len(answers))).reshape(2, -1)
    bits = np.tile(np.array(answers, np.uint8), trees)
    rounds = []
    in_step([reveal(p, BitShare(bits * (p is parties[0])), nodes, owners, 3) for p in parties], rounds.append)
    assert rounds[-1][0].purpose is Purpose.OPEN
    return added([exchange.broadcast for exchange in rounds[-1]]).reshape(len(answers), -1)


@pytest.mark.parametrize("t", [1, 2])
def test_answers_off_the_path_are_opened_as_independent_noise(t):
    opened = opened_nodes(t, [1, 1, 0, 0, 1, 1, 0])
    on_path, off_path = [0, 2, 5], [1, 3, 4, 6]
    assert [set(row) for row in opened[on_path].tolist()] == [{255}, {0}, {255}]
    patterns = np.packbits(np.unpackbits(opened[off_path], axis=1), axis=0, bitorder="little")[0]
    assert is_even(np.bincount(patterns, minlength=16))


def test_without_the_random_bits_every_answer_would_be_opened(monkeypatch):
    monkeypatch.setattr(Boolean, "random_bits", lambda self, shape: np.zeros((self._k, *shape), np.uint8))
    answers = [1, 1, 0, 0, 1, 1, 0]
    assert [set(row) for row in opened_nodes(1, answers).tolist()] == [{255 * answer} for answer in answers]


def interpolated(shares):
    """For each copy, the value at 0, modulo the first prime, of the lowest polynomial through each party's share."""
    weights = lagrange(1, tuple(party + 1 for party in shares), (0,))[0, 0]
    return set(ring(1).reduce((weights @ np.array(list(shares.values())))[None])[0].tolist())


@pytest.mark.parametrize("t", [1, 2, 4])
def test_one_more_party_recovers_a_pooled_count_and_t_parties_do_not(t):
    parties = computing_parties(Committee(2 * t + 1, t))
    shares = in_step([party.pool([920 * (party is parties[-1])] * COPIES, 1) for party in parties])
    assert interpolated({me: shares[me].residues[0] for me in range(t + 1)}) == {920}
    assert len(interpolated({me: shares[me].residues[0] for me in range(t)})) > COPIES / 2


@pytest.mark.parametrize("protected", [True, False])
def test_the_fold_hands_over_no_share_unless_its_sharing_of_zero_is_removed(protected, monkeypatch):
    """At t = 2, party 4 hands its summand to party 1. Unmasked, that is the third share that parties 1 and 2 lack."""
    monkeypatch.setattr(ShareHolder, "_sign_terms", lambda self, x, *_: x.residues)  # leave out the public factors
    secret, coalition, parties = 12345, {1, 2}, computing_parties(Committee(5, 2))
    for party in parties:
        for pair, stream in party.boolean.zero_streams.items():
            if coalition & set(pair) or not protected:
                stream._cipher = Zeros()
    shares = in_step([party.pool([secret * (party is parties[0])] * COPIES, 1) for party in parties])
    handed = next(parties[4].is_positive(shares[4], [20] * COPIES, [False] * COPIES, 20)).private[1]
    guesses = interpolated(
        {me: shares[me].residues[0] for me in coalition} | {4: ring(1).add_packed(np.zeros((1, COPIES)), [handed])[0]}
    )
    assert len(guesses) > COPIES / 2 if protected else guesses == {secret}
