"""What a column's name says about its role. Ids, outcomes, survival times and dates are no features."""

import re
from collections.abc import Collection
from functools import lru_cache

from securefedyj_core.bounds import MAX_COLUMNS

# All patterns see a name as lower-case words with one space between them: "PatientID" is "patient id".
PATIENT = r"(patient|pat|pt|subject|subj|participant|person|record)"
PATIENT_ID = re.compile(
    rf"(.* )?{PATIENT} ?(id|no|nr|num|number|code|key|barcode|identifier)|id {PATIENT}|(.* )?mrn"
    r"|patient|subject|participant|person|usubjid|uniquepid|person source value|pid|ptid|eid|seqn|nhs number"
)
STAY_ID = re.compile(r"id|(hadm|(icu|patient ?unit)? ?stay|case) ?id")
OTHER_ID = re.compile(
    r"(.* )?(id|uuid|guid|identifier)|id [a-z]{3,}|index|unnamed 0|row( ?(no|nr|num|number|name))?"
    r"|(case|sample|visit|encounter|admission|accession|serial) (no|nr|number)"
    r"|(study|site|inv|center|centre|case|sample|visit|encounter|row|item|hadm|hospital|ward|lab)id"
    r"|[a-z]*(stay|diagnosis|treatment|medication|allergy|history|periodic|charting|vars?|results?|drug|output)id"
    r"|(a|ae|cm|ds|eg|ex|lb|mh|pe|qs|sc|vs)(seq|spid|grpid|refid)"  # CDISC
)
EVENT = re.compile(
    r"(.* )?(label|target|outcome|event|death|died|dead|deceased|mortality|survived|censor|censored|cnsr)"
    r"( (flag|status|indicator|observed|\d+( ?(d|days?|m|months?|y|yr|years?))?))?"
    r"|outcome .*|class|classification|diagnosis|status|fustat|dthfl|hospital expire flag"
    r"|(os|dfs|dss|pfs|rfs|efs|pfi|dfi|vital|survival)( status)?"
)
TIME_UNIT = r"(days?|weeks?|months?|years?)"
SURVIVAL_TIME = re.compile(
    rf"(os|dfs|dss|pfs|rfs|efs|pfi|dfi|surv|(overall )?survival|follow ?up|fu|event|death)"
    rf" ?(time|{TIME_UNIT})( {TIME_UNIT})?"
    rf"|(time|{TIME_UNIT}) to (event|death|relapse|recurrence|progression|last follow ?up)"
    rf"|time {TIME_UNIT}|(overall )?survival|tte"
)
TIME_BESIDE_AN_EVENT = re.compile(r"time|duration")
DATE = re.compile(r"(.* )?(date|datum|dob|dod|fecha)|(date|fecha) .*|[a-z]*(birth|death|visit|start|end|admit)date")
SUMMARY_COUNT = re.compile(r"__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)")  # HTSeq's
# As in "age at diagnosis" and "days since start date", which are measures.
RELATIVE = re.compile(r".* (at|since|from|to|of|before|after) .*")


def is_an_id(name: str) -> bool:
    words = _words(name)
    return bool(PATIENT_ID.fullmatch(words) or OTHER_ID.fullmatch(words))


def patient_column(names: Collection[str]) -> str | None:
    """The column that names the patient, or else the stay. Never one that names a site or a ward."""
    of_patients = [name for name in names if PATIENT_ID.fullmatch(_words(name))]
    return next(iter(of_patients + [name for name in names if STAY_ID.fullmatch(_words(name))]), None)


def outcomes(names: Collection[str]) -> list[str]:
    """With their survival times. Beside an "x", a "y" is a coordinate."""
    words = {name: _words(name) for name in names}
    found = {name for name, own in words.items() if EVENT.fullmatch(own) and not RELATIVE.fullmatch(own)}
    if found:
        found.update(name for name, own in words.items() if TIME_BESIDE_AN_EVENT.fullmatch(own))
    if "x" not in words.values():
        found.update(name for name, own in words.items() if own == "y")
    return [name for name, own in words.items() if name in found or SURVIVAL_TIME.fullmatch(own)]


def is_a_date(name: str) -> bool:
    words = _words(name)
    return bool(DATE.fullmatch(words)) and (words.startswith("date ") or not RELATIVE.fullmatch(words))


def not_features(names: Collection[str]) -> set[str]:
    """They pass through, unless a job asks for them by name."""
    return set(_not_features(tuple(names)))


@lru_cache(maxsize=8)  # every party asks several times, of up to MAX_COLUMNS names
def _not_features(names: tuple[str, ...]) -> set[str]:
    found = {name for name in names if is_an_id(name) or is_a_date(name) or SUMMARY_COUNT.fullmatch(name)}
    return found.union(outcomes(names))


@lru_cache(maxsize=MAX_COLUMNS)
def _words(name: str) -> str:
    apart = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.sub(r"[\W_]+", " ", apart).strip().casefold()
