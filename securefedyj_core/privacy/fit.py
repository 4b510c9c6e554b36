"""The course of a private fit, which every party follows by itself. Everything in this file is public.

An iteration opens one noisy histogram for each unfinished column, in two rounds. A column of numbers takes a
few looks, and then its full histogram with all the weight that is left. Any other column takes only the last.
"""

import math
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from securefedyj_core.arrays import Bools, Ints
from securefedyj_core.errors import InputError, ProtocolError
from securefedyj_core.exchange import Rounds
from securefedyj_core.levels import canonical
from securefedyj_core.mpc.holder import ShareHolder
from securefedyj_core.mpc.residues import primes_for
from securefedyj_core.mpc.reveal import reveal_integers
from securefedyj_core.privacy.distribution import NoisyCounts
from securefedyj_core.privacy.findings import findings_of
from securefedyj_core.privacy.grids import Histogram, Knots, LevelCells
from securefedyj_core.privacy.locating import Locator
from securefedyj_core.privacy.noise import FULL_WEIGHT, Noise
from securefedyj_core.recipe.document import PrivacyKeys, RecipeDocument, with_key
from securefedyj_core.recipe.observing import Inputs, Labels, RawRows
from securefedyj_core.recipe.pass_plan import Needs, PassPlan, PlacedRows
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.recipe.private_forms import without_private_form
from securefedyj_core.recipe.splitting import TEST
from securefedyj_core.statistics.statistic import ColumnFold, Findings, Need, Summaries
from securefedyj_core.steps.ask import QUANTILES
from securefedyj_core.steps.scale import Scale
from securefedyj_core.steps.settings import ColumnSettings

HISTOGRAMS = "histograms"
LOOK_WEIGHT = FULL_WEIGHT // 3  # a ninth of the column's budget
MOST_LOOKS_WITH_BOUNDS, MOST_LOOKS = 3, 5
SUM_BITS = 80  # 100 parties, each with counts under 2^54, and noise of up to 128 times a scale under 2^66
# The noise hides a few values far from the rest, so λ and the scale are fitted without them, and can send them
# anywhere. Of normal values, this bound moves under one in a million.
DEFAULT_CLIP = 5.0


class Wish(NamedTuple):
    """What a column wants opened next. Each row is in at most one of the series, so they share one weight."""

    histogram: Histogram
    series: Sequence[ColumnFold]


ColumnCourse = Generator[Wish, list[NoisyCounts], Findings]


def with_default_clip(recipe: RecipeDocument) -> RecipeDocument:
    """A private recipe, with a `clip` wherever it scales by a noisy spread and does not mention one.

    The bound is written into the recipe of a new fit, so parameters that were stored without one stay unbounded.
    """
    if recipe.privacy is None or recipe.numbers.clip is not None:
        return recipe

    def clip_for(settings: ColumnSettings, own: Any) -> Any:
        usual = DEFAULT_CLIP if settings.step(Scale).scale in ("standard", "robust") else False
        return usual if own is None else own

    return with_key(recipe, "clip", clip_for)


class PrivateFit:
    def __init__(self, plan: Plan, parties: int) -> None:
        assert plan.recipe.privacy
        if refusals := without_private_form(plan.column_settings):
            raise InputError(" ".join(refusals))
        self._plan, self._privacy = plan, plan.recipe.privacy
        counted = {plan.index_of[name]: plan.column_settings[name] for name in plan.counted}
        self.noise = Noise.calibrated(self._privacy, len(counted), parties, plan.terms.threshold)
        self.findings: Findings = {}
        self.released: list[list[int]] = []  # every noisy sum opened so far, by iteration
        self._courses = {column: self._course(column, settings) for column, settings in counted.items()}
        self._wishes = {column: next(course) for column, course in self._courses.items()}

    @property
    def searching(self) -> bool:
        return bool(self._wishes)

    @property
    def iterations(self) -> int:
        return len(self.released)

    @property
    def progress(self) -> float:
        return self.iterations / (self.iterations + 2) if self.searching else 1.0

    @property
    def deviation(self) -> float:
        """Of the noise in an opened count, in rows, for a histogram that has its column's whole budget."""
        return self.noise.pooled_scale / FULL_WEIGHT

    @property
    def needs(self) -> list[Need]:
        """Those of the next iteration, in the order in which their counts are opened."""
        return [Need(wish.histogram, series) for wish in self._wishes.values() for series in wish.series]

    def reading(self, by_patient: bool = True) -> PassPlan:
        """For the pass that the next iteration needs."""
        needs = {HISTOGRAMS: [(self._plan.definition.observed, need) for need in self.needs]}
        if self._privacy.columns and by_patient:
            return PatientPassPlan(self._plan, needs, self._privacy)
        return PassPlan(self._plan, needs)

    def own_counts(self, summaries: Mapping[str, Summaries]) -> Ints:
        return np.concatenate([summaries[HISTOGRAMS][need].cells for need in self.needs])

    def iterate(self, holder: ShareHolder, summaries: Mapping[str, Summaries] | None) -> Rounds[None]:
        """A helper's counts are all 0, and it adds noise like a center. The coordinator has no summaries."""
        if not self.searching:
            raise ProtocolError("another iteration is refused: a fit searches to its end, and no further.")
        cells = sum(wish.histogram.cells * len(wish.series) for wish in self._wishes.values())
        primes, share = primes_for(SUM_BITS), None
        if summaries is not None:
            share = yield from holder.pool(self.noise.added_to(self.own_counts(summaries)), primes)
        self.hear((yield from reveal_integers(holder, share, cells, primes)))

    def hear(self, sums: Sequence[int]) -> None:
        """Take in one iteration's noisy sums. The result follows from these alone."""
        self.released.append([int(each) for each in sums])
        remaining = iter(self.released[-1])
        for column, (histogram, series) in list(self._wishes.items()):
            opened = []
            for _ in series:
                *counts, missing = [next(remaining) / histogram.weight for _ in range(histogram.cells)]
                opened.append(NoisyCounts(counts, missing, self.noise.pooled_scale / histogram.weight))
            try:
                self._wishes[column] = self._courses[column].send(opened)
            except StopIteration as stop:
                self.findings |= stop.value
                del self._wishes[column]

    def _course(self, column: int, settings: ColumnSettings) -> ColumnCourse:
        histogram = Histogram(LevelCells(len(settings.level_names) if settings.has_levels else 1), FULL_WEIGHT)
        if settings.is_number:
            histogram = yield from self._locate(column, settings)
        folds = self._plan.recipe.folds
        alone = [ColumnFold(column, fold, is_fold_alone=True) for fold in range(folds)]
        parts = yield Wish(histogram, alone or [ColumnFold(column)])

        findings: dict[ColumnFold, dict[str, Any]] = {}
        for left_out in self._plan.folds:
            noisy = NoisyCounts.total([part for fold, part in enumerate(parts) if fold != left_out])
            found = findings_of(self._plan, self._plan.names[column], histogram.grid, noisy, left_out is not None)
            findings[ColumnFold(column, left_out)] = found
        return findings

    def _locate(self, column: int, settings: ColumnSettings) -> Generator[Wish, list[NoisyCounts], Histogram]:
        """Returns the full histogram."""
        locator = Locator.of(settings, self._plan.terms.bounds.max_abs)
        most_looks = MOST_LOOKS_WITH_BOUNDS if locator.is_bounded else MOST_LOOKS
        knots: Knots = locator.first_look()
        for looks in range(1, most_looks + 1):
            (noisy,) = yield Wish(Histogram(knots, LOOK_WEIGHT), [ColumnFold(column)])
            closer = locator.next_look(knots, noisy, is_first=looks == 1)
            if closer is None or looks == most_looks:
                break
            knots = closer

        weight = math.isqrt(FULL_WEIGHT**2 - looks * LOOK_WEIGHT**2)
        deviation = self.noise.pooled_scale / weight * math.sqrt(self._plan.recipe.folds or 1)
        wants_quantiles = (
            QUANTILES in self._plan.definition.asked_of(self._plan.names[column]) or self._plan.recipe.describe is True
        )
        return Histogram(locator.full_knots(knots, noisy, deviation, wants_quantiles), weight)


class PatientPassPlan(PassPlan):
    """For one pass. It remembers every patient, so the rows must all come through this very object, in order."""

    is_sequential = True

    def __init__(self, plan: Plan, needs: Needs, privacy: PrivacyKeys) -> None:
        super().__init__(plan, needs)
        self._by, self._most_rows = privacy.columns, privacy.most_rows or 1
        self._rows_seen: Counter[tuple[str | None, ...]] = Counter()
        self.inputs = self.inputs.joined(Inputs(texts=self._by))

    def place(self, raw: RawRows) -> PlacedRows:
        values, places, *_ = super().place(raw)
        is_training = np.ones(raw.count, bool) if places is None else places != TEST
        is_kept = self._within_limit(raw, is_training)
        return PlacedRows(values[:, is_kept], None if places is None else places[is_kept])

    def _within_limit(self, raw: RawRows, is_training: Bools) -> Bools:
        """A row that names no patient could be anyone's, and never counts."""
        is_kept = np.zeros(raw.count, bool)
        patients = zip(*(_ids(raw.labels_of(name)) for name in self._by), strict=True)
        for row, patient in enumerate(patients):
            if is_training[row] and None not in patient:
                self._rows_seen[patient] += 1
                is_kept[row] = self._rows_seen[patient] <= self._most_rows
        return is_kept


def _ids(labels: Labels) -> list[str | None]:
    distinct = [*map(canonical, labels.distinct), None]  # a missing cell has the index -1
    return [distinct[index] for index in labels.indices.tolist()]
