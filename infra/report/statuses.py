"""Each status of a column in a word or two, and in full. The report and the Prefect artifact share these."""

from typing import NamedTuple


class Wording(NamedTuple):
    short: str
    full: str


STATUSES = {
    "optimum": Wording("best fit", "This λ makes the values of all centers together most nearly normal."),
    "limit": Wording(
        "at the limit", "The search stopped at the end of the range of λ in which outputs fit the arithmetic."
    ),
    "constant": Wording("constant", "The values of all centers are equal, or too close to tell apart: nothing to fit."),
    "kept": Wording("no λ", "The recipe prepares this column without a λ."),
    "empty": Wording("empty", "No center has a value."),
    "withheld": Wording("withheld", "A center's policy keeps this column's statistics back. Nobody learns whose."),
    "dropped": Wording("dropped", "The recipe's `most_missing`, `keep` or `top` has taken it out."),
}
