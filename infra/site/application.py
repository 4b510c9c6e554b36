"""Which parameters a center applies: those that it computed itself or, if its policy allows, certified ones."""

from collections.abc import Mapping
from typing import Any

from securefedyj.infra.gate.certificate import sha256
from securefedyj.infra.gate.notices import VersionToApply
from securefedyj.infra.site.audit import AuditLog
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.history import History
from securefedyj_core.errors import InputError, PolicyError, ProtocolError
from securefedyj_core.protocol.identity import COORDINATOR, Roster
from securefedyj_core.protocol.job import Job
from securefedyj_core.recipe.stored import PARAMETERS_FILE

FIRST_RELEASE_TERMS = ("columns", "exclude", "standardize", "max_abs")
WAITING = "A new fit must wait."


def own_parameters(config: CenterConfig, version: str, application: VersionToApply) -> bytes:
    """The stored params.json, if it is the very file that the coordinator holds."""
    history = History(config.state)
    parameters_file = history.parameters_file(version)
    if sha256(parameters_file) != application.parameters:
        raise InputError(
            f"its state/versions/{version}/{PARAMETERS_FILE} differs from the coordinator's, so one of them was "
            "changed. Compare both with a third member's, and copy the right one."
        )
    if application.reused_terms is not None and history.certificate(version) is None:
        terms = _terms_in_audit_log(config, version)
        if terms is None:
            raise PolicyError(f"it has no record of what the fit {version} asked for. Apply that version by name.")
        check_same_terms(version, terms, application.reused_terms)
    return parameters_file


def certified_parameters(config: CenterConfig, roster: Roster, version: str, application: VersionToApply) -> bytes:
    """The coordinator's params.json, for a center that had no part in the fit."""
    certificate = application.certificate
    if certificate is None:
        raise PolicyError(f"it had no part in the fit {version}, which has no certificate. Fit again, with it.")
    if not config.policy.apply_certified:
        raise PolicyError(
            f"it had no part in the fit {version}. Fit again with it, or ask it to set `apply_certified` in its policy."
        )
    parameters_file = (application.parameters_file or "").encode()
    certificate.check_signatures("the coordinator's certificate")
    if certificate.statement.version != version or not certificate.covers(parameters_file):
        raise ProtocolError(f"the parameters that it sent are not those certified as {version}.", party=COORDINATOR)
    if not certificate.is_vouched_for_in(roster):
        raise PolicyError(
            f"fewer than {roster.threshold + 1} centers of its roster signed the fit {version}, so it cannot trust "
            "the certificate. Fit again, with it."
        )
    return parameters_file


def check_same_terms(version: str, earlier: Mapping[str, Any], asked: Mapping[str, Any], why: str = WAITING) -> None:
    """An exact fit can stand in for a rounded one. All fits of earlier releases were exact, and do not say so."""
    terms = {*earlier, *asked} - ({"exact"} if earlier.get("exact", True) else set())
    differing = [f"`{term}`" for term in sorted(terms) if earlier.get(term) != asked.get(term)]
    if differing:
        raise PolicyError(
            f"{why} The last fit ({version}) cannot stand in: it differs in {', '.join(differing)}. "
            "Ask for the same as then, restore the rows of that fit, or wait."
        )


def _terms_in_audit_log(config: CenterConfig, version: str) -> dict[str, Any] | None:
    """The first release kept a fit's terms nowhere else."""
    for entry in AuditLog(config.state).read():
        if entry["event"] == "job" and entry["job"] == version:
            asked = {term: entry["terms"][term] for term in FIRST_RELEASE_TERMS}
            return Job.new(kind="fit", roster=entry["terms"]["roster"], exact=True, **asked).terms
    return None
