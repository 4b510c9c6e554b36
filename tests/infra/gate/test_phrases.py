import ast

import pytest
from pydantic import ValidationError

from securefedyj.infra.gate import phrases
from securefedyj.infra.gate.failures import redact
from securefedyj.infra.gate.liveness import MAX_SIGN_BYTES
from securefedyj.infra.gate.phrases import Wording
from securefedyj_core.errors import InputError, PolicyError, listed
from securefedyj_core.protocol.confirmation import REFUSALS, WAITS
from securefedyj_core.protocol.stops import WORDS
from tests.test_layout import ROOT


def heard(sentence, *public):
    return str(Wording.parse(Wording.of(sentence, public).model_dump_json(), "it"))


def messages_in_the_source():
    """With a public name in place of each part that is computed."""
    for path in [*(ROOT / "infra").rglob("*.py"), *(ROOT / "securefedyj_core").rglob("*.py")]:
        for call in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("Error") and call.args:
                parts = getattr(call.args[0], "values", [call.args[0]])
                yield "".join(part.value if isinstance(part, ast.Constant) else "§" for part in parts)


def test_every_message_of_the_program_arrives_whole():
    messages = [*messages_in_the_source(), *WORDS.values(), *(WAITS | REFUSALS).values()]
    assert len(messages) > 200
    assert [message for message in messages if heard(message, "§") != message] == []


@pytest.mark.parametrize("name", ["crp", "Größe (cm)", 'the "best" one', "a, b", "12.5", "@", "…", "0badc0de"])
def test_a_public_name_arrives_however_it_is_spelt(name):
    message = f"{listed('column', [name, 'x'])}: a value is infinite. Make it missing."
    assert heard(message, name, "x") == message


@pytest.mark.parametrize(
    "value", ["Zebediah", "-12.5", "1e-07", "10.37", "1961-02-03", "12:30", "yes", "0badc0de", "李"]
)
def test_a_value_becomes_one_blank(value):
    assert (
        heard(f'column "crp" holds {value}. Export it again.', "crp", "10", " ", ".")
        == 'column "crp" holds …. Export it again.'
    )


@pytest.mark.parametrize("cell", ["missing", "Make it missing", "it is not in the text"])
def test_a_quoted_cell_is_blank_even_if_the_program_has_its_words(cell):
    assert heard(f'column "crp" holds "{cell}".', "crp") == 'column "crp" holds "…".'


def test_an_options_name_arrives():
    assert heard("Set decimal = 7, or `least_rows`.") == "Set decimal = …, or `least_rows`."


def test_the_code_cannot_hold_text():
    with pytest.raises(ValidationError):
        Wording(code="Zebediah")


def test_a_phrase_of_another_release_is_a_blank():
    assert str(Wording(code='00000000 "@" "@"', names=("crp",))) == '… "crp" "…"'


@pytest.mark.parametrize("word", ["a ", "李,"])
def test_the_longest_sentence_fits_into_a_sign_of_life(word):
    assert 2 * len(Wording.of(word * 10_000, ["李"]).model_dump_json().encode()) < MAX_SIGN_BYTES - 4096


def test_a_center_keeps_the_full_text_and_says_that_there_is_more(caplog):
    failure = redact(PolicyError('column "crp" holds 17.', "row 3"), "alba", ["crp"])
    assert str(failure) == 'alba: column "crp" holds …. Its own log has the full text.'
    assert failure.kind is PolicyError and failure.full_text == 'alba: column "crp" holds 17.'
    assert "holds 17. row 3" in caplog.text


def test_a_party_that_is_no_member_is_not_named():
    assert "Zebediah" not in str(redact(InputError("it failed.", party="Zebediah"), "alba"))


def test_nothing_leaves_if_the_phrases_cannot_be_read(monkeypatch):
    monkeypatch.setattr(phrases, "_phrasebook", lambda: 1 / 0)
    assert str(redact(InputError("Zebediah"), "alba")) == "alba: it failed. Its own log has the full text."
