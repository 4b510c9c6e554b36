"""A fitted recipe, applied to a pandas DataFrame."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from securefedyj.infra.data.raw import RawReader, open_with_markers
from securefedyj.infra.tables import ReadOptions, Table, open_frame
from securefedyj_core.errors import InputError, listed
from securefedyj_core.names import match
from securefedyj_core.recipe.fitted import FittedColumn, FittedRecipe
from securefedyj_core.recipe.layout import layout, locate
from securefedyj_core.recipe.observing import Inputs
from securefedyj_core.recipe.splitting import Splitter
from securefedyj_core.recipe.transformer import Transformer
from securefedyj_core.steps.encode import Encode
from securefedyj_core.steps.gaps import Indicator

Rows: TypeAlias = pd.DataFrame | pd.Series | Mapping[str, Any]  # the last two are one patient
PYTHON = ReadOptions().set_in("python")
LEAST_COHORT = 20  # fewer rows are single patients, of whom each value is judged


def as_frame(rows: Rows) -> pd.DataFrame:
    if isinstance(rows, pd.DataFrame):
        return rows
    if hasattr(rows, "to_pandas"):  # polars and Arrow
        return rows.to_pandas()
    if isinstance(rows, pd.Series):
        return pd.DataFrame([rows.to_dict()], [0 if rows.name is None else rows.name])
    if not isinstance(rows, Mapping):
        raise InputError(f"Expected a pandas DataFrame, not {type(rows).__name__}. Wrap it in pandas.DataFrame().")
    if several := [str(name) for name, value in rows.items() if not pd.api.types.is_scalar(value)]:
        raise InputError(
            f"A dict is one patient, but {listed('column', several)} has no single value. Use a DataFrame."
        )
    return pd.DataFrame([dict(rows)])


def open_for(fitted: FittedRecipe, frame: pd.DataFrame) -> Table:
    return open_with_markers(lambda options: open_frame(frame, options), PYTHON, fitted)


def transform(
    fitted: FittedRecipe, frame: pd.DataFrame, warn: Callable[[str], None], clip: float | None
) -> pd.DataFrame:
    table, application = open_for(fitted, frame), Transformer(fitted, warn, clip)
    own_names = locate(fitted, application.inputs, table.kinds)
    outputs = layout(fitted, list(table.kinds), own_names)
    names = application.with_absent(outputs)
    chunks: list[np.ndarray] = []
    for raw in RawReader(table, application.inputs, own_names):
        applied = application.apply(raw)
        if not chunks:  # the first has all of a few patients, and enough of a cohort
            for doubt in application.doubts(applied.observed, is_bedside=len(frame) < LEAST_COHORT):
                warn(doubt)
        chunks.append(applied.outputs)
    values = np.concatenate(chunks, axis=1) if chunks else np.empty((len(names), 0))

    # A column that was not fitted, and stays as it is, keeps its type too.
    unchanged = {name: own_names[name] for name in fitted.passing_unfitted if not fitted.columns[name].settings.missing}
    passed = {name: own for name, own in outputs if own is not None} | unchanged
    kept = frame.iloc[:, [table.positions[own] for own in passed.values()]].set_axis(list(passed), axis=1)
    for name, markers in fitted.markers(()).items():
        if markers and name in passed:
            kept[name] = kept[name].mask(_is_missing(table, passed[name]))
    computed = pd.DataFrame(values.T, columns=names).drop(columns=list(unchanged))
    result = pd.concat([kept.reset_index(drop=True), computed], axis=1)[[output.name for output in outputs]]
    return _labelled(result, frame, fitted)


def inverse_transform(fitted: FittedRecipe, frame: pd.DataFrame, warn: Callable[[str], None]) -> pd.DataFrame:
    table, application = open_frame(frame, PYTHON), Transformer(fitted, warn)
    own_names = match(application.outputs, table.kinds)
    if lacking := [name for name in application.outputs if name not in own_names]:
        raise InputError(f"the fitted {listed('column', lacking)} is missing. Pass what `transform` gave.")
    inputs = Inputs(tuple(application.outputs))
    chunks = [raw.numbers for raw in RawReader(table, inputs, own_names)]
    values = np.concatenate(chunks, axis=1) if chunks else np.empty((len(inputs.numbers), 0))
    features = dict(zip(application.outputs, values, strict=True))
    own = [features.get(name, np.zeros(len(frame))) for name in application.numbers]  # `unscale` refuses a lacking one
    scaled = np.array(own).reshape(len(own), len(frame))
    numbers = dict(zip(application.numbers, application.unscale(scaled), strict=True))

    restored = dict(enumerate(frame.reset_index(drop=True).items()))
    for name, column in application.columns.items():
        if not column.is_fitted:
            continue
        own_features = [feature.name for feature in fitted.features[name]]
        first, *rest = (table.positions[own_names[feature]] for feature in own_features)
        if column.settings.is_number or column.settings.has_levels:
            cells = (
                pd.Series(numbers[name])
                if name in numbers
                else _levels(column, [features[each] for each in own_features])
            )
            if column.settings.step(Indicator).is_on:
                cells = cells.mask(features[own_features[-1]] == 1)
            restored[first] = name, cells
        else:
            rest.append(first)
        for position in rest:
            del restored[position]
    labels, columns = zip(*restored.values(), strict=True)
    return _labelled(pd.concat(columns, axis=1, ignore_index=True).set_axis(list(labels), axis=1), frame, fitted)


def _labelled(result: pd.DataFrame, frame: pd.DataFrame, fitted: FittedRecipe) -> pd.DataFrame:
    """With the frame's index and, where each feature took its own column's place, with the frame's own labels."""
    is_in_place = fitted.recipe.in_place and result.shape[1] == frame.shape[1]
    return result.set_axis(frame.index).set_axis(frame.columns if is_in_place else result.columns, axis=1)


def split(fitted: FittedRecipe, frame: pd.DataFrame) -> pd.Series:
    table, splitter = open_for(fitted, frame), Splitter.of(fitted)
    reader = RawReader(table, splitter.inputs, locate(fitted, splitter.inputs, table.kinds))
    places = np.concatenate([np.empty(0, np.int64), *map(splitter.places, reader)])
    return pd.Series(places, frame.index, name="split")


def _is_missing(table: Table, column: str) -> np.ndarray:
    chunks = table.chunks([], {column: pa.string()})
    return np.concatenate([np.empty(0, bool), *(np.asarray(chunk.others[0].is_null()) for chunk in chunks)])


def _levels(column: FittedColumn, features: list[np.ndarray]) -> pd.Series:
    levels, positions = column.settings.levels or (0, 1), features[0]
    if column.settings.kind == "category" and column.settings.step(Encode).encode == "one-hot":
        ones = np.array(features[: len(levels)])
        positions = np.where(ones.max(axis=0) > 0, ones.argmax(axis=0), np.nan)
    return pd.Series(positions).map(dict(enumerate(levels)))
