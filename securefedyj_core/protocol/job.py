"""A job: what the coordinator asks of the centers. It names a dataset, never a path, a λ or a threshold."""

import base64
import binascii
import hashlib
import secrets
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, ValidationError

from securefedyj_core.bounds import DEFAULT_MAX_ABS, Bounds
from securefedyj_core.errors import InputError, ProtocolError
from securefedyj_core.protocol.identity import Member, Name
from securefedyj_core.protocol.wire import PROTOCOL_VERSION, release_mismatch
from securefedyj_core.recipe.request import Request
from securefedyj_core.records import JobId, canonical_json
from securefedyj_core.statistics.statistic import DEFAULT_CANDIDATES

Deadline = Annotated[float, Field(ge=1, le=86_400)]
MaxAbs = Annotated[float, AfterValidator(lambda max_abs: Bounds(max_abs).max_abs)]
CandidateCount = Annotated[int, Field(ge=1, le=8192)]

DEFAULT_DEADLINE = 120.0
_DOMAIN = b"securefedyj job\0"  # a signature on a job is never valid for a message, nor the reverse


class Job(Request):
    """Each attempt is a new job. A fit's id becomes the version of its parameters."""

    protocol: int = PROTOCOL_VERSION
    id: JobId
    issued: AwareDatetime
    roster: str  # its fingerprint
    kind: Literal["fit", "apply", "check"]
    dataset: Name | None = None
    version: JobId | None = None  # the parameters to apply
    max_abs: MaxAbs = DEFAULT_MAX_ABS
    candidates: CandidateCount = DEFAULT_CANDIDATES
    deadline: Deadline = DEFAULT_DEADLINE  # seconds that a party may show no sign of life

    @classmethod
    def new(cls, **fields: Any) -> Self:
        now = datetime.now(UTC)
        return cls.parse({"id": f"{now:%Y%m%dT%H%M%SZ}-{secrets.token_hex(6)}", "issued": now, **fields}, "The job")

    @property
    def terms(self) -> dict[str, Any]:
        """What a fit asks for. On the same rows, fits of equal terms give equal results."""
        terms = self.model_dump(mode="json", include={"columns", "standardize", "max_abs"})
        terms["exact"] = self.is_exact
        terms["exclude"] = sorted(set(self.exclude))
        return terms if self.recipe is None else terms | {"recipe": self.recipe.as_dict()}

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(canonical_json(self)).digest()

    def sign(self, key: Ed25519PrivateKey) -> str:
        """The signature covers the text as it is sent, which keeps a recipe's order. Nobody writes it a second time."""
        text = self.model_dump_json()
        return f"{base64.b64encode(key.sign(_DOMAIN + text.encode())).decode()} {text}"

    @classmethod
    def verify(cls, signed: object, coordinator: Member) -> Self:
        """Nothing of a job is parsed before its signature holds."""
        encoded, _, text = (signed if isinstance(signed, str) else "").encode(errors="replace").partition(b" ")
        try:
            is_signed = coordinator.has_signed(base64.b64decode(encoded), _DOMAIN + text)
        except binascii.Error:
            is_signed = False
        if not is_signed:
            raise ProtocolError("the job is not signed by the coordinator in this center's roster. Compare rosters.")
        # Another release's job has other fields, so the protocol's version comes first.
        try:
            protocol = _AnyJob.model_validate_json(text).protocol
        except ValidationError:
            protocol = PROTOCOL_VERSION  # `parse` names the fault
        if protocol != PROTOCOL_VERSION:
            versions = [str(protocol), str(PROTOCOL_VERSION)]
            raise ProtocolError(release_mismatch(protocol, PROTOCOL_VERSION), party=coordinator.name, public=versions)
        try:
            return cls.parse(text, "the job")
        except InputError as error:
            raise ProtocolError(f"{error} Install the same release of SecureFedYJ everywhere.") from None


class _AnyJob(BaseModel):
    protocol: int
