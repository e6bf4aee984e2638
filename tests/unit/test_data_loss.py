"""What holds data comes first in a review, and a rollback or a taint destroys it only with consent."""

import pytest

from support.stack import data, fails_while
from tfstages.config import data_holding
from tfstages.config.load import load
from tfstages.model import commands, events
from tfstages.render import present
from tfstages.render.comment import comment

HOLDS = {"holds_data": "terraform_data.db*"}
LOSS = "terraform_data.db is deleted: what is in this object now is lost."


@pytest.fixture
def deployed(fake):
    """The last run updated `app`, and made `db`, the `subnet` that it needs and a `grant` on it."""
    fake.stages(HOLDS, all="rest")
    fake.configure(data("app", input='"old"'))
    fake.apply()
    fake.configure(
        data("app", input='"new"'),
        data("subnet"),
        data("db", input="terraform_data.subnet.id"),
        data("grant", input="terraform_data.db.id"),
    )
    fake.apply()
    return fake


def reviews(stack):
    return [event.review for event in stack.events(events.ReviewOpened)]


@pytest.mark.parametrize(
    ("address", "attributes", "noun"),
    [
        ("module.a[0].aws_db_instance.this", {}, "database"),
        ("kubernetes_namespace_v1.shop", {}, "namespace"),
        ("aws_iam_role.app", {}, ""),
        ("kubernetes_manifest.a", {"manifest": {"kind": "CustomResourceDefinition"}}, "CRD"),
        ("kubernetes_manifest.a", {"manifest": {"kind": "Deployment"}}, ""),
        ("kubectl_manifest.a", {"kind": "Namespace"}, "namespace"),
        ("kubernetes_manifest.a", None, "object"),
        ('terraform_data.db_main["eu"]', {}, "object"),
    ],
)
def test_what_holds_data(fake, address, attributes, noun):
    fake.configure(data("a"))
    fake.stages(HOLDS, all="rest")
    assert data_holding.noun_for(load(str(fake.root / fake.file)), address, None, attributes) == noun


def test_yes_keeps_the_data_and_what_it_needs_until_the_flag_is_given(deployed):
    outcomes = deployed.roll_back(whole_run=True, allow_wider=True, code=1)
    assert outcomes == {"app": "restored", "grant": "removed", "db": "not restored", "subnet": "not restored"}
    assert "--allow-data-loss" in deployed.message
    assert set(deployed.state()) == {"app", "subnet", "db"} and deployed.inputs()["app"] == "old"
    deployed.roll_back(whole_run=True, code=1)
    deployed.roll_back(whole_run=True, allow_data_loss=True)
    assert set(deployed.state()) == {"app"}


def test_a_person_types_a_confirmation_or_is_offered_the_rest(deployed):
    deployed.do(commands.Rollback(whole_run=True), code=1, answers=[False, True])
    losing, keeping = reviews(deployed)[:2]
    assert losing.must_be_typed and losing.confirm == "lose data"
    lines = [line.text for line in present.review_lines(losing)]
    assert lines[0].startswith("This undoes run 2") and f"! {LOSS}" in lines[:3]
    assert next(line for line in lines if line.startswith(("-", "~"))) == "- delete terraform_data.db"
    assert not (keeping.confirm or keeping.data_losses)
    assert "db" in deployed.state()
    deployed.do(commands.Rollback(whole_run=True), answers=[True])
    assert set(deployed.state()) == {"app"}


def test_an_entry_still_counts_once_its_commit_is_reverted(deployed):
    deployed.stages(all="rest")
    deployed.configure(data("app", input='"old"'))
    assert deployed.roll_back(whole_run=True, code=1)["db"] == "not restored"
    assert deployed.roll_back(to_run=1, allow_wider=True, code=1)["db"] == "not restored"
    assert "db" in deployed.state()


def test_undoing_a_replacement_keeps_the_new_object(fake):
    fake.stages(HOLDS, all="rest")
    for version in (1, 2):
        fake.configure(data("db", triggers_replace=version))
        fake.apply()
    before = fake.state()
    assert fake.roll_back(allow_wider=True, code=1) == {"db": "not restored"}
    assert fake.state() == before


@pytest.mark.parametrize("name", ["db", "subnet"])
def test_a_taint_needs_the_flag_also_where_the_data_is_in_a_dependent(fake, name):
    fake.stages(HOLDS, all="rest")
    fake.configure(data("subnet"), data("db", triggers_replace="terraform_data.subnet.id"))
    fake.apply()
    before = fake.state()
    taint = {"approval": "yes", "addresses": (f"terraform_data.{name}",), "taint": True, "allow_wider": True}
    assert "--allow-data-loss" in fake.do(commands.Retry(**taint), code=3)
    assert fake.state() == before
    fake.do(commands.Retry(allow_data_loss=True, **taint))
    assert fake.state()["db"]["id"] != before["db"]["id"]


def test_a_failed_creation_is_exempt_and_a_taint_by_hand_is_not(fake):
    fake.stages(HOLDS, all="rest")
    fake.configure(data("db", fails_while("broken")), data("db_good"))
    fake.signal("broken")
    fake.apply(code=1)
    fake.do(commands.Retry(approval="yes", addresses=("terraform_data.db",), taint=True), code=1)
    fake.edit_state(lambda found: found["db_good"].update(status="tainted"))
    assert fake.roll_back(whole_run=True, allow_wider=True, code=1) == {"db": "removed", "db_good": "not restored"}


def test_on_failure_removes_what_its_own_job_made(fake):
    fake.stages(HOLDS, all={"targets": "rest", "on_failure": "rollback"})
    fake.configure(data("db"), data("grant", fails_while("broken"), input="terraform_data.db.id"))
    fake.signal("broken")
    fake.apply(code=1)
    assert fake.state() == {}


def test_a_plan_its_comment_and_a_destroy_say_it_first_and_need_no_more(deployed):
    deployed.configure(data("app", input='"new"'))
    deployed.do(commands.Plan())
    board = deployed.board()
    assert next(present.review_lines(board.previews[0])).text == f"! {LOSS}"
    assert comment(board).splitlines()[2:6] == ["**Data is lost:**", "", "```text", LOSS]
    deployed.do(commands.Destroy(approval="yes"))
    assert next(present.review_lines(reviews(deployed)[0])).text == f"! {LOSS}"


def test_a_near_miss_in_holds_data_is_refused(deployed):
    deployed.stages({"holds_data": "terraform_data.subnett"}, all="rest")
    assert "Did you mean terraform_data.subnet?" in deployed.apply(code=2)
