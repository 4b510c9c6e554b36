"""What reaches a flow from a schedule or the form, and what a call sends to Prefect."""

import subprocess
import sys
from types import SimpleNamespace
from uuid import uuid4

import pytest

import securefedyj
from securefedyj import flows
from securefedyj.flows.deployments import parameters_of
from securefedyj.flows.recipes import find_recipe
from securefedyj_core.errors import InputError

TERMS = {"dataset": "train", "exclude": ["outcome"], "recipe": "study", "exact": True}


def scheduled(deployment, schedule, made_by="SCHEDULE"):
    """The run was made before the deployment got these parameters."""
    origin = SimpleNamespace(id=uuid4(), type=made_by, parameters=schedule)
    run = SimpleNamespace(deployment_id=uuid4(), created_by=origin, parameters={"dataset": "old"} | schedule)
    client = SimpleNamespace(read_deployment=lambda _: SimpleNamespace(parameters=deployment, schedules=[origin]))
    return parameters_of(client, flows.fit, run)


@pytest.mark.parametrize(
    "saved",
    [
        {},
        {"columns": None, "exclude": None, "recipe": None},
        {"dataset": "", "columns": [], "exclude": [""], "recipe": " ", "exact": False, "standardize": False},
        {"standardize": True, "recipe": {"numbers": {"clip": None}, "columns": {}, "privacy": None}},
        TERMS,
    ],
)
def test_the_blanks_of_a_schedule_change_no_term(saved):
    assert scheduled(TERMS, saved) == TERMS


def test_a_schedule_can_name_its_dataset_and_what_the_deployment_leaves_open():
    own = {"dataset": "children", "columns": ["crp"]}
    assert scheduled(TERMS, own) == TERMS | own


@pytest.mark.parametrize("saved", [{"exact": True}, {"recipe": "plain"}, {"exclude": ["age"]}])
def test_a_schedule_cannot_replace_a_term(saved):
    with pytest.raises(InputError, match=f"another `{next(iter(saved))}`"):
        scheduled({"dataset": "train", "recipe": "private", "exclude": ["outcome"]}, saved)


def test_a_run_that_a_person_starts_has_its_own_terms():
    assert scheduled(TERMS, {"recipe": None}, made_by="USER") == {"dataset": "old", "recipe": None}


@pytest.mark.parametrize("allow_paths", [False, True])
@pytest.mark.parametrize("text", ["describe = true", "\ufeffdescribe = true\r\n" + "# as in study.toml\r\n" * 500])
def test_pasted_toml_is_a_recipe(tmp_path, text, allow_paths):
    assert find_recipe(text, tmp_path, allow_paths).describe


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("describe = true\n[numbers\n" + "# more\n" * 500, "not valid TOML.*line 2"),
        ("# a study [numbers] clip = 3 " * 100, "nothing but comments"),
        ("[numbers]\nimput = 1\n" + "# more\n" * 500, "The nearest is `impute`"),
        ("study" * 500, "no such recipe"),
        ("study[2].toml", "no such recipe"),
    ],
    ids=lambda text: text[:12],
)
def test_text_that_is_no_recipe_is_refused_and_not_echoed(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        find_recipe(text, tmp_path, allow_paths=True)
    assert len(str(refusal.value)) < 250


def wide_recipe(columns):
    return {"format_version": 1, "columns": {f"gene_{number}": {"impute": "median"} for number in range(columns)}}


def test_a_call_sends_only_the_keys_that_were_given():
    call = {"dataset": "train", "columns": None, "recipe": securefedyj.Recipe.from_dict(wide_recipe(2500))}
    assert flows.fit.serialize_parameters(call) == {"dataset": "train", "recipe": wide_recipe(2500)}


def test_a_job_too_large_for_prefect_is_refused_with_its_size(stack):
    stack.await_prefect()
    call = "import securefedyj.flows as flows; flows.fit('train', [f'gene_{n}' for n in range(50_000)])"
    done = subprocess.run([sys.executable, "-P", "-c", call], capture_output=True, text=True, timeout=300)
    assert "InputError: The job's recipe and columns take 638 kB" in done.stderr
