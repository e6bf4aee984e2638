"""`policy`, on the fake engine, with real shell commands."""

import json
from pathlib import Path

import pytest

from support.stack import data, fails_while
from tfstages.model import commands, events
from tfstages.render import present, summary

RECORD = 'echo "$TFSTAGES_COMMAND" >> $SIGNALS/trace'
NO_DELETES = """! grep -q '"delete"' "$TFSTAGES_PLAN_JSON" || { echo no deletes; exit 7; }"""


def shown(fake):
    return [event.review for event in fake.events(events.ReviewOpened | events.Previewed)]


def up(fake, policy, *versions):
    for version in versions or (1,):
        fake.configure(data("a", input=version), data("b", input="terraform_data.a.output"))
        fake.stages(one="a", two="b")
        fake.apply()
    fake.stages({"policy": policy}, one="a", two="b")


def test_every_command_gets_the_plan_and_its_output_is_in_the_review_and_the_report(fake):
    fake.configure(data("a", input=41))
    keep = 'cp "$TFSTAGES_PLAN_JSON" $SIGNALS/plan; stat -c %a "$TFSTAGES_PLAN_JSON"; echo "$TFSTAGES_PLAN_JSON"'
    fake.stages({"policy": ['echo {} > "$TFSTAGES_PLAN_JSON"; echo costs 3 in $TFSTAGES_STAGE >&2', keep]}, one="a")
    fake.apply()
    cost, kept = shown(fake)[0].policy
    mode, path = kept.output.split()
    assert (cost.output, cost.failure, mode, Path(path).exists()) == ("costs 3 in one", "", "600", False)
    assert json.loads((fake.signals / "plan").read_text())["resource_changes"][0]["change"]["after"]["input"] == 41
    assert "    costs 3 in one" in [line.text for line in present.review_lines(shown(fake)[0])]
    assert "costs 3 in one" in summary.markdown(fake.events(events.Event), False).partition("## Policy")[2]
    assert summary.document(fake.board(), False)["policy"][0]["output"] == "costs 3 in one"


@pytest.mark.parametrize(
    "command",
    [
        commands.Plan(),
        commands.Apply(approval="ask"),
        commands.Apply(approval="yes", allow_wider=True),
        commands.Retry(approval="yes", addresses=("terraform_data.a",)),
        commands.Retry(approval="yes", allow_wider=True, addresses=("terraform_data.a",), taint=True),
        commands.Rollback(approval="yes", allow_wider=True, whole_run=True),
        commands.Destroy(approval="yes", allow_wider=True),
    ],
    ids=lambda command: command.name,
)
def test_a_failure_refuses_the_first_review_of_any_command(fake, command):
    up(fake, f"{RECORD}; echo never on fridays; exit 7", 1, 2)
    fake.configure(data("a", input=3), data("b", input="terraform_data.a.output"))
    before = fake.raw_state()
    assert "exited with code 7" in fake.do(command, code=3)
    assert fake.raw_state() == before
    assert shown(fake)[0].policy[0].output == "never on fridays"
    assert set(fake.trace()) == {command.name}
    assert not any(event.waits for event in fake.events(events.ReviewOpened))


@pytest.mark.parametrize(
    "command", [commands.Destroy(approval="yes"), commands.Rollback(approval="yes", whole_run=True)]
)
def test_a_refusal_of_the_first_stage_is_known_before_the_last_is_taken_down(fake, command):
    up(fake, """! grep -q '"actions": ."delete"., "before": {[^}]*"input": "base"' "$TFSTAGES_PLAN_JSON" """)
    fake.do(commands.Destroy(approval="yes"))
    fake.configure(data("a", input='"base"'), data("b", input="terraform_data.a.id"))
    fake.apply()
    fake.do(command, code=3)
    assert fake.state().keys() == {"a", "b"}


def test_a_rollback_is_judged_before_its_review_and_at_each_step(fake):
    up(fake, "echo judged", 1, 2)
    assert fake.roll_back(whole_run=True) == {"a": "restored", "b": "restored"}
    assert [review.title for review in shown(fake)] == ["Roll back run 2", "Put back", "Put back"]
    assert all(review.policy for review in shown(fake))


def test_it_holds_for_an_unattended_rollback_under_that_name(fake):
    fake.configure(data("a"), data("bad", fails_while("broken")))
    fake.stages({"policy": [RECORD, NO_DELETES]}, one={"targets": "a bad", "on_failure": "rollback"})
    fake.signal("broken")
    assert "The policy refuses" in fake.apply(code=1)
    assert fake.trace() == ["apply", "rollback"]
    assert "a" in fake.state()
    assert fake.events(events.Problem)[-1].detail == "no deletes"


def test_it_judges_each_automatic_round(fake):
    fake.configure(data("net", input=1), data("hosts", count="terraform_data.net.output"))
    fake.stages({"policy": r"""! grep -q 'hosts\[0\]' "$TFSTAGES_PLAN_JSON" """}, all="auto")
    fake.apply(code=3)
    assert fake.state().keys() == {"net"}


def test_it_judges_a_plan_that_is_made_again(fake):
    up(fake, "test ! -e $SIGNALS/frozen")
    fake.configure(data("a", input=2), data("b", input="terraform_data.a.output"))

    def freeze():
        fake.signal("frozen")
        fake.edit_state(lambda resources: None)

    fake.engines.before_apply = freeze
    assert "The policy refuses" in fake.apply(code=3)
    assert fake.inputs()["a"] == 1


def test_it_is_not_run_when_there_is_nothing_to_apply(fake):
    up(fake, "false")
    assert (fake.do(commands.Plan()), fake.apply()) == ("No changes.", "No changes.")


@pytest.mark.parametrize(
    ("policy", "failure"),
    [({"command": "sleep 60", "timeout": 0.05}, "timed out"), ("no-such-program", "code 127"), ("kill -9 $$", "-9")],
)
def test_a_policy_that_cannot_answer_refuses(fake, policy, failure):
    fake.configure(data("a"))
    fake.stages({"policy": [policy]}, one="a")
    assert failure in fake.apply(code=3)
    assert not fake.state()


def test_its_output_is_masked_cleaned_and_bounded(fake):
    secret = 'variable "word" {\n  default = "hunter2-secret"\n  sensitive = true\n}\n'
    fake.configure(secret, data("a", input="var.word"))
    noise = r"""printf '\033[31mred\377\n%1995s%s\n' x hunter2-secret; seq 1000; cat "$TFSTAGES_PLAN_JSON" """
    fake.stages({"policy": noise}, one="a")
    fake.apply()
    lines = shown(fake)[0].policy[0].output.splitlines()
    assert (lines[0], lines[250], len(lines)) == ("red�", "… 503 lines left out", 501)
    assert "(sensitive)" in lines[-1]
    assert not any(b"hunte" in file.read_bytes() for file in fake.root.rglob("journal.jsonl"))
