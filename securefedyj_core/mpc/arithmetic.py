"""Shamir sharing of wide integers. Party i holds each polynomial's value at i + 1."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from securefedyj_core.arrays import Floats
from securefedyj_core.exchange import Exchange, Purpose, Rounds, together
from securefedyj_core.mpc.randomness import Committee, StreamName, streams_of
from securefedyj_core.mpc.residues import Integers as Integers
from securefedyj_core.mpc.residues import Ring, SmallResidues, lagrange, ring

SLICE = 4096  # integers shared at once, which bounds the temporaries


@dataclass(frozen=True, repr=False)
class Share:
    """One party's share of a vector of integers.

    Fresh shares have degree t. A product of two has degree 2t, which 2t + 1 parties still determine,
    but it is not random: it must be reshared before another product, and masked before it is sent.
    """

    residues: Floats

    @property
    def ring(self) -> Ring:
        return ring(len(self.residues))

    def __len__(self) -> int:
        return int(self.residues.shape[1])

    def __mul__(self, other: "Share") -> "Share":
        return Share(self.ring.reduce(self.residues * other.residues))

    def __sub__(self, other: "Share") -> "Share":
        return Share(self.ring.reduce(self.residues - other.residues))

    def less(self, a: "Share", b: "Share") -> "Share":
        """self - a·b"""
        return Share(self.ring.reduce(self.residues - a.residues * b.residues))

    def cross(self, a: "Share", b: "Share", c: "Share") -> "Share":
        """self·a - b·c"""
        difference = self.residues * a.residues
        difference -= b.residues * c.residues
        return Share(self.ring.reduce(difference))

    def stored(self) -> "StoredShare":
        return StoredShare(self.residues.astype(np.uint32))

    def split(self, parts: int) -> list["Share"]:
        return [Share(part) for part in np.split(self.residues, parts, axis=1)]

    @staticmethod
    def join(*shares: "Share") -> "Share":
        return Share(np.concatenate([share.residues for share in shares], axis=1))

    @staticmethod
    def public(integers: Integers, primes: int) -> "Share":
        """A constant polynomial."""
        return Share(ring(primes).encode(integers))


@dataclass(frozen=True, repr=False)
class StoredShare:
    """A share that is kept for later, in half the memory."""

    residues: SmallResidues

    def take(self, indices: Integers, primes: int | None = None) -> Share:
        return Share(self.residues[:primes].take(indices, axis=1).astype(float))

    @staticmethod
    def join(shares: Sequence["StoredShare"]) -> "StoredShare":
        return StoredShare(np.concatenate([share.residues for share in shares], axis=1))


class Arithmetic:
    def __init__(self, committee: Committee, me: int, keys: Mapping[StreamName, bytes]) -> None:
        self.committee = committee
        self.me = me
        self._streams = streams_of("deal", keys)

    def pool(self, integers: Integers, primes: int) -> Rounds[Share]:
        """One round: share the sum of every party's integers. A party that does not compute gets an empty share."""
        return self._share_sum(ring(primes).encode(integers), range(self.committee.parties), Purpose.POOL)

    def pool_for_later(self, integers: Sequence[int], primes: int) -> Rounds[StoredShare]:
        def pool_slice(start: int) -> Rounds[StoredShare]:
            return (yield from self.pool(integers[start : start + SLICE], primes)).stored()

        slices = yield from together([pool_slice(start) for start in range(0, len(integers), SLICE)])
        return StoredShare.join(slices)

    def reshare(self, product: Share) -> Rounds[Share]:
        """One round: a fresh sharing of degree t (Gennaro, Rabin and Rabin)."""
        return self._share_sum(self.additive(product), self.committee.computing, Purpose.SHARES)

    def additive(self, share: Share) -> Floats:
        """This party's term in the sum, over the computing parties, that equals the secret."""
        return share.ring.reduce(share.residues * self.weight(share.ring))

    def weight(self, residues: Ring) -> Floats:
        """This party's Lagrange weight, as a column."""
        return lagrange(residues.size, _points(self.committee.computing), (0,))[:, :, self.me]

    def _share_sum(self, secret: Floats, dealers: range, purpose: Purpose) -> Rounds[Share]:
        """Deal the secret, and add up this party's shares of all the dealers' secrets."""
        residues, count = ring(len(secret)), secret.shape[1]
        shares = self._deal(secret)
        total: SmallResidues = np.zeros((residues.size, 0), np.uint32)
        expect = {}
        computes = self.me in self.committee.computing
        if computes:
            total = shares.pop(self.me).astype(np.uint32)
            for dealer in dealers:
                if (dealer, self.me) in self._streams:
                    total += residues.random(self._streams[dealer, self.me], count)
                elif dealer != self.me:
                    expect[dealer] = residues.packed_length(count)
        packed = {party: residues.pack(share) for party, share in shares.items()}
        del secret, shares  # many of these wait side by side, so each holds little across the round
        received = yield Exchange(purpose, expect, packed, expect_private=expect, committee_sends=computes)
        return Share(residues.add_packed(total, received.values()))

    def _deal(self, secret: Floats) -> dict[int, Floats]:
        """The secret and t random shares fix a uniformly random polynomial. Returns its other t + 1 shares."""
        residues, count = ring(len(secret)), secret.shape[1]
        seeded = self.committee.seeded(self.me)
        rest = [party for party in self.committee.computing if party not in seeded]

        known_values = np.empty((residues.size, 1 + len(seeded), count))
        known_values[:, 0] = secret
        for index, party in enumerate(seeded, start=1):
            known_values[:, index] = residues.random(self._streams[self.me, party], count)
        matrix = lagrange(residues.size, (0, *_points(seeded)), _points(rest))
        shares = residues.reduce(matrix @ known_values)
        return {party: shares[:, index] for index, party in enumerate(rest)}


def _points(parties: Iterable[int]) -> tuple[int, ...]:
    return tuple(party + 1 for party in parties)
