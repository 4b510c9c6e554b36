"""The recipe as users hold it."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from securefedyj.infra.storage.files import read_bounded
from securefedyj_core.errors import InputError
from securefedyj_core.recipe.document import RecipeDocument
from securefedyj_core.recipe.problems import parse_recipe

MAX_FILE_BYTES = 1 << 22
MAX_RECIPE_BYTES = 500_000  # what a job carries through Prefect
COMMENT_LINE = re.compile(r"^[ \t]*+#.*\n?", re.MULTILINE)
STRING_OR_COMMENT = re.compile(r""""(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|#.*""")
DEEP_KEY = re.compile(r"(?:\.[ \t]*+[\w-]++[ \t]*+){16}")


class Recipe(RecipeDocument):
    """How each column of the centers' tables becomes features. docs/recipe.md lists the keys."""

    __module__ = "securefedyj"

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """From a TOML file. Refuses with every problem at once."""
        return parse_recipe(cls, read_recipe(Path(path)), str(path))

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        """From the keys of the file.

        >>> Recipe.from_dict({"columns": {"chol": {"imput": "median"}}})  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        securefedyj_core.errors.InputError: ... [columns.chol]: there is no key `imput`. The nearest is `impute`.
        """
        return parse_recipe(cls, _plain(document), "The recipe")

    def __reduce__(self) -> tuple[object, ...]:
        return Recipe.from_dict, (self.as_dict(),)  # a pickle holds the versioned format, and no inner class


RecipeSource = Recipe | Mapping[str, Any] | str | os.PathLike[str] | None


def as_document(source: RecipeSource) -> RecipeDocument | None:
    """What every `recipe=` takes."""
    if source is None:
        return None
    if isinstance(source, str | os.PathLike):
        source = Recipe.load(source)
    if not isinstance(source, Recipe | Mapping):
        raise InputError("`recipe` must be a Recipe, a dictionary, or the path of a recipe file.")
    return parse_recipe(
        RecipeDocument, source.as_dict() if isinstance(source, Recipe) else _plain(source), "The recipe"
    )


def read_recipe(path: Path) -> dict[str, Any]:
    stored = read_bounded(path, MAX_FILE_BYTES, "Name a recipe file; `securefedyj recipe init` drafts one.")
    try:
        return parse_toml(stored.decode("utf-8-sig"), str(path))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Save it as UTF-8.") from None


def parse_toml(text: str, what: str) -> dict[str, Any]:
    """The keys of a recipe's text, not yet validated."""
    text = text.replace("\r\n", "\n")
    if len(COMMENT_LINE.sub("", text).encode(errors="replace")) > MAX_RECIPE_BYTES:
        raise InputError(
            f"{what} is too large: a recipe takes at most {MAX_RECIPE_BYTES // 1000} kB beside its comments. "
            "Put what many columns share under [numbers]."
        )
    if DEEP_KEY.search(STRING_OR_COMMENT.sub("_", text)):  # tomllib's time grows with the square of a key's parts
        raise InputError(f"{what} has a key with too many dots. Put a column's name that holds dots in quotes.")
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{what} is not valid TOML: {str(error)[-200:]}. Correct it.") from None
    except ValueError:
        raise InputError(f"{what} has a number with thousands of digits. Correct it.") from None
    if not document:
        raise InputError(
            f"{what} is empty: it has no keys, as after a `recipe init` that failed. "
            "Draft it again or, for the defaults, give no recipe."
        )
    return document


def _plain(value: Any) -> Any:
    """Levels often come from pandas or NumPy."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    return [_plain(each) for each in value] if isinstance(value, list | tuple | range) else value
