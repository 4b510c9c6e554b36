"""From a plan to the steps that carry it out. A step's name is its field in `fitted.ColumnFindings`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from securefedyj_core.recipe.plan import Plan
from securefedyj_core.recipe.treatment import QUARTILES, Treatment
from securefedyj_core.secure.fit import Stage, Wave
from securefedyj_core.secure.step import COUNT_LOG4, SPREAD_LOG2, Findings, Need, Series
from securefedyj_core.statistics.ranks import DecimalGrid
from securefedyj_core.steps.commonest import Commonest
from securefedyj_core.steps.missingness import Missingness
from securefedyj_core.steps.percentages import DESCRIBED_COUNT_LOG4, LevelPercents, MissingPercent, Percents
from securefedyj_core.steps.place import Place
from securefedyj_core.steps.power import Power
from securefedyj_core.steps.quantiles import Quantiles, RoundedQuantiles, Wanted, least_values
from securefedyj_core.steps.screen import Demand, FailedRule, Screen
from securefedyj_core.steps.sizes import CountLog4, SpreadLog2
from securefedyj_core.steps.split import FilledSplit
from securefedyj_core.steps.standard import Standard

T = TypeVar("T")

FEATURE_GUARDS = ("is_filled_enough", "passes", "passes_when_clamped")
DESCRIPTION_GUARDS = ("may_be_described",)


def stages(plan: Plan, findings: Findings) -> Iterator[Stage]:
    """Winsorising takes a second stage, because λ and the mean are those of the clamped values."""
    waves = _Waves(plan)
    if not waves.clamped:
        sizes = [*waves.counts(), *waves.spreads()]
        yield Stage([waves.screening(), sizes, [*waves.counting(), *waves.power()], waves.standard()])
        return
    yield Stage([waves.screening(), waves.counts(), waves.counting()])
    clamps = {}
    for series, (low, high) in waves.clamped.items():
        if quantiles := findings.get(series, {}).get("quantiles"):
            clamps[series] = quantiles[low], quantiles[high]
    yield Stage([waves.screening_again(), waves.spreads(), waves.power(), waves.standard()], clamps)


def every_step(plan: Plan) -> Wave:
    """All that a fit can run, if no guard stops it."""
    return [step for stage in stages(plan, {}) for wave in stage.waves for step in wave if step.asked]


def why_withheld(plan: Plan, name: str, centers: Sequence[Mapping[Need, Any]]) -> FailedRule | None:
    """From every center's summaries of the first stage. None if the column passes, at least before it is clamped."""
    screen, series = _Waves(plan).screen(), Series(plan.names.index(name))
    return screen.failed_rule(series, centers) if series in screen.asked else None


class _Waves:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._terms = plan, plan.terms
        self._treatments = list(plan.treatments.values())
        self.clamped = self._every_fit(lambda it: it.winsorize if _needs_power(it) else None)

    def screening(self) -> Wave:
        required = sum(not treatment.optional for treatment in self._treatments)
        return [
            Place("place", self._main_fit(lambda it: required if it.optional else None), self._terms),
            Missingness("is_filled_enough", self._every_fit(lambda it: it.most_missing), self._terms),
            self.screen(),
            FilledSplit("filled_split", FilledSplit.asked_by(self._plan.recipe.split), self._terms),
            Screen("may_be_described", self._description_demands(), self._terms),
        ]

    def screen(self) -> Screen:
        return Screen("passes", self._demands(lambda it: it.needs_statistics), self._terms)

    def counts(self) -> Wave:
        if self._terms.exact:
            return []
        fitted = self._every_fit(lambda it: True if it.is_number and it.needs_statistics else None)
        described = self._described(lambda it: True)
        return [
            CountLog4(COUNT_LOG4, dict.fromkeys(fitted), self._terms, FEATURE_GUARDS),
            CountLog4(DESCRIBED_COUNT_LOG4, dict.fromkeys(described), self._terms, DESCRIPTION_GUARDS),
        ]

    def spreads(self) -> Wave:
        asked = self._every_fit(lambda it: it.transform if _needs_power(it) else None)
        return [] if self._terms.exact else [SpreadLog2(SPREAD_LOG2, asked, self._terms, FEATURE_GUARDS)]

    def counting(self) -> Wave:
        quantiles = self._every_fit(lambda it: self._wanted(it, it.quantiles, it.scale == "range"))
        commonest = self._every_fit(lambda it: len(it.level_names) if it.needs_commonest else None)
        quartiles = self._described(lambda it: self._wanted(it, QUARTILES) if it.is_number else None)
        levels = self._described(lambda it: Percents(len(it.level_names)) if it.has_levels else None)
        missing = self._described(lambda it: Percents())
        return [
            self._quantiles("quantiles", quantiles, FEATURE_GUARDS, COUNT_LOG4),
            Commonest("commonest", commonest, self._terms, FEATURE_GUARDS),
            self._quantiles("quartiles", quartiles, DESCRIPTION_GUARDS, DESCRIBED_COUNT_LOG4),
            LevelPercents("level_percents", levels, self._terms, DESCRIPTION_GUARDS),
            MissingPercent("missing_percent", missing, self._terms, DESCRIPTION_GUARDS),
        ]

    def screening_again(self) -> Wave:
        """Clamping can leave too few different values."""
        if not self._terms.least_count:
            return []
        demands = self._demands(lambda it: bool(it.winsorize) and _needs_power(it))
        return [Screen("passes_when_clamped", demands, self._terms, FEATURE_GUARDS)]

    def power(self) -> Wave:
        asked = self._every_fit(lambda it: it.transform if _needs_power(it) else None)
        by_range = self._every_fit(lambda it: True if it.scale == "range" else None)
        return [Power("power", asked, self._terms, FEATURE_GUARDS, by_range)]

    def standard(self) -> Wave:
        asked = self._every_fit(lambda it: it.transform if it.needs_mean else None)
        return [Standard("standard", asked, self._terms, FEATURE_GUARDS)]

    def _quantiles(
        self, name: str, asked: dict[Series, Wanted], guards: tuple[str, ...], counted_by: str
    ) -> Quantiles | RoundedQuantiles:
        if self._terms.exact:
            return Quantiles(name, asked, self._terms, guards)
        return RoundedQuantiles(name, asked, self._terms, guards, counted_by)

    def _every_fit(self, option_of: Callable[[Treatment], T | None]) -> dict[Series, T]:
        """Each fit's series of the columns that have an option."""
        options = self._main_fit(option_of).items()
        return {Series(series.column, fold): option for fold in self._plan.folds for series, option in options}

    def _main_fit(self, option_of: Callable[[Treatment], T | None]) -> dict[Series, T]:
        options = enumerate(map(option_of, self._treatments))
        return {Series(column): option for column, option in options if option is not None}

    def _described(self, option_of: Callable[[Treatment], T | None]) -> dict[Series, T]:
        return self._main_fit(lambda it: option_of(it) if self._plan.is_described(it) else None)

    def _demands(self, is_screened: Callable[[Treatment], bool]) -> dict[Series, Demand]:
        """Under a guard, a column's fits stand or fall together: from the others, one that fell could be worked out."""
        demands = {}
        for series, treatment in self._every_fit(lambda it: it if is_screened(it) else None).items():
            fits = self._plan.fits_of(series.column) if self._plan.is_guarded(treatment) else (series,)
            demands[series] = Demand.of(fits, self._least_values(treatment.quantiles), treatment.is_number, self._terms)
        return demands

    def _description_demands(self) -> dict[Series, Demand]:
        demands = {}
        for series, treatment in self._described(lambda it: it).items():
            least = self._least_values(QUARTILES if treatment.is_number else ())
            demands[series] = Demand.of((series,), least, treatment.is_number, self._terms)
        return demands

    def _least_values(self, shares: tuple[float, ...]) -> int:
        return max((least_values(share, self._terms.least_tail) for share in shares), default=1)

    def _wanted(self, treatment: Treatment, shares: tuple[float, ...], sets_the_scale: bool = False) -> Wanted | None:
        if not shares:
            return None
        largest = self._terms.bounds.max_abs
        low, high = (min(max(end, -largest), largest) for end in treatment.valid or (-largest, largest))
        return Wanted(shares, DecimalGrid(treatment.digits), low, high, sets_the_scale)


def _needs_power(treatment: Treatment) -> bool:
    """With no λ to find, that step still tells a constant column, which has no std."""
    return treatment.has_lambda or treatment.needs_mean
