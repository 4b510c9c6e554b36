"""When a center's values stop a job: as its table is opened, before the first share, and before the commit.

With [privacy] no stop may follow from values, so there `table_problems` is the only check.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from securefedyj.infra.data.dropped import steered_and_dropped
from securefedyj.infra.data.inspection import Inspection
from securefedyj.infra.data.raw import RawReader
from securefedyj.infra.report.comparison import Comparison
from securefedyj.infra.report.mismatches import ColumnWarning, Mismatch, refusal_of
from securefedyj.infra.report.rules import LEAST_VALUES
from securefedyj.infra.report.sample import Ordered, Sample
from securefedyj.infra.tables import Table
from securefedyj_core.errors import ContradictedFit, SuspectValues
from securefedyj_core.levels import canonical
from securefedyj_core.names import match
from securefedyj_core.protocol.columns import Kind
from securefedyj_core.protocol.participant import Participant
from securefedyj_core.protocol.stops import RECIPES_FAULTS, is_a_stop, problems_by_center, refusal
from securefedyj_core.recipe.document import RecipeDocument, column_settings_of
from securefedyj_core.recipe.fitted import FittedRecipe
from securefedyj_core.recipe.layout import locate
from securefedyj_core.recipe.observing import Observer
from securefedyj_core.recipe.request import Request
from securefedyj_core.steps.winsorize import Winsorize

GENE_COLUMN = re.compile(r"(gene|feature|probe(_?set)?|transcript|mirna|ensembl|hugo)s?[\W_]?(id|name|symbol)?|id_ref")
GENE_ID = re.compile(r"ENS[A-Z]*[GT]\d{6,}.*|[a-z]{3}-(mi[rR]|let)-.+|LOC\d{5,}|[NX][MR]_\d+.*|cg\d{8}|\d+(_.)?_at")
# Those that an alphabetical list starts with, and some that every panel has.
GENE_SYMBOLS = {"A1BG", "A1CF", "A2M", "AAAS", "AACS", "DDX11L1", "WASH7P", "TSPAN6", "DPM1", "ACTB", "GAPDH", "B2M"}
LEAST_GENES = 10


def genes_in_rows(table: Table) -> list[Mismatch]:
    """By the first cells of the first column. Patients' mutated genes would repeat."""
    first = next(iter(table.kinds))
    if table.options.accepts(first) or list(table.kinds.values()).count("numeric") < 2:
        return []
    is_named_so = GENE_COLUMN.fullmatch(first.casefold()) and not table.options.transposed
    if table.kinds[first] == "numeric" and not is_named_so:
        return []
    chunk = next(table.chunks([], {first: pa.string()}), None)
    cells = chunk.others[0].drop_null().to_pylist() if chunk else []
    if len(cells) < LEAST_GENES or len(set(cells)) < 0.9 * len(cells):
        return []
    ids = sum(bool(GENE_ID.fullmatch(cell)) for cell in cells)
    if is_named_so or 2 * ids > len(cells) or len(GENE_SYMBOLS.intersection(map(str.upper, cells))) > 1:
        return [Mismatch.of(first, "genes in rows", f'Its first cell is "{cells[0]:.40}".')]
    return []


def refuse_wrong_way_round(tables: Mapping[str, Table], request: Request) -> None:
    """Before the columns are declared, for they would be the names of the samples."""
    found = {center: genes_in_rows(table) for center, table in tables.items()} if request.privacy is None else {}
    if any(found.values()):
        raise refusal_of(found)


def inspection_for(table: Table, party: Participant) -> Inspection:
    """For a center that has agreed on the plan."""
    return Inspection(table, party.job, party.plan.column_settings, party.holding.own_names)


def check_before_shares(tables: Mapping[str, Table], parties: Sequence[Participant]) -> None:
    """For a fit in one process, which refuses what real centers would."""
    job = parties[0].job
    if job.privacy:
        return
    found, checked = {}, {}
    for party in parties:
        if table := tables.get(party.name):
            inspection = inspection_for(table, party).run(table)
            found[party.name] = inspection.mismatches()
            checked[party.name] = inspection.checked(found[party.name], job.id, least_rows=1)  # nobody else hears it
    problems = problems_by_center(checked)
    if any(problems.values()):
        raise refusal(problems, refusal_of(found).detail)


def table_problems(table: Table, request: Request, kinds: Mapping[str, Kind] | None = None) -> list[str]:
    """All that a center can tell alone of a job with these terms. The lines quote values, so they stay there."""
    kinds, recipe = kinds or table.kinds, request.recipe or RecipeDocument()
    if wrong_way := genes_in_rows(table):
        return list(map(str, wrong_way))
    own_names = match(recipe.columns, kinds)
    chosen = set(kinds if request.columns is None else match(request.columns, kinds).values())
    chosen -= set(match(request.exclude, kinds).values())
    unnamed = request.left_to_their_kind(kinds) if request.columns is None else chosen - set(own_names.values())
    own_names |= {own: own for own in kinds if own in unnamed}
    column_settings = {
        name: settings
        for name, settings in column_settings_of(recipe, tuple(own_names)).items()
        if own_names[name] in chosen and kinds[own_names[name]] != "protected"
        if settings.has_levels or (settings.is_number and kinds[own_names[name]] == "numeric")
    }
    if not column_settings:
        return []
    return list(map(str, Inspection(table, request, column_settings, own_names).run(table).mismatches()))


def markers_not_stored(table: Table, party: Participant) -> list[str]:
    """No stop: at another center the same number may be a real value, and this one has declared it rightly."""
    if not (table.options.missing or table.options.column_missing):
        return []
    own_names = party.holding.own_names
    names = []
    for name, settings in party.plan.column_settings.items():
        own_markers = table.markers(own_names[name]) if name in own_names else []
        if not set(map(canonical, own_markers)) <= set(map(canonical, settings.missing)):
            names.append(name)
    advice = (
        "this center reads it with a missing-value marker that the parameters do not hold, so `transform` "
        "would take that marker for a value. List it under `missing` in a recipe."
    )
    return [ColumnWarning.about(names, advice)] if names else []


def mismatches_in(table: Table, fitted: FittedRecipe) -> list[Mismatch]:
    """A pass that only compares a table with a fit. A pass that writes features compares as it goes."""
    columns = fitted.applied_columns
    observer = Observer({name: column.settings for name, column in columns.items()})
    comparison = Comparison(columns)
    for raw in RawReader(table, observer.inputs, locate(fitted, observer.inputs, table.kinds)):
        comparison.add(raw, observer.observe(raw))
    return comparison.mismatches()


def not_accepted(table: Table, fitted: FittedRecipe, mismatches: Sequence[Mismatch]) -> list[Mismatch]:
    """Of the `mismatches` of the columns that give features, and of the withheld and dropped ones."""
    found = [*mismatches, *_withheld_and_flat(table, fitted), *steered_and_dropped(table, fitted)]
    return [
        each
        for each in found
        if is_a_stop(each.cause, fitted.columns[each.column].settings.accept or table.options.accepts(each.column))
    ]


def _withheld_and_flat(table: Table, fitted: FittedRecipe) -> list[Mismatch]:
    """A column that `winsorize` would flatten is often withheld first. Then only this center's own quantiles tell."""
    withheld = {name: column.settings for name, column in fitted.columns.items() if column.status == "withheld"}
    shares = {name: ends for name, settings in withheld.items() if (ends := settings.step(Winsorize).winsorize)}
    if not shares:
        return []
    observer, sample = Observer({name: withheld[name] for name in shares}), Sample(len(shares))
    for raw in RawReader(table, observer.inputs, match(shares, table.kinds)):
        sample.add(observer.observe(raw).values)
    ordered, found = Ordered.of(sample.layers[0]), []
    for index, (name, ends) in enumerate(shares.items()):
        values = ordered.column(index)
        if len(values) >= LEAST_VALUES and values[0] < values[-1] and np.ptp(np.quantile(values, ends)) == 0:
            found.append(Mismatch.of(name, "flattened", f"Nearly all its values here are {np.median(values):g}."))
    return found


def stops_in(table: Table, fitted: FittedRecipe) -> list[Mismatch]:
    """How the rows contradict a fit, by a pass of its own."""
    found = not_accepted(table, fitted, mismatches_in(table, fitted))
    return [each for each in found if each.cause not in RECIPES_FAULTS]


def refuse_unlike_the_fit(found: Mapping[str, Sequence[Mismatch]]) -> None:
    """`found` has each center's `not_accepted`."""
    if causes := {each.cause for own in found.values() for each in own}:
        raise refusal_of(found, SuspectValues if causes.issubset(RECIPES_FAULTS) else ContradictedFit)


def mismatch_table(mismatches: list[Mismatch]) -> pd.DataFrame:
    rows = [(each.cause, each.factor, each.message, each.detail) for each in mismatches]
    index = pd.Index([each.column for each in mismatches], name="column")
    return pd.DataFrame(rows, index, ["cause", "factor", "message", "detail"]).astype({"factor": float})
