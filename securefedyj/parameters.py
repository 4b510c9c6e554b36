"""The fitted parameters as users hold them."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from securefedyj.infra.data import checking, in_frames, overview
from securefedyj.infra.data.description import description
from securefedyj.infra.data.in_frames import Rows, as_frame
from securefedyj.infra.data.passes import adapted
from securefedyj.infra.export import formulas, onnx_graph, sql
from securefedyj.infra.storage.files import read_bounded, write_whole
from securefedyj_core.errors import InputError, listed
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.layout import locate
from securefedyj_core.recipe.observing import Inputs
from securefedyj_core.recipe.stored import OWN_PARAMETERS_FILE, PARAMETERS_FILE, decode, decode_own, encode
from securefedyj_core.recipe.wording import why_unfitted
from securefedyj_core.steps.ask import lacks_its_own_part

if TYPE_CHECKING:
    from securefedyj.estimator import ExpYJ
    from securefedyj.transformer import RecipeTransformer

MAX_FILE_BYTES = 1 << 30  # 100,000 columns take about 25 MB, and as much again for each fold


class Parameters:
    """The result of a fit: the whole recipe, with what the centers found together.

    >>> import securefedyj
    >>> centers = [pd.DataFrame({"crp": crp}) for crp in ([0.3, 1.1, None], [2.0, 0.7], [2.9, 4.5, 19.0])]
    >>> recipe = {"exact": True, "numbers": {"impute": "median", "indicator": True}}
    >>> parameters = securefedyj.simulate(centers, recipe=recipe)
    >>> parameters.transform({"crp": None}).round(2)
        crp  crp_missing
    0  0.05          1.0
    """

    __module__ = "securefedyj"  # pickles name the public place

    def __init__(
        self, fitted: FittedRecipe, reused: bool = False, centers: Mapping[str, "Parameters"] | None = None
    ) -> None:
        self._fitted = fitted
        self._centers = centers or {}  # each one's own copy, which only `simulate` has
        self.reused = reused  # the flow did not fit again, and applied an earlier fit of the same terms

    @property
    def version(self) -> str | None:
        """Names the fit at every center. None after `simulate`."""
        return self._fitted.version

    @version.setter
    def version(self, version: str | None) -> None:
        self._fitted = replace(self._fitted, version=version)

    @property
    def column_names(self) -> list[str]:
        """The raw columns that `transform` reads, in order."""
        return list(self._fitted.applied_columns)

    @property
    def feature_names(self) -> list[str]:
        """The output columns that are features, in order."""
        return self._fitted.feature_names

    @property
    def exact(self) -> bool:
        """Whether the fit published every digit. By default it rounds to about half a standard error."""
        return self._fitted.is_exact

    @property
    def privacy(self) -> dict[str, float] | None:
        """The `epsilon` and `delta` of a differentially private fit. None after any other."""
        privacy = self._fitted.privacy
        return None if privacy is None else {"epsilon": privacy.epsilon, "delta": privacy.delta}

    @property
    def fold_centers(self) -> list[str]:
        """Under folds = "centers", the one that each fold leaves out."""
        return list(self._fitted.recipe.split.centers) if self._fitted.recipe.split else []

    @property
    def left_out(self) -> dict[str, str]:
        """The columns that give no feature, and why. Those that were not in the fit at all are not stored."""
        skipped = {name: f"{reason}. {advice}".rstrip(". ") for name, (reason, advice) in self._fitted.skipped.items()}
        unfitted = {name: column for name, column in self._fitted.columns.items() if not column.is_fitted}
        return skipped | {name: why_unfitted(column) for name, column in unfitted.items()}

    def transform(self, frame: Rows, *, clip: float | None = None) -> pd.DataFrame:
        """From raw values to features, with the index and the other columns kept. A dict is one patient.

        Refuses a value that is not among its column's levels. Warns where |z| > 100 and, for fewer than 20 rows, of
        each value that is invalid or absurdly far out. `clip` bounds z.
        """
        with _warning() as problems:
            return in_frames.transform(self._fitted, as_frame(frame), problems.append, clip)

    def inverse_transform(self, frame: Rows) -> pd.DataFrame:
        """Undo `transform`, but for clamping, clipping, and imputing without an indicator.

        A value outside the transform's image becomes NaN, with a warning.
        """
        with _warning() as problems:
            return in_frames.inverse_transform(self._fitted, as_frame(frame), problems.append)

    def check(self, frame: Rows) -> pd.DataFrame:
        """One row for each column of raw values that looks unlike the fit, indexed by its name.

        It has the likely `cause`, the `factor` that another unit would need, a `message` and a `detail`.
        A column with fewer than 20 values is not judged.
        """
        table = in_frames.open_for(self._fitted, as_frame(frame))
        return checking.mismatch_table(checking.mismatches_in(table, self._fitted))

    def split(self, frame: Rows) -> pd.Series:
        """-1 for a test row, else its fold from 0."""
        return in_frames.split(self._fitted, as_frame(frame))

    def fold(self, i: int) -> "Parameters":
        """The parameters that were fitted without fold i."""
        return Parameters(self._fitted.fold(i), centers={name: own.fold(i) for name, own in self._centers.items()})

    def at(self, center: str) -> "Parameters":
        """After `simulate`: the parameters with that center's own part, which `harmonize` needs."""
        if not self._fitted.differs_by_center or center == self._fitted.center:
            return self
        if not self._centers:
            raise lacks_its_own_part()
        if str(center) not in self._centers:
            raise InputError(f'There is no center "{center}". The fit has the {listed("center", list(self._centers))}.')
        return self._centers[str(center)]

    def adapt(self, frame: Rows) -> "Parameters":
        """The parameters of a site that took no part, from its own training rows. It takes no job."""
        return Parameters(adapted(self._fitted, in_frames.open_for(self._fitted, as_frame(frame))))

    def to_frame(self) -> pd.DataFrame:
        """One row per column, indexed by its name, with `lambda`, `mean`, `std` and `status`."""
        return overview.parameter_table(self._fitted)

    def describe(self) -> pd.DataFrame:
        """The study's first table, if the recipe asked for it. With `by`, it has a column for each group."""
        return description(self._fitted)

    def to_sklearn(self) -> "ExpYJ | RecipeTransformer":
        """A fitted scikit-learn transformer for the fitted columns, which no pipeline can refit."""
        from securefedyj.transformer import (  # scikit-learn takes a second to import
            RecipeTransformer,
            estimator_for,
            is_one_power_transform,
        )

        return estimator_for(self._fitted) if is_one_power_transform(self._fitted) else RecipeTransformer(self)

    def to_onnx(self) -> Any:
        """An `onnx.ModelProto`: an input of shape (rows, 1) for each raw column, and the output `features`."""
        return onnx_graph.model(self._fitted)

    def to_sql(
        self,
        table: str,
        *,
        schema: str | None = None,
        keep: Sequence[str] = (),
        columns: Iterable[str] | None = None,
        dialect: sql.Dialect | None = None,
    ) -> str:
        """One SELECT of the features, for DuckDB and PostgreSQL. `keep` names further columns, such as an id.

        PostgreSQL tells `Age` from `age`. Where the table spells its names otherwise than the fit, or lacks an
        optional column, give its `columns`: they are matched as `transform` matches them.
        Names that one of the two databases would confuse are refused, unless `dialect` names the other.
        """
        raw = tuple(self._fitted.sources)
        found = {name: name for name in raw} if columns is None else locate(self._fitted, Inputs(raw), list(columns))
        source = [table] if schema is None else [schema, table]
        return sql.select(
            formulas.features(self._fitted), source, keep, {name: found.get(name) for name in raw}, dialect
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole(Path(path), encode(self._fitted))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Parameters":
        """At a center, the params.json beside its features comes with its own part, which lies there too."""
        fitted, beside = decode(_read(Path(path)), str(path)), Path(path).with_name(OWN_PARAMETERS_FILE)
        if Path(path).name == PARAMETERS_FILE and not fitted.own and fitted.differs_by_center and beside.exists():
            return cls(decode_own(_read(beside), str(beside), fitted))
        return cls(fitted)

    def __eq__(self, other: object) -> bool:
        """The same recipe with the same numbers, whichever run found them."""
        if not isinstance(other, Parameters):
            return False
        mine, theirs = self._fitted, other._fitted
        is_same_fit = (mine.columns, mine.folds) == (theirs.columns, theirs.folds)
        return is_same_fit and (mine.recipe.split, mine.own) == (theirs.recipe.split, theirs.own)

    def __repr__(self) -> str:
        return f"Parameters(version={self.version!r})\n{overview.printed_parameters(self._fitted)}"

    def __reduce__(self) -> tuple[object, ...]:
        # A pickle holds the versioned format, and no inner class. Its state replaces the empty argument.
        arguments: tuple[object, ...] = ({}, True) if self.reused else ({},)
        if self._centers:
            arguments = ({}, self.reused, self._centers)
        return Parameters, arguments, encode(self._fitted)

    def __setstate__(self, state: bytes) -> None:
        self._fitted = decode(state, "The pickle")


def fitted_recipe(parameters: Parameters) -> FittedRecipe:
    """For the commands and flows, which work on what the public class wraps."""
    return parameters._fitted


def _read(path: Path) -> bytes:
    return read_bounded(path, MAX_FILE_BYTES, "Name the params.json of a fit.")


@contextmanager
def _warning() -> Iterator[list[str]]:
    problems: list[str] = []
    yield problems
    for problem in problems:
        warnings.warn(problem, UserWarning, stacklevel=4)  # at the caller's line: Python warns once per line
