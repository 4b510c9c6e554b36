"""What an approver must trust, and that nothing else has a way out of a center.

The lists are checked against the source. They catch a mistake, not malice: Python cannot confine code that it runs.
tests/federation/test_trust.py looks for planted values in a real Prefect server's database too.
"""

import ast
import json
import logging
from fnmatch import fnmatchcase
from functools import cache

import pytest

from securefedyj.infra.data import dataset as dataset_module
from securefedyj.infra.gate.prefect_runs import state_after
from securefedyj_core.errors import InputError
from securefedyj_core.protocol.session import Session
from tests.federation.conftest import s3_only, sites  # noqa: F401 (fixtures)
from tests.federation.hospitals import ALBA, patients, three_tables
from tests.test_layout import ROOT, imports, sources

# An afternoon's reading, in order: the course of a job at a center, and everything that it says.
READ_FIRST = [
    "flows/center.py",
    "tasks/center.py",
    "infra/site/center.py",
    "infra/gate/notices.py",
    "securefedyj_core/protocol/declaration.py",
    "securefedyj_core/protocol/confirmation.py",
    "infra/gate/failures.py",
    "infra/gate/phrases.py",
    "securefedyj_core/protocol/participant.py",
    "securefedyj_core/statistics/fit.py",
    "securefedyj_core/mpc/reveal.py",
]
# With these: nothing leaves but shares, the answers that a statistic asks for, typed notices and coded failures.
TRUSTED = [
    *READ_FIRST,
    "infra/gate/*",
    "flows/deployments.py",
    "flows/watch.py",
    "flows/worker.py",
    "securefedyj_core/errors.py",
    "securefedyj_core/exchange.py",
    "securefedyj_core/records.py",
    "securefedyj_core/mpc/*",
    *(f"securefedyj_core/protocol/{name}.py" for name in ("identity", "job", "relay", "session", "stops", "wire")),
    "securefedyj_core/statistics/statistic.py",
]
# With these too: what is asked and published gives no patient away. They compute on shares, or decide whether to.
DECIDING = [
    "securefedyj_core/statistics/*",
    "securefedyj_core/privacy/*",
    "securefedyj_core/bounds.py",
    "securefedyj_core/search.py",
    "securefedyj_core/protocol/agreement.py",
    "securefedyj_core/protocol/local_summaries.py",
    "infra/site/guards/*",
]
# All else that those import. It can see rows, but neither a share nor the mailbox nor Prefect.
CONFINED = [
    *(f"securefedyj_core/{folder}/*" for folder in ("expressions", "recipe", "steps", "summaries")),
    *(f"securefedyj_core/{name}.py" for name in ("__init__", "arrays", "levels", "names", "upgrade")),
    "securefedyj_core/protocol/columns.py",
    *(f"infra/{folder}/*" for folder in ("data", "report", "site", "storage", "tables")),
    "securefedyj_core/protocol/simulation.py",  # a whole federation in one process, which sends nothing
]
# These run where there is no table: at the coordinator, or to start the servers of `run`.
NO_TABLE = [
    *(f"flows/{name}.py" for name in ("artifacts", "coordinator", "dispatch", "jobs")),
    "tasks/coordinator.py",
    "infra/site/coordinator.py",
    "infra/site/recovery.py",
    "infra/local/*",
]
CHECK = ["securefedyj/cli/check.py", "infra/site/probes.py"]  # `securefedyj check` tries each service with fixed bytes

# What can be imported, and by whom alone.
IMPORTERS = {
    "securefedyj_core.mpc.reveal": ["securefedyj_core/statistics/fit.py", "securefedyj_core/privacy/fit.py"],
    "securefedyj_core.mpc": [*TRUSTED, *DECIDING, "infra/advice/noise_forecast.py"],  # which only counts the parties
    "securefedyj_core.exchange.Exchange": [*TRUSTED, "securefedyj_core/protocol/simulation.py"],
    "securefedyj.infra.gate.liveness": ["infra/gate/*"],
    "securefedyj.infra.gate.mailbox": ["infra/gate/*", "infra/site/center.py", *NO_TABLE],
    "securefedyj.infra.gate.prefect_runs": ["flows/center.py", "tasks/center.py", *NO_TABLE],
    "prefect": ["infra/gate/prefect_runs.py", "flows/*", "securefedyj/cli/process.py", *NO_TABLE, *CHECK],
    "httpx": ["flows/deployments.py", *NO_TABLE, *CHECK],
    **dict.fromkeys(["boto3", "botocore", "urllib3"], ("infra/storage/*",)),
    "distributed": ["infra/data/cluster.py"],  # the center's own cluster
    "subprocess": ["infra/tables/workbook.py", "infra/local/*"],  # a workbook is read in a process of its own
    "socket": ["infra/local/*"],
    **dict.fromkeys(["http", "requests", "smtplib", "urllib.request", "websockets", "pickle"], ()),
}
# What can be called or named, and by whom alone.
WORKER = ["flows/worker.py", "flows/deployments.py"]  # they register flows and start runs, and never hold a job's state
USERS = {
    "*mailbox.store": ["infra/site/center.py", "securefedyj/cli/site.py", *NO_TABLE, *CHECK],
    "*mailbox._*": [],
    "*holder._*": [],
    "*.add_up": ["securefedyj_core/mpc/*"],
    "Purpose.OPEN": TRUSTED,
    "public=": [*TRUSTED, "infra/site/guards/ledger.py"],
    **dict.fromkeys(
        ["client.set_*", "client.create_*", "client.update_*", "*_run_logger", "create_*_artifact", "emit_event"],
        ("infra/gate/prefect_runs.py", *WORKER, *NO_TABLE),
    ),
    **dict.fromkeys(["Failed", "Cancelled", "Completed", "Crashed"], ("infra/gate/*", *WORKER, *NO_TABLE)),
}

FILES = {module.removesuffix(".__init__"): str(path.relative_to(ROOT)) for module, path in sources().items()}


def is_among(file, patterns):
    return any(fnmatchcase(file, pattern) for pattern in patterns)


def text_of(file):
    return (ROOT / file).read_text("utf-8")


def lines_of(patterns):
    return sum(len(text_of(file).splitlines()) for file in FILES.values() if is_among(file, patterns))


@cache
def imported_by(file):
    modules = (
        next((m for m in (name, name.rpartition(".")[0]) if m in FILES), None) for name in imports(text_of(file))
    )
    return {FILES[module] for module in modules if module}


def reached_from(patterns):
    reached, new = set(), {file for file in FILES.values() if is_among(file, patterns)}
    while new:
        reached |= new
        new = set().union(*map(imported_by, new)) - reached
    return reached


def trespasses(file, text):
    nodes = list(ast.walk(ast.parse(text)))
    used = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    used |= {node.id for node in nodes if isinstance(node, ast.Name)}
    used |= {f"{node.arg}=" for node in nodes if isinstance(node, ast.keyword)}
    imported = {f"{name}." for name in imports(text)}
    closed_modules = [module for module, allowed in IMPORTERS.items() if not is_among(file, allowed)]
    closed_names = [pattern for pattern, allowed in USERS.items() if not is_among(file, allowed)]
    return [module for module in closed_modules if any(name.startswith(f"{module}.") for name in imported)] + [
        name for name in sorted(used) if is_among(name, closed_names)
    ]


def test_every_listed_file_exists():
    listed = {*TRUSTED, *DECIDING, *CONFINED, *NO_TABLE, *CHECK}.union(*IMPORTERS.values(), *USERS.values())
    assert [pattern for pattern in listed if not any(fnmatchcase(file, pattern) for file in FILES.values())] == []


def test_what_must_be_trusted_stays_small():
    assert lines_of(READ_FIRST) <= 1_600
    assert lines_of(TRUSTED) <= 6_000


def test_the_trusted_files_import_only_what_is_listed_and_nothing_of_the_coordinator():
    reached = reached_from([*TRUSTED, *DECIDING])
    assert [file for file in reached if not is_among(file, [*TRUSTED, *DECIDING, *CONFINED])] == []
    assert [file for file in reached if is_among(file, NO_TABLE)] == []


def test_only_the_listed_files_reach_a_share_the_mailbox_prefect_or_the_network():
    found = {file: trespasses(file, text_of(file)) for file in FILES.values()}
    assert {file: names for file, names in found.items() if names} == {}


def test_a_step_or_an_expression_imports_nothing_that_runs_the_protocol():
    """They name statistics, and are never handed the shares that those compute on."""
    running = [
        f"securefedyj_core/{it}" for it in ("mpc/*", "protocol/*", "privacy/*", "exchange.py", "statistics/fit.py")
    ]
    steps = [f for f in FILES.values() if is_among(f, ["securefedyj_core/steps/*", "securefedyj_core/expressions/*"])]
    assert len(steps) > 10
    assert [(step, file) for step in steps for file in imported_by(step) if is_among(file, running)] == []


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("securefedyj_core/steps/clip.py", "from securefedyj_core.mpc.holder import ShareHolder"),
        ("securefedyj_core/statistics/power.py", "from securefedyj_core.mpc import reveal"),
        ("securefedyj_core/statistics/power.py", "from securefedyj_core.exchange import Exchange"),
        ("securefedyj_core/statistics/power.py", "holder.boolean.add_up(bits, purpose)"),
        ("infra/data/dataset.py", "from prefect import get_run_logger"),
        ("infra/data/dataset.py", "config.mailbox.store().put('x', rows)"),
        ("infra/site/center.py", "self.mailbox._folder.store.put('x', rows)"),
        ("infra/tables/text.py", "raise InputError(cell, public=[cell])"),
        ("infra/tables/text.py", "import socket"),
        ("flows/center.py", "Failed(message=str(error))"),
    ],
)
def test_a_way_out_would_be_noticed(file, line):
    assert trespasses(file, line)


CELL, NUMBER, PATH = "Zebediah-Quux", "86753091", "ward-seven"
PLANTED = [CELL.partition("-")[0], NUMBER, PATH]


def with_cell(value, column="crp", rows=slice(7, 7)):
    table = patients(0).astype({column: object})
    table.loc[rows, column] = value
    return table


def csv(table):
    return table.to_csv(index=False)


def raising(error):
    def run_pass(*_):
        raise type(error)(*error.args)

    return run_pass


# The center's file, the job's terms, a fault in its code, and what the coordinator must still be told.
BAD = {
    "text among numbers": (csv(with_cell(CELL)), {}, None, 'column "crp" holds text among its numbers'),
    "too large": (csv(with_cell(f"{NUMBER}e30")), {}, None, 'column "crp" holds a value beyond max_abs = 1e+'),
    "a marker": (csv(with_cell(f"-{NUMBER}", rows=slice(0, 30))), {}, None, 'column "crp": '),
    "an unlisted level": (
        csv(with_cell("a", rows=slice(None)).replace({"crp": {"a": CELL}})),
        {"recipe": {"columns": {"crp": {"kind": "category", "levels": ["a", "b"]}}}},
        None,
        "unlisted",
    ),
    "a broken row": (csv(patients(0)) + f"{CELL},{NUMBER},1,2,3,4\n" + "9,1,2\n", {}, None, "A row has too many cells"),
    "no header": (f"{CELL},{NUMBER},2.5\n" + "x,1,2.5\n" * 30, {}, None, 'columns "crp", "base_excess" are missing'),
    "a note as the unit": (csv(patients(0).assign(crp_unit=[CELL] + ["g/L"] * 119)), {}, None, "several units"),
    "a careless message": (
        csv(patients(0)),
        {},
        InputError(f'column "crp" holds "{CELL}" or {NUMBER}.25 in /data/{PATH}. Export it again.'),
        'column "crp" holds "…" or …. Export it again. Its own log has the full text.',
    ),
    "a bug": (csv(patients(0)), {}, KeyError(f"{CELL} {NUMBER}"), "an unexpected KeyError stopped the job"),
}
# There, the center's own log need not repeat the cell either.
NOT_QUOTED = ("too large", "a broken row", "no header", "a note as the unit")


@pytest.fixture
def said(monkeypatch):
    """All that the parties post, before it is encrypted. Shares are left out: tests/core shows that they are noise."""
    texts, send, conceal = [], Session.send, Session.conceal

    def sending(session, exchange):
        if exchange.purpose == "notice":
            texts.extend(bytes(text).decode() for text in (exchange.broadcast, *exchange.private.values()) if text)
        return send(session, exchange)

    def concealing(session, last_word):
        texts.append(last_word.decode())
        return conceal(session, last_word)

    monkeypatch.setattr(Session, "send", sending)
    monkeypatch.setattr(Session, "conceal", concealing)
    return texts


@pytest.mark.server
@pytest.mark.parametrize("case", BAD)
def test_no_planted_value_leaves_a_center_whose_table_is_refused(sites, said, monkeypatch, caplog, case):  # noqa: F811
    file, terms, fault, expected = BAD[case]
    tables = three_tables()
    if "recipe" in terms:
        tables = {name: table.assign(crp="a") for name, table in tables.items()}
    if "unit" in case:
        tables = {name: table.assign(crp_unit="mg/L") for name, table in tables.items()}
    sites.offer("bad", tables)
    sites.buckets[ALBA].put("input/bad/table.csv", file.encode())
    if fault:
        monkeypatch.setattr(dataset_module, "run_pass", raising(fault))
    with caplog.at_level(logging.INFO, "securefedyj"):
        message = sites.refusal("bad", **terms)
    assert expected.casefold() in message.casefold() and (fault or message.startswith(f"{ALBA}: "))

    states = [state_after(failure) for failure in sites.run.failures.values()]
    to_prefect = [f"{state.message} {vars(state.data)}" for state in states]
    left = "\n".join([message, *sites.run.said, *said, *to_prefect])
    assert len(states) == 3 and any("cause" in json.loads(text) for text in said)
    assert [value for value in PLANTED if value.casefold() in left.casefold()] == []
    own_log = "\n".join(caplog.handler.format(record) for record in caplog.records if record.threadName == ALBA)
    assert case in NOT_QUOTED or any(value in own_log for value in PLANTED)
