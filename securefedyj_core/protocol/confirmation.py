"""The last word before any share is sent: whether each center goes on, and whether the result will be a new one."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from securefedyj_core.errors import PolicyError, listed
from securefedyj_core.protocol.declaration import Count
from securefedyj_core.protocol.stops import Checked, refuse_problems
from securefedyj_core.records import Record, canonical_json

# Why a center takes no new result.
Obstacle = Literal["restored", "spent", "contradicted", "few changes", "unapproved"]

# Time alone removes these, and meanwhile the last fit stays in use.
WAITS: dict[Obstacle, str] = {
    "few changes": "Too few rows have changed at {centers} for a refit (`least_changed_rows`).",
    "spent": "The allowance of `most_fits` is spent at {centers}: it grows by one every 30 days, "
    "and `securefedyj center approve` there allows one more fit.",
}
# These take a center's operator.
REFUSALS: dict[Obstacle, str] = {
    "restored": "The `state` folder is older than the other members remember at {centers}, "
    "so the guards there have forgotten fits.",
    "contradicted": "After a fit that its own rows contradict, no other is taken at {centers}, "
    "until the table or its options change.",
    "unapproved": "This result is not approved at {centers}. An exact result needs that, and so do a fit between "
    "two centers and one with more columns or covariances than a center has rows to hide them in.",
}
HOW_TO_APPROVE = "There, run `securefedyj center approve`, then start the job again."


class Confirmation(Record):
    """What a center says once it has read its data."""

    # A hash of the terms and of this center's values, under a key that only it has. Others can tell from it
    # whether its values are those of an earlier fit with the same terms, and nothing else.
    mark: str = ""
    obstacle: Obstacle | None = None
    repeats: tuple[str, ...] = ()  # earlier results, which show nothing new, and which it takes despite the obstacle
    checked: Checked = Checked()
    counter: Count = 0  # of the fits that it was asked for. The others remember it


@dataclass(frozen=True)
class Confirmed:
    said: dict[str, Confirmation]

    @classmethod
    def parse(cls, statements: Mapping[str, bytes]) -> "Confirmed":
        return cls({name: Confirmation.parse(text, f"The confirmation of {name}") for name, text in statements.items()})

    @property
    def result(self) -> str:
        """Names the result before it is computed: the same terms on the same values give the same name."""
        marks = sorted(confirmation.mark for confirmation in self.said.values() if confirmation.mark)
        return hashlib.sha256(canonical_json(marks)).hexdigest()

    def settle(self) -> dict[str, Obstacle]:
        """The centers that the fit waits for, or a refusal. Every party comes to the same end."""
        refuse_problems({name: confirmation.checked for name, confirmation in self.said.items()})
        result = self.result
        obstacles = {
            name: own.obstacle for name, own in self.said.items() if own.obstacle and result not in own.repeats
        }
        waiting = {name: obstacle for name, obstacle in obstacles.items() if obstacle in WAITS}
        # While the fit waits for one center, there is no result for the others to approve.
        refusing = {
            name: it for name, it in obstacles.items() if it in REFUSALS and not (waiting and it == "unapproved")
        }
        if refusing:
            raise PolicyError(f"{in_words(refusing)} {HOW_TO_APPROVE}")
        return waiting


def in_words(obstacles: Mapping[str, Obstacle]) -> str:
    sentences = []
    for obstacle, words in (WAITS | REFUSALS).items():
        if names := [name for name, own in obstacles.items() if own == obstacle]:
            centers = ", ".join(names) if obstacle in WAITS else listed("center", names, most=len(names))
            sentences.append(words.format(centers=centers))
    return " ".join(sentences)
