"""All sign what was fitted; an outsider can check that; a newcomer can apply it; a center can erase its features."""

import json
import shutil
from contextlib import contextmanager

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from securefedyj import SecureFedYJError
from securefedyj.cli.arguments import parser
from securefedyj.cli.center import purge
from securefedyj.cli.verify import verify
from securefedyj.infra.gate import keys
from securefedyj.infra.gate.certificate import Certificate, sha256
from securefedyj.infra.site import center
from securefedyj.infra.site.commit import Turn
from securefedyj.infra.site.history import History
from securefedyj_core.protocol.identity import Member, Roster
from tests.command import securefedyj as command
from tests.federation.hospitals import ALBA, BRNO, CENTERS, CORDOBA, patients, three_tables
from tests.federation.test_commit import party_of_this_thread
from tests.federation.threads import COORDINATOR, Threads, labelled

pytestmark = pytest.mark.server

NEWCOMER = "delft"


def call(handler, *arguments):
    handler(parser().parse_args([str(argument) for argument in arguments]))


def with_other_lambda(parameters_file):
    document = json.loads(parameters_file)
    document["columns"]["crp"]["lambda"] += 1
    return json.dumps(document, indent=1).encode() + b"\n"


def signed_by(signers, certificate, parameters_file):
    """A certificate that is valid in itself: `signers` are all of its roster."""
    *centers, coordinator = [Member.of(name, key) for name, key in signers.items()]
    roster = Roster.of(coordinator, centers)
    changes = {"roster": roster.fingerprint, "parameters": sha256(parameters_file)}
    statement = certificate.statement.model_copy(update=changes)
    signatures = {name: statement.sign(key) for name, key in signers.items()}
    return Certificate(format_version=1, statement=statement, roster=roster, signatures=signatures)


@contextmanager
def before_joining(sites):
    larger = keys.load_roster(sites.folders[ALBA] / "roster.json")
    first = Roster.of(larger.coordinator, list(larger.centers[:3]))
    for folder in sites.folders.values():
        keys.save(folder / "roster.json", first)
    yield first
    for folder in sites.folders.values():
        keys.save(folder / "roster.json", larger)


@pytest.fixture(scope="module")
def fitted(s3_only, tmp_path_factory):
    """Three centers have fitted, and then a fourth has joined. Gives the sites, the fit, and the first roster."""
    sites = Threads(s3_only, tmp_path_factory.mktemp("sites"), [*CENTERS, NEWCOMER])
    tables = sites.offer("train", three_tables() | {NEWCOMER: patients(9)})
    with before_joining(sites) as first:
        parameters = sites.fit("train", columns=["crp"], standardize=False)
    return sites, tables, parameters, first


@pytest.fixture
def sites(fitted, tmp_path):
    """With each site's versions put back afterwards."""
    sites = fitted[0]
    stored = tmp_path / "versions"
    shutil.copytree(sites.folders[ALBA] / "state/versions", stored)
    yield sites
    for name in [*CENTERS, COORDINATOR]:
        shutil.copytree(stored, sites.folders[name] / "state/versions", dirs_exist_ok=True)


def test_an_outsider_verifies_the_parameters_and_notices_any_change(fitted, tmp_path):
    sites, _, parameters, roster = fitted
    certificate = sites.history(COORDINATOR).certificate_file(parameters.version)
    for name in CENTERS:
        assert sites.buckets[name].get(f"output/train/{parameters.version}/certificate.json") == certificate
        assert sites.history(name).certificate_file(parameters.version) == certificate
    path, beside = tmp_path / "params.json", tmp_path / "certificate.json"
    parameters.save(path)
    keys.save(tmp_path / "roster.json", roster)
    arguments = "verify", path, "--roster", tmp_path / "roster.json"
    signed = path.read_bytes()

    def refusal(parameters_file=signed, certificate_file=certificate, more=()):
        path.write_bytes(parameters_file)
        beside.write_bytes(certificate_file)
        with pytest.raises(SecureFedYJError) as error:
            call(verify, *arguments, *more)
        return str(error.value)

    assert "is not the file that was signed" in refusal(with_other_lambda(signed))
    assert "Name the roster that the federation had" in refusal(more=["--roster", sites.folders[ALBA] / "roster.json"])
    assert "copy both" in refusal(more=["--certificate", tmp_path / "absent.json"])
    assert "no valid signature" in refusal(certificate_file=certificate.replace(b'"train"', b'"other"'))
    short_of_one = json.loads(certificate)
    del short_of_one["signatures"][BRNO]
    assert f'no valid signature of member "{BRNO}"' in refusal(certificate_file=json.dumps(short_of_one).encode())
    strangers = {name: Ed25519PrivateKey.generate() for name in roster.names}
    forged = signed_by(strangers, Certificate.parse(certificate, ""), signed)
    assert "was signed by the roster" in refusal(certificate_file=forged.encode())
    assert "another roster" in refusal(certificate_file=forged.model_copy(update={"roster": roster}).encode())

    beside.write_bytes(certificate)
    path.write_bytes(signed.replace(b"\n", b"\r\n"))
    assert f"Verified: version {parameters.version}" in command(*arguments).stdout


@pytest.mark.parametrize("party", [BRNO, COORDINATOR])
def test_changed_parameters_are_not_applied(fitted, sites, party):
    version = fitted[2].version
    sites.configure(NEWCOMER, policy={"apply_certified": True})
    before = sites.outputs("train")
    path = sites.folders[party] / f"state/versions/{version}/params.json"
    path.write_bytes(with_other_lambda(path.read_bytes()))
    with pytest.raises(SecureFedYJError, match=f"{party}: state/versions/{version}/params.json was changed"):
        sites.apply("train", version)
    path.with_name("certificate.json").unlink()
    with pytest.raises(SecureFedYJError, match=r"differs from the coordinator's|has no certificate"):
        sites.apply("train", version)
    assert sites.outputs("train") == before


def assert_sits_out(sites, parameters, tables, reason):
    sites.assert_all_serve("train", parameters, {name: tables[name] for name in CENTERS})
    assert NEWCOMER not in sites.outputs("train") and not sites.history(NEWCOMER).versions()
    assert reason in [entry for entry in sites.audit(NEWCOMER) if entry["event"] == "warning"][-1]["message"]
    assert f"Every center but {NEWCOMER} has" in sites.run.coordinator.summary


def test_a_newcomer_applies_certified_parameters_only_if_its_policy_allows_and_it_knows_the_signers(fitted, sites):
    _, tables, parameters, _ = fitted
    sites.check("train")
    assert sites.run.said == [f"{NEWCOMER}: it joined after the last fit, and has no features yet. Fit again."]
    sites.configure(NEWCOMER, policy={"apply_certified": False})
    assert_sits_out(sites, sites.apply("train"), tables, "`apply_certified`")

    sites.configure(NEWCOMER, policy={"apply_certified": True})
    history = sites.history(COORDINATOR)
    known = {ALBA: keys.load_key(sites.folders[ALBA] / "center.key")}
    signers = known | {name: Ed25519PrivateKey.generate() for name in (BRNO, CORDOBA, COORDINATOR)}
    one_known = signed_by(signers, history.certificate(parameters.version), history.parameters_file(parameters.version))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(History, "certificate", lambda self, version: one_known)
        assert_sits_out(sites, sites.apply("train"), tables, "fewer than 2 centers")

    sites.assert_all_serve("train", sites.apply("train"), tables)
    assert sites.history(NEWCOMER).certificate(parameters.version) == history.certificate(parameters.version)


def test_a_newcomer_does_not_fail_a_reuse_but_is_not_left_serving_another_fit(s3_only, tmp_path):
    sites = Threads(s3_only, tmp_path, [*CENTERS, NEWCOMER])
    sites.configure(ALBA, policy={"least_changed_rows": 10})
    terms = {"columns": ["crp"], "standardize": False}
    tables = sites.offer("train", three_tables() | {NEWCOMER: patients(9)})
    with before_joining(sites):
        first = sites.fit("train", **terms)
    tables |= sites.offer("train", {ALBA: tables[ALBA][1:]})
    reused = sites.fit("train", **terms)
    assert reused.reused and reused.version == first.version
    assert_sits_out(sites, reused, tables, "had no part in the fit")
    assert [line for line in sites.run.said if line.startswith(f"{NEWCOMER}: it joined after")]

    tables |= sites.offer("train", {ALBA: patients(20, 200)})
    sites.assert_all_serve("train", sites.fit("train", **terms), tables)
    with pytest.raises(SecureFedYJError, match=f"{NEWCOMER}: it had no part in the fit {first.version}"):
        sites.apply("train", first.version)


def test_nothing_is_kept_if_a_center_signs_other_parameters(s3_only, tmp_path, monkeypatch):
    sites = Threads(s3_only, tmp_path)
    sites.offer("data", labelled(3))
    encode = center.encode
    monkeypatch.setattr(center, "encode", lambda fitted: encode(fitted) + b" " * (party_of_this_thread() == BRNO))
    with pytest.raises(SecureFedYJError, match=f"{BRNO}: it signed other parameters"):
        sites.fit("data", standardize=False)
    assert not sites.outputs("data") and not any(sites.history(name).versions() for name in sites.folders)


def test_purging_erases_features_and_working_copies_and_keeps_the_guards_records(s3_only, tmp_path):
    sites = Threads(s3_only, tmp_path)
    sites.configure(ALBA, policy={"least_changed_rows": 2})
    tables = sites.offer("data", labelled(3))
    older, newer = (sites.fit("data", standardize=False).version for _ in range(2))
    state = sites.folders[ALBA] / "state"
    kept = {path for path in state.rglob("*") if path.is_file()}
    assert any("refit" in path.parts for path in kept)
    for dataset in ("data", "data 2"):
        (state / f"spool/{older} {dataset}").mkdir()
    sites.buckets[ALBA].put(f"output/data/.staging/{older}/features.parquet", b"rows")
    arguments = "center", "purge", "data", "--config", sites.config(ALBA)

    files = sites.outputs("data")[ALBA]
    with pytest.raises(SecureFedYJError, match=f'no features of version "..".*{newer}.*Nothing was removed'):
        call(purge, *arguments, "--version", older, "--version", "..")
    running = Turn(state, "data")
    assert running.take_if_free()
    with pytest.raises(SecureFedYJError, match="A job is running"):
        call(purge, *arguments)
    running.release()
    assert sites.outputs("data")[ALBA] == files

    call(purge, *arguments, "--version", older)
    assert sites.outputs("data")[ALBA] == [key for key in files if older not in key]
    assert [path.name for path in state.glob("spool/*")] == [f"{older} data 2"]
    assert sites.served("data")[ALBA] == (newer, 3)

    assert newer in command(*arguments).stderr
    assert ALBA not in sites.outputs("data") and sites.buckets[ALBA].keys("input")
    assert all(path.exists() for path in kept)
    assert [entry["versions"] for entry in sites.audit(ALBA) if entry["event"] == "purged"] == [[older], [newer]]
    with pytest.raises(SecureFedYJError, match=f"{ALBA}: it serves no features"):
        sites.check("data")
    sites.assert_all_serve("data", sites.apply("data"), tables)
