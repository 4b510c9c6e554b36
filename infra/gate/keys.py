"""The files of an identity: the private key, the public entry, and the roster."""

import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from securefedyj.infra.storage.files import read_bounded, write_whole
from securefedyj_core.errors import InputError
from securefedyj_core.protocol.identity import Member, Roster
from securefedyj_core.records import Versioned

MAX_FILE_BYTES = 1 << 16


class Entry(Member, Versioned):
    """A member as it is sent to whoever builds the roster."""


def create_identity(name: str, key_path: Path, entry_path: Path) -> Member:
    """Make a key, as PKCS #8 that only its owner can read, and its public entry."""
    key = Ed25519PrivateKey.generate()
    member = Member.of(name, key)
    if key_path.exists():
        raise InputError(f"{key_path} exists already. To replace the key, move that file away first.")
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_whole(key_path, pem, mode=0o600)
    save(entry_path, Entry(format_version=Entry.NEWEST_VERSION, name=member.name, key=member.key))
    return member


def load_key(path: Path) -> Ed25519PrivateKey:
    pem = read_bounded(path, MAX_FILE_BYTES, "Make a key with the `init` command.")
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise InputError(f"{path} can be read by other users. Run: chmod 600 {path}")
    try:
        if isinstance(key := serialization.load_pem_private_key(pem, None), Ed25519PrivateKey):
            return key
    except (ValueError, TypeError, UnsupportedAlgorithm):
        pass
    raise InputError(f"{path} is not a SecureFedYJ key. Restore it, or replace it with the `init` command.")


def load_entry(path: Path) -> Member:
    entry = Entry.parse(read_bounded(path, MAX_FILE_BYTES, "Name the entry that `init` wrote."), str(path))
    return Member(name=entry.name, key=entry.key)


def load_roster(path: Path) -> Roster:
    fix = "Put the federation's roster there; `securefedyj roster build` makes it."
    return Roster.parse(read_bounded(path, MAX_FILE_BYTES, fix), str(path))


def save(path: Path, record: Versioned) -> None:
    write_whole(path, record.model_dump_json(indent=1).encode() + b"\n")
