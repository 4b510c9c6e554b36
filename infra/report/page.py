"""Fills in the page."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

import jinja2
from markupsafe import Markup

from securefedyj.infra.report import plots, site
from securefedyj.infra.report.measurements import Measurements
from securefedyj.infra.report.mismatches import ColumnWarning, Mismatch
from securefedyj.infra.report.ranking import RankedColumn, ReportColumn, ranked
from securefedyj.infra.report.shapes import Shapes
from securefedyj.infra.report.statuses import STATUSES, Wording
from securefedyj.infra.report.work import CellCounts, ColumnWork, LevelWork, left_out, work_by_column, work_by_level
from securefedyj_core.recipe import wording
from securefedyj_core.recipe.fitted import FittedRecipe

T = TypeVar("T")

MAX_DRAWN = 36  # at about 4 kB each
MAX_DRAWN_BESIDE_COMPONENTS = 6  # which say more of such a table
MAX_DETAILS = 100  # under one warning
ROWS_PER_LIST = 500  # a browser lays out only the lists that are open

BADGES = {
    "warned": Wording("see warning", "A warning at the top of this page is about this column."),
    "score": Wording("few values", "A flag, a short score or an outcome here. No λ can make it normal."),
    **STATUSES,
}


@dataclass(frozen=True)
class Report:
    center: str
    columns: Sequence[ReportColumn]  # the numbers, in the order in which `shapes` saw them
    shapes: Shapes
    dataset: str | None = None
    version: str | None = None
    written: datetime = field(default_factory=lambda: datetime.now(UTC))
    guarantee: str | None = None  # of a differentially private fit
    warnings: Sequence[str] = ()
    mismatches: Sequence[Mismatch] = ()  # the details of some of the warnings
    work: Sequence[ColumnWork] = ()
    levels: Sequence[LevelWork] = ()
    left_out: Sequence[str] = ()
    distances: Sequence[site.Distances] = ()
    components: Sequence[site.Components] = ()

    @classmethod
    def of(
        cls, center: str, fitted: FittedRecipe, lambdas: Mapping[str, str], measured: Measurements, counts: CellCounts
    ) -> "Report":
        columns = ((name, fitted.columns[name], lambdas[name]) for name in measured.numbers)
        return cls(
            center,
            [ReportColumn(name, float(lam) if lam else None, it.status, it.settings.unit) for name, it, lam in columns],
            measured.shapes,
            guarantee=fitted.privacy.guarantee if fitted.privacy else None,
            warnings=wording.what_is_uncertain(fitted),
            work=work_by_column(counts, fitted),
            levels=work_by_level(counts),
            left_out=left_out(fitted),
            distances=list(site.distances(fitted, measured)),
            components=list(site.components(fitted, measured)),
        )


class Drawing(NamedTuple):
    row: RankedColumn
    before: plots.Bars | None
    after: plots.Bars | None
    qq: plots.QQPlot | None


def render_report(report: Report) -> str:
    """One self-contained HTML page."""
    warned = {name for warning in report.warnings for name in _columns_of(warning)}
    rows = ranked(report.columns, report.shapes, warned)
    drawn = [row for row in rows[: MAX_DRAWN_BESIDE_COMPONENTS if report.components else MAX_DRAWN] if row.is_judged]
    tally = Counter(row.badge for row in rows)
    return _template().render(
        report=report,
        rows=report.shapes.sample.rows_seen,
        sampled=len(report.shapes.sample.keys),
        badges=BADGES,
        tally={badge: tally[badge] for badge in BADGES if tally[badge]},
        warnings=[(warning, _details(warning, report.mismatches)) for warning in report.warnings],
        work_lists=_lists(report.work, 0),
        drawings=[_drawing(row, report.shapes) for row in drawn],
        shape_lists=_lists(rows, len(drawn)),
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,  # names come from data files and must stay text
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["thousands"] = lambda count: "–" if count is None else f"{count:,}"
    environment.filters["with_code"] = _with_code
    environment.globals.update(width=plots.WIDTH, height=plots.HEIGHT)
    return environment.get_template("page.html")


def _with_code(sentence: str) -> Markup:
    """A message has its options in backticks. A column's name, in double quotes, stays as it is."""
    pieces = re.split(r'("[^"]*"|`[^`"]+`)', sentence)
    is_option = re.compile(r'`[^`"]+`').fullmatch
    return Markup().join(Markup("<code>{}</code>").format(it[1:-1]) if is_option(it) else it for it in pieces)


def _columns_of(warning: str) -> Sequence[str]:
    """A warning that is only text has the names in double quotes."""
    if isinstance(warning, ColumnWarning):
        return warning.columns
    return re.findall(r'"([^"]+)"', warning)


def _details(warning: str, mismatches: Sequence[Mismatch]) -> list[Mismatch]:
    return [mismatch for mismatch in mismatches if warning.endswith(mismatch.message)][:MAX_DETAILS]


def _lists(rows: Sequence[T], first: int) -> list[tuple[int, Sequence[T]]]:
    return [(start, rows[start : start + ROWS_PER_LIST]) for start in range(first, len(rows), ROWS_PER_LIST)]


def _drawing(row: RankedColumn, shapes: Shapes) -> Drawing:
    before, after = (layer[row.index] for layer in shapes.sample.layers)
    return Drawing(
        row,
        plots.histogram(shapes.before, row.index, before),
        plots.histogram(shapes.after, row.index, after),
        plots.qq_plot(shapes.after, row.index, after),
    )
