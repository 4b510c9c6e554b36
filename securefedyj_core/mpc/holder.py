"""One party's secure operations: pool integers, multiply them and take signs. None makes a secret public."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from securefedyj_core.arrays import Bools, Floats
from securefedyj_core.exchange import Purpose, Rounds
from securefedyj_core.mpc.adder import Adder
from securefedyj_core.mpc.arithmetic import Arithmetic, Integers, Share
from securefedyj_core.mpc.boolean import Boolean
from securefedyj_core.mpc.circuits import conjunction
from securefedyj_core.mpc.finding_zero import FindingZero
from securefedyj_core.mpc.joining import Joining
from securefedyj_core.mpc.randomness import Bytes, Committee, StreamName, streams_of
from securefedyj_core.mpc.residues import Ring, ring

# `_sign_terms` leaves a fraction at least 2^-(bits + 3) from 0 and from 1/2. Cutting the summands must move it by less.
MARGIN_BITS = 3
TRIO_CUT_BITS = 3  # three fractions lose under 2 last places each, and y and r under 1 each: under 8


@dataclass(frozen=True, repr=False)
class BitShare:
    """One party's XOR share of a vector of bits, one to a byte."""

    bits: Bytes

    @staticmethod
    def gather(parts: Sequence["BitShare"], positions: Sequence[Integers]) -> "BitShare":
        """Put the results of several batches back in the order of the questions."""
        bits = np.zeros(sum(map(len, positions)), np.uint8)
        for part, where in zip(parts, positions, strict=True):
            bits[where] = part.bits
        return BitShare(bits)


class ShareHolder(Arithmetic):
    """A center, the helper or the coordinator. Those that do not compute only pool and reveal.

    With `few_rounds`, a sign takes the fewest rounds, and otherwise the fewest bytes. All parties must set it alike.
    """

    def __init__(self, committee: Committee, me: int, keys: Mapping[StreamName, bytes]) -> None:
        super().__init__(committee, me, keys)
        self.computes = me in committee.computing
        self.few_rounds = True
        if self.computes:
            self.boolean = Boolean(committee, me, keys)
            self._adder = Adder(self.boolean, me, committee.threshold)
            self._trio_streams = {_other(pair, me): stream for pair, stream in streams_of("trio", keys).items()}
            self._bits_dealt = [0, 0, 0]

    def is_positive(self, x: Share, bits: Integers, or_zero: Sequence[bool] | Bools, span: int) -> Rounds[BitShare]:
        """Shares of [x > 0], or of [x >= 0] where `or_zero`. Needs |x| < 2^bits and primes_for(bits) primes.

        Only the `span` highest bits are compared. With span >= bits the answer is exact. Otherwise
        it can be wrong for |x| < 2^(bits - span), and |x| must be under 2^(bits - 1).
        """
        count = len(x)
        span = min(int(span), int(np.max(bits)))
        signing = self._top_bit(self._sign_terms(x, bits, or_zero), x.ring, span)
        del x  # many batches wait side by side, so each holds little across its rounds
        return BitShare(np.unpackbits((yield from signing), count=count))

    def _sign_terms(self, x: Share, bits: Integers, or_zero: Sequence[bool] | Bools) -> Floats:
        """This party's terms of a fraction of the modulus whose top bit is the answer.

        That is -(2x ± 1), which is never 0, stretched to fill the ring.
        """
        residues = x.ring
        lengths, which_length = np.unique(bits, return_inverse=True)
        stretches = residues.encode([-(residues.modulus >> (length + 2)) for length in lengths.tolist()])
        stretches = residues.to_terms(stretches)
        factors = residues.reduce(2 * stretches * self.weight(residues))
        terms = x.residues * factors.take(which_length, axis=1)
        if self.me == 0:
            terms += stretches.take(which_length, axis=1) * np.where(or_zero, 1.0, -1.0)
        return residues.reduce(terms)

    def _top_bit(self, terms: Floats, residues: Ring, span: int) -> Rounds[Bytes]:
        threshold = self.committee.threshold
        if threshold > 1:
            cut_bits = (2 * threshold + 1).bit_length()  # t + 1 summands lose under 2 last places each
            terms = residues.reduce(terms + self.share_of_zero(residues, terms.shape[1]))
            return self._adder.top_bit(terms, residues, span + MARGIN_BITS + cut_bits, self.few_rounds)

        width = (span + MARGIN_BITS + TRIO_CUT_BITS) | 1  # odd: whole digits below the top bit
        dealer = self._bits_dealt.index(min(self._bits_dealt))  # it sends the most, so the parties take turns
        self._bits_dealt[dealer] += width * terms.shape[1]
        way = FindingZero if self.few_rounds else Joining
        return way(self.me, dealer, self._trio_streams).top_bit(residues.fraction(terms, width), width)

    def share_of_zero(self, residues: Ring, count: int) -> Floats:
        """Random terms, one per computing party, that add up to 0."""
        total = np.zeros((residues.size, count))
        for (first, _), stream in self.boolean.zero_streams.items():
            if first == self.me:
                total += residues.random(stream, count)
            else:
                total -= residues.random(stream, count)
        return total

    def count_ones(self, bits: BitShare, starts: Integers) -> Rounds[Share]:
        """Shares, of degree 2t and modulo one prime, of twice the number of ones in each run of bits.

        Each party deals its own share of a bit as ±1. The product of those is -1 where the bit is 1.
        """
        residues, parties = ring(1), len(self.committee.computing)
        own = np.zeros((parties, len(bits.bits)))
        own[self.me] = 1.0 - 2.0 * bits.bits
        dealt = yield from self._share_sum(
            residues.reduce(own.reshape(1, -1)), self.committee.computing, Purpose.SHARES
        )
        product, *others, last = dealt.split(parties)
        for factor in others:
            product = yield from self.reshare(product * factor)
        return Share(residues.reduce(np.add.reduceat(1 - (product * last).residues, starts, axis=1)))

    def all_of(self, bits: BitShare, size: int) -> Rounds[BitShare]:
        """Shares of the AND of each run of `size` consecutive bits. A size of 1 takes no round."""
        runs = bits.bits.reshape(-1, size)
        if size == 1 or not len(runs):
            return bits
        wires = np.ascontiguousarray(np.packbits(runs.T, axis=1))
        result = yield from self.boolean.evaluate(conjunction(size), wires)
        return BitShare(np.unpackbits(result[0], count=len(runs)))


def _other(pair: tuple[int, ...], me: int) -> int:
    return pair[1] if pair[0] == me else pair[0]
