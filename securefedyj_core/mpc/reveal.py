"""The only two functions that make a secret public: `reveal` for answers, and `reveal_integers` for noisy counts.

`reveal` opens the answers on the path through each tree of answers, and turns all the others into noise.
Nodes are numbered from 1 here: below node n comes 2n, and above it 2n + 1. Each answer gets a random bit added for
every turn on the way to it that the path does not take. On the path that adds nothing. Off the path it adds at least
one bit that no t parties know, and that is used nowhere else. This takes one product, however deep the tree is.
"""

import numpy as np

from securefedyj_core.arrays import Bools
from securefedyj_core.exchange import Exchange, Purpose, Rounds
from securefedyj_core.mpc.arithmetic import Integers, Share
from securefedyj_core.mpc.boolean import Boolean, xor
from securefedyj_core.mpc.holder import BitShare, ShareHolder
from securefedyj_core.mpc.randomness import Bytes
from securefedyj_core.mpc.residues import ring
from securefedyj_core.mpc.spans import ONES


def reveal(
    holder: ShareHolder, answers: BitShare | None, nodes: Integers, trees: Integers, depth: int
) -> Rounds[Bools]:
    """Make public, for each tree of answers, the `depth` answers on its path, as one row.

    Answer i belongs to node `nodes[i]` of tree `trees[i]`; after node n come 2n + 1 (no) and 2n + 2 (yes).
    Those off the path stay secret: rounding makes them depend on how the rows are split.
    """
    tree_count = int(np.max(trees)) + 1
    node_count = 2**depth - 1
    if answers is None:
        length = node_count * -(-tree_count // 8)
        received = yield Exchange(Purpose.OPEN, dict.fromkeys(holder.committee.computing, length))
        opened = xor([np.frombuffer(payload, np.uint8) for payload in received.values()])
    else:
        wires = np.zeros((node_count, tree_count), np.uint8)
        wires[nodes, trees] = answers.bits
        shares = yield from _hide_answers_off_the_path(holder.boolean, np.packbits(wires, axis=1), depth)
        opened, _ = yield from holder.boolean.add_up(shares, Purpose.OPEN)
    return _follow(opened.reshape(node_count, -1), tree_count, depth)


def reveal_integers(holder: ShareHolder, x: Share | None, count: int, primes: int) -> Rounds[list[int]]:
    """One round: make `count` integers public. A party that does not compute may pass None.

    Each must be under half the ring's modulus in size. The terms sent are random but for their sum.
    """
    residues = ring(primes)
    total = np.zeros((primes, count))
    broadcast = None
    if holder.computes:
        assert x is not None
        total = residues.reduce(holder.additive(x) + holder.share_of_zero(residues, count))
        broadcast = residues.pack(total)
    senders = [party for party in holder.committee.computing if party != holder.me]
    expect = dict.fromkeys(senders, residues.packed_length(count))
    received = yield Exchange(Purpose.OPEN, expect, broadcast=broadcast)
    return residues.decode(residues.add_packed(total, received.values()))


def _hide_answers_off_the_path(boolean: Boolean, answers: Bytes, depth: int) -> Rounds[Bytes]:
    """From and to XOR shares, with one row per node and eight trees to a byte. One round, or none at depth 1."""
    if depth == 1:
        return answers
    parents = yield from boolean.to_shamir(answers[: len(answers) // 2])

    planes, _, length = parents.shape
    not_taken = np.zeros((planes, 2**depth, length), np.uint8)  # by the node that a turn leads to; 0 for the root
    not_taken[:, 2::2] = parents
    not_taken[:, 3::2] = parents
    not_taken[0, 3::2] ^= ONES

    nodes = np.arange(1, 2**depth)
    on_the_way = np.stack([nodes >> levels_up for levels_up in range(depth - 1)])
    turns = not_taken[:, on_the_way]
    noise = boolean.product(turns, boolean.random_bits(turns.shape[1:]))
    return xor([answers, *noise])


def _follow(opened: Bytes, trees: int, depth: int) -> Bools:
    """One row per tree: the answers on its path."""
    answers = np.unpackbits(opened, axis=1, count=trees)
    every_tree = np.arange(trees)
    nodes = np.ones(trees, int)
    paths = np.empty((trees, depth), bool)
    for level in range(depth):
        paths[:, level] = answers[nodes - 1, every_tree]
        nodes = 2 * nodes + paths[:, level]
    return paths
