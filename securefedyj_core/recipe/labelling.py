"""Categories that list no `levels`: the levels that follow from the labels that the centers have found."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from decimal import Decimal

from securefedyj_core.levels import FLAG_WORDS, Level, canonical, is_numeral, normalised
from securefedyj_core.statistics.labels import FoundLabels
from securefedyj_core.steps.settings import OTHER, ColumnSettings


def with_labels(
    column_settings: Mapping[str, ColumnSettings], labels: Mapping[str, FoundLabels]
) -> dict[str, ColumnSettings]:
    """Until its labels are found, such a category has the one level "other"."""
    return {
        name: labelled(settings, labels[name]) if name in labels and settings.finds_levels else settings
        for name, settings in column_settings.items()
    }


def labelled(settings: ColumnSettings, found: FoundLabels) -> ColumnSettings:
    has_other = settings.unlisted == "other"
    levels = _sorted([label for label in found.labels if not (has_other and normalised(label) == OTHER)])
    are_whole = all(re.fullmatch("0|-?[1-9][0-9]{0,14}", level) for level in levels)  # so the inverse gives numbers
    typed: list[Level] = [int(level) if are_whole else level for level in levels]
    return replace(settings, levels=(*typed, *[OTHER] * (has_other or not levels)))


def _sorted(labels: Collection[str]) -> list[str]:
    """Numbers by their value, and then words. Of several pairs for yes and no the first is kept, and matches all."""
    numbers = sorted(filter(is_numeral, labels), key=lambda label: (Decimal(canonical(label)), label))
    levels = numbers + sorted(label for label in labels if not is_numeral(label))
    truths = [FLAG_WORDS.get(normalised(level)) for level in levels]
    if set(truths) == {0, 1}:
        return [levels[position] for position in sorted([truths.index(0), truths.index(1)])]
    return levels
