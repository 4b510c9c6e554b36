"""A center's audit log: one JSON line per event, each holding the hash of the one before.

It is only ever appended to, unless a line names a patient who is erased.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock

from securefedyj.infra.storage.files import write_whole

FILE_NAME = "audit.jsonl"
LOCK_NAME = "audit.lock"
AUDIT_VERSION = 1
TAIL_BYTES = 4096  # most lines are shorter


class AuditLog:
    def __init__(self, state: Path) -> None:
        self._path = state / FILE_NAME

    def append(self, job: str | None, event: str, **facts: Any) -> None:
        with FileLock(self._path.with_name(LOCK_NAME)), self._path.open("a+b") as file:
            last_line = _last_line(file)
            entry = {
                "format_version": AUDIT_VERSION,
                "time": datetime.now(UTC).isoformat(timespec="seconds"),
                "job": job,
                "event": event,
                **facts,
                "previous": _digest(last_line),
            }
            if last_line and not last_line.endswith(b"\n"):
                file.write(b"\n")  # a line torn by a power cut or a full disk stays, as a line of its own
            file.write(json.dumps(entry).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def redact(self, naming: re.Pattern[str]) -> None:
        """Take a patient's id out of the entries, and link the chain again. A break that was in it stays.

        No entry quotes a cell, but an input file, or a column of a transposed table, can be named after a patient.
        """
        if not self._path.exists():
            return
        with FileLock(self._path.with_name(LOCK_NAME)):
            old = self._path.read_bytes().splitlines()
            new: list[bytes] = []
            for line, old_previous in zip(old, [b"", *old], strict=False):
                new.append(_redacted(line, naming, _digest(old_previous), _digest(new[-1] if new else b"")))
            if new == old:
                return
            write_whole(self._path, b"".join(line + b"\n" for line in new), self._path.stat().st_mode & 0o777)
        self.append(None, "redacted", last_hash_before=_digest(old[-1]))

    def read(self) -> Iterator[dict[str, Any]]:
        """Every entry, with an event "damaged" wherever a line was changed, removed or cut."""
        if not self._path.exists():
            return
        previous = b""
        with self._path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    entry = json.loads(line)
                    follows = entry["previous"] == _digest(previous)
                except (ValueError, TypeError, KeyError):
                    entry, follows = None, False
                if not follows:
                    yield {"event": "damaged", "line": number}
                if entry:
                    yield entry
                previous = line


def _redacted(line: bytes, naming: re.Pattern[str], old_link: str, new_link: str) -> bytes:
    try:
        entry = dict(json.loads(line))
    except (ValueError, TypeError):
        return line
    changed = dict(entry)
    if entry.get("event") == "read" and "files" in entry:
        changed["files"] = {name: digest for name, digest in entry["files"].items() if not naming.search(name)}
    for key in entry.keys() & {"message", "reason"}:  # they put names in quotes. A bare number is a rule's figure
        changed[key] = re.sub(r'"[^"]*"', lambda name: naming.sub("(erased)", name[0]), entry[key])
    if entry.get("previous") == old_link:
        changed["previous"] = new_link
    return line if changed == entry else json.dumps(changed).encode()


def _digest(line: bytes) -> str:
    return hashlib.sha256(line.rstrip(b"\n")).hexdigest()


def _last_line(file: BinaryIO) -> bytes:
    """Read ever more of the file's end, until that holds the start of a line."""
    size = file.seek(0, os.SEEK_END)
    window = TAIL_BYTES
    while True:
        file.seek(max(0, size - window))
        tail = file.read()
        end_of_previous = tail.rfind(b"\n", 0, len(tail) - 1)
        if end_of_previous >= 0 or window >= size:
            return tail[end_of_previous + 1 :]
        window *= 8
