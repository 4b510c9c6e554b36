"""What a recipe's [privacy] will cost in accuracy, estimated from one local table. It spends none of the budget.

The table stands in for the pooled rows: its histograms are scaled to the total that is expected, and get the noise
that a real fit would. Each trial is held against the same fit without noise.
"""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from securefedyj.infra.data.passes import TableRows
from securefedyj.infra.data.raw import RawReader
from securefedyj.infra.tables import Table
from securefedyj_core.arrays import Floats
from securefedyj_core.bounds import MAX_PARTIES, MAX_ROWS
from securefedyj_core.errors import InputError, listed
from securefedyj_core.expressions.columns import Run
from securefedyj_core.mpc.randomness import Committee
from securefedyj_core.names import match
from securefedyj_core.privacy.fit import PrivateFit, with_default_clip
from securefedyj_core.protocol.agreement import select_for
from securefedyj_core.recipe.document import PrivacyKeys
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.pass_plan import PlacedRows
from securefedyj_core.recipe.plan import Plan
from securefedyj_core.recipe.request import Request
from securefedyj_core.statistics.statistic import Terms
from securefedyj_core.steps.ask import FEATURE_GUARDS
from securefedyj_core.steps.scale import Scale

TRIALS = 9
MOST_SAMPLED_ROWS = 20_000
MOST_TRIED_COLUMNS = 40  # of a wider table, so many stand for all
USEFUL_ERROR = 0.25  # in standard deviations of the output
NOISELESS_SIGNAL = 1e6  # rows per deviation of the noise, in the fit that trials are held against


@dataclass(frozen=True)
class NoiseForecast:
    privacy: PrivacyKeys
    rows: int
    centers: int
    deviation: float  # of the noise in one count, in rows, for a column that needs no search
    counted_rows: float  # those of `rows` that enter the fit
    errors: dict[str, float]  # by column of numbers: the median RMS error of its output, in standard deviations

    @property
    def typical_error(self) -> float:
        """Without numbers, the error of a share."""
        return statistics.median(self.errors.values() or [self.deviation / self.counted_rows])

    @property
    def is_of_use(self) -> bool:
        return self.typical_error <= USEFUL_ERROR

    def in_words(self) -> list[str]:
        setting = f"At ε = {self.privacy.epsilon:g}, with {self.rows:,} rows in all at {self.centers} centers"
        lines = [f"{setting}, each count is off by about {self.deviation:,.1f} rows."]
        if self.errors:
            lines.append(f"The estimated RMS error of the output is {self.typical_error:.2g} standard deviations:")
            lines += [f'  "{name}": {error:.2g}' for name, error in self.errors.items()]
        advice = "Use more rows, fewer columns or folds, a narrower `valid`, or a larger ε."
        if not self.is_of_use:
            lines.append(f"ε is too small to be of use: the error is above {USEFUL_ERROR}. {advice}")
        elif poor := [name for name, error in self.errors.items() if error > USEFUL_ERROR]:
            lines.append(f"For the {listed('column', poor)}, the error is above {USEFUL_ERROR}. {advice}")
        return lines


def foresee(table: Table, request: Request, rows: int | None = None, centers: int = 4) -> NoiseForecast:
    """`rows` is the total of all centers. Without it, each is taken to have as many as this table."""
    if request.recipe is None or request.privacy is None:
        raise InputError("An exact fit has no error to estimate. Add a [privacy] table to the recipe.")
    if not 2 <= centers <= MAX_PARTIES:
        raise InputError(f"A fit takes 2 to {MAX_PARTIES} centers, not {centers}.")
    if rows is not None and not 1 <= rows <= MAX_PARTIES * MAX_ROWS:
        raise InputError(f"The total of rows must be from 1 to {MAX_PARTIES * MAX_ROWS:,}.")
    parties = max(centers, 3)  # two centers have a helper
    selection = select_for(request, {"this table": TableRows(table, table.kinds).offer})
    terms = Terms(threshold=Committee.default_threshold(parties))
    plan = Plan(with_default_clip(request.recipe), tuple(selection.chosen), terms)
    whole_fit = PrivateFit(plan, parties)

    numbers = [name for name in plan.guarded_by(FEATURE_GUARDS) if plan.column_settings[name].is_number]
    tried = numbers[:: math.ceil(len(numbers) / MOST_TRIED_COLUMNS) or 1]
    sample, own_rows, counted = _sample(table, whole_fit, plan, [plan.names.index(name) for name in tried])
    rows = rows or own_rows * centers
    counted_rows = rows * counted / own_rows
    errors = {}
    for index, name in enumerate(tried):
        column = PlacedRows(sample.values[index : index + 1], sample.places)
        error = _error(replace(plan, names=(name,)), parties, column, counted_rows / whole_fit.deviation)
        if error is not None:
            errors[name] = error
    return NoiseForecast(request.privacy, rows, centers, whole_fit.deviation, counted_rows, errors)


def _sample(table: Table, fit: PrivateFit, plan: Plan, columns: list[int]) -> tuple[PlacedRows, int, int]:
    """Random rows of those that would count; the number of all rows; and the number of those that would."""
    reading, random = fit.reading(), np.random.default_rng()
    own_names = match([*plan.names, *plan.recipe.patient_columns], table.kinds)
    kept = np.empty((2 + len(columns), 0))  # a random key, the row's place, and its values
    rows = counted = 0
    for raw in RawReader(table, reading.inputs, own_names):
        values, places, *_ = reading.place(raw)
        places = np.zeros(values.shape[1], np.int64) if places is None else places
        chunk = np.vstack([random.random(len(places)), places, values[columns]])[:, places >= 0]
        rows, counted = rows + raw.count, counted + chunk.shape[1]
        kept = np.hstack([kept, chunk])
        kept = kept[:, np.argsort(kept[0])[:MOST_SAMPLED_ROWS]]
    if not counted:
        raise InputError("No row of this table would enter the fit, so it cannot stand for the others.")
    return PlacedRows(kept[2:], kept[1].astype(np.int64)), rows, counted


def _error(plan: Plan, parties: int, column: PlacedRows, signal: float) -> float | None:
    """Of one column, given the rows per deviation of its noise. None if this table shows no spread in it."""
    values = column.values[~np.isnan(column.values)]
    if len(np.unique(values)) < 2:
        return None
    times_per_signal = PrivateFit(plan, parties).deviation / column.values.shape[1]
    noiseless = _trial_fit(plan, parties, column, max(signal, NOISELESS_SIGNAL) * times_per_signal, np.zeros)
    wanted = _outputs(noiseless, values)
    if wanted is None or not wanted.std() > 0:
        return None

    errors = []
    for _ in range(TRIALS):
        fitted = _trial_fit(plan, parties, column, signal * times_per_signal, np.random.default_rng().standard_normal)
        outputs = _outputs(fitted, values)
        errors.append(math.inf if outputs is None else _distance(outputs, wanted, fitted))
    return statistics.median(errors)


def _trial_fit(
    plan: Plan, parties: int, rows: PlacedRows, times: float, normals: Callable[[int], Floats]
) -> FittedRecipe:
    """A fit in the clear, which is not private. Each row counts so many `times`, and `normals` stands for the noise."""
    fit = PrivateFit(plan, parties)
    while fit.searching:
        reading = fit.reading(by_patient=False)
        counts = fit.own_counts(reading.by_statistic(reading.summarise(rows)))
        noisy = counts * times + fit.noise.pooled_scale * normals(len(counts))
        fit.hear([int(count) for count in np.rint(noisy)])
    return FittedRecipe.of(plan, fit.findings)


def _outputs(fitted: FittedRecipe, values: Floats) -> Floats | None:
    """None if the column is dropped."""
    ((name, column),) = fitted.columns.items()
    if not column.is_fitted:
        return None
    run = Run(fitted.known)
    run.keep(fitted.definition.observed, (name,), values[None])
    return np.asarray(run.of(fitted.definition.ends[name], (name,))[0])


def _distance(outputs: Floats, wanted: Floats, fitted: FittedRecipe) -> float:
    """Without scaling, another λ gives the output another unit, which is no error: only shapes are compared."""
    (column,) = fitted.columns.values()
    with np.errstate(all="ignore"):
        if column.settings.step(Scale).scale == "none" and column.lambda_ is not None:
            outputs = (outputs - outputs.mean()) / outputs.std() * wanted.std() + wanted.mean()
        distance = float(np.sqrt(np.mean((outputs - wanted) ** 2)) / wanted.std())
    return math.inf if math.isnan(distance) else distance
