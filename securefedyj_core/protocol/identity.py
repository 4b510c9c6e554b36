"""Long-lived keys, and the roster that lists them. These keys only sign: they never encrypt."""

import base64
import hashlib
from functools import cached_property
from typing import Annotated, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import AfterValidator, model_validator

from securefedyj_core.mpc.randomness import Committee
from securefedyj_core.records import Record, Versioned

COORDINATOR = "coordinator"
PUBLIC_KEY_BYTES = 32
MAX_NAME_BYTES = 100


def _check_name(name: str) -> str:
    """Names of centers and datasets become file names and parts of S3 keys."""
    plain = name.isprintable() and name == name.strip() and not name.startswith(".") and not {"/", "\\"} & set(name)
    if not (plain and 0 < len(name.encode()) <= MAX_NAME_BYTES):
        raise ValueError(f"a name has 1 to {MAX_NAME_BYTES} characters, no slash, and no leading dot or outer space")
    return name


def _check_key(key: str) -> str:
    raw = base64.b64decode(key, validate=True)
    if len(raw) != PUBLIC_KEY_BYTES or base64.b64encode(raw).decode() != key:
        raise ValueError(f"a public key is {PUBLIC_KEY_BYTES} bytes in base64")
    return key


Name = Annotated[str, AfterValidator(_check_name)]


def fingerprint(data: bytes) -> str:
    """128 bits of SHA-256, in groups that can be read out over the telephone."""
    return hashlib.sha256(data).digest()[:16].hex("-", 2)


class Member(Record):
    name: Name
    key: Annotated[str, AfterValidator(_check_key)]

    @classmethod
    def of(cls, name: str, private_key: Ed25519PrivateKey) -> Self:
        return cls.parse(
            {"name": name, "key": base64.b64encode(private_key.public_key().public_bytes_raw()).decode()}, "The entry"
        )

    @cached_property
    def raw_key(self) -> bytes:
        return base64.b64decode(self.key)

    def has_signed(self, signature: bytes, data: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(self.raw_key).verify(signature, data)
        except InvalidSignature:
            return False
        return True


class Roster(Versioned):
    """Who takes part, in which order, and how many of them may pool what they see."""

    threshold: int
    coordinator: Member
    centers: tuple[Member, ...]  # helpers too

    @model_validator(mode="after")
    def _check(self) -> Self:
        Committee(len(self.centers), self.threshold)
        if self.coordinator.name != COORDINATOR:
            raise ValueError(f'the coordinator must be named "{COORDINATOR}"')
        if len({member.name.casefold() for member in self.members}) < len(self.members):
            raise ValueError("two members have the same name")
        if len({member.key for member in self.members}) < len(self.members):
            raise ValueError("two members have the same key, so one of them would hold two shares")
        return self

    @classmethod
    def of(cls, coordinator: Member, centers: list[Member], threshold: int | None = None) -> Self:
        threshold = Committee.default_threshold(len(centers)) if threshold is None else threshold
        fields = {"format_version": 1, "threshold": threshold, "coordinator": coordinator, "centers": centers}
        return cls.parse(fields, "The roster")

    @property
    def committee(self) -> Committee:
        return Committee(len(self.centers), self.threshold)

    @property
    def members(self) -> tuple[Member, ...]:
        return *self.centers, self.coordinator

    def lists(self, member: Member) -> bool:
        """Whether this name is in the roster with this very key."""
        return any((listed.name, listed.key) == (member.name, member.key) for listed in self.members)

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    @property
    def fingerprint(self) -> str:
        lines = [str(self.threshold), *(f"{member.key} {member.name}" for member in self.members)]
        return fingerprint("\n".join(lines).encode())
