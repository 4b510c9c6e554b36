"""The `recipe` of a flow: a form or pasted TOML, a name in the coordinator's folder, or whatever `simulate` takes."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import PlainValidator

from securefedyj.recipe import Recipe, RecipeSource, as_document
from securefedyj_core.errors import InputError, listed
from securefedyj_core.recipe.document import RecipeDocument

RECIPES_FOLDER = "recipes"  # beside coordinator.toml
SUFFIX = ".toml"
MOST_QUOTED = 60  # characters of a name that is not found

# Prefect draws its form from the schema. The flow checks the value itself, and names every problem at once.
RecipeParameter = Annotated[
    RecipeSource, PlainValidator(lambda source: source, json_schema_input_type=str | Recipe | None)
]


def find_recipe(source: RecipeSource, coordinator_folder: Path, allow_paths: bool) -> RecipeDocument | None:
    """A name is looked up among the folder's files, and is never made into a path."""
    if not isinstance(source, str):
        return as_document(source)
    if not source.strip():  # a field of the form that was left empty
        return None
    if allow_paths and os.path.isfile(source):
        return as_document(source)
    files = {path.stem: path for path in (coordinator_folder / RECIPES_FOLDER).glob(f"*{SUFFIX}")}
    if path := files.get(source.strip().removesuffix(SUFFIX)):
        return as_document(path)
    if re.search(r"[=\[\n]", source.strip()) and not re.fullmatch(r"[^#\n]*\.toml", source.strip()):
        return _pasted(source)
    name = source if len(source) <= MOST_QUOTED else f"...{source[-MOST_QUOTED:]}"
    what = "no such file, and no such recipe" if allow_paths else "no such recipe"
    choices = f"It has the {listed('recipe', sorted(files))}." if files else f"Put it there, as NAME{SUFFIX}."
    raise InputError(f'"{name}": there is {what} in the folder "{RECIPES_FOLDER}" beside coordinator.toml. {choices}')


def _pasted(text: str) -> RecipeDocument | None:
    try:
        document = tomllib.loads(text.removeprefix("\N{BYTE ORDER MARK}"))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"The recipe's text is not valid TOML: {error}. Paste the whole file, with its lines."
        ) from None
    if not document:
        raise InputError("The recipe's text has nothing but comments. Paste the whole file, with its lines.")
    return as_document(document)
