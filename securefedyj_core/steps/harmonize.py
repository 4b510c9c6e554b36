"""Takes each site's own location and scale out of the columns, and keeps the effects of the protected ones.

It discloses a regression that is pooled within the sites. A site's own location and scale never leave it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, StrictBool

from securefedyj_core.arrays import Floats
from securefedyj_core.errors import InputError, listed
from securefedyj_core.expressions import formulas
from securefedyj_core.expressions.columns import Columns, Known, Names, OfEachColumn, Run, Speller, Value, derive
from securefedyj_core.expressions.formulas import Formula
from securefedyj_core.expressions.operations import Power, SideBySide, cannot_be_undone
from securefedyj_core.levels import Spelling, is_numeral
from securefedyj_core.names import match
from securefedyj_core.records import Record
from securefedyj_core.statistics.counts import Missingness
from securefedyj_core.statistics.covariates import COVARIANCE, VARIETY, CovariateCovariance, CovariateVariety
from securefedyj_core.statistics.design import Design, Term, WithinBatches
from securefedyj_core.statistics.effects import EFFECTS, HAS_FEW_GAPS, REACH, Effects, Method, Model, Regression
from securefedyj_core.steps.ask import FEATURE_GUARDS, OWN, Ask, Own, lacks_its_own_part
from securefedyj_core.steps.impute import Impute
from securefedyj_core.steps.scale import Scale
from securefedyj_core.steps.settings import FEATURE_KINDS, ColumnSettings
from securefedyj_core.steps.step import Step
from securefedyj_core.steps.top import Top
from securefedyj_core.summaries import site_effects
from securefedyj_core.summaries.batches import ByBatch, stacked
from securefedyj_core.summaries.power.parameters import ColumnParameters

MOST_TERMS = 40  # a column with gaps takes a ratio for each pair of them
FEW_GAPS = 0.02  # with no more, a column's rows have all but the same covariates as all rows
FARTHEST_UNIT = 2.0**30

Name = Annotated[str, Field(min_length=1)]


class HarmonizeKeys(Record):
    method: Method = "combat"
    protect: Name | Annotated[tuple[Name, ...], Field(max_length=MOST_TERMS)] = ()
    by: Name | None = None

    @property
    def protected(self) -> tuple[str, ...]:
        return (self.protect,) if isinstance(self.protect, str) else tuple(dict.fromkeys(self.protect))


class Harmonize(Step):
    IS_JOINT = True

    harmonize: StrictBool | HarmonizeKeys = Field(
        default=False,
        description='true, false, or a table with any of `method` ("combat" or "shift"), `protect` (a list of columns) '
        "and `by` (the column that names a center's batches)",
    )

    @property
    def keys(self) -> HarmonizeKeys:
        return self.harmonize if isinstance(self.harmonize, HarmonizeKeys) else HarmonizeKeys()

    def define(self, x: Columns, ask: Ask) -> Columns:
        design, method = self._design(ask), self.keys.method
        ask.pass_over([*design.columns, *filter(None, [design.by])])
        if not ask.columns:
            ask.refuse("`harmonize` has no column left but those that it protects. Give it others.")
            return x
        for problem in self._problems_of(ask.columns):
            ask.refuse(problem)

        z, moments = _standardised(x, ask)
        earlier = [] if ask.terms.exact else [ask.count()]
        if design.terms:
            first = ask.among(design.columns[:1])
            variety = first.pooled(CovariateVariety(design.named(VARIETY), {}, ask.terms), ask.observed, design)
            covariance = CovariateCovariance(design.named(COVARIANCE), {}, ask.terms)
            gaps = Missingness(HAS_FEW_GAPS, {}, ask.terms, FEATURE_GUARDS)
            earlier.append(first.pooled(covariance, ask.observed, design, builds_on=[variety]))
            earlier.append(ask.pooled(gaps, ask.observed, 0.0 if ask.terms.exact else FEW_GAPS))
        regression = Regression(design.named(EFFECTS), {}, ask.terms, FEATURE_GUARDS)
        effects = ask.pooled(regression, z, Model(design, method), builds_on=earlier)
        ask.local(z, WithinBatches(design), partial(_own_effects, Model(design, method), effects), after=effects)
        ask.tell("{}", Value(lambda known: dict.fromkeys(ask.columns, self._in_words(design, known, ask))))
        uses = {key: _use_of_units(column) for key, column in {id(it): it for it in ask.columns.values()}.items()}
        return Harmonized(z, design, effects, derive(_units, moments, ask.each(lambda column: uses[id(column)])))

    def problems(self, column: ColumnSettings) -> Iterator[str]:
        if self.keys.by and match([self.keys.by], self.keys.protected):
            yield "`harmonize` cannot both protect a column and take it out as `by`. Keep one."

    def _design(self, ask: Ask) -> Design:
        in_the_fit, terms = ask.among(ask.observed.names).columns, []
        found = match([*self.keys.protected, *filter(None, [self.keys.by])], in_the_fit)
        for asked in self.keys.protected:
            column = in_the_fit.get(found.get(asked, ""))
            if column is None or column.kind not in FEATURE_KINDS:
                ask.refuse(
                    f'`protect` names the column "{asked}", which is missing from the fit. Check the spelling. It must '
                    'be a number, or have kind = "flag" or "category" in the recipe.'
                )
                continue
            levels = range(len(column.levels)) if column.kind == "category" else [None]
            terms += [Term(found[asked], level, column.step(Impute).is_on) for level in levels]
        if len(terms) > MOST_TERMS:
            ask.refuse(f"`protect` takes at most {MOST_TERMS} numbers, flags and levels in all. Name fewer.")
        by = found.get(self.keys.by or "")
        if self.keys.by and (by is None or in_the_fit[by].is_number):
            ask.refuse(
                f'`by` of `harmonize` names the column "{self.keys.by}", which the job leaves out or takes as a '
                'number. Keep it in, with kind = "passthrough".'
            )
        return Design(ask.observed, tuple(terms), by)

    def _problems_of(self, columns: Mapping[str, ColumnSettings]) -> Iterator[str]:
        """Those that a protected column, which may have the key too, is free of."""
        if self.keys.method == "combat" and len(columns) < site_effects.LEAST_COLUMNS:
            yield _too_few(list(columns))
        for name, column in {id(column): (name, column) for name, column in columns.items()}.values():
            if column.step(Scale).scale == "range":
                yield f'column "{name}": `harmonize` moves the ends that scale = "range" goes by. Choose another scale.'
            if not isinstance(column.step(Impute).impute, str):
                yield f'column "{name}": after `harmonize`, `impute` cannot be a raw number. Use "median" or "mean".'

    def _in_words(self, design: Design, known: Known, ask: Ask) -> str:
        words = "harmonised by " + {"combat": "ComBat", "shift": "a shift"}[self.keys.method]
        words += f" for each {design.by}" * bool(design.by)
        if not design.terms:
            return words
        covariates, variety = (
            ask.among(design.columns).columns,
            known.findings[design.columns[0]][design.named(VARIETY)],
        )
        rare = [term for term, is_common in zip(design.terms, variety.is_common, strict=True) if not is_common]
        levels = [f"{term.column} = {covariates[term.column].level_names[term.level or 0]}" for term in rare]
        return f"{words}, protecting {', '.join(design.columns)}" + f" (but the rare {', '.join(levels)})" * bool(rare)


@dataclass(frozen=True, eq=False)
class Harmonized(OfEachColumn):
    """`x` is standardised, and `units` takes the result back. Only a center that has its own part can evaluate it."""

    design: Design
    effects: Value
    units: Value  # a mean and a std

    def sources(self, known: Known, names: Names) -> set[str]:
        return self.x.sources(known, names).union(self.design.columns, filter(None, [self.design.by]))

    def adjusted(self, run: Run, names: Names) -> Floats:
        """Still on the scale of `x`."""
        z = run.of(self.x, names)
        intercepts, slopes = run.known.once((self, names), lambda: _coefficients(run.known, self.effects, names))
        deviations = np.nan_to_num(self.design.values(run, z.shape[1]) - _origin(run.known, self.design)[:, None])
        result = np.empty(z.shape)
        for label, rows in self.design.batches(run, z.shape[1]).items():
            locations, scales = self._own(run.known, names, label)
            expected = intercepts[:, None] + slopes @ deviations[:, rows]
            result[:, rows] = expected + (z[:, rows] - expected - locations) / scales
        return result

    def evaluate(self, run: Run, names: Names) -> Floats:
        means, stds = self._units(run.known, names)
        return self.adjusted(run, names) * stds + means

    def undo(self, run: Run, names: Names, values: Floats) -> Floats:
        if self.design.terms or self.design.by:
            raise cannot_be_undone(names)
        (means, stds), (locations, scales) = self._units(run.known, names), self._own(run.known, names, "")
        expected = _coefficients(run.known, self.effects, names)[0][:, None]
        return expected + locations + ((values - means) / np.where(stds > 0, stds, 1) - expected) * scales

    def formula(self, speller: Speller, name: str) -> Formula:
        """A row of a batch that the center has not adapted to, or with no covariate that it needs, gets no feature."""
        expected, own = self._expected(speller, name), _own_of(speller.known, name)
        if self.design.by is None:
            location, scale = own[""]
        else:
            location = formulas.total([self._in_batch(speller, label, own[label][0]) for label in own])
            scale = formulas.named(formulas.total([self._in_batch(speller, label, own[label][1]) for label in own]))
            scale = formulas.where(scale > 0.0, scale, formulas.MISSING)
        mean, std = speller.known.value(self.units)[name]
        return (expected + (speller.of(self.x, name) - expected - location) / scale) * std + mean

    def _expected(self, speller: Speller, name: str) -> Formula:
        effects, origins = speller.of(self.effects, name), _origin(speller.known, self.design).tolist()
        parts: list[Formula] = [formulas.Constant(_intercept(effects))]
        for term, origin, slope in zip(self.design.terms, origins, effects.slopes, strict=True):
            x = speller.of(self.design.observed, term.column)
            value = x if term.level is None else formulas.where(formulas.apply("=", x, term.level), 1.0, 0.0)
            of_a_gap = 0.0 if term.may_lack else formulas.MISSING
            parts.append(formulas.where(formulas.is_missing(x), of_a_gap, (value - origin) * slope))
        return formulas.named(formulas.total(parts))

    def _in_batch(self, speller: Speller, label: str, value: float) -> Formula:
        """That value in the rows of the batch, and 0 in the others."""
        by, spelling = str(self.design.by), Spelling(label, "padded" if is_numeral(label) else "text")
        holds = formulas.Holds(by, spelling) if label else formulas.IsBlank(by)
        return formulas.where(speller.known.once((by, label), lambda: formulas.named(holds)), value, 0.0)

    def _units(self, known: Known, names: Names) -> Floats:
        units = known.value(self.units)
        return known.once((self.units, names), lambda: np.array([units[name] for name in names]).T[:, :, None])

    def _own(self, known: Known, names: Names, label: str) -> Floats:
        def gather() -> Floats:
            own = [_own_of(known, name) for name in names]
            if not all(label in each for each in own):
                raise InputError(
                    f'column "{self.design.by}" names a batch that these parameters were not adapted to. Correct it, '
                    "fit again, or use `parameters.adapt(frame)` or `securefedyj apply --adapt FILE` on its rows.",
                    f'It is "{label}".',
                )
            return np.array([each[label] for each in own]).T[:, :, None]

        return known.once((self, names, label), gather)


def _standardised(x: Columns, ask: Ask) -> tuple[Columns, Value]:
    """With the means and stds. On its own, a transform can round a tight column to one value."""
    parts, moments = [], []
    for part, names in x.parts if isinstance(x, SideBySide) else [(x, tuple(ask.columns))]:
        if own := tuple(name for name in names if name in ask.columns):
            power = part if isinstance(part, Power) else ask.among(own).with_fixed_power(part)
            moments.append(ask.among(own).moments(power))
            parts.append((Power(power.x, power.transformation, moments[-1]), own))
    z = SideBySide(tuple(parts), tuple(ask.columns))
    return z, Value(lambda known: {name: it for each in moments for name, it in known.value(each).items()}, z.needs)


def _use_of_units(column: ColumnSettings) -> Literal["output", "ranking", None]:
    if column.step(Scale).scale == "none":
        return "output"
    return "ranking" if column.step(Top).is_on else None


def _units(moments: ColumnParameters, use: str | None) -> tuple[float, float]:
    """Those of the transformed values. A later scaling undoes any, and finds standard ones in fewer rounds."""
    mean, std = moments.mean or 0.0, moments.std or 0.0
    keeps_its_digits = 1 / FARTHEST_UNIT < std < FARTHEST_UNIT and abs(mean) < FARTHEST_UNIT * std
    return (mean, std) if use == "output" or (use and keeps_its_digits) or not std else (0.0, 1.0)


def _origin(known: Known, design: Design) -> Floats:
    return known.findings[design.columns[0]][design.named(COVARIANCE)].origin if design.terms else np.zeros(0)


def _intercept(effects: Effects) -> float:
    """Where no batch had enough values, the search ended at its lowest."""
    return effects.intercept if effects.intercept > -(2.0**REACH) else 0.0


def _coefficients(known: Known, effects: Value, names: Names) -> tuple[Floats, Floats]:
    found = [known.value(effects)[name] for name in names]
    return np.array([_intercept(each) for each in found]), np.array([each.slopes for each in found])


def _own_of(known: Known, name: str) -> Mapping[str, Any]:
    if not (own := known.findings[name].get(OWN)):
        raise lacks_its_own_part()
    return dict(own)


def _own_effects(model: Model, effects: Value, known: Known, names: Names, summaries: Sequence[ByBatch]) -> Own:
    """At a center: the location and the scale of each of its batches."""
    if model.method == "combat" and len(names) < site_effects.LEAST_COLUMNS:
        raise InputError(_too_few(names))
    intercepts, slopes = _coefficients(known, effects, names)
    pooled = np.array([known.value(effects)[name].variance for name in names])  # 0 under "shift", which only shifts
    own: Own = {name: {} for name in names}
    for label, batch in stacked(summaries, len(model.design.terms) + 1).items():
        means, scatters = batch.residuals(slopes, _origin(known, model.design))
        locations, scales = site_effects.combat(batch.count, means - intercepts, scatters, pooled)
        for name, location, scale in zip(names, locations.tolist(), scales.tolist(), strict=True):
            own[name][label] = location, scale
    return own


def _too_few(names: Sequence[str]) -> str:
    return (
        f"`harmonize` has too few columns for ComBat's priors: it needs {site_effects.LEAST_COLUMNS}, and has the "
        f'{listed("column", names)}. Give more columns the same key, or use method = "shift".'
    )
