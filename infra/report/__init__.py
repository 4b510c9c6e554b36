"""What a center learns of its own rows: whether they look like the fit, and the report that stays with it.

`Comparison` and `Shapes` watch the rows go by, and `render_report` makes the page.
"""

from securefedyj.infra.report.comparison import Comparison
from securefedyj.infra.report.page import Report, render_report
from securefedyj.infra.report.ranking import ReportColumn
from securefedyj.infra.report.shapes import Shapes

__all__ = ["Comparison", "Report", "ReportColumn", "Shapes", "render_report"]
