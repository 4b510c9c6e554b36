"""When two spellings name the same column. The readers, recipes, `transform` and the exports all ask here."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache

from securefedyj_core.bounds import MAX_COLUMNS


def tidy(name: str) -> str:
    """As a reader gives it. macOS stores an accent apart from its letter, and a wrapped header holds a line break."""
    return unicodedata.normalize("NFC", " ".join(name.strip().splitlines()))


@lru_cache(maxsize=MAX_COLUMNS)  # every party asks several times
def folded(name: str) -> str:
    return tidy(name).casefold()


def match(wanted: Iterable[str], available: Iterable[str]) -> dict[str, str]:
    """Each wanted name's own spelling in `available`: the same, or the only one that is alike once tidy, or folded."""
    wanted, available = list(wanted), set(available)
    found = {name: name for name in wanted if name in available}
    for form in (tidy, folded):
        unmatched = _by_form(set(wanted).difference(found), form)
        if not unmatched:
            break
        candidates = _by_form(available.difference(found.values()), form)
        for key, names in unmatched.items():
            if len(names) == 1 and len(candidates[key]) == 1:
                found[names[0]] = candidates[key][0]
    return {name: found[name] for name in wanted if name in found}


def _by_form(names: Iterable[str], form: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[form(name)].append(name)
    return groups
