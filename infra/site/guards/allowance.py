"""`most_fits`: how many new results a dataset may still have, and the lock after a fit that its rows contradict.

Whether a center goes on, declines or refuses depends on its values, so a job counts once the center has read its
table for it. That pays for all jobs on the same terms, up to and including their next result: a nightly schedule that
waits for rows, or a table that is being mended, uses up one fit and no more.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import AwareDatetime

from securefedyj.infra.site.guards.state import RESULTS_FOLDER, damaged, locked
from securefedyj.infra.storage.files import write_whole
from securefedyj_core.errors import InputError, PolicyError
from securefedyj_core.records import Record, Versioned

REFILL = timedelta(days=30)


class CountedFit(Record):
    first_begun: AwareDatetime
    result: str = ""  # none while the jobs on these terms have only been declined or refused
    mark: str = ""  # this center's own part of the result's name
    terms: str = ""  # their hash, while there is no result
    is_approved: bool = False


class CountedFits(Versioned):
    NEWEST_VERSION = 2

    results: tuple[CountedFit, ...] = ()
    contradicted_by: str | None = None  # a keyed hash of the table and its options


class Allowance:
    """One dataset's file in state/results. Results stay in it for good, so that repeating one stays free."""

    def __init__(self, state: Path, dataset: str, most_fits: int) -> None:
        self._state = state
        self._path = state / RESULTS_FOLDER / f"{dataset}.json"
        self._most = most_fits

    def left(self) -> int:
        """It starts at `most_fits`, and grows back to that by one every 30 days."""
        times = sorted(fit.first_begun for fit in self.load().results if not fit.is_approved)
        full_again = datetime.fromtimestamp(0, UTC)
        for time in times:
            full_again = min(max(full_again, time) + REFILL, time + self._most * REFILL)
        missing = -(min(_now() - full_again, timedelta(0)) // REFILL)
        return max(0, self._most - missing)

    def is_spent(self, terms: str) -> bool:
        return self._most > 0 and not self._is_paid(terms) and self.left() == 0

    def results_with(self, mark: str) -> tuple[str, ...]:
        """The earlier results that a fit with this mark could repeat."""
        return tuple(fit.result for fit in self.load().results if fit.mark == mark)

    def count_question(self, terms: str) -> None:
        """Before the center says anything that follows from its values."""
        with locked(self._path.parent):
            if self._most and not self._is_paid(terms):
                self._refuse_if_spent(terms)
                self._save([*self.load().results, CountedFit(first_begun=_now(), terms=terms)], self.contradicted_by)

    def count_result(self, terms: str, mark: str, result: str, is_approved: bool) -> None:
        """Before any share is sent, and never undone: a fit that fails may have opened bits."""
        with locked(self._path.parent):
            if not is_approved:
                self._refuse_if_spent(terms)
            earlier = self.load().results
            paid = next((fit.first_begun for fit in earlier if fit.terms == terms), _now())
            new = CountedFit(first_begun=paid, result=result, mark=mark, is_approved=is_approved)
            self._save([*(fit for fit in earlier if fit.terms != terms), new], self.contradicted_by)

    @property
    def contradicted_by(self) -> str | None:
        return self.load().contradicted_by

    def set_lock(self, table: str | None) -> None:
        """While the table and its options have this hash, the center takes no new result. None unlocks."""
        with locked(self._path.parent):
            if table != self.contradicted_by:
                self._save(self.load().results, table)

    def load(self) -> CountedFits:
        try:
            return CountedFits.parse(self._path.read_bytes(), self._path.name)
        except FileNotFoundError:
            return CountedFits(format_version=CountedFits.NEWEST_VERSION)
        except (InputError, OSError):
            raise damaged(self._state, self._path, "`most_fits` then counts that dataset from zero") from None

    def _is_paid(self, terms: str) -> bool:
        return any(fit.terms == terms for fit in self.load().results)

    def _refuse_if_spent(self, terms: str) -> None:
        if self.is_spent(terms):
            raise PolicyError("another job has just taken the last fit that its `most_fits` allows.")

    def _save(self, fits: Iterable[CountedFit], contradicted_by: str | None) -> None:
        version = CountedFits.NEWEST_VERSION
        stored = CountedFits(format_version=version, results=tuple(fits), contradicted_by=contradicted_by)
        write_whole(self._path, stored.model_dump_json(indent=1, exclude_defaults=True).encode())


def _now() -> datetime:
    return datetime.now(UTC)
