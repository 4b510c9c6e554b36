"""A program that reads a workbook from standard input, and prints its sheets as JSON.

It runs in a process of its own, under a cap on memory: a workbook of a few kilobytes can ask for any number of cells,
and the library aborts its process when memory runs out. To start quickly, it imports nothing of this package.
"""

import io
import json
import re
import sys
import zipfile
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

MOST_BYTES = 1 << 30
DAMAGED = 3  # The exit status. Any other failure is taken for a lack of memory.
WORKBOOK = "xl/workbook.xml"
FORMULA = re.compile(rb"<(\w+:)?f[ />]")


def read_sheets(content: bytes, wanted: str | None) -> dict[str, Any]:
    """The names of all sheets, and the content of the wanted one or else of each visible one."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    if archive and sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
        raise MemoryError
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = workbook.sheet_names
    chosen = [each.name for each in workbook.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    if wanted is not None:
        chosen = [wanted] if wanted in names else [name for n, name in enumerate(names, 1) if str(n) == wanted]
    sheets = []
    for name in chosen:
        stored = workbook.get_sheet_by_name(name)
        margin = [""] * (stored.start or (0, 0))[1]
        numbered = enumerate(stored.iter_rows() if stored.height else [], 1)
        rows = {line: margin + row for line, row in numbered if _is_filled(row)}
        uncomputed = _uncomputed_columns(archive, name) if archive else []
        sheets.append({"rows": list(rows.values()), "lines": list(rows), "uncomputed": uncomputed})
    return {"names": names, "sheets": sheets}


def _is_filled(row: list[Any]) -> bool:
    return row.count("") < len(row) and any(str(cell).strip() for cell in row)


def _uncomputed_columns(archive: zipfile.ZipFile, sheet: str) -> list[int]:
    """The columns of an .xlsx sheet, from 0, whose formulas have no stored result. The library gives empty cells."""
    members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
    if WORKBOOK not in members:
        return []
    index = ElementTree.fromstring(archive.read(members[WORKBOOK]))
    relations = ElementTree.fromstring(archive.read(members["xl/_rels/workbook.xml.rels"]))
    entry = next(each for each in index.iterfind(".//{*}sheet") if each.get("name") == sheet)
    relation = next(value for key, value in entry.items() if key.endswith("}id"))
    target = next(each.attrib["Target"] for each in relations if each.get("Id") == relation)
    content = archive.read(members["xl/" + target.lower().lstrip("/").removeprefix("xl/")])
    results = _formula_results(content) if FORMULA.search(content) else {}
    # Some libraries store 0 for every formula, and ask the spreadsheet to compute on opening.
    asks_to_compute = any(each.get("fullCalcOnLoad") in ("1", "true") for each in index.iterfind("{*}calcPr"))
    return sorted(column for column, found in results.items() if "" in found or (asks_to_compute and found == {"0"}))


def _formula_results(sheet: bytes) -> dict[int, set[str]]:
    """By column: "", "0" and "other", as they occur."""
    results: dict[int, set[str]] = {}
    for _, row in ElementTree.iterparse(io.BytesIO(sheet)):
        if row.tag.rpartition("}")[2] != "row":
            continue
        for position, cell in enumerate(row):
            if cell.find("{*}f") is not None:
                value = cell.findtext("{*}v", "").strip()
                is_computed = cell.get("t") in ("str", "inlineStr") or value not in ("", "0")
                letters = reversed(cell.get("r", "").upper().rstrip("0123456789"))
                number = sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(letters))
                results.setdefault(number - 1 if number else position, set()).add("other" if is_computed else value)
        row.clear()
    return results


if __name__ == "__main__":
    with suppress(ImportError, ValueError):  # Windows has no such limits, and a stricter one stays.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would hold patients' rows.
        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    try:
        sys.stdout.write(json.dumps(read_sheets(sys.stdin.buffer.read(), json.loads(sys.argv[1])), default=str))
    except MemoryError:
        raise
    except BaseException as error:  # The library's panics are no `Exception`.
        print(repr(error), file=sys.stderr)
        sys.exit(DAMAGED)
