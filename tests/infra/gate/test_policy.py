"""The `[policy]` table: what `center init` writes, what an older file means, and the policy of a rehearsal."""

import tomllib
from pathlib import Path

import pytest

from securefedyj.infra.gate.policy import RISK_WHEN_OFF, Policy, rehearsal_policy
from securefedyj.infra.site.config import CenterConfig
from securefedyj.infra.site.templates import init_site
from securefedyj_core.errors import InputError

RELEASED = Path(__file__).parents[2] / "release" / "ae0b68b" / "center" / "center.toml"


def new_center(folder, **terms):
    init_site(folder, "zurich", "http://127.0.0.1:4200/api", "s3://mailbox", None, **terms)
    return folder / "center.toml"


def test_a_new_center_has_every_rule_written_and_on(tmp_path):
    path = new_center(tmp_path)
    policy = CenterConfig.load(path).policy
    assert (policy.least_rows, policy.least_count, policy.least_changed_rows, policy.most_fits) == (10, 10, 10, 12)
    assert (policy.least_tail, policy.most_epsilon, policy.most_delta) == (5, 4, 1e-5)
    assert (policy.approval, policy.tell_warnings, policy.apply_certified) == ("recipes", False, False)
    assert policy.rules_off() == []
    assert all(f"\n{key} = " in path.read_text() for key in Policy.model_fields)


def test_a_released_file_keeps_its_figures_and_has_the_defaults_for_the_rest():
    policy = CenterConfig.load(RELEASED).policy
    stated = tomllib.loads(RELEASED.read_text("utf-8"))["policy"]
    assert "most_epsilon" not in stated
    assert dict(policy) == dict(Policy()) | stated


def test_no_policy_survives_the_template(tmp_path):
    policy = CenterConfig.load(new_center(tmp_path, **dict(Policy.off()))).policy
    assert policy == Policy.off() == rehearsal_policy(None, is_exact=True)
    assert len(policy.rules_off()) == len(RISK_WHEN_OFF) + 1
    assert (policy.approval, policy.tell_warnings) == ("none", True)


def test_a_rehearsal_has_a_real_centers_defaults():
    assert rehearsal_policy(None) == Policy(approval="none", tell_warnings=True)
    for is_exact in (False, True):
        assert rehearsal_policy({"least_count": 7}, is_exact) == Policy(least_count=7)


def test_a_file_is_read_as_a_center_would_read_it(tmp_path):
    assert rehearsal_policy(new_center(tmp_path)) == Policy()
    (tmp_path / "only.toml").write_text("[policy]\nleast_count = 7\n", "utf-8-sig")
    assert rehearsal_policy(str(tmp_path / "only.toml")) == Policy(least_count=7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("least_count = 7", "outside its .policy. table"),
        ("[numbers]\nimpute = 'median'", "no .policy. table"),
        ("policy = 3", "no .policy. table"),
        ("[policy]\nleast_cuont = 7", "nearest is `least_count`"),
        ("[policy]\nmost_fits = -1", "most_fits"),
        ("[policy]\napproval = 'yes'", "'recipes', 'all' or 'none'"),
        ("[policy]\nname = $name", "center init"),
        ("[policy", "not valid TOML"),
    ],
)
def test_a_wrong_policy_file_is_never_taken_for_no_policy(tmp_path, text, message):
    (tmp_path / "policy.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        rehearsal_policy(tmp_path / "policy.toml")


@pytest.mark.parametrize("source", [{"least": 3}, {3: 3}, 30, "absent.toml"])
def test_a_wrong_policy_argument_is_refused(source):
    with pytest.raises(InputError):
        rehearsal_policy(source)
