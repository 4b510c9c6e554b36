"""securefedyj center init, coordinator init and set-expiry, and roster"""

from argparse import Namespace

from securefedyj.cli.console import print_table, say
from securefedyj.infra.gate import keys
from securefedyj.infra.site.config import CoordinatorConfig, coordinator_path
from securefedyj.infra.site.probes import advice_on_size
from securefedyj.infra.site.templates import init_site
from securefedyj.infra.storage.s3 import EXPIRY_DAYS
from securefedyj_core.errors import InputError
from securefedyj_core.protocol.identity import COORDINATOR, Roster, fingerprint


def init_center(arguments: Namespace) -> None:
    _init(arguments, arguments.name)
    say("Next: list your datasets in center.toml, and send the entry to the coordinator.")


def init_coordinator(arguments: Namespace) -> None:
    _init(arguments, None)
    say("Next: collect the centers' entries, and run `securefedyj roster build`.")


def _init(arguments: Namespace, name: str | None) -> None:
    member, entry = init_site(arguments.dir, name, arguments.prefect_api_url, arguments.mailbox, arguments.endpoint_url)
    print(f"Public entry, saved as {entry}:\n{entry.read_text('utf-8')}Fingerprint: {fingerprint(member.raw_key)}")


def set_expiry(arguments: Namespace) -> None:
    mailbox = CoordinatorConfig.load(arguments.config or coordinator_path()).mailbox
    others = mailbox.store().add_expiry_rules()
    print(f"All objects under {mailbox.location} now expire after {EXPIRY_DAYS} days. Other rules kept: {others}.")


def build_roster(arguments: Namespace) -> None:
    members = [keys.load_entry(path) for path in arguments.entries]
    coordinators = [member for member in members if member.name == COORDINATOR]
    if len(coordinators) != 1:
        raise InputError("A roster has exactly one coordinator. Name its entry, coordinator.entry.json, once.")
    roster = Roster.of(
        coordinators[0], [member for member in members if member.name != COORDINATOR], arguments.threshold
    )
    keys.save(arguments.out, roster)
    _show(roster)
    if advice := advice_on_size(len(roster.centers)):
        say(f"note: {advice}")
    say(f"Wrote {arguments.out}. Give it to every center, and confirm its fingerprint with each by another channel.")


def show_roster(arguments: Namespace) -> None:
    _show(keys.load_roster(arguments.roster))


def check_roster(arguments: Namespace) -> None:
    roster = keys.load_roster(arguments.roster)
    if arguments.fingerprint not in (None, roster.fingerprint):
        raise InputError(f"This roster's fingerprint is {roster.fingerprint}. Do not use it: ask for the right file.")
    for member in map(keys.load_entry, arguments.entry):
        if not roster.lists(member):
            raise InputError(
                f'The roster does not list "{member.name}" with this key. Have it rebuilt with this entry.'
            )
    print(f"The roster is in order: {roster.fingerprint}")


def _show(roster: Roster) -> None:
    computing = roster.names[: len(roster.committee.computing)]
    rows = [(m.name, "yes" if m.name in computing else "no", fingerprint(m.raw_key)) for m in roster.members]
    print_table(["member", "computes", "key fingerprint"], rows)
    print(f"Secret against any {roster.threshold} of the {len(roster.centers)} parties, with the coordinator.")
    print(f"Roster fingerprint: {roster.fingerprint}")
