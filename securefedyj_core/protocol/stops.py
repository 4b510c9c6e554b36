"""Why a center's values stop a job: a closed set of causes, and the one place that words them.

A column's name and a cause are all that leaves the center. Values, counts and factors stay in its own log.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal

from pydantic import Field

from securefedyj_core.errors import SuspectValues, listed
from securefedyj_core.names import folded
from securefedyj_core.records import Record

Cause = Literal[
    "genes in rows",
    "long",
    "row numbers",
    "dates",
    "marker",
    "stated unit",
    "invalid",
    "invalid unit",
    "invalid marker",
    "unlisted",
    "flag",
    "zeros",
    "labels",
    "repeated patients",
    "few groups",
    "unit",
    "temperature",
    "shifted",
    "site effect",
    "unit or site",
    "wide",
    "narrow",
    "constant",
    "flattened",
    "collapsed",
]

WORDS: dict[Cause, str] = {
    # What a center can tell alone, before any share is sent.
    "genes in rows": "it names genes, so this is a count matrix the wrong way round. "
    "A fit needs a row for each patient: switch the read option `transposed`.",
    "long": "it holds the results of several tests, as in a long table. Pivot it, so that each has its own column.",
    "row numbers": "it numbers the rows, like an id. Leave it out with `exclude`.",
    "dates": "its numbers look like dates. Leave it out with `exclude`.",
    "marker": "one repeated value looks like a marker for a missing value. If it is one, list it under `missing`.",
    "stated unit": "the file states several units for it, or another than the recipe or the other centers. "
    "Convert it with the read option `factor`, or in the export.",
    "invalid": "most of its values lie outside `valid`, and would count as missing. "
    "Check its markers and its unit, which the read option `factor` converts.",
    "invalid unit": "most of its values lie outside `valid`, as if in another unit. "
    "Convert it with the read option `factor`.",
    "invalid marker": "most of its values lie outside `valid`, and look like a marker for a missing value. "
    "If so, list it under `missing`.",
    "unlisted": "it has values that are unlisted in `levels`. Correct them, list them under `levels` or `missing`, "
    'or set unlisted = "missing" or "other" in the recipe.',
    "flag": "it has values that cannot be read as a flag. Correct them, give its `levels`, "
    'or set unlisted = "missing" in the recipe.',
    "zeros": "it has codes that differ only in zeros, and would be one level. List each under `levels`, in quotes.",
    "labels": "a value label has another code here than at other centers. "
    "Recode it, or give the labels as its `levels`.",
    "repeated patients": "a patient has several rows, which the split would put on different sides. "
    "Name the column as `by` in [split].",
    "few groups": "it places the rows, but has so few different values that a fold or the test set is empty, or one "
    "group holds most rows. Check that no spreadsheet has rounded it, or choose another `by` or fewer `folds`.",
    # What shows only against the fit, before the commit.
    "unit": "its values look unlike the fit, as if in another unit. "
    "Check the unit here and at the other centers, and convert with the read option `factor`.",
    "temperature": "its values look unlike the fit, as if in another unit: °C against °F. Convert them in the export.",
    "shifted": "its values lie far from those of the fit. Check its unit, and that it measures the same thing.",
    "site effect": "its values lie far from those of the fit, as do many other columns' here. That is the mark of a "
    "scanner, an assay or a batch, and not of a unit. Set `harmonize` for them in the recipe.",
    "unit or site": "its values differ manyfold from the fit's, which another unit would explain, and so would this "
    "center's patients or assay, since its other columns differ too. Check the unit, or set `harmonize` in the recipe.",
    "wide": "many of its values lie far outside those of the fit. Check for a second unit, and for markers.",
    "narrow": "its values vary far less than those of the fit. Check the unit here and at the other centers.",
    "constant": "it was constant in the fit, but has other values here, which the fit cannot tell apart. Fit again.",
    "flattened": "it varies, but `winsorize` leaves one value of it. Set winsorize = false for it, or wider shares.",
    "collapsed": "without scaling, its different values come out equal or nearly so. Standardize it, or set `scale`.",
}
# These values would get no feature, so only `unlisted` can settle them.
NEVER_ACCEPTED: tuple[Cause, ...] = ("unlisted", "flag")
# These are only reported: `valid` already makes the first missing, and the second is common in sound data.
HARMLESS: tuple[Cause, ...] = ("invalid marker", "unit or site")
RECIPES_FAULTS: tuple[Cause, ...] = ("flattened",)  # these rows do not contradict the fit
ACCEPT = "If the values are as they should be, say so with `accept`."
MOST_SENTENCES = 20


class Problem(Record):
    column: str
    cause: Cause


class Checked(Record):
    """What a center tells the others once it has checked its table."""

    problems: tuple[Problem, ...] = ()
    codes: dict[str, dict[str, str]] = Field(default={})  # by column and `label_digest`: the code of a value label
    units: dict[str, str] = Field(default={})  # by column: the unit that its file states, where the recipe has none


def is_a_stop(cause: Cause, is_accepted: bool) -> bool:
    return cause in NEVER_ACCEPTED or not (is_accepted or cause in HARMLESS)


def label_digest(job: str, label: str) -> str:
    """Enough to compare labels within one job. Whoever guesses a label can confirm it."""
    return hashlib.sha256(f"{job} {folded(label)}".encode(errors="replace")).hexdigest()[:16]


def refuse_problems(checked: Mapping[str, Checked]) -> None:
    """Every party comes to the same refusal, which has the problems of all centers."""
    problems = problems_by_center(checked)
    if any(problems.values()):
        raise refusal(problems)


def problems_by_center(checked: Mapping[str, Checked]) -> dict[str, list[Problem]]:
    """Each center's own, and those that show only beside the other centers' files."""
    stated: dict[tuple[Problem, str], dict[str, str]] = defaultdict(dict)
    for center, own in checked.items():
        for column, unit in own.units.items():
            stated[Problem(column=column, cause="stated unit"), ""][center] = unit
        for column, codes in own.codes.items():
            for label, code in codes.items():
                stated[Problem(column=column, cause="labels"), label][center] = code

    problems = {center: dict.fromkeys(own.problems) for center, own in checked.items()}
    for (problem, _), by_center in stated.items():
        votes = Counter(by_center.values())
        for center, given in by_center.items():
            if 2 * votes[given] <= len(by_center):
                problems[center][problem] = None
    return {center: list(own) for center, own in problems.items()}


def refusal(
    problems: Mapping[str, Iterable[Problem]], detail: str = "", kind: type[SuspectValues] = SuspectValues
) -> SuspectValues:
    """Centers with the same problems are named together. A center that speaks for itself has the name ""."""
    centers_by_text = defaultdict(list)
    causes: set[Cause] = set()
    for center, own in problems.items():
        columns_by_cause = defaultdict(list)
        for problem in own:
            columns_by_cause[problem.cause].append(problem.column)
        causes.update(columns_by_cause)
        if sentences := [f"{listed('column', names)}: {WORDS[cause]}" for cause, names in columns_by_cause.items()]:
            centers_by_text[" ".join(sentences)].append(center)

    sentences = list(centers_by_text)
    if len(sentences) > 1:
        each = [f"At {', '.join(centers)}, {text}" for text, centers in centers_by_text.items()]
        sentences = ["their values would give wrong features.", *each[:MOST_SENTENCES]]
    if causes.difference(NEVER_ACCEPTED):
        sentences.append(ACCEPT)
    party = ", ".join(center for centers in centers_by_text.values() for center in centers)
    return kind(" ".join(sentences), detail, party=party or None)
