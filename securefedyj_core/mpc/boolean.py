"""Evaluating a circuit on shared bits, two AND levels per round.

Between rounds a wire is XOR-shared: the bits of the computing parties add up to it. In each round:

1. Pseudo-random secret sharing (Cramer, Damgård and Ishai) gives Shamir shares of degree t, over
   GF(2^k), of a random bit per wire. Each set of t + 1 parties adds a term from its own stream, so
   any t parties lack one term.
2. The parties open every wire under that one-time pad. Opened value plus pad is the wire, Shamir-shared.
3. In the same message they open the pads' products under further pads. By Beaver's trick, that gives
   the first AND level, still at degree t.
4. The second AND level is a local product, of degree 2t, which is an XOR sharing again.

A Shamir-shared array has shape (k, wires, bytes): one plane per coefficient of the field element.
"""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from securefedyj_core.exchange import Exchange, Payload, Purpose, Rounds
from securefedyj_core.mpc.circuits import Layer, stack
from securefedyj_core.mpc.randomness import Bytes, Committee, Stream, StreamName, masked, streams_of

IRREDUCIBLE = {2: 0b111, 3: 0b1011, 4: 0b10011}  # defines GF(2^k)


def xor(arrays: Sequence[Bytes]) -> Bytes:
    return reduce(np.bitwise_xor, arrays)


def _multiply(a: int, b: int, k: int) -> int:
    """In GF(2^k)."""
    product = 0
    for bit in range(k):
        if (b >> bit) & 1:
            product ^= a
        a <<= 1
        if a >> k:
            a ^= IRREDUCIBLE[k]
    return product


def _vanishing(roots: Sequence[int], one_at: int, at: int, k: int) -> int:
    """The value at `at` of the polynomial over GF(2^k) that has these roots and is 1 at `one_at`."""
    numerator = denominator = 1
    for root in roots:
        numerator = _multiply(numerator, at ^ root, k)
        denominator = _multiply(denominator, one_at ^ root, k)
    return next(quotient for quotient in range(1 << k) if _multiply(quotient, denominator, k) == numerator)


class Boolean:
    """A computing party's side of circuit evaluation."""

    def __init__(self, committee: Committee, me: int, keys: Mapping[StreamName, bytes]) -> None:
        self._me = me
        self._others = [party for party in committee.computing if party != me]
        self._k = k = len(committee.computing).bit_length()
        self.zero_streams = streams_of("zero", keys)
        self._mask_streams: dict[int, list[tuple[tuple[int, ...], Stream]]] = {}  # by this party's coefficient
        for holders, stream in streams_of("mask", keys).items():
            outsiders = [party + 1 for party in committee.computing if party not in holders]
            self._mask_streams.setdefault(_vanishing(outsiders, 0, me + 1, k), []).append((holders, stream))
        # The XOR share of a Shamir-shared bit is coefficient 0 of (Lagrange weight · share).
        # Row u lists the planes that make it up after the share is multiplied by X^u.
        weight = _vanishing([party + 1 for party in self._others], me + 1, 0, k)
        self._planes = [
            [v for v in range(k) if _multiply(weight, _multiply(1 << u, 1 << v, k), k) & 1] for u in range(k)
        ]

    def evaluate(self, layers: Sequence[Layer], wires: Bytes) -> Rounds[Bytes]:
        """From XOR shares of a circuit's inputs to XOR shares of its outputs."""
        for at in range(0, len(layers), 2):
            pads = self.random_bits(wires.shape)
            product_pads, hidden = self._hide_products(layers[at], pads)
            opened, _ = yield from self.add_up(stack(wires ^ self.to_xor(pads), hidden), Purpose.SHARES)
            wires = self._advance(layers[at : at + 2], pads, product_pads, opened)
        return wires

    def evaluate_inputs(self, layers: Sequence[Layer], mine: Bytes, owners: int) -> Rounds[Bytes]:
        """The same for inputs that the first parties each know in the clear, and pad by themselves."""
        wires = yield from self._first_round(layers[:2], mine, owners)
        return (yield from self.evaluate(layers[2:], wires))

    def _first_round(self, layers: Sequence[Layer], mine: Bytes, owners: int) -> Rounds[Bytes]:
        pads_by_owner = []
        my_padded_input = b""
        for owner in range(owners):
            shares, pad = self._random_bits(mine.shape, known_to=owner)
            pads_by_owner.append(shares)
            if owner == self._me:
                my_padded_input = (mine ^ pad).tobytes()
        pads = stack(*pads_by_owner)
        del pads_by_owner

        product_pads, hidden = self._hide_products(layers[0], pads)
        input_lengths = dict.fromkeys(range(owners), mine.size)
        opened, inputs = yield from self.add_up(hidden, Purpose.SHARES, my_padded_input, input_lengths)
        inputs[self._me] = my_padded_input
        padded = [np.frombuffer(inputs[owner], np.uint8).reshape(mine.shape) for owner in range(owners)]
        return self._advance(layers, pads, product_pads, stack(*padded, opened))

    def to_shamir(self, wires: Bytes) -> Rounds[Bytes]:
        """One round: from XOR shares to Shamir shares of degree t, by opening the wires under one-time pads."""
        shares = self.random_bits(wires.shape)
        opened, _ = yield from self.add_up(wires ^ self.to_xor(shares), Purpose.SHARES)
        shares[0] ^= opened
        return shares

    def add_up(
        self, shares: Bytes, purpose: Purpose, extra: bytes = b"", extra_lengths: Mapping[int, int] | None = None
    ) -> Rounds[tuple[Bytes, dict[int, Payload]]]:
        """One round: broadcast XOR shares and add them up. `extra` rides along.

        Each share first gets a fresh sharing of zero, so that the shares tell nothing but their sum.
        """
        shares = masked(shares, self.zero_streams.values())
        expect = {party: shares.size + (extra_lengths or {}).get(party, 0) for party in self._others}
        received = yield Exchange(purpose, expect, broadcast=shares.tobytes() + extra)
        for payload in received.values():
            shares ^= np.frombuffer(payload, np.uint8, shares.size).reshape(shares.shape)
        return shares, {party: payload[shares.size :] for party, payload in received.items()}

    def _hide_products(self, layer: Layer, pads: Bytes) -> tuple[Bytes, Bytes]:
        products = self.product(*layer.operands(pads))
        product_pads = self.random_bits(products.shape)
        return product_pads, products ^ self.to_xor(product_pads)

    def _advance(self, layers: Sequence[Layer], pads: Bytes, product_pads: Bytes, opened: Bytes) -> Bytes:
        padded, padded_products = np.split(opened, [pads.shape[1]])
        pad_a, pad_b = layers[0].operands(pads)
        a, b = layers[0].operands(padded)
        products = product_pads  # (a ^ pad_a)(b ^ pad_b), term by term; a public term goes into coefficient 0
        products ^= a & pad_b
        products ^= b & pad_a
        products[0] ^= padded_products ^ (a & b)
        pads[0] ^= padded
        wires = layers[0].combine(pads, products)
        if len(layers) == 1:
            return self.to_xor(wires)
        return layers[1].combine(self.to_xor(wires), self.product(*layers[1].operands(wires)))

    def random_bits(self, shape: tuple[int, ...]) -> Bytes:
        """Shamir shares of random bits that no t parties know."""
        shares, _ = self._random_bits(shape)
        return shares

    def _random_bits(self, shape: tuple[int, ...], known_to: int | None = None) -> tuple[Bytes, Bytes]:
        """Shamir shares of random bits and, at the party they are `known_to`, the bits themselves."""
        shares, bits = np.zeros((self._k, *shape), np.uint8), np.zeros(shape, np.uint8)
        for coefficient, streams in self._mask_streams.items():
            if drawn := [stream for holders, stream in streams if known_to is None or known_to in holders]:
                term = masked(np.zeros(shape, np.uint8), drawn)
                for plane in range(self._k):
                    if (coefficient >> plane) & 1:
                        shares[plane] ^= term
                if known_to == self._me:
                    bits ^= term
        return shares, bits

    def to_xor(self, shares: Bytes, power: int = 0) -> Bytes:
        """XOR shares of a Shamir-shared array."""
        return xor([shares[plane] for plane in self._planes[power]])

    def product(self, a: Bytes, b: Bytes) -> Bytes:
        """XOR shares of the AND of two Shamir-shared arrays."""
        return xor([a[power] & self.to_xor(b, power) for power in range(self._k)])
