"""The secure fit with all parties in this process."""

import os
import warnings
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from securefedyj.infra.data import misfits
from securefedyj.infra.data.checking import mismatches_in
from securefedyj.infra.data.raw import open_with_markers
from securefedyj.infra.data.rows import TableRows
from securefedyj.infra.data.tables import ReadOptions, Table, local_sources, open_frame, open_table
from securefedyj.infra.report.mismatches import as_warnings
from securefedyj.infra.site.policy import PolicySource, rehearsal_policy
from securefedyj.infra.site.rehearsal import begin_rehearsal
from securefedyj.parameters import Parameters
from securefedyj.recipe import RecipeSource, as_document
from securefedyj_core.bounds import DEFAULT_MAX_ABS
from securefedyj_core.errors import InputError, blamed_on
from securefedyj_core.job.simulation import party_names
from securefedyj_core.recipe import wording
from securefedyj_core.recipe.request import Request


def simulate(
    frames: Iterable[Any] | Mapping[str, Any],
    *,
    columns: Iterable[str] | None = None,
    exclude: Iterable[str] | None = None,
    standardize: bool = True,
    max_abs: float = DEFAULT_MAX_ABS,
    recipe: RecipeSource = None,
    policy: PolicySource = None,
    read: Mapping[str, Any] | None = None,
    exact: bool = False,
) -> Parameters:
    """Fit by the real protocol, secret shares and encryption included, with one table per center.

    A table is a pandas or polars DataFrame, an Arrow table, or a path. `read` holds the options for reading them.
    Without a `recipe`, all numeric columns get Yeo-Johnson, unless `columns` or `exclude` say otherwise.
    `policy` holds keys of `[policy]`, or names a center.toml. Without it no guard is on.
    After an exact fit, a center whose rows look unlike it gets a warning, as from `Parameters.check`.
    `max_abs` is the public bound on |x|: a power of ten, up to 1e60.

    >>> import pandas as pd
    >>> centers = [pd.DataFrame({"x": x}) for x in ([6.1, -8.4, 1.0], [2.0, 0.7], [2.9, 3.5, 5.1])]
    >>> simulate(centers, exact=True).to_frame().loc["x", "status"]
    'optimum'
    """
    terms = {"columns": _names(columns), "exclude": _names(exclude) or (), "standardize": standardize}
    request = Request.parse(terms | {"recipe": as_document(recipe), "exact": exact}, "The job")
    rules = rehearsal_policy(policy)
    centers = _by_center(frames)
    party_names(centers)  # refuses too few or too many, before a table is read
    rows = {}
    for name, source in centers.items():
        with blamed_on(name):
            table = _open(source, _options(read, name, centers), request)
        rows[name] = TableRows(table, table.kinds)

    simulation = begin_rehearsal(rows, request, max_abs, rules)
    notes = [f"{name}: {warning}" for name, own in rows.items() for warning in own.table.warnings]
    is_exact = request.privacy is None  # the warnings of a private fit must not depend on the rows
    if policy is not None and is_exact:
        for center in simulation.participants[: len(rows)]:
            notes += [f"{center.name}: {warning}" for warning in misfits.short_scores(center)]
    fitted = simulation.finish()

    if not fitted.is_plain or policy is not None:
        notes += wording.what_was_left_out(fitted)
    notes += wording.what_was_skipped(fitted, only_with_advice=True)
    if is_exact:
        for name, own in rows.items():
            notes += [f"{name}: {warning}" for warning in as_warnings(mismatches_in(own.table, fitted))]
    for note in notes:
        warnings.warn(note, UserWarning, stacklevel=2)
    return Parameters(fitted)


def _by_center(frames: Iterable[Any] | Mapping[str, Any]) -> dict[str, Any]:
    if hasattr(frames, "columns") or isinstance(frames, str | os.PathLike):
        raise InputError("Pass a list or dict of DataFrames, one per center. For one table, use securefedyj.ExpYJ.")
    if not isinstance(frames, Mapping):
        frames = {f"center {number}": frame for number, frame in enumerate(frames, 1)}
    centers = {str(name): frame for name, frame in frames.items()}
    if len(centers) < len(frames):
        raise InputError("Two centers have the same name. Give each its own.")
    return centers


def _options(read: Mapping[str, Any] | None, center: str, centers: Collection[str]) -> ReadOptions:
    """An entry under a center's name holds further options, for that center alone."""
    if not isinstance(read, Mapping):
        return ReadOptions.given(read, "python")
    by_center = {name: own for name, own in read.items() if name in centers and name not in ReadOptions.model_fields}
    for_all = {key: value for key, value in read.items() if key not in by_center}
    return ReadOptions.given(for_all | dict(by_center.get(center, {})), "python")


def _open(source: Any, options: ReadOptions, request: Request) -> Table:
    if not isinstance(source, str | os.PathLike):
        return open_with_markers(lambda options: open_frame(source, options), options, request)
    if not Path(source).exists():
        raise InputError(f"There is no file {source}. Check the path.")
    return open_with_markers(lambda options: open_table(local_sources(Path(source)), options), options, request)


def _names(names: Iterable[str] | None) -> list[str] | None:
    if names is None:
        return None
    return [names] if isinstance(names, str) else [str(name) for name in names]
