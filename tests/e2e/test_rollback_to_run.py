"""A return to an earlier run, and what a configuration snapshot holds, by the real state."""

import shutil

from support.stack import data


def test_it_goes_back_over_drift_and_outside_applies_and_forwards_again(stack, providers):
    stack.env |= providers
    stack.stages(one="rest")
    note = 'resource "local_sensitive_file" "note" {\n filename = "note.txt"\n content = "hush-hush-hush"\n}'
    moved = "moved {\n from = terraform_data.a\n to = terraform_data.b\n}"
    stack.configure(note, data("a", input="{ n = 1 }"), data("still", input=1))
    stack.apply()
    stack.configure(note, data("b", input="{ n = 2 }"), moved, data("still", input=1), data("new"))
    stack.apply()
    stack.configure(note, data("b", input="{ n = 2 }"), data("still", input=9), data("new"), data("theirs"))
    stack.engine("apply", "-auto-approve")
    (stack.root / "note.txt").unlink()
    identity = stack.state()["b"]["id"]

    outcomes = stack.roll_back("--to-run", "1", "--allow-wider", code=1)
    assert outcomes == {
        "a": "restored",
        "new": "removed",
        "still": "restored",
        "local_sensitive_file.note": "recreated",
        "theirs": "not restored",
    }
    outside = {name for name, change in stack.reviewed().items() if "outside tfstages since run 1" in change.reach}
    assert outside == {"still", "local_sensitive_file.note"}
    assert stack.inputs() == {"a": {"n": 1}, "still": 1, "theirs": None, "local_sensitive_file.note": None}
    assert (stack.root / "note.txt").read_text() == "hush-hush-hush"
    assert "hush-hush" not in stack.store.latest_job().journal.read_text()

    stack.engine("state", "rm", "terraform_data.theirs")
    assert "Back at run 2." in stack.run("rollback", "--yes", "--to-run", "2", "--allow-wider").stdout
    assert stack.inputs() == {"b": {"n": 2}, "still": 1, "new": None, "local_sensitive_file.note": None}
    assert stack.state()["b"]["id"] == identity


def test_in_a_fresh_clone_named_files_come_back_and_a_verdict_names_the_one_left_out(stack):
    stack.stages(one="rest")
    stack.configure(
        'locals { name = join(".", ["secret", "txt"]) }',
        data("named", input='file("${path.module}/node_modules/p/version")'),
        data("computed", input='try(file("${path.module}/${local.name}"), "none")'),
    )
    stack.write(".gitignore", "node_modules\nsecret.txt\n.env\n")
    stack.write(".env", "TOKEN=unrelated")
    stack.commit()
    for version in ("old", "new"):
        stack.write("node_modules/p/version", version)
        stack.write("secret.txt", version)
        stack.apply()
    assert not any(b"TOKEN=" in path.read_bytes() for path in stack.store.base.rglob("*") if path.is_file())

    first, stack.root = stack.root, stack.folder / "clone" / "infra"
    stack.root.parent.mkdir()
    stack.git("clone", "-q", str(first.parent), ".")
    shutil.copytree(first / ".tfstages", stack.root / ".tfstages", ignore=shutil.ignore_patterns("local"))
    shutil.copy(first / "terraform.tfstate", stack.root)
    outcomes = stack.roll_back(code=1)
    assert outcomes == {"named": "restored", "computed": "not restored"}
    assert "left out secret.txt (missing here)." in outcomes.details["computed"]
    stack.write("secret.txt", "old")
    assert stack.roll_back() == {"computed": "restored"}
    assert stack.inputs() == {"named": "old", "computed": "old"}
