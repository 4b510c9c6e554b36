"""certificate.json, beside params.json: every member's signature on a fit's job, roster, plan and parameters."""

import base64
import hashlib
from typing import Annotated, Any, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Field

from securefedyj_core.errors import InputError, listed
from securefedyj_core.protocol.identity import Member, Name, Roster
from securefedyj_core.protocol.job import Job
from securefedyj_core.records import JobId, Record, Versioned, canonical_json

CERTIFICATE_FILE = "certificate.json"
_DOMAIN = b"securefedyj certificate\0"  # a signature here is never valid for a job or a message, nor the reverse

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Signature = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/]{86}==$")]  # Ed25519's 64 bytes, in base64


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Statement(Record):
    """What every member signs. Each one builds it from what it computed itself."""

    version: JobId
    dataset: Name
    terms: dict[str, Any]
    roster: str  # its fingerprint
    job: Sha256
    plan: Sha256  # covers every center's declaration, and the columns
    parameters: Sha256  # of params.json

    @classmethod
    def of(cls, job: Job, plan_digest: bytes, parameters_file: bytes) -> Self:
        return cls(
            version=job.id,
            dataset=str(job.dataset),
            terms=job.terms,
            roster=job.roster,
            job=job.digest.hex(),
            plan=plan_digest.hex(),
            parameters=sha256(parameters_file),
        )

    @property
    def asked(self) -> dict[str, Any]:
        """The terms as a job of this release gives them. Fits were exact before `exact` was one."""
        return {"exact": True} | self.terms

    def sign(self, key: Ed25519PrivateKey) -> str:
        return base64.b64encode(key.sign(self._signed_bytes())).decode()

    def is_signed_by(self, member: Member, signature: str) -> bool:
        return member.has_signed(base64.b64decode(signature), self._signed_bytes())

    def _signed_bytes(self) -> bytes:
        return _DOMAIN + canonical_json(self)


class Certificate(Versioned):
    statement: Statement
    roster: Roster
    signatures: dict[Name, Signature]

    def encode(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"

    def covers(self, parameters_file: bytes) -> bool:
        return sha256(parameters_file) == self.statement.parameters

    def check_signatures(self, what: str) -> None:
        """Every member of the roster that it names has signed. Whether to trust that roster is the caller's to say."""
        if self.roster.fingerprint != self.statement.roster:
            raise InputError(
                f"{what} lists another roster than the one that was signed. It was changed: get a new copy."
            )
        unsigned = [member.name for member in self.roster.members if not self._has_signature_of(member)]
        if unsigned:
            raise InputError(
                f"{what} has no valid signature of {listed('member', unsigned)}. It was changed: get a new copy."
            )

    def is_vouched_for_in(self, roster: Roster) -> bool:
        """For a center that joined later. Of more than t centers that it knows, one is outside any collusion."""
        known_signers = [center for center in self.roster.centers if roster.lists(center)]
        return len(known_signers) > roster.threshold

    def _has_signature_of(self, member: Member) -> bool:
        signature = self.signatures.get(member.name)
        return signature is not None and self.statement.is_signed_by(member, signature)
