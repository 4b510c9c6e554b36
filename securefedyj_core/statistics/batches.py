"""Signs of integers of many widths, computed in batches of about one width each."""

from collections.abc import Callable, Sequence

import numpy as np

from securefedyj_core.arrays import Ints
from securefedyj_core.exchange import Rounds, together
from securefedyj_core.mpc.holder import BitShare, ShareHolder

LARGEST_BATCH = 2048  # signs computed as one array; more would leave the processor's cache
WORTH_A_BATCH = 1 << 14  # bits of padding that cost as much as one more batch does


def batches_by_width(widths: Ints, largest: int = LARGEST_BATCH) -> list[Ints]:
    """The indices, in batches that each pay for their widest member."""
    order = np.argsort(widths, kind="stable")
    batches = []
    while len(order):
        next_widths = widths[order[:largest]]
        padding = next_widths * np.arange(1, len(next_widths) + 1) - np.cumsum(next_widths)  # if it ended at each
        size = np.count_nonzero(padding <= WORTH_A_BATCH)
        batches.append(order[:size])
        order = order[size:]
    return batches


class Shelves:
    """The public layout of shares that are kept between iterations. Each batch of columns has a width of its own."""

    def __init__(self, widths: Ints) -> None:
        self.widths, self.batches = widths, batches_by_width(widths)
        self.batch_of, self.place_of = np.zeros((2, len(widths)), np.int64)
        for number, batch in enumerate(self.batches):
            self.batch_of[batch], self.place_of[batch] = number, np.arange(len(batch))

    def batches_of(self, columns: Ints, widths: Ints) -> list[Ints]:
        """`batches_by_width` for questions about these columns, such that each batch reads from one shelf."""
        kept_in = self.batch_of[columns]
        by_shelf = (np.flatnonzero(kept_in == number) for number in np.unique(kept_in))
        return [questions[batch] for questions in by_shelf for batch in batches_by_width(widths[questions])]


def signs_in_batches(
    holder: ShareHolder, batches: Sequence[Ints], signs_of: Callable[[Ints], Rounds[BitShare | None]]
) -> Rounds[BitShare | None]:
    """All batches in the same rounds, and their signs back in the order of the indices."""
    signs = yield from together([signs_of(batch) for batch in batches])
    if not holder.computes:
        return None
    return BitShare.gather([sign for sign in signs if sign], batches)
