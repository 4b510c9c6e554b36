"""The pooled fit as a scikit-learn transformer."""

# mypy: allow-subclassing-any

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from securefedyj_core.arrays import Floats
from securefedyj_core.errors import InputError, listed
from securefedyj_core.levels import single_precision_slack
from securefedyj_core.summaries.power.parameters import ColumnParameters, Method, Status, zero_of_psi
from securefedyj_core.summaries.power.pooled import fit_pooled
from securefedyj_core.summaries.power.summary import Summary, summarise
from securefedyj_core.summaries.power.transform import NamedTransform
from securefedyj_core.upgrade import upgraded_estimator

Matrix = NDArray[np.floating[Any]]  # (rows, columns), as scikit-learn has it

FIT_ROWS = 1 << 20  # summarised at once
LEAST_FIT_COLUMNS = 8  # and a cache line of each row, which makes 64 MB
FIT_CELLS = 1 << 16  # a short table gives as many columns as make this many cells
TRANSFORM_CELLS = 1 << 15  # transformed at once, so that the temporaries stay in the processor's cache
LEAST_TRANSFORM_ROWS = 64  # with fewer, numpy's loops over a wide table would be too short

_ACCEPTED = {"dtype": (np.float64, np.float32, np.float16), "ensure_all_finite": "allow-nan"}


class ExpYJ(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Yeo-Johnson or Box-Cox on data held in one place: a replacement for `PowerTransformer`.

    NaN is missing: ignored by `fit`, and kept by `transform`.

    Parameters
    ----------
    method : "yeo-johnson" or "box-cox"
        Box-Cox takes positive values only, from 1e-60.
    standardize : bool
        Scale the output to mean 0 and variance 1. Without that, a tight column's output can overflow, or round
        to one value: `transform` then warns.
    copy : bool
        If False, transform a writable float array in place.
    clip : float or None
        Bound the standardised output to ±clip. With or without it, `transform` warns where |z| > 100.

    Attributes
    ----------
    lambdas_, statuses_ : arrays with an entry per column
        With standardize=False, `lambdas_` may be set by hand in place of a fit.
    means_, stds_ : the same, of the output before scaling; NaN where a column is not standardised
    federated_ : bool
        True for the result of `Parameters.to_sklearn()`. Like scikit-learn's `FrozenEstimator`, it keeps its
        parameters through `fit` and `clone`, so a pipeline cannot replace them with those of one center's rows.
    n_features_in_, feature_names_in_ : as everywhere in scikit-learn

    Examples
    --------
    >>> ExpYJ().fit([[1, 2], [3, 2], [4, 5]]).lambdas_.round(3).tolist()
    [1.387, -3.101]
    """

    __module__ = "securefedyj"  # pickles name the public place

    def __init__(
        self, method: Method = "yeo-johnson", *, standardize: bool = True, copy: bool = True, clip: float | None = None
    ) -> None:
        self.method = method
        self.standardize = standardize
        self.copy = copy
        self.clip = clip

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find each column's λ, mean and std. A federated transformer only checks that X has its columns."""
        self._check_options()
        table = validate_data(self, X, reset=not self._is_federated, **_ACCEPTED)
        if self._is_federated:
            return self
        names = self._names(table.shape[1])
        columns = fit_pooled(names, _summaries(table, self.method), bool(self.standardize))
        empty = [name for name, column in zip(names, columns, strict=True) if column.status is Status.EMPTY]
        if empty and self.method == "box-cox":
            raise InputError(f"{listed('column', empty)}: Column must not be all nan. Drop it, or use Yeo-Johnson.")
        self._keep(columns, federated=False)
        return self

    def transform(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self)
        self._check_options()
        table = validate_data(self, X, reset=False, **_ACCEPTED)
        transform = self._transform_for(table)
        return self._map(table, lambda x: transform.clipped(self._without_markers(x, table.dtype), self.clip))

    def inverse_transform(self, X: ArrayLike) -> Matrix:
        """Undo `transform`. Warns of a value outside the transform's image, which becomes NaN, and of lost digits."""
        check_is_fitted(self)
        # By default `transform` returns an array, so here a lack of names deserves no warning.
        has_names = hasattr(X, "columns") and hasattr(self, "feature_names_in_")
        table = validate_data(self, X, reset=False, **_ACCEPTED) if has_names else check_array(X, **_ACCEPTED)
        return self._map(table, self._transform_for(table).inverse)

    def onnx_shape_calculator(self) -> Callable[[Any], None]:
        """skl2onnx finds this and `onnx_converter` by their names."""
        from securefedyj.infra.export import skl2onnx_hooks  # it imports pyarrow, which a fit does not need

        check_is_fitted(self)
        return skl2onnx_hooks.shape_calculator(len(self.lambdas_))

    def onnx_converter(self) -> Callable[[Any, Any, Any], None]:
        from securefedyj.infra.export import skl2onnx_hooks

        check_is_fitted(self)
        return skl2onnx_hooks.converter(self._columns(), self.clip, getattr(self, "_markers", {}))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded_estimator(state))

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self) if self._is_federated else super().__sklearn_clone__()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "lambdas_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _is_federated(self) -> bool:
        return getattr(self, "federated_", False)

    def _check_options(self) -> None:
        if self.method not in get_args(Method):
            raise InputError(f'method must be "yeo-johnson" or "box-cox", not {self.method!r}.')
        for name in ("standardize", "copy"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be True or False.")
        if self.clip is not None and not (isinstance(self.clip, Real) and self.clip > 0):
            raise InputError("clip must be a positive number, such as 10.")
        if self._is_federated and self.standardize != self._standardized:
            raise InputError(
                f"The federated fit had standardize={self._standardized}. To change that, run the fit again."
            )

    def _names(self, count: int) -> list[str]:
        return list(getattr(self, "feature_names_in_", (f"x{index}" for index in range(count))))

    def _keep(self, columns: Sequence[ColumnParameters], federated: bool) -> None:
        """Plain arrays, so that a pickle names no inner class and outlives changes to them."""
        numbers = np.array([(c.lambda_, c.mean, c.std, c.pivot, c.shift) for c in columns], float)
        self.lambdas_, self.means_, self.stds_, self._pivots, self._shifts = numbers.T.copy()
        self._fitted_lambdas = self.lambdas_.copy()
        self._methods = [column.method for column in columns]
        self.statuses_ = np.array([str(column.status) for column in columns], object)
        self.federated_, self._standardized = federated, bool(self.standardize)

    def _transform_for(self, table: Matrix) -> NamedTransform:
        columns = self._columns()
        if table.shape[1] != len(columns):
            raise InputError(
                f"X has {table.shape[1]} features, but ExpYJ is expecting {len(columns)} features as input."
            )
        return NamedTransform(dict(zip(self._names(len(columns)), columns, strict=True)), dtype=table.dtype.type)

    def _columns(self) -> list[ColumnParameters]:
        count = getattr(self, "n_features_in_", np.size(self.lambdas_))
        lambdas = np.asarray(self.lambdas_, float)
        if lambdas.shape != (count,) or not np.isfinite(lambdas).all():
            raise InputError(f"lambdas_ must hold one finite number for each of the {count} features.")
        if hasattr(self, "statuses_"):
            return [self._fitted_column(index, lam) for index, lam in enumerate(lambdas.tolist())]
        if self.standardize:
            raise NotFittedError("lambdas_ alone gives no mean or std. Call fit, or set standardize=False.")
        return [ColumnParameters(Status.OPTIMUM, lam, method=self.method) for lam in lambdas.tolist()]

    def _fitted_column(self, index: int, lam: float) -> ColumnParameters:
        status = Status(self.statuses_[index])
        method = self._methods[index]
        mean, std = self.means_.item(index), self.stds_.item(index)
        if math.isnan(mean):
            return ColumnParameters(status, lam, method=method)
        pivot, shift = self._pivots.item(index), self._shifts.item(index)
        was_set_by_hand = lam != self._fitted_lambdas[index]
        if was_set_by_hand and std:
            pivot, shift = zero_of_psi(method), mean / std  # as in scikit-learn, the fitted mean and std stay
        return ColumnParameters(status, lam, mean, std, pivot, shift, method)

    def _without_markers(self, chunk: Floats, dtype: np.dtype[Any]) -> Floats:
        """`dtype` is the table's, in which a marker may have been rounded."""
        markers: dict[int, list[float]] = getattr(self, "_markers", {})
        if markers:
            chunk = chunk.copy()  # it can be a view of the caller's table
        for index, values in markers.items():
            for marker in values:
                with np.errstate(over="ignore"):
                    is_marker = chunk[index] == float(dtype.type(marker))
                chunk[index, is_marker | (np.abs(chunk[index] - marker) <= single_precision_slack(marker))] = np.nan
        return chunk

    def _map(self, table: Matrix, function: Callable[[Floats], Floats]) -> Matrix:
        result = np.empty_like(table) if self.copy or not table.flags.writeable else table
        rows = max(LEAST_TRANSFORM_ROWS, TRANSFORM_CELLS // table.shape[1])
        for start, chunk in zip(range(0, len(table), rows), _chunks(table, rows), strict=True):
            mapped = function(chunk)
            with np.errstate(over="ignore"):  # the transform has warned of it, by column
                result[start : start + rows] = mapped.T
        return result


def expyj(x: ArrayLike) -> float:
    """One column's λ. NaN is missing, and a constant or empty column gets 1.

    >>> round(expyj([1, 3, 4]), 3)
    1.387
    """
    values = check_array(x, ensure_2d=False, ensure_min_samples=0, input_name="x", **_ACCEPTED)
    if values.shape[1:] not in ((), (1,)):
        raise InputError("expyj takes one column. For a table, use ExpYJ().fit(table).lambdas_.")
    return fit_pooled(["x"], _summaries(values.reshape(-1, 1), "yeo-johnson"), standardize=False)[0].lambda_


expyj.__module__ = "securefedyj"


def fitted_estimator(
    columns: Mapping[str, ColumnParameters], markers: Mapping[str, Sequence[float]] | None = None
) -> ExpYJ:
    """A transformer that holds these parameters for good. `markers` are the values that mean missing, by column."""
    fitted = [column for column in columns.values() if not column.passes_through]
    is_box_cox = {column.method for column in fitted} == {"box-cox"}
    is_standardised = all(column.std is not None for column in fitted)
    estimator = ExpYJ("box-cox" if is_box_cox else "yeo-johnson", standardize=is_standardised)
    estimator.n_features_in_, estimator.feature_names_in_ = len(columns), np.array(list(columns), object)
    estimator._keep(list(columns.values()), federated=True)
    if markers:
        estimator._markers = {index: list(markers[name]) for index, name in enumerate(columns) if markers.get(name)}
    return estimator


def _summaries(table: Matrix, method: Method) -> list[Summary]:
    at_once = max(LEAST_FIT_COLUMNS, FIT_CELLS // max(1, len(table)))
    summaries = []
    for start in range(0, table.shape[1], at_once):
        strip = table[:, start : start + at_once]
        summaries += summarise(_chunks(strip, FIT_ROWS), strip.shape[1], method)
    return summaries


def _chunks(table: Matrix, rows: int) -> Iterator[Floats]:
    """In the core's shape, (columns, rows), and in float64 whatever the table holds."""
    return (np.ascontiguousarray(table[at : at + rows].T, float) for at in range(0, len(table), rows))
