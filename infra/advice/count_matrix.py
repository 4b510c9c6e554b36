"""Tells whether a table holds a matrix of counts, such as genes' reads, and which group would take it in."""

import re
from collections import Counter
from collections.abc import Mapping
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np

from securefedyj.infra.report.markers import NEVER_ZERO
from securefedyj_core.arrays import Floats
from securefedyj_core.names import folded
from securefedyj_core.recipe.roles import not_features

LEAST_COLUMNS = 50
MANY_READS, WITH_MANY_READS = 100, 0.1  # genotypes, flags and scores are whole numbers too, but small ones
MOST = 0.8  # of the names, to set a pattern
OF_THE_PATIENT = re.compile(r"(age|sex|gender|stage|grade|year|site|center|batch|plate)([\W_].*)?", re.IGNORECASE)


class CountMatrix(NamedTuple):
    columns: set[str]
    keys: dict[str, Any]  # that choose them


def count_matrix(numbers: Mapping[str, Floats]) -> CountMatrix | None:
    """`numbers` has a sample of each numeric column, in ascending order."""
    passing = not_features(numbers)
    features = [name for name in numbers if name not in passing]
    counts = [name for name in features if _are_counts(numbers[name]) and not _is_of_the_patient(name)]
    deep = sum(numbers[name][-1:].sum() > MANY_READS for name in counts)
    if len(counts) < max(LEAST_COLUMNS, MOST * len(features)) or deep < WITH_MANY_READS * len(counts):
        return None
    prefix = _usual_prefix(counts)
    matched = [name for name in features if folded(name).startswith(folded(prefix))]
    columns = set(counts).intersection(matched)
    if sum(map(str.islower, columns)) < (1 - MOST) * len(columns):  # gene symbols, beside clinical names
        columns = {name for name in columns if not name.islower() or name.startswith(prefix or "hsa-")}
    others = [name for name in matched if name not in columns]
    return CountMatrix(columns, {"match": f"{prefix}*"} | ({"exclude": others} if others else {}))


def _are_counts(values: Floats) -> bool:
    return bool(np.all((values >= 0) & (values == np.floor(values))))


def _is_of_the_patient(name: str) -> bool:
    return bool(OF_THE_PATIENT.fullmatch(name) or NEVER_ZERO.fullmatch(name))


def _usual_prefix(names: list[str]) -> str:
    """Without digits, which would be chance, and without what a pattern would not take literally."""
    ((start, count),) = Counter(name[:1] for name in names).most_common(1)
    if count < MOST * len(names):
        return ""
    prefix = commonprefix([name for name in names if name.startswith(start)])  # noqa: RUF071 (they are no paths)
    return re.split(r"[\d*?\[ ]", prefix)[0]
