"""What a recipe with [privacy] can ask for. All that is not listed here is refused, so a new step is refused too.

A private fit opens one noisy histogram of each column's own values, and nothing else. `privacy/findings.py` works out
these statistics from it.
"""

from collections.abc import Mapping

from securefedyj_core.expressions.operations import Clamp
from securefedyj_core.recipe.definition import Definition
from securefedyj_core.statistics.counts import Commonest, Missingness
from securefedyj_core.statistics.percentages import LevelPercents, MissingPercent
from securefedyj_core.statistics.power import Power
from securefedyj_core.statistics.quantiles import RoundedQuantiles
from securefedyj_core.statistics.sizes import CountLog4, SpreadLog2
from securefedyj_core.statistics.standard import Standard
from securefedyj_core.statistics.statistic import Terms
from securefedyj_core.steps.ask import Asked
from securefedyj_core.steps.settings import ColumnSettings

WITH_PRIVATE_FORM = (Missingness, MissingPercent, LevelPercents, Commonest, RoundedQuantiles, Power, Standard)
NOT_NEEDED = (CountLog4, SpreadLog2)  # they only set the steps of a rounded fit


def without_private_form(column_settings: Mapping[str, ColumnSettings]) -> list[str]:
    """One sentence for each step of these columns that their histograms cannot serve."""
    definition = Definition(column_settings, Terms())
    steps = ["a category without `levels`" for settings in column_settings.values() if settings.finds_levels]
    hindered = []  # by an earlier step, which is the one to name
    for asked in definition.asked:
        settings = column_settings[next(iter(asked.options))]
        if type(asked.statistic) not in WITH_PRIVATE_FORM + NOT_NEEDED:
            steps.append(_as_written(asked.step, settings))
        elif _reads_more_than_a_histogram(asked, definition):
            if asked.slot.after_step:
                steps.append(_as_written(asked.slot.after_step, settings))
            hindered.append(_as_written(asked.step, settings))
    return [refusal(step) for step in dict.fromkeys(steps or hindered)]


def refusal(step: str) -> str:
    return f"{step} has no private form, so it cannot run with [privacy]. Remove one or the other."


def _reads_more_than_a_histogram(asked: Asked, definition: Definition) -> bool:
    *before, origin = asked.of.history()
    return bool(origin is not definition.observed or asked.selections or set(map(type, before)) - {Clamp})


def _as_written(key: str, settings: ColumnSettings) -> str:
    """With its value where that is one of several choices, of which others may have a private form."""
    value = next((getattr(step, key) for step in settings.steps if key in type(step).model_fields), None)
    return f'`{key}` = "{value}"' if isinstance(value, str) else f"`{key}`"
