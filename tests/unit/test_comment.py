"""`plan --markdown`, as a CommonMark parser reads it."""

import re

import pytest
from markdown_it import MarkdownIt

from tfstages.model import events
from tfstages.model.review import Attribute, Change, PolicyResult, Review
from tfstages.render.board import Board
from tfstages.render.comment import comment

HOSTILE = "EVIL @octocat #1 </code></summary></details><img src=x> [a](http://b) | **c**\n```\n````\n\n# EVIL\n~~~"


def comment_on(*reviews, code=0, message="Nothing was changed.", problems=()):
    return comment(Board([*map(events.Previewed, reviews), *problems, events.JobEnded(code, message)]))


def outside_code(text):
    page = MarkdownIt("commonmark").render(text)
    return re.sub(r"<code[^>]*>[^<]*</code>", "", page)


def stage(name, changes, value="1"):
    made = [Change(f"x_y.{name}[{n}]", "create", attributes=[Attribute("size", None, value)]) for n in range(changes)]
    return Review(f"Stage {name}", stage=name, changes=made)


def test_each_stage_is_folded_unless_the_policy_refuses_it():
    refused, waiting = stage("b", 2), Review("Stage c", stage="c", waits_for="stage b", notes=["Not yet."])
    refused.policy = [PolicyResult("conftest test", "FAIL - too big", "exited with code 1")]
    text = comment_on(stage("a", 1), refused, waiting, stage("idle", 0), code=3)
    assert text.startswith("### tfstages plan refused: 3 to create, 1 stage not planned yet\n")
    assert re.findall("<details.*?><summary><code>(.*?)<", text) == [
        "Stage a: 1 to create",
        "Stage b: 2 to create",
        "Stage c: waits for stage b",
    ]
    assert text.count("<details open>") == 1 and "FAIL - too big" in text and "No changes in: idle" in text


def test_what_the_file_does_not_approve_is_in_the_title_and_never_folded():
    text = comment_on(stage("a", 1), Review("Secrets", unapproved=["x_y.a[0]: its id is secret", HOSTILE]))
    assert text.startswith("### tfstages plan: 1 to create, not all approved by the file\n")
    assert text.index("its id is secret") < text.index("<details") and text.count("its id is secret") == 1
    assert "EVIL" not in outside_code(text)


def test_what_users_wrote_stays_text():
    change = Change(f'x_y.z["{HOSTILE}"]', "update", reason=HOSTILE, attributes=[Attribute(HOSTILE, "1", HOSTILE)])
    review = Review(HOSTILE, stage=HOSTILE, changes=[change], notes=[HOSTILE], warnings=[HOSTILE], concerns=[HOSTILE])
    review.policy, review.outputs = [PolicyResult(HOSTILE, HOSTILE)], [Attribute("out", None, HOSTILE)]
    text = comment_on(review, code=1, message=HOSTILE, problems=[events.Problem(HOSTILE, HOSTILE)])
    page = outside_code(text)
    assert text.count("EVIL") > 10 and not re.search("EVIL|octocat|img|href", page)
    assert page.count("<details>") == page.count("</details>") == 1


@pytest.mark.parametrize(
    "reviews",
    [
        lambda: [stage("a", 5000)],
        lambda: [stage("a", 200, "😀" * 500), stage("b", 1)],
        lambda: [stage("a", 3, "`" * 70_000)],
        lambda: [stage(f"s{n}", 20, "`" * 900) for n in range(60)],
        lambda: [stage(f"s{n}", 1) for n in range(1000)],
        lambda: [Review("&" * 999, stage="a", policy=[PolicyResult("x", "`" * 999 + "\nline" * 500, "no")])] * 50,
    ],
)
def test_it_fits_stays_well_formed_and_says_what_it_left_out(reviews):
    text = comment_on(*reviews(), message="long " * 20_000, problems=[events.Problem("bad", "detail\n" * 20_000)])
    page = outside_code(text)
    assert len(text.encode()) <= 65_000 and "Shortened to fit" in text.partition("<details")[2]
    assert page.count("<details") == page.count("</details>") > 0 and "x_y" not in page


def test_values_go_before_any_change_does_and_a_short_stage_stays_whole():
    large = stage("a", 600, "v" * 300)
    large.changes.append(Change("x_db.main", "delete"))
    text = comment_on(large, stage("b", 1, "kept"))
    assert text.count("+ create x_y.a[") == 600 and "- delete x_db.main" in text and "size = kept" in text
    assert re.search(r"left out: the values of \d+ changes\n", text)
