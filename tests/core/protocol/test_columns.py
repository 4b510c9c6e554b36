"""Which columns a fit takes, and whom it names when the tables differ."""

import numpy as np
import pandas as pd
import pytest

from securefedyj_core.errors import InputError, PolicyError
from securefedyj_core.protocol.agreement import declared_part
from securefedyj_core.protocol.columns import select
from securefedyj_core.recipe.request import Request
from securefedyj_core.recipe.wording import what_was_skipped
from tests.core.federation import Federation, as_rows

USUAL = {"age": "numeric", "chol": "numeric", "crp": "numeric"}


def test_the_center_with_another_spelling_is_named_and_nobody_else():
    tables = {"bern": USUAL, "budapest": {"Kor": "numeric", "chol": "numeric", "crp": "numeric"}, "lyon": USUAL}
    with pytest.raises(
        InputError, match=r'^budapest: column "age" is missing.* column "Kor" is here.*`rename`'
    ) as fault:
        select(Request(), tables, {})
    assert fault.value.party == "budapest"


def test_all_mismatches_are_listed_at_once():
    tables = {"bern": USUAL | {"crp": "mixed"}, "oslo": USUAL, "lyon": {"crp": "numeric"}}
    with pytest.raises(InputError, match=r'At bern, column "crp" holds text among.*At lyon, columns "age", "chol" are'):
        select(Request(), tables, {})


def test_a_protected_column_is_skipped_unless_the_job_names_it():
    tables = {"bern": USUAL, "lyon": USUAL | {"crp": "protected"}}
    assert select(Request(recipe={}), tables, {}).chosen == ["age", "chol"]
    for request in (Request(columns=["crp"]), Request(recipe={"columns": {"crp": {"kind": "flag"}}})):
        with pytest.raises(PolicyError, match=r'^lyon: column "crp" may not be fitted'):
            select(request, tables, {})


def test_each_fold_counts_against_the_limit_of_columns():
    request = Request(recipe={"split": {"folds": 19}})
    table = {f"gene{number}": "numeric" for number in range(5000)}
    assert len(select(request, {"bern": table, "lyon": table}, {}).chosen) == 5000
    table["one more"] = "numeric"
    with pytest.raises(InputError, match="A fit with 19 folds takes at most 5,000 columns"):
        select(request, {"bern": table, "lyon": table}, {})


def test_a_note_that_is_empty_at_one_center_is_left_out_and_listed():
    table = pd.DataFrame({"age": [50, 61, 38], "note": "seen"})
    fitted = Federation([table.assign(note=np.nan), table, table]).fit()
    assert list(fitted.columns) == ["age"]
    assert what_was_skipped(fitted) == ['column "note": not fitted, because it is text at c1.']


def test_a_declaration_is_the_same_whether_or_not_the_center_has_an_optional_column():
    request = Request(recipe={"columns": {"chol": {"optional": True}}})
    having, lacking = as_rows({"age": [50], "CHOL": [200], "crp": [3]}), as_rows({"age": [50], "crp": [3]})
    assert declared_part(request, having.offer) == declared_part(request, lacking.offer)
    assert declared_part(Request(), having.offer) != declared_part(Request(), lacking.offer)
