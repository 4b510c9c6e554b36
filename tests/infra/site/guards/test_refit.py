"""`least_changed_rows`, at one center."""

import base64
import json

import numpy as np
import pandas as pd
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from securefedyj.infra.data.sketch import sketch_rows
from securefedyj.infra.site.guards.refit import FittedTables, RefitGuard, SketchedTable
from securefedyj.infra.tables import open_frame
from securefedyj_core.errors import InputError, PolicyError

KEY = Ed25519PrivateKey.generate()
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 3)), columns=list("xyz"))


def guard(state, table, dataset="train", key=KEY, least=10):
    sketch = sketch_rows(open_frame(table), list(table), lambda: None)
    return RefitGuard(FittedTables(state, key), SketchedTable(dataset, table.shape[1], sketch), least, None)


def fits(*arguments, **options):
    own = guard(*arguments, **options)
    if own.is_too_near():
        return False
    own.record()
    return True


@pytest.mark.parametrize(
    ("later", "passes"),
    [
        (TABLE[:200][::-1], True),
        (TABLE[:201], False),
        (TABLE[:209], False),
        (TABLE[:210], True),
        (TABLE[1:200], False),
        (TABLE[9:209], False),
        (TABLE[10:210], True),
        (TABLE[100:303], True),
        (TABLE[:200].assign(x=TABLE.x.mask(TABLE.index == 5, 0)), False),
        (TABLE[:200].assign(new=1.5), True),
        (TABLE[:201].assign(new=1.5), False),
        (TABLE[:201][["x"]], False),
        (TABLE[:210][["x"]], True),
    ],
)
def test_a_table_must_differ_by_no_rows_or_by_enough(tmp_path, later, passes):
    assert fits(tmp_path, TABLE[:200])
    assert fits(tmp_path, later) == passes


def test_every_earlier_table_counts_under_any_name(tmp_path):
    assert fits(tmp_path, TABLE[:200]) and fits(tmp_path, TABLE[:300])
    assert not fits(tmp_path, TABLE[:201])
    assert not fits(tmp_path, TABLE[:201].add_prefix("new_"), "copy")
    assert fits(tmp_path, TABLE[:200]) and fits(tmp_path, TABLE[:200], "copy")
    assert len(list(tmp_path.glob("refit/*.json"))) == 3


def test_small_datasets_of_other_patients_do_not_stop_each_other(tmp_path):
    assert fits(tmp_path, TABLE[:20], least=50)
    assert fits(tmp_path, TABLE[20:41], "other", least=50)


def test_after_a_contradicted_fit_the_table_may_be_mended_but_not_grow_by_a_patient(tmp_path):
    stopped = guard(tmp_path, TABLE[:200])
    stopped.record()
    stopped.allow_mending()
    assert not fits(tmp_path, TABLE[:201])
    assert fits(tmp_path, TABLE[:200].assign(x=TABLE.x.mask(TABLE.index < 3)))


def test_of_two_jobs_side_by_side_the_second_is_refused(tmp_path):
    first, second = guard(tmp_path, TABLE[:200]), guard(tmp_path, TABLE[:201], "copy")
    assert not first.is_too_near() and not second.is_too_near()
    first.record()
    with pytest.raises(PolicyError, match="another job"):
        second.record()


def test_without_the_key_a_sketch_tells_only_the_number_of_rows(tmp_path):
    other_key = Ed25519PrivateKey.generate()
    assert fits(tmp_path, TABLE[:200])
    [path] = tmp_path.glob("refit/*.json")
    assert FittedTables(tmp_path, KEY).load(path)[1]["buckets"].sum() == 400
    assert FittedTables(tmp_path, other_key).load(path)[1] == {}
    assert b"buckets" not in base64.b64decode(json.loads(path.read_text())["sketch"])
    assert not fits(tmp_path, TABLE[:201], key=other_key)
    assert fits(tmp_path, TABLE[:200], key=other_key)
    assert len(list(tmp_path.glob("refit/*.json"))) == 2


@pytest.mark.parametrize(
    "damage", [lambda text: text[:100], lambda text: text.replace('"sketch": "', '"sketch": "AAAA')]
)
def test_a_damaged_sketch_is_named(tmp_path, damage):
    fits(tmp_path, TABLE[:200])
    [path] = tmp_path.glob("refit/*.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(InputError, match=path.name):
        fits(tmp_path, TABLE)
