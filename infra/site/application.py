"""Which parameters a center applies: those that it computed itself or, if its policy allows, certified ones."""

from collections.abc import Callable, Mapping
from typing import Any

from securefedyj.infra.data.dataset import Dataset
from securefedyj.infra.data.features import Staging
from securefedyj.infra.gate.certificate import sha256
from securefedyj.infra.gate.notices import VersionToApply
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.guards.upgrade import terms_in_audit_log
from securefedyj.infra.site.history import History
from securefedyj.infra.storage.folders import LocalStore
from securefedyj_core.errors import InputError, PolicyError, ProtocolError
from securefedyj_core.protocol.identity import COORDINATOR, Roster
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.stored import OWN_PARAMETERS_FILE, PARAMETERS_FILE, decode_own, encode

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
        terms = terms_in_audit_log(config.state, version)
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


def own_copy_key(version: str) -> str:
    return f"versions/{version}/{OWN_PARAMETERS_FILE}"


def own_copy(
    config: CenterConfig, dataset: Dataset, fitted: FittedRecipe, staging: Staging, warn: Callable[[list[str]], None]
) -> FittedRecipe:
    """With this center's own part, which is staged too. It is found once for each version, and then kept."""
    if not fitted.differs_by_center:
        return fitted
    key = own_copy_key(str(fitted.version))
    if stored := LocalStore(config.state).get(key):
        own = decode_own(stored, f"state/{key}", fitted)
    else:
        own = dataset.adapted(fitted, config.name)
        if fitted.definition.local and staging.job != fitted.version:
            warn(["it holds no part of its own in this fit, so `harmonize` was adapted to these rows, from now on."])
    staging.put_beside(OWN_PARAMETERS_FILE, encode(own))
    return own


def check_same_terms(version: str, earlier: Mapping[str, Any], asked: Mapping[str, Any], why: str = WAITING) -> None:
    """An exact fit can stand in for a rounded one. All fits of earlier releases were exact, and do not say so."""
    terms = {*earlier, *asked} - ({"exact"} if earlier.get("exact", True) else set())
    differing = [f"`{term}`" for term in sorted(terms) if earlier.get(term) != asked.get(term)]
    if differing:
        raise PolicyError(
            f"{why} The last fit ({version}) cannot stand in: it differs in {', '.join(differing)}. "
            "Ask for the same as then, restore the rows of that fit, or wait."
        )
