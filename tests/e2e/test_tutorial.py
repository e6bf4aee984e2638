"""docs/tutorial.md: its commands are run in one shell, and must print what the page shows.

A command must exit 0, unless it ends in `# exits N`. In its output, `...` stands for any text within a line or, on a
line of its own, for any number of lines.
"""

import os
import re
import subprocess
from pathlib import Path

from support.stack import PATIENCE, TFSTAGES

REPOSITORY = Path(__file__).parents[2]
PAGE = (REPOSITORY / "docs" / "tutorial.md").read_text(encoding="utf-8")
IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "test"), ("EMAIL", "test@example.com"))
}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


def pattern(shown):
    return "".join(
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in shown.splitlines()
    )


def test_the_commands_print_what_the_page_shows(one_stack):
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks("console")), re.M)
    assert len(steps) == PAGE.count("\n$ ") > 0
    script = "".join(f'{command}\necho "@@ $?"\n' for command, _ in steps)
    path = os.pathsep.join([str(Path(TFSTAGES).parent), one_stack.env["PATH"]])
    # If the first `cd` failed, the rest must not run in the repository. So the shell starts beside a link to it.
    (one_stack.root / "examples").symlink_to(REPOSITORY / "examples")
    output = subprocess.run(
        ["sh", "-c", script],
        cwd=one_stack.root,
        env=one_stack.env | IDENTITY | {"PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=3 * PATIENCE,
    ).stdout
    results = re.findall(r"(.*?)@@ (\d+)\n", output, re.S)
    for (command, shown), (printed, code) in zip(steps, results, strict=True):
        assert code == (command.partition("# exits ")[2] or "0"), f"$ {command}\n{printed}"
        assert re.fullmatch(pattern(shown), printed), f"$ {command}\n{printed}\nThe page shows:\n{shown}"


def test_the_page_quotes_the_example():
    (quoted,) = blocks("hcl")
    assert quoted in (REPOSITORY / "examples" / "tutorial" / "main.tf").read_text()
