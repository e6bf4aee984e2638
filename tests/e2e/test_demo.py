import json
import os
import shutil
import signal
from pathlib import Path

import pytest
import yaml

from support.stack import wait_until
from support.terminal import ESCAPE, Terminal
from support.tools import prefix
from tfstages.demo import script

REPOSITORY = Path(__file__).parents[2]
FAST = ("demo", "--speed", "100")
WRONG_KEYS = "ascpyrtuzZDSWxXRn"


def with_own_temporary_folder(stack):
    (stack.folder / "tmp").mkdir()
    stack.env["TMPDIR"] = str(stack.folder / "tmp")
    return stack


@pytest.fixture
def bare(one_stack):
    return with_own_temporary_folder(one_stack)


def assert_nothing_is_left(stack):
    wait_until(lambda: not stack.processes(), lambda: f"the end of {stack.processes()}")
    assert [
        path for place in (stack.root, stack.folder / "tmp", stack.folder / "home") for path in place.iterdir()
    ] == []


def test_the_example_fails_in_one_apply_and_goes_up_in_its_stages(stack):
    shutil.copytree(
        REPOSITORY / "examples" / "demo",
        stack.root,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns(".*", "*.tfstate*"),
    )
    stages = yaml.safe_load((REPOSITORY / "stages.yaml").read_text())["stages"]
    assert stages == yaml.safe_load((Path(script.__file__).parent / "stages.yaml").read_text())["stages"]
    stack.write("stages.yaml", yaml.safe_dump({"stages": stages}))
    stack.env["TF_VAR_seconds_per_resource"] = "0"
    stack.engine("init")
    assert "Invalid for_each argument" in stack.engine("apply", "-auto-approve", "-no-color", code=1).stderr
    assert stack.state() == {}
    stack.apply()
    assert len(stack.state()) == 8
    stack.assert_converged()


def test_the_tour_does_what_it_says_whatever_else_is_pressed(make_stack):
    stack = with_own_temporary_folder(make_stack("terraform"))

    def deployed():
        state = json.loads(next((stack.folder / "tmp").glob("*/demo/terraform.tfstate")).read_text())
        found = [(resource["name"], instance) for resource in state["resources"] for instance in resource["instances"]]
        images = {instance["attributes"]["input"]["value"]["image"] for name, instance in found if name == "web"}
        return images, [name for name, instance in found if instance.get("status") == "tainted"], len(found)

    expected = {
        "The worker failed": ({"shop/web:1.0"}, ["worker"], 7),
        "Mended": ({"shop/web:1.0"}, [], 8),
        "The servers run 2.0": ({"shop/web:2.0"}, ["smoke_test"], 8),
        "Back on 1.0": ({"shop/web:1.0"}, [], 8),
        "Release 2.1 is out": ({"shop/web:2.1"}, [], 8),
        "All gone": (set(), [], 0),
    }
    with Terminal.of(stack, *FAST, columns=159, lines=30, env={"TF_WORKSPACE": "prod"}) as terminal:
        for step in (*script.ONE_SHOT, *script.STAGED, *script.RETURNED, *script.ROLLOUT):
            if step is script.RETURNED[0]:
                terminal.wait_for("Run 3: running", "Press Enter")
                terminal.type("\r")
            terminal.wait_for(step.says)
            if claim := next((claim for claim in expected if step.says.startswith(claim)), None):
                assert deployed() == expected.pop(claim)
            if step.says.startswith("The watch failed"):
                states = sorted((stack.folder / "tmp").glob("*/rollout/*.tfstate"))
                releases = [json.loads(file.read_text())["outputs"]["image"]["value"][-3:] for file in states]
                assert releases == ["2.1", "2.1", "3.0"]  # prod-eu, prod-us and staging
            if step.says.startswith("A destroy"):
                terminal.press("cluster\r", "Confirmed")
            if step in script.ROLLOUT and step.key == "y":  # In a graph, an answer counts only after a pause.
                terminal.wait_for("y approve")
                terminal.type("y")
                continue
            wrong = WRONG_KEYS.replace(step.key * (len(step.key) == 1), "").replace("n", "Z")
            # A question that opens at once would take the next y for a stray one that is held down.
            terminal.press(wrong.replace("y", "") if step.then == "question" else wrong, step.says)
            if step.key == "y":
                terminal.press("n", "Not in the tour just now")
                terminal.press(f"j{ESCAPE}", "Not in the tour just now")
            elif step is not script.ROLLOUT[-1]:  # That one is on the estate's page.
                terminal.press("gj?", "Keys")
            terminal.type(" " if step.key == "space" else step.key)
        terminal.wait_for("That was the tour")
        assert terminal.wait_for_exit() == 0
    assert expected == {}
    assert_nothing_is_left(stack)


@pytest.mark.long
def test_auto_plays_it_to_the_end(bare):
    with Terminal.of(bare, *FAST, "--auto") as terminal:
        assert terminal.wait_for_exit() == 0
    for shown in ("Invalid for_each argument", "registry: connection reset", "restored", "That was the tour"):
        assert shown.encode() in terminal.received
    assert_nothing_is_left(bare)


@pytest.mark.parametrize("ending", ["ctrl-c", "hang-up", pytest.param("SIGTERM", marks=pytest.mark.long)])
def test_ending_it_during_a_run_leaves_nothing(bare, ending):
    with Terminal.of(bare, *FAST) as terminal:
        terminal.wait_for("[a]")
        terminal.press("a", "Running apply")
        {
            "ctrl-c": lambda: terminal.type("\x03"),
            "hang-up": terminal.hang_up,
            "SIGTERM": lambda: terminal.process.send_signal(signal.SIGTERM),
        }[ending]()
        terminal.wait_for_exit()
    assert_nothing_is_left(bare)


@pytest.mark.installed
def test_with_no_terminal_and_no_engine_it_uses_opentofu_from_the_cache_and_applies(bare):
    tools = bare.folder / "bin"
    tools.mkdir()
    for name in ("sh", "sleep"):
        (tools / name).symlink_to(shutil.which(name))
    cache = prefix("opentofu>=1.6").parents[2]
    elsewhere = {"XDG_CACHE_HOME": str(cache)} if os.uname().sysname == "Linux" else {"HOME": str(Path.home())}
    result = bare.run(*FAST, env={"PATH": str(tools)} | elsewhere)
    assert "No engine is on PATH" in result.stderr
    assert "OpenTofu from conda-forge" in result.stderr
    assert "3 stages done" in result.stdout
    assert_nothing_is_left(bare)
