"""Typed records: whatever is read from a file or a peer is validated once, here, and is immutable after."""

import dataclasses
import json
from datetime import datetime
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from securefedyj_core.errors import InputError

JOB_ID = "[0-9]{8}T[0-9]{6}Z-[0-9a-f]{12}"
JobId = Annotated[str, Field(pattern=f"^{JOB_ID}$")]  # also the version of a fit's parameters


def canonical_json(value: object) -> bytes:
    """The bytes to hash or sign, wherever two machines, or two releases, must arrive at the same ones.

    Keys are sorted, there are no spaces, text is ASCII, and a float has the fewest digits that name it. Python's own
    `json` writes them, so no library's version has a say. Stored certificates rely on this very form.
    """
    return json.dumps(value, sort_keys=True, separators=(",", ":"), default=_as_json).encode()


def _as_json(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, datetime):
        return value.isoformat(timespec="microseconds")
    if isinstance(value, bytes):
        return value.hex()
    raise TypeError(f"{type(value).__name__} has no canonical form")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, data: bytes | str | dict[str, Any], what: str, context: Any = None) -> Self:
        """From JSON or a dictionary. `what` names the source in the error, which never repeats a value."""
        try:
            if isinstance(data, dict):
                return cls.model_validate(data, context=context)
            return cls.model_validate_json(data, context=context)
        except ValidationError as error:
            first = min(error.errors(), key=lambda fault: fault["loc"] != ("format_version",))
            where = ".".join(map(str, first["loc"]))
            reason = first["msg"].removeprefix("Value error, ").rstrip(".")
            raise InputError(f"{what} is not valid: {where + ': ' if where else ''}{reason}.") from None


class Versioned(Record):
    """A record that users store. Each format has its own versions, and a release reads all up to its newest."""

    NEWEST_VERSION: ClassVar[int] = 1

    format_version: int

    @field_validator("format_version")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version < 1:
            raise ValueError("versions start at 1")
        if version > cls.NEWEST_VERSION:
            raise ValueError(
                f"this release reads up to version {cls.NEWEST_VERSION}, not {version}. Upgrade SecureFedYJ"
            )
        return version
