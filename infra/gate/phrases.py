"""How a sentence leaves a center: as codes for the program's own phrases, and names that are public already.

    at the center   column "crp" holds 86.5 in row 17. Make it missing.
    it leaves as    2c8f1e07 "@" 91ab33d0 … 5e0c77a1 …. 0d41b9fe.   with the names ("crp",)
    it is read as   column "crp" holds … in row …. Make it missing.

A phrase is a string literal of the installed source, so a new message needs no entry anywhere. All that is neither a
phrase nor a public name becomes a blank: cells, numbers, paths and other libraries' text. Between double quotes,
where messages put what users wrote, a phrase does not count either.
"""

import ast
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import Field

import securefedyj_core
from securefedyj_core.records import Record

BLANK = "…"
LONGEST = 3000  # characters of a sentence. Coded, it must fit into a sign of life
PUNCTUATION = " .,:;?\"'`()[]=/"
# One word alone could be a cell. So it passes only as an option's name, or if it is one of these.
JOINING_WORDS = ("a", "is", "are", "it", "column", "columns", "center", "centers", "member", "members", "text", "true")

_TOKEN = re.compile(r"\w+(?:(?<=\d)[.,:/-]\d\w*)*|.", re.DOTALL)  # a word, a whole number or date, or one character
_BLANKS = re.compile(rf"{BLANK}(?:[ .,:/]*{BLANK})+")  # how many there were would show the shape of a value
_CODE = "[0-9a-f]{8}"

Tokens = tuple[str, ...]


class Wording(Record):
    code: str = Field(pattern=f"^({_CODE}|[@{BLANK}{re.escape(PUNCTUATION)}])*$")  # each @ stands for the next name
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, sentence: str, public_names: Iterable[str]) -> Self:
        tokens = _tokens(sentence[:LONGEST].encode(errors="replace").decode())
        public = _by_first_token(name for name in public_names if name.strip(PUNCTUATION))
        code, names = "", []
        at, is_in_quotes = 0, False
        while at < len(tokens):
            name = _longest(public, tokens, at)
            phrase = _phrase(tokens, at, is_in_quotes)
            if len(name) > len(phrase):
                code += "@"
                names.append("".join(name))
            elif phrase:
                code += _code_of("".join(phrase))
                is_in_quotes ^= phrase.count('"') % 2 == 1
            else:
                code += tokens[at] if tokens[at] in PUNCTUATION else BLANK
                is_in_quotes ^= tokens[at] == '"'
            at += max(len(name), len(phrase), 1)
        return cls(code=_BLANKS.sub(BLANK, code), names=tuple(names))

    def __str__(self) -> str:
        """In the words of this installation. A phrase that only another release has is a blank."""
        names, phrases = iter(self.names), _phrasebook().by_code

        def in_words(part: re.Match[str]) -> str:
            return next(names, BLANK) if part[0] == "@" else phrases.get(part[0], BLANK)

        return re.sub(f"@|{_CODE}", in_words, self.code)


def texts_in(document: object) -> Iterator[str]:
    """The keys and strings of a JSON document."""
    if isinstance(document, str):
        yield document
    elif isinstance(document, dict):
        yield from texts_in([*document, *document.values()])
    elif isinstance(document, list):
        for item in document:
            yield from texts_in(item)


class _Phrasebook(NamedTuple):
    phrases: dict[str, list[Tokens]]  # by their first token
    options: set[str]  # the literals of one word
    by_code: dict[str, str]


@cache
def _phrasebook() -> _Phrasebook:
    literals = {text for text in _literals() if re.search(r"\b[^\W\d]", text)}  # those with a word
    options = {text for text in literals if len(_tokens(text)) == 1}
    phrases = {text.strip(PUNCTUATION) for text in literals - options}.union(JOINING_WORDS)
    phrases |= {text[:1].upper() + text[1:] for text in phrases}
    return _Phrasebook(_by_first_token(phrases), options, {_code_of(text): text for text in phrases | options})


def _literals() -> Iterator[str]:
    """Those of an f-string are the parts between its braces."""
    infra_folder = Path(__file__).resolve().parents[1]
    for folder in (Path(securefedyj_core.__file__).parent, infra_folder, infra_folder.with_name("flows")):
        for path in folder.rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    yield node.value


def _phrase(tokens: Tokens, at: int, is_in_quotes: bool) -> Tokens:
    phrase = _longest(_phrasebook().phrases, tokens, at)
    if is_in_quotes:
        return phrase if '"' in phrase else ()  # then the quoted word is the program's own
    is_named_as_option = tokens[at - 1 : at] == ("`",) or tokens[at + 1 : at + 3] == (" ", "=")
    if not phrase and is_named_as_option and tokens[at] in _phrasebook().options:
        return (tokens[at],)
    return phrase


def _longest(known: dict[str, list[Tokens]], tokens: Tokens, at: int) -> Tokens:
    found = (run for run in known.get(tokens[at], ()) if tokens[at : at + len(run)] == run)
    return max(found, key=len, default=())


def _by_first_token(texts: Iterable[str]) -> dict[str, list[Tokens]]:
    known = defaultdict(list)
    for tokens in map(_tokens, filter(None, texts)):
        known[tokens[0]].append(tokens)
    return known


def _tokens(text: str) -> Tokens:
    return tuple(_TOKEN.findall(text))


def _code_of(phrase: str) -> str:
    return hashlib.sha256(phrase.encode(errors="replace")).hexdigest()[:8]
