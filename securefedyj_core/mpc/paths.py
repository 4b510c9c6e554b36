"""Opens the answers on the path through each tree of answers, and turns all the others into noise.

Nodes are numbered from 1 here: below node n comes 2n, and above it 2n + 1. Each answer gets a random bit added for
every turn on the way to it that the path does not take. On the path that adds nothing. Off the path it adds at least
one bit that no t parties know, and that is used nowhere else. This takes one product, however deep the tree is.
"""

import numpy as np

from securefedyj_core.arrays import Bools
from securefedyj_core.exchange import Rounds
from securefedyj_core.mpc.boolean import Boolean, xor
from securefedyj_core.mpc.randomness import Bytes
from securefedyj_core.mpc.spans import ONES


def hide_answers_off_the_path(boolean: Boolean, answers: Bytes, depth: int) -> Rounds[Bytes]:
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


def follow(opened: Bytes, trees: int, depth: int) -> Bools:
    """One row per tree: the answers on its path."""
    answers = np.unpackbits(opened, axis=1, count=trees)
    every_tree = np.arange(trees)
    nodes = np.ones(trees, int)
    paths = np.empty((trees, depth), bool)
    for level in range(depth):
        paths[:, level] = answers[nodes - 1, every_tree]
        nodes = 2 * nodes + paths[:, level]
    return paths
