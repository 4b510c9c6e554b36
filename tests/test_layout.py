"""Imports run one way, the core does no I/O, and the package that is built is the one in the checkout."""

import ast
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SOURCE_FOLDERS = ["securefedyj", "flows", "tasks", "infra", "securefedyj_core"]

# A module may import from its own room and from those after it. It belongs to the room with the longest name.
ROOMS = [
    "securefedyj.__main__",
    "securefedyj.cli",
    "securefedyj.flows",
    "securefedyj.tasks",
    "securefedyj",
    "securefedyj.infra.local",
    "securefedyj.infra.site",
    "securefedyj.infra.export",
    "securefedyj.infra.advice",
    "securefedyj.infra.data",
    "securefedyj.infra.report",
    "securefedyj.infra.tables",
    "securefedyj.infra.gate",
    "securefedyj.infra.storage",
    "securefedyj.infra",
    "securefedyj_core.protocol",
    "securefedyj_core.privacy",
    "securefedyj_core.recipe",
    "securefedyj_core.steps",
    "securefedyj_core.statistics",
    "securefedyj_core.expressions",
    "securefedyj_core.summaries",
    "securefedyj_core.mpc",
    "securefedyj_core",
]
# All that the core may import. None of it is used to reach a file, a socket or another process.
CORE_MAY_IMPORT = {
    *("abc", "base64", "binascii", "bisect", "collections", "contextlib", "dataclasses", "datetime", "decimal"),
    *("difflib", "enum", "fnmatch", "fractions", "functools", "gc", "hashlib", "itertools", "json", "math", "numbers"),
    *("operator", "re", "secrets", "statistics", "struct", "sys", "typing", "unicodedata", "warnings"),
    *("cryptography", "gmpy2", "numpy", "opendp", "pydantic", "scipy", "threadpoolctl", "securefedyj_core"),
}
IO_CALLS = {"open", "print", "input", "np.load", "np.save", "np.savez", "np.fromfile", "np.memmap"}


def sources():
    """Each source file, by the name of its module. `rglob` does not follow the links in securefedyj/."""
    found = {}
    for folder in SOURCE_FOLDERS:
        prefix = () if folder.startswith("securefedyj") else ("securefedyj",)
        for path in (ROOT / folder).rglob("*.py"):
            found[".".join(prefix + path.relative_to(ROOT).with_suffix("").parts)] = path
    return found


def imports(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


def floor(module):
    rooms = [room for room in ROOMS if f"{module}.".startswith(f"{room}.")]
    return ROOMS.index(max(rooms, key=len)) if rooms else len(ROOMS)


def wrong_imports(module, text):
    """A relative import is wrong too: an editor could not follow it from flows/, tasks/ or infra/."""
    return [name for name in imports(text) if floor(name) < floor(module) or name.startswith(".")]


def io_in(text):
    calls = {ast.unparse(node.func) for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)}
    return ({name.partition(".")[0] for name in imports(text)} - CORE_MAY_IMPORT) | (calls & IO_CALLS)


def test_imports_run_one_way():
    wrong = {module: wrong_imports(module, path.read_text()) for module, path in sources().items()}
    assert {module: names for module, names in wrong.items() if names} == {}


def test_the_core_does_no_io():
    found = {path.name: io_in(path.read_text()) for path in (ROOT / "securefedyj_core").rglob("*.py")}
    assert {name: io for name, io in found.items() if io} == {}


@pytest.mark.parametrize("line", ["from securefedyj import flows", "import securefedyj.infra.site", "from . import x"])
def test_an_import_against_the_direction_would_be_noticed(line):
    assert wrong_imports("securefedyj.infra.data.passes", line)


@pytest.mark.parametrize("line", ["import socket", "from pathlib import Path", "open('x')"])
def test_io_in_the_core_would_be_noticed(line):
    assert io_in(line)


def test_no_test_imports_the_benchmarks():
    imported = {name for path in (ROOT / "tests").rglob("*.py") for name in imports(path.read_text())}
    assert not {name for name in imported if name.startswith("benchmarks")}


def test_every_package_is_built():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {module.removesuffix(".__init__") for module in sources() if module.endswith(".__init__")}
