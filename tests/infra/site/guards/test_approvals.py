import pytest

from securefedyj.infra.gate.policy import Policy
from securefedyj.infra.site.guards.approvals import MOST_WAITING, Approvals, DatasetRequest
from securefedyj_core.errors import InputError
from securefedyj_core.recipe.request import Request

RECIPE = {"format_version": 1, "columns": {"chol": {"valid": [50.0, 700.0], "impute": "median"}}}
REQUEST = DatasetRequest(dataset="train", recipe=RECIPE, exclude=("id", "num"))


@pytest.mark.parametrize(
    ("approval", "needed"), [("recipes", (True, False)), ("all", (True, True)), ("none", (False, False))]
)
def test_the_policy_says_which_fits_need_approval(approval, needed):
    policy = Policy(approval=approval)
    assert (REQUEST.needs_approval(policy), DatasetRequest(dataset="train").needs_approval(policy)) == needed


def test_an_approval_holds_for_those_terms_in_any_order_and_no_others(tmp_path):
    approvals = Approvals(tmp_path)
    approvals.approve(REQUEST)
    reordered = {"columns": {"chol": {"impute": "median", "valid": [50.0, 700.0]}}, "format_version": 1}
    assert approvals.find(DatasetRequest.of("train", Request(recipe=reordered, exclude=("num", "id"))))

    narrower = {"format_version": 1, "columns": {"chol": {"valid": [50.0, 699.0], "impute": "median"}}}
    for change in [{"recipe": narrower}, {"dataset": "test"}, {"exclude": ()}, {"columns": ()}, {"recipe": None}]:
        assert not approvals.find(DatasetRequest(**dict(REQUEST) | change))
    approvals.withdraw(REQUEST)
    assert not approvals.find(REQUEST)


def test_asking_approves_nothing_and_cannot_fill_the_disk(tmp_path):
    approvals = Approvals(tmp_path)
    for number in range(MOST_WAITING + 5):
        approvals.ask(DatasetRequest(dataset="train", columns=(f"x{number}",)))
    assert len(approvals.waiting()) == MOST_WAITING
    newest = approvals.waiting()[-1].request
    assert newest.columns == (f"x{MOST_WAITING + 4}",)
    assert not approvals.find(newest)


def test_a_damaged_approval_is_named(tmp_path):
    Approvals(tmp_path).approve(REQUEST)
    (tmp_path / "approvals" / f"{REQUEST.id}.json").write_text("{")
    with pytest.raises(InputError, match=f"approvals/{REQUEST.id}"):
        Approvals(tmp_path).find(REQUEST)
