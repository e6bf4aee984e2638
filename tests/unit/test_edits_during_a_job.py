"""Files that change while a job runs."""

import pytest

from support.stack import data
from tfstages.model import commands, events
from tfstages.runner.job.edits import Edits


def during_first_apply(stack, edit):
    def once():
        stack.engines.before_apply = None
        edit()

    stack.engines.before_apply = once


@pytest.fixture
def two_stages(fake):
    fake.write("values.yaml", "one")
    fake.write("prod.tfvars", "")
    fake.stages({"var_files": "prod.tfvars"}, one="a", two="rest")
    fake.configure(data("a", input=1), data("db", input=1))
    fake.commit()
    fake.apply()
    fake.configure(data("a", input=2), data("db", input=2))
    return fake


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("main.tf", data("a", input=2)),
        ("main.tf", data("a", input=2) + data("db", input=1)),  # The later stage has nothing left to review.
        ("new.tf", data("new")),
        ("prod.tfvars", "# edited"),
        ("more.auto.tfvars", "# new"),
        ("values.yaml", "two"),
    ],
)
def test_yes_stops_at_an_edit_and_names_it(two_stages, name, text):
    during_first_apply(two_stages, lambda: two_stages.write(name, text))
    assert f"changed since this command started: {name}." in two_stages.apply(code=3)
    assert two_stages.inputs() == {"a": 2, "db": 1}
    two_stages.apply()


@pytest.mark.parametrize(("name", "text"), [("values.yaml", "one"), ("notes.txt", "untracked")])
def test_the_same_content_and_untracked_files_are_no_edit(two_stages, name, text):
    during_first_apply(two_stages, lambda: two_stages.write(name, text))
    two_stages.apply()
    assert two_stages.inputs() == {"a": 2, "db": 2}


def test_a_person_is_shown_the_files_and_the_edit_is_no_repeat(two_stages):
    commits = []

    def switch():
        two_stages.configure(data("a", input=3), data("db", input=3))
        commits.append(two_stages.commit())

    during_first_apply(two_stages, switch)
    two_stages.do(commands.Apply(), answers=[True, True, True])
    assert [event.review.edited for event in two_stages.events(events.ReviewOpened)] == [[], ["main.tf"], []]
    assert two_stages.inputs() == {"a": 3, "db": 3}
    assert two_stages.board().run.latest_commit == commits[0]


def test_a_stages_own_commands_may_write_and_a_gate_may_not(two_stages):
    two_stages.stages(one={"targets": "a", "after": "echo two > values.yaml"}, two="rest")
    two_stages.apply()
    two_stages.configure(data("a", input=3), data("db", input=3))
    two_stages.stages(one={"targets": "a", "wait": "echo three > values.yaml"}, two="rest")
    assert "values.yaml" in two_stages.apply(code=3)


def test_no_command_of_another_branch_is_run(two_stages):
    two_stages.stages(one={"targets": "a", "after": "touch $SIGNALS/ran"}, two="rest")
    during_first_apply(two_stages, lambda: two_stages.write("values.yaml", "two"))
    two_stages.apply(code=3)
    assert not (two_stages.signals / "ran").exists()


@pytest.mark.parametrize("checkout", ["git checkout -q other", "git checkout -q other -- main.tf"])
def test_a_checkout_during_a_command_is_not_that_commands_work(two_stages, checkout):
    two_stages.write("switch.sh", checkout)
    two_stages.stages(one={"targets": "a", "after": "sh switch.sh api.digitalocean.example"}, two="rest")
    two_stages.commit()
    two_stages.git("checkout", "-qb", "other")
    two_stages.configure(data("a", input=2))
    two_stages.commit()
    two_stages.git("checkout", "-q", "-")
    assert "main.tf" in two_stages.apply(code=3)
    assert "db" in two_stages.state()


def test_an_edit_to_a_later_root_is_noticed(fake):
    for folder in ("net", "app"):
        fake.write(f"{folder}/main.tf", data(folder))
    fake.stages(net={"targets": "rest", "dir": "net"}, app={"targets": "rest", "dir": "app", "needs": "net"})
    during_first_apply(fake, lambda: fake.write("app/main.tf", data("other")))
    assert "app/main.tf" in fake.apply(code=3)
    assert not (fake.root / "app/terraform.tfstate").exists()


def test_an_untracked_file_that_a_resource_once_wrote_is_not_watched(tmp_path):
    edits, built = Edits(), tmp_path / "package.json"
    edits.watch("", [str(tmp_path)], [])
    edits.accept_written([str(built)])
    built.write_text("written again by a data source")
    assert edits.found_in("") == {}
