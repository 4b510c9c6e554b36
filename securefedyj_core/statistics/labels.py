"""Finds the labels that enough patients hold, from signs of pooled counts. A rare label is never spelled out.

1. Walk down a tree of the labels' hashes, and go on below each node that enough patients are under. A tree of the
   text itself would open the common beginnings of rare labels.
2. Spell out each label whose whole hash is left. A bit is 1 if enough patients are at centers that spell it so.

With k for `least_count`, enough is k patients at one center, or (t + 1)·k in all. So whatever rows t centers bring,
fewer than k patients of the others never turn an answer. A vote on the spelling would not do: a
center could tie it, and hear whether anyone else has the label.

The hash has no salt that changes: the same fit again then opens the same bits.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from securefedyj_core.arrays import Bools, Ints
from securefedyj_core.bounds import MAX_PARTIES
from securefedyj_core.exchange import Rounds
from securefedyj_core.mpc.arithmetic import Share
from securefedyj_core.mpc.holder import BitShare, ShareHolder
from securefedyj_core.mpc.residues import primes_for
from securefedyj_core.records import Record
from securefedyj_core.statistics.searches import Bisections, Tree
from securefedyj_core.statistics.statistic import Disclosure, Findings, Need, Question, Searching, Statistic, Summaries
from securefedyj_core.summaries.labels import Held, LabelTallies, key_of, too_many_labels

LABELS = "labels"
# Bits of the hash, by level. Under one of 4,096 first nodes, rare labels seldom add up to enough patients.
WIDTHS = (12, 6, 6, 6, 6, 6, 6)
HASH_BITS = sum(WIDTHS)
MOST_LABELS = 999  # and "other"
MOST_NODES = 2 * MOST_LABELS  # of one level. With more, the column is text or an id
FIRST_BYTES = 16  # of a spelling. Each further iteration doubles what is known
END = b"\0"  # follows a spelling

Own = list[dict[int, tuple[str, Held]]]  # for each series, by leaf: a label's key, and who holds it here


class FoundLabels(Record):
    """A node is a 1 followed by the first bits of a hash."""

    labels: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], Field(max_length=MOST_LABELS)] = ()
    dead_ends: tuple[int, ...] = ()  # nodes under which several rare labels together have enough patients
    garbled: dict[str, str] = Field(
        default={}
    )  # by label, where the centers' spellings together gave none: those, in hex


def leaf_of(key: str) -> int:
    digest = hashlib.sha256(key.encode(errors="replace")).digest()
    return 1 << HASH_BITS | int.from_bytes(digest) >> 8 * len(digest) - HASH_BITS


@dataclass(frozen=True)
class Labels(Statistic[str, Own, FoundLabels]):
    """The option is the column's name."""

    @property
    def tallies(self) -> LabelTallies:
        return LabelTallies(max(self.terms.least_count, 1))

    def needs(self) -> Iterable[Need]:
        return (Need(self.tallies, series) for series in self.asked)

    def gather(self, summaries: Summaries) -> Own:
        return [{leaf_of(key): (key, held) for key, held in summaries[need].held.items()} for need in self.needs()]

    def search(self, findings: Findings) -> Searching[list[FoundLabels]]:
        names = list(self.asked.values())
        nodes, passed, depth = [(series, 1) for series in range(len(names))], [], 0
        for width in WIDTHS:
            depth += width
            children = [(series, node << width | rest) for series, node in nodes for rest in range(1 << width)]
            if not children:
                break
            (paths,) = yield [self._has_enough(children, depth)]
            nodes = [children[index] for index in np.flatnonzero(paths[:, 0]).tolist()]
            passed += nodes
            for series, count in Counter(series for series, _ in nodes).items():
                if count > (MOST_LABELS if depth == HASH_BITS else MOST_NODES):
                    raise too_many_labels(names[series])

        spelled = yield from self._spell(nodes, as_keys=False)
        keys = yield from self._spell(
            [leaf for leaf in nodes if not _is_label_of(spelled[leaf], leaf[1])], as_keys=True
        )
        found = []
        for series in range(len(names)):
            labels = {leaf: keys.get(leaf, spelled[leaf]).decode() for leaf in nodes if leaf[0] == series}
            on_the_way = _above(leaf for _, leaf in labels)
            found.append(
                FoundLabels(
                    labels=tuple(sorted(labels.values())),
                    dead_ends=tuple(node for own, node in passed if own == series and node not in on_the_way),
                    garbled={label: spelled[leaf].hex() for leaf, label in labels.items() if leaf in keys},
                )
            )
        return found

    def discloses(self, option: str) -> Disclosure:
        return Disclosure(
            "each label that `least_count` patients of one center hold, or twice as many in all, but not how many or "
            "where; and the first bits of the hashes at which several rarer labels together have that many"
        )

    def _has_enough(self, nodes: Sequence[tuple[int, int]], depth: int) -> "_Enough":
        def patients(own: Own) -> Ints:
            under: Counter[tuple[int, int]] = Counter()
            for series, by_leaf in enumerate(own):
                for leaf, (_, held) in by_leaf.items():
                    under[series, leaf >> HASH_BITS - depth] += held.holders
            return np.array([under.get(node, 0) for node in nodes], np.int64)

        def answers(published: Sequence[FoundLabels]) -> Bools:
            passing = [_above(map(leaf_of, map(key_of, each.labels))).union(each.dead_ends) for each in published]
            return np.array([node in passing[series] for series, node in nodes], bool)

        return _Enough(_one_each(len(nodes)), self.tallies.enough, self.terms.threshold, patients, answers)

    def _spell(self, leaves: Sequence[tuple[int, int]], as_keys: bool) -> Searching[dict[tuple[int, int], bytes]]:
        """Spellings that differ in more than case may together spell nothing. A label's key is the same in all."""
        spelled, start, stop = dict.fromkeys(leaves, b""), 0, FIRST_BYTES
        while unfinished := [leaf for leaf, text in spelled.items() if not text.endswith(END)]:
            (paths,) = yield [self._has_bits(unfinished, slice(start, stop), as_keys)]
            for leaf, bits in zip(unfinished, paths.reshape(len(unfinished), -1), strict=True):
                spelled[leaf] += np.packbits(bits).tobytes()
            start, stop = stop, 2 * stop
        return {leaf: text.rstrip(END) for leaf, text in spelled.items()}

    def _has_bits(self, leaves: Sequence[tuple[int, int]], part: slice, as_keys: bool) -> "_Enough":
        length = 8 * (part.stop - part.start)

        def bits_of(text: bytes) -> Bools:
            return np.unpackbits(np.frombuffer(text.ljust(part.stop, END)[part], np.uint8)) == 1

        def patients(own: Own) -> Ints:
            counts = np.zeros((len(leaves), length), np.int64)
            for row, (series, leaf) in zip(counts, leaves, strict=True):
                if leaf in own[series]:
                    key, held = own[series][leaf]
                    row[bits_of((key if as_keys else held.spelling).encode(errors="replace"))] = held.holders
            return counts.ravel()

        def answers(published: Sequence[FoundLabels]) -> Bools:
            texts = {}
            for series, found in enumerate(published):
                for label in found.labels:
                    garbled = None if as_keys else found.garbled.get(label)
                    texts[series, leaf_of(key_of(label))] = (
                        label.encode() if garbled is None else bytes.fromhex(garbled)
                    )
            return np.concatenate([bits_of(texts[leaf]) for leaf in leaves])

        return _Enough(_one_each(length * len(leaves)), self.tallies.enough, self.terms.threshold, patients, answers)


def _is_label_of(text: bytes, leaf: int) -> bool:
    try:
        return leaf_of(key_of(text.decode())) == leaf
    except UnicodeDecodeError:
        return False


def _above(leaves: Iterable[int]) -> set[int]:
    """With the leaves themselves."""
    return {leaf >> bits for leaf in leaves for bits in range(HASH_BITS)}


def _one_each(count: int) -> Tree[Bisections]:
    return Tree(Bisections(np.zeros(count, np.int64), np.full(count, 2)), 1)


@dataclass(frozen=True)
class _Enough(Question[Own, FoundLabels]):
    """For each question, whether the centers have enough patients."""

    tree: Tree[Bisections]
    enough: int  # at one center
    threshold: int
    patients: Callable[[Own], Ints]  # this center's
    answers: Callable[[Sequence[FoundLabels]], Bools]

    def on_shares(self, holder: ShareHolder, local: Own) -> Rounds[BitShare | None]:
        own, least = self.patients(local), (self.threshold + 1) * self.enough
        count, bits = len(own), (MAX_PARTIES * least).bit_length()
        pooled = yield from holder.pool(np.where(own >= self.enough, least, own).tolist(), primes_for(bits))
        if not holder.computes:
            return None
        surplus = pooled - Share.public([least] * count, primes_for(bits))
        return (yield from holder.is_positive(surplus, [bits] * count, [True] * count, bits))

    def replayed(self, published: Sequence[FoundLabels]) -> Bools:
        return self.answers(published)
