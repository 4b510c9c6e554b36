"""What `check` says of the files that the guards keep."""

from collections.abc import Callable, Iterable
from functools import partial

from securefedyj.infra.gate import keys
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.guards.allowance import Allowance
from securefedyj.infra.site.guards.approvals import Approvals
from securefedyj.infra.site.guards.ledger import Ledger
from securefedyj.infra.site.guards.refit import FittedTables
from securefedyj.infra.site.guards.state import RESULTS_FOLDER, Counters, locked
from securefedyj.infra.site.guards.upgrade import upgrade_state
from securefedyj_core.errors import InputError


def damaged_guard_state(config: CenterConfig) -> list[str]:
    """One message for each file that cannot be read, with its remedy."""
    state = config.state
    if not state.is_dir():
        return []
    approvals = Approvals(state)
    readers: list[Callable[[], object]] = [partial(upgrade_state, config), partial(_read_sketches, config)]
    readers += [Allowance(state, path.stem, 0).load for path in sorted((state / RESULTS_FOLDER).glob("*.json"))]
    readers += [partial(approvals.load, path) for path in approvals.paths()]
    readers += [ledger.entries for ledger in Ledger.all_in(state)]
    return _faults([*readers, Counters(state).load])


def _read_sketches(config: CenterConfig) -> None:
    tables = FittedTables(config.state, keys.load_key(config.key))
    with locked(tables.folder):  # or a running job could remove a file that was just listed
        if faults := _faults(partial(tables.load, path) for path in tables.paths()):
            raise InputError(" ".join(faults))


def _faults(readers: Iterable[Callable[[], object]]) -> list[str]:
    messages = []
    for read in readers:
        try:
            read()
        except InputError as error:
            messages.append(str(error))
    return messages
