"""Merges the summaries of a table's parts as a tree, in memory that grows with the logarithm of their number.

A merge can magnify rounding errors a little. Over one long chain, as sorted data give, they would compound.
"""

from collections.abc import Sequence
from typing import Any

FAN_IN = 8  # parts merged in a row before their result moves up the tree


class MergeTree:
    """A part is a list of summaries, each with a `merge` method."""

    def __init__(self, empty: Sequence[Any] = ()) -> None:
        self._empty = list(empty)
        self._levels: list[list[Any] | None] = []  # each level's merged parts; a higher level holds earlier rows
        self._counts: list[int] = []

    def add(self, part: Sequence[Any], level: int = 0) -> None:
        if level == len(self._levels):
            self._levels.append(None)
            self._counts.append(0)
        merged = _merged(self._levels[level], part)
        self._levels[level] = merged
        self._counts[level] += 1
        if self._counts[level] == FAN_IN:
            self._levels[level], self._counts[level] = None, 0
            self.add(merged, level + 1)

    def total(self) -> list[Any]:
        """`empty`, if there was no part."""
        total = None
        for part in self._levels:
            if part is not None:
                total = _merged(total, part)
        return total or self._empty


def _merged(first: Sequence[Any] | None, second: Sequence[Any]) -> list[Any]:
    if first is None:
        return list(second)
    return [a.merge(b) for a, b in zip(first, second, strict=True)]
