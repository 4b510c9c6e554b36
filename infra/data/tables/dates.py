"""Names the numeric columns that look like dates: a spreadsheet's day numbers, or 20240131."""

import re
from collections.abc import Sequence

from securefedyj.infra.data.tables.survey import CellSurvey

DATE_NAME = re.compile(
    r"(^|[\W_])(?i:date|datum|dob|dod|fecha|timestamp|datetime)([\W_\d]|$)"
    r"|[a-z]Date|(?i:(birth|death|visit|start|end|admit|admission|discharge)date|datum|_dt)$"
)
# The days from 1998 to 2031 as Excel counts them, and any day of these two centuries written without separators.
DATE_CELL = re.compile(r"(3[6-9]|4[0-7])\d{3}|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
DATE_LENGTHS = (5, 8)
LEAST_DATES = 5  # Fewer counts can all lie in that range by chance.
LONGEST_DURATION = 3  # In digits. A column such as days_since_start_date is no date.


def like_dates(numeric: Sequence[str], survey: CellSurvey) -> list[str]:
    place = {name: column for column, name in enumerate(survey.columns)}
    dates = []
    for name in numeric:
        column = place.get(name)
        if DATE_NAME.search(name):
            if column is None or survey.longest[column] > LONGEST_DURATION:
                dates.append(name)
        elif column is not None and _holds_dates(column, survey):
            dates.append(name)
    return dates


def _holds_dates(column: int, survey: CellSurvey) -> bool:
    corner = survey.first_cells
    if corner is None or corner.width < len(survey.columns):  # Among thousands of genes, some would fit.
        return False
    if survey.shortest[column] != survey.longest[column] or survey.longest[column] not in DATE_LENGTHS:
        return False
    cells = {cell for cell in corner.column(column).to_pylist() if cell[:1].isdigit()}
    return len(cells) >= LEAST_DATES and all(DATE_CELL.fullmatch(cell) for cell in cells)
