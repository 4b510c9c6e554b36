"""The study's first table. It discloses quartiles, each level's share, and the share of rows that lack a column."""

from securefedyj_core.statistics.percentages import DESCRIBED_COUNT_LOG4, LevelPercents, MissingPercent, Percents
from securefedyj_core.steps.ask import QUARTILES, Ask

MAY_BE_DESCRIBED = "may_be_described"
DESCRIPTION_GUARDS = (MAY_BE_DESCRIBED,)


def describe(ask: Ask) -> None:
    """Of the observed values, whatever the other steps make of them."""
    x, terms = ask.observed, ask.terms
    sizes = [] if terms.exact else [ask.count(DESCRIBED_COUNT_LOG4, DESCRIPTION_GUARDS)]
    if ask.kind == "number":
        ask.quantiles("quartiles", x, QUARTILES, guards=DESCRIPTION_GUARDS, count=DESCRIBED_COUNT_LOG4)
    else:
        levels = {name: Percents(len(column.level_names)) for name, column in ask.columns.items()}
        ask.pooled(LevelPercents("level_percents", {}, terms, DESCRIPTION_GUARDS), x, options=levels, builds_on=sizes)
    ask.pooled(MissingPercent("missing_percent", {}, terms, DESCRIPTION_GUARDS), x, Percents(), builds_on=sizes)
