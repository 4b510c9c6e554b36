"""What a step can ask of the centers. Asking computes nothing: it notes a statistic, for the planner to run."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from securefedyj_core.errors import InputError
from securefedyj_core.expressions.columns import Columns, Known, Names, Value, derive, given, needs_of, positions
from securefedyj_core.expressions.operations import Clamp, Gaps, Observed, Only, Power
from securefedyj_core.statistics import power, quantiles
from securefedyj_core.statistics.counts import Commonest, Missingness
from securefedyj_core.statistics.sizes import CountLog4, SpreadLog2
from securefedyj_core.statistics.standard import Standard
from securefedyj_core.statistics.statistic import (
    COUNT_LOG4,
    POWER,
    SPREAD_LOG2,
    STANDARD,
    AnySummariser,
    Statistic,
    Terms,
)
from securefedyj_core.steps.settings import ColumnKind, ColumnSettings
from securefedyj_core.summaries.power.parameters import ColumnParameters, Status
from securefedyj_core.summaries.power.transform import Transformation
from securefedyj_core.summaries.ranks import DecimalGrid

QUARTILES = (0.25, 0.5, 0.75)
MEDIAN = 0.5

# Statistics of one bit. Where one is false, nothing more is opened of that column's features.
IS_FILLED, PASSES, PASSES_WHEN_CLAMPED = FEATURE_GUARDS = ("is_filled_enough", "passes", "passes_when_clamped")
QUANTILES = "quantiles"

OWN = "own"  # at a center, this stands among a column's findings. It is never sent, and never signed
Own = dict[str, dict[str, tuple[float, float]]]  # a center's own location and scale, by column and batch


def lacks_its_own_part() -> InputError:
    return InputError(
        "These parameters lack a center's own part, which stays there. After `simulate`, use `parameters.at(center)` "
        "or that center's CENTER.params.json. At a center, load the params.json that lies beside its features. "
        "For a site that took no part, use `parameters.adapt(frame)` or `securefedyj apply --adapt FILE`."
    )


class Slot(NamedTuple):
    """All that is asked in one slot runs in one pass, and in the same rounds."""

    statistic: str
    after_step: str  # the last one that changed the values in some other way than by an increasing function
    after_selections: tuple[str, ...] = ()  # the steps that have dropped columns by then


@dataclass(frozen=True, eq=False)
class Asked:
    """One statistic, of some columns of one expression."""

    statistic: Statistic[Any, Any, Any]  # with no series yet
    step: str  # the key of the one that asked first
    of: Columns
    options: dict[str, Any]  # by column
    slot: Slot
    builds_on: frozenset[Any]  # the slots whose results its search needs. They can share its pass
    selections: tuple[Value, ...]  # it is asked only of the columns that all these keep
    in_every_fold: bool


@dataclass(frozen=True, eq=False)
class Local:
    """What each center finds alone, in a pass of its own, from its training rows and from what is published."""

    of: Columns
    columns: Names
    summariser: AnySummariser
    estimate: Callable[[Known, Names, Sequence[Any]], Own]
    after: Value  # it is found of the columns that have this


class Feature(NamedTuple):
    name: str
    of: Columns
    column: str  # of that expression


@dataclass
class Notes:
    """What the steps of one recipe have asked for and said."""

    observed: Observed
    terms: Terms
    settings: Mapping[str, ColumnSettings]
    local: list[Local] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    asked: list[Asked] = field(default_factory=list)
    index: dict[str, dict[str, Asked]] = field(default_factory=lambda: defaultdict(dict))  # by statistic and column
    made_by: dict[Columns, str] = field(default_factory=dict)  # the step behind each origin and each selection
    replaced: dict[str, list[Feature]] = field(default_factory=dict)  # by the column in whose place they stand
    joint: dict[str, tuple[Feature, ...]] = field(default_factory=dict)  # by each column that they are made of
    added: dict[str, list[Feature]] = field(default_factory=lambda: defaultdict(list))
    scaled_by_range: set[int] = field(default_factory=set)  # their λ is found to more bits
    words: list[Value] = field(default_factory=list)
    selected_by: dict[Value, str] = field(default_factory=dict)  # the step behind each selection

    def __post_init__(self) -> None:
        self.gaps = Gaps(self.observed)


class Ask:
    """For one step, and the columns that it is given. They are all of one kind."""

    def __init__(
        self, notes: Notes, step: str, columns: Mapping[str, ColumnSettings], selections: tuple[Value, ...] = ()
    ) -> None:
        """Nothing is asked of a column that one of the earlier `selections` has dropped."""
        self._selections = selections
        self._notes, self._step, self.columns = notes, step, columns
        self.terms, self.observed, self.gaps = notes.terms, notes.observed, notes.gaps
        self.kind: ColumnKind = next(iter(columns.values())).kind

    def among(self, names: Iterable[str]) -> "Ask":
        """For some of the columns, or for others of the fit."""
        columns = {name: self._notes.settings[name] for name in names}
        return Ask(self._notes, self._step, columns, self._selections if columns.keys() <= self.columns.keys() else ())

    def pass_over(self, names: Collection[str]) -> None:
        """The step leaves these of its columns as they were."""
        self.columns = {name: column for name, column in self.columns.items() if name not in names}

    def refuse(self, problem: str) -> None:
        """Stops a fit before its first pass. A step cannot raise: to word its terms, it is run on a few columns."""
        self._notes.refusals.append(problem)

    # What the recipe states

    def each(self, function: Callable[[ColumnSettings], Any]) -> Value:
        """Something of each column's settings."""
        return Value(lambda known: {name: function(column) for name, column in self.columns.items()})

    @property
    def names(self) -> Value:
        return given({name: name for name in self.columns})

    def with_fixed_power(self, x: Columns, transformation: Transformation = "none") -> Power:
        """A transform with no λ to find, and no scaling yet."""
        return Power(x, transformation, given(dict.fromkeys(self.columns, ColumnParameters(Status.OPTIMUM))))

    # What the centers find together

    def power(self, x: Columns, transformation: Transformation) -> Value:
        """λ, and whether the column is constant."""
        suffix, sizes = self._suffix(POWER, x), []
        if not self.terms.exact:
            spread = SpreadLog2(SPREAD_LOG2 + suffix, {}, self.terms, FEATURE_GUARDS)
            sizes = [self.count(), self.pooled(spread, x, transformation)]
        statistic = power.Power(POWER + suffix, {}, self.terms, FEATURE_GUARDS, suffix, self._notes.scaled_by_range)
        return self.pooled(statistic, x, transformation, builds_on=sizes)

    def moments(self, x: Power) -> Value:
        """The mean and std of the transformed values, before any scaling."""
        suffix = self._suffix(POWER, x.x)
        statistic = Standard(STANDARD + suffix, {}, self.terms, FEATURE_GUARDS, suffix)
        return self.pooled(statistic, x.x, x.transformation, builds_on=[self.power(x.x, x.transformation)])

    def quantile(self, x: Columns, share: float) -> Value:
        """It is found of the earliest values that have the same order, and so needs no pass of its own."""
        found = self.quantiles(QUANTILES + self._suffix(QUANTILES, x.origin, self._selections), x, [share])
        return x.image(derive(lambda by_share: by_share[share], found))

    def quantiles(
        self,
        name: str,
        x: Columns,
        shares: Sequence[float],
        sets_the_scale: bool = False,
        guards: tuple[str, ...] = FEATURE_GUARDS,
        count: str = COUNT_LOG4,
    ) -> Value:
        """Those of the origin of `x`, by share. They join any that were asked for under this name before."""
        statistic: Statistic[Any, Any, Any] = quantiles.Quantiles(name, {}, self.terms, guards)
        sizes = []
        if not self.terms.exact:
            statistic = quantiles.RoundedQuantiles(name, {}, self.terms, guards, counted_by=count)
            sizes = [self.count(count, guards)]
        found = self.pooled(statistic, x.origin, builds_on=sizes, among=x)

        largest = self.terms.bounds.max_abs
        for column, settings in self.columns.items():
            options = self._notes.index[name][column].options
            valid = settings.valid if settings.valid and x.origin is self.observed else (-largest, largest)
            low, high = (min(max(end, -largest), largest) for end in valid)
            earlier = options[column] or quantiles.Wanted((), DecimalGrid(settings.digits), low, high)
            options[column] = earlier._replace(
                shares=tuple(sorted({*earlier.shares, *shares})),
                sets_the_scale=earlier.sets_the_scale or sets_the_scale,
            )
        return found

    def ends(self, x: Columns) -> tuple[Value, Value]:
        """The least and the largest value that `x` can have: those of the last clamp, or else of `valid`."""
        self._notes.scaled_by_range.update(positions(list(self.columns), self.observed.names))
        clamp = next((each for each in x.history() if isinstance(each, Clamp)), None)
        if clamp is None:
            valid = self.each(lambda column: column.valid)
            return x.image(derive(min, valid)), x.image(derive(max, valid))
        assert isinstance(clamp.low, Value) and isinstance(clamp.high, Value)
        self.quantiles(QUANTILES, clamp.x, [], sets_the_scale=True)
        return x.image(clamp.low, clamp), x.image(clamp.high, clamp)

    def commonest(self, x: Columns) -> Value:
        """The position of the commonest level."""
        levels = {name: len(column.level_names) for name, column in self.columns.items()}
        return self.pooled(Commonest("commonest", {}, self.terms, FEATURE_GUARDS), x, options=levels)

    def count(self, name: str = COUNT_LOG4, guards: tuple[str, ...] = FEATURE_GUARDS) -> Value:
        """The power of four of the number of values, from which a rounded fit's steps follow."""
        return self.pooled(CountLog4(name, {}, self.terms, guards), self.observed)

    def require_filled(self, most_missing: float) -> None:
        self.pooled(Missingness(IS_FILLED, {}, self.terms), self.observed, most_missing)

    def pooled(
        self,
        statistic: Statistic[Any, Any, Any],
        x: Columns,
        option: Any = None,
        *,
        options: Mapping[str, Any] | None = None,
        builds_on: Sequence[Value] = (),
        among: Columns | None = None,
    ) -> Value:
        """Any statistic of `x`, with one option for all columns or one for each. A column has each name once.

        It is asked of the columns that `among`, by default `x`, still has. What belongs to no feature, and so does
        not go by the features' guards, is not fitted again in each fold.
        """
        name, among, columns = statistic.name, among or x, tuple(self.columns)
        index = self._notes.index[name]
        if new := [column for column in columns if column not in index]:
            asked = Asked(
                statistic,
                self._step,
                x,
                dict.fromkeys(new, option) if options is None else {column: options[column] for column in new},
                Slot(name, self._last_change(among), tuple(map(self._notes.selected_by.__getitem__, self._selections))),
                needs_of(builds_on),
                self._selections,
                in_every_fold=statistic.unless_failed in ((), FEATURE_GUARDS),
            )
            self._notes.asked.append(asked)
            index.update(dict.fromkeys(new, asked))

        def compute(known: Known) -> dict[str, Any]:
            found = ((column, known.findings.get(column, {}).get(name)) for column in columns)
            return {column: result for column, result in found if result is not None}

        return Value(compute, frozenset(asked.slot for asked in set(map(index.__getitem__, columns))))

    # What each center finds alone

    def local(self, x: Columns, summariser: AnySummariser, estimate: Callable[..., Own], after: Value) -> None:
        """An operation that needs `after` then has the result among each column's findings, under OWN."""
        self._notes.local.append(Local(x, tuple(self.columns), summariser, estimate, after))

    # What the step gives

    def replace(self, column: str, features: Iterable[Feature]) -> None:
        """These take the place of the column's own feature."""
        self._notes.replaced[column] = list(features)

    def replace_all(self, features: Iterable[Feature]) -> None:
        """These take the place of all the columns' own features, and stand where the first fitted one would."""
        self._notes.replaced |= {name: [] for name in self.columns}
        self._notes.joint |= dict.fromkeys(self.columns, tuple(features))

    def add(self, column: str, features: Iterable[Feature]) -> None:
        """These follow the column's own feature."""
        self._notes.added[column] += features

    def tell(self, words: str, *values: Value) -> None:
        """What the step does, for the report. The values fill the braces."""
        self._notes.words.append(derive(words.format, *values) if values else self.each(lambda column: words))

    def _last_change(self, x: Columns) -> str:
        made_by = self._notes.made_by
        return next((made_by[each] for each in x.history() if each in made_by), "")

    def _suffix(self, name: str, x: Columns, selections: tuple[Value, ...] | None = None) -> str:
        """For a statistic that these columns already have, of other values. Given `selections`, those count too."""
        index = self._notes.index[name]
        for earlier in {index[column] for column in self.columns if column in index}:
            if _unselected(earlier.of) is not _unselected(x):
                return f"_after_{self._last_change(x)}"
            if selections is not None and selections != earlier.selections:
                return "_after_selection"
        return ""


def _unselected(x: Columns) -> Columns:
    return _unselected(x.x) if isinstance(x, Only) else x
