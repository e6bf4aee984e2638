"""Acts out the commands that `traced` and `fails_while` write, and the removal of a folder, with no shell."""

import re
import shutil
from pathlib import Path

from support.fake_engine.errors import unsupported


def succeeds(command, environment):
    """Does what the command would, and returns whether it would exit with 0."""
    if match := re.fullmatch(r"echo ([+-][\w.:/@=+-]*) >> \$SIGNALS/trace", command):
        with Path(environment["SIGNALS"], "trace").open("a") as trace:
            trace.write(f"{match[1]}\n")
        return True
    if match := re.fullmatch(r"test ! -e \$SIGNALS/([\w.-]+)", command):
        return not Path(environment["SIGNALS"], match[1]).exists()
    if match := re.fullmatch(r"rm -rf \$SIGNALS/([\w-]+(/[\w-]+)*)", command):
        shutil.rmtree(Path(environment["SIGNALS"], match[1]), ignore_errors=True)
        return True
    raise unsupported(f"the provisioner command `{command}`")
