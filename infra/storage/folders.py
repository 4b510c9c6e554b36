"""Where a center's input and output live: a folder on its disk, or a prefix in S3."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

from securefedyj.infra.storage.files import whole_file, write_whole
from securefedyj.infra.storage.sources import Source, local_sources


class Store(Protocol):
    """Objects under one root, by keys with slashes. Each write appears whole or not at all."""

    def interruptible(self, check: Callable[[], None]) -> Self:
        """The same store, which calls `check` while it waits for a fault to pass, and lets it raise."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, data: bytes) -> None: ...

    def upload(self, key: str, path: Path) -> None: ...

    def move(self, key: str, new_key: str) -> None: ...

    def keys(self, folder: str) -> list[str]: ...

    def delete(self, keys: Sequence[str]) -> None: ...

    def clear(self, folder: str) -> None: ...

    def keeps_deleted(self, folder: str) -> bool:
        """Whether what is deleted in this folder lives on as an old version."""

    def old_keys(self, folder: str) -> list[str]:
        """The keys that have old versions, whether they were deleted or replaced. Raises if it cannot tell."""

    def delete_old_versions(self, folder: str) -> None:
        """Leave nothing in this folder but what `keys` lists, as it is now. Raises if any old version stays."""

    def sources(self, key: str = "") -> Sequence[Source]:
        """The file at the key, or the data files below it."""


@dataclass(frozen=True)
class LocalStore:
    root: Path

    def interruptible(self, check: Callable[[], None]) -> Self:
        return self  # a disk's faults are not waited for

    def get(self, key: str) -> bytes | None:
        try:
            return (self.root / key).read_bytes()
        except FileNotFoundError:
            return None

    def put(self, key: str, data: bytes) -> None:
        write_whole(self.root / key, data)

    def upload(self, key: str, path: Path) -> None:
        with path.open("rb") as source, whole_file(self.root / key) as target:
            shutil.copyfileobj(source, target)

    def move(self, key: str, new_key: str) -> None:
        os.renames(self.root / key, self.root / new_key)

    def keys(self, folder: str) -> list[str]:
        files = (self.root / folder).rglob("*")
        return sorted(file.relative_to(self.root).as_posix() for file in files if file.is_file())

    def delete(self, keys: Sequence[str]) -> None:
        for key in keys:
            (self.root / key).unlink(missing_ok=True)

    def clear(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.root / folder)

    def keeps_deleted(self, folder: str) -> bool:
        return False

    def old_keys(self, folder: str) -> list[str]:
        return []

    def delete_old_versions(self, folder: str) -> None:
        pass

    def sources(self, key: str = "") -> Sequence[Source]:
        return local_sources(self.root / key)
