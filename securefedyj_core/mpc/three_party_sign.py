"""The top bit of a sum of three secret fractions, for t = 1: one party deals, and the other two evaluate.

The dealer has a random mask in common with each evaluator. The evaluators swap their fractions under those masks,
and so both know y = their fractions + both masks. The dealer knows r = its own fraction - both masks. Each alone is
uniform, and y + r is the sum. Its top bit is that of y, plus that of r, plus the carry from the bits below.

In the same round the dealer shares the two-bit digits of r between the evaluators. There are two ways to go on:

    `finding_zero`    one more round
    `joining`         one to four more rounds, half the bytes and a fifth of the CPU

All three parties go through every round, and draw from a common stream at the same point of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from securefedyj_core.exchange import Exchange, Purpose, Rounds
from securefedyj_core.mpc.randomness import Bytes, Stream
from securefedyj_core.mpc.residues import LooseLimbs, carried, leading_bits


class Trio(ABC):
    """One party's side of one batch. `streams` are those that it has in common with each of the other two."""

    def __init__(self, me: int, dealer: int, streams: Mapping[int, Stream]) -> None:
        self._me = me
        self._streams = streams
        self._dealer = dealer
        self._first = (dealer + 1) % 3  # its shares come from a stream, and it holds the share of a public value
        self._second = (dealer + 2) % 3
        self._partner = self._second if me == self._first else self._first

    def top_bit(self, fraction: LooseLimbs, width: int) -> Rounds[Bytes]:
        """XOR shares, eight to a byte. The leading `width` bits of y and r are added, which is an odd number."""
        return self._deal(fraction, width) if self._me == self._dealer else self._evaluate(fraction, width)

    @abstractmethod
    def _deal(self, fraction: LooseLimbs, width: int) -> Rounds[Bytes]: ...

    @abstractmethod
    def _evaluate(self, fraction: LooseLimbs, width: int) -> Rounds[Bytes]: ...

    def _dealers_bits(self, fraction: LooseLimbs, width: int) -> Bytes:
        """The leading bits of r."""
        for evaluator in (self._first, self._second):
            fraction -= self._streams[evaluator].words(fraction.shape)
        return leading_bits(carried(fraction), width)

    def _evaluators_bits(self, fraction: LooseLimbs, width: int) -> Rounds[NDArray[Any]]:
        """One round: the leading bits of y."""
        fraction += self._streams[self._dealer].words(fraction.shape)
        mine = carried(fraction).astype("<u2", copy=False)
        del fraction
        theirs = yield from self._swap(mine)
        return leading_bits(carried(mine.astype(np.int64) + theirs), width)

    def _swap(self, mine: NDArray[Any]) -> Rounds[NDArray[Any]]:
        received = yield self._round(send={self._partner: mine.tobytes()}, expect={self._partner: mine.nbytes})
        return np.frombuffer(received[self._partner], mine.dtype).reshape(mine.shape)

    def _share_of(self, public: Bytes) -> Bytes:
        return public if self._me == self._first else np.zeros_like(public)

    @staticmethod
    def _round(send: Mapping[int, bytes] | None = None, expect: Mapping[int, int] | None = None) -> Exchange:
        return Exchange.of_private(Purpose.SHARES, expect or {}, send or {})
