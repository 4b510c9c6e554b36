"""The rules by which a numeric column looks unlike a fit.

Hospitals differ, so a mean that is one standard deviation off is no fault. And a center's faulty values are part of
the fit, where they widen the std until they no longer look far out. What gives them away is that they lie many of
their *own* standard deviations from the pooled middle. All rules work on quantiles, so a few outliers do not count.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import compress
from statistics import NormalDist

import numpy as np

from securefedyj.infra.report import markers, units
from securefedyj.infra.report.mismatches import Mismatch
from securefedyj.infra.report.reference_scale import ReferenceScales
from securefedyj.infra.report.sample import TAIL, TAILS_APART, Ordered
from securefedyj_core.arrays import Bools, Floats
from securefedyj_core.protocol.stops import Cause
from securefedyj_core.recipe.fitted import FittedColumn
from securefedyj_core.statistics.statistic import POWER
from securefedyj_core.steps.scale import Scale
from securefedyj_core.summaries.power.transform import NamedTransform, Transform

LEAST_VALUES = 20  # fewer can show only a gross fault
FEWEST_VALUES = 10  # fewer can look like anything

# Where the fit has two groups of values, one with the share p lies at |z| = sqrt((1 - p) / p). So this picks the
# smaller group, or both if they are about equal, and spares the centers that only suffer from another's fault.
SMALLER_GROUP = 0.9
# In own standard deviations. The top tenth of a normal distribution lies 4.2 of its own from the mean.
APART = 6
APART_BY_A_USUAL_FACTOR = 2  # enough where the name and the factor agree, as in pounds for a weight
FAR_APART = 12
FAR = 4  # in pooled standard deviations
FAR_TAIL = 8
NARROW = 0.02
LEAST_FACTOR = 1.5

# A skewed value, such as CRP, overlaps with itself in a unit that is ten times larger. So the factor must tell.
OFF_CENTER = 0.6  # the center's mean, in pooled standard deviations
STANDARD_ERRORS = 4.5  # by which that mean must also lie off
ORDER_OF_MAGNITUDE = 6.5  # the estimate of a factor of 10 is seldom lower, and hospitals seldom differ that much
SMALL_COUNT = 20  # whole numbers around less differ manyfold between hospitals, by adding a few
# How far the factor must move the values, in standard deviations of the center's logarithms.
MANYFOLD_APART = 1.5
MANYFOLD_APART_BY_AN_ODD_FACTOR = 2.5  # one that is no power of ten
# And in the center's usual site effects, which its other columns show. No site effect excuses the last figure.
SITE_EFFECTS_APART, BEYOND_SITE_EFFECTS = 4.25, 3.2

# When so many columns are off at once, the cause is the site. A unit then needs a known factor, or a vast one.
LEAST_FOR_A_SITE_EFFECT, SHARE_FOR_A_SITE_EFFECT = 5, 0.25
VAST_FACTOR = 500
DISPLACED: tuple[Cause, ...] = ("unit", "temperature", "shifted", "narrow", "wide")

# Among so many columns, such as genes, a few have true zeros or differ manyfold between sites. A fault hits many.
MOST_MEASURES = 200
MANY_COLUMNS = 0.1
# How far one tail reaches from the median, over the other. At the sites of TCGA, that is 5.4 at most but for zeros.
LOPSIDED = 15
LOPSIDED_BY_LAMBDA = 5  # times what the raw values have

FLAG_TOLERANCE = 0.25  # the mean and std are published to half a standard error


def mismatched_numbers(
    columns: Mapping[str, FittedColumn], values: Floats, harmonised: Collection[str] = (), are_many: bool = False
) -> Iterator[Mismatch]:
    """`values` are raw, of shape (columns, rows). With `are_many`, these columns were selected from many more."""
    if not columns or values.shape[1] < FEWEST_VALUES:
        return
    rules = _Rules(columns, values)
    judged = {index: rules.judge(index) for index in np.flatnonzero(rules.suspects()).tolist()}
    found = {index: each for index, each in judged.items() if each and each.cause != "unit or site"}
    if len(columns) <= MOST_MEASURES and not are_many:
        doubtful = (each for index, each in judged.items() if each and index not in found)
        yield from (each for each in doubtful if each.column not in harmonised)
    may_be_chance = (are_many or len(columns) > MOST_MEASURES) and len(found) < MANY_COLUMNS * len(columns)
    displaced = sum(mismatch.cause in DISPLACED for mismatch in found.values())
    is_the_site = displaced >= max(LEAST_FOR_A_SITE_EFFECT, SHARE_FOR_A_SITE_EFFECT * len(columns))
    for index, mismatch in found.items():
        if may_be_chance and not rules.is_beyond_doubt(index):
            continue
        is_vast = mismatch.factor >= VAST_FACTOR or mismatch.factor <= 1 / VAST_FACTOR
        is_known = units.nearest_conversion(mismatch.column, mismatch.factor) is not None
        if mismatch.cause not in DISPLACED:
            yield mismatch
        elif mismatch.column in harmonised:  # that takes out any location and scale, but repairs no λ
            if (is_vast or is_known) and rules.is_clearly_off(index) and not is_the_site:
                yield mismatch
        elif is_the_site and not (is_vast or is_known or mismatch.cause == "temperature"):
            yield Mismatch.of(mismatch.column, "site effect", mismatch.detail)
        else:
            yield mismatch


def collapsed(columns: Mapping[str, FittedColumn], values: Floats) -> list[Mismatch]:
    """Without scaling, a large |λ| can press a tight column into the last digits of one number."""
    rows = {
        name: row
        for row, (name, column) in enumerate(columns.items())
        if column.settings.step(Scale).scale == "none" and column.lambda_ is not None and column.status != "constant"
    }
    if not rows:
        return []
    ordered = Ordered.of(values[list(rows.values())])
    lows, highs = np.array([columns[name].clamp or (-math.inf, math.inf) for name in rows]).T
    ends = np.column_stack([ordered.quantile(share).clip(lows, highs) for share in (TAIL, 1 - TAIL)])
    is_collapsed = NamedTransform({name: columns[name].found[POWER] for name in rows}).collapses(ends)
    return [
        Mismatch.of(name, "collapsed", f"Its λ is {columns[name].lambda_:.3g}.")
        for name in compress(rows, is_collapsed)
    ]


def lopsided(columns: Mapping[str, FittedColumn], values: Floats, anywhere: Collection[str]) -> list[Mismatch]:
    """With no mean and std, or for the columns in which a site may lie `anywhere`, only λ can contradict the rows.

    A center that makes up many values just below the others' largest drives λ up, until that one value outweighs the
    rest, and λ tells its size. The others' values then come out lopsided, as no fit of values like theirs leaves them.
    """
    powers = {
        row: (name, column.power, column.settings.tolerated)
        for row, (name, column) in enumerate(columns.items())
        if column.power and column.lambda_ is not None
        if not column.clamp and (name in anywhere or not column.standard)
    }
    if not powers:
        return []
    names, parameters, ranges = zip(*powers.values(), strict=True)
    ordered = Ordered.of(values[list(powers)]).between(*np.nan_to_num(ranges).T)
    raw = np.column_stack([ordered.quantile(share) for share in (TAIL, 0.5, 1 - TAIL)])
    pivots = np.nan_to_num(raw[:, 1]).tolist()  # psi itself can round to a constant
    shapes = [replace(each, pivot=pivot, std=1.0, shift=0.0) for each, pivot in zip(parameters, pivots, strict=True)]
    lambdas = np.array([each.lambda_ for each in parameters], float)
    with np.errstate(all="ignore"):
        tails = np.diff([raw, Transform(shapes).forward(raw)])
        before, after = (tails[..., 1] / tails[..., 0]) ** np.where(lambdas > 1, 1, -1)
    is_lopsided = (after >= np.maximum(LOPSIDED, LOPSIDED_BY_LAMBDA * before)) & np.isfinite(before)
    is_lopsided &= (ordered.quantile(0) != 0) | (lambdas > 1)  # many zeros at the other centers drive λ down
    return [
        Mismatch.of(names[index], "shifted", f"Under its λ of {lambdas[index]:.3g} they come out lopsided.")
        for index in np.flatnonzero(is_lopsided).tolist()
        if ordered.distinct(index) >= LEAST_VALUES
    ]


class _Rules:
    """The figures are computed for all columns at once. Only the few suspects are then judged one by one."""

    def __init__(self, columns: Mapping[str, FittedColumn], values: Floats) -> None:
        self._names, self._columns = list(columns), list(columns.values())
        self._all = Ordered.of(values)
        self._valid = self._all
        if any(column.settings.valid for column in self._columns):
            ranges = np.array([column.settings.tolerated for column in self._columns])
            self._valid = self._all.between(*np.nan_to_num(ranges).T)
        self._is_mostly_invalid = self._valid.count < self._all.count / 2

        scales = ReferenceScales(self._columns)
        low, median, high = (self._valid.quantile(share) for share in (TAIL, 0.5, 1 - TAIL))
        z_low, z_median, z_high = scales.z(np.column_stack([low, median, high])).T
        self._median, self._z_median = median, z_median
        self._z_of_zero = scales.z(np.zeros((len(columns), 1)))[:, 0]
        isolated = markers.isolated_markers(self._valid)
        self._markers = {index: marker for index, marker in isolated.items() if marker or self._are_zeros_odd(index)}
        has_spread = scales.has_spread
        has_lambda = np.array([column.lambda_ is not None for column in self._columns])
        with np.errstate(all="ignore"):
            self._own_spread = (z_high - z_low) / TAILS_APART
            distance = np.abs(z_median)
            is_in_the_smaller_group = np.where(has_spread, distance >= SMALLER_GROUP, distance > 0)
            is_in_the_smaller_group &= np.sign(z_median) != scales.side_of_most
            self._is_apart = is_in_the_smaller_group & (distance >= APART * self._own_spread)
            self._is_a_little_apart = is_in_the_smaller_group & (distance >= APART_BY_A_USUAL_FACTOR * self._own_spread)
            self._is_far_apart = is_in_the_smaller_group & (distance >= FAR_APART * self._own_spread)
            z = scales.z(np.column_stack([self._valid.quantile(share) for share in units.STAND_INS]))
            self._is_off_center = has_spread & (low > 0) & self._lies_off_center(z, scales)
            self._least_apart = _beyond_site_effects((z.mean(axis=1) / z.std(axis=1))[has_spread])
        self._is_far = has_spread & (distance >= FAR)
        # Without a λ, long tails are to be expected, and they inflate the std.
        is_unclamped = np.array([column.clamp is None for column in self._columns])
        self._is_wide = has_spread & has_lambda & is_unclamped & ((z_low <= -FAR_TAIL) | (z_high >= FAR_TAIL))
        self._is_narrow = has_spread & has_lambda & (self._own_spread < NARROW)
        self._has_zeros = (low == 0) | [bool(markers.MAY_BE_ZERO.search(name)) for name in columns]
        self._is_all_marker = (low == high) & markers.has_a_markers_form(median)
        self._was_constant = np.array([column.status == "constant" for column in self._columns])

    def suspects(self) -> Bools:
        is_suspect = self._is_mostly_invalid | self._is_all_marker | self._was_constant
        is_suspect |= self._is_a_little_apart | self._is_off_center | self._is_far | self._is_wide | self._is_narrow
        is_gross = self._is_mostly_invalid | self._is_far | (self._is_apart & (self._own_spread > 0))
        is_suspect &= is_gross | (self._all.count >= LEAST_VALUES)
        is_suspect[list(self._markers)] = True
        is_fitted = np.array([column.is_fitted for column in self._columns])
        return np.asarray(is_suspect & is_fitted & (self._all.count >= FEWEST_VALUES))

    def judge(self, index: int) -> Mismatch | None:
        if self._is_mostly_invalid[index]:
            return self._mostly_invalid(index)
        if self._valid.count[index] < FEWEST_VALUES:
            return None
        if self._was_constant[index]:
            return self._no_longer_constant(index)
        if index in self._markers:
            return self._marker(index, self._markers[index], "marker")
        if self._is_all_marker[index]:
            return self._marker(index, self._median[index], "marker") if self._is_unusual_constant(index) else None
        return self._misplaced(index)

    def is_beyond_doubt(self, index: int) -> bool:
        """Even as one of thousands of columns."""
        marker = self._markers.get(index, self._median[index] if self._is_all_marker[index] else 0)
        is_gross = self._is_mostly_invalid[index] or self._is_wide[index] or abs(self._z_median[index]) >= FAR_TAIL
        return bool(
            is_gross or marker < 0 or marker in markers.UNMISTAKABLE or markers.NEVER_ZERO.fullmatch(self._names[index])
        )

    def is_clearly_off(self, index: int) -> bool:
        """A center can well have the low end of a quantity that is often 0, and no factor moves a 0."""
        is_apart = self._is_far_apart[index] if self._has_zeros[index] else self._is_apart[index]
        return bool(is_apart or self._is_far[index])

    def _lies_off_center(self, z: Floats, scales: ReferenceScales) -> Bools:
        """With a mean d and a variance v here and elsewhere, this group has (1 - v) / (d² + 1 - v) of all rows."""
        mean, variance = z.mean(axis=1), z.var(axis=1)
        is_the_smaller_group = mean**2 >= SMALLER_GROUP * (1 - variance)
        is_the_smaller_group &= np.sign(mean) != scales.side_of_most
        least = np.maximum(OFF_CENTER, STANDARD_ERRORS / np.sqrt(self._valid.count))
        return np.asarray(is_the_smaller_group & (np.abs(mean) >= least))

    def _moved_by(self, index: int, factor: float) -> float:
        """In standard deviations of this center's logarithms."""
        low, high = np.quantile(self._valid.column(index), [TAIL, 1 - TAIL], method="nearest").tolist()
        if low <= 0:
            return 0.0
        return abs(math.log(factor)) * TAILS_APART / math.log(high / low) if high > low else math.inf

    def _is_manyfold(self, index: int, factor: float) -> bool:
        is_a_count = self._median[index] < SMALL_COUNT and not np.any(self._valid.column(index) % 1)
        tens = abs(math.log10(factor))
        if is_a_count or self._has_zeros[index] or not self._is_off_center[index]:
            return False
        return tens >= math.log10(ORDER_OF_MAGNITUDE) and self._moved_by(index, factor) >= MANYFOLD_APART

    def _are_zeros_odd(self, index: int) -> bool:
        """By Cantelli's inequality, at most 1 / (1 + z²) of the pooled values can be as low as 0."""
        values = self._valid.column(index)
        is_rarer_elsewhere = 1 / (1 + self._z_of_zero[index] ** 2) < np.mean(values == 0) / 2
        return markers.zeros_are_odd(self._names[index], values, is_rarer_elsewhere)

    def _mostly_invalid(self, index: int) -> Mismatch:
        name, column, values = self._names[index], self._columns[index], self._all.column(index)
        assert column.settings.valid
        low, high = column.settings.tolerated
        invalid = values[(values < low) | (values > high)]
        if invalid[0] == invalid[-1] and markers.has_a_markers_form(invalid[:1])[0]:
            return self._marker(index, invalid[0], "invalid marker")

        median = float(np.median(invalid))
        detail = f"{len(invalid) / len(values):.0%} of its values lie outside {low:g} to {high:g}, around {median:.4g}."
        factor = units.estimate_factor(column, invalid) if column.status != "constant" else math.nan
        if _is_another_unit(factor) and low <= median * factor <= high:
            return Mismatch.of(name, "invalid unit", detail, factor)
        return Mismatch.of(name, "invalid", detail)

    def _no_longer_constant(self, index: int) -> Mismatch | None:
        standard = self._columns[index].standard
        if standard is None or standard.pivot is None:
            return None  # without scaling, the values are kept
        values = self._valid.column(index)
        if self._columns[index].clamp:
            return None  # the recipe itself makes them equal
        if self._columns[index].transformation == "log1p":
            values = np.log1p(values[values > -1])
        differing = np.count_nonzero(~np.isclose(values, standard.pivot))
        if differing <= len(values) / 2:
            return None
        return Mismatch.of(self._names[index], "constant", f"{differing / len(values):.0%} of its values differ.")

    def _marker(self, index: int, marker: float, cause: Cause) -> Mismatch:
        share = np.mean(self._all.column(index) == marker)
        return Mismatch.of(self._names[index], cause, f"{100 * share:.3g}% of its values are {marker:.10g}.")

    def _is_unusual_constant(self, index: int) -> bool:
        """All zeros are nothing special in a flag, or in a count that is mostly zero everywhere."""
        column = self._columns[index]
        if markers.NEVER_ZERO.fullmatch(self._names[index]) and self._median[index] <= 0:
            return True
        if markers.MAY_BE_ZERO.search(self._names[index]) and self._median[index] == 0:
            return False
        if math.isnan(self._z_median[index]):
            # The fit published λ at most. Were 0 the usual value, the long tail above it would make λ negative.
            is_zero = self._median[index] == 0
            is_long_tailed = column.lambda_ is None or not 0 < column.lambda_ < 2
            return not is_long_tailed if is_zero else abs(self._median[index]) >= markers.LEAST_LONE_MARKER
        return bool(self._is_apart[index]) and not _is_a_flag(column)

    def _misplaced(self, index: int) -> Mismatch | None:
        name, column = self._names[index], self._columns[index]
        detail = f"Its median here is {self._median[index]:.4g}."
        if column.standard:
            detail += f" Its z lies around {self._z_median[index]:.2f}, with a spread of {self._own_spread[index]:.2g};"
            detail += " over all centers these are 0 and 1."
        is_score = self._valid.distinct(index) < markers.LEAST_DISTINCT
        is_a_flag = set(self._valid.column(index).tolist()) <= {0, 1} and _is_a_flag(column)
        if is_a_flag or (is_score and not self._is_far[index]):
            return None  # most of a hospital's patients can have the same score

        unit = None if is_score else self._another_unit(index, detail)
        if unit and unit.cause != "unit or site":
            return unit
        if self._is_far[index] or self._is_far_apart[index]:
            return Mismatch.of(name, "shifted", detail)
        if self._is_wide[index]:
            return Mismatch.of(name, "wide", detail)
        if self._is_narrow[index] and self._own_spread[index] > 0:
            return Mismatch.of(name, "narrow", detail)
        return unit

    def _another_unit(self, index: int, detail: str) -> Mismatch | None:
        name = self._names[index]
        is_clearly_off = self.is_clearly_off(index)
        may_be_off = self._is_a_little_apart[index] and units.usual_conversions(name)
        if self._median[index] == 0 or not (is_clearly_off or may_be_off or self._is_off_center[index]):
            return None
        factor = units.estimate_factor(self._columns[index], self._valid.column(index))
        if not _is_another_unit(factor):
            return None
        if is_clearly_off and units.are_two_temperature_scales(self._median[index], factor):
            return Mismatch.of(name, "temperature", detail)
        is_usual = may_be_off and units.nearest_conversion(name, factor)
        if not (is_clearly_off or is_usual or self._is_manyfold(index, factor)):
            return None
        tens = math.log10(factor)
        is_round = is_usual or abs(tens - round(tens)) <= 1 - math.log10(ORDER_OF_MAGNITUDE)
        least = max(self._least_apart, 0 if is_round else MANYFOLD_APART_BY_AN_ODD_FACTOR)
        is_sure = is_clearly_off or self._moved_by(index, factor) >= least
        return Mismatch.of(name, "unit" if is_sure else "unit or site", detail, factor)


def _beyond_site_effects(offsets: Floats) -> float:
    """`offsets` are a center's means, from the pooled ones, in its own standard deviations."""
    offsets = offsets[np.isfinite(offsets)]
    if len(offsets) < LEAST_FOR_A_SITE_EFFECT:
        return 0.0
    usual = np.median(np.abs(offsets)) / NormalDist().inv_cdf(0.75)
    return min(SITE_EFFECTS_APART * float(usual), BEYOND_SITE_EFFECTS)


def _is_another_unit(factor: float) -> bool:
    return factor >= LEAST_FACTOR or factor <= 1 / LEAST_FACTOR


def _is_a_flag(column: FittedColumn) -> bool:
    """If the pooled values are all 0 or 1, their quantiles are too, and z(0) · z(1) = -1 whatever their shares."""
    if column.standard is None:
        return set(column.quantiles.values()) <= {0, 1}
    z_of_zero, z_of_one = ReferenceScales([column]).z(np.array([[0.0, 1.0]]))[0]
    return math.isclose(z_of_zero * z_of_one, -1, rel_tol=FLAG_TOLERANCE)
