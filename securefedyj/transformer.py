"""Fitted parameters as a scikit-learn transformer."""

# mypy: allow-subclassing-any

from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from securefedyj.estimator import ExpYJ, fitted_estimator
from securefedyj.infra.data.in_frames import as_frame
from securefedyj_core.arrays import Floats
from securefedyj_core.errors import InputError
from securefedyj_core.recipe.document import settings_of
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.steps.clip import Clip


class Transforming(Protocol):
    """What a `RecipeTransformer` needs of `Parameters`."""

    @property
    def column_names(self) -> list[str]: ...

    @property
    def feature_names(self) -> list[str]: ...

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame: ...

    def inverse_transform(self, frame: pd.DataFrame) -> pd.DataFrame: ...


class RecipeTransformer(TransformerMixin, BaseEstimator):
    """What `Parameters.to_sklearn` gives for a recipe: raw columns in, features out. `fit` changes nothing."""

    __module__ = "securefedyj"  # pickles name the public place

    def __init__(self, parameters: Transforming) -> None:
        self.parameters = parameters

    def fit(self, X: Any, y: object = None) -> Self:
        return self

    def transform(self, X: Any) -> Floats:
        features = self.parameters.transform(self._named(X, self.feature_names_in_))
        return features[self.parameters.feature_names].to_numpy(float)

    def inverse_transform(self, X: Any) -> pd.DataFrame:
        return self.parameters.inverse_transform(self._named(X, self.get_feature_names_out()))

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        return np.array(self.parameters.feature_names, object)

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(self.parameters.column_names, object)

    @property
    def n_features_in_(self) -> int:
        return len(self.feature_names_in_)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def _named(self, X: Any, names: np.ndarray) -> pd.DataFrame:
        """An array has its columns in the order of `names`."""
        if not isinstance(X, np.ndarray | list):
            return as_frame(X)
        frame = pd.DataFrame(X)
        if frame.shape[1] != len(names):
            raise InputError(f"X has {frame.shape[1]} columns, and {len(names)} are expected. Pass a DataFrame.")
        return frame.set_axis(names, axis=1).infer_objects()


def is_one_power_transform(fitted: FittedRecipe) -> bool:
    """Whether an `ExpYJ` can hold it, as it can a fit that had no recipe."""
    recipe = fitted.recipe.as_dict()
    numbers, columns = recipe.get("numbers", {}), recipe.get("columns", {}).values()
    is_held = set(numbers) <= {"missing", "clip", "scale"} and all(
        set(keys) <= {"missing", "scale"} for keys in columns
    )
    scales = {keys.get("scale", "none") for keys in [numbers, *columns]}
    return fitted.recipe.in_place and not fitted.recipe.groups and is_held and scales == {"none"}


def estimator_for(fitted: FittedRecipe) -> ExpYJ:
    columns = {name: column.parameters for name, column in fitted.columns.items()}
    markers = {name: own for name, column in fitted.columns.items() if (own := column.settings.numeric_markers)}
    return fitted_estimator(columns, markers).set_params(clip=settings_of(fitted.recipe).step(Clip).clip or None)
