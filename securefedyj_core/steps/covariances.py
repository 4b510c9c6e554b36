"""How `components` and `impute = "regression"` ask for a covariance matrix."""

import math
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping

from gmpy2 import mpq

from securefedyj_core.arrays import nearest_float
from securefedyj_core.expressions.columns import Columns, Value, derive, needs_of
from securefedyj_core.expressions.matrices import ColumnCovariance, Regressed
from securefedyj_core.expressions.operations import Arithmetic, Clamp, Fill, Power, SideBySide
from securefedyj_core.statistics.covariance import MOST_COLUMNS, Covariance, Member, size_problem
from securefedyj_core.statistics.sizes import CountLog4
from securefedyj_core.steps.ask import FEATURE_GUARDS, Ask, Asked
from securefedyj_core.steps.gaps import MostMissing
from securefedyj_core.steps.keep import Keep
from securefedyj_core.steps.settings import ColumnSettings
from securefedyj_core.steps.top import Top
from securefedyj_core.summaries.power.parameters import ColumnParameters, exact_psi


def covariances(x: Columns, ask: Ask, key: str, least_columns: int = 1, takes_gaps: bool = False) -> Value:
    """A `ColumnCovariance` for each column. `key` is as the recipe has it, for a refusal."""
    scales = _scales(x, ask)
    origin, unit = derive(lambda scale: scale[0], scales), derive(lambda scale: scale[1], scales)
    standardised = Arithmetic(Arithmetic(x, "-", origin), "/", unit)

    name = "pairwise_covariance" if takes_gaps else "covariance"
    statistic = Covariance(name, {}, ask.terms, FEATURE_GUARDS, takes_gaps=takes_gaps)
    count = ask.pooled(CountLog4(statistic.counted_by, {}, ask.terms, FEATURE_GUARDS), standardised, among=x)
    block, described_as = min(ask.columns), _described(ask.columns, key)
    members = {column: Member(block, column, described_as, least_columns) for column in ask.columns}
    rows = ask.pooled(statistic, standardised, options=members, builds_on=[count], among=x)
    return derive(ColumnCovariance, origin, unit, count, rows)


def size_problems(columns: Mapping[str, ColumnSettings], key: str, least_columns: int = 1) -> Iterator[str]:
    """Before any share. Where only the values decide how many columns are left, `Covariance` refuses later."""
    most = _most_left(columns.values())
    if any(column.step(Keep).is_on or column.step(MostMissing).is_on for column in columns.values()):
        most = min(most, MOST_COLUMNS)
    if problem := size_problem(key, most, least_columns):
        yield problem


def most_pairs(asked: Iterable[Asked], column_settings: Mapping[str, ColumnSettings]) -> int:
    """How many covariances one fit can publish."""
    blocks = [each.options for each in asked if isinstance(each.statistic, Covariance)]
    sizes = [_most_left(column_settings[name] for name in block) for block in blocks]
    return sum(math.comb(min(size, MOST_COLUMNS), 2) for size in sizes)


def _most_left(columns: Iterable[ColumnSettings]) -> int:
    by_top = Counter(column.step(Top).top for column in columns)
    return sum(min(count, top or count) for top, count in by_top.items())


def scaled_mean(moments: ColumnParameters, scaling: ColumnParameters) -> float:
    """The mean of a column with these moments, once it is scaled."""
    assert moments.pivot is not None
    if scaling == moments:
        return 0.0
    mean = exact_psi(moments.lambda_, moments.pivot, moments.method) + mpq(moments.shift) * mpq(moments.std)
    if scaling.pivot is None:
        return nearest_float(mean)
    return nearest_float((mean - exact_psi(scaling.lambda_, scaling.pivot, scaling.method)) / mpq(scaling.std))


def _scales(x: Columns, ask: Ask) -> Value:
    """Each column's mean and std before it was clipped or filled, which `scale` has mostly found already."""
    if isinstance(x, SideBySide):
        parts = [_scales(part, ask.among(own)) for part, own in x.parts]
        return Value(lambda known: dict(ChainMap(*(dict(known.value(part)) for part in parts))), needs_of(parts))
    if isinstance(x, Clamp | Fill | Regressed):
        return _scales(x.x, ask)
    scaled = x if isinstance(x, Power) else ask.with_fixed_power(x)
    return derive(_mean_and_std, ask.moments(scaled), scaled.parameters)


def _mean_and_std(moments: ColumnParameters, scaling: ColumnParameters) -> tuple[float, float]:
    """A constant column gets the std 1."""
    return scaled_mean(moments, scaling), (moments.std or 0.0) / (scaling.std or 1.0) or 1.0


def _described(columns: Mapping[str, ColumnSettings], key: str) -> str:
    group = next(iter(columns.values())).group
    return key if group is None else f'{key} of the group "{group}"'
