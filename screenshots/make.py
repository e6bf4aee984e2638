"""Makes every picture in this folder from real runs of the bundled example and a small graph of roots.

python screenshots/make.py [stills] [film] [graph] [rollout]
"""

import copy
import getpass
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "tests"))

from picture import draw, reduced  # noqa: E402

from support.stack import TFSTAGES  # noqa: E402
from support.terminal import Terminal  # noqa: E402
from support.tools import engine_path  # noqa: E402
from tfstages.demo.example import Example, Rollout  # noqa: E402

LARGE, SMALL, FILM = (160, 36), (80, 24), (96, 26)
FRAME_SECONDS = 0.25
GRAPH = """
binary: tofu
stages:
  - {name: net,   dir: net,   targets: rest}
  - {name: db,    dir: db,    targets: rest, needs: net, inputs: {vpc_id: net.vpc_id}}
  - {name: cache, dir: cache, targets: rest, needs: net, inputs: {vpc_id: net.vpc_id}}
  - {name: app,   dir: app,   targets: rest, needs: [db, cache]}
"""
SECONDS_IN_GRAPH = {"net": {"vpc": 2}, "db": {"server": 9, "subnets": 1}, "cache": {"nodes": 7}, "app": {"web": 0}}


class Camera:
    def __init__(self, folder: Path, size: tuple[int, int]) -> None:
        path = os.pathsep.join([str(engine_path("tofu").parent), os.defpath])
        environment = {"PATH": path, "HOME": str(folder), "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        self.terminal = Terminal([TFSTAGES], folder, environment, *size)
        self._private = (str(folder.parent), str(Path.home()), getpass.getuser(), socket.gethostname())
        self.frames: list[SimpleNamespace] = []

    def _frame(self) -> SimpleNamespace:
        text, screen = self.terminal.text(), self.terminal.screen
        buffer = {y: copy.copy(screen.buffer[y]) for y in range(screen.lines)}
        # A resumed run and a rollback say who started the run. The stand-in has the same width.
        who = f"{getpass.getuser()}@{socket.gethostname()}"
        stand_in = "me@host".ljust(len(who))[: len(who)]
        for y, line in enumerate(text.split("\n")):
            for found in re.finditer(re.escape(who), line):
                for x, letter in enumerate(stand_in, found.start()):
                    buffer[y][x] = buffer[y][x]._replace(data=letter)
        text = text.replace(who, stand_in)
        if shown := [word for word in self._private if re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text)]:
            sys.exit(f"The screen shows {shown[0]}, which belongs to this machine:\n{text}")
        return SimpleNamespace(buffer=buffer, lines=screen.lines, columns=screen.columns)

    def watch(self, *phrases: str, press: str = "", hold: float = 0.5) -> None:
        """Presses keys, and films until the phrases have been on screen for a while."""
        self.terminal.type(press)
        deadline = time.monotonic() + 60
        while hold > 0:
            time.sleep(FRAME_SECONDS)
            self.frames.append(self._frame())
            if all(phrase in self.terminal.text() for phrase in phrases):
                hold -= FRAME_SECONDS
            elif time.monotonic() > deadline:
                sys.exit(f"The screen never showed {phrases}:\n{self.terminal.text()}")

    def save(self, name: str) -> None:
        reduced(draw(self._frame())).save(HERE / name, optimize=True)

    def save_film(self, name: str) -> None:
        first, *rest = (reduced(draw(frame, size=14)) for frame in self.frames)
        first.save(HERE / name, save_all=True, append_images=rest, duration=FRAME_SECONDS * 1000, loop=0, optimize=True)


def stills(example: Example) -> None:
    example.set(seconds_per_resource=2, registry_is_down=True)
    camera = Camera(example.folder, LARGE)
    with camera.terminal:
        camera.watch("Nothing has been changed")
        camera.watch("Stage cluster:", press="a")
        camera.watch("Stage addon:", press="y")
        camera.watch("Stage shop:", press="y")
        camera.watch("1 running", "2/4", press="y", hold=0.25)
        camera.watch("1 running", press="e", hold=0.75)
        camera.save("overview.png")
        camera.watch("Stage shop failed")
        camera.save("failure.png")
        camera.terminal.resize(*SMALL)
        camera.watch("taint+retry")
        camera.save("80x24.png")
        camera.terminal.resize(*LARGE)
        example.set(registry_is_down=False)
        camera.watch("y approve", press="t")
        camera.watch("Done.", press="y")
        camera.watch("Save these rounds", press="S")
        camera.watch("Saved as", press="y")
        camera.terminal.resize(*SMALL)
        camera.watch("Enter: all", press="gj")
        camera.save("browser.png")
        example.set(release="2.0")
        camera.terminal.resize(110, 26)
        camera.watch("forces replacement", press="a")
        camera.save("review.png")
        camera.terminal.resize(*LARGE)
        camera.watch("Stage shop failed", press="y")
        camera.watch("y approve", press="Z")
        camera.watch("Rollback:", press="y")
        camera.watch("Rollback:", "Enter: all", press="G")
        camera.save("rollback.png")


def film(example: Example) -> None:
    example.set(seconds_per_resource=0.7, registry_is_down=True)
    camera = Camera(example.folder, FILM)
    with camera.terminal:
        camera.terminal.wait_for("Nothing has been changed")
        camera.watch(hold=1)
        camera.watch("Stage cluster:", press="a", hold=1.5)
        camera.watch("Stage addon:", press="y", hold=1)
        camera.watch("Stage shop:", press="y", hold=1)
        camera.watch("Stage shop failed", press="y", hold=3)
        example.set(registry_is_down=False)
        camera.watch("y approve", press="t", hold=2)
        camera.watch("Done.", press="y", hold=3)
    camera.save_film("demo.gif")


def graph(example: Example) -> None:
    folder = example.folder.parent / "estate"
    for root, resources in SECONDS_IN_GRAPH.items():
        blocks = [
            f'resource "terraform_data" "{name}" {{\n  provisioner "local-exec" {{ command = "sleep {seconds}" }}\n}}'
            for name, seconds in resources.items()
        ]
        blocks.append('output "vpc_id" { value = "vpc-1" }' if root == "net" else 'variable "vpc_id" { default = "" }')
        (folder / root).mkdir(parents=True)
        (folder / root / "main.tf").write_text("\n".join(blocks))
    (folder / "stages.yaml").write_text(GRAPH)
    camera = Camera(folder, SMALL)
    with camera.terminal:
        camera.watch("Nothing has been changed")
        camera.watch("Stage net:", "y approve", press="a")
        camera.watch("more review queued", "y approve", press="y")
        camera.watch("y approve", press="y")
        camera.watch("2 running", "1/2", press="y", hold=2)
        camera.save("graph.png")
        camera.watch("Stage app:", "y approve")
        camera.watch("4 done", press="y")


def rollout(example: Example) -> None:
    shop = Rollout(example.folder.parent / "rollout")
    environment = {"PATH": os.pathsep.join([str(engine_path("tofu").parent), os.defpath]), "HOME": str(shop.folder)}
    subprocess.run([TFSTAGES, "apply", "--yes"], cwd=shop.folder, env=environment, check=True, capture_output=True)
    shop.set_release("3.0")
    camera = Camera(shop.folder, SMALL)
    with camera.terminal:
        camera.watch("6 stages done")
        camera.watch("Stage staging/apps:", "y approve", press="a")
        camera.watch("Watching stage staging/apps", press="y")
        camera.save("watch.png")
        camera.watch("Stage prod-eu/apps:", "y approve", hold=1.5)
        camera.watch("The watch exited", "Not started", press="y")
        camera.save("rollout.png")


if __name__ == "__main__":
    for shoot in (one for one in (stills, film, graph, rollout) if one.__name__ in sys.argv or not sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            example = Example(Path(folder) / "shop")
            example.one_shot_file.unlink()  # Beside it, going without stages.yaml takes a flag.
            shoot(example)
    for file in sorted([*HERE.glob("*.png"), *HERE.glob("*.gif")]):
        print(f"{file.name:<14}{file.stat().st_size / 1000:>5.0f} kB")
