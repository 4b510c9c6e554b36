"""What a finished job shows on its run's page."""

import logging
import re

import pandas as pd
from prefect import get_run_logger
from prefect.artifacts import create_table_artifact

from securefedyj.infra.report.statuses import STATUSES
from securefedyj.parameters import Parameters, fitted_recipe
from securefedyj_core.recipe.wording import what_is_uncertain, what_was_left_out, what_was_skipped

log = logging.getLogger(__name__)

MOST_ROWS = 1000  # the UI draws them all at once
SWAMPED = "swamped by noise"

# Prefect's UI reads a cell as Markdown.
_MARKUP = re.compile(
    r"""
      [\\`*\[\]<>&~|\#:@$]              # emphasis, links, HTML, tables, emoji and formulas
    | (?<![^\W_])_ | _(?![^\W_])        # an underscore, unless it is inside a word
    | ^[-+=]                            # a list or a heading
    | (?<=www)\.                        # a bare link
    | (?<=\d)[.)](?=\ )                 # a numbered list
    """,
    re.VERBOSE,
)


def show_result(parameters: Parameters) -> None:
    fitted = fitted_recipe(parameters)
    page = get_run_logger()
    for sentence in [*what_was_left_out(fitted), *what_is_uncertain(fitted)]:
        page.warning("%s", sentence)
    for sentence in what_was_skipped(fitted):
        page.info("%s", sentence)
    caption = f"Version {parameters.version}"
    if fitted.privacy:
        caption += f" is {fitted.privacy.guarantee}"
        page.info("%s.", caption)

    table = parameters.to_frame()
    swamped = {name for name, column in fitted.columns.items() if column.found.get("is_swamped")}
    table["status"] = [
        SWAMPED if name in swamped else STATUSES[status].short for name, status in table["status"].items()
    ]
    _show_table(table, "securefedyj-parameters", caption)
    if fitted.recipe.describe:
        _show_table(parameters.describe(), "securefedyj-description", f"{caption}. Shares are in percent.")


def _show_table(table: pd.DataFrame, key: str, description: str) -> None:
    if len(table) > MOST_ROWS:
        description += f" (the first {MOST_ROWS:,} of {len(table):,} rows)"
    records = table.head(MOST_ROWS).reset_index().to_dict("records")
    rows = [{heading: _cell(value) for heading, value in record.items()} for record in records]
    try:
        create_table_artifact(rows, key=key, description=description)
    except Exception as error:  # the work is done and stored
        log.warning("%s could not be shown in Prefect: %r", key, error)


def _cell(value: object) -> object:
    if isinstance(value, str):
        return _MARKUP.sub(r"\\\g<0>", value)
    return None if pd.isna(value) else value
