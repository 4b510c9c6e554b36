"""The one interface between the protocol and the world: exchange these messages.

A computation is a generator. It yields an `Exchange`, is sent what the other parties said in that
round, and in the end returns its result. It does no I/O, so the same code runs in memory and over S3.

From one opening to the next, a computation has up to three parts, in this order:

    POOL rounds      every center and helper deals its integers to the computing parties
    SHARES rounds    the computing parties work among themselves; the others sit these out
    one OPEN round   the computing parties tell everyone the result
"""

from collections import Counter, defaultdict
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeVar

T = TypeVar("T")
Payload = bytes | memoryview
Inbox = Mapping[int, Payload]  # by sender: what it broadcast, and then what it addressed to this party


class Purpose(StrEnum):
    """What a round carries. With the number of openings so far it names the round, in the mailbox and in errors."""

    HELLO = "hello"  # one-time public keys: the only round that is not encrypted
    KEYS = "keys"
    NOTICE = "notice"  # public statements: column names, instructions, acknowledgements
    POOL = "pool"  # shares of each party's own integers
    SHARES = "shares"  # shares, and values under a one-time pad
    OPEN = "open"  # shares of what is to be revealed


@dataclass(frozen=True, repr=False)
class Exchange:
    """One round, as one party sees it."""

    purpose: Purpose
    expect: Mapping[int, int | None]  # sender -> length of its payload; None where it cannot be known
    private: Mapping[int, bytes] = field(default_factory=dict)  # recipient -> what it alone may read
    broadcast: bytes | None = None
    expect_private: Mapping[int, int] = field(default_factory=dict)  # sender -> how much of `expect` is private
    committee_sends: bool = False  # at a computing party: all the others send too, though maybe nothing to this one

    @staticmethod
    def of_private(purpose: Purpose, expect: Mapping[int, int], private: Mapping[int, bytes]) -> "Exchange":
        """A round in which nobody broadcasts."""
        return Exchange(purpose, expect, private, expect_private=expect)


Rounds = Generator[Exchange, Inbox, T]


def together(steps: Sequence[Rounds[T]]) -> Rounds[list[T]]:
    """Run computations on shares side by side, with one message per round for all of them.

    One that is ready to open waits until all the others are, or have ended. So each opening takes as many
    rounds as the longest computation needs, and a party that sits rounds out knows what each opening holds.
    """
    results: dict[int, T] = {}
    waiting: dict[int, Exchange] = {}
    last_purposes: dict[int, Purpose] = {}
    inboxes: dict[int, Inbox | None] = dict.fromkeys(range(len(steps)))
    while True:
        for index in list(inboxes):
            inbox = inboxes.pop(index)
            try:
                waiting[index] = next(steps[index]) if inbox is None else steps[index].send(inbox)
            except StopIteration as stop:
                results[index] = stop.value
        if not waiting:
            return [results[index] for index in range(len(steps))]

        working = [index for index in waiting if waiting[index].purpose is not Purpose.OPEN]
        due = sorted(working or waiting)
        for index in due:
            if last_purposes.get(index) is Purpose.SHARES and waiting[index].purpose is Purpose.POOL:
                raise RuntimeError("Pool before computing: parties that sit out cannot tell when a later pool is due.")
            last_purposes[index] = waiting[index].purpose

        lengths = [_Lengths.of(waiting[index]) for index in due]
        received = yield _joined([waiting.pop(index) for index in due])
        inboxes = dict(zip(due, _split(received, lengths), strict=True))


@dataclass(frozen=True)
class _Lengths:
    """What one computation expects of each sender. It is kept across the round, without the payloads."""

    broadcast: Mapping[int, int]
    private: Mapping[int, int]

    @staticmethod
    def of(exchange: Exchange) -> "_Lengths":
        private = {sender: exchange.expect_private.get(sender, 0) for sender in exchange.expect}
        broadcast = {sender: (length or 0) - private[sender] for sender, length in exchange.expect.items()}
        return _Lengths(broadcast, private)


def _joined(parts: list[Exchange]) -> Exchange:
    if len(parts) == 1:
        return parts[0]
    expect: Counter[int] = Counter()
    expect_private: Counter[int] = Counter()
    private = defaultdict(list)
    for part in parts:
        expect.update(part.expect)
        expect_private.update(part.expect_private)
        for recipient, payload in part.private.items():
            private[recipient].append(payload)
    broadcasts = [part.broadcast for part in parts if part.broadcast is not None]
    purposes = [part.purpose for part in parts]
    return Exchange(
        Purpose.POOL if Purpose.POOL in purposes else purposes[0],  # as the parties that only pool name it
        dict(expect),
        {recipient: b"".join(payloads) for recipient, payloads in private.items()},
        b"".join(broadcasts) if broadcasts else None,
        dict(expect_private),
        any(part.committee_sends for part in parts),
    )


def _split(received: Inbox, parts: list[_Lengths]) -> list[Inbox]:
    """Undo `_joined`: each sender's payload holds all the parts' broadcasts, and then all their private bytes."""
    inboxes: list[dict[int, Payload]] = [{} for _ in parts]
    for sender, payload in received.items():
        view = memoryview(payload)
        broadcast_at = 0
        private_at = sum(part.broadcast.get(sender, 0) for part in parts)
        for part, inbox in zip(parts, inboxes, strict=True):
            if sender not in part.broadcast:
                continue
            broadcast = view[broadcast_at : broadcast_at + part.broadcast[sender]]
            private = view[private_at : private_at + part.private[sender]]
            inbox[sender] = concatenated(broadcast, private)
            broadcast_at += len(broadcast)
            private_at += len(private)
    return list(inboxes)


def concatenated(broadcast: Payload, private: Payload) -> Payload:
    """One of the two is usually empty, and then nothing is copied."""
    if broadcast and private:
        return b"".join([broadcast, private])
    return broadcast or private
