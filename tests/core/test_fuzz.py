"""Seeded, bounded fuzzing of everything that parses a peer's or a file's bytes: it may refuse, and do nothing worse."""

import base64
import json
import random
import sys

import numpy as np
import psutil
import pytest

from securefedyj import Recipe
from securefedyj_core import records
from securefedyj_core.errors import SecureFedYJError
from securefedyj_core.exchange import Exchange, Purpose
from securefedyj_core.protocol import job as job_module
from securefedyj_core.protocol.declaration import Declaration, DeclaredColumns, Rules
from securefedyj_core.protocol.identity import Roster
from securefedyj_core.protocol.job import Job
from securefedyj_core.protocol.session import Session
from securefedyj_core.recipe.stored import decode, encode
from securefedyj_core.recipe.transformer import Transformer
from tests.core.federation import Federation, connected_sessions

ROUNDS = 1500
HEADROOM = 1 << 30  # bytes: less than a forged 32-bit length can ask for
ODD_VALUES = [
    *(None, True, -1, 0, 2**64, 10**400, 1e308, -5e-324, float("nan"), float("inf")),
    *("", " ", "../x", "\0", "\ud800", "é" * 5000, "1", "=", "9999-12-31T23:59:59-23:59", [], [[]], {}, {"": {}}),
]
RECIPE = {
    "describe": True,
    "numbers": {"impute": "mean", "valid": [0, 1e4]},
    "columns": {
        "a": {"winsorize": [0.1, 0.9], "transform": "box-cox", "scale": "robust", "impute": "median"},
        "c": {"kind": "category", "levels": [0, 1], "impute": "most-frequent", "most_missing": 0.5},
    },
    "split": {"test": 0.2, "folds": 2},
}
ODD_BYTES = [b"\xff" * 4, bytes(8), b"[" * 5000, b'{"a":' * 5000, b"9" * 5000, b"e999", b'"', b"\\u", b"\xc3"]


@pytest.fixture(autouse=True)
def memory_cap():
    if sys.platform != "linux":
        pytest.skip("only Linux enforces a cap on address space")
    import resource

    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + HEADROOM, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)


def mutated_bytes(data, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        new = rng.choice([b"", rng.randbytes(1), rng.randbytes(4), rng.choice(ODD_BYTES), data[:at]])
        data = data[:at] + new + data[at + rng.choice([0, 1, len(new), len(data)]) :]
    return data


def mutated_value(value, rng):
    """The same document with one part replaced, dropped or doubled."""
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if (action := rng.random()) < 0.8:
        value[key] = mutated_value(value[key], rng)
    elif action < 0.9:
        del value[key]
    elif isinstance(value, dict):
        value[str(rng.choice(ODD_VALUES))] = value[key]
    else:
        value.append(value[key])
    return value


def mutated_json(data, rng):
    return mutated_bytes(data, rng) if rng.random() < 0.3 else json.dumps(mutated_value(json.loads(data), rng)).encode()


def refusals(parse, valid, mutate):
    """How many mutants are refused. Any other exception ends the test."""
    parse(valid)
    rng, count = random.Random(0), 0
    for _ in range(ROUNDS):
        try:
            parse(mutate(valid, rng))
        except SecureFedYJError:
            count += 1
    return count


@pytest.fixture(scope="module")
def coordinator():
    return connected_sessions()[-1]


def test_a_roster_parses_or_is_refused(coordinator):
    valid = coordinator.roster.model_dump_json().encode()
    assert refusals(lambda data: Roster.parse(data, "roster").fingerprint, valid, mutated_json) > ROUNDS / 2


def test_a_declaration_parses_or_is_refused():
    valid = (
        Declaration(rules=Rules(least_count=5), offer=DeclaredColumns(kinds={"a": "numeric"}))
        .model_dump_json()
        .encode()
    )
    assert refusals(lambda data: Declaration.parse(data, "it"), valid, mutated_json) > ROUNDS / 2


@pytest.mark.parametrize("recipe", [None, RECIPE], ids=["version 1", "version 2"])
def test_parameters_that_parse_can_be_stored_and_applied(recipe):
    table = {"a": np.arange(1.0, 40) ** 2, "b": [], "c": np.arange(39) % 2}
    valid = encode(Federation([table] * 3, recipe=recipe).fit())

    def use(data):
        fitted = decode(data, "it")
        encode(fitted)
        Transformer(fitted, lambda warning: None)

    assert refusals(use, valid, mutated_json) > ROUNDS / 2


def test_a_recipe_parses_or_is_refused():
    assert refusals(Recipe.from_dict, RECIPE, mutated_value) > ROUNDS / 2


def test_a_job_parses_or_is_refused_whether_or_not_its_signature_holds(coordinator):
    key, member = coordinator._key, coordinator.roster.coordinator
    job = Job.new(kind="fit", roster="r", dataset="d", columns=["a"], exclude=["b"])

    def verify(data):
        return Job.verify(data.decode(errors="surrogateescape"), member).digest

    def sign_and_verify(text):
        return verify(base64.b64encode(key.sign(job_module._DOMAIN + text)) + b" " + text)

    assert refusals(verify, job.sign(key).encode(), mutated_bytes) > ROUNDS / 2
    assert refusals(sign_and_verify, job.model_dump_json().encode(), mutated_json) > ROUNDS / 2


@pytest.mark.parametrize("key", [b"", bytes(32), b"\1" + bytes(31), bytes(33)])
def test_a_degenerate_one_time_key_is_refused(key):
    sessions = [Session(old.roster, old.me, old._key, old._job) for old in connected_sessions()]
    hello = Exchange(Purpose.HELLO, {}, broadcast=key)
    messages = {session.me: session.send(hello).message for session in sessions[1:]}
    steps = sessions[0].connect()
    sessions[0].send(exchange := next(steps))
    with pytest.raises(SecureFedYJError, match=r"^c1: "):
        steps.send(sessions[0].receive(exchange, messages))


def test_the_fuzzer_finds_a_parser_that_does_not_catch_its_errors(monkeypatch):
    monkeypatch.setattr(records, "ValidationError", ZeroDivisionError)
    with pytest.raises(ValueError, match="validation error"):
        refusals(lambda data: Declaration.parse(data, "it"), b'{"rules": {"least_count": 1}}', mutated_json)


def test_the_cap_stops_a_parser_that_believes_a_length():
    with pytest.raises(MemoryError):
        refusals(lambda data: bytes(int.from_bytes(data[:4])), bytes(4), mutated_bytes)
