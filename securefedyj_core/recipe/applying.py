"""A fitted recipe, applied to runs of rows. Training and serving both come through here."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from securefedyj_core.arrays import Bools, Floats
from securefedyj_core.errors import InputError, listed
from securefedyj_core.recipe.fitted import FittedColumn, FittedRecipe
from securefedyj_core.recipe.layout import OutputColumn
from securefedyj_core.recipe.observing import Observed, Observer, RawRows, unlisted_cells, unlisted_refusal
from securefedyj_core.recipe.scaling import level_fill, number_map
from securefedyj_core.statistics.power.transform import FAR_OUT, NamedTransform, Transform

ABSURD_Z = 10
ABSURD_REACHES = 30  # times the distance from the middle to the value at |z| = 3, in the column's own unit


class Applied(NamedTuple):
    observed: Observed  # of `Application.columns`
    numbers: Floats  # its rows for `Application.numbers`
    scaled: Floats  # the same, transformed, scaled and clipped, with NaN where missing
    outputs: Floats  # of `Application.outputs`


class Application:
    """`warn` hears once, by column, of values that land where they should not. `clip` bounds the scaled numbers.

    An unlisted value is refused. Unless `strict`, all features of its column are missing instead.
    """

    def __init__(
        self, fitted: FittedRecipe, warn: Callable[[str], None], clip: float | None = None, strict: bool = True
    ) -> None:
        if clip is not None and not clip > 0:
            raise InputError("clip must be a positive number, such as 10.")
        self.columns, self._is_strict = fitted.applied_columns, strict
        self._observer = Observer({name: column.treatment for name, column in self.columns.items()})
        self.inputs = self._observer.inputs
        self.numbers = {name: number_map(name, self.columns[name]) for name in self.inputs.numbers}
        self.outputs = [each for name, column in self.columns.items() for each in column.treatment.features(name)]

        maps = list(self.numbers.values())
        self._number_rows = [row for row, name in enumerate(self.columns) if name in self.numbers]
        self._lows, self._highs = np.array([each.clamp for each in maps]).reshape(-1, 2).T[:, :, None]
        self._takes_log1p = np.array([each.takes_log1p for each in maps], bool)
        self._fills = np.array([each.fill for each in maps])[:, None]
        self._transform = NamedTransform({name: each.power for name, each in self.numbers.items()}, warn)
        is_scaled = np.array([each.power.std is not None for each in maps], bool)
        clips = np.minimum([each.clip for each in maps], np.where(is_scaled, clip or np.inf, np.inf))
        self._clips = clips[:, None]
        widest = float(clips[is_scaled].max(initial=0))
        self._widest_clip = widest if 0 < widest < np.inf else None  # for the wording of a warning

    def with_absent(self, outputs: Sequence[OutputColumn]) -> list[str]:
        """Also give the optional columns that would pass through, which this table lacks. Returns all the outputs."""
        self.outputs = list(dict.fromkeys([*self.outputs, *(name for name, passed in outputs if passed is None)]))
        return self.outputs

    def apply(self, raw: RawRows) -> Applied:
        observed = self._observer.observe(raw)
        if observed.unlisted and self._is_strict:
            raise self._refusal(raw, observed)
        has_only_numbers = len(self.numbers) == len(self.columns)
        numbers = observed.values if has_only_numbers else observed.values[self._number_rows]
        scaled = self._scale(numbers)
        filled = scaled if np.isnan(self._fills).all() else np.where(np.isnan(scaled), self._fills, scaled)
        if has_only_numbers and len(self.outputs) == len(self.numbers):
            return Applied(observed, numbers, scaled, filled)

        outputs: list[Floats] = []
        next_number = iter(filled)
        for (name, column), values in zip(self.columns.items(), observed.values, strict=True):
            own = []
            if column.treatment.is_number:
                own.append(next(next_number))
            elif column.treatment.has_levels:
                own.extend(_coded(column, values))
            if column.treatment.indicator:
                own.append(np.isnan(values))
            outputs.extend(np.where(observed.unlisted[name], np.nan, own) if name in observed.unlisted else own)
        outputs += [np.full(raw.count, np.nan)] * (len(self.outputs) - len(outputs))
        return Applied(observed, numbers, scaled, np.array(outputs, float).reshape(len(self.outputs), raw.count))

    def unscale(self, scaled: Floats) -> Floats:
        """The inverse, for `numbers`. What clamping, clipping and imputing lost stays lost."""
        values = self._transform.inverse(scaled)
        values[self._takes_log1p] = np.expm1(values[self._takes_log1p])
        return values

    def doubts(self, observed: Observed, is_bedside: bool) -> list[str]:
        """Of values that give a feature and may be wrong. In a cohort, a few invalid ones are what `valid` is for."""
        values, rejected = observed.values[self._number_rows], observed.rejected[self._number_rows]
        expected = 0 if is_bedside else np.count_nonzero(~np.isnan(values), axis=1)
        doubts = []
        if invalid := list(compress(self.numbers, rejected > expected)):
            cause = "a value lies outside `valid`" if is_bedside else "most values lie outside `valid`"
            doubts.append(f"{listed('column', invalid)}: {cause}, which counts as missing. Check its unit.")
        if is_bedside and (absurd := list(compress(self.numbers, self._is_absurd(values)))):
            doubts.append(f"{listed('column', absurd)}: a value lies far outside the fitted data. Check its unit.")
        return doubts

    def _is_absurd(self, values: Floats) -> Bools:
        """By the raw value: winsorising, or a λ that flattens one tail, gives any value an ordinary z."""
        is_scaled = np.array([bool(each.power.std) for each in self.numbers.values()], bool)
        scalings = [
            each.power if each.power.std else self.columns[name].found.standard or each.power
            for name, each in self.numbers.items()
        ]
        is_judged = np.array([bool(each.std) for each in scalings], bool)
        if not is_judged.any():
            return is_judged
        standard = Transform(scalings)
        with np.errstate(all="ignore"):
            x = np.where(self._takes_log1p[:, None], np.log1p(values), values)
            z = np.abs(standard.forward(x))
            landmarks = standard.inverse(np.tile([0.0, -3, -2, -1, 1, 2, 3], (len(x), 1)))
            middle = landmarks[:, :1]
            reach = np.fmax.reduce(np.abs(landmarks - middle), axis=1, keepdims=True)
            is_far = (z > ABSURD_Z) | (np.abs(x - middle) > ABSURD_REACHES * reach)
        is_far &= values != 1  # which a rare flag has
        is_reported = is_scaled & np.isinf(self._lows[:, 0]) & (z > FAR_OUT).any(axis=1)  # by the transform itself
        return np.asarray(is_judged & is_far.any(axis=1) & ~is_reported)

    def _refusal(self, raw: RawRows, observed: Observed) -> InputError:
        treatments = {name: self.columns[name].treatment for name in observed.unlisted}
        refusals = [
            unlisted_refusal(name, it, unlisted_cells(raw.labels_of(name), it)) for name, it in treatments.items()
        ]
        messages, details = zip(*refusals, strict=True)
        return InputError(" ".join(messages), "; ".join(details))

    def _scale(self, values: Floats) -> Floats:
        if not self.numbers:
            return values
        if np.isfinite(self._lows).any():
            values = np.where(np.isinf(values), values, values.clip(self._lows, self._highs))  # refused below
        if self._takes_log1p.any():
            values = self._logarithms(values)
        scaled = self._transform.forward(values, self._widest_clip)
        return scaled.clip(-self._clips, self._clips) if np.isfinite(self._clips).any() else scaled

    def _logarithms(self, values: Floats) -> Floats:
        refused = self._takes_log1p & (values <= -1).any(axis=1)
        if refused.any():
            names = [name for name, is_refused in zip(self.numbers, refused, strict=True) if is_refused]
            raise InputError(f"{listed('column', names)}: log1p takes only values above -1. Make the others missing.")
        values = values.copy()
        values[self._takes_log1p] = np.log1p(values[self._takes_log1p])
        return values


def _coded(column: FittedColumn, positions: Floats) -> Floats:
    """A value that is missing and not imputed gives zeros in one-hot columns, and otherwise stays missing."""
    positions = np.where(np.isnan(positions), level_fill(column), positions)
    if column.treatment.is_one_hot:
        return (positions == np.arange(len(column.treatment.levels))[:, None]).astype(float)
    return positions[None]
