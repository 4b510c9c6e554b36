"""What each population has spent of its privacy budget: one file in state/ledger, which only ever grows.

ε and δ add up over fits, whatever was learnt from earlier ones. They are added as the decimals that were written,
so that ten fits of 0.1 fit into a budget of 1.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from pydantic import AwareDatetime, Field

from securefedyj.infra.gate.policy import Policy
from securefedyj.infra.site.guards.state import damaged, locked
from securefedyj.infra.storage.files import write_whole
from securefedyj_core.errors import InputError, PolicyError, listed
from securefedyj_core.privacy.noise import require_opendp
from securefedyj_core.recipe.document import PrivacyKeys
from securefedyj_core.records import Record, Versioned

if TYPE_CHECKING:  # it loads boto3, which `simulate` does without
    from securefedyj.infra.site.config import CenterConfig

LEDGER_FOLDER = "ledger"

Unit = Literal["row", "patient"]


class Charge(Record):
    epsilon: float = Field(gt=0)
    delta: float = Field(ge=0)
    unit: Unit
    holds_for_a_row: bool = False  # of a fit by patient. An earlier release's noise could be too small for that


class LedgerEntry(Record):
    job: str
    dataset: str
    begun: AwareDatetime
    charge: Charge | None  # None for a fit without [privacy], which no ε bounds


class StoredLedger(Versioned):
    NEWEST_VERSION = 2

    entries: tuple[LedgerEntry, ...]


class Spent(NamedTuple):
    epsilon: Decimal = Decimal(0)
    delta: Decimal = Decimal(0)

    @classmethod
    def on(cls, entries: Iterable[LedgerEntry]) -> Self:
        charges = [entry.charge for entry in entries if entry.charge]
        epsilon = sum((_as_written(charge.epsilon) for charge in charges), Decimal(0))
        return cls(epsilon, sum((_as_written(charge.delta) for charge in charges), Decimal(0)))


def check_privacy_terms(policy: Policy, privacy: PrivacyKeys | None, spent: Spent = Spent()) -> None:  # noqa: B008
    """Refuse a fit that the policy forbids. `privacy` is None for one without noise."""
    if privacy is None:
        if policy.require_privacy:
            raise PolicyError("its policy has `require_privacy`. Fit with a recipe that has a [privacy] table.")
        return
    require_opendp()
    left = _left(policy, spent)
    asked = {"ε": _as_written(privacy.epsilon), "δ": _as_written(privacy.delta)}
    if any(asked[symbol] > left[symbol] for symbol in left):
        rules = " and ".join({"ε": "`most_epsilon`", "δ": "`most_delta`"}[symbol] for symbol in left)
        raise PolicyError(
            f"its privacy budget has {_in_words(left)} left under {rules}, and the job asks for {_in_words(asked)}. "
            "Ask for less, or apply an earlier version, which is free.",
            public=[_in_words(left), _in_words(asked)],  # they follow from the policy and from earlier jobs' terms
        )


class Ledger:
    """Of one population at one center."""

    def __init__(self, state: Path, population: str, policy: Policy | None = None) -> None:
        self.population = population.casefold()  # as file systems may
        self._state, self._policy = state, policy or Policy()
        self._path = state / LEDGER_FOLDER / f"{self.population}.json"

    @classmethod
    def all_in(cls, state: Path) -> list[Self]:
        return [cls(state, path.stem) for path in sorted((state / LEDGER_FOLDER).glob("*.json"))]

    def check(self, privacy: PrivacyKeys | None) -> None:
        check_privacy_terms(self._policy, privacy, Spent.on(self.entries()))

    def charge(self, job: str, dataset: str | None, privacy: PrivacyKeys | None) -> None:
        """Before any share is sent, and never undone: a fit that fails may have opened its counts."""
        charge = None
        if privacy is not None:
            unit: Unit = "patient" if privacy.columns else "row"
            charge = Charge(epsilon=privacy.epsilon, delta=privacy.delta, unit=unit, holds_for_a_row=True)
        with locked(self._path.parent):
            earlier = self.entries()
            check_privacy_terms(self._policy, privacy, Spent.on(earlier))
            entry = LedgerEntry(job=job, dataset=dataset or "", begun=datetime.now(UTC), charge=charge)
            stored = StoredLedger(format_version=StoredLedger.NEWEST_VERSION, entries=(*earlier, entry))
            write_whole(self._path, stored.model_dump_json(indent=1).encode())

    def entries(self) -> Sequence[LedgerEntry]:
        try:
            return StoredLedger.parse(self._path.read_bytes(), self._path.name).entries
        except FileNotFoundError:
            return ()
        except (InputError, OSError):
            raise damaged(self._state, self._path, "the privacy budget then forgets all that was spent") from None

    def in_words(self) -> list[str]:
        entries = self.entries()
        charges, spent = [entry.charge for entry in entries if entry.charge], Spent.on(entries)
        subject = f'Privacy budget of the population "{self.population}":'
        total = _in_words({"ε": spent.epsilon, "δ": spent.delta})
        left = _left(self._policy, spent)
        limit = f"{_in_words(left)} left" if left else "no limit is set (`most_epsilon`, `most_delta`)"
        lines = [f"{subject} {total} spent in {_fits(len(charges), 'private')}; {limit}."]
        if len({charge.unit for charge in charges}) > 1:
            lines.append(f"{subject} some fits had the row as their unit, so the total holds for a row, not a patient.")
        if earlier := [charge for charge in charges if charge.unit == "patient" and not charge.holds_for_a_row]:
            fits = _fits(len(earlier), "earlier")
            lines.append(f"{subject} {fits} by patient may have cost a row twice the ε charged, if `most_rows` was 1.")
        if plain := [entry for entry in entries if entry.charge is None]:
            datasets = listed("dataset", list(dict.fromkeys(entry.dataset for entry in plain)))
            lines.append(
                f"{subject} outside the guarantee: {_fits(len(plain), 'other')} of the {datasets}, "
                f"last in the job {plain[-1].job}."
            )
        return lines


def budgets_in_words(config: "CenterConfig") -> list[str]:
    """For every population that a dataset has now, or that has a ledger."""
    populations = {dataset.population.casefold() for dataset in config.datasets.values()}
    populations.update(ledger.population for ledger in Ledger.all_in(config.state))
    return [line for name in sorted(populations) for line in Ledger(config.state, name, config.policy).in_words()]


def _left(policy: Policy, spent: Spent) -> dict[str, Decimal]:
    """Of those of the two that have a limit."""
    limits = {"ε": (policy.most_epsilon, spent.epsilon), "δ": (policy.most_delta, spent.delta)}
    return {symbol: max(_as_written(most) - used, Decimal(0)) for symbol, (most, used) in limits.items() if most}


def _as_written(number: float) -> Decimal:
    return Decimal(repr(number))


def _in_words(amounts: dict[str, Decimal]) -> str:
    return " and ".join(f"{symbol} = {float(amount):.12g}" for symbol, amount in amounts.items())


def _fits(count: int, kind: str) -> str:
    return f"{count:,} {kind} fit{'s' * (count != 1)}"
