"""The secure fit with all parties in this process."""

import os
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from securefedyj.infra.data import checking
from securefedyj.infra.data.passes import TableRows, adapted
from securefedyj.infra.data.raw import open_with_markers
from securefedyj.infra.gate.policy import PolicySource, rehearsal_policy
from securefedyj.infra.site.rehearsal import begin_rehearsal, why_withheld
from securefedyj.infra.tables import ReadOptions, Table, local_sources, open_frame, open_table
from securefedyj.parameters import Parameters
from securefedyj.recipe import RecipeSource, as_document
from securefedyj_core.bounds import DEFAULT_MAX_ABS
from securefedyj_core.errors import InputError, SuspectValues, blamed_on
from securefedyj_core.protocol.simulation import party_names
from securefedyj_core.recipe import wording
from securefedyj_core.recipe.fitted import FittedRecipe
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
    Without a `recipe`, all numeric columns but ids, outcomes and dates get Yeo-Johnson, unless `columns` or
    `exclude` say otherwise. `policy` holds keys of `[policy]`, or names a center.toml. Without it the defaults of a
    real center hold, or with `exact`, which publishes every digit, no rule at all.
    A marker, another unit and the like stop the fit, unless `read={"accept": [...]}` lists the column.
    `max_abs` is the public bound on |x|: a power of ten, up to 1e60.

    >>> import pandas as pd
    >>> centers = [pd.DataFrame({"x": x}) for x in ([6.1, -8.4, 1.0], [2.0, 0.7], [2.9, 3.5, 5.1])]
    >>> simulate(centers, exact=True).to_frame().loc["x", "status"]
    'optimum'
    """
    terms = {"columns": _names(columns), "exclude": _names(exclude) or (), "standardize": standardize}
    request = Request.parse(terms | {"recipe": as_document(recipe), "exact": exact}, "The job")
    rules = rehearsal_policy(policy, request.is_exact)
    centers = _by_center(frames)
    party_names(centers)  # refuses too few or too many, before a table is read
    rows = {}
    for name, source in centers.items():
        with blamed_on(name):
            table = _open(source, _options(read, name, centers), request)
        rows[name] = TableRows(table, table.kinds)
    tables = {name: own.table for name, own in rows.items()}

    with _details_as_a_note():
        checking.refuse_wrong_way_round(tables, request)
        simulation = begin_rehearsal(rows, request, max_abs, rules)
        checking.check_before_shares(tables, simulation.participants)
        fitted = simulation.finish()
        if request.privacy is None:
            seen = {name: checking.mismatches_in(table, fitted) for name, table in tables.items()}
            checking.refuse_unlike_the_fit({c: checking.not_accepted(tables[c], fitted, seen[c]) for c in seen})

    own = {}
    for name, table in tables.items():
        with blamed_on(name):
            own[name] = Parameters(adapted(fitted, table, name))

    notes = [f"{name}: {warning}" for name, table in tables.items() for warning in table.warnings]
    notes += notes_on(fitted, why_withheld(fitted, rows, request, max_abs, rules))
    for note in notes:
        warnings.warn(note, UserWarning, stacklevel=2)
    return Parameters(fitted, centers=own if fitted.differs_by_center else None)


def notes_on(fitted: FittedRecipe, withheld: list[str]) -> list[str]:
    """What a result does not show by itself. `withheld` says more than a real federation learns of those columns."""
    told = {"withheld"} if withheld else set()
    told |= {"empty"} if fitted.recipe.in_place else set()
    others = {name: column for name, column in fitted.columns.items() if column.status not in told}
    left_out = wording.what_was_left_out(replace(fitted, columns=others))
    return wording.what_was_skipped(fitted, only_with_advice=True) + withheld + left_out


@contextmanager
def _details_as_a_note() -> Iterator[None]:
    """The tables are the caller's, so a traceback may show the values."""
    try:
        yield
    except SuspectValues as error:
        error.add_note(error.detail)
        raise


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
    options = ReadOptions.given(for_all | dict(by_center.get(center, {})), "python")
    return options.model_copy(update={"accept": [*ReadOptions.given(for_all, "python").accept, *options.accept]})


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
