"""The power transforms and their inverses, on arrays of shape (columns, rows).

    Yeo-Johnson   psi(λ, x) = sgn(x) · ((1 + |x|)^p - 1) / p,   p = λ for x >= 0 and 2 - λ for x < 0
    Box-Cox       psi(λ, x) = (x^λ - 1) / λ,                    x > 0

psi itself can round to a constant in float64, so the standardised output is computed from the
difference to a pivot near the mean: z = (psi(x) - psi(pivot)) / std - shift.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from securefedyj_core.arrays import BLOCK, Bools, Floats
from securefedyj_core.errors import InputError, listed
from securefedyj_core.summaries.power.parameters import ADDENDS, ColumnParameters, Status, zero_of_psi

Transformation = Literal["yeo-johnson", "box-cox", "log1p", "none"]

FLOORS = {"box-cox": 0, "log1p": -1}  # these take only the values above
FAR_OUT = 100  # a standardised value beyond this deserves a warning
ROUNDING = 2.0**-48  # relative error of a value that went through `forward` and back
# An output has lost its input if rounding takes half the input's digits, or this share of the column's spread.
BLUR_OF_SPREAD = 1e-3
USUAL_MAGNIFICATION = 4  # times 1 + |u|. Even a plain logarithm magnifies rounding errors by u


class Transform:
    def __init__(self, columns: Sequence[ColumnParameters]) -> None:
        def stacked(values: list[float]) -> Floats:
            return np.array(values, float).reshape(-1, 1)

        self._lam = stacked([column.lambda_ for column in columns])
        self._pivot = stacked([zero_of_psi(c.method) if c.pivot is None else c.pivot for c in columns])
        self._addend = stacked([ADDENDS[column.method] for column in columns])
        self._box_cox = np.array([c.method == "box-cox" and not c.passes_through for c in columns], bool)
        self._shift = stacked([column.shift or 0.0 for column in columns])
        self._std = stacked([column.std or 1.0 for column in columns])
        self._scaled = np.array([column.std is not None for column in columns], bool)
        self._zeroed = self._scaled & np.array([column.status is Status.CONSTANT for column in columns], bool)
        self._unchanged = ~self._scaled & ~self._box_cox & (self._lam[:, 0] == 1)
        self._sign = np.where(self._pivot >= 0, 1.0, -1.0)
        self._p = np.where(self._pivot >= 0, self._lam, 2 - self._lam)
        self._base = np.abs(self._pivot)
        self._u = self._log(self._base)
        self._slope = np.exp(self._p * self._u)
        self._level = _power(self._p, self._u)  # sign · psi(pivot)

    def forward(self, x: Floats) -> Floats:
        """NaN where Box-Cox meets a value that is not positive."""
        z = np.empty(x.shape)
        at_once = max(1, BLOCK // max(1, x.shape[1]))
        with np.errstate(all="ignore"):
            for at in range(0, len(x), at_once):
                block = slice(at, at + at_once)
                z[block] = self._standardised(x[block], block)
        z[self._unchanged] = x[self._unchanged]
        z[self._zeroed] = np.where(np.isnan(x[self._zeroed]), np.nan, 0.0)
        z[self._box_cox] = np.where(x[self._box_cox] > 0, z[self._box_cox], np.nan)
        return z

    def inverse(self, z: Floats) -> Floats:
        """NaN where z lies outside the transform's image."""
        with np.errstate(all="ignore"):
            difference = self._sign * (z + self._shift) * self._std
            d = _logarithm(self._p, difference / self._slope)
            along = np.where(d < -1, self._exp(self._u + d), self._base + (self._addend + self._base) * np.expm1(d))
            beyond_zero = -(self._level + difference)
            opposite = (beyond_zero > ROUNDING * self._level) & ~self._box_cox[:, None]
            along = np.where(opposite, -np.expm1(_logarithm(2 - self._p, beyond_zero)), along)
            x = np.where(np.isfinite(along), self._sign * along, np.nan)
        x[self._unchanged] = z[self._unchanged]
        x[self._zeroed] = np.where(np.isnan(z[self._zeroed]), np.nan, self._pivot[self._zeroed])
        return x

    def _standardised(self, x: Floats, columns: slice) -> Floats:
        sign, base, p = self._sign[columns], self._base[columns], self._p[columns]
        along = sign * x  # negative where x and the pivot lie on opposite sides of 0
        ratio = (along - base) / (self._addend[columns] + base)
        d = np.log1p(ratio)
        if (far_below := ratio < -0.5).any():  # there the ratio has lost the digits of x
            d = np.where(far_below, self._log(along, columns) - self._u[columns], d)
        difference = self._slope[columns] * _power(p, d)
        if (opposite := along < 0).any():
            difference = np.where(opposite, -_power(2 - p, np.log1p(-along)) - self._level[columns], difference)
        z: Floats = sign * difference / self._std[columns] - self._shift[columns]
        return z

    def _log(self, magnitude: Floats, columns: slice = slice(None)) -> Floats:
        """u = log(addend + magnitude)"""
        u, box_cox = np.log1p(magnitude), self._box_cox[columns]
        u[box_cox] = np.log(magnitude[box_cox])
        return u

    def _exp(self, u: Floats) -> Floats:
        """The inverse of `_log`."""
        magnitude = np.expm1(u)
        magnitude[self._box_cox] = np.exp(u[self._box_cox])
        return magnitude


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=4)


class NamedTransform(Transform):
    """The transform as users meet it: it says, once and by column, when values land where they should not.

    `dtype` is the type that the caller keeps the values in. They are always computed in float64.
    """

    def __init__(
        self,
        columns: Mapping[str, ColumnParameters],
        warn: Callable[[str], None] = _warn,
        dtype: type[np.floating[Any]] = np.float64,
    ) -> None:
        super().__init__(list(columns.values()))
        self._names, self._warn, self._type = list(columns), warn, np.finfo(dtype)
        self._warned: dict[str, Bools] = {}

    def clipped(self, x: Floats, clip: float | None) -> Floats:
        """`clip` bounds the standardised columns; the others are not in units of z."""
        z = self.forward(x, clip)
        return z if clip is None else np.where(self._scaled[:, None], z.clip(-clip, clip), z)

    def forward(self, x: Floats, later_clip: float | None = None) -> Floats:
        """`later_clip` is only for the warning. Steps between this one and the clip need the whole value."""
        ends = _ends(x)
        if (infinite := np.asarray(np.isinf(ends).any(axis=1))).any():
            raise InputError(f"{self._named(infinite)}: a value is infinite. Make it missing.")
        if (refused := self._box_cox & (ends[:, 0] <= 0)).any():
            raise InputError(
                f"{self._named(refused)}: a value is zero or negative, but Box-Cox takes only strictly positive data. "
                "Make it missing."
            )
        z = super().forward(x)

        z_ends = _ends(z)
        largest = np.abs(z_ends).max(axis=1)
        remedy = f"It is clipped to ±{later_clip:g}." if later_clip else "Check its units, or bound z with `clip`."
        self._report(
            self._scaled & (largest > FAR_OUT), f"a value lands far outside the fitted data (|z| > {FAR_OUT}). {remedy}"
        )
        self._report(
            ~self._scaled & (largest > self._type.max),
            f"without scaling, the output is too large for {self._type.dtype} and becomes infinite. {self._fix}",
        )
        self._report(
            ~self._scaled & self._loses_digits(ends, z_ends),
            f"without scaling, different values come out equal or nearly so in {self._type.dtype}. {self._fix}",
        )
        return z

    def inverse(self, z: Floats) -> Floats:
        x = super().inverse(z)
        ends = _ends(x)
        is_outside = np.isnan(x) & ~np.isnan(z)
        self._report(
            np.asarray(is_outside.any(axis=1)), "a value lies outside the transform's image, so its inverse is NaN."
        )
        self._report(
            np.abs(ends).max(axis=1) > self._type.max,
            f"an inverse is too large for {self._type.dtype} and becomes infinite. Pass float64.",
        )
        uncertain = self._loses_digits(ends, super().forward(ends))
        problem = "the transform has pressed values too close together for their inverse to be right."
        self._report(uncertain & ~self._scaled, f"{problem} {self._fix}")
        self._report(uncertain & self._scaled, f"{problem} Keep the original values if you need them.")
        return x

    def collapses(self, ends: Floats) -> Bools:
        """Which unscaled columns lose their digits, or overflow, between these two values of each."""
        z = Transform.forward(self, ends)
        return ~self._scaled & (self._loses_digits(ends, z) | np.isinf(z).any(axis=1))

    @property
    def _fix(self) -> str:
        return "Fit with standardize=True" + ("." if self._type.dtype == np.float64 else ", or pass float64.")

    def _loses_digits(self, x: Floats, z: Floats) -> Bools:
        """Whether rounding z blurs x. Each column is given by its least and its greatest value, where that is worst."""
        with np.errstate(all="ignore"):
            u = self._log(np.abs(x))
            p = np.where(x >= 0, self._lam, 2 - self._lam)
            magnification = np.abs(z) * self._std / np.exp(p * u)  # of a relative error in z, into one in addend + |x|
            spread = (x[:, 1:] - x[:, :1]) / (self._addend + np.abs(x))
            blur = self._type.eps * magnification
            is_blurred = (blur > np.sqrt(self._type.eps)) | ((spread > 0) & (blur > BLUR_OF_SPREAD * spread))
            is_unusual = magnification > USUAL_MAGNIFICATION * (1 + np.abs(u))
        return np.asarray((is_blurred & is_unusual).any(axis=1) & ~self._unchanged & ~self._zeroed)

    def _report(self, columns: Bools, problem: str) -> None:
        warned = self._warned.setdefault(problem, np.zeros(len(columns), bool))
        if (new := columns & ~warned).any():
            warned |= new
            self._warn(f"{self._named(new)}: {problem}")

    def _named(self, chosen: Bools) -> str:
        return listed("column", [self._names[index] for index in np.flatnonzero(chosen)])


def _ends(values: Floats) -> Floats:
    """The least and the greatest value of each column; NaN where it has none."""
    return np.column_stack([end.reduce(values, axis=1, initial=np.nan) for end in (np.fmin, np.fmax)])


def _power(p: Floats, u: Floats) -> Floats:
    """(e^(p·u) - 1)/p, and u at p = 0."""
    return np.where(p == 0, u, np.expm1(p * u) / np.where(p == 0, 1, p))


def _logarithm(p: Floats, y: Floats) -> Floats:
    """The inverse of `_power`. A y that has rounded onto the asymptote gets the least u that rounds there."""
    product = p * y
    product = np.where(product >= -1 - ROUNDING, np.maximum(product, np.nextafter(-1, 0)), np.nan)
    return np.where(p == 0, y, np.log1p(product) / np.where(p == 0, 1, p))
