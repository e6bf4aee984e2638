from support.stack import data, fails_while
from support.terminal import Terminal


def files_in(folder):
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_a_recorded_run_plays_to_its_end_and_nothing_is_touched(one_stack):
    (stack := one_stack).configure(data("a"), data("b", fails_while("b")))
    stack.stages(one="a", two="b")
    assert "no run to replay" in stack.run("replay", code=2).stderr
    stack.signal("b")
    stack.apply(code=1)
    assert "no run 7" in stack.run("replay", "7", code=2).stderr
    assert "needs a terminal" in stack.run("replay", "1", code=2).stderr
    before = files_in(stack.folder)
    with Terminal.of(stack, "replay", "1", "--speed", "0.1", env={"PATH": ""}) as terminal:
        terminal.wait_for("Playing at 0.1x")
        terminal.press(" ", "Paused at 0.1x", without=["failed"])
        terminal.press("++++++++ ", "Replay ended at 25.6x", "✓ one → ✗ two", "local-exec provisioner error")
        assert "terraform_data.b" in terminal.selected()
        terminal.type("atzZDxRyoq")
        assert terminal.wait_for_exit() == 0
    assert files_in(stack.folder) == before
