"""Every center holds the same version, whatever fails. Each write of the commit is tried, without Prefect."""

import itertools
import threading
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import pytest

from securefedyj import SecureFedYJError
from securefedyj.infra.data.features import folders_among, version_of
from securefedyj.infra.gate import mailbox
from securefedyj.infra.site import commit
from securefedyj.infra.site.commit import Write
from securefedyj.infra.storage.folders import LocalStore
from securefedyj.infra.storage.s3 import S3Store
from securefedyj_core.errors import Cancellation
from tests.federation.hospitals import BRNO, CENTERS
from tests.federation.threads import COORDINATOR, Killed, Threads, labelled

DATASET = "data"
NO_SEARCH = {"columns": {"x": {"kind": "flag"}}}  # the last stage is the same, and comes after the fewest rounds
KEEPING = [Write.KEEP_CERTIFICATE, Write.KEEP_PARAMETERS, Write.LATEST_FIT]
STAGING = [Write.STAGE_FEATURES, *[Write.STAGE_FILE] * 3, Write.PROMISE, Write.VOTE]
PUBLISHING = [Write.PUBLISH_CERTIFICATE, *[Write.PUBLISH_FILE] * 4]
ENDING = [Write.LATEST, Write.AUDIT, Write.FORGET_PROMISE, Write.RECEIPT]
WRITES = {
    ("fit", "center"): [*STAGING, *KEEPING, *PUBLISHING, *ENDING],
    ("fit", COORDINATOR): [
        Write.PROMISE,
        Write.OUTCOME,
        Write.ANNOUNCE,
        *KEEPING,
        Write.FORGET_PROMISE,
        Write.RUN_RECORD,
    ],
    ("apply", "center"): [*STAGING, *PUBLISHING, *ENDING],
    ("apply", COORDINATOR): [Write.OUTCOME, Write.ANNOUNCE],
}
# These are tried in every run of CI. The others are slow only together.
ALWAYS = {
    ("fit", "center", "kill", "after", Write.VOTE),
    ("fit", "center", "kill", "before", Write.LATEST),
    ("fit", "center", "cancel", "after", Write.STAGE_FEATURES),
    ("fit", COORDINATOR, "kill", "before", Write.OUTCOME),
    ("fit", COORDINATOR, "kill", "after", Write.OUTCOME),
    ("fit", COORDINATOR, "cancel", "before", Write.OUTCOME),
    ("fit", COORDINATOR, "cancel", "after", Write.OUTCOME),
    ("apply", "center", "kill", "before", Write.LATEST),
}


def points():
    """The centers take turns. An apply makes a fit's writes, but for a few: there, only kills are tried."""
    centers = itertools.cycle(CENTERS)
    for (kind, role), writes in WRITES.items():
        actions = ["kill", "cancel"] if kind == "fit" else ["kill"]
        for (number, write), moment, action in itertools.product(enumerate(writes), ["before", "after"], actions):
            party = next(centers) if role == "center" else COORDINATOR
            marks = [pytest.mark.server if (kind, role, action, moment, write) in ALWAYS else pytest.mark.slow]
            name = f"{kind}-{role}-{action}-{moment}-{number}-{write.name}"
            yield pytest.param(kind, party, action, moment, number, id=name, marks=marks)


def party_of_this_thread():
    name = threading.current_thread().name
    return name if name in CENTERS else COORDINATOR


@contextmanager
def at_write(party, moment, number, action):
    """Call `action` in the party's thread, just before or after its write of that number."""
    reached = Counter()

    def hook(this_moment, write):
        if party_of_this_thread() == party:
            reached[this_moment] += 1
            if (this_moment, reached[this_moment]) == (moment, number + 1):
                action()

    with mock.patch.object(commit, "_reached", hook):
        yield
    assert reached[moment] > number, "that write was never reached"


@pytest.fixture(scope="module")
def sites(s3_only, tmp_path_factory):
    """With a first fit. Each test starts from what the one before it left. Two centers write to disk, one to S3."""
    sites = Threads(s3_only, tmp_path_factory.mktemp("sites"))
    sites.buckets = {name: LocalStore(sites.folders[name] / "data") for name in CENTERS if name != BRNO}
    sites.offer(DATASET, labelled(2, 1))
    sites.fit(DATASET, recipe=NO_SEARCH)
    return sites


@pytest.fixture(autouse=True)
def prompt_probes(monkeypatch):
    monkeypatch.setattr(mailbox, "SHORTEST_PROBE", 0.3)


def grow(sites):
    """One more row, so that each job's features can be told from the last one's."""
    _, rows = sites.served(DATASET)[BRNO]
    return sites.offer(DATASET, labelled(rows + 1, 1))


def run(sites, kind):
    return sites.fit(DATASET, recipe=NO_SEARCH) if kind == "fit" else sites.apply(DATASET)


def published(sites):
    return {name: [key for key in keys if ".staging" not in key] for name, keys in sites.outputs(DATASET).items()}


def assert_nothing_is_left_over(sites):
    outputs, (latest, _) = sites.outputs(DATASET), sites.served(DATASET)[BRNO]
    assert not [key for keys in outputs.values() for key in keys if ".staging" in key]
    assert not sites.mailbox.keys("")
    versions = sites.history(COORDINATOR).versions()
    for name, folder in sites.folders.items():
        assert sites.history(name).versions() == versions
        assert sites.history(name).latest_fit(DATASET) == latest
        assert not [*folder.glob("state/promises/*"), *folder.glob("state/spool/*"), *folder.glob("state/running/*")]
    for keys in outputs.values():
        assert sum("/features." in key for key in keys) == sum(key.endswith("/manifest.json") for key in keys)
        folders = folders_among(key.removeprefix("output/") for key in keys)
        assert set(map(version_of, folders)) == set(versions)


@pytest.mark.parametrize(("kind", "party", "action", "moment", "number"), list(points()))
def test_all_centers_end_with_one_version_whichever_write_is_interrupted(sites, kind, party, action, moment, number):
    served_before, files_before = sites.served(DATASET), published(sites)
    last_outcome = sites.history(COORDINATOR).outcome(DATASET)
    tables = grow(sites)

    result = None
    with at_write(party, moment, number, lambda: sites.run.kill(party) if action == "kill" else sites.run.cancel()):
        try:
            result = run(sites, kind)
        except (SecureFedYJError, Killed) as error:
            failure = error
    outcome = sites.history(COORDINATOR).outcome(DATASET)
    is_committed = outcome != last_outcome

    if result:
        assert sites.served(DATASET) == dict.fromkeys(CENTERS, (result.version, len(tables[BRNO])))
    elif action == "cancel":
        assert isinstance(failure, Cancellation) and not is_committed
    elif party != COORDINATOR:
        assert failure.party == party and ("is committed" in str(failure)) == is_committed
    if not is_committed:
        assert (sites.served(DATASET), published(sites)) == (served_before, files_before)

    if action == "kill":
        sites.restart()
        sites.check(DATASET)
    if is_committed:
        sites.assert_all_serve(DATASET, sites.latest(DATASET), tables)
        assert sites.latest(DATASET).version == outcome.version
    else:
        assert sites.served(DATASET) == served_before
    assert_nothing_is_left_over(sites)


@pytest.mark.server
@pytest.mark.parametrize(("moment", "is_too_late"), [("before", False), ("after", True)])
def test_a_center_can_cancel_only_until_it_has_voted(sites, moment, is_too_late):
    before, tables = sites.served(DATASET), grow(sites)

    def cancel():
        sites.run.centers[BRNO].interrupt(Cancellation("its run was cancelled in Prefect."))

    with at_write(BRNO, moment, STAGING.index(Write.VOTE), cancel):
        if is_too_late:
            sites.assert_all_serve(DATASET, run(sites, "fit"), tables)
        else:
            with pytest.raises(Cancellation, match=f"{BRNO}: its run was cancelled"):
                run(sites, "fit")
            assert sites.served(DATASET) == before
    assert_nothing_is_left_over(sites)


@pytest.mark.server
@pytest.mark.parametrize("kind", ["fit", "apply"])
def test_the_listed_writes_are_all_that_the_last_stage_makes(sites, kind, monkeypatch):
    grow(sites)
    made, inside, unlisted = {name: [] for name in sites.folders}, set(), []

    def hook(moment, write):
        if moment == "before":
            made[party_of_this_thread()].append(write)
        (inside.add if moment == "before" else inside.remove)(party_of_this_thread())

    def watched(method):
        def write(store, key, *arguments, **options):
            party = party_of_this_thread()
            is_at_work = threading.current_thread().name in (*CENTERS, "MainThread") and made[party]
            is_sweeping = getattr(store, "bucket", None) == sites.mailbox.bucket and method.__name__ == "delete"
            if is_at_work and party not in inside and not is_sweeping:
                unlisted.append((party, method.__name__, key))
            return method(store, key, *arguments, **options)

        return write

    monkeypatch.setattr(commit, "_reached", hook)
    for store, name in itertools.product([LocalStore, S3Store], ["put", "upload", "move", "delete"]):
        monkeypatch.setattr(store, name, watched(getattr(store, name)))
    run(sites, kind)
    assert unlisted == []
    assert made == {name: WRITES[kind, "center" if name in CENTERS else name] for name in made}
    assert {write for writes in WRITES.values() for write in writes} == set(Write)
